"""What filters share: an array extended past its ends, and a sum over the taps of a window, in a fixed order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from nbcompiler.ir.graph import Value
from nbcompiler.library.numpy.arguments import DType
from nbcompiler.library.tracing.tracer import Tracer
from nbcompiler.library.tracing.words import when
from nbcompiler.ops.build.builder import Indices, is_small, replaced

MOST_UNROLLED_TAPS = 27
TILE = 1024
"""The most of a vector that takes all its taps before the next part does, so that it stays in cache."""

Element = Callable[[Indices], Value]
Margins = Mapping[int, tuple[Value, Value]]
"""For some axes, how far a window reaches before the start and after the end."""

OUTSIDE: dict[str, Callable[[Tracer, Value, Value, Value], Value]] = {
    "wrap": lambda b, wrapped, size, is_before: wrapped,
    "constant": lambda b, wrapped, size, is_before: wrapped,
    "nearest": lambda b, wrapped, size, is_before: b.select(is_before, 0, b.sub(size, 1)),
    "reflect": lambda b, wrapped, size, is_before: b.sub(b.sub(size, 1), wrapped),
    "mirror": lambda b, wrapped, size, is_before: b.sub(b.sub(size, b.select(is_before, 0, 2)), wrapped),
}
"""The index that stands for one outside an axis. Each is found from the wrapped index, so `peel_edges` removes it."""


def is_unrolled(taps: Indices) -> bool:
    return all(n.is_constant for n in taps) and math.prod(int(n.constant) for n in taps) <= MOST_UNROLLED_TAPS


def extended(b: Tracer, x: Value, dtype: DType, mode: str, fill: Value, margins: Margins, is_stored: bool) -> Element:
    """Reads an array as `dtype`, at indices that may lie in the margins. A stored copy has no edges left to test."""
    sizes = b.shape(x)
    for axis, pair in margins.items():
        b.guard(b.op("lt", 0, sizes[axis]), *(b.op("lt" if mode == "mirror" else "le", k, sizes[axis]) for k in pair))

    def read(at: Indices) -> Value:
        indices, tests = list(at), []
        for axis in margins:
            wrapped = b.op("index::wrap", at[axis], sizes[axis])
            tests.append(b.op("eq", wrapped, at[axis]))
            indices[axis] = b.select(
                tests[-1], wrapped, OUTSIDE[mode](b, wrapped, sizes[axis], b.op("lt", at[axis], 0))
            )
        item = b.cast(b.load(x, indices), dtype)
        return b.select(b.all(*tests), item, fill) if mode == "constant" else item

    if not is_stored:
        return read
    before, after = ([margins[k][side] if k in margins else 0 for k in range(len(sizes))] for side in (0, 1))
    padded = b.map([*map(b.add, map(b.add, sizes, before), after)], lambda at: read([*map(b.sub, at, before)]))
    return lambda at: b.load(padded, [*map(b.add, at, before)])


def sum_of_taps(
    b: Tracer,
    sizes: Indices,
    dtype: DType,
    start: Element,
    taps: Indices,
    term: Callable[[Indices, Indices], Value],
    is_used: Element | None = None,
) -> Value:
    """An array of `start(at)` plus `term(tap, at)` for each tap in turn that `is_used`.

    A few taps are written out, and the array then fuses. Otherwise each tap is added to a whole row at a time.
    """
    b.is_batch = True
    if is_unrolled(taps):

        def total(at: Indices) -> Value:
            result = start(at)
            for tap in itertools.product(*([*map(b.index, range(int(n.constant)))] for n in taps)):
                more = b.op("add", result, term(tap, at))
                result = b.select(is_used(tap), more, result) if is_used else more
            return result

        return b.map(sizes, total)

    result = b.empty(sizes, dtype)
    along = next(axis for axis in range(len(sizes))[::-1] if not axis or not is_small(sizes[axis:]))
    short = list(itertools.product(*([*map(b.index, range(int(n.constant)))] for n in sizes[along + 1 :])))

    def stretch(outer: Indices, first: Value, stop: Value) -> None:
        def set_all(element: Element) -> None:
            def iteration(j: Value) -> None:
                for at in ([*outer[:along], j, *rest] for rest in short):
                    b.store(result, at, element(at))

            b.for_each(first, stop, iteration)

        def add_taps(tap: Indices) -> Sequence[Value]:
            if len(tap) < len(taps):
                return b.fold_over(0, taps[len(tap)], [], lambda k: add_taps([*tap, k]))

            def add() -> None:
                set_all(lambda at: b.op("add", b.load(result, at), term(tap, at)))

            when(b, is_used(tap), add) if is_used else add()
            return []

        set_all(start)
        add_taps([])

    if along:
        b.for_all(sizes, range(along), lambda outer: stretch(outer, b.index(0), sizes[along]))
    else:

        def tile(number: Value) -> None:
            stretch([], first := b.mul(number, TILE), b.op("min", b.add(first, TILE), sizes[0]))

        b.for_each(0, b.ceil_div(sizes[0], TILE), tile)
    return result


def moved(b: Tracer, at: Indices, axis: int, distance: Value | int) -> Indices:
    return replaced(at, axis, b.add(at[axis], distance))
