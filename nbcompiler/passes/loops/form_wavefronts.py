"""Where each element needs its neighbours in the same sweep, take several rows at once, each a little behind the last.

This is *skewing*, with strip-mining and interchange. An element must wait for the one before it, but the rows of a
*wavefront* need nothing of each other, so their waits overlap. Each element gets the operands that it always had.

    for i in range(1, n):                        for each band of 8 rows:
        for j in range(1, m):              ->        for wave in range(1, m + 7):
            u[i, j] = f(u[i, j - 1],                     for i in band, with j = wave - (i - top) in range(1, m):
                        u[i - 1, j])                         u[i, j] = f(u[i, j - 1], u[i - 1, j])
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.bottlenecks import issue_cycles, recurrence_of
from nbcompiler.analysis.dependence import ACCESSES, Dependences, accesses_in
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.passes.loops.transforms import leave_only_at_start, made_from

ROWS_IN_A_BAND, STEEPEST = 8, 16
LEAST_WAIT = 12
"""In cycles. A shorter recurrence is quicker left in registers."""


def form_wavefronts(graph: Graph) -> None:
    aliases = Aliases()
    for outer in map(Loop, graph.find("prim::Loop")):
        if outer.node.is_placed and not outer.is_parallel and (inner := _only_inner_loop(outer)):
            if recurrence_of(inner, aliases) >= max(LEAST_WAIT, 2 * issue_cycles(inner)):
                if skew := least_skew(outer, inner, aliases):
                    _skew(outer, inner, skew)
                else:
                    outer.node.remark("no wavefront: a row may need elements that are any way ahead in those before it")


def _only_inner_loop(outer: Loop) -> Loop | None:
    """If two of the user's loops make a rectangle, and do nothing but arithmetic on elements."""
    loops = [Loop(node) for node in outer.body if node.kind == "prim::Loop"]
    if outer.checkpoint is None or len(loops) != 1 or has_loop((inner := loops[0]).body):
        return None
    if any(not loop.runs_to_end or loop.carried or loop.is_generated for loop in (outer, inner)):
        return None
    is_plain = all(is_pure(node) or node.kind in (*ACCESSES, "prim::If") for node in inner.body.walk())
    around = [node for node in outer.body if node is not inner.node]
    is_plain &= all(is_pure(node) or node.kind == "prim::Checkpoint" for node in around)
    return inner if is_plain and not outer.defines(inner.start) and not outer.defines(inner.stop) else None


def least_skew(outer: Loop, inner: Loop, aliases: Aliases) -> int | None:
    """How far each row must lag for every dependence between rows to point to a later wave."""
    dependences, skew = Dependences(aliases, outer), 1
    for pair in dependences.within(accesses_in(inner.body)):
        down, across = (dependences.distance(*pair, loop) for loop in (outer, inner))
        if down is None or (down and across is None):
            return None
        if down and across is not None:
            skew = max(skew, -across // down + 1)
    return skew if skew <= STEEPEST else None


def _skew(outer: Loop, inner: Loop, skew: int) -> None:
    leave_only_at_start(outer)
    b = Builder(outer.node)

    def band(number: Value) -> list[Value]:
        top, rows = b.strip(outer.start, outer.stop, ROWS_IN_A_BAND, number)

        def element(wave: Value, row: Value) -> list[Value]:
            renaming = {outer.item: b.add(top, row), inner.item: b.sub(wave, b.mul(row, skew))}
            for node in _prelude(outer, inner):
                b.clone(node, renaming)
            b.clone_block(inner.body, renaming)
            return []

        def wavefront(wave: Value) -> list[Value]:
            first = b.op("max", b.add(b.op("floordiv", b.sub(wave, inner.stop), skew), 1), 0)
            last = b.op("min", b.add(b.op("floordiv", b.sub(wave, inner.start), skew), 1), rows)
            b.counted_loop(first, last, [], lambda row: element(wave, row), **made_from(outer, "wavefront", True))
            return []

        b.counted_loop(inner.start, b.add(inner.stop, b.mul(b.sub(rows, 1), skew)), [], wavefront, schedule="waves")
        return []

    bands = b.counted_loop(0, b.count_strips(outer.start, outer.stop, ROWS_IN_A_BAND), [], band, schedule="wavefronts")
    bands.node.remark(f"takes {ROWS_IN_A_BAND} rows at once, as a wavefront with a lag of {skew}")
    outer.node.destroy()


def _prelude(outer: Loop, inner: Loop) -> list[Node]:
    return [node for node in outer.body if node.is_before(inner.node)]
