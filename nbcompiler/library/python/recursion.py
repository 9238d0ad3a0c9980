"""*Bare* recursion, which only does arithmetic on Python's numbers, as a native function that calls itself.

Such a function has no effects. So if a check fails at any depth, nothing needs to be resumed: Python starts it again.
Its calls to itself are inlined to a small depth, and a call that would only return a base case is not made at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import B8, F64, I64, Scalar
from nbcompiler.library.declare import decomposition
from nbcompiler.library.tracing.apply import trace
from nbcompiler.library.tracing.queries import machine_value, python_class
from nbcompiler.library.tracing.tracer import UNDEFINED, Number, Traced, Tracer, Unsupported

DEEPEST = 2000
"""Deeper recursion is left to the loop with a stack of its own, since a thread's stack may be small."""
MOST_INLINED_NODES = 400
STRUCTURE = ("prim::Constant", "prim::Uninitialized", "prim::If", "prim::Require", "prim::Recur")


@decomposition("py::recursion", choices="keep", example=None)
def recursion(b: Tracer, limit: Traced, *arguments: Traced) -> Traced:
    """None, as in Python, unless the arguments are numbers and the function keeps to one type for each."""
    body = b.node.attrs["body"]
    if b.device != "cpu" or not all(map(python_class, arguments)):
        return None
    given = [machine_value(b, argument) for argument in arguments]
    for result in (I64, F64, B8):
        with suppress(Unsupported):
            function = _Function(body, given, result).graph
            depth = b.op("min", machine_value(b, limit), DEEPEST)
            held, value = b.insert("prim::Recursion", [depth, *given], [B8, result], subgraph=function).outputs
            b.guard(held)
            return Number(value)
    return None


class _Function(Tracer):
    """Traces a body on the assumption that its calls to itself give numbers of one type."""

    def __init__(self, body: Graph, given: Sequence[Value], result: Scalar) -> None:
        super().__init__(Graph(Level.LOOPS).block.end)
        self.body, self.result, head = body, result, self.graph.block.head
        self.depth = head.add_output(I64, "depth")
        self.params = [head.add_output(value.type, param.hint) for value, param in zip(given, body.inputs)]
        size, calls = sum(1 for _ in body.walk()), len(body.find("py::recur"))
        self.levels = 2 if size * (1 + calls + calls**2) <= MOST_INLINED_NODES else 1
        """The last of the levels that are inlined has only the base cases."""
        self.guard(self.op("lt", self.levels + 1, self.depth))
        self.graph.block.end.add_input(self.call(self.params, 0))
        if not all(
            node.kind in STRUCTURE or node.kind.startswith(("scalar::", "index::")) for node in self.graph.walk()
        ):
            raise Unsupported("it does more than arithmetic")

    def leave_unless(self, test: Value) -> None:
        self.insert("prim::Require", [test])

    def call(self, arguments: Sequence[Value], level: int) -> Value:
        if [value.type for value in arguments] != [param.type for param in self.params]:
            raise Unsupported("it calls itself with other types")
        traced: dict[Value, Traced] = dict(zip(self.body.inputs, map(Number, arguments)))
        (result,) = self.block(self.body.block, traced, level, arguments)
        if (value := self.number(result)).type != self.result:
            raise Unsupported("it gives another type")
        return value

    def recur(self, arguments: Sequence[Value], level: int) -> Value:
        if [value.type for value in arguments] != [param.type for param in self.params]:
            raise Unsupported("it calls itself with other types")
        return self.value("prim::Recur", [self.sub(self.depth, level), *arguments], self.result)

    def number(self, x: Traced) -> Value:
        if not python_class(x):
            raise Unsupported("it has values other than numbers")
        return machine_value(self, x)

    def block(self, block: Block, traced: dict[Value, Traced], level: int, own: Sequence[Value] | None) -> list[Traced]:
        """`own` holds the call's arguments, if the block gives the call's result."""
        last = block.results[0].node if len(block.results) == 1 and block.results[0].node.kind == "prim::If" else None
        recurs = any(inner.kind == "py::recur" for node in block if node is not last for inner in node.walk())
        if own is not None and level == self.levels and recurs:
            return [Number(self.recur(own, level))]
        for node in (node for node in block if node.kind != "prim::Constant"):
            self.credit(node)
            operands = _operands(node.inputs, traced)
            if node.kind == "prim::Uninitialized":
                results = [UNDEFINED]
            elif node.kind == "prim::If":
                results = self.conditional(
                    node, traced, level, own if node is last and len(node.outputs) == 1 else None
                )
            elif node.kind == "py::recur":
                make = self.call if level < self.levels else self.recur
                results = [Number(make([*map(self.number, operands)], level + 1))]
            else:
                results = trace(self, node, operands)
            traced.update(zip(node.outputs, results))
        return _operands(block.results, traced)

    def conditional(
        self, node: Node, traced: dict[Value, Traced], level: int, own: Sequence[Value] | None
    ) -> list[Traced]:
        test = self.number(*_operands(node.inputs, traced))
        if test.is_constant:
            return self.block(node.blocks[0 if test.constant else 1], traced, level, own)
        branch, arms = self.branch(test), []
        for arm, native in zip(node.blocks, branch.blocks):
            with self.before(native.end):
                arms.append([x if x is UNDEFINED else self.number(x) for x in self.block(arm, traced, level, own)])
        results: list[Traced] = []
        for options in zip(*arms):
            types = {option.type for option in options if option is not UNDEFINED}
            if len(types) > 1:
                raise Unsupported("a variable has two types")
            for option, native in zip(options, branch.blocks) if types else ():
                with self.before(native.end):
                    native.end.add_input(self.uninitialized(*types) if option is UNDEFINED else option)
            results.append(Number(branch.add_output(*types)) if types else UNDEFINED)
        return results


def _operands(values: Sequence[Value], traced: dict[Value, Traced]) -> list[Traced]:
    return [value.constant if value.is_constant else traced[value] for value in values]
