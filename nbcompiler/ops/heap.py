"""The native heap, where a region keeps instances, lists, dicts and closure cells; and the way in and out of it.

The heap is an array of words, and a reference is a word's number. An instance or a cell is its fields, one after
another. A list or a dict is a header, `length, capacity, entries`, and a dict also has a hash table that indexes its
entries. The caller's instances are copied in before a region runs, and what has changed is copied back after it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from types import CellType
from typing import Any, NamedTuple, Protocol

import numpy as np

from nbcompiler.ir.literals import UNBOUND, identity
from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ir.types import I64, Array, Record, Ref, Scalar, Type, Union, leaves, widen
from nbcompiler.ops.classes import set_own_attribute
from nbcompiler.ops.slots import flatten, rebuild, slot_types, union_layout
from nbcompiler.ops.typeof import attributes_of
from nbcompiler.ops.variables import Variable, write_cell

LENGTH, CAPACITY, ENTRIES, TABLE, HEADER_WORDS = range(5)

declare("heap::new", "words", Level.NATIVE, effects=Effect.ALLOCATES)  # all zeros
declare("heap::get", "address", Level.NATIVE, effects=Effect.READS)
declare("heap::set", "address, value", Level.NATIVE, effects=Effect.WRITES)
declare("heap::copy", "target, source, words", Level.NATIVE, effects=Effect.READS | Effect.WRITES)
# Frees, if enough has been allocated to make it worth while, whatever the checkpoint's values cannot reach.
declare("heap::collect", "checkpoint", Level.NATIVE, effects=Effect.WRITES)


def words_in(slot: Type) -> int:
    """An array is its address, its owner and its view number, then its sizes and its strides."""
    return 3 + 2 * slot.rank if isinstance(slot, Array) else 1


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
    key = widen(ref.field("key")) if ref.cls is dict else None
    return 0 if key is None else len(key.fields) if isinstance(key, Record) else 1


class Memory(Protocol):
    def new(self, words: int) -> int: ...

    def write(self, address: int, slot: Type, value: Any) -> None: ...

    def read(self, address: int, slot: Type, count: int = 1, stride: int = 1) -> Sequence[Any]:
        """A slot from each of `count` entries."""


class ListMemory:
    """The heap as the reference interpreter keeps it."""

    def __init__(self) -> None:
        self.words: list[Any] = [0]

    def new(self, words: int) -> int:
        self.words += [0] * (words + 1)
        return len(self.words) - words - 1

    def write(self, address: int, slot: Type, value: Any) -> None:
        self.words[address] = value

    def read(self, address: int, slot: Type, count: int = 1, stride: int = 1) -> Sequence[Any]:
        words = [self.words[address + entry * stride] for entry in range(count)]
        return np.array(words, slot.dtype) if isinstance(slot, Scalar) else words  # type: ignore[return-value]


class Copied(NamedTuple):
    """One of the caller's objects, with the slots that each field had on the way in."""

    original: Any
    type: Ref
    address: int
    slots: dict[str, list[Any]]


class Marshal:
    """Keeps one Python object for each address, and one address for each object, so that aliases stay aliases."""

    def __init__(self, memory: Memory, copied: dict[int, Copied] | None = None) -> None:
        self.memory, self.copied = memory, {} if copied is None else copied
        self.objects: dict[int, Any] = {0: None}
        self.twins: dict[int, Any] = {}
        """A complex array by the id of its pairs of floats, and the reverse."""

    def address_of(self, ref: Ref, value: Any) -> int:
        if id(value) not in self.copied:
            attributes = attributes_of(value)
            slots = {name: flatten(type_, attributes.get(name, UNBOUND), self) for name, type_ in ref.fields}
            at = address = self.memory.new(max(entry_width(ref), 1))
            for name, type_ in ref.fields:
                for slot, item in zip(slot_types(type_), slots[name]):
                    self.memory.write(at, slot, item)
                    at += words_in(slot)
            self.copied[id(value)], self.objects[address] = Copied(value, ref, address, slots), value
        return self.copied[id(value)].address

    def write_back(self) -> None:
        for original, ref, address, before in self.copied.values():
            for name, type_ in ref.fields:
                now = [column[0] for column in self.columns(ref, name, address, 1)]
                if list(map(identity, now)) != list(map(identity, before[name])):
                    _set_attribute(original, name, rebuild(type_, iter(now), self))

    def object_at(self, ref: Ref, address: int) -> Any:
        if address not in self.objects:
            entries, count = self.entries(ref, address)
            fields = {
                name: self.values(type_, iter(self.columns(ref, name, entries, count)), count)
                for name, type_ in ref.fields
            }
            if ref.cls in (list, dict):
                made: Any = fields["item"] if ref.cls is list else dict(zip(fields["key"], fields["value"]))
            else:
                made = CellType() if ref.cls is CellType else object.__new__(ref.cls)
                for name, (value,) in fields.items():
                    _set_attribute(made, name, value)
            self.objects[address] = made
        return self.objects[address]

    def entries(self, ref: Ref, address: int) -> tuple[int, int]:
        """Where an object's entries start, and how many there are. An instance is its own one entry."""
        if ref.cls not in (list, dict):
            return address, 1
        return int(self.memory.read(address + ENTRIES, I64)[0]), int(self.memory.read(address + LENGTH, I64)[0])

    def columns(self, ref: Ref, name: str, entries: int, count: int) -> list[Sequence[Any]]:
        at, stride, found = entries + offset_of(ref, name), entry_width(ref), []
        for slot in slot_types(ref.field(name)):
            found.append(self.memory.read(at, slot, count, stride))
            at += words_in(slot)
        return found

    def values(self, type_: Type, columns: Iterator[Any], count: int) -> list[Any]:
        """Many values at once. Numbers and tuples of numbers are made a column at a time, which is far quicker."""
        if isinstance(type_, Scalar):
            return next(columns).tolist() if type_.is_python else list(next(columns))
        if isinstance(type_, Record) and type_.cls is tuple and type_.fields:
            return list(zip(*(self.values(field, columns, count) for field in type_.fields)))
        own = list(islice(columns, len(slot_types(type_))))
        return [rebuild(type_, iter(row), self) for row in (zip(*own) if own else [()] * count)]

    def reachable(self, roots: list[tuple[Ref, int]]) -> set[int]:
        """The addresses of the blocks that some references lead to. Every array on the way is read from memory."""
        pending, seen, blocks = [*roots, *((c.type, c.address) for c in self.copied.values())], {0}, set[int]()
        while pending:
            ref, address = pending.pop()
            if address not in seen:
                seen.add(address)
                entries, count = self.entries(ref, address)
                blocks |= {address, entries, *(self.memory.read(address + TABLE, I64) if ref.cls is dict else ())}
                for name, type_ in ref.fields:
                    if any(isinstance(leaf, Ref | Array) for leaf in leaves(type_)):
                        for row in zip(*self.columns(ref, name, entries, count)):
                            pending += references(type_, iter(row))
        return blocks


def references(type_: Type, slots: Iterator[Any]) -> list[tuple[Ref, int]]:
    """The references in the value whose slots come next."""
    if isinstance(type_, Record):
        return [found for field in type_.fields for found in references(field, slots)]
    own = list(islice(slots, len(slot_types(type_))))
    if isinstance(type_, Union):
        return references(type_.members[own[0]], (own[place] for place in union_layout(type_).places[own[0]]))
    return [(type_, int(own[0]))] if isinstance(type_, Ref) else []


def _set_attribute(target: Any, name: str, value: Any) -> None:
    if isinstance(target, CellType | Variable):
        write_cell(target, value)
    elif value is not UNBOUND:
        set_own_attribute(target, name, value)
