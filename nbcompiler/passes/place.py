"""Decide where each node runs, and gather the native ones into regions.

A region is a longest run of nodes, loops and all, that have a native form. What is left runs on the host, in order: as
a `prim::LibraryCall` if it is one call into NumPy, and otherwise as a `prim::PythonOp`, with the reason. A run that
waits on a type which only a run can tell is a deferred region, and is compiled when it is reached. A random draw,
a sort, a search or a call of LAPACK is native only in a region that does many.

    %y = np::exp(%x)             %y = prim::Region[subgraph=...](%x)
    %z = py::call(%f, %y)   ->   %z = prim::PythonOp[op="py::call", reason="..."](%f, %y)
"""

from __future__ import annotations

import enum
from itertools import groupby
from types import FunctionType
from typing import Any

import numpy as np

from nbcompiler.ir.control import BRANCHES, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, Value, free_values
from nbcompiler.ir.rewrite import outline
from nbcompiler.ir.types import ANY, Array, Literal, Record, Ref, Type, leaves
from nbcompiler.library.registry import may_be_native, rule_for
from nbcompiler.ops import markers
from nbcompiler.ops.slots import is_native
from nbcompiler.ops.typeof import GENERATOR, NUMPY_OBJECTS, Scripted
from nbcompiler.passes.globals import is_in_handler
from nbcompiler.passes.predict import MAKE_OBJECTS, is_only_read, live_arms, predict, type_at_use
from nbcompiler.passes.tasks import is_upkeep, loops_in_task

GLUE = {"prim::Constant", "prim::Uninitialized", "prim::TupleConstruct", "py::slice", "py::iterable"}
GLUE |= {"py::peek", "py::bound", "py::publish", "py::new_cell", "py::read_cell", "py::write_cell"}
GLUE |= {"py::has_class", "py::as_class", "py::other_class", "py::are_tuples", "py::entry", "py::foreseen"}
"""Ops that only pass values about. They run wherever their neighbours do, and have no placement of their own."""
READ_AHEAD = ("py::peek", "py::entry")
"""The host reads these before a region starts."""
FEW_TURNS = 8
"""So few calls of a routine take less time than entering a region, which matters if a loop of the host repeats it."""


TOO_SMALL = "it is too little work to leave Python for"
ON_PURPOSE = "it is marked with `ignore`"
FOR_TASKS = {
    "prim::Fork": "the host starts the task on a thread",
    "prim::Wait": "the host waits for the task",
    "prim::RpcAsync": "Dask takes the call to a worker",
    "prim::CallFunction": "the function forks and calls itself, so it is compiled on its own",
}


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
    return [arm for arm in live_arms(node) if not is_cold(arm)] if node.kind in BRANCHES else node.blocks


def form_regions(graph: Graph) -> None:
    Placer(graph).block(graph.block)


def hosted_sites(graph: Graph, device: str) -> set[int]:
    """Where the lists and dicts are made that would have to enter a region. Those cannot be in the native heap."""
    placer, sites = Placer(graph, device), set[int]()

    def note(type_: Type) -> None:
        for ref in leaves(type_):
            if isinstance(ref, Ref):
                sites.update(ref.sites if ref.cls in (list, dict) else ())
                for _, field in ref.fields:
                    note(field)

    def visit(block: Block) -> None:
        for may_compile, run in placer.runs(block):
            if may_compile:
                read = (
                    value
                    for node in placer.warm_nodes(run)
                    if node.kind != "prim::TupleConstruct"
                    for value in node.inputs
                )
                for value in set(free_values(run)).intersection(read):
                    note(value.type)
            else:
                for inner in (inner for node in run for inner in warm_blocks(node)):
                    visit(inner)

    visit(graph.block)
    return sites


def _is_from_numpy(value: Any) -> bool:
    owner = getattr(value, "__self__", value)
    modules = getattr(value, "__module__", None), type(owner).__module__
    return any(str(module).partition(".")[0] in ("numpy", "scipy") for module in modules)


def _is_library_call(node: Node) -> bool:
    """Whether NumPy does all the work of a node, and calls no Python back."""
    types = [leaf for value in node.inputs for leaf in leaves(type_at_use(value))]
    constants = [type_.value for type_ in types if isinstance(type_, Literal)]
    if any(callable(value) and not isinstance(value, type) and not _is_from_numpy(value) for value in constants):
        return False
    if node.kind in ("py::call", "py::apply"):
        return _is_from_numpy(node.inputs[0].constant)
    if node.kind.startswith(("builtins::", "math::")) and node.kind != "builtins::abs":
        return False
    if node.kind.startswith(("np::", "scipy::")) or (
        node.kind == "py::method" and _is_from_numpy(node.inputs[0].constant)
    ):
        return True
    numeric = all((is_native(type_) and not isinstance(type_, Ref)) or type_ in NUMPY_OBJECTS for type_ in types)
    subjects = types[:1] if node.kind in ("py::method", "py::getattr", "py::getitem", "py::setitem") else types
    is_on_array = any(isinstance(type_, Array) or type_ in NUMPY_OBJECTS for type_ in subjects)
    return node.kind.startswith("py::") and node.kind != "py::snippet" and is_on_array and numeric


def _takes_few_turns(loop: Node) -> bool:
    items = loop.inputs[0].type
    fields = items.fields if isinstance(items, Record) and items.cls is range else ()
    bounds = [field.value for field in fields if isinstance(field, Literal)]
    return len(bounds) == 3 and bounds[2] != 0 and not range(*bounds)[FEW_TURNS:]


def _multiplies(node: Node) -> bool:
    """Whether a node is a product that BLAS does. With no other work beside it, NumPy may as well make the call."""
    return not node.blocks and node.kind != "prim::Raise" and "array::matmul" in predict(node).primitives


def _reason(node: Node) -> str:
    callee = node.inputs[0].constant if node.kind == "py::call" else None
    if isinstance(callee, FunctionType) and callee in markers.IGNORED:
        return ON_PURPOSE
    if node.kind == "py::snippet":
        return f"{node.attrs['code'].label} is not compiled"
    if callee is not None:
        name = getattr(callee.py_func if isinstance(callee, Scripted) else callee, "__name__", type(callee).__name__)
        return f"{name}() is called as it is"
    if node.kind == "py::call":
        return "what it calls is known only at run time"
    if node.kind == "py::closure":
        return "this function is kept or passed on, so Python must make it"
    if node.kind in ("py::method", "py::getattr", "py::setattr") and not may_be_native(node):
        return f".{node.attrs['name']} has no native form"
    return predict(node).refusal or TOO_SMALL


class Placer:
    def __init__(self, graph: Graph, device: str = "cpu") -> None:
        self.device = device
        self.places: dict[Node, Place] = {}
        self.for_loops: set[Node] = set()
        """The nodes that call a routine, or pass a generator on."""
        nodes = self.warm_nodes(list(graph.block))
        self.has_python = any(self.place(n) is Place.PYTHON and not n.blocks and n.kind not in GLUE for n in nodes)

    def place(self, node: Node) -> Place:
        if node not in self.places:
            inner = [self.place(child) for block in warm_blocks(node) for child in block]
            self.places[node] = max([self.own_place(node), *inner])
        return self.places[node]

    def own_place(self, node: Node) -> Place:
        types = [leaf for value in node.inputs for leaf in leaves(self.type_for_placing(value))]
        if node.kind in (*READ_AHEAD, "py::expect"):  # an annotation is gone before regions are formed
            return Place.NATIVE
        if GENERATOR in types or any(GENERATOR in leaves(value.type) for value in node.outputs):
            self.for_loops.add(node)
        if node.kind in FOR_TASKS or is_upkeep(node):
            return Place.LIBRARY
        if node.kind == "prim::Try" and has_loop(node.blocks[0]):
            return Place.LIBRARY  # an interrupt in a native loop must reach the handler
        if node.blocks or node.kind in ("prim::Constant", "prim::Uninitialized", "prim::Raise", "py::publish"):
            types += [] if node.kind == "prim::Constant" else [leaf for v in node.outputs for leaf in leaves(v.type)]
            if not all(is_native(type_) or type_ == ANY for type_ in types):
                return Place.PYTHON
            if ANY in types:
                return Place.DEFERRED
            return Place.PYTHON if node.kind == "prim::Loop" and predict(node).refusal else Place.NATIVE
        prediction = predict(node)
        is_taken_apart = node.kind in ("prim::TupleUnpack", "py::getitem") and isinstance(node.inputs[0].type, Record)
        if (is_taken_apart or node.kind in ("prim::Enter", "prim::Exit")) and self.is_from_library(node.inputs[0]):
            return Place.LIBRARY  # NumPy's named tuples, and `np.errstate`, are NumPy's to deal with
        if prediction.refusal is None:
            self.for_loops.update([node] if prediction.is_routine else [])
            return Place.LIBRARY if "array::library" in prediction.primitives else Place.NATIVE
        could_be_native = rule_for(node) is not None or node.kind in ("py::method", "py::getattr")
        if (
            could_be_native
            and (node.kind not in MAKE_OBJECTS or (node.kind == "prim::ListConstruct" and is_only_read(node.output)))
            and ANY in types
            and all(is_native(type_) or type_ == ANY for type_ in types)
        ):
            is_on_list = isinstance(types[0], Ref) and rule_for(node, types[0].cls)
            may_be = is_on_list or rule_for(node) or hasattr(np.ndarray, node.attrs["name"])
            return Place.DEFERRED if may_be else Place.PYTHON
        return (
            Place.LIBRARY
            if _is_library_call(node) or (node.kind in GLUE and bool(set(NUMPY_OBJECTS) & set(types)))
            else Place.PYTHON
        )

    def type_for_placing(self, value: Value) -> Type:
        """Whatever reads a list display waits with it for the types of its items."""
        is_waiting = value.node.kind == "prim::ListConstruct" and self.place(value.node) is Place.DEFERRED
        return ANY if is_waiting else type_at_use(value)

    def is_from_library(self, value: Value) -> bool:
        node = value.node
        return node.kind == "prim::LibraryCall" or (
            bool(node.inputs) and not node.blocks and self.place(node) is Place.LIBRARY
        )

    def runs(self, block: Block) -> list[tuple[bool, list[Node]]]:
        """A block in stretches, each with whether it may be compiled. Routines that no loop needs go to the host."""
        for may_compile, run in self.stretches(block):
            if may_compile and not (self.device == "cpu" and self.repeats_routine(run)):
                self.places.update({node: Place.LIBRARY for node in run if self.calls_routine(node)})
        return self.stretches(block)

    def stretches(self, block: Block) -> list[tuple[bool, list[Node]]]:
        nodes = [node for node in block if node.kind != "prim::Constant"]
        return [(key, list(run)) for key, run in groupby(nodes, lambda node: self.place(node) <= Place.DEFERRED)]

    def calls_routine(self, node: Node) -> bool:
        return not self.for_loops.isdisjoint(self.warm_nodes([node]))

    def repeats_routine(self, run: list[Node]) -> bool:
        def does_many(node: Node) -> bool:
            if node.kind == "prim::Loop":
                return self.calls_routine(node) and not (loops_in_task(run[0]) and _takes_few_turns(node))
            return node in self.for_loops and not node.blocks and predict(node).is_batch

        return any(map(does_many, self.warm_nodes(run)))

    def block(self, block: Block) -> None:
        for may_compile, run in self.runs(block):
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
        if not work or not (is_heavy or not (self.has_python or loops_in_task(run[0]) or any(map(_multiplies, work)))):
            return False
        peeks = [node for outer in run for node in outer.walk() if node.kind in READ_AHEAD and not is_in_handler(node)]
        waits = any(ANY in leaves(value.type) for value in (*free_values(run), *(peek.output for peek in peeks)))
        if is_deferred and not waits:
            return False  # compiling it later would learn nothing new
        first = next(node for node in run if node not in peeks)
        shared: dict[object, Node] = {}
        for peek in peeks:
            what = (*peek.inputs, peek.attrs["key"]) if peek.inputs else peek.attrs["variable"].key
            twin = shared.setdefault((what, peek.output.type), peek.move_before(first))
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
            is_numpy = node.kind.startswith(("np::", "scipy::")) or any(isinstance(v.type, Array) for v in node.inputs)
            return not loops_in_task(node) or (is_numpy and node.kind not in ("py::getitem", "py::setitem"))
        return not _multiplies(node) and bool({"array::map", "array::reduce", "prim::Loop"} & predict(node).primitives)

    def host(self, node: Node) -> None:
        for block in warm_blocks(node):
            self.block(block)
        if node.blocks or node.kind in GLUE or node.kind == "prim::Raise":
            return
        place = Place.LIBRARY if _multiplies(node) else self.place(node)
        is_library = place is Place.LIBRARY or (place < Place.LIBRARY and not self.has_python)
        if place is Place.LIBRARY:
            usual = "the host keeps track of the tasks" if is_upkeep(node) else "NumPy's own routine does this"
            reason = FOR_TASKS.get(node.kind, usual)
        else:
            reason = "it only joins library calls" if is_library else _reason(node)
        node.kind, node.attrs = (
            "prim::LibraryCall" if is_library else "prim::PythonOp",
            {"op": node.kind, "reason": reason, **node.attrs},
        )
