"""Let threads share a loop whose only tie is that it sets a cell's variables.

This is *privatisation*, with the last values found by peeling. Only those can be seen afterwards, so only the last
iteration need set them, provided that it sets every variable that any iteration may. The first sets them too, so that
they have values after an interrupt.

    for i in 0..n:              for i in 0..1:    publish i; y[i] = f(i)
        publish i         ->    for i in 1..n-1:  y[i] = f(i)
        y[i] = f(i)             for i in n-1..n:  publish i; y[i] = f(i)
"""

from __future__ import annotations

from collections.abc import Hashable

from nbcompiler.abi.deoptimise import resume_points
from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.parallelism import obstacle_to_threads
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Block, Graph, Node
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.devices import is_on_gpu

Variables = dict[Node, Hashable]
"""The variable that each `prim::Publish` sets."""


def privatise_variables(graph: Graph) -> None:
    for region in (node for node in graph.find("prim::Region") if "fallback" in node.attrs and not is_on_gpu(node)):
        points, aliases = list(resume_points(region.attrs["fallback"].block)), Aliases()
        publishes = region.subgraph.find("prim::Publish")
        variables = {node: points[node.attrs["point"]].attrs["variable"].key for node in publishes}
        for node in region.subgraph.find("prim::Loop") if publishes else ():
            loop = Loop(node)
            if not any("peeled" in outer.node.attrs for outer in enclosing_loops(node)) and _may_peel(loop, variables):
                if not obstacle_to_threads(loop, aliases, ignoring="prim::Publish"):
                    _peel(loop)


def _may_peel(loop: Loop, variables: Variables) -> bool:
    """Python could not take over in the middle of the loop, where the variables are out of date."""
    has_exit = any(node.kind == "prim::Guard" for node in loop.body.walk())
    return bool(_ever_set(loop.node, variables)) and not has_exit and not _set_at_times(loop.body, loop, variables)


def _ever_set(node: Node, variables: Variables) -> set[Hashable]:
    return {variables[inner] for inner in node.walk() if inner in variables}


def _always_set(block: Block, variables: Variables) -> set[Hashable]:
    always = {variables[node] for node in block if node in variables}
    for yes, no in (node.blocks for node in block if node.kind == "prim::If"):
        always |= _always_set(yes, variables) & _always_set(no, variables)
    return always


def _set_at_times(block: Block, loop: Loop, variables: Variables) -> set[Hashable]:
    """The variables that a block may set in some iterations of a loop and not in others.

    An inner loop with invariant bounds runs in every iteration, or else in none.
    """
    found = set[Hashable]()
    for node in block:
        inner = Loop(node) if node.kind == "prim::Loop" else None
        if inner and not any(map(loop.defines, (inner.start, inner.stop, inner.enter))):
            found |= _set_at_times(inner.body, loop, variables)
        else:
            found |= _ever_set(node, variables)
    return found - _always_set(block, variables)


def _peel(loop: Loop) -> None:
    b, span = Builder(loop.node), loop.iterable
    last = b.op("max", b.sub(loop.stop, 1), loop.start)
    second = b.op("min", b.add(loop.start, 1), last)
    bounds = [loop.start, second], [second, last, *span.node.inputs[2:]], [last, loop.stop]
    early, middle, late = (b.value("prim::Span", inputs, span.type) for inputs in bounds)
    first, shared = b.clone(loop.node, {span: early}), b.clone(loop.node, {span: middle})
    for publish in [node for node in shared.walk() if node.kind == "prim::Publish"]:
        publish.destroy()
    loop.node.set_input(0, late)
    first.attrs["peeled"] = loop.node.attrs["peeled"] = True
