"""A line in the cell's output that says what a long compilation is doing, and goes when it is done."""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.display import DisplayHandle

PATIENCE = 1.0
"""In seconds."""
KERNEL = os.getpid()


@contextmanager
def show_if_slow(work: str) -> Iterator[None]:
    line, is_shown = DisplayHandle(), threading.Event()

    def show() -> None:
        if os.getpid() == KERNEL:  # a forked child must not use the kernel's sockets
            line.display({"text/plain": f"%%script is {work}…"}, raw=True)
            is_shown.set()

    timer = threading.Timer(PATIENCE, contextvars.copy_context().run, [show])  # the context says which cell is running
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if is_shown.is_set():  # Jupyter cannot remove one output, but it shows nothing for this
            line.update({"text/plain": ""}, raw=True)
