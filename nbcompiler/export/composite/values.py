"""What the export knows of each value at the composite level.

A value is in the module (`Ssa`), or is kept out of it until an op needs it there: a constant (`Known`), a tuple of
values, or a `Lazy` iterator. That is how `np` and `np.exp` cost no op, and how `zip(xs, ys)` still gives tensors.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from nbcompiler.backends.mlir.syntax import element_type, listed, number_attribute, quoted
from nbcompiler.export.composite.types import ATTR, INT, NUMBERS, TENSOR, TENSORS
from nbcompiler.ir.literals import NUMPY_SCALARS, spell
from nbcompiler.ir.types import PYTHON_SCALARS


@dataclass(frozen=True)
class Ssa:
    name: str
    type: str
    empty_list: Hashable = field(default=None, compare=False)
    """Where it was made, if it began as `[]`, whose type only a later `append` tells."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Known:
    value: Any


@dataclass(frozen=True)
class Lazy:
    """A call of `range`, `zip`, `enumerate` or `reversed`."""

    function: type
    arguments: tuple[Held, ...]


@dataclass(frozen=True)
class Spread:
    """`*items`, in a call or a display."""

    items: Held


class Unreached:
    """The value of a path that has raised, or of a variable that it has not set."""


UNREACHED = Unreached()

Held: TypeAlias = "Ssa | Known | Lazy | Spread | Unreached | tuple[Held, ...]"
Form: TypeAlias = "str | Known | Unreached | tuple[Form, ...]"
"""How a value passes through a branch or a loop: as one MLIR type, as the same constant, or item by item."""


def known(value: Any) -> Held:
    return tuple(map(known, value)) if type(value) is tuple else Known(value)


def is_none(x: Held | Form) -> bool:
    return isinstance(x, Known) and x.value is None


def type_of(x: Held | Form) -> str:
    """The type that a value has once it is in the module."""
    match x:
        case str():
            return x
        case Ssa():
            return x.type
        case Known(value) if isinstance(value, np.ndarray | np.generic):
            return TENSOR
        case Known(value) if type(value) is not int or -(2**63) <= value < 2**63:
            return NUMBERS.get(type(value), ATTR)
        case tuple():
            return sequence_type(x)
    return ATTR


def sequence_type(items: Sequence[Held | Form]) -> str:
    return TENSORS if {type_of(item) for item in items} == {TENSOR} else ATTR


def form_of(x: Held) -> Form:
    if isinstance(x, tuple):
        return tuple(map(form_of, x))
    return x if isinstance(x, Known | Unreached) else type_of(x)


def join(left: Form, right: Form) -> Form:
    """The least form that holds both. It is `left` itself if that does."""
    if isinstance(left, Unreached) or isinstance(right, Unreached):
        return left if isinstance(right, Unreached) else right
    if isinstance(left, Known) and isinstance(right, Known) and left.value is right.value:
        return left
    if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
        return tuple(map(join, left, right))
    types = {type_of(form) for form in (left, right)}
    if TENSOR in types and (types <= {TENSOR, *NUMBERS.values()} or is_none(left) or is_none(right)):
        return TENSOR
    return types.pop() if len(types) == 1 else ATTR


def attribute(value: Any) -> str | None:
    """A Python constant as an MLIR attribute, if it has such a form. A list is told from a tuple by its wrapping."""
    if value is None or type(value) is str:
        return "unit" if value is None else quoted(value)
    if type(value) is int and type_of(Known(value)) != INT:
        return f"{value:#x} : si{value.bit_length() + 1}"
    if type(value) in NUMBERS:
        return number_attribute(PYTHON_SCALARS[type(value)].type(value))
    if type(value) in (tuple, list):
        items = [attribute(item) for item in value]
        if None in items:
            return None
        return f"[{listed(items)}]" if type(value) is tuple else f"{{list = [{listed(items)}]}}"
    if isinstance(value, np.ndarray | np.generic):
        return _dense(np.asarray(value)) if value.dtype.type in NUMPY_SCALARS else None
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return f"{{dtype = {quoted(value.__name__ if isinstance(value, type) else str(value))}}}"
    is_known_class = isinstance(value, type) and value.__module__ in ("builtins", "numpy")
    if value is ... or type(value) is complex or is_known_class:
        return f"{{python = {quoted(spell(value).strip('<>'))}}}"
    return None


def _dense(array: np.ndarray[Any, Any]) -> str:
    def nested(part: Any) -> str:
        if part.ndim:
            return f"[{listed(map(nested, part))}]"
        return str(part) if part.dtype.kind == "u" else number_attribute(part[()]).partition(" ")[0]

    element = ("u" if array.dtype.kind == "u" else "") + element_type(array.dtype)
    return f"dense<{nested(array) if array.size else ''}> : tensor<{''.join(f'{n}x' for n in array.shape)}{element}>"
