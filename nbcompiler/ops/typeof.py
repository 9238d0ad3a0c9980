"""From run-time values to types: what a call is specialised on, and whether a value fits a type."""

from collections.abc import Sequence
from enum import Enum
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from nbcompiler.ir.literals import NUMPY_SCALARS, UNBOUND, is_array_dtype
from nbcompiler.ir.types import ANY, COMPLEX, PACKINGS, Array, Literal, Object, Record, Ref, Scalar, Type, Union, widen
from nbcompiler.ops.classes import is_named_tuple, is_plain_class, own_attributes
from nbcompiler.ops.variables import Variable, read_cell

MOST_FIELDS, DEEPEST = 32, 4
SHORT_AXIS, MANY_ELEMENTS = 16, 1024
"""A short last axis of a large array (x, y, z; red, green, blue) is part of its type, so that it can be unrolled."""

NUMPY_OBJECT = Object("numpy")
"""A plain array or scalar of NumPy's whose dtype or layout native code does not cover."""
GENERATOR = Ref(np.random.Generator, (), frozenset([id(np.random.Generator)]))
"""The heap keeps track of which generator is which. Their state stays with NumPy."""
NUMPY_OBJECTS = (NUMPY_OBJECT, GENERATOR)
GLOBAL_STATE = np.random.mtrand._rand
"""The functions of `np.random` are its methods."""


class Scripted:
    """A compiled function, as far as the compiler needs to know one when it meets it in a call."""

    def __init__(self, function: FunctionType) -> None:
        self.py_func = function


def is_definition(value: Any) -> bool:
    """Whether a value is part of the program, and not data."""
    kinds = ModuleType, FunctionType, np.ufunc, type, np.dtype, Scripted, type(np.sum)
    if issubclass(type(value), kinds) or (type(value) is MethodType and value.__self__ is GLOBAL_STATE):
        return True
    return type(value) is BuiltinFunctionType and isinstance(value.__self__, ModuleType | None)


def type_of(value: Any, depth: int = 0) -> Type:
    cls = type(value)
    if cls is np.ndarray:
        return _array_type(value)
    if cls in (int, float, bool) or cls in NUMPY_SCALARS:
        return widen(Literal(value))
    if (
        value is None
        or value is ...
        or value is UNBOUND
        or cls is str
        or is_definition(value)
        or isinstance(value, Enum)
    ):
        return Literal(value)
    if issubclass(cls, Variable) or cls is CellType:
        site = id(value) if issubclass(cls, Variable) else id(cls)
        return Ref(CellType, (("value", type_of(read_cell(value), depth + 1)),), frozenset([site]))
    if depth < DEEPEST:
        if cls in (slice, range, *COMPLEX) or ((cls is tuple or is_named_tuple(cls)) and len(value) <= MOST_FIELDS):
            return Record(cls, tuple(type_of(field, depth + 1) for field in fields_of(value)))
        if is_plain_class(cls) and len(attributes := attributes_of(value)) <= MOST_FIELDS:
            if all(type(name) is str and name.isidentifier() for name in attributes):
                fields = tuple((name, type_of(item, depth + 1)) for name, item in attributes.items())
                return Ref(cls, fields, frozenset([id(cls)]))  # any two might be one object, so they share a site
    if cls is np.random.Generator:
        return GENERATOR
    return NUMPY_OBJECT if issubclass(cls, np.generic) else Object(cls.__name__)


def attributes_of(instance: Any) -> dict[str, Any]:
    if type(instance) is np.random.Generator:
        return {}
    return {"value": read_cell(instance)} if isinstance(instance, CellType | Variable) else own_attributes(instance)


def fields_of(record: Any) -> Sequence[Any]:
    if type(record) in COMPLEX:
        return float(record.real), float(record.imag)
    fields: Sequence[Any] = (record.start, record.stop, record.step) if type(record) in (slice, range) else record
    return fields


def _array_type(array: np.ndarray[Any, Any]) -> Type:
    dtype = array.dtype
    if not is_array_dtype(dtype) or not array.flags.aligned:
        return Object("ndarray") if dtype.hasobject else NUMPY_OBJECT
    shape: list[int | None] = [1 if size == 1 else None for size in array.shape]
    if array.ndim > 1 and array.shape[-1] <= SHORT_AXIS and array.size >= MANY_ELEMENTS:
        shape[-1] = array.shape[-1]
    if array.flags.c_contiguous:
        return Array(np.dtype(dtype.type), tuple(shape), writable=array.flags.writeable)

    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
    fastest_first = [(array.shape[axis], array.strides[axis]) for axis in reversed(order) if shape[axis] != 1]
    if len(fastest_first) > 1 and len({abs(stride) for _, stride in fastest_first} - {0}) < len(fastest_first):
        return NUMPY_OBJECT  # its axes have no order, so the layout of a result would be a guess
    extent, dense, distinct = array.itemsize, True, True
    for size, stride in fastest_first:
        dense, distinct = dense and stride == extent, distinct and abs(stride) >= extent
        extent += (size - 1) * abs(stride)
    packing = "dense" if dense else "rows" if fastest_first[0][1] == array.itemsize else "strided"
    writable = array.flags.writeable
    return Array(np.dtype(dtype.type), tuple(shape), order, packing, writable, overlaps=writable and not distinct)


def fits(value: Any, type_: Type) -> bool:
    """Whether code that was compiled for `type_` is right for `value`."""
    match type_:
        case Array():
            return type(value) is np.ndarray and _array_fits(value, type_)
        case Scalar(cls=cls):
            return type(value) is cls and widen(Literal(value)) == Scalar(cls)
        case Literal():
            return Literal(value) == type_
        case Record(cls=cls, fields=fields):
            if type(value) is not cls or not issubclass(cls, (tuple, list, slice, range, *COMPLEX)):
                return False
            return len(fields_of(value)) == len(fields) and all(map(fits, fields_of(value), fields))
        case Ref(cls=cls, fields=fields):
            if (CellType if isinstance(value, Variable) else type(value)) is not cls or cls in (list, dict):
                return False  # the caller's containers stay where they are
            attributes = attributes_of(value)
            is_known = attributes.keys() <= dict(fields).keys()
            return is_known and all(fits(attributes.get(name, UNBOUND), field) for name, field in fields)
        case Union(members=members):
            return any(fits(value, member) for member in members)
        case Object(name=name) if name == type(value).__name__:
            return True
    return type_ == ANY or type_ == type_of(value)


def _array_fits(array: np.ndarray[Any, Any], wanted: Array) -> bool:
    seen = _array_type(array)
    if not isinstance(seen, Array) or (seen.dtype, seen.rank) != (wanted.dtype, wanted.rank):
        return False
    return (
        all(size == want if isinstance(want, int) else size != 1 for size, want in zip(array.shape, wanted.shape))
        and seen.order == wanted.order
        and PACKINGS.index(seen.packing) >= PACKINGS.index(wanted.packing)
        and seen.writable >= wanted.writable
        and (wanted.overlaps or not (seen.overlaps and wanted.writable))
    )
