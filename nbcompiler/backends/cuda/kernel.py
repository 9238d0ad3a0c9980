"""A scheduled nest of loops as the source of a CUDA kernel.

A kernel finds its team and its lane, works out the counters of its team's iteration, and runs that iteration. A block
has `THREADS` threads, in teams of `lanes`. That is an argument, so one compilation serves rows of any length. Teams
beyond the last leave at once, which barriers and shuffles allow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nbcompiler.analysis.aliases import read_arrays, written_arrays
from nbcompiler.backends.cuda.geometry import Sharing
from nbcompiler.backends.cuda.reductions import ReductionWriter, Team, copies_of
from nbcompiler.backends.loops import element_name, plus
from nbcompiler.backends.text import Line
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.passes.cuda.nests import BLOCK, COLUMNS, TEAMS, TILES
from nbcompiler.passes.loops.insert_polls import is_brief

LEADING = dict.fromkeys(("ticket", "lane_bits", "teams", "piece", "pieces"), "int64")
LEADING |= dict.fromkeys(("stopping", "failed"), "int64*")
"""The parameters that the launcher fills in. A kernel puts its ticket in `failed` when a check fails, and the host sets
`stopping` on an interrupt."""

Overlap = Callable[[list[Value], list[Value]], bool]


class Kernel(NamedTuple):
    lines: list[Line]
    parameters: tuple[str, ...]
    sharing: Sharing


def team_loops(graph: Graph) -> list[Loop]:
    return [Loop(node) for node in graph.find("prim::Loop") if node.attrs.get("across") == TEAMS]


def generate_kernel(graph: Graph, overlap: Overlap, is_among_checks: bool) -> tuple[Kernel, list[tuple[int, int]]]:
    """Also gives, for each parameter after the leading ones, which part of which input it is.

    `overlap` says whether any of some inputs may share memory with any of some others.
    """
    writer = _KernelWriter(graph, overlap)
    with writer.suite(""):
        variables = writer.bind_all(graph.inputs)
        writer.locate(is_among_checks)
        writer.block(graph.block)
    lines = writer.finish()
    names, types, places = writer.parameters(lines, graph.inputs, variables)
    lines[0] = Line(f"def kernel({', '.join([*LEADING, *names])}):", None)
    return Kernel(lines, (*LEADING.values(), *types), writer.sharing), places


class _KernelWriter(ReductionWriter):
    def __init__(self, graph: Graph, overlap: Overlap) -> None:
        super().__init__()
        self.overlap, self.teams = overlap, team_loops(graph)
        shared = [node for node in graph.walk() if node.attrs.get("across", TEAMS) != TEAMS]
        is_even = not any(inner.blocks for node in shared for inner in node.blocks[0])
        self.sharing = Sharing(shared[0].attrs["across"], max(copies_of(node.blocks[0]) for node in shared), is_even)
        self.iterations: dict[Node, str] = {}
        self.lanes = "THREADS" if self.sharing.across == BLOCK else "lanes"
        self.in_step = {node.block for node in shared if self.sharing.across != TILES}
        """The blocks that a team's lanes run together."""

    def locate(self, is_among_checks: bool) -> None:
        self.let("thread", "cast(cuda.threadIdx.x, int64)")
        self.let("block", "cast(cuda.blockIdx.x, int64)")
        self.let("lanes", "1 << lane_bits")
        if self.sharing.across == COLUMNS:
            self.let("abreast", "THREADS >> lane_bits")
            self.let("lane", "thread >> (BLOCK_BITS - lane_bits)")
            self.let("team", "block * abreast + (thread & (abreast - 1))")
        elif self.sharing.across == BLOCK:
            self.let("lane", "thread")
            self.let("team", "block")
        else:
            self.let("lane", "thread & (lanes - 1)")
            self.let("team", "(block * THREADS + thread) >> lane_bits")
        with self.suite(f"if team >= teams{' or glance(failed) != 0' * is_among_checks}:"):
            self.line("return")
        self.declare_boards()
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
            return self.block(loop.body)
        if across == TILES:
            start = self.let(self.fresh("first"), plus([start, "tile * piece"]))
            stop = self.let(self.fresh("last"), f"minimum({start} + piece, {stop})")
        return self.steps(loop.item, plus([start, "lane"]), stop, self.lanes, loop.body)

    def block(self, block: Block) -> None:
        if not any(inner in self.in_step for inner in (block, *(b for node in block.walk() for b in node.blocks))):
            return super().block(block)
        self.in_step_together(block)
        if block.owner and "across" not in block.owner.attrs:  # the next iteration may touch anything that this one has
            self.barrier()
        return None

    def in_step_together(self, body: Block) -> None:
        """Every lane computes the scalars, and the first stores them. A barrier parts a write from other accesses."""
        read, written = list[Value](), list[Value]()
        for node in body:
            self.node, reads, writes = node, read_arrays(node), written_arrays(node)
            if self.overlap([*reads, *writes], written) or self.overlap(writes, read):
                self.barrier()
                read, written = [], []
            read, written = read + reads, written + writes
            if node.kind == "array::store":
                with self.suite("if lane == 0:"):
                    self.write(node)
            else:
                self.write(node)

    def write_reduce(self, node: Node) -> None:
        team = ("abreast", "THREADS") if self.sharing.across == COLUMNS else ("1", self.lanes)
        self.reduction(node, Team(self.lanes, *team) if "across" in node.attrs else None)

    def write_empty(self, node: Node) -> None:
        if node.attrs["storage"] != "shared":
            return super().write_empty(node)
        name, element = self.fresh(node.output.hint), element_name(dtype_of(node.output))
        memory = self.let(self.fresh("shared"), f"cuda.shared.array({self.count(node.inputs)}, {element})")
        return self.lay_out(node.output, name, self.let(name, f"start_of({memory})"), "0", "0", node.inputs)

    @contextmanager
    def repeating(self, loop: Loop, test: str) -> Iterator[None]:
        """Let an interrupt end any loop that the user wrote."""
        with super().repeating(loop, test):
            if not is_brief(loop):
                self.line("polls += 1")
                with self.suite(f"if polls & {2**14 - 1} == 0 and update_max(stopping, 0, 0) != 0:"):
                    self.line("return")
            yield

    def write_require(self, node: Node) -> None:
        with self.suite(f"if not {self.operand(node.inputs[0])}:"):
            self.line("update_max(failed, 0, ticket)")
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
