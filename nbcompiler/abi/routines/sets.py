"""A set's table is CPython's, slot for slot, so that its order is too. These follow the policies of `setobject.c`."""

from __future__ import annotations

from nbcompiler.abi.heap_layout import CHANGES, DUMMY, ENTRIES, FILL, FINGER, LAST_SLOT, LENGTH, PASSED, USED
from nbcompiler.abi.routines.kit import Heap, copy_words, new_words

LEAST_SLOTS, NEIGHBOURS, PERTURBATION_BITS, LARGE = 8, 9, 5, 50_000


def is_key(heap: Heap, entry: int) -> bool:
    return bool(heap[entry] != 0 and heap[entry] != DUMMY)


def neighbours_of(heap: Heap, slot: int, slots: int) -> int:
    """How many of the next slots are tried before a search jumps."""
    return NEIGHBOURS if slot + NEIGHBOURS < slots else 0


def shifted(heap: Heap, perturbation: int) -> int:
    return perturbation >> PERTURBATION_BITS & (1 << 64 - PERTURBATION_BITS) - 1


def next_match(heap: Heap, header: int, width: int, hashed: int, skipped: int) -> int:
    """The entry with some hash that a search meets once it has `skipped` so many of them.

    With none, it gives the negative of where a new key goes: the last dummy on the way, or else the empty slot.
    """
    table, slots, perturbation, free = heap[header + ENTRIES], heap[header + USED], hashed, 0
    slot, seen = hashed & slots - 1, 0
    while True:
        for step in range(neighbours_of(heap, slot, slots) + 1):
            entry = table + (slot + step) * width
            if heap[entry] == 0:
                return int(-entry if free == 0 else -free)
            if heap[entry] == ~hashed:
                if seen == skipped:
                    return int(entry)
                seen += 1
            if heap[entry] == DUMMY:
                free = entry
        perturbation = shifted(heap, perturbation)
        slot = (5 * slot + 1 + perturbation) & slots - 1


def empty_slot(heap: Heap, header: int, width: int, hashed: int) -> int:
    """The entry at which a key goes, in a table that has no dummies and does not hold it."""
    return -next_match(heap, header, width, hashed, -1)


def start(heap: Heap, header: int, width: int, slots: int) -> int:
    """Make a set empty, with a new table."""
    heap[header + ENTRIES], heap[header + USED] = new_words(heap, slots * width), slots
    heap[header + LENGTH] = heap[header + FILL] = 0
    heap[header + CHANGES] += 1
    return 0


def resize(heap: Heap, header: int, width: int, least: int) -> int:
    """Move the keys, in their order, to the smallest table with more than `least` slots."""
    old, count, length, slots = heap[header + ENTRIES], heap[header + USED], heap[header + LENGTH], LEAST_SLOTS
    while slots <= least:
        slots *= 2
    start(heap, header, width, slots)
    for slot in range(count):
        source = old + slot * width
        if is_key(heap, source):
            entry = empty_slot(heap, header, width, ~heap[source])
            copy_words(heap, entry, source, width)
    heap[header + LENGTH] = heap[header + FILL] = length
    return 0


def is_crowded(heap: Heap, header: int, more: int) -> bool:
    return bool((heap[header + FILL] + more) * 5 >= (heap[header + USED] - 1) * 3)


def grow(heap: Heap, header: int, width: int) -> int:
    return resize(heap, header, width, heap[header + LENGTH] * (2 if heap[header + LENGTH] > LARGE else 4))


def make_room(heap: Heap, header: int, width: int, more: int) -> int:
    """Before many keys are added at once."""
    return resize(heap, header, width, (heap[header + LENGTH] + more) * 2) if is_crowded(heap, header, more) else 0


def drop_dummies(heap: Heap, header: int, width: int) -> int:
    """After many keys have been removed at once."""
    dummies = heap[header + FILL] - heap[header + LENGTH]
    return grow(heap, header, width) if dummies > heap[header + USED] - 1 >> 2 else 0


def occupy(heap: Heap, header: int, width: int, entry: int, hashed: int) -> int:
    """Count a key that has just been written."""
    was_empty = heap[entry] == 0
    heap[entry] = ~hashed
    heap[header + LENGTH] += 1
    heap[header + CHANGES] += 1
    heap[header + FILL] += 1 if was_empty else 0
    return grow(heap, header, width) if was_empty and is_crowded(heap, header, 0) else 0


def vacate(heap: Heap, header: int, width: int, entry: int) -> int:
    for offset in range(1, width):
        heap[entry + offset] = 0
    heap[entry] = DUMMY
    heap[header + LENGTH] -= 1
    heap[header + CHANGES] += 1
    return 0


def entry_to_pop(heap: Heap, header: int, width: int) -> int:
    slot = heap[header + FINGER] & heap[header + USED] - 1
    while not is_key(heap, heap[header + ENTRIES] + slot * width):
        slot = slot + 1 & heap[header + USED] - 1
    heap[header + FINGER] = slot + 1
    return int(heap[header + ENTRIES] + slot * width)


def entry_at(heap: Heap, header: int, width: int, position: int) -> int:
    """The entry of the key at some position in the order of iteration. It goes on from the last that was asked for."""
    table, slot, passed = heap[header + ENTRIES], heap[header + LAST_SLOT], heap[header + PASSED]
    if passed != position or position == 0:
        slot, passed = -1, 0
    while passed <= position:
        slot += 1
        passed += 1 if is_key(heap, table + slot * width) else 0
    heap[header + LAST_SLOT], heap[header + PASSED] = slot, passed
    return int(table + slot * width)
