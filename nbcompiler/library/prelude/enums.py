"""Finding a member of an enum."""

from __future__ import annotations

from enum import EnumType
from typing import Any

from nbcompiler.ir.types import Literal, Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import usually


def _has_such_values(cls: Literal, value: Type) -> bool:
    kinds = {type(member.value) for member in cls.value}
    return kinds == {class_in(value)} and kinds <= {int, str}


@formula("py::call", on=EnumType, when=_has_such_values)
def member_with_value(cls: Any, value: Any, /) -> Any:
    for member in cls:
        found = member
        if member.value == value:
            break
    return found if usually(found.value == value) else cls(value)
