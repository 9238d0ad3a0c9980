"""A time step as *statements* on the cells of one grid, and how many such steps a window in shared memory can take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.costs import EXPENSIVE, own_cost
from nbcompiler.analysis.dependence import ACCESSES, Access
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, is_pure
from nbcompiler.passes.cuda.nests import perfect_nest
from nbcompiler.passes.loops.stages import NotTileable, Stage, TimeStep

WINDOWS = {1: ((2048,), (1024,)), 2: ((64, 64), (32, 64), (32, 32))}
"""By the rank of the grid, the largest first. Each side is a power of two, and the fastest axis comes last."""
SHARED_BYTES = 32 << 10
"""So several blocks fit on one multiprocessor, and some load while others compute."""
LEAST_CORE, MOST_STEPS = 3 / 4, 32
"""The first is the share of each side of a window that must be left after a tile's steps."""


class Statement(NamedTuple):
    """A stage, as work on some cells of the grid. Along each axis it has a loop, or one fixed index."""

    nodes: list[Node]
    cell: list[Value]
    """Each counter, or that index."""
    spans: list[tuple[Value, Value] | None]
    offsets: dict[Node, tuple[int, ...]]
    """Of each access to an array that changes, from the cell."""

    def reach(self, axis: int) -> tuple[int, int]:
        """How far its accesses go below its cell, and above."""
        own = [offsets[axis] for offsets in self.offsets.values()]
        return -min(*own, 0), max(*own, 0)


class Stencil:
    """Raises `NotTileable` before anything has been changed."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.aliases = loop, Aliases()
        if loop.carried:
            raise NotTileable("a step hands on a variable")
        self.step = TimeStep(loop, self.aliases)
        self.arrays = list(dict.fromkeys(access.array for stage in self.step.stages for access in stage.accesses))
        self.state = [array for array in self.arrays if not loop.defines(array)]
        """The arrays that last from one step to the next. The others never leave shared memory."""
        self._check_arrays()
        self.axes = array_type(self.state[0]).order
        self.statements = [self._statement(stage) for stage in self.step.stages]
        self._sort_the_rest()
        cell_bytes = sum(dtype_of(array).itemsize for array in self.arrays)
        fitting = (sides for sides in WINDOWS[len(self.axes)] if math.prod(sides) * cell_bytes <= SHARED_BYTES)
        if (window := next(fitting, None)) is None:
            raise NotTileable("its arrays are too many for shared memory")
        self.window = window
        self.steps, self.margins = self._most_steps()

    def _check_arrays(self) -> None:
        types = [array_type(array) for array in self.arrays]
        if not self.state or len({type_.order for type_ in types}) > 1 or types[0].rank not in WINDOWS:
            raise NotTileable("its arrays are not grids of one or two axes, laid out alike")
        is_fresh = all(array.node.kind == "array::empty" for array in self.arrays if array not in self.state)
        if not is_fresh or any(a is not b and self.aliases.may_overlap(a, b) for a in self.state for b in self.state):
            raise NotTileable("it updates an array that may overlap another")

    def _statement(self, stage: Stage) -> Statement:
        first = stage.nodes[0]
        nest = perfect_nest(Loop(first), self.aliases) if first.kind == "prim::Loop" else []
        nodes = [node for loop in nest for node in loop.body if node not in [each.node for each in nest]]
        nodes += stage.nodes[bool(nest) :]
        if any(node.blocks or own_cost(node) >= EXPENSIVE for node in nodes) or (nest and stage.nodes[1:]):
            raise NotTileable("a statement has an inner loop or a costly function, which overlaps would repeat")
        accesses = [node for node in nodes if node.kind in ACCESSES and node.inputs[0] in self.arrays]
        if len(accesses) != len(stage.accesses):
            raise NotTileable("a statement works on elements that are not near each other")
        cell, spans, unmatched = list[Value](), list[tuple[Value, Value] | None](), list(nest)
        for axis in self.axes:
            index = stage.accesses[0].indices[axis]
            assert index is not None
            loop = next((each for each in unmatched if self.step.offset(index, each.item) is not None), None)
            unmatched = [each for each in unmatched if each is not loop]
            cell.append(loop.item if loop else index)
            spans.append((loop.start, loop.stop) if loop else None)
        bounds = (bound for index, span in zip(cell, spans) for bound in span or [index])
        if unmatched or not all(each.is_independent for each in nest) or any(map(self.loop.defines, bounds)):
            raise NotTileable("a statement does not work on the same elements in each step")
        return Statement(nodes, cell, spans, {each.node: self._offsets(each, cell) for each in stage.accesses})

    def _offsets(self, access: Access, cell: Indices) -> tuple[int, ...]:
        offsets = [self.step.offset(access.indices[axis], index) for axis, index in zip(self.axes, cell)]
        if None in offsets:
            raise NotTileable("a statement works on elements that are not near each other")
        return tuple(offset or 0 for offset in offsets)

    def _sort_the_rest(self) -> None:
        """Each block will do the arithmetic again. That on floats must stay on the CPU, which has Python's own bits."""
        staged = {node for stage in self.step.stages for node in stage.nodes}
        rest = [node for node in self.loop.body if node not in staged]
        self.arithmetic = [node for node in rest if is_pure(node) and all(map(_is_integer, node.inputs))]
        guards = [node for node in rest if node.kind == "prim::Guard" and node.inputs[0].node.kind == "prim::IsCurrent"]
        self.opening = [node for guard in guards for node in (*(value.node for value in guard.inputs), guard)]
        """The test, before a step, that no global has changed."""
        self.closing = [node for node in rest if node.kind == "prim::Publish"]
        made = {array for array in self.arrays if array not in self.state}
        known = {*self.arithmetic, *self.opening, *self.closing, *(array.node for array in made)}
        if any(node not in known and node.kind != "prim::Checkpoint" for node in rest):
            raise NotTileable("a step does more than update arrays")
        if any(not made.isdisjoint(node.inputs) for node in (*self.opening, *self.closing)):
            raise NotTileable("a step leaves a new array in a variable")

    def _most_steps(self) -> tuple[int, list[tuple[int, int]]]:
        """Also gives, for each axis, how many cells at each end of a window are stale after those steps."""
        stale = {array: [(0, 0)] * len(self.axes) for array in self.arrays}
        found = 0, stale[self.state[0]]
        for steps in range(1, MOST_STEPS + 1):
            for statement in self.statements:
                _spread_staleness(statement, stale)
            margins = [_widest([stale[array][axis] for array in self.state]) for axis in range(len(self.axes))]
            if any(side - sum(margin) < LEAST_CORE * side for side, margin in zip(self.window, margins)):
                break
            found = steps, margins
        if found[0] < 2:
            raise NotTileable("a step reaches too many elements away")
        return found


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, Scalar) and value.type.dtype.kind != "f"


def _widest(margins: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return max(low for low, _ in margins), max(high for _, high in margins)


def _spread_staleness(statement: Statement, stale: dict[Value, list[tuple[int, int]]]) -> None:
    """A cell goes wrong if one of its accesses is outside the window, or if it loads a stale element."""
    for axis in range(len(statement.cell)):
        wrong = statement.reach(axis)
        for access, offsets in statement.offsets.items():
            own, offset = stale[access.inputs[0]], offsets[axis]
            if access.kind == "array::load":
                wrong = _widest([wrong, (own[axis][0] - offset, own[axis][1] + offset)])
            else:
                own[axis] = _widest([own[axis], (wrong[0] + offset, wrong[1] - offset)])
