"""What formulas call, and native code knows by a decomposition."""

from __future__ import annotations

from random import Random
from typing import Any

from nbcompiler.abi.set_tables import arrange, tables_of


def usually(test: bool) -> bool:
    """Native code goes on only if the test holds. To Python it never does, so Python takes the built-in way."""
    return False


def is_same_item(item: Any, wanted: Any) -> bool:
    return item is wanted or bool(item == wanted)


def is_ordered(key: Any) -> bool:
    """Natively, whether a key holds no NaN, so that every stable sort gives one order."""
    return False


def positions(size: int, part: slice) -> range:
    return range(size)[part]


def stored(table: dict[Any, Any], key: Any) -> Any:
    """The value of a key that is present."""
    return dict.__getitem__(table, key)


def factory_of(table: Any) -> Any:
    return table.default_factory


def append_slice(target: list[Any], items: list[Any], part: slice) -> None:
    target += items[part]


def append_repeats(target: list[Any], items: list[Any], times: int) -> None:
    target += items * times


def next_float(source: Random) -> float:
    return source.random()


def next_bits(source: Random, count: int) -> int:
    return source.getrandbits(count)


def has_length(items: Any, count: int) -> bool:
    """As `usually`, for the length of a sequence."""
    return False


def is_contiguous(part: slice) -> bool:
    return part.step in (None, 1)


def gap_at(size: int, part: slice) -> tuple[int, int]:
    """Where a slice with a step of 1 starts and stops."""
    start, stop, _ = part.indices(size)
    return start, max(start, stop)


def truncate(items: list[Any], length: int) -> None:
    del items[length:]


def has_plain_keys(keys: list[Any]) -> bool:
    """Whether `sort_by_keys` takes them. Python's does."""
    return True


def sort_by_keys(positions: list[int], keys: list[Any], reverse: bool) -> None:
    """The positions are all those of the keys, in rising order."""
    positions.sort(key=keys.__getitem__, reverse=reverse)


def end_of_run(text: str, start: int, is_space: bool) -> int:
    return next((k for k in range(start, len(text)) if text[k].isspace() != is_space), len(text))


def merge(keys: set[Any], more: set[Any]) -> None:
    keys.update(more)


def add_keys(keys: set[Any], table: dict[Any, Any]) -> bool:
    """Gives whether it has. Native code only makes the room, as CPython does first."""
    keys.update(table)
    return True


def drop_dummies(keys: set[Any]) -> None:
    keys.difference_update(())


def become(keys: set[Any], other: set[Any]) -> None:
    """Take another set's keys, in their very slots."""
    arrange(keys, list(other), tables_of([other]).states, *tables_of([keys]).fingers)
