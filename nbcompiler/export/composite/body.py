"""Walks a function's untyped graph and writes it. A helper takes the place of its call; a composite is called."""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Protocol

import numpy as np

from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.export.composite import operators
from nbcompiler.export.composite.desugar import Inner, Intrinsic
from nbcompiler.export.composite.emitter import Emitter
from nbcompiler.export.composite.flow import write_if, write_loop
from nbcompiler.export.composite.signatures import Op
from nbcompiler.export.composite.values import (
    BOOL,
    TENSOR,
    UNREACHED,
    Held,
    Known,
    Method,
    Spread,
    known,
    type_of,
)
from nbcompiler.frontend.unit import signature_of
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import split_arguments
from nbcompiler.ir.source import SourceRange
from nbcompiler.library.tracing.composite import composite_of
from nbcompiler.library.tracing.proxies import is_helper
from nbcompiler.ops.python import IN_PLACE
from nbcompiler.ops.scripted import original


class Library(Protocol):
    """What a body needs of the module around it."""

    def op_of(self, function: FunctionType, call: SourceRange | None) -> Op: ...

    def graph_of(self, function: FunctionType | Inner, call: SourceRange | None) -> Graph: ...


class Body:
    def __init__(self, w: Emitter, library: Library, callers: Sequence[object] = ()) -> None:
        self.w, self.library, self.callers = w, library, callers
        self.held: dict[Value, Held] = {}

    def operand(self, value: Value) -> Held:
        if value.is_constant:
            return UNREACHED if value.constant is UNBOUND else known(value.constant)
        return self.held[value]

    def block(self, block: Block, arguments: Sequence[Held] = ()) -> list[Held]:
        w, owner = self.w, self.w.node
        self.held.update(zip(block.params, arguments))
        for node in block:
            w.node = node
            if node.kind == "prim::Raise":
                w.require(w.ssa(Known(False)), "Python raises here")
                w.node = owner
                return [UNREACHED] * len(block.results)
            if node.kind != "prim::Constant":
                self.held.update(zip(node.outputs, self.node(node, [self.operand(value) for value in node.inputs])))
        w.node = owner
        return [self.operand(value) for value in block.results]

    def node(self, node: Node, operands: list[Held]) -> Sequence[Held]:
        match node.kind:
            case "prim::If":
                return write_if(self.w, node, operands[0], self.block)
            case "prim::Loop":
                return write_loop(self.w, node, operands, self.block)
            case "prim::TupleUnpack":
                return operators.unpack(self.w, operands[0], len(node.outputs), node.attrs.get("star"))
        return [self.operation(node, operands)]

    def operation(self, node: Node, operands: list[Held]) -> Held:
        w = self.w
        if node.kind in operators.OPERATORS:
            return operators.apply_operator(w, operators.OPERATORS[node.kind], operands)
        if node.kind in IN_PLACE:
            return operators.update(w, IN_PLACE[node.kind], *operands)
        match node.kind, operands:
            case "prim::Uninitialized", _:
                return UNREACHED
            case "py::peek", _:
                if (value := node.attrs["variable"].get()) is UNBOUND:
                    raise refusal(f"{node.attrs['variable'].name} is not defined", w.source)
                return known(value)
            case "py::bound" | "py::iterable", [x]:
                return x
            case "py::truth", [x]:
                return w.truth(x)
            case "py::not", [x]:
                return Known(not x.value) if isinstance(x, Known) else w.arith("xori", BOOL, x, Known(True))
            case "py::is", [left, right]:
                return operators.is_same(w, left, right)
            case "py::contains", _:
                return w.call_library(operator.contains, *operands)
            case "py::slice", _:
                return w.call_library(slice, *operands)
            case "py::getitem", [container, key]:
                is_slice = node.inputs[1].node.kind == "py::slice"
                return w.part(container, key) if is_slice else w.index(container, key)
            case "py::setitem", [container, _, _]:
                return w.call_library(
                    np.ndarray.__setitem__ if type_of(container) == TENSOR else operator.setitem, *operands
                )
            case "prim::TupleConstruct", _:
                return tuple(operands)
            case "prim::ListConstruct", _:
                return w.list_of(operands)
            case "prim::DictConstruct", _:
                return w.call_library(dict, tuple(zip(operands[::2], operands[1::2])))
            case "py::getattr", [owner]:
                is_called = all(user.kind == "py::call" and slot == 0 for user, slot in node.output.uses)
                if is_called and not operators.is_namespace(owner):
                    return Method(owner, node.attrs["name"])
                return operators.get_attribute(w, owner, node.attrs["name"])
            case "py::call", [callee, *arguments]:
                return self.call(callee, *split_arguments(arguments, node.attrs.get("keywords", ())))
            case "py::snippet" | "py::closure", _:
                raise refusal(f"{node.attrs['code'].label} has no form as a composition", w.source)
            case "py::publish" | "py::setattr" | "py::new_cell", _:
                raise refusal("it changes an object, or a variable that other functions can see", w.source)
        raise refusal(f"{node.kind} has no form as a composition", w.source)

    def call(self, callee: Held, arguments: Sequence[Held], named: Mapping[str, Held]) -> Held:
        w = self.w
        if isinstance(callee, Method):
            return operators.call_method(w, callee.receiver, callee.name, arguments, named)
        if not isinstance(callee, Known):
            raise refusal("what it calls is known only at run time", w.source)
        function = original(callee.value)
        if isinstance(function, Intrinsic):
            makers: dict[Intrinsic, Callable[[Sequence[Held]], Held]] = {
                Intrinsic.SPREAD: lambda parts: Spread(parts[0]),
                Intrinsic.TUPLE: w.tuple_of,
                Intrinsic.LIST: w.list_of,
            }
            return makers[function](arguments)
        if composite_of(function):
            return w.call(self.library.op_of(function, w.source), arguments, named)
        if isinstance(function, Inner):
            parameters = (
                inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in function.unit.parameters
            )
            signature = inspect.Signature(list(parameters))
            return self.inline(function, function.unit.name, signature, arguments, named)
        if is_helper(function) and not _is_standard(function):
            return self.inline(function, function.__name__, signature_of(function), arguments, named)
        return operators.call_foreign(w, function, arguments, named)

    def inline(
        self,
        function: FunctionType | Inner,
        name: str,
        signature: inspect.Signature,
        arguments: Sequence[Held],
        named: Mapping[str, Held],
    ) -> Held:
        w = self.w
        if function in self.callers:
            raise refusal(f"{name} is recursive", w.source)
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            raise refusal(f"{name} takes **keywords", w.source)
        given, graph = w.bind(name, signature, arguments, named), self.library.graph_of(function, w.source)
        for key, parameter in signature.parameters.items():
            if key not in given:
                given[key] = () if parameter.kind is parameter.VAR_POSITIONAL else known(parameter.default)
        callee = Body(w, self.library, [*self.callers, function])
        return callee.block(graph.block, [given[key] for key in signature.parameters])[0]


def _is_standard(function: FunctionType) -> bool:
    return function.__module__.partition(".")[0] in sys.stdlib_module_names
