"""The handle on a task, and the report of an exception that nobody took from it."""

from __future__ import annotations

import atexit
import concurrent.futures
import sys
import traceback
from types import TracebackType
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from nbcompiler.locks import lock_that_forks_wait_for
from nbcompiler.ops.values.classes import PACKAGE

T = TypeVar("T")


class Ending(NamedTuple):
    """How a task ended. Each `raise` adds to an exception's traceback, so the task's own is kept apart."""

    value: Any = None
    error: BaseException | None = None
    frames: TracebackType | None = None


Promise = concurrent.futures.Future[Ending]
"""The task's side of a future. It does not refer to the future, which is therefore freed when its user drops it."""

_unclaimed: dict[Promise, bool] = {}
"""Those whose endings have been neither taken nor reported."""
_reporting = lock_that_forks_wait_for()
"""The process must not exit while a task's thread is in the middle of a report."""


def failure(error: BaseException) -> Ending:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(PACKAGE):
        frames = frames.tb_next
    return Ending(None, error, frames)


class Future(Generic[T]):
    """A value that a task will give. `fork` and `rpc_async` make one, and `wait` takes the value.

    If the task raises and nobody waits for it, the traceback is printed when the future is dropped, or at exit.
    """

    __module__ = "nbcompiler"
    __slots__ = ("_promise",)

    def __init__(self, promise: Promise) -> None:
        self._promise = promise
        _unclaimed[promise] = True

    def __del__(self) -> None:
        self._promise.add_done_callback(_report)

    def done(self) -> bool:
        """Whether `wait` would give its answer at once."""
        return self._promise.done()

    def _take(self) -> T:
        __tracebackhide__ = True
        _unclaimed.pop(self._promise, None)
        value: T
        value, error, frames = self._promise.result()
        if error is not None:
            raise BaseException.with_traceback(error, frames)
        return value

    def __deepcopy__(self, memo: object) -> Future[T]:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Future cannot leave its process: wait for it, and send its value")

    def __repr__(self) -> str:
        if not self.done():
            return "<Future: not done>"
        value, error, _ = self._promise.result()
        return f"<Future: gave {type(value).__name__}>" if error is None else f"<Future: raised {type(error).__name__}>"


def _report(promise: Promise) -> None:
    _, error, frames = promise.result()
    with _reporting:
        if _unclaimed.pop(promise, False) and error is not None:
            text = "".join(traceback.format_exception(type(error), error, frames))
            print(f"nbcompiler: nobody waited for a task that failed\n{text}", end="", file=sys.stderr)


@atexit.register
def _report_all() -> None:
    with _reporting:
        for promise in list(_unclaimed):
            promise.add_done_callback(_report)
