"""The bodies of `runtime.shortcut`: what `NativeRegion` and `Heap` do for a plain call, on the C APIs.

They are compiled as generated code is, and run with the GIL. An object is its address, and 0 means that Python has an
exception pending. A call's *state* is three words, then its frame, then the array that each of its buffers holds.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.types import int64

from nbcompiler.backends.cpu import FIRST_INPUT, HEAP, STATUS
from nbcompiler.runtime import shortcut as plans
from nbcompiler.runtime.frames import address, advance, pointer
from nbcompiler.runtime.heap import GROWS_BY_DOUBLING
from nbcompiler.runtime.llvm import DOUBLE, I32, I64, LLVM, Site, defines
from nbcompiler.runtime.shortcut import BODY, BOOL, FLOAT, IN_A_LOOP, OUTPUT_WORDS, SIZE, UNSIGNED

PLAN, LENGTH, FRAME = 1, 2, 3
NDARRAY, RESIZE, NEW_FROM_DESCR, ZEROS, EMPTY, SET_BASE = 2, 80, 94, 183, 184, 282
"""Places in NumPy's table of functions, which its ABI fixes."""
WRITEABLE = 0x400


def _import(name: str, arity: int, result: LLVM = I64) -> Any:
    """A function of CPython's that takes words. On 64-bit processors a pointer and a word are passed alike."""

    def call(site: Site, *words: LLVM) -> LLVM:
        given = site.call(name, result, *words)
        return site.b.bitcast(given, I64) if result == DOUBLE else site.b.sext(given, I64)

    writers: list[Callable[..., LLVM]] = [
        lambda site: call(site),
        lambda site, a: call(site, a),
        lambda site, a, b: call(site, a, b),
        lambda site, a, b, c: call(site, a, b, c),
    ]
    return defines(types.int64, name, {})(writers[arity])


hold, let_go = _import("Py_IncRef", 1), _import("Py_DecRef", 1)
release_gil, take_gil = _import("PyEval_SaveThread", 0), _import("PyEval_RestoreThread", 1)
truth_of, integer_of = _import("PyObject_IsTrue", 1, I32), _import("PyLong_AsUnsignedLongLongMask", 1)
bits_of_float = _import("PyFloat_AsDouble", 1, DOUBLE)
new_signed, new_unsigned = _import("PyLong_FromLongLong", 1), _import("PyLong_FromUnsignedLongLong", 1)
new_tuple, set_in_tuple = _import("PyTuple_New", 1), _import("PyTuple_SetItem", 3)
new_list, set_in_list = _import("PyList_New", 1), _import("PyList_SetItem", 3)
new_bytes, new_function = _import("PyBytes_FromStringAndSize", 2), _import("PyCFunction_NewEx", 3)
new_dict, set_in_dict = _import("PyDict_New", 0), _import("PyDict_SetItem", 3)


@defines(types.int64, table={})
def new_float(site: Site, bits: LLVM) -> LLVM:
    return site.call("PyFloat_FromDouble", I64, site.b.bitcast(bits, DOUBLE))


@defines(types.int64, table={})
def call_numpy(site: Site, plan: LLVM, place: LLVM, words: LLVM) -> LLVM:
    table = site.b.inttoptr(site.b.load(site.word(plan, plans.NUMPY)), I64.as_pointer())
    return site.call_address(site.b.load(site.word(table, place)), I64, *(word for word, _ in site.unpack(2, words)))


@defines(types.int64, table={})
def call_region(site: Site, region: LLVM, frame: LLVM) -> LLVM:
    return site.call_numba(region, frame)


@defines(types.int64, table={})
def call_body(site: Site, body: LLVM, plan: LLVM, words: LLVM, count: LLVM) -> LLVM:
    return site.call_numba(body, plan, words, count)


@defines(types.CPointer(types.int64), table={})
def words_on_stack(site: Site, count: LLVM) -> LLVM:
    return site.b.alloca(I64, count)


@defines(types.int64, table={})
def write_trampoline(site: Site) -> LLVM:
    """A C function `(self, arguments, count)`. `self` is an int: the address of words, the first of which is a body."""
    function = ir.Function(site.b.module, ir.FunctionType(I64, [I64] * 3), "trampoline")
    function.linkage = "internal"
    inner = copy.copy(site)
    inner.b = ir.IRBuilder(function.append_basic_block())
    own, arguments, count = function.args
    words = inner.b.inttoptr(inner.call("PyLong_AsLongLong", I64, own), I64.as_pointer())
    inner.b.ret(inner.call_numba(inner.b.load(inner.word(words, BODY)), words, arguments, count))
    return site.b.ptrtoint(function, I64)


def trampoline() -> Any:
    return write_trampoline()


def allocate(state: Any, request: Any, _: int) -> Any:
    """As `Heap.__call__`. The region reads the new array's address, and drops the reference that it is given."""
    plan, frame = pointer(state[PLAN], int64), advance(state, FRAME)
    arrays, site = advance(frame, plan[SIZE]), advance(plan, plan[plans.SITES] + 3 * integer_of(request[0]))
    buffer, count, live_owners = integer_of(request[1]), integer_of(request[2]), site[2]
    if live_owners == IN_A_LOOP and arrays[buffer] != 0 and count < GROWS_BY_DOUBLING:
        count *= 2
    owner = 0
    while owner < plan[SIZE]:
        if arrays[owner] != 0:
            is_live, listed = live_owners == IN_A_LOOP and owner != buffer, 0
            while listed < live_owners:
                is_live |= frame[plan[plans.EXCHANGE] + listed] == owner
                listed += 1
            if not is_live:
                let_go(arrays[owner])
                arrays[owner] = 0
        owner += 1
    state[LENGTH] = count
    hold(site[0])  # NumPy takes over a reference to the dtype
    make = ZEROS if site[1] != 0 else EMPTY
    array = arrays[buffer] = call_numpy(plan, make, (1, address(advance(state, LENGTH)), site[0], 0))
    frame[buffer + 1] = count + 1 if array != 0 else 0
    hold(array)
    return array


def enter(plan: Any, arguments: Any, count: int) -> Any:
    size = plan[SIZE]
    state = words_on_stack(FRAME + 2 * size)
    frame, arrays, k = advance(state, FRAME), advance(state, FRAME + size), 0
    while k < size:
        frame[k], arrays[k] = pointer(plan[plans.TEMPLATE], int64)[k], 0
        k += 1
    k = 0
    while k < count:
        kind, word = plan[plan[plans.INPUTS] + k], arguments[k]
        if kind < 0:
            word = bits_of_float(word) if kind == FLOAT else truth_of(word) if kind == BOOL else integer_of(word)
        frame[FIRST_INPUT + k] = word
        k += 1

    state[BODY], state[PLAN], own = plan[plans.ALLOCATE], address(plan), new_signed(address(state))
    frame[HEAP] = new_function(plan[plans.ALLOCATOR], own, 0)
    thread = release_gil()
    frame[STATUS] = call_region(plan[plans.REGION], frame)
    take_gil(thread)
    let_go(frame[HEAP])
    let_go(own)
    return call_body(plan[plans.FINISH], plan, frame, size)


def new_view(plan: Any, words: Any, number: int) -> Any:
    """The array that some words describe, as one of the outputs. It has no base yet."""
    output = advance(plan, plan[plans.OUTPUTS] + OUTPUT_WORDS * number)
    rank, sizes, axis = output[plans.KIND], advance(words, 3), 0
    strides = words_on_stack(rank)
    while axis < rank:
        strides[axis] = 0 if sizes[axis] == 1 else sizes[rank + axis] * output[plans.ITEM_SIZE]
        axis += 1
    cls, dtype = pointer(plan[plans.NUMPY], int64)[NDARRAY], output[plans.DTYPE]
    flags = WRITEABLE * output[plans.IS_WRITABLE]
    hold(dtype)
    return call_numpy(plan, NEW_FROM_DESCR, (cls, dtype, rank, address(sizes), address(strides), words[0], flags, 0))


def finish(plan: Any, frame: Any, size: int) -> Any:
    """As `Heap.box`. It lets go of the call's buffers."""
    arrays, shape, viewed = advance(frame, size), words_on_stack(2), words_on_stack(plan[plans.OUTPUT_COUNT])
    results, words, k = new_tuple(plan[plans.OUTPUT_COUNT]), advance(frame, plan[plans.EXCHANGE]), 0
    is_plain = frame[STATUS] == 0
    while is_plain and k < plan[plans.OUTPUT_COUNT]:
        output, viewed[k] = advance(plan, plan[plans.OUTPUTS] + OUTPUT_WORDS * k), 0
        kind = output[plans.KIND]
        if kind < 0:
            item = (
                new_float(words[0])
                if kind == FLOAT
                else new_unsigned(words[0])
                if kind == UNSIGNED
                else new_signed(words[0])
            )
        else:
            owner, elements, axis = words[1], 1, 0  # a buffer of the frame, or else an argument
            while axis < kind:
                elements *= words[3 + axis]
                axis += 1
            is_whole = words[2] == 0 and (owner >= size or output[plans.IN_C_ORDER] != 0)
            if is_whole:
                is_plain = owner != 0 and (owner >= size or frame[owner + 1] == elements + 1)
            else:
                is_plain, earlier = owner != 0 and elements != 0, 0
                viewed[k] = words[2] if words[2] != 0 else -owner
                while earlier < k:  # the same view twice must be one object
                    is_plain &= viewed[earlier] != viewed[k]
                    earlier += 1
            item = 0 if not is_plain else arrays[owner] if owner < size else owner
            hold(item)
            if is_plain and not is_whole:
                base, item = item, call_body(plan[plans.NEW_VIEW], plan, words, k)
                call_numpy(plan, SET_BASE, (item, base))
            elif is_plain and owner < size and kind != 1:  # the size stays the same, so nothing moves
                shape[0], shape[1] = address(advance(words, 3)), kind
                let_go(call_numpy(plan, RESIZE, (item, address(shape), 0, 0)))
        set_in_tuple(results, k, item)
        words = advance(words, 1 if kind < 0 else 3 + 2 * kind)
        k += 1

    buffers, k = 0 if is_plain else new_dict(), 0
    while k < size:
        if arrays[k] != 0 and not is_plain:
            key = new_signed(k)
            set_in_dict(buffers, key, arrays[k])
            let_go(key)
        if arrays[k] != 0:
            let_go(arrays[k])
        k += 1
    if not is_plain:
        let_go(results)
        results = new_list(2)
        set_in_list(results, 0, new_bytes(address(frame), 8 * size))
        set_in_list(results, 1, buffers)
    return results
