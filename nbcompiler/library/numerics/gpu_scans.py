"""Forms for a GPU of the few ops that the CPU does in one ordered sweep: scans, compaction and scatters.

Each is a short series of loops with independent iterations, and gives what the ordered sweep gives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.arrays import array_type, dtype_of, may_regroup
from nbcompiler.ops.build.builder import Builder, Indices, fresh_type, replaced
from nbcompiler.ops.devices import ATOMIC

Combine = Callable[[Value, Value], Value]

CHUNKS = (16, 64, 64)
"""How many items one thread scans, at each level from the elements up. One thread scans what is left at the top."""


def _for_all(b: Builder, sizes: Indices, order: Sequence[int], iteration: Callable[[Indices], object]) -> None:
    """Even one element needs a loop, since only loops become kernels."""
    b.for_all(sizes, [axis for axis in order if sizes[axis].constant != 1] or order[:1], iteration)


def scan(b: Builder, combine: Combine, a: Value, along: int, op: str | None) -> Value:
    return _scan_chunks(b, combine, a, along, CHUNKS if op and may_regroup(op, dtype_of(a)) else ())


def _scan_chunks(b: Builder, combine: Combine, a: Value, along: int, chunks: Sequence[int]) -> Value:
    """Total each chunk, scan the totals, and then scan each chunk from the total of those before it."""
    type_, sizes = array_type(a), b.shape(a)
    chunk = b.index(chunks[0]) if chunks else sizes[along]
    counts = replaced(sizes, along, b.ceil_div(sizes[along], chunk) if chunks else b.index(1))

    def bounds(at: Indices) -> tuple[Value, Value]:
        first = b.mul(at[along], chunk)
        return first, b.op("min", b.add(first, chunk), sizes[along])

    def total(at: Indices) -> Value:
        first, stop = bounds(at)
        start = [b.load(a, replaced(at, along, first))]
        return b.fold_over(b.add(first, 1), stop, start, lambda i, x: [combine(x, b.load(a, replaced(at, along, i)))])[
            0
        ]

    totals = _scan_chunks(b, combine, b.map(counts, total, type_.order), along, chunks[1:]) if chunks else None
    result = b.empty(sizes, type_.dtype, type_.order)

    def scan_chunk(at: Indices) -> None:
        def step(i: Value, before: Value) -> list[Value]:
            item = b.load(a, place := replaced(at, along, i))
            b.store(result, place, running := b.select(b.op("eq", i, 0), item, combine(before, item)))
            return [running]

        previous = replaced(at, along, b.op("max", b.sub(at[along], 1), 0))
        b.fold_over(*bounds(at), [b.load(totals, previous) if totals else b.constant(0, type_.dtype)], step)

    _for_all(b, counts, type_.order, scan_chunk)
    return result


def list_positions(b: Builder, mask: Value, table: Value) -> None:
    """Fill a row of `table` with the indices of each true element. A running count says which row."""
    sizes = b.shape(mask)

    def reshaped(array: Value, shape: Indices) -> Value:
        return array if len(sizes) == 1 else b.pure("array::reshape", [array, *shape], fresh_type(shape, I64.dtype))

    ones = reshaped(b.map(sizes, lambda at: b.cast(b.load(mask, at), I64.dtype)), [b.product(sizes)])
    counts = reshaped(scan(b, b.add, ones, 0, "add"), sizes)

    def record(at: Indices) -> None:
        with b.before(b.branch(b.load(mask, at)).blocks[0].end):
            for axis, index in enumerate(at):
                b.store(table, [b.sub(b.load(counts, at), 1), b.index(axis)], index)

    _for_all(b, sizes, range(len(sizes)), record)


def is_atomic(op: str | None, array: Value, values: Value) -> bool:
    """Whether updates give the same result in any order, and the GPU has an instruction for them."""
    dtype = dtype_of(array)
    is_alike = dtype == dtype_of(values) or (op == "add" and dtype_of(values).kind in "iu")  # sums wrap
    return op in ATOMIC and is_alike and dtype.kind in "iu" and dtype.itemsize >= 4


def scatter(
    b: Builder, array: Value, locate: Callable[[Indices], Indices], values: Value, op: str | None, is_uniform: bool
) -> None:
    """Where an index is repeated the last value must win, so the writers first elect one for each element."""
    sizes = b.shape(values)

    def for_all(iteration: Callable[[Indices], object]) -> None:
        _for_all(b, sizes, range(len(sizes)), iteration)

    def update(target: Value, at: Indices, value: Value, op: str) -> None:
        base, place = b.resolve(target, locate(at))
        b.insert("array::update", [base, b.cast(value, dtype_of(base)), *place], by=op)

    def number(at: Indices) -> Value:
        position = b.index(0)
        for index, size in zip(at, sizes):
            position = b.add(b.mul(position, size), index)
        return position

    def write_if_last(at: Indices) -> None:
        with b.before(b.branch(b.op("eq", b.load(last, locate(at)), number(at))).blocks[0].end):
            b.store(array, locate(at), b.load(values, at))

    if op:
        for_all(lambda at: update(array, at, b.load(values, at), op))
    elif is_uniform:
        for_all(lambda at: b.store(array, locate(at), b.load(values, at)))
    else:
        last = b.empty(b.shape(array), I64.dtype)
        for_all(lambda at: b.store(last, locate(at), b.index(0)))
        for_all(lambda at: update(last, at, number(at), "max"))
        for_all(write_if_last)
