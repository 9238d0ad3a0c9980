"""The methods of ufuncs: `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.numerics.reductions import reduce_where, reducible, scan
from nbcompiler.library.numpy.broadcast import (
    DType,
    array_argument,
    check_writable,
    converted,
    native_dtype,
    one_axis,
    rank,
)
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.indexing import scatter, selection
from nbcompiler.library.numpy.rearrange import permuted
from nbcompiler.library.numpy.ufuncs import ELEMENTS, apply_ufunc, loop_dtypes
from nbcompiler.library.tracing.registry import method, own_signature
from nbcompiler.library.tracing.routine_rules import TABLE, Entry, NativeOrLibrary
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported, describe
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.builder import Indices

REORDERABLE: dict[np.ufunc, str] = {
    **dict.fromkeys((np.add, np.logical_or), "add"),
    **dict.fromkeys((np.multiply, np.logical_and), "mul"),
    np.minimum: "min",
    np.maximum: "max",
}


def _ufunc_method(decompose: Callable[..., Traced]) -> None:
    name = decompose.__name__

    @method(name)
    def call(b: Tracer, ufunc: Traced, /, *args: Traced, **kwargs: Traced) -> Traced:
        if not isinstance(ufunc, np.ufunc) or ufunc not in ELEMENTS:
            raise Unsupported(f".{name} of {describe(ufunc)} has no native form")

        def of_this(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
            if ufunc.nin != 2 or (ufunc is np.power and name != "outer"):  # a power checks each exponent
                raise Unsupported(f"np.{ufunc.__name__}.{name} has no native form")
            return decompose(b, ufunc, *args, **kwargs)

        of_this.__signature__ = own_signature(decompose)  # type: ignore[attr-defined]
        return NativeOrLibrary(of_this, getattr(ufunc, name))(b, *args, **kwargs)

    TABLE.append(Entry(f"ufunc.{name}", own_signature(decompose)))


def _running_dtype(ufunc: np.ufunc, a: Value, dtype: Traced) -> DType:
    wanted = None if dtype is None else native_dtype(dtype)
    try:
        return native_dtype(ufunc.reduce(np.ones(1, dtype_of(a)), dtype=wanted).dtype)
    except TypeError as error:
        raise Unsupported(f"NumPy refuses this dtype ({error})") from None


@_ufunc_method
def reduce(
    b: Tracer,
    ufunc: np.ufunc,
    array: Traced,
    /,
    axis: Traced = 0,
    dtype: Traced = None,
    *,
    keepdims: Traced = False,
    initial: Traced = ...,
    where: Traced = True,
) -> Value:
    a = reducible(b, array)
    a = converted(b, a, _running_dtype(ufunc, a, dtype))
    if ufunc in REORDERABLE:
        return reduce_where(b, REORDERABLE[ufunc], a, axis, keepdims, initial, where)
    if keepdims is not False or initial is not ... or where is not True or ufunc.identity not in (None, -1, False):
        raise Unsupported("only a plain reduction is native for this ufunc")
    along, sizes = one_axis(axis, rank(a)), b.shape(a)
    b.guard(b.op("lt", 1, sizes[along]))  # an identity, where there is one, shows only if nothing is combined

    def at(indices: Indices) -> Value:
        def item(k: Value) -> Value:
            return b.load(a, [*indices[:along], k, *indices[along:]])

        return b.fold_over(1, sizes[along], [item(b.index(0))], lambda k, x: [ELEMENTS[ufunc](b, x, item(k))])[0]

    order = tuple(k - (k > along) for k in array_type(a).order if k != along)
    return b.map([*sizes[:along], *sizes[along + 1 :]], at, order) if order else at([])


@_ufunc_method
def accumulate(b: Tracer, ufunc: np.ufunc, array: Traced, /, axis: Traced = 0, dtype: Traced = None) -> Value:
    a = reducible(b, array)
    a = converted(b, a, _running_dtype(ufunc, a, dtype))
    return scan(b, partial(ELEMENTS[ufunc], b), a, one_axis(axis, rank(a)), REORDERABLE.get(ufunc))


@_ufunc_method
def outer(b: Tracer, ufunc: np.ufunc, A: Traced, B: Traced, /) -> Value:
    first, second = reducible(b, A), reducible(b, B)
    return apply_ufunc(b, ufunc, permuted(b, first, [*range(rank(first)), *[None] * rank(second)]), second)


@_ufunc_method
def at(b: Tracer, ufunc: np.ufunc, a: Traced, indices: Traced, values: Traced, /) -> None:
    picked, values = selection(b, check_writable(array_argument(a)), indices), as_array(b, values)
    dtype, _ = loop_dtypes(ufunc, [a, values])
    if rank(values) > len(picked.sizes):
        raise Unsupported("there are more values than places")

    def combine(old: Value, new: Value) -> Value:
        return b.cast(ELEMENTS[ufunc](b, b.cast(old, dtype), new), dtype_of(a))

    scatter(b, picked, converted(b, values, dtype), combine, REORDERABLE.get(ufunc))
