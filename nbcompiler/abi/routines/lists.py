"""Growing a list or a deque."""

from __future__ import annotations

from nbcompiler.abi.heap_layout import CAPACITY, ENTRIES, FRONT, LENGTH
from nbcompiler.abi.routines.kit import Heap, move_words, new_words

LEAST_CAPACITY = 4


def move(heap: Heap, header: int, width: int, more: int, has_front: int) -> int:
    """To a block with room for as many entries again, or for `more` if that is more; and perhaps as much in front."""
    length = heap[header + LENGTH]
    capacity = max(length + max(length, more), LEAST_CAPACITY)
    front = capacity - length if has_front != 0 else 0
    entries = new_words(heap, (front + capacity) * width) + front * width
    move_words(heap, entries, heap[header + ENTRIES], length * width)
    heap[header + ENTRIES], heap[header + CAPACITY], heap[header + FRONT] = entries, capacity, front
    return 0
