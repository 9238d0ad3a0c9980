"""Inverses, solutions, determinants and Cholesky factors of one real matrix, by the inner loops of NumPy's gufuncs.

As NumPy does, they compute in float64. An inner loop that fails fills its result with NaN, and Python then raises.
"""

from __future__ import annotations

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import converted, same_size
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Indices


def _order(b: Tracer, matrix: Traced, *others: Value) -> Value:
    """The size of a square matrix, which some other sizes must equal."""
    if rank(array_argument(matrix)) != 2:
        raise Unsupported("a stack of matrices is left to NumPy")
    return same_size(b, [*b.shape(matrix), *others])


def _lapack(b: Tracer, routine: str, sizes: Indices, *operands: Value) -> Value:
    if any(dtype_of(x).kind == "c" for x in operands):
        raise Unsupported("native code calls only the real routines of LAPACK")
    b.guard(*(b.op("lt", 0, size) for x in operands for size in b.shape(x)))
    result = b.empty(sizes, F64.dtype)
    b.insert("array::lapack", [result, *(converted(b, x, F64.dtype) for x in operands)], routine=routine)
    first = b.load(result, [b.index(0)] * len(sizes))
    b.guard(b.op("eq", first, first))
    is_single = all(dtype_of(x) == np.float32 for x in operands)
    return converted(b, result if sizes else first, np.dtype(np.float32 if is_single else np.float64))


@decomposition(np.linalg.inv, needs_loop=True)
def inv(b: Tracer, a: Traced) -> Value:
    return _lapack(b, "inv", [_order(b, a)] * 2, a)


@decomposition(np.linalg.cholesky, needs_loop=True)
def cholesky(b: Tracer, a: Traced, /) -> Value:
    return _lapack(b, "cholesky_lo", [_order(b, a)] * 2, a)


@decomposition(np.linalg.det, needs_loop=True)
def det(b: Tracer, a: Traced) -> Value:
    _order(b, a)
    return _lapack(b, "det", [], a)


@decomposition(np.linalg.solve, needs_loop=True)
def solve(tracer: Tracer, a: Traced, b: Traced) -> Value:
    if rank(array_argument(b)) not in (1, 2):
        raise Unsupported("the right side must be a vector or a matrix")
    rows, *columns = tracer.shape(b)
    return _lapack(tracer, "solve" if columns else "solve1", [_order(tracer, a, rows), *columns], a, b)
