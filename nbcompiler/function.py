"""`script`, and the compiled function that it makes."""

from __future__ import annotations

import functools
import html
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, overload

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch import Context, Dispatcher
from nbcompiler.explore.explain import Explanation, explain, explain_uncompiled
from nbcompiler.frontend.unit import Uncompilable, file_of, header_of, renamed, signature_of, unit_of
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.lexer import to_html
from nbcompiler.ir.source import SourceFile
from nbcompiler.ops.devices import DEVICES
from nbcompiler.ops.typeof import Scripted
from nbcompiler.passes.placed import refusal
from nbcompiler.runtime.cuda.residence import call_on_device, copied_to_host
from nbcompiler.runtime.tracebacks import tidy
from nbcompiler.tasks.sources import Sources, restore_sources, sources_of


def _shared(name: str) -> Any:
    """An attribute of the original function."""
    return property(
        lambda self: getattr(self.py_func, f"__{name}__"),
        lambda self, value: setattr(self.py_func, f"__{name}__", value),
    )


class ScriptFunction(Scripted):
    """A function that is compiled for each kind of arguments that it is called with. `py_func` is the original.

    `explain`, `explore`, `stages` and `to_mlir` take the arguments of a call, and show how it is compiled.
    """

    __code__, __globals__, __defaults__, __kwdefaults__ = map(_shared, ("code", "globals", "defaults", "kwdefaults"))

    def __init__(
        self,
        function: FunctionType,
        strict: bool = False,
        on_compile: Callable[[Graph], None] = lambda graph: None,
        device: str = "cpu",
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        super().__init__(function)
        self.context = Context(function.__globals__, strict, on_compile, device)
        self._read_source()

    def _read_source(self) -> None:
        function = self.py_func
        self._code, self._binder = function.__code__, _make_binder(function)
        is_positional = self._code.co_argcount == len(signature_of(function).parameters)
        self._arity = self._code.co_argcount if is_positional else -1
        self.dispatcher: Dispatcher | None = None
        try:
            self.unit = unit_of(function)
            with compiling(Graph()):
                graph = pipeline.front_end(self.unit)
                pipeline.check_declared_shapes(graph, function)
        except Uncompilable as error:
            self.obstacle = str(error)
        else:
            self.dispatcher = Dispatcher(graph, self.context, function=function)

    def bind(self, *args: Any, **kwargs: Any) -> Sequence[Any]:
        """A value for each parameter."""
        if self._code is not self.py_func.__code__:
            self._read_source()
        binder = self._binder
        binder.__defaults__, binder.__kwdefaults__ = self.py_func.__defaults__, self.py_func.__kwdefaults__
        return tuple(binder(*args, **kwargs))

    def example(self, /, *args: Any, **kwargs: Any) -> Sequence[Any]:
        """As `bind`, for a call that is only looked at. An array on a GPU is copied to the host."""
        try:
            arguments = tuple(self.bind(*args, **kwargs))
        except TypeError as error:
            is_method = self._code.co_varnames[:1] == ("self",)
            error.add_note("Give the arguments of a call" + (", with the instance first." if is_method else "."))
            tidy(error)
            raise
        return copied_to_host(arguments) if self.context.device == "cuda" else arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            is_plain = len(args) == self._arity and not kwargs and self._code is self.py_func.__code__
            arguments = args if is_plain else self.bind(*args, **kwargs)
            if self.dispatcher is None:
                if self.context.strict:
                    raise refusal(self.obstacle, header_of(self.py_func))
                if self.context.device == "cuda":
                    problem = f"this function cannot run on the GPU: {self.obstacle}"
                    raise CompileError(problem, header_of(self.py_func), "Define it without --device cuda.")
                return self.py_func(*args, **kwargs)
            if self.context.device == "cuda":
                return call_on_device(self.dispatcher, tuple(arguments))[0]
            variant = self.dispatcher.variant_for(arguments)
            return variant.run(*arguments)[0] if variant.has_native_code else self.py_func(*args, **kwargs)
        except BaseException as error:
            if not isinstance(error, RecursionError):  # there is no stack left to tidy with
                tidy(error)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code does not travel. The function and its source do, and are compiled again where they land."""
        options = self.context.strict, self.context.device
        return _restore, (self._portable, self.py_func.__qualname__, sources_of(self), *options)

    @functools.cached_property
    def _portable(self) -> FunctionType:
        """`pickle` stores a function by name, and the original's name now means this object. A copy has its own."""
        return renamed(self.py_func, f"{self.py_func.__qualname__}._portable")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _compiled(self) -> Dispatcher:
        if self.dispatcher is None:
            raise CompileError(
                f"this function has no graph: {self.obstacle}", header_of(self.py_func), "It runs as Python."
            )
        return self.dispatcher

    @property
    def graph(self) -> Graph:
        """The graph after the front end, before any call has given it types."""
        return self._compiled().graph.copy()

    def stages(self, /, *args: Any, **kwargs: Any) -> list[pipeline.Stage]:
        """The graph after each pass, for these arguments. Nothing is run.

        Each stage has a `.name` and a `.graph`, and its `.run(...)` calls it on the reference interpreter.
        """
        arguments, dispatcher = self.example(*args, **kwargs), self._compiled()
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
        arguments = self.example(*args, **kwargs)
        if self.dispatcher is not None:
            return explain(self.unit, self.dispatcher.variant_for(arguments))
        numbers = sorted({line for _, _, line in self._code.co_lines() if line})
        return explain_uncompiled(self._code.co_name, file_of(self.py_func), numbers, self.obstacle)

    def explore(self, /, *args: Any, **kwargs: Any) -> Any:
        """A widget that steps through the passes for these arguments. Nothing is run."""
        from nbcompiler.explore.session import explore_function

        return explore_function(self, args, kwargs)

    def to_mlir(self, /, *args: Any, **kwargs: Any) -> str:
        """An MLIR module, for these arguments; or for any, with `level="composite"`. Nothing is run."""
        from nbcompiler.export import function_to_mlir

        return function_to_mlir(self, args, kwargs)

    def __repr__(self) -> str:
        return f"<compiled function {self.py_func.__qualname__}{inspect.signature(self.py_func)}>"

    def _repr_html_(self) -> str:
        title = html.escape(f"{self.py_func.__name__}{inspect.signature(self.py_func)}")
        body = to_html(str(self.graph)) if self.dispatcher else f"<p>Runs as Python: {html.escape(self.obstacle)}.</p>"
        return f"<p><b>compiled function</b> <code>{title}</code></p>{body}"


def _restore(
    function: FunctionType, qualname: str, sources: Sources | SourceFile, strict: bool, device: str = "cpu"
) -> ScriptFunction:
    owner = function.__globals__.get(qualname)
    if isinstance(owner, ScriptFunction) and vars(owner).get("_portable") is function:
        return owner  # it was stored by name
    if isinstance(sources, SourceFile):  # older pickles hold the function's own file alone, and no device
        sources = {next(iter(sources_of(function))): sources}
    restore_sources(sources, function)
    return ScriptFunction(renamed(function, qualname), strict, device=device)


def _make_binder(function: FunctionType) -> FunctionType:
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
def script(function: Callable[..., Any], /, device: str = ..., strict: bool = ...) -> ScriptFunction: ...
@overload
def script(*, device: str = ..., strict: bool = ...) -> Callable[[Callable[..., Any]], ScriptFunction]: ...
def script(function: Callable[..., Any] | None = None, /, device: str = "cpu", strict: bool = False) -> Any:
    """Compile a function of ordinary Python and NumPy. Also a decorator, with or without arguments.

    The result gives the same answers. Whatever cannot be compiled runs as Python, and `.explain(...)` says which lines
    and why. With `strict`, such a line is a `CompileError` instead.

    With `device="cuda"`, array work runs on an NVIDIA GPU. NumPy arrays give NumPy arrays, and device arrays (CuPy's,
    PyTorch's) are used in place and give device arrays.
    """
    check_device(device)
    if function is None:
        return functools.partial(script, device=device, strict=strict)
    function = function.py_func if isinstance(function, ScriptFunction) else function
    if not isinstance(function, FunctionType):
        raise TypeError(f"script() takes a function written in Python, not {type(function).__name__}")
    return ScriptFunction(function, strict, device=device)
