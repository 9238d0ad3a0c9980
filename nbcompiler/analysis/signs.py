"""Floats that cannot be below zero, such as a sum of squares. Their roots need no check."""

from __future__ import annotations

from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Value
from nbcompiler.ops.arrays import dtype_of

MOST_VISITED = 64


def is_never_negative(value: Value) -> bool:
    """A NaN and a negative zero are not below zero either. What a loop carries is judged by induction."""
    seen, pending = {value}, [value]
    while pending:
        if (sources := _signed_by(pending.pop())) is None or len(seen) > MOST_VISITED:
            return False
        pending += set(sources) - seen
        seen.update(sources)
    return True


def _signed_by(value: Value) -> list[Value] | None:
    """A float is not negative if none of these is."""
    node = value.node
    if dtype_of(value).kind != "f":
        return None
    match node.kind:
        case "prim::Constant":
            return None if value.constant < 0 else []
        case "scalar::abs" | "scalar::exp" | "scalar::sqrt":
            return []
        case "scalar::mul" if node.inputs[0] is node.inputs[1]:
            return []
        case "scalar::add" | "scalar::mul" | "scalar::cast":
            return node.inputs
        case "scalar::select":
            return node.inputs[1:]
        case "array::reduce":
            return node.blocks[0].results
    return flows_into(value) or None
