"""The intrinsics through which native code reaches its frame, its memory, Python and BLAS."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from nbcompiler.backends.cpu import ERROR, HEAP
from nbcompiler.ops.builder import SMALL
from nbcompiler.runtime.llvm import BYTES, DOUBLE, I8, I32, I64, LLVM, VOID, Site, defines, first

WORK_BETWEEN_POLLS = 1 << 26
"""In the units of `analysis.costs`: some tens of milliseconds."""

# Fields of NumPy's `PyArrayObject`, in words. They are part of its stable ABI.
ARRAY_DATA = object.__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
ARRAY_SIZES, ARRAY_STRIDES = ARRAY_DATA + 2, ARRAY_DATA + 3


def _pointer_to(position: int) -> Any:
    return lambda arguments: types.CPointer(arguments[position].instance_type)


def _as_result(site: Site, address: LLVM) -> LLVM:
    return site.b.inttoptr(address, site.context.get_value_type(site.result))


def _item_size(site: Site) -> LLVM:
    return I64(site.result.dtype.bitwidth // 8)


def to_word(b: LLVM, value: LLVM, type_: Any) -> LLVM:
    """A float travels as the bits of a double."""
    if isinstance(type_, types.CPointer):
        return b.ptrtoint(value, I64)
    if isinstance(type_, types.Float):
        return b.bitcast(b.fpext(value, DOUBLE), I64)
    return b.sext(value, I64) if getattr(type_, "signed", False) else b.zext(value, I64)


def from_word(b: LLVM, word: LLVM, type_: LLVM) -> LLVM:
    if isinstance(type_, ir.PointerType):
        return b.inttoptr(word, type_)
    return b.trunc(word, type_) if isinstance(type_, ir.IntType) else b.fptrunc(b.bitcast(word, DOUBLE), type_)


def write_words(site: Site, frame: LLVM, start: LLVM, values: list[tuple[LLVM, Any]]) -> None:
    for offset, (value, type_) in enumerate(values):
        site.b.store(to_word(site.b, value, type_), site.word(frame, site.b.add(start, I64(offset))))


@defines()
def put(site: Site, frame: LLVM, start: LLVM, values: LLVM) -> None:
    write_words(site, frame, start, site.unpack(2, values))


@defines(lambda arguments: arguments[2].instance_type)
def take(site: Site, frame: LLVM, index: LLVM, type_: LLVM) -> LLVM:
    return from_word(site.b, site.b.load(site.word(frame, index)), site.context.get_value_type(site.result))


@defines()
def leave_unless(site: Site, holds: LLVM, status: LLVM, frame: LLVM, start: LLVM, values: LLVM) -> None:
    with site.b.if_then(site.b.not_(holds), likely=False):
        write_words(site, frame, start, site.unpack(4, values))
        site.leave(status)


@defines(_pointer_to(1))
def pointer(site: Site, address: LLVM, element: LLVM) -> LLVM:
    return _as_result(site, address)


@defines(types.int64)
def address(site: Site, data: LLVM) -> LLVM:
    return site.b.ptrtoint(data, I64)


@defines(first)
def advance(site: Site, data: LLVM, count: LLVM) -> LLVM:
    return site.b.gep(data, [count])


def _field(site: Site, address: LLVM, index: LLVM | int) -> LLVM:
    return site.b.load(site.word(site.b.inttoptr(address, I64.as_pointer()), index))


@defines(_pointer_to(1))
def array_data(site: Site, array: LLVM, element: LLVM) -> LLVM:
    return _as_result(site, _field(site, array, ARRAY_DATA))


@defines(types.int64)
def array_size(site: Site, array: LLVM, axis: LLVM) -> LLVM:
    return _field(site, _field(site, array, ARRAY_SIZES), axis)


@defines(types.int64)
def array_stride(site: Site, array: LLVM, axis: LLVM, data: LLVM) -> LLVM:
    return site.b.sdiv(_field(site, _field(site, array, ARRAY_STRIDES), axis), I64(site.types[2].dtype.bitwidth // 8))


@contextmanager
def _in_python(site: Site) -> Iterator[None]:
    state = site.call("PyGILState_Ensure", I32)
    yield
    site.call("PyGILState_Release", VOID, state)


def _keep_error(site: Site, frame: LLVM) -> None:
    """Move Python's pending exception into the frame, from where the caller raises it."""
    site.call("PyErr_Fetch", VOID, *(site.word(frame, ERROR + part) for part in range(3)))


def _is_interrupted(site: Site, frame: LLVM) -> LLVM:
    with _in_python(site):
        raised = site.b.icmp_signed("!=", site.call("PyErr_CheckSignals", I32), I32(0))
        with site.b.if_then(raised):
            _keep_error(site, frame)
    return raised


@defines(types.boolean)
def interrupted(site: Site, frame: LLVM) -> LLVM:
    return _is_interrupted(site, frame)


@defines()
def tick(site: Site, frame: LLVM, work: LLVM, status: LLVM) -> None:
    """Count work, and now and then let Python handle signals."""
    b = site.b
    if not hasattr(b.function, "work_done"):  # one counter for the whole function, which LLVM keeps in a register
        with b.goto_entry_block():
            b.function.work_done = b.alloca(I64)
            b.store(I64(0), b.function.work_done)
    done = b.add(b.load(b.function.work_done), site.builtin("smax", work, I64(0)))
    b.store(done, b.function.work_done)
    with b.if_then(b.icmp_unsigned(">", done, I64(WORK_BETWEEN_POLLS)), likely=False):
        b.store(I64(0), b.function.work_done)
        with b.if_then(_is_interrupted(site, frame)):
            site.leave(status)


@defines(types.int64)
def free_buffer(site: Site, start: LLVM, owners: LLVM) -> LLVM:
    """The first buffer from `start` on that is none of `owners`."""
    held, buffer = site.unpack(1, owners), start
    for owner, _ in held * len(held):
        buffer = site.b.select(site.b.icmp_signed("==", owner, buffer), site.b.add(buffer, I64(2)), buffer)
    return buffer


def _register_allocator(name: str, zeroed: bool) -> None:
    @defines(_pointer_to(4), name)
    def allocate(site: Site, frame: LLVM, number: LLVM, buffer: LLVM, count: LLVM, element: LLVM, status: LLVM) -> LLVM:
        """Use a buffer again if it is large enough, and otherwise ask the heap, in Python, to replace it."""
        b = site.b
        data, capacity = site.word(frame, buffer), site.word(frame, b.add(buffer, I64(1)))
        with b.if_else(b.icmp_unsigned("<", count, b.load(capacity)), likely=True) as (reused, replaced):
            with reused:
                if zeroed:
                    cgutils.memset(b, b.inttoptr(b.load(data), BYTES), b.mul(count, _item_size(site)), 0)
            with replaced:
                with _in_python(site):
                    call = ir.FunctionType(I64, [I64, BYTES], var_arg=True)
                    call = cgutils.get_or_insert_function(b.module, call, "PyObject_CallFunction")
                    three_integers = site.context.insert_const_string(b.module, "LLL")
                    array = b.call(call, [b.load(site.word(frame, HEAP)), three_integers, number, buffer, count])
                    with b.if_else(failed := b.icmp_unsigned("==", array, I64(0))) as (refused, given):
                        with refused:
                            _keep_error(site, frame)
                        with given:
                            b.store(_field(site, array, ARRAY_DATA), data)
                            site.call("Py_DecRef", VOID, array)  # the heap holds it
                with b.if_then(failed):
                    site.leave(status)
        return _as_result(site, b.load(data))


_register_allocator("allocate", zeroed=False)
_register_allocator("allocate_zeros", zeroed=True)


@defines(_pointer_to(0))
def on_stack(site: Site, element: LLVM) -> LLVM:
    return cgutils.alloca_once(site.b, site.context.get_value_type(site.result.dtype), SMALL)


@defines(_pointer_to(1))
def scratch(site: Site, count: LLVM, element: LLVM) -> LLVM:
    memory = site.call("malloc", BYTES, site.b.add(site.b.mul(count, _item_size(site)), I64(1)))
    with site.b.if_then(cgutils.is_null(site.b, memory), likely=False):
        site.leave(I64(1))
    return site.b.bitcast(memory, site.context.get_value_type(site.result))


@defines()
def release(site: Site, memory: LLVM) -> None:
    site.call("free", VOID, site.b.bitcast(memory, BYTES))


@defines()
def gemm(
    site: Site, routine: LLVM, out: LLVM, a: LLVM, b: LLVM, a_flipped: LLVM, b_flipped: LLVM, m: LLVM, n: LLVM, k: LLVM
) -> None:
    """`out = a @ b`. BLAS sees every matrix transposed, so it is asked for `b.T @ a.T`."""

    def by_reference(value: LLVM) -> LLVM:
        return cgutils.alloca_once_value(site.b, value)

    def count(size: LLVM, least: int = 0) -> LLVM:
        return by_reference(site.b.trunc(site.builtin("smax", size, I64(least)), I32))

    real, select = site.context.get_value_type(site.types[1].dtype), site.b.select
    modes = [by_reference(select(flipped, I8(ord("T")), I8(ord("N")))) for flipped in (b_flipped, a_flipped)]
    operands = b, count(select(b_flipped, k, n), 1), a, count(select(a_flipped, m, k), 1)
    one, zero = by_reference(real(1)), by_reference(real(0))
    site.call_address(routine, VOID, *modes, count(n), count(m), count(k), one, *operands, zero, out, count(n, 1))
