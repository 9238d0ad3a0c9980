"""Complex scalars, Python's and NumPy's `complex128`, each held as a pair of floats. Complex arrays are NumPy's job."""

from __future__ import annotations

import sys

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.numbers import finite_result
from nbcompiler.library.registry import implements, on_box
from nbcompiler.library.traced import (
    Lazy,
    Number,
    Traced,
    Tracer,
    Unsupported,
    class_of,
    describe,
    is_array,
    is_complex,
    known,
    machine_value,
    python_class,
)

Parts = tuple[Value, Value]


def _parts(b: Tracer, x: Traced) -> Parts:
    if is_complex(x):
        real, imaginary = x.fields if isinstance(x, Lazy) else (float(x.real), float(x.imag))
        return machine_value(b, real), machine_value(b, imaginary)
    # From 3.14 Python no longer gives a real operand an imaginary zero. A float32 would make the result a complex64.
    if is_array(x) or sys.version_info >= (3, 14) or class_of(x) not in (bool, int, float, np.int64, np.float64):
        raise Unsupported(f"a complex number and {describe(x)} have no native form")
    return b.cast(machine_value(b, x), F64.dtype), b.constant(0, F64.dtype)


def _made(cls: type, parts: Parts) -> Lazy:
    return Lazy(cls, tuple(map(Number, parts)))


def _product(b: Tracer, x: Parts, y: Parts) -> Parts:
    (a, c), (d, e) = x, y
    return b.op("sub", b.op("mul", a, d), b.op("mul", c, e)), b.op("add", b.op("mul", a, e), b.op("mul", c, d))


def _quotient(b: Tracer, cls: type, x: Parts, y: Parts) -> Parts:
    """Smith's method, scaled by the divisor's larger part. NumPy multiplies by a reciprocal where Python divides."""
    is_wide = b.op("le", b.op("abs", y[1]), b.op("abs", y[0]))
    large, small = b.select(is_wide, *y), b.select(is_wide, *y[::-1])
    b.guard(b.op("lt", 0, b.op("abs", large)))
    ratio = b.op("div", small, large)
    scale = b.op("add", large, b.op("mul", small, ratio))
    real, imaginary = (b.op("mul", part, ratio) for part in x)
    tops = (
        b.select(is_wide, b.op("add", x[0], imaginary), b.op("add", real, x[1])),
        b.select(is_wide, b.op("sub", x[1], real), b.op("sub", imaginary, x[0])),
    )
    first, second = (
        b.op("div", top, scale) if cls is complex else b.op("mul", top, b.op("div", 1, scale)) for top in tops
    )
    return finite_result(b, first), finite_result(b, second)


def binary(b: Tracer, name: str, left: Traced, right: Traced) -> Traced:
    # `np.float64` is a Python float too, so a Python complex on its left keeps the operation to itself.
    is_pythons = all(python_class(x) or class_of(x) is complex for x in (left, right))
    cls = complex if is_pythons or (class_of(left), class_of(right)) == (complex, np.float64) else np.complex128
    x, y = _parts(b, left), _parts(b, right)
    match name:
        case "add" | "sub":
            return _made(cls, (b.op(name, x[0], y[0]), b.op(name, x[1], y[1])))
        case "mul":
            return _made(cls, _product(b, x, y))
        case "truediv":
            return _made(cls, _quotient(b, cls, x, y))
        case "pow" if type(known(right)) is int and known(right) == 2:
            square = _product(b, x, x)
            if cls is complex:
                square = _product(b, _parts(b, 1 + 0j), square)
            else:
                b.guard(b.op("or", b.op("ne", x[0], 0), b.op("ne", x[1], 0)))  # NumPy has a rule of its own for zero
            return _made(cls, (finite_result(b, square[0]), finite_result(b, square[1])))
    raise Unsupported(f"complex numbers have no native {name}")


def unary(b: Tracer, name: str, x: Traced) -> Traced:
    real, imaginary = _parts(b, x)
    if name == "abs":
        size = finite_result(b, b.op("hypot", real, imaginary), real, imaginary)
        return Number(size) if class_of(x) is complex else size
    if name == "invert":
        raise Unsupported("complex numbers have no operator ~")
    return _made(class_of(x), (real, imaginary) if name == "pos" else (b.op("neg", real), b.op("neg", imaginary)))


@implements(complex, choices="scalars")
def make_complex(b: Tracer, real: Traced, imag: Traced = 0.0) -> Lazy:
    if is_complex(real) or is_complex(imag):
        raise Unsupported("only real parts are joined natively")
    return _made(complex, (_parts(b, real)[0], _parts(b, imag)[0]))


def _register_part(name: str, place: int) -> None:
    @on_box(complex, name)
    def part(b: Tracer, x: Traced) -> Traced:
        value = _parts(b, x)[place]
        return Number(value) if class_of(x) is complex else value


_register_part("real", 0)
_register_part("imag", 1)


@on_box(complex, "conjugate")
def conjugate(b: Tracer, x: Traced) -> Lazy:
    real, imaginary = _parts(b, x)
    return _made(class_of(x), (real, b.op("neg", imaginary)))
