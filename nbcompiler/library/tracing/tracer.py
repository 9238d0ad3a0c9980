"""The builder that traces a decomposition, and its stand-ins for Python's values (*abstract values*).

| Python value              | Stand-in                    |
| ------------------------- | --------------------------- |
| a constant                | itself                      |
| a Python number           | `Number`                    |
| a NumPy scalar, an array  | an IR `Value`               |
| a tuple, list or slice    | the same, holding stand-ins |
| a range, zip and the like | `Lazy`                      |
| a complex number          | `Lazy`; or, fresh from an array, a `Value` |
| an instance, a list, a dict | `Box`                     |
| one of several types      | `Choice`                    |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from nbcompiler.ir.graph import Node, Value, latest_id
from nbcompiler.ir.types import ANY, CONTAINERS, F16, F32, I64, Ref, Scalar, Type
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build import complex_math
from nbcompiler.ops.build.builder import Builder, Indices
from nbcompiler.ops.build.simplify import CHECKED, Operand
from nbcompiler.ops.pairs import has_parts

Traced = Any


class Unsupported(Exception):
    """There is no native form for these operands. The message completes "not compiled: ..."."""


class NeedsConstant(Unsupported):
    """There would be a native form if `operand` were known at compile time."""

    def __init__(self, message: str, operand: Traced) -> None:
        super().__init__(message)
        self.operand = operand


@dataclass(frozen=True)
class Number:
    """A Python bool, int or float in a machine register."""

    value: Value


@dataclass(frozen=True)
class Lazy:
    cls: type
    fields: tuple[Traced, ...]


@dataclass(frozen=True)
class Box:
    """An object in the native heap."""

    address: Value
    type: Ref


@dataclass(frozen=True)
class Choice:
    """Exactly one option's test is true."""

    options: tuple[tuple[Value, Traced], ...]


UNDEFINED = object()
"""The stand-in for a value of type `Never`."""


class Tracer(Builder):
    """A builder that can also say what it takes for granted, and what it changes."""

    device = "cpu"

    def __init__(self, anchor: Node) -> None:
        super().__init__(anchor)
        self.node = anchor
        self.expected: Type = ANY
        """The generic node that is being traced; and, if it makes an object, that object's type."""
        self.widenings: list[Ref] = []
        self.path: Value | None = None
        """Set while one option of a `Choice` is traced: guards then matter only if it is the one."""
        self.disposable: Value | None = None
        """An array that the node updates in place, though nothing could tell if it made a new one."""
        self.unwritten_since = latest_id()
        self.is_batch = False
        """Whether the node shares many sorts, searches or counts among the CPU's threads."""
        self.is_library_call = False
        self.positions: dict[Value, list[Value]] = {}
        """The indices at which each mask is true. Any write clears this, and `picked`."""
        self.picked: dict[Value, tuple[Value, Value]] = {}
        """The array and the mask from which each `array[mask]` was made."""
        self.hashed: dict[Value, list[Value]] = defaultdict(list)
        """For a table's address, values from whose places on its keys are sure to have their hashes."""
        self.searches: dict[tuple[Value, Traced], tuple[Value, ...]] = {}
        """What each search of a table for a key has found. Adding or removing a key of any table clears this."""

    def pure(self, kind: str, inputs: Sequence[Value], type_: Type, **attrs: Any) -> Value:
        """A scalar op on complex elements is written out on their parts. One that cannot be is refused right here."""
        if self.path is not None and kind in CHECKED and dtype_of(inputs[0]).kind in "iu":
            inputs = [self.select(self.path, x, 0) for x in inputs]  # an option that is not the one must not overflow
        if not kind.startswith("scalar::") or not (has_parts(type_) or has_parts(inputs[0].type)):
            return super().pure(kind, inputs, type_, **attrs)
        if kind in complex_math.COMPLEX_OPS:
            return complex_math.COMPLEX_OPS[kind](self, *inputs)
        if kind == "scalar::cast" and isinstance(type_, Scalar):
            if result := complex_math.converted(self, inputs[0], type_.dtype):
                return result
        raise Unsupported("this has no native form on complex numbers")

    def reduce(self, op: str, sizes: Indices, element: Callable[[Indices], Value]) -> Value:
        """Halves are reduced as float32, and the result is rounded once."""
        result = super().reduce(op, sizes, element)
        if (body := result.node.blocks[0]).results[0].type == F16:
            with self.before(body.end):
                body.end.set_input(0, self.cast(body.results[0], F32.dtype))
            if result.type == F16:
                result.type = F32
                return self.cast(result, F16.dtype)
        if op != "add" and has_parts(result.node.blocks[0].results[0].type):
            raise Unsupported("the only native reduction of complex numbers is their sum")
        return result

    def fold_over(
        self, start: Operand, stop: Operand, initial: Sequence[Value], iteration: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """A complex element is carried as its parts."""

        def apart(values: Sequence[Value]) -> list[Value]:
            return [part for value in values for part in (self.parts(value) if has_parts(value.type) else [value])]

        def whole(parts: Sequence[Value]) -> list[Value]:
            rest = iter(parts)
            return [self.complex(*islice(rest, 2)) if has_parts(value.type) else next(rest) for value in initial]

        return whole(
            super().fold_over(start, stop, apart(initial), lambda i, *parts: apart(iteration(i, *whole(parts))))
        )

    def guard(self, *tests: Value) -> None:
        """Leave the region to Python unless all tests hold. An op's guards come before its visible write."""
        for test in tests:
            test = test if self.path is None else self.select(self.path, test, self.flag(True))
            if not test.constant:
                self.leave_unless(test)

    def leave_to_library(self) -> None:
        """Send the op to the host. What is traced after this only describes the result, and is never reached."""
        self.is_library_call = True
        self.guard(self.flag(False))

    def leave_unless(self, test: Value) -> None:
        """A scratch trace is never run, so it has nowhere to leave to."""

    def did_write(self) -> None:
        """Note a write that the program can see, which Python must not repeat."""
        self.forget_masks()

    def forget_masks(self) -> None:
        self.positions, self.picked = {}, {}
        self.unwritten_since = latest_id()

    def widen(self, ref: Ref, field: str, type_: Type) -> None:
        """Tell inference that a field must also hold this type."""
        self.widenings.append(Ref(ref.cls, ((field, type_),), ref.sites))

    def describe_field(self, ref: Ref, name: str) -> dict[str, Any]:
        """The attributes of a read or a write of it."""
        return {} if ref.cls in CONTAINERS else {"field": name}

    def may_be_copied_in(self, ref: Ref) -> bool:
        return True

    def on_scratch(self, item_at: Callable[[Value], Traced]) -> Traced:
        """An item that is wanted only for its type. It is traced in a branch that is never taken."""
        with self.before(self.branch(self.flag(False)).blocks[0].end):
            return item_at(self.uninitialized(I64))

    def allocated_type(self) -> Ref:
        if not isinstance(self.expected, Ref):
            raise Unsupported("Python code works on it too")
        return self.expected

    def under(self, test: Value, trace: Callable[[], Traced]) -> Traced:
        outer, self.path = self.path, test if self.path is None else self.op("and", self.path, test)
        try:
            return trace()
        finally:
            self.path = outer
