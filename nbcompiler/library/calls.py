"""Typed library calls: ops that NumPy's own routine performs, and whose rule gives only the type of the result.

Such a rule marks its trace with `array::library`, which sends the op to the host. The type is a prediction, and is
checked when the result enters a region.
"""

from __future__ import annotations

from nbcompiler.ir.graph import Value
from nbcompiler.ir.schema import Level, declare
from nbcompiler.ir.types import I64
from nbcompiler.library.traced import Tracer

declare("array::library", "", Level.ARRAYS, evaluate=lambda: None)


def leave_to_library(b: Tracer) -> None:
    """Whatever is traced after this only describes the result. Should it ever be inside a region, it is not reached."""
    b.insert("array::library", [])
    b.guard(b.flag(False))


def unknown_size(b: Tracer) -> Value:
    return b.uninitialized(I64)
