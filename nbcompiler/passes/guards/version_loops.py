"""Give a loop whose indices may be negative a second version, for when none is.

This is *loop versioning*. An index that may count from the end keeps a loop from being vectorised, and from being
proved independent. If it moves in step with the counter, the first and last iterations tell whether it ever does.

    for i in range(a, b):                  if a - k >= 0 and b - 1 - k >= 0:
        j = i - k                              for i in range(a, b): load(x, i - k)
        load(x, j + n if j < 0 else j)  -> else:
                                               the loop as it was
"""

from __future__ import annotations

from nbcompiler.analysis.affine import before_wrapping, is_affine
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.guards.hoist_guards import holds_at_both_ends

LARGEST_TWIN = 200
"""In nodes. A longer body gains little, and takes long to compile twice."""


def version_loops(graph: Graph) -> None:
    for loop in map(Loop, graph.find("prim::Loop")):
        nodes = list(loop.body.walk())
        is_plain = all(node.kind != "prim::Guard" and (not node.blocks or node.kind == "prim::If") for node in nodes)
        if is_plain and loop.runs_to_end and not loop.is_generated and len(nodes) <= LARGEST_TWIN:
            if wraps := [node.output for node in loop.body if _wraps_in_step(node, loop)]:
                _version(loop, wraps)


def _wraps_in_step(node: Node, loop: Loop) -> bool:
    parts = before_wrapping(node.output) if node.kind == "scalar::select" else None
    return parts is not None and is_affine(parts[0], loop)


def _version(loop: Loop, wraps: list[Value]) -> None:
    inside, b = Builder(loop.body.end), Builder(loop.node)
    test = holds_at_both_ends(b, loop, *(inside.op("le", 0, wrap.node.inputs[2]) for wrap in wraps))
    if test.is_constant or (test.node.kind == "scalar::not" and test.node.inputs[0].node.kind == "scalar::lt"):
        return  # it is known to be negative at one end
    add_version(loop.node, test)
    for wrap in wraps:
        wrap.node.replace_with([wrap.node.inputs[2]])


def add_version(node: Node, test: Value, is_usual: bool = True) -> None:
    """Keep a node for when a test holds, and leave the other case to a copy of it."""
    b = Builder(node)
    branch = b.branch(test)
    branch.attrs |= {"usual": True} if is_usual else {}
    for output in node.outputs:
        output.replace_with(branch.add_output(output.type, output.hint))
    kept, other = branch.blocks
    with b.before(other.end):
        other.end.set_inputs(b.clone(node, {}).outputs)
    kept.end.set_inputs(node.move_before(kept.end).outputs)
