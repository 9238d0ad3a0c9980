"""Mark the arms that need Python, inside loops that otherwise do not, as cold.

A cold arm is not compiled. Native code leaves when it is taken, Python finishes that iteration, and native code takes
the loop back. So an occasional `print`, warning or plot costs only when it runs.

    for i in range(n):                  prim::Loop(...)
        x = step(x)                       %x.1 = ...
        if i % 1000 == 0:       ->        prim::If[cold=0](%is_due)
            print(i, x)                     block0(): py::call(<print>, %i, %x.1)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Block, Graph, Node
from nbcompiler.ir.literals import Labelled
from nbcompiler.ir.source import SourceRange
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.regions.form_regions import Place, Placer, reason_of
from nbcompiler.passes.types.futures import has_tasks
from nbcompiler.passes.types.type_rules import GLUE, warm_blocks, warm_nodes


class Cause(NamedTuple):
    source: SourceRange | None
    is_library: bool
    reason: str


@dataclass(frozen=True)
class Causes(Labelled):
    """What makes an arm cold."""

    items: tuple[Cause, ...]
    label = "causes"


def mark_cold_arms(graph: Graph, call: Call) -> bool:
    if not call.may_leave:
        return False
    placer, tried = Placer(), call.state(_tried, graph)
    causes: dict[Block, list[Cause]] = {}
    for node in warm_nodes(list(graph.block)):
        place = placer.own_place(node)
        if place > Place.DEFERRED and node.kind not in GLUE and (arm := _arm_around(node)):
            causes.setdefault(arm, []).append(Cause(node.source, place is Place.LIBRARY, reason_of(node, place)))
    fresh = [arm for arm in causes if _may_be_cold(arm, causes) and arm.owner not in tried]
    for arm in fresh:
        assert arm.owner is not None
        arm.owner.attrs |= {"cold": arm.owner.blocks.index(arm), "causes": Causes(tuple(causes[arm]))}
        tried.add(arm.owner)
    return bool(fresh)


def unmark_cold_arms(graph: Graph, call: Call) -> bool:
    """Give back the cold arms whose loops stay on the host all the same.

    Arms are marked on trial, since only the types that follow can show whether the rest of a loop is native.
    """
    placer = Placer()
    marked = [branch for branch in call.state(_tried, graph) if "cold" in branch.attrs and branch.is_placed]
    vain = [branch for branch in marked if not (warm_blocks(branch) and _is_in_native_loop(branch, placer))]
    for branch in vain:
        forget_cold_arm(branch)
    return bool(vain)


def _tried(graph: Graph, call: Call) -> set[Node]:
    """The branches that have been marked once. None is marked again, so inference ends."""
    return set()


def forget_cold_arm(branch: Node) -> None:
    branch.attrs = {name: value for name, value in branch.attrs.items() if name not in ("cold", "causes")}


def _is_in_native_loop(branch: Node, placer: Placer) -> bool:
    return any(placer.place(loop.node) is Place.NATIVE for loop in enclosing_loops(branch)[:1])


def _arm_around(node: Node) -> Block | None:
    """The innermost arm around a node that is taken only sometimes, if that is inside a loop."""
    for inner in (node, *node.ancestors()):
        branch = inner.parent
        if branch and branch.kind == "prim::If" and len(warm_blocks(branch)) == 2:
            return inner.block if enclosing_loops(branch) else None
    return None


def _may_be_cold(arm: Block, causes: dict[Block, list[Cause]]) -> bool:
    branch = arm.owner
    assert branch is not None
    other = branch.blocks[1 - branch.blocks.index(arm)]
    loop = enclosing_loops(branch)[0]
    has_stack = any(outer.attrs.get("recursive") for outer in branch.ancestors())  # which could not be taken back
    if other in causes or has_stack or has_tasks(branch) or _leaves(loop, other):
        return False
    rest = [node for node in warm_nodes(list(loop.body)) if not node.ancestor_in(arm)]
    return sum(node.kind not in (*GLUE, "py::truth", "prim::If") for node in rest) > 1


def _leaves(loop: Loop, arm: Block) -> bool:
    """Whether an arm ends the loop. The other arm is then the loop's usual path."""
    branch, again = arm.owner, loop.again
    return again.node is branch and arm.results[branch.outputs.index(again)].constant is False
