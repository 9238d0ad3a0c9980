"""What the compiler has said of each line, gathered from the graphs of the code that ran."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from nbcompiler.explore.nests import ONE_THREAD, users_stack
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.passes.regions.report import KNOCK_ON, in_python

Key = tuple[str, int]
"""A file's name and a line's number."""


class Reasons:
    def __init__(self) -> None:
        self.remarks = defaultdict[Key, dict[str, None]](dict)
        self.why_python: dict[Key, str] = {}
        self.kept_in_python: dict[Key, str] = {}
        """For a line that could be native, the other line that keeps it from being so, and why."""
        self.in_library: set[Key] = set()
        self._one_thread: dict[int, str] = {}

    def read(self, graph: Graph) -> None:
        cause = None
        for _, source, reason in (finding for finding in in_python(graph) if finding.source):
            place = users_stack(source)[-1]
            if reason not in KNOCK_ON:
                cause = cause or f"line {place.line}: {reason}"
                self.remarks[place[:2]][self.why_python.setdefault(place[:2], reason)] = None
            elif cause:
                self.kept_in_python.setdefault(place[:2], cause)
        for call in graph.find("prim::LibraryCall"):
            self.in_library.update(place[:2] for place in users_stack(call.source)[-1:])
        for remark in (remark for remark in graph.remarks if remark.source and remark.text):
            self.remarks[users_stack(remark.source)[-1][:2]][remark.text] = None
            if remark.text.startswith(ONE_THREAD):
                self._one_thread[remark.node] = remark.text.removeprefix(ONE_THREAD)

    def why_one_thread(self, nodes: Iterable[Node]) -> str | None:
        """Of the outermost loop around some nodes."""
        loops = (loop.node for node in nodes for loop in enclosing_loops(node)[-1:])
        return next(
            filter(None, (self._one_thread.get(key) for loop in loops for key in (loop.id, *loop.origins))), None
        )
