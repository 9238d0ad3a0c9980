"""Room for adjoints in the heap, for the floats and arrays that containers and objects hold.

Lists and dicts move their entries, so an adjoint cannot be found by an entry's address. An active entry holds the
address of a *box* instead, which has the value and then its adjoint. A box never moves and its value never changes, so
the backward pass need not undo anything that was done to the heap.

    heap::set(%entry, %x)    ->    %box = heap::new(2)
                                   heap::set(%entry, %box)
                                   heap::set(%box, %x)
"""

from __future__ import annotations

from nbcompiler.abi.heap_layout import words_in
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.library.tracing.words import new_block, set_word, word
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.gradients.activity import Activity, held_by, place_of
from nbcompiler.passes.gradients.primals import own_type
from nbcompiler.passes.gradients.refusals import no_gradient
from nbcompiler.passes.gradients.writes import is_array


def box_active_entries(graph: Graph, activity: Activity) -> set[Node]:
    """Gives the reads and the writes of active values, whose addresses are now those of boxes."""
    accesses = [node for node in graph.walk() if node.kind in ("heap::get", "heap::set")]
    accesses = [node for node in accesses if place_of(node) in activity.active]
    _refuse_unboxable(accesses, activity)
    for node in accesses:
        b, entry, value = Builder(node), node.inputs[0], held_by(node)
        if node.kind == "heap::get":
            box = word(b, entry)
        else:
            set_word(b, entry, 0, box := new_block(b, 2 * words_in(value.type)))
            if is_array(value):
                zeros = b.map(b.shape(value), lambda _: b.constant(0, dtype_of(value)), own_type(value).order)  # noqa: B023
                b.insert("heap::set", [adjoint_address(b, box, value), zeros])
        node.set_input(0, box)
        node.attrs = {}
    return {node for node in accesses if held_by(node) in activity}


def adjoint_address(b: Builder, box: Value, value: Value) -> Value:
    return b.add(box, words_in(value.type))


def _refuse_unboxable(accesses: list[Node], activity: Activity) -> None:
    """The caller's objects arrive with plain values in them, and keys are hashed."""
    given = {place_of(node) for node in accesses if node.attrs.get("given") or "place" not in node.attrs}
    for node in (node for node in accesses if node.kind == "heap::set" and held_by(node) in activity):
        if "place" not in node.attrs or node.attrs["place"].endswith(".key"):
            reason = "it puts a value that has a derivative in a set, a key or a tuple whose length varies"
            raise no_gradient(reason, node.source, "Keep it in a list, or as a value of a dict.")
        if place_of(node) in given:
            reason = "it puts a value that has a derivative in a container or an object from outside the function"
            raise no_gradient(reason, node.source, "Make that container or object inside the function.")
