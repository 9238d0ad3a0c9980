"""`flatten` and `rebuild` for a region that has no heap, as expressions for the usual types."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from nbcompiler.abi.marshal import flatten, rebuild
from nbcompiler.abi.slots import placeholder, slot_types, union_layout
from nbcompiler.backends.text import as_tuple
from nbcompiler.ir.types import COMPLEX, Array, Literal, Record, Scalar, Type, Union
from nbcompiler.runtime.calling.generated import Code
from nbcompiler.runtime.calling.type_tests import fit_test


def slots_of(code: Code, x: str, type_: Type) -> list[str]:
    """The slots of a value that fits a type, as arguments of a call. A number keeps its class."""
    match type_:
        case Scalar() | Array():
            return [x]
        case Record(cls=cls, fields=fields) if issubclass(cls, tuple) or cls in COMPLEX:
            parts = [f"{x}.real", f"{x}.imag"] if cls in COMPLEX else [f"{x}[{k}]" for k in range(len(fields))]
            return [slot for part, field in zip(parts, fields) for slot in slots_of(code, part, field)]
        case Union(members=members) if all(isinstance(member, Scalar | Literal) for member in members):
            tests = [fit_test(code, x, member) for member in members]
            return [f"*({_first_that_holds(tests, [_option(code, x, type_, tag) for tag in range(len(members))])})"]
    return [f"*{code.call(flatten, code.name(type_), x, 'None')}"] if slot_types(type_) else []


def _option(code: Code, x: str, union: Union, tag: int) -> str:
    layout = union_layout(union)
    own = {0: str(tag)} | dict(zip(layout.places[tag], slots_of(code, x, union.members[tag])))
    return as_tuple([own.get(place) or code.name(placeholder(slot)) for place, slot in enumerate(layout.slots)])


def value_of(code: Code, type_: Type, slots: Iterator[str]) -> str:
    """The value whose slots come next. They are Python's ints and floats, and arrays."""
    match type_:
        case Literal():
            return code.name(type_.value)
        case Scalar(cls=cls):
            return next(slots) if cls in (int, float) else code.call(cls, next(slots))
        case Array():
            return next(slots)
        case Record(cls=cls, fields=fields) if cls is tuple or cls in COMPLEX:
            parts = [value_of(code, field, slots) for field in fields]
            return as_tuple(parts) if cls is tuple else code.call(cls, code.call(complex, *parts))
        case Union(members=members):
            layout = union_layout(type_)
            own = list(islice(slots, len(layout.slots)))
            options = [value_of(code, m, (own[p] for p in places)) for m, places in zip(members, layout.places)]
            return f"({_first_that_holds([f'{own[0]} == {tag}' for tag in range(len(members))], options)})"
    own = list(islice(slots, len(slot_types(type_))))
    return code.call(rebuild, code.name(type_), code.call(iter, as_tuple(own)), "None")


def _first_that_holds(tests: Sequence[str], options: Sequence[str]) -> str:
    """The last option needs no test."""
    return "".join(f"{option} if {test} else " for test, option in zip(tests[:-1], options)) + options[-1]
