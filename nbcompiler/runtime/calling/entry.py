"""The one way into a region and out of it, written on the C APIs so that a call runs no Python.

These functions are compiled as generated code is, once on each machine, and run with the GIL. All that is particular
to a region is in its *plan* (`plan.py`). An object is its address, and 0 means that an exception is pending.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.types import int64

from nbcompiler.abi import calling_convention as convention
from nbcompiler.ops.values.typeof import WRITEABLE
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.handler_words import LEAST_BYTES
from nbcompiler.runtime.calling.numpy_api import (
    ARRAY_DATA,
    ARRAY_DTYPE,
    ARRAY_FLAGS,
    ARRAY_RANK,
    ARRAY_SIZES,
    ARRAY_STRIDES,
)
from nbcompiler.runtime.intrinsics.frame import address, advance, ask_for_array, pointer, take_float_flags
from nbcompiler.runtime.intrinsics.kit import DOUBLE, I32, I64, LLVM, VOID, Site, defines
from nbcompiler.runtime.intrinsics.scalars import maximum, minimum

NDARRAY, RESIZE, UPDATE_FLAGS, NEW_FROM_DESCR, ZEROS, EMPTY, SET_BASE = 2, 80, 92, 94, 183, 184, 282
SET_HANDLER, GET_HANDLER = 304, 305
"""Places in NumPy's table of functions, which its ABI fixes."""
CONTIGUITY = 0x3
KEPT_BYTES = 256
"""About what keeping an array takes, besides its elements."""

GROWS_BY_DOUBLING = 1 << 16
"""Below this many elements, a buffer that proves too small in a loop is given room to grow."""
SHARED_FROM = 1 << 15
"""A dead buffer of this many elements passes to another allocation. A smaller one is not worth taking the GIL for."""


def imported(name: str, arity: int, result: LLVM = I64) -> Any:
    """A function of CPython's that takes words. On 64-bit processors a pointer and a word are passed alike."""

    def call(site: Site, *words: LLVM) -> LLVM:
        given = site.call(name, result, *words)
        if result == VOID:
            return I64(0)
        return site.b.bitcast(given, I64) if result == DOUBLE else site.b.sext(given, I64)

    writers: list[Callable[..., LLVM]] = [
        lambda site: call(site),
        lambda site, a: call(site, a),
        lambda site, a, b: call(site, a, b),
        lambda site, a, b, c: call(site, a, b, c),
        lambda site, a, b, c, d: call(site, a, b, c, d),
    ]
    return defines(types.int64, name, {})(writers[arity])


incref, decref = imported("Py_IncRef", 1, VOID), imported("Py_DecRef", 1, VOID)
release_gil, take_gil = imported("PyEval_SaveThread", 0), imported("PyEval_RestoreThread", 1)
truth_of, integer_of = imported("PyObject_IsTrue", 1, I32), imported("PyLong_AsUnsignedLongLongMask", 1)
bits_of_float = imported("PyFloat_AsDouble", 1, DOUBLE)
new_signed, new_unsigned = imported("PyLong_FromLongLong", 1), imported("PyLong_FromUnsignedLongLong", 1)
new_tuple, set_in_tuple = imported("PyTuple_New", 1), imported("PyTuple_SetItem", 3)
new_bytes, set_in_dict = imported("PyBytes_FromStringAndSize", 2), imported("PyDict_SetItem", 3, I32)


@defines(types.int64, table={})
def new_float(site: Site, bits: LLVM) -> LLVM:
    return site.call("PyFloat_FromDouble", I64, site.b.bitcast(bits, DOUBLE))


@defines(types.int64, table={})
def call_numpy(site: Site, plan: LLVM, place: LLVM, words: LLVM) -> LLVM:
    table = site.b.inttoptr(site.b.load(site.word(plan, plan_words.NUMPY)), I64.as_pointer())
    return site.call_address(site.b.load(site.word(table, place)), I64, *(word for word, _ in site.unpack(2, words)))


@defines(types.int64, table={})
def call_compiled(site: Site, function: LLVM, arguments: LLVM) -> LLVM:
    return site.call_numba(function, *(word for word, _ in site.unpack(1, arguments)))


@defines(types.CPointer(types.int64), table={})
def words_on_stack(site: Site, count: LLVM) -> LLVM:
    return site.b.alloca(I64, count)


@defines(types.int64, table={})
def write_trampoline(site: Site) -> LLVM:
    """A C function `(self, arguments, count)`. `self` is an int: the address of a plan, which starts with a body."""

    def run_plan(inner: Site, own: LLVM, arguments: LLVM, count: LLVM) -> None:
        words = inner.b.inttoptr(inner.call("PyLong_AsLongLong", I64, own), I64.as_pointer())
        inner.b.ret(inner.call_numba(inner.b.load(inner.word(words, plan_words.BODY)), words, arguments, count))

    return site.c_function(run_plan, I64, I64, I64, I64)


def trampoline() -> Any:
    return write_trampoline()


def enter(plan: Any, arguments: Any, count: int) -> Any:
    """The body of `region(heap, frame, *slots)`, which gives a tuple of the output slots.

    `heap` answers the region's requests, or is False. `frame` is 0, or the address of a frame that Python will read
    for itself, in which case the result is True. After a failed guard or an error the result is the frame's bytes,
    which own the buffers. It is False, and nothing has run, if two arrays that must be apart overlap.
    """
    slots, pairs, bounds, k = advance(arguments, 2), advance(plan, plan[plan_words.PAIRS]), words_on_stack(4), 0
    while k < plan[plan_words.PAIR_WORDS]:
        array, own, axis = pointer(slots[pairs[k]], int64), advance(bounds, k & 2), 0
        own[0], own[1] = array[ARRAY_DATA], array[ARRAY_DATA] + pairs[k + 1]
        while axis < array[ARRAY_RANK] & 0xFFFFFFFF:
            length = pointer(array[ARRAY_SIZES], int64)[axis]
            reach = maximum(length - 1, 0) * pointer(array[ARRAY_STRIDES], int64)[axis]
            own[0], own[1] = own[0] + minimum(reach, 0), (own[1] + maximum(reach, 0)) * minimum(length, 1)
            axis += 1
        if k & 2 != 0 and bounds[0] < bounds[3] and bounds[2] < bounds[1]:
            incref(plan[plan_words.FALSE])
            return plan[plan_words.FALSE]
        k += 2

    size, given, k = plan[plan_words.SIZE], integer_of(arguments[1]), 0
    frame = pointer(given, int64) if given != 0 else words_on_stack(size)
    while k < size and given == 0:
        frame[k] = pointer(plan[plan_words.TEMPLATE], int64)[k]
        k += 1
    frame[convention.HEAP], k = arguments[0] if arguments[0] != plan[plan_words.FALSE] else 0, 0
    while k < count - 2:
        kind, word = plan[plan[plan_words.INPUTS] + k], slots[k]
        if kind == plan_words.FLOAT:
            word = bits_of_float(word)
        elif kind < 0:
            word = truth_of(word) if kind == plan_words.BOOL else integer_of(word)
        frame[convention.FIRST_INPUT + k] = word
        k += 1

    plan[plan_words.ENTRIES] += 1
    thread = release_gil() if plan[plan_words.KEEPS_GIL] == 0 else 0
    take_float_flags(frame)
    frame[convention.STATUS] = call_compiled(plan[plan_words.REGION], (frame,))
    frame[convention.ALL_FLAGS] = (
        frame[convention.ALL_FLAGS] | frame[convention.NEW_FLAGS] | take_float_flags(frame)
    ) & plan[plan_words.WANTED_FLAGS]
    if thread != 0:
        take_gil(thread)
    plan[plan_words.CREDIT] = minimum(
        plan[plan_words.CREDIT] + frame[convention.WORK] - plan[plan_words.LEAST_WORK], plan_words.MOST_CREDIT
    )
    if given != 0:
        incref(plan[plan_words.TRUE])
        return plan[plan_words.TRUE]
    is_usual = frame[convention.STATUS] == 0 and frame[convention.ALL_FLAGS] == 0 and plan[plan_words.CREDIT] >= 0
    results = call_compiled(plan[plan_words.BOX_OUTPUTS], (plan, frame)) if is_usual else 0
    if results == 0:
        return new_bytes(address(frame), 8 * size)
    call_compiled(plan[plan_words.RELEASE], (plan, frame))
    return results


def _new_array(plan: Any, site: Any, length: Any) -> Any:
    """A large one gets our memory handler, unless the program has set one of its own."""
    before, is_zeroed = 0, site[plan_words.IS_ZEROED] != 0
    if length[0] >= LEAST_BYTES // site[plan_words.SITE_ITEM_SIZE] and not is_zeroed:
        before = call_numpy(plan, GET_HANDLER, (0,))
        if before == plan[plan_words.DEFAULT_HANDLER]:
            decref(call_numpy(plan, SET_HANDLER, (plan[plan_words.HANDLER],)))
    incref(site[plan_words.SITE_DTYPE])  # NumPy takes over a reference to the dtype
    array = call_numpy(plan, ZEROS if is_zeroed else EMPTY, (1, address(length), site[plan_words.SITE_DTYPE], 0))
    if before != 0:
        decref(call_numpy(plan, SET_HANDLER, (before,)))
        decref(before)
    return array


def allocate(frame: Any, number: int, buffer: int, count: int, live_count: int) -> Any:
    """Give a buffer memory for `count` elements, and give its array. The live owners are in the exchange area.

    An allocation outside loops frees every dead buffer. One in a loop frees those of other loops, and takes over a
    large one of its own loop if that fits exactly.
    """
    plan = pointer(frame[convention.PLAN], int64)
    site, live = (
        advance(plan, plan[plan_words.SITES] + plan_words.SITE_WORDS * number),
        advance(frame, plan[plan_words.EXCHANGE]),
    )
    own, length, k = advance(frame, buffer), words_on_stack(1), 0
    length[0] = 2 * count if own[convention.ARRAY] != 0 and count < GROWS_BY_DOUBLING else count
    decref(own[convention.ARRAY])
    own[convention.ARRAY] = own[convention.CAPACITY] = 0
    while k < plan[plan_words.BUFFER_COUNT]:
        owner = plan[plan[plan_words.BUFFERS] + k]
        other, listed = advance(frame, owner), 0
        while listed < live_count and live[listed] != owner:
            listed += 1
        if owner != buffer and other[convention.ARRAY] != 0 and listed == live_count:
            earlier = pointer(other[convention.SITE], int64)
            fits = (
                other[convention.CAPACITY] == count + 1
                and earlier[plan_words.SITE_DTYPE] == site[plan_words.SITE_DTYPE]
            )
            if site[plan_words.LOOP] == 0 or earlier[plan_words.LOOP] != site[plan_words.LOOP]:
                decref(other[convention.ARRAY])
                other[convention.ARRAY] = other[convention.CAPACITY] = 0
            elif fits and count >= SHARED_FROM and own[convention.ARRAY] == 0 and site[plan_words.IS_ZEROED] == 0:
                own[convention.DATA], own[convention.ARRAY] = other[convention.DATA], other[convention.ARRAY]
                other[convention.ARRAY] = other[convention.CAPACITY] = 0
                length[0] = count
        k += 1
    if own[convention.ARRAY] == 0 and site[plan_words.IS_ON_DEVICE] != 0:
        own[convention.ARRAY] = ask_for_array(frame, number, buffer, length[0])
    elif own[convention.ARRAY] == 0:
        own[convention.ARRAY] = _new_array(plan, site, length)
        own[convention.DATA] = pointer(own[convention.ARRAY], int64)[ARRAY_DATA] if own[convention.ARRAY] != 0 else 0
    own[convention.CAPACITY], own[convention.SITE] = length[0] + 1 if own[convention.ARRAY] != 0 else 0, address(site)
    return own[convention.ARRAY]


def keep(frame: Any, number: int, buffer: int, count: int, live_count: int) -> Any:
    """Give a new array that an object may hold. It lives until the collector takes it out of the frame's dict."""
    plan, own, length = pointer(frame[convention.PLAN], int64), advance(frame, buffer), words_on_stack(1)
    site, length[0] = advance(plan, plan[plan_words.SITES] + plan_words.SITE_WORDS * number), count
    if site[plan_words.IS_ON_DEVICE] != 0:
        array = ask_for_array(frame, number, buffer, count)
    else:
        array = _new_array(plan, site, length)
        own[convention.DATA] = pointer(array, int64)[ARRAY_DATA] if array != 0 else 0
    key = new_signed(array) if array != 0 else 0
    own[convention.ARRAY] = array if key != 0 and set_in_dict(frame[convention.KEPT], key, array) == 0 else 0
    decref(key)
    decref(array)
    frame[convention.HEAP_CREDIT] -= KEPT_BYTES + count * site[plan_words.SITE_ITEM_SIZE]
    return own[convention.ARRAY]


def release(plan: Any, frame: Any) -> Any:
    """Let go of a call's buffers."""
    k = 0
    while k < plan[plan_words.BUFFER_COUNT]:
        buffer = advance(frame, plan[plan[plan_words.BUFFERS] + k])
        decref(buffer[convention.ARRAY])
        buffer[convention.ARRAY] = 0
        k += 1
    return 0


def box(plan: Any, output: Any, words: Any, base: int, data: int, origin: int) -> Any:
    """A new reference to the array that some words describe, which starts at `data` in the memory of `base`.

    If the words describe the whole of a new array, `base` itself takes their shape, and so the result owns its data.
    """
    rank, item_size, sizes = output[plan_words.KIND], output[plan_words.ITEM_SIZE], advance(words, 3)
    strides, elements, axis = advance(sizes, rank), 1, 0
    incref(base)
    if words[2] == 0 and origin == plan_words.GIVEN:
        return base
    if output[plan_words.IS_COMPLEX] != 0:  # the last axis holds the two parts
        rank -= 1
    steps, shape = words_on_stack(rank + 1), words_on_stack(2)
    while axis < rank:
        steps[axis], elements = strides[axis] * item_size, elements * sizes[axis]
        axis += 1
    array, dtype = pointer(base, int64), output[plan_words.DTYPE]
    incref(dtype)
    if words[2] != 0:
        cls = pointer(plan[plan_words.NUMPY], int64)[NDARRAY]
        flags = array[ARRAY_FLAGS] & WRITEABLE if words[2] > 0 else 0
        view = call_numpy(plan, NEW_FROM_DESCR, (cls, dtype, rank, address(sizes), address(steps), data, flags, 0))
        call_numpy(plan, SET_BASE, (view, base))
        return view

    if array[ARRAY_RANK] & 0xFFFFFFFF == 1:  # it may still be a flat buffer, of floats, with room to spare
        length = pointer(array[ARRAY_SIZES], int64)
        has_spare = length[0] > 4 * elements + GROWS_BY_DOUBLING and origin == plan_words.UNSEEN
        length[0] = elements + 1 if has_spare else elements  # `resize` moves the memory only if the size changes
        decref(array[ARRAY_DTYPE])
        array[ARRAY_DTYPE], pointer(array[ARRAY_STRIDES], int64)[0] = dtype, item_size << output[plan_words.IS_COMPLEX]
        if rank != 1 or has_spare:
            shape[0], shape[1] = address(sizes), rank
            decref(call_numpy(plan, RESIZE, (base, address(shape), 0, 0)))
    else:
        decref(dtype)
    while axis > 0 and output[plan_words.IN_C_ORDER] == 0:
        axis -= 1
        if sizes[axis] != 1:
            pointer(array[ARRAY_STRIDES], int64)[axis] = steps[axis]
        call_numpy(plan, UPDATE_FLAGS, (base, CONTIGUITY))
    return base


def box_outputs(plan: Any, frame: Any) -> Any:
    """A tuple of the output slots; or 0 if two of them share a buffer or are one view, which Python must sort out."""
    count, size = plan[plan_words.OUTPUT_COUNT], plan[plan_words.SIZE]
    places, words, k = words_on_stack(count), advance(frame, plan[plan_words.EXCHANGE]), 0
    while k < count:
        kind, earlier = plan[plan[plan_words.OUTPUTS] + plan_words.OUTPUT_WORDS * k + plan_words.KIND], 0
        places[k] = address(words) if kind >= 0 else 0
        while kind >= 0 and earlier < k:
            other = pointer(places[earlier], int64)
            is_shared = places[earlier] != 0 and other[1] == words[1]
            if is_shared and (words[1] < size or (other[2] == words[2] and words[2] != 0)):
                return 0
            earlier += 1
        words = advance(words, 1 if kind < 0 else 3 + 2 * kind)
        k += 1

    results, words, k = new_tuple(count), advance(frame, plan[plan_words.EXCHANGE]), 0
    while k < count:
        output = advance(plan, plan[plan_words.OUTPUTS] + plan_words.OUTPUT_WORDS * k)
        kind = output[plan_words.KIND]
        if kind == plan_words.FLOAT:
            item = new_float(words[0])
        elif kind < 0:
            item = new_unsigned(words[0]) if kind == plan_words.UNSIGNED else new_signed(words[0])
        elif words[1] == 0:  # a placeholder has no owner
            item = plan[plan_words.FALSE]
            incref(item)
        else:
            is_new = words[1] < size  # an owner is a buffer of the frame, or else the address of an argument
            base = frame[words[1] + convention.ARRAY] if is_new else words[1]
            origin = plan_words.UNSEEN if is_new else plan_words.GIVEN
            item = call_compiled(plan[plan_words.BOX], (plan, output, words, base, words[0], origin))
        set_in_tuple(results, k, item)
        words = advance(words, 1 if kind < 0 else 3 + 2 * kind)
        k += 1
    return results
