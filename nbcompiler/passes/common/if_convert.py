"""Compute both arms of a small `If`, and select the result, where a guard in one arm would keep LLVM from doing so.

This is *if-conversion*. A branch that depends on data is guessed wrong half the time, which costs more than a few spare
additions.

    if even: y = n >> 1                   guard(even or 3 * n fits)
    else: guard(3 * n fits); y = 3 * n    y = select(even, n >> 1, 3 * n)
"""

from nbcompiler.analysis.costs import may_speculate, own_cost
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.rewrite import splice
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.ops.scalars import is_machine_scalar

MOST_SPARE_WORK = 8


def if_convert(graph: Graph) -> None:
    for node in reversed(graph.find("prim::If")):
        inside = [inner for arm in node.blocks for inner in arm]
        guards = [inner for inner in inside if inner.kind == "prim::Guard"]
        is_cheap = sum(map(own_cost, inside)) <= MOST_SPARE_WORK and all(
            is_machine_scalar(v.type) for v in node.outputs
        )
        is_safe = all(inner in guards or _is_arithmetic(inner) for inner in inside)
        if guards and is_cheap and is_safe and enclosing_loops(node):
            _flatten(node, guards)


def _is_arithmetic(node: Node) -> bool:
    return is_pure(node) and not node.kind.startswith("array::") and may_speculate(node)


def _flatten(branch: Node, guards: list[Node]) -> None:
    (test,) = branch.inputs
    for guard in guards:
        b = Builder(guard)
        arms = guard.inputs[0], b.flag(True)
        guard.set_input(0, b.select(test, *(arms if guard.block is branch.blocks[0] else arms[::-1])))
    yes, no = (splice(arm, branch) for arm in branch.blocks)
    b = Builder(branch)
    branch.replace_with([b.select(test, *pair) for pair in zip(yes, no)])
