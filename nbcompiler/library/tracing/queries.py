"""Questions that decompositions ask of stand-ins: their classes, their constants and their machine values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import join_all, widen
from nbcompiler.ir.literals import NUMPY_SCALARS
from nbcompiler.ir.types import COMPLEX, F64, NEVER, PYTHON_SCALARS, Array, Literal, Record, Ref, Scalar, Type, class_in
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Choice, Lazy, NeedsConstant, Number, Traced, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.pairs import has_parts, part_dtype
from nbcompiler.ops.values.typeof import fields_of

_PYTHON_CLASSES = {dtype: cls for cls, dtype in PYTHON_SCALARS.items()}


def is_array(x: Traced) -> TypeGuard[Value]:
    return isinstance(x, Value) and isinstance(x.type, Array)


def is_complex(x: Traced) -> bool:
    """Whether `x` is a complex scalar."""
    if isinstance(x, Value):
        return has_parts(x.type) and not is_array(x)
    return (x.cls if isinstance(x, Lazy) else type(x)) in COMPLEX


def traced_fields(b: Builder, x: Traced) -> Sequence[Traced]:
    """The fields of a record. Those of a complex scalar are its parts, as Python floats."""
    if isinstance(x, Value):
        return [Number(b.cast(part, F64.dtype)) for part in b.parts(x)]
    return x.fields if isinstance(x, Lazy) else fields_of(x)


def python_class(x: Traced) -> type | None:
    """bool, int or float, if `x` is one of Python's own numbers."""
    if isinstance(x, Number):
        return _PYTHON_CLASSES[dtype_of(x.value)]
    return type(x) if type(x) in PYTHON_SCALARS else None


def known(x: Traced) -> Traced:
    """The constant that `x` is, if it is one, and otherwise `x`."""
    if isinstance(x, Number) and x.value.is_constant:
        return x.value.constant.item()
    return x.constant if isinstance(x, Value) and x.is_constant else x


def items_in(x: Traced) -> list[Traced]:
    """All that nested tuples and lists hold."""
    return [leaf for item in x for leaf in items_in(item)] if type(x) in (tuple, list) else [x]


def constant(x: Traced, what: str) -> Any:
    """An argument that decides the type of the result."""
    if type(x) in (tuple, list):
        return tuple(constant(item, what) for item in x)
    if isinstance(x := known(x), Number | Value | Choice | Lazy | Box):
        raise NeedsConstant(f"{what} is not a constant", x)
    return x


def type_of_traced(x: Traced) -> Type:
    x = known(x)
    match x:
        case Number():
            return Scalar(python_class(x) or object)
        case Value() if is_complex(x):
            return Record(dtype_of(x).type, (Scalar(float), Scalar(float)))
        case Value() | Box():
            return x.type
        case Choice(options):
            return join_all([type_of_traced(option) for _, option in options])
        case Lazy(cls, fields):
            return Record(cls, tuple(map(type_of_traced, fields)))
    if type(x) in (tuple, list, slice, range):
        return Record(type(x), tuple(map(type_of_traced, fields_of(x))))
    return NEVER if x is UNDEFINED else Literal(x)


def class_of(x: Traced) -> type:
    if (cls := class_in(type_of_traced(x))) is None:
        raise Unsupported("the class of an operand depends on the path taken")
    return cls


def describe(x: Traced) -> str:
    type_ = widen(type_of_traced(x))
    return class_of(x).__name__ if isinstance(type_, Literal | Ref) else str(type_)


def machine_value(b: Builder, x: Traced) -> Value:
    """The IR value of a scalar or an array, in its own machine type."""
    if isinstance(x, Value | Number):
        return x if isinstance(x, Value) else x.value
    if type(x) in NUMPY_SCALARS:
        return b.graph.constant(x)
    if type(x) in PYTHON_SCALARS and is_native(Literal(x)):
        return b.constant(x, PYTHON_SCALARS[type(x)])
    if is_complex(x):
        dtype = part_dtype(np.dtype(class_of(x)))
        return b.complex(*(b.cast(machine_value(b, part), dtype) for part in traced_fields(b, x)))
    raise Unsupported(f"a number or an array is needed here, not {describe(x)}")


def is_string(x: Traced) -> bool:
    """On every path."""
    if isinstance(x, Choice):
        return all(is_string(option) for _, option in x.options)
    return type(x) is str or (isinstance(x, Box) and x.type.cls is str)
