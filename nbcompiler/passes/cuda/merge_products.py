"""Read a wide matrix once for a reduction along its rows and a sum down its columns, as in `a.T @ f(a @ x)`.

This is *loop interchange*, after which the two loops run over the same rows and can be *fused*. A block takes a strip
of rows, one at a time. It holds the row in shared memory, along with the strip's own sums. A narrow matrix needs none
of this, since `merge reductions` keeps its sums in registers.

    for i: r[i] = sum(a[i, :] * x)            for each strip, in a block of its own:
    for j: y[j] = sum(a[:, j] * r)      ->        for i in strip: row = a[i, :]; r[i] = sum(row * x); sums += row * r[i]
                                              for j: y[j] = sum(partial[:, j])
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.analysis.dependence import accesses_in, indices_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder, is_small
from nbcompiler.passes.cuda.nests import BLOCK, TEAMS, is_whole_nest, may_be_in_kernel
from nbcompiler.passes.loops.transforms import nodes_between, to_move_ahead

SHARED_BYTES = 40 << 10
"""What is left of a block's 48 KB, once its reductions have theirs."""
LEAST_COLUMNS, LEAST_ROWS = 512, 4096
"""With fewer, the threads of a block or the blocks of a GPU would have too little to do."""
STRIPS, SHORTEST_STRIP, LONGEST_STRIP = 1024, 16, 256
"""A strip's rows are added in order, so its length also bounds the rounding error."""


class _Pair(NamedTuple):
    rows: Loop
    columns: Loop
    total: Node
    """The sum down a column."""
    loads: list[Node]
    """Those of the matrix, in both loops."""


def merge_products(graph: Graph) -> None:
    aliases = Aliases()
    for node in [node for node in graph.find("prim::Loop") if is_whole_nest(node)]:
        if may_be_in_kernel(node):
            continue
        earlier = [each for each in node.block if each.kind == "prim::Loop" and each.is_before(node)]
        if earlier and (pair := _as_pair(Loop(earlier[-1]), Loop(node), aliases)):
            if (ahead := to_move_ahead(earlier[-1], node, aliases)) == nodes_between(earlier[-1], node):
                for other in ahead or ():
                    other.move_before(earlier[-1])
                _add_version(pair)


def _as_pair(rows: Loop, columns: Loop, aliases: Aliases) -> _Pair | None:
    along, down = ([node for node in loop.body.walk() if node.blocks] for loop in (rows, columns))
    if not rows.is_independent or len(along) != 1 or len(down) != 1 or is_small([columns.stop]):
        return None
    (dot,), (total,) = along, down
    for node, loop, other in ((dot, rows, columns), (total, columns, rows)):
        if (node.attrs.get("op"), node.inputs, loop.start.constant) != ("add", [other.stop], 0):
            return None
    (j,), (i,) = dot.blocks[0].params, total.blocks[0].params
    matrices = (node.inputs[0] for node in dot.walk() if _is_element(node, rows.item, j))
    matrix = next(matrices, None)
    first, second = (
        [node for node in loop.body.walk() if _is_element(node, *at) and node.inputs[0] is matrix]
        for loop, at in ((rows, (rows.item, j)), (columns, (i, columns.item)))
    )
    if not (matrix and second) or dtype_of(matrix).char not in "fd" or dtype_of(total.output) != dtype_of(matrix):
        return None
    if any(columns.defines(value) and value is not columns.item for value in total.captures()):
        return None

    # The sum may need only what the first loop has written for the row in hand.
    written, stores = written_arrays(rows.node), [each for each in accesses_in(rows.body) if each.is_write]
    for access in accesses_in([total]):
        if aliases.any_overlap([access.array], written):
            meeting = (store for store in stores if aliases.may_overlap(store.array, access.array))
            if access.indices != [i] or any((s.array, s.indices) != (access.array, [rows.item]) for s in meeting):
                return None
    return _Pair(rows, columns, total, [*first, *second])


def _is_element(node: Node, row: Value, column: Value) -> bool:
    """Whether a node loads from a matrix whose rows lie along memory."""
    if node.kind != "array::load":
        return False
    return [indices_of(node)[axis] for axis in array_type(node.inputs[0]).order] == [row, column]


def _add_version(pair: _Pair) -> None:
    b, height, width = Builder(pair.rows.node), pair.rows.stop, pair.columns.stop
    room = SHARED_BYTES // (2 * dtype_of(pair.total.output).itemsize)
    fits = b.all(b.op("le", LEAST_COLUMNS, width), b.op("le", width, room), b.op("le", LEAST_ROWS, height))
    branch = b.branch(fits)
    branch.attrs["usual"] = True
    with b.before(branch.blocks[0].end):
        _write(b, pair, room)
    pair.columns.node.remark("one pass serves both products, if the matrix is tall and a row fits in shared memory")
    for loop in (pair.rows, pair.columns):
        loop.node.move_before(branch.blocks[1].end)


def _write(b: Builder, pair: _Pair, room: int) -> None:
    (rows, columns, total, loads), dtype = pair, dtype_of(pair.total.output)
    length = b.op("min", b.op("max", b.ceil_div(rows.stop, STRIPS), SHORTEST_STRIP), LONGEST_STRIP)
    strips = b.count_strips(0, rows.stop, length)
    partial = b.empty([strips, columns.stop], dtype)
    partial.suggest_name("partial")

    def for_columns(iteration: Callable[[Value], object]) -> None:
        b.for_each(0, columns.stop, iteration).attrs["across"] = BLOCK

    def strip(number: Value) -> None:
        row, sums = (b.empty([b.index(room)], dtype, storage="shared") for _ in range(2))
        row.suggest_name("row")
        sums.suggest_name("sums")

        def copy(nodes: list[Node], renaming: dict[Value, Value]) -> None:
            """With the row in place of the matrix."""
            for node in nodes:
                b.clone(node, renaming).attrs |= {"across": BLOCK} if node.kind == "array::reduce" else {}
            for load in (renaming[each.output].node for each in loads if each.output in renaming):
                load.set_inputs([row, indices_of(load)[axes[1]]])

        def add_to_sum(i: Value, j: Value) -> None:
            (body,), renaming = total.blocks, {total.blocks[0].params[0]: i, columns.item: j}
            copy(list(body), renaming)
            b.store(sums, [j], b.op("add", b.load(sums, [j]), *b.renamed(body.results, renaming)))

        def take_row(i: Value) -> list[Value]:
            for_columns(lambda j: b.store(row, [j], b.load(matrix, [(i, j)[axes.index(k)] for k in range(2)])))
            copy(list(rows.body), {rows.item: i})
            for_columns(lambda j: add_to_sum(i, j))
            return []

        first, count = b.strip(0, rows.stop, length, number)
        for_columns(lambda j: b.store(sums, [j], b.constant(0, dtype)))
        b.fold_over(first, b.add(first, count), [], take_row)
        for_columns(lambda j: b.store(partial, [number, j], b.load(sums, [j])))

    axes = array_type(matrix := loads[0].inputs[0]).order
    b.for_each(0, strips, strip).attrs["across"] = TEAMS
    b.credit(total)
    final = Loop(b.clone(columns.node, renaming := dict[Value, Value]()))
    with b.before(unsplit := renaming[total.output].node):
        unsplit.replace_with([b.reduce("add", [strips], lambda k: b.load(partial, [k[0], final.item]))])
