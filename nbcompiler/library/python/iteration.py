"""Tuples, short-lived lists, slices, and all that a native `for` loop can run over."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from enum import EnumType, IntEnum
from typing import NamedTuple

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.arguments import rank
from nbcompiler.library.numpy.broadcast import Axis, view
from nbcompiler.library.prelude.primitives import gap_at, has_length, is_contiguous, positions
from nbcompiler.library.python.numbers import checked
from nbcompiler.library.tracing.branching import for_each_option, unlike_arrays
from nbcompiler.library.tracing.conversions import as_index, merge
from nbcompiler.library.tracing.queries import class_of, constant, describe, is_array, is_string, python_class
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Choice, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.values.iteration import DICT_VIEWS
from nbcompiler.ops.values.typeof import fields_of

_ENUM_OWN = ("__new__", "__repr__", "__str__", "__format__", "__reduce_ex__")
"""What the metaclass itself puts in an enum's class."""


class Items(NamedTuple):
    """A sequence as a length, and the item at each position below it."""

    length: Value
    at: Callable[[Value], Traced]
    is_unchanged: Callable[[], list[Value]] = list
    """Tests that the length still holds, for a sequence that a loop over it may change."""


ITEMS_OF_BOXES: dict[type, Callable[[Tracer, Traced], Items]] = {}
ITERATORS_OF: dict[type, Callable[[Tracer, Traced], Traced]] = {}
"""What `iter` makes of a container whose iterator has more state than a position."""


def iterator_of(b: Tracer, x: Traced) -> Traced:
    is_container = isinstance(x, Box) or (isinstance(x, Lazy) and x.cls not in (dict, set))
    return ITERATORS_OF[class_of(x)](b, x) if is_container and class_of(x) in ITERATORS_OF else x


def as_plain(x: Traced) -> Traced:
    """A named tuple as a tuple, and a member of an `IntEnum` that adds nothing to it as an int."""
    if isinstance(x, IntEnum) and not any(
        name.startswith("__") and callable(v) and name in vars(int) and name not in _ENUM_OWN
        for name, v in vars(type(x)).items()
    ):
        return int(x)
    return x.fields if isinstance(x, Lazy) and issubclass(x.cls, tuple) else x


def range_fields(b: Tracer, x: Traced) -> list[Value] | None:
    if type(x) is range or (isinstance(x, Lazy) and x.cls is range):
        return [as_index(b, field) for field in (x.fields if isinstance(x, Lazy) else fields_of(x))]
    return None


def range_length(b: Tracer, start: Value, stop: Value, step: Value) -> Value:
    is_rising = b.op("lt", 0, step)
    distance = checked(b, "sub", b.select(is_rising, stop, start), b.select(is_rising, start, stop))
    stride = b.select(is_rising, step, checked(b, "sub", 0, step))
    return b.add(b.op("floordiv", b.sub(b.op("max", distance, 0), 1), stride), 1)


def row(b: Tracer, array: Value, index: Value) -> Value:
    _, *sizes = b.shape(array)
    if not sizes:
        return b.load(array, [index])
    return view(b, array, [Axis(size, k + 1) for k, size in enumerate(sizes)], [index, *[b.index(0)] * len(sizes)])


def items_of(b: Tracer, x: Traced) -> Items:
    if type(x) is EnumType:
        return items_of(b, tuple(x))
    if is_string(x):
        return ITEMS_OF_BOXES[str](b, x)
    if isinstance(x := iterator_of(b, as_plain(x)), Box | Lazy) and class_of(x) in ITEMS_OF_BOXES:
        return ITEMS_OF_BOXES[class_of(x)](b, x)
    if fields := range_fields(b, x):
        return Items(range_length(b, *fields), lambda i: Number(b.add(b.mul(i, fields[2]), fields[0])))
    if isinstance(x, Choice) and (unlike_arrays([x]) or all(class_of(o) in (list, tuple) for _, o in x.options)):
        return _items_of_any(b, x)
    if rank(x):
        return Items(b.shape(x)[0], lambda i: row(b, x, i))
    if type(x) in (tuple, list) and not x:
        return Items(b.index(0), lambda i: UNDEFINED)
    if type(x) in (tuple, list):
        return Items(b.index(len(x)), lambda i: merge(b, [(b.op("eq", i, k), item) for k, item in enumerate(x)]))
    if isinstance(x, Lazy) and x.cls is zip and x.fields:
        parts = [items_of(b, part) for part in x.fields]
        count = parts[0].length
        for part in parts:
            count = b.op("min", count, part.length)
        return Items(
            count, lambda i: tuple(part.at(i) for part in parts), lambda: [t for p in parts for t in p.is_unchanged()]
        )
    if isinstance(x, Lazy) and x.cls in (itertools.product, np.ndindex):
        factors = x.fields if x.cls is itertools.product else [range_(b, size) for size in x.fields]
        return _combinations(b, [items_of(b, factor) for factor in factors])
    if isinstance(x, Lazy) and x.cls is enumerate:
        inner, first = items_of(b, x.fields[0]), as_index(b, x.fields[1])
        checked(b, "add", inner.length, first)
        return Items(inner.length, lambda i: (Number(b.add(i, first)), inner.at(i)), inner.is_unchanged)
    if isinstance(x, Lazy) and x.cls is itertools.islice:
        inner, taken = items_of(b, x.fields[0]), as_index(b, x.fields[1])
        count = b.op("max", b.sub(inner.length, taken), 0)
        return Items(count, lambda i: inner.at(b.add(i, taken)), inner.is_unchanged)
    if isinstance(x, Lazy) and x.cls is reversed:
        inner = items_of(b, x.fields[0])
        b.guard(*(b.op("eq", inner.length, as_index(b, length)) for length in x.fields[1:]))
        return Items(inner.length, lambda i: inner.at(b.sub(b.sub(inner.length, 1), i)), inner.is_unchanged)
    raise Unsupported(f"a loop over {describe(x)} has no native form")


def _items_of_any(b: Tracer, choice: Choice) -> Items:
    """Of whichever sequence it is, as after `table.get(key, ())`."""

    def length() -> Traced:
        return for_each_option(b, choice, lambda option: items_of(b, option).length)

    def item_at(position: Value) -> Traced:
        return for_each_option(b, choice, lambda option: items_of(b, option).at(position))

    count, may_change = length(), any(class_of(option) is list for _, option in choice.options)
    return Items(count, item_at, lambda: [b.op("eq", length(), count)] if may_change else [])


def _combinations(b: Tracer, factors: list[Items]) -> Items:
    """One item of each factor, with the last changing fastest."""
    count = b.index(1)
    for factor in factors:
        count = checked(b, "mul", count, factor.length)

    def at(position: Value) -> Traced:
        items = []
        for factor in reversed(factors[1:]):
            quotient = b.op("floordiv", position, b.op("max", factor.length, 1))
            items.append(factor.at(b.sub(position, b.mul(quotient, factor.length))))
            position = quotient
        return (*(first.at(position) for first in factors[:1]), *reversed(items))

    return Items(count, at)


def is_iterator(x: Traced) -> bool:
    return isinstance(x, Lazy) and x.cls is not range and not issubclass(x.cls, tuple)


def pick(b: Tracer, sequence: Traced, index: Traced) -> Traced:
    """`sequence[index]` for a tuple, a list or a range."""
    sequence = as_plain(sequence)
    if type(index) is slice and type(sequence) is tuple:
        bounds = constant(fields_of(index), "a slice of a tuple")
        if bounds[2] == 0 or not all(bound is None or type(bound) is int for bound in bounds):
            raise Unsupported("that is not a valid slice")
        return sequence[slice(*bounds)]
    if class_of(sequence) not in (tuple, list, range):
        raise Unsupported(f"an item of {describe(sequence)} has no native form")
    items = items_of(b, sequence)
    position = checked_index(b, as_index(b, index), items.length)
    if type(sequence) in (tuple, list) and sequence and position.is_constant:
        return sequence[position.constant % len(sequence)]
    return items.at(position)


def wrapped(b: Tracer, index: Value, size: Value) -> Value:
    """A negative index counts from the end."""
    return b.select(b.op("lt", index, 0), b.add(index, size), index)


def slice_bounds(b: Tracer, part: slice, size: Value) -> tuple[Value, Value, Value]:
    """The first position that a slice takes from a sequence, its step, and how many it takes."""
    step = b.index(1) if part.step is None else as_index(b, part.step)
    b.guard(b.op("ne", step, 0))
    is_rising = b.op("lt", 0, step)
    low, high = b.select(is_rising, 0, -1), b.select(is_rising, size, b.sub(size, 1))

    def bound(x: Traced, default: Value) -> Value:
        return default if x is None else b.op("min", b.op("max", wrapped(b, as_index(b, x), size), low), high)

    start, stop = bound(part.start, b.select(is_rising, low, high)), bound(part.stop, b.select(is_rising, high, low))
    return start, step, range_length(b, start, stop, step)


@decomposition(positions)
def positions_of(b: Tracer, size: Traced, part: slice) -> Lazy:
    start, step, count = slice_bounds(b, part, as_index(b, size))
    return Lazy(range, tuple(map(Number, (start, checked(b, "add", start, checked(b, "mul", count, step)), step))))


@decomposition(has_length)
def has_length_(b: Tracer, x: Traced, count: Traced) -> bool:
    b.guard(b.op("eq", items_of(b, x).length, as_index(b, count)))
    return True


@decomposition(is_contiguous)
def has_unit_step(b: Tracer, part: slice) -> Traced:
    return part.step is None or Number(b.op("eq", as_index(b, part.step), 1))


@decomposition(gap_at)
def gap_of(b: Tracer, size: Traced, part: slice) -> Traced:
    start, _, count = slice_bounds(b, part, as_index(b, size))
    return Number(start), Number(b.add(start, count))


def checked_index(b: Tracer, index: Value, size: Value) -> Value:
    index = wrapped(b, index, size)
    b.guard(b.op("index::within", index, size))
    return index


@decomposition("prim::TupleConstruct", choices="keep")
def make_tuple(b: Tracer, *items: Traced) -> Traced:
    return items


@decomposition("py::slice")
def make_slice(b: Tracer, start: Traced, stop: Traced, step: Traced) -> Traced:
    return slice(start, stop, step)


@decomposition(slice)
def slice_(b: Tracer, first: Traced, second: Traced = ..., step: Traced = None, /) -> Traced:
    return slice(None, first) if second is ... else slice(first, second, step)


@decomposition("py::iterable")
def iterable(b: Tracer, x: Traced) -> Traced:
    items_of(Tracer(b.anchor), x := iterator_of(b, x))
    return x


@decomposition("py::indexable")
def indexable(b: Tracer, x: Traced) -> Traced:
    if class_of(x) not in (list, tuple, range) and not rank(x):
        raise Unsupported(f"a loop over {describe(x)} has no native form around a recursive call")
    return x


@decomposition(range)
def range_(b: Tracer, first: Traced, second: Traced = ..., step: Traced = 1, /) -> Lazy:
    fields = [as_index(b, x) for x in ((0, first, step) if second is ... else (first, second, step))]
    b.guard(b.op("ne", fields[2], 0))
    return Lazy(range, tuple(map(Number, fields)))


@decomposition("py::after")
def after(b: Tracer, whole: Traced, item: Traced) -> Lazy:
    _, stop, step = whole.fields
    return Lazy(range, (Number(checked(b, "add", as_index(b, item), as_index(b, step))), stop, step))


@decomposition(zip)
def zip_(b: Tracer, *iterables: Traced) -> Traced:
    return iterable(b, Lazy(zip, tuple(iterator_of(b, x) for x in iterables)))


@decomposition(itertools.product)
def product(b: Tracer, *iterables: Traced, repeat: Traced = 1) -> Traced:
    """Python copies its arguments first, which can be left out only for those that cannot change."""
    times = constant(repeat, "the number of repeats")
    if type(times) is not int or not 0 <= times <= 8 or not all(class_of(x) in (range, tuple) for x in iterables):
        raise Unsupported("only a few ranges or tuples are combined natively")
    return iterable(b, Lazy(itertools.product, iterables * times))


@decomposition(np.ndindex, example=None)
def ndindex(b: Tracer, *shape: Traced) -> Traced:
    given = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
    if not all(python_class(size) is int for size in given):
        raise Unsupported("only Python's ints are native as sizes here")
    b.guard(*(b.op("le", 0, as_index(b, size)) for size in given))
    return iterable(b, Lazy(np.ndindex, tuple(given)))


@decomposition(enumerate)
def enumerate_(b: Tracer, sequence: Traced, /, start: Traced = 0) -> Traced:
    return iterable(b, Lazy(enumerate, (iterator_of(b, sequence), Number(as_index(b, start)))))


@decomposition(reversed)
def reversed_(b: Tracer, sequence: Traced, /) -> Traced:
    if is_iterator(sequence) or (isinstance(sequence, Box) and sequence.type.cls not in (list, tuple, str)):
        raise Unsupported(f"{describe(sequence)} is not reversed natively")
    length = [Number(items_of(b, sequence).length)] if isinstance(sequence, Box) and class_of(sequence) is list else []
    return iterable(b, Lazy(reversed, (sequence, *length)))


@decomposition(len)
def len_(b: Tracer, x: Traced, /) -> Traced:
    if type(x := as_plain(x)) in (tuple, list, EnumType):
        return len(x)
    if not (is_array(x) or range_fields(b, x) or (isinstance(x, Lazy) and x.cls in DICT_VIEWS)):
        raise Unsupported(f"the length of {describe(x)} has no native form")
    return Number(items_of(b, x).length)
