"""The methods of ufuncs: `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

from functools import partial

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics.reductions import reduce_where, reducible, scan
from nbcompiler.library.numpy.arguments import DType, array_argument, native_dtype, one_axis, rank
from nbcompiler.library.numpy.broadcast import check_writable, converted
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.halves import is_half
from nbcompiler.library.numpy.indexing import scatter, selection
from nbcompiler.library.numpy.rearrange import permuted
from nbcompiler.library.numpy.ufuncs import ELEMENTS, apply_ufunc, element_of, loop_dtypes
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices

REORDERABLE: dict[np.ufunc, str] = {
    **dict.fromkeys((np.add, np.logical_or), "add"),
    **dict.fromkeys((np.multiply, np.logical_and), "mul"),
    np.minimum: "min",
    np.maximum: "max",
}


def _check_binary(ufunc: np.ufunc, allows_power: bool = False) -> None:
    """A power checks each exponent, which only an elementwise call can."""
    if ufunc not in ELEMENTS or ufunc.nin != 2 or (ufunc is np.power and not allows_power):
        raise Unsupported(f"this method of np.{ufunc.__name__} has no native form")


def _running_dtype(ufunc: np.ufunc, a: Value, dtype: Traced) -> DType:
    wanted = None if dtype is None else native_dtype(dtype)
    try:
        return native_dtype(ufunc.reduce(np.ones(1, dtype_of(a)), dtype=wanted).dtype)
    except TypeError as error:
        raise Unsupported(f"NumPy refuses this dtype ({error})") from None


@decomposition("reduce", on=np.ufunc)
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
    _check_binary(ufunc)
    a = reducible(b, array)
    a = converted(b, a, _running_dtype(ufunc, a, dtype))
    if ufunc in REORDERABLE:
        return reduce_where(b, REORDERABLE[ufunc], a, axis, keepdims, initial, where)
    is_plain = keepdims is False and initial is ... and where is True
    if not is_plain or ufunc.identity not in (None, -1, 0, -np.inf):
        raise Unsupported("only a plain reduction is native for this ufunc")
    if is_half(a) and ufunc in (np.subtract, np.divide):
        raise Unsupported("whether NumPy rounds each step depends on the strides")
    along, sizes = one_axis(axis, rank(a)), b.shape(a)
    b.guard(b.op("lt", 1, sizes[along]))  # an identity, where there is one, shows only if nothing is combined

    def at(indices: Indices) -> Value:
        def item(k: Value) -> Value:
            return b.load(a, [*indices[:along], k, *indices[along:]])

        return b.fold_over(1, sizes[along], [item(b.index(0))], lambda k, x: [element_of(b, ufunc, x, item(k))])[0]

    order = array_type(a).order_without(along)
    return b.map([*sizes[:along], *sizes[along + 1 :]], at, order) if order else at([])


@decomposition("accumulate", on=np.ufunc)
def accumulate(b: Tracer, ufunc: np.ufunc, array: Traced, /, axis: Traced = 0, dtype: Traced = None) -> Value:
    _check_binary(ufunc)
    a = reducible(b, array)
    a = converted(b, a, _running_dtype(ufunc, a, dtype))
    return scan(b, partial(element_of, b, ufunc), a, one_axis(axis, rank(a)), REORDERABLE.get(ufunc))


@decomposition("outer", on=np.ufunc)
def outer(b: Tracer, ufunc: np.ufunc, A: Traced, B: Traced, /) -> Value:
    _check_binary(ufunc, allows_power=True)
    first, second = reducible(b, A), reducible(b, B)
    return apply_ufunc(b, ufunc, permuted(b, first, [*range(rank(first)), *[None] * rank(second)]), second)


@decomposition("at", on=np.ufunc)
def at(b: Tracer, ufunc: np.ufunc, a: Traced, indices: Traced, values: Traced, /) -> None:
    _check_binary(ufunc)
    picked, values = selection(b, check_writable(array_argument(a)), indices), as_array(b, values)
    dtype, _ = loop_dtypes(ufunc, [a, values])
    if rank(values) > len(picked.sizes):
        raise Unsupported("there are more values than places")

    def combine(old: Value, new: Value) -> Value:
        return b.cast(element_of(b, ufunc, b.cast(old, dtype), new), dtype_of(a))

    scatter(b, picked, converted(b, values, dtype), combine, REORDERABLE.get(ufunc))
