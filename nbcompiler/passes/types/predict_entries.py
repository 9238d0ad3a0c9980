"""Where a dict holds unlike values, as a record does, predict which kind lies under a constant key.

This is *type speculation*. The prediction comes from the caller's dicts and from the stores under that key. It is
checked on each lookup.

    %e = py::getitem(%agent, "energy")    ->    %v : str | float = py::getitem(%agent, "energy")
                                                %e : float = py::likely[kinds="number"](%v)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.ir.control import unchecked
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import kinds_in
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import Array, alternatives
from nbcompiler.ops.python import entry_of
from nbcompiler.passes.calls.context import Call, example_of

LOOKUPS = ("py::getitem", "prelude::stored")


def predict_entries(graph: Graph, call: Call) -> bool:
    changed = False
    for lookup in [node for node in graph.walk() if _is_unpredicted(node)] if call.may_leave else ():
        if prediction := _of_array(lookup, call) or _of_kinds(lookup, call):
            likely = Cursor(lookup.next).value("py::likely", **prediction)
            lookup.output.replace_with(likely)
            likely.node.add_input(lookup.output)
            likely.node.source, changed = lookup.source, True
    return changed


def _is_unpredicted(node: Node) -> bool:
    return node.kind in LOOKUPS and type(node.inputs[1].constant) is str and node.next.kind != "py::likely"


def is_mixed_entry(value: Value) -> bool:
    """Whether a value may yet get a prediction of its kind."""
    return _is_unpredicted(value.node) and len(kinds_in(value.type)) > 1


def _of_array(lookup: Node, call: Call) -> dict[str, Any] | None:
    """One of several unlike arrays is taken to keep its rank and dtype."""
    container, key = lookup.inputs
    if sum(isinstance(member, Array) for member in alternatives(lookup.output.type)) < 2:
        return None
    example = entry_of(example_of(unchecked(container), call), key.constant)
    return {"rank": example.ndim, "dtype": example.dtype} if type(example) is np.ndarray else None


def _of_kinds(lookup: Node, call: Call) -> dict[str, Any] | None:
    if not is_mixed_entry(lookup.output):
        return None
    key, possible = lookup.inputs[1].constant, kinds_in(lookup.output.type)
    stored = [
        value
        for node in lookup.graph.walk()
        if node.kind in ("py::setitem", "prim::DictConstruct")
        for name, value in zip(node.inputs, node.inputs[1:])
        if type(name.constant) is str and name.constant == key and not is_mixed_entry(value)
    ]
    seen = possible & call.kinds_by_key[key].union(*(kinds_in(value.type) for value in stored))
    return {"kinds": " ".join(sorted(seen))} if seen and seen != possible else None
