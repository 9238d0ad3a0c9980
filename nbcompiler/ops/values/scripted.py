"""A compiled function is a plain Python function. This is how the compiler knows one when it meets it."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any

from nbcompiler.ops.values.caches import CACHED, stand_in

ATTRIBUTE = "_script"


class Scripted:
    """What a compiled function holds under `ATTRIBUTE`."""

    code: CodeType
    """What the compiled function now runs."""

    def __init__(self, function: FunctionType, py_func: FunctionType, device: str) -> None:
        self.function, self.py_func, self.device = function, py_func, device


def script_of(value: Any) -> Scripted | None:
    """A decorator may copy the attribute to a wrapper, and a user may assign other code to the function."""
    script = vars(value).get(ATTRIBUTE) if type(value) is FunctionType else None
    return script if isinstance(script, Scripted) and value.__code__ is getattr(script, "code", None) else None


def original(value: Any) -> Any:
    """The function to compile for a callable."""
    if type(value) is CACHED:
        return stand_in(value, original(vars(value).get("__wrapped__"))) or value
    script = script_of(value)
    return script.py_func if script else value
