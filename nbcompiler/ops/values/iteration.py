"""Loops that pass between native code and Python.

Native code holds an iterator as its sources and a position, and Python's own iterators show neither. So one that leaves
a region is a `Walk`, which only a loop of the host ever sees, and which can enter a region again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

DICT_VIEWS: dict[type, str] = {type(getattr({}, method)()): method for method in ("keys", "values", "items")}


@dataclass(frozen=True, eq=False)
class Walk:
    """The iterator `cls(*fields)`, not yet begun. The fields of an `islice` are its source and its start, and those of
    a `dict` are the dict, the name of a view, and the size that the dict had when the loop began. A `set` and a
    `reversed` list also have the length that they had then."""

    cls: type
    fields: tuple[Any, ...]

    def __iter__(self) -> Iterator[Any]:
        return _from_position(self, 0)


def rest_of(iterable: Iterable[Any], taken: int) -> Walk:
    if type(iterable) is Walk and iterable.cls is islice:
        iterable, taken = iterable.fields[0], iterable.fields[1] + taken
    return Walk(islice, (iterable, taken))


def _from_position(source: Any, taken: int) -> Iterator[Any]:
    """An iterator that has given `taken` items. Where it can, it does not step through them."""
    if type(source) in (range, tuple, str, np.ndarray):
        rest: Iterable[Any] = source[taken:]
        return iter(rest)
    if type(source) is list:
        iterator = iter(source)
        iterator.__setstate__(taken)  # type: ignore[attr-defined]
        return iterator
    if type(source) is not Walk:
        return islice(source, taken, None)
    if source.cls is islice:
        return _from_position(source.fields[0], source.fields[1] + taken)
    if source.cls is zip:
        return zip(*(_from_position(part, taken) for part in source.fields))
    if source.cls is enumerate:
        return enumerate(_from_position(source.fields[0], taken), source.fields[1] + taken)
    if source.cls is reversed and len(source.fields) == 2:
        items, length = source.fields
        backwards: Iterator[Any] = reversed(items)
        position = length - 1 - taken if length - taken <= len(items) else -1
        backwards.__setstate__(position)  # type: ignore[attr-defined]
        return backwards
    if source.cls in (dict, set):
        table, *view, size = source.fields
        if len(table) != size:
            raise RuntimeError(f"{'dictionary' if view else 'Set'} changed size during iteration")
        return islice(getattr(table, *view)() if view else table, taken, None)
    return islice(source.cls(*source.fields), taken, None)
