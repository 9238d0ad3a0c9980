"""The array primitives that have no block: allocation, access, views, assignment and the matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from nbcompiler.backends.mlir.memory import Layout
from nbcompiler.backends.mlir.scalars import Number
from nbcompiler.backends.mlir.values import GraphWriter, Held, writes
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.arrays import ViewParts, array_type


@writes("array::empty")
def _empty(w: GraphWriter, node: Node) -> Held:
    type_ = array_type(node.output)
    array = w.allocate(w.scalars(node.inputs), type_.dtype, type_.order, node.output.hint)
    if node.attrs.get("zeroed"):
        w.fill(array, w.number(0, type_.dtype))
    return array


@writes("array::size")
def _size(w: GraphWriter, node: Node) -> Held:
    return w.size(w.array(node.inputs[0]), node.attrs["axis"])


@writes("array::is_dense")
def _is_dense(w: GraphWriter, node: Node) -> Held:
    return w.is_dense(w.array(node.inputs[0]))


@writes("array::load")
def _load(w: GraphWriter, node: Node) -> Held:
    array, *place = node.inputs
    return w.load(w.array(array), w.scalars(place), node.output.hint or array.hint)


@writes("array::store")
def _store(w: GraphWriter, node: Node) -> None:
    array, item, *place = node.inputs
    w.store(w.array(array), w.scalars(place), w.scalar(item))


@writes("array::view")
def _view(w: GraphWriter, node: Node) -> Held:
    base, (starts, steps, sizes, axes) = w.layout(w.array(node.inputs[0])), ViewParts.of(node)

    def total(terms: Sequence[Number]) -> Number:
        return reduce(lambda x, y: w.apply("add", x, y), terms) if terms else w.number(0, I64.dtype)

    def distance(count: Value, axis: int) -> Number:
        stride = base.strides[axis]
        return stride if count.constant == 1 else w.apply("mul", w.scalar(count), stride)

    offset = total([base.offset, *(distance(start, axis) for axis, start in enumerate(starts) if start.constant != 0)])
    strides = [total([distance(step, axis) for axis in moved]) for step, moved in zip(steps, axes)]
    return w.window(Layout(base.buffer, offset, strides), w.scalars(sizes), node.output.hint)


@writes("array::reshape")
def _reshape(w: GraphWriter, node: Node) -> Held:
    base, sizes = w.layout(w.array(node.inputs[0])), w.scalars(node.inputs[1:])
    return w.window(Layout(base.buffer, base.offset, w.dense_strides(sizes)), sizes, node.output.hint)


@writes("array::assign")
def _assign(w: GraphWriter, node: Node) -> None:
    target, source = map(w.array, node.inputs)
    if w.aliases.may_overlap(*node.inputs):
        temporary = w.allocate(w.sizes(source), source.dtype, hint="temporary")
        w.copy(source, temporary)
        source = temporary
    w.copy(source, target)


@writes("array::matmul")
def _matmul(w: GraphWriter, node: Node) -> None:
    out, left, right = map(w.array, node.inputs)
    w.fill(out, w.number(0, out.dtype))
    w.op(f"linalg.matmul ins({left}, {right} : {left.type}, {right.type}) outs({out} : {out.type})")
