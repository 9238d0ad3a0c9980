"""Remove the checks that cannot fail.

Range analysis decides tests from loop bounds, sizes and the guards already passed. With the tests go their guards, the
wrap-around of negative indices and the clamps of slices. Sizes that a guard has found equal become one value, which is
what later lets loops be merged.

    for i in range(len(x)):
        j = i + n if i < 0 else i      ->      for i in range(len(x)):
        guard(0 <= j < n)                          load(x, i)
        load(x, j)
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

from nbcompiler.analysis.aliases import VIEWS
from nbcompiler.analysis.ranges import Ranges
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import B8, I64
from nbcompiler.ops.builder import Builder, is_pure
from nbcompiler.passes.fold import fold_node

Known = ChainMap[Hashable, Value]
"""The value to use in place of a value, a linear form or an op."""


def remove_checks(graph: Graph) -> None:
    _Prover(graph).block(graph.block, ChainMap())


class _Prover:
    def __init__(self, graph: Graph) -> None:
        self.b, self.ranges = Builder(graph.block.end), Ranges()

    def block(self, block: Block, known: Known) -> None:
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
        """A variable that each turn raises by a small constant stays at or above its first value."""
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
