"""Follow a region's nodes with their adjoints, from the last to the first, so that it also gives its gradient.

This is *reverse-mode automatic differentiation*. The *adjoint* of a value is the derivative of the result by that
value. Only active values have one, and a zero is never written out. The backward pass is made of the same primitives
as the forward one, so later passes fuse, vectorise and thread it. What it needs from inside a loop or a branch is
recomputed, or else stored on a tape.

    %y = scalar::sin(%x)              %y = scalar::sin(%x)
    %z = scalar::mul(%y, %y)    ->    %z = scalar::mul(%y, %y)
    return (%z)                       %d_y = scalar::add(%y, %y)
                                      %d_x = scalar::chain(%d_y, scalar::cos(%x))
                                      return (%z, %d_x)
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from nbcompiler.abi.slots import slot_types
from nbcompiler.analysis.aliases import base_of, written_arrays
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Remark, Value
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import Array, Record, Scalar
from nbcompiler.library.tracing.tracer import Tracer
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.gradients import TAPE
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.common.remove_dead_code import remove_dead_code
from nbcompiler.passes.gradients.activity import Activity
from nbcompiler.passes.gradients.arrays import is_array
from nbcompiler.passes.gradients.boxes import Boxes
from nbcompiler.passes.gradients.checkpoints import Checkpointing, count_iterations
from nbcompiler.passes.gradients.ledger import Ledger
from nbcompiler.passes.gradients.normalise import normalise
from nbcompiler.passes.gradients.primals import STORED, Primals
from nbcompiler.passes.gradients.sizes import Sizes
from nbcompiler.passes.gradients.sweep import Sweep
from nbcompiler.passes.gradients.variables import start_of
from nbcompiler.passes.gradients.writes import Writes, in_place_error


@dataclass(frozen=True)
class Derivation(Remark):
    """What the explorer shows of a node. It has no text, so `explain` passes over it."""

    adjoint: range
    """The ids of the nodes that were written for it."""
    kept: tuple[tuple[int, str, str], ...]
    """For each value that those use: the id of its node, its name, and how they get it."""


def differentiate(graph: Graph, call: Call) -> None:
    for region in (node for node in graph.block if "gradient" in node.attrs and "fallback" in node.attrs):
        native, fallback = region.subgraph, region.attrs["fallback"].copy()
        types = [value.type for value in fallback.inputs[: region.attrs["gradient"]]]
        _differentiate(native, native.inputs[: sum(len(slot_types(type_)) for type_ in types)], call.wants_value)
        graph.remarks += native.remarks
        native.remarks.clear()

        numbers = [leaf for type_ in types for leaf in leaves(type_) if isinstance(leaf, Array | Scalar)]
        gradients = [given.type if is_array(given) else leaf for leaf, given in zip(numbers, native.outputs[1:])]
        region.output.type = whole = Record(tuple, (region.output.type, *gradients))
        fallback.block.end.set_inputs([Cursor(fallback.block.end).value("grad::no_fallback", fallback.outputs, whole)])
        region.attrs["fallback"] = fallback


def _differentiate(graph: Graph, arguments: list[Value], wants_value: bool) -> None:
    normalise(graph, arguments)
    writes, sizes = Writes(graph), Sizes()
    activity = Activity(graph, arguments, writes)
    for name in (name for name in writes.entangled if name in activity.varied):
        raise in_place_error(writes.entangled[name])
    boxes = Boxes(graph, activity, writes)
    ends = {node: count_iterations(Loop(node)) for node in graph.find("prim::Loop") if not Loop(node).runs_to_end}
    forward = [node for node in graph.block if node.kind != "prim::Constant"]
    tape = Cursor(start_of(graph)).value("tape::new", [], TAPE)

    # Which writes must be undone depends on what the backward pass reads, and undoing them may make it read more.
    undone: set[Node] = set()
    while True:
        b = Tracer(graph.block.end)
        primal = Primals(b, tape, writes, sizes, boxes.shadows)
        start, sweep = primal.mark(), Sweep(Ledger(b, primal, activity), boxes.accesses, undone, ends)
        gradients = _sweep_back(sweep, forward, arguments)
        if (overwriting := _overwriting(primal)) <= undone:
            break
        undone |= overwriting
        while start.is_placed:
            graph.block.end.previous.destroy()

    (value,) = graph.outputs
    graph.block.end.set_inputs([value if wants_value else b.constant(math.nan, dtype_of(value)), *gradients])
    _record(primal, sorted(undone, key=lambda node: node.id))
    loops = [Checkpointing(reversal, tape) for reversal in reversed(sweep.checkpointed)]
    for loop in loops:
        loop.split()
    for loop in loops:
        loop.replay()
    remove_dead_code(graph)
    _remark(graph, sweep)


def _sweep_back(sweep: Sweep, forward: list[Node], arguments: list[Value]) -> list[Value]:
    b, (result,) = sweep.b, sweep.b.graph.outputs
    b.credit(result.node)
    sweep.give(result, b.constant(1, dtype_of(result)))
    sweep.nodes(forward)
    return [*map(sweep.ledger.take, arguments)]


def _overwriting(primal: Primals) -> set[Node]:
    """The writes that may change what the backward pass is to read."""
    return {
        write
        for name, readers in primal.readers.items()
        for write in primal.writes.to[name]
        if any(primal.writes.may_follow(write, reader, name) for reader in readers)
    }


def _record(primal: Primals, undone: list[Node]) -> None:
    primal.push_stored()
    for write in undone:
        b = Builder(write)
        if write.kind == "array::store":
            b.insert("tape::push", [primal.tape, b.load(write.inputs[0], write.inputs[2:])])
        for array in written_arrays(write) if write.kind != "array::store" else ():
            b.insert("tape::push", [primal.tape, array, *b.shape(array)])
        write.remark("what it overwrites is stored on the tape, for the backward pass")
    for loop in {loop.node for push in primal.tape.users for loop in enclosing_loops(push) if loop.is_independent}:
        loop.attrs["role"] = "fold"  # the tape is a stack, so iterations now take turns, and share their scratch space
        for array in filter(is_array, loop.captures()):
            base_of(array).node.attrs.pop("private", None)


def _remark(graph: Graph, sweep: Sweep) -> None:
    for node, written in sweep.reversed.items():
        kept = sweep.primal.kept[node.id]
        notes = tuple((value.node.id, str(value), how) for value, how in kept.items())
        graph.remarks.append(Derivation(node.id, node.source, "", written, notes))
        for value in (value for value, how in kept.items() if how == STORED):
            graph.remarks.append(
                Remark(node.id, node.source, f"stored for the backward pass: {value.hint or 'a temporary'}")
            )
