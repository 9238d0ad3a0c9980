"""Guess which nodes of two unrelated graphs are the same, so that they can be compared as snapshots are.

Text holds no ids. Nodes are paired in order: first those that compute the same expression, then in the gaps those of
the same op, and last those that define the same variable.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher

from nbcompiler.ir.diff import blocks_of, plain_attributes
from nbcompiler.ir.graph import Block, Graph, Node, Value

Likeness = Callable[[Node], Hashable]


def adopt_ids(before: Graph, after: Graph) -> None:
    """Give each node and value of `after` the id of its counterpart in `before`, if it has one."""
    (old, old_expressions), (new, new_expressions) = _survey(before), _survey(after)
    likenesses: list[Likeness] = [
        (old_expressions | new_expressions).__getitem__,
        lambda node: node.kind,
        lambda node: tuple(value.hint for value in node.outputs if value.hint) or node,
    ]
    _adopt_values(before.inputs, after.inputs)
    for original, counterpart in _pairs(old, new, likenesses):
        counterpart.id = original.id
        _adopt_values(original.outputs, counterpart.outputs)
        for first, second in zip(blocks_of(original), blocks_of(counterpart)):
            _adopt_values(first.params, second.params)


def _adopt_values(originals: Sequence[Value], counterparts: Sequence[Value]) -> None:
    for original, counterpart in zip(originals, counterparts):
        counterpart.id = original.id


def _survey(graph: Graph) -> tuple[list[Node], dict[Node, int]]:
    """The nodes in order, each with a hash of the whole expression that it computes."""
    expressions: dict[Node, int] = {}
    values: dict[Value, int] = {}

    def walk(block: Block, seed: int) -> None:
        values.update({param: hash((seed, slot)) for slot, param in enumerate(block.params)})
        for node in block:
            operands = (values[value] for value in node.inputs)
            own = expressions[node] = hash((node.kind, *plain_attributes(node).items(), *operands))
            for inner in blocks_of(node):
                walk(inner, own)
            values.update({output: hash((own, slot)) for slot, output in enumerate(node.outputs)})

    walk(graph.block, 0)
    return list(expressions), expressions


def _pairs(old: list[Node], new: list[Node], likenesses: list[Likeness]) -> Iterator[tuple[Node, Node]]:
    if not likenesses:
        return
    likeness, *looser = likenesses
    matcher = SequenceMatcher(None, list(map(likeness, old)), list(map(likeness, new)), autojunk=False)
    for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        stretches = old[old_start:old_stop], new[new_start:new_stop]
        yield from zip(*stretches) if tag == "equal" else _pairs(*stretches, looser)
