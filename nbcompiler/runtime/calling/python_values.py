"""Python's numbers and strings to words and back, on the C API. These functions are compiled, and run with the GIL."""

from __future__ import annotations

from typing import Any

from numba.core.types import int64, uint32

from nbcompiler.abi import calling_convention as convention
from nbcompiler.abi.heap_layout import BLOCK, BLOCK_WORDS, CHARACTERS, LENGTH, LENGTH_BITS, SHORT, STRING_WORDS
from nbcompiler.abi.routines import strings
from nbcompiler.runtime.calling import descriptions
from nbcompiler.runtime.calling.descriptions import (
    FLOAT,
    FLOAT_BITS,
    INT,
    LIST_ITEMS,
    REFERENCES,
    SIZE,
    STRING,
    TUPLE_ITEMS,
    TYPE,
)
from nbcompiler.runtime.calling.entry import (
    decref,
    imported,
    integer_of,
    new_float,
    new_signed,
    set_in_dict,
    words_on_stack,
)
from nbcompiler.runtime.intrinsics.frame import address, advance, keep_error, pointer
from nbcompiler.runtime.intrinsics.heap import FAILED, new_block
from nbcompiler.runtime.intrinsics.kit import I32, VOID
from nbcompiler.runtime.intrinsics.scalars import maximum

new_bool, new_string = imported("PyBool_FromLong", 1), imported("PyUnicode_New", 2)
length_of, copy_codes = imported("PyUnicode_GetLength", 1), imported("PyUnicode_AsUCS4", 4)
set_code, checked_integer = imported("PyUnicode_WriteChar", 3, I32), imported("PyLong_AsLongLongAndOverflow", 2)
new_list, find_in_dict = imported("PyList_New", 1), imported("PyDict_GetItem", 2)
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


def _packed(text: int, codes: Any) -> Any:
    """The reference of a short string, or else 0. `codes` is room for its characters."""
    count = length_of(text)
    if count > SHORT:
        return 0
    copy_codes(text, address(codes), SHORT, 0)
    bits, widest = count, 0
    for k in range(count):
        code = int64(pointer(address(codes), uint32)[k])
        bits, widest = bits | (code & 0xFF) << 8 * k + LENGTH_BITS, widest | code
    return ~bits if widest < strings.LATIN else 0


def _words_for(text: int) -> Any:
    return STRING_WORDS + BLOCK_WORDS + length_of(text)


def _write_string(text: int, header: int) -> Any:
    """Into zeros. Its block's end and limit stay 0, so nothing grows into it."""
    words, count = pointer(8 * header, int64), length_of(text)
    words[LENGTH], words[BLOCK], words[CHARACTERS] = count, header + STRING_WORDS, header + STRING_WORDS + BLOCK_WORDS
    characters = advance(words, STRING_WORDS + BLOCK_WORDS)
    copy_codes(text, address(characters), count, 0)
    for k in range(count):  # each is widened to a word where it is, so the last must go first
        characters[count - 1 - k] = int64(pointer(address(characters), uint32)[count - 1 - k])
    return header


def _take_number(kind: int, value: int, word: Any, overflow: Any) -> Any:
    """Gives whether it fits."""
    overflow[0] = 0
    word[0] = pointer(value, int64)[FLOAT_BITS] if kind == FLOAT else checked_integer(value, address(overflow))
    return overflow[0] == 0


def strings_at(references: Any, count: int) -> Any:
    made = new_list(count)
    for k in range(count if made != 0 else 0):
        text = _string_for(references, references[k])
        if text == 0:
            decref(made)
            return 0
        pointer(pointer(made, int64)[LIST_ITEMS], int64)[k] = text
    return made


def _pack_string(job: Any, text: int, is_shared: bool, word: Any, scratch: Any) -> Any:
    """A long string that may come again is noted, and so written once. A row that is tried again may be half done."""
    word[0] = word[0] if word[0] != 0 else _packed(text, scratch)
    if word[0] != 0:
        return 0
    known = find_in_dict(job[descriptions.STRINGS], text) if is_shared else 0
    if known != 0:
        word[0] = integer_of(known)
        return 0
    if job[descriptions.NEXT_FREE] + _words_for(text) > job[descriptions.FREE_END]:
        return _words_for(text)
    word[0] = _write_string(text, job[descriptions.NEXT_FREE])
    job[descriptions.NEXT_FREE] += _words_for(text)
    if is_shared:
        reference = new_signed(word[0])
        if reference == 0 or set_in_dict(job[descriptions.STRINGS], text, reference) != 0:
            return -1
        decref(reference)
    return 0


def _pack_slot(job: Any, slot: Any, whole: int, row: int, scratch: Any) -> Any:
    value, step, path = whole, 0, advance(slot, descriptions.PATH)
    while step < slot[descriptions.STEPS]:
        if pointer(value, int64)[TYPE] != path[step] or pointer(value, int64)[SIZE] != path[step + 1]:
            return -1
        value, step = pointer(value, int64)[TUPLE_ITEMS + path[step + 2]], step + 3
    if pointer(value, int64)[TYPE] != slot[descriptions.CLASS] or value == job[descriptions.NAN]:
        return -1
    word = pointer(8 * (row + slot[descriptions.OFFSET]), int64)
    if slot[descriptions.KIND] == STRING:
        is_shared = step > 0 or pointer(value, int64)[REFERENCES] > 2  # its container and the column have one each
        return _pack_string(job, value, is_shared, word, scratch)
    return 0 if _take_number(slot[descriptions.KIND], value, word, scratch) else -1


def pack(job: Any) -> Any:
    """Gives 0 when all is written, -1 at a value that does not fit, or how many words it needs for a string."""
    values, scratch, rows = pointer(job[descriptions.VALUES], int64), words_on_stack(SHORT), job[descriptions.ROWS]
    for k in range(job[descriptions.DONE], values[SIZE]):
        row = pointer(rows, int64)[k] if rows != 0 else job[descriptions.FIRST_ROW] + k * job[descriptions.ROW_STEP]
        slot = advance(job, descriptions.SLOTS)
        for _ in range(job[descriptions.SLOT_COUNT]):
            status = _pack_slot(job, slot, pointer(values[LIST_ITEMS], int64)[k], row, scratch)
            if status != 0:
                job[descriptions.DONE] = k
                return status
            slot = advance(slot, descriptions.PATH + slot[descriptions.STEPS])
    return 0


def _take(frame: Any, kind: int, value: int, word: Any) -> Any:
    if kind != STRING:
        return _take_number(kind, value, word, words_on_stack(1))
    word[0] = _packed(value, words_on_stack(SHORT))
    if word[0] == 0:
        word[0] = _write_string(value, new_block(frame, _words_for(value), FAILED))
    return True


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
