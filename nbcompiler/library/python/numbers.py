"""Python's own numbers. Wherever Python would raise, or outgrow 64 bits, a guard leaves the work to Python."""

from __future__ import annotations

import sys

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.numpy import element_math
from nbcompiler.library.tracing.queries import known, machine_value, python_class
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer, Unsupported
from nbcompiler.ops.build.simplify import Operand

EXACT = 2**53
"""Every integer up to this is a float too."""

TESTS = {"lt": ("lt", 1), "le": ("le", 1), "gt": ("lt", -1), "ge": ("le", -1), "eq": ("eq", 1), "ne": ("ne", 1)}
"""Each comparison as a scalar op, and the direction in which that op takes the operands."""


def checked(b: Tracer, name: str, left: Operand, right: Operand) -> Value:
    scale, other = sorted((b.index(left), b.index(right)), key=lambda value: not value.is_constant)
    if (
        name == "mul" and (scale.constant or 0) > 1
    ):  # bounds tell range analysis more, and leave LLVM a cheaper multiply
        reach = 2**63 // int(scale.constant)
        b.guard(b.all(b.op("le", -reach, other), b.op("le", other, (2**63 - 1) // int(scale.constant))))
    else:
        b.guard(b.op("not", b.op(f"index::{name}_overflows", left, right)))
    return b.op(f"index::{name}", left, right)


def _exactly_float(b: Tracer, x: Value) -> Value:
    if x.type == I64 and not (x.is_constant and float(x.constant) == int(x.constant)):
        b.guard(b.op("le", -EXACT, x), b.op("le", x, EXACT))
    return b.cast(x, F64.dtype)


def binary(b: Tracer, name: str, left: Traced, right: Traced) -> Number:
    classes = {python_class(left), python_class(right)}
    x, y = machine_value(b, left), machine_value(b, right)
    if classes == {bool} and name in ("and", "or", "xor"):
        return Number(b.op(name, x, y))
    if name in TESTS:
        test, direction = TESTS[name]
        operands = [_exactly_float(b, v) if float in classes else b.cast(v, I64.dtype) for v in (x, y)]
        return Number(b.op(test, *operands[::direction]))
    if name == "truediv" and float not in classes:
        x, y = _exactly_float(b, x), _exactly_float(b, y)
    if float in classes or name == "truediv" or (name == "pow" and y.is_constant and known(right) < 0):
        return Number(_on_floats(b, name, b.cast(x, F64.dtype), b.cast(y, F64.dtype)))
    return Number(_on_ints(b, name, b.cast(x, I64.dtype), b.cast(y, I64.dtype)))


def _on_floats(b: Tracer, name: str, x: Value, y: Value) -> Value:
    if name in ("truediv", "floordiv", "mod"):
        b.guard(b.op("ne", y, 0))
    match name:
        case "add" | "sub" | "mul":
            return b.op(name, x, y)
        case "truediv":
            return b.op("div", x, y)
        case "floordiv":
            return element_math.floor_divide(b, x, y)
        case "mod":
            return element_math.remainder(b, x, y)
        case "pow":
            return finite_result(b, element_math.float_power(b, x, y), x, y)
    raise Unsupported(f"floats have no operator {name}")


def finite_result(b: Tracer, result: Value, *operands: Value) -> Value:
    """Python raises, or turns to complex numbers, only where finite operands give a result that is not finite."""
    finite = b.all(*(element_math.is_finite(b, operand) for operand in operands))
    b.guard(b.op("or", element_math.is_finite(b, result), b.op("not", finite)))
    return result


def _on_ints(b: Tracer, name: str, x: Value, y: Value) -> Value:
    match name:
        case "add" | "sub" | "mul":
            return checked(b, name, x, y)
        case "and" | "or" | "xor":
            return b.op(name, x, y)
        case "floordiv" | "mod":
            b.guard(b.op("ne", y, 0), b.op("or", b.op("ne", y, -1), b.op("ne", x, -(2**63))))
            return b.op(name, x, y)
        case "rshift":
            b.guard(b.op("le", 0, y))
            return b.op("shr", x, y)
        case "lshift":
            shifted = b.op("shl", x, y)
            b.guard(b.op("le", 0, y), b.op("eq", b.op("shr", shifted, y), x))
            return shifted
        case "pow":
            return _power(b, x, y)
    raise Unsupported(f"ints have no operator {name}")


def _power(b: Tracer, x: Value, y: Value) -> Value:
    if y.is_constant and y.constant <= 4:
        result = b.index(1)
        for _ in range(y.constant):
            result = checked(b, "mul", result, x)
        return result
    # Only 0, 1 and -1 survive an exponent of 63, and to them nothing matters beyond it but its parity.
    small = b.op("min", y, b.op("or", b.op("and", y, 1), 64))
    size = b.op("power", b.op("abs", b.cast(x, F64.dtype)), b.cast(small, F64.dtype))
    b.guard(b.op("le", 0, y), b.op("lt", size, 9e18))
    return element_math.integer_power(b, x, small, bits=7)


def unary(b: Tracer, name: str, operand: Traced) -> Number:
    x = machine_value(b, operand)
    if python_class(operand) is float:
        if name == "invert":
            raise Unsupported("floats have no operator ~")
        return Number(x if name == "pos" else b.op(name, x))
    if name == "invert" and python_class(operand) is bool and sys.version_info >= (3, 12):
        raise Unsupported("Python warns of ~ on a bool")
    x = b.cast(x, I64.dtype)
    match name:
        case "neg":
            return Number(checked(b, "sub", 0, x))
        case "abs":
            return Number(b.op("max", x, checked(b, "sub", 0, x)))
    return Number(x if name == "pos" else b.op("not", x))
