"""What changed between two snapshots of a graph.

Snapshots are joined on identity, never on text, so a new name or number is no change. The things compared are *parts*:
each node, each parameter of a block, and each block's list of results.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import spell

HIDDEN = ("fallback",)
"""Attributes that are no part of the picture. A region's fallback is a frozen copy of an earlier stage."""


class Part(NamedTuple):
    key: str
    node: Node
    """For a parameter, the head of its block. For results, the end."""
    outputs: Sequence[Value]
    parent: str
    """The key of the node that owns the part's block, or "" at the top."""
    block: int
    meaning: Hashable
    """The op, its attributes and the identities of its operands."""

    @property
    def is_constant(self) -> bool:
        return self.node.kind == "prim::Constant"


def blocks_of(node: Node) -> list[Block]:
    """A node's own blocks, and then those of its subgraphs."""
    graphs = (value for name, value in node.attrs.items() if isinstance(value, Graph) and name not in HIDDEN)
    return [*node.blocks, *(graph.block for graph in graphs)]


def plain_attributes(node: Node) -> dict[str, str]:
    return {name: spell(value) for name, value in node.attrs.items() if not isinstance(value, Graph)}


def parts_of(graph: Graph) -> dict[str, Part]:
    """Every part at any depth, by key, in program order."""
    outside: dict[Value, Hashable] = {}

    def identify(value: Value) -> Hashable:
        return spell(value.constant) if value.is_constant else outside.get(value, value.id)

    def walk(block: Block, owner: Node | None, index: int) -> Iterator[Part]:
        parent, is_subgraph = str(owner.id) if owner else "", owner is not None and block.owner is None
        if owner and is_subgraph and len(owner.inputs) == len(block.params):
            # A node that moves into a subgraph still reads the same values, though now through parameters.
            outside.update(zip(block.params, map(identify, owner.inputs)))
        for param in block.params:
            # A subgraph may be rebuilt whole, and its parameters then keep only their names.
            key = f"{parent}.{index}%{param.name}" if is_subgraph else f"%{param.id}"
            yield Part(key, block.head, [param], parent, index, None)
        for node in block:
            meaning = node.kind, *plain_attributes(node).items(), *map(identify, node.inputs)
            yield Part(str(node.id), node, node.outputs, parent, index, meaning)
            for number, inner in enumerate(blocks_of(node)):
                yield from walk(inner, node, number)
        yield Part(f"{parent}.{index}>", block.end, [], parent, index, tuple(map(identify, block.results)))

    return {part.key: part for part in walk(graph.block, None, 0)}


def diff(before: Mapping[str, Part], after: Mapping[str, Part]) -> dict[str, str]:
    """The first mark that applies to each part that differs: added, removed, changed, moved or retyped.

    A constant has no mark, since it shows in the nodes that use it.
    """
    marks = {key: "removed" for key, part in before.items() if key not in after and not part.is_constant}
    displaced = reordered(before, after)
    for key, new in after.items():
        if new.is_constant:
            continue
        if (old := before.get(key)) is None:
            marks[key] = "added"
        elif old.meaning != new.meaning or len(old.outputs) != len(new.outputs):
            marks[key] = "changed"
        elif (old.parent, old.block) != (new.parent, new.block) or key in displaced:
            marks[key] = "moved"
        elif any(a.type != b.type for a, b in zip(old.outputs, new.outputs)):
            marks[key] = "retyped"
    return marks


def reordered(before: Mapping[str, Part], after: Mapping[str, Part]) -> set[str]:
    """The fewest parts whose moves within their blocks explain the new order."""
    rank = {key: position for position, key in enumerate(before)}
    siblings: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for key, new in after.items():
        if (old := before.get(key)) and (old.parent, old.block) == (new.parent, new.block) and not new.is_constant:
            siblings[new.parent, new.block].append(key)
    moved: set[str] = set()
    for keys in siblings.values():
        still = _longest_rise([rank[key] for key in keys])
        moved.update(key for key in keys if rank[key] not in still)
    return moved


def _longest_rise(numbers: Sequence[int]) -> set[int]:
    """A longest increasing subsequence of distinct numbers."""
    tails: list[int] = []
    previous: dict[int, int | None] = {}
    for number in numbers:
        length = bisect_left(tails, number)
        previous[number] = tails[length - 1] if length else None
        tails[length : length + 1] = [number]
    rise, last = set(), tails[-1] if tails else None
    while last is not None:
        rise.add(last)
        last = previous[last]
    return rise
