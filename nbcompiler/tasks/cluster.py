"""`rpc_async`: a call on a worker of the user's Dask client.

Dask keeps a call pending for as long as its worker is missing, in case one of that name should come. So a call is tied
to the worker's address, which a restart changes, and a thread fails the calls whose workers have gone.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import inspect
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nbcompiler.locks import PerProcess
from nbcompiler.tasks.future import Ending, Future, Promise, failure

T = TypeVar("T")

SECONDS_BETWEEN_ROLL_CALLS = 0.5


class ClusterError(RuntimeError):
    """A remote call could not be made, or was lost. An exception of the function's own keeps its class."""

    __module__ = "nbcompiler"


def rpc_async(
    worker: str | int | None, fn: Callable[..., T], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
) -> Future[T]:
    """Start `fn(*args, **kwargs)` on a worker of the current Dask client, and give a future for `wait`.

    `worker` is a worker's name or address, or None to let the scheduler choose. The arguments are copied now, and so
    are the helpers and globals that `fn` uses. A compiled function is compiled once on each worker. Trouble with the
    cluster is a `ClusterError`, here or in `wait`.
    """
    __tracebackhide__ = True
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of arguments, such as (x,), not {type(args).__name__}")
    kwargs = dict(kwargs or {})
    if problem := mismatch(fn, len(args), list(kwargs)):
        raise TypeError(problem)
    client = _current_client()
    address = _address_of(worker, client)

    from nbcompiler.tasks.parcels import pack_request

    program, arguments, definitions = pack_request(fn, args, kwargs)
    executor = client.get_executor(pure=False, workers=None if address is None else [address])
    call = _Call(worker, address, definitions, executor.submit(_entry_point(), program, arguments))
    call.sent.add_done_callback(call.receive)
    _watch(client, call)
    return Future(call.promise)


def mismatch(fn: Any, count: int, keywords: Sequence[str]) -> str | None:
    """Why a function cannot take so many arguments by position, and these by name."""
    if not callable(fn):
        return f"rpc_async() takes a function to call, not {type(fn).__name__}"
    try:
        signature = inspect.signature(fn, follow_wrapped=False)
    except ValueError:  # some built-ins have none
        return None
    try:
        signature.bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError as error:
        return f"the arguments do not match {getattr(fn, '__name__', type(fn).__name__)}{signature}: {error}"
    return None


def _current_client() -> Any:
    __tracebackhide__ = True
    try:
        import distributed
    except ImportError:
        raise ClusterError("rpc_async() needs Dask: install nbcompiler with its `cluster` extra") from None
    try:
        client = distributed.get_client()
    except ValueError:
        raise ClusterError("there is no Dask client: make a distributed.Client before calling rpc_async()") from None
    if client.asynchronous:
        raise ClusterError("rpc_async() needs a Dask client that was made without asynchronous=True")
    if client.status != "running":
        raise ClusterError(f"the Dask client is {client.status}, and has no scheduler to talk to")
    with contextlib.suppress(ValueError, KeyError):  # this is no worker, or its thread has left the pool already
        distributed.secede()  # the call may need the very thread that waits for it
    return client


def _address_of(worker: str | int | None, client: Any) -> str | None:
    __tracebackhide__ = True
    names = {address: facts["name"] for address, facts in client.scheduler_info(n_workers=-1)["workers"].items()}
    if not names:
        raise ClusterError("the cluster has no workers: start one, or call client.wait_for_workers(1) first")
    found: str | None = next((address for address, name in names.items() if worker in (address, name)), None)
    if found is None and worker is not None:
        raise ClusterError(f"there is no worker {worker!r}; there are {', '.join(sorted(map(repr, names.values())))}")
    return found


def _entry_point() -> Callable[[bytes, bytes], bytes | tuple[str, str]]:
    """An inner function is pickled whole, so a scheduler or a worker that lacks nbcompiler can still load this one."""

    def nbcompiler_call(program: bytes, arguments: bytes) -> bytes | tuple[str, str]:
        try:
            from nbcompiler.tasks.parcels import serve
        except ImportError as error:
            from distributed import get_worker

            return get_worker().name, str(error)
        return serve(program, arguments)

    return nbcompiler_call


@dataclass(eq=False)
class _Call:
    worker: str | int | None
    address: str | None
    definitions: list[Any]
    sent: concurrent.futures.Future[bytes | tuple[str, str]]
    promise: Promise = field(default_factory=Promise)

    def receive(self, sent: object) -> None:
        from nbcompiler.tasks.parcels import unpack_answer

        if self.sent.cancelled():
            self.fail("Dask cancelled the call, since its client was closed or restarted, or lost its scheduler")
        elif error := self.sent.exception():
            self.fail(f"Dask could not finish the call ({type(error).__name__}: {error})")
        elif isinstance(answer := self.sent.result(), tuple):
            self.fail(f"worker {answer[0]!r} cannot import nbcompiler ({answer[1]}): install it on every worker")
        else:
            try:
                self.end(unpack_answer(answer, self.definitions))
            except Exception as unreadable:
                self.end(failure(unreadable))

    def end(self, ending: Ending) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # the first news counts
            self.promise.set_result(ending)

    def fail(self, problem: str) -> None:
        self.end(Ending(error=ClusterError(problem)))


_watching = PerProcess()
_pending: dict[Any, list[_Call]] = {}
"""The calls of each client. One thread watches over them, for as long as there are any."""


def _watch(client: Any, call: _Call) -> None:
    with _watching.lock:
        if client not in _pending:
            threading.Thread(target=_call_the_roll, args=[client], name="nbcompiler-rpc", daemon=True).start()
        _pending.setdefault(client, []).append(call)


def _call_the_roll(client: Any) -> None:
    while True:
        time.sleep(SECONDS_BETWEEN_ROLL_CALLS)
        with _watching.lock:
            calls = [call for call in _pending.pop(client) if not call.promise.done()]
            if not calls:
                return
            _pending[client] = list(calls)
        present = _workers_of(client)
        for call in calls:
            if problem := _loss(call, present):
                call.fail(problem)
                with contextlib.suppress(Exception):  # the scheduler may be what is gone
                    call.sent.cancel()


def _workers_of(client: Any) -> Mapping[str, int] | None:
    """None if the scheduler is out of reach. A request to one that has gone lasts, so the client is watched too."""
    if client.status == "running":
        with contextlib.suppress(Exception):
            import asyncio  # only a cluster needs it, and it is slow to import

            asked = asyncio.run_coroutine_threadsafe(client.scheduler.ncores(), client.loop.asyncio_loop)
            while client.status == "running":
                with contextlib.suppress(TimeoutError):
                    return dict(asked.result(SECONDS_BETWEEN_ROLL_CALLS))
    return None


def _loss(call: _Call, present: Mapping[str, int] | None) -> str | None:
    if present is None:
        return "the Dask client was closed, or lost its scheduler, before the call ended"
    if call.address is not None and call.address not in present:
        return f"worker {call.worker!r} died, or left the cluster, before the call ended"
    return None if present else "every worker died, or left the cluster, before the call ended"
