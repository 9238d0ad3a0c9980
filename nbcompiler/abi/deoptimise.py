"""The contract of a region: when it may be entered, and how Python finishes it when a guard fails.

Native code covers the usual case only. An index out of range, an integer past 64 bits and a `raise` all look the same
to it: a guard fails, and it hands back a checkpoint. Nothing visible has happened since that checkpoint, so the generic
graph can carry on from there. Python then raises its own exception, or computes its own answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor, Renaming
from nbcompiler.ir.types import Array, Scalar, Type


def numpy_is_quiet() -> bool:
    """Whether `np.errstate` asks for no more than warnings."""
    return set(np.geterr().values()) <= {"ignore", "warn"}


def pairs_kept_apart(region: Node) -> list[tuple[int, int]]:
    """The pairs of array slots that the region takes to be disjoint, and of which it writes at least one."""
    arrays = [(slot, v.type) for slot, v in enumerate(region.subgraph.inputs) if isinstance(v.type, Array)]
    return [
        (first, second)
        for (first, a), (second, b) in combinations(arrays, 2)
        if not (a.shared and b.shared) and {first, second} & set(region.attrs["writes"])
    ]


def resume_points(block: Block) -> Iterator[Node]:
    """Each node and each end of a block, in the order of the text. A checkpoint names one by its number."""
    for node in block:
        yield node
        for inner in node.blocks:
            yield from resume_points(inner)
    yield block.end


def counted_loops(point: Node) -> list[Node]:
    """The `for` loops around a point. A checkpoint ends with how many items each has taken."""
    return [loop.node for loop in enclosing_loops(point) if not is_endless(loop.iterable)]


def is_endless(iterable: Value) -> bool:
    return iterable.is_constant and iterable.constant is None


def saved_values(fallback: Graph, checkpoint: Node) -> list[Value]:
    """The generic values whose slots a checkpoint starts with."""
    definers = (definer for node in fallback.walk() for definer in (node, *(block.head for block in node.blocks)))
    by_name = {value.name: value for definer in definers for value in definer.outputs}
    return [by_name[name] for name in checkpoint.attrs["values"]]


class Continuation:
    """The rest of a generic graph from a checkpoint on, as a graph of its own."""

    def __init__(self, fallback: Graph, checkpoint: Node) -> None:
        point = list(resume_points(fallback.block))[checkpoint.attrs["resume"]]
        saved, loops = saved_values(fallback, checkpoint), counted_loops(point)
        self.graph = Graph()
        self.types: list[Type] = [*(value.type for value in saved), *(Scalar(int) for _ in loops)]
        """Of what the checkpoint holds. The graph takes that after the region's own inputs."""
        self.originals = [*fallback.inputs, *saved]
        renaming = {v: self.graph.block.head.add_output(hint=v.hint) for v in self.originals}
        # Native code has read each variable just as it was read ahead, so no checkpoint needs to save that.
        renaming |= {node.output: renaming[node.inputs[0]] for node in fallback.find("py::reread")}
        taken = {loop: self.graph.block.head.add_output(hint="taken") for loop in loops}
        cursor = Cursor(self.graph.block.end)

        def remaining(loop: Node, iterable: Value) -> Value:
            return cursor.value("py::rest", [iterable, taken[loop]])

        self.loops = loops
        self.resumed: list[Node] = []
        """What is left of each loop around the checkpoint, innermost first."""
        self.graph.block.end.set_inputs(write_rest(cursor, point, renaming, remaining, self.resumed.append))


def write_rest(
    cursor: Cursor,
    node: Node,
    renaming: Renaming,
    remaining: Callable[[Node, Value], Value],
    on_loop: Callable[[Node], object] = lambda loop: None,
) -> list[Value]:
    """Write the rest of the block from `node` on, then the rest of each enclosing block. Gives the graph's results.

    `remaining` writes what is left of a `for` loop's iterable. `on_loop` is given each loop that carries on.
    """
    while True:
        block = node.block
        while node is not block.end:
            if node.kind != "prim::Constant":
                cursor.clone(node, renaming)
            node = node.next
        results, owner = cursor.renamed(block.results, renaming), block.owner
        if owner is None:
            return results
        if owner.kind == "prim::If":
            renaming.update(zip(owner.outputs, results))
        elif owner.kind == "prim::Try":  # all that is written so far is still inside it
            inside, clone = [n for n in cursor.graph.block if n.kind != "prim::Constant"], cursor.insert("prim::Try")
            body, handler = clone.add_block(), clone.add_block()
            for inner in inside:
                inner.move_before(body.end)
            body.end.set_inputs(results)
            with cursor.before(handler.end):
                handler.end.set_inputs(cursor.clone_block(owner.blocks[1], renaming))
            renaming.update({output: clone.add_output(hint=output.hint) for output in owner.outputs})
        else:
            cursor.credit(owner)
            (iterable,) = cursor.renamed(owner.inputs[:1], renaming)
            if not is_endless(iterable):
                iterable = remaining(owner, iterable)
            (rest := cursor.clone(owner, renaming)).set_inputs([iterable, *results])
            on_loop(rest)
        node = owner.next


def published(fallback: Graph, point: int) -> Node:
    """The `py::publish` that a `prim::Publish` stands for."""
    return list(resume_points(fallback.block))[point]
