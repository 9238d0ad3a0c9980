"""Branches, loops and guards, in the `scf` and `cf` dialects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from nbcompiler.backends.mlir.memory import Memory
from nbcompiler.backends.mlir.scalars import Number
from nbcompiler.backends.mlir.syntax import for_opening, parameters, types_of, while_opening
from nbcompiler.backends.mlir.values import GraphWriter, Held, writes
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import I64, Array
from nbcompiler.ops.arrays import dtype_of

H = TypeVar("H", bound=Held)


def _slots(w: GraphWriter, values: Sequence[Value]) -> list[Held]:
    """New names for values into which several others flow. Those may differ in layout, so arrays are strided."""
    return [
        Memory(w.name(value.hint), dtype_of(value), value.type.rank, is_plain=False)
        if isinstance(value.type, Array)
        else Number(w.name(value.hint), dtype_of(value))
        for value in values
    ]


def _flowing(w: GraphWriter, values: Sequence[Value]) -> list[Held]:
    return [w.strided(held) if isinstance(held, Memory) else held for held in map(w.operand, values)]


def counted_loop(
    w: GraphWriter,
    bounds: tuple[Number, Number],
    initial: Sequence[H],
    slots: Callable[[], Sequence[H]],
    iteration: Callable[[Sequence[H]], Sequence[H]],
) -> Sequence[H]:
    """An `scf.for`. Each call of `slots` names a counter and the carried values; `iteration` gives their next."""
    (counter, *params), (_, *outputs) = slots(), slots()
    with w.region(for_opening(counter, (*bounds, w.number(1, counter.dtype)), params, initial), outputs):
        w.end_region("scf.yield", iteration([counter, *params]))
    return outputs


@writes("prim::If")
def _if(w: GraphWriter, node: Node) -> Sequence[Held]:
    outputs, (yes, no) = _slots(w, node.outputs), node.blocks
    has_else = bool(outputs or list(no))
    opening = f"scf.if {w.scalar(node.inputs[0])} {f'-> ({types_of(outputs)}) ' if outputs else ''}{{"
    with w.region(opening, outputs, closing=None if has_else else "}"):
        w.write(yes)
        w.end_region("scf.yield", _flowing(w, yes.results))
    if has_else:
        with w.region("} else {"):
            w.write(no)
            w.end_region("scf.yield", _flowing(w, no.results))
    return outputs


@writes("prim::Loop")
def _loop(w: GraphWriter, node: Node) -> Sequence[Held]:
    loop = Loop(node)
    start, stop, initial = w.scalar(loop.start), w.scalar(loop.stop), _flowing(w, node.inputs[2:])

    def iteration(params: Sequence[Held]) -> Sequence[Held]:
        w.held.update(zip(loop.body.params, params))
        w.write(loop.body)
        return _flowing(w, loop.body.results[1:])

    if loop.runs_to_end:
        return counted_loop(w, (start, stop), initial, lambda: _slots(w, loop.body.params), iteration)

    tested, params, outputs = (_slots(w, loop.body.params) for _ in range(3))
    again, counter = Number(w.name("again"), dtype_of(loop.enter)), tested[0]
    assert isinstance(counter, Number)
    with w.region(while_opening([again, *tested], [w.scalar(loop.enter), start, *initial]), outputs, closing=None):
        w.end_region(f"scf.condition({w.apply('and', again, w.apply('lt', counter, stop))})", tested)
    with w.region("} do {"):
        w.line(f"^iteration({parameters(params)}):")
        carried = iteration(params)
        w.end_region("scf.yield", [w.scalar(loop.again), w.apply("add", w.scalar(loop.item), 1), *carried])
    return outputs[1:]


@writes("prim::Guard")
def _guard(w: GraphWriter, node: Node) -> None:
    """Python is not there to take over, so the program stops."""
    w.require(w.scalar(node.inputs[0]), "Python would raise here, or take a rare path that this module lacks")


@writes("prim::Constant", "prim::Span", "prim::Checkpoint")
def _nothing(w: GraphWriter, node: Node) -> None:
    """Their users read them."""


@writes("prim::Uninitialized")
def _uninitialized(w: GraphWriter, node: Node) -> Held:
    type_, dtype = node.output.type, dtype_of(node.output)
    if isinstance(type_, Array):
        return w.allocate([w.number(0, I64.dtype)] * type_.rank, dtype, hint="unset")
    return w.number(0, dtype)


@writes("scalar::select")
def _select(w: GraphWriter, node: Node) -> Held:
    return w.select(*w.scalars(node.inputs))


@writes("scalar::cast")
def _cast(w: GraphWriter, node: Node) -> Held:
    return w.cast(w.scalar(node.inputs[0]), dtype_of(node.output))
