"""`fork` and `wait`: tasks on threads, with as many at work as there are cores.

Tasks start in the order of their forks. But a task that someone waits for starts at once, so a wait is always for a
task that is running, and nested forks cannot deadlock. A task that must wait lends its core to the next in the queue.
"""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from nbcompiler.locks import in_each_child
from nbcompiler.tasks import cores
from nbcompiler.tasks.future import Ending, Future, Promise, failure

T = TypeVar("T")

SECONDS_BETWEEN_POLLS = 0.1
"""A signal that reaches another thread does not wake the one that waits."""

MOST_ON_ONE_STACK = 16
"""A longer chain of nested forks moves on to a new thread, before it can reach Python's limit on recursion."""

CORES_TAKEN = ctypes.c_int64()
"""How many cores are at work besides that of whoever asks. The launcher of kernels leaves those alone."""


def thread_count() -> int:
    return min(cores.configured_threads(), cores.LIMIT.value)


class _Task(NamedTuple):
    call: Callable[[], Any]
    promise: Promise
    depth: int


class _Nesting(threading.local):
    depth = 0
    """How many forks lead to the task that this thread runs."""


_nesting = _Nesting()


class _Scheduler:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.queue: dict[Promise, _Task] = {}
        self.unfinished: set[Promise] = set()
        self.working = self.onlookers = CORES_TAKEN.value = 0
        """Our threads that are not waiting, and the program's own threads that are."""
        self.was_interrupted = False

    def submit(self, task: _Task) -> None:
        with self.lock:
            self.queue[task.promise] = task
            self.unfinished.add(task.promise)
            self.fill()

    def count(self, working: int = 0, onlookers: int = 0) -> None:
        """The caller of this, of `fill` and of `start` holds the lock."""
        self.working, self.onlookers = self.working + working, self.onlookers + onlookers
        CORES_TAKEN.value = max(self.working - min(self.onlookers, 1), 0)

    def fill(self) -> None:
        if self.queue and self.working < thread_count():
            self.start(next(iter(self.queue)))

    def start(self, promise: Promise) -> None:
        handed = [self.queue.pop(promise)]  # in a list that the thread empties, so that it keeps no arguments alive
        self.count(working=1)
        try:
            threading.Thread(target=self.serve, args=[handed], name="nbcompiler-task", daemon=True).start()
        except RuntimeError:  # there is no thread to be had, as at exit, so whoever waits for the task runs it
            self.queue[promise] = handed.pop()
            self.count(working=-1)

    def serve(self, handed: list[_Task]) -> None:
        while True:
            self.run(handed.pop())
            with self.lock:
                if not self.queue or self.working > thread_count():
                    return self.count(working=-1)
                handed.append(self.queue.pop(next(iter(self.queue))))

    def run(self, task: _Task) -> None:
        outer, _nesting.depth = _nesting.depth, task.depth
        try:
            ending = Ending(task.call())
        except BaseException as error:
            ending = failure(error)
        _nesting.depth = outer
        task.promise.set_result(ending)
        self.unfinished.discard(task.promise)

    def wait(self, promise: Promise) -> None:
        """A task runs what it waits for itself. The program's own thread does not, so that it can be interrupted."""
        with self.lock:
            if promise in self.queue and _nesting.depth % MOST_ON_ONE_STACK == 0:
                self.start(promise)
            task = self.queue.pop(promise, None)
        if task:
            self.run(task)
        elif not promise.done():
            with self.idle(promise):
                while not concurrent.futures.wait([promise], SECONDS_BETWEEN_POLLS).done:
                    pass

    @contextlib.contextmanager
    def idle(self, promise: Promise) -> Iterator[None]:
        """Lend the core until the promise is kept.

        Whoever keeps it counts the waiter as back at work, so it cannot start another task on that core meanwhile.
        """
        working, onlookers = (-1, 0) if _nesting.depth else (0, 1)
        is_idle = True

        def resume(_: Promise) -> None:
            nonlocal is_idle
            with self.lock:
                if is_idle:
                    self.count(-working, -onlookers)
                is_idle = False

        with self.lock:
            self.count(working, onlookers)
            self.fill()
        try:
            promise.add_done_callback(resume)
            yield
        except KeyboardInterrupt:
            self.was_interrupted = True
            raise
        finally:
            resume(promise)

    def finish(self) -> None:
        """At exit, let the tasks end. But if a wait was interrupted, that may be because one never will."""
        while not self.was_interrupted and (left := [p for p in self.unfinished.copy() if not p.done()]):
            self.wait(left[0])


_scheduler = _Scheduler()
atexit.register(_scheduler.finish)
in_each_child(_scheduler.reset)


def fork(fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    """Start `fn(*args, **kwargs)` on another thread, and give a future for `wait`.

    The arguments are shared, not copied. Compiled code compiles `fn` with itself. Plain Python calls `fn` as it is, so
    there it should be a compiled function: only native code and NumPy run side by side.
    """
    if _nesting.depth >= sys.getrecursionlimit():
        raise RecursionError("maximum recursion depth exceeded in nested forks")
    future: Future[T] = Future(promise := Promise())
    call = partial(contextvars.copy_context().run, fn, *args, **kwargs)  # the context holds `np.errstate`
    _scheduler.submit(_Task(call, promise, _nesting.depth + 1))
    return future


def wait(future: Future[T]) -> T:
    """The value of a task, once it has ended. If the task raised an exception, this raises it.

    An interrupt ends the wait and leaves the task running. A future may be waited for any number of times.
    """
    __tracebackhide__ = True
    if not isinstance(future, Future):
        advice = ": wait for each item in turn" if isinstance(future, list | tuple) else ""
        raise TypeError(f"wait() takes a Future from fork() or rpc_async(), not {type(future).__name__}{advice}")
    _scheduler.wait(future._promise)
    return future._take()
