"""Writes native IR: arrays, their elements, and loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.schema import Effect
from nbcompiler.ir.types import I64, SPAN, Array, Scalar
from nbcompiler.ops.arrays import ViewParts, array_type, dtype_of
from nbcompiler.ops.build.simplify import Operand, Simplifier
from nbcompiler.ops.pairs import has_parts, pairs_type

Indices = Sequence[Value]

SMALL = 16


def is_pure(node: Node) -> bool:
    """Whether a node gives one value that depends on its inputs alone, and may be computed anywhere."""
    return bool(node.inputs) and node.schema.effects == Effect.NONE and not node.blocks and len(node.outputs) == 1


class Builder(Simplifier):
    is_for_gradient = False
    """Whether what it writes will be differentiated, and so had best be plain."""

    def at_a_point(self, is_there: Value, exact: Operand, usual: Value) -> Value:
        """A select for one point of a smooth function. Only `usual` has the derivative, so a gradient prefers it."""
        if self.is_for_gradient:
            is_there = self.all(is_there, self.op("not", self.op("lt", self.op("abs", usual), math.inf)))
        return self.select(is_there, exact, usual)

    def pairs(self, x: Value) -> Value:
        """A complex array as a real one. Anything else stays as it is."""
        is_complex_array = isinstance(x.type, Array) and has_parts(x.type)
        return self.pure("complex::split", [x], pairs_type(array_type(x))) if is_complex_array else x

    def empty(self, sizes: Indices, dtype: np.dtype[Any], order: tuple[int, ...] = (), **attrs: bool | str) -> Value:
        return self.value("array::empty", sizes, fresh_type(sizes, dtype, order), **attrs)

    def resolve(self, array: Value, indices: Indices) -> tuple[Value, Indices]:
        """The same element as an index into the array beneath all views."""
        while array.node.kind == "array::view":
            starts, steps, _, axes = ViewParts.of(array.node)
            inner = list(starts)
            for index, step, moved in zip(indices, steps, axes):
                for axis in moved:
                    inner[axis] = self.add(self.mul(index, step), inner[axis])
            array, indices = array.node.inputs[0], inner
        return array, indices

    def load(self, array: Value, indices: Indices) -> Value:
        array, indices = self.resolve(array, indices)
        if array.node.kind == "complex::split" and indices[-1].is_constant:  # so that `z.real` can fuse with `z`
            return self.parts(self.load(array.node.inputs[0], indices[:-1]))[indices[-1].constant]
        return self.value("array::load", [array, *indices], Scalar(dtype_of(array).type))

    def store(self, array: Value, indices: Indices, value: Value) -> None:
        array, indices = self.resolve(array, indices)
        self.insert("array::store", [array, value, *indices])

    def _indexed(self, kind: str, sizes: Indices, elements: Callable[[Indices], Indices], **attrs: Any) -> Node:
        node = self.insert(kind, sizes, **attrs)
        body = node.add_block()
        params = [body.head.add_output(I64, "k" if kind == "array::reduce" else "i") for _ in sizes]
        with self.before(body.end):
            body.end.set_inputs(elements([self.index(0) if n.constant == 1 else i for i, n in zip(params, sizes)]))
        return node

    def map(
        self, sizes: Indices, element: Callable[[Indices], Value], order: tuple[int, ...] = (), **attrs: bool
    ) -> Value:
        """A new array, with `element(indices)` at each index."""
        node = self._indexed("array::map", sizes, lambda at: [element(at)], **attrs)
        return node.add_output(fresh_type(sizes, dtype_of(node.blocks[0].results[0]), order))

    def reduce(self, op: str, sizes: Indices, element: Callable[[Indices], Value]) -> Value:
        return self.reduce_several(op, sizes, lambda at: [element(at)]).output

    def reduce_several(self, op: str, sizes: Indices, elements: Callable[[Indices], Indices]) -> Node:
        node = self._indexed("array::reduce", sizes, elements, op=op)
        for result in node.blocks[0].results:
            node.add_output(I64 if op.startswith("arg") else result.type)
        return node

    def open_loop(self, start: Operand, stop: Operand, enter: Value, initial: Sequence[Value], **attrs: Any) -> Node:
        """A loop whose body is still to be written."""
        span = self.pure("prim::Span", [self.index(start), self.index(stop)], SPAN)
        node = self.insert("prim::Loop", [span, enter, *initial], **attrs)
        body = node.add_block()
        body.head.add_output(I64, "k" if attrs.get("role") == "fold" else "i")
        for value in initial:
            body.head.add_output(value.type)
            node.add_output(value.type)
        return node

    def open_loop_around(self, inner: Loop, count: Value, enter: Value) -> Node:
        """One that carries what another does. The first values may be of narrower layouts than the later ones."""
        node = self.open_loop(0, count, enter, [carried.initial for carried in inner.carried])
        for carried, param, final in zip(inner.carried, node.blocks[0].params[1:], node.outputs):
            param.type = final.type = carried.param.type
        return node

    def counted_loop(
        self,
        start: Operand,
        stop: Operand,
        initial: Sequence[Value],
        iteration: Callable[..., Sequence[Value]],
        **attrs: Any,
    ) -> Loop:
        """`iteration(counter, *carried)` writes the body, and gives the next carried values."""
        loop = Loop(self.open_loop(start, stop, self.flag(True), initial, **attrs))
        with self.before(loop.body.end):
            loop.body.end.set_inputs([self.flag(True), *iteration(*loop.body.params)])
        return loop

    def for_each(self, start: Operand, stop: Operand, iteration: Callable[[Value], object]) -> Node:
        """A loop whose iterations are independent."""

        def body(counter: Value) -> list[Value]:
            iteration(counter)
            return []

        return self.counted_loop(start, stop, [], body, role="map").node

    def for_all(
        self, sizes: Indices, axes: Sequence[int], iteration: Callable[[Indices], object], at: Indices = ()
    ) -> None:
        """A nest of such loops, over some axes. The other indices are those of `at`, or 0."""
        at = at or [self.index(0)] * len(sizes)
        if axes:
            self.for_each(
                0, sizes[axes[0]], lambda i: self.for_all(sizes, axes[1:], iteration, replaced(at, axes[0], i))
            )
        else:
            iteration(at)

    def fold_over(
        self, start: Operand, stop: Operand, initial: Sequence[Value], iteration: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """A loop that runs in order: `iteration(counter, *carried)` gives the next carried values."""
        return self.counted_loop(start, stop, initial, iteration, role="fold").node.outputs

    def count_strips(self, start: Operand, stop: Operand, width: Operand) -> Value:
        """How many strips of a width cover a range. With `strip`, this is all of *strip-mining*."""
        if self.index(start).constant == 0:
            return self.ceil_div(stop, width)
        return self.select(self.op("lt", start, stop), self.ceil_div(self.sub(stop, start), width), 0)

    def strip(self, start: Operand, stop: Operand, width: Operand, number: Value) -> tuple[Value, Value]:
        """Where a strip starts, and its length."""
        first = self.add(start, self.mul(number, width))
        return first, self.op("min", self.sub(stop, first), width)

    def choose(self, test: Value, usual: Callable[[], Sequence[Value]], otherwise: Sequence[Value]) -> list[Value]:
        """What `usual` writes and gives if a test holds, and otherwise some values that are at hand."""
        branch = self.branch(test)
        with self.before(branch.blocks[0].end):
            branch.blocks[0].end.set_inputs(usual())
        branch.blocks[1].end.set_inputs(otherwise)
        return [branch.add_output(value.type) for value in otherwise]

    def instantiate(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Write a copy of a block for these arguments, and give its results."""
        return self.clone_block(block, dict(zip(block.params, arguments, strict=True)))

    def clone_block(self, block: Block, renaming: Renaming) -> list[Value]:
        credit = self.source, self.origins
        for node in block:
            if is_pure(node):
                self.credit(node)
                old = node.output
                renaming[old] = self.pure(node.kind, self.renamed(node.inputs, renaming), old.type, **node.attrs)
                renaming[old].suggest_name(old.hint)
            elif node.kind != "prim::Constant":
                self.clone(node, renaming)
        self.source, self.origins = credit
        return self.renamed(block.results, renaming)


def replaced(items: Indices, axis: int, item: Value) -> list[Value]:
    return [*items[:axis], item, *items[axis + 1 :]]


def is_small(sizes: Indices) -> bool:
    """Whether an array is known to be so small that its elements are best kept as separate scalars."""
    return all(size.is_constant for size in sizes) and math.prod(int(size.constant) for size in sizes) <= SMALL


def is_short(loop: Loop) -> bool:
    return loop.start.is_constant and is_small([loop.stop])


def extent_of(size: Value) -> int | None:
    return int(size.constant) if size.is_constant else None


def fresh_type(sizes: Indices, dtype: np.dtype[Any], order: tuple[int, ...] = ()) -> Array:
    return Array(dtype, tuple(map(extent_of, sizes)), order)
