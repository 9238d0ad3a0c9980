"""Built-in behaviour that the front end needs, and that is easiest said in Python. The compiler inlines it."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any

SUM_IS_COMPENSATED = sys.version_info >= (3, 12)


def is_prelude(namespace: Mapping[str, Any]) -> bool:
    """Whether some globals are those of this module or of the library's prelude."""
    return str(namespace.get("__name__")).startswith((__name__, "nbcompiler.library.prelude"))


def add_to_sum(total: Any, error: float, item: Any) -> tuple[Any, float]:
    """One step of `sum`, which carries the rounding error along for as long as it meets only Python's numbers."""
    if type(total) is float:
        if type(item) is float:
            rounded = total + item
            return rounded, error + ((total - rounded) + item if abs(total) >= abs(item) else (item - rounded) + total)
        if type(item) is not int and type(item) is not bool:
            return finish_sum(total, error) + item, 0.0
    return total + item, error


def finish_sum(total: Any, error: float) -> Any:
    return total + error if type(total) is float and error and math.isfinite(error) else total
