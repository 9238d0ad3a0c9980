"""Quick tests of whether compiled code is right for some values, as expressions that are written for their types."""

from __future__ import annotations

import builtins
from functools import partial
from types import FunctionType

import numpy as np

from nbcompiler.ir.lattice import without_symbols
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import ANY, COMPLEX, CONTAINERS, Array, Literal, Object, Record, Ref, Scalar, Type, Union
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.scripted import original, script_of
from nbcompiler.ops.values.typeof import (
    ANYTHING_ELSE,
    APPENDED,
    MANY_ELEMENTS,
    SHORT_AXIS,
    Closure,
    attributes_of,
    fits,
    type_of,
)
from nbcompiler.ops.values.variables import Variable, read_cell
from nbcompiler.passes.calls.context import Assumption
from nbcompiler.runtime.calling.generated import Code
from nbcompiler.runtime.calling.region import has_objects

PLAIN_CLASSES = {cls.__name__: cls for cls in (list, dict, set)}
PLAIN_DATA = frozenset({bool, int, float, complex, str, tuple, list, dict, np.ndarray, np.float64, np.int64})
"""No instance of these is a definition."""


def read_of(code: Code, variable: Variable) -> str:
    """`variable.get()`."""
    if type(variable) is not Variable:
        return code.call(variable.get)
    namespace, name = code.name(variable.namespace), code.name(variable.name)
    if variable.name in variable.namespace or not hasattr(builtins, variable.name):
        return f"({namespace}[{name}] if {name} in {namespace} else {code.call(variable.get)})"
    return f"({namespace}[{name}] if {name} in {namespace} else {code.name(vars(builtins))}.get({name}))"


def assumption_test(code: Code, assumption: Assumption) -> str:
    source, value = assumption
    if isinstance(source, Variable):
        return f"{read_of(code, source)} is {code.name(value)}"
    if isinstance(source, partial) and source.func is getattr:
        return f"{code.name(source.args[0])}.{source.args[1]} is {code.name(value)}"
    if isinstance(source, partial) and source.func is original and (script := script_of(source.args[0])):
        return f"{code.name(source.args[0])}.__code__ is {code.name(script)}.code"
    return f"{code.call(source)} is {code.name(value)}"


def exact_test(code: Code, x: str, type_: Type) -> str:
    """That a value has just this type, so that others get code of their own."""
    if type_ == ANYTHING_ELSE:
        return f"{x} is not None"
    if isinstance(type_, Scalar | Literal | Closure) or has_objects([type_]):
        return fit_test(code, x, type_, is_joined=False)
    is_same = f"{code.call(type_of, x)} == {code.name(without_symbols(type_))}"
    if isinstance(type_, Array):
        is_same = f"type({x}) is {code.name(np.ndarray)} and {x}.ndim == {type_.rank} and {is_same}"
    return f"({_usual_test(code, x, type_, is_exact=True)} or {is_same})"


def fit_test(code: Code, x: str, type_: Type, is_joined: bool | None = None) -> str:
    """That code for a type is right for a value, though other code might suit it better. This is `fits`."""
    if type_ in (ANY, ANYTHING_ELSE):
        return "True"
    usual = _usual_test(code, x, type_, is_exact=False)
    is_joined = has_objects([type_]) if is_joined is None else is_joined
    general = code.call(fits, x, code.name(type_), str(is_joined))
    return usual if isinstance(type_, Scalar) else f"({usual} or {general})"


def _usual_test(code: Code, x: str, type_: Type, is_exact: bool) -> str:
    """An expression that holds for the usual values of a type, and for no value of another."""
    match type_:
        case Array():
            return _array_test(code, x, type_, is_exact)
        case Scalar(cls=cls):
            further = {int: f" and {-(2**63)} <= {x} < {2**63}", float: f" and {x} is not {code.name(np.nan)}"}
            return f"type({x}) is {code.name(cls)}" + further.get(cls, "")
        case Literal(value=value):
            return f"{x} is {code.name(value)}"
        case Record(cls=cls, fields=fields) if issubclass(cls, tuple):
            items = (_usual_test(code, f"{x}[{k}]", field, is_exact) for k, field in enumerate(fields))
            return " and ".join([f"type({x}) is {code.name(cls)}", f"len({x}) == {len(fields)}", *items])
        case Record(cls=cls, fields=(Scalar(), Scalar())) if cls in COMPLEX:
            return f"type({x}) is {code.name(cls)}"
        case Union(members=members):
            return f"({' or '.join(_usual_test(code, x, member, is_exact) for member in members)})"
        case Closure(facts=(Literal(value=own), _, namespace, *captures)):
            tests = [f"type({x}) is {code.name(FunctionType)}", f"{x}.__code__ is {code.name(own)}"]
            tests += [f"id({x}.__globals__) == {namespace}", f"{x} not in {code.name(IGNORED)}"]
            tests.append(f"not ({x}.__dict__ or {x}.__defaults__ or {x}.__kwdefaults__)")
            for index, known in enumerate(captures):
                held = code.local()
                tests.append(f"({held} := {code.call(read_cell, f'{x}.__closure__[{index}]')}) is {held}")
                is_data = f"type({held}) in {code.name(PLAIN_DATA)}"
                tests.append(_usual_test(code, held, known, is_exact) if isinstance(known, Type) else is_data)
            return " and ".join(tests)
        case Object(name=name) if name in PLAIN_CLASSES:
            return f"type({x}) is {code.name(PLAIN_CLASSES[name])}"
        case Ref(cls=cls, fields=fields) if not fields or type_.sites == APPENDED.sites:
            return f"type({x}) is {code.name(cls)}"
        case Ref(cls=cls, fields=fields) if cls in CONTAINERS:
            tests = []
            for name, field in fields:
                column = f"{x}.values()" if name == "value" else x
                first = f"{x}.default_factory" if name == "factory" else code.call(next, code.call(iter, column))
                tests += [f"({(item := code.local())} := {first}) is {item}", fit_test(code, item, field, True)]
            return f"type({x}) is {code.name(cls)} and (not {x} or {' and '.join(tests)})"
        case Ref(cls=cls, fields=fields):
            own, tests = code.local(), []
            for name, field in fields:
                value = code.local()
                read = f"({value} := {own}.get({code.name(name)}, {code.name(UNBOUND)})) is {value}"
                tests += [] if field == ANY else [read, fit_test(code, value, field)]
            is_known = f"({own} := {code.call(attributes_of, x)}).keys() <= {code.name(set(dict(fields)))}"
            return " and ".join([f"type({x}) is {code.name(cls)}", is_known, *tests])
    return "False"


def _array_test(code: Code, x: str, type_: Array, is_exact: bool) -> str:
    tests = [f"type({x}) is {code.name(np.ndarray)}", f"{x}.dtype is {code.name(type_.dtype)}"]
    if type_.rank == 1 and not isinstance(type_.shape[0], int):
        tests += [f"{x}.ndim == 1", f"len({x}) != 1"]
    else:
        shape = code.local()
        tests.append(f"len({shape} := {x}.shape) == {type_.rank}")
        tests += [f"{shape}[{k}] {f'== {n}' if isinstance(n, int) else '!= 1'}" for k, n in enumerate(type_.shape)]
        if is_exact and type_.rank > 1 and not isinstance(type_.shape[-1], int):
            tests.append(f"({shape}[-1] > {SHORT_AXIS} or {x}.size < {MANY_ELEMENTS})")
    if is_exact and not type_.writable:
        return "False"
    if type_.packing == "strided" and type_.rank == 1 and not type_.overlaps:  # such as a column
        is_strided = f"not {x}.flags.contiguous and " if is_exact else ""
        return " and ".join([*tests, f"{is_strided}{x}.flags.behaved and abs({x}.strides[0]) >= {x}.itemsize"])
    if is_exact and type_.packing != "dense":
        return "False"
    if type_.in_c_order:
        return " and ".join([*tests, f"{x}.flags.carray"])
    is_fortran = type_.order == tuple(reversed(range(type_.rank)))
    return " and ".join([*tests, f"{x}.flags.farray and {x}.flags.fnc"]) if is_fortran else "False"
