"""Cut long reductions that have few results into chunks, so that the whole GPU has work.

This is *strip-mining* and *loop distribution*: an earlier kernel finds a total for each chunk, and the reduction then
runs over those. The chunks depend on the shape alone, so a result is the same on every run. A kernel that reduces along
rows gets a second version, for when they are few and very long.

    %s = array::reduce(%n): ...    ->    for c in 0..chunks: %partial[c] = array::reduce(%chunk_length): ...
                                         %s = array::reduce(%chunks): -> (%partial[%k])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder, Indices, is_small
from nbcompiler.passes.cuda.nests import TEAMS, driver_nodes, is_kernel, is_scheduled, perfect_nest
from nbcompiler.passes.cuda.schedule_threads import runs_down_columns, shared_by_lanes
from nbcompiler.passes.guards.version_loops import add_version
from nbcompiler.passes.loops.transforms import reduce_strip

CHUNK, MOST_CHUNKS = 4096, 2048
"""Along a row: the fewest elements in a chunk, and the most chunks of all rows together."""
ROWS_IN_A_CHUNK, ENOUGH_TOTALS = 64, 1 << 17
"""Down columns: the fewest rows in a chunk, and how many partial totals fill a GPU."""
FEW_ROWS, CHUNKS_IN_A_LONG_ROW = 256, 4

Widths = dict[int, Value]
"""The length of a chunk along each axis that is cut."""


def split_totals(graph: Graph) -> None:
    for node in list(driver_nodes(graph.block)):
        if node.kind == "array::reduce" and not is_small(node.inputs):
            _split_total(_Splitter(node, []), node)
        elif is_kernel(node) and not is_scheduled(node):
            _split_kernel(node)


def _split_total(splitter: _Splitter, node: Node) -> None:
    b, (*outer, _) = splitter.b, node.inputs
    if any(size.constant != 1 for size in outer):  # a total for each piece of each row comes first
        node = splitter.split(node, dict(enumerate([*[b.index(1)] * len(outer), b.index(CHUNK)])))
        splitter = _Splitter(node, [])
    splitter.split(node, splitter.along_rows(node))


def _split_kernel(kernel: Node) -> None:
    aliases = Aliases()
    nest = perfect_nest(Loop(kernel), aliases)
    shared = shared_by_lanes(nest, aliases)
    reductions = [node for node in shared if node.kind == "array::reduce"]
    if not reductions or not all(_may_go_ahead(node, nest, aliases) for node in reductions):
        return
    splitter = _Splitter(kernel, nest)
    b, widths_of = splitter.b, splitter.down_columns
    if not all(runs_down_columns(node, nest[-1]) or _has_many_rows(node) for node in reductions):
        is_long = b.op("lt", CHUNKS_IN_A_LONG_ROW * CHUNK, reductions[0].inputs[-1])
        is_usual = b.op("not", b.all(b.op("lt", splitter.results, FEW_ROWS), is_long))
        if is_usual.constant:
            return
        add_version(kernel, is_usual)
        assert kernel.parent is not None
        (other,) = kernel.parent.blocks[1]
        splitter = _Splitter(other, nest := perfect_nest(Loop(other), aliases))
        shared, widths_of = shared_by_lanes(nest, aliases), splitter.along_rows
    for node in (node for node in shared if node.kind == "array::reduce"):
        is_last = node is shared[-1] and all(each.kind == "array::reduce" for each in shared)
        final = splitter.split(node, widths_of(node))
        if not is_last:
            splitter.finish_ahead(final)


def _has_many_rows(reduction: Node) -> bool:
    return sum(not is_small([size]) for size in reduction.inputs) > 1


def _needed_by(node: Node, nest: Sequence[Loop]) -> list[Node]:
    """The nodes of a nest from which a node's operands come, in order."""
    bodies, found, pending = [loop.body for loop in nest], set[Node](), [node]
    while pending:
        sources = {value.node for value in pending.pop().captures() if value.node.block in bodies} - found
        found |= sources
        pending += sources
    return [each for body in bodies for each in body if each in found]


def _may_go_ahead(reduction: Node, nest: Sequence[Loop], aliases: Aliases) -> bool:
    """Whether all iterations may do a reduction before any does the rest of its work."""
    moved = [*_needed_by(reduction, nest), reduction]
    earlier = [array for node in nest[-1].body if node.is_before(reduction) for array in written_arrays(node)]
    is_fixed = not any(map(nest[0].defines, reduction.inputs))
    is_apart = not aliases.any_overlap([array for node in moved for array in read_arrays(node)], earlier)
    return is_fixed and is_apart and not any(map(written_arrays, moved))


class _Splitter:
    """Writes new kernels before a nest. A reduction that is in no kernel has a nest of no loops."""

    def __init__(self, anchor: Node, nest: Sequence[Loop]) -> None:
        self.b, self.nest = Builder(anchor), nest
        self.extents = [self.b.op("max", self.b.sub(loop.stop, loop.start), 0) for loop in nest]
        self.results = self.b.op("max", self.b.product(self.extents), 1)

    def along_rows(self, reduction: Node) -> Widths:
        b, axis = self.b, len(reduction.inputs) - 1
        return {axis: b.op("max", b.ceil_div(reduction.inputs[axis], b.ceil_div(MOST_CHUNKS, self.results)), CHUNK)}

    def down_columns(self, reduction: Node) -> Widths:
        b, sizes = self.b, reduction.inputs
        axis = next(k for k, size in enumerate(sizes) if size.constant != 1)
        least = b.ceil_div(ROWS_IN_A_CHUNK, b.op("max", b.product(sizes[axis + 1 :]), 1))
        return {axis: b.op("max", b.ceil_div(sizes[axis], b.ceil_div(ENOUGH_TOTALS, self.results)), least)}

    def kernel(self, sizes: Indices, iteration: Callable[[Indices], object], at: Indices = ()) -> None:
        def inner(counter: Value) -> None:
            self.kernel(sizes[1:], iteration, [*at, counter]) if sizes[1:] else iteration([*at, counter])

        self.b.for_each(0, sizes[0], inner).attrs |= {} if at else {"across": TEAMS}

    def operands(self, node: Node, place: Indices) -> Renaming:
        """Compute again what a node of the nest needs, for the iteration at this place."""
        renaming = {loop.item: self.b.add(loop.start, index) for loop, index in zip(self.nest, place)}
        for needed in _needed_by(node, self.nest):
            self.b.clone(needed, renaming)
        return renaming

    def own_place(self) -> list[Value]:
        return [self.b.sub(loop.item, loop.start) for loop in self.nest]

    def split(self, node: Node, widths: Widths) -> Node:
        """Gives the reduction that takes its place. Partial totals lie in memory as their chunks do."""
        b, op, rank = self.b, node.attrs["op"], len(self.nest)
        b.credit(node)
        counts = [b.count_strips(0, node.inputs[axis], width) for axis, width in widths.items()]
        chunks, is_down = b.product(counts), bool(rank) and runs_down_columns(node, self.nest[-1])
        order = (rank, *range(rank)) if is_down else ()
        partials = [b.empty([*self.extents, chunks], dtype_of(total), order) for total in node.outputs]
        for array in partials:
            array.suggest_name("partial")

        def total_of_chunk(at: Indices) -> None:
            place, numbers = (at[-rank:], at[:-rank]) if is_down else (at[:rank], at[rank:])
            chunk, strips = b.index(0), {}
            for (axis, width), count, number in zip(widths.items(), counts, numbers):
                chunk, strips[axis] = b.add(b.mul(chunk, count), number), b.strip(0, node.inputs[axis], width, number)
            for array, total in zip(partials, reduce_strip(b, node, strips, self.operands(node, place))):
                b.store(array, [*place, chunk], b.add(strips[0][0], total) if op.startswith("arg") else total)

        self.kernel([*counts, *self.extents] if is_down else [*self.extents, *counts], total_of_chunk)

        def totals_at(k: Indices) -> list[Value]:
            totals = [b.load(array, [*place, *k]) for array in partials]
            if op.startswith("arg"):  # the totals are positions, and the first chunk with the best element wins
                return [b.instantiate(node.blocks[0], [position])[slot] for slot, position in enumerate(totals)]
            return totals

        with b.before(node):
            place = self.own_place()
            final = b.reduce_several(op, [chunks], totals_at)
            winners = (b.load(array, [*place, chunk]) for array, chunk in zip(partials, final.outputs))
            results = list(winners) if op.startswith("arg") else final.outputs
        node.replace_with(results)
        return final

    def finish_ahead(self, node: Node) -> None:
        """Give a reduction a kernel of its own, so that the chunks of later work do not each repeat it."""
        b, arrays = self.b, [self.b.empty(self.extents, dtype_of(total)) for total in node.outputs]

        def iteration(place: Indices) -> None:
            for array, total in zip(arrays, b.clone(node, self.operands(node, place)).outputs):
                b.store(array, place, total)

        self.kernel(self.extents, iteration)
        with b.before(node):
            totals = [b.load(array, self.own_place()) for array in arrays]
        node.replace_with(totals)
