"""The invariants of the IR. Every pass may assume them, and must leave them true."""

from __future__ import annotations

from typing import NoReturn

from nbcompiler.ir.errors import LintError
from nbcompiler.ir.graph import Block, Graph, Node, Use, Value
from nbcompiler.ir.literals import Opaque
from nbcompiler.ir.schema import SCHEMAS


def lint(graph: Graph) -> None:
    _Linter(graph).block(graph.block)


def _fail(node: Node, problem: str) -> NoReturn:
    raise LintError(f"{node}: {problem}")


class _Linter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.in_scope: set[Value] = set()
        self.names: set[str] = set()
        self.ids: set[int] = set()

    def block(self, block: Block) -> None:
        nodes = [block.head]
        while nodes[-1] is not block.end:
            node = nodes[-1].next
            if node.previous is not nodes[-1] or node.block is not block or node.graph is not self.graph:
                _fail(node, "its links disagree with its place")
            if node.position <= node.previous.position:
                _fail(node, "its position is out of order")
            nodes.append(node)
        for node in nodes:
            self.inputs(node)
            if node is not block.head and node is not block.end:
                self.operation(node)
            self.outputs(node)
        self.in_scope.difference_update(value for node in nodes for value in node.outputs)

    def inputs(self, node: Node) -> None:
        for slot, value in enumerate(node.inputs):
            if value not in self.in_scope:
                _fail(node, f"{value} is not in scope")
            if Use(node, slot) not in value.uses:
                _fail(node, f"the use list of {value} lacks this node")

    def outputs(self, node: Node) -> None:
        for value in node.outputs:
            if value.node is not node:
                _fail(node, f"{value} belongs to another node")
            if value.name in self.names:
                _fail(node, f"the name {value} is taken")
            for user, slot in value.uses:
                if not user.is_placed or user.inputs[slot : slot + 1] != [value]:
                    _fail(node, f"the use list of {value} has a stale entry")
            self.names.add(value.name)
            self.in_scope.add(value)

    def operation(self, node: Node) -> None:
        if node.id in self.ids:
            _fail(node, "its id is taken")
        self.ids.add(node.id)
        schema = SCHEMAS.get(node.kind) or _fail(node, "there is no such op")
        if not schema.level & self.graph.level:
            _fail(node, f"this op is not legal at level {self.graph.level.name}")
        for name, value in node.attrs.items():
            if name not in schema.attributes:
                _fail(node, f"it has no attribute {name}")
            if not isinstance(value, schema.attributes[name] | Opaque):
                _fail(node, f"{name} must be of type {schema.attributes[name].__name__}")
            if isinstance(value, Graph):
                lint(value)
        try:
            schema.match(node.inputs, () if "op" in node.attrs else node.attrs.get("keywords", ()))
        except TypeError as error:
            _fail(node, f"its inputs do not match {schema.signature}: {error}")
        if len(node.blocks) != schema.blocks:
            _fail(node, f"it must have {schema.blocks} blocks")
        for block in node.blocks:
            if block.owner is not node:
                _fail(node, "one of its blocks has another owner")
            self.block(block)
        try:
            problem = schema.check and schema.check(node)
        except (LookupError, ValueError, AssertionError):
            problem = "it lacks an attribute, or has the wrong number of outputs"
        if problem:
            _fail(node, problem)
