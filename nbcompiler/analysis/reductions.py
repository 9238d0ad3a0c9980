"""Which of a loop's variables are *reductions*: totals whose steps give the same bits in any grouping."""

from __future__ import annotations

from nbcompiler.ir.control import Carried, Loop, flows_into
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import I64

STEPS = {"index::add": "add", "index::sub": "add", "scalar::min": "min", "scalar::max": "max"}
"""On Python's integers. A sum of NumPy's would warn of other overflows, and floats round."""


def reduction_of(carried: Carried, loop: Loop) -> str | None:
    """The op by which a variable only accumulates, if nothing else in the loop looks at it."""
    chain, pending, ops = {carried.param}, [carried.param], set[str]()
    while pending:
        for node, slot in pending.pop().uses:
            if node.kind == "prim::Checkpoint" or (node is loop.body.end and loop.body.params[slot] is carried.param):
                continue
            if node is loop.body.end or (passed := _passed_on(node, slot)) is None:
                return None
            ops |= {STEPS[node.kind]} if node.kind in STEPS else set()
            pending += set(passed) - chain
            chain.update(passed)
    is_whole = all(_takes_total_once(value, chain) for value in chain - {carried.param})
    return ops.pop() if carried.param.type == I64 and len(ops) == 1 and is_whole and carried.next in chain else None


def _passed_on(node: Node, slot: int) -> list[Value] | None:
    """The values that hold a total after a node has taken it. None if the node looks at it."""
    owner = node.parent if node is node.block.end else node
    if (node.kind in STEPS and (node.kind, slot) != ("index::sub", 1)) or (node.kind == "scalar::select" and slot):
        return node.outputs
    if owner and owner.kind == "prim::If" and owner is not node:
        return [owner.outputs[slot]]
    if owner and owner.kind == "prim::Loop" and (place := slot - (2 if owner is node else 1)) >= 0:
        return [Loop(owner).carried[place].param, owner.outputs[place]]
    return None


def _takes_total_once(value: Value, chain: set[Value]) -> bool:
    """A step has the total as one operand, and a choice has it in every option."""
    node = value.node
    if node.kind in STEPS:
        return sum(operand in chain for operand in node.inputs) == 1
    return chain.issuperset(node.inputs[1:] if node.kind == "scalar::select" else flows_into(value))
