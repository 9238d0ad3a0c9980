"""The line that follows a cell in which a loop took real time in Python, or stayed off the GPU."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.source import SourceRange
from nbcompiler.library.solvers import calls_solver
from nbcompiler.magics.sampler import Place, Sampler, Stack
from nbcompiler.passes.cuda.place_regions import ON_THE_CPU
from nbcompiler.passes.regions.report import KNOCK_ON, generic_graph, in_python, needs_python, stays_in_python

REAL_TIME = 0.1
"""The seconds that Python must spend on a loop's lines, in one cell, for the loop to get a notice."""
MOST_WATCHED = 100


@dataclass
class SlowLoop:
    """A loop that placement has left to Python. Its lines include those of the helpers that it calls."""

    source: SourceRange
    cause: str
    """The first line that keeps it there, and why."""
    lines: set[Place] = field(default_factory=set)
    in_python: dict[Place, tuple[SourceRange, str | None]] = field(default_factory=dict)
    """A line has a reason if it needs Python itself."""

    def notice(self, samples: dict[Stack, float]) -> tuple[float, str] | None:
        """With the loop's seconds. None if it was quick, or if most went to a line that Python does not run."""
        own, seconds = set(_places(self.source)), defaultdict[Place, float](float)
        for stack, spent in samples.items():
            if not own.isdisjoint(stack):
                seconds[next(place for place in stack if place in self.lines or place in own)] += spent
        if sum(seconds[place] for place in seconds.keys() & self.in_python) < REAL_TIME:
            return None
        if (costliest := max(seconds, key=seconds.__getitem__)) not in self.in_python:
            return None
        (line, reason), total = self.in_python[costliest], sum(seconds.values())
        why = f": {reason}" if reason else f", which is left to Python because of {self.cause}"
        return total, f"runs in Python, and took {total:.1f} s. Most went to {_line_of(line)}{why}"


class Notices:
    """Is called with each graph that `%%script` compiles. It speaks of a loop once, however often that is compiled."""

    def __init__(self) -> None:
        self.sampler = Sampler()
        self.watched: dict[Place, SlowLoop] = {}
        self.pending: dict[Place, str] = {}
        self.given: set[Place] = set()

    def __call__(self, graph: Graph) -> None:
        for remark in graph.remarks:
            if remark.source and remark.text.startswith(ON_THE_CPU):
                self.add(remark.source, remark.text)
        for loop in graph.find("prim::Loop"):
            if (
                loop.source
                and not enclosing_loops(loop)
                and stays_in_python(loop)
                and not any(map(calls_solver, loop.walk()))
            ):
                if (place := next(_places(loop.source))) not in self.given:
                    self.watched[place] = _describe(loop, loop.source)
                    self.sampler.start()
        self.watched = dict(list(self.watched.items())[-MOST_WATCHED:])

    def add(self, loop: SourceRange, news: str) -> None:
        if (place := next(_places(loop))) not in self.given:
            self.given.add(place)
            self.pending[place] = f"%%script: the loop on {_line_of(loop)} {news}"

    def before_cell(self, info: Any) -> None:
        if self.watched:
            self.sampler.start()

    def after_cell(self, result: Any) -> None:
        """A cell that has failed has said all that matters, unless it was interrupted."""
        samples, error = self.sampler.stop(), result and result.error_in_exec
        if samples and (error is None or isinstance(error, KeyboardInterrupt)):
            notices = {place: notice for place, loop in self.watched.items() if (notice := loop.notice(samples))}
            if notices:
                worst = max(notices, key=notices.__getitem__)
                self.add(self.watched.pop(worst).source, notices[worst][1])
        while self.pending:
            print(self.pending.pop(next(iter(self.pending))), file=sys.stderr)


def _describe(loop: Node, source: SourceRange) -> SlowLoop:
    findings = [
        (place, None if reason in KNOCK_ON else reason)
        for node, place, reason in in_python(loop.graph)
        if place and node.graph is loop.graph and node.is_inside(loop) and (node is loop or not node.blocks)
    ]
    causes = [f"{_line_of(place)}: {reason}" for place, reason in findings if reason]
    causes += [str(node.attrs["reason"]) for node in loop.walk() if needs_python(node)]
    slow = SlowLoop(source, causes[0])
    inside = [*loop.walk(), *(n for r in loop.walk() if r.kind == "prim::Region" for n in generic_graph(r).walk())]
    slow.lines = {place for node in inside if node.source for place in _places(node.source)}
    for place, reason in findings:
        for line in _places(place) if place is not source else [next(_places(place))]:
            slow.in_python.setdefault(line, (place, reason))
    for header in (node.source for node in loop.walk() if node.blocks and node.source):
        slow.in_python.setdefault(next(_places(header)), (header, None))
    return slow


def _places(source: SourceRange) -> Iterator[Place]:
    return ((source.file.name, line) for line in range(source.line, source.end_line + 1))


def _line_of(source: SourceRange) -> str:
    """The line may be in another cell, so its function's name is needed to find it."""
    return f"line {source.line}" + ("" if source.function == "<module>" else f" of {source.function}")
