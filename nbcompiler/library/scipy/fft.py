"""`scipy.fft`. It is the same pocketfft as NumPy's, so NumPy's inner loops give its bits if they are called its way.

SciPy lays each result out in C order, scales it once for all the axes, and transforms a real array as a real one.
From version 1.18 it uses another library, whose last bits differ, and so does its own transforms.
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import fft

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition, library_call
from nbcompiler.library.formulas import formula
from nbcompiler.library.numerics import fourier
from nbcompiler.library.numerics.fourier import is_divided, points_of, signal_argument, transform
from nbcompiler.library.numpy.arguments import one_axis, rank
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Indices

USES_POCKETFFT = find_spec("scipy.fft._pocketfft") is not None


def _reciprocal(b: Tracer, points: Value) -> Value:
    """SciPy divides in long double and rounds again. Python takes over in the rare case that this might matter."""
    count = b.cast(b.op("max", points, 1), F64.dtype)
    rounded = b.op("div", 1, count)
    lost = b.op("mul", b.op("fma", b.op("neg", rounded), count, 1), rounded)
    b.guard(b.op("eq", b.op("add", rounded, b.op("mul", lost, 1 + 2**-10)), rounded))
    return rounded


def _mirrored(b: Tracer, half: Value, axes: list[int], sizes: Indices, is_forward: bool) -> Value:
    """The whole spectrum of a real array. Of two elements that are conjugates, the first in memory is the one kept."""

    def at(indices: Indices) -> Value:
        opposite = [b.op("index::wrap", b.sub(0, i), sizes[k]) if k in axes else i for k, i in enumerate(indices)]
        is_copy = b.flag(True)
        for axis in (*sorted(axes[:-1], reverse=True), axes[-1]):
            own, other = indices[axis], opposite[axis]
            is_copy = b.select(b.op("eq", own, other), is_copy, b.op("lt", other, own))
        real, imaginary = b.parts(b.load(half, [b.select(is_copy, *pair) for pair in zip(opposite, indices)]))
        is_conjugate = is_copy if is_forward else b.op("le", indices[axes[-1]], opposite[axes[-1]])
        return b.complex(real, b.select(is_conjugate, b.op("neg", imaginary), imaginary))

    return b.map(sizes, at)


def _over(b: Tracer, name: str, x: Value, steps: list[tuple[int, Traced]], norm: Traced) -> Value:
    is_forward, last = name[0] != "i", steps[-1][0]
    points = {axis: points_of(b, n, b.shape(x)[axis], name == "irfft" and axis == last) for axis, n in steps}
    is_mirrored = "r" not in name and dtype_of(x).kind != "c"
    if norm == "ortho":
        raise Unsupported("SciPy takes the root for this norm in long double")
    if is_mirrored and not is_forward and steps[1:]:
        raise Unsupported("the inverse transform of a real array over several axes is left to SciPy")
    one = b.constant(1, F64.dtype)
    factor = _reciprocal(b, b.product(list(points.values()))) if is_divided(norm, is_forward) else one
    others = [(name.replace("r", ""), axis) for axis in points if axis != last]
    plan = [("rfft", last), *others] if name == "rfft" or is_mirrored else [*others, (name, last)]
    result, scaled = x, plan[-1 if name == "irfft" else 0]
    for routine, axis in plan:
        result = transform(b, routine, result, axis, points[axis], factor if (routine, axis) == scaled else one, ())
    sizes = [points.get(axis, size) for axis, size in enumerate(b.shape(x))]
    return _mirrored(b, result, list(points), sizes, is_forward) if is_mirrored else result


def _declare_one_axis(name: str) -> None:
    @decomposition(getattr(fft, name), needs_loop=True, kind=f"scipy::fft.{name}")
    def along_axis(b: Tracer, x: Traced, n: Traced = None, axis: Traced = -1, norm: Traced = None) -> Value:
        x = signal_argument(x, is_real=name == "rfft")
        return _over(b, name, x, [(one_axis(axis, rank(x)), n)], norm)


def _several(b: Tracer, name: str, x: Traced, s: Traced, axes: Traced, norm: Traced) -> Value:
    x = signal_argument(x, is_real=name == "rfft")
    return _over(b, name, x, fourier.axes_and_points(x, s, axes), norm)


for _name in fourier.TRANSFORMS:
    if USES_POCKETFFT:
        _declare_one_axis(_name)
        fourier.declare_several_axes(fft, _name, _several)
    else:
        for _axes in "", "2", "n":
            library_call(getattr(fft, _name + _axes), kind=f"scipy::fft.{_name}{_axes}")

for _helper in (fourier.fftfreq, fourier.rfftfreq, fourier.fftshift, fourier.ifftshift):
    _own: Any = getattr(fft, _helper.__name__)
    if _own is not getattr(np.fft, _helper.__name__):
        formula(_own, kind=f"scipy::fft.{_helper.__name__}")(_helper)
