"""Outline each scheduled nest as a kernel. The launcher is told how long the loops are that lanes share.

This is *outlining*.

prim::Loop[across="teams"](0..%n): ...    ->    prim::FusionGroup[device="cuda"](%zero, %n, %length, ...)
"""

from __future__ import annotations

from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.cuda.nests import TEAMS, driver_nodes, is_kernel, is_usual
from nbcompiler.passes.loops.form_kernels import make_kernel, seal_spans

UNKNOWN_LENGTH = 512


def form_device_kernels(graph: Graph) -> None:
    for node in [node for node in driver_nodes(graph.block) if is_kernel(node)]:
        b = Builder(node)
        length = b.index(0)
        for shared in (inner for inner in node.walk() if inner.attrs.get("across", TEAMS) != TEAMS):
            length = b.op("max", length, _length(b, shared))
        kernel = make_kernel(b, Loop(node), length, "cuda")
        if is_usual(kernel):
            kernel.remark("a kernel on the GPU")
    seal_spans(graph)


def _length(b: Builder, shared: Node) -> Value:
    """Exact for `tiles`. For the others it only decides how many lanes a team gets, so a guess will do."""
    if shared.kind == "array::reduce":
        start, stop = b.index(0), shared.inputs[-1]
    else:
        start, stop = Loop(shared).start, Loop(shared).stop
    if all(bound.is_visible_at(b.anchor) for bound in (start, stop)):
        return b.sub(stop, start)
    limits = [value for value in stop.node.inputs if value.is_visible_at(b.anchor)]
    return limits[0] if stop.node.kind == "scalar::min" and limits else b.index(UNKNOWN_LENGTH)
