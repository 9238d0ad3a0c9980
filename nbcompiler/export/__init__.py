"""`to_mlir`: a compiled function as an MLIR module. `docs/mlir.md` says what the module holds and how to run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any, Protocol

from nbcompiler import pipeline
from nbcompiler.abi.marshal import Marshal, flatten
from nbcompiler.abi.memory import ListMemory
from nbcompiler.backends.mlir.closing import as_one_region, check_native, lift_globals, prepare_for_mlir
from nbcompiler.backends.mlir.program import write_program
from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.backends.text import Line, source_of
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.export.composite.module import IRDL_FILE, write_composites
from nbcompiler.frontend.unit import header_of, signature_of
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Array, Record, Type
from nbcompiler.library.composite import WRAPPED_OP, composite_of

__all__ = ["IRDL_FILE", "composites_to_mlir", "function_to_mlir", "mlir_lines"]

LEVELS = ("program", "composite")


class Exportable(Protocol):
    """What the export needs of a compiled function."""

    py_func: Any
    dispatcher: Dispatcher | None

    def example(self, /, *args: Any, **kwargs: Any) -> Sequence[Any]: ...


def function_to_mlir(function: Exportable, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    return source_of(mlir_lines(function, args, kwargs))


def mlir_lines(function: Exportable, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Line]:
    """The module, with the node that each line came from. `kwargs` may hold a `level` beside the call's keywords."""
    keywords, level = dict(kwargs), kwargs.get("level")
    if isinstance(level, str) and level in LEVELS:
        del keywords["level"]
    elif "level" in keywords and "level" not in signature_of(function.py_func).parameters:
        raise ValueError(f"the level must be one of {', '.join(LEVELS)}, not {level!r}")
    if isinstance(level, str) and level == "composite":
        return _composites([vars(function.py_func).get(WRAPPED_OP, function.py_func)], with_callees=True)
    return _program(function, function.example(*args, **keywords))


def composites_to_mlir(source: ModuleType | Mapping[str, Any], prefix: str = "") -> str:
    """The composite ops of a Python module or a namespace whose names start with `prefix`, each before its users."""
    members = (vars(source) if isinstance(source, ModuleType) else source).values()
    chosen = [member for member in members if (op := composite_of(member)) and op.name.startswith(prefix)]
    if not chosen:
        raise ValueError(f"there is no composite op here{f' whose name starts with {prefix!r}' if prefix else ''}")
    return source_of(_composites(chosen, with_callees=False))


def _composites(functions: Sequence[FunctionType], with_callees: bool) -> list[Line]:
    with compiling(Graph()):
        return write_composites(functions, with_callees, pipeline.front_end)


def _any_like(type_: Type) -> Type:
    """The module's caller may pass arrays that overlap, and of any sizes. Only a 1 stays, since it broadcasts."""
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(map(_any_like, type_.fields)))
    if isinstance(type_, Array):
        return replace(type_, shape=tuple(1 if extent == 1 else None for extent in type_.shape), shared=True)
    return type_


def _program(function: Exportable, arguments: Sequence[Any]) -> list[Line]:
    header, dispatcher = header_of(function.py_func), function.dispatcher
    if dispatcher is None:
        raise refusal("the whole function runs as Python, and .explain(...) says why", header)
    lowering = pipeline.DECOMPOSE, pipeline.Pass("arrays", prepare_for_mlir, pipeline.regions), *pipeline.CPU_ARRAYS
    with compiling(dispatcher.graph):
        call = dispatcher.describe(arguments)
        call.may_leave = False
        call.types = [_any_like(type_) for type_ in call.types]
        graph = pipeline.run_all(dispatcher.graph.copy(), pipeline.TYPES, call)
        check_native(graph, header)
        reads = lift_globals(graph)
        (region,) = pipeline.run_all(as_one_region(graph), lowering, call).block
        names = signature_of(function.py_func).parameters
        notes = [f"{name} : {value.type}" for name, value in zip(names, graph.inputs)]
        notes.append(f"return : {graph.outputs[0].type}")
        return write_program(region.subgraph, header, _frozen_slots(region, graph, reads), notes)


def _frozen_slots(region: Node, generic: Graph, reads: Sequence[tuple[Node, Any]]) -> dict[Value, Any]:
    """The inputs of a region that stand for globals, which come last, with their contents."""
    slots, frozen = list(enumerate(region.subgraph.inputs)), {}
    for value, (peek, content) in zip(generic.inputs[::-1], reads[::-1]):
        for part in flatten(value.type, content, Marshal(ListMemory()))[::-1]:
            place, slot = slots.pop()
            if place in region.attrs["writes"]:
                raise refusal(f"it writes to the global array {peek.attrs['variable'].name}", peek.source)
            frozen[slot] = part
    return frozen
