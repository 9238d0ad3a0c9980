"""Sorting by keys that are numbers, strings or tuples of them, as rows of words (`abi/routines/sorting.py`)."""

from __future__ import annotations

import numpy as np

from nbcompiler.abi.routines.sorting import sort_rows
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.types import F64, I64, STR, Record, Scalar, Type
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.element_math import is_float
from nbcompiler.library.prelude.primitives import has_plain_keys, sort_by_keys
from nbcompiler.library.python.comparisons import has_nan
from nbcompiler.library.python.iteration import items_of
from nbcompiler.library.python.lists import entry_at
from nbcompiler.library.python.objects import write_field
from nbcompiler.library.tracing.conversions import to_slots
from nbcompiler.library.tracing.queries import machine_value
from nbcompiler.library.tracing.tracer import Box, Number, Traced, Tracer
from nbcompiler.library.tracing.words import call, new_block, set_word, word

MOST_WORDS = 16


def _parts(key: Type) -> list[Type]:
    is_tuple = isinstance(key := widen(key), Record) and issubclass(key.cls, tuple)
    return [part for field in getattr(key, "fields", ()) for part in _parts(field)] if is_tuple else [key]


@decomposition(has_plain_keys)
def are_plain(b: Tracer, keys: Box) -> bool:
    parts = _parts(keys.type.field("item"))
    return len(parts) <= MOST_WORDS and all(p == STR or (isinstance(p, Scalar) and p.dtype != np.uint64) for p in parts)


@decomposition(sort_by_keys)
def sort(b: Tracer, order: Box, keys: Box, reverse: Traced) -> None:
    """Equal keys keep their order when `reverse` is set, so the rows are then reversed both before and after."""
    items, parts = items_of(b, keys), _parts(type_ := keys.type.field("item"))
    rows = new_block(b, b.mul(items.length, width := len(parts) + 1))

    def row_at(first: Value, position: Value) -> Value:
        mirrored = b.sub(b.sub(items.length, 1), position)
        return b.add(first, b.mul(b.select(machine_value(b, reverse), mirrored, position), width))

    def fill_row(position: Value, is_unordered: Value) -> list[Value]:
        key, row = items.at(position), row_at(rows, position)
        for offset, slot in enumerate([*to_slots(b, key, type_), position]):
            set_word(b, row, offset, b.cast(slot, (F64 if is_float(slot) else I64).dtype))
        return [b.op("or", is_unordered, has_nan(b, key))]

    def take_row(position: Value) -> list[Value]:
        taken = Number(word(b, row_at(in_order, position), width - 1))
        write_field(b, order.type, entry_at(b, order, position), "item", taken)
        return []

    b.guard(b.op("not", *b.fold_over(0, items.length, [b.flag(False)], fill_row)))
    floats = sum(1 << k for k, part in enumerate(parts) if isinstance(part, Scalar) and part.dtype.kind == "f")
    strings = sum(1 << k for k, part in enumerate(parts) if part == STR)
    in_order = call(b, sort_rows, rows, items.length, width, floats, strings)
    b.fold_over(0, items.length, [], take_row)
    b.did_write()
