"""Rebuilding a dict, and searching one."""

from __future__ import annotations

from nbcompiler.abi.heap_layout import CAPACITY, DELETED, ENTRIES, LENGTH, MASK, TABLE, USED
from nbcompiler.abi.routines.kit import Heap, new_words

LEAST_PLACES = 16


def rehash(heap: Heap, header: int, width: int) -> int:
    """Move the entries that are not deleted to a block with as much room again, and index them."""
    places = LEAST_PLACES
    while places < 3 * heap[header + LENGTH]:
        places *= 2
    entry = block = new_words(heap, (places >> 1) * width + places)
    table = block + (places >> 1) * width
    for number in range(heap[header + USED]):
        source = heap[header + ENTRIES] + number * width
        place = heap[source]
        if place != DELETED:
            for offset in range(width):
                heap[entry + offset] = heap[source + offset]
            while heap[table + (place & (places - 1))] != 0:
                place += 1
            heap[table + (place & (places - 1))] = entry
            entry += width
    heap[header + ENTRIES], heap[header + TABLE], heap[header + USED] = block, table, heap[header + LENGTH]
    heap[header + CAPACITY], heap[header + MASK] = places >> 1, places - 1
    return 0


def place_of(heap: Heap, table: int, mask: int, hashed: int, offset: int, key: int) -> int:
    """The place in a table at which a key of one word is, or would go."""
    place = hashed & mask
    entry = heap[table + place]
    while entry != 0 and (heap[entry] != hashed or heap[entry + offset] != key):
        place = (place + 1) & mask
        entry = heap[table + place]
    return table + place
