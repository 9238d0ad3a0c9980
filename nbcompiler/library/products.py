"""Products of vectors and matrices. Those bound by memory are loops, which fuse; large ones go to BLAS."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.broadcast import array_argument, converted, rank, same_size
from nbcompiler.library.creation import copy
from nbcompiler.library.rearrange import expand_dims, ravel, transpose
from nbcompiler.library.registry import implements, lowers, method
from nbcompiler.library.traced import Traced, Tracer, Unsupported
from nbcompiler.library.ufuncs import apply_ufunc, common_dtype
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.builder import Indices, is_small

ROWS_IN_A_BLOCK = 256


def _sum_of_products(b: Tracer, count: Value, factors: Callable[[Value], tuple[Value, Value]]) -> Value:
    return b.reduce("add", [count], lambda k: b.op("mul", *factors(k[0])))


def _matrix_times_vector(b: Tracer, matrix: Value, vector: Value, count: Value) -> Value:
    rows = b.shape(matrix)[0]

    def factors(i: Value, k: Value) -> tuple[Value, Value]:
        return b.load(matrix, [i, k]), b.load(vector, [k])

    if array_type(matrix).long_axes[-1:] != [0] or is_small([count]):
        return b.map([rows], lambda at: _sum_of_products(b, count, lambda k: factors(at[0], k)))

    # Memory runs across the sum. Blocks of it are swept one by one, which threads can share, and then added.
    def block_sum(at: Indices) -> Value:
        first = b.mul(at[0], ROWS_IN_A_BLOCK)
        length = b.op("min", b.sub(count, first), ROWS_IN_A_BLOCK)
        return _sum_of_products(b, length, lambda k: factors(at[1], b.add(first, k)))

    blocks = b.ceil_div(count, ROWS_IN_A_BLOCK)
    partial = b.map([blocks, rows], block_sum, sweep=True)
    return b.map([rows], lambda at: b.reduce("add", [blocks], lambda k: b.load(partial, [k[0], at[0]])), sweep=True)


@implements(np.matmul, np.dot)
@lowers("py::matmul")
@method("dot")
def matmul(b: Tracer, x: Traced, y: Traced, /) -> Value:
    if not {rank(array_argument(x)), rank(array_argument(y))} <= {1, 2}:
        raise Unsupported("only vectors and matrices are multiplied natively")
    dtype = common_dtype([x, y])
    x, y = converted(b, x, dtype), converted(b, y, dtype)
    count = same_size(b, [b.shape(x)[-1], b.shape(y)[0]])
    match rank(x), rank(y):
        case 1, 1:
            return _sum_of_products(b, count, lambda k: (b.load(x, [k]), b.load(y, [k])))
        case 2, 1:
            return _matrix_times_vector(b, x, y, count)
        case 1, 2:
            return _matrix_times_vector(b, transpose(b, y), x, count)

    sizes = [b.shape(x)[0], b.shape(y)[1]]
    if dtype.kind != "f" or is_small([count]):
        return b.map(
            sizes, lambda at: _sum_of_products(b, count, lambda k: (b.load(x, [at[0], k]), b.load(y, [k, at[1]])))
        )
    b.guard(*(b.op("lt", size, 2**31) for size in (*sizes, count)))  # BLAS counts in 32 bits
    result = b.empty(sizes, dtype)
    b.insert("array::matmul", [result, *(m if array_type(m).packing == "dense" else copy(b, m, dtype) for m in (x, y))])
    return result


@implements(np.outer)
def outer(b: Tracer, x: Traced, y: Traced, /) -> Value:
    x, y = (v if rank(v) == 1 else ravel(b, v) for v in (x, y))
    return apply_ufunc(b, np.multiply, expand_dims(b, x, 1), y)
