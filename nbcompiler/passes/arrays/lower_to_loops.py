"""Turn the array ops that are left into allocations and loops, in the order in which memory lies.

This is *scalarisation*. Short axes of known length are unrolled. An assignment writes straight into its target if each
iteration reads only elements that no other iteration writes; otherwise it goes through a temporary, as NumPy's meaning
demands.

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
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder, Indices, replaced
from nbcompiler.passes.arrays.lower_reductions import accumulate, identity_of
from nbcompiler.passes.arrays.unroll_loops import is_unrolled, split_axes, weight_of

TILE, LINE = 512, 16
"""The most of a row that a sweep keeps in cache and hands to one thread, and the multiple at which it is cut."""
WIDE_TILE = 2048
"""A sweep with several rows of results has those to share among threads, so it cuts only very long ones."""
ROWS_AT_ONCE, LIGHT = 4, 12
"""A sweep of no more than `LIGHT` nodes spends its time on loading and storing totals, unless it takes several rows."""


def lower_to_loops(graph: Graph) -> None:
    b = Lowerer(graph.block.end)
    for node in graph.find("array::empty"):
        # The system's own zeros cost two page faults if they are read and then written, as by `total += x`.
        if node.attrs.get("zeroed") and any(u.kind == "array::assign" and not slot for u, slot in node.output.uses):
            b.write_zeros(node)
    b.lower(graph)


def _feeds_next_assign(node: Node) -> bool:
    uses = list(node.output.uses)
    return len(uses) == 1 and uses[0] == (node.next, 1) and node.next.kind == "array::assign"


def _is_safe_in_place(b: Builder, source: Node) -> bool:
    (body,), aliases, ranges = source.blocks, Aliases(), Ranges()
    with b.before(body.end):
        base, place = b.resolve(source.next.inputs[0], body.params)

    unrolled = split_axes(array_type(source.next.inputs[0]).order, source.inputs, weight_of(source)).unrolled

    def moves(index: Value, aside: Sequence[int] = ()) -> bool:
        atoms = {atom for atom, _ in ranges.form(index).terms} - {body.params[axis] for axis in aside}
        return any(atom.node.is_inside(source) for atom in atoms)

    for load in (node for node in body.walk() if node.kind == "array::load"):
        array, *indices = load.inputs
        if aliases.may_overlap(array, base):
            pairs = list(zip(indices, place)) if array is base else []
            is_own = all(ranges.form(read) == ranges.form(at) for read, at in pairs if moves(at, aside=unrolled))
            is_apart = any(not moves(read) and ranges.differ(read, written) for read, written in pairs)
            if array is not base or not (is_own or is_apart):
                source.remark("goes through a temporary: it may read elements that it also writes")
                return False
    return True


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
                self.fill_with(target, self.shape(source), partial(self.load, source), weight=2)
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

    def fill_with(self, array: Value, sizes: Indices, element: Callable[[Indices], Value], weight: int) -> None:
        looped, unrolled = split_axes(array_type(array).order, sizes, weight)

        def iteration(at: Indices) -> None:
            places = [at]
            for axis in unrolled:
                places = [replaced(p, axis, self.index(k)) for p in places for k in range(sizes[axis].constant)]
            for place, value in [(place, element(place)) for place in places]:  # all reads come before all writes
                self.store(array, place, value)

        self.for_all(sizes, looped, iteration)

    def write_zeros(self, allocation: Node) -> None:
        self.anchor, array = allocation.next, allocation.output
        self.credit(allocation)
        del allocation.attrs["zeroed"]
        self.fill_with(array, allocation.inputs, lambda _: self.constant(0, dtype_of(array)), weight=1)

    def fill(self, array: Value, node: Node) -> None:
        self.fill_with(array, node.inputs, partial(self.element, node, {}), weight_of(node))

    def sweep(self, array: Value, node: Node) -> None:
        """Reduce along a slow axis by adding whole rows to the result, in the order that NumPy does."""
        (body,), long_axes = node.blocks, array_type(array).long_axes
        reduction = body.results[0].node
        if not long_axes or reduction.kind != "array::reduce" or reduction.block is not body:
            return self.fill(array, node)
        *others, across = long_axes
        width = node.inputs[across]

        def whole_row(at: Indices) -> None:
            self.add_rows(node, width, partial(replaced, at, across), lambda j: (array, replaced(at, across, j)))

        if others[1:] or (width.is_constant and width.constant <= TILE):
            return self.for_all(node.inputs, others, whole_row)
        tiles = self.ceil_div(width, WIDE_TILE if others else TILE)
        each = self.mul(self.ceil_div(width, self.mul(self.op("max", tiles, 1), LINE)), LINE)
        totals = self.empty([each], dtype_of(array), private=True)  # so that no two threads write to one cache line

        def tile(number: Value) -> None:
            row = self.op("floordiv", number, tiles) if others else self.index(0)
            start = self.mul(self.sub(number, self.mul(row, tiles)), each)
            count = self.op("min", self.sub(width, start), each)
            at = [row if axis in others else self.index(0) for axis in range(len(node.inputs))]

            def place(j: Value) -> Indices:
                return replaced(at, across, self.add(start, j))

            self.add_rows(node, count, place, lambda j: (totals, [j]))
            self.for_each(0, count, lambda j: self.store(array, place(j), self.load(totals, [j])))

        self.for_each(0, self.product([tiles, *(node.inputs[axis] for axis in others)]), tile)
        return None

    def add_rows(
        self,
        node: Node,
        count: Value,
        place: Callable[[Value], Indices],
        home: Callable[[Value], tuple[Value, Indices]],
    ) -> None:
        """Sweep a stretch of the result's fastest axis. Its item `j` is at `place(j)`, and is totalled in `home(j)`."""
        (body,), weight = node.blocks, weight_of(node)
        reduction = body.results[0].node
        op, is_short = reduction.attrs["op"], is_unrolled([count], weight)

        def along_row(iteration: Callable[[Value], None]) -> list[Value]:
            if is_short:
                for j in range(count.constant):
                    iteration(self.index(j))
            else:
                self.for_each(0, count, iteration)
            return []

        def prelude(j: Value) -> Renaming:
            renaming = dict(zip(body.params, place(j)))
            for inner in body:
                if inner is not reduction:
                    self.clone(inner, renaming)
            return renaming

        def add(rows: list[Indices], j: Value) -> None:
            total, renaming = self.load(*home(j)), prelude(j)
            for row in rows:
                total = self.op(op, total, self.element(reduction, renaming, row))
            self.store(*home(j), total)

        def down(outer: Indices) -> list[Value]:
            length = sizes[len(outer)]
            if len(outer) + 1 < len(sizes):
                return self.fold_over(0, length, [], lambda k: down([*outer, k]))

            def add_several(iteration: Value) -> list[Value]:
                first = self.mul(iteration, ROWS_AT_ONCE)
                return along_row(partial(add, [[*outer, self.add(first, k)] for k in range(ROWS_AT_ONCE)]))

            is_light = not is_short and weight <= LIGHT
            iterations = self.op("floordiv", length, ROWS_AT_ONCE) if is_light else self.index(0)
            if is_light:
                self.fold_over(0, iterations, [], add_several)
            return self.fold_over(
                self.mul(iterations, ROWS_AT_ONCE), length, [], lambda k: along_row(partial(add, [[*outer, k]]))
            )

        along_row(lambda j: self.store(*home(j), identity_of(self, op, dtype_of(node.output))))
        sizes = self.renamed(reduction.inputs, prelude(self.index(0)))
        down([])
