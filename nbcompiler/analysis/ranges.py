"""Range analysis: proofs that an integer is not negative, from where it comes from and from the tests passed so far.

To prove `form >= 0`, replace its youngest term with a bound on that term, and repeat until only a number is left.
Bounds mention older values, as `i <= n - 1` does, so the search works its way out through the loops.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.linear import Forms, Linear
from nbcompiler.analysis.signs import is_never_negative
from nbcompiler.ir.control import Loop, flows_into
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.arrays import dtype_of

LEAST, MOST = -(2**63), 2**63 - 1
LONGEST_AXIS = 2**60
SMALL_STEP = 4
STEPS_PER_PROOF = 60

Cases = list[Linear]
"""A bound that is one of these forms, so that a proof must hold for each."""


class Ranges:
    def __init__(self) -> None:
        self.form = Forms()
        self._facts: dict[tuple[Value, bool], list[Linear]] = {}
        self._truths: dict[Value, bool] = {}
        self._trail: list[list[Linear] | Value] = []
        self._counters: dict[Value, bool] = {}
        self._steps = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is assumed inside is forgotten after."""
        mark = len(self._trail)
        yield
        while len(self._trail) > mark:
            entry = self._trail.pop()
            if isinstance(entry, list):
                entry.pop()
            else:
                del self._truths[entry]

    def assume(self, test: Value, truth: bool = True) -> None:
        if test in self._truths:
            return
        self._truths[test] = truth
        self._trail.append(test)
        node = test.node
        if node.kind == "scalar::not":
            self.assume(node.inputs[0], not truth)
        elif node.kind == ("scalar::and" if truth else "scalar::or"):
            for part in node.inputs:
                self.assume(part, truth)
        elif node.kind == "prim::If":  # Python's `and` and `or`: an arm that gives the opposite was not taken
            for is_first, (taken, other) in ((True, flows_into(test)), (False, flows_into(test)[::-1])):
                if other.is_constant and bool(other.constant) != truth and not taken.is_constant:
                    self.assume(node.inputs[0], is_first)
                    self.assume(taken, truth)
        elif not node.kind.endswith("_overflows"):
            if truth and node.kind == "index::within" and (parts := before_wrapping(node.inputs[0])):
                index, size = map(self.form, parts)
                if parts[1] is node.inputs[1]:
                    self.assume_natural(index + size)
                    self.assume_natural(size - index - 1)
            for form in self._meaning(node, truth) or []:
                self.assume_natural(form)

    def assume_natural(self, form: Linear) -> None:
        if form.terms and abs((youngest := form.terms[-1])[1]) == 1:
            facts = self._facts.setdefault((youngest[0], youngest[1] > 0), [])
            facts.append(form.older_part() * -youngest[1])
            self._trail.append(facts)

    def assumed(self, test: Value) -> bool | None:
        return self._truths.get(test)

    def decide(self, test: Value) -> bool | None:
        """The value of a test, if it can be proved."""
        for truth in (True, False):
            if (forms := self._meaning(test.node, truth)) and all(map(self.is_natural, forms)):
                return truth
        if test.node.kind == "scalar::lt" and test.node.inputs[1].constant == 0:
            return False if is_never_negative(test.node.inputs[0]) else None
        if test.node.kind in ("scalar::eq", "scalar::ne") and test.node.inputs[0].type == I64:
            return test.node.kind == "scalar::ne" if self.differ(*test.node.inputs) else None
        return None

    def at_most(self, low: Value, high: Value, margin: int = 0) -> bool:
        return self.is_natural(self.form(high) - self.form(low) - margin)

    def differ(self, left: Value, right: Value) -> bool:
        return self.at_most(left, right, 1) or self.at_most(right, left, 1)

    def is_natural(self, form: Linear) -> bool:
        self._steps = STEPS_PER_PROOF
        return self._prove(form)

    def _meaning(self, test: Node, truth: bool) -> list[Linear] | None:
        """Forms that are all non-negative exactly when the test has this truth."""
        if len(test.inputs) != 2 or test.inputs[0].type != I64:
            return None
        left, right = map(self.form, test.inputs)
        match test.kind, truth:
            case "scalar::lt", _:
                return [right - left - 1 if truth else left - right]
            case "scalar::le", _:
                return [right - left if truth else left - right - 1]
            case ("scalar::eq", True) | ("scalar::ne", False):
                return [right - left, left - right]
            case "index::within", True:
                return [left, right - left - 1]
            case "index::add_overflows", False:
                return _fits(left + right)
            case "index::sub_overflows", False:
                return _fits(left - right)
            case "index::mul_overflows", False if not (left.terms and right.terms):
                return _fits(left * right.constant if left.terms else right * left.constant)
        return None

    def _prove(self, form: Linear) -> bool:
        if not form.terms:
            return form.constant >= 0
        self._steps -= 1
        (atom, factor), rest = form.terms[-1], form.older_part()
        for cases in self._bounds(atom, factor > 0) if self._steps > 0 else ():
            if all(self._prove(rest + case * factor) for case in cases):
                return True
        return False

    def _bounds(self, atom: Value, below: bool) -> Iterator[Cases]:
        yield from ([fact] for fact in self._facts.get((atom, below), [])[:-5:-1])
        node, zero = atom.node, Linear(0)
        owner = node.block.owner if node.kind == "prim::Param" else None
        operands = [self.form(value) for value in node.inputs if value.type == I64]
        last = operands[-1] if operands else zero
        match (owner or node).kind:
            case "prim::Loop" if owner and atom is Loop(owner).item:
                yield [self.form(Loop(owner).start) if below else self.form(Loop(owner).stop) - 1]
            case "array::map" | "array::reduce" if owner:
                yield [zero if below else self.form(owner.inputs[node.outputs.index(atom)]) - 1]
            case "array::size":
                yield [zero if below else Linear(LONGEST_AXIS)]
            case "scalar::min" | "scalar::max" if below == (node.kind == "scalar::max"):
                yield from ([operand] for operand in operands)
            case "scalar::min" | "scalar::max" | "scalar::select":
                yield operands
            case "scalar::mod" | "index::wrap" if self._prove(last - 1):
                yield [zero if below else last - 1]
            case "scalar::and" if not last.terms and last.constant >= 0:
                yield [zero if below else last]
            case "scalar::floordiv" | "scalar::shr" if self._prove(last) and self._prove(operands[0]):
                yield [zero if below else operands[0]]
            case "index::mul" if below and all(map(self._prove, operands)):
                yield [zero]
            case "scalar::cast" if (source := dtype_of(node.inputs[0])).kind != "f" and source.itemsize < 8:
                limits = (0, 1) if source.kind == "b" else (np.iinfo(source).min, np.iinfo(source).max)
                yield [Linear(limits[not below])]
        if node.kind in ("prim::Param", "prim::If", "prim::Loop") and self._is_counter(atom):
            yield [Linear(-LONGEST_AXIS if below else LONGEST_AXIS)]
        yield [Linear(LEAST if below else MOST)]

    def _is_counter(self, value: Value) -> bool:
        """Whether a variable starts small and moves in small steps. It would take years to come near overflowing."""
        if value not in self._counters:
            seen, pending = {value}, [value]
            while pending and self._counters.get(last := pending[-1], True):
                if (sources := [] if last in self._counters else _counted_from(last)) is None:
                    break
                pending = [*pending[:-1], *(source for source in sources if source not in seen)]
                seen.update(sources)
            self._counters[value] = not pending
        return self._counters[value]


def _counted_from(value: Value) -> list[Value] | None:
    node = value.node
    if value.is_constant:
        return [] if abs(int(value.constant)) <= 2**32 else None
    if node.kind == "index::add" and node.inputs[1].is_constant and abs(int(node.inputs[1].constant)) <= SMALL_STEP:
        return node.inputs[:1]
    owner = node.parent if node.kind == "prim::Param" else node
    is_carried = owner is not None and owner.kind == "prim::Loop" and value is not Loop(owner).item
    return list(flows_into(value)) if is_carried or node.kind == "prim::If" else None


def _fits(form: Linear) -> list[Linear]:
    return [form - LEAST, Linear(MOST) - form]
