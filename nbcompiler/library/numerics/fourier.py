"""`np.fft`, by the inner loops of NumPy's own pocketfft. Threads share the lines of an array that has many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.formulas import axis_number, fixed, formula, require, whole_number
from nbcompiler.library.numerics.inner_loops import as_stack, call_in_blocks
from nbcompiler.library.numpy.arguments import array_argument, axes_of, one_axis, rank, sizes_of
from nbcompiler.library.numpy.broadcast import Axis, converted, may_repeat, pointwise, view
from nbcompiler.library.numpy.element_math import conjugate
from nbcompiler.library.tracing.queries import constant
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import when
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, replaced

C128 = np.dtype(np.complex128)
LINES_IN_A_CALL, COST = 16, 20
"""Each call works out its own twiddle factors, so it takes several lines. The cost is for each float of the result."""
NORMS = (None, "backward", "ortho", "forward")


def signal_argument(a: Traced, is_real: bool = False) -> Value:
    if not rank(array_argument(a)) or may_repeat(array_type(a)) or dtype_of(a).char in ("fFD" if is_real else "fF"):
        raise Unsupported("only a transform in double precision, of an array with a plain layout, is native")
    return array_argument(a)


def transform(
    b: Tracer, name: str, a: Value, axis: int, points: Value, factor: Value, order: tuple[int, ...] | None = None
) -> Value:
    """`fft`, `ifft`, `rfft` or `irfft` along an axis, which is cut or padded to suit so many points."""
    b.guard(b.op("lt", 0, points), b.op("lt", points, 2**32), *(b.op("lt", 0, size) for size in b.shape(a)))
    source = converted(b, a, F64.dtype if name == "rfft" else C128)
    sizes = replaced(b.shape(a), axis, b.add(b.op("shr", points, 1), 1) if name == "rfft" else points)
    result = b.empty(sizes, F64.dtype if name == "irfft" else C128, array_type(a).order if order is None else order)
    others = [k for k in array_type(a).long_axes if k != axis]
    across = others.pop() if others else None
    scale = as_stack(b, factor)

    def lines(array: Value, at: Indices) -> Value:
        count = b.index(1) if across is None else sizes[across]
        return view(b, array, [Axis(count, across), Axis(b.shape(array)[axis], axis)], at)

    def run(routine: str) -> None:
        def call(at: Indices) -> None:
            call_in_blocks(b, f"fft.{routine}", [lines(source, at), scale], [lines(result, at)], COST, LINES_IN_A_CALL)

        b.for_all(sizes, others, call)

    if name == "rfft":
        for parity, routine in enumerate(("rfft_n_even", "rfft_n_odd")):
            when(b, b.op("eq", b.op("and", points, 1), parity), partial(run, routine))
    else:
        run(name)
    return result


def is_divided(norm: Traced, is_forward: bool) -> bool:
    """Whether a transform in this direction is divided by its number of points."""
    if constant(norm, "norm") not in NORMS:
        raise Unsupported(f"norm must be one of {NORMS}")
    return bool(norm == "forward") == is_forward


def points_of(b: Tracer, n: Traced, length: Value, is_half: bool = False) -> Value:
    """`is_half` says that the length is that of half a spectrum."""
    if n is None:
        return b.mul(b.sub(length, 1), 2) if is_half else length
    if type(n) in (tuple, list):
        raise Unsupported("the number of points must be an integer")
    return sizes_of(b, n)[0]


def _step(b: Tracer, name: str, a: Value, n: Traced, axis: int, norm: Traced, is_forward: bool) -> Value:
    points, type_ = points_of(b, n, b.shape(a)[axis], name == "irfft"), array_type(a)
    if not type_.in_c_order or type_.packing != "dense":  # where an axis of length 1 lies depends on its stride
        if n is not None and axis not in type_.long_axes:
            raise Unsupported("NumPy decides the layout of this result")
        b.guard(*(b.op("lt", 1, b.shape(a)[k]) for k in type_.long_axes if n is not None))
    count, factor = b.cast(b.op("max", points, 1), F64.dtype), b.constant(1, F64.dtype)
    if is_divided(norm, is_forward) or norm == "ortho":
        factor = b.op("div", factor, b.op("sqrt", count) if norm == "ortho" else count)
    return transform(b, name, a, axis, points, factor)


def _declare_one_axis(name: str) -> None:
    @decomposition(getattr(np.fft, name), needs_loop=True)
    def along_axis(b: Tracer, a: Traced, n: Traced = None, axis: Traced = -1, norm: Traced = None) -> Value:
        a = signal_argument(a, is_real=name == "rfft")
        return _step(b, name, a, n, one_axis(axis, rank(a)), norm, is_forward=name[0] != "i")


def axes_and_points(a: Value, s: Traced, axes: Traced) -> list[tuple[int, Traced]]:
    """Each axis to be transformed, with its number of points or None."""
    if axes is not None and type(axes) not in (tuple, list):
        raise Unsupported("the axes must be a sequence")
    numbers = axes_of(axes, rank(a))
    is_listed = type(s) in (tuple, list) and axes is not None and len(s) == len(numbers)
    if not numbers or not (s is None or (is_listed and all(n is not None for n in s))):
        raise Unsupported("a shape needs an axis for each length")
    return list(zip(numbers, s or [None] * len(numbers)))


def _several(b: Tracer, name: str, a: Traced, s: Traced, axes: Traced, norm: Traced) -> Value:
    """NumPy takes the last axis first, except that a real result must come last."""
    result, is_forward = signal_argument(a, is_real=name == "rfft"), name[0] != "i"
    *others, last = axes_and_points(result, s, axes)
    steps = [(name.replace("r", ""), *other) for other in others] + [(name, *last)]
    for routine, axis, n in steps if name == "irfft" else steps[::-1]:
        result = _step(b, routine, result, n, axis, norm, is_forward)
    return result


def declare_several_axes(module: Any, name: str, decompose: Callable[..., Value], **facts: Any) -> None:
    """The transforms over two axes and over all of them, for one of `fft`, `ifft`, `rfft` and `irfft`."""
    for suffix, usual in (("2", (-2, -1)), ("n", None)):

        def over(b: Tracer, a: Traced, /, s: Traced = None, axes: Traced = usual, norm: Traced = None) -> Value:
            return decompose(b, name, a, s, axes, norm)

        kind = f"{'np' if module is np.fft else 'scipy'}::fft.{name}{suffix}"
        decomposition(getattr(module, name + suffix), needs_loop=True, kind=kind, **facts)(over)


TRANSFORMS: Sequence[str] = ("fft", "ifft", "rfft", "irfft")
for _name in TRANSFORMS:
    _declare_one_axis(_name)
    declare_several_axes(np.fft, _name, _several)


def _conjugated(b: Tracer, a: Value) -> Value:
    return pointwise(b, lambda item: conjugate(b, item), a)


@decomposition(np.fft.hfft, needs_loop=True)
def hfft(b: Tracer, a: Traced, n: Traced = None, axis: Traced = -1, norm: Traced = None) -> Value:
    return _step(b, "irfft", _conjugated(b, signal_argument(a)), n, one_axis(axis, rank(a)), norm, is_forward=True)


@decomposition(np.fft.ihfft, needs_loop=True)
def ihfft(b: Tracer, a: Traced, n: Traced = None, axis: Traced = -1, norm: Traced = None) -> Value:
    a = signal_argument(a, is_real=True)
    return _conjugated(b, _step(b, "rfft", a, n, one_axis(axis, rank(a)), norm, is_forward=False))


@formula(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    require((count := whole_number(n)) > 0)
    steps = np.arange(count)
    return np.where(steps < (count + 1) // 2, steps, steps - count) * (1.0 / (n * d))


@formula(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    require((count := whole_number(n)) > 0)
    return np.arange(count // 2 + 1) * (1.0 / (n * d))


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    named = range(x.ndim) if axes is None else axes if isinstance(axes, (tuple, list)) else [fixed(axes)]
    numbers = tuple(axis_number(axis, x.ndim) for axis in named)
    if not numbers:
        raise ValueError("there is no axis to shift")
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in numbers], numbers)


@formula(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@formula(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
