"""Alias analysis: which arrays may share memory, and which of them a node reads and writes.

Every array comes from some roots: an allocation, or an input of the region. Views keep the roots of their base, and an
`If` or a loop passes on those of all that flows in. Arrays with no root in common are disjoint. That is so for
allocations because each is new, and for inputs because the region is not entered if one that it writes overlaps
another, unless both are marked `shared`, in which case they count as one root.
"""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.schema import VIEWS as VIEWS
from nbcompiler.ir.schema import Effect
from nbcompiler.ir.types import Array
from nbcompiler.ops.routines import ROUTINE_CALLS

ALLOCATIONS = ("array::empty", "array::map")

Roots = frozenset[Value | None]
"""None stands for all shared inputs, and for the arrays inside the caller's objects."""


def base_of(array: Value) -> Value:
    while array.node.kind in VIEWS:
        array = array.node.inputs[0]
    return array


def written_arrays(node: Node) -> list[Value]:
    """The arrays that a node, or any node in its blocks or kernels, writes."""
    found = []
    for inner in node.walk():
        if inner.kind == "prim::FusionGroup":
            found += _passed_to(inner, written_arrays)
        elif Effect.WRITES in inner.schema.effects and inner.kind.startswith("array::"):
            found += inner.inputs[: inner.attrs.get("results", 1)]
    return list(dict.fromkeys(found))


def read_arrays(node: Node) -> list[Value]:
    found = []
    for inner in node.walk():
        if inner.kind == "prim::FusionGroup":
            found += _passed_to(inner, read_arrays)
        elif Effect.READS in inner.schema.effects:
            found += [value for value in inner.inputs if isinstance(value.type, Array)]
    return list(dict.fromkeys(found))


def _passed_to(kernel: Node, accessed: Callable[[Node], list[Value]]) -> list[Value]:
    aliases, graph = Aliases(), kernel.subgraph
    roots = {root for node in graph.block for array in accessed(node) for root in aliases.roots(array)}
    pairs = ((param, given) for param, given in zip(graph.inputs, kernel.inputs) if isinstance(param.type, Array))
    return [given for param, given in pairs if aliases.roots(param) & roots]


def is_only_read(array: Value) -> bool:
    """Whether nothing writes an array, and nothing keeps it or can see its identity."""
    return all(
        user.kind in ("array::load", "array::size")
        or (user.kind in ("array::assign", "array::matmul", *ROUTINE_CALLS) and slot >= user.attrs.get("results", 1))
        or (user.kind in VIEWS and is_only_read(user.output))
        for user, slot in array.uses
    )


def _is_newer(new: Value, old: Value) -> bool:
    """If so they are apart, even if `old` is what the same node made on an earlier iteration."""
    return new.node.kind in ALLOCATIONS and old.is_visible_at(new.node)


class Aliases:
    def __init__(self) -> None:
        self._roots: dict[Value, Roots] = {}
        self._stored: dict[Graph, list[Value]] = {}

    def _sources(self, array: Value) -> list[Value]:
        node = array.node
        if node.kind != "heap::get":
            return node.inputs[:1] if node.kind in VIEWS else flows_into(array)
        if node.graph not in self._stored:
            stored = (store.inputs[1] for store in node.graph.find("heap::set"))
            self._stored[node.graph] = [value for value in stored if isinstance(value.type, Array)]
        return self._stored[node.graph]

    def roots(self, array: Value) -> Roots:
        if array not in self._roots:
            seen, pending, roots = {array}, [array], set[Value | None]()
            while pending:
                value = pending.pop()
                if value.node.kind in ALLOCATIONS or value.node is value.node.graph.block.head:
                    roots.add(None if isinstance(value.type, Array) and value.type.shared else value)
                if value.node.kind == "heap::get":
                    roots.add(None)
                fresh = set(self._sources(value)) - seen
                seen |= fresh
                pending += fresh
            self._roots[array] = frozenset(roots)
        return self._roots[array]

    def is_whole(self, array: Value) -> bool:
        """Whether an array is surely one of its roots, and no view. Two such arrays are the same one, or disjoint."""
        seen, pending = {array}, [array]
        while pending:
            if (value := pending.pop()).node.kind in VIEWS:
                return False
            pending += (fresh := set(self._sources(value)) - seen)
            seen |= fresh
        return None not in self.roots(array)

    def may_overlap(self, first: Value, second: Value) -> bool:
        """Whether two arrays that are at hand together may share memory.

        Two variables of one loop are apart, by induction, if they start apart and each iteration leaves them so. That
        covers buffers that are swapped.
        """
        pending, seen = [(first, second)], set[tuple[Value, Value]]()
        while pending:
            first, second = map(base_of, pending.pop())
            if (first, second) in seen or _is_newer(first, second) or _is_newer(second, first):
                continue
            seen.add((first, second))
            if first is not second and first.node is second.node and flows_into(first):
                pending += zip(flows_into(first), flows_into(second))
            elif first is second or not self.roots(first).isdisjoint(self.roots(second)):
                return True
        return False

    def any_overlap(self, first: list[Value], second: list[Value]) -> bool:
        return any(self.may_overlap(a, b) for a in first for b in second)
