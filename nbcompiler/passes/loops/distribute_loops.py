"""Take the independent work out of a loop that must keep its order, so that threads can share that work.

This is *loop distribution, with scalar expansion*. The results wait in an array, a batch of iterations at a time. The
loop then takes them in its own order, so a sum has the bits that it always had, and writes stay in order. The loop
reads nothing that it writes, so if a check fails early Python can simply run all of it. An inner loop that only adds to
a total of integers is given a total of its own, and so is independent too.

    for i in range(n):                for each batch of range(n):
        k = steps(i)            ->        for i in batch: found[i] = steps(i)
        best = max(best, k)               for i in batch: best = max(best, found[i])
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.costs import EXPENSIVE, own_cost
from nbcompiler.analysis.parallelism import obstacle_to_threads
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.schema import Effect
from nbcompiler.ir.types import SPAN, Scalar
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.loops.transforms import privatise_totals

BATCH = 1 << 14


def distribute_loops(graph: Graph) -> None:
    aliases = Aliases()
    for loop in map(Loop, graph.find("prim::Loop")):
        if loop.node.is_placed and loop.checkpoint and loop.runs_to_end and _may_start_again(loop, aliases):
            outer = enclosing_loops(loop.node)
            if (
                len(outer) < 2
                and not is_short(loop)
                and all(obstacle_to_threads(each, aliases) for each in (loop, *outer))
            ):
                for inner in (Loop(node) for node in loop.body if node.kind == "prim::Loop"):
                    privatise_totals(inner, loop)
                if free := _independent_part(loop):
                    _distribute(loop, free, loop.checkpoint)


def _may_start_again(loop: Loop, aliases: Aliases) -> bool:
    """Whether a loop writes only elements, of arrays that it does not read. To repeat its first part does no harm."""
    nodes = (node for node in loop.body.walk() if node.kind not in ("prim::Guard", "prim::Checkpoint", "array::store"))
    only_reads = all(node.schema.effects in Effect.READS and not node.kind.startswith("heap::") for node in nodes)
    return only_reads and not _may_meet(written_arrays(loop.node), read_arrays(loop.node), aliases)


def _may_meet(first: list[Value], second: list[Value], aliases: Aliases) -> bool:
    """In any two iterations, between which buffers may have been swapped."""
    return any(not aliases.roots(one).isdisjoint(aliases.roots(other)) for one in first for other in second)


def _is_heavy(node: Node) -> bool:
    """Whether a node holds a costly op, or a loop that is not known to be short."""
    return any(
        not is_short(Loop(inner)) if inner.kind == "prim::Loop" else own_cost(inner) >= EXPENSIVE
        for inner in node.walk()
    )


def _is_about_overflow(test: Value) -> bool:
    if test.node.kind == "scalar::select":
        return all(arm.constant or _is_about_overflow(arm) for arm in test.node.inputs[1:])
    return test.node.kind == "scalar::not" and test.node.inputs[0].node.kind.endswith("_overflows")


def _independent_part(loop: Loop) -> list[Node] | None:
    """The nodes that need no earlier iteration, if some are heavy and the others cannot raise.

    An error would end the loop before iterations that have then already run, and one of those might never end.
    """
    dependent, free = set(loop.body.params[1:]), []
    for node in (node for node in loop.body if node.kind != "prim::Checkpoint"):
        parts = [inner for inner in node.walk() if inner.kind != "prim::Checkpoint"]
        parts += [block.end for inner in parts for block in inner.blocks]
        if not written_arrays(node) and dependent.isdisjoint(value for part in parts for value in part.inputs):
            free.append(node)
        elif all(_is_about_overflow(part.inputs[0]) for part in parts if part.kind == "prim::Guard"):
            dependent.update(node.outputs)
        else:
            return None
    results = [value for node in free if _is_heavy(node) for value in node.outputs]
    return free if results and all(isinstance(value.type, Scalar) for value in results) else None


def _distribute(loop: Loop, free: list[Node], checkpoint: Value) -> None:
    b, start, stop, heavy = Builder(loop.node), loop.start, loop.stop, [node for node in free if _is_heavy(node)]
    b.insert("prim::Guard", [b.op("not", b.op("index::sub_overflows", stop, start)), checkpoint])
    count = b.op("max", b.sub(stop, start), 0)
    found = {value: b.empty([b.op("min", count, BATCH)], dtype_of(value)) for node in heavy for value in node.outputs}
    batches = b.open_loop_around(loop, b.count_strips(0, count, BATCH), b.flag(True))
    batches.attrs["batched"] = True
    number, *carried = (body := batches.blocks[0]).params
    b.anchor = body.end
    first, length = b.strip(start, stop, BATCH, number)
    span = b.value("prim::Span", [first, b.add(first, length), checkpoint], SPAN)

    ahead = Loop(b.open_loop(0, 0, b.flag(True), []))
    ahead.node.set_input(0, span)
    ahead.body.end.add_input(b.flag(True))
    with b.before(ahead.body.end):
        renaming: Renaming = {node.output: checkpoint for node in loop.body if node.kind == "prim::Checkpoint"}
        renaming[loop.item] = ahead.item
        for node in free:
            b.clone(node, renaming)
        for value, array in found.items():
            b.store(array, [b.sub(ahead.item, first)], renaming[value])
    for node in ahead.body.walk():
        if node.kind == "prim::Checkpoint":
            node.replace_with([checkpoint])

    for old, new in zip(loop.node.outputs, batches.outputs):
        old.replace_with(new)
    loop.node.move_before(body.end).set_inputs([span, loop.enter, *carried])
    body.end.set_inputs([b.flag(True), *loop.node.outputs])
    for node in free:
        if node in heavy:
            with b.before(node):
                node.replace_with([b.load(found[value], [b.sub(loop.item, first)]) for value in node.outputs])
        elif node.kind == "prim::Guard":
            node.destroy()
    batches.remark("what does not depend on earlier iterations is done first, in batches, and then combined in order")
