"""A scheduled nest of loops as the source of a CUDA kernel.

A kernel finds its team and its lane, works out the counters of its team's iteration, and runs that iteration. A block
has `THREADS` threads, in `TEAMS` teams of `LANES`. Those are constants, so a kernel is compiled once for each size of
team that it meets. Teams beyond the last leave at once, which barriers and shuffles allow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nbcompiler.analysis.aliases import read_arrays, written_arrays
from nbcompiler.backends.cuda.geometry import Sharing
from nbcompiler.backends.cuda.reductions import ReductionWriter, copies_of
from nbcompiler.backends.loops import plus
from nbcompiler.backends.text import Line
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.passes.cuda.nests import COLUMNS, LANES, TEAMS, TILES
from nbcompiler.passes.loops.insert_polls import is_brief

LEADING = ("teams", "piece", "pieces", "flags")
"""The parameters that the launcher fills in."""
FAILED, STOPPING = 0, 1
"""The words of `flags`: a kernel sets the first when a check fails, and the host sets the second on an interrupt."""

Overlap = Callable[[list[Value], list[Value]], bool]


class Kernel(NamedTuple):
    lines: list[Line]
    parameters: tuple[str, ...]
    sharing: Sharing


def team_loops(graph: Graph) -> list[Loop]:
    return [Loop(node) for node in graph.find("prim::Loop") if node.attrs.get("across") == TEAMS]


def generate_kernel(graph: Graph, overlap: Overlap) -> tuple[Kernel, list[tuple[int, int]]]:
    """Also gives, for each parameter after the leading ones, which part of which input it is.

    `overlap` says whether any of some inputs may share memory with any of some others.
    """
    writer = _KernelWriter(graph, overlap)
    with writer.suite(""):
        variables = writer.bind_all(graph.inputs)
        writer.locate()
        writer.block(graph.block)
    lines = writer.finish()
    names, types, places = writer.parameters(lines, graph.inputs, variables)
    lines[0] = Line(f"def kernel({', '.join([*LEADING, *names])}):", None)
    return Kernel(lines, (*["int64"] * (len(LEADING) - 1), "int64*", *types), writer.sharing), places


class _KernelWriter(ReductionWriter):
    def __init__(self, graph: Graph, overlap: Overlap) -> None:
        super().__init__()
        self.overlap, self.teams = overlap, team_loops(graph)
        shared = [node for node in graph.walk() if node.attrs.get("across", TEAMS) != TEAMS]
        is_even = not any(inner.blocks for node in shared for inner in node.blocks[0])
        self.sharing = Sharing(shared[0].attrs["across"], max(copies_of(node.blocks[0]) for node in shared), is_even)
        self.iterations: dict[Node, str] = {}

    def locate(self) -> None:
        self.let("thread", "cast(cuda.threadIdx.x, int64)")
        self.let("block", "cast(cuda.blockIdx.x, int64)")
        if self.sharing.across == COLUMNS:
            self.let("lane", "quotient(thread, TEAMS)")
            self.let("team", "block * TEAMS + (thread & (TEAMS - 1))")
        else:
            self.let("lane", "thread & (LANES - 1)")
            self.let("team", "block * TEAMS + quotient(thread, LANES)")
        with self.suite("if team >= teams:"):
            self.line("return")
        self.let("polls", "cast(0, int64)")

    def extent(self, loop: Loop) -> str:
        start, stop = self.operand(loop.start), self.operand(loop.stop)
        return stop if start == "0" else f"({stop} - {start})"

    def find_turns(self) -> None:
        """Take a team's number apart. The piece of the last loop varies fastest."""
        rest = "team"
        self.let("tile", "team")

        def take(name: str, count: str) -> str:
            nonlocal rest
            whole, rest = rest, self.let(self.fresh("rest"), f"quotient({rest}, {count})")
            return self.let(name, f"{whole} - {rest} * {count}")

        if self.sharing.across == TILES and self.teams:
            take("tile", "pieces")
        for loop in self.teams[:0:-1]:
            self.iterations[loop.node] = take(self.fresh("iteration"), self.extent(loop))
        self.iterations.update({loop.node: rest for loop in self.teams[:1]})

    def write_loop(self, node: Node) -> None:
        loop, across = Loop(node), node.attrs.get("across")
        if across is None:
            return super().write_loop(node)
        if node.parent is None:
            self.find_turns()
        start, stop = self.operand(loop.start), self.named(loop.stop)
        if across == TEAMS:
            self.scalars[loop.item] = self.let(self.fresh(loop.item.hint), plus([start, self.iterations[node]]))
            is_last = self.sharing.across != TILES and node is self.teams[-1].node
            return (self.turn_of_a_team if is_last else self.block)(loop.body)
        if across == TILES:
            start = self.let(self.fresh("first"), plus([start, "tile * piece"]))
            stop = self.let(self.fresh("last"), f"minimum({start} + piece, {stop})")
        return self.steps(loop.item, plus([start, "lane"]), stop, "LANES", loop.body)

    def turn_of_a_team(self, body: Block) -> None:
        """Every lane computes the scalars, and the first stores them. A barrier parts a write from other accesses."""
        read, written = list[Value](), list[Value]()
        for node in body:
            self.node, reads, writes = node, read_arrays(node), written_arrays(node)
            if self.overlap([*reads, *writes], written) or self.overlap(writes, read):
                self.line("cuda.syncthreads()")
                read, written = [], []
            read, written = read + reads, written + writes
            if node.kind == "array::store":
                with self.suite("if lane == 0:"):
                    self.write(node)
            else:
                self.write(node)

    def write_reduce(self, node: Node) -> None:
        teams = {LANES: ("1", "LANES"), COLUMNS: ("TEAMS", "THREADS")}
        self.reduction(node, teams.get(node.attrs.get("across", "")))

    @contextmanager
    def repeating(self, loop: Loop, test: str) -> Iterator[None]:
        """Let an interrupt end any loop that the user wrote."""
        with super().repeating(loop, test):
            if not is_brief(loop):
                self.line("polls += 1")
                with self.suite(f"if polls & {2**14 - 1} == 0 and update_max(flags, {STOPPING}, 0) != 0:"):
                    self.line("return")
            yield

    def write_require(self, node: Node) -> None:
        with self.suite(f"if not {self.operand(node.inputs[0])}:"):
            self.line(f"flags[{FAILED}] = 1")
            self.line("return")

    def write_update(self, node: Node) -> None:
        array, value, *indices = node.inputs
        place = f"{self.arrays[array].data}, {self.offset(array, indices)}"
        self.line(f"update_{node.attrs['by']}({place}, {self.text(value)})")

    @staticmethod
    def is_vectorised(node: Node) -> bool:
        return False

    def write_select(self, node: Node) -> None:
        self.define(node.output, f"select({', '.join(map(self.text, node.inputs))})")
