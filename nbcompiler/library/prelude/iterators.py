"""`map`, `filter` and `itertools` as generators, which are inlined into the loop that consumes them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from nbcompiler.ir.lattice import widen
from nbcompiler.ir.types import Array, Literal, Scalar, Type, class_in
from nbcompiler.library.formulas import TRANSIENT, formula
from nbcompiler.library.prelude.sequences import ABSENT, list_of
from nbcompiler.ops.values.typeof import CLASS_METHODS

Items = Iterator[Any]
Function = Callable[..., Any]


def _are_counts(first: Type, *counts: Type, **named: Type) -> bool:
    return all(widen(count) in (Scalar(int), Literal(None)) for count in (*counts, *named.values()))


def _takes(count: int) -> Callable[..., bool]:
    return lambda items, r=None: r == Literal(count)


@formula(iter, on=Iterator)
def each(items: Any, /) -> Items:
    yield from items


@formula(enumerate, on=Iterator, when=lambda items, start=Scalar(int): items == TRANSIENT and _are_counts(items, start))  # noqa: B008
def numbered(items: Any, /, start: int = 0) -> Items:
    for item in items:
        yield start, item
        start += 1


def _is_indexed(items: Type) -> bool:
    return class_in(items) in (list, tuple, range, str) or (isinstance(items, Array) and items.rank > 0)


@formula(zip, on=Iterator, when=lambda items, seconds: items == TRANSIENT and _is_indexed(seconds))
def with_seconds(items: Any, seconds: Any, /) -> Items:
    for position, item in enumerate(items):
        if position >= len(seconds):
            return
        yield item, seconds[position]


@formula(zip, on=Iterator, when=lambda firsts, items: _is_indexed(firsts) and items == TRANSIENT)
def with_firsts(firsts: Any, items: Any, /) -> Items:
    """The iterator is not advanced once the sequence has run out."""
    if len(firsts) > 0:
        first = firsts[0]
        for taken, item in enumerate(items, 1):
            yield first, item
            if taken >= len(firsts):
                return
            first = firsts[taken]


@formula(itertools.zip_longest, on=Iterator, when=lambda *both, **_: all(map(_is_indexed, both)))
def padded_pairs(firsts: Any, seconds: Any, /, *, fillvalue: Any = None) -> Items:
    """A list that has run out stays so, even if it grows."""
    position, has_first, has_second = 0, len(firsts) > 0, len(seconds) > 0
    while has_first or has_second:
        yield firsts[position] if has_first else fillvalue, seconds[position] if has_second else fillvalue
        position += 1
        has_first, has_second = has_first and position < len(firsts), has_second and position < len(seconds)


@formula(itertools.cycle, on=Iterator)
def cycled(items: Any, /) -> Items:
    seen = []
    for item in items:
        seen.append(item)
        yield item
    while seen:
        yield from seen


@formula(map, on=Iterator)
def mapped(function: Function, items: Any, /) -> Items:
    for item in items:
        yield function(item)


@formula(map, on=Iterator)
def mapped_in_pairs(function: Function, firsts: Any, seconds: Any, /) -> Items:
    for first, second in zip(firsts, seconds):
        yield function(first, second)


@formula(itertools.starmap, on=Iterator)
def applied(function: Function, rows: Any, /) -> Items:
    for row in rows:
        yield function(*row)


@formula(filter, on=Iterator)
def filtered(test: Function | None, items: Any, /) -> Items:
    for item in items:
        if item if test is None else test(item):
            yield item


@formula(itertools.takewhile, on=Iterator)
def leading(test: Function, items: Any, /) -> Items:
    for item in items:
        if not test(item):
            return
        yield item


@formula(itertools.dropwhile, on=Iterator)
def trailing(test: Function, items: Any, /) -> Items:
    has_begun = False
    for item in items:
        if has_begun or not test(item):
            has_begun = True
            yield item


@formula(itertools.compress, on=Iterator)
def selected(items: Any, selectors: Any, /) -> Items:
    for item, is_selected in zip(items, selectors):
        if is_selected:
            yield item


@formula(
    itertools.count,
    on=Iterator,
    when=lambda *bounds, **named: all(isinstance(widen(b), Scalar) for b in (*bounds, *named.values())),
)
def counted(start: Any = 0, step: Any = 1) -> Items:
    while True:
        yield start
        start = start + step


@formula(itertools.repeat, on=Iterator, when=lambda item, times=Scalar(int): widen(times) == Scalar(int))  # noqa: B008
def repeated(item: Any, /, times: int | None = None) -> Items:
    while times is None or times > 0:
        yield item
        times = None if times is None else times - 1


@formula(itertools.chain, on=Iterator)
def chained(first: Any, second: Any = (), third: Any = (), /) -> Items:
    yield from first
    yield from second
    yield from third


@formula(CLASS_METHODS[itertools.chain, "from_iterable"], on=Iterator)
def flattened(parts: Any, /) -> Items:
    for part in parts:
        yield from part


@formula(itertools.pairwise, on=Iterator)
def neighbours(items: Any, /) -> Items:
    has_begun = False
    for item in items:
        if has_begun:
            yield previous, item  # type: ignore[has-type]  # noqa: F821
        previous, has_begun = item, True  # noqa: F841


@formula(itertools.accumulate, on=Iterator)
def running_totals(items: Any, /, func: Function | None = None) -> Items:
    has_begun = False
    for item in items:
        if has_begun:
            item = total + item if func is None else func(total, item)  # type: ignore[has-type]  # noqa: F821
        total, has_begun = item, True
        yield total


@formula(itertools.islice, on=Iterator, when=_are_counts)
def window(items: Any, first: int | None, stop: Any = ABSENT, /) -> Items:
    start, end, position = 0 if stop is ABSENT or first is None else first, first if stop is ABSENT else stop, 0
    if start < 0 or (end is not None and end < 0):
        raise itertools.islice((), start, end)  # type: ignore[misc]
    if end is None or max(start, end) > 0:
        for item in items:
            if position >= start:
                yield item
            position += 1
            if end is not None and position >= max(start, end):
                return


@formula(itertools.combinations, on=Iterator, when=_takes(2))
def pairs(items: Any, /, r: int) -> Items:
    pool = list_of(items)
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            yield pool[i], pool[j]


@formula(itertools.combinations, on=Iterator, when=_takes(3))
def triples(items: Any, /, r: int) -> Items:
    pool = list_of(items)
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            for k in range(j + 1, len(pool)):
                yield pool[i], pool[j], pool[k]


@formula(itertools.permutations, on=Iterator, when=_takes(2))
def ordered_pairs(items: Any, /, r: int) -> Items:
    pool = list_of(items)
    for i in range(len(pool)):
        for j in range(len(pool)):
            if i != j:
                yield pool[i], pool[j]


def _rising_choices(pool: list[Any], r: int, gap: int) -> Items:
    """Each place is at least `gap` beyond the one before it."""
    if r < 0:
        raise itertools.combinations((), r)  # type: ignore[misc]
    places = [gap * k for k in range(r)]
    chosen = [pool[place] for place in places if place < len(pool)]
    while len(chosen) == r:
        yield tuple(chosen)
        k = r - 1
        while k >= 0 and places[k] == len(pool) - 1 - gap * (r - 1 - k):
            k -= 1
        if k < 0:
            return
        for later in range(k, r):
            places[later] = places[k] + 1 if later == k else places[later - 1] + gap
            chosen[later] = pool[places[later]]


@formula(itertools.combinations, on=Iterator, when=_are_counts)
def combinations(items: Any, /, r: int) -> Items:
    yield from _rising_choices(list_of(items), r, 1)


@formula(itertools.combinations_with_replacement, on=Iterator, when=_are_counts)
def combinations_with_repeats(items: Any, /, r: int) -> Items:
    yield from _rising_choices(list_of(items), r, 0)


@formula(itertools.permutations, on=Iterator, when=_are_counts)
def permutations(items: Any, /, r: int | None = None) -> Items:
    """The places that are not chosen stay in rising order, so the next choice is the next whole permutation."""
    pool = list_of(items)
    count, places = len(pool) if r is None else r, list_of(range(len(pool)))
    if count < 0:
        raise itertools.permutations((), count)  # type: ignore[misc]
    chosen = pool[:count]
    while count <= len(pool):
        yield tuple(chosen)
        _reverse_from(places, count)
        pivot, larger = len(pool) - 2, len(pool) - 1
        while pivot >= 0 and places[pivot] > places[pivot + 1]:
            pivot -= 1
        if pivot < 0:
            return
        while places[larger] < places[pivot]:
            larger -= 1
        places[pivot], places[larger] = places[larger], places[pivot]
        _reverse_from(places, pivot + 1)
        for k in range(pivot, count):
            chosen[k] = pool[places[k]]


def _reverse_from(places: list[int], start: int) -> None:
    for k in range((len(places) - start) // 2):
        places[start + k], places[~k] = places[~k], places[start + k]


@formula(itertools.product, on=Iterator)
def product_of_two(firsts: Any, seconds: Any, /) -> Items:
    outer, inner = list_of(firsts), list_of(seconds)
    for first in outer:
        for second in inner:
            yield first, second


@formula(itertools.product, on=Iterator)
def product_of_three(firsts: Any, seconds: Any, thirds: Any, /) -> Items:
    outer, middle, inner = list_of(firsts), list_of(seconds), list_of(thirds)
    for first in outer:
        for second in middle:
            for third in inner:
                yield first, second, third


@formula(itertools.product, on=Iterator, when=_are_counts)
def power(items: Any, /, *, repeat: int = 1) -> Items:
    if repeat < 0:
        raise itertools.product(repeat=repeat)  # type: ignore[misc]
    pool, places = list_of(items), [0] * repeat
    chosen = pool[:1] * repeat
    while len(chosen) == repeat:
        yield tuple(chosen)
        k = repeat - 1
        while k >= 0 and places[k] == len(pool) - 1:
            places[k], chosen[k], k = 0, pool[0], k - 1
        if k < 0:
            return
        places[k] += 1
        chosen[k] = pool[places[k]]


def columns(rows: Any) -> Items:
    """`zip(*rows)`, for a list of sequences."""
    own = list_of(rows)
    column = 0
    while own and all(column < len(row) for row in own):
        yield tuple([row[column] for row in own])
        column += 1
