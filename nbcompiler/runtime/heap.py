"""The memory of one call of a region. NumPy allocates it all, so results are ordinary arrays."""

from __future__ import annotations

import bisect
import ctypes
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.backends.cpu import FREE_END, NEXT_FREE, WANTS_COLLECTING, RegionProgram
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Ref, Scalar, Type
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.heap import Copied, Marshal, words_in

NDArray = np.ndarray[Any, Any]

GROWS_BY_DOUBLING = 1 << 16
"""Below this many elements, a buffer that proves too small in a loop is given room to grow."""


CHUNK_WORDS, LEAST_COLLECTED_BYTES = 1 << 11, 1 << 22
NEW_CHUNK, COLLECT = -1, -2
"""What native code asks for, when it is not the buffer of one of its allocations."""

_WORD_TYPES = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}

Roots = Callable[["Heap", int], list[tuple[Ref, int]]]
"""Reads what a checkpoint, and each published variable, refers to."""


class Heap:
    """Objects are cut from chunks, one after another. A chunk is freed once nothing in it can be reached."""

    def __init__(self, program: RegionProgram, frame: Any, roots: Roots) -> None:
        self.program, self.frame, self.roots = program, frame, roots
        # Arrays by their owners: the caller's, those in the frame's buffers, and those that objects may hold.
        self.given: dict[int, NDArray] = {}
        self.buffers: dict[int, NDArray] = {}
        self.kept: dict[int, NDArray] = {}
        self.boxed: dict[tuple[int, ...], NDArray] = {}
        self.shifts: dict[int, int] = {}
        """For each buffer that has been moved, how far. One that has a view may not move."""
        self.chunks: dict[int, NDArray] = {}
        self.copied: dict[int, Copied] = {}
        self.credit = LEAST_COLLECTED_BYTES
        self.marked: set[int] | None = None

    def __call__(self, request: int, buffer: int, count: int) -> NDArray | None:
        """Called by native code. For a buffer, the frame holds one more than its capacity, so 0 means none."""
        if request < 0:
            (self.add_chunk if request == NEW_CHUNK else self.collect)(count)
            return None
        node, live_owners, is_kept = self.program.allocations[request]
        if live_owners is None:
            count *= 2 if self.buffers.pop(buffer, None) is not None and count < GROWS_BY_DOUBLING else 1
        elif self.buffers:
            live = self.frame[self.program.exchange : self.program.exchange + live_owners]
            self.buffers = {owner: array for owner, array in self.buffers.items() if owner in live}
        array = self.new_array(node, count)
        if is_kept:
            self.kept[id(array)], self.frame[buffer + 2] = array, id(array)
            self.spend(array)
        else:
            self.buffers[buffer], self.frame[buffer + 1] = array, count + 1
        return array

    def new_array(self, node: Node, count: int) -> NDArray:
        return (np.zeros if "zeroed" in node.attrs else np.empty)(count, dtype_of(node.output))

    def spend(self, array: NDArray) -> None:
        self.credit -= sys.getsizeof(array)
        self.frame[WANTS_COLLECTING] = self.credit < 0

    def add_chunk(self, words: int) -> None:
        chunk = np.zeros(max(words + 1, CHUNK_WORDS), np.int64)
        self.frame[NEXT_FREE] = start = chunk.ctypes.data // 8
        self.frame[FREE_END], self.chunks[start] = start + len(chunk), chunk
        self.spend(chunk)

    def collect(self, checkpoint: int) -> None:
        marshal, self.marked = Marshal(self, self.copied), set()
        blocks, starts = marshal.reachable(self.roots(self, checkpoint)), sorted(self.chunks)
        live = {starts[bisect.bisect(starts, block) - 1] for block in (*blocks, self.frame[NEXT_FREE]) if block}
        self.chunks = {start: self.chunks[start] for start in live}
        self.kept = {owner: array for owner, array in self.kept.items() if owner in self.marked}
        # Marking is Python's work, so the more there was to mark, the longer the wait before the next time.
        in_use = sum(map(sys.getsizeof, (*self.chunks.values(), *self.kept.values())))
        self.credit = max(LEAST_COLLECTED_BYTES, in_use, 256 * len(blocks))
        self.marked, self.frame[WANTS_COLLECTING] = None, 0

    def new(self, words: int) -> int:
        if self.frame[NEXT_FREE] + words >= self.frame[FREE_END]:
            self.add_chunk(words)
        self.frame[NEXT_FREE] += words
        return int(self.frame[NEXT_FREE] - words)

    def write(self, address: int, slot: Type, value: Any) -> None:
        if isinstance(slot, Array):
            self.given[id(value)] = value
            words = [value.ctypes.data, id(value), 0, *value.shape, *(step // value.itemsize for step in value.strides)]
            words_at(address, len(words))[:] = words
        else:
            words_at(address, 1).view(_WORD_TYPES[value.dtype.kind])[0] = value

    def read(self, address: int, slot: Type, count: int = 1, stride: int = 1) -> Any:
        words = words_at(address, (count - 1) * stride + words_in(slot)) if count else np.zeros(0, np.int64)
        if isinstance(slot, Array):
            rows = (words[entry * stride :][: words_in(slot)].tolist() for entry in range(count))
            return [self.box(slot, tuple(row)) for row in rows]
        assert isinstance(slot, Scalar)
        return words[::stride].view(_WORD_TYPES[slot.dtype.kind]).astype(slot.dtype, copy=False)

    def box(self, type_: Array, words: tuple[int, ...]) -> NDArray | None:
        """The array that some words describe. The same array is always the same object."""
        address, owner, view = words[:3]
        if self.marked is not None:
            self.marked.add(owner)
        if self.marked is not None or not owner:
            return None  # the collector only looks, and a placeholder has no owner
        table = self.buffers if owner in self.buffers else self.kept if owner in self.kept else self.given
        base, sizes = table[owner], words[3 : 3 + type_.rank]
        if not view and (table is self.given or (type_.in_c_order and self.make_whole(table, owner, sizes))):
            return table[owner]
        strides = [0 if size == 1 else step * base.itemsize for size, step in zip(sizes, words[3 + type_.rank :])]
        key = (*words[:3], *sizes, *strides)
        if key not in self.boxed:
            self.boxed[key] = _view(base, address + self.shifts.setdefault(owner, 0), sizes, strides, type_.writable)
        return self.boxed[key]

    def make_whole(self, table: dict[int, NDArray], owner: int, sizes: tuple[int, ...]) -> bool:
        """Give a buffer the shape of the array in it, so that the result owns its data. Gives whether it could."""
        buffer, count = table[owner], math.prod(sizes)
        if count < buffer.size and owner not in self.shifts:  # a loop had used it for something larger
            table[owner] = buffer[:count].copy()
            self.shifts[owner], buffer = table[owner].ctypes.data - buffer.ctypes.data, table[owner]
        if count == buffer.size:
            buffer.resize(sizes, refcheck=False)  # the size is the same, so nothing moves
        return count == buffer.size


def words_at(address: int, count: int) -> NDArray:
    return np.frombuffer(memoryview(_ALL_MEMORY.from_address(8 * address)), np.int64, count)


_ALL_MEMORY = ctypes.c_int64 * (1 << 40)


class _Window:
    """Describes part of an array whose memory is not one block."""

    def __init__(self, base: NDArray, **interface: Any) -> None:
        self.base, self.__array_interface__ = base, base.__array_interface__ | interface


def _view(base: NDArray, address: int, sizes: tuple[int, ...], strides: list[int], may_write: bool) -> NDArray:
    writable = base.flags.writeable and may_write
    address = address if all(sizes) else base.ctypes.data
    root = base.base if type(base.base) is np.ndarray else base
    if not root.flags.forc or not root.size or root.flags.writeable < writable:
        return np.asarray(_Window(base, data=(address, not writable), shape=sizes, strides=tuple(strides)))
    offset = address - root.ctypes.data if all(sizes) else 0
    view: NDArray = np.ndarray(sizes, base.dtype, root, offset, strides)
    view.flags.writeable = writable
    return view
