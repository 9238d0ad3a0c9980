"""Python values inside a graph: how they are compared and written down."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np


def dtype_name(dtype: np.dtype[Any]) -> str:
    return f"{dtype.kind}{dtype.itemsize * 8}"


DTYPES = {
    dtype_name(dtype): dtype
    for dtype in map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
}
"""The element types of native code, by their names in IR text."""

NUMPY_SCALARS = frozenset(dtype.type for dtype in DTYPES.values())

ARRAY_DTYPES: dict[str, np.dtype[Any]] = {"c64": np.dtype(np.complex64), "c128": np.dtype(np.complex128), **DTYPES}
"""Arrays may be complex too, though machine code sees them as pairs of floats."""


def is_array_dtype(dtype: np.dtype[Any]) -> bool:
    is_known = dtype.type in NUMPY_SCALARS or dtype.type in (np.complex64, np.complex128)
    return is_known and dtype.isnative and not dtype.metadata and dtype.fields is None


class Labelled:
    """An object that chooses its own name in IR text."""

    label: str


@dataclass(frozen=True)
class Opaque(Labelled):
    """Stands in a parsed graph for an object that text cannot rebuild."""

    label: str


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"

    def __reduce__(self) -> str:
        return "UNBOUND"


UNBOUND = _Unbound()
"""The value of a variable that has none."""

KEYWORDS = {"None": None, "True": True, "False": False, "Ellipsis": ..., "unbound": UNBOUND}


def identity(value: Any) -> Hashable:
    """A key that two constants share only if no program can tell them apart: 0.0 is neither -0.0 nor 0."""
    kind: Any = type(value)
    if kind in (int, bool, str, bytes, Opaque):
        return kind, value
    if (kind in (float, complex) and value is not np.nan) or kind in NUMPY_SCALARS:
        return kind, np.asarray(value).tobytes()
    if kind is tuple:
        return kind, tuple(map(identity, value))
    return id(value)


def spell(value: Any) -> str:
    """The text of a constant. Any other object is named between angle brackets."""
    kind = type(value)
    if kind is int:
        return str(value) if value.bit_length() < 1000 else hex(value)  # Python limits long decimals
    if value is np.nan:
        return "<numpy.nan>"
    if kind is float and np.isnan(value) and np.signbit(value):
        return "-nan"
    if kind is float or any(value is keyword for keyword in KEYWORDS.values()):
        return repr(value)
    if kind is str:
        return json.dumps(value)
    if kind is tuple:
        return f"({', '.join(map(spell, value))}{',' if len(value) == 1 else ''})"
    if kind in NUMPY_SCALARS:
        return f"{dtype_name(value.dtype)}({value})"
    return "<" + re.sub(r"[<>\s]+", " ", _label(value)).strip() + ">"


def _label(value: Any) -> str:
    if isinstance(value, Labelled):
        return value.label
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, np.dtype):
        return f"dtype {value}"
    if isinstance(value, complex | bytes):
        return repr(value)
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return f"{getattr(value, '__module__', None) or 'numpy'}.{name}"
    return type(value).__name__


def look_up(label: str) -> Any:
    """The object that `spell` names so, if an imported module has it. Nothing is imported or run."""
    module, _, name = label.rpartition(".")
    found = sys.modules.get(label) or getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if spell(found) == f"<{label}>" else Opaque(label)
