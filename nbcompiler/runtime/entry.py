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
from nbcompiler.runtime.shortcut import BODY, BOOL, FLOAT, IN_A_LOOP, OTHER_ORDER, SIZE, UNSIGNED

PLAN, LENGTH, FRAME = 1, 2, 3
RESIZE, ZEROS, EMPTY = 80, 183, 184
"""Places in NumPy's table of functions, which its ABI fixes."""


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
def call_numpy(site: Site, function: LLVM, a: LLVM, b: LLVM, c: LLVM, d: LLVM) -> LLVM:
    return site.call_address(function, I64, a, b, c, d)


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
    make = pointer(plan[plans.NUMPY], int64)[ZEROS if site[1] != 0 else EMPTY]
    array = arrays[buffer] = call_numpy(make, 1, address(advance(state, LENGTH)), site[0], 0)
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
        if kind < OTHER_ORDER:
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


def finish(plan: Any, frame: Any, size: int) -> Any:
    """As `Heap.box`, for whole arrays. It lets go of the call's buffers."""
    arrays, shape = advance(frame, size), words_on_stack(2)
    results, words, k = new_tuple(plan[plans.OUTPUT_COUNT]), advance(frame, plan[plans.EXCHANGE]), 0
    is_plain = frame[STATUS] == 0
    while is_plain and k < plan[plans.OUTPUT_COUNT]:
        kind = plan[plan[plans.OUTPUTS] + k]
        if kind < 0:
            item = (
                new_float(words[0])
                if kind == FLOAT
                else new_unsigned(words[0])
                if kind == UNSIGNED
                else new_signed(words[0])
            )
        else:
            item, elements, axis = words[1], 1, 0  # the owner: a buffer of the frame, or else an argument
            while axis < kind:
                elements *= words[3 + axis]
                axis += 1
            is_plain = item != 0 and words[2] == 0 and (item >= size or frame[item + 1] == elements + 1)
            if is_plain and item < size:
                item, shape[0], shape[1] = arrays[item], address(advance(words, 3)), kind
                if kind != 1:  # the size stays the same, so nothing moves
                    let_go(call_numpy(pointer(plan[plans.NUMPY], int64)[RESIZE], item, address(shape), 0, 0))
            item = item if is_plain else 0
            hold(item)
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
