"""Walks a function's untyped graph and writes it. Its helpers are inlined already, and a composite is called."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import FunctionType

import numpy as np

from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.export.composite import operators
from nbcompiler.export.composite.desugar import Intrinsic
from nbcompiler.export.composite.emitter import Emitter
from nbcompiler.export.composite.flow import write_if, write_loop
from nbcompiler.export.composite.signatures import Op
from nbcompiler.export.composite.types import BOOL, TENSOR
from nbcompiler.export.composite.values import UNREACHED, Held, Known, Spread, known, type_of
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import split_arguments
from nbcompiler.ir.source import SourceRange
from nbcompiler.library.composite import composite_of
from nbcompiler.library.tracing.proxies import is_helper
from nbcompiler.library.tracing.rules import RULES
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.values.scripted import original


class Body:
    def __init__(self, w: Emitter, op_of: Callable[[FunctionType, SourceRange | None], Op]) -> None:
        self.w, self.op_of = w, op_of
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
        if node.kind in OPERATORS:
            return operators.apply_operator(w, OPERATORS[node.kind], operands)
        if node.kind in IN_PLACE:
            return operators.update(w, IN_PLACE[node.kind], *operands)
        if (rule := RULES.get((None, node.kind))) and callable(rule.subject):
            return self.call(node, Known(rule.subject), operands)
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
                return operators.get_attribute(w, owner, node.attrs["name"])
            case "py::method", [owner, *arguments] if operators.is_namespace(owner):
                return self.call(node, operators.get_attribute(w, owner, node.attrs["name"]), arguments)
            case "py::method", [owner, *arguments]:
                given = split_arguments(arguments, node.attrs.get("keywords", ()))
                return operators.call_method(w, owner, node.attrs["name"], *given)
            case "py::call", [callee, *arguments]:
                return self.call(node, callee, arguments)
            case "py::snippet" | "py::closure", _:
                raise refusal(f"{node.attrs['code'].label} has no form as a composition", w.source)
            case "py::publish" | "py::setattr" | "py::new_cell", _:
                raise refusal("it changes an object, or a variable that other functions can see", w.source)
        raise refusal(f"{node.kind} has no form as a composition", w.source)

    def call(self, node: Node, callee: Held, operands: Sequence[Held]) -> Held:
        w, (arguments, named) = self.w, split_arguments(operands, node.attrs.get("keywords", ()))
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
            return w.call(self.op_of(function, w.source), arguments, named)
        if is_helper(function) and (reasons := [r.text for r in node.graph.remarks if r.node == node.id]):
            raise refusal(reasons[0].removeprefix("not compiled: "), w.source)
        return operators.call_foreign(w, function, arguments, named)
