"""`script`, and the compiled function that it makes."""

from __future__ import annotations

import functools
import html
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast, overload

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context, decline
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.variant import Mode, Variant
from nbcompiler.explore.explain import Explanation, explain, explain_uncompiled
from nbcompiler.frontend.quiet import without_syntax_warnings
from nbcompiler.frontend.unit import Uncompilable, Unit, file_of, header_of, renamed, signature_of, unit_of
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph
from nbcompiler.library.composite import composite_of
from nbcompiler.ops.devices import DEVICES
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.classes import INSTALLED
from nbcompiler.ops.values.scripted import ATTRIBUTE, Scripted, original, script_of
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.regions.report import refusal
from nbcompiler.runtime.cuda.residence import call_on_device, copied_to_host
from nbcompiler.runtime.host import Entry
from nbcompiler.runtime.tracebacks import tidy
from nbcompiler.splice.code import body_code, calling_code, function_code
from nbcompiler.splice.plan import Plan, plan_stretches
from nbcompiler.splice.rewrite import Splicer
from nbcompiler.splice.stretch import MOST_SCREENS, SyntaxDispatcher, screens_of
from nbcompiler.tasks.sources import Sources, restore_sources, sources_of
from nbcompiler.wrappers import calling_op, running_graph

METHODS = ("stages", "explain", "explore", "profile", "to_mlir", "_repr_html_")
ATTRIBUTES = frozenset({ATTRIBUTE, "py_func", "graph", *METHODS})


class _HasScript(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return script_of(value) is not None


class ScriptFunction(metaclass=_HasScript):
    """What `script` gives: a function that is compiled for each kind of arguments that it is called with.

    It is a plain Python function, so that a call with nothing to gain costs what it always did. It has these
    attributes. `explain`, `explore`, `stages` and `to_mlir` take the arguments of a call, and show how it is compiled.
    """

    py_func: FunctionType
    """The original."""
    graph: Graph
    """The graph after the front end, before any call has given it types."""
    stages: Callable[..., list[pipeline.Stage]]
    explain: Callable[..., Explanation]
    explore: Callable[..., Any]
    profile: Callable[..., Any]
    to_mlir: Callable[..., str]

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...


class _ShownGraph(Graph):
    """A function's attributes are pickled with it, and this one is made again where it lands."""

    script: Script

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.script, "graph")


class _FunctionDispatcher(SyntaxDispatcher):
    def __init__(self, graph: Graph, script: Script) -> None:
        super().__init__(graph, script.context, script.follow, script.py_func)
        self.script, self.has_syntax = script, script.unit.graph is None

    def compile(self, call: Call) -> Variant:
        variant = super().compile(call)
        if variant.mode is Mode.MIXED:
            self.script.plan(variant)
        return variant


class Script(Scripted):
    """All that stands behind a compiled function."""

    def __init__(self, py_func: FunctionType, context: Context, function: FunctionType | None = None) -> None:
        super().__init__(function or copy_of(py_func), py_func, context.device)
        self.context = context
        self.on_call: Callable[[Sequence[Any]], object] = decline
        """Is given the arguments of the first call, and of each that is only looked at."""
        self.plans: dict[Variant, Plan] = {}
        self.dispatcher: Dispatcher | None = None
        self.graph: Graph | None = None
        self.enter: Entry = self._enter_first
        self._binder = make_binder(py_func)
        try:
            with context.surviving_faults():
                self._read_source()
            if not hasattr(self, "code"):
                raise Uncompilable("the compiler failed on it")
        except Uncompilable as error:
            self.dispatcher, self.obstacle = None, str(error)
            is_refused = context.strict or (context.device != "cpu" and context.on_fault is None)
            self._install(self._refusing_code() if is_refused else py_func.__code__)
        self._set_attributes()

    def _set_attributes(self) -> None:
        attributes = {ATTRIBUTE: self, "py_func": self.py_func, "graph": self.graph}
        attributes |= {name: getattr(self, name) for name in METHODS}
        attributes["_portable"] = self.py_func  # pickles of the first format name this
        attributes["__numba__"] = "py_func"  # `numba.njit` then reads the user's own bytecode
        vars(self.function).update(attributes)

    def take_over(self, function: FunctionType) -> bool:
        """Serve a function that running the same `def` again has made, if it is alike in all that was compiled in.

        The old function keeps the code that it has, which stays right.
        """
        old, plain = self.function, self.py_func
        if script_of(old) is not self or function.__code__ is not plain.__code__ or function.__closure__:
            return False
        if function.__kwdefaults__ or not all(_has_same_header(function, other) for other in (old, plain)):
            return False
        function.__defaults__, function.__code__, self.function = old.__defaults__, self.code, function
        self._set_attributes()
        return True

    def _read_source(self) -> None:
        with compiling(Graph()):
            self.unit = unit_of(self.py_func)
            graph = pipeline.front_end(self.unit)
            pipeline.check_declared_shapes(graph, self.py_func)
            self.dispatcher = _FunctionDispatcher(graph, self)
            self.splicer = Splicer(
                self.unit, self.context, self.write_code, functools.partial(compile_helper, self.context)
            )
            self.graph = graph.copy()
            self.graph.__class__ = _ShownGraph
            cast(_ShownGraph, self.graph).script = self
            try:
                self.write_code()
            except SyntaxError as error:
                raise Uncompilable(f"Python cannot compile it again ({error.msg})") from None

    def _refusing_code(self) -> Any:
        code = self.py_func.__code__
        unit = Unit(code.co_name, file_of(self.py_func), list(signature_of(self.py_func).parameters), [], {})
        return calling_code(self.py_func, replace(unit, qualname=code.co_qualname), self)

    def _enter_first(self, *arguments: Any) -> Sequence[Any] | None:
        if self.dispatcher is None and self.context.strict:
            raise refusal(self.obstacle, header_of(self.py_func))
        if self.dispatcher is None:
            problem = f"this function cannot run on the GPU: {self.obstacle}"
            raise CompileError(problem, header_of(self.py_func), "Define it without --device cuda.")
        if self.context.device == "cpu":
            self.on_call(arguments)
            return self.dispatcher.enter(*arguments)
        if self.on_call is not decline:
            self.on_call(copied_to_host(arguments))
        results: Sequence[Any] | None = call_on_device(self.dispatcher, arguments)
        return results

    def plan(self, variant: Variant) -> None:
        self.splicer.try_again()
        plan = plan_stretches(self.unit, self.splicer.variables, variant.placed)
        plan = next((known for known in self.plans.values() if known == plan), plan)
        try:
            body = FunctionType(
                body_code(self.py_func, self.splicer, plan), self.unit.namespace, closure=self.py_func.__closure__
            )
        except SyntaxError:  # the blocks that are added make it nest too deeply
            plan = Plan()
        if plan:
            self.plans[variant], variant.instead = plan, lambda *arguments: (body(*arguments),)
        else:
            variant.leave_to_python()

    def follow(self) -> None:
        assert self.dispatcher is not None
        if self.context.device == "cpu":
            self.enter = self.dispatcher.enter
            self.write_code()

    def write_code(self) -> None:
        assert self.dispatcher is not None
        self.plans = {variant: plan for variant, plan in self.plans.items() if variant in self.dispatcher.variants}
        mixed: dict[int, tuple[Plan, list[Any]]] = {}
        for variant, plan in list(self.plans.items())[-MOST_SCREENS:]:
            if variant.kind_screen is not None and not variant.is_outdated():
                names = dict(zip(variant.placed.inputs, self.unit.parameters))
                mixed.setdefault(id(plan), (plan, []))[1].append((variant.kind_screen, names))
        plain = screens_of(self.dispatcher, self.unit.parameters)
        with without_syntax_warnings():
            self._install(function_code(self.py_func, self.splicer, self, plain, list(mixed.values())))

    def _install(self, code: Any) -> None:
        if self.function.__code__ is getattr(self, "code", self.function.__code__):  # or the user has replaced it
            self.function.__code__ = self.code = code

    def example(self, /, *args: Any, **kwargs: Any) -> Sequence[Any]:
        """A value for each parameter, for a call that is only looked at. An array on a GPU is copied to the host."""
        binder = self._binder
        binder.__defaults__, binder.__kwdefaults__ = self.function.__defaults__, self.function.__kwdefaults__
        try:
            arguments = tuple(binder(*args, **kwargs))
        except TypeError as error:
            is_method = self.py_func.__code__.co_varnames[:1] == ("self",)
            error.add_note("Give the arguments of a call" + (", with the instance first." if is_method else "."))
            tidy(error)
            raise
        arguments = copied_to_host(arguments) if self.context.device == "cuda" else arguments
        self.on_call(arguments)
        return arguments

    def __getstate__(self) -> tuple[Any, ...]:
        """Machine code does not travel. The function and its source do, and are compiled again where they land."""
        return self.function, self.py_func, sources_of(self.py_func), self.context.strict, self.context.device

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        function, py_func, sources, strict, device = state
        restore_sources(sources, py_func)
        Script.__init__(self, py_func, Context(py_func.__globals__, strict, device=device), function)

    def stages(self, /, *args: Any, **kwargs: Any) -> list[pipeline.Stage]:
        """The graph after each pass, for these arguments. Nothing is run.

        Each stage has a `.name` and a `.graph`, and its `.run(...)` calls it on the reference interpreter.
        """
        arguments, dispatcher = self.example(*args, **kwargs), self.dispatcher
        if dispatcher is None:
            problem = f"this function has no graph: {self.obstacle}"
            raise CompileError(problem, header_of(self.py_func), "It runs as Python.")
        with compiling(dispatcher.graph):
            passes = (*pipeline.FRONT_END, *dispatcher.passes)
            stages = list(pipeline.record_stages(self.unit, dispatcher.describe(arguments), passes))
        for stage in stages:
            stage.bind = self.example
        return stages

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Where each line runs for these arguments, and why. Nothing is run.

        `native` is generated machine code, `library` is a call into NumPy, and `python` is the interpreter. The result
        prints as a listing, and each of its `.lines` has a `.number`, a `.placement` and `.remarks`.
        """
        arguments, code = self.example(*args, **kwargs), self.py_func.__code__
        if self.dispatcher is None:
            numbers = sorted({line for _, _, line in code.co_lines() if line})
            return explain_uncompiled(code.co_name, file_of(self.py_func), numbers, self.obstacle)
        variant = self.dispatcher.variant_to_show(arguments)
        return explain(self.unit, variant, arguments, self.splicer if variant.mode is Mode.MIXED else None)

    def explore(self, /, *args: Any, **kwargs: Any) -> Any:
        """A widget that steps through the passes for these arguments. Nothing is run."""
        from nbcompiler.explore.session import explore_function

        return explore_function(self, args, kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Any:
        """The time of each line for these arguments, compiled and in plain Python. It runs many times, on copies.

        The result prints as a listing. Each of its `.lines` has a `.number`, `.seconds`, `.python_seconds` and
        `.remarks`.
        """
        from nbcompiler.explore.session import profile_function

        return profile_function(self, args, kwargs)

    def to_mlir(self, /, *args: Any, **kwargs: Any) -> str:
        """An MLIR module, for these arguments; or for any, with `level="composite"`. Nothing is run."""
        from nbcompiler.export import function_to_mlir

        return function_to_mlir(self, args, kwargs)

    def _repr_html_(self) -> str:
        title = html.escape(f"{self.py_func.__name__}{inspect.signature(self.py_func)}")
        body = self.graph._repr_html_() if self.graph else f"<p>Runs as Python: {html.escape(self.obstacle)}.</p>"
        return f"<p><b>compiled function</b> <code>{title}</code></p>{body}"


def compile_helper(context: Context, helper: FunctionType) -> FunctionType:
    if script_of(helper) or helper in IGNORED or helper.__code__.co_filename.startswith(INSTALLED):
        return helper
    return Script(helper, replace(context, namespace=helper.__globals__)).function


def copy_of(function: FunctionType) -> FunctionType:
    clone = renamed(function, function.__qualname__)
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(clone, name, getattr(function, name))
    vars(clone).update(vars(function))
    return clone


def _has_same_header(first: FunctionType, second: FunctionType) -> bool:
    """Whether two functions have the very same objects as their defaults and their annotations."""
    ours, theirs = ([*(f.__defaults__ or ()), *f.__annotations__.values()] for f in (first, second))
    return list(map(id, ours)) == list(map(id, theirs))


def _restore(function: FunctionType, qualname: str, sources: Sources, strict: bool, device: str) -> FunctionType:
    """Opens a pickle of the first format."""
    owner = function.__globals__.get(qualname)
    if script_of(owner) and original(owner) is function:
        return cast(FunctionType, owner)  # it was stored by name
    restore_sources(sources, function)
    return Script(renamed(function, qualname), Context(function.__globals__, strict, device=device)).function


def make_binder(function: FunctionType) -> FunctionType:
    """A function with the same parameters that gives them as a list. Python then binds them, and words any error."""
    parameters = signature_of(function).parameters
    bare = inspect.Signature([inspect.Parameter(name, parameter.kind) for name, parameter in parameters.items()])
    binder: FunctionType = eval(compile(f"lambda {str(bare)[1:-1]}: [{', '.join(parameters)}]", __file__, "eval"), {})
    binder.__qualname__ = function.__qualname__
    return binder


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise ValueError(f"the device must be one of {', '.join(DEVICES)}, not {device!r}")


@overload
def script(function: Callable[..., Any] | Graph, /, device: str = ..., strict: bool = ...) -> ScriptFunction: ...
@overload
def script(*, device: str = ..., strict: bool = ...) -> Callable[[Callable[..., Any]], ScriptFunction]: ...
def script(function: Callable[..., Any] | Graph | None = None, /, device: str = "cpu", strict: bool = False) -> Any:
    """Compile a function of ordinary Python and NumPy. Also a decorator, with or without arguments.

    The result gives the same answers. Whatever cannot be compiled runs as Python, and `.explain(...)` says which lines
    and why. With `strict`, such a line is a `CompileError` instead.

    With `device="cuda"`, array work runs on an NVIDIA GPU. NumPy arrays give NumPy arrays, and device arrays (CuPy's,
    PyTorch's) are used in place and give device arrays.

    It also takes a composite op, or a graph. The globals that a parsed graph names are those of the caller.
    """
    check_device(device)
    if function is None:
        return functools.partial(script, device=device, strict=strict)
    if isinstance(function, Graph):
        function = running_graph(function, sys._getframe(1).f_globals)
    if not isinstance(function := original(function), FunctionType):
        raise TypeError(f"script() takes a function written in Python, not {type(function).__name__}")
    if op := composite_of(function):
        function = calling_op(function, op)
    return Script(function, Context(function.__globals__, strict, device=device)).function
