"""What placement has left to Python, and why: for `--strict`, `explain` and a cell's notices."""

from __future__ import annotations

from typing import Any, NamedTuple

from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.source import SourceRange
from nbcompiler.passes.regions.form_regions import ON_PURPOSE, TOO_SMALL
from nbcompiler.passes.regions.typos import is_typo
from nbcompiler.passes.types.futures import serves_tasks
from nbcompiler.passes.types.type_rules import UNKNOWN_OPERAND, is_reached, warm_nodes

KNOCK_ON = {UNKNOWN_OPERAND: 1, TOO_SMALL: 2}
"""Sort keys that put secondary reasons after root causes."""
ALLOWED = (ON_PURPOSE, TOO_SMALL)
"""The reasons that `--strict` accepts."""


class Finding(NamedTuple):
    """Something that the interpreter runs."""

    node: Node
    source: SourceRange | None
    reason: str


def generic_graph(region: Node) -> Graph:
    graph: Graph = region.attrs.get("fallback", region.subgraph)
    return graph


def hosted_nodes(graph: Graph) -> list[Node]:
    """The nodes that the host is expected to run, regions among them."""
    return warm_nodes(list(graph.block))


def cold_arms(graph: Graph) -> list[Node]:
    regions = (node for node in hosted_nodes(graph) if node.kind == "prim::Region")
    generic = [graph, *map(generic_graph, regions)]
    return [node for part in generic for node in warm_nodes(list(part.block)) if "causes" in node.attrs]


def in_python(graph: Graph) -> list[Finding]:
    """What the interpreter runs, the causes before what only stands beside them.

    An import has no placement. An `except` clause is Python's wherever it is.
    """
    graphs = [graph, *map(generic_graph, graph.find("prim::Region"))]
    handlers = [n for part in graphs for n in part.walk() if getattr(n.attrs.get("code"), "is_handler", False)]
    found = [Finding(node, node.source, f"{node.attrs['code'].label} is not compiled") for node in handlers]
    hosted = [node for node in hosted_nodes(graph) if is_python(node)]
    found += [
        Finding(node, node.source, node.attrs["reason"])
        for node in sorted(hosted, key=lambda node: bool(node.blocks))
        if not getattr(node.attrs.get("code"), "is_import", False)
    ]
    for branch in cold_arms(graph):
        found += [Finding(branch, c.source, c.reason) for c in branch.attrs["causes"].items if not c.is_library]
    # An operand of unknown type that no Python gave is a routine's result, and is only passed on or taken apart.
    has_cause = any(finding.reason not in (*ALLOWED, UNKNOWN_OPERAND) for finding in found)
    found = [f._replace(reason=TOO_SMALL) if f.reason == UNKNOWN_OPERAND and not has_cause else f for f in found]
    return sorted(found, key=lambda finding: KNOCK_ON.get(finding.reason, 0))


def is_python(node: Node) -> bool:
    if node.kind == "prim::Loop":
        return "reason" in node.attrs and not serves_tasks(node)
    return node.kind == "prim::PythonOp"


def needs_python(node: Node) -> bool:
    """Whether a node has no native form, and is no routine of NumPy's either, whatever the types turn out to be."""
    return is_python(node) and node.attrs["reason"] not in KNOCK_ON


def stays_in_python(loop: Node) -> bool:
    """Whether a loop of the host does more than drive regions, library calls and tasks."""
    return is_reached(loop) and any(map(needs_python, warm_nodes([loop])))


def check_strictly(graph: Graph) -> None:
    """A line with a typo is left to raise Python's own error, and what follows from its unknown result is excused."""
    parts = [graph, *map(generic_graph, graph.find("prim::Region"))]
    typos = {(n.source.file, n.source.line) for part in parts for n in part.walk() if n.source and is_typo(n)}
    for _, source, reason in in_python(graph):
        is_excused = typos and (reason == UNKNOWN_OPERAND or (source and (source.file, source.line) in typos))
        if reason not in ALLOWED and not is_excused:
            raise refusal(reason, source)


def refusal(reason: str, source: Any) -> CompileError:
    advice = "Rewrite it with NumPy and plain loops, move it out of the compiled code, or drop --strict."
    return CompileError(f"--strict, and this would run as Python: {reason}", source, advice)
