"""The reverse of matrix products and of LAPACK's routines, as formulas in NumPy.

Each takes the routine's operands, its results and their adjoints, and gives an adjoint for each operand. Arrays are
stacks of matrices. As NumPy does, `cholesky` and `eigh` read one triangle, so only that triangle has an adjoint.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.library.numerics import linalg
from nbcompiler.library.tracing.rules import Rule

_eigenvectors = Rule(lambda b, a: linalg.eigh(b, a).fields[1])
_thin_svd = Rule(lambda b, a: linalg.svd(b, a, full_matrices=False).fields)


def _transposed(a: Any) -> Any:
    return np.swapaxes(a, -1, -2)


def _inverse_transposed(a: Any) -> Any:
    return _transposed(np.linalg.inv(a.copy()))


def _folded(d_a: Any) -> Any:
    """The adjoint of the lower triangle from which a symmetric matrix is read."""
    return np.tril(d_a) + np.tril(_transposed(d_a), -1)


def _solve(a: Any, b: Any, x: Any, d_x: Any) -> Any:
    d_b = np.linalg.solve(_transposed(a).copy(), d_x.copy())
    return -(d_b @ _transposed(x)), d_b


def _solve_for_vector(a: Any, b: Any, x: Any, d_x: Any) -> Any:
    d_a, d_b = _solve(a, b, x[:, :, None], d_x[:, :, None])
    return d_a, d_b[:, :, 0]


def _inv(a: Any, y: Any, d_y: Any) -> Any:
    return (-(_transposed(y) @ d_y @ _transposed(y)),)


def _det(a: Any, y: Any, d_y: Any) -> Any:
    return ((d_y * y)[:, None, None] * _inverse_transposed(a),)


def _slogdet(a: Any, sign: Any, y: Any, d_sign: Any, d_y: Any) -> Any:
    return (d_y[:, None, None] * _inverse_transposed(a),)


def _cholesky(a: Any, low: Any, d_low: Any) -> Any:
    product, undo = _transposed(low) @ np.tril(d_low), _inverse_transposed(low)
    halved = (np.tril(product) + np.tril(product, -1)) / 2
    return (_folded(undo @ halved @ _transposed(undo)),)


def _cholesky_upper(a: Any, up: Any, d_up: Any) -> Any:
    return (_transposed(_cholesky(a, _transposed(up), _transposed(d_up))[0]),)


def _eigh(a: Any, values: Any, vectors: Any, d_values: Any, d_vectors: Any) -> Any:
    inner = vectors * d_values[:, None, :]
    if d_vectors is not None:
        turns, gaps = _transposed(vectors) @ d_vectors, values[:, None, :] - values[:, :, None]
        inner = inner + vectors @ (np.tril(turns / gaps, -1) + np.triu(turns / gaps, 1))
    return (_folded(inner @ _transposed(vectors)),)


def _eigh_upper(a: Any, values: Any, vectors: Any, d_values: Any, d_vectors: Any) -> Any:
    return (_transposed(_eigh(a, values, vectors, d_values, d_vectors)[0]),)


def _eigvalsh(a: Any, values: Any, d_values: Any) -> Any:
    return _eigh(a, values, _eigenvectors(a.copy()), d_values, None)


def _eigvalsh_upper(a: Any, values: Any, d_values: Any) -> Any:
    return (_transposed(_eigvalsh(_transposed(a), values, d_values)[0]),)


def _singular_values(a: Any, values: Any, d_values: Any) -> Any:
    left, _, right = _thin_svd(a.copy())
    return (left * d_values[:, None, :] @ right,)


ROUTINES: dict[str, Callable[..., Any]] = {
    "linalg.solve": _solve,
    "linalg.solve1": _solve_for_vector,
    "linalg.inv": _inv,
    "linalg.det": _det,
    "linalg.slogdet": _slogdet,
    "linalg.cholesky_lo": _cholesky,
    "linalg.cholesky_up": _cholesky_upper,
    "linalg.eigh_lo": _eigh,
    "linalg.eigh_up": _eigh_upper,
    "linalg.eigvalsh_lo": _eigvalsh,
    "linalg.eigvalsh_up": _eigvalsh_upper,
    "linalg.svd": _singular_values,
}
