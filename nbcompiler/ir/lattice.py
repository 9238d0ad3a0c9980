"""The lattice of types: how two join, and the walks over their parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from nbcompiler.ir.literals import NUMPY_SCALARS
from nbcompiler.ir.types import (
    ANY,
    COMPLEX,
    NEVER,
    PACKINGS,
    PYTHON_SCALARS,
    STR,
    Array,
    Holder,
    Literal,
    Object,
    Record,
    Ref,
    Scalar,
    Type,
    Union,
    alternatives,
    class_in,
)

REMEMBERED = 1024
MOST_ALTERNATIVES = 6
DEEPEST_RECORD, DEEPEST_TUPLE = 6, 2


def leaves(type_: Type) -> list[Type]:
    """The types that records and unions are made of."""
    match type_:
        case Record(fields=parts) | Union(members=parts):
            return [leaf for part in parts for leaf in leaves(part)]
    return [type_]


def map_leaves(type_: Type, change: Callable[[Type], Type]) -> Type:
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(map_leaves(field, change) for field in type_.fields))
    return join_all([map_leaves(m, change) for m in type_.members]) if isinstance(type_, Union) else change(type_)


@lru_cache(maxsize=REMEMBERED)
def without_symbols(type_: Type) -> Type:
    """A type less what only the reader or the analyses need: names of sizes, sites, and the mark `shared`."""

    def plain(leaf: Type) -> Type:
        if isinstance(leaf, Array):
            return replace(leaf, shape=tuple(n if isinstance(n, int) else None for n in leaf.shape), shared=False)
        if isinstance(leaf, Ref) and leaf != STR:
            return Ref(leaf.cls, tuple((name, without_symbols(field)) for name, field in leaf.fields))
        return Scalar(leaf.cls) if isinstance(leaf, Scalar) else leaf

    return map_leaves(type_, plain)


def widen(type_: Type) -> Type:
    """Forget which number a literal is."""
    if isinstance(type_, Literal):
        cls = type(type_.value)
        if cls is tuple:
            return Record(tuple, tuple(map(Literal, type_.value)))
        if cls in COMPLEX:
            return Record(cls, (Literal(float(type_.value.real)), Literal(float(type_.value.imag))))
        if cls is int and not -(2**63) <= type_.value < 2**63:
            return Object("int")
        if cls in PYTHON_SCALARS or cls in NUMPY_SCALARS:
            return Scalar(cls)
    return type_


NAN = Literal(np.nan)
"""Programs test for this object with `is`, so it is never merged into `float`."""


def as_member(type_: Type) -> Type:
    """The type under which a value is kept in a variable or a union."""
    return type_ if type_ == NAN else widen(type_)


@lru_cache(maxsize=REMEMBERED)
def join(left: Type, right: Type) -> Type:
    """The least type that holds both. Every rising chain of joins is short, so loops reach a fixed point."""
    if left == right:
        return left
    if ANY in (left, right):
        return ANY
    members = list(alternatives(left))
    for new in alternatives(right):
        for position, old in enumerate(members):
            if (merged := _merge(old, new)) is not None:
                members[position] = merged
                break
        else:
            members.append(new)
    tuples = [member for member in members if class_in(member) is tuple]
    if len(tuples) > 1 and (whole := tuple_of([item for each in tuples for item in _items_in(each)])):
        members = [*(member for member in members if member not in tuples), whole]
    strings = [member for member in members if class_in(member) is str]
    if len(strings) > 1 and (len(members) > MOST_ALTERNATIVES or any(isinstance(each, Ref) for each in strings)):
        members = [*(member for member in members if member not in strings), STR]
    too_deep = any(isinstance(member, Record) and member.depth > DEEPEST_RECORD for member in members)
    if len(members) > MOST_ALTERNATIVES or too_deep:
        return ANY
    return members[0] if len(members) == 1 else Union(tuple(sorted(map(as_member, members), key=_rank)))


def _items_in(tuple_: Type) -> tuple[Type, ...]:
    return (tuple_.field("item"),) if isinstance(tuple_, Ref) else getattr(widen(tuple_), "fields", ())


def tuple_of(items: list[Type]) -> Ref | None:
    """The type of a tuple of any length that may hold some items. None unless those are plain data."""

    def is_data(type_: Type, depth: int) -> bool:
        if isinstance(type_, Record | Union):
            is_tuple = isinstance(type_, Union) or issubclass(type_.cls, tuple)
            return is_tuple and all(is_data(leaf, depth) for leaf in leaves(type_))
        if isinstance(type_, Ref) and type_.cls is tuple:
            return depth < DEEPEST_TUPLE and is_data(type_.field("item"), depth + 1)
        return isinstance(type_, Scalar | Literal) or type_ in (STR, NEVER)

    item = without_symbols(as_data(join_all(list(map(as_data, items)))))
    return Ref(tuple, (("item", item),)) if is_data(item, 1) else None


def _nesting(type_: Type) -> int:
    return max((1 + _nesting(leaf.item) for leaf in leaves(type_) if isinstance(leaf, Holder)), default=0)


def _rank(member: Type) -> str:
    """The order of a union's members, which must not change as the fields of an object grow."""
    return f"Ref {id(member.cls)}" if isinstance(member, Ref) else str(member)


def join_all(types: list[Type]) -> Type:
    return reduce(join, types, NEVER)


def includes(wide: Type, narrow: Type) -> bool:
    return join(wide, narrow) == wide


def _merge(left: Type, right: Type) -> Type | None:
    """One type for two of the same make, or None if only a union holds both."""
    if left == right:
        return left
    match as_member(left), as_member(right):
        case Scalar() as a, Scalar() as b if a.cls is b.cls:
            return Scalar(a.cls)
        case Record() as a, Record() as b if a.cls is b.cls and len(a.fields) == len(b.fields):
            return Record(a.cls, tuple(map(join, a.fields, b.fields)))
        case Holder() as a, Holder() as b if a.name == b.name:
            item = join(a.item, b.item)
            return Holder(a.name, ANY if _nesting(item) > DEEPEST_RECORD else item)
        case Ref() as a, Ref() as b if a.cls is b.cls and a.cls is not tuple:
            first, second = dict(a.fields), dict(b.fields)
            fields = ((name, join(first.get(name, NEVER), second.get(name, NEVER))) for name in first | second)
            return Ref(a.cls, tuple(fields), a.sites | b.sites)
        case Array() as a, Array() as b if (a.dtype, a.rank, a.device) == (b.dtype, b.rank, b.device):
            shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape))
            packing = min(a.packing, b.packing, key=PACKINGS.index)
            for order in (a.order, b.order):
                if all(replace(side, order=order) == side for side in (a, b)):
                    same_fastest = a.long_axes[-1:] == b.long_axes[-1:]
                    packing = packing if same_fastest or packing == "dense" else "strided"
                    writable, shared = a.writable and b.writable, a.shared or b.shared
                    overlaps = writable and (a.overlaps or b.overlaps)
                    return Array(a.dtype, shape, order, packing, writable, a.device, shared, overlaps)
    return None


def kinds_in(type_: Type) -> set[str]:
    """The names of the classes that a value may have, leaving None aside. All numbers are of one kind."""
    members = (as_member(member) for member in alternatives(type_) if member not in (Literal(None), ANY))
    return {"number" if isinstance(m, Scalar) else getattr(class_in(m), "__name__", "object") for m in members}


def as_data(type_: Type) -> Type:
    """With its strings as data, as a container holds them."""

    def plain(leaf: Type) -> Type:
        if isinstance(leaf, Literal) and type(leaf.value) is tuple:
            return as_data(widen(leaf))
        return STR if class_in(leaf) is str else as_member(leaf)

    return map_leaves(type_, plain)


def as_shared(type_: Type) -> Type:
    """With its arrays marked as ones that may overlap each other."""
    return map_leaves(type_, lambda leaf: replace(leaf, shared=True) if isinstance(leaf, Array) else leaf)
