"""Starts Numba and obtains the runtime's machine code in the background, so that the first compilation is no slower.

The work holds the GIL. So it is done in short steps, each of which waits until the rest of the process is idle.
"""

from __future__ import annotations

import _imp
import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module

from nbcompiler.runtime.jit.loader import RUNTIME, runtime_code
from nbcompiler.runtime.jit.shielded import shielded

GLANCE, BUSY = 0.05, 0.25
"""For how many seconds the process is watched, and the share of a core from which it counts as busy."""


@cache
def warm_up() -> threading.Thread:
    """The thread is no daemon, since the process must not exit under LLVM. It stops when the main thread has ended."""
    thread = threading.Thread(target=_run, name="nbcompiler-warm-up")
    thread.start()
    return thread


def _run() -> None:
    steps: list[Callable[[], object]] = [_import_numba, _load_numbas_library]
    steps += [partial(runtime_code, name) for name in RUNTIME]
    with contextlib.suppress(Exception):  # the first compilation will meet the same fault, and report it
        while steps and threading.main_thread().is_alive():
            if _is_idle():
                with contextlib.suppress(_ImportInProgress):
                    shielded(steps[0])
                    del steps[0]


def _is_idle() -> bool:
    before = time.process_time()
    time.sleep(GLANCE)
    return time.process_time() - before < BUSY * GLANCE


class _ImportInProgress(Exception):
    """Another thread is importing something, so the step must be tried again."""


@contextlib.contextmanager
def _importing_alone() -> Iterator[None]:
    """Two threads that import parts of one package, such as SciPy, can each see the other's modules half made."""
    _imp.acquire_lock()
    try:
        frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
        if any(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame in frames):
            raise _ImportInProgress
        yield
    finally:
        _imp.release_lock()


def _import_numba() -> None:
    with _importing_alone():
        import_module("numba")


def _load_numbas_library() -> None:
    from numba.core import compiler_lock, registry

    with compiler_lock.global_compiler_lock, _importing_alone():  # in the order in which Numba itself takes them
        import_module("nbcompiler.runtime.jit.compiler")
        registry.cpu_target.target_context.refresh()
