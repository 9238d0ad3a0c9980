"""The user's text is parsed and compiled several times, and Python should warn of its syntax only once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_FILTER = "ignore", None, SyntaxWarning, None, 0


@contextmanager
def without_syntax_warnings() -> Iterator[None]:
    """`catch_warnings` would lose the filters that other threads add, and make warnings that came once come again."""
    filters: Any = warnings.filters
    filters.insert(0, _FILTER)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(_FILTER)
