"""`copy.copy` and `copy.deepcopy` of containers, and arrays as lists."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from nbcompiler.ir.lattice import tuple_of
from nbcompiler.ir.types import Array, Ref, Type
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import usually
from nbcompiler.library.prelude.sequences import is_list

FEW_ROWS = 2000
"""Among so few, it is quick to find a row that is there twice by comparing each pair."""


def _holds_plain_data(container: Type) -> bool:
    is_container = isinstance(container, Ref) and container.cls in (list, dict)
    return is_container and all(tuple_of([field]) for _, field in getattr(container, "fields", ()))


@formula(copy.copy, on=object, when=lambda x: isinstance(x, Ref) and x.cls in (list, dict, set))
@formula(copy.deepcopy, on=object, when=_holds_plain_data)
def shallow_copy(container: Any, /) -> Any:
    return container.copy()


@formula(copy.deepcopy, on=object, when=lambda rows: is_list(rows) and _holds_plain_data(rows.field("item")))
def copy_of_rows(rows: list[Any], /) -> list[Any]:
    count = len(rows)
    if not usually(count <= FEW_ROWS and not any(rows[i] is rows[j] for i in range(count) for j in range(i))):
        return copy.deepcopy(rows)
    return [row.copy() for row in rows]


def _has_rank(rank: int) -> Any:
    return lambda a: isinstance(a, Array) and a.rank == rank and a.dtype.kind in "biuf"


@formula("tolist", on=np.ndarray, when=_has_rank(1))
def vector_as_list(a: Any, /) -> list[Any]:
    return [element.item() for element in a]


@formula("tolist", on=np.ndarray, when=_has_rank(2))
def matrix_as_list(a: Any, /) -> list[Any]:
    return [vector_as_list(row) for row in a]
