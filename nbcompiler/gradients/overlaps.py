"""A gradient writes to copies of its inputs. That is right only if each that is written overlaps no other.

The way into a region checks the arrays that are its own inputs. This checks those that the caller's objects hold.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from nbcompiler.ops.values.classes import is_plain_class
from nbcompiler.ops.values.typeof import DEEPEST, attributes_of


def _arrays(value: Any, name: str, depth: int) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    if isinstance(value, np.ndarray):
        yield name, value
    elif depth and isinstance(value, tuple):
        yield from (pair for item in value for pair in _arrays(item, name, depth - 1))
    elif depth and is_plain_class(type(value)):
        yield from (pair for field, item in attributes_of(value).items() for pair in _arrays(item, field, depth - 1))


def overlaps_another(inputs: Sequence[Any], fields: Collection[str], positions: Collection[int]) -> bool:
    """Of the arrays that are written: those in fields with some names, and those in the inputs at some positions."""
    if not fields and not positions:
        return False
    found = [(k, *pair) for k, value in enumerate(inputs) for pair in _arrays(value, "", DEEPEST)]
    written = (entry for entry in found if (entry[1] in fields if entry[1] else entry[0] in positions))
    return any(np.may_share_memory(entry[2], other[2]) for entry in written for other in found if other is not entry)
