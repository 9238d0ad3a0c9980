"""Quick tests of whether compiled code is right for some arguments, generated for their types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.types import Array, Literal, Object, Ref, Scalar, Type, leaves, without_symbols
from nbcompiler.ops.typeof import MANY_ELEMENTS, SHORT_AXIS, fits, type_of
from nbcompiler.passes.call import ArgumentTest, Assumption

ANYTHING_ELSE = Object("anything")
"""The type of an argument that has had too many values to compile for each."""


def make_guard(
    types: Sequence[Type], assumptions: Iterable[Assumption] = (), further: Iterable[ArgumentTest] = ()
) -> Callable[..., bool]:
    """A test that arguments have just these types, so that others get code of their own."""
    objects: dict[str, Any] = {"ndarray": np.ndarray, "type_of": type_of, "fits": fits}

    def name(value: Any) -> str:
        objects[f"known{len(objects)}"] = value
        return f"known{len(objects) - 1}"

    def test(x: str, type_: Type) -> str:
        match type_:
            case Array(packing="dense", in_c_order=True, writable=True):
                sizes = (
                    f"{x}.shape[{k}] {f'== {n}' if isinstance(n, int) else '!= 1'}" for k, n in enumerate(type_.shape)
                )
                tests = [f"type({x}) is ndarray", f"{x}.dtype is {name(type_.dtype)}", f"{x}.ndim == {type_.rank}"]
                if type_.rank > 1 and not isinstance(type_.shape[-1], int):
                    tests.append(f"({x}.shape[-1] > {SHORT_AXIS} or {x}.size < {MANY_ELEMENTS})")
                quick = " and ".join([*tests, f"{x}.flags.carray", *sizes])
                return f"({quick} or type_of({x}) == {name(without_symbols(type_))})"
            case Scalar(cls=cls):
                return f"type({x}) is {name(cls)}" + (f" and {-(2**63)} <= {x} < {2**63}" if cls is int else "")
            case Literal(value=value):
                return f"({x} is {name(value)} or fits({x}, {name(type_)}))"
        if any(isinstance(leaf, Ref) for leaf in leaves(type_)):
            return f"fits({x}, {name(type_)})"
        return f"{x} is not None" if type_ == ANYTHING_ELSE else f"type_of({x}) == {name(without_symbols(type_))}"

    parameters = [f"x{position}" for position in range(len(types))]
    tests = [*map(test, parameters, types), *(f"{name(look_up)}() is {name(value)}" for look_up, value in assumptions)]
    tests += [f"{name(holds)}({parameters[slot]})" for slot, holds in further]
    guard: Callable[..., bool] = eval(f"lambda {', '.join(parameters)}: {' and '.join(tests) or True}", objects)
    return guard
