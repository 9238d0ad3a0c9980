"""Transcendental functions with no branches and no calls, so that a loop around them becomes vector instructions.

Each brings its argument into a small interval, evaluates a polynomial there, and mends the special cases with
selects. All are within 4 ulp for every float32 and float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from llvmlite import binding, ir

from nbcompiler.runtime.llvm import DOUBLE, I32, LLVM, Site, defines, first
from nbcompiler.runtime.polynomials import economised

LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")


class Format(NamedTuple):
    number: type[np.floating]
    integer: LLVM
    fraction_bits: int
    bias: int
    largest_angle: float
    """Three parts of pi/2 reduce any angle up to this with no loss."""

    def parts(self, constant: Fraction, count: int) -> list[float]:
        """Floats that sum to a constant, each holding what those before it could not."""
        found: list[float] = []
        for _ in range(count):
            found.append(float(self.number(float(constant - sum(map(Fraction, found))))))
        return found


SINGLE_FORMAT = Format(np.float32, ir.IntType(32), 23, 127, 1e5)
DOUBLE_FORMAT = Format(np.float64, ir.IntType(64), 52, 1023, 1e12)


class Real:
    """An LLVM float with operators."""

    def __init__(self, site: Site, value: LLVM) -> None:
        self.site, self.b, self.value = site, site.b, value
        self.format = DOUBLE_FORMAT if value.type == DOUBLE else SINGLE_FORMAT

    def like(self, other: Real | float | LLVM) -> Real:
        if isinstance(other, Real):
            return other
        return Real(self.site, self.value.type(float(other)) if isinstance(other, int | float) else other)

    def apply(self, instruction: Callable[..., LLVM], *others: Real | float) -> Real:
        return self.like(instruction(self.value, *(self.like(other).value for other in others)))

    def builtin(self, name: str, *others: Real | float) -> Real:
        return self.apply(lambda *operands: self.site.builtin(name, *operands), *others)

    def __add__(self, other: Real | float) -> Real:
        return self.apply(self.b.fadd, other)

    def __sub__(self, other: Real | float) -> Real:
        return self.apply(self.b.fsub, other)

    def __mul__(self, other: Real | float) -> Real:
        return self.apply(self.b.fmul, other)

    def __truediv__(self, other: Real | float) -> Real:
        return self.apply(self.b.fdiv, other)

    def __lt__(self, other: Real | float) -> LLVM:
        return self.b.fcmp_ordered("<", self.value, self.like(other).value)

    def __gt__(self, other: Real | float) -> LLVM:
        return self.like(other) < self

    def times_plus(self, factor: Real | float, term: Real | float) -> Real:
        """With one rounding."""
        return self.builtin("fma", factor, term)

    def unless(self, test: LLVM, other: Real | float) -> Real:
        return self.like(self.b.select(test, self.like(other).value, self.value))

    def series(self, term: Callable[[int], Fraction], counts: tuple[int, int], low: float, high: float) -> Real:
        """A power series in this value, with as many terms as float32 and float64 need."""
        *rest, last = economised(term, counts[self.format is DOUBLE_FORMAT], low, high)
        total = self.like(last)
        for coefficient in reversed(rest):
            total = total.times_plus(self, coefficient)
        return total

    @property
    def bits(self) -> LLVM:
        return self.b.bitcast(self.value, self.format.integer)

    def from_bits(self, bits: LLVM) -> Real:
        return self.like(self.b.bitcast(bits, self.value.type))

    def nearest_multiple(self, unit: Fraction, parts: int) -> tuple[LLVM, Real]:
        """How many units are nearest, in the low bits of an integer, and what is left over."""
        shifter = 1.5 * 2.0**self.format.fraction_bits  # adding this leaves no bits for a fraction
        shifted = self.times_plus(float(1 / unit), shifter)
        count, rest = shifted - shifter, self
        for part in self.format.parts(unit, parts):
            rest = count.times_plus(-part, rest)
        return shifted.bits, rest

    def power_of_two(self, count: LLVM) -> Real:
        integer = self.format.integer
        return self.from_bits(
            self.b.shl(self.b.add(count, integer(self.format.bias)), integer(self.format.fraction_bits))
        )


def _exp_term(power: int) -> Fraction:
    return Fraction(1, math.factorial(power + 2))


def _log_term(power: int) -> Fraction:
    return Fraction(2, 2 * power + 3)


def _sin_term(power: int) -> Fraction:
    return Fraction((-1) ** (power + 1), math.factorial(2 * power + 3))


def _cos_term(power: int) -> Fraction:
    return Fraction((-1) ** power, math.factorial(2 * power + 4))


def _arcsin_term(power: int) -> Fraction:
    return Fraction(math.comb(2 * power + 2, power + 1), 4 ** (power + 1) * (2 * power + 3))


def _exp_parts(x: Real) -> tuple[LLVM, Real]:
    """`k` and `q` such that exp(x) is 2**k * (1 + q)."""
    count, r = x.nearest_multiple(LN2, parts=2)
    return count, (r * r).times_plus(r.series(_exp_term, (5, 10), -0.347, 0.347), r)


def exp(x: Real) -> Real:
    reach = (x.format.bias + x.format.fraction_bits + 3) * math.log(2)  # beyond it lie only 0 and infinity
    x = x.unless(x > reach, reach)
    count, q = _exp_parts(x.unless(x < -reach, -reach))
    half = x.b.lshr(count, x.format.integer(1))  # two steps, since 2**k itself may not be a normal float
    scale = x.power_of_two(half)
    return q.times_plus(scale, scale) * x.power_of_two(x.b.sub(count, half))


def tanh(x: Real) -> Real:
    size = x.builtin("fabs")
    count, q = _exp_parts(size.unless(size > 20, 20) * 2)
    scale = x.power_of_two(count)
    grown = q.times_plus(scale, scale - 1)  # exp(2x) - 1, with no cancellation near 0
    return (grown / (grown + 2)).builtin("copysign", x)


def log(x: Real) -> Real:
    b, (number, integer, fraction_bits, bias, _) = x.b, x.format
    is_tiny = x < float(np.finfo(number).tiny)
    normal = x.unless(is_tiny, x * 2.0**fraction_bits)
    # Split it as 2**k * m, with m between the square roots of a half and of two.
    lowest = x.like(math.sqrt(0.5)).bits
    biased = b.add(normal.bits, b.sub(x.like(1).bits, lowest))
    f = x.from_bits(b.add(b.and_(biased, integer(2**fraction_bits - 1)), lowest)) - 1
    k = x.like(b.sitofp(b.trunc(b.lshr(biased, integer(fraction_bits)), I32), x.value.type))
    k -= x.like(bias).unless(is_tiny, bias + fraction_bits)

    s, half_square = f / (f + 2), f * f * 0.5
    tail = (s * s).times_plus((s * s).series(_log_term, (3, 7), 0, 0.03), half_square)
    high, low = x.format.parts(LN2, 2)
    result = k.times_plus(high, f - (half_square - s.times_plus(tail, k * low)))
    special = x.unless(x < 0, math.nan).unless(b.fcmp_ordered("==", x.value, x.like(0).value), -math.inf)
    return special.unless(b.and_(x > 0, x < math.inf), result)


def _sine(x: Real, name: str, quarter_turns: int) -> Real:
    b, integer = x.b, x.format.integer
    count, r = x.builtin("fabs").nearest_multiple(HALF_PI, parts=3)
    count, z = b.add(count, integer(quarter_turns)), r * r
    sine = (r * z).times_plus(z.series(_sin_term, (3, 6), 0, 0.64), r)
    cosine = z.times_plus(z.times_plus(z.series(_cos_term, (3, 6), 0, 0.64), -0.5), 1)
    sign = b.shl(b.lshr(count, integer(1)), integer(integer.width - 1))
    if name == "sin":
        sign = b.xor(sign, b.and_(x.bits, x.like(-0.0).bits))
    near = x.from_bits(b.xor(sine.unless(b.trunc(count, ir.IntType(1)), cosine).bits, sign))
    return _unless_huge(x, near, name)


def sin(x: Real) -> Real:
    return _sine(x, "sin", 0)


def cos(x: Real) -> Real:
    return _sine(x, "cos", 1)


def _arcsin_parts(x: Real) -> tuple[LLVM, Real]:
    """Whether |x| is above a half; and the arcsine of |x| if not, or else of sqrt((1 - |x|) / 2)."""
    size = x.builtin("fabs")
    is_large = size > 0.5
    z = (x * x).unless(is_large, size.times_plus(-0.5, 0.5))
    s = size.unless(is_large, z.builtin("sqrt"))
    return is_large, (s * z).times_plus(z.series(_arcsin_term, (5, 13), 0, 0.25), s)


def arcsin(x: Real) -> Real:
    (is_large, angle), (high, low) = _arcsin_parts(x), x.format.parts(HALF_PI, 2)
    return angle.unless(is_large, angle.times_plus(-2, low) + high).builtin("copysign", x)


def arccos(x: Real) -> Real:
    (is_large, angle), (high, low) = _arcsin_parts(x), x.format.parts(HALF_PI, 2)
    large = (angle * 2).unless(x < 0, angle.times_plus(-2, 2 * low) + 2 * high)
    return (angle.builtin("copysign", x).times_plus(-1, low) + high).unless(is_large, large)


# A huge angle needs the C library, and a branch to it would stop the loop from being vectorised. So the branch is in a
# function that LLVM is told has vector twins. A twin goes lane by lane only if some lane needs it.
LANES = (2, 4, 8, 16)
SCALAR_MENDER = """
declare {T} @{c_name}({T})
declare {T} @llvm.fabs.{t}({T})
define weak_odr {T} @{name}({T} %x, {T} %near) noinline nounwind willreturn memory(none)
    "vector-function-abi-variant"="{twins}" {{
  %size = call {T} @llvm.fabs.{t}({T} %x)
  %huge = fcmp ogt {T} %size, {limit}
  br i1 %huge, label %slow, label %fast
fast:
  ret {T} %near
slow:
  %exact = call {T} @{c_name}({T} %x)
  ret {T} %exact
}}
"""
VECTOR_MENDER = """
declare {V} @llvm.fabs.v{n}{t}({V})
define weak_odr {V} @{name}_{n}({V} %x, {V} %near) nounwind willreturn memory(none) {{
start:
  %size = call {V} @llvm.fabs.v{n}{t}({V} %x)
  %huge = fcmp ogt {V} %size, splat ({T} {limit})
  %mask = bitcast <{n} x i1> %huge to i{n}
  %any = icmp ne i{n} %mask, 0
  br i1 %any, label %lane, label %done, !prof !{{!"branch_weights", i32 1, i32 1000}}
lane:
  %i = phi i32 [0, %start], [%next, %lane]
  %partly = phi {V} [%near, %start], [%mended, %lane]
  %x_i = extractelement {V} %x, i32 %i
  %near_i = extractelement {V} %near, i32 %i
  %result_i = call {T} @{name}({T} %x_i, {T} %near_i)
  %mended = insertelement {V} %partly, {T} %result_i, i32 %i
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, {n}
  br i1 %more, label %lane, label %done, !llvm.loop !0
done:
  %result = phi {V} [%near, %start], [%mended, %lane]
  ret {V} %result
}}
"""
NOT_UNROLLED = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}'


def _unless_huge(x: Real, near: Real, function: str) -> Real:
    type_ = x.value.type
    c_name = function if type_ == DOUBLE else f"{function}f"
    name = f"nbcompiler_mend_{c_name}"
    if name not in x.b.module.globals:
        twins = ",".join(f"_ZGV_LLVM_N{n}vv_{name}({name}_{n})" for n in LANES)
        fields = {"T": type_, "t": type_.intrinsic_name, "name": name, "limit": f"{x.format.largest_angle:e}"}
        parts = [VECTOR_MENDER.format(n=n, V=f"<{n} x {type_}>", **fields) for n in LANES]
        module = binding.parse_assembly(
            SCALAR_MENDER.format(c_name=c_name, twins=twins, **fields) + "".join(parts) + NOT_UNROLLED
        )
        library = x.site.context.active_code_library
        module.triple, module.data_layout = x.b.module.triple, x.b.module.data_layout
        library.add_llvm_module(module)
    return x.like(x.site.call(name, type_, x.value, near.value, pure=True))


def _register(function: Callable[[Real], Real]) -> None:
    defines(first, f"vector_{function.__name__}")(lambda site, x: function(Real(site, x)).value)


for _function in (exp, log, tanh, sin, cos, arcsin, arccos):
    _register(_function)
