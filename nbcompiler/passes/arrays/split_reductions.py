"""Split a reduction over a whole array into chunks, so that threads can share it.

This is *strip-mining, with a private accumulator for each strip*. The chunks depend on the shape alone, so the result
is the same with any number of threads.

    %s = array::reduce(%n): ...    ->    %partial = array::map(%chunks): -> (array::reduce(%chunk_length): ...)
                                         %s = array::reduce(%chunks): -> (%partial[%k])
"""

from nbcompiler.analysis.costs import is_in_hot_loop, may_be_long
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.arrays import dtype_of, may_regroup
from nbcompiler.ops.build.builder import Builder, Indices, is_small
from nbcompiler.passes.guards.version_loops import add_version
from nbcompiler.passes.loops.transforms import reduce_strip

ELEMENTS_IN_A_CHUNK = 8192


def split_reductions(graph: Graph) -> None:
    for node in graph.find("array::reduce"):
        is_outermost = not any(outer.kind.startswith("array::") or "role" in outer.attrs for outer in node.ancestors())
        if is_outermost and not is_small(node.inputs) and may_regroup(node.attrs["op"], dtype_of(node.output)):
            if node.inputs[1:] or not is_in_hot_loop(node):
                _split(node)
            elif may_be_long(node, node.inputs):
                add_version(node, Builder(node).op("lt", ELEMENTS_IN_A_CHUNK, node.inputs[0]), is_usual=False)
                _split(node)


def _split(node: Node) -> None:
    b, op = Builder(node), node.attrs["op"]
    along = next(k for k, size in enumerate(node.inputs) if size.constant != 1)
    length, inner = node.inputs[along], node.inputs[along + 1 :]
    rows = b.op("max", b.op("floordiv", ELEMENTS_IN_A_CHUNK, b.product(inner)), 1)

    def chunk(at: Indices) -> Value:
        return reduce_strip(b, node, {along: b.strip(0, length, rows, at[0])}, {}, op.removeprefix("arg"))[0]

    partial = b.map([b.count_strips(0, length, rows)], chunk)
    partial.suggest_name("partial")
    if op.startswith("arg"):  # only the chunk that holds the extreme is searched
        first, count = b.strip(0, length, rows, b.reduce(op, b.shape(partial), lambda k: b.load(partial, k)))
        (place,) = reduce_strip(b, node, {along: (first, count)}, {})
        return node.replace_with([b.add(first, place)])
    # The total waits for its first use, so that it does not part these chunks from those of the next reduction.
    users = filter(None, (user.ancestor_in(node.block) for user in node.output.users))
    with b.before(min(users, key=lambda user: user.position, default=node)):
        return node.replace_with([b.reduce(op, b.shape(partial), lambda k: b.load(partial, k))])
