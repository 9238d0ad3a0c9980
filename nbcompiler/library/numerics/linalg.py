"""`np.linalg` on a matrix or a stack of them, real or complex, by the inner loops of NumPy's own gufuncs.

As NumPy does, they compute in double precision. An inner loop that fails fills its result with NaN, and Python then
raises.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics.inner_loops import as_stack, call_loop
from nbcompiler.library.numpy.arguments import DType, array_argument, rank
from nbcompiler.library.numpy.broadcast import converted, same_size
from nbcompiler.library.numpy.element_math import is_nan
from nbcompiler.library.tracing.queries import constant
from nbcompiler.library.tracing.tracer import Lazy, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices

COST = 200
"""Roughly, for each element of a small matrix."""
_ONE = np.ones((1, 1))
EighResult, SlogdetResult, SVDResult = (type(f(_ONE)) for f in (np.linalg.eigh, np.linalg.slogdet, np.linalg.svd))


def _sides(b: Tracer, a: Traced) -> Indices:
    if rank(array_argument(a)) not in (2, 3):
        raise Unsupported("a matrix, or a stack with one axis, is needed here")
    return b.shape(a)[-2:]


def _order(b: Tracer, matrix: Traced, *others: Value) -> Value:
    """The size of a square matrix, which some other sizes must equal."""
    return same_size(b, [*_sides(b, matrix), *others])


def _lapack(
    b: Tracer, routine: str, operands: Sequence[Value], *shapes: Indices, real: int | None = None
) -> list[Value]:
    """A result of each shape for each matrix of the first operand. The result numbered `real` is never complex."""
    is_stack, is_complex = rank(operands[0]) == 3, any(dtype_of(x).kind == "c" for x in operands)
    is_single = all(dtype_of(x).char in "fF" for x in operands)
    if is_stack and not all(array_type(x).in_c_order for x in operands):
        raise Unsupported("NumPy decides the layout of this result")
    b.guard(*(b.op("lt", 0, size) for x in operands for size in b.shape(x)))
    batch = [same_size(b, [b.shape(x)[0] for x in operands if rank(x) == 3])] if is_stack else []

    def dtype(number: int | None, is_single: bool = False) -> DType:
        return np.dtype(("DF" if is_complex and (number != real or real is None) else "df")[is_single])

    def stacked(x: Value) -> Value:
        return x if rank(x) == 3 else as_stack(b, x)

    results = [b.empty([*batch, *shape] or [b.index(1)], dtype(k)) for k, shape in enumerate(shapes)]
    stacks = [x if is_stack or not shape else as_stack(b, x) for x, shape in zip(results, shapes)]
    call_loop(b, f"linalg.{routine}", [stacked(converted(b, x, dtype(None))) for x in operands], stacks, COST)

    def has_succeeded(at: Indices) -> Value:
        return b.op("not", is_nan(b, b.load(stacks[-1], [*at, *[b.index(0)] * len(shapes[-1])])))

    b.guard(b.reduce("mul", batch, has_succeeded) if batch else has_succeeded([b.index(0)]))
    whole = [x if is_stack or shape else b.load(x, [b.index(0)]) for x, shape in zip(results, shapes)]
    return [converted(b, x, dtype(k, is_single)) for k, x in enumerate(whole)]


def _flag(x: Traced, name: str) -> bool:
    if type(flag := constant(x, name)) is not bool:
        raise Unsupported(f"{name} must be True or False")
    return flag


def _triangle(uplo: Any) -> str:
    if constant(uplo, "UPLO") not in ("L", "U"):
        raise Unsupported("UPLO must be 'L' or 'U'")
    return "lo" if uplo == "L" else "up"


@decomposition(np.linalg.inv, needs_loop=True)
def inv(b: Tracer, a: Traced) -> Value:
    return _lapack(b, "inv", [a], [_order(b, a)] * 2)[0]


@decomposition(np.linalg.cholesky, needs_loop=True)
def cholesky(b: Tracer, a: Traced, /, *, upper: Traced = False) -> Value:
    return _lapack(b, "cholesky_up" if _flag(upper, "upper") else "cholesky_lo", [a], [_order(b, a)] * 2)[0]


@decomposition(np.linalg.det, needs_loop=True)
def det(b: Tracer, a: Traced) -> Value:
    _order(b, a)
    return _lapack(b, "det", [a], [])[0]


@decomposition(np.linalg.slogdet, needs_loop=True)
def slogdet(b: Tracer, a: Traced) -> Lazy:
    _order(b, a)
    return Lazy(SlogdetResult, tuple(_lapack(b, "slogdet", [a], [], [], real=1)))


@decomposition(np.linalg.solve, needs_loop=True)
def solve(tracer: Tracer, a: Traced, b: Traced) -> Value:
    if not 1 <= rank(array_argument(b)) <= rank(a):
        raise Unsupported("the right side must be a vector, a matrix, or as many matrices as the left")
    rows, *columns = tracer.shape(b)[-2:]
    return _lapack(tracer, "solve" if columns else "solve1", [a, b], [_order(tracer, a, rows), *columns])[0]


@decomposition(np.linalg.eigh, needs_loop=True)
def eigh(b: Tracer, a: Traced, UPLO: Traced = "L") -> Lazy:
    order = _order(b, a)
    return Lazy(EighResult, tuple(_lapack(b, f"eigh_{_triangle(UPLO)}", [a], [order], [order] * 2, real=0)))


@decomposition(np.linalg.eigvalsh, needs_loop=True)
def eigvalsh(b: Tracer, a: Traced, UPLO: Traced = "L") -> Value:
    return _lapack(b, f"eigvalsh_{_triangle(UPLO)}", [a], [_order(b, a)], real=0)[0]


@decomposition(np.linalg.svd, needs_loop=True)
def svd(b: Tracer, a: Traced, full_matrices: Traced = True, compute_uv: Traced = True) -> Traced:
    rows, columns = _sides(b, a)
    least, is_full = b.op("min", rows, columns), _flag(full_matrices, "full_matrices")
    if not _flag(compute_uv, "compute_uv"):
        return _lapack(b, "svd", [a], [least], real=0)[0]
    shapes = [rows, rows if is_full else least], [least], [columns if is_full else least, columns]
    return Lazy(SVDResult, tuple(_lapack(b, "svd_f" if is_full else "svd_s", [a], *shapes, real=1)))


@decomposition(np.linalg.svdvals, needs_loop=True)
def svdvals(b: Tracer, x: Traced, /) -> Traced:
    return svd(b, x, compute_uv=False)
