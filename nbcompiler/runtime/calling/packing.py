"""Columns of numbers, strings and tuples of them, into the heap and out by machine code (`python_values.py`)."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nbcompiler.abi.layouts import Field
from nbcompiler.ir.types import STR, Record, Scalar, Type
from nbcompiler.runtime.calling import descriptions
from nbcompiler.runtime.calling.descriptions import FLOAT, INT, KINDS
from nbcompiler.runtime.calling.pages import data_of
from nbcompiler.runtime.calling.plan import compiled, taken_over

LEAST_ROOM, MOST_ROOM = 1 << 13, 1 << 17
_KINDS = KINDS | {np.float64: FLOAT, np.int64: INT}


def _leaves(type_: Type, path: tuple[int, ...] = ()) -> Iterator[tuple[type | None, tuple[int, ...]]]:
    """The class of each slot's values, or None if it is of no kind; and the way to it, through tuples."""
    if isinstance(type_, Record) and issubclass(type_.cls, tuple) and type_.fields:
        for place, field in enumerate(type_.fields):
            yield from _leaves(field, (*path, id(type_.cls), len(type_.fields), place))
    else:
        cls = type_.cls if isinstance(type_, Scalar) else str if type_ == STR else None
        yield cls if cls in _KINDS else None, path


def pack(field: Field, rows: Any, values: list[Any], strings: dict[str, int], new: Callable[[int], int]) -> bool:
    """`rows` is a range or an array. `strings` has the reference of each long string so far."""
    leaves = list(_leaves(field.type))
    if not all(cls for cls, _ in leaves):
        return False
    places = [0, rows.start, rows.step] if isinstance(rows, range) else [data_of(rows), 0, 0]
    words = [id(np.nan), id(values), id(strings), *places, 0, 0, 0, len(leaves)]
    for (cls, path), (offset, _) in zip(leaves, field.slots):
        words += _KINDS[cls], id(cls), offset, len(path), *path  # type: ignore[index]
    job, room = array("q", words), LEAST_ROOM // 2
    while (needed := compiled("python_values.pack")(job.buffer_info()[0])) > 0:
        room = max(needed, min(2 * room, MOST_ROOM))
        job[descriptions.NEXT_FREE] = first = new(room)
        job[descriptions.FREE_END] = first + room
    return not needed


def strings_at(references: Sequence[int]) -> list[str]:
    words = array("q", references)
    made: list[str] = taken_over(compiled("python_values.strings_at")(words.buffer_info()[0], len(words)))
    return made
