"""From any callable to a plain function with a parameter for each argument, which is what the compiler takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from nbcompiler.ir.source import SourceFile
from nbcompiler.library.composite import composite_of
from nbcompiler.ops.values.scripted import original
from nbcompiler.wrappers import register


class Unwrapped(NamedTuple):
    """A callable, less the arguments that it supplies itself."""

    function: Any
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}  # noqa: RUF012  (it is never changed)


def unwrapped(function: Callable[..., Any]) -> Unwrapped:
    if type(function) is partial:
        inner = unwrapped(function.func)
        return Unwrapped(inner.function, (*inner.args, *function.args), inner.kwargs | function.keywords)
    if type(function) is MethodType:
        return unwrapped(partial(function.__func__, function.__self__))
    if not isinstance(function, type) and isinstance(method := type(function).__call__, FunctionType):
        return unwrapped(partial(method, function))
    return Unwrapped(original(function))


def is_plain(function: Any) -> bool:
    is_written = isinstance(function, FunctionType) and not composite_of(function)
    return is_written and not function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)


def calling(function: Any, count: int, keywords: Sequence[str]) -> FunctionType:
    """A plain function that only calls another, with so many positional arguments and these keywords."""
    names = [f"argument{number}" for number in range(count)]
    header, arguments = ", ".join([*names, *keywords]), ", ".join([*names, *(f"{key}={key}" for key in keywords)])
    lines = f"def call({header}):\n", f"    return function({arguments})\n"
    register(file := SourceFile(f"<call({header})>", lines))
    namespace: dict[str, Any] = {"function": function}
    exec(compile("".join(lines), file.name, "exec"), namespace)
    made: FunctionType = namespace["call"]
    return made
