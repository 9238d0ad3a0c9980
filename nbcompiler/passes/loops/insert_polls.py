"""Let an interrupt end any loop, at no cost to the iterations of an innermost one, which may then be vectorised.

This is *safepoint insertion*. A `prim::Poll` counts work, and asks Python for signals when there has been enough. A
loop that is sure to end soon is counted as a whole. Any other innermost loop with a counter is strip-mined. The rest
count each iteration. A kernel or a library routine inside a loop is counted after it has run.

    for i in range(n):              for first in range(0, n, 65536):
        total += f(i)         ->        poll(cost * 65536)
                                        for i in range(first, min(first + 65536, n)):
                                            total += f(i)
"""

from __future__ import annotations

from functools import reduce

from nbcompiler.abi.routines.sorting import sort_rows
from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.costs import ROUTINE_CALL, SORTING, SPECIAL_FUNCTION, own_cost
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import FOREVER, Carried, Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import B8, SPAN, Array
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.ops.build.simplify import Operand
from nbcompiler.ops.routines import ROUTINE_CALLS
from nbcompiler.passes.arrays.lower_reductions import BLOCK

STRIP_LENGTH = 1 << 16
LONGEST_COUNTED = 1 << 30
ROUTINES = ("prim::FusionGroup", "array::matmul", "array::sort", *ROUTINE_CALLS)


def insert_polls(graph: Graph) -> None:
    loops = [Loop(node) for node in graph.walk() if node.kind == "prim::Loop" and not _is_upkeep(node)]
    routines = [node for node in graph.walk() if (node.kind in ROUTINES and enclosing_loops(node)) or _sorts_rows(node)]
    costs = {loop.node: 1 + sum(map(own_cost, loop.body.walk())) for loop in loops}
    whole = {loop.node: enclosing_loops(loop.node)[0].node for loop in loops if _is_counted_whole(loop)}
    for loop in loops:
        b, cost = Builder(loop.node), costs[loop.node]
        if loop.node in whole:
            count = b.op("min", b.op("max", b.sub(loop.stop, loop.start), 0), LONGEST_COUNTED)
            outer = whole[loop.node]
            share = costs[outer] // sum(inner in whole for inner in loop.node.block) if loop.node.parent is outer else 0
            _poll(b, b.add(b.mul(count, cost * BLOCK if _is_nest_over_arrays(loop) else cost), share))
        elif is_brief(loop):
            continue
        elif walker := _walker(loop):
            with b.before(loop.node.next):
                _poll(b, b.mul(b.op("abs", b.sub(walker.final, walker.initial)), cost))
        elif _is_light(loop) and loop.stop.constant != FOREVER:
            _strip_mine(b, loop, cost)
        elif not any(inner in whole for inner in loop.body):
            with b.before(loop.body.head.next):
                _poll(b, cost)
    for node in routines:
        b = Builder(node)
        with b.before(node.next):
            _poll(b, _work_of_routine(b, node))


def _is_nest_over_arrays(loop: Loop) -> bool:
    """A loop inside one over a container only probes a table, and so takes a step or two."""
    return has_loop(loop.body) and not any(node.kind.startswith("heap::") for node in loop.body.walk())


def _sorts_rows(node: Node) -> bool:
    return node.attrs.get("routine") is sort_rows


def _is_upkeep(loop: Node) -> bool:
    """Whether it only finishes copying a container in, which saves Python nothing and so is not counted."""
    return any("upkeep" in node.attrs for node in (loop, *loop.ancestors()))


def _poll(b: Builder, work: Operand) -> None:
    b.insert("prim::Poll", [b.index(work)])


def _work_of_routine(b: Builder, node: Node) -> Value:
    if node.kind == "prim::FusionGroup":
        start, stop, each = node.inputs[:3]
        return b.mul(b.sub(stop, start), each)
    if _sorts_rows(node):
        return b.mul(b.mul(node.inputs[1], node.inputs[2]), 4 * SORTING)
    if node.kind == "array::sort":
        return b.mul(b.shape(node.inputs[0])[0], SORTING)
    if node.kind in ROUTINE_CALLS:
        elements = reduce(b.add, (b.product(b.shape(v)) for v in node.inputs if isinstance(v.type, Array)))
        return b.add(b.mul(elements, node.attrs.get("cost", SPECIAL_FUNCTION)), ROUTINE_CALL)
    return b.product([*b.shape(node.inputs[1]), b.shape(node.inputs[-1])[-1]])


def _strip_mine(b: Builder, loop: Loop, cost: int) -> None:
    """A loop that may stop early carries out whether it has, so that the loop over its strips stops too."""
    length = b.op("sub", loop.stop, loop.start)  # if this wraps, the loop is as good as endless
    length = b.select(b.op("lt", loop.start, loop.stop), b.select(b.op("lt", length, 0), FOREVER, length), 0)
    count = b.add(b.op("floordiv", length, STRIP_LENGTH), 1)
    strips = Loop(b.open_loop_around(loop, count, loop.enter))
    for inner, param, final in zip(loop.carried, strips.body.params[1:], strips.node.outputs):
        param.suggest_name(inner.param.hint)
        final.suggest_name(inner.final.hint)
        inner.final.replace_with(final)
    with b.before(strips.body.end):
        done = b.mul(strips.item, STRIP_LENGTH)
        first, size = b.add(loop.start, done), b.op("min", b.sub(length, done), STRIP_LENGTH)
        _poll(b, b.mul(size, cost))
        span = b.pure("prim::Span", [first, b.add(first, size)], SPAN)
    again, results = b.flag(True), list(loop.node.outputs)
    loop.node.move_before(strips.body.end).set_inputs([span, again, *strips.body.params[1:]])
    if not loop.again.constant:
        loop.node.add_input(again)
        loop.body.head.add_output(B8)
        loop.body.end.add_input(loop.again)
        again = loop.node.add_output(B8, "again")
    strips.body.end.set_inputs([again, *results])


def _is_light(loop: Loop) -> bool:
    """Whether each iteration is soon over."""
    return not any(node.kind in ("prim::Loop", *ROUTINES) for node in loop.body.walk())


def _walks_with(loop: Loop, variable: Value) -> bool:
    """Whether each iteration indexes an array by a variable. If that only rises or falls, it soon reaches an end."""
    indices = (index for node in loop.body if node.kind in ACCESSES for index in indices_of(node))
    return any(Forms()((before_wrapping(index) or [index])[0]).factor_of(variable) for index in indices)


def is_brief(loop: Loop) -> bool:
    """Whether a loop's counter walks along an array, so that it ends soon enough without polling."""
    return loop.is_generated or (_is_light(loop) and _walks_with(loop, loop.item))


def _is_counted_whole(loop: Loop) -> bool:
    """Whether a loop polls once before it starts. That poll counts the iteration of the loop around it too."""
    outer = enclosing_loops(loop.node)
    is_repeated = bool(outer) and (not outer[0].is_generated or (len(outer) == 2 and not is_short(loop)))
    return is_repeated and is_brief(loop) and loop.stop.constant != FOREVER


def _walker(loop: Loop) -> Carried | None:
    """A variable of a `while` loop that walks along an array in equal steps."""
    for carried in loop.carried if _is_light(loop) else ():
        step = carried.next.node
        if step.kind == "index::add" and step.inputs[0] is carried.param and step.inputs[1].constant:
            if _walks_with(loop, carried.param):
                return carried
    return None
