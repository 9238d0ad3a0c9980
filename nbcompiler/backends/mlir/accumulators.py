"""What a reduction carries from one element to the next.

MLIR runs a reduction in order, which loses more than NumPy's pairwise sums do. So float32 is summed in float64, and
float64 carries its rounding error along and adds it back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nbcompiler.backends.mlir.scalars import Number, ScalarWriter
from nbcompiler.backends.mlir.syntax import DType
from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.ir.types import F64, I64
from nbcompiler.ops.arrays import identity

State = Sequence[Number]


class Accumulator(NamedTuple):
    start: State
    step: Callable[[State, Number, Number], State]
    """Takes the state, an element and its first index."""
    finish: Callable[[State], Number] | None = None
    """None if the state is just the result."""


def accumulator(w: ScalarWriter, op: str, dtype: DType) -> Accumulator:
    if op in ("argmin", "argmax"):
        return _position(w, op[3:], dtype)
    if op == "add" and dtype.kind == "f":
        return _compensated_sum(w) if dtype == F64.dtype else _wide_sum(w, dtype)
    if op not in ("add", "mul", "min", "max"):
        raise refusal(f"MLIR has no form of a reduction by {op}", w.source)
    return Accumulator([w.number(identity(op, dtype), dtype)], lambda state, item, _: [w.apply(op, state[0], item)])


def _wide_sum(w: ScalarWriter, dtype: DType) -> Accumulator:
    return Accumulator(
        [w.number(0, F64.dtype)],
        lambda state, item, _: [w.apply("add", state[0], w.cast(item, F64.dtype), hint="total")],
        lambda state: w.cast(state[0], dtype),
    )


def _compensated_sum(w: ScalarWriter) -> Accumulator:
    def step(state: State, item: Number, _: Number) -> State:
        total, error = state
        rounded = w.apply("add", total, item, hint="total")  # Knuth's two-sum finds exactly what this add loses
        kept = w.apply("sub", rounded, total, hint="kept")
        lost = w.apply("add", w.apply("sub", total, w.apply("sub", rounded, kept)), w.apply("sub", item, kept))
        return [rounded, w.apply("add", error, lost, hint="error")]

    def finish(state: State) -> Number:
        total, error = state
        return w.select(w.apply("lt", w.apply("abs", error), math.inf), w.apply("add", total, error), total)

    return Accumulator([w.number(0, F64.dtype)] * 2, step, finish)


def _position(w: ScalarWriter, op: str, dtype: DType) -> Accumulator:
    """The first extreme, where a NaN beats everything."""

    def step(state: State, item: Number, index: Number) -> State:
        best, place = state
        stays = w.apply("le", best, item) if op == "min" else w.apply("le", item, best)
        stays = w.apply("or", stays, w.apply("ne", best, best)) if dtype.kind == "f" else stays
        return [w.select(stays, best, item), w.select(stays, place, index)]

    return Accumulator([w.number(identity(op, dtype), dtype), w.number(0, I64.dtype)], step, lambda state: state[1])
