"""Choose the plainer of two ways to compute a thing, where only that one can be differentiated.

A function that calls itself runs as a loop with a stack of its own, which is reversed as any loop is. `math.fsum`
becomes `sum`: it drops each part that happens to be zero, and that part's derivative would go with it.

    %result = py::recursion[body=...](%limit, %x)    ->    %result is None, and so the loop runs
    %total = py::call(<math.fsum>, %terms)           ->    %total = float(sum(%terms, 0.0))
"""

import math

from nbcompiler.ir.graph import Graph
from nbcompiler.ir.rewrite import Cursor


def prefer_plain_forms(graph: Graph) -> bool:
    recursions = graph.find("py::recursion")
    for node in recursions:
        node.replace_with([graph.constant(None)])
    sums = [node for node in graph.find("py::call") if node.inputs[0].constant is math.fsum and len(node.inputs) == 2]
    for node in sums:
        at = Cursor(node)
        total = at.value("py::call", [graph.constant(sum), node.inputs[1], graph.constant(0.0)], **node.attrs)
        node.replace_with([at.value("builtins::float", [total])])
    return bool(recursions or sums)
