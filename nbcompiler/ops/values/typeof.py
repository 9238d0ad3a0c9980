"""From run-time values to types: what a call is specialised on, and whether a value fits a type."""

import dis
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from nbcompiler.ir.lattice import as_member
from nbcompiler.ir.literals import NUMPY_SCALARS, UNBOUND, is_array_dtype
from nbcompiler.ir.types import (
    ANY,
    COMPLEX,
    CONTAINERS,
    MAPPINGS,
    NEVER,
    PACKINGS,
    STR,
    Array,
    Literal,
    Object,
    Record,
    Ref,
    Scalar,
    Type,
    Union,
)
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.caches import CACHED
from nbcompiler.ops.values.classes import INSTALLED, is_named_tuple, is_plain_class, own_attributes
from nbcompiler.ops.values.iteration import Walk
from nbcompiler.ops.values.variables import Variable, read_cell

MOST_FIELDS, DEEPEST = 32, 4
LONGEST_LITERAL = 32
"""A longer string is data, and not an option or the subscripts of an `einsum`."""
SHORT_AXIS, MANY_ELEMENTS = 16, 1024
"""A short last axis of a large array (x, y, z; red, green, blue) is part of its type, so that it can be unrolled."""
WRITEABLE, WARNS_ON_WRITE = 0x400, 1 << 31
"""Flags of an array. One that warns, as those of `np.broadcast_arrays` do, is left to NumPy to write."""

NUMPY_OBJECT = Object("numpy")
"""A plain array or scalar of NumPy's whose dtype or layout native code does not cover."""
GENERATOR = Ref(np.random.Generator, (), frozenset([id(np.random.Generator)]))
"""The heap keeps track of which generator is which. Their state stays with NumPy."""
ANYTHING_ELSE = Object("anything")
"""The type of an argument or a variable that has had too many values to compile for each."""
APPENDED = Ref(list, (("item", NEVER),), frozenset([id(list)]))
"""A list of Python's to which a region only appends. In the heap it holds just the new items."""
NUMPY_OBJECTS = (NUMPY_OBJECT, GENERATOR)
GLOBAL_STATE = np.random.mtrand._rand
"""The functions of `np.random` are its methods."""
SHARED_RANDOM: random.Random = random.seed.__self__  # type: ignore[attr-defined]
"""So are those of `random`."""
RANDOM = Ref(random.Random, (("gauss_next", Union((Literal(None), Scalar(float)))),), frozenset([id(random.Random)]))
CLASS_METHODS: dict[tuple[type, str], Any] = {
    (cls, name): getattr(cls, name) for cls, name in ((chain, "from_iterable"), (dict, "fromkeys"))
}
"""Each lookup of one makes a new object. These are the ones that have formulas."""


def _is_distribution(cls: type) -> bool:
    """Whether a class is that of one of SciPy's distributions, such as `norm`, which are used as modules are."""
    return cls.__name__.endswith("_gen") and str(vars(cls).get("__module__")).startswith("scipy.stats.")


def is_definition(value: Any) -> bool:
    """Whether a value is part of the program, and not data."""
    kinds = ModuleType, FunctionType, np.ufunc, type, np.dtype, type(np.sum)
    if type(value) is CACHED:
        return "<" not in getattr(value, "__qualname__", "<")
    if type(value) not in (MethodType, BuiltinFunctionType):
        return issubclass(type(value), kinds) or _is_distribution(type(value))
    if (owner := value.__self__) is SHARED_RANDOM or (type(value) is MethodType and owner is GLOBAL_STATE):
        return True
    return type(value) is BuiltinFunctionType and isinstance(owner, ModuleType | None)


@dataclass(frozen=True)
class Closure(Object):
    """An inner function or a lambda, known by its code and by the definitions that it captures."""

    facts: Hashable


def closure_type(value: Any, depth: int = 0) -> Closure | None:
    """None unless a value is a closure that only reads what it captures, and does not capture itself."""
    if type(value) is not FunctionType or depth > DEEPEST or vars(value) or value in IGNORED:
        return None
    code = value.__code__
    if "<" not in code.co_qualname or value.__defaults__ or value.__kwdefaults__ or not _only_reads_cells(code):
        return None
    facts: list[Hashable] = [id(code), id(value.__globals__)]
    for content in map(read_cell, value.__closure__ or ()):
        if type(content) is FunctionType and "<" in content.__code__.co_qualname and not vars(content):
            facts.append(inner := closure_type(content, depth + 1))
            if inner is None:
                return None
        else:
            facts.append(Literal(content) if is_definition(content) else None)
    return Closure("closure", (Literal(code), *facts))


@lru_cache(maxsize=1024)
def _only_reads_cells(code: CodeType) -> bool:
    is_nested = any(isinstance(constant, CodeType) and constant.co_name[0] != "<" for constant in code.co_consts)
    writes = (step for step in dis.get_instructions(code) if step.opname in ("STORE_DEREF", "DELETE_DEREF"))
    is_library = code.co_filename.startswith(INSTALLED)
    return not (is_library or is_nested or any(step.argval in code.co_freevars for step in writes))


def type_of(value: Any, depth: int = 0) -> Type:
    cls = type(value)
    if cls is np.ndarray:
        return _array_type(value)
    if cls in (int, float, bool) or cls in NUMPY_SCALARS:
        return as_member(Literal(value))
    if (
        value is None
        or value is ...
        or value is UNBOUND
        or (cls is str and len(value) <= LONGEST_LITERAL)
        or is_definition(value)
        or isinstance(value, Enum)
    ):
        return Literal(value)
    if cls is str:
        return STR
    if issubclass(cls, Variable) or cls is CellType:
        return Ref(CellType, (("value", type_of(read_cell(value), depth + 1)),), frozenset([id(value)]))
    if cls is Walk:
        return Record(value.cls, tuple(type_of(field, depth) for field in value.fields))
    if depth < DEEPEST:
        if cls in (slice, range, *COMPLEX) or ((cls is tuple or is_named_tuple(cls)) and len(value) <= MOST_FIELDS):
            return Record(cls, tuple(type_of(field, depth + 1) for field in fields_of(value)))
        if is_plain_class(cls) and len(attributes := attributes_of(value)) <= MOST_FIELDS:
            if all(type(name) is str and name.isidentifier() for name in attributes):
                fields = tuple((name, type_of(item, depth + 1)) for name, item in attributes.items())
                return Ref(cls, fields, frozenset([id(cls)]))  # any two might be one object, so they share a site
    if cls is np.random.Generator:
        return GENERATOR
    if cls is random.Random and fits(value, RANDOM):
        return RANDOM
    return NUMPY_OBJECT if issubclass(cls, np.generic) else Object(cls.__name__)


class StoredClosure:
    """The closures of one `def` or `lambda` have a subclass of their own in types. Their fields are their cells."""

    example: FunctionType


def heap_class(value: Any) -> type:
    """The class of the `Ref` that would hold a value."""
    if type(value) is FunctionType and "<" in (code := value.__code__).co_qualname and value not in IGNORED:
        is_plain = not (
            vars(value) or value.__defaults__ or value.__kwdefaults__ or code.co_filename.startswith(INSTALLED)
        )
        return _closure_class(Literal(code), Literal(value.__globals__)) if is_plain else FunctionType
    return CellType if isinstance(value, Variable) else type(value)


@lru_cache(maxsize=1024)
def _closure_class(code: Literal, namespace: Literal) -> type:
    example = FunctionType(code.value, namespace.value, closure=tuple(CellType() for _ in code.value.co_freevars))
    return type(code.value.co_name, (StoredClosure,), {"example": staticmethod(example), "__slots__": ()})


def attributes_of(instance: Any) -> dict[str, Any]:
    if type(instance) is FunctionType:
        return dict(zip(instance.__code__.co_freevars, instance.__closure__ or ()))
    if type(instance) is np.random.Generator:
        return {}
    return {"value": read_cell(instance)} if isinstance(instance, CellType | Variable) else own_attributes(instance)


def contents_of(container: Any) -> dict[str, Iterable[Any]]:
    """Each field of a container's entries, as a column."""
    if type(container) not in MAPPINGS:
        return {"key" if type(container) is set else "item": container}
    factory = {"factory": repeat(container.default_factory, 1)} if type(container) is defaultdict else {}
    return {"key": container.keys(), "value": container.values(), **factory}


def fields_of(record: Any) -> Sequence[Any]:
    if type(record) is Walk:
        return record.fields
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
    writable = array.flags.num & (WRITEABLE | WARNS_ON_WRITE) == WRITEABLE
    if array.flags.c_contiguous:
        return Array(np.dtype(dtype.type), tuple(shape), writable=writable)

    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
    fastest_first = [(array.shape[axis], array.strides[axis]) for axis in reversed(order) if shape[axis] != 1]
    if len(fastest_first) > 1 and len({abs(stride) for _, stride in fastest_first} - {0}) < len(fastest_first):
        return NUMPY_OBJECT  # its axes have no order, so the layout of a result would be a guess
    extent, dense, distinct = array.itemsize, True, True
    for size, stride in fastest_first:
        dense, distinct = dense and stride == extent, distinct and abs(stride) >= extent
        extent += (size - 1) * abs(stride)
    with_gaps = "rows" if fastest_first and fastest_first[0][1] == array.itemsize else "strided"
    packing = "dense" if dense else with_gaps
    return Array(np.dtype(dtype.type), tuple(shape), order, packing, writable, overlaps=writable and not distinct)


def fits(value: Any, type_: Type, is_joined: bool = False) -> bool:
    """Whether code that was compiled for `type_` is right for `value`.

    An axis of length 1 deserves code of its own, unless the type `is_joined` from several, as those of fields are.
    """
    part_fits = partial(fits, is_joined=is_joined)
    match type_:
        case Array():
            return type(value) is np.ndarray and _array_fits(value, type_, is_joined)
        case Scalar(cls=cls):
            return type(value) is cls and as_member(Literal(value)) == Scalar(cls)
        case Literal():
            return Literal(value) == type_
        case Record(cls=cls, fields=fields):
            is_plain = type(value) is cls and issubclass(cls, (tuple, list, slice, range, *COMPLEX))
            if not is_plain and not (type(value) is Walk and value.cls is cls):
                return False
            return len(fields_of(value)) == len(fields) and all(map(part_fits, fields_of(value), fields))
        case Ref(sites=sites) if sites == APPENDED.sites:
            return type(value) is list
        case Ref(cls=cls, fields=fields):
            if heap_class(value) is not cls:
                return False
            if cls in CONTAINERS or not fields:  # the rest is checked as it is copied in
                firsts = {name: islice(column, 1) for name, column in contents_of(value).items()} if fields else {}
                return all(part_fits(item, field) for name, field in fields for item in firsts[name])
            attributes = attributes_of(value)
            is_known = attributes.keys() <= dict(fields).keys()
            return is_known and all(part_fits(attributes.get(name, UNBOUND), field) for name, field in fields)
        case Union(members=members):
            return any(part_fits(value, member) for member in members)
        case Closure():
            return closure_type(value) == type_
        case Object(name=name) if name == type(value).__name__:
            return True
    return type_ in (ANY, ANYTHING_ELSE) or type_ == type_of(value)


def _array_fits(array: np.ndarray[Any, Any], wanted: Array, is_joined: bool) -> bool:
    seen = _array_type(array)
    if not isinstance(seen, Array) or (seen.dtype, seen.rank) != (wanted.dtype, wanted.rank):
        return False
    return (
        all(n == want if isinstance(want, int) else is_joined or n != 1 for n, want in zip(array.shape, wanted.shape))
        and seen.order == replace(seen, order=wanted.order).order
        and PACKINGS.index(seen.packing) >= PACKINGS.index(wanted.packing)
        and seen.writable >= wanted.writable
        and (wanted.overlaps or not (seen.overlaps and wanted.writable))
    )
