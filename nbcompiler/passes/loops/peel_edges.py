"""Split a loop whose indices wrap around into an interior, where they do not, and its edges.

This is *index-set splitting*. The interior then reads consecutive elements, and can be vectorised. The iterations are
independent, so both edges can share one loop.

    for j in 0..n: z[wrap(j - 1)]    ->    for j in 1..n: z[j - 1]
                                           for j in (0,): z[wrap(j - 1)]
"""

from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder


def peel_edges(graph: Graph) -> None:
    for node in graph.walk():
        if node.kind == "prim::Loop" and (loop := Loop(node)).is_independent and not has_loop(loop.body):
            if wraps := [inner for inner in loop.body if _steps_with(inner, loop)]:
                _peel(loop, wraps)


def _steps_with(node: Node, loop: Loop) -> bool:
    """Whether a node wraps the loop's counter plus something that does not change."""
    if node.kind != "index::wrap" or loop.defines(node.inputs[1]):
        return False
    form = Forms()(node.inputs[0])
    return [term for term in form.terms if loop.defines(term[0])] == [(loop.item, 1)]


def _peel(loop: Loop, wraps: list[Node]) -> None:
    b, start, stop = Builder(loop.node), loop.start, loop.stop
    low, high = start, stop
    for wrap in wraps:
        form = Forms()(wrap.inputs[0])
        offset = b.index(form.constant)
        for atom, factor in form.terms:
            offset = offset if atom is loop.item else b.add(offset, b.mul(atom, factor))
        low, high = b.op("max", low, b.sub(0, offset)), b.op("min", high, b.sub(wrap.inputs[1], offset))
    low = b.op("min", low, stop)
    interior = b.op("max", b.sub(high, low), 0)

    def edge(iteration: Value) -> None:
        b.instantiate(loop.body, [b.select(b.op("lt", iteration, low), iteration, b.add(iteration, interior))])

    b.for_each(start, b.sub(stop, interior), edge)
    loop.node.set_input(0, b.value("prim::Span", [low, high], loop.iterable.type))
    for wrap in wraps:
        wrap.replace_with(wrap.inputs[:1])
