"""A statistical profiler of the main thread, which tells where a cell's time has gone.

It is driven by a timer of CPU time, whose signal Python handles between two instructions. A sampling thread would see
only the lines that release the GIL. Where there is no such timer, or the program uses it, there are no samples.
"""

from __future__ import annotations

import atexit
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

Place = tuple[str, int]
"""A file's name and a line."""
Stack = tuple[Place, ...]
"""Innermost first."""

PERIOD = 0.01
"""In seconds."""


class Sampler:
    def __init__(self) -> None:
        self._seconds: dict[Stack, float] = defaultdict(float)
        self._last, self._pauses, self._is_running = 0.0, 0, False

    def start(self) -> None:
        is_possible = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
        if self._is_running or not is_possible or sys.gettrace():
            return
        handler = signal.getsignal(signal.SIGVTALRM)
        if handler == signal.SIG_DFL or getattr(handler, "__module__", None) == __name__:
            signal.signal(signal.SIGVTALRM, self._sample)  # it is never removed: a late signal would end the process
            signal.siginterrupt(signal.SIGVTALRM, False)
            self._last, self._is_running = time.thread_time(), True
            signal.setitimer(signal.ITIMER_VIRTUAL, PERIOD, PERIOD)
            atexit.register(self.stop)  # Python drops the handler as it exits

    def stop(self) -> dict[Stack, float]:
        """Gives the seconds spent at each stack since the start."""
        if self._is_running and signal.getsignal(signal.SIGVTALRM) == self._sample:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        atexit.unregister(self.stop)
        seconds, self._seconds, self._is_running = self._seconds, defaultdict(float), False
        return seconds

    @contextmanager
    def paused(self, work: str) -> Iterator[None]:
        """The time of a compilation is no line's."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1

    def _sample(self, number: int, frame: FrameType | None) -> None:
        before, self._last, stack = self._last, time.thread_time(), []
        if sys.gettrace():  # a debugger has started, and would step into this handler
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        while frame is not None:
            stack.append((frame.f_code.co_filename, frame.f_lineno or 0))
            frame = frame.f_back
        if self._is_running and not self._pauses:
            self._seconds[tuple(stack)] += self._last - before
