"""Runs work that an exception from a signal handler would leave broken: importing Numba, and all that LLVM does.

Python runs signal handlers on the main thread alone. So the work goes to another, and the main thread only waits. An
interrupt ends the waiting at once, while the work goes on to its end.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from nbcompiler.locks import lock_that_forks_wait_for

T = TypeVar("T")

_lock = lock_that_forks_wait_for()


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
