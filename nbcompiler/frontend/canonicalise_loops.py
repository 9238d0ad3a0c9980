"""Give each `while` loop its test as its condition, in place of an `If` around its whole body.

prim::Loop(None, True, %x)                    prim::Loop(None, test(%x), %x)
  block0(%_, %x.1):                             block0(%_, %x.1):
    %again, %x.3 = prim::If(test(%x.1))   ->      %x.2 = ...
      block0(): %x.2 = ... -> (True, %x.2)        -> (test(%x.2), %x.2)
      block1(): -> (False, %x.1)
    -> (%again, %x.3)
"""

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor, splice


def canonicalise_loops(graph: Graph) -> None:
    for node in reversed(list(graph.walk())):
        if node.kind == "prim::Loop" and (branch := _guarding_branch(Loop(node))):
            _rotate(Loop(node), branch)


def _arm_results(loop: Loop, branch: Node, arm: int) -> list[Value]:
    """What the loop's body gives when that arm is taken."""
    given = dict(zip(branch.outputs, branch.blocks[arm].results)) | {branch.inputs[0]: branch.graph.constant(arm == 0)}
    return [given.get(result, result) for result in loop.body.results]


def _guarding_branch(loop: Loop) -> Node | None:
    """The `If` that ends the body, if all before it is just its test, and its false arm only leaves the loop."""
    *test, branch = [*loop.body] or [loop.node]
    if not is_endless(loop.iterable) or loop.enter.constant is not True or branch.kind != "prim::If":
        return None
    again, *kept = _arm_results(loop, branch, 1)
    leaves_unchanged = again.constant is False and kept == loop.body.params[1:]
    does_nothing = all(node.kind == "prim::Uninitialized" for node in branch.blocks[1])
    uses = [use for node in test for value in node.outputs for use in value.uses if use != (loop.body.end, 0)]
    private = not any(user.is_inside(branch) or user is loop.body.end for user, _ in uses)
    simple = not any(inner.kind == "prim::Loop" for node in test for inner in node.walk())
    return branch if leaves_unchanged and does_nothing and private and simple else None


def _rotate(loop: Loop, branch: Node) -> None:
    test = [node for node in loop.body if node is not branch]
    again, *following = _arm_results(loop, branch, 0)

    def write_test(cursor: Cursor, values: list[Value]) -> Value:
        renaming = dict(zip(loop.body.params[1:], values))
        for node in test:
            cursor.clone(node, renaming)
        return cursor.renamed(branch.inputs, renaming)[0]

    loop.node.set_input(1, write_test(Cursor(loop.node), loop.node.inputs[2:]))
    splice(branch.blocks[0], loop.body.end)
    cursor = Cursor(loop.body.end)
    cursor.credit(loop.node)
    if again.constant is True:
        again = write_test(cursor, following)
    else:
        unless_left = cursor.branch(again)
        yes, no = unless_left.blocks
        yes.end.add_input(write_test(Cursor(yes.end), following))
        no.end.add_input(loop.node.graph.constant(False))
        again = unless_left.add_output(hint="again")
    loop.body.end.set_inputs([again, *following])
    for node in (branch, *test):
        node.destroy()
