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
from nbcompiler.ir.control import Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.loops.explicit_buffers import allocate_ahead, obstacle_to_allocating_ahead
from nbcompiler.passes.loops.stages import NotTileable, Stage, TimeStep
from nbcompiler.passes.loops.tile_sizes import tile_sizes
from nbcompiler.passes.loops.transforms import set_span

FAR = 10**18
"""Beyond any row."""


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
    if loop.checkpoint is None or not loop.runs_to_end or "batched" in loop.node.attrs:
        return False
    if any(each.is_parallel for each in (loop, *enclosing_loops(loop.node))):
        return False
    inner = (Loop(node) for node in loop.body if node.kind == "prim::Loop")
    has_rows = any(each.is_parallel and not is_short(each) for each in inner)
    return has_rows and not any("schedule" in node.attrs for node in loop.body.walk())


def _check(loop: Loop) -> None:
    """Raises `NotTileable` before anything has been changed."""
    TimeStep(loop, Aliases())
    if obstacle := obstacle_to_allocating_ahead(loop):
        raise NotTileable(obstacle)
    if any(node.kind == "prim::Guard" for node in loop.body) and not _start_of_step(loop):
        raise NotTileable("a step has a check that could not be made ahead")


def _start_of_step(loop: Loop) -> Node | None:
    """The checkpoint from which Python would take the whole step: nothing has been made or written before it."""
    for node in loop.body:
        if node.kind == "prim::Checkpoint":
            return node
        if node.blocks or node.kind in ("array::empty", "array::store", "prim::Publish"):
            return None
    return None


def _name(**values: Value) -> None:
    for name, value in values.items():
        value.suggest_name(name)


class _Chunk(NamedTuple):
    """Rows, as they are in a tile's first step. In each later one the first two lag, and the last two advance."""

    start: Value
    stop: Value
    floor: Value
    """A band has no row below this."""
    ceiling: Value
    """A wedge has no row from this on."""


class _Tiler:
    def __init__(self, step: TimeStep) -> None:
        self.step, self.loop, self.b = step, step.loop, Builder(step.loop.node)
        self.staged = {node: stage for stage in step.stages for node in stage.nodes}
        b, spans = self.b, [self.span_of(stage) for stage in step.stages]
        self.first = reduce(partial(b.op, "min"), (start for start, _ in spans))
        self.last = reduce(partial(b.op, "max"), (stop for _, stop in spans))
        self.sizes = tile_sizes(b, step, b.sub(self.last, self.first))

    def span_of(self, stage: Stage) -> tuple[Value, Value]:
        return (rows.start, rows.stop) if (rows := stage.rows) else (stage.row, self.b.add(stage.row, 1))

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
        reach = b.add(b.mul(b.sub(count, 1), self.step.slope), self.step.margin)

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
        b.counted_loop(0, 2 if self.step.slope + self.step.margin else 1, [], launch, schedule="bands, then wedges")
        if not state and not any(node.kind == "prim::Publish" for node in self.loop.body):
            return []
        return self.steps(first, count, state, self.publish, "variables")

    def check_ahead(self, first: Value, count: Value, state: Sequence[Value]) -> None:
        """A check that would fail in any step of the tile leaves the whole tile to Python."""
        start = _start_of_step(self.loop)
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
