"""Python's operators. Between Python's own numbers they follow Python; once NumPy has an operand, NumPy."""

from __future__ import annotations

import operator
from collections import deque
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import B8, CONTAINERS, STR, Literal, Scalar, refs_in
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy import element_math
from nbcompiler.library.numpy.broadcast import converted, operand_types
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.ufuncs import apply_ufunc, common_dtype
from nbcompiler.library.prelude.primitives import is_ordered, is_same_item, usually
from nbcompiler.library.python import complexes, dicts, numbers, strings, tuples
from nbcompiler.library.python.calls_out import call_out
from nbcompiler.library.python.comparisons import (
    first_difference,
    has_nan,
    is_dataclass_key,
    is_plain_enum,
    is_same_key,
    require_no_nan,
    spread_hash_of,
)
from nbcompiler.library.python.iteration import Items, as_plain, items_of, range_fields
from nbcompiler.library.python.lists import SURELY_FITS, length_of
from nbcompiler.library.python.objects import is_same_box
from nbcompiler.library.tracing.apply import apply, as_library_call, narrow
from nbcompiler.library.tracing.conversions import as_index, merge, reference
from nbcompiler.library.tracing.queries import (
    class_of,
    describe,
    is_array,
    is_string,
    known,
    machine_value,
    python_class,
    type_of_traced,
)
from nbcompiler.library.tracing.rules import RULES
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import either
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.python import BINARY, COMPARISONS, UNARY, Operator
from nbcompiler.ops.values.classes import key_fields
from nbcompiler.ops.values.iteration import DICT_VIEWS
from nbcompiler.ops.values.typeof import MOST_FIELDS, is_definition


def operate(b: Tracer, name: str, *operands: Traced) -> Traced:
    """Trace an operator from inside another decomposition."""
    return apply(b, RULES[None, f"py::{name}"], operands)


def holds(b: Tracer, name: str, *operands: Traced) -> Value:
    """The truth of a comparison."""
    return machine_value(b, operate(b, "truth", operate(b, name, *operands)))


def _is_symbol(x: Traced) -> bool:
    return x is None or type(x) is str or isinstance(x, np.dtype | type) or is_plain_enum(x)


def _on_others(b: Tracer, op: Operator, left: Traced, right: Traced) -> Traced:
    """The few operators on things that are not numbers."""
    if op.name in ("eq", "ne") and _is_symbol(left) and _is_symbol(right):
        return bool(left == right) == (op.name == "eq")
    if is_string(left) or is_string(right):
        return _on_strings(b, op, left, right)
    if op.name in ("eq", "ne") and any(x is None and python_class(y) for x, y in ((left, right), (right, left))):
        return op.name == "ne"
    if type(left) is type(right) is tuple and op.name == "add":
        return left + right
    if type(left) is tuple and type(count := known(right)) is int and op.name == "mul":
        if len(left) * count <= MOST_FIELDS:
            return left * count
    left, right = as_plain(left), as_plain(right)
    classes = [class_of(x) for x in (left, right)]
    if classes == [tuple, tuple] and op.name == "add":
        return tuples.collected(b, items_of(b, left), items_of(b, right))
    if classes == [tuple, int] and op.name == "mul":
        items = items_of(b, left)
        b.guard(
            b.op(
                "lt", total := numbers.checked(b, "mul", items.length, b.op("max", as_index(b, right), 0)), SURELY_FITS
            )
        )
        return tuples.collected(b, Items(total, lambda k: items.at(b.op("mod", k, b.op("max", items.length, 1)))))
    if classes in ([tuple, tuple], [list, list]) and op in COMPARISONS.values():
        compare = _compare_sequences if isinstance(left, Box) or isinstance(right, Box) else _compare_tuples
        return compare(b, op, left, right)
    if op.name in ("eq", "ne") and not any(isinstance(x, Value | np.generic) for x in (left, right)):
        require_no_nan(b, tuple(filter(is_dataclass_key, (left, right))))
        is_same = is_same_key(b, left, right)
        return Number(is_same if op.name == "eq" else b.op("not", is_same))
    raise Unsupported(f"{describe(left)} {op.symbol} {describe(right)} has no native form")


def _on_strings(b: Tracer, op: Operator, left: Traced, right: Traced) -> Traced:
    if op.name == "mul" and any(python_class(x) is int for x in (left, right)):
        text, times = (left, right) if is_string(left) else (right, left)
        return strings.repeated(b, reference(b, text), as_index(b, times))
    if op.name in ("eq", "ne") and any(x is None or python_class(x) for x in (left, right)):
        return op.name == "ne"
    if op.name == "mod" and is_string(left):
        return call_out(b, operator.mod, [left, right], str)
    first, second = reference(b, left), reference(b, right)
    if op.name == "add":
        return strings.concatenated(b, first, second)
    if op.name in ("eq", "ne"):
        are_equal = is_same_key(b, Box(first, STR), Box(second, STR))
        return Number(are_equal if op.name == "eq" else b.op("not", are_equal))
    if op not in COMPARISONS.values():
        raise Unsupported(f"{op.symbol} on strings has no native form")
    return numbers.binary(b, op.name, Number(strings.difference(b, first, second)), 0)


def is_equal_item(b: Tracer, left: Traced, right: Traced) -> Value:
    """Whether a container takes two items for equal. NumPy's scalars compare with numbers by rules of their own."""
    require_no_nan(b, (left, right) if is_dataclass_key(right) else left)
    if type(left := as_plain(left)) is type(right := as_plain(right)) is tuple:
        return b.all(b.flag(len(left) == len(right)), *(is_equal_item(b, x, y) for x, y in zip(left, right)))
    if (_has_numpys(left) or _has_numpys(right)) and not _are_alike(left, right):
        return holds(b, "eq", left, right)
    return is_same_key(b, left, right)


def _compare_tuples(b: Tracer, op: Operator, left: tuple[Traced, ...], right: tuple[Traced, ...]) -> Traced:
    """The first items that differ decide. Later ones need have no order, as the tasks in a heap of pairs have none."""
    if op.name in ("eq", "ne"):
        are_equal = is_equal_item(b, left, right)
        return Number(are_equal if op.name == "eq" else b.op("not", are_equal))
    options, are_equal = [], b.flag(True)
    for first, second in zip(left, right):
        is_equal = b.flag(False)
        try:
            differs = b.op("not", is_equal := b.under(are_equal, partial(is_equal_item, b, first, second)))
            options.append((differs, b.under(b.all(are_equal, differs), partial(operate, b, op.name, first, second))))
        except Unsupported:
            b.guard(b.op("or", b.op("not", are_equal), is_equal))
        are_equal = b.all(are_equal, is_equal)
    return merge(b, [*options, (are_equal, getattr(operator, op.name)(len(left), len(right)))])


def _compare_sequences(b: Tracer, op: Operator, left: Traced, right: Traced) -> Traced:
    if any(_has_numpys(x) for x in (left, right)) and not _are_alike(left, right):
        raise Unsupported("NumPy's scalars compare with other numbers by rules of their own")
    first, second = items_of(b, left), items_of(b, right)
    place, shared = first_difference(b, left, right)

    def by_item() -> Value:
        require_no_nan(b, item := first.at(place))
        if op.name in ("eq", "ne") or item is UNDEFINED or (other := second.at(place)) is UNDEFINED:
            return b.flag(op.name == "ne")
        return holds(b, op.name, item, other)

    by_length = numbers.binary(b, op.name, Number(first.length), Number(second.length))
    return Number(either(b, b.op("lt", place, shared), by_item, lambda: by_length.value))


def _is_compared_by_items(cls: type) -> bool:
    return cls in (tuple, list) or bool(key_fields(cls))


def _scalars_in(x: Traced) -> set[Scalar]:
    types = [widen(type_of_traced(x))]
    types += [field for ref in refs_in(types[0]) if _is_compared_by_items(ref.cls) for _, field in ref.fields]
    return {Scalar(leaf.cls) for type_ in types for leaf in map(widen, leaves(type_)) if isinstance(leaf, Scalar)}


def _has_numpys(x: Traced) -> bool:
    return not all(scalar.is_python for scalar in _scalars_in(x))


def _are_alike(left: Traced, right: Traced) -> bool:
    return len({scalar.dtype for x in (left, right) for scalar in _scalars_in(x)}) == 1


def _register_binary(op: Operator) -> None:
    ufunc: Any = getattr(np, str(op.ufunc))

    def binary(b: Tracer, left: Traced, right: Traced, out: Traced = None) -> Traced:
        try:
            return natively(b, left, right, out)
        except Unsupported:  # complex numbers lack many native ops, and the code after one still needs its type
            if not any(map(complexes.is_numpys, (left, right))):
                raise
            return as_library_call(b, ufunc, [left, right], {"out": out})

    def natively(b: Tracer, left: Traced, right: Traced, out: Traced) -> Traced:
        if is_array(left) and type(right) in (tuple, list):
            right = as_array(b, right)
        if python_class(as_plain(left)) and python_class(as_plain(right)):
            return numbers.binary(b, op.name, as_plain(left), as_plain(right))
        if complexes.covers(left, right):
            return complexes.binary(b, op.name, left, right)
        if op.name == "mul" and complexes.are_scalars(left, right):
            return complexes.narrow_product(b, *(converted(b, x, common_dtype([left, right])) for x in (left, right)))
        if any(_is_symbol(x) or isinstance(x, Box) or type(as_plain(x)) in (tuple, list) for x in (left, right)):
            return _on_others(b, op, left, right)
        if op.name == "pow" and B8.dtype in operand_types(left):
            raise Unsupported("the dtype of a power of bools depends on the exponent")
        if op.name == "pow" and is_array(left) and has_parts(left.type) and Literal(known(right)) == Literal(2):
            return apply_ufunc(b, np.square, left, out=out)  # as the operator does, though `np.power` does not
        return apply_ufunc(b, ufunc, left, right, out=out)

    def in_place(b: Tracer, target: Traced, value: Traced) -> Traced:
        return binary(b, target, value, out=target if is_array(target) else None)

    decomposition(f"py::{op.name}", choices="scalars")(binary)
    if op in BINARY.values():
        decomposition(f"py::i{op.name}", choices="scalars")(in_place)


def not_a_sequence(x: Traced) -> Traced:
    """A ufunc would make an array of one, where an operator raises."""
    if issubclass(class_of(x), (tuple, list, range, deque)):
        raise Unsupported(f"{describe(x)} has no such operator")
    return x


def _register_unary(op: Operator) -> None:
    @decomposition(f"py::{op.name}", choices="scalars")
    def unary(b: Tracer, x: Traced) -> Traced:
        if complexes.covers(x):
            return complexes.unary(b, op.name, x)
        if op.name == "abs" and complexes.are_scalars(x):
            return b.op("hypot", *b.parts(machine_value(b, x)))
        if python_class(x):
            return numbers.unary(b, op.name, x)
        return apply_ufunc(b, getattr(np, str(op.ufunc)), not_a_sequence(x))


for _op in (*BINARY.values(), *COMPARISONS.values()):
    if _op.name != "matmul":
        _register_binary(_op)
for _op in UNARY.values():
    _register_unary(_op)


@decomposition("py::truth", choices="scalars")
def truth(b: Tracer, x: Traced, /) -> Traced:
    if (x := as_plain(x) if isinstance(x, Enum) else x) is None or type(x) in (str, tuple):
        return bool(x)
    if is_string(x):
        return Number(b.op("ne", reference(b, x), reference(b, "")))
    if isinstance(x, Box) and x.type.cls in CONTAINERS:
        return Number(b.op("ne", length_of(b, x), 0))
    if isinstance(x, Box) and not hasattr(x.type.cls, "__bool__") and not hasattr(x.type.cls, "__len__"):
        return True
    if is_array(x):
        b.guard(*(b.op("eq", size, 1) for size in b.shape(x)))
        x = b.load(x, [b.index(0)] * len(b.shape(x)))
    return Number(element_math.truth(b, machine_value(b, x)))


@decomposition("py::not")
def not_(b: Tracer, flag: Traced) -> Number:
    return Number(b.op("not", machine_value(b, flag)))


@decomposition("py::is", choices="split")
def is_(b: Tracer, left: Traced, right: Traced) -> Traced:
    left, right = known(left), known(right)
    if is_array(left) and is_array(right):
        return left is right or Number(b.pure("array::same", [b.pairs(left), b.pairs(right)], B8))
    if is_string(left) and is_string(right):
        raise Unsupported("the identity of a string is Python's to decide")
    if isinstance(left, Box) and isinstance(right, Box):
        return is_same_box(b, left, right)
    if python_class(left) is python_class(right) is bool:
        return numbers.binary(b, "eq", left, right)
    if any(
        x is None
        or x is NotImplemented
        or x is np.nan
        or type(x) is bool
        or isinstance(x, Box | Enum)
        or is_definition(x)
        or is_array(x)
        for x in (left, right)
    ):
        return left is right
    raise Unsupported(f"the identity of {describe(left)} is Python's to decide")


@decomposition("py::contains", choices="keep")
def contains(b: Tracer, container: Traced, item: Traced) -> Number:
    container = as_plain(narrow(b, container, None))
    if isinstance(container, Lazy) and DICT_VIEWS.get(container.cls) == "keys":
        return dicts.has_key(b, container.fields[0], item)
    if (fields := range_fields(b, container)) and class_of(item) is int:
        (start, stop, step), number = fields, as_index(b, item)
        b.guard(b.op("lt", 0, step))
        is_on_step = b.op("eq", b.op("mod", numbers.checked(b, "sub", number, start), step), 0)
        return Number(b.all(b.op("le", start, number), b.op("lt", number, stop), is_on_step))
    if type(container) is frozenset:
        spread_hash_of(b, item)  # this refuses what has no hash
        container = tuple(sorted(container, key=repr))
    if type(container) not in (tuple, list):
        raise Unsupported(f"`in` on {describe(container)} has no native form")
    if _is_symbol(item) and all(map(_is_symbol, container)):
        return Number(b.flag(item in container))
    return Number(b.op("not", b.all(*(b.op("not", is_equal_item(b, item, member)) for member in container))))


@decomposition(is_same_item, choices="keep")
def same_item(b: Tracer, item: Traced, wanted: Traced) -> Number:
    return Number(is_equal_item(b, wanted, item))


@decomposition(is_ordered, choices="keep")
def ordered(b: Tracer, key: Traced) -> Number:
    if isinstance(key, Box) and key.type.cls not in (str, tuple, list):
        raise Unsupported("the order of instances may depend on which are compared")
    return Number(b.op("not", has_nan(b, key)))


@decomposition(usually, choices="split")
def usual(b: Tracer, test: Traced) -> bool:
    b.guard(machine_value(b, test))
    return True


@decomposition("py::bound", choices="keep")
def bound(b: Tracer, x: Traced) -> Traced:
    b.guard(b.flag(x is not UNBOUND))
    return UNDEFINED if x is UNBOUND else narrow(b, x, UNBOUND)
