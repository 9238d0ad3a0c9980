"""Marshalling: the way of values into slots, and of objects into the native heap, and back.

The fields that a region uses are copied in before it runs, and those that it has changed are copied back, also now and
then while it runs. The work is linear in those fields, whatever else the objects hold.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import islice
from types import CellType
from typing import Any, NamedTuple, Protocol

import numpy as np

from nbcompiler.abi.heap_layout import ENTRIES, HEADER_WORDS, LENGTH, TABLE, entry_width, hash_words, words_in
from nbcompiler.abi.slots import crossing_slots, placeholder, slot_types, union_layout
from nbcompiler.ir.graph import Node
from nbcompiler.ir.lattice import leaves, map_leaves
from nbcompiler.ir.literals import UNBOUND, identity
from nbcompiler.ir.types import (
    ANY,
    COMPLEX,
    I64,
    ITERATOR_CLASSES,
    NEVER,
    Array,
    Literal,
    Record,
    Ref,
    Scalar,
    Type,
    Union,
)
from nbcompiler.ops.pairs import as_complex, as_pairs, has_parts
from nbcompiler.ops.values.classes import set_own_attribute
from nbcompiler.ops.values.iteration import DICT_VIEWS, Walk
from nbcompiler.ops.values.typeof import attributes_of, fields_of, fits
from nbcompiler.ops.values.variables import Variable, write_cell

_counting = threading.RLock()
"""Makes adding to a counter as indivisible as CPython's `+=` on an attribute is in practice."""


class Memory(Protocol):
    def new(self, words: int) -> int: ...

    def write(self, address: int, slot: Type, value: Any) -> None: ...

    def read(self, address: int, slot: Type, count: int = 1, stride: int = 1) -> Sequence[Any]:
        """A slot from each of `count` entries."""

    def snapshot(self, address: int, words: int) -> Hashable: ...

    def to_slot(self, array: Any) -> Any:
        """A complex array as this memory holds it."""

    def from_slot(self, slot: Any) -> Any: ...


class ListMemory:
    """The heap as the reference interpreter keeps it."""

    def __init__(self) -> None:
        self.words: list[Any] = [0]
        self.other_forms: dict[int, Any] = {}
        """A complex array by the id of its pairs of floats, and the reverse, so that each keeps its identity."""

    def new(self, words: int) -> int:
        self.words += [0] * (words + 1)
        return len(self.words) - words - 1

    def write(self, address: int, slot: Type, value: Any) -> None:
        self.words[address] = value

    def read(self, address: int, slot: Type, count: int = 1, stride: int = 1) -> Sequence[Any]:
        words = [self.words[address + entry * stride] for entry in range(count)]
        return np.array(words, slot.dtype) if isinstance(slot, Scalar) else words  # type: ignore[return-value]

    def snapshot(self, address: int, words: int) -> Hashable:
        return tuple(map(identity, self.words[address : address + words]))

    def to_slot(self, array: Any) -> Any:
        return self._other_form(array, as_pairs)

    def from_slot(self, slot: Any) -> Any:
        return self._other_form(slot, as_complex)

    def _other_form(self, array: Any, convert: Any) -> Any:
        if id(array) not in self.other_forms:
            other = self.other_forms[id(array)] = convert(array)
            self.other_forms[id(other)] = array
        return self.other_forms[id(array)]


class Field(NamedTuple):
    name: str
    type: Type
    offset: int
    words: int
    slots: list[tuple[int, Type]]
    """Each with its own offset."""
    has_objects: bool


class Layouts:
    """Which fields some generic nodes use, and where they lie. With no nodes, every field is used."""

    def __init__(self, nodes: Sequence[Node] = ()) -> None:
        stores = [node for node in nodes if node.kind in ("py::set_field", "py::write_cell")]
        names = {node.attrs["name"] for node in nodes if node.kind in ("py::field", "py::set_field")}
        names |= {node.inputs[1].constant for node in nodes if node.kind == "builtins::hasattr"}
        self.names: Collection[str] | None = None if not nodes or None in names else {"value", *names}
        self.counters = {_name_of(node) for node in stores} - {_name_of(n) for n in stores if not _accumulates(n)}
        """The fields that are only ever added to."""
        self._fields: dict[int, tuple[Ref, list[Field], list[Field], int]] = {}

    def _of(self, ref: Ref) -> tuple[Ref, list[Field], list[Field], int]:
        if id(ref) not in self._fields:
            fields, at = [], hash_words(ref)
            for name, type_ in ref.fields:
                start, slots = at, []
                for slot in crossing_slots([type_]):
                    slots.append((at, slot))
                    at += words_in(slot)
                has_objects = any(isinstance(leaf, Ref) for leaf in leaves(type_))
                fields.append(Field(name, type_, start, at - start, slots, has_objects))
            used = [field for field in fields if self.names is None or field.name in self.names]
            self._fields[id(ref)] = ref, fields, used, entry_width(ref)
        return self._fields[id(ref)]

    def fields(self, ref: Ref) -> list[Field]:
        return self._of(ref)[1]

    def used_fields(self, ref: Ref) -> list[Field]:
        return self._of(ref)[2]

    def width(self, ref: Ref) -> int:
        return self._of(ref)[3]

    def used_part(self, type_: Type) -> Type:
        """What a value must fit to be copied in: a field that is not used may hold anything."""

        def used(leaf: Type) -> Type:
            if not isinstance(leaf, Ref) or leaf.cls in (list, dict):
                return leaf
            kept = {field.name: self.used_part(field.type) for field in self.used_fields(leaf)}
            return Ref(leaf.cls, tuple((name, kept.get(name, ANY)) for name, _ in leaf.fields), leaf.sites)

        return map_leaves(type_, used)


def _name_of(access: Node) -> str:
    return str(access.attrs.get("name", "value"))


def _accumulates(store: Node) -> bool:
    """Whether a store is the last step of `owner.name += something`, or of `-=`."""
    step = store.inputs[1].node
    if step.kind not in ("py::iadd", "py::isub", "py::add", "py::sub"):
        return False
    read = step.inputs[0].node
    read = read.inputs[0].node if read.kind == "py::bound" else read
    return read.kind in ("py::field", "py::read_cell") and _name_of(read) == _name_of(store)


class Copied(NamedTuple):
    """One of the caller's objects, with each used field as it was when last exchanged: as a value, and as words."""

    original: Any
    type: Ref
    address: int
    values: dict[str, Any]
    snapshots: dict[str, Hashable]


class Marshal:
    """Keeps one Python object for each address, and one address for each object, so that aliases stay aliases."""

    def __init__(self, memory: Memory, layouts: Layouts | None = None) -> None:
        self.memory, self.layouts = memory, layouts or Layouts()
        self.copied: dict[int, Copied] = {}
        self.objects: dict[int, Any] = {0: None}

    def address_of(self, ref: Ref, value: Any) -> int:
        if id(value) not in self.copied:
            address = self.memory.new(HEADER_WORDS if ref.cls is list else max(self.layouts.width(ref), 1))
            copied = self.copied[id(value)] = Copied(value, ref, address, {}, {})
            self.objects[address] = value
            if ref.cls is not list:
                attributes = attributes_of(value)
                for field in self.layouts.used_fields(ref):
                    self._copy_in(copied, field, attributes.get(field.name, UNBOUND))
        return self.copied[id(value)].address

    def _copy_in(self, copied: Copied, field: Field, value: Any) -> None:
        for (offset, slot), item in zip(field.slots, flatten(field.type, value, self)):
            self.memory.write(copied.address + offset, slot, item)
        copied.values[field.name] = value
        copied.snapshots[field.name] = self.memory.snapshot(copied.address + field.offset, field.words)

    def write_back(self, is_final: bool = True) -> None:
        """While the region runs, an object that it has made cannot be shown, since it may yet change."""
        for copied in list(self.copied.values()):
            if copied.type.cls is list:
                self._append_new_items(copied, is_final)
                continue
            for field in self.layouts.used_fields(copied.type):
                now = self.memory.snapshot(copied.address + field.offset, field.words)
                if now != copied.snapshots[field.name] and (is_final or not field.has_objects):
                    self._copy_out(copied, field)
                    copied.snapshots[field.name] = now

    def _append_new_items(self, copied: Copied, is_final: bool) -> None:
        (item,) = self.layouts.fields(copied.type)
        if is_final or not item.has_objects:
            copied.original.extend(self._values_of(copied.type, item, *self._entries(copied.type, copied.address)))
            self.memory.write(copied.address + LENGTH, I64, np.int64(0))

    def _copy_out(self, copied: Copied, field: Field) -> None:
        name, before = field.name, copied.values[field.name]
        (value,) = self._values_of(copied.type, field, copied.address, 1)
        copied.values[name] = value
        if name not in self.layouts.counters or not isinstance(before, int | float | np.number):
            return _set_attribute(copied.original, name, value)
        with _counting:  # another thread may have added to it meanwhile
            theirs = attributes_of(copied.original).get(name)
            is_shared = theirs is not before and isinstance(theirs, int | float | np.number)
            return _set_attribute(copied.original, name, theirs + (value - before) if is_shared else value)

    def refresh(self) -> bool:
        """Copy in what other code has assigned since the last exchange. Gives whether all of it could be."""
        is_current = True
        for copied in [copied for copied in self.copied.values() if copied.values]:
            attributes = attributes_of(copied.original)
            for field in self.layouts.used_fields(copied.type):
                if (value := attributes.get(field.name, UNBOUND)) is copied.values[field.name]:
                    continue
                if fits(value, self.layouts.used_part(field.type), is_joined=True):
                    self._copy_in(copied, field, value)
                else:
                    is_current = False
        return is_current

    def object_at(self, ref: Ref, address: int) -> Any:
        if address not in self.objects:
            entries, count = self._entries(ref, address)
            fields = {field.name: self._values_of(ref, field, entries, count) for field in self.layouts.fields(ref)}
            if ref.cls in (list, dict):
                made: Any = fields["item"] if ref.cls is list else dict(zip(fields["key"], fields["value"]))
            else:
                made = CellType() if ref.cls is CellType else object.__new__(ref.cls)
                for name, (value,) in fields.items():
                    _set_attribute(made, name, value)
            self.objects[address] = made
        return self.objects[address]

    def _entries(self, ref: Ref, address: int) -> tuple[int, int]:
        """Where an object's entries start, and how many there are. An instance is its own one entry."""
        if ref.cls not in (list, dict):
            return address, 1
        return int(self.memory.read(address + ENTRIES, I64)[0]), int(self.memory.read(address + LENGTH, I64)[0])

    def _columns(self, ref: Ref, field: Field, entries: int, count: int) -> list[Sequence[Any]]:
        stride = self.layouts.width(ref)
        return [self.memory.read(entries + offset, slot, count, stride) for offset, slot in field.slots]

    def _values_of(self, ref: Ref, field: Field, entries: int, count: int) -> list[Any]:
        return self._values(field.type, iter(self._columns(ref, field, entries, count)), count) if count else []

    def _values(self, type_: Type, columns: Iterator[Any], count: int) -> list[Any]:
        """Many values at once. Numbers and tuples of numbers are made a column at a time, which is far quicker."""
        if isinstance(type_, Scalar):
            return next(columns).tolist() if type_.is_python else list(next(columns))
        if isinstance(type_, Record) and type_.cls is tuple and type_.fields:
            return list(zip(*(self._values(field, columns, count) for field in type_.fields)))
        own = list(islice(columns, len(slot_types(type_))))
        if isinstance(type_, Union) and count > 1 and (own[0] == (tag := own[0][0])).all():
            return self._values(type_.members[tag], (own[place] for place in union_layout(type_).places[tag]), count)
        if isinstance(type_, Literal):
            return [type_.value] * count
        return [rebuild(type_, iter(row), self) for row in (zip(*own) if own else [()] * count)]

    def reachable(self, roots: list[tuple[Ref, int]]) -> set[int]:
        """The addresses of the blocks that some references lead to. Every array on the way is read from memory."""
        pending, seen, blocks = [*roots, *((c.type, c.address) for c in self.copied.values())], {0}, set[int]()
        while pending:
            ref, address = pending.pop()
            if address not in seen:
                seen.add(address)
                entries, count = self._entries(ref, address)
                blocks |= {address, entries, *(self.memory.read(address + TABLE, I64) if ref.cls is dict else ())}
                for field in self.layouts.fields(ref):
                    if field.has_objects or any(isinstance(slot, Array) for _, slot in field.slots):
                        for row in zip(*self._columns(ref, field, entries, count)):
                            pending += references(field.type, iter(row))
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


def flatten(type_: Type, value: Any, heap: Marshal) -> list[Any]:
    """The slots of a value that fits `type_`."""
    match type_:
        case Scalar():
            return [type_.dtype.type(value)]
        case Array():
            return [heap.memory.to_slot(value) if has_parts(type_) else value]
        case Ref():
            return [np.int64(heap.address_of(type_, value))]
        case Record(fields=fields):
            return flatten_all(fields, fields_of(value), heap)
        case Union(members=members):
            tag = next(tag for tag, member in enumerate(members) if fits(value, member, is_joined=True))
            layout = union_layout(type_)
            slots = [np.int64(tag), *map(placeholder, layout.slots[1:])]
            for place, slot in zip(layout.places[tag], flatten(members[tag], value, heap)):
                slots[place] = slot
            return slots
    return []


def flatten_all(types: Sequence[Type], values: Sequence[Any], heap: Marshal) -> list[Any]:
    return [slot for type_, value in zip(types, values) for slot in flatten(type_, value, heap)]


def _record(cls: type, parts: list[Any]) -> Any:
    if cls in (tuple, list):
        return cls(parts)
    if cls in COMPLEX:
        return cls(complex(*parts))
    if cls in DICT_VIEWS:
        return None if parts[0] is None else getattr(parts[0], DICT_VIEWS[cls])()
    return Walk(cls, tuple(parts)) if cls in ITERATOR_CLASSES else cls(*parts)


def rebuild(type_: Type, slots: Iterator[Any], heap: Marshal) -> Any:
    """The value whose slots come next."""
    match type_:
        case Literal(value=value):
            return value
        case Scalar(cls=cls):
            return cls(next(slots))
        case Array():
            return heap.memory.from_slot(next(slots)) if has_parts(type_) else next(slots)
        case Ref():
            return heap.object_at(type_, int(next(slots)))
        case Record(cls=cls, fields=fields):
            parts = [rebuild(field, slots, heap) for field in fields]
            if cls is range and parts[2] == 0:
                return None  # only placeholders make such a range
            return _record(cls, parts)
        case Union(members=members):
            layout = union_layout(type_)
            own = list(islice(slots, len(layout.slots)))
            return rebuild(members[own[0]], (own[place] for place in layout.places[own[0]]), heap)
    return None if type_ == NEVER else UNBOUND  # a field for Python's objects, which native code never sets
