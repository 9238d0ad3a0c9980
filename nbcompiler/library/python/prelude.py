"""Formulas on lists, dicts and other iterables. The compiler inlines these in place of the real ones."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.types import NEVER, Ref, Scalar, Type
from nbcompiler.library.formulas import formula


def _hold_whole_numbers(items: Type, wanted: Type) -> bool:
    held = [*leaves(items.field("item")), *leaves(wanted)] if isinstance(items, Ref) else [items]
    return all(isinstance(t := widen(leaf), Scalar) and t.dtype.kind in "biu" for leaf in held if leaf != NEVER)


@formula("sum", on=Iterable)
def sum_of(items: Any, start: Any = 0, /) -> Any:
    return sum((item for item in items), start)


@formula("min", on=Iterable)
def min_of(items: Any, /) -> Any:
    return min(item for item in items)


@formula("max", on=Iterable)
def max_of(items: Any, /) -> Any:
    return max(item for item in items)


@formula("any", on=Iterable)
def any_of(items: Any, /) -> bool:
    return any(item for item in items)


@formula("all", on=Iterable)
def all_of(items: Any, /) -> bool:
    return all(item for item in items)


@formula("copy", on=list)
@formula("list", on=Iterable)
def list_of(items: Any, /) -> list[Any]:
    return [item for item in items]  # noqa: C416


@formula("extend", on=list)
def extend(target: list[Any], items: Any, /) -> None:
    for item in list_of(items):  # it may be the list itself
        target.append(item)


@formula("py::iadd", on=list)
def extended(target: list[Any], items: Any) -> list[Any]:
    extend(target, items)
    return target


@formula("py::add", on=list, when=lambda first, second: isinstance(second, Ref) and second.cls is list)
def joined(first: list[Any], second: list[Any]) -> list[Any]:
    return extended(list_of(first), second)


def check_room(entries: int) -> None:
    """Raise `MemoryError` at once if a list cannot be so long. Untouched memory costs nothing."""
    if entries > sys.maxsize // 8:
        raise MemoryError
    bytes(8 * max(entries, 0))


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


def _bound_of_slice(bound: int | None, default: int, count: int) -> int:
    if bound is None:
        return default
    return max(bound + count, 0) if bound < 0 else min(bound, count)


def sliced(items: list[Any], start: int | None, stop: int | None) -> list[Any]:
    count = len(items)
    return [items[k] for k in range(_bound_of_slice(start, 0, count), _bound_of_slice(stop, count, count))]


@formula("py::contains", on=list, when=_hold_whole_numbers)
def has_item(items: list[Any], wanted: Any) -> bool:
    """For items that are equal to themselves. A NaN is found by identity."""
    return any(item == wanted for item in items)


@formula("get", on=dict)
def get(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    return table[key] if key in table else default  # noqa: SIM401


@formula("setdefault", on=dict)
def set_default(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if key not in table:
        table[key] = default
    return table[key]
