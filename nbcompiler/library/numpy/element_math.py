"""Arithmetic on machine scalars that takes more than one instruction. Python's numbers and NumPy's share it."""

from __future__ import annotations

import math

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.pairs import has_parts

MOST_EUCLID_STEPS = 128
"""Two 64-bit numbers never need more than 93."""


def is_float(x: Value) -> bool:
    return dtype_of(x).kind == "f"


ORDERS_ZEROS = bool(np.signbit(np.minimum(-0.0, 0.0)))
"""Whether `min` and `max` take -0.0 to be less than 0.0, as they do on Arm. On x86 a tie gives the second operand."""


def or_second(b: Builder, extreme: Value, x: Value, y: Value) -> Value:
    """The extreme of two numbers, but `y` if they are equal, on any processor."""
    return b.select(b.op("eq", x, y), y, extreme) if ORDERS_ZEROS and is_float(x) else extreme


def is_nan(b: Builder, x: Value) -> Value:
    return b.op("ne", x, x)


def is_finite(b: Builder, x: Value) -> Value:
    if has_parts(x.type):
        return b.op("and", *(is_finite(b, part) for part in b.parts(x)))
    return b.op("lt", b.op("abs", x), math.inf) if is_float(x) else b.flag(True)


def is_infinite(b: Builder, x: Value) -> Value:
    if has_parts(x.type):
        return b.op("or", *(is_infinite(b, part) for part in b.parts(x)))
    return b.op("eq", b.op("abs", x), math.inf) if is_float(x) else b.flag(False)


def truth(b: Builder, x: Value) -> Value:
    return b.cast(x, np.dtype(bool))


def absolute(b: Builder, x: Value) -> Value:
    return x if dtype_of(x).kind in "bu" else b.op("abs", x)


def conjugate(b: Builder, x: Value) -> Value:
    if not has_parts(x.type):
        return x
    real, imaginary = b.parts(x)
    return b.complex(real, b.op("neg", imaginary))


def _signs_differ(b: Builder, rest: Value, divisor: Value) -> Value:
    return b.op("and", b.op("ne", rest, 0), b.op("xor", b.op("lt", divisor, 0), b.op("lt", rest, 0)))


def remainder(b: Builder, x: Value, divisor: Value) -> Value:
    """The remainder that has the divisor's sign."""
    if not is_float(x):
        return b.op("mod", x, divisor)
    rest = b.op("fmod", x, divisor)
    rest = b.select(_signs_differ(b, rest, divisor), b.op("add", rest, divisor), rest)
    return b.select(b.op("eq", rest, 0), b.op("copysign", 0, divisor), rest)


def floor_divide(b: Builder, x: Value, divisor: Value) -> Value:
    """The quotient that agrees with `remainder`. That is not always the floor of `x / divisor`: 1 // 0.1 is 9."""
    if not is_float(x):
        return b.op("floordiv", x, divisor)
    rest, plain = b.op("fmod", x, divisor), b.op("div", x, divisor)
    near = b.op("div", b.op("sub", x, rest), divisor)
    near = b.select(_signs_differ(b, rest, divisor), b.op("sub", near, 1), near)
    whole = b.op("floor", near)
    whole = b.select(b.op("lt", 0.5, b.op("sub", near, whole)), b.op("add", whole, 1), whole)
    whole = b.select(b.op("eq", near, 0), b.op("copysign", 0, plain), whole)
    return b.select(b.op("eq", divisor, 0), plain, whole)


def float_power(b: Builder, x: Value, exponent: Value) -> Value:
    """Small constant powers become at most four roundings, in an order that overflows only if the result does."""
    if not exponent.is_constant or not (-3 <= exponent.constant <= 4 and exponent.constant * 2 % 1 == 0):
        return b.op("power", x, exponent)
    whole, half = divmod(abs(float(exponent.constant)), 1)
    factors = [b.op("abs", x) if half else x] * int(whole)
    if half:  # unlike `sqrt`, `pow` gives +0 for -0 and +inf for -inf
        factors.append(b.select(b.op("eq", x, -math.inf), math.inf, b.op("sqrt", b.op("add", x, 0))))
    if whole + 4 * half > 4:
        return b.op("power", x, exponent)
    step = "mul" if exponent.constant > 0 else "div"
    result = factors.pop(0) if step == "mul" else b.constant(1, dtype_of(x))
    for factor in factors:
        result = b.op(step, result, factor)
    return result


def integer_power(b: Builder, x: Value, exponent: Value, bits: int = 64) -> Value:
    """A wrapping power by repeated squaring, for an exponent that is not negative and has at most `bits` bits."""

    def step(bit: Value, result: Value, square: Value) -> list[Value]:
        is_set = truth(b, b.op("and", b.op("shr", exponent, b.cast(bit, dtype_of(exponent))), 1))
        return [b.select(is_set, b.op("mul", result, square), result), b.op("mul", square, square)]

    state = [b.constant(1, dtype_of(x)), x]
    bits = int(exponent.constant).bit_length() if exponent.is_constant else min(bits, 8 * dtype_of(x).itemsize)
    if bits > 8:
        return b.fold_over(0, bits, state, step)[0]
    for bit in range(bits):
        state = step(b.index(bit), *state)
    return state[0]


def truncated_remainder(b: Builder, x: Value, divisor: Value) -> Value:
    """The remainder that has the dividend's sign, as in C."""
    if is_float(x):
        return b.op("fmod", x, divisor)
    rest = b.op("mod", x, divisor)
    return b.select(_signs_differ(b, rest, x), b.op("sub", rest, divisor), rest)


def _magnitude(b: Builder, x: Value) -> Value:
    """The absolute value as an unsigned integer, which holds even that of the least signed one."""
    return b.cast(absolute(b, x), np.dtype(f"u{dtype_of(x).itemsize}"))


def _euclid(b: Builder, x: Value, y: Value) -> Value:
    loop = b.open_loop(0, MOST_EUCLID_STEPS, b.op("ne", y, 0), [x, y], role="fold")
    (body,) = loop.blocks
    with b.before(body.end):
        rest = b.op("mod", *body.params[1:])
        body.end.set_inputs([b.op("ne", rest, 0), body.params[2], rest])
    return loop.outputs[0]


def greatest_divisor(b: Builder, x: Value, y: Value) -> Value:
    return b.cast(_euclid(b, _magnitude(b, x), _magnitude(b, y)), dtype_of(x))


def least_multiple(b: Builder, x: Value, y: Value) -> Value:
    first, second = _magnitude(b, x), _magnitude(b, y)
    return b.cast(b.op("mul", b.op("floordiv", first, _euclid(b, first, second)), second), dtype_of(x))


def count_bits(b: Builder, x: Value) -> Value:
    """Sum neighbouring bits, then pairs, then nibbles, and then all bytes at once."""
    bits = b.cast(_magnitude(b, x), np.dtype(np.uint64))
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = b.op("add", b.op("and", bits, mask), b.op("and", b.op("shr", bits, width), mask))
    return b.cast(b.op("shr", b.op("mul", bits, 0x0101010101010101), 56), np.dtype(np.uint8))


def log_of_sum(b: Builder, x: Value, y: Value, power: str, unit: float) -> Value:
    """`log(exp(x) + exp(y))` in some base, where `unit` is the logarithm of e."""
    extra = b.op("log1p", b.op(power, b.op("neg", b.op("abs", b.op("sub", x, y)))))
    extra = b.select(b.op("eq", x, y), math.log(2) * unit, b.op("mul", extra, unit))  # equal infinities have no gap
    return b.op("add", b.op("max", x, y), extra)
