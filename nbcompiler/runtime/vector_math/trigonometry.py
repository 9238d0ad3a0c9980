"""The circular functions and their inverses."""

import itertools
import math
from decimal import Decimal
from fractions import Fraction

from nbcompiler.runtime.intrinsics.kit import I1, LLVM
from nbcompiler.runtime.vector_math.mending import unless_huge
from nbcompiler.runtime.vector_math.polynomials import HALF_PI, power_series
from nbcompiler.runtime.vector_math.real import Real, vector_form

LARGEST_REST_SQUARED = 0.64
"""A little over (pi/4)**2, since the count of quarter turns in a large angle is rounded."""


@power_series
def _sin_tail(power: int) -> Fraction:
    """(sin(r) - r) / r**3. All the curves here are functions of z, which is r**2."""
    return Fraction((-1) ** (power + 1), math.factorial(2 * power + 3))


@power_series
def _cos_tail(power: int) -> Fraction:
    """(cos(r) - 1 + r**2 / 2) / r**4"""
    return Fraction((-1) ** power, math.factorial(2 * power + 4))


def _cot_tail(z: Decimal) -> Decimal:
    """(r / tan(r) - 1) / r**2"""
    return ((1 - z / 2 + z * z * _cos_tail(z)) / (1 + z * _sin_tail(z)) - 1) / z


@power_series
def _arcsin_tail(power: int) -> Fraction:
    """(arcsin(r) - r) / r**3"""
    return Fraction(math.comb(2 * power + 2, power + 1), 4 ** (power + 1) * (2 * power + 3))


def _arctan_tail(z: Decimal) -> Decimal:
    """(arctan(r) - r) / r**3, by Euler's series, which gains a bit with each term even at 1."""
    ratios = (z / (1 + z) * n / (n + 1) for n in range(2, 240, 2))
    return (sum(itertools.accumulate(ratios, Decimal.__mul__, initial=1 / (1 + z))) - Decimal(1)) / z


def _flipped(x: Real, by: LLVM) -> Real:
    """Negate `x` if the highest bit of an integer is set."""
    return x.from_bits(x.b.xor(x.bits, x.b.and_(by, x.like(-0.0).bits)))


def _sine(x: Real, name: str, quarter_turns: int) -> Real:
    b, integer = x.b, x.format.integer
    count, r = abs(x).nearest_multiple(HALF_PI, parts=3)
    count, z = b.add(count, integer(quarter_turns)), r * r
    sine = (r * z).times_plus(z.polynomial(_sin_tail, (3, 6), 0, LARGEST_REST_SQUARED), r)
    cosine = z.times_plus(z.times_plus(z.polynomial(_cos_tail, (3, 6), 0, LARGEST_REST_SQUARED), -0.5), 1)
    half_turns = b.shl(count, integer(integer.width - 2))
    sign = b.xor(half_turns, x.bits) if name == "sin" else half_turns
    return unless_huge(abs(x), x.format.largest_angle, _flipped(sine.unless(b.trunc(count, I1), cosine), sign), name, x)


@vector_form
def sin(x: Real) -> Real:
    return _sine(x, "sin", 0)


@vector_form
def cos(x: Real) -> Real:
    return _sine(x, "cos", 1)


@vector_form
def tan(x: Real) -> Real:
    """r / tan(r) has no pole near 0, and one division makes it either tan(r) or tan(r + pi/2)."""
    count, r = abs(x).nearest_multiple(HALF_PI, parts=3)
    z, is_odd = r * r, x.b.trunc(count, I1)
    ratio = z.times_plus(z.polynomial(_cot_tail, (4, 9), 0, LARGEST_REST_SQUARED), 1)
    near = _flipped(r.unless(is_odd, ratio) / ratio.unless(is_odd, -r), x.bits)
    return unless_huge(abs(x), x.format.largest_angle, near, "tan", x)


def _arcsin_parts(x: Real) -> tuple[LLVM, Real]:
    """Whether |x| is above a half; and the arcsine of |x| if not, or else of sqrt((1 - |x|) / 2)."""
    size = abs(x)
    is_large = size > 0.5
    z = (x * x).unless(is_large, size.times_plus(-0.5, 0.5))
    s = size.unless(is_large, z.builtin("sqrt"))
    return is_large, (s * z).times_plus(z.polynomial(_arcsin_tail, (5, 13), 0, 0.25), s)


@vector_form
def arcsin(x: Real) -> Real:
    (is_large, angle), (high, low) = _arcsin_parts(x), x.format.parts(HALF_PI, 2)
    return angle.unless(is_large, angle.times_plus(-2, low) + high).with_sign_of(x)


@vector_form
def arccos(x: Real) -> Real:
    (is_large, angle), (high, low) = _arcsin_parts(x), x.format.parts(HALF_PI, 2)
    large = (angle * 2).unless(x < 0, angle.times_plus(-2, 2 * low) + 2 * high)
    return (angle.with_sign_of(x).times_plus(-1, low) + high).unless(is_large, large)


def _from_nearer_axis(rise: Real, run: Real) -> Real:
    """The angle between the nearer axis and a point with no negative coordinate. A diagonal's is exact."""
    r = rise.at_most(run) / run.at_least(rise)
    z = r * r
    return (r * z).times_plus(z.polynomial(_arctan_tail, (9, 21), 0, 1), r).unless(rise.equals(run), math.pi / 4)


@vector_form
def arctan(x: Real) -> Real:
    angle, (high, low) = _from_nearer_axis(abs(x), x.like(1)), x.format.parts(HALF_PI, 2)
    return angle.unless(abs(x) > 1, low - angle + high).with_sign_of(x)


@vector_form
def arctan2(y: Real, x: Real) -> Real:
    rise, run, (high, low) = abs(y), abs(x), x.format.parts(HALF_PI, 2)
    angle, is_steep = _from_nearer_axis(rise, run).unless((rise + run).equals(0), 0), rise > run
    quarter_turns = x.like(0).unless(x.is_signed, 2).unless(is_steep, 1)
    onward = _flipped(angle.unless(is_steep, -angle), x.bits)
    return quarter_turns.times_plus(high, quarter_turns.times_plus(low, onward)).with_sign_of(y)
