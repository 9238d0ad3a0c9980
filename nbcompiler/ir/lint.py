"""The invariants of the IR. Every pass may assume them, and must leave them true."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NoReturn

from nbcompiler.ir.errors import LintError
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import Opaque
from nbcompiler.ir.schema import SCHEMAS, Level


def lint(graph: Graph, hidden: tuple[str, ...] = ()) -> None:
    """Graphs that are attributes are checked too, unless their names are in `hidden`."""
    linter = _Linter(graph, hidden)
    linter.block(graph.block)
    linter.use_lists()


def _fail(node: Node, problem: str) -> NoReturn:
    raise LintError(node, problem)


@cache
def _misfits(level: Level) -> Callable[[str, int, tuple[str, ...]], str | None]:
    """What is wrong, if anything, with an op at this level that has so many inputs and these keywords."""

    @lru_cache(maxsize=4096)
    def misfit(kind: str, inputs: int, keywords: tuple[str, ...]) -> str | None:
        schema = SCHEMAS[kind]
        if not schema.level & level:
            return f"this op is not legal at level {level.name}"
        try:
            schema.match(range(inputs), keywords)
        except TypeError as error:
            return f"its inputs do not match {schema.signature}: {error}"
        return None

    return misfit


class _Linter:
    def __init__(self, graph: Graph, hidden: tuple[str, ...]) -> None:
        self.graph, self.hidden, self.misfit = graph, hidden, _misfits(graph.level)
        self.in_scope: set[Value] = set()
        self.names: dict[str, Value] = {}
        self.uses = 0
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
            if node.inputs:
                self.inputs(node)
            if node is not block.head and node is not block.end:
                self.operation(node)
            self.outputs(node)
        self.in_scope.difference_update([value for node in nodes for value in node.outputs])

    def inputs(self, node: Node) -> None:
        self.uses += len(node.inputs)
        for slot, value in enumerate(node.inputs):
            if value not in self.in_scope:
                _fail(node, f"{value} is not in scope")
            if (node, slot) not in value.uses:
                _fail(node, f"the use list of {value} lacks this node")

    def outputs(self, node: Node) -> None:
        for value in node.outputs:
            if value.node is not node:
                _fail(node, f"{value} belongs to another node")
            if value.name in self.names:
                _fail(node, f"the name {value} is taken")
            self.names[value.name] = value
            self.in_scope.add(value)

    def use_lists(self) -> None:
        """Each input has been found in a use list, so only if the lists are longer than that can an entry be stale."""
        if sum(len(value.uses) for value in self.names.values()) > self.uses:
            for value in self.names.values():
                if any(not user.is_placed or user.inputs[slot : slot + 1] != [value] for user, slot in value.uses):
                    _fail(value.node, f"the use list of {value} has a stale entry")

    def operation(self, node: Node) -> None:
        if node.id in self.ids:
            _fail(node, "its id is taken")
        self.ids.add(node.id)
        schema = SCHEMAS.get(node.kind) or _fail(node, "there is no such op")
        attributes = {**SCHEMAS.get(str(node.attrs.get("op")), schema).attributes, **schema.attributes}
        for name, value in node.attrs.items():
            if name not in attributes:
                _fail(node, f"it has no attribute {name}")
            if not isinstance(value, (attributes[name], Opaque)):
                _fail(node, f"{name} must be of type {attributes[name].__name__}")
            if isinstance(value, Graph) and name not in self.hidden:
                lint(value, self.hidden)
        keywords = () if "op" in node.attrs else node.attrs.get("keywords", ())
        if problem := self.misfit(node.kind, len(node.inputs), keywords):
            _fail(node, problem)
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
