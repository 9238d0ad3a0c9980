"""How native code holds a Python value: as a flat list of slots, each a machine scalar or an array.

A literal needs no slot, a reference is an address, and a record has the slots of its fields. A union has a tag and then
the slots of its members, among which numbers of one machine type share a slot. A complex array is held as a real view
of its memory, with one more axis.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import (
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
    leaves,
    widen,
)
from nbcompiler.ops.pairs import has_parts, pairs_type
from nbcompiler.ops.values.iteration import DICT_VIEWS, Walk
from nbcompiler.ops.values.typeof import fields_of, fits

if TYPE_CHECKING:
    from nbcompiler.abi.marshal import Marshal


def is_native(type_: Type) -> bool:
    """Whether slots can hold every value of this type."""
    match type_:
        case Record(fields=parts) | Union(members=parts):
            return all(map(is_native, parts))
        case Literal(value=value) if type(value) is int:
            return isinstance(widen(type_), Scalar)
    return isinstance(type_, Scalar | Array | Literal | Ref) or type_ == NEVER


def slot_types(type_: Type) -> list[Type]:
    match type_:
        case Scalar():
            return [Scalar(type_.dtype.type)]
        case Array():
            return [pairs_type(type_) if has_parts(type_) else type_]
        case Ref():
            return [I64]
        case Record(fields=fields):
            return [slot for field in fields for slot in slot_types(field)]
        case Union():
            return union_layout(type_).slots
    return []


def crossing_slots(types: Iterable[Type]) -> list[Any]:
    """The slots of some values as Python hands them to machine code, which takes a complex array as it is."""
    slots = []
    for type_ in types:
        arrays = (leaf for leaf in leaves(type_) if isinstance(leaf, Array))
        slots += [next(arrays) if isinstance(slot, Array) else slot for slot in slot_types(type_)]
    return slots


class UnionLayout(NamedTuple):
    slots: list[Type]
    places: list[list[int]]
    """For each member, which of the slots are its own."""


@lru_cache(maxsize=1024)
def union_layout(union: Union) -> UnionLayout:
    slots: list[Type] = [I64]
    places, shared = [], dict[Type, int]()
    for member in union.members:
        own = slot_types(member)
        first = shared.setdefault(own[0], len(slots)) if isinstance(member, Scalar) else len(slots)
        slots += own if first == len(slots) else []
        places.append(list(range(first, first + len(own))))
    return UnionLayout(slots, places)


def placeholder(slot: Type) -> Any:
    """Something of the right make for a slot that is never read."""
    if isinstance(slot, Array):
        return np.zeros((0,) * slot.rank, slot.dtype)
    return slot.dtype.type(0) if isinstance(slot, Scalar) else None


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
