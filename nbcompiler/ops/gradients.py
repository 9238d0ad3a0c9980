"""The ops of a gradient: the tape, which is a stack from the forward pass to the backward one, and two for Python."""

from typing import Any, NoReturn

import numpy as np

from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ir.types import Object

TAPE = Object("tape")


def _push(tape: list[tuple[Any, int]], value: Any, *sizes: int, by_reference: bool = False) -> None:
    below = tape[-1][1] if tape else 0
    tape.append((value, below) if by_reference else (value.copy(order="K"), below + value.nbytes))


def _size(tape: list[tuple[Any, int]]) -> np.int64:
    return np.int64(tape[-1][1] if tape else 0)


def _no_fallback(value: Any) -> NoReturn:
    raise CompileError("this call leaves native code, and Python has no gradient to give")


declare("tape::new", "", Level.ARRAYS, effects=Effect.ALLOCATES, evaluate=list)
declare("tape::size", "tape", Level.ARRAYS, effects=Effect.READS, evaluate=_size)  # in bytes
# An array is copied, and both ops are given its sizes. One that is kept `by_reference` must never change.
_STACK: dict[str, Any] = {"effects": Effect.READS | Effect.WRITES, "attributes": {"by_reference": bool}}
declare("tape::push", "tape, value, *sizes", Level.ARRAYS, evaluate=_push, **_STACK)
declare("tape::pop", "tape, *sizes", Level.ARRAYS, evaluate=lambda tape, *_, **__: tape.pop()[0], **_STACK)

# The end of a gradient's fallback. Its type is that of the value and the derivatives.
declare("grad::no_fallback", "value", Level.PYTHON, effects=Effect.RAISES, evaluate=_no_fallback)
# The values of a dict that has been passed as a record, as a plain tuple.
declare("grad::values", "entries", Level.PYTHON, evaluate=lambda x: (*(x.values() if type(x) is dict else x),))
# The function's result, which may be an array with no axes, or an int on some paths.
declare("grad::as_scalar", "result", Level.PYTHON, evaluate=lambda x: x[()] if isinstance(x, np.ndarray) else x)
