"""Graphs, blocks, nodes and values.

A graph is a block. A block has parameters, a list of nodes, and results. A node has inputs and outputs, and may own
blocks (the arms of an `If`) or, through an attribute, a whole subgraph. Each value is defined once and knows its uses.
Every edit goes through the methods here, which keep use lists and positions true.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nbcompiler.ir.lattice import widen
from nbcompiler.ir.literals import identity
from nbcompiler.ir.schema import SCHEMAS, Effect, Level, Schema
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import ANY, Literal, Record, Scalar, Type

SPACING = 1 << 32
"""The gap between the positions of neighbours, which leaves room to insert without renumbering."""

_ids = itertools.count(1)


def latest_id() -> int:
    """Every node that is made from now on has a greater id."""
    return next(_ids)


class Use(NamedTuple):
    node: Node
    slot: int


class Parsed(NamedTuple):
    """The text that a graph was read from, and the number of each node's line there, by the node's id."""

    text: str
    lines: dict[int, int]


@dataclass(frozen=True)
class Remark:
    """What a pass did to a node, or why it would not."""

    node: int
    source: SourceRange | None
    text: str


class Value:
    """An output of a node, or a parameter of a block (whose node is then the block's `head`)."""

    __slots__ = ("id", "name", "node", "type", "uses")

    def __init__(self, node: Node, type_: Type, hint: str = "") -> None:
        self.id = next(_ids)
        self.node = node
        self.type = type_
        self.name = node.graph.unique_name(hint)
        self.uses: dict[Use, None] = {}

    @property
    def hint(self) -> str:
        """The variable that this value is named after, if any."""
        return "" if self.name.isdigit() else self.name.partition(".")[0]

    def suggest_name(self, hint: str) -> None:
        if hint and not self.hint and not self.is_constant:
            self.name = self.node.graph.unique_name(hint)

    @property
    def is_constant(self) -> bool:
        return self.node.kind == "prim::Constant"

    @property
    def constant(self) -> Any:
        """The value of a constant, and None for anything else."""
        return self.node.attrs["value"] if self.node.kind == "prim::Constant" else None

    @property
    def users(self) -> list[Node]:
        return list(dict.fromkeys(use.node for use in self.uses))

    def replace_with(self, other: Value) -> None:
        for node, slot in list(self.uses):
            node.set_input(slot, other)

    def is_visible_at(self, node: Node) -> bool:
        """Whether `node` may use this value."""
        holder = node.ancestor_in(self.node.block) if self.node.is_placed else None
        return holder is not None and self.node.position < holder.position

    def __repr__(self) -> str:
        return f"%{self.name}"


class Node:
    """One operation. Its id is never reused, and survives moves, rewrites and copies of the graph."""

    __slots__ = (
        *("attrs", "block", "blocks", "graph", "id", "inputs", "is_placed", "kind"),
        *("next", "origins", "outputs", "position", "previous", "source"),
    )
    block: Block
    next: Node
    previous: Node

    def __init__(
        self,
        graph: Graph,
        kind: str,
        inputs: Iterable[Value] = (),
        attrs: dict[str, Any] | None = None,
        source: SourceRange | None = None,
    ) -> None:
        self.id = next(_ids)
        self.graph, self.kind, self.attrs, self.source = graph, kind, attrs or {}, source
        self.origins: tuple[int, ...] = ()
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.blocks: list[Block] = []
        self.position, self.is_placed = 0, False
        for value in inputs:
            self.add_input(value)

    @property
    def schema(self) -> Schema:
        return SCHEMAS[self.kind]

    @property
    def op(self) -> str:
        """The kind; or, for a node that stands for a generic op on the host, that op's."""
        return str(self.attrs["op"]) if self.kind in ("prim::PythonOp", "prim::LibraryCall") else self.kind

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def subgraph(self) -> Graph:
        graph: Graph = self.attrs["subgraph"]
        return graph

    @property
    def parent(self) -> Node | None:
        return self.block.owner

    def effects(self) -> Effect:
        """The effects of this node and of all those in its blocks."""
        total = self.schema.effects
        for block in self.blocks:
            for node in block:
                total |= node.effects()
        return total

    def walk(self) -> Iterator[Node]:
        yield self
        for block in self.blocks:
            yield from block.walk()

    def captures(self) -> list[Value]:
        """The values from outside that this node or its blocks use."""
        return free_values([self])

    def add_input(self, value: Value) -> None:
        value.uses[Use(self, len(self.inputs))] = None
        self.inputs.append(value)

    def set_input(self, slot: int, value: Value) -> None:
        del self.inputs[slot].uses[use := Use(self, slot)]
        self.inputs[slot] = value
        value.uses[use] = None

    def set_inputs(self, values: Iterable[Value]) -> None:
        values = list(values)
        for slot, value in enumerate(self.inputs):
            del value.uses[Use(self, slot)]
        self.inputs = []
        for value in values:
            self.add_input(value)

    def add_output(self, type_: Type = ANY, hint: str = "") -> Value:
        self.outputs.append(Value(self, type_, hint))
        return self.outputs[-1]

    def add_block(self) -> Block:
        self.blocks.append(Block(self.graph, self))
        return self.blocks[-1]

    def ancestors(self) -> Iterator[Node]:
        """The nodes that enclose this one, innermost first."""
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def ancestor_in(self, block: Block) -> Node | None:
        """This node, or the one that encloses it, among the nodes of `block`."""
        node: Node | None = self
        while node is not None and node.block is not block:
            node = node.block.owner
        return node

    def is_inside(self, other: Node) -> bool:
        return self is not other and self.ancestor_in(other.block) is other

    def is_before(self, other: Node) -> bool:
        """Whether this node comes first in the text. The cost depends on nesting alone, not on any block's length."""
        if self.block is other.block:
            return self.position < other.position
        return self._path() < other._path()

    def _path(self) -> list[int]:
        parent = self.parent
        return [*parent._path(), parent.blocks.index(self.block), self.position] if parent else [self.position]

    def move_before(self, anchor: Node) -> Node:
        """Place this node, whether or not it has a place already."""
        if anchor is not self:
            self._unlink()
            self.block, self.previous, self.next = anchor.block, anchor.previous, anchor
            self.previous.next = anchor.previous = self
            self.is_placed = True
            self._take_position()
        return self

    def move_after(self, anchor: Node) -> Node:
        return self.move_before(anchor.next)

    def _take_position(self) -> None:
        low, high = self.previous.position, self.next.position
        if high - low > 1:
            self.position = low + min((high - low) // 2, SPACING)
            return
        # Spread out a stretch that doubles until it has room, so that insertions at one point stay cheap.
        crowd, first, last = 1, self, self
        while (gap := (last.next.position - first.previous.position) // (crowd + 1)) <= crowd:
            for _ in range(crowd):
                if last.next is not self.block.end:
                    last, crowd = last.next, crowd + 1
                if first.previous is not self.block.head:
                    first, crowd = first.previous, crowd + 1
        for _ in range(crowd):
            first.position = first.previous.position + min(gap, SPACING)
            first = first.next

    def _unlink(self) -> None:
        if self.is_placed:
            self.previous.next, self.next.previous = self.next, self.previous
            self.is_placed = False

    def replace_with(self, values: Sequence[Value]) -> None:
        """Give the uses of each output to one of `values`, and destroy this node."""
        for old, new in zip(self.outputs, values, strict=True):
            new.suggest_name(old.hint)
            old.replace_with(new)
        self.destroy()

    def destroy(self) -> None:
        """Remove this node and its blocks. Whatever still uses its outputs must go too."""
        for block in self.blocks:
            block.end.set_inputs([])
            block.head.is_placed = False
            for node in block:
                node.destroy()
        self.set_inputs([])
        self._unlink()

    def remark(self, text: str) -> None:
        self.graph.remarks.append(Remark(self.id, self.source, text))

    def __repr__(self) -> str:
        return f"<{self.kind} {self.outputs} = {self.inputs}>"


class Block:
    """A list of nodes between two markers: `head` defines the parameters, and `end` uses the results."""

    def __init__(self, graph: Graph, owner: Node | None) -> None:
        self.graph, self.owner = graph, owner
        self.head, self.end = Node(graph, "prim::Param"), Node(graph, "prim::Return")
        self.head.block = self.end.block = self
        self.head.next, self.end.previous = self.end, self.head
        self.head.is_placed = self.end.is_placed = True
        self.end.position = SPACING * SPACING

    @property
    def params(self) -> list[Value]:
        return self.head.outputs

    @property
    def results(self) -> list[Value]:
        return self.end.inputs

    def __iter__(self) -> Iterator[Node]:
        """The nodes that are here now, less any that are moved away or destroyed before their turn."""
        nodes, node = [], self.head.next
        while node is not self.end:
            nodes.append(node)
            node = node.next
        return (node for node in nodes if node.is_placed and node.block is self)

    def walk(self) -> Iterator[Node]:
        """Every node at any depth, in the order of the text."""
        pending = [iter(self)]  # with nested generators, each node would pass through one for each block around it
        while pending:
            for node in pending[-1]:
                yield node
                if node.blocks and node.is_placed:
                    pending += map(_nodes_of, reversed(node.blocks))
                    break
            else:
                pending.pop()


def _nodes_of(block: Block) -> Iterator[Node]:
    """As the block is when its turn comes."""
    yield from block


class Graph:
    """A function: one block, with its own names for values."""

    parsed: Parsed | None = None

    def __init__(self, level: Level = Level.PYTHON) -> None:
        self.level = level
        self.remarks: list[Remark] = []
        self._name_counts: dict[str, int] = {}
        self._constants: dict[Hashable, Node] = {}
        self.block = Block(self, None)

    @property
    def inputs(self) -> list[Value]:
        return self.block.params

    @property
    def outputs(self) -> list[Value]:
        return self.block.results

    def walk(self) -> Iterator[Node]:
        return self.block.walk()

    def find(self, kind: str) -> list[Node]:
        """The nodes of one kind, here and in subgraphs."""
        found = []
        for node in self.walk():
            found += [node] if node.kind == kind else []
            found += node.subgraph.find(kind) if "subgraph" in node.attrs else []
        return found

    def unique_name(self, hint: str) -> str:
        """`x`, then `x.1`, `x.2` and so on; or a number where there is no hint."""
        hint = hint if not hint or (hint.isidentifier() and hint.isascii()) else re.sub(r"^[\W\d]+|\W", "", hint)
        count = self._name_counts.get(hint, 0)
        self._name_counts[hint] = count + 1
        name = f"{hint}.{count}" if count else hint
        return name if hint else str(count)

    def claim_name(self, value: Value, name: str) -> None:
        """Give a value exactly this name, and keep later names clear of it."""
        value.name = name
        count = name.rpartition(".")[2]
        taken = int(count) + 1 if count.isascii() and count.isdigit() else 1
        self._name_counts[value.hint] = max(self._name_counts.get(value.hint, 0), taken)

    def constant(self, value: Any) -> Value:
        """The one node that holds `value`, at the top of the graph."""
        key = identity(value)
        node = self._constants.get(key)
        if node is None or not node.is_placed or node.graph is not self:
            node = Node(self, "prim::Constant", attrs={"value": value})
            type_ = widen(Literal(value))
            node.add_output(type_ if isinstance(type_, Scalar | Record) else Literal(value))
            self.pool(node)
        return node.output

    def pool(self, constant: Node) -> Node:
        """The pooled node that is equal to `constant`, which becomes that node if there is none."""
        key = identity(constant.attrs["value"])
        if key not in self._constants or not self._constants[key].is_placed:
            self._constants[key] = constant.move_after(self.block.head)
        return self._constants[key]

    def copy(self) -> Graph:
        """A snapshot, with the same ids and names."""
        from nbcompiler.ir.rewrite import copy_graph

        return copy_graph(self)

    def lint(self) -> None:
        """Raise `LintError` if an invariant of the IR does not hold."""
        from nbcompiler.ir.lint import lint

        lint(self)

    def __str__(self) -> str:
        from nbcompiler.ir.printer import print_graph

        return print_graph(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from nbcompiler.ir.lexer import to_html

        return to_html(str(self))


def free_values(nodes: Iterable[Node]) -> list[Value]:
    """The values that a run of nodes uses and does not define, in the order of first use."""
    defined: set[Value] = set()
    used: dict[Value, None] = {}
    for outer in nodes:
        for node in outer.walk():
            defined.update(node.outputs)
            used.update(dict.fromkeys(node.inputs))
            for block in node.blocks:
                defined.update(block.params)
                used.update(dict.fromkeys(block.results))
    return [value for value in used if value not in defined]
