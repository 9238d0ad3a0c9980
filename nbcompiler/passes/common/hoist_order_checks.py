"""Check that a table is in order once, before the loops that search it but do not change it.

This is *loop-invariant code motion*. The check reads the whole table and a search only a few items, so it would
otherwise be most of the work. It needs no guard to have held, and so may leave even a branch.

    for t in times:                            %ordered = array::reduce(%n): -> (%xp[%k] <= %xp[%k + 1])
        guard(array::in_order(%xp))     ->     for t in times:
                                                   guard(%ordered)
"""

from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder, Indices


def hoist_order_checks(graph: Graph) -> None:
    aliases = Aliases()
    for check in graph.find("array::in_order"):
        for loop in enclosing_loops(check):
            if loop.defines(check.inputs[0]) or aliases.any_overlap(check.inputs, written_arrays(loop.node)):
                break
            check.move_before(loop.node)
        _spell_out(check)


def _spell_out(check: Node) -> None:
    b, (table,) = Builder(check), check.inputs
    b.credit(check)
    (length,) = b.shape(table)

    def rises(at: Indices) -> Value:
        return b.op("le", b.load(table, at), b.load(table, [b.add(at[0], 1)]))

    def is_number(at: Indices) -> Value:
        """A NaN that has no neighbour would pass for being in order."""
        return b.op("eq", item := b.load(table, at), item)

    all_rise = b.reduce("mul", [b.op("max", b.sub(length, 1), 0)], rises)
    check.replace_with([b.all(all_rise, b.reduce("mul", [b.op("min", length, 1)], is_number))])
