"""The Python half of one call of a region: the memory of its objects, and the collector.

Arrays are allocated and boxed by `entry.py`. The collector decides the life of one that an object may keep.
"""

from __future__ import annotations

import ctypes
import sys
from array import array as words_of
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.abi.calling_convention import ARRAY, CAPACITY, HEAP_CREDIT, KEPT
from nbcompiler.abi.copy_in import shifted
from nbcompiler.abi.heap_layout import words_in
from nbcompiler.abi.layouts import Field
from nbcompiler.abi.memory import ALL_MEMORY, ALL_WORDS, strings_in
from nbcompiler.backends.cpu import RegionProgram
from nbcompiler.ir.types import I64, Array, Scalar, Type
from nbcompiler.ops.pairs import has_parts
from nbcompiler.runtime.calling import packing
from nbcompiler.runtime.calling.pages import Pages, data_of
from nbcompiler.runtime.calling.plan import Plan, object_at
from nbcompiler.runtime.calling.plan_words import SEEN

NDArray = np.ndarray[Any, Any]

LEAST_COLLECTED_BYTES, BYTES_FOR_A_MARK = 12 << 20, 256
"""The more there was to mark, the longer the wait before the next time."""
FEW = 64
"""Fewer values than this are quicker done by Python than by NumPy or by machine code."""

_CODES = dict(zip("biuf", "qqQd"))
_VIEWS: dict[str, Any] = {code: ALL_MEMORY.cast(code) for code in "qQd"}  # type: ignore[call-overload]
_ARRAYS = {code: np.asarray(view) for code, view in _VIEWS.items()}


def set_word_at(address: int, word: int) -> None:
    ALL_WORDS[address - 1] = word


def _words_of(array: NDArray, type_: Array) -> tuple[int, ...]:
    sizes, size = array.shape[: type_.rank], array.itemsize
    strides = [step // size for step in array.strides[: type_.rank]]
    if has_parts(type_):
        sizes, strides = (*sizes, 2), [*(2 * step for step in strides), 1]
    return data_of(array), id(array), 0, *sizes, *strides


class Heap:
    words = ALL_WORDS

    def __init__(self, program: RegionProgram, plan: Plan, frame: Any) -> None:
        self.program, self.plan, self.frame = program, plan, frame
        self.address = ctypes.addressof(frame) // 8
        # Arrays by their owners: the caller's, and those that objects may hold.
        self.given: dict[int, NDArray] = {}
        self.kept: dict[int, Any] = {}
        self.boxed: dict[tuple[int, ...], NDArray] = {}
        self.pages = Pages(frame)
        self.new = self.pages.new_pinned
        frame[KEPT], frame[HEAP_CREDIT] = id(self.kept), LEAST_COLLECTED_BYTES

    def sweep(self, blocks: NDArray, marked: set[int]) -> None:
        """Free all but some blocks, and the arrays of some owners."""
        self.kept = {owner: self.kept[owner] for owner in self.kept.keys() & marked}
        self.boxed = {words: array for words, array in self.boxed.items() if words[1] in marked}
        in_use = self.pages.sweep(blocks) + sum(map(sys.getsizeof, self.kept.values()))
        self.frame[KEPT] = id(self.kept)
        self.frame[HEAP_CREDIT] = max(LEAST_COLLECTED_BYTES, in_use, BYTES_FOR_A_MARK * len(blocks))

    def pack(self, field: Field, rows: Any, values: list[Any], strings: dict[str, int]) -> bool:
        return len(values) >= FEW and packing.pack(field, rows, values, strings, self.new)

    def strings_at(self, references: Sequence[int]) -> list[str]:
        return packing.strings_at(references) if len(references) >= FEW else strings_in(self.words, references)

    def write_column(self, addresses: Sequence[int], slot: Type, values: Sequence[Any]) -> None:
        if isinstance(slot, Array):
            self.given.update((id(array), array) for array in values if id(array) not in self.kept)
            for offset, column in enumerate(zip(*(_words_of(array, slot) for array in values))):
                self.write_column(shifted(addresses, offset), I64, column)
        elif len(addresses):
            assert isinstance(slot, Scalar)
            code = _CODES[slot.dtype.kind]
            numbers: Any = values
            if not isinstance(values, np.ndarray):
                numbers = memoryview(words_of(code, map(int, values) if slot.dtype.kind == "b" else values))
            if isinstance(addresses, range):
                view = _ARRAYS[code] if numbers is values else _VIEWS[code]
                view[addresses.start - 1 : addresses.stop - 1 : addresses.step] = numbers
            else:
                _ARRAYS[code][np.subtract(addresses, 1)] = numbers

    def read_column(self, addresses: Sequence[int], slot: Type) -> list[Any]:
        if isinstance(slot, Array):
            return [self.box(slot, address) for address in addresses]
        assert isinstance(slot, Scalar)
        view = _VIEWS[code := _CODES[slot.dtype.kind]]
        if isinstance(addresses, range) and addresses:
            return view[addresses.start - 1 : addresses.stop - 1 : addresses.step].tolist()  # type: ignore[no-any-return]
        if len(addresses) > FEW:
            return _ARRAYS[code][np.subtract(addresses, 1)].tolist()  # type: ignore[no-any-return]
        return [view[address - 1] for address in addresses]

    def snapshot(self, address: int, words: int) -> Any:
        (copy := words_of("q")).frombytes(ALL_MEMORY[8 * (address - 1) : 8 * (address - 1 + words)])
        return copy

    def to_slot(self, array: Any) -> Any:
        return array

    from_slot = to_slot

    def box(self, type_: Array, address: int) -> NDArray | None:
        """The array that the words at an address describe. The same array is always the same object."""
        words = tuple(ALL_WORDS[address - 1 : address - 1 + words_in(type_)])
        data, owner, view = words[:3]
        if not owner:
            return None  # a placeholder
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
        self.pages.close()
        self.kept.clear()  # the profiler charges this to the lines that made the arrays
