"""Where a mask is true, and work on `x[mask]` that needs no list of those places.

`y[m] = f(x[m])` is `y = where(m, f(x), y)`, and `f(x[m]).sum()` is `where(m, f(x), 0).sum()`. Scalar ops cannot trap,
so it does no harm to compute `f` where the mask is false. Nothing then reads the compacted arrays, and they go as dead
code. The tracer forgets what it knows of masks at each write, so every array still holds what was picked from it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nbcompiler.analysis.costs import block_cost
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import without_symbols
from nbcompiler.ir.types import I64
from nbcompiler.library.numerics import gpu_scans
from nbcompiler.library.numpy import broadcast
from nbcompiler.library.numpy.arguments import rank
from nbcompiler.library.numpy.broadcast import Axis, pointwise
from nbcompiler.library.numpy.element_math import truth
from nbcompiler.library.tracing.tracer import Tracer
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Indices, is_pure, is_small

MOST_SPARE_WORK = 200
"""For each element. Beyond this a sparse mask would be quicker compacted."""
ELEMENTS_IN_A_STRIP = 1 << 14


def true_positions(b: Tracer, mask: Value) -> list[Value]:
    """For each axis, the indices of the elements that are not zero, in C order. They are columns of one table."""
    sizes = b.shape(mask)
    table, count = _scan_on_gpu(b, mask) if b.device == "cuda" else _scan_in_strips(b, mask)
    return [broadcast.view(b, table, [Axis(count, 0)], [b.index(0), b.index(axis)]) for axis in range(len(sizes))]


def _is_true(b: Tracer, mask: Value, at: Indices) -> Value:
    return b.cast(truth(b, b.load(mask, at)), I64.dtype)


def _new_table(b: Tracer, mask: Value, count: Value) -> Value:
    return b.empty([b.add(count, 1), b.index(rank(mask))], I64.dtype)  # one spare row, so that no branch is needed


def _scan_on_gpu(b: Tracer, mask: Value) -> tuple[Value, Value]:
    table = _new_table(b, mask, count := b.reduce("add", b.shape(mask), partial(_is_true, b, mask)))
    gpu_scans.list_positions(b, pointwise(b, lambda item: truth(b, item), mask), table)
    return table, count


def _scan_in_strips(b: Tracer, mask: Value) -> tuple[Value, Value]:
    """Each strip of rows is counted first. It then knows its part of the table, and threads can share the strips."""
    length, *inner = sizes = b.shape(mask)
    rows = b.op("max", b.op("floordiv", ELEMENTS_IN_A_STRIP, b.op("max", b.product(inner), 1)), 1)
    strips = b.count_strips(0, length, rows)

    def count_strip(at: Indices) -> Value:
        first, own = b.strip(0, length, rows, at[0])
        return b.reduce("add", [own, *inner], lambda k: _is_true(b, mask, [b.add(first, k[0]), *k[1:]]))

    def add_up(number: Value, so_far: Value) -> list[Value]:
        b.store(starts, [number], so_far)
        return [b.add(so_far, b.load(counts, [number]))]

    def list_strip(number: Value) -> None:
        def scan(found: Value, at: Indices) -> Value:
            if len(at) < len(sizes):
                start, stop = (0, sizes[len(at)]) if at else (first, b.add(first, own))
                return b.fold_over(start, stop, [found], lambda i, so_far: [scan(so_far, [*at, i])])[0]
            row = b.select(b.op("lt", found, end), found, count)
            for axis, index in enumerate(at):
                b.store(table, [row, b.index(axis)], index)
            return b.add(found, _is_true(b, mask, at))

        first, own = b.strip(0, length, rows, number)
        end = b.add(start := b.load(starts, [number]), b.load(counts, [number]))
        scan(start, [])

    counts, starts = b.map([strips], count_strip), b.empty([strips], I64.dtype)
    (count,) = b.fold_over(0, strips, [b.index(0)], add_up)
    table = _new_table(b, mask, count)
    b.for_each(0, strips, list_strip)
    return table, count


def is_same_mask(b: Tracer, first: Value, second: Value) -> bool:
    """Whether two masks are one, or come from one expression with no write since, as in `x[x > 0] = f(x[x > 0])`."""
    paired: dict[Value, Value] = {}

    def is_same(one: Value, other: Value) -> bool:
        left, right = one.node, other.node
        if one is other or paired.get(one) is other:
            return True
        if min(left.id, right.id) < b.unwritten_since or (left.kind, left.attrs) != (right.kind, right.attrs):
            return False
        if not (is_pure(left) or left.kind in ("array::map", "array::reduce", "array::load")):
            return False
        operands = [*zip(left.inputs, right.inputs)]
        for own, others in zip(left.blocks, right.blocks):
            paired.update(zip(own.params, others.params))
            operands += zip(own.results, others.results)
        if without_symbols(one.type) == without_symbols(other.type) and len(left.inputs) == len(right.inputs):
            paired.update({one: other} if all(is_same(*pair) for pair in operands) else {})
        return paired.get(one) is other

    return is_same(first, second)


def picked_by(b: Tracer, mask: Value) -> list[Value]:
    """As `true_positions`, for indexing. All the subscripts of a statement share one table."""
    mask = next((known for known in b.positions if is_same_mask(b, known, mask)), mask)
    if mask not in b.positions or not b.positions[mask][0].is_visible_at(b.anchor):
        b.positions[mask] = true_positions(b, mask)
    return b.positions[mask]


class Spread(NamedTuple):
    """A compacted vector, as what it would hold for each place of its mask."""

    mask: Value
    element: Callable[[Indices], Value]


def spread_out(b: Tracer, vector: Value) -> Spread | None:
    """If a vector was computed item by item from arrays that one mask has picked from, and cheaply."""
    steps, pending, masks, work = dict[Value, None](), [vector], set[Value](), 0.0
    while pending:
        if (array := pending.pop()) in b.picked and rank(array) == 1:
            masks.add(b.picked[array][1])
        elif array not in steps:
            if (sources := _sources(b, array)) is None or (
                work := work + 1 + block_cost(array.node.blocks[0])
            ) > MOST_SPARE_WORK:
                return None
            steps[array] = None
            pending += sources

    def element(at: Indices) -> Value:
        items: dict[Value, Value] = {}

        def item_of(array: Value) -> Value:
            if array not in items:
                items[array] = picked(*b.picked[array]) if array in b.picked else computed(array)
            return items[array]

        def picked(whole: Value, mask: Value) -> Value:
            """Where the mask is false, a value that makes no arithmetic signal an error stands in for the element."""
            item = b.load(whole, at)
            harmless = math.nan if dtype_of(item).kind in "fc" else 1
            return b.select(b.load(mask, at), item, harmless) if steps else item

        def computed(array: Value) -> Value:
            (body,), renaming = array.node.blocks, dict[Value, Value]()
            for node in body:
                if body.params[0] in node.inputs:
                    renaming[node.output] = item_of(node.inputs[0])
                else:
                    b.clone(node, renaming)
            return b.renamed(body.results, renaming)[0]

        return item_of(vector)

    mask = min(masks, key=lambda each: each.id, default=None)
    return Spread(mask, element) if mask and all(is_same_mask(b, mask, each) for each in masks) else None


def picked_rows(b: Tracer, rows: Value, absent: Value) -> tuple[Value, Callable[[Indices], Value]] | None:
    """For some short rows that a mask has picked: how many it chose from, and the elements of all of those.

    A row that was left out gives `absent`. It loads the first row instead of its own, which is then never fetched.
    """
    whole, mask = b.picked.get(rows, (rows, rows))
    if whole is rows or rank(mask) != 1 or rank(whole) == 1 or not is_small(b.shape(whole)[1:]):
        return None

    def element(at: Indices) -> Value:
        is_picked = b.load(mask, at[:1])
        return b.select(is_picked, b.load(whole, [b.select(is_picked, at[0], 0), *at[1:]]), absent)

    return b.shape(mask)[0], element


def _sources(b: Tracer, vector: Value) -> list[Value] | None:
    """The vectors that a map reads, if it takes each whole, item by item, and does nothing else but arithmetic."""
    if vector.node.kind != "array::map" or rank(vector) != 1:
        return None
    (body,) = vector.node.blocks
    loads = [node for node in body if node.kind == "array::load" and node.inputs[1:] == body.params]
    is_plain = all(node in loads or is_pure(node) for node in body) and len(body.params[0].uses) == len(loads)
    sources = [load.inputs[0] for load in loads]
    return sources if is_plain and sources and all(b.shape(x) == vector.node.inputs for x in sources) else None
