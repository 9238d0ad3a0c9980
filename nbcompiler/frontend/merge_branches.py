"""Merge an `If` into the one before it, where the first decides the second.

Exit removal leaves many such pairs: one `If` sets a flag, and the next tests it.

    %exited = prim::If(%c)                 prim::If(%c)
      block0(): A -> (True)          ->      block0(): A C
      block1(): B -> (False)                 block1(): B D
    prim::If(%exited)
      block0(): C
      block1(): D
"""

from nbcompiler.ir.graph import Block, Graph, Node
from nbcompiler.ir.rewrite import splice


def merge_branches(graph: Graph) -> None:
    _merge_in(graph.block)


def _merge_in(block: Block) -> None:
    for node in block:
        for inner in node.blocks:
            _merge_in(inner)
        if node.kind == node.previous.kind == "prim::If" and (arms := _matching_arms(node.previous, node)):
            _merge(node.previous, node, arms)


def _matching_arms(first: Node, second: Node) -> list[Block] | None:
    """For each arm of `first`, the arm of `second` that always follows it."""
    (test,) = second.inputs
    if test.node is not first:
        return None
    flags = [arm.results[first.outputs.index(test)].constant for arm in first.blocks]
    return [second.blocks[0 if flag else 1] for flag in flags] if set(flags) == {True, False} else None


def _merge(first: Node, second: Node, followers: list[Block]) -> None:
    for arm, follower in zip(first.blocks, followers):
        for output, result in zip(first.outputs, arm.results):
            for user, slot in [use for use in output.uses if use.node.ancestor_in(follower)]:
                user.set_input(slot, result)
        for result in splice(follower, arm.end):
            arm.end.add_input(result)
    second.replace_with([first.add_output(output.type, output.hint) for output in second.outputs])
