"""Leaving is two-way: after a region deoptimises, Python finishes one iteration, and native code takes the loop back.

A continuation is cut into pieces. The first, up to the end of the iteration, runs on the host as it is. What is left of
each loop around the checkpoint is a `Resumption`, and any other piece with real work is a deferred region. So each is
compiled only if it is reached, for the values that reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from nbcompiler.abi.deoptimise import Continuation
from nbcompiler.ir.control import FOREVER, Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.rewrite import Cursor, outline
from nbcompiler.ir.types import Array
from nbcompiler.ops.values.iteration import rest_of
from nbcompiler.passes.regions.crossing_costs import EXIT
from nbcompiler.runtime.host import Entry, Program

TAKEN_BACK = 10 * EXIT
"""The credit for a loop that ran to its end natively, at the first attempt. Its iterations are not counted."""

_NOTHING = object()
_BEFORE_THE_START = ("prim::Param", "prim::Constant")


@dataclass
class Ledger:
    """What native code has saved, less what its exits have cost, in the cost model's units."""

    balance: float = 0.0


class Suspension(NamedTuple):
    """The last output of a resumed loop that has been left again. The others are its variables."""

    rest: Any
    again: bool


def cut_into_pieces(rest: Continuation, suspended: Node | None) -> None:
    """If `suspended` is one of the loops, it is not carried on, and the graph gives what is left of it as well."""
    for loop in rest.resumed:
        if suspended and loop.origins == (suspended.id,):
            rest.graph.block.end.add_input(Cursor(loop).value("py::record", loop.inputs[:2], of=Suspension))
            loop.replace_with(loop.inputs[2:])
        else:
            _outline_loop(Loop(loop))
    _defer_work(rest.graph.block)


def _outline_loop(loop: Loop) -> None:
    """The region takes the iterable and the condition, then the loop's variables, then all else that it uses."""
    node, graph = loop.node, Graph()
    captures = [value for value in _used_in(loop.body) if not value.is_constant and not loop.defines(value)]
    items, *carried = (graph.block.head.add_output(hint=value.hint) for value in (loop.iterable, *node.outputs))
    renaming = {value: graph.block.head.add_output(hint=value.hint) for value in captures}
    inputs, cursor = list(node.inputs), Cursor(graph.block.end)
    node.set_inputs([])
    whole = cursor.clone(node, renaming)
    whole.set_inputs([items, graph.constant(True), *carried])
    graph.block.end.set_inputs(whole.outputs)
    region = Cursor(node).insert("prim::Region", [*inputs, *captures], subgraph=graph, deferred=True, resumed=True)
    node.replace_with([region.add_output(hint=value.hint) for value in node.outputs])


def _used_in(block: Block) -> list[Value]:
    nodes = list(block.walk())
    ends = [block.end, *(inner.end for node in nodes for inner in node.blocks)]
    return list(dict.fromkeys(value for node in (*nodes, *ends) for value in node.inputs))


def _defer_work(block: Block) -> None:
    pieces: list[list[Node]] = [[]]
    for node in block:
        if node.kind == "prim::Region" or (node.kind == "prim::Try" and node.previous.kind in _BEFORE_THE_START):
            if node.blocks:  # the checkpoint is inside it
                _defer_work(node.blocks[0])
            pieces.append([])
        elif node.kind != "prim::Constant":
            pieces += [[]] if _has_loop(node) else []
            pieces[-1].append(node)
            pieces += [[]] if "cold" in node.attrs and len(pieces) == 1 else []
    for piece in pieces[1:]:
        if any(_has_loop(node) or _has_arrays(node) for node in piece):
            outline(piece, "prim::Region", deferred=True)


def _has_loop(node: Node) -> bool:
    return any(inner.kind == "prim::Loop" for inner in node.walk())


def _has_arrays(node: Node) -> bool:
    values = (value for inner in node.walk() for value in inner.outputs)
    return any(isinstance(leaf, Array) for value in values for leaf in leaves(value.type))


def as_burst(graph: Graph) -> Graph:
    """A resumed loop that first gives whether it would go on."""
    burst = graph.copy()
    (loop,) = (Loop(node) for node in burst.block if node.kind == "prim::Loop")
    loop.node.add_input(burst.constant(True))
    loop.body.head.add_output(hint="again")
    loop.body.end.add_input(loop.again)
    burst.block.end.set_inputs([loop.node.add_output(hint="again"), *burst.outputs])
    return burst


class Resumption:
    """Runs what is left of a loop, natively for as long as that pays.

    Each time that it has not, the host runs a burst of iterations, twice as long as the last. So a loop that is always
    left enters native code only a logarithmic number of times, and one whose rare cases end becomes native again.
    """

    def __init__(self, graph: Graph, native: Entry, make_burst: Callable[[], Program], ledger: Ledger) -> None:
        self.native, self.make_burst, self.ledger = native, make_burst, ledger
        self.count = len(graph.outputs)
        self.burst: Program | None = None

    def __call__(self, items: Any, again: bool, *state: Any) -> Sequence[Any]:
        carried, captures, length = state[: self.count], state[self.count :], 0
        rest = rest_of(range(FOREVER), 0) if items is None else items
        while again and next(iter(rest), _NOTHING) is not _NOTHING:
            before = self.ledger.balance
            given = self.native(rest, *carried, *captures)
            if given is not None and len(given) == self.count:
                self.ledger.balance = max(self.ledger.balance, before) + (0 if length else TAKEN_BACK)
                return given
            if given is not None:
                *carried, (rest, again) = given  # type: ignore[assignment]
            length = 0 if self.ledger.balance > before else 2 * length + 1
            if length and again:
                self.burst = self.burst or self.make_burst()
                again, *carried = self.burst(islice(rest, length), *carried, *captures)  # type: ignore[assignment]
                rest = rest_of(rest, length)
        return carried
