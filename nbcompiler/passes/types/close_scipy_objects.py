"""Take back each sparse product that has turned out to have no native form.

`open_scipy_objects` opens products on trial, since an operand that a loop carries has no type until it has.

    %y = prim::If(py::foreseen(%shape))
      block0(): -> (scipy::sparse.product(...))    ->    %y = py::matmul(%a, %x)
      block1(): -> (py::matmul(%a, %x))
"""

from nbcompiler.ir.graph import Graph
from nbcompiler.passes.types.open_scipy_objects import SPARSE_PRODUCT
from nbcompiler.passes.types.type_rules import live_nodes, predict


def close_scipy_objects(graph: Graph) -> bool:
    vain = [node for node in live_nodes(graph.block) if node.kind == SPARSE_PRODUCT and predict(node).refusal]
    for node in vain:
        assert node.parent is not None
        node.parent.set_input(0, graph.constant(False))
    return bool(vain)
