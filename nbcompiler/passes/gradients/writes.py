"""When each array is written, and whether it can be treated as a value.

An array's *name* is the value beneath its views: an allocation, an input, a variable of a loop, an output of an `If` or
a read of the heap. The backward pass gives each name an adjoint and a history of its own, as if passing an array on
copied it. That is right unless memory is written under one name while another for it is still in use. Such names are
*entangled*, and a gradient that depends on them is refused.
"""

from __future__ import annotations

from collections import defaultdict

from nbcompiler.analysis.aliases import ALLOCATIONS, Aliases, base_of, written_arrays
from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Array
from nbcompiler.passes.gradients.refusals import no_gradient


def is_array(value: Value) -> bool:
    return isinstance(value.type, Array)


def may_follow(later: Node, earlier: Node, name: Value) -> bool:
    """Whether one node may run after another, during the life of one array."""
    repeating = (loop for loop in enclosing_loops(later) if not loop.defines(name))
    return earlier.is_before(later) or any(earlier.is_inside(loop.node) for loop in repeating)


def in_place_error(write: Node) -> CompileError:
    reason = "it changes in place an array that a container, an object or another variable also holds"
    return no_gradient(reason, write.source, "Make a new array, as `x = x + step` does, or change a copy.")


class Writes:
    def __init__(self, graph: Graph) -> None:
        self.to: dict[Value, list[Node]] = defaultdict(list)
        """The nodes that write under each name, in the order of the text."""
        for node in graph.walk():
            for name in dict.fromkeys(map(base_of, [] if node.blocks else written_arrays(node))):
                self.to[name].append(node)
        self.entangled = self._entangled(graph)
        """Each such name, with a write that makes it so."""

    def between(self, array: Value, first: Node, last: Node) -> bool:
        """Whether an array is written after one node of a block, and before another has ended."""
        holders = (write.ancestor_in(first.block) for write in self.to[base_of(array)])
        return any(holder and first.position < holder.position <= last.position for holder in holders)

    def _entangled(self, graph: Graph) -> dict[Value, Node]:
        aliases, lifetimes = Aliases(), Lifetimes(graph, lambda node: map(base_of, node.inputs))
        names, found = list(filter(is_array, lifetimes.last_use)), dict[Value, Node]()
        stores = [node for node in graph.find("heap::set") if is_array(node.inputs[1])]
        for name, writes in self.to.items():
            if None in aliases.roots(name):  # it may be the caller's, which a gradient leaves as it is
                raise in_place_error(writes[0])
            others = [other for other in names if other is not name and aliases.may_overlap(name, other)]
            holders = [store for store in stores if aliases.roots(store.inputs[1]) & aliases.roots(name)]
            for write in writes:
                sharers = [v for v in others if v.is_visible_at(write) and lifetimes.is_needed_from(v, write)]
                sharers += [base_of(store.inputs[1]) for store in holders if _outlasts(store, write, name)]
                found |= dict.fromkeys([name, *sharers] if sharers else [], write)
        return found


def _outlasts(store: Node, write: Node, name: Value) -> bool:
    """Whether the heap may hold an array by the time that it is written."""
    if name.node.kind in ALLOCATIONS:
        return may_follow(write, store, name)
    return store.is_before(write) or any(store.is_inside(loop.node) for loop in enclosing_loops(write))
