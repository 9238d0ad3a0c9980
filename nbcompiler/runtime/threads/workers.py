"""The launcher that spreads a kernel's range over the pool, and the loop of a pool thread.

The range is cut into a share for each thread, so that in a time loop the same rows stay in the same cache. A thread
takes chunks of its own share, and then of the others'. The caller works too, so it never waits for a thread to wake.
When the pool is busy with another call, or the process was forked, the caller does it all. Cores on which tasks are
at work get no share.

`serve` and `spread` are compiled. A kernel that fails says why in the frame, and that stops all the others.
"""

from __future__ import annotations

import os
from typing import Any

from llvmlite import ir
from numba.core import types

from nbcompiler.abi.calling_convention import CHECK_FAILED, LAUNCHER, POOL, STOPPED
from nbcompiler.runtime.intrinsics.frame import (
    address,
    advance,
    collect_float_flags,
    from_word,
    note_work,
    pointer,
    write_words,
)
from nbcompiler.runtime.intrinsics.kit import I32, I64, LLVM, VOID, Site, defines
from nbcompiler.runtime.intrinsics.scalars import floor_divide, maximum, minimum, remainder
from nbcompiler.runtime.threads import pool_words

LARGEST_CHUNK, CHUNKS_IN_A_SHARE = 1 << 22, 8
SPINS_BEFORE_SLEEP, SPINS_BETWEEN_YIELDS = 1 << 17, 1 << 11
"""A waiting thread yields now and then, since one of BLAS's may have work for its core."""

int64 = types.int64


@defines(types.boolean)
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
) -> LLVM:
    """Gives whether all the kernel's checks held. If it was interrupted, or found no memory, the region is left."""
    b, values = site.b, [(frame, site.types[0]), *site.unpack(6, arguments)]
    code = b.load(site.word(frame, kernel))
    total = b.fmul(*(b.sitofp(x, ir.DoubleType()) for x in (b.sub(stop, start), work)))
    with b.if_else(b.fcmp_ordered("<", total, total.type(pool_words.WORTH_THREADS))) as (little, much):
        with little:
            site.call_numba(code, start, stop, *(_as_argument(b, value) for value, _ in values))
        with much:
            write_words(site, frame, area, [(code, types.int64), *values])
            entry = b.ptrtoint(_entry_point(site, [value.type for value, _ in values]), I64)
            job = frame, entry, b.ptrtoint(site.word(frame, area), I64), start, stop, work
            site.call_numba(b.load(site.word(frame, LAUNCHER)), *job)
    stopped = b.load(site.word(frame, STOPPED))
    with b.if_then(b.icmp_signed(">", stopped, I64(CHECK_FAILED)), likely=False):
        site.leave(status)
    return b.icmp_signed("==", stopped, I64(0))


def _as_argument(b: LLVM, value: LLVM) -> LLVM:
    return b.zext(value, ir.IntType(8)) if value.type == ir.IntType(1) else value


def _entry_point(site: Site, parameters: list[LLVM]) -> LLVM:
    """A function of `(arguments, start, stop)` that calls a kernel. Its address is the first of the arguments."""
    module, name = site.b.module, ".".join(["entry", *map(str, parameters)])
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(I64, [I64.as_pointer(), I64, I64]), name)
    function.linkage = "internal"
    inner = Site(site.context, ir.IRBuilder(function.append_basic_block()), types.none())
    words, start, stop = function.args
    code, *values = (inner.b.load(inner.word(words, index)) for index in range(1 + len(parameters)))
    arguments = (_as_argument(inner.b, from_word(inner.b, word, type_)) for word, type_ in zip(values, parameters))
    inner.b.ret(inner.call_numba(code, start, stop, *arguments))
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


def serve(pool: Any, thread: int) -> int:
    """The life of a pool thread. It spins a little before it sleeps, since the next kernel often comes at once."""
    own, seen = advance(pool, pool_words.SHARES + thread * pool_words.LINE), 0
    while True:
        spins = 0 if thread < pool[pool_words.SHARERS] else SPINS_BEFORE_SLEEP
        while atomic_read(pool, pool_words.EPOCH) == seen and spins < SPINS_BEFORE_SLEEP:
            spins += 1
            if spins % SPINS_BETWEEN_YIELDS == 0:
                give_way()
        if spins == SPINS_BEFORE_SLEEP:
            atomic_swap(own, pool_words.ASLEEP, 1)
            if atomic_read(pool, pool_words.EPOCH) == seen or atomic_swap(own, pool_words.ASLEEP, 0) == 0:
                sleep_on(own[pool_words.LOCK])
        seen = atomic_read(pool, pool_words.EPOCH)
        atomic_add(pool, pool_words.ACTIVE, 1)  # before it looks, so that the job cannot be replaced under it
        lap = 0
        while atomic_read(pool, pool_words.OPEN) != 0 and maximum(thread, lap) < pool[pool_words.SHARERS]:
            share = advance(
                pool, pool_words.SHARES + remainder(thread + lap, pool[pool_words.SHARERS]) * pool_words.LINE
            )
            start = atomic_add(share, pool_words.NEXT, pool[pool_words.CHUNK])
            if start >= share[pool_words.END] or atomic_read(pointer(pool[pool_words.FRAME], int64), STOPPED) != 0:
                lap += 1
            else:
                end = minimum(start + pool[pool_words.CHUNK], share[pool_words.END])
                call_entry(pool[pool_words.KERNEL], pool[pool_words.ARGUMENTS], start, end)
                collect_float_flags(pointer(pool[pool_words.FRAME], int64))
        atomic_add(pool, pool_words.ACTIVE, -1)


def spread(frame: Any, entry: int, arguments: int, start: int, stop: int, work: int) -> int:
    pool = pointer(frame[POOL], int64)
    threads, count = (
        maximum(pool[pool_words.THREADS] - atomic_read(pointer(pool[pool_words.TAKEN], int64), 0), 1),
        stop - start,
    )
    each = floor_divide(count - 1, threads) + 1
    chunk = maximum(minimum(floor_divide(each, CHUNKS_IN_A_SHARE), floor_divide(LARGEST_CHUNK, work)), 1)
    is_shared = threads > 1 and count > 1 and atomic_swap(pool, pool_words.BUSY, 1) == 0
    if is_shared:
        pool[pool_words.KERNEL], pool[pool_words.ARGUMENTS] = entry, arguments
        pool[pool_words.CHUNK], pool[pool_words.FRAME] = chunk, address(frame)
        pool[pool_words.SHARERS], thread = threads, 0
        while thread < threads:
            pool[pool_words.SHARES + thread * pool_words.LINE + pool_words.NEXT] = start + each * thread
            pool[pool_words.SHARES + thread * pool_words.LINE + pool_words.END] = minimum(
                start + each * (thread + 1), stop
            )
            thread += 1
        atomic_swap(pool, pool_words.OPEN, 1)
        atomic_add(pool, pool_words.EPOCH, 1)
        while thread > 1:
            thread -= 1
            if atomic_swap(pool, pool_words.SHARES + thread * pool_words.LINE + pool_words.ASLEEP, 0) == 1:
                wake(pool[pool_words.SHARES + thread * pool_words.LINE + pool_words.LOCK])

    lap = 0
    while atomic_read(frame, STOPPED) == 0 and lap < (threads if is_shared else 1):
        if is_shared:
            start, stop = (
                atomic_add(pool, pool_words.SHARES + lap * pool_words.LINE + pool_words.NEXT, chunk),
                pool[pool_words.SHARES + lap * pool_words.LINE + pool_words.END],
            )
        if start >= stop:
            lap += 1
        else:
            call_entry(entry, arguments, start, minimum(start + chunk, stop))
            start += chunk
            note_work(frame, chunk * work)

    if is_shared:
        atomic_swap(pool, pool_words.OPEN, 0)
        spins = 0
        while atomic_read(pool, pool_words.ACTIVE) != 0:
            spins += 1
            if spins > SPINS_BEFORE_SLEEP:
                give_way()
                note_work(frame, 1 << 12)
        atomic_swap(pool, pool_words.BUSY, 0)
    return 0
