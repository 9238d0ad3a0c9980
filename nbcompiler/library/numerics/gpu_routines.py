"""NumPy's FFTs, sorts and solvers by CuPy's routines, on arrays that stay on the device.

Each takes CuPy and then NumPy's own arguments. It gives None wherever the answer is for NumPy alone to give: an error,
a warning, the spread of a NaN, the order of items that compare equal, or the solution of a nearly singular system.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

WORST_CONDITION = 1e9
"""LAPACK finds a zero pivot only in a matrix whose condition number is far beyond this."""
NORMS = (None, "backward", "ortho", "forward")
KINDS = (None, "quicksort", "heapsort", "mergesort", "stable")


def _is_axis(axis: Any, a: Any) -> bool:
    return type(axis) is int and -a.ndim <= axis < a.ndim


def _is_finite(xp: Any, x: Any) -> bool:
    return bool(xp.isfinite(x).all())


def _doubled(a: Any) -> Any:
    return a.astype(np.promote_types(a.dtype, np.float64), copy=False)


def _like(xp: Any, result: Any, *operands: Any) -> Any:
    """A finite result in the precision of its operands. All work is in double precision, as that of `np.linalg` is."""
    if all(x.dtype.char in "fF" for x in operands):
        result = result.astype(np.complex64 if result.dtype.kind == "c" else np.float32)
    return result if _is_finite(xp, result) else None


def _transform(name: str, xp: Any, a: Any, sizes: Sequence[Any], axes: Sequence[Any], norm: Any) -> Any:
    """Only the last of the axes may be cut or padded."""
    if not axes or len(sizes) != len(axes) or not all(_is_axis(axis, a) for axis in axes) or norm not in NORMS:
        return None
    *others, last = (axis % a.ndim for axis in axes)
    points = sizes[-1] if sizes[-1] is not None else 2 * (a.shape[last] - 1) if name == "irfft" else a.shape[last]
    is_whole = all(size is None or (type(size), size) == (int, a.shape[axis]) for size, axis in zip(sizes, others))
    if not is_whole or len({*others, last}) < len(axes) or type(points) is not int or points < 2:
        return None
    if name == "rfft" and a.dtype.kind == "c":
        return None
    if name != "irfft":
        lengths = (*(a.shape[axis] for axis in others), points)
        signal = a.astype(np.float64) if name == "rfft" else _doubled(a)  # cuFFT needs real input aligned as complex
        return _like(xp, getattr(xp.fft, f"{name}n")(signal, lengths, (*others, last), norm), a)

    # NumPy ignores the imaginary parts that a real signal cannot have. cuFFT leaves their effect undefined.
    half = xp.fft.ifftn(_doubled(a), None, tuple(others), norm) if others else a.astype(np.complex128)
    for edge in {0, points // 2 * (1 - points % 2)}:
        half.imag[(*[slice(None)] * last, slice(edge, edge + 1))] = 0
    return _like(xp, xp.fft.irfft(half, points, last, norm), a)


def _along_one(name: str, xp: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _transform(name, xp, a, [n], [axis], norm)


def _along_two(name: str, xp: Any, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _along_all(name, xp, a, s, axes, norm)


def _along_all(name: str, xp: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    if s is None and axes is None:
        axes = [*range(a.ndim)]
    if type(axes) not in (tuple, list) or not (s is None or (type(s) in (tuple, list) and None not in s)):
        return None
    return _transform(name, xp, a, [None] * len(axes) if s is None else s, axes, norm)


def _may_sort(xp: Any, a: Any, axis: Any, kind: Any) -> bool:
    """Where a NaN or a negative zero falls among its equals is up to NumPy's own algorithm."""
    if a.dtype.kind == "c" or not _is_axis(axis, a) or type(kind) not in (str, type(None)) or kind not in KINDS:
        return False
    return a.dtype.kind != "f" or not (xp.isnan(a) | (xp.signbit(a) & (a == 0))).any()


def _sort(xp: Any, a: Any, /, axis: Any = -1, kind: Any = None) -> Any:
    return xp.sort(a, axis) if _may_sort(xp, a, axis, kind) else None


def _argsort(xp: Any, a: Any, /, axis: Any = -1, kind: Any = None) -> Any:
    if not _may_sort(xp, a, axis, kind):
        return None
    order = xp.argsort(a, axis, kind="stable")
    if kind not in ("mergesort", "stable"):
        items = xp.take_along_axis(a, order, axis).swapaxes(axis, -1)
        if (items[..., 1:] == items[..., :-1]).any():
            return None
    return order


def _flat_for_no_axis(routine: Callable[..., Any], xp: Any, a: Any, /, axis: Any = -1, kind: Any = None) -> Any:
    return routine(xp, a.ravel(), 0, kind) if axis is None else routine(xp, a, axis, kind)


def _are_square(xp: Any, a: Any) -> bool:
    """A routine is never given a NaN, on which one that iterates might not end."""
    return a.ndim in (2, 3) and a.shape[-1] == a.shape[-2] and _is_finite(xp, a)


def _is_well_conditioned(xp: Any, a: Any, solutions: Any, worst: float = WORST_CONDITION) -> bool:
    """`solutions` are for right sides whose elements are about 1. Their size estimates that of the inverse."""
    return bool((xp.abs(a).max(axis=(-2, -1)) * xp.abs(solutions).max(axis=(-2, -1)) < worst).all())


def _probes(xp: Any, a: Any) -> Any:
    """Two right sides that have a part in any given direction, but for a rare chance. They are always the same."""
    return xp.broadcast_to(xp.asarray(np.random.default_rng(0).standard_normal((a.shape[-1], 2))), (*a.shape[:-1], 2))


def _solve(xp: Any, a: Any, b: Any) -> Any:
    columns = b[:, None] if getattr(b, "ndim", 0) == 1 else b
    if not _are_square(xp, a) or getattr(columns, "shape", ())[:-1] != a.shape[:-1]:
        return None
    dtype = np.result_type(a.dtype, b.dtype, np.float64)
    sides = xp.concatenate([columns.astype(dtype), _probes(xp, a).astype(dtype)], axis=-1)
    x = xp.linalg.solve(wide := a.astype(dtype, copy=False), sides)
    return _like(xp, x[..., :-2].reshape(b.shape), a, b) if _is_well_conditioned(xp, wide, x[..., -2:]) else None


def _inv(xp: Any, a: Any) -> Any:
    if not _are_square(xp, a):
        return None
    inverse = xp.linalg.inv(wide := _doubled(a))
    return _like(xp, inverse, a) if _is_well_conditioned(xp, wide, inverse) else None


def _cholesky(xp: Any, a: Any, /) -> Any:
    """Libraries differ in what they make of a diagonal that is not real."""
    if a.dtype.kind == "c" or not _are_square(xp, a):
        return None
    lower = xp.linalg.cholesky(_doubled(a))
    is_sure = _is_well_conditioned(xp, lower, xp.linalg.solve(lower, _probes(xp, a).copy()), WORST_CONDITION**0.5)
    return _like(xp, lower, a) if is_sure else None


def _eigvalsh(xp: Any, a: Any, UPLO: Any = "L") -> Any:
    is_usual = a.ndim == 2 and a.dtype.kind != "c" and UPLO in ("L", "U") and _are_square(xp, a)
    return _like(xp, xp.linalg.eigvalsh(_doubled(a), UPLO), a) if is_usual else None


def _svd(xp: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    """Singular vectors are left to NumPy, as eigenvectors are: their signs depend on the algorithm."""
    is_usual = compute_uv is False and type(full_matrices) is bool and a.ndim == 2 and _is_finite(xp, a)
    return _like(xp, xp.linalg.svd(_doubled(a), compute_uv=False), a) if is_usual else None


ROUTINES: dict[str, Callable[..., Any]] = {
    **{
        f"np::fft.{name}{suffix}": partial(along, name)
        for name in ("fft", "ifft", "rfft", "irfft")
        for suffix, along in (("", _along_one), ("2", _along_two), ("n", _along_all))
    },
    **{"np::sort": partial(_flat_for_no_axis, _sort), "sort": _sort},
    **dict.fromkeys(("np::argsort", "argsort"), partial(_flat_for_no_axis, _argsort)),
    **{"np::linalg.solve": _solve, "np::linalg.inv": _inv, "np::linalg.cholesky": _cholesky},
    **{"np::linalg.eigvalsh": _eigvalsh, "np::linalg.svd": _svd},
    "np::linalg.svdvals": lambda xp, x, /: _svd(xp, x, compute_uv=False),
}
"""By the op, or by the name of an array's method."""
