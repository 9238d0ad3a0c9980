"""Take several time steps in one pass over a grid, so that rows stay in cache and threads seldom wait for each other.

This is *time tiling*. The rows are cut into *bands*, one or more for each thread. A band takes its steps by itself, but
each step keeps a little further from the band's edges, since the rows beyond are not yet up to date. A second launch
fills in the wedges between bands. Within a band the steps follow each other down the rows, a chunk at a time. No
element is computed twice, and each gets the operands that it always had.

    step 3      ___       ___             for each tile of steps:
    step 2    _/   \\_ w _/   \\_              for bands, and then wedges, on threads:
    step 1  _/ band  \\_/  band \\_                for each chunk of rows:
            rows ->                                  for step in tile: each stage on its rows
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.bottlenecks import Stride, computed_from, stride_of
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.ir.control import Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.loops.explicit_buffers import allocate_ahead, obstacle_to_allocating_ahead
from nbcompiler.passes.loops.machine import machine
from nbcompiler.passes.loops.stages import NotTileable, Stage, TimeStep
from nbcompiler.passes.loops.transforms import set_span
from nbcompiler.passes.loops.work import work_of

MOST_STEPS, STEPS_BEYOND_L2 = 256, 8
"""In a tile. Rows too long to share the second cache still gain from the third."""
MOST_BANDS_FOR_A_THREAD = 4
COLUMN_BYTES = 512
"""What one element of a column counts for. It takes a line of the cache, and often the same set as the others."""
FAR = 10**18


def tile_time_steps(graph: Graph) -> None:
    for loop in map(Loop, reversed(graph.find("prim::Loop"))):
        if _may_be_a_time_loop(loop):
            try:
                _check(loop)
            except NotTileable as reason:
                if any(node.kind == "prim::Loop" and has_loop(node.blocks[0]) for node in loop.body):
                    loop.node.remark(f"its steps are not tiled: {reason}")
            else:
                allocate_ahead(loop)
                _Tiler(TimeStep(loop, Aliases())).write()


def _may_be_a_time_loop(loop: Loop) -> bool:
    if (
        loop.checkpoint is None
        or not loop.runs_to_end
        or any(each.is_parallel for each in (loop, *enclosing_loops(loop.node)))
    ):
        return False
    has_rows = any(
        node.kind == "prim::Loop" and Loop(node).is_parallel and not is_short(Loop(node)) for node in loop.body
    )
    return (
        has_rows and "batched" not in loop.node.attrs and not any("schedule" in node.attrs for node in loop.body.walk())
    )


def _check(loop: Loop) -> None:
    step = TimeStep(loop, Aliases())
    if obstacle := obstacle_to_allocating_ahead(loop):
        raise NotTileable(obstacle)
    if any(node.kind == "prim::Guard" for node in loop.body) and not _start_of_step(step):
        raise NotTileable("a step has a check that could not be made ahead")


def _start_of_step(step: TimeStep) -> Node | None:
    """The checkpoint from which Python would take the whole step."""
    for node in step.loop.body:
        if node.kind == "prim::Checkpoint":
            return (
                node
                if not any(value.node.kind == "array::empty" and step.loop.defines(value) for value in node.inputs)
                else None
            )
        if node.blocks or node.kind in ("array::store", "prim::Publish"):
            return None
    return None


def _name(**values: Value) -> None:
    for name, value in values.items():
        value.suggest_name(name)


class _Sizes(NamedTuple):
    bands: Value
    band: Value
    """In rows, as is a chunk."""
    chunk: Value
    steps: Value


class _Chunk(NamedTuple):
    """The rows from `start` to `stop`, which lag. The lower edge of their tile moves up from `floor`, as do wedges'
    upper edges from `ceiling`."""

    start: Value
    stop: Value
    floor: Value
    ceiling: Value


class _Tiler:
    def __init__(self, step: TimeStep) -> None:
        self.step, self.loop, self.b = step, step.loop, Builder(step.loop.node)
        self.staged = {node: stage for stage in step.stages for node in stage.nodes}
        b, spans = self.b, [self.span_of(stage) for stage in step.stages]
        self.first = reduce(partial(b.op, "min"), (start for start, _ in spans))
        self.last = reduce(partial(b.op, "max"), (stop for _, stop in spans))
        self.slope, self.margin = step.low.slope + step.high.slope, step.low.most + step.high.most
        self.sizes = self.choose_sizes()

    def span_of(self, stage: Stage) -> tuple[Value, Value]:
        return (rows.start, rows.stop) if (rows := stage.rows) else (stage.row, self.b.add(stage.row, 1))

    def choose_sizes(self) -> _Sizes:
        b, cache, threads = self.b, machine(), machine().threads
        rows, row = b.op("max", b.sub(self.last, self.first), 1), b.op("max", self.bytes_in_a_row(), 1)

        def over(total: Value | int, each: Value | int, least: int = 1) -> Value:
            return b.op("max", b.op("floordiv", total, each), least)

        chunk = over(cache.l1 // 2, row)
        lag = max(self.step.high.slope, 1)
        in_l2, in_l3 = (over(over(size // 2, row), lag) for size in (cache.l2, cache.l3 // threads))
        steps = b.op("min", b.op("max", in_l2, b.op("min", in_l3, STEPS_BEYOND_L2)), MOST_STEPS)
        steps = steps if self.step.high.slope else b.index(MOST_STEPS)
        # A wedge must fit between its neighbours, and is at most half a band so that the second launch is short.
        # Threads that share the lines of an array need long runs of them, or each would fetch the others' too.
        thinnest = max(2 * (self.margin + self.slope), cache.l1 // 32 if self.runs_along_memory() else 1)
        bands = b.op("min", over(work_of(b, self.loop.body), cache.least_work), over(rows, thinnest))
        roomy = over(over(rows, 4 * threads), b.add(b.mul(steps, self.slope), b.add(chunk, self.margin)))
        bands = b.op("min", bands, b.mul(b.op("min", roomy, MOST_BANDS_FOR_A_THREAD if threads > 1 else 1), threads))
        band = b.ceil_div(rows, bands)
        fitting = over(b.sub(over(band, 2), self.margin), max(self.slope, 1))
        if self.slope:
            steps = b.select(b.op("lt", 1, bands), b.op("min", steps, fitting), steps)
        return _Sizes(bands, band, chunk, steps)

    def runs_along_memory(self) -> bool:
        """Whether the rows are single elements that lie side by side."""
        return any(array_type(array).long_axes[-1:] == [axis] for array, axis in self.step.axes.items())

    def bytes_in_a_row(self) -> Value:
        """What a step touches of all the arrays together. An axis that a loop inside a row runs along counts whole."""
        b, widths = self.b, dict[Value, Value]()
        initial = {carried.param: carried.initial for carried in self.loop.carried}
        for rows in filter(None, (stage.rows for stage in self.step.stages)):
            counters = [Loop(node).item for node in rows.body.walk() if node.kind == "prim::Loop"]
            along, across = computed_from(counters, rows.body), computed_from([rows.item], rows.body)
            for access in accesses_in(rows.body):
                array = initial.get(access.array, access.array)
                if not self.loop.defines(array) and not across.isdisjoint(access.indices):
                    whole = [size for size, index in zip(b.shape(array), access.indices) if index in along]
                    is_column = stride_of(access, rows, along | across) == Stride.JUMP and not whole
                    width = b.mul(b.product(whole), COLUMN_BYTES if is_column else dtype_of(array).itemsize)
                    widths[array] = b.op("max", widths.get(array, width), width)
        return reduce(b.add, widths.values(), b.index(0))

    def write(self) -> None:
        b, loop = self.b, self.loop
        for span in (node for node in loop.body.walk() if node.kind == "prim::Span"):
            span.set_inputs(span.inputs[:2])  # no stage has a check, so none needs a checkpoint
        count = b.count_strips(loop.start, loop.stop, self.sizes.steps)
        tiles = self.carrying(0, count, loop.node.inputs[2:], self.tile, "tiles of steps")
        tiles.node.remark("its steps are tiled: a band of rows takes several before the next band does")
        loop.node.replace_with(tiles.node.outputs)

    def carrying(
        self,
        start: Value | int,
        stop: Value,
        state: Sequence[Value],
        iteration: Callable[..., Sequence[Value]],
        schedule: str,
    ) -> Loop:
        """A loop with the time loop's variables. Their first values may be of narrower layouts than the later ones."""
        loop = Loop(self.b.open_loop(start, stop, self.b.flag(True), state, schedule=schedule))
        for carried, param, final in zip(self.loop.carried, loop.body.params[1:], loop.node.outputs):
            param.type = final.type = carried.param.type
            param.suggest_name(carried.param.hint)
        with self.b.before(loop.body.end):
            loop.body.end.set_inputs([self.b.flag(True), *iteration(*loop.body.params)])
        return loop

    def steps(
        self,
        first: Value,
        count: Value,
        state: Sequence[Value],
        write: Callable[[Node, Renaming, Value], None],
        schedule: str,
    ) -> list[Value]:
        """A loop over a tile's steps that does the bookkeeping, and leaves each other node to `write`."""

        def iteration(number: Value, *now: Value) -> list[Value]:
            renaming = dict(zip(self.loop.body.params, [self.b.add(first, number), *now]))
            for node in self.loop.body:
                if node in self.staged or node.kind in ("prim::Guard", "prim::Publish", "prim::Checkpoint"):
                    write(node, renaming, number)
                elif node.kind != "prim::IsCurrent" or schedule == "checks":
                    self.b.clone(node, renaming)
            return self.b.renamed(self.loop.body.results[1:], renaming)

        return self.carrying(0, count, state, iteration, schedule).node.outputs

    def tile(self, number: Value, *state: Value) -> list[Value]:
        b, sizes = self.b, self.sizes
        first, count = b.strip(self.loop.start, self.loop.stop, sizes.steps, number)
        _name(in_tile=count)
        self.check_ahead(first, count, state)
        reach = b.add(b.mul(b.sub(count, 1), self.slope), self.margin)

        def band(is_wedge: Value, place: Value) -> list[Value]:
            low = b.add(self.first, b.mul(place, sizes.band))
            high, is_last = b.add(low, sizes.band), b.op("eq", b.add(place, 1), sizes.bands)
            start = b.select(is_wedge, high, low)
            stop = b.add(high, b.select(b.op("or", is_wedge, is_last), reach, 0))
            floor = b.select(b.op("or", is_wedge, b.op("eq", place, 0)), -FAR, low)
            ceiling = b.select(is_wedge, high, FAR)
            _name(is_wedge=is_wedge, edge=low, top=start, bottom=stop, floor=floor, ceiling=ceiling)

            def chunk(which: Value) -> list[Value]:
                top, rows = b.strip(start, stop, sizes.chunk, which)
                _name(upper=top, lower=b.add(top, rows))
                self.steps(
                    first, count, state, partial(self.stage, _Chunk(top, b.add(top, rows), floor, ceiling)), "steps"
                )
                return []

            most = b.op("min", b.count_strips(start, stop, sizes.chunk), most_chunks)
            b.counted_loop(0, most, [], chunk, schedule="chunks")
            return []

        def launch(phase: Value) -> list[Value]:
            is_wedge = b.op("eq", phase, 1)
            b.counted_loop(0, b.sub(sizes.bands, phase), [], partial(band, is_wedge), schedule="bands", parallel=True)
            return []

        most_chunks = b.ceil_div(b.add(sizes.band, reach), sizes.chunk)
        b.counted_loop(0, 2 if self.slope + self.margin else 1, [], launch, schedule="bands, then wedges")
        if not state and not any(node.kind == "prim::Publish" for node in self.loop.body):
            return []
        return self.steps(first, count, state, self.publish, "variables")

    def check_ahead(self, first: Value, count: Value, state: Sequence[Value]) -> None:
        """A check that would fail in any step of the tile leaves the whole tile to Python."""
        start = _start_of_step(self.step)
        if start is None or not any(node.kind == "prim::Guard" for node in self.loop.body):
            return
        at_start = dict(zip(self.loop.body.params, [first, *state]))
        for node in self.loop.body:
            if not start.is_before(node) and node.kind != "prim::Guard":
                self.b.clone(node, at_start)

        def check(node: Node, renaming: Renaming, _: Value) -> None:
            if node.kind == "prim::Guard":
                self.b.clone(node, renaming | {node.inputs[1]: at_start[start.output]})

        self.steps(first, count, state, check, "checks")

    def publish(self, node: Node, renaming: Renaming, _: Value) -> None:
        if node.kind == "prim::Publish":
            self.b.clone(node, renaming)

    def stage(self, chunk: _Chunk, node: Node, renaming: Renaming, number: Value) -> None:
        b, stage = self.b, self.staged.get(node)
        if stage is None or node is not stage.nodes[-1]:
            return
        b.credit(node)
        low, high = (b.add(b.mul(number, lags.slope), lags.of[stage]) for lags in (self.step.low, self.step.high))
        start, stop = self.span_of(stage)
        start = b.op("max", b.op("max", start, b.sub(chunk.start, high)), b.add(chunk.floor, low))
        stop = b.op("min", b.op("min", stop, b.sub(chunk.stop, high)), b.add(chunk.ceiling, low))
        _name(first=start, last=stop)
        if stage.rows:
            copy = Loop(b.clone(node, renaming))
            with b.before(copy.node):
                set_span(b, copy, start, b.add(start, b.op("min", b.sub(stop, start), self.sizes.chunk)))
        else:
            with b.before(b.branch(b.op("lt", start, stop)).blocks[0].end):
                for each in stage.nodes:
                    b.clone(each, renaming)
