"""Runs work that an exception from a signal handler would leave broken: importing Numba, and all that LLVM does.

Python runs signal handlers on the main thread alone. So the work goes to another, and the main thread only waits. An
interrupt ends the waiting at once, while the work goes on to its end.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit work that is half done
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def shielded(work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            with _lock:
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    main = threading.main_thread()
    if threading.current_thread() is main and main.is_alive():  # at exit, no thread can be started
        threading.Thread(target=run, name="nbcompiler-compile").start()
    else:
        run()
    return outcome.result()
