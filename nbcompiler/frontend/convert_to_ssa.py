"""Replace variables with values, so that each name is defined exactly once.

A variable that an arm assigns becomes an output of the `If`. One that a loop assigns is carried by the loop, and handed
to each `break` and `continue`. Where a path may leave a variable unbound, `py::bound` checks it.

    prim::If(%c)                           %y.2 = prim::If(%c)
      block0(): prim::Store[y](%a)   ->      block0(): -> (%a)
      block1(): prim::Store[y](%b)           block1(): -> (%b)
    %y = prim::Load[y]()
"""

from collections import ChainMap

from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor

Scope = ChainMap[str, Value]


def convert_to_ssa(graph: Graph) -> None:
    if any(node.kind in ("prim::Load", "prim::Store") for node in graph.walk()):  # a given graph may be in SSA already
        _Converter(graph).block(graph.block, ChainMap(), [])


class _Converter:
    def __init__(self, graph: Graph) -> None:
        self.unbound = graph.constant(UNBOUND)
        self.maybe_unbound = {self.unbound}

    def block(self, block: Block, scope: Scope, carried: list[str]) -> bool:
        """Convert a block, given the variables that the innermost loop carries. Gives whether its end is reached."""
        reaches_end = True
        for node in block:
            match node.kind:
                case "prim::Store":
                    scope[node.attrs["name"]] = node.inputs[0]
                    self.maybe_unbound.update(node.inputs if node.attrs.get("unsure") else [])
                    node.destroy()
                case "prim::Load":
                    self.load(node, scope.get(node.attrs["name"], self.unbound))
                case "py::bound" if not self.may_be_unbound(node.inputs[0]):
                    node.replace_with(node.inputs)
                case "prim::If" | "prim::Try":
                    reaches_end &= self.branch(node, scope, carried)
                case "prim::Loop":
                    self.loop(node, scope)
                case "prim::BreakStmt" | "prim::ContinueStmt":
                    node.set_inputs(scope[name] for name in carried)
                    reaches_end = False
                case "prim::ReturnStmt" | "prim::Raise":
                    reaches_end = False
        return reaches_end

    def may_be_unbound(self, value: Value) -> bool:
        return value in self.maybe_unbound or value.node.kind in ("py::peek", "py::read_cell")

    def load(self, node: Node, value: Value) -> None:
        if value in self.maybe_unbound and not node.attrs.get("unsure"):
            name = node.attrs["name"].partition("$")[0]
            check = Cursor(node).insert("py::bound", [value], (), name=name, local=True)
            value = check.add_output(hint=name)
        node.replace_with([value])

    def branch(self, node: Node, scope: Scope, carried: list[str]) -> bool:
        inner = [scope.new_child() for _ in node.blocks]
        reached = [self.block(arm, arm_scope, carried) for arm, arm_scope in zip(node.blocks, inner)]
        for name in sorted({name for arm_scope in inner for name in arm_scope.maps[0]}):
            for arm, arm_scope, is_reached in zip(node.blocks, inner, reached):
                arm.end.add_input(arm_scope.get(name, self.unbound) if is_reached else Cursor(arm.end).uninitialized())
            output = node.add_output(hint=name)
            if any(arm.results[-1] in self.maybe_unbound for arm in node.blocks):
                self.maybe_unbound.add(output)
            scope[name] = output
        return any(reached)

    def loop(self, node: Node, scope: Scope) -> None:
        (body,) = node.blocks
        stores = [store.attrs for store in body.walk() if store.kind == "prim::Store"]
        names = sorted({store["name"] for store in stores})
        unsure = {store["name"] for store in stores if store.get("unsure")}
        inner = scope.new_child()
        for name in names:
            node.add_input(scope.get(name, self.unbound))
            inner[name], scope[name] = body.head.add_output(hint=name), node.add_output(hint=name)
            if name in unsure or node.inputs[-1] in self.maybe_unbound:
                self.maybe_unbound |= {inner[name], scope[name]}
        self.block(body, inner, names)
        for name in names:
            body.end.add_input(inner[name])
