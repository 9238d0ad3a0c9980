"""Built-in behaviour that is easiest said in Python. The compiler inlines these in place of the real ones."""

from __future__ import annotations

import math
import sys
from typing import Any

SUM_IS_COMPENSATED = sys.version_info >= (3, 12)


def add_to_sum(total: Any, error: float, item: Any) -> tuple[Any, float]:
    """One step of `sum`, which carries the rounding error along for as long as it meets only Python's numbers."""
    if type(total) is float:
        if type(item) is float:
            rounded = total + item
            return rounded, error + ((total - rounded) + item if abs(total) >= abs(item) else (item - rounded) + total)
        if type(item) is not int and type(item) is not bool:
            return finish_sum(total, error) + item, 0.0
    return total + item, error


def finish_sum(total: Any, error: float) -> Any:
    return total + error if type(total) is float and error and math.isfinite(error) else total


def sum_of(items: Any, start: Any = 0, /) -> Any:
    return sum((item for item in items), start)


def min_of(items: Any, /) -> Any:
    return min(item for item in items)


def max_of(items: Any, /) -> Any:
    return max(item for item in items)


def any_of(items: Any, /) -> bool:
    return any(item for item in items)


def all_of(items: Any, /) -> bool:
    return all(item for item in items)


def list_of(items: Any, /) -> list[Any]:
    return [item for item in items]  # noqa: C416


def extend(target: list[Any], items: Any, /) -> None:
    for item in list_of(items):  # it may be the list itself
        target.append(item)


def extended(target: list[Any], items: Any) -> list[Any]:
    extend(target, items)
    return target


def joined(first: list[Any], second: list[Any]) -> list[Any]:
    return extended(list_of(first), second)


def check_room(entries: int) -> None:
    """Raise `MemoryError` at once if a list cannot be so long. Untouched memory costs nothing."""
    if entries > sys.maxsize // 8:
        raise MemoryError
    bytes(8 * max(entries, 0))


def repeated(items: list[Any], times: int) -> list[Any]:
    check_room(len(items) * times)
    return [item for _ in range(times) for item in items]


def reverse(items: list[Any], /) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


def insert(items: list[Any], index: int, item: Any, /) -> None:
    count = len(items)
    place = min(index, count) if index >= 0 else max(index + count, 0)
    items.append(item)
    for position in range(count, place, -1):
        items[position] = items[position - 1]
    items[place] = item


def sliced(items: list[Any], start: int | None, stop: int | None) -> list[Any]:
    count = len(items)
    low = 0 if start is None else max(start + count, 0) if start < 0 else start
    high = count if stop is None else stop + count if stop < 0 else min(stop, count)
    return [items[position] for position in range(low, high)]


def has_item(items: list[Any], wanted: Any) -> bool:
    """For items that are equal to themselves. A NaN is found by identity."""
    return any(item == wanted for item in items)


def get(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    return table[key] if key in table else default  # noqa: SIM401


def set_default(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if key not in table:
        table[key] = default
    return table[key]
