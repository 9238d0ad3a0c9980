"""What the GPU's passes ask about nests of loops."""

from __future__ import annotations

from collections.abc import Iterator

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.parallelism import obstacle_to_threads
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Block, Node
from nbcompiler.ops.build.builder import is_pure

TEAMS, TILES, LANES, COLUMNS, BLOCK = "teams", "tiles", "lanes", "columns", "block"
"""The values of `across`. `schedule_threads.py` says what they mean."""


def is_kernel(node: Node) -> bool:
    return node.kind == "prim::FusionGroup" or "across" in node.attrs


def is_scheduled(nest: Node) -> bool:
    """Whether the pass that made a nest has also said how the threads of a block share it."""
    return any(node.attrs.get("across") == BLOCK for node in nest.walk())


def is_whole_nest(loop: Node) -> bool:
    """Whether a loop is the outermost of those that an array op has made."""
    is_inner = any("role" in outer.attrs or outer.kind == "array::reduce" for outer in loop.ancestors())
    return Loop(loop).is_independent and not is_inner and not is_scheduled(loop)


def is_usual(node: Node) -> bool:
    """Whether a node is in no version that is kept for unusual sizes."""
    return all(node.ancestor_in(outer.blocks[0]) for outer in node.ancestors() if outer.attrs.get("usual"))


def driver_nodes(block: Block) -> Iterator[Node]:
    """The nodes that the CPU sees. A kernel or a reduction counts as one."""
    for node in block:
        yield node
        for inner in () if is_kernel(node) or node.kind == "array::reduce" else node.blocks:
            yield from driver_nodes(inner)


def obstacle(loop: Loop, aliases: Aliases) -> str | None:
    """Why the iterations of a loop cannot run at once, if they cannot."""
    if loop.is_generated:
        return None if loop.is_independent else "each of its steps needs the one before"
    return obstacle_to_threads(loop, aliases, on_gpu=True)


def may_be_in_kernel(node: Node) -> bool:
    """Whether threads could share a loop around a node. The node must then not become a kernel of its own."""
    return any(not obstacle(loop, Aliases()) for loop in enclosing_loops(node))


def perfect_nest(outer: Loop, aliases: Aliases) -> list[Loop]:
    """A loop, and each independent loop that is the whole of the one before and has bounds that do not vary."""
    nest, written = [outer], written_arrays(outer.node)

    def may_repeat(node: Node) -> bool:
        """Every thread of the inner loop will do this for itself."""
        if node.kind == "array::load":
            return not aliases.any_overlap(read_arrays(node), written)
        return is_pure(node) or node.kind == "prim::Checkpoint"

    while (nodes := list(nest[-1].body)) and nodes[-1].kind == "prim::Loop":
        inner = Loop(nodes[-1])
        is_fixed = not any(bound.node.is_inside(outer.node) for bound in (inner.start, inner.stop))
        if not is_fixed or obstacle(inner, aliases) or not all(map(may_repeat, nodes[:-1])):
            break
        nest.append(inner)
    return nest
