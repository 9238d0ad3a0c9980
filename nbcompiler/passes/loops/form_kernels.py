"""Make a kernel of each outermost independent loop: a function of `(start, stop)` that threads can share.

This is *loop parallelisation, by outlining*. The loops that array ops make are independent by construction, and the
user's own if dependence analysis proves it. The launcher is told roughly what one iteration costs, and uses threads
only when the whole loop is worth it.

    prim::Loop[role="map"](0..%n): ...    ->    prim::FusionGroup[subgraph=...](%zero, %n, %work, ...)
"""

from __future__ import annotations

from functools import partial, reduce

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.costs import SORTING, is_in_hot_loop, own_cost
from nbcompiler.analysis.dependence import obstacle_to_threads
from nbcompiler.ir.control import FOREVER, Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.rewrite import outline
from nbcompiler.ir.types import B8, I64, SPAN
from nbcompiler.ops.arrays import declared_sizes
from nbcompiler.ops.build.builder import Builder

SHORT_LOOP, LONG_LOOP = 8, 256
"""The guess at a length that is not known outside the kernel, and the most for a loop that may end early."""
LEAST_WORK = 4096


def form_kernels(graph: Graph) -> None:
    aliases = Aliases()
    for node in graph.find("prim::Loop"):
        loop = Loop(node)
        if (
            node.graph is not graph
            or node.attrs.keys() & {"batched", "peeled"}
            or any(outer.is_generated for outer in enclosing_loops(node))
        ):
            continue
        if not loop.is_generated and (obstacle := obstacle_to_threads(loop, aliases)):
            is_spare = node.parent and node.parent.attrs.get("usual") and node.block is node.parent.blocks[1]
            if not enclosing_loops(node) and not is_spare:
                node.remark(f"runs on one thread: {obstacle}")
        elif not loop.is_generated or loop.is_independent:
            b = Builder(node)
            work = b.op("max", _work(b, loop.body), 1)
            total = b.op("mul", work, b.op("sub", loop.stop, loop.start))
            if is_in_hot_loop(node, rank=2 if has_loop(loop.body) else 1):
                node.remark("runs on one thread: it is inside two loops, so it is probably short")
            elif not total.is_constant or total.constant > LEAST_WORK:
                make_kernel(b, loop, work, "cpu").remark("a kernel: it runs on all cores when there is enough work")
    seal_spans(graph)


def seal_spans(graph: Graph) -> None:
    """No more guards will leave their loops, so spans need no checkpoints."""
    for span in graph.find("prim::Span"):
        span.set_inputs(span.inputs[:2])


def _work(b: Builder, block: Block) -> Value:
    total = b.index(sum(own_cost(node) for node in block))
    for node in block:
        if node.kind == "array::sort":
            total = b.op("add", total, b.op("mul", b.shape(node.inputs[0])[0], SORTING))
        if node.kind == "array::gufunc":
            sizes = [_at_most(b, size) or b.index(SHORT_LOOP) for size in declared_sizes(node.inputs[0]) or ()]
            total = b.op("add", total, b.op("mul", b.product(sizes), node.attrs["cost"]))
        for inner in node.blocks:
            iterations = _length(b, Loop(node)) if node.kind == "prim::Loop" else 1
            total = b.op("add", total, b.op("mul", iterations, _work(b, inner)))
    return total


def _length(b: Builder, loop: Loop) -> Value:
    """A guess at a loop's length, from what is known outside the kernel."""
    most = _at_most(b, loop.stop, loop.start) or b.index(SHORT_LOOP)
    return most if loop.runs_to_end else b.op("min", most, LONG_LOOP)


def _at_most(b: Builder, value: Value, start: Value | None = None) -> Value | None:
    """About the most by which a bound exceeds `start`. Loops over blocks, tiles and triangles have such bounds."""
    node = value.node
    if value.is_visible_at(b.anchor):
        return None if value.constant == FOREVER else value
    if node.kind == "prim::Param" and node.parent and value is node.outputs[0]:
        return _at_most(b, Loop(node.parent).stop)
    if node.kind == "scalar::min":
        known = [most for part in node.inputs if (most := _at_most(b, part, start))]
        return reduce(partial(b.op, "min"), known) if known else None
    if node.kind == "index::add" and node.inputs[0] is start:
        return _at_most(b, node.inputs[1])
    if node.kind == "index::sub":
        return _at_most(b, node.inputs[0])
    if node.kind in ("index::add", "scalar::shr", "scalar::floordiv") and node.inputs[1].is_constant:
        most = _at_most(b, node.inputs[0])
        return most and b.op(node.kind.replace("index", "scalar"), most, node.inputs[1])
    return None


def _strip_checkpoints(loop: Loop) -> bool:
    """A kernel does not say where it failed, only that it did. Gives whether it can."""
    nodes = list(loop.body.walk())
    for node in nodes:
        if node.kind in ("prim::Guard", "prim::Span"):
            node.set_inputs(node.inputs[:2] if node.kind == "prim::Span" else node.inputs[:1])
            node.kind = "prim::Require" if node.kind == "prim::Guard" else node.kind
    for node in nodes:
        if node.kind == "prim::Checkpoint":
            node.destroy()
    return any(node.kind == "prim::Require" for node in nodes)


def make_kernel(b: Builder, loop: Loop, work: Value, device: str) -> Node:
    start, stop, checkpoint, may_fail = loop.start, loop.stop, loop.checkpoint, _strip_checkpoints(loop)
    own_span = b.insert("prim::Span", [b.index(0)] * 2, [SPAN])
    loop.node.set_input(0, own_span.output)
    captured = [value for value in loop.node.captures() if value is not own_span.output]
    moved = [value.node.move_before(own_span) for value in captured if value.node.attrs.get("private")]
    for span in (value for value in captured if value.type == SPAN):  # only scalars and arrays cross into a kernel
        moved.append(b.insert("prim::Span", span.node.inputs[:2], [SPAN]).move_before(own_span))
        for user, slot in [use for use in span.uses if use.node.is_inside(loop.node)]:
            user.set_input(slot, moved[-1].output)
    group = outline([*moved, own_span, loop.node], "prim::FusionGroup", device=device)
    group.source, group.origins = loop.node.source, (loop.node.id,)
    _take_range(group, own_span, [start, stop, work])
    if may_fail and checkpoint is not None:
        with b.before(group.next):
            b.insert("prim::Guard", [group.add_output(B8, "held"), checkpoint])
    return group


def _take_range(group: Node, span: Node, leading: list[Value]) -> None:
    head = group.subgraph.block.head
    others, head.outputs = head.outputs, []
    span.set_inputs([head.add_output(I64, name) for name in ("start", "stop", "work")][:2])
    head.outputs += others
    group.set_inputs([*leading, *group.inputs])
