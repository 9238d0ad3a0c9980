"""Take several rows at once where each is a sum or a recurrence, as in a product of a matrix with a vector.

This is *unroll-and-jam*. The rows then share the inner loop and whatever they all read, and their chains overlap in
time. The last group repeats its last row as needed. The copies go in step, so a repeated row reads and writes just
what the row itself does.

    for i in 0..n:                           for i in 0..n by 4:
        for k: s += a[i, k] * x[k]    ->         for k: s0 += a[i, k] * x[k]; ...; s3 += a[i + 3, k] * x[k]
        y[i] = s                                 y[i] = s0; ...; y[i + 3] = s3
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.bottlenecks import issue_cycles, recurrence_of
from nbcompiler.analysis.costs import has_expensive_op
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.passes.loops.lockstep import is_uniform, jam, obstacle_to_lockstep, varying_in
from nbcompiler.passes.loops.transforms import leave_only_at_start, over_strips

ROWS_IN_A_GROUP, FEWEST_ROWS = 4, 32
"""With fewer rows than that, groups would leave threads idle, so each row is taken by itself."""
MOST_JAMMED_NODES, MOST_NODES_IN_A_SUM = 60, 8
"""A longer body takes too long to compile several times, and a longer sum is not held up by its loop."""


def jam_rows(graph: Graph) -> None:
    aliases = Aliases()
    for loop in map(Loop, graph.find("prim::Loop")):
        if loop.node.is_placed and loop.is_parallel and "schedule" not in loop.node.attrs and _gains(loop, aliases):
            _jam(loop)


def _gains(loop: Loop, aliases: Aliases) -> bool:
    nodes = [node for node in loop.body.walk() if node.kind != "prim::Checkpoint"]
    if not has_loop(loop.body) or len(nodes) > MOST_JAMMED_NODES or has_expensive_op(loop.body):
        return False
    varying = varying_in(loop)

    def may_go_in_step(node: Node) -> bool:
        if node.kind != "prim::Loop":
            return is_pure(node) or node.kind in ACCESSES
        inner = Loop(node)
        is_alike = inner.runs_to_end and not inner.is_parallel and is_uniform(node, varying)
        return is_alike and not has_expensive_op(inner.body) and (has_loop(inner.body) or _waits(inner, aliases))

    return all(map(may_go_in_step, nodes)) and not obstacle_to_lockstep(loop)


def _waits(inner: Loop, aliases: Aliases) -> bool:
    kinds = [node.kind for node in inner.body]
    is_light_sum = "scalar::reorderable_add" in kinds and len(kinds) <= MOST_NODES_IN_A_SUM
    return is_light_sum or recurrence_of(inner, aliases) > 1.5 * issue_cycles(inner)


def _jam(loop: Loop) -> None:
    leave_only_at_start(loop)
    b = Builder(loop.node)
    count, last = b.sub(loop.stop, loop.start), b.sub(loop.stop, 1)
    has_groups = b.op("le", FEWEST_ROWS, count)
    width = b.select(has_groups, ROWS_IN_A_GROUP, 1)

    def group(first: Value, _: Value) -> None:
        together, alone = b.branch(has_groups).blocks
        with b.before(together.end):
            jam(b, loop.body, [{loop.item: b.op("min", b.add(first, k), last)} for k in range(ROWS_IN_A_GROUP)])
        with b.before(alone.end):
            b.instantiate(loop.body, [first])

    loop.node.remark(f"takes {ROWS_IN_A_GROUP} rows at once")
    over_strips(b, loop, width, "groups", group)
