"""Built-ins that consume an iterable, and the methods of lists and deques."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.types import SEQUENCES, Literal, Ref, Scalar, Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import check_room, is_same_item, positions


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


@formula(min, on=Iterable)
def min_by(items: Any, /, *, key: Callable[[Any], Any]) -> Any:
    found = False
    for item in items:
        rank = key(item)
        if not found or rank < least:  # type: ignore[has-type]  # noqa: F821
            best, least, found = item, rank, True  # noqa: F841
    if not found:
        raise min(())
    return best


@formula(max, on=Iterable)
def max_by(items: Any, /, *, key: Callable[[Any], Any]) -> Any:
    found = False
    for item in items:
        rank = key(item)
        if not found or rank > most:  # type: ignore[has-type]  # noqa: F821
            best, most, found = item, rank, True  # noqa: F841
    if not found:
        raise max(())
    return best


@formula(any, on=Iterable)
def any_of(items: Any, /) -> bool:
    return any(item for item in items)


@formula(all, on=Iterable)
def all_of(items: Any, /) -> bool:
    return all(item for item in items)


@formula("copy", on=list)
@formula(list, on=Iterable)
def list_of(items: Any, /) -> list[Any]:
    return [item for item in items]  # noqa: C416


@formula(deque, on=Iterable)
def deque_of(items: Any, /) -> deque[Any]:
    made: deque[Any] = deque()
    for item in items:
        made.append(item)
    return made


@formula("extend", on=SEQUENCES)
def extend(target: list[Any], items: Any, /) -> None:
    for item in list_of(items):  # it may be the list itself
        target.append(item)


@formula("py::iadd", on=list)
def extended(target: list[Any], items: Any) -> list[Any]:
    extend(target, items)
    return target


@formula("py::add", on=list, when=lambda first, second: is_list(second))
def joined(first: list[Any], second: list[Any]) -> list[Any]:
    return extended(list_of(first), second)


@formula("py::mul", on=list, when=lambda items, times: isinstance(times, Scalar) and times.cls is int)
def repeated(items: list[Any], times: int) -> list[Any]:
    check_room(len(items) * times)
    return [item for _ in range(times) for item in items]


@formula("reverse", on=list)
def reverse(items: list[Any], /) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


@formula("insert", on=list)
def insert(items: list[Any], index: int, item: Any, /) -> None:
    count = len(items)
    place = min(index, count) if index >= 0 else max(index + count, 0)
    items.append(item)
    for position in range(count, place, -1):
        items[position] = items[position - 1]
    items[place] = item


@formula("py::getitem", on=list, when=lambda items, part: _is_slice_of_integers(part))
def sliced(items: list[Any], part: slice) -> list[Any]:
    return [items[position] for position in positions(len(items), part)]


@formula("py::contains", on=list)
def has_item(items: list[Any], wanted: Any) -> bool:
    return any(is_same_item(item, wanted) for item in items)


@formula("count", on=list)
def count(items: list[Any], wanted: Any, /) -> int:
    return sum(1 for item in items if is_same_item(item, wanted))


@formula("index", on=list)
def index(items: list[Any], wanted: Any, /) -> int:
    for position, item in enumerate(items):
        if is_same_item(item, wanted):
            return position
    raise list.index([], wanted)  # type: ignore[misc]


@formula("remove", on=list)
def remove(items: list[Any], wanted: Any, /) -> None:
    for position, item in enumerate(items):
        if is_same_item(item, wanted):
            del items[position]
            return
    raise list.remove([], wanted)  # type: ignore[misc]


@formula("py::eq", on=list, when=lambda first, second: is_list(second))
def are_equal(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(is_same_item(one, other) for one, other in zip(first, second))


@formula("py::ne", on=list, when=lambda first, second: is_list(second))
def differ(first: list[Any], second: list[Any]) -> bool:
    return not are_equal(first, second)
