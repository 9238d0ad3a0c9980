"""The adjoints of all active values, as far as the backward pass has added them up."""

from __future__ import annotations

from collections.abc import Iterable

from nbcompiler.analysis.aliases import base_of
from nbcompiler.ir.graph import Node, Value
from nbcompiler.library.tracing.tracer import Tracer
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.passes.gradients.activity import Activity
from nbcompiler.passes.gradients.adjoints import Adjoint, Term
from nbcompiler.passes.gradients.arrays import copied, is_array, own_type, same_view, zeros_like
from nbcompiler.passes.gradients.primals import Primals


class Ledger:
    def __init__(self, b: Tracer, primal: Primals, activity: Activity) -> None:
        self.b, self.primal, self.activity = b, primal, activity
        self.writes, self.sizes = primal.writes, primal.sizes
        self.scalars: dict[Value, Value] = {}
        self.arrays: dict[Value, Adjoint] = {}

    def add(self, scalar: Value, term: Value) -> None:
        if scalar in self.activity:
            total = self.b.op("add", self.scalars[scalar], term) if scalar in self.scalars else term
            total.suggest_name(scalar.hint and f"d_{scalar.hint}")
            self.scalars[scalar] = total

    def add_term(self, array: Value, term: Term) -> None:
        """To a name, or to a reshaping of one. That has terms of its own only if nothing writes to it."""
        name = base_of(array)
        is_local = array.node.block is name.node.block is self.primal.block
        if name in self.writes.shared or (array is not name and (self.writes.to[name] or not is_local)):
            self.add_to(self.memory(array), array, [term])
        else:
            self.of(array).terms.append(term)

    def add_to(self, memory: Value, array: Value, terms: list[Term]) -> None:
        """Add some terms at once to memory that is shaped as an array of the forward pass is."""
        adjoint = Adjoint(self.b, own_type(array), self.primal.shape(array))
        adjoint.array, adjoint.terms = memory, terms
        adjoint.flush()

    def of(self, array: Value) -> Adjoint:
        if array not in self.arrays:
            self.arrays[array] = Adjoint(self.b, own_type(array), self.primal.shape(array), array.hint)
            if array in self.primal.shadows:
                self.arrays[array].array = self.primal(self.primal.shadows[array])
        return self.arrays[array]

    def memory(self, array: Value) -> Value:
        """The adjoint of a name or of any view, where it can be read and written."""
        return same_view(self.b, array, self.of(base_of(array)).in_memory(), self.primal)

    def is_zero(self, value: Value) -> bool:
        has_terms = value in self.arrays and not self.arrays[value].is_zero
        return not (has_terms or value in self.scalars or value in self.primal.shadows)

    def take(self, value: Value) -> Value:
        """The finished adjoint of a value, once the backward pass has come to where that is defined."""
        if is_array(value):
            total = self.of(value).in_memory()
            del self.arrays[value]
            return total
        return self.scalars.pop(value, None) or self.b.constant(0, dtype_of(value))

    def take_overwritten(self, target: Value, write: Node) -> Value:
        """The adjoint of what a write puts in an array. What was there before has no bearing on the result."""
        b, name = self.b, base_of(target)
        is_local = name.node.block is write.block and name not in self.writes.shared
        is_first = is_local and name.node.kind == "array::empty" and self.writes.to[name][0] is write
        if target is name and is_local:
            return self.take(name)
        sizes, memory = self.primal.shape(target), self.memory(target)
        adjoint = copied(b, memory, sizes)
        if not is_first:
            b.insert("array::assign", [memory, zeros_like(b, target, sizes)])
        return adjoint

    def settle(self, names: Iterable[Value]) -> None:
        """Put some adjoints in memory, as they must be on the way into a loop or a branch, and on the way out."""
        for name in names:
            self.of(name).in_memory()
