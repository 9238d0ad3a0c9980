"""Arrays of lists whose lengths only a run can tell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.numpy.arguments import DType, native_dtype, rank
from nbcompiler.library.numpy.broadcast import agreed, operand_types, stored
from nbcompiler.library.python.iteration import Items, as_plain, items_of
from nbcompiler.library.tracing.queries import is_array, type_of_traced
from nbcompiler.library.tracing.tracer import Box, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type

DEEPEST = 4


def strong_dtype(*items: Traced) -> DType:
    """The dtype that `np.array` finds, where Python's numbers count as int64 and float64."""
    types = [agreed([np.dtype(type_) for type_ in operand_types(item)]) for item in items]
    return native_dtype(np.result_type(*types) if types else float)


def has_varying_length(x: Traced) -> bool:
    is_sequence = isinstance(x, Box) and x.type.cls.__name__ in ("list", "tuple", "deque")
    return is_sequence or (type(x) not in (tuple, list) and getattr(type_of_traced(x), "cls", None) is range)


def _first_of_each(b: Tracer, x: Traced, depth: int = 0) -> tuple[list[Value], list[Traced]]:
    """The shape and some leaves, as the first item at each level has them."""
    if type(x := as_plain(x)) in (tuple, list) and not any(map(_is_nested, x)):
        return [b.index(len(x))], list(x)
    if is_array(x):
        return list(b.shape(x)), [x]
    if not has_varying_length(x):
        return [], [x]
    if depth == DEEPEST:
        raise Unsupported("the lists are nested too deeply")
    b.guard(b.op("lt", 0, (items := items_of(b, x)).length))  # with no items, NumPy would find another dtype and rank
    shape, leaves = _first_of_each(b, items.at(b.index(0)), depth + 1)
    return [items.length, *shape], leaves


def _is_nested(x: Traced) -> bool:
    return type(as_plain(x)) in (tuple, list) or is_array(x) or has_varying_length(x)


def _all_fit(b: Tracer, items: Items, shape: Sequence[Value | None]) -> Value:
    """Whether each item has a shape. None fits any length."""

    def fits(item: Traced) -> Value:
        if is_array(item):
            return b.all(*(b.op("eq", own, size) for own, size in zip(b.shape(item), shape) if size is not None))
        inner = items_of(b, item)
        return b.all(b.op("eq", inner.length, shape[0] or inner.length), _all_fit(b, inner, shape[1:]))

    if not shape:
        return b.flag(True)
    return b.fold_over(0, items.length, [b.flag(True)], lambda k, so_far: [b.all(so_far, fits(items.at(k)))])[0]


def _store(b: Tracer, result: Value, place: list[Value], x: Traced, start: Value | int = 0) -> None:
    if len(place) == rank(result):
        b.store(result, place, stored(b, x, array_type(result).dtype))
    elif type(x := as_plain(x)) in (tuple, list):
        for position, item in enumerate(x):
            _store(b, result, [*place, b.add(start, position)], item)
    else:
        items = items_of(b, x)
        b.fold_over(0, items.length, [], lambda k: _store(b, result, [*place, b.add(start, k)], items.at(k)) or [])  # type: ignore[func-returns-value]


def _dtype_for(leaves: list[Traced], dtype: DType | None) -> DType:
    if any(is_array(leaf) and not array_type(leaf).in_c_order for leaf in leaves):
        raise Unsupported("only arrays in C order are collected natively")
    own = strong_dtype(*leaves)
    if dtype is not None and not (np.can_cast(own, dtype) or dtype.kind == own.kind == "f"):
        raise Unsupported("only numbers that the dtype is sure to hold are collected natively")
    return own if dtype is None else dtype


def collected(b: Tracer, x: Traced, dtype: DType | None = None) -> Value:
    shape, leaves = _first_of_each(b, x)
    b.guard(_all_fit(b, items_of(b, x), shape[1:]))
    _store(b, result := b.empty(shape, _dtype_for(leaves, dtype)), [], x)
    return result


def concatenated(b: Tracer, x: Traced) -> Value:
    """Along the first axis."""
    b.guard(b.op("lt", 0, (parts := items_of(b, x)).length))
    if not is_array(first := parts.at(b.index(0))) or not rank(first):
        raise Unsupported("only a list of arrays is joined natively")
    _, *others = b.shape(first)
    b.guard(_all_fit(b, parts, [None, *others]))
    (total,) = b.fold_over(0, parts.length, [b.index(0)], lambda k, n: [b.add(n, b.shape(parts.at(k))[0])])
    result = b.empty([total, *others], _dtype_for([first], None))

    def append(position: Value, start: Value) -> list[Value]:
        _store(b, result, [], part := parts.at(position), start)
        return [b.add(start, b.shape(part)[0])]

    b.fold_over(0, parts.length, [b.index(0)], append)
    return result
