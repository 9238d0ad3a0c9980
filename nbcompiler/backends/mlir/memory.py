"""Arrays as memrefs. Every size is dynamic, and so is every stride unless an array is known to be in C order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbcompiler.backends.mlir.scalars import Number, ScalarWriter
from nbcompiler.backends.mlir.syntax import DType, element_type, listed
from nbcompiler.backends.text import Line
from nbcompiler.ir.types import B8, I64


@dataclass(frozen=True)
class Memory:
    """A memref of the module."""

    name: str
    dtype: DType
    rank: int
    is_plain: bool
    """Whether it has MLIR's default layout: C order, no gaps and no offset."""

    @property
    def type(self) -> str:
        layout = "" if self.is_plain else f", strided<[{listed('?' * self.rank)}], offset: ?>"
        return f"memref<{'?x' * self.rank}{element_type(self.dtype)}{layout}>"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Layout:
    """Where the elements of a memref lie in its buffer, counted in elements."""

    buffer: Memory
    offset: Number
    strides: Sequence[Number]


class MemoryWriter(ScalarWriter):
    """The IR counts in i64 and memrefs in `index`, so each crossing is a cast."""

    def index(self, number: Number) -> str:
        return self.pure(f"arith.index_cast {number} : i64 to index", "index")

    def indices(self, numbers: Sequence[Number]) -> str:
        return listed(map(self.index, numbers))

    def count(self, index: str, hint: str = "") -> Number:
        number = Number(self.pure(f"arith.index_cast {index} : index to i64", hint), I64.dtype)
        self._in_scope[f"arith.index_cast {number} : i64 to index"] = index
        return number

    def size(self, array: Memory, axis: int) -> Number:
        position = self.constant(f"{axis} : index")
        return self.count(self.pure(f"memref.dim {array}, {position} : {array.type}", "dim"), "n")

    def sizes(self, array: Memory) -> list[Number]:
        return [self.size(array, axis) for axis in range(array.rank)]

    def load(self, array: Memory, place: Sequence[Number], hint: str = "") -> Number:
        return Number(self.value(f"memref.load {array}[{self.indices(place)}] : {array.type}", hint), array.dtype)

    def store(self, array: Memory, place: Sequence[Number], item: Number) -> None:
        self.op(f"memref.store {item}, {array}[{self.indices(place)}] : {array.type}")

    def allocate(self, sizes: Sequence[Number], dtype: DType, order: Sequence[int] = (), hint: str = "") -> Memory:
        """New memory, whose axes lie in `order`, slowest first."""
        order, array = order or range(len(sizes)), Memory("", dtype, len(sizes), is_plain=True)
        text = f"memref.alloc({self.indices([sizes[axis] for axis in order])}) : {array.type}"
        array = replace(array, name=self.value(text, hint))
        if list(order) == sorted(order):
            return array
        strides = dict(zip(order, self.dense_strides([sizes[axis] for axis in order])))
        layout = Layout(array, self.number(0, I64.dtype), [strides[axis] for axis in sorted(order)])
        return self.window(layout, sizes, hint)

    def embed(self, data: np.ndarray[Any, Any], hint: str) -> Memory:
        """A constant of the module that holds a copy of `data`, which is dense in some order."""
        name, static = f"@{self.fresh(hint)}.data", f"memref<{data.size}x{element_type(data.dtype)}>"
        flat = data.ravel("K")
        if flat.dtype.kind == "b":  # hex would pack the bits
            content = f"[{listed('true' if item else 'false' for item in flat)}]"
        else:
            content = f'"0x{flat.astype(flat.dtype.newbyteorder("<")).tobytes().hex()}"'
        self.declare(f'memref.global "private" constant {name} : {static} = dense<{content if flat.size else ""}>')
        buffer = Memory("", data.dtype, 1, is_plain=True)
        whole = self.pure(f"memref.get_global {name} : {static}")
        buffer = replace(buffer, name=self.pure(f"memref.cast {whole} : {static} to {buffer.type}"))
        strides = [self.number(stride // data.itemsize, I64.dtype) for stride in data.strides]
        sizes = [self.number(size, I64.dtype) for size in data.shape]
        return self.window(Layout(buffer, self.number(0, I64.dtype), strides), sizes, hint)

    def fill(self, array: Memory, item: Number) -> None:
        self.op(f"linalg.fill ins({item} : {item.type}) outs({array} : {array.type})")

    def copy(self, source: Memory, target: Memory) -> None:
        self.op(f"linalg.copy ins({source} : {source.type}) outs({target} : {target.type})")

    def strided(self, array: Memory) -> Memory:
        """The same array with the one type that every array of its dtype and rank can have."""
        general = replace(array, is_plain=False)
        if array.is_plain:
            return replace(general, name=self.pure(f"memref.cast {array} : {array.type} to {general.type}"))
        return array

    def dense_strides(self, sizes: Sequence[Number]) -> list[Number]:
        strides = [self.number(1, I64.dtype)]
        for size in sizes[:0:-1]:
            strides.insert(0, size if len(strides) == 1 else self.apply("mul", strides[0], size))
        return strides[: len(sizes)]

    def layout(self, array: Memory) -> Layout:
        parts, buffer = self.name("layout"), Memory("", array.dtype, 0, is_plain=True)
        types = [buffer.type, *["index"] * (1 + 2 * array.rank)]
        text = f"{parts}:{len(types)} = memref.extract_strided_metadata {array} : {array.type} -> {listed(types)}"
        self.lines.append(Line(self._indent + self.located(text), self.node, parts[1:]))
        strides = [self.count(f"{parts}#{2 + array.rank + axis}", "stride") for axis in range(array.rank)]
        return Layout(replace(buffer, name=f"{parts}#0"), self.count(f"{parts}#1", "offset"), strides)

    def window(self, layout: Layout, sizes: Sequence[Number], hint: str = "") -> Memory:
        """A view. Unlike `memref.subview`, this can add axes, swap them, and run along a diagonal."""
        view = Memory("", layout.buffer.dtype, len(sizes), is_plain=False)
        where = f"offset: [{self.index(layout.offset)}], sizes: [{self.indices(sizes)}]"
        where += f", strides: [{self.indices(layout.strides)}]"
        text = f"memref.reinterpret_cast {layout.buffer} to {where} : {layout.buffer.type} to {view.type}"
        return replace(view, name=self.pure(text, hint))

    def block_of(self, array: Memory, starts: Sequence[Number], sizes: Sequence[Number], hint: str = "") -> Memory:
        """The view `array[start : start + size, ...]`."""
        array = self.strided(array)
        steps = listed([self.constant("1 : index")] * array.rank)
        where = f"[{self.indices(starts)}] [{self.indices(sizes)}] [{steps}]"
        return replace(array, name=self.pure(f"memref.subview {array}{where} : {array.type} to {array.type}", hint))

    def is_dense(self, array: Memory) -> Number:
        """NumPy's `flags.c_contiguous`."""
        if array.is_plain:
            return self.number(True, B8.dtype)
        sizes, has_no_gaps, is_empty = self.sizes(array), self.number(True, B8.dtype), self.number(False, B8.dtype)
        for size, stride, wanted in zip(sizes, self.layout(array).strides, self.dense_strides(sizes)):
            fits = self.apply("or", self.apply("eq", size, 1), self.apply("eq", stride, wanted))
            has_no_gaps = self.apply("and", has_no_gaps, fits)
            is_empty = self.apply("or", is_empty, self.apply("eq", size, 0))
        return self.apply("or", has_no_gaps, is_empty)
