"""`prim::profile`: a node that calls the explorer back. Probes go only into copies of a graph, which are then run."""

from __future__ import annotations

import time
from collections.abc import Callable

from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Effect, Level, declare

PROBE = declare(
    "prim::profile", "", Level.ALL, effects=Effect.UNKNOWN, attributes={"probe": object}, evaluate=lambda probe: probe()
)


class OutOfTime(BaseException):
    """Not an `Exception`, so that the program which is cut short does not catch it."""


def probe_before(node: Node, callback: Callable[[], None]) -> None:
    Cursor(node).insert(PROBE.kind, probe=callback)


def with_time_limit(graph: Graph, seconds: float) -> Graph:
    """A copy that raises `OutOfTime` on entering any block, once that long has passed.

    A signal would not do. It could land in the middle of an import, and a widget's requests may run on any thread.
    """
    deadline = time.monotonic() + seconds

    def look_at_clock() -> None:
        if time.monotonic() > deadline:
            raise OutOfTime

    graphs = [graph.copy()]
    for part in graphs:  # grows as subgraphs are met
        for node in list(part.walk()):
            graphs += [node.subgraph] if "subgraph" in node.attrs else []
            for block in node.blocks:
                probe_before(block.head.next, look_at_clock)
    return graphs[0]
