"""`flatten` and `rebuild` for the values that cross into and out of one region, with the usual types written out.

A loop of the host may enter a region on every turn, and must not lose more time there than native code gains.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from nbcompiler.backends.text import as_tuple
from nbcompiler.ir.types import COMPLEX, Array, Literal, Record, Scalar, Type, Union
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.slots import flatten, placeholder, rebuild, slot_types, union_layout
from nbcompiler.runtime.guards import fit_test
from nbcompiler.runtime.lambdas import Lambda, numbered


def make_flattener(types: Sequence[Type]) -> Callable[..., Sequence[Any]]:
    """From a heap, and values that fit the types, to their slots. A number keeps its class."""
    code, parameters = Lambda(), numbered(len(types))

    def slots(x: str, type_: Type) -> list[str]:
        match type_:
            case Literal():
                return []
            case Scalar() | Array() if not has_parts(type_):
                return [x]
            case Record(cls=cls, fields=fields) if cls is tuple or cls in COMPLEX:
                parts = [f"{x}[{k}]" for k in range(len(fields))] if cls is tuple else [f"{x}.real", f"{x}.imag"]
                return [slot for pair in zip(parts, fields) for slot in slots(*pair)]
            case Union(members=members) if all(isinstance(member, Scalar | Literal) for member in members):
                tests = [fit_test(code, x, member) for member in members]
                return [f"*({_first_that_holds(tests, [option(x, type_, tag) for tag in range(len(members))])})"]
        return [f"*{code.call(flatten, code.name(type_), x, 'heap')}"]

    def option(x: str, union: Union, tag: int) -> str:
        layout = union_layout(union)
        own = {0: str(tag)} | dict(zip(layout.places[tag], slots(x, union.members[tag])))
        return as_tuple([own.get(place) or code.name(placeholder(slot)) for place, slot in enumerate(layout.slots)])

    return code.of(["heap", *parameters], as_tuple([slot for pair in zip(parameters, types) for slot in slots(*pair)]))


def make_rebuilder(types: Sequence[Type]) -> Callable[..., Sequence[Any]]:
    """From a heap and slots to the values."""
    code, parameters = Lambda(), numbered(sum(len(slot_types(type_)) for type_ in types))

    def value(type_: Type, slots: Iterator[str]) -> str:
        match type_:
            case Literal():
                return code.name(type_.value)
            case Scalar(cls=cls):
                return code.call(cls, next(slots))
            case Array() if not has_parts(type_):
                return next(slots)
            case Record(cls=cls, fields=fields) if cls is tuple or cls in COMPLEX:
                parts = [value(field, slots) for field in fields]
                return as_tuple(parts) if cls is tuple else code.call(cls, code.call(complex, *parts))
            case Union(members=members):
                layout = union_layout(type_)
                own = list(islice(slots, len(layout.slots)))
                options = [value(member, (own[p] for p in places)) for member, places in zip(members, layout.places)]
                return f"({_first_that_holds([f'{own[0]} == {tag}' for tag in range(len(members))], options)})"
        own = list(islice(slots, len(slot_types(type_))))
        return code.call(rebuild, code.name(type_), code.call(iter, as_tuple(own)), "heap")

    remaining = iter(parameters)
    return code.of(["heap", *parameters], as_tuple([value(type_, remaining) for type_ in types]))


def _first_that_holds(tests: Sequence[str], options: Sequence[str]) -> str:
    """The last option needs no test."""
    return "".join(f"{option} if {test} else " for test, option in zip(tests[:-1], options)) + options[-1]
