"""Take several time steps of a stencil in shared memory, so that they cost one pass over the grid and one launch.

This is *time tiling, with overlapped tiles*. A block of threads loads a *window* of each array that changes, and takes
the steps there. What lies near the window's edge goes stale, a little further in with each step, so only its *core* is
stored, and neighbouring windows overlap. Each element of a core gets the operands that it always had. Cores go to a
spare array, since other blocks are still loading, and the next launch brings them back.

    for step in steps:                    for each tile of steps, from u to spare and then from spare to u:
        for i, j: t[i, j] = ...     ->        for each window, in a block of its own:
        for i, j: u[i, j] = t[i, j]               load it; for step in tile: each statement, there; store its core
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder, Indices
from nbcompiler.passes.cuda.nests import BLOCK, TEAMS, may_be_in_kernel
from nbcompiler.passes.cuda.stencils import Statement, Stencil
from nbcompiler.passes.guards.version_loops import add_version
from nbcompiler.passes.loops.stages import NotTileable


def tile_steps_in_blocks(graph: Graph) -> None:
    for loop in [loop for loop in map(Loop, graph.find("prim::Loop")) if _may_be_a_time_loop(loop)]:
        try:
            stencil = Stencil(loop)
        except NotTileable as reason:
            loop.node.remark(f"its steps are not tiled: {reason}")
        else:
            _Tiler(stencil).write()


def _may_be_a_time_loop(loop: Loop) -> bool:
    """A loop whose own counter picks a row is more likely one that threads may share."""
    if loop.checkpoint is None or not loop.runs_to_end or may_be_in_kernel(loop.node):
        return False
    moving = computed_from([loop.item], loop.body)
    has_rows = any(node.kind == "prim::Loop" and Loop(node).is_independent for node in loop.body)
    return has_rows and all(moving.isdisjoint(each.indices) for each in accesses_in(loop.body) if each.is_write)


class _Tiler:
    def __init__(self, stencil: Stencil) -> None:
        self.stencil, self.loop, self.b = stencil, stencil.loop, Builder(stencil.loop.node)
        self.strides = [math.prod(stencil.window[axis + 1 :]) for axis in range(len(stencil.window))]
        self.cores = [side - sum(margin) for side, margin in zip(stencil.window, stencil.margins)]
        each = [self.sizes_of(array) for array in stencil.state]
        self.grid = [reduce(lambda x, y: self.b.op("max", x, y), sizes) for sizes in zip(*each)]
        self.counts = [self.b.count_strips(0, size, core) for size, core in zip(self.grid, self.cores)]

    def sizes_of(self, array: Value) -> list[Value]:
        return [self.b.shape(array)[axis] for axis in self.stencil.axes]

    def pays(self) -> Value:
        """Whether there are several steps, rows that fill a window, and a statement that covers most of the grid."""
        b, stencil = self.b, self.stencil
        areas = (
            b.product([b.op("max", b.sub(span[1], span[0]), 0) for span in each.spans if span])
            for each in stencil.statements
        )
        most = reduce(lambda x, y: b.op("max", x, y), areas)
        return b.all(
            b.op("lt", b.add(self.loop.start, 1), self.loop.stop),
            b.op("le", stencil.window[-1] // 2, self.grid[-1]),
            b.op("le", b.product(self.grid), b.mul(most, 2)),
            *(b.op("lt", 0, size) for array in stencil.state for size in self.sizes_of(array)),
        )

    def write(self) -> None:
        b, loop, state = self.b, self.loop, self.stencil.state
        if (pays := self.pays()).is_constant and not pays.constant:
            return
        add_version(loop.node, pays)
        spares = [b.empty(b.shape(array), dtype_of(array), self.stencil.axes) for array in state]
        for spare in spares:
            spare.suggest_name("spare")

        def there_and_back(number: Value) -> list[Value]:
            first, count = b.strip(loop.start, loop.stop, 2 * self.stencil.steps, number)
            self.keep_books(first, self.stencil.opening)
            half = b.ceil_div(count, 2)
            launches = Loop(b.open_loop(0, 2, b.flag(True), [*state, *spares], role="fold"))
            turn, *arrays = launches.body.params
            for param, final, array in zip(arrays, launches.node.outputs, state * 2, strict=True):
                param.type = final.type = array.type  # a spare array has no gaps, but changes places with one that may
            sources, targets = arrays[: len(state)], arrays[len(state) :]
            with b.before(launches.body.end):
                own_first, own_count = b.strip(first, b.add(first, count), half, turn)
                self.kernel(lambda corner: self.in_a_block(corner, own_first, own_count, sources, targets))
            launches.body.end.set_inputs([b.flag(True), *targets, *sources])
            self.keep_books(b.sub(b.add(first, count), 1), self.stencil.closing)
            return []

        trips = b.count_strips(loop.start, loop.stop, 2 * self.stencil.steps)
        tiles = b.counted_loop(0, trips, [], there_and_back, schedule="tiles of steps")
        tiles.node.remark(f"its steps are tiled: a block takes {self.stencil.steps} at a time in shared memory")
        loop.node.destroy()

    def keep_books(self, step: Value, nodes: Sequence[Node]) -> Renaming:
        """Write one step's arithmetic, and then some of its other nodes."""
        renaming = {self.loop.item: step}
        for node in (*self.stencil.arithmetic, *nodes):
            self.b.clone(node, renaming)
        return renaming

    def kernel(self, window: Callable[[Indices], None], corner: Indices = ()) -> None:
        b, axis = self.b, len(corner)
        if axis == len(self.grid):
            return window(corner)

        def iteration(number: Value) -> None:
            self.kernel(window, [*corner, b.sub(b.mul(number, self.cores[axis]), self.stencil.margins[axis][0])])

        b.for_each(0, self.counts[axis], iteration).attrs["across"] = TEAMS
        return None

    def in_a_block(self, corner: Indices, first: Value, count: Value, sources: Indices, targets: Indices) -> None:
        b, stencil, cells = self.b, self.stencil, self.b.index(math.prod(self.stencil.window))
        windows = {array: b.empty([cells], dtype_of(array), storage="shared") for array in stencil.arrays}
        for array, window in windows.items():
            window.suggest_name(f"{array.hint or 'new'}_window")
        for array, source in zip(stencil.state, sources):
            self.load(source, self.sizes_of(array), windows[array], corner)

        def step(number: Value) -> list[Value]:
            renaming = self.keep_books(b.add(first, number), [])
            for statement in stencil.statements:
                self.run(statement, windows, corner, renaming)
            return []

        b.fold_over(0, count, [], step)
        for array, target in zip(stencil.state, targets):
            self.store_core(windows[array], self.sizes_of(array), target, corner)

    def in_order(self, at: Indices) -> list[Value]:
        """An array's own indices, from those along the window's axes."""
        return [at[self.stencil.axes.index(axis)] for axis in range(len(at))]

    def place_of(self, cell: Value) -> list[Value]:
        b, sides = self.b, self.stencil.window
        return [b.op("mod", b.op("floordiv", cell, stride), side) for stride, side in zip(self.strides, sides)]

    def for_cells(self, box: Sequence[tuple[Value, Value]], write: Callable[[Value, Indices], None]) -> None:
        """Share a box of the window among the block's threads. `write` takes a cell's number, and its place."""
        b, (start, stop), stride = self.b, box[0], self.strides[0]

        def iteration(cell: Value) -> None:
            place = [cell] if stride == 1 else self.place_of(cell)
            tests = [b.all(b.op("le", low, k), b.op("lt", k, high)) for k, (low, high) in zip(place[1:], box[1:])]
            with b.before(b.branch(b.all(*tests)).blocks[0].end if tests else b.anchor):
                write(cell, place)

        b.for_each(b.mul(start, stride), b.mul(stop, stride), iteration).attrs["across"] = BLOCK

    def load(self, source: Value, sizes: Indices, window: Value, corner: Indices) -> None:
        """A cell outside the array gets the nearest element, so that a thread's loads need no branch between them."""
        b = self.b

        def iteration(cell: Value) -> None:
            at = map(b.add, corner, self.place_of(cell))
            nearest = [b.op("min", b.op("max", index, 0), b.sub(size, 1)) for index, size in zip(at, sizes)]
            b.store(window, [cell], b.load(source, self.in_order(nearest)))

        b.for_each(0, b.shape(window)[0], iteration).attrs["across"] = BLOCK

    def store_core(self, window: Value, sizes: Indices, target: Value, corner: Indices) -> None:
        b, box = self.b, []
        for (low, _), core, size, first in zip(self.stencil.margins, self.cores, sizes, corner):
            box.append((b.index(low), b.op("min", b.sub(size, first), low + core)))

        def write(cell: Value, place: Indices) -> None:
            b.store(target, self.in_order([*map(b.add, corner, place)]), b.load(window, [cell]))

        self.for_cells(box, write)

    def run(self, statement: Statement, windows: dict[Value, Value], corner: Indices, outer: Renaming) -> None:
        """A statement, on those of its cells whose accesses are all in the window."""
        b, box = self.b, []
        for axis, (index, span, side) in enumerate(zip(statement.cell, statement.spans, self.stencil.window)):
            (start, stop), (below, above) = span or (index, b.add(index, 1)), statement.reach(axis)
            start, stop = b.sub(start, corner[axis]), b.sub(stop, corner[axis])
            box.append((b.op("max", start, below), b.op("min", stop, side - above)))

        def write(cell: Value, place: Indices) -> None:
            counters = zip(statement.cell, statement.spans, map(b.add, corner, place))
            renaming = outer | {index: own for index, span, own in counters if span}
            for node in statement.nodes:
                if offsets := statement.offsets.get(node):
                    at = b.add(cell, sum(offset * stride for offset, stride in zip(offsets, self.strides)))
                    own = [windows[node.inputs[0]], *b.renamed(node.inputs[1:2] if not node.outputs else [], renaming)]
                    b.clone(node, renaming).set_inputs([*own, at])
                else:
                    b.clone(node, renaming)

        self.for_cells(box, write)
