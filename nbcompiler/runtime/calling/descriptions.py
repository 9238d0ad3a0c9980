"""The words that tell `python_values.py` and `marking.py` what to do. An object is its address."""

from __future__ import annotations

import ctypes
from typing import Any

from nbcompiler.ops.heap import CARRIED, CallOut

KINDS = {cls: kind for kind, cls in enumerate(CARRIED)}
BOOL, INT, FLOAT, STRING = (KINDS[cls] for cls in (bool, int, float, str))
FUNCTION, RESULT, RESULT_CLASS, COUNT, ARGUMENTS = range(5)
"""A call out. Each argument is the kind of the next operand, or else an object."""
NAN, VALUES, STRINGS, ROWS, FIRST_ROW, ROW_STEP, DONE, NEXT_FREE, FREE_END, SLOT_COUNT, SLOTS = range(11)
"""Packing a list of values."""
KIND, CLASS, OFFSET, STEPS, PATH = range(5)
"""One of their slots. The path has the class, the length and the place, for each tuple on the way."""
COUNT_WORD, WIDTH, OWNED, _, POINTERS, ARRAYS, PLACES = range(7)
"""A layout, for marking: the word that counts a container's entries, or -1; two words that may point to blocks of its
own; and from `PLACES` on, an offset and a layout for each reference, and then an offset for each array."""
TYPE = object.__basicsize__ // 8 - 1
"""The word of an object that holds its class."""
SIZE, LIST_ITEMS, TUPLE_ITEMS = TYPE + 1, TYPE + 2, tuple.__basicsize__ // 8
REFERENCES, FLOAT_BITS = TYPE - 1, TYPE + 1


def description_of(call: CallOut) -> Any:
    arguments = [KINDS[x] if type(x) is type else id(x) for x in call.arguments]
    words = [id(call.function), KINDS[call.result], id(call.result), len(arguments), *arguments]
    return (ctypes.c_int64 * len(words))(*words)
