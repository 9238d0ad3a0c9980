"""From a graph to something that can be called: a variant for each kind of arguments, compiled when first needed.

Functions, a cell's statements and regions that meet unforeseen types all go through the same `Dispatcher`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.types import Array, Literal, Record, Ref, Scalar, Type, leaves
from nbcompiler.ops.devices import RUNNING, download_all, is_on_gpu
from nbcompiler.ops.heap import ListMemory, Marshal
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.regions import Continuation, numpy_is_quiet, pairs_kept_apart
from nbcompiler.ops.typeof import type_of
from nbcompiler.passes.call import Call
from nbcompiler.passes.place import ON_PURPOSE, TOO_SMALL
from nbcompiler.passes.placed import python_ops, reason_for, refusal, stays_in_python
from nbcompiler.runtime.crossing import make_flattener, make_rebuilder
from nbcompiler.runtime.cuda.region import DeviceRegion
from nbcompiler.runtime.cuda.residence import call_on_device, residing
from nbcompiler.runtime.guards import ANYTHING_ELSE, make_fit_test, make_guard
from nbcompiler.runtime.host import Program, load_host
from nbcompiler.runtime.native import NativeRegion

T = TypeVar("T")

MOST_VARIANTS = 32
"""Beyond this many, the oldest is dropped, and strings and functions stop counting as constants."""

CALLS_BEFORE_SHORTCUT = 32
"""The shortcut's own code is compiled once on each machine. A region that runs seldom should not wait for that."""
NO_MEMORY = ListMemory()
NO_OBJECTS = Marshal(NO_MEMORY)


class cached_property(functools.cached_property[T]):
    """Without the lock that Python 3.11's shares among all instances, which a forked child could inherit held."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


@dataclass(frozen=True)
class Context:
    """What all the code of one function or cell shares."""

    namespace: dict[str, Any]
    strict: bool = False
    on_compile: Callable[[Graph], None] = lambda graph: None
    device: str = "cpu"


@dataclass
class Variant:
    graph: Graph
    accepts: Callable[..., bool]
    context: Context
    must_compile: bool = False
    regions: dict[Node, RegionRunner] = field(default_factory=dict)

    @cached_property
    def has_native_code(self) -> bool:
        """If not, the user's own code is the quickest host program. Asked once, before the first run."""
        slow = python_ops(self.graph) if self.context.strict else []
        if refused := [node for node in slow if reason_for(node) not in (ON_PURPOSE, TOO_SMALL)]:
            raise refusal(reason_for(refused[0]), refused[0].source)
        for loop in self.graph.walk() if self.context.strict and not slow else ():
            if loop.kind == "prim::Loop" and stays_in_python(loop):
                raise refusal("what the loop runs over, or a variable that it changes, is a Python object", loop.source)
        self.context.on_compile(self.graph)
        return self.must_compile or bool(self.graph.find("prim::Region"))

    @cached_property
    def run(self) -> Program:
        _ = self.has_native_code
        with compiling(self.graph):
            return load_host(self.graph, self.context.namespace, self.link)

    def call(self, *arguments: Any) -> Sequence[Any]:
        """Run it as the whole of a call, which on a GPU ends with the arrays coming back."""
        needs_gpu = any(map(is_on_gpu, self.graph.find("prim::Region")))
        results: Sequence[Any] = call_on_device(self.run, arguments) if needs_gpu else self.run(*arguments)
        return results

    def link(self, region: Node) -> Program:
        self.regions[region] = RegionRunner(region, self.context)
        return self.regions[region].run


class Dispatcher:
    def __init__(
        self,
        graph: Graph,
        context: Context,
        function: FunctionType | None = None,
        shared: bool = False,
    ) -> None:
        self.graph, self.context, self.passes = graph, context, pipeline.FOR_DEVICE[context.device]
        self.function, self.shared = function, shared
        self.variants: list[Variant] = []
        self.compilations = 0

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        return self.variant_for(arguments).run(*arguments)

    def variant_for(self, arguments: Sequence[Any]) -> Variant:
        for variant in (tried := self.variants):
            if variant.accepts(*arguments):
                return variant
        with compiling(self.graph, "inferring types and optimising"):
            if self.variants is not tried:  # another thread has compiled meanwhile, perhaps for the same types
                return self.variant_for(arguments)
            call = self.describe(arguments)
            graph = pipeline.run_all(self.graph.copy(), self.passes, call)
            accepts = make_guard(call.types, call.assumptions.values(), call.tests)
            variant = Variant(graph, accepts, self.context, call.must_compile)
            self.variants = [variant, *self.variants[: MOST_VARIANTS - 1]]
            self.compilations += 1
        return variant

    def describe(self, arguments: Sequence[Any]) -> Call:
        types = [_shared(type_of(value)) if self.shared else type_of(value) for value in arguments]
        if self.compilations >= MOST_VARIANTS:
            types = [ANYTHING_ELSE if _is_open_ended(type_) else type_ for type_ in types]
        return Call(types, arguments, pipeline.front_end, self.function, self.context.device)


def _is_open_ended(type_: Type) -> bool:
    if isinstance(type_, Ref):
        return any(_is_open_ended(field) for _, field in type_.fields)
    return any(
        isinstance(leaf, Literal) and isinstance(leaf.value, str | FunctionType | type) for leaf in leaves(type_)
    )


def _shared(type_: Type) -> Type:
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(map(_shared, type_.fields)))
    return replace(type_, shared=True) if isinstance(type_, Array) else type_


def kind_of(region: Node) -> type[NativeRegion]:
    return DeviceRegion if is_on_gpu(region) else NativeRegion


class RegionRunner:
    """Runs a region natively if it may; compiles it again if its inputs are not as foreseen; and finishes it in Python
    if it stops early."""

    def __init__(self, region: Node, context: Context) -> None:
        self.region, self.context = region, context
        self.fallback: Graph = region.attrs.get("fallback", region.subgraph)
        self.others = Dispatcher(self.fallback, context)
        self.overlapping = Dispatcher(self.fallback, context, shared=True)
        self.continuations: dict[Node, tuple[Continuation, Program]] = {}
        if region.attrs.get("deferred"):
            self.run: Program = self.others
            return
        self.inputs, self.outputs = (
            [v.type for v in values] for values in (self.fallback.inputs, self.fallback.outputs)
        )
        self.has_objects = any(isinstance(leaf, Ref) for t in (*self.inputs, *self.outputs) for leaf in leaves(t))
        self.rebuild = make_rebuilder(self.outputs)
        self.calls = 0
        self.shortcut: Callable[..., Any] | None = None
        self.enter = self.entrance()
        self.run = self.enter_device if is_on_gpu(region) else self.enter

    @cached_property
    def native(self) -> NativeRegion:
        with compiling(self.fallback, "generating machine code"):
            return kind_of(self.region)(self.region)

    @cached_property
    def in_python(self) -> Program:
        return self.host(self.fallback)

    def host(self, graph: Graph) -> Program:
        program = load_host(graph, self.context.namespace, lambda region: self.run)

        def after_download(*arguments: Any) -> Sequence[Any]:
            download_all()
            return program(*arguments)

        return program if self.context.device == "cpu" else after_download

    def count_call(self) -> None:
        self.calls += 1
        if self.calls == CALLS_BEFORE_SHORTCUT and not self.has_objects:
            with compiling(self.fallback):
                self.shortcut = self.native.shortcut()

    def enter_device(self, *inputs: Any) -> Sequence[Any]:
        if RUNNING.transfers:
            return self.enter(*inputs)
        with residing():
            return self.enter(*inputs)

    def entrance(self) -> Program:
        """A closure, since a small call would spend a fifth of its time on looking up attributes."""
        # The caller has checked the graph's own inputs, but Python code that ran since may have reshaped an array.
        before = (node.kind for node in self.region.graph.walk() if node.is_before(self.region))
        is_first = all(kind in ("prim::Constant", "device::upload") for kind in before)
        accepts, apart = None if is_first else make_fit_test(self.inputs), pairs_kept_apart(self.region)
        has_twins = any(has_parts(leaf) for type_ in (*self.inputs, *self.outputs) for leaf in leaves(type_))
        is_flat = not has_twins and all(isinstance(type_, Array | Scalar) for type_ in self.inputs)
        gives_arrays = not has_twins and all(isinstance(type_, Array) for type_ in self.outputs)
        flatten, has_objects = make_flattener(self.inputs), self.has_objects

        def enter(*inputs: Any) -> Sequence[Any]:
            if not numpy_is_quiet():
                return self.in_python(*inputs)
            if accepts and not accepts(*inputs):
                return self.others(*inputs)
            # `begin` compiles, which is in vain if the arrays overlap, so it waits unless objects need its heap.
            heap = self.native.begin() if has_objects else Marshal(NO_MEMORY) if has_twins else NO_OBJECTS
            slots = inputs if is_flat else flatten(heap, *inputs)
            for first, second in apart:
                if np.may_share_memory(slots[first], slots[second]):
                    return self.overlapping(*inputs)
            given = shortcut(*slots) if (shortcut := self.shortcut) else None
            if type(given) is tuple:
                return given if gives_arrays else self.rebuild(heap, *given)
            return self.go_on(inputs, slots, heap, given)

        return enter

    def go_on(self, inputs: Sequence[Any], slots: Sequence[Any], heap: Marshal, begun: Any) -> Sequence[Any]:
        """Make a call in the ordinary way, or end one that the shortcut has begun."""
        if not self.has_objects:
            twins, heap = heap.twins, self.native.begin()
            heap.twins |= twins
        if begun:
            checkpoint, results = self.native.take_over(heap, slots, *begun)
        else:
            self.count_call()
            checkpoint, results = self.native.run(heap, slots)
        if checkpoint is None:
            return self.rebuild(heap, *results)
        if checkpoint not in self.continuations:
            with compiling(self.fallback):
                rest = Continuation(self.fallback, checkpoint)
                self.continuations[checkpoint] = rest, self.host(rest.graph)
        rest, finish = self.continuations[checkpoint]
        return finish(*rest.arguments(inputs, results, heap))
