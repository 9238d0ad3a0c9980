"""A graph as compiled for one kind of arguments, and how a call of that kind is run."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from nbcompiler import pipeline
from nbcompiler.abi.layouts import Layouts
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import decline
from nbcompiler.dispatch.renewal import renewed_assumption, renewed_screen, successors_in
from nbcompiler.dispatch.runner import RegionRunner
from nbcompiler.dispatch.screens import Check, Screen, as_screen, screen_text, size_checks, type_checks
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import ANY
from nbcompiler.library.solvers import calls_solver
from nbcompiler.locks import cached_property
from nbcompiler.ops.devices import is_on_gpu
from nbcompiler.ops.values.typeof import Closure, type_of
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.regions import cost_model, crossing_costs, size_bounds
from nbcompiler.passes.regions.report import generic_graph, hosted_nodes, needs_python
from nbcompiler.passes.regions.size_bounds import MAY_FAIL
from nbcompiler.passes.types.futures import has_tasks
from nbcompiler.passes.types.type_rules import READ_AHEAD
from nbcompiler.runtime.calling.generated import Code, numbered
from nbcompiler.runtime.calling.region import has_objects
from nbcompiler.runtime.calling.type_tests import assumption_test, exact_test, fit_test, read_of
from nbcompiler.runtime.cuda.residence import call_on_device
from nbcompiler.runtime.host import Entry, Program

if TYPE_CHECKING:
    from nbcompiler.dispatch.dispatcher import Dispatcher


class Mode(enum.Enum):
    NATIVE = enum.auto()
    """It is all one region."""
    HOSTED = enum.auto()
    """A host program joins its regions to library calls."""
    MIXED = enum.auto()
    """It has regions and also needs Python, so the regions had best be spliced into the user's own statements."""
    PYTHON = enum.auto()
    """Nothing in it pays."""


class Variant:
    def __init__(self, placed: Graph, call: Call, owner: Dispatcher, remaining: Sequence[pipeline.Pass] = ()) -> None:
        """`placed` has its regions formed. The `remaining` passes are run on it when they are first needed."""
        self.placed, self.owner, self._remaining = placed, owner, remaining
        self.types = call.types
        self.regions: dict[Node, RegionRunner] = {}
        self.deferred: dict[Node, Dispatcher] = {}
        self.mode = self._mode(call)
        self.thresholds = self._thresholds(call)
        """A call that is below all of these is left to Python."""
        if self.thresholds == []:
            self.mode = Mode.PYTHON
        self.screen, self.kind_screen = self._screens(call)
        """Tests for the calls that are left to Python, and for all calls of this kind."""
        self.instead: Entry = decline
        """What runs a mixed call."""
        peeks = (node for node in hosted_nodes(placed) if node.kind == "py::peek")
        peeks = (node for node in peeks if node.attrs["variable"].key not in call.general)
        self._variables = {node.attrs["variable"]: type_of(node.attrs["variable"].get()) for node in peeks}
        self._call = Call(call.types, (), call.front_end, call.function, call.device)
        self._call.assumptions, self._call.tests = call.assumptions, call.tests

    def _mode(self, call: Call) -> Mode:
        nodes = hosted_nodes(self.placed)
        regions = [node for node in nodes if node.kind == "prim::Region"]
        others = [node for node in nodes if node.kind not in ("prim::Constant", "prim::Region", *READ_AHEAD)]
        if call.device != "cpu":
            return Mode.HOSTED if regions or call.function or call.must_compile else Mode.PYTHON
        if len(regions) == 1 and not others and not regions[0].attrs.get("deferred"):
            return Mode.NATIVE
        if call.must_compile or (regions and any(map(has_tasks, nodes))):
            return Mode.HOSTED
        if self.owner.has_syntax and any(map(calls_solver, nodes)):
            return Mode.MIXED
        if not regions or self.owner.is_resumed:
            return Mode.PYTHON
        deferred = [inner for region in regions if region.attrs.get("deferred") for inner in region.subgraph.walk()]
        is_open = any(needs_python(node) or node.kind == "prim::Try" for node in nodes)
        is_open |= any(node.kind == "prim::Loop" for node in deferred)
        return Mode.MIXED if is_open and self.owner.has_syntax else Mode.HOSTED

    def _thresholds(self, call: Call) -> list[cost_model.Threshold] | None:
        if self.mode is Mode.PYTHON or call.must_compile or call.device != "cpu" or cost_model.is_eager():
            return None
        if self.mode is Mode.MIXED and (not self.owner.least_saving or any(map(calls_solver, self.placed.walk()))):
            return None  # each stretch, and each call of a solver, judges for itself
        estimate = cost_model.Estimate(list(self.placed.block), regions_only=True)
        cost = estimate.crossings + crossing_costs.SCALAR * len(call.assumptions) + self.owner.least_saving
        cost += crossing_costs.CLOSURE * sum(isinstance(type_, Closure) for type_ in call.types)
        return estimate.thresholds(
            cost + (0 if self.mode is Mode.NATIVE else crossing_costs.cost_of_crossing([], call.types))
        )

    def _screens(self, call: Call) -> tuple[Screen | None, Screen | None]:
        if (
            call.device != "cpu"
            or (checks := type_checks(self.placed, call, bool(self.thresholds), self.mode is Mode.MIXED)) is None
        ):
            return None, None
        if self.mode is Mode.PYTHON:
            return as_screen(checks), as_screen(checks)
        try:
            sizes = list(size_checks(self.thresholds or (), dict(zip(self.placed.inputs, call.arguments))))
        except MAY_FAIL:
            sizes = []
        return as_screen([*checks, *sizes]) if sizes else None, as_screen(checks)

    def leave_to_python(self) -> None:
        self.mode, self.screen = Mode.PYTHON, self.kind_screen

    def give_up(self) -> None:
        """Leave to Python all calls with these types of arguments, whatever the variables hold."""
        self._variables = {}
        self.leave_to_python()
        del self.accepts

    def renew(self) -> bool:
        """Follow the helpers whose unchanged definitions have been run again. Gives whether there were any."""
        if successors := successors_in(self._call, self.placed):
            assumptions = self._call.assumptions.items()
            self._call.assumptions = {key: renewed_assumption(known, successors) for key, known in assumptions}
            self.screen, self.kind_screen = (renewed_screen(s, successors) for s in (self.screen, self.kind_screen))
            for stale in "accepts", "is_outdated":
                vars(self).pop(stale, None)
        return bool(successors)

    @property
    def screens(self) -> list[Screen]:
        """Each holds only for calls that are left to Python."""
        pauses = [runner.backoff for runner in self.regions.values() if runner.backoff and runner.backoff.has_paused]
        if self.mode is not Mode.NATIVE or not pauses or self.kind_screen is None:
            return [] if self.screen is None else [self.screen]
        paused = *self.kind_screen, Check("{next}({operand}.calls, False)", (), pauses[0])
        return [paused] if self.screen is None else [self.screen, paused]

    @cached_property
    def graph(self) -> Graph:
        """After the last pass."""
        with compiling(self.placed, "optimising"):
            if "graph" in vars(self):  # another thread has been quicker
                return self.graph
            graph = self.placed.copy()
            graph.remarks = list(self.placed.remarks)
            vars(self)["graph"] = pipeline.run_all(graph, self._remaining, self._call)
        return graph

    def is_too_small(self, arguments: Sequence[Any]) -> bool:
        """Whether the cost model leaves this call to Python."""
        values = dict(zip(self.placed.inputs, arguments))
        sizes = (size_bounds.evaluate({sizes: 1}, values) < least for sizes, least in self.thresholds or ())
        return self.thresholds is not None and all(sizes)

    @cached_property
    def run(self) -> Program:
        """Run it on the host, whether or not that pays."""
        with self.owner.context.surviving_faults(), compiling(self.graph):
            return self.owner.host(self.graph, self)
        return cast(Program, decline)

    def call(self, *arguments: Any) -> Sequence[Any]:
        """Run it as the whole of a call, which on a GPU ends with the arrays coming back."""
        needs_gpu = any(map(is_on_gpu, self.graph.find("prim::Region")))
        results: Sequence[Any] = call_on_device(self.run, arguments) if needs_gpu else self.run(*arguments)
        return results

    def _guard(self, code: Code, names: Sequence[str]) -> list[str]:
        generic = [self.placed, *map(generic_graph, self.placed.find("prim::Region"))]
        used_part = Layouts([node for graph in generic for node in graph.walk()]).used_part
        tests = [exact_test(code, name, used_part(type_)) for name, type_ in zip(names, self.types)]
        tests += [assumption_test(code, assumption) for assumption in self._call.assumptions.values()]
        return tests + [code.call(holds, names[slot]) for slot, holds in self._call.tests]

    @cached_property
    def is_outdated(self) -> Callable[[], bool]:
        """Whether something that it took for a constant has been defined again."""
        code = Code()
        tests = [assumption_test(code, assumption) for assumption in self._call.assumptions.values()]
        return code.function([], [f"return not ({' and '.join(tests) or 'True'})"])  # type: ignore[no-any-return]

    @cached_property
    def accepts(self) -> Callable[..., bool]:
        code, names = Code(), numbered(len(self.placed.inputs))
        tests = self._guard(code, names)
        if self.mode is Mode.NATIVE:
            lines, _, fits = self._read_ahead(code, names, self.placed)
            lines = [f"if not ({' and '.join(tests) or 'True'}): return False", *lines]
            return code.function(names, [*lines, f"return {' and '.join(fits) or 'True'}"])  # type: ignore[no-any-return]
        variables = self._variables.items() if self.mode is not Mode.HOSTED else ()
        tests += [fit_test(code, code.call(variable.get), type_) for variable, type_ in variables]
        return code.function(names, [f"return {' and '.join(tests) or 'True'}"])  # type: ignore[no-any-return]

    def _read_ahead(
        self, code: Code, names: Sequence[str], graph: Graph
    ) -> tuple[list[str], dict[Value, str], list[str]]:
        """For a graph that is one region: lines that read its inputs, their names, and the tests that they fit."""
        texts, lines = dict(zip(graph.inputs, names)), []
        for node in graph.block:
            if node.kind == "prim::Constant":
                texts[node.output] = code.name(node.attrs["value"])
            elif node.kind == "py::peek":
                texts[node.output] = code.local()
                lines.append(f"{texts[node.output]} = {read_of(code, node.attrs['variable'])}")
            elif node.kind in READ_AHEAD:
                texts[node.output] = code.local()
                keywords = [f"{name}={code.name(value)}" for name, value in node.attrs.items()]
                assert node.schema.evaluate is not None
                lines.append(
                    f"{texts[node.output]} = {code.call(node.schema.evaluate, texts[node.inputs[0]], *keywords)}"
                )
        (region,) = (node for node in graph.block if node.kind == "prim::Region")
        used_part = Layouts(list(generic_graph(region).walk())).used_part
        given = dict(zip(graph.inputs, self.types))
        unchecked = [value for value in region.inputs if given.get(value, ANY) == ANY or has_objects([value.type])]
        return lines, texts, [fit_test(code, texts[value], used_part(value.type)) for value in unchecked]

    def entry(self, miss: Entry) -> Entry:
        """The way in for calls of this kind. Others go on to `miss`."""
        code, names = Code(), numbered(len(self.placed.inputs))
        roots, passed_on = dict(zip(self.placed.inputs, names)), f"return {code.call(miss, *names)}"

        def root(source: Value | Variable) -> str:
            return roots[source] if isinstance(source, Value) else read_of(code, source)

        lines = []
        if self.screen is not None:
            test = screen_text(self.screen, root, code.name)
            lines += ["try:", f"    if {test}: return None", f"except {code.name(MAY_FAIL)}: pass"]
        if self.mode in (Mode.PYTHON, Mode.MIXED):
            instead = code.call(self.instead, *names)
            if self.kind_screen is not None and self.mode is Mode.MIXED:
                test = screen_text(self.kind_screen, root, code.name)
                lines += ["try:", f"    is_alike = {test}", f"except {code.name(MAY_FAIL)}: is_alike = False"]
                lines.append(f"if is_alike: return {instead}")
            elif self.kind_screen is None:
                lines.append(f"if {code.call(self.accepts, *names)}: return {instead}")
            lines.append(passed_on)
        else:
            lines.append(f"if not ({' and '.join(self._guard(code, names)) or 'True'}): {passed_on}")
            lines += self._entering(code, names, passed_on)
        entry: Entry = code.function(names, lines, enters_statements=self.owner.has_syntax)
        return entry

    def _entering(self, code: Code, names: Sequence[str], passed_on: str) -> list[str]:
        if self.mode is Mode.HOSTED:
            return [f"return {code.name(self)}.run({', '.join(names)})"]
        lines, texts, fits = self._read_ahead(code, names, self.graph)
        (region,) = self.graph.find("prim::Region")
        if region not in self.regions:
            self.regions[region] = self.owner.runner(region, self.owner)

        def results(outputs: list[str]) -> list[str]:
            return [(texts | dict(zip(region.outputs, outputs)))[value] for value in self.graph.outputs]

        lines += [f"if not ({' and '.join(fits)}): {passed_on}"] if fits else []
        return lines + self.regions[region].lines(code, [texts[value] for value in region.inputs], results)
