"""Logarithms, and the inverse hyperbolic functions that are made of them.

An argument is split as 2**k * (1 + f). With s = f / (f + 2), log(1 + f) is 2s + 2s**3/3 + 2s**5/5 and so on.
"""

import math
from fractions import Fraction

from nbcompiler.runtime.vector_math.polynomials import LN2, LN10, power_series
from nbcompiler.runtime.vector_math.real import Real, vector_form

LARGEST_S_SQUARED = 0.0295


@power_series
def _log_tail(power: int) -> Fraction:
    """The series from its second term on, over s**3, in powers of s**2."""
    return Fraction(2, 2 * power + 3)


@power_series
def _log2_tail(power: int) -> Fraction:
    """The series in base 2 from its third term on, over s**5, in powers of s**2."""
    return Fraction(2, 2 * power + 5) / LN2


def _natural(k: Real, f: Real) -> Real:
    """log(2**k * (1 + f)). The roundings of `s` touch only a small term."""
    s, half_square = f / (f + 2), f * f * 0.5
    tail = (s * s).times_plus((s * s).polynomial(_log_tail, (3, 7), 0, LARGEST_S_SQUARED), half_square)
    high, low = f.format.parts(LN2, 2)
    return k.times_plus(high, f - (half_square - s.times_plus(tail, k * low)))


def _near_one(f: Real) -> Real:
    """log(1 + f), in fewer steps than `_natural` and a little less exactly. It uses that 2s is f - sf."""
    s = f / (f + 2)
    return s.times_plus((s * s).times_plus((s * s).polynomial(_log_tail, (3, 7), 0, LARGEST_S_SQUARED), -f), f)


def _mended(logarithm: Real, x: Real) -> Real:
    special = x.unless(x < 0, math.nan).unless(x.equals(0), -math.inf)
    return special.unless(x.is_positive_and_finite, logarithm)


@vector_form
def log(x: Real) -> Real:
    k, m = x.split()
    return _mended(_natural(k, m - 1), x)


@vector_form
def log2(x: Real) -> Real:
    k, m = x.split()
    return _mended(_near_one(m - 1).times_plus(float(1 / LN2), k), x)


@vector_form
def log10(x: Real) -> Real:
    """The share of `k` is not rounded until the end, so a power of ten gives a whole number."""
    (k, m), (high, low) = x.split(), x.format.parts(LN2 / LN10, 2)
    return _mended(k.times_plus(high, _near_one(m - 1).times_plus(float(1 / LN10), k * low)), x)


def long_log2(x: Real) -> tuple[Real, Real]:
    """Two floats whose sum is log2(x) with about ten more bits than one holds: `power` magnifies any error."""
    k, m = x.split()
    (first, first_low), (second, second_low) = (x.format.parts(Fraction(2, n) / LN2, 2) for n in (1, 3))
    f = m - 1
    s = f / (m + 1)
    s_low = s.times_plus(-f, s.times_plus(-2, f)) * s.times_plus(-0.5, 0.5)  # the remainder, over m + 1
    z, z_low = s.times_exactly(s)

    # The last three steps of Horner's rule, each of which hands on what it lost.
    inner, lost = z.times_plus_exactly(z.polynomial(_log2_tail, (3, 7), 0, LARGEST_S_SQUARED), second)
    low = z.times_plus(lost + second_low, z_low.times_plus(second, first_low))
    outer, lost = z.times_plus_exactly(inner, first)
    slope = z.times_plus(first / (1 - LARGEST_S_SQUARED), first)  # close to the series' own, first / (1 - z)
    low = s.times_plus(lost + low, s_low * slope)
    high, lost = s.times_plus_exactly(outer, _mended(k, x))
    return high, lost + low


def _split_one_plus(x: Real) -> tuple[Real, Real]:
    """`k` and `f` for 1 + x. The rounded sum chooses `k`, but `f` comes from `x` itself."""
    count = (x + 1).nearest_exponent
    scale = x.power_of_two(x.b.neg(count), 2)  # four times too large, or the least would not be a normal float
    return x.from_integer(count), x.times_plus(scale, scale - 4) * 0.25


@vector_form
def log1p(x: Real) -> Real:
    return _mended(_natural(*_split_one_plus(x)).with_sign_of(x), x + 1)


def _log_of_sum_with_root(x: Real, excess: Real) -> Real:
    """log(x + sqrt(x**2 ± 1)), given by how much that sum exceeds 1. For a huge `x`, where that overflows, log(2x)."""
    is_huge = x > 2.0**x.format.fraction_bits
    k, f = _split_one_plus(excess.unless(is_huge, x))
    return x.unless(x < math.inf, _natural(k.unless(is_huge, k + 1), f))


@vector_form
def arcsinh(x: Real) -> Real:
    size = abs(x)
    excess = size.times_plus(size / (size.times_plus(size, 1).builtin("sqrt") + 1), size)
    return _log_of_sum_with_root(size, excess).with_sign_of(x)


@vector_form
def arccosh(x: Real) -> Real:
    above = x - 1
    excess = above + above.times_plus(above, above * 2).builtin("sqrt")
    return _log_of_sum_with_root(x, excess).unless(x < 1, math.nan)


@vector_form
def arctanh(x: Real) -> Real:
    size = abs(x)
    return (log1p(size * 2 / (1 - size)) * 0.5).with_sign_of(x)
