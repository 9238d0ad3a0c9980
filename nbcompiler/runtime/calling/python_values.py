"""Python's numbers and strings to words and back, on the C API. These functions are compiled, and run with the GIL."""

from __future__ import annotations

from typing import Any

from numba.core.types import int64

from nbcompiler.abi import calling_convention as convention
from nbcompiler.abi.heap_layout import LENGTH_BITS, SHORT
from nbcompiler.abi.routines import strings
from nbcompiler.runtime.calling import descriptions
from nbcompiler.runtime.calling.descriptions import FLOAT, INT, STRING, TYPE
from nbcompiler.runtime.calling.entry import (
    bits_of_float,
    decref,
    imported,
    new_float,
    new_signed,
    words_on_stack,
)
from nbcompiler.runtime.intrinsics.frame import address, advance, keep_error, pointer
from nbcompiler.runtime.intrinsics.heap import FAILED
from nbcompiler.runtime.intrinsics.kit import I32, VOID
from nbcompiler.runtime.intrinsics.scalars import maximum

new_bool, new_string = imported("PyBool_FromLong", 1), imported("PyUnicode_New", 2)
length_of, code_at = imported("PyUnicode_GetLength", 1), imported("PyUnicode_ReadChar", 2, I32)
set_code, checked_integer = imported("PyUnicode_WriteChar", 3, I32), imported("PyLong_AsLongLongAndOverflow", 2)
call_with, clear_error = imported("PyObject_Vectorcall", 4), imported("PyErr_Clear", 0, VOID)


def _string_for(frame: Any, text: int) -> Any:
    widest = 0
    for k in range(strings.length_of(frame, text)):
        widest = maximum(widest, strings.code_at(frame, text, k))
    made = new_string(strings.length_of(frame, text), widest)
    for k in range(strings.length_of(frame, text) if made != 0 else 0):
        set_code(made, k, strings.code_at(frame, text, k))
    return made


def _object_for(frame: Any, kind: int, word: int) -> Any:
    if kind == STRING:
        return _string_for(frame, word)
    return new_float(word) if kind == FLOAT else new_signed(word) if kind == INT else new_bool(word)


def _reference_for(frame: Any, text: int) -> Any:
    count = length_of(text)
    bits, codes = count, 0
    for k in range(count if count <= SHORT else 0):
        code = code_at(text, k)
        bits, codes = bits | (code & 0xFF) << 8 * k + LENGTH_BITS, codes | code
    if count <= SHORT and codes < strings.LATIN:
        return ~bits
    block = strings.new_block(frame, count)
    for k in range(count):
        strings.put(frame, block, code_at(text, k))
    return strings.whole(frame, block)


def _take(frame: Any, kind: int, value: int, word: Any) -> Any:
    """Write the word for an object of the class of some kind. Gives whether it has one."""
    overflow = words_on_stack(1)
    overflow[0] = 0
    if kind == STRING:
        word[0] = _reference_for(frame, value)
    elif kind == FLOAT:
        word[0] = bits_of_float(value)
    else:
        word[0] = checked_integer(value, address(overflow))
    return overflow[0] == 0


def call_out(frame: Any, description: Any, operands: Any, answer: Any) -> Any:
    """Gives 1, having written the result; 0 if Python had best make the call itself; or `FAILED`."""
    count, kinds = description[descriptions.COUNT], advance(description, descriptions.ARGUMENTS)
    arguments, taken, are_made = words_on_stack(count), 0, True
    for k in range(count):
        arguments[k] = kinds[k]
        if kinds[k] <= STRING:
            arguments[k], taken = _object_for(frame, kinds[k], operands[taken]), taken + 1
        are_made = are_made and arguments[k] != 0
    function, error = description[descriptions.FUNCTION], advance(frame, convention.ERROR)
    result, status = call_with(function, address(arguments), count, 0) if are_made else 0, 0
    if result == 0:  # an error that does not come again is a signal handler's, and must not be lost
        keep_error(frame)
        result = call_with(function, address(arguments), count, 0) if are_made else 0
        status = FAILED if result != 0 else 0
        for k in range(3 if result == 0 else 0):
            clear_error()
            decref(error[k])
            error[k] = 0
    elif pointer(result, int64)[TYPE] == description[descriptions.RESULT_CLASS]:
        status = 1 if _take(frame, description[descriptions.RESULT], result, answer) else 0
    decref(result)
    for k in range(count):
        decref(arguments[k] if kinds[k] <= STRING else 0)
    return status
