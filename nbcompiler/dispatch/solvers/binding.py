"""A region that is checked once, and then run many times for a solver.

Entering a region means testing its guards, reading its variables and copying its objects in. A solver calls one
function over and over with nothing of the user's in between, so all that is done once, and gives a *binding*. Only a
region that changes nothing is bound. So whenever a run meets anything unusual, such as a failed guard or a
floating-point flag, it can be dropped, and Python can make the same call.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from nbcompiler.abi.copy_in import Misfit
from nbcompiler.abi.slots import slot_types
from nbcompiler.backends.text import as_tuple
from nbcompiler.dispatch.context import Context, decline
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.runner import RegionRunner
from nbcompiler.dispatch.variant import Mode, Variant
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.schema import SCHEMAS, Effect
from nbcompiler.ir.types import Array, Type, refs_in
from nbcompiler.locks import cached_property
from nbcompiler.ops.heap import HEAP_ALLOCATIONS
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.regions import cost_model, size_bounds
from nbcompiler.passes.regions.report import cold_arms
from nbcompiler.passes.types.type_rules import predict, warm_nodes
from nbcompiler.runtime.calling.crossing import slots_of, value_of
from nbcompiler.runtime.calling.generated import Code, numbered
from nbcompiler.runtime.calling.region import NativeCall, has_objects, needs_heap
from nbcompiler.runtime.calling.type_tests import exact_test

BINDING, ENTRY, EACH_ARRAY = 16_000, 450, 120
"""In nominal nanoseconds: for a binding, beside its objects; and for a run from Python."""


class Terms(NamedTuple):
    """What a binding must save. By default, nothing."""

    calls: float = math.inf
    """It must pay in this many."""
    bonus: float | None = None
    """What each call saves besides the function's own work. None if it must instead pay for an entry from Python."""
    for_other_bits: float = 0
    """The least saving in one call that is worth a result whose last bits differ from NumPy's."""


class Refusal(NamedTuple):
    """A function is not bound."""

    is_outdated: Callable[[], bool] | None
    """If these types will never be worth it, whatever their sizes: whether a helper has been edited since."""
    is_for_bits: bool = False
    """Whether it saves too little for its other bits, so that not even its own compiled form should run."""

    def __bool__(self) -> bool:
        return False

    def __call__(self, *arguments: Any) -> Refusal:
        return self


class BindingDispatcher(Dispatcher):
    """`enter` gives a `Binding`, a `Refusal` or None. The graph has one loop, and its last inputs are `varying`."""

    def __init__(self, graph: Graph, context: Context, varying: int, terms: Terms) -> None:
        super().__init__(graph, replace(context, strict=False, on_compile=decline))
        self.varying, self.terms = varying, terms

    def compile(self, call: Call) -> Variant:
        call.must_compile = True  # each run is too small for the usual cost model
        variant = super().compile(call)
        is_for_bits = False
        if variant.mode is Mode.NATIVE:
            (region,) = variant.graph.find("prim::Region")
            runner = BoundRunner(region, self, variant)
            is_fit = runner.changes_nothing and runner.has_own_result
            if is_fit and (runner.always_pays or len(runner.saving) > 1):
                variant.regions[region] = runner
                return variant
            is_for_bits = is_fit and runner.has_costly_bits
        variant.mode, variant.screen, variant.kind_screen = Mode.PYTHON, None, None
        variant.instead = Refusal(variant.is_outdated, is_for_bits)  # type: ignore[assignment]
        return variant


class BoundRunner(RegionRunner):
    owner: BindingDispatcher

    def __init__(self, region: Node, owner: BindingDispatcher, variant: Variant) -> None:
        super().__init__(region, owner)
        self.backoff, graph = None, variant.graph
        self.outputs = [value.type for value in self.fallback.outputs]
        self.has_own_result = list(graph.outputs) == list(region.outputs)
        self.has_cold_arms = bool(cold_arms(graph))
        self.has_heap, kinds = needs_heap(region), {node.kind for node in region.subgraph.walk()}
        writes = self.warnings.written or self.warnings.writes_held or kinds & {"prim::Publish", "random::draw"}
        self.changes_nothing = not writes and not self._may_change_objects()
        self.is_repeatable = not kinds & HEAP_ALLOCATIONS and not has_objects(self.outputs)
        """Whether a run needs no help from Python's half of the heap."""
        first = len(graph.inputs) - owner.varying
        self.varying = list(zip(graph.inputs[first:], variant.types[first:]))

        loops = (Loop(node) for node in self.fallback.block if node.kind == "prim::Loop")
        self.saving = {sizes: rate for sizes, rate in self.estimate.per_iteration(next(loops)).items() if rate}
        arrays = sum(isinstance(type_, Array) for type_ in (*self.inputs, *self.outputs))
        self.cost_of_binding = BINDING + (self.cost if self.has_heap else 0)
        self.spare_callbacks: list[Any] = []
        calls, bonus, for_other_bits = owner.terms
        each = ENTRY + EACH_ARRAY * arrays if bonus is None else -bonus
        least = 0 if calls == math.inf else each + self.cost_of_binding / (calls if self.is_repeatable else 1)
        self.has_costly_bits = bool(for_other_bits) and not cost_model.is_exact(self.nodes)
        self.least_saving = max(least, for_other_bits) if self.has_costly_bits else least
        self.always_pays = not self.least_saving or self.saving[()] >= self.least_saving or cost_model.is_eager()

    def _may_change_objects(self) -> bool:
        """Whether an op that writes to the heap is given one of the caller's objects."""

        def sites(types: Iterable[Type]) -> set[int]:
            return {site for type_ in types for ref in refs_in(type_) for site in ref.sites}

        given, nodes = sites(self.inputs), warm_nodes(list(self.fallback.block))
        users = (node for node in nodes if not node.blocks and given & sites(value.type for value in node.inputs))
        heap_ops = {kind for node in users for kind in predict(node).primitives if kind.startswith("heap::")}
        return any(Effect.WRITES in SCHEMAS[kind].effects for kind in heap_ops)

    def lines(self, code: Code, names: Sequence[str], results: Callable[[list[str]], list[str]]) -> list[str]:
        """Source that gives a binding, and runs nothing."""
        slots = () if self.has_heap else [slot for pair in zip(names, self.inputs) for slot in slots_of(code, *pair)]
        lines = self.warnings.precondition(code)
        lines.append(f"binding = {code.call(Binding, code.name(self), as_tuple(names), as_tuple(slots))}")
        if not self.always_pays:
            refusal = code.name(Refusal(None, self.has_costly_bits))
            lines.append(f"if binding.saving() < {self.least_saving}: return {refusal}")
        return [*lines, "return binding"]

    def first_slot(self, position: int) -> int | None:
        """Of one of the solver's arguments, unless the region does not use it."""
        value, _ = self.varying[position]
        if value not in self.region.inputs:
            return None
        return sum(len(slot_types(type_)) for type_ in self.inputs[: self.region.inputs.index(value)])

    def _result(self, code: Code) -> str:
        """The region's one output, from the tuple of slots that is named `given`."""
        (output,) = self.outputs
        return value_of(code, output, (f"given[{k}]" for k in range(len(slot_types(output)))))

    @cached_property
    def result_of(self) -> Callable[[tuple[Any, ...]], Any]:
        code = Code()
        return code.function(["given"], [f"return {self._result(code)}"])  # type: ignore[no-any-return]

    @cached_property
    def new_entry(self) -> Callable[..., Callable[..., Any]]:
        """`Binding.entry`, written out for the region's types."""
        code, names = Code(), numbered(len(self.varying))
        fixed = numbered(sum(len(slot_types(type_)) for type_ in self.inputs), "slot")
        slots = list(fixed)
        for position, (name, (_, type_)) in enumerate(zip(names, self.varying)):
            if (first := self.first_slot(position)) is not None:
                slots[first : first + len(slot_types(type_))] = slots_of(code, name, type_)
        tests = [exact_test(code, name, type_) for name, (_, type_) in zip(names, self.varying)]
        arguments = ", ".join([*names, "*rest"])
        lines = [
            f"{as_tuple(fixed)} = binding.slots",
            f"def entry({arguments}):",
            f"    if {' and '.join(tests)} and {code.call(monotonic)} < deadline[0]:",
            f"        given = {code.call(self.native.plan.enter, 'False', '0', *slots)}",
            f"        if type(given) is tuple: return {self._result(code)}",
            "        binding.drop(given)",
            f"        return in_python({arguments})",
            f"    return renew({arguments})",
            "return entry",
        ]
        return code.function(["binding", "deadline", "renew", "in_python"], lines)  # type: ignore[no-any-return]


class Binding:
    """A region with the inputs for one call."""

    def __init__(self, runner: BoundRunner, inputs: Sequence[Any], slots: Sequence[Any]) -> None:
        self.runner, self.inputs, self.slots = runner, inputs, slots
        self.call: NativeCall | None = None
        """If the region has objects, this holds their copies."""

    def __del__(self) -> None:
        """An entry uses the copies for as long as it holds the binding."""
        if self.call:
            self.call.close()

    def saving(self) -> float:
        return size_bounds.evaluate(self.runner.saving, dict(zip(self.runner.fallback.inputs, self.inputs)))

    def prepare(self) -> bool:
        """Have machine code, and copy the objects in. Gives whether the region can run."""
        if not self.runner.has_machine_code:
            return False
        if self.runner.has_heap:
            self.call = NativeCall(self.runner.native)
            try:
                self.slots = self.call.copy_in(self.runner.inputs, self.inputs, lambda: math.inf)
            except Misfit:
                return False
        return True

    def run(self) -> Sequence[Any] | None:
        """The outputs; or None, if Python must make the call."""
        if call := self.call:
            call.run(self.slots)
            if call.status < 0 or not (call.status or call.float_flags):
                return call.results()
            self.runner.exits += 1
            return None
        if type(given := self.runner.native.plan.enter(False, 0, *self.slots)) is not tuple:
            self.drop(given)
            return None
        return [self.runner.result_of(given)]

    def drop(self, frame: bytes) -> None:
        """Let go of a run that did not end in the usual way. If it was interrupted, that is raised."""
        call = NativeCall(self.runner.native, frame)
        self.runner.exits += 1
        try:
            if call.status < 0:
                call.results()
        finally:
            call.close()

    def entry(
        self, deadline: list[float], renew: Callable[..., Any], in_python: Callable[..., Any]
    ) -> Callable[..., Any]:
        """A function of the solver's arguments. It goes to `renew` after a deadline, or if their types have changed."""
        return self.runner.new_entry(self, deadline, renew, in_python)
