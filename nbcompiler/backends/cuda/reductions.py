"""Loops that lanes share, and reductions over them.

A lane reduces its own iterations. The lanes of a warp then trade totals by shuffles, and the warps of a team through
shared memory, so that every lane ends with the result. A float sum stays in its own type: it carries its rounding error
along and adds it back, which makes it at least as accurate as NumPy's pairwise sum.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.analysis.costs import own_cost
from nbcompiler.backends.cuda.geometry import Sharing
from nbcompiler.backends.loops import LoopWriter, literal, plus, scalar_name, times
from nbcompiler.ir.control import FOREVER
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import dtype_of, identity
from nbcompiler.ops.scalars import SCALAR_OPS
from nbcompiler.passes.cuda.nests import COLUMNS

MOST_COPIES, MOST_COPIED_WORK = 4, 192
WHOLE_WARP = 2**32 - 1

Total = Sequence[str]
"""A value; and its position for `argmin` and `argmax`, or its rounding error for a float sum."""
Finish = Callable[[Sequence[Sequence[str]], Sequence[str]], None]


class Team(NamedTuple):
    lanes: str
    near: str
    """The distance between neighbouring lanes, in threads."""
    far: str
    """That from the first lane to past the last."""


def copies_of(body: Block) -> int:
    """How many iterations of a loop to interleave, so that their loads are in flight together."""
    nodes = list(body)
    if any(node.blocks or not all(isinstance(v.type, Scalar) for v in node.outputs) for node in nodes):
        return 1
    work = sum(max(own_cost(node), 1) for node in nodes)
    return next((n for n in (MOST_COPIES, MOST_COPIES // 2) if n * work <= MOST_COPIED_WORK), 1)


class ReductionWriter(LoopWriter):
    sharing: Sharing

    def declare_boards(self) -> None:
        """A kernel's reductions take turns with these, since a block has only 48 KB of shared memory."""
        self.boards = {
            (type_, part): self.let(self.fresh("board"), f"cuda.shared.array(THREADS, {type_})")
            for type_, part in product(("float32", "float64", "int64"), range(2))
        }
        self.boards_in_use = set[str]()

    def barrier(self) -> None:
        self.line("cuda.syncthreads()")
        self.boards_in_use.clear()

    @contextmanager
    def counting(self, counter: str, first: str, stop: str, step: str) -> Iterator[None]:
        self.line(f"{counter} = cast({first}, int64)" if first.isdigit() else f"{counter} = {first}")
        with self.suite(f"while {counter} < {stop}:"):
            yield
            self.line(f"{counter} += {step}")

    def steps(self, item: Value, first: str, stop: str, stride: str, body: Block, finish: Finish | None = None) -> None:
        """A loop that takes several iterations in each step, node by node, and then the last few singly.

        `finish` writes the end of a step, given each result of each iteration, and the counters. In a wide team each
        warp takes one run of elements, so that the loads of a step have constant offsets from one address. A narrow
        team takes them all singly, since a third loop would cost every team registers.
        """
        counter, copies, owner, outer = self.fresh(item.hint), copies_of(body), self.node, self.scalars

        def loop(copies: int, apart: str, step: str) -> None:
            counters = [plus([counter, times(str(copy), apart)]) for copy in range(copies)]
            with self.suite(f"while {counters[-1]} < {stop}:"):
                counters = [counter, *(self.let(self.fresh(item.hint), later) for later in counters[1:])]
                scopes = [ChainMap({item: own}, outer) for own in counters]
                for node in body:
                    for self.scalars in scopes:
                        self.write(node)
                self.node, results = owner, []
                for self.scalars in scopes:
                    results.append([self.named(result) for result in body.results])
                self.scalars = outer
                if finish:
                    finish([*zip(*results)], counters)
                self.line(f"{counter} += {times(str(copies), step)}")

        self.line(f"{counter} = cast({first}, int64)")
        if copies > 1 and stride == "lanes" and self.sharing.across != COLUMNS:
            with self.suite("if lanes >= WIDE:"):
                self.line(f"{counter} += {times(str(copies - 1), '(lane & -WIDE)')}")
                loop(copies, "WIDE", stride)
            stride = self.let(self.fresh("apart"), "minimum(lanes, WIDE)")
        elif copies > 1:
            loop(copies, stride, stride)
        loop(1, stride, stride)

    def reduction(self, node: Node, team: Team | None) -> None:
        """With no team, one thread does it all."""
        (body,), op, sizes = node.blocks, node.attrs["op"], [self.named(size) for size in node.inputs]
        dtypes = [dtype_of(result) for result in body.results]
        totals = [self.start_total(op, dtype, output.hint) for dtype, output in zip(dtypes, node.outputs)]

        def take_in(results: Sequence[Sequence[str]], counters: Sequence[str]) -> None:
            for dtype, total, items in zip(dtypes, totals, results):
                if op.startswith("arg"):
                    for item in zip(items, counters):
                        self.combine(op, dtype, total, item)
                    continue
                part = self.let(self.fresh("part"), _pairwise(op, dtype, items))
                self.add_exactly(total[0], total[1], part) if total[1:] else self.combine(op, dtype, total, [part])

        with ExitStack() as loops:
            for index, size in zip(body.params[:-1], sizes):
                self.scalars[index] = self.fresh(index.hint)
                loops.enter_context(self.counting(self.scalars[index], "0", size, "1"))
            first, stride = ("lane", team.lanes) if team else ("0", "1")
            self.steps(body.params[-1], first, sizes[-1], stride, body, take_in)
        for dtype, total, output in zip(dtypes, totals, node.outputs):
            if team:
                self.combine_lanes(op, dtype, total, team.near, team.far)
            if op == "add" and dtype.kind == "f":  # the error is NaN once the total is infinite
                self.line("{0} = select({1} == {1}, {0} + {1}, {0})".format(*total))
            self.scalars[output] = total[1 if op.startswith("arg") else 0]

    def start_total(self, op: str, dtype: np.dtype[Any], hint: str) -> Total:
        parts = {self.fresh(hint or "total"): (nothing := literal(identity(op.removeprefix("arg"), dtype)))}
        if op.startswith("arg"):
            parts[self.fresh("position")] = str(FOREVER)
        elif op == "add" and dtype.kind == "f":
            parts[self.fresh("error")] = nothing
        self.assign_all([*parts], [*parts.values()])
        return [*parts]

    def add_exactly(self, total: str, error: str, part: str) -> None:
        """Knuth's two-sum finds exactly what an add loses."""
        rounded = self.let(self.fresh("rounded"), f"{total} + {part}")
        kept = self.let(self.fresh("kept"), f"{rounded} - {total}")
        self.line(f"{error} += ({total} - ({rounded} - {kept})) + ({part} - {kept})")
        self.line(f"{total} = {rounded}")

    def combine(self, op: str, dtype: np.dtype[Any], total: Total, other: Total) -> None:
        if op == "add" and dtype.kind == "f":  # the errors first, so that two lanes that trade get the same bits
            self.line(f"{total[1]} += {other[1]}")
            return self.add_exactly(total[0], total[1], other[0])
        if not op.startswith("arg"):
            return self.line(f"{total[0]} = {_pairwise(op, dtype, [total[0], other[0]])}")

        def beats(x: str, y: str) -> str:
            """A NaN beats everything but an earlier one."""
            is_better = f"({x} {'<' if op == 'argmin' else '>'} {y})"
            return f"({is_better} | (({x} != {x}) & ({y} == {y})))" if dtype.kind == "f" else is_better

        (best, place), (rival, its_place) = total, other
        wins = f"select({its_place} < {place}, invert({beats(best, rival)}), {beats(rival, best)})"
        taken = self.let(self.fresh("taken"), wins)
        return self.assign_all(total, [f"select({taken}, {new}, {old})" for new, old in zip(other, total)])

    def combine_lanes(self, op: str, dtype: np.dtype[Any], total: Total, near: str, far: str) -> None:
        own_types = [scalar_name(dtype), "int64" if op.startswith("arg") else scalar_name(dtype)][: len(total)]
        sent_types = [name if name.startswith("float") else "int64" for name in own_types]
        sent = [
            part if own == wide else f"cast({part}, {wide})" for part, own, wide in zip(total, own_types, sent_types)
        ]

        def receive(words: Sequence[str]) -> list[str]:
            casts = (
                word if own == wide else f"cast({word}, {own})" for word, own, wide in zip(words, own_types, sent_types)
            )
            return [self.let(self.fresh("other"), text) for text in casts]

        gap, peer = self.fresh("gap"), self.fresh("peer")
        with self.counting(gap, near, f"minimum({far}, WARP)", gap):
            self.combine(op, dtype, total, receive([f"cuda.shfl_xor_sync({WHOLE_WARP}, {x}, {gap})" for x in sent]))
        boards = [self.boards[wide, part] for part, wide in enumerate(sent_types)]
        with self.suite(f"if {gap} < {far}:"):
            if not self.boards_in_use.isdisjoint(boards):
                self.line("cuda.syncthreads()")
            self.boards_in_use = set(boards)  # all lanes will have read the others before the barrier below
            for board, part in zip(boards, sent):
                self.line(f"{board}[thread] = {part}")
            self.line("cuda.syncthreads()")
            first = self.let(self.fresh("first"), f"thread & ~({far} - {near})")
            self.assign_all(total, receive([f"{board}[{first}]" for board in boards]))
            with self.counting(peer, f"{first} + {gap}", f"{first} + {far}", gap):
                self.combine(op, dtype, total, receive([f"{board}[{peer}]" for board in boards]))


def _pairwise(op: str, dtype: np.dtype[Any], items: Sequence[str]) -> str:
    if len(items) == 1:
        return items[0]
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    spelling = SCALAR_OPS[f"scalar::{op}"].spelling(dtype.kind) or ""
    parts = [_pairwise(op, dtype, half) for half in halves]
    return spelling.format(
        *(part if len(half) == 1 or "(" in spelling else f"({part})" for part, half in zip(parts, halves))
    )
