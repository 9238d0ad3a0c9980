"""Time and memory for each region, library call and Python op, beside the time of plain Python.

A `prim::profile` node goes on either side of each. They are put into a copy of the last stage, so the code between them
is the code that an ordinary call runs.
"""

from __future__ import annotations

import threading
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from nbcompiler.explore.compilation import Compilation, Subject
from nbcompiler.explore.effects import runnable
from nbcompiler.explore.probes import probe_before
from nbcompiler.explore.sandbox import CannotRun, holding, sandbox, uncompiled
from nbcompiler.ir.graph import Graph

MEASURED = ("prim::Region", "prim::LibraryCall", "prim::PythonOp")
MOST_RUNS, ENOUGH_SECONDS = 20, 0.4


@dataclass
class Cost:
    """What one node cost in one call of the function."""

    node: str
    calls: int = 0
    seconds: float = 0.0
    allocated: int = 0
    """The most bytes that each call held at once, summed over the calls."""


@dataclass
class Profile:
    seconds: float
    plain_seconds: float
    costs: list[Cost] = field(repr=False)


class _Probe:
    def __init__(self, node: str) -> None:
        self.cost, self.own = Cost(node), threading.local()  # several tasks may be in one region at once

    def enter(self) -> None:
        tracemalloc.reset_peak()
        self.own.held = tracemalloc.get_traced_memory()[0]
        self.own.started = time.perf_counter()

    def leave(self) -> None:
        seconds, peak = time.perf_counter() - self.own.started, tracemalloc.get_traced_memory()[1]
        self.cost.seconds += seconds
        self.cost.allocated += peak - self.own.held if peak > self.own.held else 0
        self.cost.calls += 1

    def take(self) -> Cost:
        cost, self.cost = self.cost, Cost(self.cost.node)
        return cost


def _insert_probes(graph: Graph) -> list[_Probe]:
    probes = []
    for node in [node for node in graph.walk() if node.kind in MEASURED]:
        probes.append(_Probe(str(node.id)))
        probe_before(node, probes[-1].enter)
        probe_before(node.next, probes[-1].leave)
    return probes


def profile(compilation: Compilation, allow_effects: bool = False) -> Profile:
    subject = runnable(compilation, allow_effects)
    if not compilation.is_complete:
        raise CannotRun("The compilation did not finish, so there is no code to measure.")
    if subject.dispatcher.context.device == "cuda":
        raise CannotRun("Profile times the CPU alone. Kernels on a GPU need a profiler such as Nsight Compute.")
    bare, probed = compilation.variant(), compilation.variant()
    probes = _insert_probes(probed.graph)

    def run_plain(*arguments: Any) -> float:
        with holding(uncompiled(subject.unit.namespace)):
            return _timed(subject.run_plain, *arguments)

    def run_probed(*arguments: Any) -> list[Cost]:
        probed.run(*arguments)
        return [probe.take() for probe in probes]

    try:
        plain_seconds = min(_repeat(subject, run_plain))
        _once(subject, bare.run)  # the first run compiles
        seconds = min(_repeat(subject, lambda *arguments: _timed(bare.run, *arguments)))
        _once(subject, run_probed)
        costs = min(_repeat(subject, run_probed), key=lambda costs: sum(cost.seconds for cost in costs))
        memory = _once(subject, lambda *arguments: _traced(run_probed, *arguments))
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f"The call raises {type(error).__name__}: {error}") from error
    costs = [replace(cost, allocated=traced.allocated) for cost, traced in zip(costs, memory) if cost.calls]
    return Profile(seconds, plain_seconds, costs)


def _once(subject: Subject, run: Callable[..., Any]) -> Any:
    with sandbox(subject.arguments or (), subject.variables.values()) as box:
        return run(*box.arguments)


def _repeat(subject: Subject, run: Callable[..., Any]) -> list[Any]:
    results, deadline = [_once(subject, run)], time.perf_counter() + ENOUGH_SECONDS
    while len(results) < MOST_RUNS and time.perf_counter() < deadline:
        results.append(_once(subject, run))
    return results


def _timed(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _traced(function: Callable[..., Any], *arguments: Any) -> Any:
    """NumPy reports its buffers to `tracemalloc`. Tracing is slow, so it has a run of its own."""
    if tracemalloc.is_tracing():
        return function(*arguments)
    tracemalloc.start()
    try:
        return function(*arguments)
    finally:
        tracemalloc.stop()
