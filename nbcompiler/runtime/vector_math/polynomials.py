"""Constants and polynomials, derived here in long decimals so that there are no magic numbers to trust."""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import cache

PRECISE = Context(prec=60)
SERIES_TERMS = 40

LN2, LN10 = (Fraction(PRECISE.ln(base)) for base in (2, 10))
HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")

Curve = Callable[[Decimal], Decimal]
"""A function that a polynomial is to follow. It may be slow: it is called once for each coefficient."""


def decimal(number: Fraction) -> Decimal:
    return PRECISE.divide(number.numerator, number.denominator)


def power_series(coefficient: Callable[[int], Fraction]) -> Curve:
    """The sum of a series that converges quickly, given the coefficient of each power."""

    @cache
    def highest_first() -> list[Decimal]:
        return [decimal(coefficient(power)) for power in reversed(range(SERIES_TERMS))]

    def curve(x: Decimal) -> Decimal:
        total = Decimal(0)
        for term in highest_first():
            total = total * x + term
        return total

    return curve


@cache
def interpolating(curve: Curve, count: int, low: float, high: float) -> list[float]:
    """The `count` coefficients of a polynomial that follows a curve on [low, high]. The constant comes first.

    It meets the curve at Chebyshev's points, which leaves an error close to the least that its degree allows.
    """
    cosines = (math.cos(math.pi * (k + 0.5) / count) for k in range(count))
    with localcontext(PRECISE):
        points = [Decimal(f"{(high + low + cosine * (high - low)) / 2:.9f}") for cosine in cosines]
        differences = [curve(point) for point in points]
        for order in range(1, count):
            for k in reversed(range(order, count)):
                differences[k] = (differences[k] - differences[k - 1]) / (points[k] - points[k - order])
        coefficients: list[Decimal] = []
        for point, difference in zip(points[::-1], differences[::-1]):  # multiply out Newton's nested form
            pairs = zip([difference, *coefficients], [*coefficients, Decimal(0)])
            coefficients = [lower - point * same for lower, same in pairs]
    return [float(coefficient) for coefficient in coefficients]
