"""Built-ins that consume an iterable, and the methods of lists and deques."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable
from typing import Any

from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.types import SEQUENCES, Literal, Ref, Scalar, Type, class_in
from nbcompiler.library.formulas import TRANSIENT, formula
from nbcompiler.library.prelude.primitives import (
    append_repeats,
    append_slice,
    gap_at,
    is_contiguous,
    is_same_item,
    positions,
    truncate,
    usually,
)

SEARCHED = (*SEQUENCES, tuple)


class ABSENT:
    """The default of an argument for which None has a meaning."""


def is_list(items: Type, *others: Type) -> bool:
    return isinstance(items, Ref) and items.cls is list


def _is_slice_of_integers(part: Type) -> bool:
    bounds = (widen(leaf) for leaf in leaves(part) if leaf != Literal(None))
    return class_in(part) is slice and all(isinstance(bound, Scalar) and bound.dtype.kind in "iu" for bound in bounds)


@formula(sum, on=Iterable)
def sum_of(items: Any, start: Any = 0, /) -> Any:
    return sum((item for item in items), start)


@formula(min, on=Iterable)
def min_of(items: Any, /) -> Any:
    return min(item for item in items)


@formula(max, on=Iterable)
def max_of(items: Any, /) -> Any:
    return max(item for item in items)


def itself(item: Any) -> Any:
    return item


@formula(min, on=Iterable)
def min_by(items: Any, /, *, key: Any = itself, default: Any = ABSENT) -> Any:
    found = False
    for item in items:
        rank = key(item)
        if not found or rank < least:  # type: ignore[has-type]  # noqa: F821
            best, least, found = item, rank, True  # noqa: F841
    if not found and default is ABSENT:
        raise min(())
    return best if default is ABSENT or found else default


@formula(max, on=Iterable)
def max_by(items: Any, /, *, key: Any = itself, default: Any = ABSENT) -> Any:
    found = False
    for item in items:
        rank = key(item)
        if not found or rank > most:  # type: ignore[has-type]  # noqa: F821
            best, most, found = item, rank, True  # noqa: F841
    if not found and default is ABSENT:
        raise max(())
    return best if default is ABSENT or found else default


@formula(next, on=Iterable, when=lambda items: items == TRANSIENT)
def first_of(items: Any, /) -> Any:
    for item in items:
        return item
    raise StopIteration


@formula(next, on=Iterable, when=lambda items, default: items == TRANSIENT)
def first_or(items: Any, default: Any, /) -> Any:
    for item in items:
        return item
    return default


@formula(functools.reduce, on=object)
def reduced(function: Any, items: Any, initial: Any = ABSENT, /) -> Any:
    has_begun = initial is not ABSENT
    if has_begun:
        result = initial
    for item in items:
        result, has_begun = function(result, item) if has_begun else item, True
    if not has_begun:
        raise functools.reduce(max, ())
    return result


@formula(any, on=Iterable)
def any_of(items: Any, /) -> bool:
    return any(item for item in items)


@formula(all, on=Iterable)
def all_of(items: Any, /) -> bool:
    return all(item for item in items)


@formula("copy", on=list)
@formula(list, on=Iterable)
def list_of(items: Any, /) -> list[Any]:
    made: list[Any] = []
    made.extend(items)
    return made


@formula(tuple, on=Iterable, when=lambda items: items == TRANSIENT)
def tuple_of(items: Any, /) -> tuple[Any, ...]:
    return tuple(list_of(items))


@formula(deque, on=Iterable)
def deque_of(items: Any, /, maxlen: int | None = None) -> deque[Any]:
    made: deque[Any] = deque(maxlen=maxlen)
    for item in items:
        made.append(item)
    return made


@formula("rotate", on=deque, when=lambda items, steps=None: steps in (None, Scalar(int)))
def rotate(items: deque[Any], steps: int = 1, /) -> None:
    right = steps % max(len(items), 1)
    for _ in range(right if 2 * right <= len(items) else 0):
        items.appendleft(items.pop())
    for _ in range(len(items) - right if 2 * right > len(items) else 0):
        items.append(items.popleft())


@formula("extend", on=SEQUENCES, when=lambda target, items: items == TRANSIENT)
def append_each(target: list[Any], items: Any, /) -> None:
    for item in items:
        target.append(item)


@formula("extend", on=deque)
def extend_deque(target: deque[Any], items: Any, /) -> None:
    for item in list_of(items):  # it may be the target itself
        target.append(item)


@formula("py::iadd", on=list, when=lambda target, items: items != TRANSIENT)
def extended(target: list[Any], items: Any) -> list[Any]:
    target.extend(items)
    return target


@formula("py::add", on=list, when=lambda first, second: is_list(second))
def joined(first: list[Any], second: list[Any]) -> list[Any]:
    return extended(list_of(first), second)


@formula("py::mul", on=list, when=lambda items, times: isinstance(times, Scalar) and times.cls is int)
def repeated(items: list[Any], times: int) -> list[Any]:
    made: list[Any] = []
    append_repeats(made, items, times)
    return made


@formula("reverse", on=list)
def reverse(items: list[Any], /) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


@formula("py::getitem", on=list, when=lambda items, part: _is_slice_of_integers(part))
def sliced(items: list[Any], part: slice) -> list[Any]:
    made: list[Any] = []
    append_slice(made, items, part)
    return made


@formula("py::setitem", on=list, when=lambda items, part, new: _is_slice_of_integers(part))
def replace_slice(items: list[Any], part: slice, new: Any) -> None:
    fresh, places = list_of(new), positions(len(items), part)
    if len(fresh) == len(places):
        for position, item in zip(places, fresh):
            items[position] = item
    elif usually(is_contiguous(part)):
        start, stop = gap_at(len(items), part)
        fresh.extend(items[stop:])
        truncate(items, start)
        items.extend(fresh)
    else:
        items[part] = fresh


@formula("py::delitem", on=list, when=lambda items, part: _is_slice_of_integers(part))
def delete_slice(items: list[Any], part: slice) -> None:
    if not usually(is_contiguous(part)):
        del items[part]
        return
    start, stop = gap_at(len(items), part)
    for position in range(stop, len(items)):
        items[position - stop + start] = items[position]
    truncate(items, len(items) - stop + start)


@formula("__getitem__", on=(list, dict))
def item_at(items: Any, key: Any, /) -> Any:
    return items[key]


@formula("py::contains", on=SEARCHED)
def has_item(items: list[Any], wanted: Any) -> bool:
    return any(is_same_item(item, wanted) for item in items)


@formula("count", on=SEARCHED)
def count(items: list[Any], wanted: Any, /) -> int:
    return sum(1 for item in items if is_same_item(item, wanted))


@formula("index", on=SEARCHED)
def index(items: list[Any], wanted: Any, /) -> int:
    for position, item in enumerate(items):
        if is_same_item(item, wanted):
            return position
    raise type(items)().index(wanted)  # type: ignore[misc]


@formula("remove", on=list)
def remove(items: list[Any], wanted: Any, /) -> None:
    for position, item in enumerate(items):
        if is_same_item(item, wanted):
            del items[position]
            return
    raise list.remove([], wanted)  # type: ignore[misc]


@formula(getattr, on=object, when=lambda owner, name, default: isinstance(owner, Ref) and isinstance(name, Literal))
def attribute_or(owner: Any, name: str, default: Any, /) -> Any:
    return getattr(owner, name) if hasattr(owner, name) else default
