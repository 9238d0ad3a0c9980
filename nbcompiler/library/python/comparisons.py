"""Equality and hashing of values that are not plain numbers: tuples, lists, strings, symbols and instances.

Nothing here but `require_no_nan` has a guard, so it can stand in a generated loop.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from enum import Enum
from functools import reduce

import numpy as np

from nbcompiler.abi.routines import hashes, strings
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import B8, F64, I64, refs_in
from nbcompiler.library.numpy.element_math import is_float, is_nan
from nbcompiler.library.python.iteration import as_plain, items_of
from nbcompiler.library.python.objects import read_field
from nbcompiler.library.tracing.conversions import reference
from nbcompiler.library.tracing.queries import (
    class_of,
    describe,
    is_array,
    is_complex,
    is_string,
    machine_value,
    python_class,
)
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Choice, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import call, either, first_where, query, word
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.values.classes import class_attribute, key_fields

BY_IDENTITY = ("__eq__", "__hash__")
LARGEST_WHOLE = float(np.nextafter(2.0**63, 0))
SPREAD = np.uint64(0x9E3779B94ACA4D7D).astype(np.int64)
"""Its high half is 2**32 over the golden ratio. Its low half makes its square and cube spread grids as evenly."""

Search = Callable[[Tracer, Box, Traced], tuple[Value, ...]]


def is_plain_enum(x: Traced) -> bool:
    return isinstance(x, Enum) and type(x).__eq__ is object.__eq__


def is_dataclass_key(x: Traced) -> bool:
    return isinstance(x, Box) and bool(key_fields(x.type.cls))


def _fields_of(b: Tracer, key: Box) -> tuple[Traced, ...]:
    if not all(ref.fields or ref.cls is str for ref in refs_in(key.type)):
        raise Unsupported("only Python can compare instances that may hold their own kind")
    return tuple(read_field(b, key.type, key.address, name) for name in key_fields(key.type.cls))


def kind_of(x: Traced) -> str:
    """Values of unlike kinds are never equal."""
    if is_string(x):
        return "string"
    if type(x) in (tuple, list) or (isinstance(x, Box) and x.type.cls in (tuple, list)):
        if isinstance(x, Box) and not all(ref.fields for ref in refs_in(x.type) if ref.cls is list):
            raise Unsupported("only Python can compare lists that may hold themselves")
        return class_of(x).__name__
    if isinstance(x, Box) and all(class_attribute(x.type.cls, name) is vars(object)[name] for name in BY_IDENTITY):
        return "instance"
    if is_dataclass_key(x):
        return "dataclass"
    if x is None or x is UNBOUND or is_plain_enum(x):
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


def any_part(b: Tracer, x: Traced, test: Callable[[str, Traced], Value]) -> Value:
    """Whether a test, which takes a kind and a value, holds for a value or for anything in it."""
    if x is UNDEFINED:
        return b.flag(False)
    if isinstance(x, Choice):
        return _by_option(b, x, lambda option: any_part(b, option, test))
    if (kind := kind_of(x := as_plain(x))) == "dataclass":
        return any_part(b, _fields_of(b, x), test)
    if kind not in ("tuple", "list"):
        return test(kind, x)
    if not isinstance(x, Box):
        return b.op("not", b.all(*(b.op("not", any_part(b, item, test)) for item in x)))
    items = items_of(b, x)
    return b.op("lt", first_where(b, items.length, lambda k: any_part(b, items.at(k), test)), items.length)


def has_nan(b: Tracer, x: Traced) -> Value:
    """A field that is not set counts as one, since Python must deal with that too."""

    def is_odd(kind: str, part: Traced) -> Value:
        return is_nan(b, machine_value(b, part)) if kind == "number" else b.flag(part is UNBOUND)

    return any_part(b, x, is_odd)


def require_no_nan(b: Tracer, x: Traced) -> None:
    """A container finds a NaN by its identity, which only Python knows."""
    b.guard(b.op("not", has_nan(b, x)))


def first_difference(b: Tracer, left: Traced, right: Traced) -> tuple[Value, Value]:
    """Where two sequences first differ, and the length of the shorter."""
    first, second = items_of(b, left), items_of(b, right)
    shared = b.op("min", first.length, second.length)
    return first_where(b, shared, lambda k: b.op("not", is_same_key(b, first.at(k), second.at(k)))), shared


def is_same_key(b: Tracer, left: Traced, right: Traced) -> Value:
    """Whether two values that hold no NaN are equal."""
    if left is UNDEFINED or right is UNDEFINED:
        return b.flag(False)
    if isinstance(left, Choice):
        return _by_option(b, left, lambda option: is_same_key(b, option, right))
    if isinstance(right, Choice):
        return is_same_key(b, right, left)
    if (kind := kind_of(left := as_plain(left))) != (other := kind_of(right := as_plain(right))):
        if {kind, other} & {"tuple", "list"} and any(issubclass(class_of(x), np.generic) for x in (left, right)):
            raise Unsupported("NumPy compares its scalar with each item of a sequence")
        return b.flag(False)
    match kind:
        case "tuple" | "list" if isinstance(left, Box) or isinstance(right, Box):
            are_as_long = b.op("eq", items_of(b, left).length, items_of(b, right).length)
            return either(b, are_as_long, lambda: b.op("eq", *first_difference(b, left, right)), lambda: b.flag(False))
        case "tuple" | "list":
            return b.all(b.flag(len(left) == len(right)), *(is_same_key(b, *pair) for pair in zip(left, right)))
        case "dataclass":
            is_alike = left.type.cls is right.type.cls
            return is_same_key(b, _fields_of(b, left), _fields_of(b, right)) if is_alike else b.flag(False)
        case "string":
            texts = reference(b, left), reference(b, right)
            is_short = any(text.is_constant for text in texts)
            return b.op("eq", *texts) if is_short else query(b, strings.are_equal, *texts, type_=B8)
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
    if not is_float(number):
        return b.cast(number, I64.dtype)
    wide = b.select(is_nan(b, number), 0, b.cast(number, F64.dtype))
    return b.cast(b.op("min", b.op("max", wide, -(2.0**63)), LARGEST_WHOLE), I64.dtype)


def searched_once(search: Search) -> Search:
    """`counts[key] += 1` asks three times where a key is. The first answer holds until a table changes."""

    def remembering(b: Tracer, box: Box, key: Traced) -> tuple[Value, ...]:
        require_no_nan(b, key)
        try:
            found = b.searches.get((box.address, key), ())
        except TypeError:
            raise Unsupported("a list has no hash") from None
        node = found[-1].node if found else b.anchor
        is_same_iteration = len(enclosing_loops(node)) == len(enclosing_loops(b.anchor))
        if not (found and found[-1].is_visible_at(b.anchor) and is_same_iteration):
            found = search(b, box, key)
            b.searches[box.address, key] = found
        return found

    return remembering


def _fold_items(b: Tracer, key: Traced, mixed: Value, with_item: Callable[[Value, Traced], Value]) -> Value:
    if not isinstance(key, Box):
        return reduce(with_item, key, mixed)
    items = items_of(b, key)
    return b.fold_over(0, items.length, [mixed], lambda k, so_far: [with_item(so_far, items.at(k))])[0]


def hash_of(b: Tracer, key: Traced) -> Value:
    """CPython's own, on which the order of a set depends. Equal keys have one hash, whatever their types."""
    if key is UNDEFINED:
        return b.index(0)
    if isinstance(key, Choice):
        return _by_option(b, key, lambda option: hash_of(b, option))
    match kind_of(key := as_plain(key)):
        case "list":
            raise Unsupported("a list has no hash")
        case "tuple":
            start = b.index(hashes.PRIME_5)
            mixed = _fold_items(b, key, start, lambda so_far, x: query(b, hashes.with_item, so_far, hash_of(b, x)))
            return query(b, hashes.of_tuple, mixed, items_of(b, key).length)
        case "dataclass":
            return hash_of(b, _fields_of(b, key))
        case "string":
            return call(b, hashes.of_string, reference(b, key))
        case "instance":
            own = word(b, key.address)
            return query(b, hashes.of_address, b.select(b.op("eq", own, 0), b.mul(key.address, 16), own))
        case "symbol":
            return b.index(0 if key is UNBOUND else hash(key))
    if dtype_of(number := machine_value(b, key)) == np.uint64:
        raise Unsupported("only Python hashes a uint64")
    if is_float(number):
        return query(b, hashes.of_float, b.cast(number, F64.dtype))
    return query(b, hashes.of_int, b.cast(number, I64.dtype))


def spread_hash_of(b: Tracer, key: Traced, so_far: Value | int = 0) -> Value:
    """A dict keeps its order whatever the hash, so it takes this quicker one, whose high bits are the good ones.

    This is *Fibonacci hashing*: small integers, and tuples of them, fall further apart than they would by chance.
    """
    if isinstance(key, Choice):
        return _by_option(b, key, lambda option: spread_hash_of(b, option, so_far))
    match "nothing" if key is UNDEFINED else kind_of(key := as_plain(key)):
        case "tuple":
            return _fold_items(b, key, b.index(so_far), lambda mixed, item: spread_hash_of(b, item, mixed))
        case "dataclass":
            return spread_hash_of(b, _fields_of(b, key), so_far)
        case "string":
            is_packed = (text := reference(b, key)).is_constant and text.constant < 0  # it is then its own hash
            bits = text if is_packed else query(b, hashes.quickly_of_string, text)
        case "instance":
            bits = key.address
        case "symbol":  # Python's hash differs from one process to the next, and code that holds it is not cached
            bits = b.index(zlib.crc32(getattr(key, "name", "").encode()))
        case "number" if dtype_of(number := machine_value(b, key)) != np.uint64:
            bits = _whole_part(b, number)
            if is_float(number):  # a whole one is equal to an int
                wide = b.cast(number, F64.dtype)
                is_whole = b.op("eq", b.cast(bits, F64.dtype), wide)
                bits = either(b, is_whole, lambda: _whole_part(b, wide), lambda: query(b, hashes.of_float, wide))
        case _:
            bits = hash_of(b, key)
    return b.op("mul", b.op("add", b.index(so_far), b.op("add", bits, b.op("shr", bits, 32))), SPREAD)
