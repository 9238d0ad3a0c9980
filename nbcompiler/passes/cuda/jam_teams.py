"""Give each team four rows of a table of reductions, so that one load of a column's operand serves them all.

This is *unroll-and-jam*, which `merge reductions` completes. A table of distances, or a product that is written as
loops, then makes five loads where it made eight. The last group repeats its last row if it has too few.

    for i: for j: d[i, j] = sum(a[i] * b[j])    ->    for i in 0, 4, ...: for j: d[i, j] = ...; d[i + 1, j] = ...; ...
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.analysis.costs import block_cost
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.cuda.nests import is_whole_nest, perfect_nest
from nbcompiler.passes.loops.transforms import over_strips

ROWS, MOST_WORK = 4, 16
"""An element that costs more than this is not held up by its loads."""


def jam_teams(graph: Graph) -> None:
    aliases = Aliases()
    for node in [node for node in graph.find("prim::Loop") if is_whole_nest(node)]:
        nest = perfect_nest(Loop(node), aliases)
        if nest[1:] and _gains(*nest[-2:]) and not aliases.any_overlap(read_arrays(node), written_arrays(node)):
            _jam(*nest[-2:])


def _gains(rows: Loop, columns: Loop) -> bool:
    inner = [node for node in columns.body if node.blocks]
    if [node.kind for node in inner] != ["array::reduce"] or is_short(rows):
        return False
    (body,) = inner[0].blocks
    by_row, by_column = (computed_from([loop.item], loop.body) for loop in (rows, columns))
    is_shared = any(by_row.isdisjoint(each.indices) and by_column & {*each.indices} for each in accesses_in(body))
    return is_shared and block_cost(body) <= MOST_WORK and not any(map(rows.defines, inner[0].inputs))


def _jam(rows: Loop, columns: Loop) -> None:
    b = Builder(rows.node)

    def group(first: Value, count: Value) -> None:
        def iteration(column: Value) -> None:
            for number in range(ROWS):
                renaming = {rows.item: b.add(first, b.op("min", b.sub(count, 1), number)), columns.item: column}
                for node in (*rows.body, *columns.body):
                    if node is not columns.node:
                        b.clone(node, renaming)

        b.for_each(columns.start, columns.stop, iteration)

    rows.node.remark(f"a team takes {ROWS} rows at once")
    over_strips(b, rows, ROWS, "groups", group)
