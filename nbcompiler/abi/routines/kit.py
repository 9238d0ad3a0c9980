"""What routines need beyond Python's operators. Machine code has an intrinsic for each."""

from __future__ import annotations

import struct
from typing import Any

Heap = Any
"""Indexed by address."""


def new_words(heap: Heap, count: int) -> int:
    """The address of so many zeros."""
    return int(heap.new(count))


def move_words(heap: Heap, target: int, source: int, count: int) -> None:
    heap.words[target - 1 : target - 1 + count] = heap.words[source - 1 : source - 1 + count]


def copy_words(heap: Heap, target: int, source: int, count: int) -> None:
    """As `move_words`, for an entry's few words, which do not overlap."""
    move_words(heap, target, source, count)


def wrapping_add(left: int, right: int) -> int:
    return (left + right + 2**63) % 2**64 - 2**63


def wrapping_mul(left: int, right: int) -> int:
    return wrapping_add(left * right, 0)


def hash_of_bytes(heap: Heap, address: int, count: int) -> int:
    """CPython's, with this process's secret."""
    words = (heap[address + k].to_bytes(8, "little", signed=True) for k in range(count + 7 >> 3))
    return hash(b"".join(words)[:count])


def bits_at(heap: Heap, address: int) -> int:
    """Of a word that holds a float."""
    return int(struct.unpack("q", struct.pack("d", heap[address]))[0])
