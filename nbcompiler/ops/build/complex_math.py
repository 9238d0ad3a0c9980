"""Rows of the scalar table on complex elements, each written out on the parts as NumPy computes it.

Nothing here may need a guard, since it runs inside maps: zeros, infinities and NaNs are chosen by selects.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.build.simplify import Operand
from nbcompiler.ops.pairs import has_parts, part_dtype

Parts = tuple[Value, Value]


def product(b: Builder, x: Parts, y: Parts) -> Parts:
    (a, c), (d, e) = x, y
    return b.op("sub", b.op("mul", a, d), b.op("mul", c, e)), b.op("add", b.op("mul", a, e), b.op("mul", c, d))


def _loops_fuse() -> bool:
    """Whether NumPy's complex loops fuse a multiply and an add on this processor. Its scalar operators never do."""
    z = np.full(1, complex(1 + 2**-30, 1))
    return bool((z * z).real[0] != 2**-29)


LOOPS_FUSE = _loops_fuse()
with np.errstate(all="ignore"):
    EXP_OVERFLOWS_EARLY = bool(np.isinf(np.exp(710 + 1j).real))
"""Whether NumPy lets `exp(z.real)` overflow before it multiplies by the cosine, as it does on Windows."""


def _multiply_add(b: Builder, x: Value, y: Value, z: Operand) -> Value:
    return b.op("fma", x, y, z) if LOOPS_FUSE else b.op("add", b.op("mul", x, y), z)


def _multiply(b: Builder, x: Value, y: Value) -> Value:
    (a, c), (d, e) = b.parts(x), b.parts(y)
    return b.complex(_multiply_add(b, a, d, b.op("neg", b.op("mul", c, e))), _multiply_add(b, a, e, b.op("mul", c, d)))


def scaled_divisor(b: Builder, y: Parts) -> tuple[Value, Value, Value]:
    """Smith's method: whether the real part is the larger, the smaller over the larger, and a real denominator."""
    is_wide = b.op("le", b.op("abs", y[1]), b.op("abs", y[0]))
    large, small = b.select(is_wide, *y), b.select(is_wide, *y[::-1])
    ratio = b.op("div", small, large)
    return is_wide, ratio, b.op("add", large, b.op("mul", small, ratio))


def scaled_quotient(b: Builder, x: Parts, y: Parts) -> tuple[Parts, Value]:
    """The parts of `x / y` over one real denominator."""
    is_wide, ratio, bottom = scaled_divisor(b, y)
    real, imaginary = (b.op("mul", part, ratio) for part in x)
    tops = (
        b.select(is_wide, b.op("add", x[0], imaginary), b.op("add", real, x[1])),
        b.select(is_wide, b.op("sub", x[1], real), b.op("sub", imaginary, x[0])),
    )
    return tops, bottom


def is_nonzero(b: Builder, x: Parts) -> Value:
    return b.op("or", b.op("ne", x[0], 0), b.op("ne", x[1], 0))


def _divide(b: Builder, x: Value, y: Value) -> Value:
    tops, bottom = scaled_quotient(b, b.parts(x), b.parts(y))
    is_usual = is_nonzero(b, b.parts(y))
    scale = b.select(is_usual, b.op("div", 1, bottom), math.inf)
    return b.complex(*(b.op("mul", b.select(is_usual, *pair), scale) for pair in zip(tops, b.parts(x))))


def _magnitude(b: Builder, z: Value) -> Value:
    """`hypot`, in a form that can be vectorised."""
    sizes = [b.op("abs", part) for part in b.parts(z)]
    large, small = b.op("max", *sizes), b.op("min", *sizes)
    ratio = b.select(b.op("eq", small, 0), small, b.op("div", small, large))
    usual = b.op("mul", large, b.op("sqrt", _multiply_add(b, ratio, ratio, 1)))
    return b.select(b.op("or", *(b.op("eq", size, math.inf) for size in sizes)), math.inf, usual)


def _exponential(b: Builder, z: Value) -> Value:
    power, angle = b.parts(z)
    # `exp(power)` may overflow where its product with a cosine does not, so a large one is applied in two halves.
    largest = math.inf if EXP_OVERFLOWS_EARLY else math.floor(math.log(np.finfo(dtype_of(power)).max))
    is_large = b.op("lt", largest, power)
    first = b.op("exp", b.select(is_large, b.op("mul", power, 0.5), power))
    second = b.select(is_large, first, 1)
    real, imaginary = (b.op("mul", b.op("mul", b.op(name, angle), first), second) for name in ("cos", "sin"))
    # With no direction, the size alone can still make the result infinite or zero.
    has_direction = b.op("lt", b.op("abs", angle), math.inf)
    real = b.select(b.op("or", has_direction, b.op("ne", b.op("abs", power), math.inf)), real, first)
    is_real = b.op("eq", angle, 0)
    if EXP_OVERFLOWS_EARLY:
        is_real = b.all(is_real, b.op("not", b.op("lt", power, math.inf)))
    is_zero = b.op("or", is_real, b.all(b.op("not", has_direction), b.op("eq", power, -math.inf)))
    return b.complex(real, b.at_a_point(is_zero, b.op("copysign", 0, angle), imaginary))


def whole_power(b: Builder, z: Value, exponent: int) -> Value:
    """By repeated squaring, from 3 up. NumPy starts from 1 for all but the cube, which matters to an infinity."""
    x = b.parts(z)
    zero, one = (b.constant(number, dtype_of(x[0])) for number in (0, 1))
    result, square = (one, zero), x
    for bit in range(exponent.bit_length()):
        result = product(b, result, square) if exponent >> bit & 1 else result
        square = product(b, square, square)
    result = product(b, x, product(b, x, x)) if exponent == 3 else result
    return b.complex(*(b.select(is_nonzero(b, x), part, zero) for part in result))


def _partwise(name: str, combine: str | None = None) -> Callable[..., Value]:
    def compute(b: Builder, *operands: Value) -> Value:
        results = [b.op(name, *parts) for parts in zip(*map(b.parts, operands))]
        return b.op(combine, *results) if combine else b.complex(*results)

    return compute


def converted(b: Builder, x: Value, dtype: np.dtype[np.generic]) -> Value | None:
    """None for a cast that would lose the imaginary part, of which NumPy warns."""
    if dtype.kind != "c":
        return is_nonzero(b, b.parts(x)) if dtype.kind == "b" else None
    if dtype_of(x) == dtype:
        return x
    parts = b.parts(x) if has_parts(x.type) else (x, b.constant(0, part_dtype(dtype)))
    return b.complex(*(b.cast(part, part_dtype(dtype)) for part in parts))


COMPLEX_OPS: dict[str, Callable[..., Value]] = {
    **{f"scalar::{name}": _partwise(name) for name in ("add", "sub", "neg")},
    "scalar::eq": _partwise("eq", "and"),
    "scalar::ne": _partwise("ne", "or"),
    "scalar::mul": _multiply,
    "scalar::div": _divide,
    "scalar::abs": _magnitude,
    "scalar::exp": _exponential,
    "scalar::select": lambda b, test, x, y: b.complex(*(b.select(test, *pair) for pair in zip(b.parts(x), b.parts(y)))),
}
