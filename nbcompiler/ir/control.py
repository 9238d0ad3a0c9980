"""Views of `prim::If` and `prim::Loop` that name their parts.

    %y = prim::If(%condition)              %y = prim::Loop(%iterable, %enter, %initial)
      block0(): ... -> (%if_true)            block0(%item, %carried): ...
      block1(): ... -> (%if_false)             -> (%again, %next)

A loop runs once for each item while its condition holds. A `while` loop has None as its iterable.
"""

from collections.abc import Container
from typing import NamedTuple

from nbcompiler.ir.graph import Block, Node, Value

FOREVER = 2**63 - 1
"""Where the span of a native `while` loop stops."""
BRANCHES = ("prim::If", "prim::Try")
"""Nodes whose outputs come from one of two blocks. The second block of a `Try` runs if the first raises."""


class Carried(NamedTuple):
    """One variable of a loop: before it, at the start and end of an iteration, and after it."""

    initial: Value
    param: Value
    next: Value
    final: Value


class Loop:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.body: Block = node.blocks[0]

    @property
    def iterable(self) -> Value:
        return self.node.inputs[0]

    @property
    def enter(self) -> Value:
        return self.node.inputs[1]

    @property
    def item(self) -> Value:
        return self.body.params[0]

    @property
    def again(self) -> Value:
        return self.body.results[0]

    @property
    def carried(self) -> list[Carried]:
        node, body = self.node, self.body
        return [Carried(*parts) for parts in zip(node.inputs[2:], body.params[1:], body.results[1:], node.outputs)]

    @property
    def start(self) -> Value:
        """The first counter of a native loop."""
        return self.iterable.node.inputs[0]

    @property
    def stop(self) -> Value:
        return self.iterable.node.inputs[1]

    @property
    def checkpoint(self) -> Value | None:
        """For a user's `for` loop with no way out: where Python resumes, if it must run the whole loop."""
        return next(iter(self.iterable.node.inputs[2:]), None)

    @property
    def runs_to_end(self) -> bool:
        return bool(self.enter.constant) and bool(self.again.constant)

    def defines(self, value: Value) -> bool:
        return value.node.is_inside(self.node)

    @property
    def is_generated(self) -> bool:
        """Whether an array op made this loop. Such a loop has no guards, and all its indices are in range."""
        return "role" in self.node.attrs

    @property
    def is_independent(self) -> bool:
        """Whether the iterations may run in any order."""
        return self.node.attrs.get("role") == "map"

    @property
    def is_parallel(self) -> bool:
        """As `is_independent`, or proved so of a user's loop. If a check fails in that, Python runs the whole loop."""
        return self.is_independent or "parallel" in self.node.attrs


def enclosing_loops(node: Node) -> list[Loop]:
    """The loops around a node, innermost first."""
    return [Loop(outer) for outer in node.ancestors() if outer.kind == "prim::Loop"]


def has_loop(block: Block) -> bool:
    return any(node.kind == "prim::Loop" for node in block.walk())


def flows_into(value: Value) -> list[Value]:
    """The values that an output of an `If`, or a variable of a loop, may be. For any other value, none."""
    node, slot = value.node, value.node.outputs.index(value)
    if node.kind == "prim::If":
        return [arm.results[slot] for arm in node.blocks]
    if node.kind == "prim::Loop":
        return [node.blocks[0].params[slot + 1]]
    loop = node.parent if node.kind == "prim::Param" else None
    return [loop.inputs[slot + 1], loop.blocks[0].results[slot]] if loop and loop.kind == "prim::Loop" and slot else []


def drop_outputs(node: Node, dead: Container[Value]) -> None:
    """Remove outputs of an `If` or a `Loop`, with the slots that feed them."""
    kept = [slot for slot, output in enumerate(node.outputs) if output not in dead]
    if len(kept) == len(node.outputs):
        return
    node.outputs = [node.outputs[slot] for slot in kept]
    if node.kind == "prim::Loop":
        (body,) = node.blocks
        node.set_inputs([*node.inputs[:2], *(node.inputs[2 + slot] for slot in kept)])
        body.head.outputs = [body.params[0], *(body.params[1 + slot] for slot in kept)]
        body.end.set_inputs([body.results[0], *(body.results[1 + slot] for slot in kept)])
    else:
        for arm in node.blocks:
            arm.end.set_inputs([arm.results[slot] for slot in kept])


def unchecked(value: Value) -> Value:
    """A variable's value, from before the check that it is bound."""
    return value.node.inputs[0] if value.node.kind == "py::bound" else value
