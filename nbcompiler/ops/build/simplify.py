"""Local rewrites that are always right: an op on constants is its value, `i + 0` is `i`, and so on.

Float arithmetic has almost none, since `x + 0.0` changes a negative zero and `x * 0.0` may be NaN.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.schema import SCHEMAS
from nbcompiler.ir.types import Scalar, Type
from nbcompiler.ops.arrays import array_type, declared_sizes, dtype_of
from nbcompiler.ops.pairs import PARTS

if TYPE_CHECKING:
    from nbcompiler.ops.build.builder import Builder

CHECKED: dict[str, Callable[..., Any]] = {
    f"scalar::{name}": getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")
}
"""NumPy warns of an integer's overflow in these operators, and not in their ufuncs."""


def fold(b: Builder, kind: str, inputs: Sequence[Value], type_: Type, attrs: dict[str, Any]) -> Value | None:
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
    return value.node.inputs[0] if kind == value.node.kind == "scalar::not" else None


def evaluated(kind: str, constants: Sequence[Any], dtype: np.dtype[Any]) -> tuple[Any, list[str]]:
    """The value of an op on constants, and NumPy's words for the errors that it meets."""
    errors: list[str] = []
    evaluate = CHECKED.get(kind) if dtype.kind in "iu" else None
    evaluate = evaluate or SCHEMAS[kind].evaluate
    with np.errstate(all="call", under="ignore", call=lambda words, _: errors.append(words)):
        return evaluate(*constants) if evaluate else constants[0].astype(dtype), errors


def _fold_select(b: Builder, test: Value, yes: Value, no: Value) -> Value | None:
    if test.is_constant or yes is no:
        return yes if test.constant else no
    if dtype_of(yes).kind == "b" and yes.is_constant and no.is_constant:
        return test if yes.constant else b.op("not", test)
    return None


def _fold_float(b: Builder, kind: str, left: Value, right: Value) -> Value | None:
    if kind == "scalar::div" and right.is_constant:
        fraction, exponent = np.frexp(right.constant)
        if abs(fraction) == 0.5 and abs(exponent) < 100:  # the reciprocal of a power of two is exact
            return b.op("mul", left, 1 / right.constant)
    return None


def _fold_binary(b: Builder, kind: str, left: Value, right: Value) -> Value | None:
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
        return left if number == neutral else right if name in ("and", "or") else None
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
