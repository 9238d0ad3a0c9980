"""A time step as a series of *stages* over rows, and how far each must keep back from those before it.

A stage is a parallel loop over rows, or a statement on one row, such as a boundary condition. All else in the step is
*bookkeeping*: it needs nothing that the stages write, so any thread can do it for itself.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.analysis.dependence import ACCESSES, Access, accesses_in
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.schema import Effect
from nbcompiler.ops.build.builder import is_pure

STEEPEST = 32
"""The most rows that a step may lag behind the one before."""


class NotTileable(Exception):
    """Its text is the reason."""


@dataclass(eq=False)
class Stage:
    nodes: list[Node]
    accesses: list[Access]
    """Those to arrays that the time loop writes."""
    row: Value = field(init=False)
    """The counter of its loop, or the one row that it works on."""

    @property
    def rows(self) -> Loop | None:
        """Its loop over rows, if it has one."""
        first = self.nodes[0]
        return Loop(first) if first.kind == "prim::Loop" and Loop(first).item is self.row else None


@dataclass
class Lags:
    """In step `t`, a stage keeps back `of[stage] + t * slope` rows from one edge of its tile."""

    of: dict[Stage, int]
    slope: int

    @property
    def most(self) -> int:
        return max(self.of.values())


class TimeStep:
    def __init__(self, loop: Loop, aliases: Aliases) -> None:
        self.loop, self.aliases, self.form = loop, aliases, Forms()
        self.written = {root for array in written_arrays(loop.node) for root in aliases.roots(array)}
        self.stages = self._find_stages()
        self.axes: dict[Value, int] = {}
        """For each array that is written, the axis along which its rows lie."""
        self._find_rows()
        distances = self._distances()
        self.low = _lags(self.stages, {pair: max(found) for pair, found in distances.items()})
        self.high = _lags(self.stages, {pair: -min(found) for pair, found in distances.items()})
        self.slope, self.margin = self.low.slope + self.high.slope, self.low.most + self.high.most
        """A wedge is `margin` rows wide in its first step, and grows by `slope` with each of the others."""

    def _changes(self, array: Value) -> bool:
        """Whether any step may write an array. What this step only reads may be what the last one wrote."""
        return not self.written.isdisjoint(self.aliases.roots(array))

    def _find_stages(self) -> list[Stage]:
        stages, pending = list[Stage](), list[Node]()
        dependent = set[Value]()
        for node in self.loop.body:
            if node.kind == "prim::Checkpoint":
                continue
            touched = [*read_arrays(node), *written_arrays(node)]
            if not any(map(self._changes, touched)) and dependent.isdisjoint(node.captures()):
                if not _is_bookkeeping(node):
                    raise NotTileable("a step does more than update arrays")
                continue
            if not all(map(_is_elementwise, node.walk())):
                raise NotTileable("a step has a check or a call that depends on the arrays")
            pending.append(node)
            dependent |= computed_from(node.outputs, self.loop.body)
            users = (user for each in pending for value in each.outputs for user in value.users)
            if all(user.kind == "prim::Checkpoint" or user.ancestor_in(node.block) in pending for user in users):
                own = [each for each in accesses_in(pending) if self._changes(each.array)]
                stages.append(Stage(pending, own))
                pending = []
        if pending:
            raise NotTileable("a step hands on a number that it has read from the arrays")
        return [stage for stage in stages if stage.accesses]

    def _same(self, first: Value, second: Value) -> bool:
        """Whether two arrays may be one, in this step or in different ones, as buffers that are swapped are."""
        if first is second or self.aliases.roots(first).isdisjoint(self.aliases.roots(second)):
            return first is second
        if not (self.aliases.is_whole(first) and self.aliases.is_whole(second)):
            raise NotTileable("it updates an array that may overlap another")
        return True

    def _axis_of(self, array: Value) -> int | None:
        return next((axis for known, axis in self.axes.items() if self._same(known, array)), None)

    def offset(self, index: Value | None, row: Value) -> int | None:
        gap = self.form(index) - self.form(row) if index else None
        return None if gap is None or gap.terms else gap.constant

    def _follow(self, stage: Stage) -> bool:
        """Take a stage's loop to run over rows, if that agrees with the stages so far."""
        if (
            len(stage.nodes) > 1
            or stage.nodes[0].kind != "prim::Loop"
            or not (rows := Loop(stage.nodes[0])).is_parallel
        ):
            return False
        before = dict(self.axes)
        for access in stage.accesses:
            axes = [k for k, index in enumerate(access.indices) if self.offset(index, rows.item) is not None]
            known = self._axis_of(access.array)
            if not axes or known not in (None, *axes) or any(map(self.loop.defines, (rows.start, rows.stop))):
                self.axes = before
                return False
            self.axes[access.array] = axes[0] if known is None else known
        stage.row = rows.item
        return True

    def _find_rows(self) -> None:
        deepest_first = sorted(self.stages, key=lambda stage: -_depth(stage.nodes[0]))
        single = [stage for stage in deepest_first if not self._follow(stage)]
        if len(single) == len(self.stages):
            raise NotTileable("no statement runs over the same rows in each step")
        for stage in single:
            others = [each.array for other in self.stages if other is not stage for each in other.accesses]
            stage.accesses = [each for each in stage.accesses if any(self._same(each.array, x) for x in others)]
            rows = [each.indices[axis] for each in stage.accesses if (axis := self._axis_of(each.array)) is not None]
            if not rows or len(rows) < len(stage.accesses) or not rows[0] or self.loop.defines(rows[0]):
                raise NotTileable("a statement works on rows that are not near each other")
            stage.row = rows[0]

    def _distances(self) -> dict[tuple[Stage, Stage], list[int]]:
        """By how much the row of one stage exceeds that of an earlier one, where they touch the same element."""
        offsets: dict[Stage, set[tuple[Value, int, bool]]] = {stage: set() for stage in self.stages}
        for stage, access in ((each, access) for each in self.stages for access in each.accesses):
            offset = self.offset(access.indices[self._axis_of(access.array) or 0], stage.row)
            if offset is None:
                raise NotTileable("a statement works on rows that are not near each other")
            offsets[stage].add((access.array, offset, access.is_write))
        distances = {
            (earlier, later): [
                offset - other_offset
                for (array, offset, writes), (other, other_offset, other_writes) in product(
                    offsets[earlier], offsets[later]
                )
                if (writes or other_writes) and self._same(array, other)
            ]
            for earlier, later in product(self.stages, repeat=2)
        }
        return {pair: found for pair, found in distances.items() if found}


def _depth(node: Node) -> int:
    inner = max((_depth(each) for block in node.blocks for each in block), default=0)
    return inner + (node.kind == "prim::Loop")


def _is_bookkeeping(node: Node) -> bool:
    if node.kind in ("prim::Publish", "prim::Guard", "prim::IsCurrent", "array::empty"):
        return True
    return all(is_pure(inner) or inner.kind in ("array::load", "prim::If") for inner in node.walk())


def _is_elementwise(node: Node) -> bool:
    is_plain = (
        node.schema.effects == Effect.NONE and not node.kind.startswith("array::")
    ) or node.kind == "array::size"
    return is_plain or node.kind in (*ACCESSES, "prim::Checkpoint") or node.attrs.get("storage") == "stack"


def _lags(stages: list[Stage], gaps: dict[tuple[Stage, Stage], int]) -> Lags:
    """The least lags at which each stage is behind every earlier one by their gap: longest paths, by Bellman-Ford."""
    place = {stage: number for number, stage in enumerate(stages)}
    for slope in range(STEEPEST + 1):
        lags = dict.fromkeys(stages, 0)
        for _ in range(len(stages) + 1):
            before = dict(lags)
            for (earlier, later), gap in gaps.items():
                lags[later] = max(lags[later], lags[earlier] + gap - (0 if place[earlier] < place[later] else slope))
            if lags == before:
                return Lags(lags, slope)
    raise NotTileable("a step reaches too many rows away")
