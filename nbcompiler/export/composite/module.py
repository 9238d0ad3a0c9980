"""A module of compositions: a declaration for each op that is only called, then each function before its users."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FunctionType

from nbcompiler.backends.mlir.writer import module_of, refusal
from nbcompiler.backends.text import Line
from nbcompiler.export.composite.body import Body
from nbcompiler.export.composite.emitter import Emitter
from nbcompiler.export.composite.inline import inlined_graph
from nbcompiler.export.composite.signatures import Op, composite_slot
from nbcompiler.export.composite.values import Ssa, is_none
from nbcompiler.frontend.unit import Uncompilable, Unit, header_of
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.source import SourceRange
from nbcompiler.library.composite import composite_of, parameters_of

IRDL_FILE = Path(__file__).with_name("nb.irdl.mlir")
"""The dialect's definition, for `mlir-opt --irdl-file`."""


@dataclass
class Definition:
    op: Op
    lines: list[Line]
    called: dict[str, Op]


@dataclass
class _Composer:
    front_end: Callable[[Unit], Graph]
    definitions: dict[FunctionType, Definition] = field(default_factory=dict)
    """In the order in which they were finished, so each comes before its users."""
    started: set[FunctionType] = field(default_factory=set)
    names: list[str] = field(default_factory=list)
    locations: dict[str, str] = field(default_factory=dict)

    def op_of(self, function: FunctionType, call: SourceRange | None) -> Op:
        if function not in self.definitions:
            if function in self.started:
                raise refusal(f"{function.__name__} is recursive", call)
            self.started.add(function)
            self.definitions[function] = self.define(function)
        return self.definitions[function].op

    def define(self, function: FunctionType) -> Definition:
        composite = composite_of(function)
        source = composite.function if composite else function
        header, signature = header_of(source), inspect.signature(source, follow_wrapped=False)
        try:
            graph = inlined_graph(source, self.front_end)
            parameters = composite.parameters if composite else parameters_of(signature, source.__globals__)
        except (TypeError, Uncompilable) as error:
            raise refusal(str(error), header) from None
        name = composite.name if composite else header.function
        op = Op(self.unused_name(name), signature, [composite_slot(parameter) for parameter in parameters], [])
        tensor_lists: set[Hashable] = set()
        while True:
            before = len(tensor_lists)
            definition = self.write(op, graph, Emitter(header, self.locations, tensor_lists))
            if len(tensor_lists) == before:
                return definition

    def unused_name(self, name: str) -> str:
        """Two composites may share a name, as when a cell defines one again."""
        self.names.append(name)
        return name if (count := self.names.count(name)) == 1 else f"{name}.{count}"

    def write(self, op: Op, graph: Graph, w: Emitter) -> Definition:
        with w.function() as header:
            params = [Ssa(w.name(slot.name), slot.type) for slot in op.slots]
            (returned,) = Body(w, self.op_of).block(graph.block, params)
            parts = returned if isinstance(returned, tuple) else (returned,)
            results = [] if is_none(returned) else [w.ssa(part) for part in parts]
            op = replace(op, results=[result.type for result in results], gives_tuple=isinstance(returned, tuple))
            w.end_region("func.return", results)
            header.append(op.header([param.name for param in params]))
        return Definition(op, w.finish(), w.called)


def write_composites(
    functions: Sequence[FunctionType], with_callees: bool, front_end: Callable[[Unit], Graph]
) -> list[Line]:
    """The composites that `functions` call are defined too if `with_callees`, and otherwise declared."""
    composer = _Composer(front_end)
    for function in functions:
        composer.op_of(function, None)
    shown = [found for function, found in composer.definitions.items() if with_callees or function in functions]
    called = {name: op for definition in shown for name, op in definition.called.items()}
    missing = sorted(called.keys() - {definition.op.name for definition in shown})
    body = [*(Line(called[name].header(), None) for name in missing), *(line for d in shown for line in d.lines)]
    return module_of(body, composer.locations, [f"// Verify with: mlir-opt --irdl-file={IRDL_FILE.name}"])
