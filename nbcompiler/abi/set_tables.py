"""The tables of CPython's own sets, read and written in place. No public function gives a set a chosen order."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.memory import ALL_WORDS, ListMemory
from nbcompiler.abi.routines import hashes, sets

FILL, USED, MASK, TABLE, _, FINGER, SMALL_TABLE = range(object.__basicsize__ // 8 - 1, object.__basicsize__ // 8 + 6)
"""The fields of a `PySetObject`, as offsets in `ALL_WORDS`. Each slot of a table is a key and its hash."""
LIST_LENGTH = FILL

_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))


class Tables(NamedTuple):
    """Those of some sets, one after another."""

    states: Any
    """For each slot, the word with which its entry in the native heap starts."""
    sizes: list[int]
    fingers: list[int]


def _slots_of(keys: set[Any]) -> bytes:
    """CPython lets another thread in only at a call or a jump, so this one statement sees the table whole."""
    head, copy = id(keys) // 8, bytearray()
    copy[:] = ALL_WORDS[(first := ALL_WORDS[head + TABLE] // 8 - 1) : first + 2 * ALL_WORDS[head + MASK] + 2]
    return bytes(copy)


def tables_of(each: Sequence[set[Any]]) -> Tables:
    raw = list(map(_slots_of, each))
    keys, hashed = np.frombuffer(b"".join(raw), np.int64).reshape(-1, 2).T
    states = np.where(hashed == -1, at.DUMMY, ~hashed) * (keys != 0)
    return Tables(states, [len(slots) // 16 for slots in raw], [ALL_WORDS[id(keys) // 8 + FINGER] for keys in each])


def holds_key(states: Any) -> Any:
    return (states != 0) & (states != at.DUMMY)


def arrange(target: set[Any], keys: list[Any], states: Any, finger: int) -> None:
    """Make a set hold some keys, in the slots that have one. The list is used up."""
    is_key = holds_key(states)
    if list(map(hash, keys)) != (~states[is_key]).tolist():  # an instance that native code made had no address yet
        target.clear()
        return target.update(keys)
    slots = np.stack([np.where(states == at.DUMMY, _dummy(), 0), np.where(states == at.DUMMY, -1, 0)], 1)
    slots[is_key, 0], slots[is_key, 1] = list(map(id, keys)), ~states[is_key]
    head, words = id(target) // 8, memoryview(slots.tobytes()).cast("q")
    if not (table := 8 * (head + SMALL_TABLE + 1) if len(states) == sets.LEAST_SLOTS else _allocate(words.nbytes)):
        raise MemoryError
    fields = memoryview(np.array([np.count_nonzero(states), len(keys), len(states) - 1, table]).tobytes()).cast("q")
    place, own, owner = (
        slice(table // 8 - 1, table // 8 - 1 + len(words)),
        slice(head + FILL, head + TABLE + 1),
        id(keys),
    )
    target.clear()
    # With no call in between, no other thread sees half of this. The set takes over the list's references.
    ALL_WORDS[place], ALL_WORDS[own], ALL_WORDS[owner // 8 + LIST_LENGTH] = words, fields, 0
    ALL_WORDS[head + FINGER] = finger


@cache
def _dummy() -> int:
    (emptied := {0}).remove(0)
    return int(memoryview(_slots_of(emptied)).cast("q")[0])


@cache
def are_known() -> bool:
    """Whether this Python lays its sets out, and fills them, as native code does."""
    real, heap, head = set[Any](), ListMemory(), id(probe := {5}) // 8
    if ALL_WORDS[head + FILL : head + TABLE + 1].tolist() != [1, len(probe), 7, 8 * (head + SMALL_TABLE + 1)]:
        return False
    sets.start(heap, header := heap.new(at.header_words(set)), 1, sets.LEAST_SLOTS)
    for number in range(60):
        hashed = hashes.of_tuple(heap, hashes.with_item(heap, hashes.PRIME_5, hashes.of_float(heap, number / 3)), 1)
        real.add((number / 3,))
        sets.occupy(heap, header, 1, -sets.next_match(heap, header, 1, hashed, 0), hashed)
        if number % 3 == 0:
            real.pop()
            sets.vacate(heap, header, 1, sets.entry_to_pop(heap, header, 1))
    return bool(heap.words[heap[header + at.ENTRIES] - 1 :][: heap[header + at.USED]] == tables_of([real])[0].tolist())
