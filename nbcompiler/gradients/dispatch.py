"""Compiling a gradient for each kind of arguments, and running it. There is no Python to leave any of it to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from nbcompiler import pipeline
from nbcompiler.abi.slots import slot_types
from nbcompiler.dispatch.context import Context
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.runner import RegionRunner
from nbcompiler.dispatch.variant import Variant
from nbcompiler.gradients.overlaps import overlaps_another
from nbcompiler.gradients.pipeline import GRADIENT
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ops.values.trees import Tree
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.gradients.refusals import no_gradient
from nbcompiler.runtime.calling.region import NativeCall

RARE_CASE = "in this call it meets a case that only Python covers"
RARE_CASES = (
    "Such cases are an arm that needs Python, an exception that is caught, an int past 64 bits, the mean of no "
    "elements, and an axis that only turns out to be of length 1 and is then broadcast."
)


class Wanted(NamedTuple):
    """The fields of a `Call` that say which gradient it is."""

    differentiated: dict[int, Tree | None]
    wants_value: bool


class GradientRunner(RegionRunner):
    def __init__(self, region: Node, owner: Dispatcher) -> None:
        super().__init__(region, owner)
        self.is_optional, self.backoff = False, None
        self.warnings.has_risks = self.warnings.calls_special = False
        reads = [node for node in region.subgraph.find("heap::get") if node.attrs.get("input") == "written"]
        self.written_fields = {node.attrs["place"].rpartition(".")[2] for node in reads}
        owners = [place for place, type_ in enumerate(self.inputs) for _ in slot_types(type_)]
        self.written_inputs = {owners[slot] for slot in region.attrs["writes"]}

    def run_with_heap(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        if overlaps_another(inputs, self.written_fields, self.written_inputs):
            return self.overlapping
        return super().run_with_heap(inputs)

    def _outcome(self, call: NativeCall, inputs: Sequence[Any], start: Any) -> list[Any] | None:
        """Nothing is copied back to the caller's objects."""
        if call.status > 0:
            raise no_gradient(RARE_CASE, self.native.program.checkpoints[call.status - 1].source, RARE_CASES)
        return call.results()

    @property
    def overlapping(self) -> NoReturn:
        source = next((node.source for node in self.nodes if node.source), None)
        raise no_gradient("it writes to an array that overlaps another of its inputs", source, "Pass it a copy.")


class GradientDispatcher(Dispatcher):
    runner = GradientRunner

    def __init__(self, graph: Graph, context: Context, function: FunctionType | None, wanted: Wanted) -> None:
        super().__init__(graph, context, function)
        self.passes, self.wanted = GRADIENT, wanted

    @property
    def is_spent(self) -> bool:
        return False

    def describe(self, arguments: Sequence[Any]) -> Call:
        return replace(super().describe(arguments), must_compile=True, **self.wanted._asdict())

    def compile(self, call: Call) -> Variant:
        return Variant(pipeline.run_all(self.graph.copy(), self.passes, call), call, self)

    def for_graph(self, graph: Graph, shared: bool = False, resumed: bool = False, is_cold: bool = False) -> Dispatcher:
        """For the region's own graph, once the types that reach it are known. The arguments are its first inputs."""
        graph = graph.copy()
        while (last := graph.outputs[0].node).kind in ("grad::no_fallback", "grad::as_scalar"):
            last.replace_with(last.inputs)
        wanted = self.wanted._replace(differentiated=dict.fromkeys(range(len(self.wanted.differentiated))))
        part = GradientDispatcher(graph, self.context, None, wanted)
        part.depth = self.depth + 1
        return part
