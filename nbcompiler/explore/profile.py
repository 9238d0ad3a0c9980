"""Profile a call: run it on copies, as plain Python and compiled, and say where the time of each goes."""

from __future__ import annotations

import statistics
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from nbcompiler.explore.compilation import Compilation, Subject
from nbcompiler.explore.effects import runnable
from nbcompiler.explore.nests import users_stack
from nbcompiler.explore.probes import probe_before
from nbcompiler.explore.profiling.allocations import bytes_by_line, tracing_memory
from nbcompiler.explore.profiling.lines import Tabulation
from nbcompiler.explore.profiling.report import Cost, Profile
from nbcompiler.explore.profiling.session import Session
from nbcompiler.explore.sandbox import CannotRun, sandbox, uncompiled
from nbcompiler.ir.graph import Graph

MEASURED = ("prim::Region", "prim::LibraryCall", "prim::PythonOp")
ENOUGH_SECONDS = 0.8
"""A compiled call is repeated for this long, which gives its shares to within a few parts in a hundred."""
PATIENCE = 4
"""It goes on for up to this many times as long if it has had few samples."""
MOST_WARM_UPS = 3
"""A call may compile what the call before it has found out about."""
UNSTEADY, LEAST_JUDGED_SECONDS = 1.6, 1e-3
"""A profile warns if its median call takes this many times the best. Very short calls vary so on any machine."""


def profile(compilation: Compilation, allow_effects: bool = False) -> Profile:
    """Of the explorer's own compilation, which has its experiments, and is entered whether or not that pays."""
    subject = runnable(compilation, allow_effects)
    if not compilation.is_complete:
        raise CannotRun("The compilation did not finish, so there is no code to measure.")
    variant = compilation.variant()
    measured = profile_call(subject, lambda *arguments: variant.run(*arguments), [variant.placed])
    measured.compile_seconds += sum(stage.seconds for stage in compilation.stages)
    measured.costs = _costs(subject, compilation, measured)
    return measured


def profile_call(subject: Subject, run: Callable[..., Any], graphs: Iterable[Graph] = ()) -> Profile:
    """`run` makes the compiled call. Lines have their shares of the best time that it takes with no profiler."""
    if subject.dispatcher.context.device == "cuda":
        raise CannotRun("Profile times the CPU alone. Kernels on a GPU need a profiler such as Nsight Compute.")

    def run_plain(*arguments: Any) -> None:
        with uncompiled(subject.unit.namespace):
            plain.run(subject.run_plain, *arguments)

    with Session(is_marking=False) as plain:
        _sample(plain, subject, run_plain, ENOUGH_SECONDS / 2)
    with Session() as first:
        for _ in range(MOST_WARM_UPS):
            before = first.compile_seconds
            _once(subject, partial(first.run, run))
            if first.compile_seconds == before:
                break
        allocated = _once(subject, partial(bytes_by_line, run))
    bare: list[float] = []
    _repeat(subject, lambda *arguments: bare.append(_timed(run, *arguments)), ENOUGH_SECONDS / 4)
    with Session() as sampled:
        _sample(sampled, subject, partial(sampled.run, run), ENOUGH_SECONDS)
    seconds = min(*bare, *sampled.times)

    shown = (place for statement in subject.unit.body for place in users_stack(subject.unit.range_of(statement)))
    table = Tabulation(sampled, seconds, shown, graphs)
    table.add_python(plain, min(plain.times))
    table.add_bytes(allocated)
    measured = table.profile(subject.title, min(plain.times), first.compile_seconds)
    is_steady = statistics.median(sampled.times) < UNSTEADY * seconds or seconds < LEAST_JUDGED_SECONDS
    return replace(measured, distortion=min(sampled.times) / seconds - 1, is_steady=is_steady)


def _once(subject: Subject, run: Callable[..., Any]) -> Any:
    with sandbox(subject.arguments or (), subject.variables.values()) as box:
        try:
            return run(*box.arguments)
        except Exception as error:
            raise CannotRun(f"The call raises {type(error).__name__}: {error}") from error


def _repeat(subject: Subject, run: Callable[..., Any], seconds: float) -> None:
    """No result is kept, or each call would have to wait for fresh pages of memory."""
    deadline = time.perf_counter() + seconds
    _once(subject, run)
    while time.perf_counter() < deadline:
        _once(subject, run)


def _sample(session: Session, subject: Subject, run: Callable[..., Any], seconds: float) -> None:
    deadline = time.perf_counter() + PATIENCE * seconds
    while not session.has_enough_samples and (not session.times or time.perf_counter() < deadline):
        _repeat(subject, run, seconds)


def _timed(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


class _Probe:
    def __init__(self, node: str) -> None:
        self.cost, self.own = Cost(node), threading.local()  # several tasks may be in one region at once

    def enter(self) -> None:
        tracemalloc.reset_peak()
        self.own.held = tracemalloc.get_traced_memory()[0]

    def leave(self) -> None:
        self.cost.allocated += max(tracemalloc.get_traced_memory()[1] - self.own.held, 0)
        self.cost.calls += 1


def _costs(subject: Subject, compilation: Compilation, measured: Profile) -> list[Cost]:
    """The calls and the peak memory of the host's nodes, from a copy of the last stage with a probe on either side."""
    probed, probes = compilation.variant(), []
    for node in [node for node in probed.graph.walk() if node.kind in MEASURED]:
        probes.append(_Probe(str(node.id)))
        probe_before(node, probes[-1].enter)
        probe_before(node.next, probes[-1].leave)
    _once(subject, probed.run)  # loading the code allocates too
    for probe in probes:
        probe.cost = Cost(probe.cost.node, seconds=measured.seconds_by_node.get(probe.cost.node, 0.0))
    with tracing_memory():
        _once(subject, probed.run)
    return [probe.cost for probe in probes if probe.cost.calls]
