"""Functions that index: they take, find or overwrite chosen elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import along, axis_number, formula, require_same_shape
from nbcompiler.library.numpy import broadcast
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import operand_types, pointwise, stored
from nbcompiler.library.numpy.masks import true_positions
from nbcompiler.library.numpy.ufuncs import common_dtype, mask_argument
from nbcompiler.library.tracing.queries import python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of


@decomposition(np.nonzero, "nonzero", is_sized_by_data=True)
def nonzero(b: Tracer, a: Traced) -> Traced:
    if not rank(a):
        raise Unsupported("an array with an axis is needed here")
    return tuple(true_positions(b, a))


@formula(np.flatnonzero, is_sized_by_data=True)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(np.ravel(a))[0]


@formula(np.argwhere, is_sized_by_data=True)
def argwhere(a: Any) -> Any:
    return np.array(np.nonzero(a)).T


@formula(np.take, "take", takes_out=True)
def take(a: Any, indices: Any, /, axis: Any = None, *, mode: Any = "raise") -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis_number(axis, a.ndim))
    indices = np.asarray(indices) if isinstance(indices, (tuple, list)) else indices
    if np.result_type(indices).kind != "i":
        raise NotImplementedError("only signed indices are taken natively")
    if mode != "raise":
        wide, size = np.add(indices, np.int64(0)), a.shape[axis]
        indices = {"wrap": wide % size, "clip": np.clip(wide, 0, size - 1)}[mode]
    taken = a[along(axis, indices)]
    return taken.copy() if isinstance(taken, np.ndarray) else taken


def _lines(a: Any, indices: Any, axis: Any) -> tuple[Any, ...]:
    """The index that picks `indices` along one axis, and everything along the others."""
    if indices.ndim != a.ndim or indices.dtype.kind not in "iu":
        raise ValueError("the indices must be integers with the rank of the array")
    return tuple(
        indices if k == axis_number(axis, a.ndim) else np.arange(size)[(..., *[None] * (a.ndim - k - 1))]
        for k, size in enumerate(a.shape)
    )


@formula(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any) -> Any:
    return arr[_lines(arr, indices, axis)]


@formula(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr[_lines(arr, indices, axis)] = values


@formula(np.extract, is_sized_by_data=True)
def extract(condition: Any, arr: Any) -> Any:
    return arr.ravel()[np.flatnonzero(condition)]


@formula(np.compress, is_sized_by_data=True)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    (positions,) = np.nonzero(condition)
    return np.take(a, positions, axis)


@formula(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if isinstance(val, (np.ndarray, tuple, list)) or a.ndim != 2:
        raise NotImplementedError("only a matrix is filled natively, and with a scalar")
    positions = np.arange(min(a.shape[0], a.shape[1]))
    a[positions, positions] = val


@formula(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if isinstance(values, (np.ndarray, np.generic, tuple, list)) or mask.dtype != bool or mask.ndim != a.ndim:
        raise NotImplementedError("only a Python number is put natively")
    require_same_shape(mask, a)
    a[mask] = values


@decomposition(np.copyto)
def copyto(b: Tracer, dst: Traced, src: Traced, *, where: Traced = True) -> None:
    dtype = dtype_of(array_argument(dst))
    own = common_dtype([dst, src]) if python_class(src) else broadcast.agreed(operand_types(src))
    if not np.can_cast(own, dtype, "same_kind") or rank(where) > rank(dst):
        raise Unsupported("NumPy refuses this copy")
    value = stored(b, src, dtype)
    broadcast.assign(b, dst, value if where is True else pointwise(b, b.select, mask_argument(b, where), value, dst))


@decomposition("fill")
def fill(b: Tracer, a: Traced, value: Traced, /) -> None:
    if rank(value):
        raise Unsupported("an array is filled with a scalar")
    broadcast.assign(b, array_argument(a), value)
