"""New arrays and views that are like those of the forward pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from nbcompiler.analysis.aliases import base_of
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import Array
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Builder, Indices

Lookup = Callable[[Value], Value]
"""Gives a value of the forward pass, as the backward pass has it."""


def is_array(value: Value) -> bool:
    return isinstance(value.type, Array)


def own_type(array: Value) -> Array:
    """The type of a new array that is laid out as this one is."""
    type_ = array_type(array)
    return Array(type_.dtype, tuple(n if isinstance(n, int) else None for n in type_.shape), type_.order)


def copied(b: Builder, array: Value, sizes: Indices) -> Value:
    return b.map(sizes, lambda at: b.load(array, at), array_type(array).order)


def zeros_like(b: Builder, array: Value, sizes: Indices) -> Value:
    return b.map(sizes, lambda _: b.constant(0, dtype_of(array)), array_type(array).order)


def same_view(b: Builder, view: Value, base: Value, primal: Lookup = lambda value: value) -> Value:
    """Of another array, which has the shape and the order of the one beneath the view."""
    if view is base_of(view):
        return base
    node, type_ = view.node, replace(array_type(view), writable=True, overlaps=False)
    attrs = node.attrs if node.kind == "array::view" else {"is_view": True}
    return b.pure(
        node.kind, [same_view(b, node.inputs[0], base, primal), *map(primal, node.inputs[1:])], type_, **attrs
    )
