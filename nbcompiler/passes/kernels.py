"""Make a kernel of each outermost independent loop: a function of `(start, stop)` that threads can share.

The launcher is told roughly what one turn costs, and uses threads only when the whole loop is worth it.

    prim::Loop[role="map"](0..%n): ...    ->    prim::FusionGroup[subgraph=...](%zero, %n, %work, ...)
"""

from __future__ import annotations

from nbcompiler.analysis.costs import is_in_hot_loop, own_cost
from nbcompiler.ir.control import Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Block, Graph, Value
from nbcompiler.ir.rewrite import outline
from nbcompiler.ir.types import I64, SPAN, Array
from nbcompiler.ops.builder import Builder

LONG_LOOP = 256
"""The guess at a length that is not known outside the kernel. Such loops run over blocks and tiles."""
LEAST_WORK = 4096


def form_kernels(graph: Graph) -> None:
    for node in graph.find("prim::Loop"):
        loop = Loop(node)
        if (
            node.graph is graph
            and loop.is_independent
            and not any(outer.is_generated for outer in enclosing_loops(node))
        ):
            b = Builder(node)
            work = b.op("max", _work(b, loop.body), 1)
            total = b.mul(work, b.sub(loop.stop, loop.start))
            if is_in_hot_loop(node, 1 + has_loop(loop.body)):
                node.remark("runs on one thread: it is inside two loops, so it is probably short")
            elif not total.is_constant or total.constant > LEAST_WORK:
                _make_kernel(b, loop, work)


def _work(b: Builder, block: Block) -> Value:
    total = b.index(sum(own_cost(node) for node in block))
    for inner in (Loop(node) for node in block if node.kind == "prim::Loop"):
        total = b.op("add", total, b.op("mul", _length(b, inner.stop), _work(b, inner.body)))
    return total


def _length(b: Builder, stop: Value) -> Value:
    """A guess at a loop's length, from what is known outside the kernel."""
    if stop.is_visible_at(b.anchor):
        return stop
    known = [value for value in stop.node.inputs if value.is_visible_at(b.anchor)]
    if stop.node.kind == "scalar::min" and known:
        return known[0] if known[0].is_constant else b.op("min", known[0], LONG_LOOP)
    return b.index(4)


def _make_kernel(b: Builder, loop: Loop, work: Value) -> None:
    start, stop, captured = loop.start, loop.stop, loop.node.captures()
    scratch = [value.node.move_before(loop.node) for value in captured if value.node.attrs.get("private")]
    spans = []
    for span in (value for value in captured if value.type == SPAN):  # only scalars and arrays cross into a kernel
        spans.append(b.clone(span.node, {}))
        for user, slot in [use for use in span.uses if use.node.is_inside(loop.node)]:
            user.set_input(slot, spans[-1].output)
    own_span = b.insert("prim::Span", [b.index(0)] * 2, [SPAN])
    loop.node.set_input(0, own_span.output)
    devices = [value.type.device for value in captured if isinstance(value.type, Array)]
    group = outline(
        [*scratch, *spans, own_span, loop.node], "prim::FusionGroup", device=devices[0] if devices else "cpu"
    )
    group.source, group.origins = loop.node.source, (loop.node.id,)

    head = group.subgraph.block.head
    others, head.outputs = head.outputs, []
    own_span.set_inputs([head.add_output(I64, name) for name in ("start", "stop", "work")][:2])
    head.outputs += others
    group.set_inputs([start, stop, work, *group.inputs])
    group.remark("a kernel: it runs on all cores when there is enough work")
