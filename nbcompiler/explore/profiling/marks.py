"""Put marks and counters into a copy of a region, for the profiler.

A *mark* stores a number that says which *site* is running, for the sampler to read. It costs one store. None goes into
a loop that may be vectorised, so the lines of such a loop are one site, and share its time by their costs. Counters
give the bytes that each allocation asks for, and the work of each kernel.

    for i in range(n):                  for i in range(n):
        y = np.exp(x)          ->           mark(1); tally(n * 8); y = empty(n)
        total += table[y.argmax()]          mark(2); kernel(...)
                                            mark(3); ...
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from itertools import groupby

from nbcompiler.explore.nests import (
    KERNEL,
    cost_of,
    innermost_loops,
    inside,
    is_array_loop,
    repeats,
    users_stack,
    vector_obstacle,
    weights_in,
)
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ir.types import I64, Array
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.build.simplify import Operand
from nbcompiler.runtime.profiling.words import FIRST_COUNTER

INTRINSIC = declare("prim::Intrinsic", "*operands", Level.LOOPS, effects=Effect.UNKNOWN, attributes={"name": str})

LEAST_COST = 8
"""Less work than this gets no mark of its own, which keeps the marks to a small part of any loop."""


@dataclass(eq=False)
class Site:
    weights: dict[Node, float]
    """The nodes that run under one mark, each with its part of the work."""
    kernel: Node | None = None
    is_loop: bool = False


@dataclass
class KernelCounters:
    """Words of the board. Those inside the kernel count only what the watched thread does."""

    launches: int
    iterations: int
    footprint: int
    own_iterations: int
    trips: dict[Loop, int] = field(default_factory=dict)


class Marks:
    def __init__(self, region: Node) -> None:
        self.region = copy.copy(region)
        self.region.attrs = region.attrs | {"subgraph": (graph := region.subgraph.copy())}
        self.sites = [Site({region: 1})]
        """By number. The first is for the time before any mark."""
        self.allocations: dict[Node, int] = {}
        self.kernels: dict[Node, KernelCounters] = {}
        self.length = FIRST_COUNTER
        self._boards: dict[Graph, Value] = {}
        self._kernel: Node | None = None

        self._mark_block(graph.block, is_first_marked=True)
        self._count_allocations(graph)
        for kernel in graph.find(KERNEL):
            self._count_work(kernel)
        for part, board in self._boards.items():
            board.node.add_input(Builder(part.block.end).index(self.length))

    def _call(self, anchor: Node, name: str, *operands: Operand) -> None:
        b, graph = Builder(anchor), anchor.graph
        if graph not in self._boards:
            with b.before(graph.block.head.next):
                self._boards[graph] = b.value(INTRINSIC.kind, [], I64, name="own_board")
        b.insert(INTRINSIC.kind, [self._boards[graph], *map(b.index, operands)], name=name)

    def _mark(self, nodes: list[Node]) -> None:
        weights = weights_in(nodes) or {nodes[0]: 1.0}
        total = sum(weights.values())
        parts = {node: weight / total for node, weight in weights.items()}
        self.sites.append(Site(parts, self._kernel, repeats(nodes[0])))
        self._call(nodes[0], "mark", len(self.sites) - 1)

    def _tally(self, anchor: Node, amount: Operand) -> int:
        self._call(anchor, "tally", self.length, amount)
        self.length += 1
        return self.length - 1

    def _mark_block(self, block: Block, is_first_marked: bool) -> None:
        """A loop's body must start with a mark, or one from an arm that is seldom taken would stand for ever."""
        nodes = [node for node in block if node.kind != "prim::Constant"]
        runs = [(is_apart, list(run)) for is_apart, run in groupby(nodes, _stands_apart)]
        for number, (is_apart, run) in enumerate(runs):
            if is_apart:
                for node in run:
                    if is_first_marked and node is nodes[0] and node.kind == "prim::If":
                        self._mark([node])
                    self._mark_inside(node)
                continue
            is_followed = number + 1 < len(runs) and runs[number + 1][1][0].kind != "prim::If"
            if _cost(run) >= LEAST_COST or (is_first_marked and not number and not is_followed):
                for piece in _cut_between_lines(run):
                    self._mark(piece)

    def _mark_inside(self, node: Node) -> None:
        if node.kind == KERNEL:
            self._kernel = node
            self._mark([node])
            for loop in (loop for loop in node.subgraph.block if loop.kind == "prim::Loop" and not _is_one_site(loop)):
                self._mark_block(loop.blocks[0], is_first_marked=True)
            self._kernel = None
        elif _is_one_site(node):
            self._mark([node])
        else:
            for block in node.blocks:
                self._mark_block(block, is_first_marked=node.kind == "prim::Loop")

    def _count_allocations(self, graph: Graph) -> None:
        for node in list(graph.walk()):
            b = Builder(node)
            if node.kind == "array::empty" and node.attrs["storage"] != "stack":
                self.allocations[node] = self._tally(
                    node, b.mul(b.product(node.inputs), dtype_of(node.output).itemsize)
                )
            elif node.kind == "heap::new":
                self.allocations[node] = self._tally(node, b.mul(node.inputs[0], 8))

    def _count_work(self, kernel: Node) -> None:
        b, graph = Builder(kernel), kernel.subgraph
        footprint = b.index(0)
        for array in (value for value in kernel.inputs if isinstance(value.type, Array)):
            footprint = b.add(footprint, b.mul(b.product(b.shape(array)), dtype_of(array).itemsize))
        first = next(node for node in graph.block if node.kind == "prim::Loop")
        self.kernels[kernel] = counters = KernelCounters(
            self._tally(kernel, 1),
            self._tally(kernel, b.sub(kernel.inputs[1], kernel.inputs[0])),
            self._tally(kernel, footprint),
            self._tally(first, Builder(first).sub(graph.inputs[1], graph.inputs[0])),
        )
        for loop in innermost_loops(kernel):
            if loop.runs_to_end:
                counters.trips[loop] = self._count_trips(loop)

    def _count_trips(self, innermost: Loop) -> int:
        """The count is made outside as many loops as its bounds allow."""
        loops = [innermost]
        while (outer := loops[-1].node.parent) and outer.kind == "prim::Loop" and Loop(outer).runs_to_end:
            if any(Loop(outer).defines(bound) for loop in loops for bound in (loop.start, loop.stop)):
                break
            loops.append(Loop(outer))
        b = Builder(loops[-1].node)
        return self._tally(b.anchor, b.product([b.op("max", b.sub(loop.stop, loop.start), 0) for loop in loops]))


def _cost(nodes: list[Node]) -> float:
    return sum(cost_of(inner) for node in nodes for inner in node.walk())


def _stands_apart(node: Node) -> bool:
    """Whether a node gets marks of its own, and is no part of the straight run of nodes around it."""
    return any(map(repeats, node.walk())) or (bool(node.blocks) and _cost([node]) >= 2 * LEAST_COST)


def _is_one_site(node: Node) -> bool:
    nodes = list(inside(node))[1:]
    if node.kind == "prim::If" or any(inner.kind == KERNEL for inner in nodes):
        return False
    if len({users_stack(inner.source) for inner in nodes if cost_of(inner)}) <= 1:
        return node.kind != "prim::Loop" or Loop(node).is_generated or not any(map(is_array_loop, nodes))
    if any(map(repeats, nodes)):
        return sum(map(repeats, Loop(node).body)) == 1 and _is_shell(Loop(node))
    return Loop(node).is_generated or not vector_obstacle(Loop(node)) or _cost([node]) < 2 * LEAST_COST


def _is_shell(loop: Loop) -> bool:
    """Whether a loop does little but run the one loop inside it, which is one site."""
    inner = next(filter(repeats, loop.body))
    others = [node for node in loop.body if node is not inner]
    return _cost(others) < LEAST_COST and not any(map(_stands_apart, others)) and _is_one_site(inner)


def _cut_between_lines(run: list[Node]) -> list[list[Node]]:
    """A piece ends with its line, once it is worth a mark."""
    pieces: list[list[Node]] = [[]]
    for _, nodes in groupby(run, lambda node: users_stack(node.source)):
        if _cost(pieces[-1]) >= LEAST_COST:
            pieces.append([])
        pieces[-1] += nodes
    if len(pieces) > 1 and _cost(pieces[-1]) < LEAST_COST / 2:
        pieces[-2:] = [pieces[-2] + pieces[-1]]
    return pieces
