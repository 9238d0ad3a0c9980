"""Make a kernel of each outermost independent loop: a function of `(start, stop)` that threads can share.

This is *loop parallelisation, by outlining*. The loops that array ops make are independent by construction, and the
user's own if dependence analysis proves it. The launcher is told roughly what one iteration costs, and uses threads
only when the whole loop is worth it.

    prim::Loop[role="map"](0..%n): ...    ->    prim::FusionGroup[subgraph=...](%zero, %n, %work, ...)
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.bottlenecks import Stride, computed_from, stride_of
from nbcompiler.analysis.costs import is_in_hot_loop, may_be_long
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.analysis.parallelism import obstacle_to_threads
from nbcompiler.ir.control import Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import outline
from nbcompiler.ir.types import B8, I64, SPAN
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.guards.version_loops import add_version
from nbcompiler.passes.loops.transforms import strip_mine
from nbcompiler.passes.loops.work import work_of

INNER = ("strips", "groups", "wavefronts", "bands")
"""The schedules of loops whose bodies are fitted to one core."""
COLUMNS_TOGETHER = 512
LEAST_WORK, LEAST_IN_A_HOT_LOOP = 1 << 12, 1 << 15


def form_kernels(graph: Graph) -> None:
    aliases = Aliases()
    for node in graph.find("prim::Loop"):
        loop, outer = Loop(node), enclosing_loops(node)
        if node.graph is not graph or any(
            each.is_generated or each.node.attrs.get("schedule") in INNER for each in outer
        ):
            continue
        if loop.is_parallel and node.attrs.get("schedule") != "lanes":
            _offer_to_threads(strip_mine(loop, COLUMNS_TOGETHER) if _writes_columns(loop) else loop)
        elif not outer and not loop.is_generated and not node.attrs.keys() & {"batched", "peeled", "schedule"}:
            is_spare = node.parent and node.parent.attrs.get("usual") and node.block is node.parent.blocks[1]
            if not is_spare and (obstacle := obstacle_to_threads(loop, aliases)):
                node.remark(f"runs on one thread: {obstacle}")
    seal_spans(graph)


def _writes_columns(loop: Loop) -> bool:
    """Whether neighbouring iterations write to the same lines of the cache, many times each."""
    moving = computed_from([loop.item], loop.body)
    inner = accesses_in(node for node in loop.body.walk() if node.kind == "prim::Loop")
    writes = (access for access in inner if access.is_write and len(access.indices) > 1)
    return not is_short(loop) and any(
        stride_of(access, loop, moving) == Stride.UNIT
        and access.indices[array_type(access.array).long_axes[-1]] in moving
        for access in writes
    )


def _offer_to_threads(loop: Loop) -> None:
    b = Builder(loop.node)
    work = b.op("max", work_of(b, loop.body), 1)
    total = b.op("mul", work, b.op("sub", loop.stop, loop.start))
    if total.is_constant and total.constant <= LEAST_WORK:
        return
    if is_in_hot_loop(loop.node) and not has_loop(loop.body):
        if not may_be_long(loop.node, [loop.start, loop.stop]):
            return loop.node.remark("runs on one thread: it is on a part of a row inside two loops, so probably short")
        add_version(loop.node, b.op("lt", LEAST_IN_A_HOT_LOOP, total), is_usual=False)
        b.anchor = loop.node
    make_kernel(b, loop, work, "cpu").remark("a kernel: it runs on all cores when there is enough work")


def seal_spans(graph: Graph) -> None:
    """No more guards will leave their loops, so spans need no checkpoints."""
    for span in graph.find("prim::Span"):
        span.set_inputs(span.inputs[:2])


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
