"""Which values need an adjoint: *activity analysis*.

A float is *varied* if it depends on an argument that the gradient is taken by, and *useful* if the result depends on
it. It is *active* if it is both. Tests, integers and steps such as `floor` pass on no dependence. An array counts as a
whole, with all its views and for all its life, and so does a field of all the objects that may be one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from nbcompiler.analysis.aliases import VIEWS, base_of, written_arrays
from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.passes.gradients.partials import varying_operands
from nbcompiler.passes.gradients.writes import HEAP_ACCESSES, Writes, held_by, place_of

Edges = dict[Hashable, list[Hashable]]


def is_float(value: Value) -> bool:
    return isinstance(value.type, Array | Scalar) and value.type.dtype.kind == "f"


def _dependences(node: Node) -> Iterator[tuple[Hashable, Hashable]]:
    """Pairs of a source and what it flows into."""
    if node.kind in HEAP_ACCESSES:
        if is_float(value := held_by(node)):
            yield (place_of(node), value) if node.outputs else (base_of(value), place_of(node))
    elif node.kind in ("prim::If", "prim::Loop"):
        for value in filter(is_float, (*node.outputs, *node.blocks[0].params)):
            yield from ((base_of(source), value) for source in flows_into(value))
    elif node.kind not in VIEWS:
        written = [] if node.blocks else written_arrays(node)
        sources = node.blocks[0].results if node.blocks else varying_operands(node)
        for target in filter(is_float, (*node.outputs, *written)):
            yield from ((base_of(source), base_of(target)) for source in sources if is_float(source))


def _reached(starts: Iterable[Hashable], edges: Edges) -> set[Hashable]:
    seen = set(pending := list(starts))
    while pending:
        fresh = set(edges[pending.pop()]) - seen
        seen |= fresh
        pending += fresh
    return seen


class Activity:
    def __init__(self, graph: Graph, arguments: Sequence[Value], writes: Writes) -> None:
        forwards: Edges = defaultdict(list)
        backwards: Edges = defaultdict(list)
        pairs = [pair for node in graph.walk() for pair in _dependences(node)]
        pairs += [pair for name, (first, *_) in writes.shared.items() for pair in ((name, first), (first, name))]
        for source, target in pairs:
            forwards[source].append(target)
            backwards[target].append(source)
        self.varied = _reached(arguments, forwards)
        self.active = self.varied & _reached(graph.outputs, backwards)

    def __contains__(self, value: Value) -> bool:
        return base_of(value) in self.active

    def is_in(self, node: Node) -> bool:
        """Whether a node, or one in its blocks, gives or changes something active."""
        given = (value for inner in node.walk() if inner.kind not in VIEWS for value in inner.outputs)
        return any(value in self for value in (*given, *written_arrays(node)))
