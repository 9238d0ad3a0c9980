"""Make the tape of plain arrays: one for each dtype, with the index of its top, which loops and branches carry.

A run of pushes makes room once, by moving to a longer array if it must. An array is popped by a map, so that fusion
reads it where it lies.

    tape::push(%tape, %x)    ->    %items.1 = prim::If(%is_full) ... a longer copy of %items
                                   array::store(%items.1, %x, %top)
                                   %top.1 = index::add(%top, 1)
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import reduce
from typing import Any

import numpy as np

from nbcompiler.abi.heap_layout import words_in
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import F64, I64, Array, Type
from nbcompiler.library.tracing.words import new_block
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder, Indices
from nbcompiler.passes.gradients.arrays import is_array
from nbcompiler.passes.gradients.variables import State, Variables

FIRST_LENGTH, GROWTH = 1 << 10, 4
"""Pages that are never touched cost nothing, so a tape grows fast, and is seldom copied."""


def lower_tapes(graph: Graph) -> None:
    for new in graph.find("tape::new"):
        b, state = Builder(new), State()
        for dtype in dict.fromkeys(_dtype_for(node) for node in new.output.users if node.kind != "tape::size"):
            state["items", dtype], state["top", dtype] = b.empty([b.index(FIRST_LENGTH)], dtype), b.index(0)
            state["items", dtype].suggest_name("tape")
        _Tapes().block(graph.block, state)
        new.destroy()


def _entry(node: Node) -> tuple[Value, Indices]:
    """What is pushed or popped, and its sizes."""
    return (node.inputs[1], node.inputs[2:]) if node.kind == "tape::push" else (node.output, node.inputs[1:])


def _is_copied_array(node: Node) -> bool:
    return is_array(_entry(node)[0]) and not node.attrs


def _dtype_for(node: Node) -> np.dtype[Any]:
    value, _ = _entry(node)
    if _is_copied_array(node):
        return dtype_of(value)
    return F64.dtype if dtype_of(value).kind == "f" and not node.attrs else I64.dtype


def _position(b: Builder, start: Value, array: Value, sizes: Indices, at: Indices) -> Value:
    return b.add(
        reduce(lambda so_far, k: b.add(b.mul(so_far, sizes[k]), at[k]), array_type(array).order, b.index(0)), start
    )


class _Tapes(Variables):
    def __init__(self) -> None:
        self.has_room: set[Node] = set()

    def assigned_by(self, node: Node) -> Collection[Hashable]:
        parts = {"tape::push": ("items", "top"), "tape::pop": ("top",)}.get(node.kind, ())
        return [(part, _dtype_for(node)) for part in parts]

    def type_of(self, variable: Any) -> Type:
        part, dtype = variable
        return I64 if part == "top" else Array(dtype, (None,))

    def rewrite(self, node: Node, state: State) -> None:
        b = Builder(node)
        if node.kind == "tape::push":
            self._make_room(b, node, state)
            self._push(b, node, state)
        elif node.kind == "tape::pop":
            self._pop(b, node, state)
        elif node.kind == "tape::size":
            tops: Any = (pair for pair in state.items() if pair[1].type == I64)
            node.replace_with([reduce(b.add, (b.mul(top, key[1].itemsize) for key, top in tops), b.index(0))])

    def _make_room(self, b: Builder, push: Node, state: State) -> None:
        """For this push and those like it that come straight after."""
        if push in self.has_room:
            return
        dtype = _dtype_for(push)
        items, top = state["items", dtype], state["top", dtype]
        needed = top
        while push.kind == "tape::push":
            if _dtype_for(push) == dtype:
                needed = b.add(needed, b.product(_entry(push)[1]))
                self.has_room.add(push)
            push = push.next

        def longer_copy() -> list[Value]:
            longer = b.empty([b.mul(needed, GROWTH)], dtype)
            b.fold_over(0, top, [], lambda k: b.store(longer, [k], b.load(items, [k])) or [])  # type: ignore[func-returns-value]
            return [longer]

        (roomy,) = b.choose(b.op("lt", b.shape(items)[0], needed), longer_copy, [items])
        roomy.type, state["items", dtype] = self.type_of(("items", dtype)), roomy
        roomy.suggest_name("tape")

    def _push(self, b: Builder, node: Node, state: State) -> None:
        (value, sizes), dtype = _entry(node), _dtype_for(node)
        items, top = state["items", dtype], state["top", dtype]
        if _is_copied_array(node):
            axes = [axis for axis in array_type(value).order if sizes[axis].constant != 1]
            b.for_all(sizes, axes, lambda at: b.store(items, [_position(b, top, value, sizes, at)], b.load(value, at)))
        elif node.attrs:
            b.insert("heap::set", [box := new_block(b, words_in(value.type)), value])
            b.store(items, [top], box)
        else:
            b.store(items, [top], b.cast(value, dtype))
        state["top", dtype] = b.add(top, b.product(sizes))
        node.destroy()

    def _pop(self, b: Builder, node: Node, state: State) -> None:
        (value, sizes), dtype = _entry(node), _dtype_for(node)
        items = state["items", dtype]
        top = state["top", dtype] = b.sub(state["top", dtype], b.product(sizes))
        if _is_copied_array(node):
            order = array_type(value).order
            node.replace_with([b.map(sizes, lambda at: b.load(items, [_position(b, top, value, sizes, at)]), order)])
        elif node.attrs:
            node.replace_with([b.value("heap::get", [b.load(items, [top])], value.type)])
        else:
            node.replace_with([b.cast(b.load(items, [top]), dtype_of(value))])
