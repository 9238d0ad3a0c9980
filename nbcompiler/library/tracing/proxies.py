"""Runs a Python function on proxies, so that each array operation in it is traced and not performed.

Loops, branches and calls are Python's own, and leave no trace. The function sees a copy of its globals in which NumPy's
functions lead to their decompositions. Whatever might have an effect, or change later, is refused.
"""

from __future__ import annotations

import builtins
import dis
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from types import CellType, CodeType, FunctionType, GenericAlias, ModuleType
from typing import Any, NoReturn

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import Literal
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.library.tracing.apply import apply
from nbcompiler.library.tracing.queries import describe, is_array, known, machine_value, python_class, type_of_traced
from nbcompiler.library.tracing.rules import RULES, Rule, kind_of
from nbcompiler.library.tracing.tracer import Lazy, NeedsConstant, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.python import BINARY, COMPARISONS, UNARY
from nbcompiler.ops.values.scripted import original

LIBRARIES = ("math", "numpy", "scipy")
"""Their attributes, such as `np.pi`, are constants even when they are not functions."""
HARMLESS = (
    *(all, any, callable, divmod, enumerate, isinstance, issubclass, iter, next, sorted, sum, math.prod),
    *(abs, len, max, min, pow, round, np.issubdtype, np.promote_types),
)
"""These have no effects, and reach a proxy only through its operators."""


def global_names(code: CodeType) -> set[str]:
    """A superset of the globals that a function reads, in its comprehensions too."""
    inner = (global_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


@cache
def _sets_outer_variable(code: CodeType) -> bool:
    return any(
        step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    ) or any(_sets_outer_variable(item) for item in code.co_consts if isinstance(item, CodeType))


def is_helper(value: Any) -> bool:
    """Whether a value is a function of the user's, which is traced too."""
    is_foreign = str(getattr(value, "__module__", "")).partition(".")[0] in LIBRARIES
    return isinstance(value, FunctionType) and not kind_of(value) and not is_foreign


class Recorder:
    """One run of a function on proxies."""

    def __init__(self, b: Tracer) -> None:
        self.b = b
        self.stand_ins: dict[int, Callable[..., Any]] = {}
        """One stand-in for each function, so that `is` still works."""
        self.refusal: Unsupported | None = None
        """Kept here too, since the function may catch it."""

    def refuse(self, refusal: Unsupported) -> NoReturn:
        self.refusal = self.refusal or refusal
        raise refusal

    def run(self, function: FunctionType, /, *args: Traced, **kwargs: Traced) -> Traced:
        try:
            result = self.call(function, *self.wrap(args), **{name: self.wrap(x) for name, x in kwargs.items()})
        except Exception as error:
            raise self.refusal or Unsupported(f"it raises {type(error).__name__}: {error}") from None
        if self.refusal:
            raise self.refusal
        return self.unwrap(result)

    def call(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        code = function.__code__
        if _sets_outer_variable(code):
            self.refuse(Unsupported(f"{code.co_name} sets a variable outside itself"))
        cells = tuple(
            CellType(self.admit(name, cell.cell_contents))
            for name, cell in zip(code.co_freevars, function.__closure__ or ())
        )
        if not all(_is_immutable(tuple(x) if type(x) is list else x) for x in defaults_of(function)):
            self.refuse(Unsupported(f"a default value of {code.co_name} may change"))
        copy = FunctionType(code, _Globals(self, function.__globals__), None, _copied(function.__defaults__), cells)
        copy.__kwdefaults__ = {name: _copied(x) for name, x in (function.__kwdefaults__ or {}).items()}
        result = copy(*args, **kwargs)
        lists = (pair for pair in zip(defaults_of(copy), defaults_of(function)) if type(pair[0]) is list)
        if not all(have_same_items(*pair) for pair in lists):
            self.refuse(Unsupported(f"{code.co_name} changes one of its default values"))
        return result

    def admit(self, name: str, value: Any, is_fixed: bool = False) -> Any:
        """What the function sees in place of a global, or of an attribute of a module."""
        if isinstance(value, ModuleType):
            return _Module(self, value)
        if (
            value is Any
            or value is QuantizedArray
            or isinstance(value, np.dtype | GenericAlias)
            or (isinstance(value, type) and _is_plain_class(value))
        ):
            return value
        if isinstance(value, Rule):
            return partial(self.dispatch, value)
        value = original(value)
        if is_helper(value):
            return self.stand_ins.setdefault(id(value), partial(self.call, value))
        if kind_of(value) or any(value is harmless for harmless in HARMLESS):
            return self.stand_ins.setdefault(id(value), _Function(self, value))
        if is_fixed and (value is None or type(value) in (bool, int, float)):
            return value
        self.refuse(Unsupported(f"it uses {name}, which is neither an argument nor a function that can be traced"))

    def dispatch(self, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.wrap(apply(self.b, rule, self.unwrap((*args, *kwargs.values())), tuple(kwargs)))
        except Unsupported as refusal:
            self.refuse(refusal)

    def wrap(self, x: Traced) -> Any:
        if isinstance(x, Lazy) and issubclass(x.cls, np.complexfloating):
            x = machine_value(self.b, x)
        if isinstance(x, Lazy) and x.cls is QuantizedArray:
            return QuantizedArray(*map(self.wrap, x.fields))
        if isinstance(x := known(x), Value | Number):
            return Proxy(self, x)
        if type(x) not in (tuple, list, slice) and not isinstance(type_of_traced(x), Literal):
            self.refuse(Unsupported(f"it cannot be traced on {describe(x)}"))
        return _each(self.wrap, x)

    def unwrap(self, x: Any) -> Traced:
        if type(x) is QuantizedArray:
            return Lazy(QuantizedArray, self.unwrap(tuple(x)))
        return x.traced if type(x) is Proxy else _each(self.unwrap, x)


def _each(convert: Callable[[Any], Any], x: Any) -> Any:
    if type(x) is slice:
        return slice(convert(x.start), convert(x.stop), convert(x.step))
    return type(x)(map(convert, x)) if type(x) in (tuple, list) else x


def _copied(x: Any) -> Any:
    return _each(_copied, x)


def defaults_of(function: FunctionType) -> tuple[Any, ...]:
    return *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()


def have_same_items(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Without asking the items, which may be proxies, and which must not be taken for equal if they are 1 and 1.0."""
    return len(first) == len(second) and all(x is y or _are_same_tuples(x, y) for x, y in zip(first, second))


def _are_same_tuples(first: Any, second: Any) -> bool:
    return type(first) is type(second) is tuple and have_same_items(first, second)


def _is_immutable(x: Any) -> bool:
    if type(x) is tuple:
        return all(map(_is_immutable, x))
    return x is None or x is ... or isinstance(x, int | float | complex | str | type | np.generic | np.dtype)


def _is_plain_class(cls: type) -> bool:
    return (cls.__module__ == "builtins" and cls is not type) or cls.__module__ == "numpy"


class _Globals(dict[str, Any]):
    def __init__(self, recorder: Recorder, real: dict[str, Any]) -> None:
        def no_import(name: str, *_: Any) -> NoReturn:
            recorder.refuse(Unsupported(f"it imports {name}"))

        super().__init__(__builtins__={"__import__": no_import})
        self.recorder, self.real = recorder, real

    def __missing__(self, name: str) -> Any:
        return self.recorder.admit(name, self.real[name] if name in self.real else vars(builtins)[name])


class _Module:
    def __init__(self, recorder: Recorder, module: ModuleType) -> None:
        self._recorder, self._module = recorder, module

    def __getattr__(self, name: str) -> Any:
        is_fixed = self._module.__name__.partition(".")[0] in LIBRARIES
        return self._recorder.admit(f"{self._module.__name__}.{name}", getattr(self._module, name), is_fixed)


class _Function:
    def __init__(self, recorder: Recorder, function: Callable[..., Any]) -> None:
        self._recorder, self._function = recorder, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kind = kind_of(self._function) or "builtins::"
        is_builtin = kind.startswith(("builtins::", "math::")) or self._function in HARMLESS
        if is_builtin and (not kind_of(self._function) or Proxy not in map(type, args)):
            return self._function(*args, **kwargs)
        return self._recorder.dispatch(RULES[None, kind], *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return partial(self._recorder.dispatch, RULES[type(self._function), name], self._function)


class Proxy:
    """An array or a number whose value is known only at run time."""

    __slots__ = ("recorder", "traced")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to this class

    def __init__(self, recorder: Recorder, traced: Traced) -> None:
        self.recorder, self.traced = recorder, traced

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` goes by."""
        return np.ndarray if is_array(self.traced) else python_class(self.traced) or dtype_of(self.traced).type

    def __getattr__(self, name: str) -> Any:
        if (rule := RULES.get((np.ndarray, name))) is None:
            self.recorder.refuse(Unsupported(f".{name} has no native form"))
        bound = partial(self.recorder.dispatch, rule, self)
        return bound() if rule.is_attribute else bound

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(self.shape[0]))

    def __getitem__(self, index: Any) -> Any:
        return self.recorder.dispatch(RULES[None, "py::getitem"], self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.recorder.dispatch(RULES[None, "py::setitem"], self, index, value)

    def _is_needed_now(self, *_: Any) -> NoReturn:
        self.recorder.refuse(NeedsConstant("it branches or loops on a value that only a run can tell", self.traced))

    __bool__ = __index__ = __int__ = __float__ = __len__ = __hash__ = __repr__ = __format__ = _is_needed_now


def _add_operator(special: str, op: str, direction: int = 1) -> None:
    def operate(*operands: Any) -> Any:
        return operands[0].recorder.dispatch(RULES[None, f"py::{op}"], *operands[::direction])

    setattr(Proxy, f"__{special}__", operate)


for _op in (*BINARY.values(), *COMPARISONS.values(), *UNARY.values()):
    _add_operator(_op.name, _op.name)
for _op in BINARY.values():
    _add_operator(f"r{_op.name}", _op.name, direction=-1)
    _add_operator(f"i{_op.name}", f"i{_op.name}")
