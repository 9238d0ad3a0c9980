"""What holds an innermost loop up: a chain of steps that wait for one another, or memory that it jumps through."""

from __future__ import annotations

import enum
from collections.abc import Iterable

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.costs import EXPENSIVE, own_cost
from nbcompiler.analysis.dependence import Access, Dependences, accesses_in
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import SMALL

FLOAT_LATENCY = 4
"""In cycles, of an add or a multiply."""
OPS_IN_A_CYCLE = 3
REGROUPABLE = ("add", "min", "max", "and", "or", "xor")


class Stride(enum.IntEnum):
    """How far an access moves when a counter goes up by one."""

    NONE, UNIT, JUMP = range(3)


def computed_from(values: Iterable[Value], block: Block) -> set[Value]:
    """Some values, and all those in a block that are computed from them."""
    found, pending = set(values), list(values)
    while pending:
        for node, slot in pending.pop().uses:
            if node.kind != "prim::Checkpoint" and node.ancestor_in(block):
                fresh = set(_fed_by(node, slot)) - found
                found |= fresh
                pending += fresh
    return found


def _fed_by(node: Node, slot: int) -> list[Value]:
    """The values that depend on one input of a node. All of a loop's variables depend on how long it runs."""
    owner = node.parent if node is node.block.end else node
    if owner is None or owner.kind != "prim::Loop":
        return [] if owner is None else owner.outputs if owner is node else [owner.outputs[slot]]
    loop, place = Loop(owner), slot - (2 if owner is node else 1)
    variables = loop.carried[place : place + 1] if place >= 0 else loop.carried
    counter = [loop.item] if (node, slot) == (owner, 0) else []
    return [*counter, *(value for each in variables for value in (each.param, each.final))]


def stride_of(access: Access, loop: Loop, moving: set[Value]) -> Stride:
    """`moving` holds the values that are computed from the loop's counter."""
    type_, form = array_type(access.array), Forms()
    axes = [axis for axis, index in enumerate(access.indices) if index is None or index in moving]
    if not axes:
        return Stride.JUMP if access.array in moving else Stride.NONE
    # An axis of a few elements is unrolled, so the loop along the axis before it takes whole rows one after another.
    long = [axis for axis in type_.long_axes if not (isinstance(n := type_.shape[axis], int) and n <= SMALL)]
    index = access.indices[axes[0]]
    if index is None or axes not in (long[-1:], list(type_.long_axes[-1:])):
        return Stride.JUMP
    steps = [term for term in form(index).terms if term[0] in moving]
    return Stride.UNIT if steps == [(loop.item, 1)] else Stride.JUMP


def latency_of(node: Node) -> int:
    if node.blocks:
        return max(sum(map(latency_of, block)) for block in node.blocks)
    is_float = any(isinstance(value.type, Scalar) and value.type.dtype.kind == "f" for value in node.outputs)
    if (cost := own_cost(node)) >= EXPENSIVE or not is_float or node.kind in ("scalar::select", "array::load"):
        return max(cost, 1)
    return FLOAT_LATENCY * cost


def recurrence_of(loop: Loop, aliases: Aliases) -> int:
    """The cycles that an iteration must wait for the one before. It is 0 if vector lanes could share the loop."""
    chains = {each.param: 0 for each in loop.carried if not _may_regroup(each.param, each.next)}
    ends = [each.next for each in loop.carried if each.param in chains]
    if not loop.is_parallel:
        dependences = Dependences(aliases, loop)
        for store, load in dependences.within(accesses_in(loop.body)):
            if (store.node.kind, load.node.kind) == ("array::store", "array::load"):
                is_fixed = not any(index and loop.defines(index) for index in (*store.indices, *load.indices))
                if is_fixed or (dependences.distance(store, load, loop) or 0) > 0:
                    chains[load.node.output] = 0
                    ends.append(store.node.inputs[1])
    for node in loop.body:
        if waits := [chains[value] for value in node.captures() if value in chains]:
            chains |= dict.fromkeys(node.outputs, max(waits) + latency_of(node))
    return max((chains.get(end, 0) for end in ends), default=0)


def _may_regroup(param: Value, next_: Value) -> bool:
    """Whether a variable is an induction or a reduction, whose steps may be taken in any order."""
    step = next_.node.kind.partition("::")[2]
    is_exact = step in REGROUPABLE and dtype_of(next_).kind != "f"
    return param in next_.node.inputs and (is_exact or step.startswith("reorderable"))


def issue_cycles(loop: Loop) -> float:
    """The cycles that an iteration takes, one element at a time, if nothing waits."""
    return 1 + sum(map(own_cost, loop.body.walk())) / OPS_IN_A_CYCLE
