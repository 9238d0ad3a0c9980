"""Make each complex array a real one with a last axis of length 2, so that what follows needs only real numbers.

This is *scalar replacement of aggregates*. It comes after fusion, which is simpler on whole elements. Each part of a
map is written out by itself; the short axis is later unrolled, and what the two have in common is computed once. A sum
becomes two sums.

    %w : c128[n] = array::map(%n)            %w : f64[n, 2] = array::map(%n, 2)
      block0(%i): -> (conj(%z[%i]))    ->      block0(%i, %part): -> (select(%part == 0, %z[%i, 0], -%z[%i, 1]))
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import B8
from nbcompiler.ops.arrays import ViewParts, array_type
from nbcompiler.ops.build.builder import Builder, Indices
from nbcompiler.ops.pairs import has_parts, pairs_type
from nbcompiler.passes.common.fold_constants import fold_constants
from nbcompiler.passes.common.remove_dead_code import remove_dead_code


def split_complex(graph: Graph) -> None:
    if not any(has_parts(value.type) for node in graph.walk() for value in node.outputs):
        return
    remove_dead_code(graph)
    b = _Splitter(graph.block.end)
    for node in reversed(list(graph.walk())):  # inner blocks first, so that the copies are already split
        if node.kind in ("array::map", "array::reduce") and has_parts(node.output.type):
            b.rewrite(node, b.two_sums if node.kind == "array::reduce" else b.map_of_pairs)
    for node in graph.walk():
        if node.kind.startswith("array::") and any(has_parts(value.type) for value in (*node.inputs, *node.outputs)):
            b.rewrite(node, b.on_pairs)
    fold_constants(graph)
    remove_dead_code(graph)


class _Splitter(Builder):
    def rewrite(self, node: Node, write: Callable[[Node], Value | None]) -> None:
        self.anchor = node
        self.credit(node)
        result = write(node)
        if result is not None and node.output.type != result.type:  # an array, which its users still take as complex
            result.type = pairs_type(array_type(node.output))
            result.suggest_name(node.output.hint)
            result = self.value("complex::join", [result], node.output.type)
        node.replace_with([] if result is None else [result])

    def part_at(self, node: Node, part: int, indices: Indices) -> Value:
        return self.parts(self.instantiate(node.blocks[0], indices)[0])[part]

    def two_sums(self, node: Node) -> Value:
        return self.complex(*(self.reduce("add", node.inputs, partial(self.part_at, node, part)) for part in (0, 1)))

    def map_of_pairs(self, node: Node) -> Value:
        order = array_type(node.output).order
        if node.attrs.get("sweep"):  # it must stay one reduction, whose fastest axis is the array's own
            planes = [self.map(node.inputs, partial(self.part_at, node, part), order, sweep=True) for part in (0, 1)]

        def element(indices: Indices) -> Value:
            *place, part = indices
            if node.attrs.get("sweep"):
                return self.select(self.op("eq", part, 0), *(self.load(plane, place) for plane in planes))
            return self.select(self.op("eq", part, 0), *self.parts(self.instantiate(node.blocks[0], place)[0]))

        return self.map([*node.inputs, self.index(2)], element, (*order, len(order)))

    def on_pairs(self, node: Node) -> Value | None:
        inputs = [self.pairs(value) for value in node.inputs]
        zero, one, two = map(self.index, range(3))
        match node.kind:
            case "array::load":
                return self.complex(*(self.load(inputs[0], [*inputs[1:], part]) for part in (zero, one)))
            case "array::store":
                for part, value in zip((zero, one), self.parts(node.inputs[1])):
                    self.store(inputs[0], [*inputs[2:], part], value)
                return None
            case "array::assign":
                self.insert(node.kind, inputs)
                return None
            case "array::empty" | "array::reshape":
                return self.value(node.kind, [*inputs, two], **node.attrs)
            case "array::view":
                starts, steps, sizes, axes = ViewParts.of(node)
                operands = [inputs[0], *starts, zero, *steps, one, *sizes, two]
                return self.value(node.kind, operands, axes=(*axes, (len(starts),)))
            case "array::size":
                return self.shape(inputs[0])[int(node.attrs["axis"])]
        return self.pure(node.kind, inputs, B8)  # `array::same` and `array::is_dense`
