"""What the explorer works out for itself, since no pass remarks on it: what was fused, threaded and vectorised."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from nbcompiler import pipeline
from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.nests import vector_obstacle
from nbcompiler.ir.control import Loop
from nbcompiler.ir.diff import Part
from nbcompiler.ir.graph import Graph, Node

Remarks = Iterator[tuple[str, str]]
"""Each is the key of a part, and what is said of it."""

ELEMENTS = {"float": "float32", "double": "float64"}
FUSING = ("fuse arrays", "fuse for threads")
VECTOR_ARITHMETIC = re.compile(
    r"= (?:tail )?(?:f?add|f?sub|f?mul|fdiv|fcmp|select|call|load)\b[a-z ]* <(\d+) x (float|double|i\d+)>"
    r"|store <(\d+) x (float|double|i\d+)>"
)


class RemarkIndex:
    """What the passes have said of each node."""

    def __init__(self, compilation: Compilation) -> None:
        self.origins = {part.node.id: part.node.origins for parts in compilation.parts for part in parts.values()}
        self.texts = defaultdict[int, list[str]](list)
        for remark in (remark for stage in compilation.stages for remark in stage.remarks):
            self.texts[remark.node].append(remark.text)

    def about(self, node: Node, *beginnings: str) -> str | None:
        """The reason in a remark that begins so, on a node or on one that it was made from."""
        lineage = [node.id]
        for key in lineage:  # grows as origins are met
            if found := next((text for text in self.texts[key] if text.startswith(beginnings)), None):
                return found.partition(": ")[2] or found
            lineage += [origin for origin in self.origins.get(key, ()) if origin not in lineage]
        return None


def fusion_remarks(name: str, before: Mapping[str, Part], after: Mapping[str, Part]) -> Remarks:
    """A pass that fuses remarks only on its refusals, since its successes are all the maps that it removes."""
    for key, part in before.items() if name in FUSING else ():
        if key not in after and part.node.kind == "array::map":
            yield key, "fused: each element is computed where it is read, so the array is never stored"


def thread_remarks(graph: Graph, explained: Container[int]) -> Remarks:
    """Why each outermost loop that the user wrote is not a kernel, where no pass has said."""
    for node in (node for part in pipeline.on_cpu(graph) for node in part.block if node.kind == "prim::Loop"):
        if not (loop := Loop(node)).is_generated and node.id not in explained:
            name = next((variable.param.hint for variable in loop.carried if variable.param.hint), None)
            why = (
                f"each iteration needs {name} from the iteration before"
                if name
                else "they are not known to be independent"
            )
            yield str(node.id), f"its iterations run in order, not in parallel: {why}"


def vector_remarks(owner: Node, llvm: str) -> Remarks:
    """LLVM's output has no map back to loops, so the evidence is that of the whole function."""
    loops = [Loop(node) for node in owner.subgraph.walk() if node.kind == "prim::Loop" and _is_innermost(node)]
    vectors = vectors_in(llvm)
    for loop in loops:
        if vectors:
            scope = "this loop" if len(loops) == 1 else f"at least one of the {len(loops)} inner loops in this function"
            yield str(loop.node.id), f"LLVM vectorised {scope}, {vectors} at a time"
        else:
            yield (
                str(loop.node.id),
                f"not vectorised: {vector_obstacle(loop) or 'LLVM found it unsafe or not worth it'}",
            )


def vectors_in(llvm: str) -> str:
    """The widest vectors in a function's loops, in words, or ""."""
    vectors = [(int(match[1] or match[3]), match[2] or match[4]) for match in VECTOR_ARITHMETIC.finditer(llvm)]
    if "vector.body" not in llvm or not vectors:
        return ""
    lanes, element = max(vectors, key=lambda vector: (vector[1] in ELEMENTS, vector[1] != "i1", vector[0]))
    return f"{lanes} {ELEMENTS.get(element, 'integers')}"


def _is_innermost(loop: Node) -> bool:
    return not any(node.kind in ("prim::Loop", "prim::FusionGroup") for node in loop.blocks[0].walk())
