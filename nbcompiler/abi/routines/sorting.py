"""A stable sort of rows. A row is the words of a key, most significant first, and then its position.

A *radix sort* puts many rows in the order of their leading bits, with no branch to guess. A *merge sort* does the rest.
"""

from __future__ import annotations

from nbcompiler.abi.routines.kit import Heap, bits_at, copy_words, move_words, new_words
from nbcompiler.abi.routines.strings import difference

FIRST_RUN, MAGNITUDE = 6, 2**63 - 1
MANY_ROWS, DIGITS, DIGIT_BITS, NUMBER_BITS = 400, 3, 11, 30
DIGIT_MASK, NUMBER_MASK = (1 << DIGIT_BITS) - 1, (1 << NUMBER_BITS) - 1


def _precedes(heap: Heap, row: int, other: int, width: int, strings: int) -> bool:
    for k in range(width - 1):
        if heap[row + k] != heap[other + k]:
            if strings >> k & 1 == 0:
                return bool(heap[row + k] < heap[other + k])
            gap = difference(heap, heap[row + k], heap[other + k])
            if gap != 0:
                return gap < 0
    return False


def _merge(heap: Heap, target: int, start: int, middle: int, stop: int, width: int, strings: int) -> None:
    left, right = start, middle
    if right < stop and _precedes(heap, right, right - width, width, strings):
        while left < middle and right < stop:
            step = width * int(_precedes(heap, right, left, width, strings))
            copy_words(heap, target, left if step == 0 else right, width)
            target, left, right = target + width, left + width - step, right + step
    move_words(heap, target, left, middle - left)
    move_words(heap, target + middle - left, right, stop - right)


def _merge_sort(heap: Heap, rows: int, spare: int, count: int, width: int, strings: int) -> None:
    for number in range(1, count):
        place, first = rows + number * width, rows + (number - number % FIRST_RUN) * width
        copy_words(heap, spare, place, width)
        while place > first and _precedes(heap, spare, place - width, width, strings):
            copy_words(heap, place, place - width, width)
            place -= width
        copy_words(heap, place, spare, width)
    source, target, run, size = rows, spare, FIRST_RUN * width, count * width
    while run < size:
        start = 0
        while start < size:
            middle, stop = min(start + run, size), min(start + 2 * run, size)
            _merge(heap, target + start, source + start, source + middle, source + stop, width, strings)
            start = stop
        source, target, run = target, source, 2 * run
    if source != rows:
        move_words(heap, rows, source, size)


def _radix_sorted(heap: Heap, rows: int, count: int, width: int) -> int:
    """A word for each row, in order: the leading bits in which its first word exceeds the least, and its number."""
    least = most = heap[rows] >> 1
    for number in range(count):
        least, most = min(least, heap[rows + number * width] >> 1), max(most, heap[rows + number * width] >> 1)
    dropped = 0
    while most - least >> dropped >= 1 << DIGITS * DIGIT_BITS - 1:
        dropped += 1
    tags, counts = new_words(heap, 2 * count), new_words(heap, DIGITS << DIGIT_BITS)
    for number in range(count):
        word = heap[rows + number * width]
        leading = (word >> 1) - least >> dropped - 1 if dropped > 0 else word - 2 * least
        heap[tags + number] = leading << NUMBER_BITS | number
        for digit in range(DIGITS):
            heap[counts + (digit << DIGIT_BITS) + (leading >> digit * DIGIT_BITS & DIGIT_MASK)] += 1
    spare = tags + count
    for digit in range(DIGITS):
        places, place, shift = counts + (digit << DIGIT_BITS), spare, NUMBER_BITS + digit * DIGIT_BITS
        if heap[places + (heap[tags] >> shift & DIGIT_MASK)] < count:
            for value in range(DIGIT_MASK + 1):
                heap[places + value], place = place, place + heap[places + value]
            for number in range(count):
                tag = heap[tags + number]
                place = heap[places + (tag >> shift & DIGIT_MASK)]
                heap[place], heap[places + (tag >> shift & DIGIT_MASK)] = tag, place + 1
            tags, spare = spare, tags
    return tags


def sort_rows(heap: Heap, rows: int, count: int, width: int, floats: int, strings: int) -> int:
    """Gives where the sorted rows are. `floats` and `strings` have a bit for each word that holds one."""
    spare, tags = new_words(heap, count * width), 0
    for k in range(width):
        for number in range(count if floats >> k & 1 != 0 else 0):
            bits = bits_at(heap, rows + number * width + k)
            heap[rows + number * width + k] = bits if bits >= 0 else -(bits & MAGNITUDE)
    if MANY_ROWS <= count < 1 << NUMBER_BITS and strings & 1 == 0:
        tags = _radix_sorted(heap, rows, count, width)
        for number in range(count):
            copy_words(heap, spare + number * width, rows + (heap[tags + number] & NUMBER_MASK) * width, width)
        rows, spare = spare, rows
    start = 0
    while start < count:
        stop = start + 1 if tags != 0 else count
        while stop < count and heap[tags + stop] >> NUMBER_BITS == heap[tags + start] >> NUMBER_BITS:
            stop += 1
        _merge_sort(heap, rows + start * width, spare, stop - start, width, strings)
        start = stop
    return rows
