"""Generic Python ops. Each means just what Python means by it, whatever the types of its operands turn out to be."""

import ast
import contextlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ir.graph import Graph
from nbcompiler.ir.literals import UNBOUND, Labelled
from nbcompiler.ir.schema import Effect, Level, declare, split_arguments
from nbcompiler.ops.values.iteration import rest_of
from nbcompiler.ops.values.variables import Variable, read_cell, write_cell


class Operator(NamedTuple):
    name: str
    symbol: str
    ufunc: str | None


BINARY: dict[type[ast.AST], Operator] = {
    ast.Add: Operator("add", "+", "add"),
    ast.Sub: Operator("sub", "-", "subtract"),
    ast.Mult: Operator("mul", "*", "multiply"),
    ast.Div: Operator("truediv", "/", "divide"),
    ast.FloorDiv: Operator("floordiv", "//", "floor_divide"),
    ast.Mod: Operator("mod", "%", "remainder"),
    ast.Pow: Operator("pow", "**", "power"),
    ast.MatMult: Operator("matmul", "@", "matmul"),
    ast.LShift: Operator("lshift", "<<", "left_shift"),
    ast.RShift: Operator("rshift", ">>", "right_shift"),
    ast.BitAnd: Operator("and", "&", "bitwise_and"),
    ast.BitOr: Operator("or", "|", "bitwise_or"),
    ast.BitXor: Operator("xor", "^", "bitwise_xor"),
}
COMPARISONS: dict[type[ast.AST], Operator] = {
    ast.Lt: Operator("lt", "<", "less"),
    ast.LtE: Operator("le", "<=", "less_equal"),
    ast.Gt: Operator("gt", ">", "greater"),
    ast.GtE: Operator("ge", ">=", "greater_equal"),
    ast.Eq: Operator("eq", "==", "equal"),
    ast.NotEq: Operator("ne", "!=", "not_equal"),
}
UNARY: dict[type[ast.AST], Operator] = {
    ast.USub: Operator("neg", "-", "negative"),
    ast.UAdd: Operator("pos", "+", "positive"),
    ast.Invert: Operator("invert", "~", "invert"),
}
OPERATORS = {f"py::{op.name}": op for table in (BINARY, COMPARISONS, UNARY) for op in table.values()}
IN_PLACE = {f"py::i{op.name}": op for op in BINARY.values()}
"""Each by the kind of its node."""


def _op(kind: str, inputs: str, evaluate: Callable[..., Any], python: str | None = None, **facts: Any) -> None:
    facts.setdefault("effects", Effect.UNKNOWN)
    declare(kind, inputs, Level.GENERIC, evaluate=evaluate, python=python, **facts)


class _Cursor:
    """Any iterable, for a loop that asks its length once before each iteration, and then takes the last item."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        self.iterator, self.length, self.last = iter(iterable), 0, None

    def __len__(self) -> int:
        for self.last in itertools.islice(self.iterator, 1):  # noqa: B020
            self.length += 1
        return self.length

    def __getitem__(self, position: int) -> Any:
        return self.last


def _indexable(iterable: Any) -> Any:
    """Python's own iterators over these types just compare a position with the length."""
    is_sequence = type(iterable) in (list, tuple, range) or (type(iterable) is np.ndarray and iterable.ndim > 0)
    return iterable if is_sequence else _Cursor(iterable)


@dataclass(frozen=True, eq=False)
class Exactly(Labelled):
    """Stands for the class of one function alone."""

    function: Any
    label: str = "one function"


def is_among(value: Any, cls: type, classes: type | tuple[type, ...] | Exactly) -> bool:
    if isinstance(classes, Exactly):
        return value is classes.function
    return cls in classes if isinstance(classes, tuple) else cls is classes


def _as_result(value: Any, of: type) -> Any:
    """What `float` or `int` makes of the result of its special method."""
    if not isinstance(value, of):
        raise TypeError(f"__{of.__name__}__ returned non-{of.__name__} (type {type(value).__name__})")
    return of(value)


def _format(value: Any, specification: str, conversion: Callable[[Any], str] | None) -> str:
    return format(conversion(value) if conversion else value, specification)


def _as_length(value: Any) -> int:
    if (length := operator.index(value)) < 0:
        raise ValueError("__len__() should return >= 0")
    return length


def _are_tuples(*values: Any, count: int) -> bool:
    return all(type(value) is tuple and len(value) == count for value in values)


def entry_of(container: Any, key: Any) -> Any:
    """`container[key]` where that runs none of the user's code and does not raise, and otherwise `unbound`.

    A tuple asks whether a dict has just those keys, in that order. The answer is None if it does. A callable reads
    a part of one of SciPy's objects.
    """
    if callable(key):
        return key(container)
    if type(key) is tuple:
        return None if type(container) is dict and tuple(container) == key else UNBOUND
    if type(container) is np.ndarray:
        return container[key] if key in (container.dtype.names or ()) else UNBOUND
    if type(container) is list and type(key) is int and -len(container) <= key < len(container):
        return container[key]
    return container.get(key, UNBOUND) if type(container) is dict else UNBOUND


def _captured(function: Any, index: int) -> Any:
    return read_cell(function.__closure__[index])


def _set_attribute(owner: Any, value: Any, name: str) -> None:
    setattr(owner, name, value)


def _set_field(owner: Any, value: Any, name: str, of: type) -> None:
    (object.__setattr__ if type(owner) is of else setattr)(owner, name, value)


def _set_shape(array: Any, shape: Any, is_alone: bool) -> Any:
    array.shape = shape
    return array


def _expand(array: Any, *others: Any, axes: tuple[int, ...]) -> Any:
    """Types are only predictions. What does not broadcast after all is passed on, for the op itself to judge."""
    if all(type(x) is np.ndarray for x in (array, *others)):
        with contextlib.suppress(ValueError):
            shape = np.broadcast_shapes(*(x.shape for x in (array, *others)))
            return array if shape == array.shape else np.broadcast_to(array, shape)
    return array


def _enter(manager: Any) -> Any:
    if not (hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")):
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    return type(manager).__enter__(manager)


def _exit(manager: Any, failed: bool = False) -> Any:
    return type(manager).__exit__(manager, *(sys.exc_info() if failed else (None, None, None)))


def _call(callee: Callable[..., Any], *operands: Any, keywords: tuple[str, ...] = ()) -> Any:
    positional, named = split_arguments(operands, keywords)
    return callee(*positional, **named)


def _call_with(callee: Callable[..., Any], *operands: Any, keywords: tuple[str, ...]) -> Any:
    positional, named = split_arguments(operands[:-1], keywords)
    return callee(*positional, **named, **operands[-1])


def _call_method(receiver: Any, *operands: Any, name: str, keywords: tuple[str, ...] = ()) -> Any:
    return _call(getattr(receiver, name), *operands, keywords=keywords)


def unbound_local(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


def _bound(value: Any, *, name: str, local: bool) -> Any:
    if value is not UNBOUND:
        return value
    if not local:
        raise NameError(f"name '{name}' is not defined", name=name)
    raise unbound_local(name)


def _unpack(iterable: Iterable[Any], *, count: int, star: int | None = None) -> list[Any]:
    """The target at `star`, if there is one, takes a tuple of whatever is left over."""
    try:
        iterator = iter(iterable)
    except TypeError:
        raise TypeError(f"cannot unpack non-iterable {type(iterable).__name__} object") from None
    items = list(itertools.islice(iterator, count + 1 if star is None else None))
    if star is not None:
        if len(items) < count - 1:
            raise ValueError(f"not enough values to unpack (expected at least {count - 1}, got {len(items)})")
        after = len(items) - (count - 1 - star)
        return [*items[:star], tuple(items[star:after]), *items[after:]]
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def _iterable(value: Any) -> Any:
    """A loop over None is a `while` loop in the IR, so None must not reach a `for` loop."""
    if value is None:
        raise TypeError("'NoneType' object is not iterable")
    return value


for _name, _symbol, _ in (*BINARY.values(), *COMPARISONS.values()):
    _op(f"py::{_name}", "left, right", getattr(operator, f"__{_name}__"), f"{{0}} {_symbol} {{1}}")
for _name, _symbol, _ in BINARY.values():
    _op(f"py::i{_name}", "target, value", getattr(operator, f"i{_name}"))
for _name, _symbol, _ in UNARY.values():
    _op(f"py::{_name}", "value", getattr(operator, _name), f"{_symbol}{{0}}")

_GETATTR = "{0}.{attribute}"
_op("py::truth", "value", operator.truth, "True if {0} else False")
_op("py::not", "flag", operator.not_, "not {0}", effects=Effect.NONE)  # its operand is always a bool
_op("py::is", "left, right", operator.is_, "{0} is {1}", effects=Effect.NONE)
_op("py::contains", "container, item", operator.contains, "{1} in {0}")
_op("py::getitem", "container, index", operator.getitem, "{0}[{1}]")
_op("py::setitem", "container, index, value", operator.setitem, "{0}[{1}] = {2}")
_op("py::delitem", "container, index", operator.delitem)
_op("py::getattr", "owner", lambda owner, name: getattr(owner, name), _GETATTR, attributes={"name": str})
_op("py::setattr", "owner, value", _set_attribute, "{0}.{attribute} = {1}", attributes={"name": str})
_SET_SHAPE = "({0}.__setattr__('shape', {1}) or {0})"  # written out, so that NumPy's warning names the user's line
_op("py::set_shape", "array, shape", _set_shape, _SET_SHAPE, attributes={"is_alone": bool})
# `axes` are those along which the array is predicted to repeat.
declare("py::expand", "array, *others", Level.PYTHON, attributes={"axes": tuple}, evaluate=_expand)
_op("prim::Enter", "manager", _enter)
_op("prim::Exit", "manager", _exit, attributes={"failed": bool})
_op("py::super", "cls, instance", super, effects=Effect.NONE)
_EXPECTED = {"name": str, "annotation": object}
_op("py::expect", "value", lambda value, **_: None, attributes=_EXPECTED, effects=Effect.RAISES)

# What a call to a class, or a use of an attribute, comes down to once the class `of` the instance is known.
_OF, _FIELD = {"of": type}, {"of": type, "name": str}
_AMONG = {"of": object}
_op("py::has_class", "value", lambda x, of: is_among(x, type(x), of), attributes=_AMONG, effects=Effect.NONE)
_op("py::as_class", "value", lambda value, of: value, "{0}", attributes=_AMONG, effects=Effect.NONE)
_op("py::other_class", "value", lambda value, of: value, "{0}", attributes=_AMONG, effects=Effect.NONE)
_op("py::as_result", "value", _as_result, attributes=_OF)
_LIKELY = {"rank": int, "dtype": object, "kinds": str}
_op("py::likely", "value", lambda value, **_: value, "{0}", attributes=_LIKELY, effects=Effect.NONE)
_op("py::as_length", "value", _as_length)
_op("py::are_tuples", "*values", _are_tuples, attributes={"count": int}, effects=Effect.NONE)
_op("py::new", "", lambda of: object.__new__(of), attributes=_OF, effects=Effect.ALLOCATES)
_op("py::record", "*fields", lambda *fields, of: tuple.__new__(of, fields), attributes=_OF, effects=Effect.NONE)
_op("py::field", "owner, *of_class", lambda owner, *_, name, of: getattr(owner, name), _GETATTR, attributes=_FIELD)
_op("py::set_field", "owner, value", _set_field, attributes=_FIELD)

_op("py::call", "callee, *arguments, **named", _call, attributes={"keywords": tuple})
_op("py::spread", "iterable", lambda iterable: (*iterable,))
_op("py::apply", "callee, arguments", lambda callee, arguments: callee(*arguments))
_op("py::call_with", "callee, *arguments_and_mapping, **named", _call_with, attributes={"keywords": tuple})
_op("py::method", "receiver, *arguments, **named", _call_method, attributes={"name": str, "keywords": tuple})
_op("py::format", "value, specification", _format, attributes={"conversion": object})
_op("py::join", "*strings", lambda *parts: "".join(parts), effects=Effect.NONE)
_op("py::slice", "start, stop, step", slice, effects=Effect.NONE)
_op("py::iterable", "value", _iterable, effects=Effect.RAISES)
_op("py::indexable", "iterable", _indexable)
_op("py::after", "range, item", lambda whole, item: range(item + whole.step, whole.stop, whole.step))
_op("py::rest", "iterable, taken", rest_of)
_op("prim::TupleConstruct", "*items", lambda *items: items, "({all})", effects=Effect.NONE)
_op("prim::ListConstruct", "*items", lambda *items: list(items), "[{all}]", effects=Effect.ALLOCATES)
_op("prim::DictConstruct", "*keys_and_values", lambda *parts: dict(zip(parts[::2], parts[1::2])))
_op("py::spread_into", "table, mapping", lambda table, mapping: table.update({**mapping}))
_NEW = {"of": type, "arguments": tuple}
_op(
    "py::new_container",
    "*maxlen",
    lambda *maxlen, of, arguments: of(*arguments, *maxlen),
    attributes=_NEW,
    effects=Effect.ALLOCATES,
)
_op("prim::TupleUnpack", "iterable", _unpack, attributes={"count": int, "star": int}, variadic_results=True)

# Reading a variable never raises: it gives `unbound`, and `py::bound` raises on that.
_VARIABLE = {"variable": Variable}
_op("py::peek", "", lambda variable: variable.get(), attributes=_VARIABLE, effects=Effect.READS)
# In a region. Native code takes the value that was read before the region started, and Python reads the variable again.
_op("py::reread", "ahead", lambda ahead, variable: variable.get(), attributes=_VARIABLE, effects=Effect.READS)
_op("py::publish", "value", lambda value, variable: variable.set(value), attributes=_VARIABLE, effects=Effect.WRITES)
_CHECKED = "{evaluate}({0}) if {0} is {unbound} else {0}"
_op("py::bound", "value", _bound, _CHECKED, attributes={"name": str, "local": bool}, effects=Effect.RAISES)
_op("py::entry", "container", entry_of, attributes={"key": object}, effects=Effect.READS)
_op("py::captured", "function", _captured, attributes={"index": int}, effects=Effect.READS)
_op("py::appender", "items", lambda items: items, "{0}", effects=Effect.READS)
# These two hold in native code alone.
_op("py::foreseen", "entry", lambda entry: False, "False", effects=Effect.NONE)
_FORMULA = {"formula": object, "of": type, "names": tuple}
_op("py::covered", "*operands", lambda *_, **__: False, "False", attributes=_FORMULA, effects=Effect.NONE)
# The result of a recursive function, where native code can make the calls by itself. In Python it is None.
# Its `body` has `py::recur` for each call to itself.
_op(
    "py::recursion", "limit, *arguments", lambda *_, **__: None, "None", attributes={"body": Graph}, effects=Effect.NONE
)
declare("py::recur", "*arguments", Level.GENERIC, effects=Effect.UNKNOWN)
_op("py::new_cell", "", CellType, effects=Effect.ALLOCATES)
_op("py::read_cell", "cell", read_cell, effects=Effect.READS)
_op("py::write_cell", "cell, value", write_cell, effects=Effect.WRITES)

# Syntax that the emitter has no ops for, compiled by Python as a function of the variables that it mentions.
_CODE = {"code": object}
_op("py::snippet", "*variables", lambda *values, code: code(*values), attributes=_CODE, variadic_results=True)
_op("py::closure", "*captures", lambda *values, code: code(*values)[-1], attributes=_CODE, effects=Effect.ALLOCATES)
