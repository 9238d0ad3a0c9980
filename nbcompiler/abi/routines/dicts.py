"""Rebuilding a dict, adding to it, and searching it."""

from __future__ import annotations

from nbcompiler.abi.heap_layout import CAPACITY, DELETED, ENTRIES, LENGTH, MASK, TABLE, USED
from nbcompiler.abi.routines.kit import Heap, copy_words, new_words

LEAST_CAPACITY, PLACES_FOR_AN_ENTRY, HASH_BITS = 4, 4, 31


def home_of(heap: Heap, mask: int, hashed: int) -> int:
    """Where a search starts. The high bits of a hash are the ones that are evenly spread."""
    return hashed * (mask + 1) >> HASH_BITS


def _free_place(heap: Heap, table: int, mask: int, hashed: int) -> int:
    place = home_of(heap, mask, hashed)
    while heap[table + place] != 0:
        place = (place + 1) & mask
    return table + place


def rehash(heap: Heap, header: int, width: int) -> int:
    """Move the entries that are not deleted to a block with room for half as many again at least, and index them."""
    capacity = LEAST_CAPACITY
    while 2 * capacity < 3 * heap[header + LENGTH]:
        capacity *= 2
    entry = block = new_words(heap, capacity * (width + PLACES_FOR_AN_ENTRY))
    table, mask, first = block + capacity * width, capacity * PLACES_FOR_AN_ENTRY - 1, heap[header + ENTRIES]
    for number in range(heap[header + USED]):
        source = first + number * width
        if heap[source] != DELETED:
            heap[_free_place(heap, table, mask, heap[source])] = entry
            copy_words(heap, entry, source, width)
            entry += width
    heap[header + ENTRIES], heap[header + TABLE], heap[header + USED] = block, table, heap[header + LENGTH]
    heap[header + CAPACITY], heap[header + MASK] = capacity, mask
    return 0


def new_entry(heap: Heap, header: int, width: int, hashed: int, place: int) -> int:
    """The entry for a key that is absent. `place` is where the search for it has ended."""
    if heap[header + USED] == heap[header + CAPACITY]:
        rehash(heap, header, width)
        place = _free_place(heap, heap[header + TABLE], heap[header + MASK], hashed)
    heap[place] = entry = heap[header + ENTRIES] + heap[header + USED] * width
    heap[entry] = hashed
    heap[header + USED] += 1
    heap[header + LENGTH] += 1
    return int(entry)


def place_of(heap: Heap, table: int, mask: int, hashed: int, offset: int, key: int) -> int:
    """The place in a table at which a key of one word is, or would go."""
    place = home_of(heap, mask, hashed)
    entry = heap[table + place]
    while entry != 0 and (heap[entry] != hashed or heap[entry + offset] != key):
        place = (place + 1) & mask
        entry = heap[table + place]
    return table + place
