"""The way into one region, and all that may follow: another compilation, or an exit to Python."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from nbcompiler.abi.copy_in import Misfit, TooCostly
from nbcompiler.abi.deoptimise import Continuation
from nbcompiler.abi.layouts import Layouts
from nbcompiler.abi.slots import slot_types
from nbcompiler.backends.text import as_tuple
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.backoff import Backoff
from nbcompiler.dispatch.resume import cut_into_pieces
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.locks import cached_property
from nbcompiler.ops.devices import RUNNING, download_all, is_on_gpu
from nbcompiler.ops.python import entry_of
from nbcompiler.passes.regions import cost_model, crossing_costs, size_bounds
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.crossing import slots_of, value_of
from nbcompiler.runtime.calling.float_warnings import FloatWarnings
from nbcompiler.runtime.calling.generated import Code, numbered
from nbcompiler.runtime.calling.region import NativeCall, NativeRegion, needs_heap
from nbcompiler.runtime.calling.type_tests import fit_test
from nbcompiler.runtime.cuda.region import DeviceRegion
from nbcompiler.runtime.cuda.residence import residing
from nbcompiler.runtime.host import Entry, Program, note_originals

if TYPE_CHECKING:
    from nbcompiler.dispatch.dispatcher import Dispatcher

RUNNERS: WeakSet[RegionRunner] = WeakSet()
"""Their counts show what has really run natively."""
ON_ENTRY: list[Callable[[RegionRunner], None]] = []
"""Each is told of a runner just before its first entry, and before the first that follows `announce_next_entry`."""


def kind_of(region: Node) -> type[NativeRegion]:
    return DeviceRegion if is_on_gpu(region) else NativeRegion


def _is_same(now: Any, given: Any) -> bool:
    """A number that is kept in C, such as the recursion limit, is a new object each time that it is read."""
    return now is given or (type(now) is type(given) is int and now == given)


class RegionRunner:
    """Each way in gives the region's outputs; or None, having done nothing, to leave the work to Python."""

    def __init__(self, region: Node, owner: Dispatcher) -> None:
        self.region, self.owner = region, owner
        self.fallback: Graph = region.attrs["fallback"]
        self.inputs = [value.type for value in self.fallback.inputs]
        self.nodes = list(self.fallback.walk())
        self.estimate, self.cost = (
            cost_model.Estimate(list(self.fallback.block)),
            crossing_costs.crossing_cost(self.fallback),
        )
        self._saving_for_work = crossing_costs.saving_for_work(self.nodes, self.estimate.copies_containers)
        self.is_optional = owner.context.device == "cpu" and not cost_model.is_eager()
        """Whether the cost model may leave a call to Python."""
        self.backoff = Backoff(owner.note_change) if self.is_optional and cost_model.is_exact(self.nodes) else None
        self.warnings = FloatWarnings(region, owner.context.namespace)
        self.continuations: dict[int, tuple[Program, list[size_bounds.Polynomial]]] = {}
        self.enter_native: Callable[..., Any] = self._compile_and_enter
        self._restarts: dict[int, tuple[bool, bool, bool]] = {}
        self.exits, self.exits_by_status = 0, Counter[int]()
        RUNNERS.add(self)

    @property
    def entries(self) -> int:
        return self.native.plan.entries if "native" in vars(self) else 0

    @cached_property
    def native(self) -> NativeRegion:
        with compiling(self.fallback, "generating machine code"):
            native = kind_of(self.region)(self.region)
            self.warnings.attach(native)
            native.plan.words[plan_words.LEAST_WORK] = self._least_work()
        return native

    def _least_work(self) -> int:
        """What the `while` loops must count for a call to pay, if nothing else can pay for it."""
        saving = cost_model.Estimate(list(self.fallback.block), skips_while_loops=True).gross
        if not self.backoff or any(saving.keys() - {()}) or saving == self.estimate.gross:
            return 0
        return math.ceil(max(self.cost - saving.get((), 0), 0) / cost_model.PYTHON_OP)

    @cached_property
    def has_machine_code(self) -> bool:
        with self.owner.context.surviving_faults():
            self.enter_native = self.native.plan.enter
            for listener in ON_ENTRY:
                listener(self)
            return True
        return False

    def announce_next_entry(self) -> None:
        if vars(self).get("has_machine_code"):
            del self.has_machine_code
            self.enter_native = self._compile_and_enter

    def _compile_and_enter(self, *arguments: Any) -> Any:
        return self.native.plan.enter(*arguments) if self.has_machine_code else None

    @cached_property
    def others(self) -> Dispatcher:
        """For inputs that are not of the types that were foreseen."""
        return self.owner.for_graph(self.fallback)

    @cached_property
    def overlapping(self) -> Dispatcher:
        return self.owner.for_graph(self.fallback, shared=True, resumed=self.owner.is_resumed)

    def fit_tests(self, code: Code, names: Sequence[str | None]) -> list[str]:
        """An input with no name is known to fit."""
        used_part = Layouts(self.nodes).used_part
        return [fit_test(code, name, used_part(type_)) for name, type_ in zip(names, self.inputs) if name]

    def lines(self, code: Code, names: Sequence[str], results: Callable[[list[str]], list[str]]) -> list[str]:
        """Source that runs the region on inputs that fit, and returns `results` of its outputs."""
        own, inputs, count = code.name(self), as_tuple(names), len(self.fallback.outputs)
        lines = self.warnings.precondition(code)
        if self.backoff:
            pause = f"{code.name(self.backoff)}.calls"
            lines.append(f"if {pause} and {code.call(next, pause, 'False')}: return None")
        if needs_heap(self.region) or is_on_gpu(self.region):
            lines.append(f"given = {own}.run_with_heap({inputs})")
        else:
            each = [slot for pair in zip(names, self.inputs) for slot in slots_of(code, *pair)]
            slots = as_tuple(each)
            types = [value.type for value in self.fallback.outputs]
            given = numbered(sum(len(slot_types(type_)) for type_ in types), "slot")
            remaining = iter(given)
            outputs = [value_of(code, type_, remaining) for type_ in types]
            watch = f"lambda *_: {own}.is_stale({inputs})" if self.region.subgraph.find("prim::IsCurrent") else "False"
            lines += [
                f"saved = {self.warnings.snapshot(each)}",
                f"given = {own}.enter_native({watch}, 0, {slots[1:-1]})",
                "if type(given) is tuple:",
                f"    {as_tuple(given)} = given",
                f"    return {as_tuple(results(outputs))}",
                f"given = {own}.take_over(given, {inputs}, {slots}, saved)",
            ]
        outputs = results([f"given[{slot}]" for slot in range(count)])
        return [*lines, f"return None if given is None else {as_tuple([*outputs, f'*given[{count}:]'])}"]

    @cached_property
    def enter(self) -> Entry:
        """The way in from a host program."""
        code, names = Code(), numbered(len(self.inputs))
        thresholds = self.estimate.thresholds(self.cost) if self.is_optional else None
        lines = []
        if thresholds is not None:
            roots = dict(zip(self.fallback.inputs, names))
            tests = [f"{' * '.join(p.text(roots[p.root]) for p in sizes)} < {least}" for sizes, least in thresholds]  # type: ignore[index]
            lines += ["try:", f"    if {' and '.join(tests) or 'True'}: return None", "except Exception: pass"]
        fits = " and ".join(self.fit_tests(code, names)) or "True"
        lines.append(f"if not ({fits}): return {code.name(self)}.others.enter({', '.join(names)})")
        enter: Entry = code.function(names, [*lines, *self.lines(code, names, list)])
        return enter if self.owner.context.device == "cpu" else self._always_on_host(enter)

    def _always_on_host(self, enter: Entry) -> Entry:
        """In a call on a GPU, what Python runs needs its arrays back first."""

        def run(*inputs: Any) -> Sequence[Any] | None:
            if is_on_gpu(self.region) and not RUNNING.transfers:
                with residing():
                    return run(*inputs)
            if (given := enter(*inputs)) is None:
                download_all()
            return given

        return run

    def is_stale(self, inputs: Sequence[Any]) -> bool:
        """Whether a variable or an entry no longer holds what was read ahead."""
        for value, given in zip(self.region.inputs, inputs):
            if value.node.kind == "py::peek" and not _is_same(value.node.attrs["variable"].get(), given):
                return True
            if value.node.kind == "py::entry" and (source := value.node.inputs[0]) in self.region.inputs:
                container = inputs[self.region.inputs.index(source)]
                key = value.node.attrs["key"]
                if (type(container) in (list, dict) or callable(key)) and entry_of(container, key) is not given:
                    return True
        return False

    def run_with_heap(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        if not self.has_machine_code:
            return None
        call = NativeCall(self.native)
        try:
            call.is_stale = lambda: self.is_stale(inputs)
            try:
                slots = call.copy_in(self.inputs, inputs, partial(self._budget, inputs))
            except (Misfit, TooCostly) as refusal:
                if self.backoff:
                    self.backoff.note_loss(self.entries or 1)
                return self.others.enter(*inputs) if isinstance(refusal, Misfit) and self.owner.depth < 3 else None
            start = self.warnings.starting_state(call, inputs, slots)
            if not call.run(slots, start.note_streams):
                return self.overlapping.enter(*inputs)
            values = self._outcome(call, inputs, start)
        finally:
            call.close()
        copying = call.objects.loader.cost + call.objects.unloader.cost
        if self.backoff and self.native.program.counts_work and not self._has_paid(call.work, copying, inputs):
            self.backoff.note_loss(
                self.entries, int(crossing_costs.PATIENCE * copying / (call.work + crossing_costs.ENTRY))
            )
        return self._carry_on(call.status, inputs, values, copying)

    def _has_paid(self, work: int, copying: float, inputs: Sequence[Any]) -> bool:
        """By the work that a call has counted, or by what was foreseen if the count does not belie that."""
        spent = self.cost + copying
        if spent <= work * self._saving_for_work:
            return True
        return spent <= work * crossing_costs.AT_MOST and spent <= self._budget(inputs) < math.inf

    def _budget(self, inputs: Sequence[Any]) -> float:
        """How much copying a call can pay for. One whose work is unknown may try, since the count will tell."""
        if not self.is_optional:
            return math.inf
        return size_bounds.evaluate(self.estimate.gross, dict(zip(self.fallback.inputs, inputs)))

    def take_over(self, frame: Any, inputs: Sequence[Any], slots: Sequence[Any], saved: Any) -> Sequence[Any] | None:
        """End a call that ran without Python, and did not end in the usual way."""
        if frame is False or frame is None:
            return None if frame is None else self.overlapping.enter(*inputs)
        call = NativeCall(self.native, frame, slots)
        try:
            values = self._outcome(call, inputs, self.warnings.starting_state(call, inputs, slots, saved))
        finally:
            call.close()
        return self._carry_on(call.status, inputs, values)

    def _outcome(self, call: NativeCall, inputs: Sequence[Any], start: Any) -> list[Any] | None:
        words = self.native.plan.words
        if words[plan_words.CREDIT] < 0:
            words[plan_words.CREDIT] = 0
            if self.backoff:
                self.backoff.note_loss(self.entries)
        if self._starts_afresh(call) or self.warnings.needs_python(call.float_flags):
            return None
        try:
            if call.float_flags and call.status >= 0:
                self.warnings.give(call, start)
        finally:
            call.write_back()
        return call.results()

    def _starts_afresh(self, call: NativeCall) -> bool:
        """Whether the user's own code had best run the region from its start.

        It must not repeat what can be seen. A little work is worth repeating if the loop could not be taken back,
        because it keeps a stack, as recursion does. So it is if the region often ends in a `raise` after its loops.
        """
        if call.status <= 0:
            return False
        if call.status not in self._restarts:
            point = self.native.points[self.native.program.checkpoints[call.status - 1].attrs["resume"]]
            is_first = point is next(node for node in self.native.points if node.kind != "prim::Constant")
            is_first |= point is self.fallback.block.head.next
            inside = (node for loop in enclosing_loops(point)[-1:] for node in loop.body.walk())
            has_stack = any(node.kind == "py::method" and node.attrs["name"] == "pop" for node in inside)
            self._restarts[call.status] = is_first, has_stack, bool(enclosing_loops(point))
        is_first, has_stack, is_in_loop = self._restarts[call.status]
        is_frequent = not is_in_loop and self.backoff is not None and self.backoff.has_paused
        may_repeat = self.is_optional and self.warnings.is_pure and not call.has_shown_writes
        return is_first or (may_repeat and (has_stack or is_frequent))

    def _carry_on(
        self, status: int, inputs: Sequence[Any], values: list[Any] | None, copying: float = 0
    ) -> Sequence[Any] | None:
        if not status and values is not None:
            return values
        self.exits += 1
        self.exits_by_status[status] += 1
        ledger = self.owner.ledger
        before = ledger.balance
        ledger.balance -= crossing_costs.EXIT + self.cost + copying
        try:
            if values is None:
                return None
            finish, savings = self.continuations.get(status) or self._continuation(status)
            roots = dict(zip(self.fallback.inputs, inputs))
            for taken, saving in zip(values[len(values) - len(savings) :], savings):
                ledger.balance += (taken - 1) * min(size_bounds.evaluate(saving, roots), 1e12)
            download_all()
            return finish(*inputs, *values)
        finally:
            if ledger.balance < before and self.backoff and not self.owner.is_resumed:
                self.backoff.note_loss(self.entries)

    def _continuation(self, status: int) -> tuple[Program, list[size_bounds.Polynomial]]:
        with compiling(self.fallback):
            rest = Continuation(self.fallback, self.native.program.checkpoints[status - 1])
            loops = [node for node in self.fallback.block if node.kind == "prim::Loop"]
            cut_into_pieces(rest, loops[0] if self.owner.is_resumed else None)
            program = self.owner.host(rest.graph, is_continuation=True)
            note_originals(program, rest.graph.inputs, rest.originals)
            self.continuations[status] = program, [self.estimate.per_iteration(Loop(loop)) for loop in rest.loops]
        return self.continuations[status]
