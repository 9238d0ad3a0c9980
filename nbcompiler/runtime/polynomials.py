"""Polynomials for `vector_math.py`, derived here from Taylor series so that there are no magic numbers to trust."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache

EXTRA_TERMS = 24
ZERO = Fraction(0)


@cache
def economised(term: Callable[[int], Fraction], count: int, low: float, high: float) -> list[float]:
    """`count` coefficients that come as close on [low, high] as a much longer series does. The constant comes first.

    Each surplus term is cancelled by a multiple of the Chebyshev polynomial of its degree, which of all polynomials
    with that leading term stays nearest to zero on the interval.
    """
    series = [term(power) for power in range(count + EXTRA_TERMS)]
    start, stop = (Fraction(bound).limit_denominator(1000) for bound in (low, high))
    scale, shift = 2 / (stop - start), (start + stop) / (start - stop)
    chebyshev = [[Fraction(1)], [shift, scale]]
    while len(chebyshev) < len(series):
        before, last = chebyshev[-2:]
        parts = zip([*last, ZERO], [ZERO, *last], [*before, ZERO, ZERO])
        chebyshev.append([2 * (shift * same + scale * lower) - old for same, lower, old in parts])
    while len(series) > count:
        cancelling = chebyshev[len(series) - 1]
        factor = series[-1] / cancelling[-1]
        series = [own - factor * other for own, other in zip(series[:-1], cancelling)]
    return [float(coefficient) for coefficient in series]
