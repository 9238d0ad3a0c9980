"""CPython's hashes, on which the order of a set depends."""

from __future__ import annotations

import math
import sys

from nbcompiler.abi.heap_layout import CHARACTERS, HASH, LENGTH, LENGTH_BITS, PYTHON_HASH, SHORT
from nbcompiler.abi.routines.kit import Heap, hash_of_bytes, new_words, wrapping_add, wrapping_mul

MODULUS, OF_INFINITY = sys.hash_info.modulus, sys.hash_info.inf
CONGRUENT_TO_ONE = MODULUS + 1.0
PRIME_1, PRIME_2, PRIME_5 = 11400714785074694791 - 2**64, 14029467366897019727 - 2**64, 2870177450012600261
"""Those of xxHash. The hash of a tuple starts as the last."""
FNV_PRIME = 0x100000001B3


def of_int(heap: Heap, number: int) -> int:
    if number >= 0:
        return number if number < MODULUS else number % MODULUS
    return -2 if number % -MODULUS == -1 else number % -MODULUS


def of_float(heap: Heap, number: float) -> int:
    """The sum of its digits in base 2**61."""
    rest, total = abs(number), 0
    if rest == math.inf:
        rest, total = 0.0, OF_INFINITY
    while rest >= CONGRUENT_TO_ONE:
        rest /= CONGRUENT_TO_ONE
    while rest > 0.0:
        total, rest = (total + int(rest)) % MODULUS, (rest - int(rest)) * CONGRUENT_TO_ONE
    return of_int(heap, -total if number < 0.0 else total)


def with_item(heap: Heap, so_far: int, item: int) -> int:
    mixed = wrapping_add(so_far, wrapping_mul(item, PRIME_2))
    return wrapping_mul(wrapping_mul(mixed, 1 << 31) | (mixed >> 33) & 0x7FFFFFFF, PRIME_1)


def of_tuple(heap: Heap, of_items: int, length: int) -> int:
    hashed = wrapping_add(of_items, length ^ PRIME_5 ^ 3527539)
    return 1546275796 if hashed == -1 else hashed


def of_address(heap: Heap, address: int) -> int:
    return address >> 4 | wrapping_mul(address, 1 << 60)


def of_string(heap: Heap, text: int) -> int:
    """That of its characters, each in as few bytes as the widest needs."""
    if text < 0:
        buffer = new_words(heap, 1)
        heap[buffer] = ~text >> LENGTH_BITS
        return hash_of_bytes(heap, buffer, ~text & SHORT)
    if heap[text + PYTHON_HASH] == 0:
        first, count, widest = heap[text + CHARACTERS], heap[text + LENGTH], 0
        for k in range(count):
            widest |= heap[first + k]
        size = 1 if widest < 0x100 else 2 if widest < 0x10000 else 4
        packed = new_words(heap, (count * size >> 3) + 1)
        for k in range(count):
            heap[packed + (k * size >> 3)] |= wrapping_mul(heap[first + k], 1 << 8 * (k * size & 7))
        heap[text + PYTHON_HASH] = hash_of_bytes(heap, packed, count * size)
    return int(heap[text + PYTHON_HASH])


def quickly_of_string(heap: Heap, text: int) -> int:
    """A dict keeps its order whatever the hash, so it takes this one, which is not CPython's."""
    if text < 0:
        return text
    if heap[text + HASH] == 0:
        mixed = 0
        for k in range(heap[text + LENGTH]):
            mixed = wrapping_mul(mixed ^ heap[heap[text + CHARACTERS] + k], FNV_PRIME)
        heap[text + HASH] = mixed | 1
    return int(heap[text + HASH])
