"""Finding keys in a table that is in order: `searchsorted`, `digitize` and `interp`.

On any other table NumPy's answer depends on how it searches, so a guard leaves that to NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, F64, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics.sorting import real_array
from nbcompiler.library.numpy.arguments import DType, rank
from nbcompiler.library.numpy.broadcast import converted, same_size
from nbcompiler.library.numpy.collecting import strong_dtype
from nbcompiler.library.numpy.element_math import is_nan
from nbcompiler.library.numpy.rearrange import ravel
from nbcompiler.library.tracing.queries import constant, is_array
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported

MOST_HALVINGS = 64
KEYS_IN_A_BLOCK = 256


def _vector(b: Tracer, x: Traced) -> Value:
    if rank(vector := real_array(b, x)) != 1:
        raise Unsupported("a vector is needed here")
    return vector


def _fill(b: Tracer, vector: Value, count: Value, item: Callable[[Value], Value], start: Value | int = 0) -> None:
    b.for_each(0, count, lambda k: b.store(vector, [b.add(k, start)], item(k)))


class _Table:
    """A key's place is the number of items that come before it. A NaN comes after all."""

    def __init__(self, b: Tracer, items: Value, dtype: DType, ties_come_before: bool) -> None:
        self.b, self.items, self.dtype, self.ties_come_before = b, items, dtype, ties_come_before
        (self.length,) = b.shape(items)
        b.guard(b.value("array::in_order", [items], B8))

    def item(self, index: Value) -> Value:
        return self.b.cast(self.b.load(self.items, [index]), self.dtype)

    def halve(self, count: Value, state: list[Value], step: Callable[..., list[Value]]) -> list[Value]:
        """Carry `state` through `step(half, *state)`, until only one of `count` places is left."""
        b = self.b
        loop = b.open_loop(0, MOST_HALVINGS, b.op("lt", 1, count), [count, *state], role="fold")
        (body,) = loop.blocks
        with b.before(body.end):
            _, count, *state = body.params
            left = b.sub(count, half := b.op("shr", count, 1))
            body.end.set_inputs([b.op("lt", 1, left), left, *step(half, *state)])
        return loop.outputs[1:]

    def advance(self, key: Value, half: Value, place: Value) -> Value:
        """Move a key on by `half`, if all the items that it would pass come before it."""
        b, further = self.b, self.b.add(place, half)
        stays = b.op("lt" if self.ties_come_before else "le", key, self.item(b.sub(further, 1)))
        return b.select(stays, place, further)

    def place(self, key: Value) -> Value:
        return self.halve(self.b.add(self.length, 1), [self.b.index(0)], lambda *at: [self.advance(key, *at)])[0]

    def place_all(self, keys: Value, places: Value, count: Value) -> None:
        """The keys take each step together, so that no load waits for another. Keys that lie close take few steps."""
        b = self.b
        least, greatest = (b.reduce(op, [count], partial(b.load, keys)) for op in ("min", "max"))
        first, last = b.select(is_nan(b, least), 0, self.place(least)), self.place(greatest)

        def step(half: Value) -> list[Value]:
            _fill(b, places, count, lambda k: self.advance(b.load(keys, [k]), half, b.load(places, [k])))
            return []

        _fill(b, places, count, lambda k: first)
        self.halve(b.add(b.sub(last, first), 1), [], step)

    def look_up(self, x: Traced, dtype: DType, answer: Callable[[Value, Value], Value]) -> Value:
        """`answer(key, place)`, which is of `dtype`, for one key or for an array of them."""
        b = self.b
        if not rank(x):
            key = b.cast(b.load(x, []), self.dtype) if is_array(x) else converted(b, x, self.dtype)
            return answer(key, self.place(key))
        b.is_batch, result = True, b.empty(b.shape(x), dtype)
        source, target = (array if rank(x) == 1 else ravel(b, array) for array in (x, result))
        keys, places = (b.empty([b.index(KEYS_IN_A_BLOCK)], each, private=True) for each in (self.dtype, I64.dtype))
        (total,) = b.shape(source)

        def block(number: Value) -> None:
            start, count = b.strip(0, total, KEYS_IN_A_BLOCK, number)
            _fill(b, keys, count, lambda k: b.cast(b.load(source, [b.add(start, k)]), self.dtype))
            self.place_all(keys, places, count)
            _fill(b, target, count, lambda k: answer(b.load(keys, [k]), b.load(places, [k])), start)

        b.for_each(0, b.count_strips(0, total, KEYS_IN_A_BLOCK), block)
        return result


def _real_dtype(*operands: Traced) -> DType:
    if (dtype := strong_dtype(*operands)).kind == "c":
        raise Unsupported("complex numbers are searched by NumPy")
    return dtype


@decomposition(np.searchsorted, needs_loop=True)
def searchsorted(b: Tracer, a: Traced, v: Traced, side: Traced = "left") -> Value:
    if (side := constant(side, "the side")) not in ("left", "right"):
        raise Unsupported(f"{side!r} is not a side")
    items = _vector(b, a)
    return _Table(b, items, _real_dtype(items, v), side == "right").look_up(v, I64.dtype, lambda _, place: place)


@decomposition("searchsorted", needs_loop=True)
def searchsorted_method(b: Tracer, a: Traced, v: Traced, /, side: Traced = "left") -> Value:
    return searchsorted(b, a, v, side)


@decomposition(np.digitize, needs_loop=True)
def digitize(b: Tracer, x: Traced, bins: Traced, right: Traced = False) -> Value:
    return searchsorted(b, bins, x, "left" if constant(right, "`right`") else "right")


@decomposition(np.interp, needs_loop=True)
def interp(b: Tracer, x: Traced, xp: Traced, fp: Traced, left: Traced = None, right: Traced = None) -> Value:
    knots, heights = _vector(b, xp), _vector(b, fp)
    if any(map(is_array, (left, right))):
        raise Unsupported("the values beyond the ends must be scalars")
    _real_dtype(*(operand for operand in (x, left, right) if operand is not None))
    last = b.sub(same_size(b, [*b.shape(knots), *b.shape(heights)]), 1)
    b.guard(b.op("lt", 0, last))
    table = _Table(b, knots, F64.dtype, ties_come_before=True)
    given = [None if end is None else converted(b, end, F64.dtype) for end in (left, right)]

    def answer(key: Value, place: Value) -> Value:
        low = b.op("min", b.op("max", b.sub(place, 1), 0), b.sub(last, 1))
        (x0, y0), (x1, y1) = ((table.item(k), b.cast(b.load(heights, [k]), F64.dtype)) for k in (low, b.add(low, 1)))
        slope = b.op("div", b.op("sub", y1, y0), b.op("sub", x1, x0))
        y, from_right = (b.op("add", b.op("mul", slope, b.op("sub", key, u)), v) for u, v in ((x0, y0), (x1, y1)))
        for choose, test, other in [  # each overrules those before it
            (b.select, is_nan(b, y), from_right),
            (b.select, b.all(is_nan(b, y), is_nan(b, from_right), b.op("eq", y0, y1)), y0),
            (b.at_a_point, b.op("eq", key, x0), y0),
            (b.at_a_point, b.op("eq", key, x1), y1),
            (b.select, b.op("lt", key, x0), given[0] or y0),
            (b.select, b.op("lt", x1, key), given[1] or y1),
            (b.select, is_nan(b, key), key),
        ]:
            y = choose(test, other, y)
        return y

    return table.look_up(x, F64.dtype, answer)
