"""The ops that only a program for a GPU has.

To the host program every array is a NumPy array, wherever its elements are, so identity, views and aliasing keep their
meaning. A transfer gives the very object that it was given, once the elements are current on the side that needs them.
With no device in use, as on the reference interpreter, it does nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Protocol

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.ir.schema import Effect, Level, declare, split_arguments

DEVICES = ("cpu", "cuda")
ATOMIC = {"add": np.add, "min": np.minimum, "max": np.maximum}

_PLAIN = (bool, int, float, complex, str, bytes, range, np.random.Generator)
_DEFINITIONS = (BuiltinFunctionType, FunctionType, type, type(np.sum))


class Transfers(Protocol):
    def upload(self, value: Any) -> None: ...

    def download(self, value: Any) -> None:
        """Bring back every array that code which is given `value` could reach."""

    def download_unless_list(self, value: Any) -> None:
        """For the receiver of `.append`, which reads none of a list's items."""

    def download_result(self, value: Any) -> None:
        """A result stays where it is if the caller gave device arrays."""

    def download_all(self) -> None: ...

    def routine(self, name: str, operands: Sequence[Any], keywords: dict[str, Any]) -> tuple[bool, Any]:
        """Whether the device has done the work, and the result. If not, the operands have been brought back."""


class _Running(threading.local):
    transfers: Transfers | None = None


RUNNING = _Running()
"""Who keeps track of the arrays of the call that this thread is in."""


def is_on_gpu(region: Node) -> bool:
    return region.attrs.get("device") == "cuda"


def is_inert(value: Any) -> bool:
    """Whether a value holds no array, and runs no code that could find one."""
    if value is None or value is ... or type(value) in _PLAIN or isinstance(value, np.number | np.bool_ | np.dtype):
        return True
    if isinstance(value, np.ufunc):
        return value.ntypes > 1  # `frompyfunc` makes one with a single loop
    if type(value) in _DEFINITIONS and isinstance(getattr(value, "__self__", None), ModuleType | None):
        is_library = str(value.__module__).partition(".")[0] in ("builtins", "math", "time", "numpy", "scipy")
        return is_library and value.__name__ not in ("eval", "exec", "breakpoint", "__import__")
    return False


def download_all() -> None:
    if RUNNING.transfers:
        RUNNING.transfers.download_all()


def _declare_transfer(name: str) -> None:
    def transfer(value: Any) -> Any:
        if RUNNING.transfers:
            getattr(RUNNING.transfers, name)(value)
        return value

    declare(f"device::{name}", "value", Level.PYTHON, effects=Effect.UNKNOWN, evaluate=transfer)


def _routine(*operands: Any, name: str, keywords: tuple[str, ...] = ()) -> tuple[bool, Any]:
    transfers = RUNNING.transfers
    return transfers.routine(name, *split_arguments(operands, keywords)) if transfers else (False, None)


def _update(array: np.ndarray[Any, Any], value: Any, *indices: int, by: str) -> None:
    array[indices] = ATOMIC[by](array[indices], value)


for _name in ("upload", "download", "download_unless_list", "download_result"):
    _declare_transfer(_name)
declare("device::download_all", "", Level.PYTHON, effects=Effect.UNKNOWN, evaluate=download_all)

# Offers a call of NumPy's to one of CuPy's routines. It gives whether that has done the work, and the result.
_OFFER: dict[str, Any] = {"attributes": {"name": str, "keywords": tuple}, "variadic_results": True}
declare("device::routine", "*operands, **named", Level.PYTHON, effects=Effect.UNKNOWN, evaluate=_routine, **_OFFER)

# Waits for the device, and brings one element to the code that launches the kernels.
declare("device::fetch", "array, *indices", Level.LOOPS, effects=Effect.READS, evaluate=lambda array, *at: array[at])

# Combines an element with a value in one indivisible step. `by` is one of `ATOMIC`.
_UPDATE = Effect.READS | Effect.WRITES
declare("array::update", "array, value, *at", Level.NATIVE, effects=_UPDATE, attributes={"by": str}, evaluate=_update)
