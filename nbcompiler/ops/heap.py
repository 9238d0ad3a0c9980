"""The ops on the native heap, whose words `abi/heap_layout.py` lays out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nbcompiler.ir.literals import Labelled
from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ir.types import STR, Scalar, Type

CARRIED: dict[type, Type] = {bool: Scalar(bool), int: Scalar(int), float: Scalar(float), str: STR}
"""The classes that can pass to Python and back in the midst of native code."""


@dataclass(frozen=True, eq=False)
class CallOut(Labelled):
    label: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    """One of `CARRIED` stands for the next operand, and anything else for itself."""
    result: type


declare("heap::new", "words", Level.NATIVE, effects=Effect.ALLOCATES)  # all zeros
# `field` names the attribute, if the word is an instance's or a cell's. Words of different fields are never the same.
# In a gradient, `place` names a field of all the objects that may be one, and `given` says that some are the caller's.
# `input`: this one read stands for all those of a field of the caller's, which is only "read" or also "written".
_WORD = {"field": str, "place": str, "given": bool, "input": str}
declare("heap::get", "address", Level.NATIVE, effects=Effect.READS, attributes=_WORD)
declare("heap::set", "address, value", Level.NATIVE, effects=Effect.WRITES, attributes=_WORD)
declare("heap::copy", "target, source, words", Level.NATIVE, effects=Effect.READS | Effect.WRITES)
# One of `abi.routines`. A query changes nothing that a program can see, and is inlined. A call may also allocate.
declare("heap::query", "*operands", Level.NATIVE, effects=Effect.READS, attributes={"routine": object})
declare("heap::call", "*words", Level.NATIVE, effects=Effect.READS | Effect.WRITES, attributes={"routine": object})
# Python calls a function that has no effects. The outputs are whether it gave a result of its class, and that result.
declare(
    "heap::call_out",
    "*operands",
    Level.NATIVE,
    effects=Effect.READS | Effect.WRITES,
    attributes={"call": Labelled},
    variadic_results=True,
)
# Frees, if enough has been allocated to make it worth while, whatever the checkpoint's values cannot reach.
declare("heap::collect", "checkpoint", Level.NATIVE, effects=Effect.WRITES)

HEAP_ALLOCATIONS = frozenset({"heap::new", "heap::call", "heap::call_out"})
