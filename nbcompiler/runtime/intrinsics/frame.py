"""The intrinsics through which native code reaches its frame, its memory, Python and NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from nbcompiler.abi import calling_convention as convention
from nbcompiler.ops.build.builder import SMALL
from nbcompiler.passes.regions.float_errors import OVERFLOW
from nbcompiler.runtime.calling.numpy_api import ARRAY_DATA, ARRAY_SIZES, ARRAY_STRIDES
from nbcompiler.runtime.intrinsics.kit import BYTES, DOUBLE, I32, I64, LLVM, VOID, Site, defines, first

CACHE_LINE = 64
WORK_BETWEEN_POLLS = 1 << 25
"""In the units of `analysis.costs`: some tens of milliseconds."""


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


@defines(first)
def usually(site: Site, holds: LLVM) -> LLVM:
    return site.call("llvm.expect.i1", holds.type, holds, holds.type(1))


@defines()
def save_checkpoint(site: Site, frame: LLVM, start: LLVM, values: LLVM) -> None:
    write_words(site, frame, start, site.unpack(2, values))
    raised = site.b.load(_register(site, "signals"))
    site.b.atomic_rmw("or", site.word(frame, convention.ALL_FLAGS), raised, "monotonic")
    _report_work(site, frame)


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


def _take_float_flags(site: Site, frame: LLVM) -> LLVM:
    return site.b.zext(site.call_address(site.b.load(site.word(frame, convention.FLAG_READER)), I32), I64)


def _collect_float_flags(site: Site, frame: LLVM) -> None:
    flags = _take_float_flags(site, frame)
    with site.b.if_then(site.b.icmp_unsigned("!=", flags, I64(0)), likely=False):
        site.b.atomic_rmw("or", site.word(frame, convention.NEW_FLAGS), flags, "monotonic")


@defines(types.int64)
def take_float_flags(site: Site, frame: LLVM) -> LLVM:
    """Read and clear this thread's floating-point flags."""
    return _take_float_flags(site, frame)


@defines(types.boolean)
def has_overflowed(site: Site, frame: LLVM, total: LLVM) -> LLVM:
    """Whether a sum is not finite, and an overflow may be why."""
    b = site.b
    found = cgutils.alloca_once_value(b, I64(0))
    bits = b.shl(b.bitcast(total, I64), I64(1))  # a comparison of floats could itself raise a flag
    with b.if_then(b.icmp_unsigned(">=", bits, I64(0x7FF << 53)), likely=False):
        _collect_float_flags(site, frame)
        b.store(b.and_(b.load(site.word(frame, convention.NEW_FLAGS)), I64(OVERFLOW)), found)
    return b.icmp_unsigned("!=", b.load(found), I64(0))


@defines()
def collect_float_flags(site: Site, frame: LLVM) -> None:
    """Move this thread's floating-point flags into the frame."""
    _collect_float_flags(site, frame)


@defines()
def note_float_flags(site: Site, frame: LLVM, shift: LLVM) -> None:
    """Credit the flags that have been raised since the last note to four bits of the frame's word of all flags."""
    b, new, noted = site.b, site.word(frame, convention.NEW_FLAGS), site.word(frame, convention.ALL_FLAGS)
    b.store(b.or_(b.load(noted), b.shl(b.or_(_take_float_flags(site, frame), b.load(new)), shift)), noted)
    b.store(I64(0), new)


def _register(site: Site, name: str) -> LLVM:
    """A word that starts at 0, for the whole function. LLVM keeps it in a register."""
    function = site.b.function
    if not hasattr(function, name):
        with site.b.goto_entry_block():
            setattr(function, name, site.b.alloca(I64))
            site.b.store(I64(0), getattr(function, name))
    return getattr(function, name)


@defines()
def signal(site: Site, holds: LLVM, bit: LLVM) -> None:
    """Raise a flag in software, with no branch, so that the loop around it can still be vectorised."""
    b, raised = site.b, _register(site, "signals")
    b.store(b.or_(b.load(raised), b.select(holds, bit, I64(0))), raised)


@defines()
def signal_rarely(site: Site, holds: LLVM, bit: LLVM) -> None:
    """As `signal`, with a branch. That is cheaper in a scalar loop, so long as the processor can predict it."""
    b, raised = site.b, _register(site, "signals")
    with b.if_then(holds, likely=False):
        b.store(b.or_(b.load(raised), bit), raised)
        site.call("llvm.sideeffect", VOID)  # keeps LLVM from making a select of the branch


@defines()
def report_signals(site: Site, frame: LLVM) -> None:
    raised = site.b.load(_register(site, "signals"))
    with site.b.if_then(site.b.icmp_unsigned("!=", raised, I64(0)), likely=False):
        site.b.atomic_rmw("or", site.word(frame, convention.ALL_FLAGS), raised, "monotonic")


def _report_work(site: Site, frame: LLVM) -> None:
    """Say how much has been counted since the last poll."""
    site.b.store(
        site.b.add(site.b.load(work := site.word(frame, convention.WORK)), site.b.load(_register(site, "work"))), work
    )


report_work = defines(name="report_work")(_report_work)


@contextmanager
def with_gil(site: Site) -> Iterator[LLVM]:
    """Gives whether this thread held it already."""
    state = site.call("PyGILState_Ensure", I32)
    yield site.b.icmp_signed("==", state, I32(0))
    site.call("PyGILState_Release", VOID, state)


@contextmanager
def in_python(site: Site, frame: LLVM) -> Iterator[LLVM]:
    """Python code may clear the floating-point flags, and may raise some of its own."""
    _collect_float_flags(site, frame)
    with with_gil(site) as was_held:
        yield was_held
    _take_float_flags(site, frame)


def _keep_error(site: Site, frame: LLVM) -> None:
    """Move Python's pending exception into the frame, from where the caller raises it."""
    site.call("PyErr_Fetch", VOID, *(site.word(frame, convention.ERROR + part) for part in range(3)))


keep_error = defines(name="keep_error", table={})(_keep_error)


def _stop_all(site: Site, frame: LLVM, reason: int) -> None:
    site.b.atomic_rmw("max", site.word(frame, convention.STOPPED), I64(reason), "seq_cst")


@contextmanager
def _now_and_then(site: Site, work: LLVM) -> Iterator[None]:
    """Count work, and do something when there has been enough."""
    b, counted = site.b, _register(site, "work")
    done = b.add(b.load(counted), site.builtin("smax", work, I64(0)))
    b.store(done, counted)
    with b.if_then(b.icmp_unsigned(">", done, I64(WORK_BETWEEN_POLLS)), likely=False):
        b.store(I64(0), counted)
        yield


def _check_signals(site: Site, frame: LLVM) -> LLVM:
    """Let Python handle signals, which it does only on its main thread. Gives why the call must stop, or 0."""
    b = site.b
    b.atomic_rmw("add", site.word(frame, convention.WORK), I64(WORK_BETWEEN_POLLS), "monotonic")
    with in_python(site, frame) as was_held:
        with b.if_then(was_held):  # other threads would otherwise never get a turn
            site.call("PyEval_RestoreThread", VOID, site.call("PyEval_SaveThread", I64))
        with b.if_then(b.icmp_signed("!=", site.call("PyErr_CheckSignals", I32), I32(0))):
            _keep_error(site, frame)
            _stop_all(site, frame, convention.RAISED)
    return b.load_atomic(site.word(frame, convention.STOPPED), "seq_cst", 8)


def _check_and_synchronise(site: Site, frame: LLVM) -> LLVM:
    b = site.b
    stopped = cgutils.alloca_once_value(b, _check_signals(site, frame))
    has_heap = b.icmp_unsigned("!=", b.load(site.word(frame, convention.HEAP)), I64(0))
    with b.if_then(b.and_(has_heap, b.icmp_unsigned("==", b.load(stopped), I64(0)))):
        answer = site.outlined(answer_of_heap, frame, I64(convention.SYNCHRONISE), I64(0), I64(0))
        b.store(b.zext(b.icmp_signed(">", answer, I64(0)), I64), site.word(frame, convention.IS_STALE))
        b.store(b.zext(b.icmp_signed("<", answer, I64(0)), I64), stopped)
    return b.load(stopped)


def leave_if(site: Site, word: LLVM, comparison: str, status: LLVM) -> None:
    """Leave if a word compares so with 0."""
    with site.b.if_then(site.b.icmp_signed(comparison, word, I64(0))):
        leave(site, status)


@defines()
def note_work(site: Site, frame: LLVM, work: LLVM) -> None:
    with _now_and_then(site, work):
        site.outlined(_check_signals, frame)


@defines()
def poll(site: Site, frame: LLVM, work: LLVM, status: LLVM) -> None:
    """Note work, and now and then leave if this call has been stopped, here or on another thread."""
    with _now_and_then(site, work):
        poll_now(site, frame, status)


def poll_now(site: Site, frame: LLVM, status: LLVM) -> None:
    leave_if(site, site.outlined(_check_signals, frame), "!=", status)


def add_work(site: Site, work: LLVM) -> None:
    counted = _register(site, "work")
    site.b.store(site.b.add(site.b.load(counted), work), counted)


@defines()
def poll_and_synchronise(site: Site, frame: LLVM, work: LLVM, status: LLVM) -> None:
    """As `poll`, and also exchange writes with other threads and signal handlers, if the call has a heap for that."""
    with _now_and_then(site, work):
        leave_if(site, site.outlined(_check_and_synchronise, frame), "!=", status)


@defines()
def require(site: Site, holds: LLVM, frame: LLVM) -> None:
    with site.b.if_then(site.b.not_(holds), likely=False):
        _stop_all(site, frame, convention.CHECK_FAILED)
        leave(site, I64(0))


@defines(types.int64)
def free_buffer(site: Site, start: LLVM, owners: LLVM) -> LLVM:
    """The first buffer from `start` on that is none of `owners`."""
    held, buffer = site.unpack(1, owners), start
    for owner, _ in held * len(held):
        buffer = site.b.select(
            site.b.icmp_signed("==", owner, buffer), site.b.add(buffer, I64(convention.BUFFER_WORDS)), buffer
        )
    return buffer


def _call_heap(site: Site, frame: LLVM, *request: LLVM) -> LLVM:
    signature = ir.FunctionType(I64, [I64, BYTES], True)
    call = cgutils.get_or_insert_function(site.b.module, signature, "PyObject_CallFunction")
    heap, formats = (
        site.b.load(site.word(frame, convention.HEAP)),
        site.context.insert_const_string(site.b.module, "LLL"),
    )
    return site.b.call(call, [heap, formats, *request])


def answer_of_heap(site: Site, frame: LLVM, *request: LLVM) -> LLVM:
    """The truth of the answer, or -1 if Python raised."""
    b, truth = site.b, cgutils.alloca_once_value(site.b, I32(-1))
    with in_python(site, frame):
        answer = _call_heap(site, frame, *request)
        with b.if_else(b.icmp_unsigned("==", answer, I64(0))) as (refused, given):
            with refused:
                _keep_error(site, frame)
            with given:
                b.store(site.call("PyObject_IsTrue", I32, answer), truth)
                site.call("Py_DecRef", VOID, answer)
    return b.sext(b.load(truth), I64)


def ask_heap(site: Site, frame: LLVM, status: LLVM, *request: LLVM) -> None:
    """Call the Python half of the heap with three integers. If it raises, leave."""
    leave_if(site, site.outlined(answer_of_heap, frame, *request), "<", status)


@defines(types.int64)
def ask_for_array(site: Site, frame: LLVM, number: LLVM, buffer: LLVM, count: LLVM) -> LLVM:
    """With the GIL held, have the Python half of the heap make what holds a buffer's memory."""
    return _call_heap(site, frame, number, buffer, count)


@defines()
def ask(site: Site, frame: LLVM, request: LLVM, status: LLVM) -> None:
    ask_heap(site, frame, status, request, I64(0), I64(0))


@defines(types.int64)
def bits(site: Site, x: LLVM) -> LLVM:
    """A float as a kernel on a GPU takes it."""
    return site.b.zext(site.b.bitcast(x, ir.IntType(site.types[0].bitwidth)), I64)


@defines(_pointer_to(4))
def allocate_kept(site: Site, frame: LLVM, number: LLVM, word: LLVM, count: LLVM, element: LLVM, status: LLVM) -> LLVM:
    _allocate_by(site, frame, convention.KEEPER, status, number, word, count, I64(0))
    return _as_result(site, site.b.load(site.word(frame, word)))


def _allocate_by(site: Site, frame: LLVM, allocator: int, status: LLVM, *arguments: LLVM) -> None:
    function = site.b.load(site.word(frame, allocator))
    leave_if(site, site.outlined(_new_array, function, frame, *arguments), "==", status)


def _new_array(site: Site, allocator: LLVM, frame: LLVM, *arguments: LLVM) -> LLVM:
    with with_gil(site):
        array = site.call_numba(allocator, frame, *arguments)
        with site.b.if_then(site.b.icmp_unsigned("==", array, I64(0))):
            _keep_error(site, frame)
    return array


def _register_allocator(name: str, zeroed: bool) -> None:
    @defines(_pointer_to(4), name)
    def allocate(
        site: Site,
        frame: LLVM,
        number: LLVM,
        buffer: LLVM,
        count: LLVM,
        element: LLVM,
        status: LLVM,
        exchange: LLVM,
        live: LLVM,
    ) -> LLVM:
        """Use a buffer again if it is large enough, and otherwise have `entry.allocate` replace it."""
        b, owners = site.b, site.unpack(7, live)
        data, capacity = site.word(frame, buffer), site.word(frame, b.add(buffer, I64(convention.CAPACITY)))
        with b.if_else(b.icmp_unsigned("<", count, b.load(capacity)), likely=True) as (reused, replaced):
            with reused:
                if zeroed:
                    cgutils.memset(b, b.inttoptr(b.load(data), BYTES), b.mul(count, _item_size(site)), 0)
            with replaced:
                write_words(site, frame, exchange, owners)
                _allocate_by(site, frame, convention.ALLOCATOR, status, number, buffer, count, I64(len(owners)))
        return _as_result(site, b.load(data))


_register_allocator("allocate", zeroed=False)
_register_allocator("allocate_zeros", zeroed=True)


@defines(_pointer_to(0))
def on_stack(site: Site, element: LLVM, count: LLVM) -> LLVM:
    """The count is a constant."""
    memory = cgutils.alloca_once(site.b, site.context.get_value_type(site.result.dtype), max(count.constant, 1))
    memory.align = CACHE_LINE if count.constant > SMALL else None
    return memory


@defines()
def open_scratch(site: Site, buffers: LLVM) -> None:
    """Start a table of a kernel's own buffers, all empty. They are freed however the kernel ends."""
    words = buffers.constant * convention.BUFFER_WORDS
    table = cgutils.alloca_once(site.b, I64, words)
    cgutils.memset(site.b, table, I64(8 * words), 0)
    site.b.function.scratch = table, words


def _free_scratch(site: Site) -> None:
    table, words = getattr(site.b.function, "scratch", (None, 0))
    for word in range(0, words, convention.BUFFER_WORDS):
        site.call("free", VOID, site.b.inttoptr(site.b.load(site.word(table, word)), BYTES))


close_scratch = defines(name="close_scratch")(_free_scratch)


def leave(site: Site, status: LLVM) -> None:
    _free_scratch(site)
    site.leave(status)


@defines(_pointer_to(3))
def scratch(site: Site, frame: LLVM, buffer: LLVM, count: LLVM, element: LLVM, zeroed: LLVM) -> LLVM:
    """The memory of one of a kernel's buffers, which is replaced if it is too small."""
    b, (table, _) = site.b, site.b.function.scratch
    data, capacity = site.word(table, buffer), site.word(table, b.add(buffer, I64(convention.CAPACITY)))
    size = b.mul(site.builtin("umin", count, I64(2**59)), _item_size(site))
    with b.if_then(b.icmp_unsigned(">=", size, b.load(capacity)), likely=False):
        site.call("free", VOID, b.inttoptr(b.load(data), BYTES))
        b.store(room := b.add(size, I64(1)), capacity)
        b.store(b.ptrtoint(memory := site.call("malloc", BYTES, room), I64), data)
        with b.if_then(cgutils.is_null(b, memory), likely=False):
            _stop_all(site, frame, convention.RAISED)
            leave(site, I64(0))
    with b.if_then(zeroed):
        cgutils.memset(b, b.inttoptr(b.load(data), BYTES), size, 0)
    return _as_result(site, b.load(data))


@defines()
def gufunc(site: Site, frame: LLVM, word: LLVM, arrays: LLVM, sizes: LLVM, strides: LLVM) -> None:
    """Call the inner loop of one of NumPy's gufuncs for one iteration. Its address and its data are in the frame."""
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
