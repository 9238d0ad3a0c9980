"""The scalar table in the `arith` and `math` dialects.

MLIR leaves division by zero, long shifts and casts out of range undefined. NumPy does not, so each of those is given
operands that are safe, and a `select` puts NumPy's answer in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nbcompiler.backends.mlir.syntax import DType, element_type, listed, number_attribute, types_of
from nbcompiler.backends.mlir.writer import ModuleWriter, refusal
from nbcompiler.ir.types import B8


@dataclass(frozen=True)
class Number:
    """A scalar of the module. Its dtype remembers the sign that its MLIR type lacks."""

    name: str
    dtype: DType

    @property
    def type(self) -> str:
        return element_type(self.dtype)

    @property
    def bits(self) -> int:
        return int(self.type[1:])

    def __str__(self) -> str:
        return self.name


Operand = Number | int | float
"""A plain number stands for a constant of the first operand's type."""

MATH = {
    **{name: name for name in ("sqrt", "cbrt", "floor", "ceil", "trunc")},
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "rint": "roundeven",
    "power": "powf",
}
"""The ops of the `math` dialect, by NumPy's names for them."""

INSTRUCTIONS: dict[str, dict[str, str]] = {
    "add": {"f": "arith.addf", "iu": "arith.addi", "b": "arith.ori"},
    "sub": {"f": "arith.subf", "iu": "arith.subi"},
    "mul": {"f": "arith.mulf", "iu": "arith.muli", "b": "arith.andi"},
    "div": {"f": "arith.divf"},
    "fma": {"f": "math.fma"},
    "fmod": {"f": "arith.remf"},
    "neg": {"f": "arith.negf"},
    "abs": {"f": "math.absf"},
    "and": {"biu": "arith.andi"},
    "or": {"biu": "arith.ori"},
    "xor": {"biu": "arith.xori"},
    "min": {"i": "arith.minsi", "bu": "arith.minui"},
    "max": {"i": "arith.maxsi", "bu": "arith.maxui"},
    **{name: {"f": f"math.{op}"} for name, op in MATH.items()},
}
"""The rows that are one MLIR op, for each group of dtype kinds."""

COMPARISONS: dict[str, dict[str, str]] = {
    "lt": {"f": "arith.cmpf olt,", "i": "arith.cmpi slt,", "bu": "arith.cmpi ult,"},
    "le": {"f": "arith.cmpf ole,", "i": "arith.cmpi sle,", "bu": "arith.cmpi ule,"},
    "eq": {"f": "arith.cmpf oeq,", "biu": "arith.cmpi eq,"},
    "ne": {"f": "arith.cmpf une,", "biu": "arith.cmpi ne,"},
    "within": {"iu": "arith.cmpi ult,"},  # read without its sign, a negative index is huge
}

C_FUNCTIONS = ("hypot", "nextafter", "lgamma", "erfc", "copysign")
"""The module calls the C library for these: the `math` dialect lacks them, or `--convert-math-to-libm` does."""


class ScalarWriter(ModuleWriter):
    def number(self, value: float | np.generic, dtype: DType) -> Number:
        return Number(self.constant(number_attribute(dtype.type(value))), dtype)

    def instruction(self, op: str, *operands: Number, dtype: DType | None = None, hint: str = "") -> Number:
        text = f"{op} {listed(operands)} : {operands[-1].type}"
        return Number(self.pure(text, hint), operands[-1].dtype if dtype is None else dtype)

    def apply(self, name: str, *given: Operand, hint: str = "") -> Number:
        """A row of the scalar table, by its name without the family."""
        dtype = next(operand.dtype for operand in given if isinstance(operand, Number))
        operands = [x if isinstance(x, Number) else self.number(x, dtype) for x in given]
        for table, result in ((INSTRUCTIONS, dtype), (COMPARISONS, B8.dtype)):
            for kinds, op in table.get(name, {}).items():
                if dtype.kind in kinds:
                    return self.instruction(op, *operands, dtype=result, hint=hint)
        if name not in EXPANSIONS:
            raise refusal(f"MLIR has no form of {name} on {dtype}", self.source)
        return EXPANSIONS[name](self, *operands)

    def select(self, test: Number, yes: Number, no: Operand) -> Number:
        return self.instruction("arith.select", test, yes, no if isinstance(no, Number) else self.number(no, yes.dtype))

    def convert(self, op: str, x: Number, dtype: DType) -> Number:
        return Number(self.pure(f"arith.{op} {x} : {x.type} to {element_type(dtype)}"), dtype)

    def cast(self, x: Number, dtype: DType) -> Number:
        """What `astype` does."""
        if x.type == element_type(dtype):
            return Number(x.name, dtype)
        if dtype.kind == "b":
            return self.apply("ne", x, 0)
        is_wider, sign = 8 * dtype.itemsize > x.bits, "s" if x.dtype.kind == "i" else "u"
        if x.dtype.kind == dtype.kind == "f":
            return self.convert("extf" if is_wider else "truncf", x, dtype)
        if x.dtype.kind == "f":
            return _whole(self, x, dtype)
        resize = f"ext{sign}i" if is_wider else "trunci"
        return self.convert(f"{sign}itofp" if dtype.kind == "f" else resize, x, dtype)


def _whole(w: ScalarWriter, x: Number, dtype: DType) -> Number:
    """A float as an integer. One that is out of range gives what it does in NumPy on x86-64."""
    via = np.dtype("i4" if dtype.itemsize < 4 or dtype == np.int32 else "i8")
    least = -(1 << (8 * via.itemsize - 1))

    def truncated(value: Number) -> Number:
        return w.select(w.apply("lt", w.apply("abs", value), -least), w.convert("fptosi", value, via), least)

    if dtype != np.uint64:
        return w.cast(truncated(x), dtype)
    upper_half = w.apply("xor", truncated(w.apply("sub", x, -least)), least)
    return w.cast(w.select(w.apply("le", -least, x), upper_half, truncated(x)), dtype)


def _divide(w: ScalarWriter, x: Number, y: Number) -> tuple[Number, Number]:
    """Floor division and its remainder. Both are 0 for a divisor of 0, and the least integer over -1 wraps."""
    by_zero, zero, one = w.apply("eq", y, 0), w.number(0, x.dtype), w.number(1, x.dtype)
    if x.dtype.kind == "u":
        safe = w.select(by_zero, one, y)
        return w.select(by_zero, zero, w.instruction("arith.divui", x, safe)), w.instruction("arith.remui", x, safe)
    by_minus_one = w.apply("eq", y, -1)
    safe = w.select(w.apply("or", by_zero, by_minus_one), one, y)
    quotient = w.instruction("arith.floordivsi", x, safe)
    rest = w.apply("sub", x, w.apply("mul", quotient, safe))
    return w.select(by_zero, zero, w.select(by_minus_one, w.apply("neg", x), quotient)), rest


def _shift(op: str, w: ScalarWriter, x: Number, count: Number) -> Number:
    """A count past the width shifts every bit out."""
    is_short = w.apply("within", count, x.bits)
    if op == "shr" and x.dtype.kind == "i":
        return w.instruction("arith.shrsi", x, w.select(is_short, count, x.bits - 1))
    return w.select(is_short, w.instruction("arith.shli" if op == "shl" else "arith.shrui", x, count), 0)


def _overflows(op: str, w: ScalarWriter, x: Number, y: Number) -> Number:
    wide_x, wide_y, wrapped = (w.pure(f"arith.extsi {v} : i64 to i128") for v in (x, y, w.apply(op, x, y)))
    exact = w.pure(f"arith.{op}i {wide_x}, {wide_y} : i128")
    return Number(w.pure(f"arith.cmpi ne, {exact}, {wrapped} : i128", "overflows"), B8.dtype)


def _wrap(w: ScalarWriter, index: Number, size: Number) -> Number:
    lowered = w.select(w.apply("lt", index, size), index, w.apply("sub", index, size))
    return w.select(w.apply("lt", index, 0), w.apply("add", index, size), lowered)


def _keeping_nan(w: ScalarWriter, wins: Number, x: Number, y: Number) -> Number:
    """`arith.minimumf` would order the two zeros, which NumPy does not."""
    return w.select(w.apply("or", wins, w.apply("ne", x, x)), x, y)


def _call_c(name: str, w: ScalarWriter, *operands: Number) -> Number:
    first = operands[0]
    function, type_ = f"@{name}f" if first.bits == 32 else f"@{name}", f"({types_of(operands)}) -> {first.type}"
    w.declare(f"func.func private {function}{type_}")
    return Number(w.pure(f"func.call {function}({listed(operands)}) : {type_}"), first.dtype)


EXPANSIONS: dict[str, Callable[..., Number]] = {
    "neg": lambda w, x: w.apply("sub", 0, x),
    "abs": lambda w, x: w.apply("max", x, w.apply("neg", x)),
    "not": lambda w, x: w.apply("xor", x, w.number(~x.dtype.type(0), x.dtype)),
    "min": lambda w, x, y: _keeping_nan(w, w.apply("lt", x, y), x, y),
    "max": lambda w, x, y: _keeping_nan(w, w.apply("lt", y, x), x, y),
    "floordiv": lambda w, x, y: _divide(w, x, y)[0],
    "mod": lambda w, x, y: _divide(w, x, y)[1],
    "wrap": _wrap,
    **{op: partial(_shift, op) for op in ("shl", "shr")},
    **{f"{op}_overflows": partial(_overflows, op) for op in ("add", "sub", "mul")},
    **{name: partial(_call_c, name) for name in C_FUNCTIONS},
}
"""The rows that take several ops, on the dtypes for which `INSTRUCTIONS` has none."""
