"""What describes an array: its shape, dtype and strides, and the parts of a complex one."""

from __future__ import annotations

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy import arguments, broadcast
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import Axis, view
from nbcompiler.library.numpy.ufuncs import apply_ufunc
from nbcompiler.library.python.complexes import is_numpys
from nbcompiler.library.tracing.queries import class_of, describe, is_array, machine_value, python_class
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.pairs import has_parts


@decomposition(np.shape)
@decomposition("shape")
def shape(b: Tracer, a: Traced) -> Traced:
    return tuple(map(Number, b.shape(a))) if ndim(b, a) else ()


@decomposition(np.size)
@decomposition("size")
def size(b: Tracer, a: Traced) -> Number:
    return Number(b.product(b.shape(array_argument(a))))


@decomposition(np.ndim)
@decomposition("ndim")
def ndim(b: Tracer, a: Traced) -> int:
    return rank(a) if isinstance(a, Value | np.generic) else rank(array_argument(a))


@decomposition("dtype")
def dtype(b: Tracer, a: Traced) -> Traced:
    return dtype_of(a if isinstance(a, Value) else array_argument(a))


@decomposition("itemsize")
def itemsize(b: Tracer, a: Traced) -> int:
    return dtype_of(array_argument(a)).itemsize


@decomposition("strides")
def strides(b: Tracer, a: Traced) -> Traced:
    """The stride of an axis is arbitrary unless it is longer than 1."""
    type_, sizes = array_type(array_argument(a)), b.shape(a)
    if type_.packing != "dense" or 1 in type_.shape:
        raise Unsupported("the type does not tell the strides")
    b.guard(*(b.op("lt", 1, size) for size in sizes))
    faster = (type_.order[type_.order.index(axis) + 1 :] for axis in range(type_.rank))
    return tuple(Number(b.mul(b.product([sizes[k] for k in axes]), itemsize(b, a))) for axes in faster)


@decomposition("nbytes")
def nbytes(b: Tracer, a: Traced) -> Number:
    return Number(b.mul(size(b, a).value, itemsize(b, a)))


def _is_real_number(x: Traced) -> bool:
    return class_of(x) in (int, float, np.float64)


def _part(b: Tracer, z: Traced, part: int) -> Value:
    """The real or the imaginary parts of a complex array, as a view; or that part of a NumPy scalar."""
    if not is_numpys(z):
        raise Unsupported(f"a complex array is needed here, not {describe(z)}")
    if not is_array(z):
        return b.parts(machine_value(b, z))[part]
    axes = [Axis(size, k) for k, size in enumerate(b.shape(z))]
    return view(b, b.pairs(z), axes, [*[b.index(0)] * rank(z), b.index(part)])


@decomposition(np.real)
@decomposition("real")
def real(b: Tracer, val: Traced) -> Traced:
    return val if _is_real_number(val) or (is_array(val) and not has_parts(val.type)) else _part(b, val, 0)


@decomposition(np.imag)
@decomposition("imag")
def imag(b: Tracer, val: Traced) -> Traced:
    if not _is_real_number(val):
        return _part(b, val, 1)
    return cls() if (cls := python_class(val)) else b.constant(0, F64.dtype)


@decomposition("conj", "conjugate")
def conjugate(b: Tracer, a: Traced) -> Value:
    """Unlike the ufunc, this gives a real array itself."""
    return apply_ufunc(b, np.conjugate, a) if is_numpys(a) else array_argument(a)


@decomposition(np.broadcast_shapes)
def broadcast_shapes(b: Tracer, *args: Traced) -> Traced:
    shapes = [arguments.sizes_of(b, shape) for shape in args]
    b.guard(*(b.op("le", 0, size) for shape in shapes for size in shape))
    return tuple(map(Number, broadcast.common_shape(b, shapes)))
