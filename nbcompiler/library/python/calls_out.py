"""Calls of Python's own functions from the midst of native code, for work that is too rare to have a native form.

Such a function takes numbers and strings, and has no effects. So if it raises, a guard fails and Python calls it again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbcompiler.abi.slots import slot_types
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, F64, I64
from nbcompiler.library.tracing.conversions import from_slots, reference, to_slots
from nbcompiler.library.tracing.queries import class_of, describe, is_array, is_complex, is_string, known, machine_value
from nbcompiler.library.tracing.tracer import Choice, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.heap import CARRIED, CallOut


def _pattern(b: Tracer, label: str, x: Traced, operands: list[tuple[type, Value]]) -> Any:
    """A value with a class in the place of each part that varies. Those parts are added to `operands`."""
    if type(x := known(x)) is tuple:
        return tuple(_pattern(b, label, item, operands) for item in x)
    if x is None or type(x) in CARRIED or isinstance(x, np.generic):
        return x
    if is_string(x):
        operands.append((str, reference(b, x)))
        return str
    if isinstance(x, Choice) or not isinstance(x, Number | Value) or is_array(x) or is_complex(x):
        raise Unsupported(f"{label}() is called as it is on {describe(x)}")
    if (dtype := dtype_of(value := machine_value(b, x))) == np.uint64:
        raise Unsupported(f"{label}() is called as it is on a uint64")
    cls, slot = {"b": (bool, B8), "f": (float, F64)}.get(dtype.kind, (int, I64))
    operands.append((cls, b.cast(value, slot.dtype)))
    return class_of(x)


def _filled(pattern: Any, operands: Iterator[Any]) -> Any:
    if type(pattern) is tuple:
        return tuple([_filled(part, operands) for part in pattern])
    return pattern(next(operands)) if type(pattern) is type else pattern


def _call_filled(function: Callable[..., Any], pattern: tuple[Any, ...], *operands: Any) -> Any:
    return function(*_filled(pattern, iter(operands)))


def _attempt(b: Tracer, function: Callable[..., Any], arguments: Sequence[Traced], result: type) -> list[Value]:
    """Whether the call has given a result, and that result."""
    operands: list[tuple[type, Value]] = []
    pattern = _pattern(b, label := function.__name__, tuple(arguments), operands)
    if any(type(part) is tuple or (type(part) is type and part not in CARRIED) for part in pattern):
        function, pattern = partial(_call_filled, function, pattern), tuple(cls for cls, _ in operands)
    types = [B8, *slot_types(CARRIED[result])]
    call = CallOut(label, function, pattern, result)
    return b.insert("heap::call_out", [value for _, value in operands], types, call=call).outputs


def call_out(b: Tracer, function: Callable[..., Any], arguments: Sequence[Traced], result: type) -> Traced:
    if b.path is not None:  # this is one option of several, and the others' operands are placeholders
        return _where(b, b.path, b.uninitialized(*slot_types(CARRIED[result])), function, arguments, result)
    held, value = _attempt(b, function, arguments, result)
    b.guard(held)
    return from_slots(b, CARRIED[result], iter([value]))


def unless(b: Tracer, is_rare: Value, usual: Traced, function: Callable[..., Any], *arguments: Traced) -> Traced:
    """A result that native code has found, or in a rare case Python's."""
    (value,) = to_slots(b, usual, CARRIED[class_of(usual)])
    return _where(b, is_rare, value, function, arguments, class_of(usual))


def _where(
    b: Tracer, test: Value, otherwise: Value, function: Callable[..., Any], arguments: Sequence[Traced], result: type
) -> Traced:
    branch = b.branch(test)
    with b.before(branch.blocks[0].end):
        b.anchor.set_inputs(_attempt(b, function, arguments, result))
    branch.blocks[1].end.set_inputs([b.flag(True), otherwise])
    b.guard(branch.add_output(B8))
    return from_slots(b, CARRIED[result], iter([branch.add_output(otherwise.type)]))
