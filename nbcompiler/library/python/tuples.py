"""Tuples whose length only a run can tell. Each is laid out as a list is, and holds plain data."""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.ir.lattice import tuple_of
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.broadcast import same_size
from nbcompiler.library.python.iteration import Items, as_plain, items_of, slice_bounds
from nbcompiler.library.tracing.conversions import fill_tuple, new_tuple
from nbcompiler.library.tracing.queries import describe, type_of_traced
from nbcompiler.library.tracing.tracer import Box, Traced, Tracer, Unsupported


def collected(b: Tracer, *parts: Items) -> Box:
    """The tuple of all the items of some sequences."""
    samples = [type_of_traced(b.on_scratch(part.at)) for part in parts]
    if (type_ := tuple_of(samples)) is None:
        raise Unsupported("only numbers, strings and tuples are native in a tuple whose length varies")
    starts = [b.index(0)]
    for part in parts:
        starts.append(b.add(starts[-1], part.length))
    made = new_tuple(b, type_, starts[-1])
    for part, start in zip(parts, starts):
        fill_tuple(b, made, start, part.length, part.at)
    return made


def sliced(b: Tracer, items: Items, part: slice) -> Box:
    start, step, count = slice_bounds(b, part, items.length)
    return collected(b, Items(count, lambda k: items.at(b.add(start, b.mul(k, step)))))


@decomposition(tuple, "py::spread")
def as_tuple(b: Tracer, x: Traced = (), /) -> Traced:
    if type(x := as_plain(x)) in (tuple, list):
        return tuple(x)
    if isinstance(x, Box) and x.type.cls is tuple:
        return x
    if x is None:
        raise Unsupported(f"{describe(x)} has no items")
    return collected(b, items_of(b, x))


@decomposition("prim::TupleUnpack")
def unpack(b: Tracer, x: Traced) -> Callable[[int], list[Traced]]:
    x = as_plain(x)

    def take(count: int) -> list[Traced]:
        star = b.node.attrs.get("star")
        if type(x) in (tuple, list):
            b.guard(b.flag(len(x) == count if star is None else len(x) >= count - 1))
            whole, after = [*x, *[None] * count], len(x) - (count - 1 - (star or 0))
            return whole[:count] if star is None else [*whole[:star], tuple(x[star:after]), *whole[after:]][:count]
        items = items_of(b, x)
        if star is None:
            same_size(b, [items.length, b.index(count)])
            return [items.at(b.index(position)) for position in range(count)]
        b.guard(b.op("le", count - 1, items.length))
        rest = sliced(b, items, slice(star, star + 1 - count or None))
        last = (items.at(b.add(items.length, position - count)) for position in range(star + 1, count))
        return [*(items.at(b.index(position)) for position in range(star)), rest, *last]

    return take
