"""The numbers that sizes and loop bounds have in the call that is explored, where its arguments decide them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nbcompiler.abi.slots import slot_types
from nbcompiler.explore.compilation import Subject
from nbcompiler.explore.nests import KERNEL, is_compilers_branch
from nbcompiler.explore.shapes import Shapes
from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.ops.arrays import declared_sizes, dtype_of
from nbcompiler.ops.scalars import SCALAR_OPS


def by_slot(values: list[Value]) -> list[Value | None]:
    """For each slot that some of the host's values take in a region, the value, if it takes only that one."""
    return [value if len(slots) == 1 else None for value in values for slots in [slot_types(value.type)] for _ in slots]


class Extents:
    def __init__(self, graph: Graph, shapes: Shapes, subject: Subject | None) -> None:
        self.shapes = shapes
        self.given: dict[Value, Any] = dict(zip(graph.inputs, (subject and subject.arguments) or ()))
        self.captured: dict[Value, Value] = {}
        """For a kernel's parameter, the region's value."""
        self._crossed: dict[Value, Value | None] = {}
        self._known: dict[Value, Any] = {}
        self._merged: dict[Value, list[int | None]] = {}
        for node in graph.walk():
            if node.kind == "py::peek" and subject and node.attrs["variable"].key in subject.variables:
                self.given[node.output] = subject.variables[node.attrs["variable"].key][1]
            elif "fallback" in node.attrs:
                self._crossed.update(zip(node.subgraph.inputs, by_slot(node.inputs)))
        for kernel in graph.find(KERNEL):
            self.captured.update(zip(kernel.subgraph.inputs, kernel.inputs))

    def outer(self, value: Value) -> Value:
        return self.captured.get(value, value)

    def integer(self, value: Value, counters: Mapping[Value, int] | None = None) -> int | None:
        """`counters` gives a number to the counters of some loops."""
        if counters or value not in self._known:
            memory = (
                dict[Value, Any]({counter: np.int64(n) for counter, n in counters.items()}) if counters else self._known
            )
            with np.errstate(all="ignore"):
                number = self._number(value, memory)
        else:
            number = self._known[value]
        return int(number) if isinstance(number, int | np.integer | np.bool_) else None

    def _number(self, value: Value, memory: dict[Value, Any]) -> Any:
        if self._known.get(value) is not None:
            return self._known[value]
        if value not in memory:
            memory[value] = self._work_out(value, memory)
        return memory[value]

    def _work_out(self, value: Value, memory: dict[Value, Any]) -> Any:
        node = value.node
        if outer := self.captured.get(value) or self._crossed.get(value):
            return self._number(outer, memory)
        if value.is_constant or value in self.given:
            number = self.given.get(value, value.constant)
            return (
                number
                if isinstance(number, float | np.generic) or (isinstance(number, int) and abs(number) < 2**63)
                else None
            )
        if node.kind == "array::size":
            return self.shape(node.inputs[0])[node.attrs["axis"]]
        if node.kind in SCALAR_OPS or node.kind in ("scalar::select", "scalar::cast"):
            operands = []
            for operand in node.inputs:
                if (number := self._number(operand, memory)) is None or not isinstance(operand.type, Scalar):
                    return None
                operands.append(
                    number if isinstance(number, np.generic) else np.array(number).astype(dtype_of(operand))[()]
                )
            return node.schema.evaluate(*operands) if node.schema.evaluate else operands[0].astype(dtype_of(value))
        return self.shapes.length(value.type.size) if isinstance(value.type, Scalar) else None

    def is_known(self, value: Value) -> bool:
        with np.errstate(all="ignore"):
            return self._number(value, self._known) is not None

    def foregone_arm(self, node: Node) -> Block | None:
        """If the compiler has made this branch, and it can be told which way it goes, that arm."""
        if node.kind != "prim::If":
            return None
        if node.attrs.get("usual"):
            return node.blocks[0]
        test = self.integer(node.inputs[0]) if is_compilers_branch(node) else None
        return None if test is None else node.blocks[0 if test else 1]

    def shape(self, array: Value) -> list[int | None]:
        assert isinstance(array.type, Array)
        lengths = [self.shapes.length(extent) for extent in array.type.shape]
        if None not in lengths:
            return lengths
        found: list[int | None] = []
        if isinstance(self.given.get(array), np.ndarray):
            found = list(self.given[array].shape)
        elif sizes := declared_sizes(array):
            found = [self.integer(size) for size in sizes]
        elif outer := self.captured.get(array) or self._crossed.get(array):
            found = self.shape(outer) if isinstance(outer.type, Array) else []
        else:
            found = list(self._merged_shape(array))
        found += [None] * len(lengths)  # a complex array has one more axis inside a region
        return [other if length is None else length for length, other in zip(lengths, found)]

    def _merged_shape(self, array: Value) -> list[int | None]:
        """The lengths on which the arms of a branch agree, or which a loop leaves as they first were."""
        if array in self._merged:
            return self._merged[array]
        arm = self.foregone_arm(array.node)
        sources = [arm.results[array.node.outputs.index(array)]] if arm else flows_into(array)
        sources = [each for each in sources if isinstance(each.type, Array) and each.node.kind != "prim::Uninitialized"]
        assumed, earlier = self.shape(sources[0]) if sources else [], dict(self._merged)
        while True:
            self._merged[array] = assumed
            agreed = [n if set(others) <= {n} else None for n, *others in zip(assumed, *map(self.shape, sources[1:]))]
            if agreed == assumed:
                return agreed
            assumed, self._merged = agreed, dict(earlier)
            self._known.clear()  # some may rest on the assumption
