"""The error function and its complement."""

import itertools
import math
from decimal import Decimal
from fractions import Fraction

from nbcompiler.runtime.vector_math.exponentials import exp_parts
from nbcompiler.runtime.vector_math.polynomials import HALF_PI, PRECISE, decimal, power_series
from nbcompiler.runtime.vector_math.real import Real, vector_form

ROOT_PI = PRECISE.sqrt(decimal(2 * HALF_PI))
MIDDLE = 3
"""u = x / (x + MIDDLE) brings the whole half line within reach of one polynomial."""


@power_series
def _erf_tail(power: int) -> Fraction:
    """erf(x) / x - 1, in powers of x**2."""
    return Fraction(2 * (-1) ** power, math.factorial(power) * (2 * power + 1)) / Fraction(ROOT_PI) - (
        0 if power else 1
    )


def _scaled_erfc(x: Decimal) -> Decimal:
    """exp(x**2) * erfc(x): by a series near 0, and further out by Laplace's continued fraction."""
    if x < 3:
        terms = itertools.accumulate((2 * x * x / n for n in range(3, 200, 2)), Decimal.__mul__, initial=2 * x)
        return (x * x).exp() - sum(terms) / ROOT_PI
    denominator = x
    for n in range(100, 0, -1):
        denominator = x + n / (2 * denominator)
    return 1 / (denominator * ROOT_PI)


def _erfc_tail(centred: Decimal) -> Decimal:
    """(1 + 2x) * exp(x**2) * erfc(x) stays between 1 and 1.3. This is its excess over 1, divided by `u`."""
    u = centred + Decimal("0.5")
    x = MIDDLE * u / (1 - u)
    return ((1 + 2 * x) * _scaled_erfc(x) - 1) / u


def _positive_erfc(x: Real) -> Real:
    reach = math.sqrt(x.format.reach * math.log(2))
    x = x.at_most(reach)
    count, q = exp_parts(*x.times_exactly(-x))
    u = x / (x + MIDDLE)
    tail = (u - 0.5).polynomial(_erfc_tail, (10, 23), -0.5, reach / (reach + MIDDLE) - 0.5)
    excess = tail.times_plus(u.times_plus(q, u), q)  # 1 + excess is (1 + q) * (1 + u * tail)

    # (1 + excess) / (1 + 2x), corrected for the rounding of both sums.
    inverse = 1 / x.times_plus(2, 1)
    guess = excess.times_plus(inverse, inverse)
    missing = guess.times_plus(x * -2, 1) - guess + excess
    return missing.times_plus(inverse, guess).scaled(count)


@vector_form
def erf(x: Real) -> Real:
    near = x.times_plus((x * x).polynomial(_erf_tail, (7, 12), 0, 1), x)
    return (1 - _positive_erfc(abs(x))).with_sign_of(x).unless(abs(x) < 1, near)


@vector_form
def erfc(x: Real) -> Real:
    mirrored = _positive_erfc(abs(x))
    return mirrored.unless(x < 0, 2 - mirrored)
