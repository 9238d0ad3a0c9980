"""Fuse array ops by substitution: where an element of an array is loaded, compute it instead.

This is *producer-consumer fusion*. An array is fused away when it is only ever loaded from, nothing that it reads is
written in between, and recomputing is no dearer than storing. The last array is tried first, so each sees its final
readers, and is copied just once.

    %t = array::map(%n): -> (%a[%i] * %b[%i])
    %y = array::map(%n): -> (%t[%i] + %c[%i])    ->    %y = array::map(%n): -> (%a[%i] * %b[%i] + %c[%i])
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from itertools import pairwise

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.costs import block_cost, has_expensive_op
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import Builder, is_small
from nbcompiler.passes.arrays.unroll_loops import split_axes

CHEAP = 3
"""An element that costs no more than this, as `a[i] * b[i]` does, is recomputed wherever it is wanted."""
TOLERATED, TOLERATED_ON_A_GPU = 8, 40
"""The most work that is repeated for each element, to save storing it."""


def fuse_for_threads(graph: Graph) -> None:
    """Fuse array ops by substitution, as for the CPU, but repeat more work to save a trip to memory.

    A GPU computes an `exp` in less time than it takes to store one and load it again. The reductions of a short axis
    will be merged, so an element that all of them read is computed once.
    """
    fuse_arrays(graph, TOLERATED_ON_A_GPU, merges_reductions=True)


def fuse_arrays(graph: Graph, tolerated: int = TOLERATED, merges_reductions: bool = False) -> None:
    Fuser(graph, tolerated, merges_reductions).fuse()


_IS_A_RESULT = "the array itself is needed"


def _counters(site: Node, outermost: Block) -> list[tuple[Value, Value | None]]:
    """The counters of the loops between a block and a node inside it, each with its length if that is at hand."""
    counters: list[tuple[Value, Value | None]] = []
    while site.block is not outermost and site.parent is not None:
        site = site.parent
        if site.kind == "prim::Loop":
            counters.append((Loop(site).item, None))
        elif site.kind != "prim::If":
            counters += [(i, n) for i, n in zip(site.blocks[0].params, site.inputs) if n.constant != 1]
    return counters


def _merged_counters(load: Node) -> list[Value]:
    """If a load is in a long reduction of a map, the counters of the map's unrolled axes."""
    for inner, outer in pairwise(load.ancestors()):
        if (inner.kind, outer.kind) == ("array::reduce", "array::map") and not is_small(inner.inputs):
            axes = split_axes(array_type(outer.output).order, outer.inputs, 1).unrolled
            return [outer.blocks[0].params[axis] for axis in axes]
    return []


def _is_in_ordered_writes(load: Node) -> bool:
    """Whether a load is in a scan or a scatter."""
    loop = load.parent
    return loop is not None and loop.attrs.get("role") == "fold" and bool(written_arrays(loop))


def _block_counters(index: Value) -> list[Value]:
    """The counters of an array op's own loops that add up to an index. Such loops cut an axis into disjoint blocks."""
    node = index.node
    if node.kind in ("index::add", "index::mul"):
        moving = (part for part in node.inputs if any("role" in outer.attrs for outer in part.node.ancestors()))
        return [counter for part in moving for counter in _block_counters(part)]
    return [index] if node.kind == "prim::Param" and node.parent and "role" in node.parent.attrs else []


class Fuser:
    def __init__(self, graph: Graph, tolerated: int, merges_reductions: bool = False) -> None:
        self.b, self.aliases, self.form = Builder(graph.block.end), Aliases(), Forms()
        self.tolerated, self.merges_reductions = tolerated, merges_reductions
        self.maps = graph.find("array::map")
        self.writers: dict[Block, list[tuple[Node, list[Value]]]] = {}
        self.costs: dict[Value, float] = {}
        """What an element costs if all that can fuse into it does."""
        for node in self.maps:
            fused = [array for array in read_arrays(node) if array in self.costs and self.is_as_large(array.node, node)]
            own = block_cost(node.blocks[0]) + sum(self.costs[array] - 1 for array in fused)
            if all(user.kind == "array::load" for user in node.output.users) and not node.attrs.get("sweep"):
                self.costs[node.output] = own

    def fuse(self) -> None:
        for node in reversed(self.maps):
            if not node.output.uses:
                node.destroy()
            elif refusal := self.refusal(node):
                if refusal is not _IS_A_RESULT:
                    node.remark(f"not fused: {refusal}")
            else:
                self.substitute(node)

    @staticmethod
    def is_as_large(source: Node, reader: Node) -> bool:
        return sum(n.constant != 1 for n in source.inputs) >= sum(n.constant != 1 for n in reader.inputs)

    def sites(self, node: Node) -> list[list[Node]]:
        """The loads from an array, with those of one element in one block together."""
        groups: dict[Hashable, list[Node]] = {}
        for load in node.output.users:
            where = None if self.is_fixed_element(node, load) else load.block
            groups.setdefault((where, *map(self.form, load.inputs[1:])), []).append(load)
        return list(groups.values())

    @staticmethod
    def is_fixed_element(node: Node, load: Node) -> bool:
        """Whether a load names an element that certainly exists, which can be computed where the array would be."""
        pairs = zip(load.inputs[1:], node.inputs)
        return all(
            index.is_constant and size.is_constant and 0 <= index.constant < size.constant for index, size in pairs
        )

    def refusal(self, node: Node) -> str | None:
        if any(user.kind != "array::load" for user in node.output.users):
            return _IS_A_RESULT
        if node.attrs.get("sweep"):
            return "it reduces along a slow axis, which is done a row at a time"
        sites = [group[0] for group in self.sites(node) if not self.is_fixed_element(node, group[0])]
        if blocker := self.writer_between(
            node, [load for load in node.output.users if not self.is_fixed_element(node, load)]
        ):
            return f"line {blocker.source.line if blocker.source else '?'} writes an array that it reads"
        cost = self.costs.get(node.output, math.inf)
        if cost <= CHEAP or not sites:
            return None
        counters = [_counters(site, node.block) for site in sites]
        if (
            is_small(node.inputs)
            and cost < math.inf
            and all(n is not None and is_small([n]) for c in counters for _, n in c)
        ):
            return None if len(sites) <= 4 else "it is small, and read in many places"
        if self.merges_reductions and cost < math.inf:
            counters = [[c for c in own if c[0] not in _merged_counters(site)] for site, own in zip(sites, counters)]
        if not all(map(self.visits_once, sites, counters)):
            return "each element would be computed many times"
        if self.is_too_dear(node, sites, cost):
            return f"it is read in {len(sites)} places"
        if block_cost(node.blocks[0]) == math.inf and any(has_expensive_op(site.block) for site in sites):
            return "its inner loop would keep the reader from being vectorised"
        if has_expensive_op(node.blocks[0]) and any(map(_is_in_ordered_writes, sites)):
            return "its reader takes one element at a time, and it is quicker in vectors"
        return None

    def is_too_dear(self, node: Node, sites: list[Node], cost: float) -> bool:
        """Whether computing an element at each of some loads repeats too much work."""
        return len(sites) > 1 and cost * (len(sites) - 1) > self.tolerated

    def visits_once(self, load: Node, counters: list[tuple[Value, Value | None]]) -> bool:
        """Whether every iteration of the loops around a load reads another element."""
        moving = {counter for counter, _ in counters}
        used = [[atom for atom, _ in self.form(index).terms if atom in moving] for index in load.inputs[1:]]
        in_blocks = {counter for index in load.inputs[1:] for counter in _block_counters(index)}
        return moving <= {atoms[0] for atoms in used if len(atoms) == 1} | in_blocks

    def writer_between(self, node: Node, loads: list[Node]) -> Node | None:
        if node.block not in self.writers:
            self.writers[node.block] = [(n, arrays) for n in node.block if (arrays := written_arrays(n))]
        last = max((outer.position for load in loads if (outer := load.ancestor_in(node.block))), default=0)
        between = [entry for entry in self.writers[node.block] if node.position < entry[0].position <= last]
        reads = read_arrays(node) if between else []
        return next((writer for writer, arrays in between if self.aliases.any_overlap(arrays, reads)), None)

    def substitute(self, node: Node) -> None:
        for group in self.sites(node):
            is_fixed = self.is_fixed_element(node, group[0])
            first = group[0] if is_fixed else min(group, key=lambda load: load.position)
            with self.b.before(node if is_fixed else first):
                (element,) = self.b.instantiate(node.blocks[0], first.inputs[1:])
            element.suggest_name(node.output.hint)
            for load in group:
                load.replace_with([element])
        node.destroy()
