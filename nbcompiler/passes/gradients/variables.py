"""Turn mutable variables into SSA values, which branches give and loops carry. This is what LLVM calls *mem2reg*."""

from __future__ import annotations

from collections.abc import Collection, Hashable

from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import Type

State = dict[Hashable, Value]
"""What each variable holds at some point."""


def start_of(graph: Graph) -> Node:
    """The first place in a graph from which all its constants can be used."""
    for constant in [node for node in graph.block if node.kind == "prim::Constant"][::-1]:
        constant.move_after(graph.block.head)
    return next((node for node in graph.block if node.kind != "prim::Constant"), graph.block.end)


class Variables:
    def assigned_by(self, node: Node) -> Collection[Hashable]:
        """Leaving aside its blocks."""
        raise NotImplementedError

    def type_of(self, variable: Hashable) -> Type:
        raise NotImplementedError

    def rewrite(self, node: Node, state: State) -> None:
        """Replace a node's uses of the variables, and bring the state up to date."""
        raise NotImplementedError

    def block(self, block: Block, state: State) -> None:
        for node in block:
            if not node.blocks:
                self.rewrite(node, state)
                continue
            assigned = {variable for inner in node.walk() for variable in self.assigned_by(inner)}
            changing = [variable for variable in state if variable in assigned]
            for inner in node.blocks:
                own = dict(state)
                for variable in changing if node.kind == "prim::Loop" else ():
                    node.add_input(state[variable])
                    own[variable] = inner.head.add_output(self.type_of(variable), state[variable].hint)
                self.block(inner, own)
                for variable in changing:
                    inner.end.add_input(own[variable])
            for variable in changing:
                state[variable] = node.add_output(self.type_of(variable), state[variable].hint)
