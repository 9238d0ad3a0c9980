"""The one line that a cell prints when a loop stays in Python, or stays off the GPU."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import numpy as np

from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.ir.types import Array, Literal, Scalar
from nbcompiler.passes.common.fold_constants import FOLDED
from nbcompiler.passes.cuda.place_regions import ON_THE_CPU
from nbcompiler.passes.regions.form_regions import TOO_SMALL
from nbcompiler.passes.regions.report import in_python, needs_python, stays_in_python
from nbcompiler.passes.types.type_rules import type_at_use

PURE = {*FOLDED, "py::getitem", "py::getattr"}
PURE_FAMILIES = ("builtins::", "math::")
"""Given numbers and arrays, these ops touch nothing else."""


class Notices:
    """Is called with each graph that a cell compiles. It speaks of a loop once, however often that is compiled."""

    def __init__(self) -> None:
        self.given: set[tuple[SourceFile, int]] = set()

    def __call__(self, graph: Graph) -> None:
        for remark in graph.remarks:
            if remark.source and remark.text.startswith(ON_THE_CPU):
                self.give(remark.source, remark.text)
        slow = (node for node in graph.walk() if node.kind == "prim::Loop" and node.source and stays_in_python(node))
        if (loop := next(slow, None)) and loop.source and not _ends_in_a_mistake(loop):
            self.give(loop.source, f"runs in Python ({_cause(loop)})")

    def give(self, loop: SourceRange, news: str) -> None:
        if (loop.file, loop.line) not in self.given:
            self.given.add((loop.file, loop.line))
            print(f"%%script: the loop on {_line_of(loop)} {news}", file=sys.stderr)


def _cause(loop: Node) -> str:
    for node, source, reason in in_python(loop.graph):
        if source and node.graph is loop.graph and node.is_inside(loop) and not node.blocks and reason != TOO_SMALL:
            return f"{_line_of(source)}: {reason}"
    return next(str(node.attrs["reason"]) for node in loop.walk() if needs_python(node))


def _ends_in_a_mistake(loop: Node) -> bool:
    """Whether the first iteration raises, as `float(row)` does. The error then says all that matters."""
    return any(
        _ends_in_a_mistake(node) if node.kind == "prim::Loop" else node.kind == "prim::PythonOp" and _cannot_work(node)
        for node in Loop(loop).body
    )


def _cannot_work(node: Node) -> bool:
    """Whether Python refuses an op for the very types of its operands. It is asked, with stand-ins."""
    operands: list[Any] = []
    for type_ in map(type_at_use, node.inputs):
        if isinstance(type_, Array):
            operands.append(np.ones([1] * type_.rank, type_.dtype))
        elif isinstance(type_, Scalar):
            operands.append(type_.cls(1))
        elif isinstance(type_, Literal) and isinstance(type_.value, int | float | None):
            operands.append(type_.value)
        else:
            return False
    op, evaluate = node.attrs["op"], node.schema.evaluate
    if op == "py::method":
        return not hasattr(operands[0], node.attrs["name"])
    if evaluate and (op in PURE or op.startswith(PURE_FAMILIES)):
        try:
            with warnings.catch_warnings(action="ignore"):
                evaluate(*operands, **node.attrs)
        except Exception as error:  # other sizes and values may mend any other error
            is_index_of_number = isinstance(error, IndexError) and np.isscalar(operands[0])
            return is_index_of_number or isinstance(error, TypeError | AttributeError)
    return False


def _line_of(source: SourceRange) -> str:
    """A helper may be in another cell, so its name is needed to find the line."""
    return f"line {source.line}" + (f" of {source.function}" if len(source.stack()) > 1 else "")
