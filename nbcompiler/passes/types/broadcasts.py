"""Write out each broadcast, so that all the arrays that meet in a pointwise op have the shape of its result.

%y : f64[n, m] = py::add(%x, %row)    ->    %row.1 : f64[n, m] = py::expand[axes=(0,)](%row, %x)
                                            %y : f64[n, m] = py::add(%x, %row.1)
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import split_arguments
from nbcompiler.ir.types import Array
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.passes.types.type_rules import live_nodes

ELEMENTWISE = {*OPERATORS, *IN_PLACE, "np::where", "np::clip"} - {"py::matmul", "py::imatmul"}
ELEMENTWISE |= {f"np::{name}" for name, x in vars(np).items() if isinstance(x, np.ufunc) and x.signature is None}


def stretched_axes(operand: Array, result: Array) -> tuple[int, ...]:
    new = result.rank - operand.rank
    return tuple(k for k, extent in enumerate(result.shape) if k < new or operand.shape[k - new] == 1 != extent)


def make_broadcasts_explicit(graph: Graph) -> None:
    for node in list(live_nodes(graph.block)):
        if node.kind in ELEMENTWISE and len(node.outputs) == 1 and isinstance(result := node.output.type, Array):
            arrays = _array_operands(node)
            for slot, value in arrays.items():
                if axes := stretched_axes(array_type(value), result):
                    others = [other for other in arrays.values() if other is not value]
                    type_ = replace(array_type(value), shape=result.shape, order=(), packing="strided", writable=False)
                    node.set_input(slot, Cursor(node).value("py::expand", [value, *others], type_, axes=axes))
                    node.inputs[slot].suggest_name(value.hint)


def _array_operands(node: Node) -> dict[int, Value]:
    """By their slots. An array with no axes is left alone, as a scalar is: NumPy has quicker rules for those."""
    positional, named = split_arguments(node.inputs, node.attrs.get("keywords", ()))
    places = [*range(len(positional)), *(len(positional) + k for k, name in enumerate(named) if name == "out")]
    arrays = {slot: node.inputs[slot] for slot in places if isinstance(node.inputs[slot].type, Array)}
    return {slot: value for slot, value in arrays.items() if array_type(value).rank}


def fold_broadcasts(graph: Graph) -> None:
    """Point out a broadcast that is seldom meant, and then fold each into its op, which repeats by index at no cost.

    A column that meets a vector gives a whole table: `y - prediction`, on f64[n, 1] and f64[n], is f64[n, n].

    %row.1 = py::expand[axes=(0,)](%row, %x)
    %y = py::add(%x, %row.1)                    ->    %y = py::add(%x, %row)
    """
    for node in dict.fromkeys(user for expand in graph.find("py::expand") for user in expand.output.users):
        if _is_column_and_vector(node):
            given = " and ".join(str(value.node.inputs[0].type) for value in node.inputs)
            node.remark(f"{given} broadcast to {node.output.type}; if one value for each row was meant, use ravel()")
    for expand in graph.find("py::expand"):
        expand.output.replace_with(expand.inputs[0])
        expand.destroy()


def _is_column_and_vector(node: Node) -> bool:
    sources = {
        value.node.attrs["axes"]: value.node.inputs[0] for value in node.inputs if value.node.kind == "py::expand"
    }
    if len(node.inputs) != 2 or sources.keys() != {(0,), (1,)}:
        return False
    vector, column = sources[0,], sources[1,]
    is_on_purpose = column.node.kind == "py::getitem"  # as in `x[:, None] - x`
    return (array_type(vector).rank, array_type(column).rank) == (1, 2) and not is_on_purpose
