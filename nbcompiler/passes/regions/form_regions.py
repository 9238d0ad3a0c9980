"""Decide where each node runs, and gather the native ones into regions.

This is *graph partitioning*. A region is a longest run of nodes, loops and all, that have a native form and can pay for
entering it. What is left runs on the host, in order: as a `prim::LibraryCall` if it is one call into NumPy, and
otherwise as a `prim::PythonOp`, with the reason. A run that waits on a type which only a run can tell is a deferred
region, and is compiled when it is reached. A random draw, a sort, a search or a call of LAPACK is native only in a
region that does many.

    %y = np::exp(%x)             %y = prim::Region[subgraph=...](%x)
    %z = py::call(%f, %y)   ->   %z = prim::PythonOp[op="py::call", reason="..."](%f, %y)
"""

from __future__ import annotations

import enum
from itertools import groupby
from types import FunctionType
from typing import Any

import numpy as np

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Block, Graph, Node, Value, free_values
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.rewrite import Cursor, outline
from nbcompiler.ir.types import ANY, CONTAINERS, Array, Literal, Object, Record, Ref, Type, refs_in
from nbcompiler.library.solvers import calls_solver
from nbcompiler.library.tracing.rules import RECEIVERS, has_formula, may_be_native, rule_for
from nbcompiler.ops import markers
from nbcompiler.ops.values.typeof import APPENDED, GENERATOR, NUMPY_OBJECTS
from nbcompiler.passes.regions.cost_model import ITERATING, Estimate, is_blas_call, is_eager
from nbcompiler.passes.regions.crossing_costs import cost_of_crossing
from nbcompiler.passes.regions.unstable_loops import REARRANGED, is_unstable
from nbcompiler.passes.types.futures import is_upkeep, loops_in_task
from nbcompiler.passes.types.type_rules import (
    FORMATTING,
    GLUE,
    MAKE_OBJECTS,
    READ_AHEAD,
    UNKNOWN_OPERAND,
    is_only_read,
    is_reached,
    predict,
    type_at_use,
    warm_blocks,
    warm_nodes,
)

FEW_ITERATIONS = 8
"""So few calls of a routine take less time than entering a region, which matters if a loop of the host repeats it."""
LARGEST_REGION = 3000
"""In generic nodes. Compiling takes longer than in proportion beyond this, so a longer run is cut."""
SHOW_MEMORY = frozenset({"ctypes", "data", "resize", "__array_interface__"})
"""These attributes depend on how long an array lives and on what refers to it, so the user's frame must hold it."""

TOO_SMALL = "it is too little work to pay for entering native code"
TOO_LARGE = (
    f"the loop has more than {LARGEST_REGION:,} operations, with its helpers, and would take too long to compile"
)
ON_PURPOSE = "it is marked with `ignore`"
A_ROUTINE = "NumPy's own routine does this"
A_SOLVER = "SciPy's own solver runs, and is handed native code for the function where that pays"
FOR_TASKS = {
    "prim::Fork": "the host starts the task on a thread",
    "prim::Wait": "the host waits for the task",
    "prim::RpcAsync": "Dask takes the call to a worker",
    "prim::CallFunction": "the function forks and calls itself, so it is compiled on its own",
}
ON_ANY_OBJECT = ("py::getattr", "py::setattr", "py::method", "py::call")


class Place(enum.IntEnum):
    """A node with blocks has the greatest place of anything in them."""

    NATIVE = enum.auto()
    DEFERRED = enum.auto()
    LIBRARY = enum.auto()
    PYTHON = enum.auto()


def form_regions(graph: Graph) -> None:
    Placer().block(graph.block)


def hosted_sites(graph: Graph, device: str) -> set[int]:
    """Where the lists and dicts are made that would have to enter a region. Those cannot be in the native heap."""
    placer, sites = Placer(device), set[int]()

    def note(type_: Type) -> None:
        for ref in leaves(type_):
            if isinstance(ref, Ref) and not any(inner.is_callers for inner in refs_in(ref)):
                sites.update(ref.sites - APPENDED.sites if ref.cls in CONTAINERS else ())
                for _, field in ref.fields:
                    note(field)

    def visit(block: Block) -> None:
        for may_compile, run in placer.runs(block):
            if may_compile:
                readers = (node for node in warm_nodes(run) if node.kind != "prim::TupleConstruct")
                read = (value for node in readers for value in node.inputs)
                for value in set(free_values(run)).intersection(read):
                    note(value.type)
                made = (node for node in run if node.kind in ("prim::ListConstruct", "prim::DictConstruct"))
                sites.update(node.id for node in made if not is_eager() and _is_only_given_out(node, run))
            else:
                for inner in (inner for node in run for inner in warm_blocks(node)):
                    visit(inner)

    visit(graph.block)
    return sites


def _is_only_given_out(node: Node, run: list[Node]) -> bool:
    """Python makes a container sooner than it copies one."""
    users = (user for user in node.output.users if user.ancestor_in(node.block) in run)
    return all(user.kind == "prim::TupleConstruct" and _is_only_given_out(user, run) for user in users)


def _is_from_numpy(value: Any) -> bool:
    owner = getattr(value, "__self__", value)
    modules = getattr(value, "__module__", None), type(owner).__module__
    return any(str(module).partition(".")[0] in ("numpy", "scipy") for module in modules)


def _may_run_python(type_: Type) -> bool:
    """Whether a routine that is given such a value may call the user's code."""
    if isinstance(type_, Literal):
        return callable(type_.value) and not isinstance(type_.value, type) and not _is_from_numpy(type_.value)
    if isinstance(type_, Ref):
        return type_ != GENERATOR and type_.cls not in (list, dict, str)
    return isinstance(type_, Object) and type_ not in NUMPY_OBJECTS and type_.name not in ("list", "tuple", "int")


def _is_library_call(node: Node) -> bool:
    """Whether NumPy does all the work of a node, and calls no Python back."""
    types = [leaf for value in node.inputs for leaf in leaves(type_at_use(value))]
    if calls_solver(node):
        return False
    if any(map(_may_run_python, types)) or any(value.node.kind == "py::closure" for value in node.inputs):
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


def _has_few_iterations(loop: Node) -> bool:
    items = loop.inputs[0].type
    fields = items.fields if isinstance(items, Record) and items.cls is range else ()
    bounds = [field.value for field in fields if isinstance(field, Literal)]
    return len(bounds) == 3 and bounds[2] != 0 and not range(*bounds)[FEW_ITERATIONS:]


def _primitives(node: Node) -> frozenset[str]:
    return frozenset() if node.blocks or node.kind in (*GLUE, "prim::Raise") else predict(node).primitives


def _makes_text(node: Node) -> bool:
    """Python is as quick at this, so it too is native only for the sake of a loop."""
    return node.kind in FORMATTING or "heap::call_out" in _primitives(node)


def _may_be_interrupted(node: Node) -> bool:
    """Whether native code for a node polls for signals or allocates an array, and so may raise with no checkpoint."""
    return node.kind == "prim::Loop" or not _primitives(node).isdisjoint({*ITERATING, "array::empty"})


def reason_of(node: Node, place: Place) -> str:
    """Why a node runs on the host."""
    if place is Place.LIBRARY:
        return FOR_TASKS.get(node.kind, "the host keeps track of the tasks" if is_upkeep(node) else A_ROUTINE)
    callee = node.inputs[0].constant if node.kind == "py::call" else None
    if node.kind != "py::snippet" and calls_solver(node):
        return A_SOLVER
    if isinstance(callee, FunctionType) and callee in markers.IGNORED:
        return ON_PURPOSE
    if node.kind == "py::snippet":
        return f"{node.attrs['code'].label} is not compiled"
    if callee is not None:
        return f"{getattr(callee, '__name__', type(callee).__name__)}() is called as it is"
    if node.kind == "py::call":
        return "what it calls is known only at run time"
    if node.kind == "py::closure":
        return "this function is kept or passed on, so Python must make it"
    is_named = node.kind in ("py::method", "py::getattr", "py::setattr")
    if is_named and (not may_be_native(node) or node.attrs["name"] in SHOW_MEMORY):
        return f".{node.attrs['name']} has no native form"
    if node.kind == "prim::Loop" and is_unstable(node):
        return REARRANGED
    if node.blocks:
        return "what the loop runs over, or a variable that it changes, is a Python object"
    if place is Place.PYTHON:
        return predict(node).refusal or "the function looks at the `.base` of arrays, so NumPy makes its views"
    return UNKNOWN_OPERAND if place is Place.DEFERRED else predict(node).refusal or TOO_SMALL


class Placer:
    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.places: dict[Node, Place] = {}
        self._looks_at_bases: bool | None = None
        self.for_loops: set[Node] = set()
        """The nodes that call a routine, or pass a generator on."""

    def place(self, node: Node) -> Place:
        if node not in self.places:
            inner = [self.place(child) for block in warm_blocks(node) for child in block]
            self.places[node] = max([self.own_place(node), *inner])
        return self.places[node]

    def own_place(self, node: Node) -> Place:
        types = [leaf for value in node.inputs for leaf in leaves(self.type_for_placing(value))]
        if node.kind == "py::peek" and not is_native(node.output.type):  # a region cannot pass such a value on
            if any(user.kind not in READ_AHEAD and is_reached(user) for user in node.output.users):
                return Place.LIBRARY
        if node.kind in (*READ_AHEAD, "py::expect"):  # an annotation is gone before regions are formed
            return Place.NATIVE
        if GENERATOR in types or any(GENERATOR in leaves(value.type) for value in node.outputs):
            self.for_loops.add(node)
        if node.kind in FOR_TASKS or is_upkeep(node):
            return Place.LIBRARY
        if node.kind == "prim::Try" and any(map(_may_be_interrupted, warm_nodes(list(node.blocks[0])))):
            return Place.LIBRARY  # an interrupt or a MemoryError must reach the handler
        if node.blocks or node.kind in ("prim::Constant", "prim::Uninitialized", "prim::Raise", "py::publish"):
            types += [] if node.kind == "prim::Constant" else [leaf for v in node.outputs for leaf in leaves(v.type)]
            if not all(is_native(type_) or type_ == ANY for type_ in types):
                return Place.PYTHON
            if ANY in types:
                return Place.DEFERRED
            if node.kind == "prim::Loop" and (predict(node).refusal or self.is_too_large([node]) or is_unstable(node)):
                return Place.PYTHON
            return Place.NATIVE
        if node.kind in ("py::method", "py::getattr") and node.attrs["name"] in SHOW_MEMORY:
            return Place.PYTHON
        prediction = predict(node)
        if "array::view" in prediction.primitives and self.looks_at_bases(node.graph):
            return Place.PYTHON  # beneath a native view of a new array lies only a flat buffer
        is_taken_apart = node.kind in ("prim::TupleUnpack", "py::getitem") and isinstance(node.inputs[0].type, Record)
        if (is_taken_apart or node.kind in ("prim::Enter", "prim::Exit")) and self.is_from_library(node.inputs[0]):
            return Place.LIBRARY  # NumPy's named tuples, and `np.errstate`, are NumPy's to deal with
        if prediction.refusal is None:
            self.for_loops.update([node] if prediction.is_routine or _makes_text(node) else [])
            return Place.LIBRARY if prediction.is_library_call else Place.NATIVE
        if node.kind in ON_ANY_OBJECT and types[:1] == [ANY] and enclosing_loops(node):
            if all(is_native(type_) or type_ == ANY for type_ in types):
                return Place.DEFERRED  # it may prove to be an instance or a closure of the user's
        could_be_native = rule_for(node) is not None or node.kind in ("py::method", "py::getattr") or has_formula(node)
        if (
            could_be_native
            and (node.kind not in MAKE_OBJECTS or (node.kind == "prim::ListConstruct" and is_only_read(node.output)))
            and ANY in types
            and all(is_native(type_) or type_ == ANY for type_ in types)
        ):
            receivers = [types[0].cls] if isinstance(types[0], Ref) else RECEIVERS
            may_be = any(rule_for(node, cls) for cls in receivers) or has_formula(node)
            may_be = may_be or hasattr(np.ndarray, node.attrs.get("name", ""))
            return Place.DEFERRED if may_be else Place.PYTHON
        return (
            Place.LIBRARY
            if _is_library_call(node) or (node.kind in GLUE and bool(set(NUMPY_OBJECTS) & set(types)))
            else Place.PYTHON
        )

    def looks_at_bases(self, graph: Graph) -> bool:
        if self._looks_at_bases is None:
            owners = (n.inputs[0] for n in graph.walk() if n.attrs.get("name") == "base" and n.kind == "py::getattr")
            self._looks_at_bases = any(isinstance(owner.type, Array) or owner.type == ANY for owner in owners)
        return self._looks_at_bases

    @staticmethod
    def is_too_large(run: list[Node]) -> bool:
        return sum(node.kind not in GLUE for node in warm_nodes(run)) > LARGEST_REGION

    def type_for_placing(self, value: Value) -> Type:
        """Whatever reads a list display waits with it for the types of its items."""
        is_waiting = value.node.kind == "prim::ListConstruct" and self.place(value.node) is Place.DEFERRED
        return ANY if is_waiting else type_at_use(value)

    def is_from_library(self, value: Value) -> bool:
        node = value.node
        return node.kind == "prim::LibraryCall" or (
            bool(node.inputs)
            and not node.blocks
            and node.kind != "prim::PythonOp"
            and self.place(node) is Place.LIBRARY
        )

    def runs(self, block: Block) -> list[tuple[bool, list[Node]]]:
        """A block in stretches, each with whether it may be compiled. Routines that no loop needs go to the host."""
        for may_compile, run in self.stretches(block):
            if may_compile and not (self.device == "cpu" and self.repeats_routine(run)):
                self.places.update({node: Place.LIBRARY for node in run if self.calls_routine(node)})
        return [(may_compile, part) for may_compile, run in self.stretches(block) for part in self.cut(run)]

    def stretches(self, block: Block) -> list[tuple[bool, list[Node]]]:
        nodes = [node for node in block if node.kind != "prim::Constant"]
        return [(key, list(run)) for key, run in groupby(nodes, lambda node: self.place(node) <= Place.DEFERRED)]

    def cut(self, run: list[Node]) -> list[list[Node]]:
        if len(run) < 2 or not self.is_too_large(run):
            return [run]
        return [*self.cut(run[: len(run) // 2]), *self.cut(run[len(run) // 2 :])]

    def calls_routine(self, node: Node) -> bool:
        return not self.for_loops.isdisjoint(warm_nodes([node]))

    def repeats_routine(self, run: list[Node]) -> bool:
        def does_many(node: Node) -> bool:
            if node.kind == "prim::Loop":
                return self.calls_routine(node) and not (loops_in_task(run[0]) and _has_few_iterations(node))
            return node in self.for_loops and not node.blocks and predict(node).is_batch

        return any(map(does_many, warm_nodes(run)))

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
        work = [node for node in warm_nodes(run) if node.kind not in GLUE]
        is_deferred = any(self.place(node) is Place.DEFERRED for node in run)
        reads = [node for node in warm_nodes(run) if node.kind in READ_AHEAD]
        crossing = [*free_values(run), *(node.output for node in reads)]
        if is_deferred and not any(ANY in leaves(value.type) for value in crossing):
            return False  # compiling it later would learn nothing new
        if not work or self.is_too_large(run) or not self.is_worth_it(run, work, crossing):
            return False
        if is_deferred:  # it may turn out to run Python, after which anything that was read ahead would be stale
            outline(run, "prim::Region", deferred=True)
        else:
            outline(read_ahead(run, reads), "prim::Region")
        return True

    def is_worth_it(self, run: list[Node], work: list[Node], crossing: list[Value]) -> bool:
        """Whether there are sizes for which a run pays. A product with no other work is NumPy's own call of BLAS."""
        products = [node for node in work if _primitives(node) and is_blas_call(node)]
        if products and not any(map(_may_be_interrupted, set(work) - set(products))):
            return False
        if is_eager():
            return True
        inside = {inner for node in run for inner in node.walk()}
        used = [
            v for node in run for v in node.outputs if any(u.ancestor_in(run[0].block) not in inside for u in v.users)
        ]
        cost = cost_of_crossing(run, (value.type for value in (*crossing, *used) if not value.is_constant))
        return Estimate(run).thresholds(cost) != []

    def host(self, node: Node) -> None:
        if node.kind == "prim::Loop" and self.is_too_large([node]):
            node.attrs["reason"] = TOO_LARGE
        elif node.kind == "prim::Loop" and self.own_place(node) is Place.PYTHON:
            node.attrs["reason"] = reason_of(node, Place.PYTHON)
        elif node.kind == "prim::Loop" and self.place(node) <= Place.DEFERRED:
            node.attrs["reason"] = TOO_SMALL if self.place(node) is Place.NATIVE else UNKNOWN_OPERAND
        for block in warm_blocks(node):
            self.block(block)
        if node.blocks or node.kind in GLUE or node.kind == "prim::Raise":
            return
        place = Place.LIBRARY if _primitives(node) and is_blas_call(node) else self.place(node)
        place = Place.NATIVE if place is Place.LIBRARY and _makes_text(node) else place
        kind = "prim::LibraryCall" if place is Place.LIBRARY else "prim::PythonOp"
        node.kind, node.attrs = kind, {"op": node.kind, "reason": reason_of(node, place), **node.attrs}


def read_ahead(run: list[Node], reads: list[Node]) -> list[Node]:
    """Have the host read variables and entries before a run. Gives the nodes that are left.

    A variable is still read again where it was, for the sake of Python, which may have changed it by then.
    """
    first, shared, moved = run[0], dict[object, Value](), dict[Value, Value]()
    for node in reads:
        inputs = [moved.get(value, value) for value in node.inputs]
        what = node.attrs["variable"].key if "variable" in node.attrs else (*inputs, *node.attrs.values())
        if (key := (node.kind, what, node.output.type)) not in shared:
            cursor = Cursor(first)
            cursor.credit(node)
            shared[key] = cursor.value(node.kind, inputs, node.output.type, **node.attrs)
            shared[key].suggest_name(node.output.hint)
        moved[node.output] = shared[key]
    for node in reads:
        if node.kind == "py::peek":
            node.kind = "py::reread"
            node.set_inputs([moved[node.output]])
        else:
            node.replace_with([moved[node.output]])
    return [node for node in run if node.is_placed]
