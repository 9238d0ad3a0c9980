"""Find shapes that cannot fit, from the names that annotations give to sizes. No data is needed.

def f(x: Array[float, "n", "m"], w: Array[float, "n"]):
    return x @ w                                          ->    CompileError: m and n must be equal
"""

from __future__ import annotations

import typing
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.literals import ARRAY_DTYPES
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.ir.types import PYTHON_SCALARS, Array, Scalar, Type
from nbcompiler.ops.markers import ArraySpec
from nbcompiler.passes.types.type_rules import live_nodes, predict


def declared_types(graph: Graph) -> list[Type] | None:
    """The types of the inputs, if annotations give them all in full and at least one is an array."""
    given = {
        node.inputs[0]: node.attrs["annotation"] for node in reversed(list(graph.block)) if node.kind == "py::expect"
    }
    types = [type_ for param in graph.inputs if (type_ := _declared(given.get(param, Any)))]
    return types if len(types) == len(graph.inputs) and any(isinstance(type_, Array) for type_ in types) else None


def _declared(annotation: Any) -> Type | None:
    if isinstance(annotation, ArraySpec) and annotation.shape is not None:
        dtypes = [dtype for dtype in ARRAY_DTYPES.values() if np.issubdtype(dtype, annotation.dtype)]
        return Array(dtypes[-1], _extents(annotation.shape)) if dtypes else None
    return Scalar(annotation) if not typing.get_origin(annotation) and annotation in list(PYTHON_SCALARS) else None


def _extents(shape: Sequence[int | str]) -> tuple[Extent, ...]:
    symbols = {size: Size.of(size) for size in shape if isinstance(size, str) and size.isidentifier()}
    return tuple(size if isinstance(size, int) else symbols.get(size) for size in shape)


def check_shapes(graph: Graph) -> None:
    origins: dict[str, str] = {}
    for param in graph.inputs:
        for axis, extent in enumerate(param.type.shape if isinstance(param.type, Array) else ()):
            origins.setdefault(str(extent), f"{extent} is axis {axis} of {param.hint}")
    for node in live_nodes(graph.block):
        _check_rank(node)
        for first, second in _equalities(node):
            names = sorted({*_symbols(first), *_symbols(second)})
            are_comparable = isinstance(first, int) == isinstance(second, int) and set(names) <= origins.keys()
            if first is not None and second is not None and first != second and are_comparable:
                shapes = [str(value.type) for value in node.inputs if isinstance(value.type, Array)]
                shapes += [str(node.attrs["annotation"])] if node.kind == "py::expect" else []
                problem = f"the shapes do not fit: {' and '.join(shapes)} need {first} and {second} to be equal"
                advice = "".join(f"{origins[name]}. " for name in names) + "Mend the line, or the annotations."
                raise CompileError(problem, node.source, advice)


def _check_rank(node: Node) -> None:
    wanted, found = node.attrs.get("annotation"), node.inputs[0].type if node.kind == "py::expect" else None
    if isinstance(wanted, ArraySpec) and wanted.shape and isinstance(found, Array) and len(wanted.shape) != found.rank:
        problem = f"{node.attrs['name']} is annotated as {wanted}, but it is {found}"
        raise CompileError(problem, node.source, "Mend the line, or the annotations.")


def _equalities(node: Node) -> Sequence[tuple[Extent, Extent]]:
    if node.kind != "py::expect":
        return predict(node).equalities if node.inputs and not node.blocks else ()
    wanted, found = node.attrs["annotation"], node.inputs[0].type
    if isinstance(wanted, ArraySpec) and wanted.shape and isinstance(found, Array):
        return list(zip(found.shape, _extents(wanted.shape)))
    return ()


def _symbols(extent: Extent) -> list[str]:
    return extent.symbols if isinstance(extent, Size) else []
