"""Decide where each node runs, and gather the native ones into regions.

A region is a longest run of nodes, loops and all, that have a native form. What is left runs on the host, in order: as
a `prim::LibraryCall` if it is one call into NumPy, and otherwise as a `prim::PythonOp`, with the reason. A run that
waits on a type which only a run can tell is a deferred region, and is compiled when it is reached.

    %y = np::exp(%x)             %y = prim::Region[subgraph=...](%x)
    %z = py::call(%f, %y)   ->   %z = prim::PythonOp[op="py::call", reason="..."](%f, %y)
"""

from __future__ import annotations

import enum
from itertools import groupby
from typing import Any

import numpy as np

from nbcompiler.ir.control import enclosing_loops, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, free_values
from nbcompiler.ir.rewrite import outline
from nbcompiler.ir.types import ANY, Array, Literal, Record, Type, Union
from nbcompiler.library.registry import rule_for
from nbcompiler.ops.slots import is_native
from nbcompiler.ops.typeof import NUMPY_OBJECT, Scripted
from nbcompiler.passes.infer import is_pinned_read, live_arms
from nbcompiler.passes.predict import predict, type_at_use

GLUE = {"prim::Constant", "prim::Uninitialized", "prim::TupleConstruct", "py::slice", "py::iterable"}
GLUE |= {"py::peek", "py::bound", "py::publish"}
"""Ops that only pass values about. They run wherever their neighbours do, and have no placement of their own."""


class Place(enum.IntEnum):
    """A node with blocks has the greatest place of anything in them."""

    NATIVE = enum.auto()
    DEFERRED = enum.auto()
    LIBRARY = enum.auto()
    PYTHON = enum.auto()


def is_cold(arm: Block) -> bool:
    """Whether an arm just raises. Native code hands it to Python whole."""
    return any(node.kind == "prim::Raise" for node in arm) and not has_loop(arm)


def warm_blocks(node: Node) -> list[Block]:
    return [arm for arm in live_arms(node) if not is_cold(arm)] if node.kind == "prim::If" else node.blocks


def form_regions(graph: Graph) -> None:
    _Placer(graph).block(graph.block)


def _leaves(type_: Type) -> list[Type]:
    parts = type_.fields if isinstance(type_, Record) else type_.members if isinstance(type_, Union) else None
    return [type_] if parts is None else [leaf for part in parts for leaf in _leaves(part)]


def _is_from_numpy(value: Any) -> bool:
    owner = getattr(value, "__self__", value)
    modules = getattr(value, "__module__", None), type(owner).__module__
    return any(str(module).partition(".")[0] in ("numpy", "scipy") for module in modules)


def _is_library_call(node: Node) -> bool:
    """Whether NumPy does all the work of a node, and calls no Python back."""
    types = [leaf for value in node.inputs for leaf in _leaves(type_at_use(value))]
    constants = [type_.value for type_ in types if isinstance(type_, Literal)]
    if any(callable(value) and not isinstance(value, type) and not _is_from_numpy(value) for value in constants):
        return False
    if node.kind == "py::call":
        return _is_from_numpy(node.inputs[0].constant)
    if node.kind.startswith(("builtins::", "math::")) and node.kind != "builtins::abs":
        return False
    if node.kind.startswith("np::") or (node.kind == "py::method" and _is_from_numpy(node.inputs[0].constant)):
        return True
    numeric = all(is_native(type_) or type_ == NUMPY_OBJECT for type_ in types)
    subjects = types[:1] if node.kind in ("py::method", "py::getattr", "py::getitem", "py::setitem") else types
    is_on_array = any(isinstance(type_, Array) or type_ == NUMPY_OBJECT for type_ in subjects)
    return node.kind.startswith("py::") and node.kind != "py::snippet" and is_on_array and numeric


def _reason(node: Node) -> str:
    callee = node.inputs[0].constant if node.kind == "py::call" else None
    if node.kind == "py::snippet":
        return f"{node.attrs['code'].label} is not compiled"
    if callee is not None:
        name = getattr(callee.py_func if isinstance(callee, Scripted) else callee, "__name__", type(callee).__name__)
        return f"{name}() is called as it is"
    if node.kind == "py::call":
        return "what it calls is known only at run time"
    if node.kind.endswith("_cell"):
        return "an inner function shares this variable"
    if node.kind in ("py::method", "py::getattr", "py::setattr") and rule_for(node) is None:
        return f".{node.attrs['name']} has no native form"
    return predict(node).refusal or "it is too little work to leave Python for"


class _Placer:
    def __init__(self, graph: Graph) -> None:
        self.writes = graph.find("py::publish")
        self.places: dict[Node, Place] = {}
        self.has_python = any(self.place(node) is Place.PYTHON and node.kind not in GLUE for node in graph.block)

    def place(self, node: Node) -> Place:
        if node not in self.places:
            inner = [self.place(child) for block in warm_blocks(node) for child in block]
            self.places[node] = max([self.own_place(node), *inner])
        return self.places[node]

    def own_place(self, node: Node) -> Place:
        types = [leaf for value in node.inputs for leaf in _leaves(type_at_use(value))]
        if node.kind == "py::peek":
            return Place.PYTHON if is_pinned_read(node, self.writes) else Place.NATIVE
        if node.blocks or node.kind in ("prim::Constant", "prim::Uninitialized", "prim::Raise", "py::publish"):
            types += [] if node.kind == "prim::Constant" else [leaf for v in node.outputs for leaf in _leaves(v.type)]
            if not all(is_native(type_) or type_ == ANY for type_ in types):
                return Place.PYTHON
            if ANY in types:
                return Place.DEFERRED
            return Place.PYTHON if node.kind == "prim::Loop" and predict(node).refusal else Place.NATIVE
        prediction = predict(node)
        if prediction.refusal is None and "array::library" in prediction.primitives:
            return Place.LIBRARY
        if prediction.refusal is None:
            # Outside loops NumPy's own BLAS is used: a second one would fight it for the cores.
            return (
                Place.LIBRARY
                if "array::matmul" in prediction.primitives and not enclosing_loops(node)
                else Place.NATIVE
            )
        may_be_native = rule_for(node) is not None or node.kind in ("py::method", "py::getattr")
        if may_be_native and ANY in types and all(is_native(type_) or type_ == ANY for type_ in types):
            return Place.DEFERRED if rule_for(node) or hasattr(np.ndarray, node.attrs["name"]) else Place.PYTHON
        return (
            Place.LIBRARY if _is_library_call(node) or (node.kind in GLUE and NUMPY_OBJECT in types) else Place.PYTHON
        )

    def block(self, block: Block) -> None:
        nodes = [node for node in block if node.kind != "prim::Constant"]
        for may_compile, group in groupby(nodes, lambda node: self.place(node) <= Place.DEFERRED):
            run = list(group)
            if not may_compile or not self.make_region(run):
                self.host_all(run, may_compile)

    def host_all(self, run: list[Node], may_compile: bool) -> None:
        """A run that cannot be one region may still hold native stretches."""
        is_mixed = may_compile and len({self.place(node) for node in run}) > 1
        for place, group in groupby(run, self.place):
            part = list(group)
            if not (is_mixed and place is Place.NATIVE and self.make_region(part)):
                for node in part:
                    self.host(node)

    def make_region(self, run: list[Node]) -> bool:
        work = [node for node in self.warm_nodes(run) if node.kind not in GLUE]
        is_deferred = any(self.place(node) is Place.DEFERRED for node in run)
        is_heavy = any(map(self.is_heavy, work))
        if not work or not (is_heavy or not (self.has_python or enclosing_loops(run[0]))):
            return False
        peeks = [node for outer in run for node in outer.walk() if node.kind == "py::peek"]
        waits = any(ANY in _leaves(value.type) for value in (*free_values(run), *(peek.output for peek in peeks)))
        if is_deferred and not waits:
            return False  # compiling it later would learn nothing new
        first = next(node for node in run if node not in peeks)
        shared: dict[object, Node] = {}
        for peek in (peek for peek in peeks if not is_pinned_read(peek, self.writes)):
            twin = shared.setdefault((peek.attrs["variable"].key, peek.output.type), peek.move_before(first))
            if twin is not peek:
                peek.replace_with(twin.outputs)
        outline(
            [node for node in run if node not in peeks], "prim::Region", **({"deferred": True} if is_deferred else {})
        )
        return True

    def warm_nodes(self, run: list[Node]) -> list[Node]:
        return [*run, *(n for node in run for block in warm_blocks(node) for n in self.warm_nodes(list(block)))]

    def is_heavy(self, node: Node) -> bool:
        """Whether a node loops, so that native code can gain more than the call to it costs."""
        if node.blocks or node.kind == "prim::Raise":
            return node.kind == "prim::Loop"
        if self.place(node) is Place.DEFERRED:
            is_numpy = node.kind.startswith("np::") or any(isinstance(v.type, Array) for v in node.inputs)
            return not enclosing_loops(node) or (is_numpy and node.kind not in ("py::getitem", "py::setitem"))
        return bool({"array::map", "array::reduce", "prim::Loop"} & predict(node).primitives)

    def host(self, node: Node) -> None:
        for block in warm_blocks(node):
            self.block(block)
        if node.blocks or node.kind in GLUE or node.kind == "prim::Raise":
            return
        place = self.place(node)
        is_library = place is Place.LIBRARY or (place < Place.LIBRARY and not self.has_python)
        if place is Place.LIBRARY:
            reason = "NumPy's own routine does this"
        else:
            reason = "it only joins library calls" if is_library else _reason(node)
        node.kind, node.attrs = (
            "prim::LibraryCall" if is_library else "prim::PythonOp",
            {"op": node.kind, "reason": reason, **node.attrs},
        )
