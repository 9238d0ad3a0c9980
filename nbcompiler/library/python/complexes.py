"""Complex scalars, Python's and NumPy's, each held as a pair of floats. For arrays, see `ops/pairs.py`."""

from __future__ import annotations

import sys
from functools import partial, reduce

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.python.numbers import finite_result
from nbcompiler.library.tracing.queries import (
    class_of,
    describe,
    is_array,
    is_complex,
    known,
    machine_value,
    python_class,
    traced_fields,
)
from nbcompiler.library.tracing.tracer import Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.build.complex_math import Parts, is_nonzero, product, scaled_divisor, scaled_quotient
from nbcompiler.ops.pairs import has_parts

WIDE = (bool, int, float, complex, np.int64, np.float64, np.complex128)
HIGHEST_POWER = 99
"""Beyond it, NumPy takes logarithms."""
FOLLOWS_C = sys.version_info >= (3, 14)
"""Whether Python gives a real operand no imaginary zero, and makes an infinity of some products that would be NaN."""


def covers(*operands: Traced) -> bool:
    """Whether an operator is one on complex scalars of full width. NumPy's ufuncs decide the others."""
    if any(map(is_array, operands)) or not any(map(is_complex, operands)):
        return False
    return all(class_of(x) in WIDE for x in operands)


def are_scalars(*operands: Traced) -> bool:
    """Whether NumPy's scalar operators apply, which round otherwise than its ufuncs."""
    return any(map(is_complex, operands)) and all(is_complex(x) or python_class(x) for x in operands)


def narrow_product(b: Tracer, x: Value, y: Value) -> Value:
    return b.complex(*product(b, b.parts(x), b.parts(y)))


def is_numpys(x: Traced) -> bool:
    """Whether `x` is a complex array, or one of NumPy's complex scalars."""
    return has_parts(x.type) if is_array(x) else is_complex(x) and class_of(x) is not complex


def _parts(b: Tracer, x: Traced) -> Parts:
    if is_complex(x):
        real, imaginary = traced_fields(b, x)
        return machine_value(b, real), machine_value(b, imaginary)
    if class_of(x) not in WIDE:
        raise Unsupported(f"a complex number and {describe(x)} have no native form")
    return b.cast(machine_value(b, x), F64.dtype), b.constant(0, F64.dtype)


def _made(cls: type, parts: Parts) -> Lazy:
    return Lazy(cls, tuple(map(Number, parts)))


def _quotient(b: Tracer, cls: type, x: Parts, y: Parts) -> Parts:
    """NumPy multiplies by a reciprocal where Python divides. A division by zero is not finite either."""
    tops, bottom = scaled_quotient(b, x, y)
    first, second = (
        b.op("div", top, bottom) if cls is complex else b.op("mul", top, b.op("div", 1, bottom)) for top in tops
    )
    return finite_result(b, first), finite_result(b, second)


def _with_real_on_right(b: Tracer, name: str, z: Parts, x: Value) -> Parts:
    if name in ("add", "sub"):
        return b.op(name, z[0], x), z[1]
    if name == "truediv":
        b.guard(b.op("ne", x, 0))
    real, imaginary = (b.op(name.removeprefix("true"), part, x) for part in z)
    return real, imaginary


def _with_real_on_left(b: Tracer, name: str, x: Value, z: Parts) -> Parts:
    if name == "sub":
        return b.op("sub", x, z[0]), b.op("neg", z[1])
    if name != "truediv":
        return _with_real_on_right(b, name, z, x)
    is_wide, ratio, bottom = scaled_divisor(b, z)
    scaled = b.op("mul", x, ratio)
    tops = b.select(is_wide, x, scaled), b.op("neg", b.select(is_wide, scaled, x))
    real, imaginary = (finite_result(b, b.op("div", top, bottom)) for top in tops)
    return real, imaginary


def _power(b: Tracer, cls: type, z: Parts, exponent: int) -> Parts:
    """By repeated squaring. NumPy has rules of its own for zero, and starts a square or a cube with no factor of 1."""
    if cls is not complex:
        b.guard(is_nonzero(b, z))
    factors = [_parts(b, 1 + 0j)] if cls is complex or exponent > 3 else []
    for bit in range(exponent.bit_length()):
        z = product(b, z, z) if bit else z
        factors += [z] if exponent >> bit & 1 else []
    real, imaginary = reduce(partial(product, b), factors)
    return finite_result(b, real), finite_result(b, imaginary)


def binary(b: Tracer, name: str, left: Traced, right: Traced) -> Traced:
    # `np.float64` is a Python float too, so a Python complex on its left keeps the operation to itself.
    is_pythons = all(python_class(x) or class_of(x) is complex for x in (left, right))
    cls = complex if is_pythons or (class_of(left), class_of(right)) == (complex, np.float64) else np.complex128
    x, y = _parts(b, left), _parts(b, right)
    follows_c = FOLLOWS_C and cls is complex
    match name:
        case "add" | "sub" | "mul" | "truediv" if follows_c and not is_complex(right):
            return _made(cls, _with_real_on_right(b, name, x, y[0]))
        case "add" | "sub" | "mul" | "truediv" if follows_c and not is_complex(left):
            return _made(cls, _with_real_on_left(b, name, x[0], y))
        case "add" | "sub":
            return _made(cls, (b.op(name, x[0], y[0]), b.op(name, x[1], y[1])))
        case "mul":
            real, imaginary = product(b, x, y)
            if follows_c:
                b.guard(b.op("eq", real, real))
            return _made(cls, (real, imaginary))
        case "eq" | "ne":
            integers = [parts[0] for n, parts in ((left, x), (right, y)) if python_class(n) is int]
            b.guard(*(b.op("lt", b.op("abs", n), 2.0**53) for n in integers))  # Python compares with an int by value
            test = b.op(name, b.complex(*x), b.complex(*y))
            return Number(test) if cls is complex else test
        case "truediv":
            return _made(cls, _quotient(b, cls, x, y))
        case "pow" if type(exponent := known(right)) is int and 2 <= exponent <= HIGHEST_POWER:
            return _made(cls, _power(b, cls, x, exponent))
    raise Unsupported(f"complex numbers have no native {name}")


def unary(b: Tracer, name: str, x: Traced) -> Traced:
    real, imaginary = _parts(b, x)
    if name == "abs":
        size = finite_result(b, b.op("hypot", real, imaginary), real, imaginary)
        return Number(size) if class_of(x) is complex else size
    if name == "invert":
        raise Unsupported("complex numbers have no operator ~")
    return _made(class_of(x), (real, imaginary) if name == "pos" else (b.op("neg", real), b.op("neg", imaginary)))


@decomposition(complex, choices="scalars")
def make_complex(b: Tracer, real: Traced, imag: Traced = 0.0) -> Lazy:
    if is_complex(real) or is_complex(imag):
        raise Unsupported("only real parts are joined natively")
    return _made(complex, (_parts(b, real)[0], _parts(b, imag)[0]))


def _register_part(name: str, place: int) -> None:
    @decomposition(name, on=complex)
    def part(b: Tracer, x: Traced) -> Traced:
        value = b.parts(machine_value(b, x))[place]
        return Number(value) if class_of(x) is complex else value


_register_part("real", 0)
_register_part("imag", 1)


@decomposition("conjugate", on=complex)
def conjugate(b: Tracer, x: Traced) -> Lazy:
    real, imaginary = _parts(b, x)
    return _made(class_of(x), (real, b.op("neg", imaginary)))
