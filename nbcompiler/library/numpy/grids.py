"""Arrays made from their own indices: ranges, grids, identities and triangles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import formula, require, traced, whole_number
from nbcompiler.library.numpy.arguments import native_dtype
from nbcompiler.library.numpy.broadcast import converted, stored
from nbcompiler.library.numpy.collecting import strong_dtype
from nbcompiler.library.numpy.creation import checked_sizes
from nbcompiler.library.numpy.indexing import subscript
from nbcompiler.library.python.iteration import range_length
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import constant, is_array, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.build.builder import Indices


@decomposition(np.arange, example=None)
def arange(b: Tracer, first: Traced, second: Traced = None, /, step: Traced = 1, *, dtype: Traced = None) -> Value:
    bounds = (0, first, step) if second is None else (first, second, step)
    if not all(python_class(bound) in (int, float) or strong_dtype(bound) == I64.dtype for bound in bounds):
        raise Unsupported("only Python's numbers and int64 are counted natively")
    if strong_dtype(*bounds) == I64.dtype:
        start, stop, stride = (as_index(b, bound) for bound in bounds)
        b.guard(b.op("ne", stride, 0), *(b.op("index::within", b.op("abs", v), 2**47) for v in (start, stop)))
        result = I64.dtype if dtype is None else native_dtype(dtype)
        if result.kind != "f" and result != I64.dtype:
            stored(b, start, result), stored(b, b.op("add", start, stride), result)
        b.guard(*(b.op("le", b.op("abs", v), 2**23) for v in (start, stop, stride) if result == np.float32))
        if result.kind != "b" and result != np.float16:
            count = range_length(b, start, stop, stride)
            return b.map([count], lambda at: b.cast(b.add(b.mul(at[0], stride), start), result))
    if dtype is not None and native_dtype(dtype) != F64.dtype:
        raise Unsupported("this dtype is left to NumPy")
    start, stop, stride = (converted(b, bound, F64.dtype) for bound in bounds)
    length, second = b.op("ceil", b.op("div", b.op("sub", stop, start), stride)), b.op("add", start, stride)
    b.guard(b.op("le", 1, length), b.op("lt", length, 2.0**47), b.op("lt", b.op("abs", stop), 2.0**53))

    def at(indices: Indices) -> Value:
        later = b.op("add", start, b.op("mul", b.cast(indices[0], F64.dtype), b.op("sub", second, start)))
        return b.select(b.op("eq", indices[0], 0), start, b.select(b.op("eq", indices[0], 1), second, later))

    return b.map([b.cast(length, I64.dtype)], at)


@decomposition(np.linspace)
def linspace(
    b: Tracer, start: Traced, stop: Traced, num: Traced = 50, endpoint: Traced = True, *, dtype: Traced = None
) -> Value:
    if is_array(start) or is_array(stop) or any(strong_dtype(x).itemsize != 8 for x in (start, stop)):
        raise Unsupported("only bounds of 64 bits are spaced natively")
    if (result := native_dtype(dtype)).kind != "f":
        raise Unsupported("only floats are spaced natively")
    (count,), is_closed = checked_sizes(b, [num]), bool(constant(endpoint, "endpoint"))
    first, last = converted(b, start, F64.dtype), converted(b, stop, F64.dtype)
    gaps = b.sub(count, int(is_closed))
    step = b.op("div", b.op("sub", last, first), b.cast(gaps, F64.dtype))
    b.guard(b.op("lt", 0, gaps), b.op("ne", step, 0))

    def at(indices: Indices) -> Value:
        value = b.op("add", b.op("mul", b.cast(indices[0], F64.dtype), step), first)
        return b.cast(b.select(b.op("eq", indices[0], gaps), last, value), result)

    return b.map([count], at)


@decomposition(np.eye)
def eye(b: Tracer, N: Traced, M: Traced = None, k: Traced = 0, dtype: Traced = None) -> Value:
    sizes, offset, dtype = checked_sizes(b, (N, N if M is None else M)), as_index(b, k), native_dtype(dtype)
    return b.map(sizes, lambda at: b.cast(b.op("eq", b.sub(at[1], at[0]), offset), dtype))


@decomposition(np.identity)
def identity(b: Tracer, n: Traced, dtype: Traced = None) -> Value:
    return eye(b, n, dtype=dtype)


@decomposition(np.tri)
def tri(b: Tracer, N: Traced, M: Traced = None, k: Traced = 0, dtype: Traced = None) -> Value:
    sizes, offset, dtype = checked_sizes(b, (N, N if M is None else M)), as_index(b, k), native_dtype(dtype)
    return b.map(sizes, lambda at: b.cast(b.op("le", b.sub(at[1], at[0]), offset), dtype))


@formula(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return np.where(np.tri(m.shape[-2], m.shape[-1], k, bool), m, m.dtype.type(0))


@formula(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return np.where(np.tri(m.shape[-2], m.shape[-1], k - 1, bool), m.dtype.type(0), m)


@formula(np.logspace)
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    return np.power(10.0, np.linspace(start, stop, num, endpoint))


def _spread(vectors: list[Any], axes: list[int]) -> list[Any]:
    """Each vector as a view that runs along its own axis."""
    return [v[tuple(slice(None) if k == axis else None for k in range(len(axes)))] for v, axis in zip(vectors, axes)]


def _dense(sparse: list[Any]) -> list[Any]:
    shape = tuple(np.broadcast_shapes(*(part.shape for part in sparse)))
    return [np.full(shape, part) for part in sparse]


@formula(np.meshgrid)
def meshgrid(*xi: Any, sparse: Any = False, indexing: Any = "xy") -> Any:
    axes = list(range(len(xi)))
    axes[:2] = {"xy": axes[1::-1], "ij": axes[:2]}[indexing]
    parts = _spread([np.ravel(x) for x in xi], axes)
    return tuple(part.copy() for part in parts) if sparse else tuple(_dense(parts))


@formula(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    require(*(size >= 0 for size in dimensions))
    parts = _spread([np.arange(size, dtype=dtype) for size in dimensions], list(range(len(dimensions))))
    return tuple(parts) if sparse else np.stack(_dense(parts))


def _counted(part: Any) -> Any:
    start, stop, step = 0 if part.start is None else part.start, part.stop, 1 if part.step is None else part.step
    if not all(isinstance(bound, int) for bound in (start, stop, step)):
        raise NotImplementedError("only Python's ints are counted natively")
    require((stop - start) * step >= 0)
    return np.arange(start, stop, step)


@subscript(np.ogrid)
@traced
def ogrid(key: Any) -> Any:
    return _counted(key) if isinstance(key, slice) else tuple(_spread([*map(_counted, key)], list(range(len(key)))))


@subscript(np.mgrid)
@traced
def mgrid(key: Any) -> Any:
    if isinstance(key, slice):
        return _counted(key)
    return np.stack(_dense(_spread([*map(_counted, key)], list(range(len(key))))))


@formula(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> Any:
    """Of one index. NumPy gives the places of many as views of one table."""
    if not isinstance(shape, tuple) or not shape:
        raise NotImplementedError("only a tuple of sizes is native")
    index, sizes = whole_number(indices), [whole_number(size) for size in shape]
    require(index >= 0, index < math.prod(sizes), *(size > 0 for size in sizes))
    return tuple(np.remainder(index // math.prod(sizes[k + 1 :]), size) for k, size in enumerate(sizes))
