"""How native code holds a Python value: as a flat list of slots, each a machine scalar or an array.

A literal needs no slot, a reference is an address, and a record has the slots of its fields. A union has a tag and then
the slots of its members, among which numbers of one machine type share a slot. A complex array is held as a real view
of its memory, with one more axis.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.types import I64, NEVER, Array, Literal, Record, Ref, Scalar, Type, Union
from nbcompiler.ops.pairs import has_parts, pairs_type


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
