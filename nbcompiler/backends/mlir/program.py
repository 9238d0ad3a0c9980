"""A native graph, at the array level, as a self-contained module with one function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbcompiler.backends.mlir import arrays, control, linalg  # noqa: F401  (they fill the table of rules)
from nbcompiler.backends.mlir.memory import Memory
from nbcompiler.backends.mlir.scalars import C_FUNCTIONS, MATH, Number
from nbcompiler.backends.mlir.syntax import comment, parameters, symbol, types_of
from nbcompiler.backends.mlir.values import GraphWriter, Held
from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.backends.text import Line
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import CHECKPOINT, SPAN, Array, Scalar
from nbcompiler.ops.arrays import dtype_of

ELEMENTS = {"bool", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}

LINKED_NAMES = {
    *(
        name + suffix
        for name in (*MATH.values(), *C_FUNCTIONS, "pow", "fmod", "fabs", "sincos")
        for suffix in ("", "f")
    ),
    *("malloc", "calloc", "free", "memcpy", "memmove", "memset", "puts", "abort", "memrefCopy", "dealloc_helper"),
}
"""What a lowered module may call. A function with one of these names would call itself instead."""


def entry_name(name: str) -> str:
    return f"{name}_" if name in LINKED_NAMES else name


def write_program(graph: Graph, header: SourceRange, frozen: Mapping[Value, Any], notes: Sequence[str]) -> list[Line]:
    """The inputs in `frozen` become constants, and the others parameters. `notes` go first, as comments."""
    _check_types(graph, header)
    w = GraphWriter(header)
    with w.function() as signature:
        for value in graph.inputs:
            w.held[value] = _freeze(w, value, frozen[value]) if value in frozen else _receive(w, value)
        w.write(graph.block)
        results = [w.operand(value) for value in graph.outputs]
        w.end_region("func.return", results)
        params = [w.held[value] for value in graph.inputs if value not in frozen]
        signature.append(f"func.func {symbol(entry_name(header.function))}({parameters(params)})")
        signature.append(f"-> ({types_of(results)}) attributes {{llvm.emit_c_interface}}")
    return w.module([comment(note) for note in notes])


def _check_types(graph: Graph, header: SourceRange) -> None:
    for node in (*graph.walk(), graph.block.head):
        for value in (*node.inputs, *node.outputs):
            is_real = isinstance(value.type, Array | Scalar) and value.type.dtype.name in ELEMENTS
            if not is_real and value.type not in (SPAN, CHECKPOINT) and node.kind != "prim::Constant":
                raise refusal(f"a module cannot hold {value.type}", node.source or header)


def _freeze(w: GraphWriter, value: Value, content: Any) -> Held:
    if isinstance(content, np.ndarray):
        return w.embed(content.copy("K"), value.hint)
    return w.number(content, dtype_of(value))


def _receive(w: GraphWriter, value: Value) -> Held:
    """A parameter. Whatever its type in the graph promises, and its memref type does not, is checked."""
    if not isinstance(type_ := value.type, Array):
        return Number(w.name(value.hint), dtype_of(value))
    array = Memory(w.name(value.hint), type_.dtype, type_.rank, type_.packing == "dense" and type_.in_c_order)
    for axis, extent in enumerate(type_.shape):
        if isinstance(extent, int):
            w.require(
                w.apply("eq", w.size(array, axis), extent), f"axis {axis} of {value.hint} must have length {extent}"
            )
    packed = type_.long_axes[::-1][: {"dense": None, "rows": 1, "strided": 0}[type_.packing]]
    if packed and not array.is_plain:
        strides, sizes = w.layout(array).strides, [w.size(array, axis) for axis in packed]
        for axis, size, wanted in zip(packed, sizes, w.dense_strides(sizes[::-1])[::-1]):
            fits = w.apply("or", w.apply("le", size, 1), w.apply("eq", strides[axis], wanted))
            w.require(fits, f"{value.hint} must be laid out as it was for the export")
    return array
