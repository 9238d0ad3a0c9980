"""A gradient as it is compiled for one nesting of its arguments in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context
from nbcompiler.frontend.unit import Uncompilable, header_of, unit_of
from nbcompiler.gradients.dispatch import GradientDispatcher, Wanted
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph
from nbcompiler.ops.values.trees import LEAF, Tree, bundled, take_apart
from nbcompiler.passes.gradients.refusals import no_gradient

FLOATS = frozenset({float, np.float64, np.float32, np.float16})

Nests = dict[int, tuple[Tree, list[Any]]]
"""By the position of each parameter that the gradient is taken by, its argument's nesting and leaves."""


def nest_of(argument: Any) -> tuple[Tree, list[Any]]:
    leaves: list[Any] = []
    return take_apart(argument, leaves), [*map(_checked, leaves)]


def _checked(leaf: Any) -> Any:
    if type(leaf) is np.ndarray and leaf.dtype.type in FLOATS:
        is_plain = leaf.flags.forc and leaf.flags.aligned and leaf.dtype.isnative
        return leaf if is_plain else leaf.astype(leaf.dtype.type)
    if type(leaf) in FLOATS or leaf is None:
        return float("nan") if leaf is np.nan else leaf  # that one object would be compiled in as a constant
    kind = f"an array of {leaf.dtype}" if type(leaf) is np.ndarray else type(leaf).__name__
    advice = " Write 3.0 for 3, or use .astype(float)." if "int" in kind else ""
    raise TypeError(
        f"a gradient is taken by floats, arrays of floats, and tuples, lists and dicts of those, not by {kind}.{advice}"
    )


class Case:
    def __init__(self, function: FunctionType, arguments: Sequence[Any], nests: Nests, wants_value: bool) -> None:
        """Lists and dicts are passed as records, unless the function turns out to need real ones."""
        self.function, self.trees = function, {position: tree for position, (tree, _) in nests.items()}
        self.wants_value = wants_value
        try:
            with compiling(Graph()):
                self.unit = unit_of(function)
                self.graph = pipeline.front_end(self.unit)
        except Uncompilable as obstacle:
            raise no_gradient(f"the whole function runs as Python, since {obstacle}", header_of(function)) from None
        self._pass_as(records=all(tree.fits_a_type() for tree in self.trees.values()))
        if self.as_records and set(self.trees.values()) != {LEAF}:
            try:
                self.dispatcher.variant_for(self.inputs(arguments, nests))
            except CompileError:
                self._pass_as(records=False)

    def _pass_as(self, records: bool) -> None:
        self.as_records = records
        trees = {position: None if records else tree for position, tree in self.trees.items()}
        context, wanted = Context(self.function.__globals__), Wanted(trees, self.wants_value)
        self.dispatcher = GradientDispatcher(self.graph, context, self.function, wanted)

    def inputs(self, arguments: Sequence[Any], nests: Nests) -> list[Any]:
        """What the graph is given for a value of each parameter."""
        inputs = list(arguments)
        for position, (tree, leaves) in nests.items():
            inputs[position] = tree.as_records(iter(leaves)) if self.as_records or tree is LEAF else bundled(leaves)
        return inputs

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        """The inverse of `inputs`."""
        arguments = list(inputs)
        for position, tree in self.trees.items():
            arguments[position] = tree.build(iter(nest_of(inputs[position])[1]))
        return arguments

    def nested(self, derivatives: Iterator[Any], nests: Nests) -> dict[int, Any]:
        """The derivatives by each argument, in that argument's own tuples, lists and dicts."""
        return {
            position: tree.build(None if leaf is None else next(derivatives) for leaf in leaves)
            for position, (tree, leaves) in nests.items()
        }
