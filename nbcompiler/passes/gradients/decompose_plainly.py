"""Rewrite a gradient's region as machine scalars and array primitives, with nothing for Python to take over from.

This is `decompose`, except that Python cannot finish a gradient. A failed guard only says on which line it failed, so
checkpoints hold nothing, and keep no array from being fused. Variables outside the function are not set. Some of
NumPy's and SciPy's own routines give way to formulas, which have derivatives.

    %c = prim::Checkpoint[resume=8](%x, %y)    ->    %c = prim::Checkpoint[resume=0]()
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import split_arguments
from nbcompiler.ir.types import Array, Ref, Type
from nbcompiler.library.formulas import traced
from nbcompiler.library.prelude.primitives import sort_by_keys
from nbcompiler.library.tracing.queries import is_array
from nbcompiler.library.tracing.rules import kind_of
from nbcompiler.library.tracing.tracer import Traced, Unsupported
from nbcompiler.passes.gradients.activity import is_float
from nbcompiler.passes.gradients.refusals import bare_checkpoint, no_gradient
from nbcompiler.passes.gradients.stand_ins import STAND_INS, needs_stand_in
from nbcompiler.passes.gradients.writes import HEAP_ACCESSES, held_by
from nbcompiler.passes.regions.decompose import Decomposer, decompose_with


def decompose_plainly(graph: Graph) -> None:
    decompose_with(_PlainDecomposer, graph)


class _PlainDecomposer(Decomposer):
    is_for_gradient = True

    def __init__(self, generic: Graph, device: str) -> None:
        self.places: dict[int, int] = {}
        self.is_sorting = False
        self.exits: dict[tuple[Node, object], Value] = {}
        super().__init__(generic, device)
        for node in self.graph.walk():
            if node.kind == "prim::Publish":
                node.destroy()
            elif node.kind == "prim::IsCurrent":
                node.replace_with([self.flag(True)])

    def checkpoint(self, mark: Any) -> Value:
        if (key := (mark.after, self.source)) not in self.exits:
            cursor = Cursor(mark.after.next)
            cursor.source = self.source
            self.exits[key] = bare_checkpoint(cursor)
        return self.exits[key]

    def collect_garbage(self) -> None:
        """The backward pass needs what the forward pass has done with."""

    def describe_field(self, ref: Ref, name: str) -> dict[str, Any]:
        if not ref.sites:
            return {}
        number = self.places.setdefault(min(ref.sites), len(self.places))
        given = {"given": True} if self.may_be_copied_in(ref) else {}
        return super().describe_field(ref, name) | {"place": f"{ref.cls.__name__}{number}.{name}"} | given

    def insert(self, kind: str, inputs: Iterable[Value] = (), types: Iterable[Type] = (), **attrs: Any) -> Node:
        """A float with no field is in a tuple whose length varies, or else in the rows that a sort compares."""
        node = super().insert(kind, inputs, types, **attrs)
        if kind in HEAP_ACCESSES and not attrs and is_float(held_by(node)) and not self.is_sorting:
            is_given = any(ref.cls is tuple for ref in self.given)
            node.attrs = {"place": "tuple.item"} | ({"given": True} if is_given else {})
        return node

    def trace(self, node: Node, operands: list[Traced]) -> list[Traced]:
        self.is_sorting = node.kind == kind_of(sort_by_keys)
        if not needs_stand_in(node):
            results, self.is_sorting = super().trace(node, operands), False
            return results
        args, kwargs = split_arguments(operands, node.attrs.get("keywords", ()))
        try:
            return [self._laid_out(traced(STAND_INS[node.kind])(self, *args, **kwargs), node.output.type)]
        except Unsupported as refusal:
            raise no_gradient(f"this form of {node.kind} is not covered ({refusal})", node.source) from None

    def _laid_out(self, result: Traced, type_: Any) -> Traced:
        """As the routine itself would have laid it out."""
        if type(result) is tuple:
            return tuple(map(self._laid_out, result, type_.fields))
        if not is_array(result) or not isinstance(type_, Array):
            return result
        return self.map(self.shape(result), lambda at: self.cast(self.load(result, at), type_.dtype), type_.order)
