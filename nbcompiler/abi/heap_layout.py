"""The native heap, where a region keeps instances, containers, strings and closure cells.

The heap is an array of words, and a reference is a word's number. An instance or a cell is its fields, one after
another. A container is a header and a block of entries. Each entry of a dict starts with its key's hash, and a table
with open addressing indexes the entries, which stay in the order of their insertion. A set's entries are its table.
"""

from __future__ import annotations

from collections import deque
from types import CellType

from nbcompiler.abi.slots import slot_types
from nbcompiler.ir.types import MAPPINGS, SEQUENCES, Array, Ref, Type
from nbcompiler.ops.pairs import has_parts

LENGTH, CAPACITY, ENTRIES, TABLE, USED, MASK, FACTORY = range(7)
"""A dict's header. `TABLE` is 0 until the table has been built. `USED` counts the entries, `LENGTH` those present."""
DELETED = -1
"""What stands in place of a hash."""
FRONT, BOUND = TABLE, USED
"""How much room a sequence has in front; and for a deque, one more than its `maxlen`, or 0."""
FILL, FINGER, CHANGES, LAST_SLOT, PASSED, HAS_NEW_INSTANCE = CAPACITY, TABLE, *range(MASK, MASK + 4)
"""A set has `USED` slots, of which `FILL` are not empty. `LAST_SLOT` and `PASSED` say how far a loop over it has come.
An instance that native code has made lacks the address that Python will hash, so a set that holds one has no order."""
DUMMY = -(2**63)
"""A set's entry starts with the complement of its key's hash; with 0 if it is empty; and with this once vacated."""

HASH, PYTHON_HASH, CHARACTERS, BLOCK, STRING_WORDS = range(1, 6)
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
    return 1 + (HAS_NEW_INSTANCE if cls is set else FACTORY if cls in MAPPINGS else BOUND if cls is deque else FRONT)


def words_in(slot: Type) -> int:
    """An array is its address, its owner and its view number, then its sizes and its strides."""
    if not isinstance(slot, Array):
        return 1
    return 3 + 2 * (slot.rank + 1 if has_parts(slot) else slot.rank)


def width(type_: Type) -> int:
    return sum(map(words_in, slot_types(type_)))


def offset_of(ref: Ref, name: str) -> int:
    """Where a field starts, in an instance or in one entry of a container.

    An instance starts with the address of Python's object, if it is the caller's and a set or a draw needs that.
    """
    fields = [(field, type_) for field, type_ in ref.fields if field != "factory" or ref.cls not in MAPPINGS]
    earlier = fields[: [field for field, _ in fields].index(name) if name else None]
    return (ref.cls not in (*SEQUENCES, tuple, CellType)) + sum(width(type_) for _, type_ in earlier)


def entry_width(ref: Ref) -> int:
    return offset_of(ref, "")
