"""From a graph to something that can be called: a variant for each kind of arguments, compiled when first needed.

Functions, a cell's statements and regions that meet unforeseen types all go through the same `Dispatcher`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from nbcompiler import pipeline
from nbcompiler.frontend.unit import Uncompilable
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.types import Array, Literal, Record, Scalar, Type
from nbcompiler.ops.regions import Continuation, numpy_is_quiet, pairs_kept_apart
from nbcompiler.ops.slots import flatten_all, rebuild
from nbcompiler.ops.typeof import fits, type_of
from nbcompiler.passes.call import Call
from nbcompiler.runtime.guards import ANYTHING_ELSE, make_guard
from nbcompiler.runtime.host import Program, load_host

if TYPE_CHECKING:
    from nbcompiler.runtime.native import NativeRegion

MOST_VARIANTS = 32
"""Beyond this many, the oldest is dropped, and strings and functions stop counting as constants."""

_lock = threading.RLock()


@dataclass(frozen=True)
class Context:
    """What all the code of one function or cell shares."""

    namespace: dict[str, Any]
    strict: bool = False
    on_compile: Callable[[Graph], None] = lambda graph: None


@contextmanager
def compiling(graph: Graph) -> Iterator[None]:
    """One thread compiles at a time, and a fault of ours is a refusal, never a wrong answer."""
    with _lock:
        try:
            yield
        except (CompileError, Uncompilable):
            raise
        except Exception as error:
            source = next((node.source for node in graph.walk() if node.source), None)
            summary = str(error).strip().partition("\n")[0]
            problem = f"the compiler failed on this code ({type(error).__name__}: {summary})"
            advice = (
                "That is a fault in nbcompiler. Call the function's .py_func, or remove %%script, to run it as Python."
            )
            raise CompileError(problem, source, advice) from error


def python_ops(graph: Graph) -> list[Node]:
    """The nodes that the interpreter runs. An import has no placement."""
    return [
        n for n in graph.walk() if n.kind == "prim::PythonOp" and not getattr(n.attrs.get("code"), "is_import", False)
    ]


def refusal(reason: str, source: Any) -> CompileError:
    advice = "Rewrite it with NumPy and plain loops, move it out of the compiled code, or drop --strict."
    return CompileError(f"--strict, and this would run as Python: {reason}", source, advice)


@dataclass
class Variant:
    graph: Graph
    accepts: Callable[..., bool]
    context: Context
    regions: dict[Node, RegionRunner] = field(default_factory=dict)

    @cached_property
    def has_native_code(self) -> bool:
        """If not, the user's own code is the quickest host program. Asked once, before the first run."""
        for node in python_ops(self.graph) if self.context.strict else ():
            raise refusal(node.attrs["reason"], node.source)
        self.context.on_compile(self.graph)
        return bool(self.graph.find("prim::Region"))

    @cached_property
    def run(self) -> Program:
        _ = self.has_native_code
        with compiling(self.graph):
            return load_host(self.graph, self.context.namespace, self.link)

    def link(self, region: Node) -> Program:
        self.regions[region] = RegionRunner(region, self.context)
        return self.regions[region].run


class Dispatcher:
    def __init__(
        self,
        graph: Graph,
        context: Context,
        passes: Sequence[pipeline.Pass] = (pipeline.SPECIALISE, pipeline.INLINE, *pipeline.MIDDLE),
        function: FunctionType | None = None,
        shared: bool = False,
    ) -> None:
        self.graph, self.context, self.passes = graph, context, passes
        self.function, self.shared = function, shared
        self.variants: list[Variant] = []
        self.compilations = 0

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        return self.variant_for(arguments).run(*arguments)

    def variant_for(self, arguments: Sequence[Any]) -> Variant:
        for variant in self.variants:
            if variant.accepts(*arguments):
                return variant
        with compiling(self.graph):
            call = self.describe(arguments)
            graph = pipeline.run_all(self.graph.copy(), self.passes, call)
            accepts = make_guard([value.type for value in graph.inputs], call.assumptions.values())
            variant = Variant(graph, accepts, self.context)
            self.variants = [variant, *self.variants[: MOST_VARIANTS - 1]]
            self.compilations += 1
        return variant

    def describe(self, arguments: Sequence[Any]) -> Call:
        types = [_shared(type_of(value)) if self.shared else type_of(value) for value in arguments]
        if self.compilations >= MOST_VARIANTS:
            types = [ANYTHING_ELSE if isinstance(t, Literal) and _is_open_ended(t.value) else t for t in types]
        return Call(types, arguments, pipeline.front_end, self.function)


def _is_open_ended(value: Any) -> bool:
    return isinstance(value, str | FunctionType | type)


def _shared(type_: Type) -> Type:
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(map(_shared, type_.fields)))
    return replace(type_, shared=True) if isinstance(type_, Array) else type_


class RegionRunner:
    """Runs a region natively if it may; compiles it again if its inputs are not as foreseen; and finishes it in Python
    if it stops early."""

    def __init__(self, region: Node, context: Context) -> None:
        self.region, self.context = region, context
        self.fallback: Graph = region.attrs.get("fallback", region.subgraph)
        passes = (pipeline.SPECIALISE, *pipeline.MIDDLE)
        self.others = Dispatcher(self.fallback, context, passes)
        self.overlapping = Dispatcher(self.fallback, context, passes, shared=True)
        self.continuations: dict[Node, tuple[Continuation, Program]] = {}
        if region.attrs.get("deferred"):
            self.run: Program = self.others
            return
        self.run = self.enter
        self.inputs, self.outputs = (
            [v.type for v in values] for values in (self.fallback.inputs, self.fallback.outputs)
        )
        self.is_flat = all(isinstance(type_, Array | Scalar) for type_ in self.inputs)
        self.apart = pairs_kept_apart(region)
        # The caller has checked the graph's own inputs, but Python code that ran since may have reshaped an array.
        is_first = all(node.kind == "prim::Constant" for node in region.graph.walk() if node.is_before(region))
        self.accepts = None if is_first else make_guard(self.inputs)

    @cached_property
    def native(self) -> NativeRegion:
        from nbcompiler.runtime.native import NativeRegion  # Numba is slow to import, and only this needs it

        with compiling(self.fallback):
            return NativeRegion(self.region)

    @cached_property
    def in_python(self) -> Program:
        return self.host(self.fallback)

    def host(self, graph: Graph) -> Program:
        return load_host(graph, self.context.namespace, lambda region: self.run)

    def enter(self, *inputs: Any) -> Sequence[Any]:
        if not numpy_is_quiet():
            return self.in_python(*inputs)
        if self.accepts and not self.accepts(*inputs) and not all(map(fits, inputs, self.inputs)):
            return self.others(*inputs)
        slots = inputs if self.is_flat else flatten_all(self.inputs, inputs)
        for first, second in self.apart:
            if np.may_share_memory(slots[first], slots[second]):
                return self.overlapping(*inputs)
        checkpoint, results = self.native(slots)
        if checkpoint is None:
            remaining = iter(results)
            return [rebuild(type_, remaining) for type_ in self.outputs]
        if checkpoint not in self.continuations:
            with compiling(self.fallback):
                rest = Continuation(self.fallback, checkpoint)
                self.continuations[checkpoint] = rest, self.host(rest.graph)
        rest, finish = self.continuations[checkpoint]
        return finish(*rest.arguments(inputs, results))
