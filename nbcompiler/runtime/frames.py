"""The intrinsics through which native code reaches its frame, its memory, Python and NumPy."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from nbcompiler.backends.cpu import CHECK_FAILED, ERROR, FREE_END, HEAP, NEXT_FREE, RAISED, STOPPED, WANTS_COLLECTING
from nbcompiler.ops.builder import SMALL
from nbcompiler.runtime.heap import COLLECT, NEW_CHUNK
from nbcompiler.runtime.llvm import BYTES, DOUBLE, I32, I64, LLVM, VOID, Site, defines, first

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


@defines(first)
def rarely_negative(site: Site, index: LLVM, size: LLVM) -> LLVM:
    """An index counted from the end if it is negative. One that is in range passes this and its check in one test."""
    b = site.b
    result = cgutils.alloca_once_value(b, index)
    with b.if_then(b.icmp_unsigned(">=", index, size), likely=False):
        b.store(b.select(b.icmp_signed("<", index, I64(0)), b.add(index, size), index), result)
    return b.load(result)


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


def _stop_all(site: Site, frame: LLVM, reason: int) -> None:
    site.b.atomic_rmw("max", site.word(frame, STOPPED), I64(reason), "seq_cst")


@contextmanager
def _now_and_then(site: Site, frame: LLVM, work: LLVM) -> Iterator[None]:
    """Count work, and when there has been enough, let Python handle signals. It does so only on its main thread."""
    b = site.b
    if not hasattr(b.function, "work_done"):  # one counter for the whole function, which LLVM keeps in a register
        with b.goto_entry_block():
            b.function.work_done = b.alloca(I64)
            b.store(I64(0), b.function.work_done)
    done = b.add(b.load(b.function.work_done), site.builtin("smax", work, I64(0)))
    b.store(done, b.function.work_done)
    with b.if_then(b.icmp_unsigned(">", done, I64(WORK_BETWEEN_POLLS)), likely=False):
        b.store(I64(0), b.function.work_done)
        with _in_python(site), b.if_then(b.icmp_signed("!=", site.call("PyErr_CheckSignals", I32), I32(0))):
            _keep_error(site, frame)
            _stop_all(site, frame, RAISED)
        yield


@defines()
def note_work(site: Site, frame: LLVM, work: LLVM) -> None:
    with _now_and_then(site, frame, work):
        pass


@defines()
def tick(site: Site, frame: LLVM, work: LLVM, status: LLVM) -> None:
    """Note work, and now and then leave if this call has been stopped, here or on another thread."""
    with _now_and_then(site, frame, work):
        _leave_if_stopped(site, frame, status)


@defines()
def tick_and_share(site: Site, frame: LLVM, work: LLVM, status: LLVM, streams: LLVM) -> None:
    """As `tick`, and also let other threads draw from the random streams whose locks this call holds."""
    with _now_and_then(site, frame, work):
        _leave_if_stopped(site, frame, status)
        _ask_heap(site, frame, status, I64(-1), I64(0), I64(0), callee=streams)


def _leave_if_stopped(site: Site, frame: LLVM, status: LLVM) -> None:
    stopped = site.b.load_atomic(site.word(frame, STOPPED), "seq_cst", 8)
    with site.b.if_then(site.b.icmp_signed("!=", stopped, I64(0))):
        site.leave(status)


@defines()
def require(site: Site, holds: LLVM, frame: LLVM) -> None:
    with site.b.if_then(site.b.not_(holds), likely=False):
        _stop_all(site, frame, CHECK_FAILED)
        site.leave(I64(0))


@defines(types.int64)
def free_buffer(site: Site, start: LLVM, owners: LLVM) -> LLVM:
    """The first buffer from `start` on that is none of `owners`."""
    held, buffer = site.unpack(1, owners), start
    for owner, _ in held * len(held):
        buffer = site.b.select(site.b.icmp_signed("==", owner, buffer), site.b.add(buffer, I64(2)), buffer)
    return buffer


def _ask_heap(site: Site, frame: LLVM, status: LLVM, *request: LLVM, callee: LLVM | int = HEAP) -> None:
    """Call the Python half of the heap with three integers. It answers in the frame. If it raises, leave."""
    b = site.b
    with _in_python(site):
        call = cgutils.get_or_insert_function(
            b.module, ir.FunctionType(I64, [I64, BYTES], True), "PyObject_CallFunction"
        )
        answer = b.call(
            call, [b.load(site.word(frame, callee)), site.context.insert_const_string(b.module, "LLL"), *request]
        )
        with b.if_else(failed := b.icmp_unsigned("==", answer, I64(0))) as (refused, given):
            with refused:
                _keep_error(site, frame)
            with given:
                with b.if_then(b.icmp_signed(">=", request[0], I64(0))):
                    b.store(_field(site, answer, ARRAY_DATA), site.word(frame, request[1]))
                site.call("Py_DecRef", VOID, answer)  # the heap holds it
    with b.if_then(failed):
        site.leave(status)


@defines()
def ask(site: Site, frame: LLVM, request: LLVM, status: LLVM) -> None:
    _ask_heap(site, frame, status, request, I64(0), I64(0))


@defines(types.int64)
def bits(site: Site, x: LLVM) -> LLVM:
    """A float as a kernel on a GPU takes it."""
    return site.b.zext(site.b.bitcast(x, ir.IntType(site.types[0].bitwidth)), I64)


def _heap_words(site: Site, address: LLVM) -> LLVM:
    return site.b.inttoptr(site.b.shl(address, I64(3)), I64.as_pointer())


@defines(types.int64)
def new_block(site: Site, frame: LLVM, words: LLVM, status: LLVM) -> LLVM:
    b, next_free = site.b, site.word(frame, NEXT_FREE)
    with b.if_then(
        b.icmp_unsigned(">=", b.add(b.load(next_free), words), b.load(site.word(frame, FREE_END))), likely=False
    ):
        _ask_heap(site, frame, status, I64(NEW_CHUNK), I64(0), words)
    block = b.load(next_free)
    b.store(b.add(block, words), next_free)
    return block


@defines(lambda arguments: arguments[1].instance_type)
def get(site: Site, address: LLVM, type_: LLVM) -> LLVM:
    return from_word(site.b, site.b.load(_heap_words(site, address)), site.context.get_value_type(site.result))


@defines()
def set_words(site: Site, address: LLVM, values: LLVM) -> None:
    write_words(site, _heap_words(site, address), I64(0), site.unpack(1, values))


@defines()
def move_words(site: Site, target: LLVM, source: LLVM, count: LLVM) -> None:
    cgutils.raw_memmove(site.b, _heap_words(site, target), _heap_words(site, source), count, 8)


@defines()
def collect(site: Site, status: LLVM, checkpoint: LLVM, frame: LLVM, start: LLVM, values: LLVM) -> None:
    with site.b.if_then(
        site.b.icmp_signed("!=", site.b.load(site.word(frame, WANTS_COLLECTING)), I64(0)), likely=False
    ):
        write_words(site, frame, start, site.unpack(4, values))
        _ask_heap(site, frame, status, I64(COLLECT), I64(0), checkpoint)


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
                _ask_heap(site, frame, status, number, buffer, count)
        return _as_result(site, b.load(data))


_register_allocator("allocate", zeroed=False)
_register_allocator("allocate_zeros", zeroed=True)


@defines(_pointer_to(0))
def on_stack(site: Site, element: LLVM) -> LLVM:
    return cgutils.alloca_once(site.b, site.context.get_value_type(site.result.dtype), SMALL)


@defines(_pointer_to(2))
def scratch(site: Site, frame: LLVM, count: LLVM, element: LLVM) -> LLVM:
    memory = site.call("malloc", BYTES, site.b.add(site.b.mul(count, _item_size(site)), I64(1)))
    with site.b.if_then(cgutils.is_null(site.b, memory), likely=False):
        _stop_all(site, frame, RAISED)
        site.leave(I64(0))
    return site.b.bitcast(memory, site.context.get_value_type(site.result))


@defines()
def release(site: Site, memory: LLVM) -> None:
    site.call("free", VOID, site.b.bitcast(memory, BYTES))


@defines()
def gufunc(site: Site, frame: LLVM, word: LLVM, arrays: LLVM, sizes: LLVM, strides: LLVM) -> None:
    """Call the inner loop of one of NumPy's gufuncs for one turn. Its address and its data are in the frame."""
    b = site.b

    def listed(values: list[LLVM]) -> LLVM:
        return cgutils.alloca_once_value(b, cgutils.pack_array(b, values))

    item_size = I64(site.types[2].dtype.dtype.bitwidth // 8)
    addresses = [b.ptrtoint(data, I64) for data, _ in site.unpack(2, arrays)]
    counts = [I64(1), *(size for size, _ in site.unpack(3, sizes))]
    steps = [*[I64(0)] * len(addresses), *(b.mul(stride, item_size) for stride, _ in site.unpack(4, strides))]
    loop, data = (b.load(site.word(frame, b.add(word, I64(offset)))) for offset in (0, 1))
    site.call_address(loop, VOID, listed(addresses), listed(counts), listed(steps), data)


@defines()
def sort(site: Site, routine: LLVM, vectors: LLVM, length: LLVM) -> None:
    """Call a dtype's `sort` or `argsort`. For numbers, these need neither the array object nor the GIL."""
    site.call_address(routine, I32, *(data for data, _ in site.unpack(1, vectors)), length, BYTES(None))
