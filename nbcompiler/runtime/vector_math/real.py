"""The kit in which the vector forms are written: arithmetic on a `Real` writes LLVM instructions."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from nbcompiler.runtime.intrinsics.kit import DOUBLE, I32, I64, LLVM, Site
from nbcompiler.runtime.intrinsics.scalars import C_FUNCTIONS, from_c, register_function
from nbcompiler.runtime.vector_math.polynomials import Curve, interpolating


class Format(NamedTuple):
    number: type[np.floating]
    integer: LLVM
    fraction_bits: int
    bias: int
    largest_angle: float
    """Three parts of pi/2 reduce any angle up to this with no loss."""

    @property
    def reach(self) -> int:
        """A power of two beyond this, either way, can only be 0 or infinity."""
        return self.bias + self.fraction_bits + 3

    def parts(self, constant: Fraction, count: int) -> list[float]:
        """Floats that sum to a constant, each holding what those before it could not."""
        found: list[float] = []
        for _ in range(count):
            found.append(float(self.number(float(constant - sum(map(Fraction, found))))))
        return found


SINGLE_FORMAT = Format(np.float32, I32, 23, 127, 1e5)
DOUBLE_FORMAT = Format(np.float64, I64, 52, 1023, 1e12)


class Real:
    """An LLVM float with operators. Every comparison is false for NaN."""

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

    def __rsub__(self, other: float) -> Real:
        return self.like(other) - self

    def __mul__(self, other: Real | float) -> Real:
        return self.apply(self.b.fmul, other)

    def __truediv__(self, other: Real | float) -> Real:
        return self.apply(self.b.fdiv, other)

    def __rtruediv__(self, other: float) -> Real:
        return self.like(other) / self

    def __neg__(self) -> Real:
        return self.apply(self.b.fneg)

    def __abs__(self) -> Real:
        return self.builtin("fabs")

    def __lt__(self, other: Real | float) -> LLVM:
        return self.b.fcmp_ordered("<", self.value, self.like(other).value)

    def __gt__(self, other: Real | float) -> LLVM:
        return self.like(other) < self

    def equals(self, other: Real | float) -> LLVM:
        return self.b.fcmp_ordered("==", self.value, self.like(other).value)

    def unless(self, test: LLVM, other: Real | float) -> Real:
        return self.like(self.b.select(test, self.like(other).value, self.value))

    def at_most(self, limit: Real | float) -> Real:
        """NaN stays NaN, here and in `at_least`."""
        return self.unless(self > limit, limit)

    def at_least(self, limit: Real | float) -> Real:
        return self.unless(self < limit, limit)

    def with_sign_of(self, other: Real) -> Real:
        return self.builtin("copysign", other)

    def times_plus(self, factor: Real | float, term: Real | float) -> Real:
        """With one rounding."""
        return self.builtin("fma", factor, term)

    def times_exactly(self, factor: Real | float) -> tuple[Real, Real]:
        """The rounded product, and what the rounding lost."""
        product = self * factor
        return product, self.times_plus(factor, -product)

    def times_plus_exactly(self, factor: Real | float, term: Real | float) -> tuple[Real, Real]:
        """The rounded result, and what the rounding lost. The term must be 0, or at least twice the product."""
        total = self.times_plus(factor, term)
        return total, self.times_plus(factor, self.like(term) - total)

    def polynomial(self, curve: Curve, counts: tuple[int, int], low: float, high: float) -> Real:
        """Follow a curve on [low, high], with as many coefficients as float32 and float64 need."""
        constant, *rest = interpolating(curve, counts[self.format is DOUBLE_FORMAT], low, high)
        return self._in_pairs([*map(self.like, rest)]).times_plus(self, constant)

    def _in_pairs(self, terms: list[Real]) -> Real:
        """Estrin's scheme. With Horner's rule each step would wait for the one before, and the processor would idle."""
        if len(terms) <= 3:
            return reduce(lambda total, term: total.times_plus(self, term), terms[::-1])
        pairs = [odd.times_plus(self, even) for even, odd in zip(terms[::2], terms[1::2])]
        return (self * self)._in_pairs(pairs + terms[2 * len(pairs) :])

    @property
    def bits(self) -> LLVM:
        return self.b.bitcast(self.value, self.format.integer)

    def from_bits(self, bits: LLVM) -> Real:
        return self.like(self.b.bitcast(bits, self.value.type))

    @property
    def is_signed(self) -> LLVM:
        """True for -0 too."""
        return self.b.icmp_signed("<", self.bits, self.format.integer(0))

    @property
    def is_positive_and_finite(self) -> LLVM:
        """In one comparison: the bits of these floats are one stretch of the integers."""
        below, end = (self.b.sub(x.bits, self.format.integer(1)) for x in (self, self.like(math.inf)))
        return self.b.icmp_unsigned("<", below, end)

    def nearest_multiple(self, unit: Fraction, parts: int) -> tuple[LLVM, Real]:
        """How many units are nearest, in the low bits of an integer, and what is left over."""
        shifter = 1.5 * 2.0**self.format.fraction_bits  # adding this leaves no bits for a fraction
        shifted = self.times_plus(float(1 / unit), shifter)
        count, rest = shifted - shifter, self
        for part in self.format.parts(unit, parts):
            rest = count.times_plus(-part, rest)
        return shifted.bits, rest

    def power_of_two(self, count: LLVM, more: int = 0) -> Real:
        """2**(count + more), which must be a normal float."""
        integer = self.format.integer
        biased = self.b.add(count, integer(self.format.bias + more))
        return self.from_bits(self.b.shl(biased, integer(self.format.fraction_bits)))

    def scaled(self, count: LLVM, unit: Real | float = 1) -> Real:
        """This times `unit` * 2**count, in two steps, since the power itself may not be a normal float."""
        half = self.b.lshr(count, self.format.integer(1))
        return self * self.power_of_two(half) * (self.power_of_two(self.b.sub(count, half)) * unit)

    @property
    def nearest_exponent(self) -> LLVM:
        """The integer `k` that puts this positive normal float, over 2**k, between the roots of a half and of two."""
        above_lowest = self.b.sub(self.bits, self.like(math.sqrt(0.5)).bits)
        return self.b.ashr(above_lowest, self.format.integer(self.format.fraction_bits))

    def from_integer(self, count: LLVM) -> Real:
        return self.like(self.b.sitofp(self.b.trunc(count, I32), self.value.type))  # AVX2 cannot convert 64 bits

    def split(self) -> tuple[Real, Real]:
        """`k` and `m` such that this positive float is 2**k * m, with m between the roots of a half and of two."""
        shift = self.format.fraction_bits
        is_subnormal = self < 2.0 ** (1 - self.format.bias)
        normal = self.unless(is_subnormal, self * 2.0**shift)
        count = normal.nearest_exponent
        k, m = self.from_integer(count), self.b.sub(normal.bits, self.b.shl(count, self.format.integer(shift)))
        return k.unless(is_subnormal, k - shift), self.from_bits(m)


Form = TypeVar("Form", bound=Callable[..., Real])


def vector_form(form: Form) -> Form:
    """Let generated source call a function, with `vector_` before its name.

    The forms need a multiply and an add that round once. With no instruction for that, each step would be a call of
    the C library's `fma`, so one call of the library's own function is far quicker.
    """

    def write(site: Site, *operands: LLVM) -> LLVM:
        if not site.has("fma"):
            c_name, _ = C_FUNCTIONS[form.__name__]
            return from_c(c_name)(site, *operands)
        return form(*(Real(site, operand) for operand in operands)).value

    register_function(f"vector_{form.__name__}", form.__code__.co_argcount, write)
    return form
