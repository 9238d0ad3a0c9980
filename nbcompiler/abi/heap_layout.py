"""The native heap, where a region keeps instances, lists, dicts and closure cells.

The heap is an array of words, and a reference is a word's number. An instance or a cell is its fields, one after
another. A list or a dict is a header, `length, capacity, entries`, and a dict also has a hash table that indexes its
entries. `marshal.py` takes objects in and out.
"""

from __future__ import annotations

from nbcompiler.abi.slots import slot_types
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.types import Array, Record, Ref, Type
from nbcompiler.ops.pairs import has_parts

LENGTH, CAPACITY, ENTRIES, TABLE, HEADER_WORDS = range(5)


def words_in(slot: Type) -> int:
    """An array is its address, its owner and its view number, then its sizes and its strides."""
    if not isinstance(slot, Array):
        return 1
    return 3 + 2 * (slot.rank + 1 if has_parts(slot) else slot.rank)


def width(type_: Type) -> int:
    return sum(map(words_in, slot_types(type_)))


def offset_of(ref: Ref, name: str) -> int:
    """Where a field starts, in an instance or in one entry of a list or dict."""
    names = [field for field, _ in ref.fields]
    return hash_words(ref) + sum(width(type_) for _, type_ in ref.fields[: names.index(name) if name else None])


def entry_width(ref: Ref) -> int:
    return offset_of(ref, "")


def hash_words(ref: Ref) -> int:
    """A dict's entry starts with its key as plain integers, whichever types of integer it was given as."""
    if ref.cls is not dict:
        return 0
    return len(key.fields) if isinstance(key := widen(ref.field("key")), Record) else 1
