"""Take several rows at once where each row is only summed, as in a product of a matrix with a vector.

This is *unroll-and-jam*. The rows then share the loop around the sum and whatever they all read, and their sums overlap
in time. The last group repeats its last row as needed. The copies go in step, so a repeated row reads and writes just
what the row itself does.

    for i in 0..n:                           for i in 0..n by 4:
        for k: s += a[i, k] * x[k]    ->         for k: s0 += a[i, k] * x[k]; ...; s3 += a[i + 3, k] * x[k]
        y[i] = s                                 y[i] = s0; ...; y[i + 3] = s3
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat

from nbcompiler.analysis.costs import has_expensive_op
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ops.build.builder import Builder, is_pure

ROWS_IN_A_GROUP, FEWEST_ROWS = 4, 32
"""With fewer rows than that, groups would leave threads idle, so each row is taken by itself."""
MOST_JAMMED_NODES, MOST_NODES_IN_A_SUM = 60, 8
"""A longer body takes too long to compile several times, and a longer sum is not held up by its loop."""


def jam_rows(graph: Graph) -> None:
    for loop in map(Loop, graph.find("prim::Loop")):
        if loop.node.is_placed and loop.is_independent and _only_sums(loop):
            _jam(loop)


def _only_sums(loop: Loop) -> bool:
    nodes = list(loop.body.walk())
    if not has_loop(loop.body) or len(nodes) > MOST_JAMMED_NODES or has_expensive_op(loop.body):
        return False

    def may_go_in_step(node: Node) -> bool:
        if node.kind != "prim::Loop":
            return is_pure(node) or node.kind in ACCESSES
        inner, kinds = Loop(node), [each.kind for each in Loop(node).body]
        is_light_sum = "scalar::reorderable_add" in kinds and len(kinds) <= MOST_NODES_IN_A_SUM
        is_alike = inner.runs_to_end and not inner.is_independent and _is_shared(inner.iterable, loop)
        return is_alike and (is_light_sum or has_loop(inner.body)) and not has_expensive_op(inner.body)

    return all(map(may_go_in_step, nodes)) and not any(v.node.attrs.get("private") for v in loop.node.captures())


def _is_shared(value: Value, loop: Loop) -> bool:
    """Whether a value is the same for every row."""
    node = value.node
    if not loop.defines(value):
        return True
    if node.kind == "prim::Param":
        return value is node.outputs[0] and value is not loop.item
    return is_pure(node) and all(_is_shared(part, loop) for part in node.inputs)


def _jam(loop: Loop) -> None:
    b = Builder(loop.node)
    b.credit(loop.node)
    count, last = b.sub(loop.stop, loop.start), b.sub(loop.stop, 1)
    has_groups = b.op("le", FEWEST_ROWS, count)

    def iteration(number: Value) -> None:
        together, alone = b.branch(has_groups).blocks
        with b.before(together.end):
            first = b.add(loop.start, b.mul(number, ROWS_IN_A_GROUP))
            rows = (b.op("min", b.add(first, k), last) for k in range(ROWS_IN_A_GROUP))
            _copy_in_step(b, loop.body, [{loop.item: row} for row in rows])
        with b.before(alone.end):
            b.instantiate(loop.body, [b.add(loop.start, number)])

    jammed = b.for_each(0, b.select(has_groups, b.ceil_div(count, ROWS_IN_A_GROUP), count), iteration)
    jammed.remark(f"takes {ROWS_IN_A_GROUP} rows at once")
    loop.node.destroy()


def _copy_in_step(b: Builder, block: Block, rows: list[Renaming]) -> None:
    for node in block:
        if node.kind == "prim::Loop":
            _copy_loop(b, Loop(node), rows)
        else:
            for renaming in rows:
                b.clone(node, renaming)


def _copy_loop(b: Builder, inner: Loop, rows: list[Renaming]) -> None:
    """One loop that carries the variables of every row."""

    def of_all_rows(values: Sequence[Value]) -> list[Value]:
        return [value for renaming in rows for value in b.renamed(values, renaming)]

    def deal_out(variables: Sequence[Value], values: Iterator[Value]) -> None:
        for renaming in rows:
            renaming.update(zip(variables, values))

    def iteration(counter: Value, *state: Value) -> list[Value]:
        deal_out([inner.item], repeat(counter))
        deal_out(inner.body.params[1:], iter(state))
        _copy_in_step(b, inner.body, rows)
        return of_all_rows(inner.body.results[1:])

    start, stop = b.renamed([inner.start, inner.stop], rows[0])
    deal_out(inner.node.outputs, iter(b.fold_over(start, stop, of_all_rows(inner.node.inputs[2:]), iteration)))
