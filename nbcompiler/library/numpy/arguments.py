"""The arguments that most array functions take: dtypes, arrays, axes and shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import ARRAY_DTYPES, dtype_name, is_array_dtype
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import constant, describe, is_array, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type

DType = np.dtype[Any]


def native_dtype(spec: Traced) -> DType:
    if isinstance(spec, type) and issubclass(spec, np.generic) and spec not in np.sctypeDict.values():
        raise Unsupported(f"{spec.__name__} is abstract, and NumPy warns of it or refuses it")
    try:
        dtype = np.dtype(constant(spec, "the dtype"))
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error)) from None
    if not is_array_dtype(dtype):
        raise Unsupported(f"native code has no {dtype}")
    return ARRAY_DTYPES[dtype_name(dtype)]


def array_argument(x: Traced) -> Value:
    if not is_array(x):
        raise Unsupported(f"an array is needed here, not {describe(x)}")
    return x


def rank(x: Traced) -> int:
    return array_type(x).rank if is_array(x) else 0


def named_axes(axis: Any, ndim: int) -> tuple[Any, ...]:
    """An `axis` argument as a tuple, unchecked."""
    if axis is None:
        return tuple(range(ndim))
    return axis if isinstance(axis, tuple) else (axis,)


def axes_of(axis: Traced, ndim: int) -> tuple[int, ...]:
    """The axes that an `axis` argument names; all of them for None."""
    axes = named_axes(axis := constant(axis, "the axis"), ndim)
    if not all(isinstance(k, int | np.integer) and type(k) is not bool and -ndim <= k < ndim for k in axes):
        raise Unsupported(f"{axis!r} is not an axis of {ndim} dimensions")
    if len({k % ndim for k in axes}) < len(axes):
        raise Unsupported("an axis is repeated")
    return tuple(int(k) % ndim for k in axes)


def one_axis(axis: Traced, ndim: int) -> int:
    if type(axis) in (tuple, list) or axis is None:
        raise Unsupported("one axis is needed here")
    return axes_of(axis, ndim)[0]


def sizes_of(b: Tracer, shape: Traced) -> list[Value]:
    """The sizes in a `shape` argument, unchecked."""
    items = shape if type(shape) in (tuple, list) else [shape]
    if any(python_class(item) is bool for item in items):
        raise Unsupported("a bool is not a size")
    return [as_index(b, item) for item in items]
