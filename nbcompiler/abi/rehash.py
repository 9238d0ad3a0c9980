"""Rebuilding a dict or a set in the native heap. Numba compiles this once, and the reference interpreter runs it."""

from __future__ import annotations

from typing import Any

from nbcompiler.abi.heap_layout import CAPACITY, ENTRIES, MASK, TABLE, USED

PLACES = 6
"""The words for the table, for each entry that is wanted. The greatest power of two among them is used."""


def rehash(words: Any, header: int, block: int, wanted: int, width: int, is_log: int) -> int:
    """Move the entries to a zeroed block of `wanted * (2 * width + PLACES)` words, and index them.

    Those that are deleted are dropped, unless the entries are a set's log. `words` starts at address 1.
    """
    table, places = block + 2 * wanted * width, 1
    while 2 * places <= PLACES * wanted:
        places *= 2
    source, entry = words[header + ENTRIES - 1], block
    end, used = source + words[header + USED - 1] * width, 0
    while source < end:
        place, offset = words[source - 1], 0
        if place >= 0 or is_log != 0:
            while offset < width:
                words[entry + offset - 1] = words[source + offset - 1]
                offset += 1
            while place >= 0 and words[table + (place & (places - 1)) - 1] != 0:
                place += 1
            if place >= 0:
                words[table + (place & (places - 1)) - 1] = entry
            entry, used = entry + width, used + 1
        source += width
    words[header + ENTRIES - 1], words[header + TABLE - 1], words[header + USED - 1] = block, table, used
    words[header + CAPACITY - 1] = 2 * wanted if 4 * wanted < places else places >> 1
    words[header + MASK - 1] = places - 1
    return 0
