"""`grad` and `value_and_grad`, and the compiled function that they make."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple, cast

from nbcompiler import pipeline
from nbcompiler.abi.deoptimise import numpy_is_quiet
from nbcompiler.compiling import compiling
from nbcompiler.explore.compilation import Subject, record
from nbcompiler.explore.explain import Explanation, explain
from nbcompiler.explore.sandbox import CannotRun, faithful_copies
from nbcompiler.explore.session import open_explorer, profile_subject
from nbcompiler.frontend.unit import header_of, signature_of
from nbcompiler.function import ScriptFunction, make_binder
from nbcompiler.gradients.callables import calling, is_plain, unwrapped
from nbcompiler.gradients.cases import Case, Nests, nest_of
from nbcompiler.ir.errors import CompileError
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.scripted import ATTRIBUTE, Scripted, script_of
from nbcompiler.passes.gradients.refusals import no_gradient
from nbcompiler.runtime.tracebacks import tidy
from nbcompiler.tasks.sources import Sources, restore_sources, sources_of

METHODS = ("stages", "explain", "explore", "profile")


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> ScriptFunction:
    """The gradient of a function of ordinary Python and NumPy whose result is a real scalar, as a compiled function.

    It takes the same arguments, and gives the derivative by the positional argument numbered `argnums`; or for a
    sequence of numbers, a tuple of derivatives. Such an argument is a float, an array of floats, or a tuple, list or
    dict of those, and its derivative has the same form. What cannot be differentiated is a `CompileError` on its line.
    """
    return cast(ScriptFunction, Gradient(function, argnums, gives_value=False).function)


def value_and_grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> ScriptFunction:
    """As `grad`, but the compiled function gives a pair: the function's own result, and the gradient."""
    return cast(ScriptFunction, Gradient(function, argnums, gives_value=True).function)


class Prepared(NamedTuple):
    case: Case
    inputs: list[Any]
    nests: Nests
    positions: list[int]
    """The parameter that each of `argnums` stands for."""


class Gradient(Scripted):
    """All that stands behind the function that `grad` gives."""

    def __init__(self, of: Callable[..., Any], argnums: int | Sequence[int], gives_value: bool) -> None:
        if not callable(of) or isinstance(script_of(of), Gradient):
            kind = "another gradient" if callable(of) else type(of).__name__
            raise TypeError(f"a gradient is taken of a function, not of {kind}")
        self.of, self.argnums, self.gives_value = of, argnums, gives_value
        self.is_single = not isinstance(argnums, Sequence)
        self.numbers = [*map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums])]
        if not self.numbers:
            raise ValueError("argnums must name at least one argument")
        self.target = unwrapped(of)
        self.callees: dict[Hashable, tuple[FunctionType, FunctionType]] = {}
        self.cases: dict[Hashable, Case] = {}

        def gradient(*args: Any, **kwargs: Any) -> Any:
            return self(args, kwargs)

        function = cast(FunctionType, gradient)
        super().__init__(function, function, "cpu")
        self.code = function.__code__
        function.__name__ = function.__qualname__ = f"grad_{getattr(self.target.function, '__name__', 'function')}"
        vars(function).update({ATTRIBUTE: self, **{name: getattr(self, name) for name in METHODS}})
        with suppress(ValueError):  # a ufunc may have none
            vars(function)["__signature__"] = inspect.signature(of)
        IGNORED.add(function)  # compiled code calls it as it is

    def __reduce__(self) -> tuple[Any, ...]:
        """The function's source travels with it, and is compiled again where it lands."""
        sources = sources_of(self.target.function) if is_plain(self.target.function) else None
        return Gradient, (self.of, self.argnums, self.gives_value), sources

    def __setstate__(self, sources: Sources) -> None:
        restore_sources(sources, self.target.function)

    def __call__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not numpy_is_quiet():  # only NumPy can raise what `np.errstate` asks for
            self._run_in_python(args, kwargs)
        try:
            call = self.prepare(args, kwargs)
            if (results := call.case.dispatcher.enter(*call.inputs)) is None:
                raise no_gradient("native code cannot take these arguments", header_of(call.case.function))
        except CompileError as error:
            refusal = error
        else:
            value, *derivatives = results[0]
            nested = call.case.nested(iter(derivatives), call.nests)
            gradient = nested[call.positions[0]] if self.is_single else tuple(map(nested.get, call.positions))
            return (value, gradient) if self.gives_value else gradient
        self._run_in_python(args, kwargs)  # if the function is at fault, its own error is the one to give
        raise refusal.with_traceback(None)

    def _run_in_python(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        with suppress(CannotRun):
            function, own, named = self.target
            args, kwargs = faithful_copies([(*own, *args), named | kwargs])
            try:
                function(*args, **kwargs)
            except Exception:
                tidy()
                raise

    def prepare(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Prepared:
        if not all(-len(args) <= number < len(args) for number in self.numbers):
            raise TypeError(f"argnums is {self.argnums}, but the call has {len(args)} positional arguments")
        function, own, named = self.target
        positions = [len(own) + number % len(args) for number in self.numbers]
        args, kwargs = (*own, *args), named | kwargs
        function, binder = self._callee(function, len(args), tuple(kwargs))
        binder.__defaults__, binder.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        arguments = binder(*args, **kwargs)
        nests = {position: nest_of(arguments[position]) for position in positions}
        key = function.__code__, *((position, tree) for position, (tree, _) in nests.items())
        if key not in self.cases:
            self.cases[key] = Case(function, arguments, nests, self.gives_value)
        return Prepared(self.cases[key], self.cases[key].inputs(arguments, nests), nests, positions)

    def _callee(self, function: Any, count: int, keywords: tuple[str, ...]) -> tuple[FunctionType, FunctionType]:
        """The function to compile, and one that gives the value of each of its parameters."""
        if (count, keywords) not in self.callees:
            plain = function if is_plain(function) else calling(function, count, keywords)
            self.callees[count, keywords] = plain, make_binder(plain)
        return self.callees[count, keywords]

    def _subject(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Subject:
        case, inputs, _, _ = self.prepare(args, kwargs)
        signature = signature_of(case.function)

        def run_plain(*inputs: Any) -> Any:
            bound = inspect.BoundArguments(signature, dict(zip(signature.parameters, case.arguments(inputs))))
            return case.function(*bound.args, **bound.kwargs)

        subject = Subject(self.function.__name__, case.unit, case.dispatcher, inputs, run_plain, is_gradient=True)
        subject.as_written = (
            lambda *inputs: case.arguments(inputs),
            "form one region" if case.as_records else "build arguments",
        )
        return subject

    def stages(self, /, *args: Any, **kwargs: Any) -> list[pipeline.Stage]:
        """The graph after each pass. From `differentiate` on, its `.run(...)` gives a flat tuple.

        That holds the function's value, or NaN if `grad` has no use for it, and then the derivative by each leaf.
        """
        subject = self._subject(args, kwargs)
        with compiling(subject.dispatcher.graph):
            call = subject.dispatcher.describe(subject.arguments or ())
            stages = list(pipeline.record_stages(subject.unit, call, subject.passes))
        subject.bind_first(stages)
        for stage in stages:
            stage.bind = lambda *args, _bind=stage.bind, **kwargs: _bind(*self.prepare(args, kwargs).inputs)
        return stages

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What is done with each line for these arguments, and what it keeps for the backward pass. Nothing is run."""
        case, inputs, _, _ = self.prepare(args, kwargs)
        return explain(case.unit, case.dispatcher.variant_for(inputs), inputs)

    def explore(self, /, *args: Any, **kwargs: Any) -> Any:
        """A widget that steps through the passes for these arguments, differentiation among them. Nothing is run."""
        subject = self._subject(args, kwargs)
        return open_explorer([record(subject, subject.passes)])

    def profile(self, /, *args: Any, **kwargs: Any) -> Any:
        """The time of each line with its adjoint, beside that of the function alone in plain Python."""
        subject = self._subject(args, kwargs)
        code = self.prepare(args, kwargs).case.function.__code__
        return profile_subject(subject, code, lambda *inputs: subject.dispatcher.enter(*inputs))
