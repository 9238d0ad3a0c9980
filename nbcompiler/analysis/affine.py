"""Integers that are affine in a loop's counter: what holds on its first and last iterations holds between."""

from __future__ import annotations

from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import I64

EXACT = ("index::add", "index::sub", "index::mul")
WRAPPING = ("scalar::add", "scalar::sub", "scalar::mul")


def steps_of(value: Value, loop: Loop, kinds: tuple[str, ...] = EXACT) -> list[Value] | None:
    """The loop's own values from which this one is computed, in order, if it is `a * counter + b` by ops of `kinds`."""
    steps, pending = set[Value](), [value]
    while pending:
        if (step := pending.pop()).type != I64:
            return None
        if step is not loop.item and step not in steps and loop.defines(step):
            is_square = step.node.kind.endswith("mul") and all(map(loop.defines, step.node.inputs))
            if step.node.kind not in kinds or is_square:
                return None
            steps.add(step)
            pending += step.node.inputs
    return sorted(steps, key=lambda step: step.node.position)


def is_affine(value: Value, loop: Loop) -> bool:
    return steps_of(value, loop) is not None


def before_wrapping(index: Value) -> tuple[Value, Value] | None:
    """If an index is `i + n if i < 0 else i`, then `i` and `n`."""
    if index.node.kind != "scalar::select":
        return None
    test, from_end, given = index.node.inputs
    is_sign_test = test.node.kind == "scalar::lt" and test.node.inputs[0] is given and test.node.inputs[1].constant == 0
    is_sum = from_end.node.kind == "index::add" and from_end.node.inputs[0] is given
    return (given, from_end.node.inputs[1]) if is_sign_test and is_sum else None
