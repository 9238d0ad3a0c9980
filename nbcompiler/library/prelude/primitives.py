"""What formulas call, and native code knows by a decomposition."""

from __future__ import annotations

import sys
from random import Random
from typing import Any


def usually(test: bool) -> bool:
    """Native code goes on only if the test holds. To Python it never does, so Python takes the built-in way."""
    return False


def is_same_item(item: Any, wanted: Any) -> bool:
    return item is wanted or bool(item == wanted)


def is_ordered(key: Any) -> bool:
    """Natively, whether a key holds no NaN, so that every stable sort gives one order."""
    return False


def positions(size: int, part: slice) -> range:
    return range(size)[part]


def stored(table: dict[Any, Any], key: Any) -> Any:
    """The value of a key that is present."""
    return dict.__getitem__(table, key)


def check_room(entries: int) -> None:
    """Raise `MemoryError` at once if a list cannot be so long. Untouched memory costs nothing."""
    if entries > sys.maxsize // 8:
        raise MemoryError
    bytes(8 * max(entries, 0))


def next_float(source: Random) -> float:
    return source.random()


def next_bits(source: Random, count: int) -> int:
    return source.getrandbits(count)


def bit_length(number: int) -> int:
    return number.bit_length()
