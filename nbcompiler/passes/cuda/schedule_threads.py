"""Say how the threads of each kernel share its loops. A *team* is a group of threads in one block, its *lanes*.

- `teams`: each iteration of these loops goes to a team of its own.
- `tiles`: the last loop of a nest is cut into pieces, and the lanes of a team take neighbouring iterations of one
  piece.
- `lanes`: inside a team's iteration, its lanes take neighbouring iterations of this loop or reduction.
- `columns`: the same, for a reduction down a slow axis. Then the teams are neighbours, as their elements are.
- `block`: as `lanes`, where the team is a whole block. The passes that need this write it themselves.

Any other loop is run in order by each thread that meets it.

    for i: for j: y[i, j] = ...                   ->    teams, tiles
    for i: s = reduce(x[i, :]); for j: ...        ->    teams, lanes, lanes
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.analysis.dependence import indices_of
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ops.arrays import array_type
from nbcompiler.passes.cuda.nests import (
    COLUMNS,
    LANES,
    TEAMS,
    TILES,
    driver_nodes,
    is_kernel,
    is_scheduled,
    obstacle,
    perfect_nest,
)


def schedule_threads(graph: Graph) -> None:
    aliases = Aliases()
    for node in [node for node in driver_nodes(graph.block) if is_kernel(node) and not is_scheduled(node)]:
        nest = perfect_nest(Loop(node), aliases)
        for loop in nest:
            loop.node.attrs["across"] = TEAMS
        shared = shared_by_lanes(nest, aliases)
        is_down = all(inner.kind == "array::reduce" and runs_down_columns(inner, nest[-1]) for inner in shared)
        for inner in shared:
            inner.attrs["across"] = COLUMNS if is_down else LANES
        if not shared:
            nest[-1].node.attrs["across"] = TILES


def shared_by_lanes(nest: list[Loop], aliases: Aliases) -> list[Node]:
    """All lanes run the rest of the iteration alike, so there they must not write in a loop, nor leave early."""
    body = nest[-1].body
    shared = [
        n for n in body if n.kind == "array::reduce" or (n.kind == "prim::Loop" and not obstacle(Loop(n), aliases))
    ]
    writes_alone = any(node.blocks and node not in shared and written_arrays(node) for node in body)
    is_plain = not any(node.kind in ("prim::Guard", "array::empty", "array::update") for node in nest[0].body.walk())
    return shared if is_plain and not writes_alone else []


def runs_down_columns(reduction: Node, around: Loop) -> bool:
    """Whether the largest array that a reduction reads lies in memory along the loop around it."""
    (body,), form = reduction.blocks, Forms()

    def moves_fastest_with(load: Node, counter: Value) -> bool:
        axes = array_type(load.inputs[0]).long_axes
        return bool(axes) and bool(form(indices_of(load)[axes[-1]]).factor_of(counter))

    loads = [node for node in body.walk() if node.kind == "array::load"]
    most = max((len(array_type(load.inputs[0]).long_axes) for load in loads), default=0)
    largest = [load for load in loads if len(array_type(load.inputs[0]).long_axes) == most]
    is_along = any(moves_fastest_with(load, counter) for load in largest for counter in body.params)
    return not is_along and any(moves_fastest_with(load, around.item) for load in largest)
