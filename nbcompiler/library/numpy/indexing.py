"""Reading and writing `array[index]`: integers, slices, `None`, `...`, index arrays and masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nbcompiler.analysis.aliases import base_of
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics import gpu_scans
from nbcompiler.library.numpy import broadcast
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import Axis, check_writable, element, holds_everywhere, pointwise, stored
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.masks import is_same_mask, picked_by, spread_out
from nbcompiler.library.python.iteration import checked_index, items_of, pick, wrapped
from nbcompiler.library.tracing.branching import for_each_option
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import class_of, is_array, python_class
from nbcompiler.library.tracing.tracer import Box, Choice, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices


class Selection(NamedTuple):
    """The elements that index arrays pick: the shape of the result, and where each of them lies in `array`."""

    array: Value
    sizes: list[Value]
    locate: Callable[[Indices], Indices]
    order: tuple[int, ...] = ()
    """Of a gathered result: the axes of the index arrays are slowest, and the others keep their order."""


def _is_mask(item: Traced) -> bool:
    return is_array(item) and dtype_of(item).kind == "b"


def _is_list(x: Traced) -> bool:
    return type(x) is list or (isinstance(x, Box) and x.type.cls is list)


def _is_in_c_order(x: Traced) -> bool:
    return not is_array(x) or (array_type(x).packing == "dense" and array_type(x).in_c_order)


def _is_known_to_overlap(first: Value, second: Value) -> bool:
    bases = base_of(first), base_of(second)
    return bases[0] is bases[1] or all(array_type(base).shared for base in bases)


def _options(items: Sequence[Traced]) -> list[Traced]:
    return [option for x in items for option in ([o for _, o in x.options] if isinstance(x, Choice) else [x])]


def _position(b: Tracer, array: Value, index: Traced) -> tuple[Value, ...]:
    """A tuple whose length only a run can tell, as from `tuple(vector)`, usually names one element."""
    items = items_of(b, index)
    b.guard(b.op("eq", items.length, rank(array)))
    parts = [items.at(b.index(axis)) for axis in range(rank(array))]
    if any(class_of(option) in (bool, np.bool_) for option in _options(parts)):
        raise Unsupported("a bool as an index has no native form")
    return tuple(as_index(b, part) for part in parts)


def _items(b: Tracer, array: Value, index: Traced) -> list[Traced]:
    if isinstance(index, Choice) and all(class_of(option) is tuple for _, option in index.options):
        index = for_each_option(b, index, partial(_position, b, array), may_refuse=lambda option: False)
    elif isinstance(index, Box) and index.type.cls is tuple:
        index = _position(b, array, index)
    given = index if type(index) is tuple else [index]
    items = [as_array(b, x) if type(x) is tuple or _is_list(x) else x for x in given]
    if any(python_class(x) is bool or (is_array(x) and not rank(x)) for x in _options(items)):
        raise Unsupported("a bool or a 0-d array as an index has no native form")
    used = sum(rank(x) if _is_mask(x) else x is not None and x is not ... for x in items)
    dots = [place for place, item in enumerate(items) if item is ...]
    if used > rank(array) or len(dots) > 1:
        raise Unsupported("there are too many indices")
    place = dots[0] if dots else len(items)
    return [*items[:place], *[slice(None)] * (rank(array) - used), *items[place:]]


def slice_axis(b: Tracer, part: slice, size: Value, along: int) -> tuple[Value, Axis]:
    """Where a slice starts, and the axis that it makes. The start of an empty slice may lie outside the array."""
    step = b.index(1) if part.step is None else as_index(b, part.step)
    is_falling = step.is_constant and step.constant < 0
    stride = b.sub(0, step) if is_falling else step
    b.guard(b.op("lt", 0, stride), b.op("lt", stride, 2**62))

    def bound(given: Traced, default: Value, is_low: bool) -> Value:
        """A constant bound is clamped on one side only, so that `[2:]`, `[1:-1]` and `[:-2]` get one length."""
        if given is None:
            return default
        at = as_index(b, given)
        least, most = (-1, b.sub(size, 1)) if is_falling else (0, size)
        if at.is_constant and abs(int(at.constant)) > 2**61:
            at = b.index(2**61 if at.constant > 0 else -(2**61))
        from_end = b.add(at, size)
        if is_low or not at.is_constant:
            from_end = b.op("max", from_end, least)
        return b.select(b.op("lt", at, 0), from_end, at if is_low and at.is_constant else b.op("min", at, most))

    if is_falling:
        start = high = bound(part.start, b.sub(size, 1), is_low=False)
        low = bound(part.stop, b.index(-1), is_low=True)
    else:
        start = low = bound(part.start, b.index(0), is_low=True)
        high = bound(part.stop, size, is_low=False)
    is_whole = part.start is None and part.stop is None
    span = size if is_whole else b.op("max", b.sub(high, low), 0)
    return start, Axis(b.ceil_div(span, stride), along, step)


def _basic(b: Tracer, array: Value, items: Sequence[Traced]) -> tuple[list[Value], list[Axis]]:
    sizes, starts, axes = b.shape(array), list[Value](), []
    for item in items:
        along = len(starts)
        if item is None:
            axes.append(Axis(b.index(1), None))
        elif type(item) is slice:
            start, axis = slice_axis(b, item, sizes[along], along)
            starts.append(start)
            axes.append(axis)
        elif item is not ...:
            starts.append(checked_index(b, as_index(b, item), sizes[along]))
    return starts, axes


def _checked_positions(b: Tracer, given: Value, size: Value) -> Value:
    if dtype_of(given).kind not in "iu":
        raise Unsupported("an index array must hold integers")
    positions = pointwise(b, lambda index: wrapped(b, b.cast(index, I64.dtype), size), given)
    b.guard(holds_everywhere(b, lambda index: b.op("index::within", index, size), positions))
    return positions


def _select(b: Tracer, array: Value, items: Sequence[Traced]) -> Selection:
    """Slice first, keeping the indexed axes whole; then pick along those."""
    plain: list[Traced] = []
    picks: dict[int, Value] = {}
    places = []
    for place, item in enumerate(items):
        if item is None or type(item) is slice:
            plain.append(item)
        elif item is not ...:
            sizes = b.shape(array)[sum(part is not None for part in plain) :]
            if _is_mask(item):
                b.guard(*(b.op("eq", own, size) for own, size in zip(b.shape(item), sizes)))
                found = picked_by(b, item)
            elif is_array(item):
                found = [_checked_positions(b, item, sizes[0])]
            else:
                found = [checked_index(b, as_index(b, item), sizes[0])]
            picks.update(enumerate(found, len(plain)))
            plain += [slice(None)] * len(found)
            places.append(place)
    starts, axes = _basic(b, array, plain)
    picked = broadcast.broadcast_shape(b, list(picks.values()))
    others = [axis.size for k, axis in enumerate(axes) if k not in picks]
    first = min(picks) if places[-1] - places[0] < len(places) else 0  # scattered index arrays put their axes first

    def locate(indices: Indices) -> Indices:
        inner = indices[first : first + len(picked)]
        rest = iter([*indices[:first], *indices[first + len(picked) :]])
        return [element(b, picks[k], inner) if k in picks else next(rest) for k in range(len(axes))]

    view, kept = broadcast.view(b, array, axes, starts), [k for k in range(len(axes)) if k not in picks]
    places = [*range(first), *range(first + len(picked), len(picked) + len(kept))]
    order = [first + axis for axis in broadcast.result_order(list(picks.values()), len(picked))]
    order += [places[kept.index(axis)] for axis in array_type(view).order if axis in kept]
    return Selection(view, [*others[:first], *picked, *others[first:]], locate, tuple(order))


def selection(b: Tracer, array: Value, index: Traced) -> Selection:
    """The elements that any index picks."""
    items = _items(b, array, index)
    if any(map(is_array, items)):
        return _select(b, array, items)
    starts, axes = _basic(b, array, items)
    return Selection(broadcast.view(b, array, axes, starts), [axis.size for axis in axes], lambda indices: indices)


SUBSCRIPTS: dict[int, Callable[..., Traced]] = {}
"""The decompositions of `np.mgrid[...]` and its like, by the id of the object."""


def subscript(owner: object) -> Callable[[Callable[..., Traced]], Callable[..., Traced]]:
    return lambda decompose: SUBSCRIPTS.setdefault(id(owner), decompose)


@decomposition("py::getitem")
def getitem(b: Tracer, container: Traced, index: Traced) -> Traced:
    if id(container) in SUBSCRIPTS:
        return SUBSCRIPTS[id(container)](b, index)
    if not is_array(container):
        return pick(b, container, index)
    items = _items(b, container, index)
    if any(map(is_array, items)):
        array, sizes, locate, order = _select(b, container, items)
        result = b.map(sizes, lambda indices: b.load(array, locate(indices)), order)
        if _is_mask(index):
            b.picked[result] = container, index
        return result
    starts, axes = _basic(b, container, items)
    is_element = not axes and all(item is not ... for item in items)
    return b.load(container, starts) if is_element else broadcast.view(b, container, axes, starts)


def _copies_indices() -> bool:
    """Whether NumPy reads all of an index array before it writes to the same memory, as newer versions do."""
    places = np.array([1, 2, 3, 0])
    places[places] = places[::-1].copy()
    return np.array_equal(places, [1, 0, 3, 2])


COPIES_INDICES = _copies_indices()


@decomposition("py::setitem")
def setitem(b: Tracer, container: Traced, index: Traced, value: Traced) -> None:
    target = check_writable(array_argument(container))
    items, dtype = _items(b, target, index), dtype_of(target)
    if type(value) in (tuple, list):
        value = as_array(b, value, dtype)
        if rank(value) > sum(type(item) is slice for item in items):
            raise Unsupported("the sequence has more axes than the slice that takes it")
    if _is_mask(index) and index is not target and _is_known_to_overlap(index, target):
        raise Unsupported("NumPy reads the mask while it writes the array")
    alike = (x for x in items if is_array(x) and not _is_mask(x) and dtype_of(x) == dtype)
    if not COPIES_INDICES and any(_is_known_to_overlap(x, target) for x in alike):
        raise Unsupported("this NumPy reads the indices while it writes the array")
    is_masked = _is_mask(index) and rank(index) == rank(target)
    if is_masked and not rank(value):
        new = element(b, stored(b, value, dtype), [])
        _assign_where(b, target, index, lambda _: new)
    elif is_masked and (spread := spread_out(b, stored(b, value, dtype))) and is_same_mask(b, spread.mask, index):
        _assign_where(b, target, index, spread.element)
    elif any(map(is_array, items)):
        if is_masked and rank(value) > 1:
            raise Unsupported("a mask takes values of at most one axis")
        is_plain = rank(value) >= max(map(rank, items)) and _is_in_c_order(value)
        if rank(value) and not is_plain and not all(_is_mask(x) or _is_in_c_order(x) for x in items):
            raise Unsupported("which write to a repeated index comes last depends on the strides")
        scatter(b, _select(b, target, items), stored(b, value, dtype))
    else:
        starts, axes = _basic(b, target, items)
        if axes or any(item is ... for item in items):
            broadcast.assign(b, broadcast.view(b, target, axes, starts), value)
        elif rank(value):
            raise Unsupported("an array cannot be stored in one element")
        else:
            b.store(target, starts, element(b, stored(b, value, dtype), []))
            b.did_write()


def _assign_where(b: Tracer, target: Value, mask: Value, new: Callable[[Indices], Value]) -> None:
    sizes, order = b.shape(target), array_type(target).order
    b.guard(*(b.op("eq", own, size) for own, size in zip(b.shape(mask), sizes)))
    broadcast.assign(b, target, b.map(sizes, lambda at: b.select(b.load(mask, at), new(at), b.load(target, at)), order))


def scatter(
    b: Tracer,
    picked: Selection,
    value: Value,
    combine: Callable[[Value, Value], Value] | None = None,
    op: str | None = None,
) -> None:
    """Write values, or combine the old elements with them. In order, since an index may be repeated.

    `op` names `combine`, if that is a reduction's step.
    """
    array, sizes, locate, _ = picked
    values = broadcast.stretched(b, value, sizes)

    def write(indices: Indices) -> list[Value]:
        if len(indices) < len(sizes):
            return b.fold_over(0, sizes[len(indices)], [], lambda i: write([*indices, i]))
        place, new = locate(indices), b.load(values, indices)
        b.store(array, place, combine(b.load(array, place), new) if combine else new)
        return []

    if b.device == "cuda" and (not combine or gpu_scans.is_atomic(op, array, values)):
        gpu_scans.scatter(b, array, locate, values, op, is_uniform=not rank(value))
    else:
        write([])
    b.did_write()
