"""Samples of where one thread is: its Python stack, and the last mark that native code has passed."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

import numpy as np

from nbcompiler.runtime.jit.loader import machine_code
from nbcompiler.runtime.profiling import stacks, words

WORDS = (ctypes.c_int64 * words.SAMPLER_WORDS)()
"""Boards point to these for good, so there is one sampler, and it watches one thread at a time."""
IN_USE = threading.Lock()

_CLOCK = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release, _free = (
    ctypes.PYFUNCTYPE(None, ctypes.c_int64)((f"PyThread_{name}_lock", ctypes.pythonapi)) for name in ("release", "free")
)


class Sample(NamedTuple):
    board: int
    """The address of the board of the region that was running, or 0."""
    mark: int
    left: int
    """The address of the board of the region that had last ended."""
    frames: tuple[tuple[int, int], ...]
    """Outermost first, the `id` of each code object and the offset in it. A torn read may give any numbers at all."""


def run_marked_address() -> int:
    return machine_code("sampling.run_marked", ("int64*",)).address


def record(is_on: bool, outermost: FrameType | None = None) -> None:
    """Samples leave out `outermost` and its callers."""
    if outermost is not None:
        WORDS[words.OUTERMOST] = stacks.address_of(outermost)
    WORDS[words.IS_RECORDING] = is_on


@contextmanager
def sampling() -> Iterator[list[tuple[Sample, float]]]:
    """Watch the calling thread, while `record` is on. At the end the list has the samples, each with its seconds."""
    layout, taken = stacks.layout(), list[tuple[Sample, float]]()
    loop = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(
        machine_code("sampling.sample", ("int64*",)).address
    )
    samples = np.empty((words.MOST_SAMPLES, words.SAMPLE_WORDS), np.int64)
    # The thread holds the buffer, in case an interrupt cuts short the wait for it.
    thread = threading.Thread(target=loop, args=((ctypes.c_int64 * 1)(), None, WORDS), name="nbcompiler-sampler")
    thread.daemon, vars(thread)["samples"] = True, samples
    WORDS[words.HOLDER : words.SAMPLER_WORDS] = list(layout[:-1])
    WORDS[words.SAMPLES], WORDS[words.COUNT], WORDS[words.LOCK] = samples.ctypes.data, 0, (lock := _new_lock())
    WORDS[words.CLOCK] = ctypes.cast(getattr(ctypes.pythonapi, _CLOCK), ctypes.c_void_p).value or 0
    WORDS[words.PIPE_OUT], WORDS[words.PIPE_IN] = ends = os.pipe()
    WORDS[words.THREAD] = threading.get_ident()
    _acquire(lock, 1)
    thread.start()
    try:
        yield taken
    finally:
        record(False)
        _release(lock)
        thread.join()
        _free(lock)
        for end in ends:
            os.close(end)
        for whole in samples[: WORDS[words.COUNT]]:
            row = whole[: words.FRAMES + 2 * whole[words.DEPTH]].tolist()
            taken.append((_sample_in(row, layout), row[words.NANOSECONDS] / 1e9))


def _sample_in(row: list[int], layout: stacks.Layout) -> Sample:
    codes = [code & ~stacks.TAG for code in row[words.FRAMES :: 2]]
    frames = [(code, at - code - layout.bytecode_at) for code, at in zip(codes, row[words.FRAMES + 1 :: 2])]
    return Sample(row[words.SAMPLED_BOARD], row[words.SAMPLED_MARK], row[words.SAMPLED_LEFT], tuple(reversed(frames)))
