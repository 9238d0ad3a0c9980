"""Where an inner loop cannot use vector instructions, give them to the parallel loop around it.

This is *outer-loop vectorisation*, or *interchange* if the inner loop only jumps through memory. An inner loop may wait
for its last iteration, end when its data says so, or run down a column. A strip of outer iterations goes through it
side by side, each in a lane, and each with the bits that it had alone.

    for i in range(n):                 for each strip of range(n):
        x = start[i]                       for i in strip: x[i] = start[i]
        for step in range(m):    ->        for step in range(m):
            x = r[i] * x * (1 - x)             for i in strip: x[i] = r[i] * x[i] * (1 - x[i])
        y[i] = x                           for i in strip: y[i] = x[i]
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.bottlenecks import Stride, computed_from, issue_cycles, recurrence_of, stride_of
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.ir.control import Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.loops.lockstep import Lanes, is_uniform, obstacle_to_lockstep, varying_in
from nbcompiler.passes.loops.machine import machine
from nbcompiler.passes.loops.transforms import leave_only_at_start, over_strips, unroll

VECTORS_IN_A_STRIP, VECTORS_UNDER_A_MASK = 8, 4
"""Enough chains to keep the processor busy. Under a mask the slowest lane holds up the rest, so there are fewer."""
LANES_OF_ALL_VARIABLES = 4096
"""Lanes that stream through memory are quickest in long runs, but their variables should fit in the first cache."""
STEPS_AT_ONCE, LIGHT = 4, 6
"""A step of no more than `LIGHT` cycles spends its time on loading and storing variables, unless it is unrolled."""
MOST_NODES = 400


def vectorise_outer_loops(graph: Graph) -> None:
    aliases = Aliases()
    for loop in map(Loop, reversed(graph.find("prim::Loop"))):
        nodes = list(loop.body.walk()) if loop.is_parallel and has_loop(loop.body) else []
        if nodes and len(nodes) <= MOST_NODES and not any("schedule" in node.attrs for node in (loop.node, *nodes)):
            varying = varying_in(loop)
            innermost = (Loop(node) for node in nodes if node.kind == "prim::Loop" and not has_loop(node.blocks[0]))
            if slow := [inner for inner in innermost if _gains(inner, loop, varying, aliases)]:
                if obstacle := obstacle_to_lockstep(loop):
                    loop.node.remark(f"not vectorised: {obstacle}")
                else:
                    _vectorise(loop, slow, varying)


def _path(inner: Loop, outer: Loop) -> list[Node]:
    """An inner loop, and the loops and branches between it and an outer one."""
    return [node for node in (inner.node, *inner.node.ancestors()) if node.is_inside(outer.node)]


def _gains(inner: Loop, outer: Loop, varying: set[Value], aliases: Aliases) -> bool:
    _, *between = path = _path(inner, outer)
    if not all(is_uniform(node, varying) for node in path) or any("reorderable" in node.kind for node in inner.body):
        return False
    if not all(node.kind == "prim::If" or Loop(node).runs_to_end for node in between):
        return False
    moving = computed_from(inner.body.params, inner.body)
    strides = [(stride_of(each, inner, moving), stride_of(each, outer, varying)) for each in accesses_in(inner.body)]
    jumps = [sum(pair[side] == Stride.JUMP for pair in strides if pair[0] != Stride.NONE) for side in (0, 1)]
    if jumps[1]:
        return False
    is_by_columns = (Stride.JUMP, Stride.UNIT) in strides
    return is_by_columns or not inner.runs_to_end or recurrence_of(inner, aliases) > 1


def _vectorise(loop: Loop, slow: list[Loop], varying: set[Value]) -> None:
    leave_only_at_start(loop)
    b, vector = Builder(loop.node), machine().vector // 8
    chosen = {node for inner in slow for node in _path(inner, loop)}
    streams = any(
        {stride_of(each, loop, varying), stride_of(each, inner, computed_from([inner.item], inner.body))}
        == {Stride.UNIT, Stride.JUMP}
        for inner in slow
        for each in accesses_in(inner.body)
    )
    if is_short(loop):
        most = max(int(loop.stop.constant - loop.start.constant), 1)
    elif not all(inner.runs_to_end for inner in slow):
        most = vector * VECTORS_UNDER_A_MASK
    else:
        variables = 1 + max(sum(len(node.outputs) for node in loop.body.walk() if node.blocks), 1)
        most = max(vector * VECTORS_IN_A_STRIP, LANES_OF_ALL_VARIABLES // variables // 64 * 64 if streams else 0)
    for inner in slow:
        if inner.runs_to_end and issue_cycles(inner) <= LIGHT and not is_short(loop):
            chosen.add(unroll(inner, STEPS_AT_ONCE).node)
    width = _width(b, loop, most, vector)
    loop.node.remark("its iterations go side by side through the loop inside, in vector lanes")
    over_strips(b, loop, width, "strips", lambda first, count: Lanes(b, loop, chosen, first, count, most))


def _width(b: Builder, loop: Loop, most: int, vector: int) -> Value:
    """Strips are alike, and if no loop around this one can occupy the threads there is a strip for each of them."""
    if is_short(loop):
        return b.index(most)
    count = b.op("max", b.sub(loop.stop, loop.start), 1)
    sharers = 1 if any(outer.is_parallel for outer in enclosing_loops(loop.node)) else machine().threads
    strips = b.mul(b.ceil_div(count, most * sharers), sharers)
    return b.op("min", b.mul(b.ceil_div(count, b.mul(strips, 2 * vector)), 2 * vector), most)
