"""Types with this call's sizes in them, and where shapes are stretched or do not fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from nbcompiler.explore.compilation import Compilation
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.literals import dtype_name
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.ir.torchscript import Tensor
from nbcompiler.ir.types import CONTAINERS, Array, Record, Ref, Scalar, Type, Union
from nbcompiler.ops.python import IN_PLACE
from nbcompiler.passes.types.broadcasts import ELEMENTWISE, stretched_axes

PRODUCTS = ("py::matmul", "np::matmul", "np::dot")
PACKINGS = {"rows": "adjacent along the fastest axis, with gaps between rows", "strided": "known only at run time"}


class Shapes:
    """Reads the symbols of a compilation as the sizes of its call."""

    def __init__(self, compilation: Compilation) -> None:
        self.sizes: dict[str, int] = {}
        self.strides: dict[Type, tuple[int, ...]] = {}
        self.misfits: dict[int, str] = {}
        """By node, the mistakes that `misfits.py` has found."""
        arguments = compilation.subject.arguments if compilation.subject else None
        for param, argument in zip(compilation.stages[-1].graph.inputs, arguments or ()):
            self._bind(param.type, argument)

    def _bind(self, type_: Type, value: Any) -> None:
        pairs: Sequence[tuple[Extent, int]] = ()
        if isinstance(type_, Array):
            pairs, self.strides[type_] = list(zip(type_.shape, value.shape)), value.strides
        elif isinstance(type_, Scalar):
            pairs = [(type_.size, value)]
        elif isinstance(type_, Record) and isinstance(value, tuple | list):
            for field, item in zip(type_.fields, value):
                self._bind(field, item)
        self.sizes |= {str(symbol): size for symbol, size in pairs if isinstance(symbol, Size)}

    def length(self, extent: Extent) -> int | None:
        if not isinstance(extent, Size):
            return extent
        try:
            return max(extent.evaluate(self.sizes), 0)
        except KeyError:
            return None

    def spell(self, type_: Type) -> str:
        """Such as `f32[n=64, m=128]`, `f64[n=8] on cuda`, `int=3` or `list[float]`."""
        if isinstance(type_, Scalar) and str(type_.size) in self.sizes:
            return f"{Scalar(type_.cls)}={self.sizes[str(type_.size)]}"
        if isinstance(type_, Ref):
            entries = [self.spell(field) for _, field in type_.fields] if type_.cls in CONTAINERS else []
            return type_.cls.__name__ + (f"[{', '.join(entries)}]" if entries else "")
        if isinstance(type_, Union) and any(isinstance(member, Ref) for member in type_.members):
            return " | ".join(map(self.spell, type_.members))
        if not isinstance(type_, Array):
            return str(type_)
        extents = []
        for extent in type_.shape:
            symbol, length = "?" if extent is None else str(extent).replace(" ", ""), self.length(extent)
            extents.append(f"{symbol}={length}" if isinstance(extent, Size) and length is not None else symbol)
        where = "" if type_.device == "cpu" else f" on {type_.device}"
        return f"{dtype_name(type_.dtype)}[{', '.join(extents)}]{where}"

    def describe(self, type_: Type) -> dict[str, Any]:
        facts = dict(self._facts(type_)) if isinstance(type_, Array) else {}
        return {"text": self.spell(type_), "exact": str(type_), "isArray": isinstance(type_, Array), "facts": facts}

    def _facts(self, array: Array) -> Iterator[tuple[str, str]]:
        lengths = [length for length in map(self.length, array.shape) if length is not None]
        is_known = len(lengths) == array.rank
        yield "dtype", array.dtype.name
        if isinstance(array, Tensor):
            yield "strides", "unknown" if array.strides is None else f"{array.strides} elements"
        elif array.packing != "dense":
            yield "strides", f"{self.strides[array]} bytes" if array in self.strides else PACKINGS[array.packing]
        elif is_known:
            faster = (array.order[array.order.index(axis) + 1 :] for axis in range(array.rank))
            strides = tuple(array.dtype.itemsize * math.prod(lengths[k] for k in axes) for axes in faster)
            yield "strides", f"{strides} bytes"
        else:
            yield "strides", "dense, in C order" if array.in_c_order else f"dense, with axes in the order {array.order}"
        yield "device", array.device
        if is_known:
            yield "bytes", f"{math.prod(lengths) * array.dtype.itemsize:,}"
        if not array.writable:
            yield "access", "read-only"

    def broadcasts(self, node: Node) -> dict[Value, str]:
        """The array operands that are repeated to fill the result."""
        result = node.outputs[0].type if node.outputs else None
        if _op(node) not in ELEMENTWISE or not isinstance(result, Array) or self.misfit(node):
            return {}
        return {
            value: f"%{value.name} is broadcast from {self.spell(array)} to {self.spell(result)}"
            for value, array in _arrays(node)
            if stretched_axes(array, result)
        }

    def misfit(self, node: Node) -> str | None:
        """Why a node must raise if this call reaches it, where the shapes of its operands say so."""
        op = _op(node)
        is_product = op in PRODUCTS or (op == "py::method" and node.attrs["name"] == "dot")
        for (left, a), (right, b) in combinations(_arrays(node) if is_product or op in ELEMENTWISE else (), 2):
            if is_product:
                meeting = [(a.shape[-1], b.shape[-min(2, b.rank)])] if a.rank and b.rank else []
            else:
                meeting = list(zip(reversed(a.shape), reversed(b.shape)))
            for m, n in (map(self.length, extents) for extents in meeting):
                stretches = not is_product and (n == 1 or (m == 1 and op not in IN_PLACE))
                if m is not None and n is not None and m != n and not stretches:
                    both = f"%{left.name} is {self.spell(a)} and %{right.name} is {self.spell(b)}"
                    return f"{both}: {m} and {n} do not {'match' if is_product else 'broadcast'}"
        return self.misfits.get(node.id)


def _op(node: Node) -> str:
    return str(node.attrs.get("op")) if node.kind in ("prim::PythonOp", "prim::LibraryCall") else node.kind


def _arrays(node: Node) -> list[tuple[Value, Array]]:
    return [(value, value.type) for value in node.inputs if isinstance(value.type, Array)]
