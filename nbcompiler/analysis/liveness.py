"""Liveness: how far into the text each value is still needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from nbcompiler.abi.deoptimise import resume_points
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value


class Lifetimes:
    """Numbers the points of a graph in the order of the text. A value lives from its definition to its last use.

    A use inside a loop lasts until that loop ends, unless the value is defined inside it too. `needs` says which
    values a node uses, where that is more than its inputs.
    """

    def __init__(self, graph: Graph, needs: Callable[[Node], Iterable[Value]] = lambda node: node.inputs) -> None:
        self.point = {node: number for number, node in enumerate(resume_points(graph.block))}
        self.last_use: dict[Value, int] = {}
        for node, number in self.point.items():
            loops = [loop.node for loop in enclosing_loops(node)]
            for value in needs(node):
                repeating = [loop for loop in loops if not value.node.is_inside(loop)]
                self._extend(value, self.point[repeating[-1].blocks[0].end] if repeating else number)
            if node.kind == "prim::Loop":
                self._extend(node.inputs[0], self.point[node.blocks[0].end])

    def _extend(self, value: Value, point: int) -> None:
        self.last_use[value] = max(self.last_use.get(value, -1), point)

    def is_needed_from(self, value: Value, node: Node) -> bool:
        return self.last_use.get(value, -1) >= self.point[node]
