"""Cut each sum down the columns of a matrix into blocks of rows, which threads can share.

This is *strip-mining, with a private accumulator for each strip*. A product with a transposed matrix is decomposed so
at once, unless it is to be differentiated. Here it catches up, with the sums that the backward pass has made.

    %y = array::map[sweep](%m): reduce(%n)    ->    %partial = array::map[sweep](%blocks, %m): reduce(%block_length)
                                                    %y = array::map[sweep](%m): reduce(%blocks)
"""

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.library.numerics.products import summed_in_blocks
from nbcompiler.library.tracing.tracer import Tracer


def block_sums(graph: Graph) -> None:
    for node in graph.find("array::map"):
        total = node.blocks[0].results[0].node
        is_sum = total.attrs.get("op") == "add" and total.parent is node and len(total.inputs) == 1
        if node.attrs.get("sweep") and len(node.inputs) == 1 and is_sum and not total.inputs[0].node.is_inside(node):
            _block(node, total)


def _block(node: Node, total: Node) -> None:
    b = Tracer(node)

    def term(i: Value, k: Value) -> Value:
        renaming = {node.blocks[0].params[0]: i, total.blocks[0].params[0]: k}
        for inner in (inner for inner in node.blocks[0] if inner is not total):
            b.clone(inner, renaming)
        return b.clone_block(total.blocks[0], renaming)[0]

    node.replace_with([summed_in_blocks(b, node.inputs[0], total.inputs[0], term)])
