"""Python's operators, attributes, methods and built-in functions, as the types of their operands decide."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.export.composite.emitter import Emitter
from nbcompiler.export.composite.signatures import library_name
from nbcompiler.export.composite.types import ATTR, BOOL, FLOAT, INT, QUANTIZED, SHAPE, TENSOR, TENSORS
from nbcompiler.export.composite.values import Held, Known, Lazy, Spread, is_none, known, type_of
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.ops.python import COMPARISONS, Operator

ARITHMETIC = {
    INT: {"add": "addi", "sub": "subi", "mul": "muli", "floordiv": "floordivsi"}
    | {name: f"cmpi {'' if name in ('eq', 'ne') else 's'}{name}," for name, _, _ in COMPARISONS.values()},
    FLOAT: {"add": "addf", "sub": "subf", "mul": "mulf", "truediv": "divf", "neg": "negf"}
    | {name: f"cmpf {'u' if name == 'ne' else 'o'}{name}," for name, _, _ in COMPARISONS.values()},
}

SAME_AS_FUNCTIONS = {
    *("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all", "cumsum", "cumprod"),
    *("squeeze", "swapaxes", "ravel", "take", "repeat", "dot", "round", "clip", "diagonal", "trace", "nonzero"),
}
"""The methods of arrays that take the same arguments as NumPy's function of that name, and so are the same op."""

ARRAY_ATTRIBUTES = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real, "imag": np.imag}
PURE_BUILTINS = (
    *(abs, all, any, bool, dict, divmod, enumerate, float, int, isinstance, len, list, max, min, pow, range),
    *(reversed, round, slice, sorted, sum, tuple, zip),
)
LAZY_ARITIES = {range: (1, 2, 3), enumerate: (1, 2), reversed: (1,), zip: range(1, 64)}


def apply_operator(w: Emitter, op: Operator, operands: Sequence[Held]) -> Held:
    types = {type_of(x) for x in operands}
    if TENSOR in types:
        return w.call_library(getattr(np, str(op.ufunc)), *operands)
    if types <= {BOOL, INT, FLOAT}:
        type_ = FLOAT if FLOAT in types or op.name == "truediv" else INT
        if op.name == "neg" and type_ == INT:
            return w.arith("subi", INT, Known(0), *operands)
        if instruction := ARITHMETIC[type_].get(op.name):
            return w.arith(instruction, type_, *operands, result=BOOL if op in COMPARISONS.values() else type_)
    result = w.call_library(getattr(operator, f"__{op.name}__"), *operands)
    return w.coerce(result, TENSORS) if types == {TENSORS} and op.name == "add" else result


def update(w: Emitter, op: Operator, target: Held, value: Held) -> Held:
    """`target += value` and the like, which change a tensor or a list in place."""
    type_, name = type_of(target), f"__i{op.name}__"
    if type_ == TENSOR:
        return w.call_library(getattr(np.ndarray, name), target, value)
    if type_ in (TENSORS, ATTR) and not isinstance(target, tuple):
        return w.coerce(w.call_library(getattr(operator, name), target, value), type_)
    return apply_operator(w, op, [target, value])


def is_same(w: Emitter, left: Held, right: Held) -> Held:
    if isinstance(left, Known) and isinstance(right, Known):
        return Known(left.value is right.value)
    if not is_none(left) and not is_none(right):
        return w.call_library(operator.is_, left, right)
    other = right if is_none(left) else left
    return w.nb("is_none", [w.ssa(other)], BOOL) if type_of(other) in (TENSOR, TENSORS, ATTR) else Known(False)


def unpack(w: Emitter, whole: Held, count: int, star: int | None) -> Sequence[Held]:
    """The values of `count` targets. The one at `star`, if any, takes all that the others leave."""
    if star is None:
        if isinstance(whole, tuple) and len(whole) == count:
            return whole
        length, at = w.items(whole)
        w.require(w.arith("cmpi eq,", INT, length, Known(count), result=BOOL), f"{count} items are needed")
        return [at(Known(position)) for position in range(count)]
    after = count - star - 1
    if isinstance(whole, tuple) and len(whole) >= count - 1:
        return [*whole[:star], whole[star : len(whole) - after], *whole[len(whole) - after :]]
    length, at = w.items(whole)
    w.require(w.arith("cmpi sge,", INT, length, Known(count - 1), result=BOOL), f"{count - 1} or more items are needed")
    rest = w.part(call_foreign(w, list, [whole], {}), w.call_library(slice, Known(star), Known(-after or None)))
    last = [at(w.arith("subi", INT, length, Known(distance))) for distance in range(after, 0, -1)]
    return [*(at(Known(position)) for position in range(star)), rest, *last]


def is_namespace(x: Held) -> bool:
    """Whether the attributes of a value are part of the program."""
    return isinstance(x, Known) and isinstance(x.value, ModuleType | np.ufunc | type)


def get_attribute(w: Emitter, owner: Held, name: str) -> Held:
    if isinstance(owner, Known) and is_namespace(owner):
        if not hasattr(owner.value, name):
            raise refusal(f"{owner.value.__name__} has no attribute {name}", w.source)
        return known(getattr(owner.value, name))
    if type_of(owner) == QUANTIZED and name in QuantizedArray._fields:
        return w.nb(f"{name}_of", [w.ssa(owner)], TENSOR, hint=name)
    if name in ("shape", "ndim", "size"):
        shape = w.nb("shape_of", [w.coerce(owner, TENSOR)], SHAPE, hint="shape")
        return shape if name == "shape" else w.size("rank" if name == "ndim" else "num_elements", shape)
    if type_of(owner) == TENSOR and name == "dtype":
        return w.nb("dtype_of", [w.ssa(owner)], ATTR, hint="dtype")
    if type_of(owner) == TENSOR and name in ARRAY_ATTRIBUTES:
        return w.call_library(ARRAY_ATTRIBUTES[name], owner)
    return w.call_library(getattr, owner, Known(name))


def call_method(w: Emitter, receiver: Held, name: str, arguments: Sequence[Held], named: Mapping[str, Held]) -> Held:
    type_ = type_of(receiver)
    if type_ in (TENSORS, ATTR) and name in ("append", "extend") and len(arguments) == 1 and not named:
        w.add_to(w.ssa(receiver), arguments[0] if name == "append" else Spread(arguments[0]))
        return Known(None)
    classes = [cls for cls in (np.ndarray, list, dict, str) if hasattr(cls, name)]
    if not classes or (type_ == TENSOR and classes[0] is not np.ndarray):
        raise refusal(f"the method .{name} belongs to no array, list, dict or string", w.source)
    if classes[0] is np.ndarray and (type_ == TENSOR or len(classes) == 1):
        function = getattr(np if name in SAME_AS_FUNCTIONS else np.ndarray, name)
        return w.call_library(function, receiver, *arguments, named=named)
    return w.call_library(operator.call, w.call_library(getattr, receiver, Known(name)), *arguments, named=named)


def call_foreign(w: Emitter, function: Any, arguments: Sequence[Held], named: Mapping[str, Held]) -> Held:
    """A call of something whose source is not exported, which must be a function of numbers and arrays."""
    name = library_name(function)
    if function is QuantizedArray:
        parts = w.bind(function.__name__, inspect.signature(function), arguments, named)
        return w.nb("build_quantized", [w.coerce(parts[field], TENSOR) for field in function._fields], QUANTIZED)
    if not name.startswith(("np.", "scipy.", "math.")) and not any(function is pure for pure in PURE_BUILTINS):
        raise refusal(f"{name.rpartition('.')[2]}() runs in Python", w.source)
    if not named and not any(isinstance(x, Spread) for x in arguments):
        if len(arguments) in LAZY_ARITIES.get(function, ()):
            return Lazy(function, tuple(arguments))
        types = [type_of(x) for x in arguments]
        if function is len and len(arguments) == 1:
            return w.items(arguments[0]).length
        if function is abs and types == [TENSOR]:
            return w.call_library(np.absolute, *arguments)
        if function in (min, max) and types == [INT, INT]:
            return w.arith(f"{function.__name__}si", INT, *arguments)
        if function in (list, tuple) and types == [TENSORS]:
            return w.coerce(w.call_library(function, *arguments), TENSORS)
    return w.call_library(function, *arguments, named=named)
