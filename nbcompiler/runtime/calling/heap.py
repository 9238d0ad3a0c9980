"""The Python half of one call of a region: the memory of its objects, and the collector.

Arrays are allocated and boxed by `runtime.calling.entry`. Only one that an object may keep is allocated here, since the
collector decides its life.
"""

from __future__ import annotations

import bisect
import ctypes
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from nbcompiler.abi.calling_convention import ARRAY, CAPACITY, DATA, FREE_END, NEXT_FREE, WANTS_COLLECTING
from nbcompiler.abi.heap_layout import words_in
from nbcompiler.backends.cpu import RegionProgram
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Scalar, Type
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.pairs import has_parts
from nbcompiler.runtime.calling.numpy_api import ARRAY_DATA
from nbcompiler.runtime.calling.plan import Plan, object_at
from nbcompiler.runtime.calling.plan_words import SEEN

NDArray = np.ndarray[Any, Any]

CHUNK_WORDS, LEAST_COLLECTED_BYTES = 1 << 11, 1 << 22
FIRST_CHUNK_WORDS = 1 << 7
"""Most calls need room for a few small objects, and a small chunk is quicker to clear."""

_ALL_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(8)).cast("B")
_WORDS_BY_KIND = {kind: np.frombuffer(_ALL_MEMORY, dtype) for kind, dtype in zip("biuf", ("i8", "i8", "u8", "f8"))}
_WORDS = _ALL_MEMORY.cast("q")
"""Memory from word 1 on, since no buffer may start at address 0."""


def set_word_at(address: int, word: int) -> None:
    _WORDS[address - 1] = word


def data_of(array: NDArray) -> int:
    return _WORDS[id(array) // 8 + ARRAY_DATA - 1]


class Heap:
    """Objects are cut from chunks, one after another. A chunk is freed once nothing in it can be reached."""

    def __init__(self, program: RegionProgram, plan: Plan, frame: Any) -> None:
        self.program, self.plan, self.frame = program, plan, frame
        self.address = ctypes.addressof(frame) // 8
        # Arrays by their owners: the caller's, and those that objects may hold.
        self.given: dict[int, NDArray] = {}
        self.kept: dict[int, Any] = {}
        self.boxed: dict[tuple[int, ...], NDArray] = {}
        self.chunks: dict[int, NDArray] = {}
        self.credit = LEAST_COLLECTED_BYTES
        self.marked: set[int] | None = None

    def allocate(self, site: int, word: int, count: int) -> Any:
        """Gives what holds the memory, if the frame is to own that."""
        array = self.new_array(self.program.allocations[site].node, word, count)
        if site not in self.program.kept:
            return array
        self.kept[id(array)], self.frame[word + ARRAY] = array, id(array)
        return self.spend(array)

    def new_array(self, node: Node, word: int, count: int) -> Any:
        array = (np.zeros if "zeroed" in node.attrs else np.empty)(count, dtype_of(node.output))
        self.frame[word + DATA] = data_of(array)
        return array

    def spend(self, array: NDArray) -> None:
        self.credit -= sys.getsizeof(array)
        self.frame[WANTS_COLLECTING] = self.credit < 0

    def add_chunk(self, words: int) -> None:
        chunk = np.zeros(max(words + 1, CHUNK_WORDS if self.chunks else FIRST_CHUNK_WORDS), np.int64)
        self.frame[NEXT_FREE] = start = data_of(chunk) // 8
        self.frame[FREE_END], self.chunks[start] = start + len(chunk), chunk
        self.spend(chunk)

    def sweep(self, blocks: set[int], marked: set[int]) -> None:
        """Free all but the chunks that hold some blocks, and the arrays of some owners."""
        starts = sorted(self.chunks)
        live = {starts[bisect.bisect(starts, block) - 1] for block in (*blocks, self.frame[NEXT_FREE]) if block}
        self.chunks = {start: self.chunks[start] for start in live}
        self.kept = {owner: array for owner, array in self.kept.items() if owner in marked}
        self.boxed = {words: array for words, array in self.boxed.items() if words[1] in marked}
        # Marking is Python's work, so the more there was to mark, the longer the wait before the next time.
        in_use = sum(map(sys.getsizeof, (*self.chunks.values(), *self.kept.values())))
        self.credit = max(LEAST_COLLECTED_BYTES, in_use, 256 * len(blocks))
        self.frame[WANTS_COLLECTING] = 0

    def new(self, words: int) -> int:
        if self.frame[NEXT_FREE] + words >= self.frame[FREE_END]:
            self.add_chunk(words)
        self.frame[NEXT_FREE] += words
        return int(self.frame[NEXT_FREE] - words)

    def write(self, address: int, slot: Type, value: Any) -> None:
        if not isinstance(slot, Array):
            _WORDS_BY_KIND[value.dtype.kind][address - 1] = value
            return
        if id(value) not in self.kept:
            self.given[id(value)] = value
        sizes, size = value.shape[: slot.rank], value.itemsize
        strides = [step // size for step in value.strides[: slot.rank]]
        if has_parts(slot):
            sizes, strides = (*sizes, 2), [*(2 * step for step in strides), 1]
        words = data_of(value), id(value), 0, *sizes, *strides
        _WORDS_BY_KIND["i"][address - 1 : address - 1 + len(words)] = words

    def read(self, address: int, slot: Type, count: int = 1, stride: int = 1) -> Sequence[Any]:
        if isinstance(slot, Array):
            return [self.box(slot, address + entry * stride) for entry in range(count)]
        assert isinstance(slot, Scalar)
        words = _WORDS_BY_KIND[slot.dtype.kind][address - 1 : address - 1 + count * stride : stride]
        return words.astype(slot.dtype, copy=False)  # type: ignore[return-value]

    def snapshot(self, address: int, words: int) -> Hashable:
        return _WORDS[address - 1 : address - 1 + words].tobytes()

    def to_slot(self, array: Any) -> Any:
        return array

    from_slot = to_slot

    def box(self, type_: Array, address: int) -> NDArray | None:
        """The array that the words at an address describe. The same array is always the same object."""
        words = tuple(_WORDS[address - 1 : address - 1 + words_in(type_)])
        data, owner, view = words[:3]
        if self.marked is not None:
            self.marked.add(owner)
        if self.marked is not None or not owner:
            return None  # the collector only looks, and a placeholder has no owner
        if owner in self.given and not view:
            return self.given[owner]
        base, shift = self.base_of(owner, type_, words)
        key = (data, id(base), *words[2:]) if view else (0, id(base))
        if key not in self.boxed:
            self.boxed[key] = self.plan.box(type_, 8 * address, base, data + shift, SEEN)
        return self.boxed[key]

    def base_of(self, owner: int, type_: Array, words: tuple[int, ...]) -> tuple[NDArray, int]:
        """The array that holds an owner's memory, and what turns native code's addresses into that array's."""
        if owner >= self.program.size:
            return self.given[owner] if owner in self.given else self.kept[owner], 0
        self.frame[owner + CAPACITY] = 0  # Python may keep the array, so native code must not use the buffer again
        return object_at(self.frame[owner + ARRAY]), 0

    def close(self) -> None:
        self.plan.release(8 * self.address)
