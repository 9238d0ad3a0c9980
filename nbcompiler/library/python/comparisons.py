"""Equality, order and hashing of values that are not plain numbers: tuples, strings, symbols and instances."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from enum import Enum

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.numpy.element_math import is_float, is_nan
from nbcompiler.library.python import strings
from nbcompiler.library.python.iteration import as_plain
from nbcompiler.library.tracing.queries import describe, is_array, is_complex, is_string, machine_value, python_class
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Choice, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import either
from nbcompiler.ops.values.classes import class_attribute

GOLDEN = np.uint64(0x9E3779B97F4A7C15).astype(np.int64)
"""Multiplying by 2**64 over the golden ratio spreads neighbouring keys over the high bits."""
BY_IDENTITY = ("__eq__", "__hash__")
LARGEST_WHOLE = float(np.nextafter(2.0**63, 0))


def is_plain_enum(x: Traced) -> bool:
    return isinstance(x, Enum) and type(x).__eq__ is object.__eq__


def _kind_of(x: Traced) -> str:
    """Values of unlike kinds are never equal."""
    if is_string(x):
        return "string"
    if type(x) is tuple:
        return "tuple"
    if isinstance(x, Box) and all(class_attribute(x.type.cls, name) is vars(object)[name] for name in BY_IDENTITY):
        return "instance"
    if x is None or is_plain_enum(x):
        return "symbol"
    if python_class(x) or (isinstance(x, Value | np.generic) and not is_array(x) and not is_complex(x)):
        return "number"
    raise Unsupported(f"only Python can compare {describe(x)} in a container")


def _by_option(b: Tracer, choice: Choice, compute: Callable[[Traced], Value]) -> Value:
    """An option that is not the one holds a placeholder, which must not be followed."""
    (test, option), *rest = choice.options
    if not rest:
        return compute(option)
    return either(b, test, lambda: compute(option), lambda: _by_option(b, Choice(tuple(rest)), compute))


def require_no_nan(b: Tracer, x: Traced) -> None:
    """A container finds a NaN by its identity, which only Python knows."""
    if isinstance(x, Choice):
        for test, option in x.options:
            b.under(test, lambda option=option: require_no_nan(b, option))  # type: ignore[misc]
    elif (kind := _kind_of(x := as_plain(x))) == "tuple":
        for item in x:
            require_no_nan(b, item)
    elif kind == "number":
        b.guard(b.op("not", is_nan(b, machine_value(b, x))))


def is_same_key(b: Tracer, left: Traced, right: Traced) -> Value:
    """Whether two keys with one hash are equal. It needs no guard, so it can stand in a generated loop."""
    if left is UNDEFINED or right is UNDEFINED:
        return b.flag(False)
    if isinstance(left, Choice):
        return _by_option(b, left, lambda option: is_same_key(b, option, right))
    if isinstance(right, Choice):
        return is_same_key(b, right, left)
    kind = _kind_of(left := as_plain(left))
    if kind != _kind_of(right := as_plain(right)) or (kind == "tuple" and len(left) != len(right)):
        return b.flag(False)
    match kind:
        case "tuple":
            return b.all(*(is_same_key(b, first, second) for first, second in zip(left, right)))
        case "string":
            return strings.are_equal(b, strings.reference(b, left), strings.reference(b, right))
        case "instance":
            return b.op("eq", left.address, right.address)
        case "symbol":
            return b.flag(left is right)
    numbers = machine_value(b, left), machine_value(b, right)
    as_floats = b.op("eq", *(b.cast(number, F64.dtype) for number in numbers))
    if all(map(is_float, numbers)):
        return as_floats
    as_integers = b.op("eq", *(_whole_part(b, number) for number in numbers))
    return as_integers if numbers[0].type == numbers[1].type else b.all(as_floats, as_integers)


def _whole_part(b: Tracer, number: Value) -> Value:
    return b.cast(_in_range(b, number) if is_float(number) else number, I64.dtype)


def _in_range(b: Tracer, number: Value) -> Value:
    wide = b.select(is_nan(b, number), 0, b.cast(number, F64.dtype))
    return b.op("min", b.op("max", wide, -(2.0**63)), LARGEST_WHOLE)


def hash_of(b: Tracer, key: Traced) -> Value:
    """Equal keys have one hash, whatever their types. It is not CPython's."""
    if isinstance(key, Choice):
        return _by_option(b, key, lambda option: hash_of(b, option))
    match _kind_of(key := as_plain(key)):
        case "tuple":
            mixed = b.index(len(key))
            for item in key:
                mixed = scrambled(b, b.op("add", mixed, hash_of(b, item)))
            return mixed
        case "string":
            return strings.hash_of(b, strings.reference(b, key))
        case "instance":
            return b.index(key.address)
        case "symbol":
            return b.index(zlib.crc32(getattr(key, "name", "").encode()))
    if not is_float(number := machine_value(b, key)):
        return _whole_part(b, number)
    fraction = b.op("sub", wide := _in_range(b, number), b.op("trunc", wide))
    return b.op("add", b.cast(wide, I64.dtype), b.cast(b.op("mul", fraction, 2.0**62), I64.dtype))


def scrambled(b: Tracer, bits: Value) -> Value:
    return b.op("mul", b.op("xor", bits, b.op("shr", b.op("and", bits, 2**63 - 1), 31)), GOLDEN)
