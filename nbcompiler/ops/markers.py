"""The markers that users put on their code: `Array`, `annotate`, `interface`, `ignore` and `is_scripting`.

All of them work in plain Python too, where they check nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numpy as np

from nbcompiler.ops.values.scripted import original

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

IGNORED: WeakSet[Callable[..., Any]] = WeakSet()
INTERFACES: WeakSet[type] = WeakSet()
ANNOTATED_VALUE = "this value"
"""What the operand of `annotate` is called, where a hint would have its variable's name."""
DTYPE_FAMILIES: dict[Any, type] = {int: np.integer, float: np.floating, complex: np.complexfloating}


@dataclass(frozen=True)
class ArraySpec:
    dtype: Any
    shape: tuple[int | str, ...] | None

    def __call__(self) -> None:
        """`typing` takes only callable things as members of a union."""
        raise TypeError("an annotation cannot be instantiated")

    def allows(self, dtype: np.dtype[Any], shape: Sequence[object]) -> bool:
        """Whether an array may be as specified. An extent that is not an int is not known."""
        if not np.issubdtype(dtype, DTYPE_FAMILIES.get(self.dtype, self.dtype)):
            return False
        pairs = ((have, want) for have, want in zip(shape, self.shape or ()) if type(have) is type(want) is int)
        return self.shape is None or (len(self.shape) == len(shape) and all(have == want for have, want in pairs))

    def __or__(self, other: Any) -> Any:
        from typing import Union

        return Union[self, other]  # noqa: UP007

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"Array[{', '.join([getattr(self.dtype, '__name__', str(self.dtype)), *map(repr, self.shape or ())])}]"


class Array:
    """An annotation for a NumPy array: `Array`, `Array[np.float32]`, or `Array[np.float32, "n", 3]` with its axes.

    It is optional, and converts nothing. A certain mismatch of dtype or rank is a `CompileError`. If every parameter
    has its axes or is a number, the function's shapes are checked when it is defined.
    """

    def __class_getitem__(cls, parts: Any) -> ArraySpec:
        dtype, *shape = parts if isinstance(parts, tuple) else (parts,)
        np.issubdtype(np.float64, dtype)  # raises if that is no dtype
        return ArraySpec(dtype, tuple(shape) or None)


def annotate(annotation: Any, value: T) -> T:
    """Gives `value`. The compiler checks that it has the type that `annotation` names."""
    return value


def is_scripting() -> bool:
    """True in compiled code and False in plain Python. The branch that it rules out is never compiled."""
    return False


def ignore(function: F) -> F:
    """Keep a function in Python on purpose. Compiled code calls it as it is, even under `strict`."""
    IGNORED.add(plain := original(function))
    return cast(F, plain)


def interface(cls: type[T]) -> type[T]:
    """Declare a set of methods. A value annotated with the class must have them all, with the same parameters."""
    INTERFACES.add(cls)
    return cls
