"""Room for adjoints in the heap, for the floats and arrays that containers and objects hold.

Lists and dicts move their entries, so an adjoint cannot be found by an entry's address. An active entry holds the
address of a *box* instead, which has the value and then its adjoint. A box never moves and keeps its value, so the
backward pass need not undo anything that was done to the heap. All the boxes of a shared array refer to one adjoint,
its *shadow*.

    heap::set(%entry, %x)    ->    %box = heap::new(2)
                                   heap::set(%entry, %box)
                                   heap::set(%box, %x)
"""

from __future__ import annotations

from nbcompiler.abi.heap_layout import words_in
from nbcompiler.analysis.aliases import base_of
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.library.tracing.words import new_block, set_word, word
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.gradients.activity import Activity
from nbcompiler.passes.gradients.arrays import is_array, same_view, zeros_like
from nbcompiler.passes.gradients.refusals import no_gradient
from nbcompiler.passes.gradients.writes import HEAP_ACCESSES, Writes, held_by, place_of


def adjoint_address(b: Builder, box: Value, value: Value) -> Value:
    return b.add(box, words_in(value.type))


class Boxes:
    def __init__(self, graph: Graph, activity: Activity, writes: Writes) -> None:
        accesses = [node for node in graph.walk() if node.kind in HEAP_ACCESSES and place_of(node) in activity.active]
        _refuse_unboxable(accesses, activity)
        self.shadows: dict[Value, Value] = {}
        for name in (name for name in writes.shared if name in activity and name.node.kind != "heap::get"):
            b = Builder(name.node.next)
            self.shadows[name] = zeros_like(b, name, b.shape(name))
        for node in accesses:
            (self._read if node.kind == "heap::get" else self._write)(node, base_of(held_by(node)) in writes.shared)
            node.attrs = {}
        self.accesses = {n for n in accesses if held_by(n) in activity and base_of(held_by(n)) not in self.shadows}
        """The reads and writes that the backward pass must reverse. Their addresses are now those of boxes."""

    def _read(self, node: Node, is_shared: bool) -> None:
        b = Builder(node)
        node.set_input(0, box := word(b, node.inputs[0]))
        if is_shared:
            self.shadows[node.output] = b.value("heap::get", [adjoint_address(b, box, node.output)], node.output.type)

    def _write(self, node: Node, is_shared: bool) -> None:
        b, (entry, value) = Builder(node), node.inputs
        set_word(b, entry, 0, box := new_block(b, 2 * words_in(value.type)))
        node.set_input(0, box)
        if is_shared:
            b.insert("heap::set", [adjoint_address(b, box, value), same_view(b, value, self.shadows[base_of(value)])])
        elif is_array(value):
            b.insert("heap::set", [adjoint_address(b, box, value), zeros_like(b, value, b.shape(value))])


def _refuse_unboxable(accesses: list[Node], activity: Activity) -> None:
    """The caller's objects arrive with plain values in them, and keys are hashed."""
    given = {place_of(node) for node in accesses if node.attrs.get("given")}
    for node in (node for node in accesses if node.kind == "heap::set" and base_of(held_by(node)) in activity.varied):
        if node.attrs.get("place", ".key").endswith(".key"):
            reason = "it puts a value that has a derivative in a set, or uses it as a key"
            raise no_gradient(reason, node.source, "Keep it in a list, or as a value of a dict.")
        if place_of(node) in given:
            reason = "it puts a value that has a derivative in a container or an object from outside the function"
            raise no_gradient(reason, node.source, "Make that container or object inside the function.")
