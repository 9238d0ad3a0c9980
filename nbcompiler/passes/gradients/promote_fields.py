"""Keep the fields of an object in variables, where it is known which object each access is to.

This is *scalar replacement of aggregates*. A simulation that is written as a class is then differentiated as one that
is written with variables: its arrays may be updated in place, and its loops can be checkpointed.

    heap::set[field="x"](%self, %a)
    %b = heap::get[field="x"](%self)    ->    %b is %a
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Type
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.common.fold_constants import fold_constants
from nbcompiler.passes.common.remove_dead_code import remove_dead_code
from nbcompiler.passes.gradients.variables import State, Variables, start_of


def promote_fields(graph: Graph) -> None:
    while accesses := _promotable(graph):  # an object's own objects are known once its fields are variables
        _Fields(graph, accesses).promote()
        fold_constants(graph)
        remove_dead_code(graph)


def _word(access: Node) -> tuple[Value, int]:
    """The object, and the offset in it."""
    address = access.inputs[0]
    if address.node.kind == "index::add" and address.node.inputs[1].is_constant:
        return address.node.inputs[0], int(address.node.inputs[1].constant)
    return address, 0


def _promotable(graph: Graph) -> list[Node]:
    """Objects from different allocations are apart. Two of the caller's may be one, which matters if either is set."""
    by_place = defaultdict(list)
    for node in graph.walk():
        if "field" in node.attrs:
            by_place[node.attrs["place"]].append(node)
    found = []
    for accesses in by_place.values():
        others = {owner for owner, _ in map(_word, accesses) if owner.node.kind != "heap::new"}
        if others <= set(graph.inputs) and (len(others) <= 1 or all(node.kind == "heap::get" for node in accesses)):
            found += accesses
    return found


class _Fields(Variables):
    def __init__(self, graph: Graph, accesses: list[Node]) -> None:
        self.graph, self.words = graph, {node: _word(node) for node in accesses}
        self.reads = {word: node for node, word in self.words.items() if node.kind == "heap::get"}

    def promote(self) -> None:
        b, state = Builder(start_of(self.graph)), State()
        for (owner, offset), read in self.reads.items():
            if owner in self.graph.inputs:
                b.credit(read)
                state[owner, offset] = b.value(read.kind, [b.add(owner, offset)], read.output.type)
                state[owner, offset].node.attrs = {"place": read.attrs["place"], "given": True, "input": "read"}
        self.block(self.graph.block, state)

    def assigned_by(self, node: Node) -> Collection[Hashable]:
        return [self.words[node]] if node.kind == "heap::set" and node in self.words else []

    def type_of(self, variable: Hashable) -> Type:
        return self.reads[variable].output.type  # type: ignore[index]

    def rewrite(self, node: Node, state: State) -> None:
        if node.kind == "heap::new":
            own = (word for word in self.reads if word[0] is node.output)
            state |= {word: Builder(node).uninitialized(self.type_of(word)) for word in own}
        elif node.kind == "heap::get" and node in self.words:
            node.replace_with([state[self.words[node]]])
        elif node in self.words:
            state |= {self.words[node]: node.inputs[1]} if self.words[node] in self.reads else {}
            node.destroy()
