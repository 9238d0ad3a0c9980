"""A small picture of the order in which a nest visits its array, found by following its own index arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.analysis.linear import Forms
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.loops.schedules import conflicts_in, forms_of, threads_of
from nbcompiler.explore.nests import (
    KERNEL,
    innermost_loops,
    inside,
    weights_in,
)
from nbcompiler.ir.control import FOREVER, Loop, enclosing_loops
from nbcompiler.ir.graph import Node, Value

RUNS_IN_A_PICTURE, RUNS_OF_ONE_LOOP = 48, 8
GUESSED_LENGTH = 12
"""For a loop whose bounds only a run can tell."""
GRID = 100
"""A picture's coordinates go from 0 to this."""


class Run(NamedTuple):
    """One run of the inner loop, from its first element to its last."""

    first: list[int]
    last: list[int]
    progress: float
    """How far the loop that threads share has got."""


def picture_of(nest: Node, extents: Extents) -> dict[str, Any] | None:
    """Some runs of a nest's busiest inner loop, as strokes over its array, in the order in which they are made."""
    if not (inner := innermost_loops(nest)):
        return None
    busiest = max(inner, key=lambda loop: sum(weights_in(loop.body).values()))
    outside = enclosing_loops(nest) if nest.kind == KERNEL else []
    visits = _Visits([*reversed([*enclosing_loops(busiest.node), *outside]), busiest], extents)
    if not (plane := visits.plane(nest)) or len(runs := list(visits.runs(plane[1]))) < 2:
        return None
    points = [point for run in runs for point in run[:2]]
    low, high = ([pick(point[axis] for point in points) for axis in (0, 1)] for pick in (min, max))

    def scaled(point: Sequence[int]) -> list[int]:
        return [round(GRID * (point[axis] - low[axis]) / max(high[axis] - low[axis], 1)) for axis in (1, 0)]

    threads = (threads_of(nest, extents) or 1) if nest.kind == KERNEL and nest.attrs["device"] == "cpu" else 1
    return {
        "strokes": [[*scaled(run.first), *scaled(run.last), int(run.progress * threads)] for run in runs],
        "needs": _arrows(busiest),
        "caption": f"{plane[0]}{_order_of(runs, high[1] - low[1])}{f', {threads} threads' if threads > 1 else ''}",
    }


class _Visits:
    """Follows some loops, outermost first, for this call's sizes, on a few evenly spaced iterations of each."""

    def __init__(self, loops: Sequence[Loop], extents: Extents) -> None:
        self.loops, self.extents = loops, extents
        self._counters: dict[Value, frozenset[Value]] = {loop.item: frozenset([loop.item]) for loop in loops}

    def counters_in(self, value: Value) -> frozenset[Value]:
        if (value := self.extents.outer(value)) not in self._counters:
            operands = value.node.inputs if value.node.kind.startswith(("scalar::", "index::")) else []
            self._counters[value] = frozenset().union(*map(self.counters_in, operands))
        return self._counters[value]

    def plane(self, nest: Node) -> tuple[str, Sequence[Value]] | None:
        """A name and two indices, from an access that moves in two axes; or else the two innermost counters."""
        *around, busiest = self.loops
        accesses = [node for node in busiest.body.walk() if node.kind in ACCESSES]
        for access in sorted(accesses, key=lambda node: node.kind != "array::store"):
            indices = ((before_wrapping(index) or [index])[0] for index in indices_of(access))
            moving = [index for index in indices if self.counters_in(index)][-2:]
            if len(moving) == 2 and any(busiest.item in self.counters_in(index) for index in moving):
                return f"{access.inputs[0].hint}: " if access.inputs[0].hint else "", moving
        is_own = bool(around) and around[-1].node in inside(nest)
        is_blocked = busiest.is_generated and self.counters_in(busiest.start)
        return ("iterations: ", [around[-1].item, busiest.item]) if is_own and accesses and not is_blocked else None

    def runs(self, place: Sequence[Value]) -> Iterator[Run]:
        bounds = (bound for loop in self.loops for bound in (loop.start, loop.stop))
        moving = frozenset().union(*map(self.counters_in, (*place, *bounds)))
        counters, lengths, shown = dict[Value, int](), dict[Loop, int](), dict[Loop, int]()
        for loop in self.loops[:-1]:
            span = self._span(loop, counters)
            lengths[loop], counters[loop.item] = len(span) if loop.item in moving else 1, span.start + len(span) // 2
        budget = RUNS_IN_A_PICTURE
        for left, loop in zip(range(len(lengths), 0, -1), sorted(lengths, key=lengths.__getitem__)):
            shown[loop] = max(min(lengths[loop], RUNS_OF_ONE_LOOP, round(budget ** (1 / left))), 1)
            budget //= shown[loop]
        return self._runs(place, shown, {}, 0)

    def _runs(
        self, place: Sequence[Value], shown: dict[Loop, int], at: dict[Value, int], progress: float
    ) -> Iterator[Run]:
        span = self._span(loop := self.loops[len(at)], at)
        if span and loop not in shown:
            ends = [[self.extents.integer(index, at | {loop.item: n}) for index in place] for n in (span[0], span[-1])]
            first, last = ([index for index in end if index is not None] for end in ends)
            yield from [Run(first, last, progress)] if len(first) == len(last) == 2 else []
        count, is_shared = (
            min(shown.get(loop, 0), len(span)),
            loop.node.parent is None and loop.start in self.extents.captured,
        )
        for k in (step * (len(span) - 1) // max(count - 1, 1) for step in range(count)):
            yield from self._runs(place, shown, at | {loop.item: span[k]}, k / len(span) if is_shared else progress)

    def _span(self, loop: Loop, counters: dict[Value, int]) -> range:
        start, stop = (self.extents.integer(bound, counters) for bound in (loop.start, loop.stop))
        return range(start or 0, (start or 0) + GUESSED_LENGTH if stop is None or stop == FOREVER else stop)


def _order_of(runs: Sequence[Run], width: int) -> str:
    down, across = (max(abs(last[axis] - first[axis]) for first, last, _ in runs) for axis in (0, 1))
    if down and across:
        return "a wavefront"
    starts = [first[1] for first, _, _ in runs]
    if across and across < width and 1 < len(set(starts)) <= len(starts) / 2:
        return f"tiles {across + 1} wide"
    return "column by column" if down else "row by row"


def _arrows(loop: Loop) -> list[list[int]]:
    """Where the elements that an iteration reads lie, from the one that it writes in the same array."""
    form, found = Forms(), []
    for store, other in conflicts_in(loop.node):
        gaps = [read - written for written, read in zip(forms_of(store, form), forms_of(other, form))][-2:]
        if len(gaps) == 2 and not any(gap.terms for gap in gaps) and any(gap.constant for gap in gaps):
            found.append((gaps[1].constant, gaps[0].constant))
    return [list(arrow) for arrow in dict.fromkeys(found)]
