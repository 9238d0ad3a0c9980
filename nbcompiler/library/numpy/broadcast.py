"""What all array functions share: views, broadcasting, memory order and assignment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import NUMPY_SCALARS
from nbcompiler.ir.types import F64, Array
from nbcompiler.library.numpy.arguments import DType, array_argument, rank
from nbcompiler.library.tracing.conversions import checked_cast, each_option
from nbcompiler.library.tracing.queries import class_of, describe, is_array, is_complex, machine_value, python_class
from nbcompiler.library.tracing.tracer import Choice, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, extent_of


class Axis(NamedTuple):
    """An axis of a view: its length, the axis of the base that it moves along (if any), and its step."""

    size: Value
    along: int | None
    step: Value | int = 1


def view(b: Tracer, base: Value, axes: Sequence[Axis], starts: Indices | None = None) -> Value:
    old, base_sizes = array_type(base), b.shape(base)
    steps = [b.index(axis.step) for axis in axes]
    shape = tuple(extent_of(axis.size) for axis in axes)
    place = {axis.along: k for k, axis in enumerate(axes) if shape[k] != 1}
    kept = [place[along] for along in old.long_axes if along in place]
    order = (*kept, *(k for k in range(len(axes)) if k not in kept))

    fastest = old.long_axes[len(old.long_axes) - len(kept) :]
    has_rows = old.packing != "strided" and bool(kept) and place.get(old.long_axes[-1]) == kept[-1]
    has_rows = has_rows and steps[kept[-1]].constant == 1
    is_dense = old.packing == "dense" and [axes[k].along for k in kept] == fastest
    is_dense = is_dense and all(steps[k].constant == 1 for k in kept)
    is_dense = is_dense and all(axes[k].size is base_sizes[along] for k, along in zip(kept[1:], fastest[1:]))
    with_gaps = "rows" if has_rows else "strided"
    packing = "dense" if is_dense or len(kept) == (1 if has_rows else 0) else with_gaps

    inputs = [base, *(starts or [b.index(0)] * old.rank), *steps, *(axis.size for axis in axes)]
    moved = tuple(() if axis.along is None else (axis.along,) for axis in axes)
    type_ = Array(old.dtype, shape, order, packing, device=old.device, **access_of(old))
    return b.pure("array::view", inputs, type_, axes=moved)


def access_of(base: Array) -> dict[str, Any]:
    """What a view inherits about being written."""
    return {"writable": base.writable, "overlaps": base.overlaps}


def read_only_view(
    b: Tracer, base: Value, starts: Indices, sizes: Indices, moves: Sequence[tuple[int, ...]], order: Sequence[int] = ()
) -> Value:
    """A view whose axis k advances every axis of the base in `moves[k]`, so that it may visit an element twice."""
    old = array_type(base)
    type_ = Array(old.dtype, tuple(map(extent_of, sizes)), tuple(order), "strided", False, old.device)
    return b.pure("array::view", [base, *starts, *[b.index(1)] * len(sizes), *sizes], type_, axes=tuple(moves))


def same_size(b: Tracer, sizes: Sequence[Value]) -> Value:
    """Guard that sizes are equal, and give the best known of them."""
    best = min(sizes, key=lambda size: not size.is_constant)
    b.guard(*(b.op("eq", best, size) for size in sizes))
    return best


def broadcast_shape(b: Tracer, operands: Sequence[Traced]) -> list[Value]:
    return common_shape(b, [b.shape(x) for x in operands if is_array(x)])


def common_shape(b: Tracer, shapes: Sequence[Indices]) -> list[Value]:
    """An axis is stretched only where its type says 1. A length that turns out to be 1 is left to Python."""
    shapes = [shape[::-1] for shape in shapes]
    sizes = []
    for k in range(max(map(len, shapes), default=0)):
        sizes.append(same_size(b, [s[k] for s in shapes if k < len(s) and s[k].constant != 1] or [b.index(1)]))
    return sizes[::-1]


def element(b: Tracer, x: Value, indices: Indices) -> Value:
    """The element that broadcasting puts at `indices`. A scalar is the same everywhere."""
    if not isinstance(x.type, Array):
        return x
    own = zip(b.shape(x)[::-1], [*indices[::-1], *[b.index(0)] * x.type.rank])
    return b.load(x, [b.index(0) if size.constant == 1 else index for size, index in own][::-1])


def may_repeat(type_: Array) -> bool:
    """Whether an array may be a broadcast or a window, whose strides do not rank its axes as its `order` does."""
    return (type_.overlaps or not type_.writable) and type_.packing == "strided" and len(type_.long_axes) > 1


def result_order(operands: Sequence[Traced], ndim: int) -> tuple[int, ...]:
    """NumPy's order "K": the order that the operands agree on, and C order where they disagree."""
    types = [array_type(x) for x in operands if is_array(x)]
    if any(may_repeat(type_) and type_.in_c_order for type_ in types) and not all(t.in_c_order for t in types):
        raise Unsupported("the layout of the result depends on the strides of a read-only view")
    return agreed_order([[axis + ndim - type_.rank for axis in type_.long_axes] for type_ in types], ndim)


def agreed_order(orders: Sequence[Sequence[int]], ndim: int) -> tuple[int, ...]:
    """How NumPy's iterator sorts its axes, given those along which each operand moves, slowest first."""
    speeds = [{axis: speed for speed, axis in enumerate(order)} for order in orders]
    fastest_first: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(fastest_first)
        for candidate, other in reversed(list(enumerate(fastest_first))):
            votes = [speed[axis] > speed[other] for speed in speeds if axis in speed and other in speed]
            if not all(votes):
                break
            place = candidate if votes else place
        fastest_first.insert(place, axis)
    return tuple(reversed(fastest_first))


def pointwise(b: Tracer, compute: Callable[..., Value], *operands: Value, keep_array: bool = False) -> Value:
    """Apply a scalar function under broadcasting. As with a ufunc, no axes at all give a scalar."""
    sizes = broadcast_shape(b, operands)

    def at(indices: Indices) -> Value:
        return compute(*(element(b, x, indices) for x in operands))

    return b.map(sizes, at, result_order(operands, len(sizes))) if sizes or keep_array else at([])


def converted(b: Tracer, x: Traced, dtype: DType) -> Value:
    """An operand in the dtype of a ufunc's loop. A Python int that does not fit is an error."""
    if is_array(x):
        return x if dtype_of(x) == dtype else pointwise(b, lambda item: b.cast(item, dtype), x)

    def convert(option: Traced) -> Value:
        value = machine_value(b, option)
        if python_class(option) is None:
            return b.cast(value, dtype)
        return checked_cast(b, b.cast(value, F64.dtype) if dtype.kind in "fc" else value, dtype)

    return each_option(b, x, convert)


def stored(b: Tracer, x: Traced, dtype: DType) -> Value:
    """A scalar as an array of `dtype` takes it. Where NumPy might raise or wrap, it is left to NumPy."""
    if is_array(x) or dtype.kind not in "iu":
        return converted(b, x, dtype)
    return each_option(b, x, lambda option: checked_cast(b, machine_value(b, option), dtype))


def operand_types(x: Traced) -> list[DType | type]:
    """What `x` may count as in promotion: a dtype, or one of Python's weak `int`, `float` and `complex`."""
    if isinstance(x, Choice):
        return [type_ for _, option in x.options for type_ in operand_types(option)]
    if (cls := python_class(x)) is not None:
        return [np.dtype(bool) if cls is bool else cls]
    if is_complex(x):
        return [complex if class_of(x) is complex else np.dtype(class_of(x))]
    if isinstance(x, Value) or type(x) in NUMPY_SCALARS:
        return [dtype_of(x) if isinstance(x, Value) else x.dtype]
    raise Unsupported(f"a number or an array is needed here, not {describe(x)}")


def agreed(answers: Sequence[Any]) -> Any:
    if len(set(answers)) > 1:
        raise Unsupported("the dtype of the result depends on the path taken")
    return answers[0]


def check_writable(target: Value) -> Value:
    if not array_type(target).writable or array_type(target).overlaps:
        raise Unsupported("the array is read-only, or overlaps itself")
    return target


def stretched(b: Tracer, source: Value, sizes: Indices, order: tuple[int, ...] = ()) -> Value:
    """A new array of these sizes, filled from a scalar or from an array that broadcasts to them."""
    own = b.shape(source)[::-1] if is_array(source) else []
    wanted = [*sizes[::-1], *[b.index(1)] * len(own)]
    b.guard(*(b.op("eq", size, want) for size, want in zip(own, wanted) if size.constant != 1))
    return b.map(sizes, lambda indices: element(b, source, indices), order)


def fill(b: Tracer, target: Value, source: Value) -> None:
    b.insert("array::assign", [target, stretched(b, source, b.shape(target), array_type(target).order)])


def assign(b: Tracer, target: Value, source: Traced) -> None:
    """`target[...] = source`."""
    if source is not check_writable(target):
        fill(b, target, stored(b, source, dtype_of(target)))
        b.did_write()


def into(b: Tracer, out: Traced, result: Traced) -> Value:
    """Honour `out=` where it changes nothing else: another dtype would also change how NumPy computes."""
    if not isinstance(result, Value) or (dtype_of(array_argument(out)), rank(out)) != (dtype_of(result), rank(result)):
        raise Unsupported("`out` is not of the dtype and rank of the result")
    b.guard(*(b.op("eq", own, size) for own, size in zip(b.shape(result) if rank(result) else [], b.shape(out))))
    assign(b, out, result)
    return array_argument(out)


def holds_everywhere(b: Tracer, test: Callable[[Value], Value], x: Value) -> Value:
    return b.reduce("mul", b.shape(x), lambda indices: test(b.load(x, indices))) if is_array(x) else test(x)
