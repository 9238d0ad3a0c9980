"""What a solver is given to call, taken apart into a function and the arguments that come with it.

Each is compiled inside a small *adapter*, whose loop runs once. The solver's own loop is out of the compiler's sight,
and this one stands for it: lists are adopted, rare arms are cold, and LAPACK is called natively, as in any loop.

    def adapter(once, function, fixed0, varying0):
        for _ in range(once):
            result = np.asarray(function(varying0, fixed0))
        return result
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from keyword import iskeyword
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context
from nbcompiler.dispatch.solvers.binding import Binding, BindingDispatcher, Refusal, Terms
from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.source import SourceFile
from nbcompiler.library.tracing.rules import kind_of
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.classes import INSTALLED, is_plain_class
from nbcompiler.ops.values.scripted import original
from nbcompiler.runtime.calling.generated import numbered

MOST_ADAPTERS = 64


class Form(NamedTuple):
    """How a target is called. Targets of one form share their adapters."""

    code: Hashable
    method: str
    """The name of a method of `function`, after a dot; or nothing."""
    leading: int
    keywords: tuple[str, ...]

    def call(self, varying: Sequence[str], fixed: Sequence[str]) -> str:
        """`fixed` names the leading arguments, the user's `args`, and then the keywords."""
        end = len(fixed) - len(self.keywords)
        named = map("{}={}".format, self.keywords, fixed[end:])
        arguments = *fixed[: self.leading], *varying, *fixed[self.leading : end], *named
        return f"function{self.method}({', '.join(arguments)})"


class Target(NamedTuple):
    form: Form
    function: Any
    fixed: tuple[Any, ...]


@lru_cache(maxsize=256)
def _first_like(code: CodeType, file: str, name: str) -> CodeType:
    """The first that was seen of the equal code objects with this file and this name."""
    return code


def _without_defaults(closure: FunctionType) -> FunctionType:
    """A caller's code is written anew as it learns, and its lambdas' with it. Each copy would be compiled again."""
    code = closure.__code__
    if (first := _first_like(code, code.co_filename, code.co_qualname)) is code and not closure.__defaults__:
        return closure
    return FunctionType(first, closure.__globals__, closure=closure.__closure__)


def target_of(given: Any, varying: int, args: tuple[Any, ...]) -> Target | None:
    """None for what could not be compiled."""
    leading: tuple[Any, ...] = ()
    named: dict[str, Any] = {}
    if type(given) is partial:
        given, leading, named = given.func, given.args, given.keywords
    method = ""
    if type(given) is MethodType and type(given.__self__).__module__.startswith("scipy.stats."):
        given, method = given.__self__, f".{given.__name__}"
    elif type(given) is MethodType:
        given, leading = given.__func__, (given.__self__, *leading)
    if type(given) is FunctionType:
        if (code := original(given).__code__).co_filename.startswith(INSTALLED) and not kind_of(given):
            return None
        if "<" in code.co_qualname and not (given.__kwdefaults__ or vars(given) or given in IGNORED):
            defaults = given.__defaults__ or ()
            missing = code.co_argcount - len(leading) - varying - len(args) if defaults else 0
            if not defaults or (not named and 0 <= missing <= len(defaults)):  # in `lambda x, k=k: ...`, `k` is data
                given, args = _without_defaults(given), args + defaults[len(defaults) - missing :]
    elif method or is_plain_class(type(given)):
        code = type(given)
    elif kind_of(given):
        code = id(given)
    else:
        return None
    if named and not all(name.isidentifier() and not iskeyword(name) for name in named):
        return None
    return Target(Form(code, method, len(leading), tuple(named)), given, (*leading, *args, *named.values()))


class Adapters:
    """The compiled adapters of one function or cell."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.dispatchers: dict[Hashable, BindingDispatcher] = {}

    def bind(self, target: Target, varying: Sequence[Any], result: str, terms: Terms) -> Binding | Refusal | None:
        """`result` has a `{}` for the call."""
        key = target.form, len(target.fixed), len(varying), result, terms
        if not (dispatcher := self.dispatchers.get(key)):
            fixed, own = numbered(len(target.fixed), "fixed"), numbered(len(varying), "varying")
            source = f"""def adapter({", ".join(["once", "function", *fixed, *own])}):
    for _ in range(once):
        result = {result.format(target.form.call(own, fixed))}
    return result
"""
            dispatcher = self.add(key, source, {}, len(varying), terms)
        return dispatcher.enter(1, target.function, *target.fixed, *varying)  # type: ignore[return-value]

    def is_harmless(self, function: Any, varying: Sequence[Any], args: tuple[Any, ...]) -> bool:
        """Whether Python can call a function on such arguments, and change nothing that a binding has read ahead."""
        if not (target := target_of(function, len(varying), args)):
            return False
        binding = self.bind(target, varying, "np.float64({})", Terms())
        return isinstance(binding, Binding) and not binding.runner.has_cold_arms

    def add(self, key: Hashable, source: str, names: dict[str, Any], varying: int, terms: Terms) -> BindingDispatcher:
        (definition,) = ast.parse(source).body
        assert isinstance(definition, ast.FunctionDef)
        file, parameters = (
            SourceFile("<solver>", (*source.splitlines(True),)),
            [each.arg for each in definition.args.args],
        )
        unit = Unit(definition.name, file, parameters, definition.body, {"np": np, "math": math, **names})
        with compiling(Graph()):
            dispatcher = BindingDispatcher(pipeline.front_end(unit), self.context, varying, terms)
            self.dispatchers = {**dict(list(self.dispatchers.items())[-MOST_ADAPTERS:]), key: dispatcher}
        return dispatcher


def with_globals(function: Callable[..., Any], **names: Any) -> Callable[..., Any]:
    """A copy of one of SciPy's functions that sees other values for some of its globals."""
    copy = FunctionType(
        function.__code__, function.__globals__ | names, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
