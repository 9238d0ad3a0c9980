"""Have a function that calls itself run as a loop with a stack of its own, which can be reversed as any loop can.

%result = py::recursion[body=...](%limit, %x)    ->    %result is None, and so the loop runs
"""

from nbcompiler.ir.graph import Graph


def recur_with_a_stack(graph: Graph) -> bool:
    for node in (found := graph.find("py::recursion")):
        node.replace_with([graph.constant(None)])
    return bool(found)
