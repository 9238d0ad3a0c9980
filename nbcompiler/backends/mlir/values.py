"""What each value of a native graph is called in the module, and the table of how each op is written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.backends.mlir.memory import Memory, MemoryWriter
from nbcompiler.backends.mlir.scalars import Number
from nbcompiler.backends.mlir.writer import refusal
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.source import SourceRange
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.scalars import SCALAR_OPS

Held = Number | Memory
Rule = Callable[["GraphWriter", Node], Held | Sequence[Held] | None]
"""Writes a node, and gives its outputs."""

RULES: dict[str, Rule] = {}


def writes(*kinds: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


class GraphWriter(MemoryWriter):
    def __init__(self, header: SourceRange) -> None:
        super().__init__(header)
        self.held: dict[Value, Held] = {}
        self.aliases = Aliases()

    def operand(self, value: Value) -> Held:
        return self.number(value.constant, dtype_of(value)) if value.is_constant else self.held[value]

    def scalar(self, value: Value) -> Number:
        held = self.operand(value)
        assert isinstance(held, Number), f"{value} is {value.type}"
        return held

    def scalars(self, values: Iterable[Value]) -> list[Number]:
        return [self.scalar(value) for value in values]

    def array(self, value: Value) -> Memory:
        held = self.operand(value)
        assert isinstance(held, Memory), f"{value} is {value.type}"
        return held

    def write(self, nodes: Iterable[Node]) -> None:
        owner = self.node
        for node in nodes:
            self.node = node
            if node.kind in SCALAR_OPS:
                name = node.kind.partition("::")[2]
                self.held[node.output] = self.apply(name, *self.scalars(node.inputs), hint=node.output.hint)
            elif node.kind in RULES:
                outputs = RULES[node.kind](self, node) or []
                self.held.update(zip(node.outputs, outputs if isinstance(outputs, Sequence) else [outputs]))
            else:
                raise refusal(f"{node.kind} has no form in the standard dialects", self.source)
        self.node = owner
