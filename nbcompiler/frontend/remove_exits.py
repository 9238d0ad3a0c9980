"""Remove `break`, `continue` and `return`, so that every block runs from its start to its end.

First each jump becomes a `prim::Leave` that holds the results of the loop body or function that it leaves; a `return`
inside a loop is carried out of it, and repeated after it. Then each exit becomes data: a flag, and those results.
What follows a possible exit is guarded by the flag, and what follows a certain one is dropped. The guards are siblings,
so that five hundred early returns are no deeper than one.

    if x < 0:               %exited, %value = prim::If(%negative)
        return 0              block0(): -> (True, 0)
    return f(x)      ->       block1(): -> (False, uninitialized)
                            %result = prim::If(%exited)
                              block0(): -> (%value)
                              block1(): ... -> (f(x))
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbcompiler.ir.control import BRANCHES
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Level


class Status(enum.Enum):
    WONT = enum.auto()
    MIGHT = enum.auto()
    WILL = enum.auto()
    THROWS = enum.auto()


class Exit(NamedTuple):
    """Whether some code exits; the results that it leaves with, if it does; and a flag, if only a run can tell."""

    status: Status
    results: Sequence[Value] = ()
    flag: Value | None = None


def remove_exits(graph: Graph) -> None:
    for loop in reversed([node for node in graph.walk() if node.kind == "prim::Loop"]):
        _unify_jumps(loop)
    for jump in _jumps(graph.block):
        jump.kind = "prim::Leave"
    _lower_target(graph.block)
    graph.level = Level.PYTHON


def _jumps(block: Block) -> Iterator[Node]:
    for node in block:
        if node.kind in ("prim::BreakStmt", "prim::ContinueStmt", "prim::ReturnStmt"):
            yield node
        elif node.kind in BRANCHES:
            for arm in node.blocks:
                yield from _jumps(arm)


def _unify_jumps(loop: Node) -> None:
    (body,), constant = loop.blocks, loop.graph.constant
    jumps, carried = list(_jumps(body)), len(loop.outputs)
    no_return: list[Value] = []
    if any(jump.kind == "prim::ReturnStmt" for jump in jumps):
        no_return = [constant(False), *[Cursor(loop).uninitialized()] * len(loop.graph.outputs)]
        for initial in no_return:
            hint = "returned" if initial.is_constant else "result"
            loop.add_input(initial)
            body.head.add_output(hint=hint)
            body.end.add_input(initial)
            loop.add_output(hint=hint)
        after = Cursor(loop.next)
        after.credit(loop)
        with after.before(after.branch(loop.outputs[carried]).blocks[0].end):
            after.insert("prim::ReturnStmt", loop.outputs[carried + 1 :])
    for jump in jumps:
        if jump.kind == "prim::ReturnStmt":
            jump.set_inputs([constant(False), *[no_return[1]] * carried, constant(True), *jump.inputs])
        else:
            jump.set_inputs([constant(jump.kind == "prim::ContinueStmt"), *jump.inputs, *no_return])
        jump.kind = "prim::Leave"


def _lower_target(block: Block) -> None:
    """Lower a block that exits leave. Reaching its end is one more exit."""
    Cursor(block.end).insert("prim::Leave", block.results)
    ending = _lower_block(block)
    if ending.status is Status.WILL:
        block.end.set_inputs(ending.results)


def _lower_block(block: Block) -> Exit:
    state, guard = Exit(Status.WONT), None
    for node in block:
        if state.flag and not guard:
            guard = Cursor(node).branch(state.flag)
            guard.source = state.flag.node.source
        following = node.next
        if guard:
            node.move_before(guard.blocks[1].end)
        step = _lower_node(node)
        if step.status in (Status.WILL, Status.THROWS):
            _drop_from(following)
        if step.status is not Status.WONT:
            state, guard = _close_guard(guard, state, step) if guard else step, None
    return _close_guard(guard, state, Exit(Status.WONT)) if guard else state


def _lower_node(node: Node) -> Exit:
    match node.kind:
        case "prim::Leave":
            results = list(node.inputs)
            node.destroy()
            return Exit(Status.WILL, results)
        case "prim::Raise":
            return Exit(Status.THROWS)
        case "prim::If" | "prim::Try":
            return _join(node, [_lower_block(arm) for arm in node.blocks])
        case "prim::Loop":
            _lower_target(node.blocks[0])
    return Exit(Status.WONT)


def _drop_from(node: Node) -> None:
    end = node.block.end
    while node is not end:
        node = node.next
        node.previous.destroy()
    if end.inputs:
        end.set_inputs([Cursor(end).uninitialized()] * len(end.inputs))


def _close_guard(guard: Node, before: Exit, inside: Exit) -> Exit:
    """Make what the guarded nodes define visible to the nodes after them."""
    skipped, taken = guard.blocks
    for value in [value for node in taken for value in node.outputs]:
        if later_uses := [use for use in value.uses if not use.node.is_inside(guard)]:
            skipped.end.add_input(Cursor(skipped.end).uninitialized())
            taken.end.add_input(value)
            output = guard.add_output(hint=value.hint)
            for user, slot in later_uses:
                user.set_input(slot, output)
    return _join(guard, [Exit(Status.WILL, before.results), inside])


def _join(branch: Node, arms: list[Exit]) -> Exit:
    statuses = {arm.status for arm in arms} - {Status.THROWS}
    if statuses <= {Status.WONT}:
        return Exit(Status.WONT if statuses else Status.THROWS)
    width = max(len(arm.results) for arm in arms)
    for block, arm in zip(branch.blocks, arms):
        for result in arm.results or [Cursor(block.end).uninitialized()] * width:
            block.end.add_input(result)
    hints = [next((arm.results[slot].hint for arm in arms if arm.results), "") for slot in range(width)]
    results = [branch.add_output(hint=hint) for hint in hints]
    if statuses == {Status.WILL}:
        return Exit(Status.WILL, results)
    for block, arm in zip(branch.blocks, arms):
        block.end.add_input(arm.flag or branch.graph.constant(arm.status is Status.WILL))
    return Exit(Status.MIGHT, results, branch.add_output(hint="exited"))
