"""Writes the arithmetic that fits the tiles of a time loop to the grid, the caches and the threads."""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

from nbcompiler.analysis.bottlenecks import Stride, computed_from, stride_of
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Value
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.build.simplify import Operand
from nbcompiler.passes.loops.machine import machine
from nbcompiler.passes.loops.stages import TimeStep
from nbcompiler.passes.loops.work import work_of

MOST_STEPS, STEPS_BEYOND_L2 = 256, 8
"""In a tile. Rows too long to share the second cache still gain from the third."""
MOST_BANDS_FOR_A_THREAD = 4
COLUMN_BYTES = 512
"""What one element of a column counts for. It takes a line of the cache, and often the same set as the others."""


class TileSizes(NamedTuple):
    bands: Value
    band: Value
    """In rows, as is a chunk."""
    chunk: Value
    steps: Value


def tile_sizes(b: Builder, step: TimeStep, rows: Value) -> TileSizes:
    over, cache = partial(_at_least_one, b), machine()
    rows, row = b.op("max", rows, 1), b.op("max", _bytes_in_a_row(b, step), 1)
    chunk, steps = over(cache.l1 // 2, row), b.index(MOST_STEPS)
    if lag := step.high.slope:  # each step in flight keeps that many rows in use
        in_l2, in_l3 = (over(over(size // 2, row), lag) for size in (cache.l2, cache.l3 // cache.threads))
        steps = b.op("min", b.op("max", in_l2, b.op("min", in_l3, STEPS_BEYOND_L2)), steps)

    # A wedge must fit between its neighbours, and is at most half a band so that the second launch is short. Threads
    # that share the lines of an array need long runs of them, or each would fetch the others' too.
    thinnest = max(2 * (step.margin + step.slope), cache.l1 // 32 if _runs_along_memory(step) else 1)
    bands = b.op("min", over(work_of(b, step.loop.body), cache.least_work), over(rows, thinnest))
    roomy = over(over(rows, 4 * cache.threads), b.add(b.mul(steps, step.slope), b.add(chunk, step.margin)))
    each = b.op("min", roomy, MOST_BANDS_FOR_A_THREAD if cache.threads > 1 else 1)
    bands = b.op("min", bands, b.mul(each, cache.threads))
    band = b.ceil_div(rows, bands)
    if step.slope:
        fitting = over(b.sub(over(band, 2), step.margin), step.slope)
        steps = b.select(b.op("lt", 1, bands), b.op("min", steps, fitting), steps)
    return TileSizes(bands, band, chunk, steps)


def _at_least_one(b: Builder, total: Operand, each: Operand) -> Value:
    return b.op("max", b.op("floordiv", total, each), 1)


def _runs_along_memory(step: TimeStep) -> bool:
    """Whether the rows are single elements that lie side by side."""
    return any(array_type(array).long_axes[-1:] == [axis] for array, axis in step.axes.items())


def _bytes_in_a_row(b: Builder, step: TimeStep) -> Value:
    """What a step touches of all the arrays together. An axis that a loop inside a row runs along counts whole."""
    widths = dict[Value, Value]()
    initial = {carried.param: carried.initial for carried in step.loop.carried}
    for rows in filter(None, (stage.rows for stage in step.stages)):
        counters = [Loop(node).item for node in rows.body.walk() if node.kind == "prim::Loop"]
        along, across = computed_from(counters, rows.body), computed_from([rows.item], rows.body)
        for access in accesses_in(rows.body):
            array = initial.get(access.array, access.array)
            if not step.loop.defines(array) and not across.isdisjoint(access.indices):
                whole = [size for size, index in zip(b.shape(array), access.indices) if index in along]
                is_column = stride_of(access, rows, along | across) == Stride.JUMP and not whole
                width = b.mul(b.product(whole), COLUMN_BYTES if is_column else dtype_of(array).itemsize)
                widths[array] = b.op("max", widths.get(array, width), width)
    return reduce(b.add, widths.values(), b.index(0))
