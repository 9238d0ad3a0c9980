"""Remove the checks that cannot fail.

This is *bounds-check elimination, by range analysis*. Range analysis decides tests from loop bounds, sizes and the
guards already passed. With the tests go their guards, the wrap-around of negative indices and the clamps of slices.
Sizes that a guard has found equal become one value, which is what later lets loops be merged.

    for i in range(len(x)):
        j = i + n if i < 0 else i      ->      for i in range(len(x)):
        guard(0 <= j < n)                          load(x, i)
        load(x, j)
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

from nbcompiler.analysis.aliases import VIEWS
from nbcompiler.analysis.ranges import LEAST, MOST, Ranges
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import B8, I64
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.passes.common.fold_constants import fold_node

FEW_GUARDS = 8
"""Range guards on one integer are merged only if there are more than this many: separate ones are easier to prove."""

Known = ChainMap[Hashable, Value]
"""The value to use in place of a value, a linear form or an op."""


def remove_checks(graph: Graph) -> None:
    _Prover(graph).block(graph.block, ChainMap())


def _limits(test: Node) -> tuple[Value, int, int] | None:
    """The integer that a test holds between two constants, and those."""
    parts = [value.node for value in test.inputs]
    if test.kind == "scalar::and" and all(part.kind == "scalar::le" for part in parts):
        (low, x), (same, high) = (part.inputs for part in parts)
        if x is same and x.type == I64 and low.is_constant and high.is_constant:
            return x, int(low.constant), int(high.constant)
    if test.kind == "scalar::not" and parts[0].kind in ("index::add_overflows", "index::sub_overflows"):
        x, step = parts[0].inputs
        if step.is_constant:
            shift = int(step.constant) * (1 if parts[0].kind == "index::add_overflows" else -1)
            return x, max(LEAST - shift, LEAST), min(MOST - shift, MOST)
    return None


def _merge_limits(block: Block) -> None:
    """Guards that leave to one checkpoint can be one. LLVM takes cubic time over many tests of the same integer."""
    groups: dict[tuple[Value, Value], list[tuple[Node, int, int]]] = {}
    for guard in block:
        if guard.kind == "prim::Guard" and (limits := _limits(guard.inputs[0].node)):
            groups.setdefault((limits[0], guard.inputs[1]), []).append((guard, *limits[1:]))
    for (x, _), group in groups.items():
        if len(group) > FEW_GUARDS:
            (first, *later), lows, highs = zip(*group)
            b = Builder(first)
            first.set_input(0, b.all(b.op("le", max(lows), x), b.op("le", x, min(highs))))
            for guard in later:
                guard.destroy()


def _equate_sizes_early(block: Block) -> None:
    """Check two sizes right after the checkpoint, so that the loops before the guard's place use one of them too."""
    for guard in block:
        if guard.kind == "prim::Guard" and (test := guard.inputs[0].node).kind == "scalar::eq":
            start, operands = guard.inputs[1].node, test.inputs
            are_sizes = all(size.node.kind == "array::size" and size.is_visible_at(start) for size in operands)
            if are_sizes and start.block is block is test.block and start.is_before(test):
                guard.move_after(test.move_after(start))


class _Prover:
    def __init__(self, graph: Graph) -> None:
        self.b, self.ranges = Builder(graph.block.end), Ranges()

    def block(self, block: Block, known: Known) -> None:
        _merge_limits(block)
        _equate_sizes_early(block)
        for node in (*block, block.end):
            for slot, value in enumerate(node.inputs):
                while value in known:
                    node.set_input(slot, value := known[value])
                if value.type == B8 and not value.is_constant and (truth := self.ranges.assumed(value)) is not None:
                    node.set_input(slot, self.b.flag(truth))
            for number, inner in enumerate(node.blocks):
                with self.ranges.scope():
                    if node.kind == "prim::If":
                        self.ranges.assume(node.inputs[0], number == 0)
                    elif node.kind == "prim::Loop":
                        self.assume_counters_rise(Loop(node))
                    self.block(inner, known.new_child())
            if node is not block.end:
                fold_node(self.b, node)
            if node.is_placed and node.kind == "prim::Guard":
                self.learn(node.inputs[0], known)
            elif node.is_placed and node is not block.end and is_pure(node) and node.kind not in VIEWS:
                if (simpler := self.simpler(node, known)) is not node.output:
                    node.replace_with([simpler])

    def assume_counters_rise(self, loop: Loop) -> None:
        """A variable that each iteration raises by a small constant stays at or above its first value."""
        for carried in loop.carried:
            step = carried.next.node
            if step.kind == "index::add" and step.inputs[0] is carried.param and (step.inputs[1].constant or 0) > 0:
                self.ranges.assume_natural(self.ranges.form(carried.param) - self.ranges.form(carried.initial))

    def learn(self, test: Value, known: Known) -> None:
        self.ranges.assume(test)
        if test.node.kind == "scalar::eq" and test.node.inputs[0].type == I64:
            kept, dropped = sorted(test.node.inputs, key=lambda value: (not value.is_constant, value.id))
            if not dropped.is_constant:
                known[dropped] = kept

    def simpler(self, node: Node, known: Known) -> Value:
        ranges, result = self.ranges, node.output
        if result.type == B8 and (truth := ranges.decide(result)) is not None:
            return self.b.flag(truth)
        if result.type == I64 and node.kind in ("scalar::min", "scalar::max"):
            for low, high in (node.inputs, node.inputs[::-1]):
                if ranges.at_most(low, high):
                    return low if node.kind == "scalar::min" else high
        if result.type == I64 and (form := ranges.form(result)).factor_of(result) == 0:
            if not form.terms and abs(form.constant) < 2**63:
                return self.b.index(form.constant)
            if len(form.terms) == 1 and (form.constant, form.terms[0][1]) == (0, 1):
                return form.terms[0][0]
            return known.setdefault(form, result)
        return known.setdefault((node.kind, result.type, *node.inputs, *node.attrs.items()), result)
