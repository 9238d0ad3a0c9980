"""The arrays that a compiled call still makes for its own use, and why each was not fused away."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from nbcompiler.analysis.aliases import VIEWS, Aliases, base_of, read_arrays, written_arrays
from nbcompiler.explore.extents import Extents, by_slot
from nbcompiler.explore.listing import Listing
from nbcompiler.explore.nests import (
    is_nest,
    is_routine,
    text_of,
)
from nbcompiler.explore.remarks import RemarkIndex
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.literals import dtype_name
from nbcompiler.ir.types import Array
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.python import IN_PLACE

WHY_STORED = ("not fused: ", "goes through a temporary: ", "only one row")
PARTIAL = "partial"
"""The name of the array in which a split reduction gathers its chunks."""


class Temporaries:
    def __init__(self, extents: Extents, listing: Listing, remarks: RemarkIndex) -> None:
        self.extents, self.listing, self.remarks, self.aliases = extents, listing, remarks, Aliases()
        self.entries: dict[tuple[Any, ...], dict[str, Any]] = {}
        self.names: dict[Value, str] = {}
        """What the plan calls each new array. One with no name of the user's has a number."""

    def add_from_region(self, region: Node) -> None:
        graph, outputs = region.subgraph, by_slot(region.outputs)
        results = [value for value, outer in zip(graph.outputs, outputs) if outer is None or _is_returned(outer)]
        results += [value for node in graph.find("prim::Publish") for value in node.inputs]
        seen = {root for value in results if isinstance(value.type, Array) for root in self.aliases.roots(value)}
        for node in graph.find("array::empty"):
            if node.output in seen:
                self.names[node.output] = node.output.hint or "the result"
            elif node.attrs.get("storage") != "stack" and node.output.hint != PARTIAL:
                self._add(node.output, self._why_stored(node, region))

    def add_from_call(self, call: Node) -> None:
        is_new = call.op not in ("py::getitem", "py::getattr", "py::field", *IN_PLACE)
        for value in call.outputs:
            if is_new and isinstance(value.type, Array) and not _is_returned(value):
                self._add(value, "a routine of NumPy's makes it")

    def _add(self, array: Value, why: str) -> None:
        """Those that one expression makes, as in a helper that is called twice, are one entry."""
        shape, dtype, source = self.extents.shape(array), array_type(array).dtype, array.node.source
        spelled = f"{dtype_name(dtype)}[{', '.join('?' if n is None else str(n) for n in shape)}]"
        unnamed = sum(entry["name"].startswith("#") for entry in self.entries.values())
        fresh: dict[str, Any] = {
            "name": array.hint or f"#{unnamed + 1}",
            "keys": [],
            "row": self.listing.row_of(source),
            "text": text_of(source),
            "type": spelled,
            "bytes": None if None in shape else math.prod(n or 0 for n in shape) * dtype.itemsize,
            "why": why,
        }
        entry = self.entries.setdefault((array.hint, fresh["row"], fresh["text"], spelled, why), fresh)
        entry["keys"].append(str(array.node.id))
        self.names[array] = entry["name"]

    def largest_first(self) -> list[dict[str, Any]]:
        return sorted(self.entries.values(), key=lambda entry: -(entry["bytes"] or math.inf))

    def _why_stored(self, node: Node, region: Node) -> str:
        if said := self.remarks.about(node, *WHY_STORED):
            return said.replace("it may read", "its line may read")
        if node.attrs.get("private") or node.graph is not region.subgraph:
            return "it is scratch space, one for each thread"
        if node.attrs.get("storage") == "kept":
            return "an object may hold it"
        users = [user for value in _with_views(node.output) for user in value.users]
        if any(user is region.subgraph.block.end for user in users):
            return "Python or NumPy needs it as a real array"
        if any(map(is_routine, users)):
            return "a routine of NumPy's needs it in memory"
        is_carried = any(user.kind in ("prim::Return", "prim::Loop") for user in users)
        users = [user for user in users if user.kind not in ("prim::Return", "prim::Loop")]
        writers = [user for user in users if node.output in map(base_of, written_arrays(user))]
        if len(set(map(_outermost_nest, writers))) > 1 or node.attrs.get("zeroed"):
            return "it is changed in place after it is made"
        readers = (_outermost_nest(user) for user in users if user not in writers and read_arrays(user))
        if any(len(enclosing_loops(nest)) > len(enclosing_loops(node)) for nest in readers):
            return "a loop reads it again and again"
        if is_carried:
            return "a later iteration, or the code after a branch, needs it"
        if any(user.kind == "prim::Checkpoint" for user in users):
            return "Python would need it if a later check failed"
        return "one loop fills it, and another reads it"


def _is_returned(value: Value) -> bool:
    """Whether a value of the host's is among the results, or is left in a variable."""
    return any(
        (user.kind == "prim::Return" and user.parent is None)
        or user.kind == "py::publish"
        or (user.op in ("prim::TupleConstruct", "prim::ListConstruct") and _is_returned(user.output))
        for user in value.users
    )


def _with_views(array: Value) -> Iterator[Value]:
    yield array
    for user in array.users:
        if user.kind in VIEWS:
            yield from _with_views(user.output)


def _outermost_nest(node: Node) -> Node:
    return next((outer for outer in reversed(list(node.ancestors())) if is_nest(outer)), node)
