"""Work out the type and shape of every value, from the inputs on.

The arms of an `If` are joined, and a loop is run until the types of its variables stop changing. An arm that the types
rule out is skipped, and its values get the type `Never`.

These types are predictions of the usual case: `2 ** k` is taken to be an int. The graph's meaning never rests on them.
Native code that does rest on them has guards.

    %y : Any = py::mul(%x, %two)    ->    %y : f32[n, m] = py::mul(%x, %two)
"""

from __future__ import annotations

from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import ANY, NEVER, Literal, Scalar, join, join_all
from nbcompiler.ops.typeof import type_of
from nbcompiler.passes.call import Call
from nbcompiler.passes.predict import predict, type_at_use


def infer_types(graph: Graph, call: Call) -> None:
    inference = _Inference(graph, call)
    while True:
        _forget(graph.block)
        inference.block(graph.block)
        if not inference.pin_arguments():
            return


def live_arms(branch: Node) -> list[Block]:
    """The arms of an `If` that its condition's type allows."""
    test = type_at_use(branch.inputs[0])
    return [branch.blocks[0 if test.value else 1]] if isinstance(test, Literal) else branch.blocks * (test != NEVER)


def is_pinned_read(peek: Node, writes: list[Node]) -> bool:
    """Whether one of the graph's own writes to a variable may come before this read of it."""
    loops = enclosing_loops(peek)
    return any(
        write.attrs["variable"].key == peek.attrs["variable"].key
        and (write.is_before(peek) or (bool(loops) and write.is_inside(loops[-1].node)))
        for write in writes
    )


def _forget(block: Block) -> None:
    for node in block.walk():
        for value in [] if node.kind == "prim::Constant" else node.outputs:
            value.type = NEVER
        for param in (param for inner in node.blocks for param in inner.params):
            param.type = NEVER


class _Inference:
    def __init__(self, graph: Graph, call: Call) -> None:
        self.arguments = dict(zip(graph.inputs, call.arguments))
        self.writes = graph.find("py::publish")
        self.pinned: set[Value] = set()
        self.wanted: set[Value] = set()

    def pin_arguments(self) -> bool:
        """Make constants of the arguments and globals that an op needs as constants, as `axis` is needed."""
        fresh = self.wanted - self.pinned
        for value in fresh & self.arguments.keys():
            value.type = Literal(self.arguments[value])
        self.pinned |= fresh
        return bool(fresh)

    def block(self, block: Block) -> None:
        for node in block:
            match node.kind:
                case "prim::Constant" | "prim::Uninitialized" | "prim::Raise" | "py::publish":
                    pass
                case "prim::If":
                    self.branch(node)
                case "prim::Loop":
                    self.loop(Loop(node))
                case "py::peek":
                    value = node.attrs["variable"].get()
                    seen = Literal(value) if node.output in self.pinned else type_of(value)
                    node.output.type = ANY if is_pinned_read(node, self.writes) else seen
                case _:
                    prediction = predict(node)
                    for output, type_ in zip(node.outputs, prediction.types):
                        output.type = type_
                    if prediction.wants_constant is not None:
                        self.want(node.inputs[prediction.wants_constant])

    def want(self, value: Value) -> None:
        value = value.node.inputs[0] if value.node.kind == "py::bound" else value
        is_count = isinstance(value.type, Scalar) and value.type.cls in (int, bool)
        if is_count and (value in self.arguments or value.node.kind == "py::peek"):
            self.wanted.add(value)

    def branch(self, node: Node) -> None:
        arms = live_arms(node)
        for arm in node.blocks:
            self.block(arm) if arm in arms else _forget(arm)
        for slot, output in enumerate(node.outputs):
            output.type = join_all([type_at_use(arm.results[slot]) for arm in arms])

    def loop(self, loop: Loop) -> None:
        """Types only grow, also from one visit to the next, so nested loops do not multiply the work."""
        (loop.item.type,) = predict(loop.node).types
        for carried in loop.carried:
            carried.param.type = join(carried.param.type, type_at_use(carried.initial))
        changed = True
        while changed:
            self.block(loop.body)
            joined = [join(carried.param.type, type_at_use(carried.next)) for carried in loop.carried]
            changed = joined != [carried.param.type for carried in loop.carried]
            for carried, type_ in zip(loop.carried, joined):
                carried.param.type = carried.final.type = type_
