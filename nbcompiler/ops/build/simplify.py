"""*Peephole* rewrites that are always right: an op on constants is its value, `i + 0` is `i`, and so on.

Float arithmetic has almost none, since `x + 0.0` changes a negative zero and `x * 0.0` may be NaN.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import SCHEMAS
from nbcompiler.ir.types import B8, F16, F32, I64, Scalar, Type
from nbcompiler.ops.arrays import array_type, declared_sizes, dtype_of
from nbcompiler.ops.pairs import PARTS, complex_dtype, part_dtype
from nbcompiler.ops.scalars import SCALAR_OPS

Operand = Value | int | float | np.generic
"""A plain number stands for a constant of the other operand's type."""
CHECKED: dict[str, Callable[..., Any]] = {
    f"scalar::{name}": getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")
}
"""NumPy warns of an integer's overflow in these operators, and not in their ufuncs."""


class Simplifier(Cursor):
    """Folds and shares pure ops as it writes them, so what it writes is small from the start."""

    def __init__(self, anchor: Node) -> None:
        super().__init__(anchor)
        self._built: dict[Hashable, Value] = {}

    def pure(self, kind: str, inputs: Sequence[Value], type_: Type, **attrs: Any) -> Value:
        if folded := fold(self, kind, inputs, type_, attrs):
            return folded
        key = kind, *inputs, type_, *attrs.items()
        known = self._built.get(key)
        if known is None or not known.is_visible_at(self.anchor):
            known = self._built[key] = self.value(kind, inputs, type_, **attrs)
        return known

    def constant(self, number: Operand, dtype: np.dtype[Any]) -> Value:
        if isinstance(number, Value):
            return number
        if dtype.kind == "c":
            return self.complex(*(self.constant(part(number), part_dtype(dtype)) for part in (np.real, np.imag)))
        with np.errstate(all="ignore"):
            return self.graph.constant(dtype.type(number))

    def index(self, number: Operand) -> Value:
        return self.constant(number, I64.dtype)

    def flag(self, truth: bool) -> Value:
        return self.constant(truth, B8.dtype)

    def op(self, name: str, *operands: Operand) -> Value:
        """A row of the scalar table. A bare name is in the `scalar::` family. Halves are rounded after each op."""
        kind = name if "::" in name else f"scalar::{name}"
        inputs = self._alike(operands)
        if inputs[0].type == F16:
            result = self.op(kind, *(self.cast(value, F32.dtype) for value in inputs))
            return self.cast(result, F16.dtype) if result.type == F32 else result
        return self.pure(kind, inputs, B8 if SCALAR_OPS[kind].is_test else inputs[0].type)

    def _alike(self, operands: Sequence[Operand]) -> list[Value]:
        dtype = next((dtype_of(operand) for operand in operands if isinstance(operand, Value)), I64.dtype)
        return [self.constant(operand, dtype) for operand in operands]

    def add(self, left: Operand, right: Operand) -> Value:
        return self.op("index::add", left, right)

    def sub(self, left: Operand, right: Operand) -> Value:
        return self.op("index::sub", left, right)

    def mul(self, left: Operand, right: Operand) -> Value:
        return self.op("index::mul", left, right)

    def product(self, sizes: Sequence[Value]) -> Value:
        return reduce(self.mul, sizes, self.index(1))

    def ceil_div(self, count: Operand, block: Operand) -> Value:
        return self.op("floordiv", self.add(count, self.sub(block, 1)), block)

    def all(self, *tests: Value) -> Value:
        return reduce(lambda left, right: self.op("and", left, right), tests, self.flag(True))

    def select(self, test: Value, yes: Operand, no: Operand) -> Value:
        yes, no = self._alike([yes, no])
        return self.pure("scalar::select", [test, yes, no], yes.type)

    def cast(self, value: Value, dtype: np.dtype[Any]) -> Value:
        return self.pure("scalar::cast", [value], Scalar(dtype.type))

    def complex(self, *parts: Value) -> Value:
        return self.pure("complex::make", parts, Scalar(complex_dtype(dtype_of(parts[0])).type))

    def parts(self, element: Value) -> tuple[Value, Value]:
        real, imaginary = (self.pure(kind, [element], Scalar(part_dtype(dtype_of(element)).type)) for kind in PARTS)
        return real, imaginary

    def shape(self, array: Value) -> list[Value]:
        return [self.pure("array::size", [array], I64, axis=axis) for axis in range(array_type(array).rank)]


def fold(b: Simplifier, kind: str, inputs: Sequence[Value], type_: Type, attrs: dict[str, Any]) -> Value | None:
    """A simpler value that is equal to this native op, if there is one."""
    if kind == "array::size":
        (array,), axis = inputs, attrs["axis"]
        if isinstance(extent := array_type(array).shape[axis], int):
            return b.index(extent)
        if array.node.kind in ("complex::join", "complex::split"):
            return b.shape(array.node.inputs[0])[int(axis)]
        return sizes[axis] if (sizes := declared_sizes(array)) else None
    if kind in PARTS and inputs[0].node.kind == "complex::make":
        return inputs[0].node.inputs[PARTS.index(kind)]
    if kind.startswith("complex::") and {kind, inputs[0].node.kind} == {"complex::join", "complex::split"}:
        return inputs[0].node.inputs[0]
    if not kind.startswith(("scalar::", "index::")):
        return None
    assert isinstance(type_, Scalar)
    if all(value.is_constant for value in inputs):
        result, errors = evaluated(kind, [value.constant for value in inputs], type_.dtype)
        return None if errors else b.graph.constant(result)  # an op that warns has to run
    if len(inputs) == 2:
        return _fold_binary(b, kind, *inputs) if dtype_of(inputs[0]).kind != "f" else _fold_float(b, kind, *inputs)
    if kind == "scalar::select":
        return _fold_select(b, *inputs)
    value = inputs[0]
    if kind == "scalar::cast" and value.type == type_:
        return value
    if kind == value.node.kind == "scalar::cast" and type_ == value.node.inputs[0].type == F16:
        return value.node.inputs[0] if dtype_of(value).kind == "f" else None
    return value.node.inputs[0] if kind == value.node.kind == "scalar::not" else None


def evaluated(kind: str, constants: Sequence[Any], dtype: np.dtype[Any]) -> tuple[Any, list[str]]:
    """The value of an op on constants, and NumPy's words for the errors that it meets."""
    errors: list[str] = []
    evaluate = CHECKED.get(kind) if dtype.kind in "iu" else None
    evaluate = evaluate or SCHEMAS[kind].evaluate
    with np.errstate(all="call", under="ignore", call=lambda words, _: errors.append(words)):
        return evaluate(*constants) if evaluate else constants[0].astype(dtype), errors


def _fold_select(b: Simplifier, test: Value, yes: Value, no: Value) -> Value | None:
    if test.is_constant or yes is no:
        return yes if test.constant else no
    if dtype_of(yes).kind == "b" and yes.is_constant and no.is_constant:
        return test if yes.constant else b.op("not", test)
    return None


def _fold_float(b: Simplifier, kind: str, left: Value, right: Value) -> Value | None:
    if kind == "scalar::div" and right.is_constant:
        fraction, exponent = np.frexp(right.constant)
        if abs(fraction) == 0.5 and abs(exponent) < 100:  # the reciprocal of a power of two is exact
            return b.op("mul", left, 1 / right.constant)
    return None


def _fold_binary(b: Simplifier, kind: str, left: Value, right: Value) -> Value | None:
    name, dtype = kind.partition("::")[2], dtype_of(left)
    if left.is_constant and name in ("add", "mul", "and", "or", "eq", "ne", "min", "max"):
        return b.op(kind, right, left)
    if left is right:
        if name in ("min", "max", "and", "or"):
            return left
        if name in ("eq", "le", "ne", "lt"):
            return b.graph.constant(np.bool_(name in ("eq", "le")))
    if not right.is_constant:
        return None
    number = int(right.constant)
    if dtype.kind == "b":
        neutral = {"and": 1, "mul": 1, "eq": 1, "or": 0, "add": 0, "ne": 0}.get(name)
        absorbing = right if name in ("and", "or") else None
        return left if number == neutral else absorbing
    if number == {"add": 0, "sub": 0, "shl": 0, "shr": 0, "mul": 1, "floordiv": 1}.get(name):
        return left
    if number == 0 and name in ("mul", "and"):
        return right
    if kind == "index::sub" and number > -(2**63):
        return b.add(left, -number)
    inner = left.node.inputs[-1] if left.node.kind == kind == "index::add" else left
    if inner.is_constant and abs(total := int(inner.constant) + number) < 2**63:
        return b.add(left.node.inputs[0], total)
    if number > 0 and number & (number - 1) == 0 and name in ("floordiv", "mod"):
        return b.op("shr", left, number.bit_length() - 1) if name == "floordiv" else b.op("and", left, number - 1)
    return None
