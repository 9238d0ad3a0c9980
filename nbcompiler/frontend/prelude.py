"""Built-in behaviour that the front end needs, and that is easiest said in Python. The compiler inlines it."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any

SUM_IS_COMPENSATED = sys.version_info >= (3, 12)
SUM_COMPENSATES_ALL_NUMBERS = sys.version_info >= (3, 14)
"""Before that, it compensates only where it adds a float to a float."""


def is_prelude(namespace: Mapping[str, Any]) -> bool:
    """Whether some globals are those of this module or of the library's prelude."""
    return str(namespace.get("__name__")).startswith((__name__, "nbcompiler.library.prelude"))


def add_to_sum(total: Any, error: float, imaginary_error: float, item: Any) -> tuple[Any, float, float]:
    """One step of `sum`, which carries the rounding errors along for as long as it meets only Python's numbers."""
    if type(total) is float:
        if type(item) is float or (SUM_COMPENSATES_ALL_NUMBERS and isinstance(item, int)):
            rounded, lost = two_sum(total, float(item))
            return rounded, error + lost, 0.0
        if type(item) is not int and type(item) is not bool:
            return corrected(total, error) + item, 0.0, 0.0
    elif SUM_COMPENSATES_ALL_NUMBERS and type(total) is complex:
        real, imaginary = parts(total)
        if type(item) is complex:
            real, lost = two_sum(real, parts(item)[0])
            imaginary, imaginary_lost = two_sum(imaginary, parts(item)[1])
            return complex(real, imaginary), error + lost, imaginary_error + imaginary_lost
        if isinstance(item, (int, float)):
            real, lost = two_sum(real, float(item))
            return complex(real, imaginary), error + lost, imaginary_error
        return finish_sum(total, error, imaginary_error) + item, 0.0, 0.0
    return total + item, error, 0.0


def finish_sum(total: Any, error: float, imaginary_error: float) -> Any:
    if SUM_COMPENSATES_ALL_NUMBERS and type(total) is complex:
        real, imaginary = parts(total)
        return complex(corrected(real, error), corrected(imaginary, imaginary_error))
    return corrected(total, error) if type(total) is float else total


def parts(z: Any) -> tuple[float, float]:
    """Adding negative zeros changes nothing. It tells inference that a total which started as 0 is complex by now."""
    same = z + complex(-0.0, -0.0)
    return same.real, same.imag


def two_sum(x: float, y: float) -> tuple[float, float]:
    """The rounded sum, and what the rounding lost."""
    rounded = x + y
    return rounded, (x - rounded) + y if abs(x) >= abs(y) else (y - rounded) + x


def corrected(total: float, error: float) -> float:
    return total + error if error and math.isfinite(error) else total
