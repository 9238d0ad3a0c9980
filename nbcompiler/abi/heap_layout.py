"""The native heap, where a region keeps instances, containers, strings and closure cells.

The heap is an array of words, and a reference is a word's number. An instance or a cell is its fields, one after
another. A container is a header and a block of entries. Each entry of a dict or a set starts with its key's hash, and a
table with open addressing indexes the entries, which stay in the order of their insertion.
"""

from __future__ import annotations

from random import Random

from nbcompiler.abi.slots import slot_types
from nbcompiler.ir.types import TABLES, Array, Ref, Type
from nbcompiler.ops.pairs import has_parts

LENGTH, CAPACITY, ENTRIES, TABLE, USED, MASK, IN_ORDER = range(7)
"""A header. A sequence has only the first four words, and keeps in `TABLE` how much room it has in front.

`TABLE` is 0 until the table has been built. `USED` counts the entries, of which `LENGTH` are present. A set was in
CPython's order of iteration when it had `IN_ORDER` entries.
"""
FRONT = TABLE
NOT_HASHED, DELETED, REMOVAL = 0, -1, -2
"""What stands in place of a hash. A set's entries are a log, with one more for each removal: only by the same steps
does CPython's set come to the same order."""

HASH, CHARACTERS, BLOCK, STRING_WORDS = range(1, 5)
"""After its `LENGTH`, a string has these, and a word for each character. Strings may share a block of characters, and
the one that ends where the block's characters do can grow in place. A block starts with its `END` and its `LIMIT`."""
END, LIMIT, BLOCK_WORDS = range(3)
SHORT, LENGTH_BITS = 7, 3
"""A string of up to `SHORT` Latin-1 characters is never in the heap. Its reference is the complement of its length and
its bytes, and so is negative."""


def packed(text: str) -> int | None:
    """The reference of a short string."""
    if len(text) > SHORT or not (text.isascii() or max(text) <= "\xff"):
        return None
    return ~(int.from_bytes(text.encode("latin-1"), "little") << LENGTH_BITS | len(text))


def unpacked(word: int) -> str:
    return (~word >> LENGTH_BITS).to_bytes(~word & SHORT, "little").decode("latin-1")


def header_words(cls: type) -> int:
    return IN_ORDER + 1 if cls in TABLES else FRONT + 1


def words_in(slot: Type) -> int:
    """An array is its address, its owner and its view number, then its sizes and its strides."""
    if not isinstance(slot, Array):
        return 1
    return 3 + 2 * (slot.rank + 1 if has_parts(slot) else slot.rank)


def width(type_: Type) -> int:
    return sum(map(words_in, slot_types(type_)))


def offset_of(ref: Ref, name: str) -> int:
    """Where a field starts, in an instance or in one entry of a container. A `Random` starts with its own address."""
    names = [field for field, _ in ref.fields]
    earlier = ref.fields[: names.index(name) if name else None]
    return (1 if ref.cls in (*TABLES, Random) else 0) + sum(width(type_) for _, type_ in earlier)


def entry_width(ref: Ref) -> int:
    return offset_of(ref, "")
