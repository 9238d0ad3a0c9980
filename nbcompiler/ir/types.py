"""The types of values, from `Any` down to one known constant, and how two of them join."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from nbcompiler.ir.literals import DTYPES, NUMPY_SCALARS, dtype_name, identity, spell
from nbcompiler.ir.sizes import Extent, Size

PYTHON_SCALARS: dict[type, np.dtype[Any]] = {bool: DTYPES["b8"], int: DTYPES["i64"], float: DTYPES["f64"]}
"""Python's numbers, with the machine type that holds each in the usual case."""
_MACHINE_TYPES = PYTHON_SCALARS | {dtype.type: dtype for dtype in DTYPES.values()}

MOST_ALTERNATIVES = 6
DEEPEST_RECORD = 6


class Type:
    """A set of Python values."""


@dataclass(frozen=True)
class Special(Type):
    name: str

    def __str__(self) -> str:
        return self.name


ANY: Type = Special("Any")
NEVER: Type = Special("Never")
"""The type of a value that is never read: it follows a `raise`, or belongs to a path that has left."""
CHECKPOINT = Special("Checkpoint")
SPAN = Special("Span")
"""The integers from a start up to a stop, over which a native loop runs."""


@dataclass(frozen=True, eq=False)
class Literal(Type):
    """Exactly one value."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and identity(self.value) == identity(other.value)

    def __hash__(self) -> int:
        return hash(identity(self.value))

    def __str__(self) -> str:
        return f"Literal[{spell(self.value)}]"


@dataclass(frozen=True)
class Scalar(Type):
    """A Python number or a NumPy scalar. The two promote and fail differently, so they are never confused."""

    cls: type
    size: Size | None = None

    @property
    def is_python(self) -> bool:
        return self.cls in PYTHON_SCALARS

    @property
    def dtype(self) -> np.dtype[Any]:
        return _MACHINE_TYPES[self.cls] if self.cls in _MACHINE_TYPES else np.dtype(self.cls)

    def __str__(self) -> str:
        name = self.cls.__name__ if self.is_python else dtype_name(self.dtype)
        return f"{name}({self.size})" if self.size else name


B8, I64, F64 = Scalar(np.bool_), Scalar(np.int64), Scalar(np.float64)

PACKINGS = ("strided", "rows", "dense")
"""How closely elements lie: anyhow, adjacent along the fastest axis, or with no gaps at all."""


@dataclass(frozen=True)
class Array(Type):
    """A plain `ndarray`. Its `order` lists the axes from the slowest in memory to the fastest."""

    dtype: np.dtype[Any]
    shape: tuple[Extent, ...]
    order: tuple[int, ...] = ()
    packing: str = "dense"
    writable: bool = True
    device: str = "cpu"
    shared: bool = False
    """On an input: it may overlap other inputs that are marked so."""
    overlaps: bool = False
    """It is writable, but two indices may name one element. Only NumPy writes to such an array."""

    def __post_init__(self) -> None:
        # An axis of length 1 has no place in memory, so it stays where C order has it.
        moving = iter(axis for axis in self.order or range(self.rank) if self.shape[axis] != 1)
        order = tuple(axis if extent == 1 else next(moving) for axis, extent in enumerate(self.shape))
        object.__setattr__(self, "order", order)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def long_axes(self) -> list[int]:
        """The axes that may be longer than 1, slowest first."""
        return [axis for axis in self.order if self.shape[axis] != 1]

    @cached_property
    def in_c_order(self) -> bool:
        return self.order == tuple(range(self.rank))

    def __str__(self) -> str:
        notes = [
            *([] if self.in_c_order else [f"order={self.order}"]),
            *([] if self.packing == "dense" else [self.packing]),
            *([] if self.writable else ["readonly"]),
            *(["overlaps"] if self.overlaps else []),
            *(["shared"] if self.shared else []),
            *([] if self.device == "cpu" else [f"device={self.device}"]),
        ]
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.shape)
        return f"{dtype_name(self.dtype)}[{extents}]" + (f"{{{', '.join(notes)}}}" if notes else "")


ITERATOR_CLASSES = zip, enumerate, reversed, itertools.product, np.ndindex, itertools.islice, dict
"""As a record, `dict` is an iterator over one."""
RECORDS: dict[str, type] = {cls.__name__: cls for cls in (tuple, list, slice, range, complex, *ITERATOR_CLASSES)}
COMPLEX = (complex, np.complex64, np.complex128)
"""A complex scalar is a record of two floats."""


@dataclass(frozen=True)
class Record(Type):
    """An object that is no more than its fields: one of `RECORDS` or `COMPLEX`, or a named tuple."""

    cls: type
    fields: tuple[Type, ...]

    @property
    def depth(self) -> int:
        inner = (member for field in self.fields for member in alternatives(field))
        return 1 + max((member.depth for member in inner if isinstance(member, Record)), default=0)

    def __str__(self) -> str:
        name = self.cls.__name__ if self.cls in RECORDS.values() else f"Record[{spell(self.cls)}]"
        return f"{name}({', '.join(map(str, self.fields))})"


@dataclass(frozen=True)
class Ref(Type):
    """A mutable object in a region's own heap: an instance, a closure cell, a list or a dict.

    A field's type holds all that is ever stored in it, by any object from these `sites`. The fields of a list are
    those of each entry, `item`, and those of a dict are `key` and `value`.
    """

    cls: type
    fields: tuple[tuple[str, Type], ...]
    sites: frozenset[int] = frozenset()

    def field(self, name: str) -> Type:
        return dict(self.fields).get(name, NEVER)

    def __str__(self) -> str:
        return f"Ref[{spell(self.cls)}]({', '.join(f'{name}={type_}' for name, type_ in self.fields)})"


@dataclass(frozen=True)
class Union(Type):
    """One of a few types, as the path taken decides."""

    members: tuple[Type, ...]

    def __str__(self) -> str:
        return " | ".join(map(str, self.members))


@dataclass(frozen=True)
class Object(Type):
    """An instance of a class that native code cannot hold."""

    name: str

    def __str__(self) -> str:
        return f"Object[{spell(self.name)}]"


HOLDERS = {name.capitalize(): name for name in ("Future", "list", "iterator")}


@dataclass(frozen=True)
class Holder(Object):
    """One of `HOLDERS`: an object that stays on the host, with the type of what it gives."""

    item: Type

    def __str__(self) -> str:
        return f"{self.name.capitalize()}[{self.item}]"


def alternatives(type_: Type) -> tuple[Type, ...]:
    return type_.members if isinstance(type_, Union) else () if type_ == NEVER else (type_,)


def class_in(type_: Type) -> type | None:
    """The class of every value of a type, if the type holds it."""
    match type_:
        case Scalar(cls=cls) | Record(cls=cls) | Ref(cls=cls):
            return cls
        case Literal(value=value):
            return type(value)
    return np.ndarray if isinstance(type_, Array) else None


def leaves(type_: Type) -> list[Type]:
    """The types that records and unions are made of."""
    parts = type_.fields if isinstance(type_, Record) else type_.members if isinstance(type_, Union) else None
    return [type_] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def map_leaves(type_: Type, change: Callable[[Type], Type]) -> Type:
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(map_leaves(field, change) for field in type_.fields))
    return join_all([map_leaves(m, change) for m in type_.members]) if isinstance(type_, Union) else change(type_)


def without_symbols(type_: Type) -> Type:
    """A type less what only the reader or the analyses need: names of sizes, sites, and the mark `shared`."""

    def plain(leaf: Type) -> Type:
        if isinstance(leaf, Array):
            return replace(leaf, shape=tuple(n if isinstance(n, int) else None for n in leaf.shape), shared=False)
        if isinstance(leaf, Ref):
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
    too_deep = any(isinstance(member, Record) and member.depth > DEEPEST_RECORD for member in members)
    if len(members) > MOST_ALTERNATIVES or too_deep:
        return ANY
    return members[0] if len(members) == 1 else Union(tuple(sorted(map(as_member, members), key=_rank)))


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
        case Ref() as a, Ref() as b if a.cls is b.cls:
            names = dict.fromkeys(name for name, _ in (*a.fields, *b.fields))
            return Ref(a.cls, tuple((name, join(a.field(name), b.field(name))) for name in names), a.sites | b.sites)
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


def as_shared(type_: Type) -> Type:
    """With its arrays marked as ones that may overlap each other."""
    return map_leaves(type_, lambda leaf: replace(leaf, shared=True) if isinstance(leaf, Array) else leaf)
