"""The memory of one call's heap. Nothing moves, and a page is free again once nothing in it can be reached."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from nbcompiler.abi.calling_convention import FREE_COUNT, FREE_END, FREE_PAGES, HEAP_CREDIT, NEXT_FREE, PAGE_WORDS
from nbcompiler.abi.memory import ALL_WORDS
from nbcompiler.runtime.calling.numpy_api import ARRAY_DATA

NDArray = np.ndarray[Any, Any]
Item = TypeVar("Item")

ARENA_PAGES, SPARE_ARENAS = 64, 16
"""So many arenas are kept for later calls, since memory that is new to the process is several times slower."""
SPARE_WORDS, BLOCKS_IN_A_CHUNK = 1 << 22, 8
"""Large blocks are kept too, up to so many words. One that is smaller than an arena comes with room for more."""
MANY_WORDS = 8 * PAGE_WORDS
"""From this size on, the C library's allocator may ask the system for new memory."""

_spare: list[tuple[NDArray, NDArray]] = []
_spare_chunks: defaultdict[int, list[NDArray]] = defaultdict(list)


def data_of(array: NDArray) -> int:
    return int(ALL_WORDS[id(array) // 8 + ARRAY_DATA - 1])


def _new_arena() -> tuple[NDArray, NDArray]:
    """Its memory, and the address of each of its pages."""
    memory = np.empty(ARENA_PAGES * PAGE_WORDS, np.int64)
    return memory, data_of(memory) // 8 + np.arange(0, len(memory), PAGE_WORDS)


def _zeroed_chunk(words: int) -> NDArray:
    """Sizes are rounded up to four in each octave, so that a spare chunk is likely to fit."""
    words += -words % (1 << words.bit_length() - 3)
    for chunk in _taken(_spare_chunks[words]):
        ctypes.memset(data_of(chunk), 0, chunk.nbytes)  # several times quicker than `fill`
        return chunk
    return np.zeros(words, np.int64)


def _give_up(chunks: Iterable[NDArray]) -> None:
    room = SPARE_WORDS - sum(size * len(spare) for size, spare in list(_spare_chunks.items()))
    for chunk in (chunk for chunk in chunks if len(chunk) <= SPARE_WORDS // 2):
        if room < len(chunk):  # the sizes that are kept may be those of another program
            _spare_chunks.clear()
            room = SPARE_WORDS
        _spare_chunks[len(chunk)].append(chunk)
        room -= len(chunk)


class Pages:
    """Native code takes a page from the frame's stack, clears it, and cuts blocks from it one after another."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.arenas: list[tuple[NDArray, NDArray]] = []
        self.large: dict[int, NDArray] = {}
        """By address, the chunks for blocks that no page can hold."""
        self.pinned: list[NDArray] = []

    def new_pinned(self, words: int) -> int:
        """Zeros that last as long as the call."""
        self.pinned.append(block := np.zeros(words + 1, np.int64) if words < MANY_WORDS else _zeroed_chunk(words + 1))
        return data_of(block) // 8

    def make_room(self, words: int) -> None:
        if words < PAGE_WORDS:
            self.arenas += _taken(_spare) or [_new_arena()]
            return self._offer(self.arenas[-1][1])
        block = _zeroed_chunk(max(words + 1, min(BLOCKS_IN_A_CHUNK * words, ARENA_PAGES * PAGE_WORDS)))
        self.large[start := data_of(block) // 8] = block
        self.frame[NEXT_FREE], self.frame[FREE_END] = start, start + len(block)
        self.frame[HEAP_CREDIT] -= block.nbytes

    def _offer(self, pages: NDArray) -> None:
        self.free = pages
        self.frame[FREE_PAGES], self.frame[FREE_COUNT] = data_of(pages), len(pages)

    def sweep(self, blocks: NDArray) -> int:
        """Free all but what holds some blocks, and give how many bytes that leaves in use."""
        live = np.sort(np.append(blocks, self.frame[NEXT_FREE]))
        pages = np.concatenate([live[:0], *(starts for _, starts in self.arenas)])
        self._offer(pages[np.searchsorted(live, pages) == np.searchsorted(live, pages + PAGE_WORDS)])
        spans = np.array([(start, start + len(block)) for start, block in self.large.items()], np.int64).reshape(-1, 2)
        counts = np.diff(np.searchsorted(live, spans)).ravel()
        _give_up([self.large.pop(start) for start in compress(list(self.large), counts == 0)])
        return 8 * PAGE_WORDS * (len(pages) - len(self.free)) + sum(block.nbytes for block in self.large.values())

    def close(self) -> None:
        _spare.extend(self.arenas[: max(SPARE_ARENAS - len(_spare), 0)])
        if chunks := [*self.large.values(), *(block for block in self.pinned if len(block) > MANY_WORDS)]:
            _give_up(chunks)
        self.arenas, self.large, self.pinned = [], {}, []


def _taken(spare: list[Item]) -> list[Item]:
    """One item, if another thread has not been quicker."""
    try:
        return [spare.pop()]
    except IndexError:
        return []
