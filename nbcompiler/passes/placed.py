"""What placement has left to Python, and why: for `--strict`, `explain` and a cell's notices."""

from __future__ import annotations

from typing import Any

from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.passes.place import TOO_SMALL, warm_blocks
from nbcompiler.passes.predict import UNKNOWN_OPERAND
from nbcompiler.passes.tasks import serves_tasks

KNOCK_ON = {UNKNOWN_OPERAND: 1, TOO_SMALL: 2}
"""The reasons that only follow from another node's being in Python, each with how little it tells."""


def python_ops(graph: Graph) -> list[Node]:
    """The nodes that the interpreter runs, the causes before those that only stand beside them.

    An import has no placement. An `except` clause is Python's wherever it is.
    """
    graphs = [graph, *(node.attrs.get("fallback", node.subgraph) for node in graph.find("prim::Region"))]
    handlers = [n for part in graphs for n in part.walk() if getattr(n.attrs.get("code"), "is_handler", False)]
    hosted = [
        n for n in graph.walk() if n.kind == "prim::PythonOp" and not getattr(n.attrs.get("code"), "is_import", False)
    ]
    return sorted([*hosted, *handlers], key=lambda node: KNOCK_ON.get(reason_for(node), 0))


def is_reached(node: Node) -> bool:
    return node.parent is None or (node.block in warm_blocks(node.parent) and is_reached(node.parent))


def stays_in_python(loop: Node) -> bool:
    """Whether a loop of the host does more than drive library calls and tasks."""
    kinds = {node.kind for node in loop.walk()}
    return is_reached(loop) and ("prim::PythonOp" in kinds or not ("prim::LibraryCall" in kinds or serves_tasks(loop)))


def reason_for(node: Node) -> str:
    return str(node.attrs.get("reason") or f"{node.attrs['code'].label} is not compiled")


def refusal(reason: str, source: Any) -> CompileError:
    advice = "Rewrite it with NumPy and plain loops, move it out of the compiled code, or drop --strict."
    return CompileError(f"--strict, and this would run as Python: {reason}", source, advice)
