"""Products of vectors and matrices. Those bound by memory are loops, which fuse; large ones go to BLAS."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F32
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import axis_number, fixed, formula, require
from nbcompiler.library.numerics.inner_loops import as_stack, call_loop
from nbcompiler.library.numerics.reductions import reducible
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import (
    Axis,
    common_shape,
    converted,
    element,
    holds_everywhere,
    pointwise,
    result_order,
    same_size,
    view,
)
from nbcompiler.library.numpy.collecting import strong_dtype
from nbcompiler.library.numpy.creation import as_array, copied
from nbcompiler.library.numpy.element_math import is_finite
from nbcompiler.library.numpy.halves import is_half
from nbcompiler.library.numpy.rearrange import expand_dims, reshaped, squeeze, transpose
from nbcompiler.library.numpy.ufuncs import common_dtype
from nbcompiler.library.tracing.queries import is_array
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, is_small

FEWEST_ROWS, MOST_ROWS, ELEMENTS_IN_A_BLOCK = 32, 256, 1 << 16
"""A block of a matrix should stay in cache for a second product, and be much larger than its one row of sums."""
COMPLEX_PRODUCT = 16
"""Its cost for each element of the result, if the matrices are small."""


def _sum_of_products(b: Tracer, count: Value, factors: Callable[[Value], tuple[Value, Value]]) -> Value:
    return b.reduce("add", [count], lambda k: b.op("mul", *factors(k[0])))


def _call_blas(b: Tracer, out: Value, *factors: Value) -> None:
    if dtype_of(out).kind == "c":
        call_loop(b, "numpy.matmul", [as_stack(b, z) for z in factors], [as_stack(b, out)], COMPLEX_PRODUCT)
    else:
        b.insert("array::matmul", [out, *factors])


def _matrix_times_vector(b: Tracer, matrix: Value, vector: Value, count: Value) -> Value:
    rows, is_by_rows = b.shape(matrix)[0], array_type(matrix).long_axes[-1:] != [0]
    is_stored = matrix.node.kind != "array::map" and array_type(matrix).packing != "strided"
    is_narrow = dtype_of(matrix) == F32.dtype and is_by_rows  # a loop here would widen each product
    if b.device == "cpu" and is_stored and (is_narrow or dtype_of(matrix).kind == "c"):
        if not is_small([count]) and not is_small([rows]):
            result = b.empty([rows], dtype_of(matrix))
            _call_blas(b, expand_dims(b, result, 1), matrix, expand_dims(b, _packed(b, vector), 1))
            return result

    def factors(i: Value, k: Value) -> tuple[Value, Value]:
        return b.load(matrix, [i, k]), b.load(vector, [k])

    if is_by_rows or is_small([count]):
        result = b.map([rows], lambda at: _sum_of_products(b, count, lambda k: factors(at[0], k)))
        for total in (node for node in result.node.blocks[0] if node.kind == "array::reduce"):
            total.attrs["as_blas"] = True
        return result
    if b.is_for_gradient or b.device == "cuda":
        return b.map([rows], lambda at: _sum_of_products(b, count, partial(factors, at[0])), sweep=True)
    return summed_in_blocks(b, rows, count, lambda i, k: b.op("mul", *factors(i, k)))


def summed_in_blocks(b: Tracer, rows: Value, count: Value, term: Callable[[Value, Value], Value]) -> Value:
    """For when memory runs across a sum. Blocks of it are swept one by one, which threads can share, and then added."""
    fitting = b.mul(b.op("floordiv", ELEMENTS_IN_A_BLOCK // FEWEST_ROWS, b.op("max", rows, 1)), FEWEST_ROWS)
    each = b.op("min", b.op("max", fitting, FEWEST_ROWS), MOST_ROWS)

    def block_sum(at: Indices) -> Value:
        first, length = b.strip(0, count, each, at[0])
        return b.reduce("add", [length], lambda k: term(at[1], b.add(first, k[0])))

    blocks = b.count_strips(0, count, each)
    partial = b.map([blocks, rows], block_sum, sweep=True)
    return b.map([rows], lambda at: b.reduce("add", [blocks], lambda k: b.load(partial, [k[0], at[0]])), sweep=True)


def _matrix_at(b: Tracer, stack: Value, batch: Indices) -> Value:
    """One matrix of a stack, which broadcasts over the batch."""
    *own, rows, columns = b.shape(stack)
    starts = [b.index(0) if size.constant == 1 else i for size, i in zip(own, batch[len(batch) - len(own) :])]
    axes = [Axis(rows, len(own)), Axis(columns, len(own) + 1)]
    return view(b, stack, axes, [*starts, b.index(0), b.index(0)]) if own else stack


def _packed(b: Tracer, stack: Value) -> Value:
    """A stack whose matrices BLAS can read. The GPU's must each lie in one block."""
    type_ = array_type(stack)
    if b.device == "cpu" and type_.packing != "strided" and {*type_.long_axes[-1:]} <= {type_.rank - 2, type_.rank - 1}:
        return stack
    inner = [axis >= type_.rank - 2 for axis in type_.long_axes]
    return stack if type_.packing == "dense" and inner == sorted(inner) else copied(b, stack, type_.dtype, "C")


def _is_one_matrix(stack: Value) -> bool:
    """Whether the rows of all a stack's matrices follow each other in memory."""
    type_ = array_type(stack)
    return type_.packing == "dense" and list(type_.long_axes) == sorted(type_.long_axes)


def _matrix_times_matrix(b: Tracer, x: Value, y: Value, count: Value, as_loops: bool = False) -> Value:
    batch = common_shape(b, [b.shape(x)[:-2], b.shape(y)[:-2]])
    sizes = [*batch, b.shape(x)[-2], b.shape(y)[-1]]
    batches = [view(b, z, [Axis(n, k) for k, n in enumerate(b.shape(z)[:-2])], [b.index(0)] * rank(z)) for z in (x, y)]
    order = (*result_order(batches, len(batch)), len(batch), len(batch) + 1) if len(batch) > 1 else ()
    is_complex = dtype_of(x).kind == "c"
    if is_complex and b.device != "cpu" and not (as_loops or is_small([count])):
        b.leave_to_library()  # a GPU's driver calls only the real routines of BLAS
        return b.empty(sizes, dtype_of(x), order)
    if as_loops or dtype_of(x).kind not in "fc" or is_small([count]):

        def entry(at: Indices) -> Value:
            *outer, i, j = at
            return _sum_of_products(b, count, lambda k: (element(b, x, [*outer, i, k]), element(b, y, [*outer, k, j])))

        is_across_rows = array_type(y).long_axes[-1:] == [rank(y) - 1] and not (as_loops or is_small([count]))
        return b.map(sizes, entry, order, **({"sweep": True} if is_across_rows and b.device == "cpu" else {}))

    if b.device == "cuda":
        b.guard(*(b.op("lt", size, 2**31) for size in (*sizes[-2:], count)))  # cuBLAS counts in 32 bits
    stacks = [result := b.empty(sizes, dtype_of(x), order), _packed(b, x), _packed(b, y)]
    if rank(y) == 2 < rank(x) and all(_is_one_matrix(stack) for stack in stacks[:2]):
        tall = b.product(sizes[:-1])
        stacks[:2] = (reshaped(b, z, [tall, b.shape(z)[-1]], is_view=True) for z in stacks[:2])
        batch = []

    def multiply(at: Indices) -> list[Value]:
        if len(at) < len(batch):
            return b.fold_over(0, batch[len(at)], [], lambda i: multiply([*at, i]))
        _call_blas(b, *(_matrix_at(b, stack, at) for stack in stacks))
        return []

    multiply([])
    return result


@decomposition(np.matmul, takes_out=True)
@decomposition("py::matmul")
def matmul(b: Tracer, x1: Traced, x2: Traced, /) -> Value:
    if is_array(x1) and type(x2) in (tuple, list):
        x2 = as_array(b, x2)
    if not rank(array_argument(x1)) or not rank(array_argument(x2)):
        raise Unsupported("a product needs arrays that have an axis")
    dtype = common_dtype([x1, x2])
    x, y = converted(b, x1, dtype), converted(b, x2, dtype)
    if is_half(x):  # NumPy too multiplies and adds in float32
        return converted(b, matmul(b, converted(b, x, F32.dtype), converted(b, y, F32.dtype)), dtype)
    result = _product(b, x, y, same_size(b, [b.shape(x)[-1], b.shape(y)[-2:][0]]))
    if dtype.kind == "c" and (not rank(result) or result.node.kind != "array::empty"):
        # BLAS has its own way with a complex infinity.
        b.guard(holds_everywhere(b, partial(is_finite, b), result))
    return result


def _product(b: Tracer, x: Value, y: Value, count: Value) -> Value:
    match rank(x), rank(y):
        case 1, 1:
            return _sum_of_products(b, count, lambda k: (b.load(x, [k]), b.load(y, [k])))
        case 2, 1:
            return _matrix_times_vector(b, x, y, count)
        case 1, 2:
            return _matrix_times_vector(b, transpose(b, y), x, count)
        case _, 1:
            return squeeze(b, _matrix_times_matrix(b, x, expand_dims(b, y, 1), count, as_loops=True), -1)
        case 1, _:
            return squeeze(b, _matrix_times_matrix(b, expand_dims(b, x, 0), y, count, as_loops=True), -2)
    return _matrix_times_matrix(b, x, y, count)


@decomposition(np.polyval)
def polyval(b: Tracer, p: Traced, x: Traced) -> Value:
    """Horner's rule, rounded at each step as NumPy's loop is."""
    if rank(p := reducible(b, p)) != 1 or (dtype := strong_dtype(p, x)).kind in "bc":
        raise Unsupported("only a vector of real coefficients is native")
    (count,) = b.shape(p)
    b.guard(b.op("lt", 0, count))

    def horner(item: Value) -> Value:
        def step(k: Value, y: Value) -> list[Value]:
            return [b.op("add", b.op("mul", y, item), b.cast(b.load(p, [k]), dtype))]

        total = [b.constant(0, dtype)]
        if not is_small([count]):
            return b.fold_over(0, count, total, step)[0]
        return reduce(lambda y, k: step(b.index(k), *y), range(count.constant), total)[0]

    return pointwise(b, horner, converted(b, x, dtype))


@formula(np.dot, "dot")
def dot(a: Any, b: Any, /) -> Any:
    b = np.asarray(b)
    return a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))


@formula(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    return a @ b.T if b.ndim <= 2 else np.tensordot(a, b, (-1, -1))


@formula(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return a.ravel().conj() @ b.ravel()


@formula(np.vecdot)
def vecdot(x1: Any, x2: Any, /) -> Any:
    require(x1.shape[-1] == x2.shape[-1])
    result = np.einsum("...i,...i->...", x1.conj(), x2)
    if result.dtype.kind == "c":
        require(np.all(np.isfinite(result)))
    return result


@formula(np.outer, takes_out=True)
def outer(a: Any, b: Any) -> Any:
    first, second = (x if np.asarray(x).ndim == 1 else np.ravel(x) for x in (a, b))
    return np.asarray(first)[:, None] * np.asarray(second)


@formula(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    sides = axes if isinstance(axes, (tuple, list)) else ([*range(-fixed(axes), 0)], [*range(axes)])
    left, right = (
        [axis_number(axis, x.ndim) for axis in (side if isinstance(side, (tuple, list)) else [side])]
        for x, side in zip((a, b), sides, strict=True)
    )
    require(*(a.shape[j] == b.shape[k] for j, k in zip(left, right, strict=True)))
    rows, columns = [k for k in range(a.ndim) if k not in left], [k for k in range(b.ndim) if k not in right]
    depth, tall, wide = math.prod(a.shape[k] for k in left), [a.shape[k] for k in rows], [b.shape[k] for k in columns]
    first = a.transpose(rows + left).copy().reshape(math.prod(tall), depth)
    second = b.transpose(right + columns).copy().reshape(depth, math.prod(wide))
    return (first @ second).reshape(tall + wide)


@formula(np.kron)
def kron(a: Any, b: Any) -> Any:
    shape = [m * n for m, n in zip(a.shape, b.shape, strict=True)]
    return (a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]).copy().reshape(shape)


@formula(np.cross)
def cross(a: Any, b: Any) -> Any:
    require(a.shape[-1] == 3, b.shape[-1] == 3)
    return np.stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], -1)
