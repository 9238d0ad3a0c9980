"""The types of values, from `Any` down to one known constant, and how two of them join."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbcompiler.ir.literals import DTYPES, dtype_name, identity, spell
from nbcompiler.ir.sizes import Extent, Size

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
