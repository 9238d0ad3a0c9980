"""Reductions that are built from others: norms, weighted means, and the forms that skip NaNs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbcompiler.library.formulas import axis_number, fixed, formula, require, require_same_shape
from nbcompiler.library.numpy.arguments import named_axes


@formula(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@formula(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        require(a.size > 0)
        return a.mean(axis, keepdims=keepdims)
    weights = np.asarray(weights)
    if weights.ndim == a.ndim:
        require_same_shape(weights, a)
    else:
        (count,), line = weights.shape, axis_number(axis, a.ndim)
        require(count == a.shape[line])
        weights = weights[tuple(slice(None) if k == line else None for k in range(a.ndim))]
    dtype = np.result_type(a, weights, *([] if a.dtype.kind in "fc" else [np.float64]))
    total = weights.sum(axis, dtype, keepdims=keepdims)
    require(np.all(total != 0))
    return np.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total


def _squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@formula(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, ord = np.asarray(x), fixed(ord)
    x = x if x.dtype.kind in "fc" else x.astype(np.float64)
    count = len(named_axes(axis, x.ndim))
    if (ord is None and (axis is None or count in (1, 2))) or (ord, count) in ((2, 1), ("fro", 2)):
        if axis is None and x.dtype == np.float16:  # NumPy takes a product here, which rounds no square
            x = x.astype(np.float32)
            return np.sqrt((x * x).sum(keepdims=keepdims).astype(np.float16))
        return np.sqrt(_squared_size(x).sum(axis, keepdims=keepdims))
    if count != 1:
        raise NotImplementedError("matrix norms are left to NumPy")
    x = np.abs(x) if x.dtype.kind == "c" else x
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    if ord in (0, 1):
        return (np.abs(x) if ord else x != 0).sum(axis, x.dtype, keepdims=keepdims)
    return (np.abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / x.dtype.type(ord))


def _without_nan(a: Any, replacement: float) -> Any:
    return np.where(np.isnan(a), replacement, a) if a.dtype.kind in "fc" else a


def _register_total(function: Callable[..., Any], plain: Any, running: Callable[..., Any], scan: Any) -> None:
    @formula(function, takes_out=True)
    def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
        return plain(_without_nan(a, plain is np.prod), axis, dtype, keepdims=keepdims)

    @formula(running, takes_out=True)
    def running_total(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        return scan(_without_nan(a, plain is np.prod), axis, dtype)


def _register_extreme(function: Callable[..., Any], plain: Any, position: Callable[..., Any], find: Any) -> None:
    @formula(function)
    def extreme(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        require(np.all(~np.isnan(a).all(axis)))  # NumPy warns of a slice that is all NaN
        return plain(_without_nan(a, np.inf if plain is np.min else -np.inf), axis, keepdims=keepdims)

    @formula(position)
    def first_extreme(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        require(np.all(~np.isnan(a).all(axis)))
        return find(_without_nan(a, np.inf if plain is np.min else -np.inf), axis, keepdims=keepdims)


_register_total(np.nansum, np.sum, np.nancumsum, np.cumsum)
_register_total(np.nanprod, np.prod, np.nancumprod, np.cumprod)
_register_extreme(np.nanmin, np.min, np.nanargmin, np.argmin)
_register_extreme(np.nanmax, np.max, np.nanargmax, np.argmax)


def _per_count(total: Any, count: Any) -> Any:
    require(np.all(count > 0))  # NumPy warns of an empty slice
    return (total / count).astype(total.dtype)


@formula(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if a.dtype.kind not in "fc":
        return a.mean(axis, keepdims=keepdims)
    return _per_count(np.nansum(a, axis, keepdims=keepdims), (~np.isnan(a)).sum(axis, keepdims=keepdims))


@formula(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    if a.dtype.kind not in "fc":
        return a.var(axis, ddof=ddof, keepdims=keepdims)
    deviation = np.where(np.isnan(a), 0, a - nanmean(a, axis, keepdims=True))
    freedom = (~np.isnan(a)).sum(axis, keepdims=keepdims) - ddof
    return _per_count(_squared_size(deviation).sum(axis, keepdims=keepdims), freedom)


@formula(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _covariances(x: Any, y: Any, ddof: Any) -> Any:
    """Of two vectors. Those of a matrix are one call of BLAS, which NumPy may as well make."""
    if (x.ndim, y.ndim) != (1, 1) or "c" in (x.dtype.kind, y.dtype.kind) or not isinstance(ddof, int):
        raise NotImplementedError("only the covariances of two real vectors are native")
    require(x.size == y.size, x.size > ddof, x.size > 0)
    dx, dy = (v.astype(np.float64) - v.mean(dtype=np.float64) for v in (x, y))
    mixed = dx @ dy
    return np.array([[dx @ dx, mixed], [mixed, dy @ dy]]) * (1 / (x.size - ddof))


@formula(np.cov)
def cov(m: Any, y: Any, *, ddof: Any = 1) -> Any:
    return _covariances(m, y, ddof)


@formula(np.corrcoef)
def corrcoef(x: Any, y: Any) -> Any:
    matrix = _covariances(x, y, 1)
    spreads = np.sqrt(matrix.diagonal())
    return np.clip(matrix / spreads[:, None] / spreads, -1, 1)
