"""The memory of one call of a region. NumPy allocates it all, so results are ordinary arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.backends.cpu import RegionProgram
from nbcompiler.ir.types import Array
from nbcompiler.ops.arrays import dtype_of

NDArray = np.ndarray[Any, Any]

GROWS_BY_DOUBLING = 1 << 16
"""Below this many elements, a buffer that proves too small in a loop is given room to grow."""


class Heap:
    __slots__ = ("boxed", "buffers", "frame", "inputs", "program")

    def __init__(self, program: RegionProgram, frame: Any, inputs: Sequence[Any]) -> None:
        self.program, self.frame, self.inputs = program, frame, inputs
        self.buffers: dict[int, NDArray] = {}
        self.boxed: dict[tuple[int, ...], NDArray] = {}

    def __call__(self, number: int, buffer: int, count: int) -> NDArray:
        """Called by native code to fill a buffer. The frame holds one more than its capacity, so 0 means none."""
        node, live_owners = self.program.allocations[number]
        if live_owners is None:
            count *= 2 if self.buffers.pop(buffer, None) is not None and count < GROWS_BY_DOUBLING else 1
        elif self.buffers:
            live = self.frame[self.program.exchange : self.program.exchange + live_owners]
            self.buffers = {owner: array for owner, array in self.buffers.items() if owner in live}
        array = self.buffers[buffer] = (np.zeros if "zeroed" in node.attrs else np.empty)(count, dtype_of(node.output))
        self.frame[buffer + 1] = count + 1
        return array

    def box(self, type_: Array, words: tuple[int, ...]) -> NDArray | None:
        """The array that some words describe. The same array is always the same object."""
        if words not in self.boxed:
            address, owner, view = words[:3]
            sizes, strides = words[3 : 3 + type_.rank], words[3 + type_.rank :]
            if not owner:
                return None  # a placeholder
            is_ours = owner in self.buffers
            base = self.buffers[owner] if is_ours else next(value for value in self.inputs if id(value) == owner)
            if not view and (not is_ours or (type_.in_c_order and _take_shape(base, sizes))):
                self.boxed[words] = base
            else:
                self.boxed[words] = _view(base, address, sizes, [stride * base.itemsize for stride in strides])
        return self.boxed[words]


def _take_shape(buffer: NDArray, sizes: tuple[int, ...]) -> bool:
    """Give a buffer the shape of the array that fills it, if one does, so that the result owns its data."""
    if is_full := math.prod(sizes) == buffer.size:
        buffer.resize(sizes, refcheck=False)  # the size is the same, so nothing moves
    return is_full


class _Window:
    """Describes part of an array whose memory is not one block."""

    def __init__(self, base: NDArray, **interface: Any) -> None:
        self.base, self.__array_interface__ = base, base.__array_interface__ | interface


def _view(base: NDArray, address: int, sizes: tuple[int, ...], strides: list[int]) -> NDArray:
    writable = base.flags.writeable
    address = address if all(sizes) else base.ctypes.data
    root = base.base if type(base.base) is np.ndarray else base
    if not root.flags.forc or not root.size or root.flags.writeable < writable:
        return np.asarray(_Window(base, data=(address, not writable), shape=sizes, strides=tuple(strides)))
    offset = address - root.ctypes.data if all(sizes) else 0
    view: NDArray = np.ndarray(sizes, base.dtype, root, offset, strides)
    view.flags.writeable = writable
    return view
