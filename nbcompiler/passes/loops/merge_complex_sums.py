"""Sum the two parts of a complex array in one loop.

This is *loop fusion*. `split_complex` makes two sums of one. Apart, each reads every other float, which cannot be done
in vector loads.

    for k: real += z[k, 0]              for k:
    for k: imag += z[k, 1]      ->          real += z[k, 0]; imag += z[k, 1]
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import splice
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import is_pure
from nbcompiler.passes.common.eliminate_common_subexpressions import eliminate_common_subexpressions
from nbcompiler.passes.common.remove_dead_code import remove_dead_code


def merge_complex_sums(graph: Graph) -> None:
    while _merge_some(graph):  # each round brings the loops of the next depth together
        remove_dead_code(graph)
        eliminate_common_subexpressions(graph)


def _merge_some(graph: Graph) -> bool:
    aliases, merged = Aliases(), False
    earlier: dict[tuple[object, ...], Node] = {}
    for node in graph.walk():
        if "role" in node.attrs and (loop := Loop(node)).runs_to_end and (pairs := _pairs_read(node)):
            first = earlier.setdefault(
                (node.block, node.source, node.attrs["role"], loop.start, loop.stop, pairs), node
            )
            if first is not node and _bring_together(first, node, aliases):
                _merge(first, node)
                merged = True
    return merged


def _pairs_read(loop: Node) -> frozenset[Value]:
    return frozenset(array for array in read_arrays(loop) if array_type(array).shape[-1:] == (2,))


def _must_follow(later: Node, earlier: Node, aliases: Aliases) -> bool:
    return (
        not set(earlier.outputs).isdisjoint(later.captures())
        or aliases.any_overlap(written_arrays(earlier), [*read_arrays(later), *written_arrays(later)])
        or aliases.any_overlap(read_arrays(earlier), written_arrays(later))
    )


def _is_array_work(node: Node) -> bool:
    """Whether a node is free of checks, objects and the user's own loops, none of which may be reordered."""
    return is_pure(node) or node.kind.startswith("array::") or "role" in node.attrs


def _bring_together(first: Node, second: Node, aliases: Aliases) -> bool:
    """Move before `first` all that lies between the two and does not wait for it. Gives whether `second` can go too."""
    between = [node for node in first.block if first.position < node.position < second.position]
    if not all(_is_array_work(inner) for node in between for inner in node.walk()):
        return False
    waiting = [first]
    for node in (*between, second):
        if any(_must_follow(node, other, aliases) for other in waiting):
            waiting.append(node)
    for node in [] if second in waiting else between:
        if node not in waiting:
            node.move_before(first)
    return second not in waiting


def _merge(first: Node, second: Node) -> None:
    (body,), other = first.blocks, Loop(second)
    params = [body.head.add_output(carried.param.type, carried.param.hint) for carried in other.carried]
    first.set_inputs([*first.inputs, *second.inputs[2:]])
    body.end.set_inputs([*body.results, *splice(other.body, body.end, [body.params[0], *params])[1:]])
    first.origins += second.origins
    second.replace_with([first.add_output(output.type) for output in second.outputs])
