"""Check a loop's first and last iterations before it starts, in place of checking every iteration.

This is *loop predication*. An index that is affine in the counter is in range throughout if it is in range at
both ends. Should the early check fail, Python runs the loop, and fails on the very iteration that it always would have.

    for i in range(a, b):                guard(a >= b or (0 <= a + k < n and 0 <= b - 1 + k < n))
        guard(0 <= i + k < n)     ->     for i in range(a, b):
        load(x, i + k)                       load(x, i + k)
"""

from __future__ import annotations

from functools import cache

from nbcompiler.analysis.affine import EXACT, WRAPPING, before_wrapping, is_affine, steps_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.common.hoist_invariants import hoist_scalars

LINEAR_TESTS = ("index::within", "scalar::lt", "scalar::le")


def hoist_guards(graph: Graph) -> None:
    for node in reversed(graph.find("prim::Loop")):  # inner loops first, so that a guard can leave a whole nest
        loop = Loop(node)
        if loop.checkpoint is not None and loop.runs_to_end:
            hoist_scalars(node, loop.body, is_certain=False)  # the tests that inner loops have given up
            for guard in loop.body:
                if guard.kind == "prim::Guard":
                    _hoist(guard, loop, loop.checkpoint)


def _hoist(guard: Node, loop: Loop, checkpoint: Value) -> None:
    b, test = Builder(guard), guard.inputs[0]

    def check_ends(test: Value) -> Value:
        with b.before(loop.node):
            return holds_at_both_ends(b, loop, test)

    if test.node.kind == "index::within" and (parts := before_wrapping(test.node.inputs[0])):
        (index, size), steps = parts, steps_of(parts[0], loop, (*EXACT, *WRAPPING))
        if steps is None or size is not test.node.inputs[1] or loop.defines(size):
            return
        for step in (step.node for step in steps if step.node.kind in WRAPPING):  # an index seldom wraps around
            step.kind = EXACT[WRAPPING.index(step.kind)]
            fits = check_ends(b.op("not", b.op(f"{step.kind}_overflows", *step.inputs)))
            Builder(loop.node).insert("prim::Guard", [fits, checkpoint])
        with b.before(loop.node):
            least = b.sub(0, size)
        test = b.all(b.op("le", least, index), b.op("lt", index, size))
    if _holds_between_its_ends(test, loop):
        guard.set_inputs([check_ends(test), checkpoint])
        guard.move_before(loop.node)


def _holds_between_its_ends(test: Value, loop: Loop) -> bool:
    """Whether the iterations on which a test holds are all in one stretch."""
    node = test.node
    if not loop.defines(test):
        return True
    if node.kind == "scalar::not":
        node = node.inputs[0].node
        is_linear = node.kind != "index::mul_overflows" or not all(map(loop.defines, node.inputs))
        return node.kind.endswith("_overflows") and is_linear and all(is_affine(value, loop) for value in node.inputs)
    if node.kind in ("scalar::and", "scalar::select"):
        is_fixed = node.kind == "scalar::and" or not loop.defines(node.inputs[0])
        return is_fixed and all(_holds_between_its_ends(part, loop) for part in node.inputs)
    return node.kind in LINEAR_TESTS and all(is_affine(value, loop) for value in node.inputs)


def holds_at_both_ends(b: Builder, loop: Loop, *tests: Value) -> Value:
    """Whether some tests in a loop's body hold on its first iteration and on its last, if it has any."""
    ends = (at_iteration(b, test, loop, end) for end in (loop.start, b.sub(loop.stop, 1)) for test in tests)
    return b.select(b.op("lt", loop.start, loop.stop), b.all(*dict.fromkeys(ends)), b.flag(True))


def at_iteration(b: Builder, value: Value, loop: Loop, counter: Value) -> Value:
    """Write what a value of the loop's body would be on the iteration with this counter."""

    @cache
    def copy(part: Value) -> Value:
        if part is loop.item or not loop.defines(part):
            return counter if part is loop.item else part
        return b.pure(part.node.kind, [copy(operand) for operand in part.node.inputs], part.type)

    return copy(value)
