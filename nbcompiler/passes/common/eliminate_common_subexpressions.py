"""Compute each thing once.

This is *value numbering, with store-to-load forwarding*. Two nodes are the same if their ops, inputs and blocks are,
and no write between them can reach what they read. A load after a store to the same element is the value that was
stored. Two arrays are merged only if both are just read.

    %a = array::load(%x, %i)            %a = array::load(%x, %i)
    %b = array::load(%x, %i)      ->    %c = scalar::mul(%a, %a)
    %c = scalar::mul(%a, %b)
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Hashable

from nbcompiler.analysis.aliases import VIEWS, Aliases, is_only_read, read_arrays, written_arrays
from nbcompiler.analysis.costs import block_cost
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import Array
from nbcompiler.ops.build.builder import is_pure


def eliminate_common_subexpressions(graph: Graph) -> None:
    _Numbering().block(graph.block, ChainMap())


def _shape_of(node: Node, local: dict[Value, int]) -> Hashable:
    """A node's structure, with the values that it defines numbered in order."""
    parts: list[Hashable] = [node.kind, *node.attrs.items(), *(local.get(value, value) for value in node.inputs)]
    for block in node.blocks:
        local.update({param: len(local) + k for k, param in enumerate(block.params)})
        parts += [_shape_of(inner, local) for inner in (*block, block.end)]
    local.update({output: len(local) + k for k, output in enumerate(node.outputs)})
    return *parts, *(output.type for output in node.outputs if not isinstance(output.type, Array))


def _is_worth_sharing(array: Node) -> bool:
    """An array of one number is quicker written again than stored."""
    return is_only_read(array.output) and block_cost(array.blocks[0]) > 0


class _Numbering:
    def __init__(self) -> None:
        self.aliases = Aliases()
        self.versions: Counter[Value | None] = Counter()
        """How often each root has been written. A read is known by the versions that it saw."""

    def seen(self, arrays: list[Value]) -> Hashable:
        return frozenset((root, self.versions[root]) for array in arrays for root in self.aliases.roots(array))

    def write(self, node: Node) -> None:
        self.versions.update(root for array in written_arrays(node) for root in self.aliases.roots(array))

    def await_others(self, loop: Loop) -> None:
        """A loop that may stop early may be waiting for another thread to set an element of the caller's array."""
        roots = {
            root for node in loop.body if node.kind == "array::load" for root in self.aliases.roots(node.inputs[0])
        }
        self.versions.update(root for root in roots if root is None or root in loop.node.graph.inputs)

    def block(self, block: Block, available: ChainMap[Hashable, list[Value]]) -> None:
        for node in block:
            if node.kind == "prim::Loop" or not node.blocks:
                self.write(node)  # on a later iteration, all of a loop's writes come before all of its reads
            if node.kind == "prim::Loop" and not Loop(node).runs_to_end and not Loop(node).is_generated:
                self.await_others(Loop(node))
            for inner in node.blocks:
                self.block(inner, available.new_child())
            if node.kind == "array::store":
                array, value, *indices = node.inputs
                available[array, *indices, self.seen([array])] = [value]
            elif (key := self.key(node)) is not None and available.setdefault(key, node.outputs) is not node.outputs:
                node.replace_with(available[key])

    def key(self, node: Node) -> Hashable:
        if node.kind == "array::load":
            return *node.inputs, self.seen(node.inputs[:1])
        if node.kind == "array::reduce" or (node.kind == "array::map" and _is_worth_sharing(node)):
            return _shape_of(node, {}), getattr(node.outputs[0].type, "order", ()), self.seen(read_arrays(node))
        is_function = is_pure(node) or node.kind == "routine::element"
        return _shape_of(node, {}) if is_function and node.kind not in VIEWS else None
