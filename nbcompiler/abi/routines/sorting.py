"""A stable merge sort of rows. A row is the words of a key, most significant first, and then its position."""

from __future__ import annotations

from nbcompiler.abi.routines.kit import Heap, bits_at, new_words
from nbcompiler.abi.routines.strings import difference

FIRST_RUN, MAGNITUDE = 6, 2**63 - 1


def _precedes(heap: Heap, row: int, other: int, width: int, strings: int) -> bool:
    for k in range(width - 1):
        if heap[row + k] != heap[other + k]:
            if strings >> k & 1 == 0:
                return bool(heap[row + k] < heap[other + k])
            gap = difference(heap, heap[row + k], heap[other + k])
            if gap != 0:
                return gap < 0
    return False


def _copy(heap: Heap, target: int, source: int, count: int) -> None:
    for k in range(count):
        heap[target + k] = heap[source + k]


def _merge(heap: Heap, target: int, start: int, middle: int, stop: int, width: int, strings: int) -> None:
    left, right = start, middle
    if right < stop and _precedes(heap, right, right - width, width, strings):
        while left < middle and right < stop:
            step = width * int(_precedes(heap, right, left, width, strings))
            _copy(heap, target, left if step == 0 else right, width)
            target, left, right = target + width, left + width - step, right + step
    _copy(heap, target, left, middle - left)
    _copy(heap, target + middle - left, right, stop - right)


def sort_rows(heap: Heap, rows: int, count: int, width: int, floats: int, strings: int) -> int:
    """Gives where the sorted rows are. `floats` and `strings` have a bit for each word that holds one."""
    size = count * width
    spare = new_words(heap, size + width)
    for k in range(width):
        for number in range(count if floats >> k & 1 != 0 else 0):
            bits = bits_at(heap, rows + number * width + k)
            heap[rows + number * width + k] = bits if bits >= 0 else -(bits & MAGNITUDE)
    for number in range(count):
        place, first = rows + number * width, rows + (number - number % FIRST_RUN) * width
        _copy(heap, spare, place, width)
        while place > first and _precedes(heap, spare, place - width, width, strings):
            _copy(heap, place, place - width, width)
            place -= width
        _copy(heap, place, spare, width)
    run = FIRST_RUN * width
    while run < size:
        start = 0
        while start < size:
            middle, stop = min(start + run, size), min(start + 2 * run, size)
            _merge(heap, spare + start, rows + start, rows + middle, rows + stop, width, strings)
            start = stop
        rows, spare, run = spare, rows, 2 * run
    return rows
