"""Runs the user's code without leaving a trace: on copies, with globals and random state put back afterwards."""

from __future__ import annotations

import contextlib
import copy
import io
import random
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ops.values.scripted import original, script_of
from nbcompiler.ops.values.typeof import is_definition
from nbcompiler.ops.values.variables import Variable

Bindings = Iterable[tuple[Variable, Any]]


class CannotRun(Exception):
    """Check or Profile has nothing that it may run. The message says what to do."""


@dataclass
class Sandbox:
    arguments: list[Any]
    printed: io.StringIO


@contextlib.contextmanager
def holding(bindings: Bindings) -> Iterator[None]:
    """Give variables other values for a while."""
    with contextlib.ExitStack() as undo:
        for variable, value in bindings:
            undo.callback(_assign, variable, variable.get())
            _assign(variable, value)
        yield


def _assign(variable: Variable, value: Any) -> None:
    if variable.get() is not value:
        variable.set(UNBOUND)  # a built-in shows through again, and needs no global of its name
        if variable.get() is not value:
            variable.set(value)


@contextlib.contextmanager
def uncompiled(namespace: dict[str, Any]) -> Iterator[None]:
    """Have a function's helpers, and the methods of the classes beside it, run as plain Python too."""
    helpers = [(Variable(namespace, name), original(x)) for name, x in namespace.items() if script_of(x)]
    classes = [x for x in namespace.values() if issubclass(type(x), type)]
    methods = [(cls, name, x) for cls in classes for name, x in vars(cls).items() if script_of(x)]
    with holding(helpers), contextlib.ExitStack() as undo:
        for cls, name, method in methods:
            undo.callback(setattr, cls, name, method)
            setattr(cls, name, original(method))
        yield


@contextlib.contextmanager
def sandbox(arguments: Sequence[Any], bindings: Bindings) -> Iterator[Sandbox]:
    variables = dict(bindings)
    copies = faithful_copies([*arguments, *variables.values()])
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        undo.enter_context(holding(zip(variables, copies[len(arguments) :])))
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        yield Sandbox(copies[: len(arguments)], undo.enter_context(contextlib.redirect_stdout(io.StringIO())))


def faithful_copies(values: Sequence[Any]) -> list[Any]:
    """Deep copies in which arrays keep their strides and their overlaps, since the compiled code depends on both."""
    memo: dict[int, Any] = {id(value): value for value in values if is_definition(value)}
    roots: dict[int, np.ndarray[Any, Any]] = {}
    for array in arrays_in(values):
        root = array.base if type(array.base) is np.ndarray else array
        if type(array) is np.ndarray and array.size and root.flags.forc and not root.dtype.hasobject:
            if id(root) not in roots:
                roots[id(root)] = root.copy(order="K")
            offset = array.ctypes.data - root.ctypes.data
            memo[id(array)] = clone = np.ndarray(array.shape, array.dtype, roots[id(root)], offset, array.strides)
            clone.flags.writeable = array.flags.writeable
    try:
        return copy.deepcopy(list(values), memo)
    except Exception as error:
        raise CannotRun(f"This runs on copies, and an argument or a global cannot be copied ({error}).") from error


def arrays_in(value: Any, depth: int = 4) -> list[np.ndarray[Any, Any]]:
    if isinstance(value, np.ndarray):
        return [value]
    items = list(value.values()) if isinstance(value, dict) else value
    if not depth or not isinstance(items, list | tuple):
        return []
    return [array for item in items for array in arrays_in(item, depth - 1)]
