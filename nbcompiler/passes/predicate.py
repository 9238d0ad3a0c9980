"""Check a loop's first and last turns before it starts, in place of checking every turn.

An index that moves in step with the counter is in range throughout if it is in range at both ends. Should the early
check fail, Python runs the loop, and fails on the very turn that it always would have.

    for i in range(a, b):                guard(a >= b or (0 <= a + k < n and 0 <= b - 1 + k < n))
        guard(0 <= i + k < n)     ->     for i in range(a, b):
        load(x, i + k)                       load(x, i + k)
"""

from __future__ import annotations

from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.builder import Builder

LINEAR_TESTS = ("index::within", "scalar::lt", "scalar::le")


def hoist_guards(graph: Graph) -> None:
    for node in reversed(graph.find("prim::Loop")):  # inner loops first, so that a guard can leave a whole nest
        loop = Loop(node)
        if loop.checkpoint is not None and loop.runs_to_end:
            for guard in loop.body:
                if guard.kind == "prim::Guard" and _holds_between_its_ends(guard.inputs[0], loop):
                    b = Builder(node)
                    b.credit(guard)
                    ends = dict.fromkeys(
                        on_turn(b, guard.inputs[0], loop, end) for end in (loop.start, b.sub(loop.stop, 1))
                    )
                    test = b.select(b.op("lt", loop.start, loop.stop), b.all(*ends), b.flag(True))
                    guard.move_before(node).set_inputs([test, loop.checkpoint])


def _holds_between_its_ends(test: Value, loop: Loop) -> bool:
    """Whether the turns on which a test holds are all in one stretch."""
    node = test.node
    if not node.is_inside(loop.node):
        return True
    if node.kind == "scalar::not":
        overflows = node.inputs[0].node
        return overflows.kind in ("index::add_overflows", "index::sub_overflows") and are_linear(overflows.inputs, loop)
    if node.kind in ("scalar::and", "scalar::select"):
        is_fixed = node.kind == "scalar::and" or not node.inputs[0].node.is_inside(loop.node)
        return is_fixed and all(_holds_between_its_ends(part, loop) for part in node.inputs)
    return node.kind in LINEAR_TESTS and are_linear(node.inputs, loop)


def are_linear(values: list[Value], loop: Loop) -> bool:
    def is_rebuilt(value: Value) -> bool:
        if value is loop.item or not value.node.is_inside(loop.node):
            return True
        return value.node.kind in ("index::add", "index::sub", "index::mul") and all(map(is_rebuilt, value.node.inputs))

    if any(value.type != I64 for value in values):
        return False
    atoms = (atom for value in values for atom, _ in Forms()(value).terms)
    return all(atom is loop.item or not atom.node.is_inside(loop.node) for atom in atoms) and all(
        map(is_rebuilt, values)
    )


def on_turn(b: Builder, value: Value, loop: Loop, counter: Value) -> Value:
    """Write what a value of the loop's body would be on the turn with this counter."""
    if value is loop.item or not value.node.is_inside(loop.node):
        return counter if value is loop.item else value
    return b.pure(value.node.kind, [on_turn(b, part, loop, counter) for part in value.node.inputs], value.type)
