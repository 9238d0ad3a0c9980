"""When each array is written, and which arrays can be treated as values.

An array's *name* is the value beneath its views: an allocation, an input, a variable of a loop, an output of an `If` or
a read of the heap. The backward pass gives each name an adjoint and a history of its own, as if passing an array on
copied it. That is right unless memory is written under one name while another for it is still in use.

If only the heap passes such an array on, its names are *shared*: the backward pass goes back to the very same memory,
and one adjoint travels with it. Otherwise they are *entangled*, and a gradient that depends on them is refused.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from nbcompiler.analysis.aliases import ALLOCATIONS, Aliases, base_of, written_arrays
from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.ir.control import enclosing_loops, flows_into
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.locks import cached_property
from nbcompiler.ops.structure import machine_type
from nbcompiler.passes.gradients.arrays import is_array
from nbcompiler.passes.gradients.refusals import no_gradient

HEAP_ACCESSES = ("heap::get", "heap::set")


def held_by(access: Node) -> Value:
    """What a read of the heap gives, or a write stores."""
    return access.output if access.kind == "heap::get" else access.inputs[1]


def place_of(access: Node) -> Hashable:
    return access.attrs.get("place"), machine_type(held_by(access).type)


def in_place_error(write: Node) -> CompileError:
    reason = "it changes in place an array that another variable, or something from outside the function, also holds"
    return no_gradient(reason, write.source, "Make a new array, as `x = x + step` does, or change a copy.")


class Writes:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.to: dict[Value, list[Node]] = defaultdict(list)
        """The nodes that write to what each name stands for."""
        self.entangled: dict[Value, Node] = {}
        """Each such name, with a write that makes it so."""
        self.shared: dict[Value, list[Value]] = {}
        """Each such name, with all the names that may stand for the same array."""
        self.linked: list[list[Value]] = []
        """The groups of names that may share memory, and are neither of those."""
        for node in graph.walk():
            for name in dict.fromkeys(map(base_of, [] if node.blocks else written_arrays(node))):
                self.to[name].append(node)
        for names, accesses in _families(graph):
            if any(self._is_held(name, write, accesses) for name in names for write in self.to[name]):
                self._share(names, accesses)
            else:
                self._find_entangled(names)
                self.linked += [] if names[0] in self.entangled else [names]

    @property
    def overwritten(self) -> Iterator[Value]:
        """The names that a loop or a branch gives to memory that may be written from then on."""
        aliases = Aliases()
        for names in self.linked:
            for name in filter(flows_into, names):
                sharers = (other for other in names if aliases.roots(other) & aliases.roots(name))
                writes = (write for other in sharers for write in self.to[other])
                if any(name.node.is_before(write) or _share_a_loop(name.node, write) for write in writes):
                    yield name

    def between(self, array: Value, first: Node, last: Node) -> bool:
        """Whether an array is written after one node of a block, and before another has ended."""
        holders = (write.ancestor_in(first.block) for write in self.to[base_of(array)])
        return any(holder and first.position < holder.position <= last.position for holder in holders)

    def may_follow(self, later: Node, earlier: Node, name: Value) -> bool:
        """Whether one node may run after another, during the life of one array."""
        repeating = (loop for loop in enclosing_loops(later) if name in self.shared or not loop.defines(name))
        return earlier.is_before(later) or any(earlier.is_inside(loop.node) for loop in repeating)

    def _is_held(self, name: Value, write: Node, accesses: list[Node]) -> bool:
        """Whether the heap may hold an array by the time that it is written."""
        stores = [node for node in accesses if node.kind == "heap::set"]
        if name.node.kind in ALLOCATIONS:
            return any(self.may_follow(write, store, name) for store in stores)
        loops = [loop.node for loop in enclosing_loops(write)]
        reads = (node for node in accesses if node.kind == "heap::get" and None in Aliases().roots(name))
        return any(node.is_before(write) or any(map(node.is_inside, loops)) for node in (*stores, *reads))

    def _share(self, names: list[Value], accesses: list[Node]) -> None:
        writes = list(dict.fromkeys(write for name in names for write in self.to[name]))
        if any(node.attrs.get("given") for node in accesses):  # a gradient leaves the caller's objects as they are
            raise in_place_error(writes[0])
        if all(name.node.kind in (*ALLOCATIONS, "heap::get") for name in names):
            self.shared |= dict.fromkeys(names, names)
            self.to |= dict.fromkeys(names, writes)
        else:
            self.entangled |= dict.fromkeys(names, writes[0])

    @cached_property
    def _lifetimes(self) -> Lifetimes:
        return Lifetimes(self.graph, lambda node: map(base_of, node.inputs))

    def _find_entangled(self, names: list[Value]) -> None:
        aliases = Aliases()
        for name in names:
            for write in self.to[name]:
                live = (v for v in names if v.is_visible_at(write) and self._lifetimes.is_needed_from(v, write))
                if any(other is not name and aliases.may_overlap(name, other) for other in live):
                    self.entangled |= dict.fromkeys(names, write)
                    return


def _share_a_loop(first: Node, second: Node) -> bool:
    return any(first.is_inside(loop.node) for loop in enclosing_loops(second))


def _families(graph: Graph) -> list[tuple[list[Value], list[Node]]]:
    """The groups of names that loops, branches and the heap link, each with its reads and writes of the heap."""
    families: dict[Hashable, list[Hashable]] = {}

    def link(first: Hashable, second: Hashable) -> None:
        own, other = (families.setdefault(each, [each]) for each in (first, second))
        if own is not other:
            own += other
            families.update(dict.fromkeys(other, own))

    for node in graph.walk():
        if node.kind in HEAP_ACCESSES and is_array(held_by(node)):
            link(place_of(node), node)
            link(place_of(node), base_of(held_by(node)))
        for name in filter(is_array, (*node.outputs, *node.blocks[0].params) if node.blocks else ()):
            for source in flows_into(name):
                link(base_of(source), name)
    distinct = {id(family): family for family in families.values()}.values()
    return [([x for x in each if isinstance(x, Value)], [x for x in each if isinstance(x, Node)]) for each in distinct]
