"""Turn the array ops that are left into allocations and loops, in the order in which memory lies.

Short axes of known length are unrolled. An assignment writes straight into its target if each turn reads only
elements that no other turn writes; otherwise it goes through a temporary, as NumPy's meaning demands.

    %y = array::map(%n)              %y = array::empty(%n)
      block0(%i): -> (%v)      ->    prim::Loop[role="map"](0..%n)
                                       block0(%i): array::store(%y, %v, %i)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.ranges import Ranges
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.schema import Level
from nbcompiler.library.broadcast import replaced
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.builder import Builder, Indices
from nbcompiler.passes.accumulate import accumulate, identity_of, is_unrolled

TILE = 512
"""How much of a row a sweep keeps in cache, and hands to one thread."""


def lower_to_loops(graph: Graph) -> None:
    Lowerer(graph.block.end).lower(graph)


def _feeds_next_assign(node: Node) -> bool:
    uses = list(node.output.uses)
    return len(uses) == 1 and uses[0] == (node.next, 1) and node.next.kind == "array::assign"


def _is_safe_in_place(b: Builder, source: Node) -> bool:
    (body,), aliases, ranges = source.blocks, Aliases(), Ranges()
    with b.before(body.end):
        base, place = b.resolve(source.next.inputs[0], body.params)

    def moves(index: Value) -> bool:
        return any(atom.node.is_inside(source) for atom, _ in ranges.form(index).terms)

    for load in (node for node in body.walk() if node.kind == "array::load"):
        array, *indices = load.inputs
        if aliases.may_overlap(array, base):
            pairs = list(zip(indices, place)) if array is base else []
            is_own = all(ranges.form(read) == ranges.form(written) for read, written in pairs if moves(written))
            is_apart = any(not moves(read) and ranges.differ(read, written) for read, written in pairs)
            if array is not base or not (is_own or is_apart):
                source.remark("goes through a temporary: it may read elements that it also writes")
                return False
    return True


def weight_of(node: Node) -> int:
    return sum(1 for _ in node.walk())


class Lowerer(Builder):
    def lower(self, graph: Graph) -> None:
        for node in graph.walk():
            self.anchor = node
            self.credit(node)
            if node.kind == "array::map" and not (_feeds_next_assign(node) and _is_safe_in_place(self, node)):
                array = self.value("array::empty", node.inputs, node.output.type)
                (self.sweep if node.attrs.get("sweep") else self.fill)(array, node)
                node.replace_with([array])
            elif node.kind == "array::map":
                (assign,) = node.output.users
                self.anchor = assign
                self.fill(assign.inputs[0], node)
                assign.destroy()
                node.destroy()
            elif node.kind == "array::reduce":
                node.replace_with([self.reduction(node, {})])
            elif node.kind == "array::assign":
                target, source = node.inputs
                self.nest(target, self.shape(source), partial(self.copy_element, target, source), weight=2)
                node.destroy()
        graph.level = Level.LOOPS

    def clone(self, node: Node, renaming: Renaming) -> Node:
        if node.kind != "array::reduce":
            return super().clone(node, renaming)
        self.credit(node)
        renaming[node.output] = self.reduction(node, renaming)
        return renaming[node.output].node

    def element(self, node: Node, renaming: Renaming, indices: Indices) -> Value:
        renaming.update(zip(node.blocks[0].params, indices))
        return self.clone_block(node.blocks[0], renaming)[0]

    def reduction(self, node: Node, renaming: Renaming) -> Value:
        sizes, dtype = self.renamed(node.inputs, renaming), dtype_of(node.blocks[0].results[0])
        return accumulate(self, node.attrs["op"], sizes, dtype, partial(self.element, node, renaming), weight_of(node))

    def copy_element(self, target: Value, source: Value, indices: Indices) -> None:
        self.store(target, indices, self.load(source, indices))

    def nest(
        self, like: Value, sizes: Indices, turn: Callable[[Indices], None], weight: int, skip: int | None = None
    ) -> None:
        """Independent loops over `sizes`, in the memory order of `like`."""

        def over(axes: Sequence[int], indices: Indices) -> None:
            if not axes:
                turn(indices)
            elif sizes[axes[0]].constant == 1 or is_unrolled([sizes[axis] for axis in axes], weight):
                for index in range(sizes[axes[0]].constant):
                    over(axes[1:], replaced(indices, axes[0], self.index(index)))
            else:
                self.for_each(0, sizes[axes[0]], lambda i: over(axes[1:], replaced(indices, axes[0], i)))

        over([axis for axis in array_type(like).order if axis != skip], [self.index(0)] * len(sizes))

    def fill(self, array: Value, node: Node) -> None:
        self.nest(array, node.inputs, lambda at: self.store(array, at, self.element(node, {}, at)), weight_of(node))

    def sweep(self, array: Value, node: Node) -> None:
        """Reduce along a slow axis by adding whole rows to the result, in the order that NumPy does."""
        (body,), long_axes = node.blocks, array_type(array).long_axes
        reduction = body.results[0].node
        if not long_axes or reduction.kind != "array::reduce" or reduction.block is not body:
            return self.fill(array, node)
        across, op, weight = long_axes[-1], reduction.attrs["op"], weight_of(node)
        width = node.inputs[across]

        def rows(at: Indices, start: Value, stop: Value) -> None:
            def along_row(turn: Callable[[Indices], None]) -> list[Value]:
                if stop is width and is_unrolled([width], weight):
                    for j in range(width.constant):
                        turn(replaced(at, across, self.index(j)))
                else:
                    self.for_each(start, stop, lambda j: turn(replaced(at, across, j)))
                return []

            def prelude(place: Indices) -> Renaming:
                renaming = dict(zip(body.params, place))
                for inner in body:
                    if inner is not reduction:
                        self.clone(inner, renaming)
                return renaming

            def add_row(inner: Indices, place: Indices) -> None:
                item = self.element(reduction, prelude(place), inner)
                self.store(array, place, self.op(op, self.load(array, place), item))

            def down(inner: Indices) -> list[Value]:
                if len(inner) < len(sizes):
                    return self.fold_over(0, sizes[len(inner)], [], lambda k: down([*inner, k]))
                return along_row(partial(add_row, inner))

            along_row(lambda place: self.store(array, place, identity_of(self, op, dtype_of(array))))
            sizes = self.renamed(reduction.inputs, prelude(at))
            down([])

        def tile(number: Value) -> None:
            start = self.mul(number, TILE)
            rows([self.index(0)] * len(node.inputs), start, self.op("min", self.add(start, TILE), width))

        if len(long_axes) > 1 or (width.is_constant and width.constant <= TILE):
            self.nest(array, node.inputs, lambda at: rows(at, self.index(0), width), 100 * weight, skip=across)
        else:
            self.for_each(0, self.ceil_div(width, TILE), tile)
        return None
