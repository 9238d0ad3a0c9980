"""The collector's marking, which is compiled. It follows references by a table of the heap's layouts."""

from __future__ import annotations

from typing import Any

from numba.core.types import int64

from nbcompiler.abi.heap_layout import ENTRIES
from nbcompiler.runtime.calling.descriptions import ARRAYS, COUNT_WORD, OWNED, PLACES, POINTERS, WIDTH
from nbcompiler.runtime.intrinsics.frame import advance, pointer
from nbcompiler.runtime.intrinsics.scalars import wrapping_mul

SPREAD = 0x5851F42D4C957F2D


def _word(address: int) -> Any:
    return pointer(8 * address, int64)[0]


def _is_new(seen: Any, room: int, address: int) -> Any:
    """Add an address to a hash table of `2 * room` places."""
    place = wrapping_mul(address, SPREAD) >> 24
    while seen[place & 2 * room - 1] != 0:
        if seen[place & 2 * room - 1] == address:
            return False
        place += 1
    seen[place & 2 * room - 1] = address
    return True


def mark(layouts: Any, pending: Any, seen: Any, found: Any, count: int, room: int) -> Any:
    """`pending` starts with so many roots, each an address and where its layout is. Gives -1 if `room` is too little.

    Otherwise it gives how many words of `found` it has filled: with the addresses of blocks, and with the negatives of
    arrays' owners.
    """
    filled, visited = 0, count
    for k in range(count):
        _is_new(seen, room, pending[2 * k])
    while count > 0:
        count -= 1
        address, layout = pending[2 * count], advance(layouts, pending[2 * count + 1])
        is_container = layout[COUNT_WORD] >= 0
        entries = _word(address + layout[COUNT_WORD]) if is_container else 1
        if filled + 3 + entries * layout[ARRAYS] > 4 * room:
            return -1
        found[filled], filled = address, filled + 1
        for k in range(2):
            found[filled] = _word(address + layout[OWNED + k]) if layout[OWNED + k] > 0 else 0
            filled += 1 if found[filled] > 0 else 0
        arrays = advance(layout, PLACES + 2 * layout[POINTERS])
        for number in range(entries if layout[POINTERS] + layout[ARRAYS] > 0 else 0):
            entry = _word(address + ENTRIES) + number * layout[WIDTH] if is_container else address
            for k in range(layout[ARRAYS]):
                found[filled], filled = -_word(entry + arrays[k] + 1), filled + 1
            for k in range(layout[POINTERS]):
                target = _word(entry + layout[PLACES + 2 * k])
                if target > 0 and _is_new(seen, room, target):
                    if visited == room:
                        return -1
                    pending[2 * count], pending[2 * count + 1] = target, layout[PLACES + 2 * k + 1]
                    count, visited = count + 1, visited + 1
    return filled
