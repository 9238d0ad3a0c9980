"""What the plan, the loops and the profiler all ask of lowered code: where its nests are, and what each one does."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nbcompiler.analysis.costs import EXPENSIVE, own_cost
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.source import SourceRange
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import SMALL, is_short
from nbcompiler.ops.values.classes import INSTALLED
from nbcompiler.passes.loops.insert_polls import ROUTINES

KERNEL = "prim::FusionGroup"
ONE_THREAD = "runs on one thread: "
"""How the remark on a loop that is no kernel starts."""
USERS_TEST = re.compile(r"\b(if|elif|while|and|or)\b")
TYPICAL_LENGTH = 16
"""Of a loop, for weighing the nodes in it against those around it."""
CALLS = ("array::empty", "heap::new", "heap::copy")
"""These may call the runtime, and so count as expensive."""


class Place(NamedTuple):
    file: str
    line: int
    function: str


def is_users(file: str) -> bool:
    return not file.startswith((*INSTALLED, "<string>", "<nbcompiler>"))


def users_stack(source: SourceRange | None) -> tuple[Place, ...]:
    """The user's lines that lead to a node, outermost first. A library's formula counts as the line that calls it."""
    frames = source.stack() if source else []
    own = [frame for frame in frames if is_users(frame.file.name)] or frames[:1]
    return tuple(Place(frame.file.name, frame.line, frame.function) for frame in own)


def text_of(source: SourceRange | None) -> str:
    """The first line of a range of the user's text."""
    if source is None:
        return ""
    end = source.end_column if source.end_line == source.line else None
    return source.file.line(source.line).encode()[source.column : end].decode(errors="ignore")


def inside(node: Node) -> Iterator[Node]:
    """A node and all that it holds, in its blocks and in its kernels."""
    for inner in node.walk():
        yield inner
        yield from inner.subgraph.walk() if inner.kind == KERNEL else ()


def is_compilers_branch(node: Node) -> bool:
    """Whether a node is no test of the user's, and only chooses a version of a loop or skips hoisted work."""
    if (
        node.kind != "prim::If"
        or node.source is None
        or not any(inner.kind in (KERNEL, "prim::Loop", "array::map", "array::reduce") for inner in node.walk())
    ):
        return False
    return "usual" in node.attrs or not USERS_TEST.search(node.source.file.line(node.source.line))


def is_routine(node: Node) -> bool:
    return node.kind in ROUTINES and node.kind != KERNEL


def repeats(node: Node) -> bool:
    """Whether a node is a loop, or stands for one. LLVM unrolls a short loop, so that does not count."""
    return node.kind in ROUTINES or (node.kind == "prim::Loop" and not is_short(Loop(node)))


def is_array_loop(node: Node) -> bool:
    """Whether an array op made this loop. The searches of a dict are generated too, but touch no array."""
    is_generated = node.kind == "prim::Loop" and Loop(node).is_generated
    return is_generated and repeats(node) and any(inner.kind in ACCESSES for inner in node.walk())


def is_nest(node: Node) -> bool:
    """Whether a node is one piece of work. A loop of the user's that only repeats such pieces, as over time, is not."""
    if node.kind != "prim::Loop":
        return node.kind == KERNEL
    return is_array_loop(node) or (
        not Loop(node).is_generated and not any(inner.kind in ROUTINES or is_array_loop(inner) for inner in node.walk())
    )


def innermost_loops(nest: Node) -> list[Loop]:
    loops = [node for node in inside(nest) if node.kind == "prim::Loop" and repeats(node)]
    return [Loop(node) for node in loops if not any(map(repeats, node.blocks[0].walk()))]


def cost_of(node: Node) -> float:
    return EXPENSIVE if node.kind in CALLS or is_routine(node) else own_cost(node)


def weights_in(nodes: Iterable[Node], scale: float = 1.0) -> dict[Node, float]:
    """A guess at the work of each node that does any, here or further in.

    A load counts for the node that uses it. It may have come from a copy that was fused away, and so costs nothing.
    """
    weights = defaultdict[Node, float](float)
    for node in nodes:
        users = [user for user in node.output.users if user.source] if node.kind == "array::load" else []
        if cost := cost_of(node):
            weights[users[0] if users and cost_of(users[0]) else node] += cost * scale
        for block in [node.subgraph.block] if node.kind == KERNEL else node.blocks:
            for inner, weight in weights_in(
                block, scale * TYPICAL_LENGTH if node.kind == "prim::Loop" else scale
            ).items():
                weights[inner] += weight
    return dict(weights)


def vector_obstacle(loop: Loop) -> str | None:
    """Why an innermost loop must take one element at a time, where its nodes tell. LLVM may yet find other reasons."""
    if not loop.runs_to_end:
        return "the loop may end early"
    if loop.node.attrs.get("schedule") == "wavefront":
        return "the elements of a wavefront lie in different rows"
    for node in loop.body.walk():
        where = f" on line {users_stack(node.source)[-1].line}" if node.source else ""
        if node.kind in ("prim::Guard", "prim::Require"):
            return f"a check{where} may leave the loop"
        if node.kind.startswith("heap::"):
            return "it uses a list, a dict or an instance"
        if node.kind == "random::draw":
            return "it draws random numbers, which come in order"
        if own_cost(node) >= EXPENSIVE and not loop.is_generated:
            return f"it calls {node.kind.partition('::')[2]}{where}"
    for carried in loop.carried:
        step = carried.next.node.kind.partition("::")[2]
        may_regroup = step in ("add", "min", "max", "and", "or", "xor") and dtype_of(carried.next).kind != "f"
        if not may_regroup and not step.startswith("reorderable"):
            return f"each iteration needs {carried.param.hint or 'a result'} from the one before"
    return None


def only_copies(nest: Node) -> bool:
    stores = [node for node in inside(nest) if node.kind == "array::store"]
    return bool(stores) and all(node.inputs[1].node.kind == "array::load" for node in stores)


def moves_with(value: Value, loop: Loop) -> bool:
    return not value.is_constant and loop.defines(value) and _depends_on(value, loop, set())


def _depends_on(value: Value, loop: Loop, seen: set[Value]) -> bool:
    if value in seen or not loop.defines(value):
        return False
    seen.add(value)
    return value.node is loop.body.head or any(_depends_on(operand, loop, seen) for operand in value.node.captures())


def streams_of(loop: Loop) -> list[Node]:
    """The accesses that move with an innermost loop. Of those to neighbouring elements, one stands for all."""
    found = {}
    for node in (node for node in loop.body.walk() if node.kind in ACCESSES):
        if any(moves_with(index, loop) for index in indices_of(node)):
            found[node.kind, node.inputs[0], *(index.constant for index in indices_of(node))] = node
    return list(found.values())


def jumps(access: Node, loop: Loop) -> bool:
    """Whether an access moves along a slow axis, so that it uses little of each cache line that it fetches."""
    array, indices = array_type(access.inputs[0]), indices_of(access)
    long = [axis for axis in array.order if not (isinstance(n := array.shape[axis], int) and n <= SMALL)]
    return any(moves_with(indices[axis], loop) for axis in long[:-1])


def costliest_op(nodes: dict[Node, float]) -> str | None:
    """The function, such as `exp`, that does over a third of some work."""
    totals: dict[str, float] = {}
    for node, weight in nodes.items():
        if own_cost(node) > 1 and node.kind.startswith("scalar::"):
            totals[node.kind] = totals.get(node.kind, 0) + weight
    kind = max(totals, key=totals.__getitem__, default=None)
    return kind.partition("::")[2] if kind and 3 * totals[kind] > sum(nodes.values()) else None
