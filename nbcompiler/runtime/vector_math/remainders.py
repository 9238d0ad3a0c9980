"""`fmod`, which is exact, and on which `%` and `//` of floats are built."""

from nbcompiler.runtime.vector_math.mending import unless_huge
from nbcompiler.runtime.vector_math.real import Real, vector_form


@vector_form
def fmod(x: Real, y: Real) -> Real:
    """A quotient that has room for a fraction is right or one too large, and either way what is left is a float."""
    top, bottom = abs(x), abs(y)
    quotient = (top / bottom).builtin("trunc")
    rest = (-quotient).times_plus(bottom, top)
    rest = rest.unless(rest < 0, rest + bottom).unless(top < bottom, top)
    return unless_huge(quotient, 2.0**x.format.fraction_bits, rest.with_sign_of(x), "fmod", x, y)
