"""Quick tests of whether compiled code is right for some arguments, generated for their types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nbcompiler.ir.types import (
    COMPLEX,
    Array,
    Literal,
    Object,
    Record,
    Ref,
    Scalar,
    Type,
    Union,
    leaves,
    without_symbols,
)
from nbcompiler.ops.typeof import MANY_ELEMENTS, SHORT_AXIS, fits, type_of
from nbcompiler.passes.call import ArgumentTest, Assumption
from nbcompiler.runtime.lambdas import Lambda, numbered

ANYTHING_ELSE = Object("anything")
"""The type of an argument that has had too many values to compile for each."""


def make_guard(
    types: Sequence[Type], assumptions: Iterable[Assumption], further: Iterable[ArgumentTest]
) -> Callable[..., bool]:
    """A test that arguments have just these types, so that others get code of their own."""
    code, parameters = Lambda(), numbered(len(types))

    def test(x: str, type_: Type) -> str:
        if isinstance(type_, Scalar | Literal) or any(isinstance(leaf, Ref) for leaf in leaves(type_)):
            return fit_test(code, x, type_)
        if type_ == ANYTHING_ELSE:
            return f"{x} is not None"
        is_same = f"{code.call(type_of, x)} == {code.name(without_symbols(type_))}"
        return f"({_usual_test(code, x, type_, is_exact=True)} or {is_same})"

    tests = [*map(test, parameters, types)]
    tests += [f"{code.call(look_up)} is {code.name(value)}" for look_up, value in assumptions]
    tests += [code.call(holds, parameters[slot]) for slot, holds in further]
    return code.of(parameters, " and ".join(tests) or "True")


def make_fit_test(types: Sequence[Type]) -> Callable[..., bool]:
    """A test that code for these types is right for some values, though other code might suit them better."""
    code, parameters = Lambda(), numbered(len(types))
    return code.of(parameters, " and ".join(fit_test(code, *pair) for pair in zip(parameters, types)) or "True")


def fit_test(code: Lambda, x: str, type_: Type) -> str:
    """`fits`, as an expression."""
    usual = _usual_test(code, x, type_, is_exact=False)
    return usual if isinstance(type_, Scalar) else f"({usual} or {code.call(fits, x, code.name(type_))})"


def _usual_test(code: Lambda, x: str, type_: Type, is_exact: bool) -> str:
    """An expression that holds for the usual values of a type, and for no value of another."""
    match type_:
        case Array(in_c_order=True) if not is_exact or (type_.packing == "dense" and type_.writable):
            tests = [f"type({x}) is {code.name(np.ndarray)}", f"{x}.dtype is {code.name(type_.dtype)}"]
            tests += [f"{x}.ndim == {type_.rank}", f"{x}.flags.carray"]
            tests += [
                f"{x}.shape[{k}] {f'== {n}' if isinstance(n, int) else '!= 1'}" for k, n in enumerate(type_.shape)
            ]
            if is_exact and type_.rank > 1 and not isinstance(type_.shape[-1], int):
                tests.append(f"({x}.shape[-1] > {SHORT_AXIS} or {x}.size < {MANY_ELEMENTS})")
            return " and ".join(tests)
        case Scalar(cls=cls):
            return f"type({x}) is {code.name(cls)}" + (f" and {-(2**63)} <= {x} < {2**63}" if cls is int else "")
        case Literal(value=value):
            return f"{x} is {code.name(value)}"
        case Record(cls=cls, fields=fields) if cls is tuple:
            items = (_usual_test(code, f"{x}[{k}]", field, is_exact) for k, field in enumerate(fields))
            return " and ".join([f"type({x}) is tuple", f"len({x}) == {len(fields)}", *items])
        case Record(cls=cls, fields=(Scalar(), Scalar())) if cls in COMPLEX:
            return f"type({x}) is {code.name(cls)}"
        case Union(members=members):
            return f"({' or '.join(_usual_test(code, x, member, is_exact) for member in members)})"
    return "False"
