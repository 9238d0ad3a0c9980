"""In a chain of integer minima or maxima, take the operand that waits for the last iteration at the end.

This is *tree-height reduction*. The rest of the chain is then worked out during the wait.

    last = min(min(above, last + 1), diagonal)   ->   last = min(min(above, diagonal), last + 1)
"""

from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.arrays import dtype_of


def shorten_recurrences(graph: Graph) -> None:
    for loop in map(Loop, graph.find("prim::Loop")):
        extremes = [node for node in loop.body if node.kind in ("scalar::min", "scalar::max")]
        waiting = computed_from([each.param for each in loop.carried], loop.body) if extremes else set()
        for outer in extremes:
            if dtype_of(outer.output).kind != "f":
                _postpone(outer, waiting)


def _postpone(outer: Node, waiting: set[Value]) -> None:
    chain, ready = sorted(outer.inputs, key=lambda value: value not in waiting)
    inner = chain.node
    if ready in waiting or inner.kind != outer.kind or inner.block is not outer.block or len(chain.uses) > 1:
        return
    late, early = sorted(inner.inputs, key=lambda value: value not in waiting)
    if late in waiting and early not in waiting:
        inner.move_before(outer)
        inner.set_input(inner.inputs.index(late), ready)
        outer.set_input(outer.inputs.index(ready), late)
        waiting.remove(chain)
        outer.remark("regrouped, so that one step alone waits for the last iteration")
