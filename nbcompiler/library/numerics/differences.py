"""Finite differences and the trapezoid rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.library.formulas import along, axis_number, fixed, formula, require
from nbcompiler.library.numpy.arguments import named_axes


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    return a[along(axis, slice(1, None))], a[along(axis, slice(-1))]


def _as_edge(x: Any, a: Any, axis: int) -> Any:
    x = np.asarray(x)
    return x if x.ndim else np.full([1 if k == axis else size for k, size in enumerate(a.shape)], x)


@formula(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = ..., append: Any = ...) -> Any:
    if not 0 < fixed(n) <= 8:
        raise NotImplementedError("only low orders of difference are native")
    a = np.asarray(a)
    axis = axis_number(axis, a.ndim)
    if prepend is not ... or append is not ...:
        a = np.concatenate([_as_edge(part, a, axis) for part in (prepend, a, append) if part is not ...], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype.kind == "b" else np.subtract)(*_neighbours(a, axis))
    return a


@formula(np.ediff1d)
def ediff1d(ary: Any) -> Any:
    return np.subtract(*_neighbours(ary.ravel(), 0))


def _slope(f: Any, axis: int, step: Any) -> Any:
    """Central differences, and one-sided ones at the two ends."""

    def at(part: Any) -> Any:
        return f[along(axis, part)]

    require(f.shape[axis] >= 2)
    result = np.empty_like(f)
    result[along(axis, slice(1, -1))] = (at(slice(2, None)) - at(slice(-2))) / (2.0 * step)
    result[along(axis, 0)] = (at(1) - at(0)) / step
    result[along(axis, -1)] = (at(-1) - at(-2)) / step
    return result


@formula(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    axes = [axis_number(k, f.ndim) for k in named_axes(axis, f.ndim)]
    steps = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    if len(set(axes)) < len(axes) or any(isinstance(step, (np.ndarray, list, tuple)) for step in steps):
        raise NotImplementedError("only even spacings are native")
    f = f.astype(np.float64) if f.dtype.kind in "iu" else f
    slopes = tuple(_slope(f, k, step) for k, step in zip(axes, steps, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@formula(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    line = axis_number(axis, y.ndim)
    if x is not None:
        dx = np.diff(x)[(..., *[None] * (y.ndim - line - 1))] if x.ndim == 1 else np.diff(x, axis=axis)
    return (dx * np.add(*_neighbours(y, line)) / 2.0).sum(axis)
