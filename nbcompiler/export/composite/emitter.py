"""Writes the ops of the composite level: conversions, lists, shapes and calls."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.backends.mlir.syntax import listed, symbol, types_of
from nbcompiler.backends.mlir.writer import ModuleWriter, refusal
from nbcompiler.export.composite.signatures import Op, library_op
from nbcompiler.export.composite.types import ATTR, BOOL, FLOAT, INT, NUMBERS, SHAPE, TENSOR, TENSORS
from nbcompiler.export.composite.values import (
    Form,
    Held,
    Known,
    Lazy,
    Spread,
    Ssa,
    Unreached,
    attribute,
    sequence_type,
    type_of,
)
from nbcompiler.ir.source import SourceRange

WIDENINGS = {(BOOL, INT): "extui", (BOOL, FLOAT): "uitofp", (INT, FLOAT): "sitofp"}


class Items(NamedTuple):
    """What a loop sees: how many items, and the one at a position."""

    length: Held
    at: Callable[[Held], Held]


class Emitter(ModuleWriter):
    def __init__(self, header: SourceRange, locations: dict[str, str], tensor_lists: set[Hashable]) -> None:
        super().__init__(header, locations)
        self.called: dict[str, Op] = {}
        self.tensor_lists = tensor_lists
        """The empty lists that are known to receive tensors. When it grows, the function is written again."""

    def nb(self, op: str, operands: Sequence[Ssa], result: str, is_pure: bool = True, hint: str = "") -> Ssa:
        """An op of our own dialect. One that reads or makes a list is not pure."""
        text = f'"nb.{op}"({listed(operands)}) : ({types_of(operands)}) -> {result}'
        return Ssa((self.pure if is_pure else self.value)(text, hint), result)

    def arith(self, op: str, type_: str, *operands: Held, result: str | None = None) -> Ssa:
        text = f"arith.{op} {listed(self.coerce(x, type_) for x in operands)} : {type_}"
        return Ssa(self.pure(text), result or type_)

    def literal(self, value: Any, type_: str) -> Ssa:
        if (text := attribute(value)) is None:
            name = getattr(value, "__name__", f"a {type(value).__name__}")
            raise refusal(f"{name} is used as a value, and MLIR has no attribute for it", self.source)
        if type_ in NUMBERS.values():
            return Ssa(self.constant(text), type_)
        return Ssa(self.pure(f'"nb.constant"() {{value = {text}}} : () -> {type_}', "constant"), type_)

    def ssa(self, x: Held) -> Ssa:
        """Put a value in the module, if it is not there yet."""
        type_ = type_of(x)
        match x:
            case Ssa():
                return x
            case Known(value):
                return self.literal(value, type_)
            case tuple():
                constants = tuple(item.value for item in x if isinstance(item, Known))
                is_constant = len(constants) == len(x) and type_ == ATTR
                return self.ssa(Known(constants)) if is_constant else self.build("tuple", x, type_)
            case Lazy(function, arguments):
                return self.ssa(self.call_library(function, *arguments))
        return self.coerce(x, ATTR) if isinstance(x, Unreached) else self.ssa(self.tuple_of([x]))

    def coerce(self, x: Held, type_: str) -> Ssa:
        if isinstance(x, Unreached):
            return Ssa(self.pure(f"ub.poison : {type_}", "unreached"), type_)
        if isinstance(x, Known) and type_ == ATTR:
            return self.literal(x.value, ATTR)
        value = self.ssa(x)
        if value.type == type_:
            return value
        if widening := WIDENINGS.get((value.type, type_)):
            return Ssa(self.pure(f"arith.{widening} {value} : {value.type} to {type_}"), type_)
        if type_ == TENSOR:
            value = self.coerce(value, ATTR) if value.type in (TENSORS, SHAPE) else value
            return self.nb("to_tensor", [value], TENSOR, is_pure=False)
        return self.nb("cast", [value], type_)

    def flatten(self, x: Held, form: Form) -> list[Ssa]:
        """The values of the module in which `x` passes as `form`."""
        if isinstance(form, tuple):
            parts = x if isinstance(x, tuple) else [x] * len(form)
            return [value for part, inner in zip(parts, form) for value in self.flatten(part, inner)]
        return [self.coerce(x, form)] if isinstance(form, str) else []

    def receive(self, form: Form, hint: str, made: list[Ssa]) -> Held:
        """A value that arrives as `form`, in new names, which are added to `made`."""
        if isinstance(form, tuple):
            return tuple(self.receive(part, hint, made) for part in form)
        if not isinstance(form, str):
            return form
        made.append(Ssa(self.name(hint), form))
        return made[-1]

    def truth(self, x: Held) -> Held:
        if isinstance(x, tuple) or (isinstance(x, Known) and not isinstance(x.value, np.ndarray)):
            return Known(bool(x if isinstance(x, tuple) else x.value))
        return x if type_of(x) == BOOL else self.nb("truth", [self.ssa(x)], BOOL, is_pure=False)

    def build(self, kind: str, items: Sequence[Held], type_: str) -> Ssa:
        operands = [self.coerce(x, TENSOR if type_ == TENSORS else ATTR) for x in items]
        return self.nb(f"build_{kind}", operands, type_, is_pure=False)

    def list_of(self, parts: Sequence[Held]) -> Ssa:
        parts = list(_expanded(parts))
        if not parts:
            type_ = TENSORS if self.source in self.tensor_lists else ATTR
            return replace(self.build("list", [], type_), empty_list=self.source)
        count = next((k for k, part in enumerate(parts) if isinstance(part, Spread)), len(parts))
        type_ = sequence_type([TENSOR if _spreads_tensors(part) else part for part in parts])
        result = self.build("list", parts[:count], type_)
        for part in parts[count:]:
            self.add_to(result, part)
        return result

    def tuple_of(self, parts: Sequence[Held]) -> Held:
        parts = tuple(_expanded(parts))
        if not any(isinstance(part, Spread) for part in parts):
            return parts
        items = self.list_of(parts)
        return self.coerce(self.call_library(tuple, items), items.type)

    def add_to(self, items: Ssa, part: Held) -> None:
        """`append`, or `extend` for a `Spread`."""
        if items.empty_list and (type_of(part) == TENSOR or _spreads_tensors(part)):
            self.tensor_lists.add(items.empty_list)
        if isinstance(part, Spread):
            op, added = "extend", self.coerce(part.items, TENSORS if _spreads_tensors(part) else ATTR)
        else:
            op, added = "append", self.coerce(part, TENSOR if items.type == TENSORS else ATTR)
        self.op(f'"nb.{op}"({items}, {added}) : ({items.type}, {added.type}) -> ()')

    def size(self, op: str, *operands: Ssa) -> Ssa:
        """An op of the `shape` dialect that gives a size, as a Python int."""
        size = self.pure(f"shape.{op} {listed(operands)} : {types_of(operands)} -> !shape.size", op)
        index = self.pure(f"shape.size_to_index {size} : !shape.size")
        return Ssa(self.pure(f"arith.index_cast {index} : index to i64", "n"), INT)

    def extent(self, shape: Ssa, axis: Held) -> Ssa:
        if not isinstance(axis, Known):
            from_end = self.arith("addi", INT, axis, self.size("rank", shape))
            axis = self.select(self.arith("cmpi slt,", INT, axis, Known(0), result=BOOL), from_end, axis)
        elif axis.value < 0:
            axis = self.arith("addi", INT, axis, self.size("rank", shape))
        index = self.pure(f"arith.index_cast {self.coerce(axis, INT)} : i64 to index", "axis")
        return self.size("get_extent", shape, Ssa(index, "index"))

    def select(self, test: Ssa, yes: Held, no: Held) -> Ssa:
        return Ssa(self.pure(f"arith.select {test}, {self.coerce(yes, INT)}, {self.coerce(no, INT)} : i64"), INT)

    def items(self, x: Held) -> Items:
        if isinstance(x, Lazy):
            return self._lazy_items(x)
        whole = self.ssa(x)
        if whole.type == SHAPE:
            return Items(self.size("rank", whole), lambda k: self.extent(whole, k))
        item = TENSOR if whole.type in (TENSOR, TENSORS) else ATTR
        length = Known(len(x)) if isinstance(x, tuple) else self.nb("length", [whole], INT, False, "length")
        return Items(length, lambda k: self.nb("get_element", [whole, self.coerce(k, INT)], item, False, "item"))

    def _lazy_items(self, x: Lazy) -> Items:
        if x.function is range:
            given = (Known(0), *x.arguments) if len(x.arguments) == 1 else x.arguments
            start, stop, step = (*given, Known(1))[:3]
            steps = self.arith("ceildivsi", INT, self.arith("subi", INT, stop, start), step)
            count = self.arith("maxsi", INT, steps, Known(0))
            return Items(count, lambda k: self.arith("addi", INT, start, self.arith("muli", INT, k, step)))
        if x.function is zip:
            parts = [self.items(part) for part in x.arguments]
            shortest = reduce(lambda m, n: self.arith("minsi", INT, m, n), [part.length for part in parts])
            return Items(shortest, lambda k: tuple(part.at(k) for part in parts))
        (length, at), offset = self.items(x.arguments[0]), x.arguments[1:]
        if x.function is enumerate:
            return Items(length, lambda k: (self.arith("addi", INT, k, *offset) if offset else k, at(k)))
        last = self.arith("subi", INT, length, Known(1))
        return Items(length, lambda k: at(self.arith("subi", INT, last, k)))

    def call_library(self, function: Any, *arguments: Held, named: Mapping[str, Held] | None = None) -> Held:
        has_options = isinstance(function, np.ufunc) and (bool(named) or len(arguments) > function.nin)
        return self.call(library_op(function, has_options), arguments, named or {})

    def call(self, op: Op, arguments: Sequence[Held], named: Mapping[str, Held]) -> Held:
        self.called.setdefault(op.name, op)
        given = self.bind(op.name, op.signature, arguments, named)
        operands = [
            self.coerce(given[name], slot.type) if name in given else self.nb("default", [], slot.type, hint="default")
            for name, slot in zip(op.signature.parameters, op.slots)
        ]
        hint = self.node.outputs[0].hint if self.node and self.node.outputs else ""
        results = tuple(Ssa(self.name(hint), type_) for type_ in op.results)
        self.op(f"func.call {symbol(op.name)}({listed(operands)}) : {op.type}", results)
        return results if op.gives_tuple else next(iter(results), Known(None))

    def bind(self, name: str, signature: Any, arguments: Sequence[Held], named: Mapping[str, Held]) -> dict[str, Held]:
        """A value for each parameter that a call gives one."""
        try:
            bound = signature.bind(*_expanded(arguments), **named).arguments
        except TypeError as error:
            raise refusal(f"the call does not fit {name}{signature}: {error}", self.source) from None
        for key, given in bound.items():
            parameter = signature.parameters[key]
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound[key] = self.tuple_of(given)
            elif parameter.kind is parameter.VAR_KEYWORD:
                bound[key] = self.call_library(dict, tuple((Known(word), value) for word, value in given.items()))
            elif isinstance(given, Spread):
                raise refusal(f"a * of unknown length fills named parameters of {name}", self.source)
        return dict(bound)

    def index(self, container: Held, key: Held) -> Held:
        """`container[key]`."""
        type_ = type_of(container)
        if isinstance(container, tuple) and isinstance(key, Known) and type(key.value) is int:
            if -len(container) <= key.value < len(container):
                return container[key.value]
        if type_of(key) == INT and type_ in (SHAPE, TENSORS):
            return self.items(container).at(key)
        if type_ == TENSOR:
            return self.call_library(np.ndarray.__getitem__, container, key)
        return self.call_library(operator.getitem, container, key)

    def part(self, container: Held, slice_: Held) -> Held:
        """`container[slice_]`, which is a list of tensors if the container is."""
        part = self.index(container, slice_)
        return self.coerce(part, TENSORS) if type_of(container) == TENSORS else part


def _expanded(parts: Sequence[Held]) -> Iterator[Held]:
    for part in parts:
        yield from part.items if isinstance(part, Spread) and isinstance(part.items, tuple) else [part]


def _spreads_tensors(part: Held) -> bool:
    return isinstance(part, Spread) and type_of(part.items) == TENSORS
