"""Drop what a function does only to be heard: its calls of `print`, and its settings of `np.errstate`.

A gradient prints nothing and gives no floating-point warnings, so neither need keep it from being compiled.

    %text = py::format(%loss, ".3f")
    py::call(<print>, %text)            ->
"""

from __future__ import annotations

import numpy as np

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import splice
from nbcompiler.passes.types.type_rules import FORMATTING


def silence(graph: Graph) -> bool:
    prints = [node for node in graph.find("py::call") if node.inputs[0].constant is print]
    prints = [node for node in prints if "file" not in node.attrs.get("keywords", ())]
    for node in prints:
        _drop(node)
    settings = [node for node in graph.find("py::call") if _only_quietens(node)]
    for node in settings:
        enter = next(user for user in node.output.users if user.kind == "prim::Enter")
        block = next(later for later in enter.block if later.kind == "prim::Try" and enter.is_before(later))
        block.replace_with(splice(block.blocks[0], block))
        for user in node.output.users:
            _drop(user)
        node.destroy()
    return bool(prints or settings)


def _only_quietens(call: Node) -> bool:
    users = {user.kind for user in call.output.users}
    is_quiet = all(mode.constant in ("ignore", "warn") for mode in call.inputs[1:])
    return call.inputs[0].constant is np.errstate and users == {"prim::Enter", "prim::Exit"} and is_quiet


def _is_text(value: Value) -> bool:
    node = value.node
    is_on_text = bool(node.inputs) and type(node.inputs[0].constant) is str
    return node.kind in FORMATTING or (node.kind in ("py::mod", "py::method") and is_on_text)


def _drop(node: Node) -> None:
    """With the formatting that only it has a use for."""
    operands = list(node.inputs)
    node.replace_with([node.graph.constant(None)])
    for value in operands:
        if _is_text(value) and not value.uses and value.node.is_placed:
            _drop(value.node)
