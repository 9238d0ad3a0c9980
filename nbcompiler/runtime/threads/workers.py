"""The launcher that spreads a kernel's range over the pool, and the loop of a pool thread.

A kernel gets as many threads as its work is worth, and the others are not disturbed. The range is cut into a share for
each, so that in a time loop the same rows stay in the same cache. A thread takes chunks of its own share, and then
draws tickets, each of which names another share to help with. There are a few tickets for each share, so the cost of a
launch grows only as the number of threads does. Each thread invites two more. The caller works too, so it never waits
for a thread to wake. When the pool is busy with another call, or the process was forked, the caller does it all. Cores
on which tasks are at work get no share.

`serve` and `spread` are compiled. A kernel that fails says why in the frame, and that stops all the others.
"""

from __future__ import annotations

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
from nbcompiler.runtime.intrinsics.scalars import floor_divide, maximum, minimum, remainder, saturating_mul
from nbcompiler.runtime.threads import pool_words

LARGEST_CHUNK, CHUNKS_IN_A_SHARE, MOST_HELPERS = 1 << 22, 8, 4
SPINS_BEFORE_SLEEP, SPINS_BETWEEN_YIELDS = 1 << 12, 1 << 6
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


@defines(types.boolean)
def atomic_replace(site: Site, words: LLVM, index: LLVM, old: LLVM, new: LLVM) -> LLVM:
    """Gives whether the word held `old`."""
    return site.b.extract_value(site.b.cmpxchg(site.word(words, index), old, new, "seq_cst"), 1)


@defines()
def sleep_on(site: Site, lock: LLVM) -> None:
    site.call("PyThread_acquire_lock", I32, lock, I32(1))


@defines()
def wake(site: Site, lock: LLVM) -> None:
    site.call("PyThread_release_lock", VOID, lock)


@defines()
def give_way(site: Site) -> None:
    site.call("sched_yield", I32)


@defines()
def pause(site: Site) -> None:
    """Some tens of cycles, for which a spinning thread leaves the core to its sibling."""
    if site.is_on_arm:
        site.call("llvm.aarch64.isb", VOID, I32(15))
    elif site.b.module.triple.startswith("x86"):
        site.call("llvm.x86.sse2.pause", VOID)


def share_of(pool: Any, thread: int) -> Any:
    return advance(pool, pool_words.SHARES + thread * pool_words.LINE)


def take_part(pool: Any, thread: int) -> None:
    """Invite two more threads, and run chunks until there are none for this one."""
    frame, sharers, chunk = pointer(pool[pool_words.FRAME], int64), pool[pool_words.SHARERS], pool[pool_words.CHUNK]
    for guest in range(2 * thread + 1, minimum(2 * thread + 3, sharers)):
        if atomic_swap(share_of(pool, guest), pool_words.STATE, pool_words.INVITED) == pool_words.ASLEEP:
            wake(share_of(pool, guest)[pool_words.LOCK])
    share, ticket = share_of(pool, thread), 0
    while ticket < sharers * minimum(sharers - 1, MOST_HELPERS) and atomic_read(frame, STOPPED) == 0:
        start = atomic_add(share, pool_words.NEXT, chunk)
        if start < share[pool_words.END]:
            end = minimum(start + chunk, share[pool_words.END])
            call_entry(pool[pool_words.KERNEL], pool[pool_words.ARGUMENTS], start, end)
            if thread == 0:
                note_work(frame, chunk * pool[pool_words.WORK])
            else:
                collect_float_flags(frame)
        else:
            ticket = atomic_add(pool, pool_words.TICKETS, 1)
            share = share_of(pool, remainder(ticket, sharers))


def serve(pool: Any, thread: int) -> int:
    """The life of a pool thread. It spins a little before it sleeps, since the next kernel often comes at once."""
    own = share_of(pool, thread)
    while True:
        spins = 0
        while atomic_read(own, pool_words.STATE) == pool_words.WAITING and spins < SPINS_BEFORE_SLEEP:
            pause()
            spins += 1
            if spins % SPINS_BETWEEN_YIELDS == 0:
                give_way()
        if atomic_replace(own, pool_words.STATE, pool_words.WAITING, pool_words.ASLEEP):
            sleep_on(own[pool_words.LOCK])
        atomic_swap(own, pool_words.STATE, pool_words.WAITING)
        atomic_add(pool, pool_words.ACTIVE, 1)  # before it looks, so that the job cannot be replaced under it
        if atomic_read(pool, pool_words.OPEN) != 0 and thread < pool[pool_words.SHARERS]:
            take_part(pool, thread)
        atomic_add(pool, pool_words.ACTIVE, -1)


def spread(frame: Any, entry: int, arguments: int, start: int, stop: int, work: int) -> int:
    pool, count = pointer(frame[POOL], int64), stop - start
    allowed = minimum(pool[pool_words.THREADS], atomic_read(pointer(pool[pool_words.LIMIT], int64), 0))
    free = allowed - atomic_read(pointer(pool[pool_words.TAKEN], int64), 0)
    worth = minimum(floor_divide(saturating_mul(count, work), pool_words.WORTH_A_THREAD), count)
    sharers = maximum(minimum(free, worth), 1)
    each = floor_divide(count - 1, sharers) + 1
    chunk = maximum(minimum(floor_divide(each, CHUNKS_IN_A_SHARE), floor_divide(LARGEST_CHUNK, work)), 1)

    if sharers == 1 or atomic_swap(pool, pool_words.BUSY, 1) != 0:
        while start < stop and atomic_read(frame, STOPPED) == 0:
            call_entry(entry, arguments, start, minimum(start + chunk, stop))
            start += chunk
            note_work(frame, chunk * work)
        return 0

    pool[pool_words.KERNEL], pool[pool_words.ARGUMENTS], pool[pool_words.FRAME] = entry, arguments, address(frame)
    pool[pool_words.CHUNK], pool[pool_words.WORK] = chunk, work
    pool[pool_words.SHARERS], pool[pool_words.TICKETS] = sharers, 0
    for thread in range(sharers):
        share, first = share_of(pool, thread), start + each * thread
        share[pool_words.NEXT], share[pool_words.END] = first, minimum(first + each, stop)
    atomic_swap(pool, pool_words.OPEN, 1)
    take_part(pool, 0)
    atomic_swap(pool, pool_words.OPEN, 0)
    spins = 0
    while atomic_read(pool, pool_words.ACTIVE) != 0:
        pause()
        spins += 1
        if spins > SPINS_BEFORE_SLEEP:
            give_way()
            note_work(frame, 1 << 12)
    atomic_swap(pool, pool_words.BUSY, 0)
    return 0
