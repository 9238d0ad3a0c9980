"""Give the inputs the types of this call's arguments. Guards check those types before the result is used again.

This is *specialisation*. Sizes become symbols, so another size needs no new code. An argument that is a function, a
string or None is a constant.

    graph(%x : Any, %w : Any)    ->    graph(%x : f32[n, m], %w : Literal[None])
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from nbcompiler.ir.graph import Graph
from nbcompiler.ir.sizes import Size
from nbcompiler.ir.types import Array, Literal, Record, Scalar, Type
from nbcompiler.passes.calls.call_graph import is_recursive
from nbcompiler.passes.calls.context import Call


def specialise(graph: Graph, call: Call) -> None:
    taken = {param.hint for param in graph.inputs}
    names = (f"{letter}{lap or ''}" for lap in itertools.count() for letter in "nmkpqr")
    symbols = (Size.of(name) for name in names if name not in taken)
    for param, type_ in zip(graph.inputs, call.types, strict=True):
        is_count = type_ == Scalar(int) and param.hint.isidentifier()
        param.type = Scalar(int, Size.of(param.hint)) if is_count else _with_symbols(type_, symbols)
    if not (call.function and is_recursive(call.function)):  # its calls to itself may pass other values
        substitute_constants(graph)


def substitute_constants(graph: Graph) -> None:
    for param in graph.inputs:
        if isinstance(param.type, Literal):
            param.replace_with(graph.constant(param.type.value))


def _with_symbols(type_: Type, symbols: Iterator[Size]) -> Type:
    if isinstance(type_, Array):
        return replace(type_, shape=tuple(next(symbols) if extent is None else extent for extent in type_.shape))
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(_with_symbols(field, symbols) for field in type_.fields))
    return type_
