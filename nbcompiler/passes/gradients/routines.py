"""The reverse of matrix products, and of LAPACK's routines and the FFTs, which are formulas in NumPy.

Each formula takes the routine's operands, its results and their adjoints, and gives an adjoint for each operand. Arrays
are stacks of matrices. As NumPy does, `cholesky` and `eigh` read one triangle, so only that triangle has an adjoint.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.numerics import linalg
from nbcompiler.library.numerics.products import matmul
from nbcompiler.library.numpy.broadcast import holds_everywhere
from nbcompiler.library.tracing.queries import machine_value
from nbcompiler.library.tracing.rules import Rule
from nbcompiler.library.tracing.tracer import Traced, Tracer
from nbcompiler.library.tracing.words import when
from nbcompiler.ops.build.builder import Indices, is_small
from nbcompiler.passes.gradients.refusals import bare_checkpoint

_eigenvectors = Rule(lambda b, a: linalg.eigh(b, a).fields[1])
_thin_svd = Rule(lambda b, a: linalg.svd(b, a, full_matrices=False).fields)


def product_with(b: Tracer, adjoint: Value, factor: Value, is_first: bool) -> Value:
    """The product of two matrices, one of them an adjoint. BLAS knows no `scalar::chain`, so a NaN is checked again."""
    left, right = (adjoint, factor) if is_first else (factor, adjoint)
    (rows, count), (_, columns) = b.shape(left), b.shape(right)

    def entry(at: Indices) -> Value:
        def term(k: Indices) -> Value:
            items = b.load(left, [at[0], *k]), b.load(right, [*k, at[1]])
            return b.op("chain", *(items if is_first else items[::-1]))

        return b.reduce("add", [count], term)

    if is_small([count]):
        return b.map([rows, columns], entry)
    product = matmul(b, left, right)
    has_nan = b.op("not", holds_everywhere(b, lambda item: b.op("eq", item, item), product))
    when(b, has_nan, lambda: b.insert("array::assign", [product, b.map([rows, columns], entry)]))
    return product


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


def _over(adjoint: Any, gaps: Any) -> Any:
    """Vectors that the result does not use may share a value."""
    return np.where(adjoint == 0, 0, adjoint / gaps)


def _eigh(a: Any, values: Any, vectors: Any, d_values: Any, d_vectors: Any) -> Any:
    inner = vectors * d_values[:, None, :]
    if d_vectors is not None:
        turns = _over(_transposed(vectors) @ d_vectors, values[:, None, :] - values[:, :, None])
        inner = inner + vectors @ (np.tril(turns, -1) + np.triu(turns, 1))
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


@Rule
def _refuse_unless(b: Tracer, test: Traced) -> None:
    """The backward pass drops a formula's own guards, since the forward pass has made them true."""
    b.insert("prim::Guard", [machine_value(b, test), bare_checkpoint(b)])


def _through_vectors(vectors: Any, values: Any, other: Any, d_vectors: Any) -> Any:
    """What the singular vectors on one side, as columns, give to the adjoint of `vectors * values @ other.T`.

    A full decomposition has further vectors. If there are several, LAPACK's choice among them has no derivative here.
    """
    count, across = values.shape[1], values[:, None, :]
    own, further = vectors[:, :, :count], vectors[:, :, count:]
    d_own, d_further = d_vectors[:, :, :count], d_vectors[:, :, count:]
    _refuse_unless((further.shape[2] <= 1) | np.all(d_further == 0))
    turns = _transposed(own) @ d_own
    inside = _over(turns - _transposed(turns), across**2 - values[:, :, None] ** 2) * across
    outside = np.where(own.shape[1] > count, d_own - own @ turns - further @ (_transposed(d_further) @ own), 0)
    return (own @ inside + _over(outside, across)) @ _transposed(other[:, :, :count])


def _svd(a: Any, left: Any, values: Any, right: Any, d_left: Any, d_values: Any, d_right: Any) -> Any:
    count, d_a = values.shape[1], _through_vectors(left, values, _transposed(right), d_left)
    if d_values is not None:
        d_a = d_a + left[:, :, :count] * d_values[:, None, :] @ right[:, :count]
    if d_right is not None:
        d_a = d_a + _transposed(_through_vectors(_transposed(right), values, left, _transposed(d_right)))
    return (d_a,)


def _as_complex(pairs: Any) -> Any:
    return pairs[:, :, 0] + 1j * pairs[:, :, 1]


def _as_pairs(z: Any) -> Any:
    return np.stack([z.real.copy(), z.imag.copy()], -1)


def _fitted(lines: Any, length: Any) -> Any:
    """Cut or padded, as a transform's operand was."""
    places = np.arange(length)
    return np.where(places < lines.shape[1], lines[:, np.minimum(places, lines.shape[1] - 1)], 0)


def _fft(a: Any, scale: Any, y: Any, d_y: Any) -> Any:
    return (_as_pairs(_fitted(np.fft.ifft(_as_complex(d_y).copy(), norm="forward") * scale, a.shape[1])),)


def _ifft(a: Any, scale: Any, y: Any, d_y: Any) -> Any:
    return (_as_pairs(_fitted(np.fft.fft(_as_complex(d_y).copy()) * scale, a.shape[1])),)


def _rfft(a: Any, scale: Any, d_y: Any, points: Any) -> Any:
    return (_fitted(np.fft.ifft(_as_complex(d_y).copy(), points, norm="forward").real * scale, a.shape[1]),)


def _irfft(a: Any, scale: Any, y: Any, d_y: Any) -> Any:
    """Most frequencies stand for their mirror images too."""
    spectrum = np.fft.rfft(d_y.copy())
    counts = 2 - (2 * np.arange(spectrum.shape[1]) % y.shape[1] == 0)
    return (_as_pairs(_fitted(spectrum * counts * scale, a.shape[1])),)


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
    "linalg.svd_s": _svd,
    "linalg.svd_f": _svd,
    "fft.fft": _fft,
    "fft.ifft": _ifft,
    "fft.rfft_n_even": lambda a, scale, y, d_y: _rfft(a, scale, d_y, 2 * y.shape[1] - 2),
    "fft.rfft_n_odd": lambda a, scale, y, d_y: _rfft(a, scale, d_y, 2 * y.shape[1] - 1),
    "fft.irfft": _irfft,
}
