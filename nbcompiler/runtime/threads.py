"""The thread pool, and the one launcher that spreads a kernel's range over it.

The range is cut into a share for each thread, so that in a time loop the same rows stay in the same cache. A thread
takes chunks of its own share, and then of the others'. The caller works too, so it never waits for a thread to wake.
When the pool is busy with another call, or the process was forked, the caller does it all.

The functions `_work` and `_spread` are compiled. The pool is an array of words that they share.
"""

from __future__ import annotations

import ctypes
import os
import threading
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types

from nbcompiler.backends.cpu import LAUNCHER, POOL
from nbcompiler.runtime.frames import WORK_BETWEEN_POLLS, advance, from_word, interrupted, pointer, write_words
from nbcompiler.runtime.jit import WORDS, MachineCode
from nbcompiler.runtime.llvm import I32, I64, LLVM, VOID, Site, defines
from nbcompiler.runtime.scalars import maximum, minimum

WORTH_THREADS = 1 << 16
"""The least work, in the units of `analysis.costs`, that is spread: some ten microseconds."""
LARGEST_CHUNK, CHUNKS_IN_A_SHARE = 1 << 22, 8
SPINS_BEFORE_SLEEP = 1 << 17

# The pool's words. Those that different threads write are a cache line apart.
LINE = 16
THREADS, KERNEL, ARGUMENTS, CHUNK, FAILED, OPEN, EPOCH = range(7)
BUSY, ACTIVE, SHARES = LINE, 2 * LINE, 3 * LINE
NEXT, END, ASLEEP, LOCK = range(4)  # within a thread's share
int64 = types.int64


@defines()
def launch(
    site: Site,
    frame: LLVM,
    kernel: LLVM,
    start: LLVM,
    stop: LLVM,
    work: LLVM,
    area: LLVM,
    arguments: LLVM,
    status: LLVM,
) -> None:
    b, values = site.b, site.unpack(6, arguments)
    address, failed = b.load(site.word(frame, kernel)), cgutils.alloca_once(site.b, I64)
    total = b.fmul(*(b.sitofp(x, ir.DoubleType()) for x in (b.sub(stop, start), work)))
    with b.if_else(b.fcmp_ordered("<", total, total.type(WORTH_THREADS))) as (little, much):
        with little:
            b.store(site.call_numba(address, start, stop, *(_as_argument(b, value) for value, _ in values)), failed)
        with much:
            write_words(site, frame, area, [(address, types.int64), *values])
            entry = b.ptrtoint(_entry_point(site, [value.type for value, _ in values]), I64)
            job = frame, entry, b.ptrtoint(site.word(frame, area), I64), start, stop, work
            b.store(site.call_numba(b.load(site.word(frame, LAUNCHER)), *job), failed)
    with b.if_then(b.icmp_signed("!=", b.load(failed), I64(0)), likely=False):
        site.leave(status)


def _as_argument(b: LLVM, value: LLVM) -> LLVM:
    return b.zext(value, ir.IntType(8)) if value.type == ir.IntType(1) else value


def _entry_point(site: Site, parameters: list[LLVM]) -> LLVM:
    """A function of `(arguments, start, stop)` that calls a kernel. Its address is the first of the arguments."""
    module = site.b.module
    function = ir.Function(module, ir.FunctionType(I64, [I64.as_pointer(), I64, I64]), module.get_unique_name("entry"))
    function.linkage = "internal"
    inner = Site(site.context, ir.IRBuilder(function.append_basic_block()), types.none())
    words, start, stop = function.args
    address, *values = (inner.b.load(inner.word(words, index)) for index in range(1 + len(parameters)))
    arguments = (_as_argument(inner.b, from_word(inner.b, word, type_)) for word, type_ in zip(values, parameters))
    inner.b.ret(inner.call_numba(address, start, stop, *arguments))
    return function


@defines(types.int64)
def call_entry(site: Site, entry: LLVM, arguments: LLVM, start: LLVM, stop: LLVM) -> LLVM:
    return site.call_address(entry, I64, arguments, start, stop)


@defines(types.int64)
def atomic_read(site: Site, words: LLVM, index: LLVM) -> LLVM:
    return site.b.load_atomic(site.word(words, index), "seq_cst", 8)


@defines(types.int64)
def atomic_swap(site: Site, words: LLVM, index: LLVM, value: LLVM) -> LLVM:
    return site.b.atomic_rmw("xchg", site.word(words, index), value, "seq_cst")


@defines(types.int64)
def atomic_add(site: Site, words: LLVM, index: LLVM, value: LLVM) -> LLVM:
    return site.b.atomic_rmw("add", site.word(words, index), value, "seq_cst")


@defines()
def sleep_on(site: Site, lock: LLVM) -> None:
    site.call("PyThread_acquire_lock", I32, lock, I32(1))


@defines()
def wake(site: Site, lock: LLVM) -> None:
    site.call("PyThread_release_lock", VOID, lock)


@defines()
def give_way(site: Site) -> None:
    site.call("SwitchToThread" if os.name == "nt" else "sched_yield", I32)


def _work(pool: Any, thread: int) -> int:
    """The life of a pool thread. It spins a little before it sleeps, since the next kernel often comes at once."""
    own, seen = advance(pool, SHARES + thread * LINE), 0
    while True:
        spins = 0
        while atomic_read(pool, EPOCH) == seen and spins < SPINS_BEFORE_SLEEP:
            spins += 1
        if spins == SPINS_BEFORE_SLEEP:
            atomic_swap(own, ASLEEP, 1)
            if atomic_read(pool, EPOCH) == seen or atomic_swap(own, ASLEEP, 0) == 0:
                sleep_on(own[LOCK])
        seen = atomic_read(pool, EPOCH)
        atomic_add(pool, ACTIVE, 1)  # before it looks, so that the job cannot be replaced under it
        turn = 0
        while atomic_read(pool, OPEN) != 0 and turn < pool[THREADS] and atomic_read(pool, FAILED) == 0:
            share = advance(pool, SHARES + (thread + turn) % pool[THREADS] * LINE)
            start = atomic_add(share, NEXT, pool[CHUNK])
            if start >= share[END]:
                turn += 1
            elif call_entry(pool[KERNEL], pool[ARGUMENTS], start, minimum(start + pool[CHUNK], share[END])) != 0:
                atomic_swap(pool, FAILED, 1)
        atomic_add(pool, ACTIVE, -1)


def _spread(frame: Any, entry: int, arguments: int, start: int, stop: int, work: int) -> int:
    """Run a kernel over a range. Gives 0, or 1 if it ran out of memory or Python raised on a signal."""
    pool = pointer(frame[POOL], int64)
    threads, count = pool[THREADS], stop - start
    chunk = maximum(minimum(count // (threads * CHUNKS_IN_A_SHARE), LARGEST_CHUNK // work), 1)
    is_shared = threads > 1 and count > 1 and atomic_swap(pool, BUSY, 1) == 0
    if is_shared:
        pool[KERNEL], pool[ARGUMENTS], pool[CHUNK], pool[FAILED] = entry, arguments, chunk, 0
        thread = 0
        while thread < threads:
            pool[SHARES + thread * LINE + NEXT] = start + count * thread // threads
            pool[SHARES + thread * LINE + END] = start + count * (thread + 1) // threads
            thread += 1
        atomic_swap(pool, OPEN, 1)
        atomic_add(pool, EPOCH, 1)
        while thread > 1:
            thread -= 1
            if atomic_swap(pool, SHARES + thread * LINE + ASLEEP, 0) == 1:
                wake(pool[SHARES + thread * LINE + LOCK])

    failed, turn, done = 0, 0, 0
    while failed == 0 and turn < (threads if is_shared else 1):
        if is_shared:
            start, stop = atomic_add(pool, SHARES + turn * LINE + NEXT, chunk), pool[SHARES + turn * LINE + END]
        if start >= stop:
            turn += 1
        else:
            failed = call_entry(entry, arguments, start, minimum(start + chunk, stop))
            start, done = start + chunk, done + chunk * work
            if done > WORK_BETWEEN_POLLS and failed == 0:
                failed, done = 1 if interrupted(frame) else 0, 0

    if is_shared:
        atomic_swap(pool, OPEN, 0)
        spins = 0
        while atomic_read(pool, ACTIVE) != 0:
            spins += 1
            if spins > SPINS_BEFORE_SLEEP:
                give_way()
        failed |= pool[FAILED]
        atomic_swap(pool, BUSY, 0)
    return failed


class Pool:
    """As many threads as Numba would use, so `NUMBA_NUM_THREADS` is respected."""

    def __init__(self) -> None:
        count = config.NUMBA_NUM_THREADS
        self.words = (ctypes.c_int64 * (SHARES + count * LINE))(count)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # its threads outlive the interpreter's shutdown
        self.launcher = MachineCode(_spread, (WORDS, *[int64] * 5))
        self.worker = MachineCode(_work, (WORDS, int64)) if count > 1 else None
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))
        for thread in range(1, count):
            self.words[SHARES + thread * LINE + LOCK] = lock = new_lock()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
            threading.Thread(target=self._serve, args=(thread,), name=f"nbcompiler-{thread}", daemon=True).start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: self.words.__setitem__(THREADS, 1))

    def _serve(self, thread: int) -> None:
        assert self.worker is not None
        work = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.c_int64)(self.worker.address)
        work(None, None, self.words, thread)


@cache
def pool() -> Pool:
    return Pool()
