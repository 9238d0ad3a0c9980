"""The one line that a cell prints when a loop stays in Python, or stays off the GPU."""

from __future__ import annotations

import sys

from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.passes.cuda.place import ON_THE_CPU
from nbcompiler.passes.placed import python_ops, reason_for, stays_in_python


class Notices:
    """Is called with each graph that a cell compiles. It speaks of a loop once, however often that is compiled."""

    def __init__(self) -> None:
        self.given: set[tuple[SourceFile, int]] = set()

    def __call__(self, graph: Graph) -> None:
        for remark in graph.remarks:
            if remark.source and remark.text.startswith(ON_THE_CPU):
                self.give(remark.source, remark.text)
        slow = (node for node in graph.walk() if node.kind == "prim::Loop" and node.source and stays_in_python(node))
        if (loop := next(slow, None)) and loop.source:
            self.give(loop.source, f"runs in Python ({_cause(loop)})")

    def give(self, loop: SourceRange, news: str) -> None:
        if (loop.file, loop.line) not in self.given:
            self.given.add((loop.file, loop.line))
            print(f"%%script: the loop on {_line_of(loop)} {news}", file=sys.stderr)


def _cause(loop: Node) -> str:
    for node in python_ops(loop.graph):
        if node.source and node.is_inside(loop):
            return f"{_line_of(node.source)}: {reason_for(node)}"
    return "what it runs over, or a variable that it changes, is a Python object"


def _line_of(source: SourceRange) -> str:
    """A helper may be in another cell, so its name is needed to find the line."""
    return f"line {source.line}" + (f" of {source.function}" if len(source.stack()) > 1 else "")
