"""Lets an interrupt end any loop, at no cost to the iterations of an innermost one, which may then be vectorised.

Code counts its work with `tick`, and asks Python for signals when there has been enough. A loop that is sure to end
soon is counted as a whole. Any other innermost loop with a counter runs in slices. The rest count each iteration.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.costs import own_cost
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.analysis.linear import Forms
from nbcompiler.backends.loops import LoopWriter
from nbcompiler.ir.control import FOREVER, Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.passes.arrays.lower_reductions import BLOCK

STRIP_LENGTH = 1 << 16


def _is_light(loop: Loop) -> bool:
    """Whether each iteration is soon over."""
    heavy = "prim::Loop", "prim::FusionGroup", "array::matmul", "array::lapack", "array::sort"
    return not any(node.kind in heavy for node in loop.body.walk())


def _walks_with(loop: Loop, variable: Value) -> bool:
    """Whether each iteration indexes an array by a variable. If that only rises or falls, it soon reaches an end."""
    indices = (index for node in loop.body if node.kind in ACCESSES for index in indices_of(node))
    return any(Forms()((before_wrapping(index) or [index])[0]).factor_of(variable) for index in indices)


def is_brief(loop: Loop) -> bool:
    """Whether a loop's counter walks along an array, so that it ends soon enough without polling."""
    return loop.is_generated or (_is_light(loop) and _walks_with(loop, loop.item))


def _is_counted_whole(loop: Loop) -> bool:
    """Whether a loop ticks once before it starts. That tick counts the iteration of the loop around it too."""
    outer = enclosing_loops(loop.node)
    is_repeated = bool(outer) and (not outer[0].is_generated or len(outer) == 2)
    return is_repeated and is_brief(loop) and loop.stop.constant != FOREVER


def _cost(loop: Loop) -> int:
    return 1 + sum(map(own_cost, loop.body.walk()))


def _walker(loop: Loop) -> Value | None:
    """A variable of a `while` loop that walks along an array in equal steps."""
    for carried in loop.carried if _is_light(loop) else ():
        step = carried.next.node
        if step.kind == "index::add" and step.inputs[0] is carried.param and step.inputs[1].constant:
            if _walks_with(loop, carried.param):
                return carried.param
    return None


class PollingWriter(LoopWriter):
    def tick(self, node: Node, work: str) -> None:
        raise NotImplementedError

    @contextmanager
    def repeating(self, loop: Loop, flags: list[str], counter: str | None, stop: str = "") -> Iterator[None]:
        node, outer = loop.node, enclosing_loops(loop.node)
        cost, iterations = _cost(loop), super().repeating(loop, flags, counter)
        if is_brief(loop):
            if _is_counted_whole(loop):
                count = f"minimum(maximum({self.operand(loop.stop)} - {self.operand(loop.start)}, 0), {2**30})"
                self.tick(node, f"{count} * {cost * (BLOCK if has_loop(loop.body) else 1)} + {_cost(outer[0])}")
            with iterations:
                yield
        elif walker := _walker(loop):
            first = self.let(self.fresh("first"), self.text(node.inputs[1 + loop.body.params.index(walker)]))
            with iterations:
                yield
            self.tick(node, f"absolute({self.text(walker)} - {first}) * {cost}")
        elif counter and _is_light(loop) and loop.stop.constant != FOREVER:
            with iterations:
                left = f"wrapping_sub({self.text(loop.stop)}, {counter})"
                is_last = f"within({left}, {STRIP_LENGTH})"
                count = self.let(self.fresh("count"), f"select({is_last}, {left}, {STRIP_LENGTH})")
                self.tick(node, f"{count} * {cost}")
                with super().repeating(loop, flags, counter, self.let(self.fresh("stop"), f"{counter} + {count}")):
                    yield
        else:
            with iterations:
                if not any(inner.kind == "prim::Loop" and _is_counted_whole(Loop(inner)) for inner in loop.body):
                    self.tick(node, str(cost))
                yield
