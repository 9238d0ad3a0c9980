"""The profiler's machine code: the intrinsics of marked regions, and the loop of the thread that samples.

That thread never takes the GIL. Python gives up the GIL, and handles signals, only at calls and at the ends of loops,
so a sample that waited for it would blame the wrong line.
"""

from __future__ import annotations

import os
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from nbcompiler.abi.calling_convention import PLAN
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.entry import call_compiled, words_on_stack
from nbcompiler.runtime.intrinsics.frame import address, advance, pointer
from nbcompiler.runtime.intrinsics.kit import I32, I64, LLVM, Site, defines
from nbcompiler.runtime.intrinsics.scalars import floor_divide, maximum
from nbcompiler.runtime.profiling import words
from nbcompiler.runtime.threads.workers import atomic_read

int64 = types.int64
UNSIGNED_LONG, C_PREFIX = (I32, "_") if os.name == "nt" else (I64, "")


def _follow(site: Site, holder: LLVM, index: int) -> LLVM:
    return site.b.inttoptr(site.b.load(site.word(holder, index)), I64.as_pointer())


def _thread(site: Site) -> LLVM:
    return site.b.zext(site.call("PyThread_get_thread_ident", UNSIGNED_LONG), I64)


@defines(types.int64, table={})
def this_thread(site: Site) -> LLVM:
    return _thread(site)


@defines(types.CPointer(types.int64))
def own_board(site: Site, frame: LLVM, length: LLVM) -> LLVM:
    """The region's board on the watched thread. Any other thread gets scratch space, and so shares no cache line."""
    board = _follow(site, _follow(site, frame, PLAN), plan_words.BOARD)
    watched = site.b.load(site.word(_follow(site, board, words.SAMPLER), words.THREAD))
    return site.b.select(site.b.icmp_unsigned("==", _thread(site), watched), board, site.b.alloca(I64, length))


class _VolatileStore(ir.StoreInstr):  # type: ignore[misc]
    """llvmlite offers only an atomic store, across which LLVM would move no load."""

    def descr(self, pieces: list[str]) -> None:
        super().descr(pieces)
        pieces[-1] = pieces[-1].replace("store", "store volatile", 1)


@defines()
def mark(site: Site, frame: LLVM, board: LLVM, number: LLVM) -> None:
    site.b.store(number, site.word(board, words.MARK)).__class__ = _VolatileStore


@defines()
def tally(site: Site, frame: LLVM, board: LLVM, word: LLVM, amount: LLVM) -> None:
    counter = site.word(board, word)
    site.b.store(site.b.add(site.b.load(counter), amount), counter)


def run_marked(frame: Any) -> Any:
    """Stands in for a region, and shows the sampler its board for as long as it runs."""
    board = pointer(pointer(frame[PLAN], int64)[plan_words.BOARD], int64)
    sampler = pointer(board[words.SAMPLER], int64)
    if this_thread() != sampler[words.THREAD]:
        return call_compiled(board[words.CODE], (frame,))
    outer = sampler[words.BOARD]
    board[words.MARK], sampler[words.BOARD] = 0, address(board)
    sampler[words.ENTRIES] += 1
    status = call_compiled(board[words.CODE], (frame,))
    sampler[words.BOARD], sampler[words.LEFT] = outer, address(board)
    return status


@defines(types.boolean, table={})
def is_released_within(site: Site, lock: LLVM, microseconds: LLVM) -> LLVM:
    return site.b.icmp_signed("!=", site.call("PyThread_acquire_lock_timed", I32, lock, microseconds, I32(0)), I32(0))


@defines(types.int64, table={})
def now(site: Site, clock: LLVM) -> LLVM:
    """CPython's clock returns the time up to 3.12. From 3.13 it writes the time, and returns an `int`."""
    written = cgutils.alloca_once_value(site.b, I64(0))
    returned = site.call_address(clock, I64, written)
    return site.b.select(site.b.icmp_signed("==", site.b.load(written), I64(0)), returned, site.b.load(written))


@defines(types.boolean, table={})
def fetch(site: Site, sampler: LLVM, source: LLVM, target: LLVM, length: LLVM) -> LLVM:
    """Copy words through a pipe. A frame may be freed as it is read, and the system then merely refuses."""
    b, size = site.b, site.b.shl(length, I64(3))
    into, out_of = (b.trunc(b.load(site.word(sampler, end)), I32) for end in (words.PIPE_IN, words.PIPE_OUT))
    sent = b.sext(site.call(f"{C_PREFIX}write", I32, into, source, size), I64)
    with b.if_then(b.icmp_signed(">", sent, I64(0))):
        site.call(f"{C_PREFIX}read", I32, out_of, target, sent)
    return b.icmp_signed("==", sent, size)


def sample(sampler: Any) -> int:
    """The life of the sampler's thread. Each sample stands for all the time since the one before."""
    head, total, last = words_on_stack(words.FRAME_WORDS), 0, now(sampler[words.CLOCK])
    while not is_released_within(
        sampler[words.LOCK], floor_divide(maximum(words.SHORTEST_PERIOD, floor_divide(total, words.DETAIL)), 1000)
    ):
        before, last = last, now(sampler[words.CLOCK])
        if atomic_read(sampler, words.IS_RECORDING) != 0 and sampler[words.COUNT] < words.MOST_SAMPLES:
            own = advance(pointer(sampler[words.SAMPLES], int64), words.SAMPLE_WORDS * sampler[words.COUNT])
            board = atomic_read(sampler, words.BOARD)
            own[words.NANOSECONDS], own[words.SAMPLED_BOARD] = last - before, board
            own[words.SAMPLED_MARK] = atomic_read(pointer(board, int64), words.MARK) if board != 0 else 0
            own[words.SAMPLED_LEFT] = atomic_read(sampler, words.LEFT)
            frame, depth = atomic_read(pointer(sampler[words.HOLDER], int64), 0), 0
            if sampler[words.HOP] >= 0:
                frame = atomic_read(pointer(frame, int64), sampler[words.HOP])  # this is on the thread's C stack
            while (
                depth < words.DEEPEST
                and frame != sampler[words.OUTERMOST]
                and frame != 0  # on Windows, the C library ends a process that writes from there
                and fetch(sampler, frame, head, words.FRAME_WORDS)
            ):
                own[words.FRAMES + 2 * depth] = head[sampler[words.CODE_AT]]
                own[words.FRAMES + 2 * depth + 1] = head[sampler[words.INSTRUCTION_AT]]
                frame, depth = head[sampler[words.CALLER_AT]], depth + 1
            if frame != 0:  # a walk that reaches the bottom of the stack began after the watched call had ended
                own[words.DEPTH], total = depth, total + last - before
                sampler[words.COUNT] += 1
    return 0
