"""Timing the device's work for the profiler, by a mark in the stream on either side of each piece."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from nbcompiler.ir.graph import Node
from nbcompiler.runtime.cuda.device import Device
from nbcompiler.runtime.tracebacks import HOST_CODE

MOST_UNREAD = 1024


class Request(NamedTuple):
    """A copy or a routine."""

    is_copy: bool
    place: tuple[str, int, str] | None
    """The file, line and function of the host program that asked for it, if one did."""


Work = Node | Request


class Timing(NamedTuple):
    runs: int = 0
    seconds: float = 0.0


class Stopwatch:
    def __init__(self) -> None:
        self._timings: dict[Work, Timing] = {}
        self._unread: list[tuple[Work, Device, Any, Any]] = []

    def add(self, work: Work, device: Device, start: Any) -> None:
        self._unread.append((work, device, start, device.mark()))
        if len(self._unread) >= MOST_UNREAD:
            self.read()

    def read(self) -> dict[Work, Timing]:
        """This waits for the device."""
        unread, self._unread = self._unread, []
        for work, device, start, stop in unread:
            runs, seconds = self._timings.get(work, Timing())
            self._timings[work] = Timing(runs + 1, seconds + device.seconds_between(start, stop))
        return self._timings


class _Watching(threading.local):
    stopwatch: Stopwatch | None = None


WATCHING = _Watching()


@contextmanager
def watching() -> Iterator[Stopwatch]:
    """Time this thread's work. Each launch is then made by itself, and none in a graph."""
    outer, WATCHING.stopwatch = WATCHING.stopwatch, (stopwatch := Stopwatch())
    try:
        yield stopwatch
    finally:
        WATCHING.stopwatch = outer


@contextmanager
def timed(device: Device, node: Node | None = None, is_copy: bool = False) -> Iterator[None]:
    if not (stopwatch := WATCHING.stopwatch):
        yield
        return
    hosts = ((frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe()) if frame.f_code in HOST_CODE)
    work = node or Request(is_copy, next(((code.co_filename, line, code.co_name) for code, line in hosts), None))
    start = device.mark()
    yield
    stopwatch.add(work, device, start)
