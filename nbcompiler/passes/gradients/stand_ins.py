"""Formulas that stand in, in a gradient, for routines that are otherwise left to NumPy, SciPy or LAPACK.

Each gives what the routine gives, to rounding, and is written in functions that have derivatives.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.library.formulas import fixed, require
from nbcompiler.library.tracing.rules import Rule
from nbcompiler.library.tracing.tracer import Traced, Tracer
from nbcompiler.passes.types.type_rules import predict


def _peak(a: Any, axis: Any, keepdims: bool) -> Any:
    """A whole number, so that it has no derivative: the result does not depend on it."""
    peak = np.floor(np.max(a, axis=axis, keepdims=keepdims))
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    terms = np.exp(a - _peak(a, axis, True))
    return np.log(np.sum(terms if b is None else b * terms, axis=axis, keepdims=keepdims)) + _peak(a, axis, keepdims)


def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(x - _peak(x, axis, True))
    return terms / np.sum(terms, axis=axis, keepdims=True)


def log_softmax(x: Any, axis: Any = None) -> Any:
    return x - logsumexp(x, axis, keepdims=True)


def _checked(check_finite: Any, *arrays: Any) -> None:
    if fixed(check_finite):
        require(*(np.all(np.isfinite(array)) for array in arrays))


def cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    _checked(check_finite, a)
    return np.linalg.cholesky(a) if fixed(lower) else np.linalg.cholesky(a.T).T


@Rule
def _keeps_other_triangle(b: Tracer, a: Traced) -> bool:
    """From version 1.18 `cho_factor` clears it, and makes an array of `lower`."""
    from scipy import linalg

    return type(linalg.cho_factor(np.eye(1))[1]) is bool


def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    factor = cholesky(a, lower, check_finite=check_finite)
    if not _keeps_other_triangle(a):
        return factor, np.full((), fixed(lower))
    return factor + (np.triu(a, 1) if fixed(lower) else np.tril(a, -1)), lower


def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: Any = False, unit_diagonal: Any = False, *, check_finite: Any = True
) -> Any:
    _checked(check_finite, a, b)
    skipped = int(fixed(unit_diagonal))
    triangle = np.tril(a, -skipped) if fixed(lower) else np.triu(a, skipped)
    triangle = triangle + np.eye(len(a), dtype=a.dtype) if skipped else triangle
    return np.linalg.solve(triangle if fixed(trans) in (0, "N") else triangle.T, b)


def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Any:
    factor, lower = c_and_lower
    _checked(check_finite, factor, b)
    low = np.tril(np.where(lower, factor, factor.T))
    return np.linalg.solve(low.T, np.linalg.solve(low, b))


def solve(a: Any, b: Any, *, check_finite: Any = True, assume_a: Any = "gen") -> Any:
    _checked(check_finite, a, b)
    if fixed(assume_a) not in ("gen", "general", "sym", "pos"):
        raise NotImplementedError("only a general or a symmetric matrix is covered")
    return np.linalg.solve(np.triu(a) + np.triu(a, 1).T if assume_a in ("sym", "pos") else a, b)


def inv(a: Any, *, check_finite: Any = True) -> Any:
    _checked(check_finite, a)
    return np.linalg.inv(a)


def det(a: Any, *, check_finite: Any = True) -> Any:
    _checked(check_finite, a)
    return np.linalg.det(a)


def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k <= np.arange(n if m is None else m))


def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k >= np.arange(n if m is None else m))


def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return triu_indices(rows, k, columns)


def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return tril_indices(rows, k, columns)


def ix_(*indices: Any) -> Any:
    vectors = [np.asarray(each) for each in indices]
    if any(vector.ndim != 1 or vector.dtype.kind not in "iu" for vector in vectors):
        raise NotImplementedError("only vectors of integers are covered")
    return tuple(x[(*[None] * k, slice(None), *[None] * (len(vectors) - k - 1))] for k, x in enumerate(vectors))


def dot(a: Any, b: Any) -> Any:
    """Of a list, or of a number."""
    a, b = np.asarray(a), np.asarray(b)
    return np.dot(a, b) if a.ndim and b.ndim else a * b


def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if fixed(increasing) else powers[::-1])


def sum(a: Any) -> Any:
    """Of a number."""
    return np.sum(np.atleast_1d(np.asarray(a)))


def mean(a: Any) -> Any:
    return np.mean(np.atleast_1d(np.asarray(a)))


def cov(m: Any, *, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    rows = np.atleast_2d(m if fixed(rowvar) else m.T)
    deviations = rows - rows.mean(axis=1, keepdims=True)
    matrix = deviations @ deviations.T / (rows.shape[1] - (int(not fixed(bias)) if ddof is None else ddof))
    require(m.ndim == 1 or len(matrix) > 1)
    return matrix if m.ndim > 1 else matrix.reshape(())


def corrcoef(x: Any, *, rowvar: Any = True) -> Any:
    matrix = cov(x, rowvar=rowvar)
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def matrix_power(a: Any, n: Any) -> Any:
    if fixed(n) < 1:
        raise NotImplementedError("only a positive power is covered")
    half = a if n == 1 else matrix_power(a, n // 2)
    return a if n == 1 else half @ half @ a if n % 2 else half @ half


def multi_dot(arrays: Any) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays[0] @ multi_dot(arrays[1:])


_FAMILIES: dict[str, tuple[Callable[..., Any], ...]] = {
    "scipy::special.": (logsumexp, softmax, log_softmax),
    "scipy::linalg.": (cholesky, cho_factor, cho_solve, solve_triangular, solve, inv, det),
    "np::linalg.": (matrix_power, multi_dot),
    "np::": (
        *(triu_indices, tril_indices, triu_indices_from, tril_indices_from, ix_),
        *(dot, vander, sum, mean, cov, corrcoef),
    ),
}
STAND_INS = {family + formula.__name__: formula for family, formulas in _FAMILIES.items() for formula in formulas}
"""By the kind of the op that each replaces."""


def needs_stand_in(node: Node) -> bool:
    return node.kind in STAND_INS and (node.kind.startswith("scipy::linalg.") or predict(node).is_library_call)
