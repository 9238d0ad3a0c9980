"""Turn the array ops that are left into allocations and loops, in the order in which memory lies.

This is *scalarisation*. Short axes of known length are unrolled. An assignment writes straight into its target if each
iteration reads only elements that no other iteration writes; otherwise it goes through a temporary, as NumPy's meaning
demands, unless a copy of one row or column will do.

    %y = array::map(%n)              %y = array::empty(%n)
      block0(%i): -> (%v)      ->    prim::Loop[role="map"](0..%n)
                                       block0(%i): array::store(%y, %v, %i)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.ranges import Ranges
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import I64
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder, Indices, is_pure, replaced
from nbcompiler.passes.arrays.lower_reductions import BLOCK, BLOCK_OF_A_PRODUCT, accumulate, accumulate_in_order
from nbcompiler.passes.arrays.unroll_loops import split_axes, weight_of


def lower_to_loops(graph: Graph) -> None:
    b = Lowerer(graph.block.end)
    for node in graph.find("array::empty"):
        # The system's own zeros cost two page faults if they are read and then written, as by `total += x`.
        # In a loop there are none to be had, since the buffer is used again.
        is_updated = any(user.kind == "array::assign" and not slot for user, slot in node.output.uses)
        if node.attrs.get("zeroed") and (is_updated or enclosing_loops(node)):
            b.write_zeros(node)
    b.lower(graph)


def _feeds_next_assign(node: Node) -> bool:
    uses = list(node.output.uses)
    return len(uses) == 1 and uses[0] == (node.next, 1) and node.next.kind == "array::assign"


def _overwritten_loads(b: Builder, source: Node) -> list[Node]:
    """Those of a map that might see a new value, if it were written straight into the target of its assignment."""
    (body,), aliases, ranges = source.blocks, Aliases(), Ranges()
    with b.before(body.end):
        base, place = b.resolve(source.next.inputs[0], body.params)

    unrolled = split_axes(array_type(source.next.inputs[0]).order, source.inputs, weight_of(source)).unrolled

    def moves(index: Value, aside: Sequence[int] = ()) -> bool:
        atoms = {atom for atom, _ in ranges.form(index).terms} - {body.params[axis] for axis in aside}
        return any(atom.node.is_inside(source) for atom in atoms)

    found = []
    for load in (node for node in body.walk() if node.kind == "array::load"):
        array, *indices = load.inputs
        if aliases.may_overlap(array, base):
            pairs = list(zip(indices, place)) if array is base else []
            is_own = all(ranges.form(read) == ranges.form(at) for read, at in pairs if moves(at, aside=unrolled))
            is_apart = any(not moves(read) and ranges.differ(read, written) for read, written in pairs)
            if array is not base or not (is_own or is_apart):
                found.append(load)
    return found


def _axes_of(load: Node, source: Node) -> list[int] | None:
    """The axes of a map along which one of its loads moves, if the indices are only arithmetic on those."""
    (body,), pending, seen = source.blocks, list(load.inputs), set[Value]()
    while pending:
        if (value := pending.pop()) not in seen and value.node.is_inside(source):
            if value not in body.params and not is_pure(value.node):
                return None
            seen.add(value)
            pending += value.node.inputs
    return [axis for axis, param in enumerate(body.params) if param in seen] if load.block is body else None


class Lowerer(Builder):
    def lower(self, graph: Graph) -> None:
        for node in graph.walk():
            self.anchor = node
            self.credit(node)
            if node.kind == "array::map" and not (_feeds_next_assign(node) and self.make_safe_in_place(node)):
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

    def make_safe_in_place(self, source: Node) -> bool:
        """Copy first any single row or column that a map reads and also writes. Gives whether that is enough."""
        loads = {load: _axes_of(load, source) for load in _overwritten_loads(self, source)}
        long = sum(size.constant != 1 for size in source.inputs)
        if any(axes is None or len(axes) >= long for axes in loads.values()):
            source.remark("goes through a temporary: it may read elements that it also writes")
            return False
        for load, axes in loads.items():
            self.copy_ahead(load, source, axes or [])
        return True

    def copy_ahead(self, load: Node, source: Node, axes: list[int]) -> None:
        params, is_any = source.blocks[0].params, self.all(*(self.op("lt", 0, size) for size in source.inputs))
        sizes = [self.select(is_any, source.inputs[axis], 0) for axis in axes] or [self.cast(is_any, I64.dtype)]

        def element(at: Indices) -> Value:
            renaming = {params[axis]: index for axis, index in zip(axes, at)}

            def copy_of(value: Value) -> Value:
                if value not in renaming and value.node.is_inside(source):
                    inputs = [*map(copy_of, value.node.inputs)]
                    renaming[value] = self.value(value.node.kind, inputs, value.type, **value.node.attrs)
                return renaming.get(value, value)

            return copy_of(load.output)

        self.fill_with(copy := self.empty(sizes, dtype_of(load.output)), sizes, element, weight=2)
        load.set_inputs([copy, *([params[axis] for axis in axes] or [self.index(0)])])
        source.remark("written in place, after a copy of the line that it also reads")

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
        reduced = self, node.attrs["op"], sizes, dtype, partial(self.element, node, renaming), weight_of(node)
        if node.parent is not None and "sweep" in node.parent.attrs and node.output in node.block.results:
            return accumulate_in_order(*reduced)
        return accumulate(*reduced, BLOCK_OF_A_PRODUCT if "as_blas" in node.attrs else BLOCK)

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
        """Reduce along a slow axis in the order that NumPy does. No axis is unrolled, so that it can fill the lanes."""
        self.for_all(
            node.inputs, array_type(array).long_axes, lambda at: self.store(array, at, self.element(node, {}, at))
        )
