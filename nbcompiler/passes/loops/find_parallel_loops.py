"""Mark each of the user's loops whose iterations may run in any order.

Dependence analysis proves it once, on the nest as it was written. The transformations that follow keep the mark true.

    for i in range(n):               for i in range(n), in any order:
        y[i] = x[i] + x[i - 1]  ->       y[i] = x[i] + x[i - 1]
"""

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.parallelism import obstacle_to_threads
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph


def find_parallel_loops(graph: Graph) -> None:
    aliases = Aliases()
    for node in graph.find("prim::Loop"):
        if not Loop(node).is_generated and not node.attrs.keys() & {"batched", "peeled"}:
            node.attrs |= {} if obstacle_to_threads(Loop(node), aliases) else {"parallel": True}
