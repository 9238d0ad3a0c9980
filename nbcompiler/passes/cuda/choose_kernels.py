"""Choose the loops that become kernels: each outermost one whose iterations are independent.

This is *loop parallelisation*. The loops that array ops make are independent by construction, and the user's own if
dependence analysis proves it. A loop of the user's whose every iteration is work enough for the whole GPU is left to
launch that work.

    prim::Loop(0..%n): ...    ->    prim::Loop[across="teams"](0..%n): ...
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.analysis.dependence import accesses_in
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node
from nbcompiler.ops.build.builder import is_small
from nbcompiler.passes.cuda.nests import TEAMS, obstacle, perfect_nest
from nbcompiler.passes.cuda.schedule_threads import shared_by_lanes


def choose_kernels(graph: Graph) -> None:
    _choose_in(graph.block, Aliases())


def _choose_in(block: Block, aliases: Aliases) -> None:
    for node in block:
        if node.kind == "prim::Loop" and not obstacle(Loop(node), aliases) and not _is_a_driver(Loop(node), aliases):
            node.attrs["across"] = TEAMS
        elif node.kind != "array::reduce":
            for inner in node.blocks:
                _choose_in(inner, aliases)


def _is_a_driver(loop: Loop, aliases: Aliases) -> bool:
    if loop.is_generated:
        return False
    nest = perfect_nest(loop, aliases)
    totals = (node for node in nest[-1].body if node.kind == "array::reduce" and node.outputs[1:])
    if any(_takes_whole_arrays(node, nest) for node in totals) and not shared_by_lanes(nest, aliases):
        return True  # or each thread would go through them alone
    is_short = all(each.start.is_constant and is_small([each.stop]) for each in nest)
    return max(map(_axes_of_array_work, nest[-1].body), default=0) > (0 if is_short else 1)


def _takes_whole_arrays(reduction: Node, nest: list[Loop]) -> bool:
    """Whether every iteration of a nest reduces the same elements, and not a row of its own."""
    (body,), form = reduction.blocks, Forms()
    outer = computed_from([loop.item for loop in nest], nest[0].body) - computed_from(body.params, body)
    terms = ({atom for index in each.indices if index for atom, _ in form(index).terms} for each in accesses_in(body))
    return all(atoms.isdisjoint(outer) or atoms.isdisjoint(body.params) for atoms in terms)


def _axes_of_array_work(node: Node) -> int:
    own = sum(not is_small([size]) for size in node.inputs) if node.kind == "array::reduce" else "role" in node.attrs
    return own + max((_axes_of_array_work(inner) for block in node.blocks for inner in block), default=0)
