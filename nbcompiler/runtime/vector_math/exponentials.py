"""Exponentials, and the hyperbolic functions that are made of them."""

import math
from decimal import Decimal
from fractions import Fraction

from nbcompiler.runtime.intrinsics.kit import LLVM
from nbcompiler.runtime.vector_math.polynomials import LN2, decimal, power_series
from nbcompiler.runtime.vector_math.real import Real, vector_form


@power_series
def _exp_tail(power: int) -> Fraction:
    """(exp(r) - 1 - r) / r**2"""
    return Fraction(1, math.factorial(power + 2))


def _exp2_tail(r: Decimal) -> Decimal:
    """(2**r - 1 - r * log(2)) / r**2"""
    return decimal(LN2) ** 2 * _exp_tail(r * decimal(LN2))


def exp_parts(x: Real, low: Real | None = None) -> tuple[LLVM, Real]:
    """`k` and `q` such that exp(x + low) is 2**k * (1 + q)."""
    count, r = x.nearest_multiple(LN2, parts=2)
    r = r if low is None else r + low
    return count, (r * r).times_plus(r.polynomial(_exp_tail, (5, 10), -0.347, 0.347), r)


@vector_form
def exp(x: Real) -> Real:
    reach = x.format.reach * math.log(2)
    count, q = exp_parts(x.at_most(reach).at_least(-reach))
    return (q + 1).scaled(count)


def exp2_parts(x: Real, low: Real) -> tuple[LLVM, Real]:
    """`k` and `m` such that 2**(x + low) is 2**k * m. Before its last rounding, `m` errs by well under half an ulp."""
    count, r = x.at_most(x.format.reach).at_least(-x.format.reach).nearest_multiple(Fraction(1), parts=1)
    (slope, slope_low), whole_rest = x.format.parts(LN2, 2), r + low
    line, lost = r.times_plus_exactly(slope, 1)
    bend = whole_rest.times_plus(whole_rest.polynomial(_exp2_tail, (6, 11), -0.5, 0.5), slope_low)
    return count, line + whole_rest.times_plus(bend, low.times_plus(slope, lost))


@vector_form
def exp2(x: Real) -> Real:
    count, m = exp2_parts(x, x.like(-0.0))  # LLVM drops an addition of -0, though not of +0
    return m.scaled(count)


def _quarter_of_exp(x: Real, less: float) -> Real:
    """(exp(x) - less) / 4, with no cancellation near 0. It stays finite, even where `sinh` and `cosh` overflow."""
    count, q = exp_parts(x.at_most((x.format.bias + 2.25) * math.log(2)))
    scale = x.power_of_two(count, -2)
    return q.times_plus(scale, scale - less / 4)


def _is_negligible(x: Real) -> LLVM:
    """Whether a function that starts as `x` does is still `x`. A quarter of it might lose bits."""
    return abs(x) < 2.0 ** -(x.format.fraction_bits + 2)


@vector_form
def expm1(x: Real) -> Real:
    return (_quarter_of_exp(x.at_least(-40), less=1) * 4).unless(_is_negligible(x), x)


@vector_form
def sinh(x: Real) -> Real:
    """With g = exp(x) - 1, this is (g + g / (g + 1)) / 2."""
    grown = _quarter_of_exp(abs(x), less=1)
    return grown.times_plus(2, grown / (grown + 0.25) * 0.5).with_sign_of(x).unless(_is_negligible(x), x)


@vector_form
def cosh(x: Real) -> Real:
    quarter = _quarter_of_exp(abs(x), less=0)
    return quarter.times_plus(2, 0.125 / quarter)


@vector_form
def tanh(x: Real) -> Real:
    count, q = exp_parts(abs(x).at_most(20) * 2)
    scale = x.power_of_two(count)
    grown = q.times_plus(scale, scale - 1)  # exp(2x) - 1, with no cancellation near 0
    return (grown / (grown + 2)).with_sign_of(x)
