"""The small ops that `fit_composites` puts around a composite op. Each means the same in Python and in native code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.schema import Effect, Level, declare, split_arguments
from nbcompiler.ir.types import Array, alternatives
from nbcompiler.library.composite import Classes, composite_of
from nbcompiler.library.declare import decomposition
from nbcompiler.library.tracing.rules import RULES
from nbcompiler.library.tracing.tracer import Box, Traced, Tracer


def _fit(operands: Sequence[Any], array: Classes, of: str, names: Sequence[str]) -> bool:
    op, (positional, named) = composite_of(RULES[None, of].subject), split_arguments(operands, names)
    assert op is not None
    try:
        return op.misfit(op.signature.bind(*positional, **named).arguments, array) is None
    except TypeError:
        return False


def _items_of_list(x: Any) -> Any:
    return tuple(x) if type(x) is list else None


# Whether the op `of` accepts some operands, of which the last have `names`.
declare(
    "composite::arguments_fit",
    "*operands",
    Level.PYTHON,
    effects=Effect.READS,
    attributes={"of": str, "names": tuple},
    evaluate=lambda *operands, of, names: _fit(operands, (np.ndarray, np.generic), of, names),
)
declare("composite::items_of_list", "value", Level.PYTHON, effects=Effect.READS, evaluate=_items_of_list)
# A list that only this passes on is not kept, as far as native code is concerned: it stands in an arm for Python.
declare("composite::as_it_is", "value", Level.PYTHON, evaluate=lambda value: value, python="{0}")


@decomposition("composite::arguments_fit", choices="split")
def arguments_fit(b: Tracer, *operands: Traced) -> bool:
    """A list in the heap stands for the types of its items."""
    is_list = (isinstance(x, Box) and x.type.cls is list for x in operands)
    given = [list(alternatives(x.type.field("item"))) if test else x for x, test in zip(operands, is_list)]
    return _fit(given, (Value, np.generic, Array), **b.node.attrs)


decomposition("composite::items_of_list")(lambda b, x: _items_of_list(x))
