"""A variant for each kind of arguments, compiled when first needed.

Functions, stretches of their statements, and regions that meet unforeseen types all go through a `Dispatcher`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context, decline
from nbcompiler.dispatch.resume import Ledger, Resumption, as_burst
from nbcompiler.dispatch.runner import RegionRunner
from nbcompiler.dispatch.variant import Variant
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import as_shared, leaves
from nbcompiler.ir.types import Literal, Ref, Type
from nbcompiler.ops.devices import download_all
from nbcompiler.ops.values.typeof import ANYTHING_ELSE, closure_type, type_of
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.regions import cost_model
from nbcompiler.passes.regions.report import check_strictly
from nbcompiler.runtime.host import Entry, Program, load_host

MOST_VARIANTS = 32
"""Beyond this many, the oldest is dropped."""
MOST_COMPILATIONS, MOST_FOR_A_PART = 32, 8
"""Beyond this many, a new kind of arguments runs as Python. One that follows an edit of a helper is not counted."""
DEEPEST_COLD = 4
"""How many exits in a row are followed by compiled code. A formula's rare case would get that formula for ever."""
MOST_VALUES = 8
"""An argument or a variable that has held this many strings, or closures of one `def`, stops counting as a constant."""


class Dispatcher:
    """`enter(*arguments)` gives the graph's outputs; or None, having done nothing, to leave the call to Python."""

    has_syntax = False
    """Whether the caller has the user's own statements to run. If not, the host runs whatever is mixed."""
    runner = RegionRunner

    def __init__(self, graph: Graph, context: Context, function: FunctionType | None = None) -> None:
        self.graph, self.context, self.function = graph, context, function
        self.passes = pipeline.FOR_DEVICE[context.device]
        self.shared = self.is_resumed = False
        self.depth = self.cold_depth = self.least_saving = 0
        """What a call must save, beyond its crossing, for it to be worth compiling."""
        self.ledger = Ledger()
        self.variants: list[Variant] = []
        self.compilations, self.spent, self.budget = 0, 0, MOST_COMPILATIONS
        self._values: Counter[Hashable] = Counter()
        self.enter: Entry = self._miss

    def for_graph(self, graph: Graph, shared: bool = False, resumed: bool = False, is_cold: bool = False) -> Dispatcher:
        """For a part of this one's graph. Only the user's own lines are held to `strict`, or get a notice."""
        context = replace(self.context, strict=False, on_compile=decline) if resumed or is_cold else self.context
        part = Dispatcher(graph, context)
        part.shared, part.is_resumed, part.ledger = shared, resumed, self.ledger
        part.depth, part.cold_depth = self.depth + 1, self.cold_depth + is_cold
        part.budget = MOST_FOR_A_PART if part.cold_depth <= DEEPEST_COLD else 0
        part.least_saving = cost_model.COLD_CODE if is_cold else 0
        return part

    def __call__(self, *arguments: Any) -> Sequence[Any] | None:
        """Run a call on the host, whether or not that pays."""
        variant = self._variant_unless_faulty(arguments)
        return variant.run(*arguments) if variant else None

    def _miss(self, *arguments: Any) -> Sequence[Any] | None:
        if self.is_spent and not any(variant.is_outdated() for variant in self.variants):
            return None
        variant = self._variant_unless_faulty(arguments)
        return variant.entry(decline)(*arguments) if variant else None

    def _variant_unless_faulty(self, arguments: Sequence[Any]) -> Variant | None:
        with self.context.surviving_faults():
            return self.variant_for(arguments)
        self.variants, self.budget = [], 0
        return None

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.budget

    def variant_for(self, arguments: Sequence[Any]) -> Variant:
        for variant in (tried := self.variants):
            if variant.accepts(*arguments):
                return variant
        if [variant for variant in tried if variant.renew()]:
            self.note_change()
            return self.variant_for(arguments)
        with compiling(self.graph, "inferring types"):
            if self.variants is not tried:  # another thread has compiled meanwhile, perhaps for the same types
                return self.variant_for(arguments)
            current = [variant for variant in self.variants if not variant.is_outdated()]
            variant = self.compile(call := self.describe(arguments))
            if ANYTHING_ELSE in call.types:  # the few values that have code of their own would slow all the others
                self.variants = current = [known for known in current if ANYTHING_ELSE in known.types]
            if not variant.accepts(*arguments):  # it would be compiled again for every call
                variant.give_up()
            self.compilations += 1
            self.spent = self.spent + 1 if len(current) == len(self.variants) else len(current)
            self.variants = [variant, *self.variants[: MOST_VARIANTS - 1]]
            self.note_change()
        return variant

    def variant_to_show(self, arguments: Sequence[Any]) -> Variant:
        """The variant for a call that is only looked at. Under `strict`, that shows what would be refused."""
        try:
            return self.variant_for(arguments)
        except CompileError:
            if not self.context.strict:
                raise
        lenient = Dispatcher(self.graph, replace(self.context, strict=False, on_compile=decline), self.function)
        return lenient.variant_for(arguments)

    def compile(self, call: Call) -> Variant:
        placing, remaining = (pipeline.PLACEMENT, pipeline.OPTIMISATION) if call.device == "cpu" else (self.passes, ())
        placed = pipeline.run_all(self.graph.copy(), placing, call)
        if self.context.strict:
            check_strictly(placed)
        self.context.on_compile(placed)
        constants: list[tuple[Any, Any]] = list(enumerate(call.arguments))
        constants += [known for known in call.assumptions.values() if isinstance(known[0], Variable)]
        constants += [(n.attrs["variable"], n.attrs["variable"].get()) for n in placed.find("py::peek")]
        self._values.update({_kind_of_value(place, value) for place, value in constants} - {None})
        return Variant(placed, call, self, remaining)

    def note_change(self) -> None:
        """Link the variants' entries, the latest first."""
        with compiling(self.graph):
            enter = self._miss
            for variant in reversed(self.variants):
                enter = variant.entry(enter)
            self.enter = enter

    def describe(self, arguments: Sequence[Any]) -> Call:
        def is_general(place: int | Variable, value: Any) -> bool:
            return self._values[_kind_of_value(place, value)] >= MOST_VALUES

        types = [as_shared(type_of(value)) if self.shared else type_of(value) for value in arguments]
        for slot, value in enumerate(arguments):
            types[slot] = closure_type(value) or (ANYTHING_ELSE if is_general(slot, value) else types[slot])
        variables = {key[0] for key in self._values if isinstance(key, tuple) and isinstance(key[0], Variable)}
        general = {variable.key for variable in variables if is_general(variable, variable.get())}
        call = Call(types, arguments, pipeline.front_end, self.function, self.context.device, infer=pipeline.infer)
        call.strict = self.context.strict
        return replace(call, may_leave=call.device == "cpu", general=general, shared=self.shared)

    def host(self, graph: Graph, variant: Variant | None = None, is_continuation: bool = False) -> Program:
        """A host program for a graph, linked to its regions."""

        def link(region: Node) -> Entry:
            if region.attrs.get("resumed"):
                return self._resumption(region.subgraph)
            if region.attrs.get("deferred"):
                later = self.for_graph(region.subgraph, is_cold=is_continuation)
                if variant:
                    variant.deferred[region] = later
                return _following(later)
            assert variant is not None
            return variant.regions.setdefault(region, self.runner(region, self)).enter

        return load_host(graph, self.context.namespace, link)

    def _resumption(self, graph: Graph) -> Resumption:
        native = self.for_graph(graph, resumed=True)
        enter = _following(native) if self.context.device == "cpu" else decline
        return Resumption(graph, enter, lambda: self._burst(as_burst(graph)), self.ledger)

    def _burst(self, graph: Graph) -> Program:
        """What in a burst is worth it is still native: its inner loops and its array work."""
        later, plain = self.for_graph(graph, is_cold=True), self.host(graph)
        return lambda *arguments: later.enter(*arguments) or plain(*arguments)


def _following(dispatcher: Dispatcher) -> Entry:
    """A way in that stays current as variants are added. What it declines is Python's, which needs the arrays back."""

    def enter_on_device(*arguments: Any) -> Sequence[Any] | None:
        if (given := dispatcher.enter(*arguments)) is None:
            download_all()
        return given

    return (lambda *arguments: dispatcher.enter(*arguments)) if dispatcher.context.device == "cpu" else enter_on_device


def _kind_of_value(place: int | Variable, value: Any) -> Hashable:
    """What a value counts against, if it is a constant of which a program can make any number."""
    if type(value) is FunctionType:
        return (place, value.__code__) if "<locals>" in value.__qualname__ or value.__name__ == "<lambda>" else None
    if type(value) is partial:
        return place, partial
    if isinstance(value, type):
        return (place, value.__qualname__) if "<locals>" in value.__qualname__ else None
    return (place, str) if _has_strings(type_of(value)) else None


def _has_strings(type_: Type) -> bool:
    def has_one(leaf: Type) -> bool:
        if isinstance(leaf, Ref):
            return any(_has_strings(field) for _, field in leaf.fields)
        return isinstance(leaf, Literal) and isinstance(leaf.value, str | FunctionType)

    return any(map(has_one, leaves(type_)))
