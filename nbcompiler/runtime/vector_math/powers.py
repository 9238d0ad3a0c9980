"""Powers and roots. A true result that is a float comes out exactly, since the last rounding lands on it.

Programs depend on that: they apply `==`, `int` and `floor` to `10.0**k`, `cbrt(27)` and `hypot(3, 4)`.
"""

import math
from decimal import Decimal
from fractions import Fraction

from nbcompiler.runtime.intrinsics.kit import LLVM, Site, defines, first
from nbcompiler.runtime.vector_math.exponentials import exp2_parts
from nbcompiler.runtime.vector_math.logarithms import long_log2
from nbcompiler.runtime.vector_math.mending import unless_huge
from nbcompiler.runtime.vector_math.real import Real, vector_form


def _is_whole(x: Real) -> LLVM:
    return x.builtin("trunc").equals(x)


def _sign_of_power(x: Real, y: Real) -> Real:
    """1 or -1, or NaN where the power is not a real number."""
    b, one, is_whole = x.b, x.like(1), _is_whole(y)
    is_odd = b.and_(is_whole, b.not_(_is_whole(y * 0.5)))
    is_complex = b.and_((-x).is_positive_and_finite, b.not_(is_whole))
    return one.unless(is_odd, one.with_sign_of(x)).unless(is_complex, math.nan)


@vector_form
def power(x: Real, y: Real) -> Real:
    """2**(y * log2|x|). LLVM moves the steps that need only a scalar base, or a scalar exponent, out of the loop."""
    b, sign, (logarithm, logarithm_low) = x.b, _sign_of_power(x, y), long_log2(abs(x))
    high, lost = y.times_exactly(logarithm)
    low = x.like(0).unless(abs(high) < x.format.reach, y.times_plus(logarithm_low, lost))  # further out it may be NaN
    count, m = exp2_parts(high, low)
    is_one = b.or_(b.or_(y.equals(0), x.equals(1)), b.and_(x.equals(-1), abs(y).equals(math.inf)))
    return m.scaled(count, sign).unless(is_one, 1)


def _cube_root_of_one_plus(f: Decimal) -> Decimal:
    return ((1 + f).ln() / 3).exp()


def _three_powers(base: float, exponent: Real) -> Real:
    """base**exponent for an exponent of -1, 0 or 1, as the parabola through those three."""
    return exponent.times_plus(exponent.times_plus((base + 1 / base) / 2 - 1, (base - 1 / base) / 2), 1)


@vector_form
def cbrt(x: Real) -> Real:
    """A guess with half the digits, and one step of Newton's method."""
    k, m = abs(x).split()
    count, spare = k.nearest_multiple(Fraction(3), parts=1)
    cube = m * _three_powers(2, spare)
    guess = (m - 1).polynomial(_cube_root_of_one_plus, (5, 11), -0.293, 0.415) * _three_powers(2 ** (1 / 3), spare)
    square = guess * guess
    root = (square.times_plus(-guess, cube) / square).times_plus(1 / 3, guess)
    return x.unless(abs(x).is_positive_and_finite, (root * x.power_of_two(count)).with_sign_of(x))


@vector_form
def hypot(x: Real, y: Real) -> Real:
    """The plain formula at a scale where squares are safe, and one step of Newton's method on exact squares."""
    x, y = abs(x), abs(y)
    large, small = x.unless(x < y, y), y.unless(x < y, x)
    limit, shift = 2.0 ** (x.format.bias // 3), 2.0 ** (x.format.bias * 3 // 4)
    scale = x.like(1).unless(large > limit, 1 / shift).unless(large < 1 / limit, shift)
    large, small = large * scale, small * scale

    square, square_low = large.times_exactly(large)
    guess = small.times_plus(small, square).builtin("sqrt")
    reached, reached_low = guess.times_exactly(guess)
    missing = small.times_plus(small, square - reached) + (square_low - reached_low)
    root = guess.unless(guess > 0, (missing / guess).times_plus(0.5, guess))
    return (root / scale).unless(x.b.or_(x.equals(math.inf), y.equals(math.inf)), math.inf)


@defines(first)
def hypot_beside(site: Site, real: LLVM, imaginary: LLVM, bound: LLVM) -> LLVM:
    """For float64. The plain formula, unless that is near the limit, or its squares might overflow or underflow."""
    x, y, limit = (Real(site, operand) for operand in (real, imaginary, bound))
    across, up = (abs(part).at_most(1e151) for part in (x, y))
    near = (across * across + up * up).builtin("sqrt")
    is_clear = site.b.and_(abs(near - limit) > near * 1e-14 + 1e-140, near < 1e150)
    return unless_huge(x.like(1).unless(is_clear, 0), 0.5, near, "hypot", x, y).value
