"""The types of values, from `Any` down to one known constant, and how two of them join."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbcompiler.ir.literals import DTYPES, dtype_name, identity, spell
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.locks import cached_property

PYTHON_SCALARS: dict[type, np.dtype[Any]] = {bool: DTYPES["b8"], int: DTYPES["i64"], float: DTYPES["f64"]}
"""Python's numbers, with the machine type that holds each in the usual case."""
_MACHINE_TYPES = PYTHON_SCALARS | {dtype.type: dtype for dtype in DTYPES.values()}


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


B8, I64 = Scalar(np.bool_), Scalar(np.int64)
F16, F32, F64 = Scalar(np.float16), Scalar(np.float32), Scalar(np.float64)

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

    def order_without(self, axis: int) -> tuple[int, ...]:
        return tuple(k - 1 if k > axis else k for k in self.order if k != axis)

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


ITERATOR_CLASSES = zip, enumerate, reversed, itertools.product, np.ndindex, itertools.islice, dict, set
"""As a record, a `dict` or a `set` is an iterator over one."""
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
    """An object in a region's own heap: an instance, a closure cell, a container or a string.

    A field's type holds all that is ever stored in it, by any object from these `sites`. The fields of a container are
    those of each entry: `item`, or `key` and `value`. A negative site is a place in the caller's data.

    Types may be recursive. Inside its own fields a `Ref` has none, and stands for the one around it with its sites.
    """

    cls: type
    fields: tuple[tuple[str, Type], ...]
    sites: frozenset[int] = frozenset()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.cls, self.fields, self.sites))

    def field(self, name: str) -> Type:
        """A type that stands by itself, with any reference back to this one written out."""
        return self._closed_fields.get(name, NEVER)

    @cached_property
    def _closed_fields(self) -> dict[str, Type]:
        table = {site: ref for ref in refs_in(self) if ref.fields for site in ref.sites}
        is_recursive = any(not ref.fields and not ref.sites.isdisjoint(table) for ref in refs_in(self))
        return {name: unfolded(type_, table) if is_recursive else type_ for name, type_ in self.fields}

    @property
    def is_callers(self) -> bool:
        """Whether it may be a container that is copied in."""
        return min(self.sites, default=0) < 0

    def __str__(self) -> str:
        return f"Ref[{spell(self.cls)}]({', '.join(f'{name}={type_}' for name, type_ in self.fields)})"


SEQUENCES, MAPPINGS = (list, deque), (dict, defaultdict, Counter)
TABLES = (*MAPPINGS, set)
CONTAINERS = (*SEQUENCES, *TABLES, tuple)
"""A tuple is a `Ref` only if its length varies. It then holds plain data, and has no sites, since it never changes."""
STR = Ref(str, (), frozenset([id(str)]))
"""A string that is data. One that is part of the program is a `Literal`."""


def refs_in(type_: Type) -> Iterator[Ref]:
    """At any depth."""
    match type_:
        case Record(fields=parts) | Union(members=parts):
            yield from itertools.chain.from_iterable(map(refs_in, parts))
        case Ref(fields=fields):
            yield type_
            yield from itertools.chain.from_iterable(refs_in(field) for _, field in fields)


def unfolded(type_: Type, table: Mapping[int, Ref], around: frozenset[int] = frozenset()) -> Type:
    """Give each `Ref` the fields that `table` has for its sites, as far as the first reference back."""
    match type_:
        case Record(cls=cls, fields=parts):
            return Record(cls, tuple(unfolded(part, table, around) for part in parts))
        case Union(members=parts):
            return Union(tuple(unfolded(part, table, around) for part in parts))
        case Ref(sites=sites) if known := table.get(min(sites, default=0)):
            fields = known.fields if around.isdisjoint(sites) else ()
            inner = tuple((name, unfolded(field, table, around | known.sites)) for name, field in fields)
            return Ref(known.cls, inner, known.sites)
    return type_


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
    if isinstance(type_, Union):
        return type_.members
    return () if type_ == NEVER else (type_,)


def class_in(type_: Type) -> type | None:
    """The class of every value of a type, if the type holds it."""
    match type_:
        case Scalar(cls=cls) | Record(cls=cls) | Ref(cls=cls):
            return cls
        case Literal(value=value):
            return type(value)
    return np.ndarray if isinstance(type_, Array) else None
