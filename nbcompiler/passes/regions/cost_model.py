"""The cost model of the boundary: what native code saves, against what it costs to cross into it and out again.

Times are nominal nanoseconds, fixed here and never measured, so the same call always takes the same path. The saving
is a polynomial in the sizes of the inputs, each an upper bound. Where its constant term does not cover the crossing,
each other term gives a threshold, and a cheap test at run time sends a call that is below them all to Python.
"""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from random import Random
from typing import Any, NamedTuple

from nbcompiler.abi.copy_in import ON_THE_WAY_OUT, cost_of_entry
from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.abi.layouts import Layouts
from nbcompiler.ir.control import Loop, flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.types import (
    ANY,
    CONTAINERS,
    F16,
    STR,
    Array,
    Literal,
    Record,
    Ref,
    Scalar,
    Type,
    alternatives,
    class_in,
    refs_in,
)
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.ops.heap import HEAP_ALLOCATIONS
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.scalars import SCALAR_OPS, VECTOR_KINDS
from nbcompiler.ops.values.typeof import GENERATOR
from nbcompiler.ops.values.variables import Holder, Variable
from nbcompiler.passes.types.type_rules import GLUE, ITERATORS, predict, type_at_use, warm_blocks, warm_nodes

# What Python spends, and native code does not.
PYTHON_OP, NUMPY_SCALAR_OP, CALL, NEW_OBJECT, VIEW, ARRAY_OP = 20, 50, 50, 150, 120, 450
IN_C = 0.25
"""The share of that which is spent on a step of a formula, where Python runs a routine that is written in C."""
STEPS_IN_C = 2
"""How many steps a loop of such a formula is credited with, if its length is unknown."""
WRAPPERS = {"scipy::stats.": 40_000, "scipy::linalg.": 10_000, "scipy::ndimage.": 10_000, "scipy::special.": 0}
WRAPPERS |= {"scipy::": 4000, "np::fft.": 4000}
"""What the Python around a compiled routine takes for each call, by the start of its op's name."""
PER_ELEMENT = 0.4
"""For a cheap op. A costly one saves more, by its cost in the scalar table."""
UNFUSED = 0.04
"""The share of that which is left when there is just one op, so that only threads can gain."""
PER_HALF = 4
"""NumPy converts each float16 in software, so even one op by itself saves this on an element."""

# What crossing costs.
ENTRY, SCALAR, ARRAY, STRIDED_ARRAY = 650, 50, 220, 350
HEAP, OBJECT, FIELD, ARRAY_FIELD, STREAMS = 25_000, 25_000, 6000, 12_000, 15_000
CONTAINER, ESCAPING = 40_000, 900
"""For a container that is copied in or out, besides its items; and for a new instance that Python must be given."""
CLOSURE = 6000
"""For telling which code a closure has, and what it captures."""
KEPT_ARRAY = 400
"""An array that is stored in an object is always new, and the collector must free it."""
CALL_OUT = 100
"""For passing the operands of a call to Python, and taking its result."""
EXIT = 12_000
"""Leaving at a checkpoint and coming back, beside the crossings."""

AMONG_CONTAINERS, AMONG_OWN_OBJECTS = 0.5, 2
"""What a unit of counted work saves in a region that copies containers in, and in any other."""
PATIENCE = 50
"""After a copy in vain, Python is left to work for this many times its cost before the next try."""

COLD_CODE, RUN_ONCE = 20_000, 20_000_000
"""The least saving for which it is worth compiling code that runs seldom, and a cell's statements."""

GUESS = 8
"""What an unknown length is taken to be, where a bound is of no use."""
LENGTH = "__len__()"
ITERATING = frozenset({"array::map", "array::reduce", "prim::Loop"})
PASS_THROUGH = ("py::bound", "py::as_class", "py::iterable")
SELECTING = {"py::reread", "py::read_cell", "py::field", "py::getattr", "py::getitem", "prim::TupleUnpack"}
SELECTING |= {"builtins::len"}
APPROXIMATE = frozenset({"array::reduce", "array::matmul", *VECTOR_KINDS})


def is_eager() -> bool:
    """Whether all that has a native form is to take it, worth it or not."""
    return os.environ.get("NBCOMPILER_EAGER", "0") not in ("", "0")


@dataclass(frozen=True)
class Path:
    """A way to a value from outside some code: from an input or a variable, through attributes and items."""

    root: Value | Variable
    steps: tuple[str | int, ...] = ()

    def then(self, *steps: str | int) -> Path:
        return replace(self, steps=(*self.steps, *steps))

    def text(self, root: str) -> str:
        return root + "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in self.steps)

    def __str__(self) -> str:
        return self.text(self.root.hint if isinstance(self.root, Value) else self.root.name)


Polynomial = dict[tuple[Path, ...], float]
"""The coefficient of each product of sizes."""
UNKNOWN: Polynomial = {(): math.inf}


def _sum(terms: Iterable[Polynomial]) -> Polynomial:
    total: Polynomial = defaultdict(float)
    for term in terms:
        for sizes, coefficient in term.items():
            total[sizes] += coefficient
    return dict(total)


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) * len(right) > 64:
        return UNKNOWN
    return _sum(
        {tuple(sorted((*a, *b), key=hash)): x * y} for a, x in left.items() for b, y in right.items() if x and y
    )


def _largest(terms: Iterable[Polynomial]) -> Polynomial:
    bound: Polynomial = {}
    for term in terms:
        bound |= {sizes: max(coefficient, bound.get(sizes, 0)) for sizes, coefficient in term.items()}
    return bound


class Threshold(NamedTuple):
    sizes: tuple[Path, ...]
    least: int
    """The product of the sizes from which native code pays."""

    def __str__(self) -> str:
        return f"{' * '.join(map(str, self.sizes))} < {self.least:,}"


class Estimate:
    """The saving on some generic nodes. Values that those do not define are the roots of its paths."""

    def __init__(self, nodes: Sequence[Node], regions_only: bool = False, skips_while_loops: bool = False) -> None:
        self._skips_while_loops = skips_while_loops
        self._formula: tuple[object, float] = object(), 1.0
        self._copying: dict[Path, float] = {}
        self._top, self._graph = set(nodes), nodes[0].graph if nodes else None
        given_out = [ref for node in nodes for value in _given_out(node, self._top) for ref in refs_in(value.type)]
        self._escaping = {site for ref in given_out for site in ref.sites}
        types = {value.type for outer in nodes for node in outer.walk() for value in node.inputs}
        self.copies_containers = any(ref.is_callers for type_ in types for ref in refs_in(type_))
        self._guesses = self.copies_containers and not is_exact(nodes)
        """Such a crossing is costly, and no count of the work may stop it later, so a bound is of no use."""
        self._outer: dict[Value, Value] = {}
        """For the inputs and outputs of a region, the value on the other side."""
        self._sizes: dict[Value, Polynomial] = {}
        self._counts: dict[Value, Polynomial] = {}
        self.crossings = 0.0
        self._passes: list[Node] = []
        """The nodes that go over arrays or repeat."""
        self.saving = self._on_nodes(nodes, not regions_only)
        is_alone = len(self._passes) == 1 and self._passes[0].kind in (*OPERATORS, *IN_PLACE)
        if is_alone and not computes_on_halves(self._passes[0]):
            self.saving = {sizes: rate * (UNFUSED if sizes else 1) for sizes, rate in self.saving.items()}
        self.gross = self.saving
        """Without the cost of copying the items of the caller's containers."""
        self.saving = _sum([self.gross, {(path.then(LENGTH),): -cost for path, cost in self._copying.items()}])

    def thresholds(self, cost: float) -> list[Threshold] | None:
        """None if the saving always covers a cost. Otherwise it does so only from one of these on, if there are any."""
        missing = cost - self.saving.get((), 0)
        if missing <= 0 or math.inf in self.saving.values():
            return None
        rates = {sizes: rate for sizes, rate in self.saving.items() if sizes and rate > 0}
        found = [Threshold(sizes, math.ceil(missing / rate)) for sizes, rate in rates.items()]
        return None if any(threshold.least <= 1 for threshold in found) else found

    def per_iteration(self, loop: Loop) -> Polynomial:
        return _sum([{(): PYTHON_OP}, self._on_nodes(list(loop.body), True)])

    def _on_nodes(self, nodes: Iterable[Node], is_native: bool) -> Polynomial:
        return _sum(self._on_node(node, is_native) for node in nodes)

    def _on_node(self, node: Node, is_native: bool) -> Polynomial:
        if node.kind == "prim::Region":
            inner: Graph = node.attrs.get("fallback", node.subgraph)
            self._outer |= dict(zip([*inner.inputs, *node.outputs], [*node.inputs, *inner.outputs]))
            self.crossings += crossing_cost(inner)
            return self._on_nodes(inner.block, True)
        if node.kind == "prim::Loop":
            self._passes.append(node)
            body = _sum(
                [self._own_share(node, {(): PYTHON_OP if is_native else 0}), self._on_nodes(Loop(node).body, is_native)]
            )
            is_skipped = self._skips_while_loops and is_endless(node.inputs[0])
            trips = self.trips(Loop(node))
            trips = trips if is_endless(node.inputs[0]) else self._finite(trips)
            if math.inf in trips.values() and self._is_in_c(node):
                trips = {(): STEPS_IN_C}
            return {} if is_skipped else _times(trips, body)
        if node.kind == "prim::If" and node.inputs[0].node.kind == "py::covered":
            return self._on_formula(node, is_native)
        if node.blocks:
            return _largest(self._on_nodes(block, is_native) for block in warm_blocks(node))
        wrapper = next((cost for start, cost in WRAPPERS.items() if node.kind.startswith(start)), 0)
        return _sum([{(): wrapper}, self._own_share(node, self._on_operation(node))]) if is_native else {}

    def _on_formula(self, branch: Node, is_native: bool) -> Polynomial:
        outer, is_in_c = self._formula, branch.inputs[0].node.attrs["of"] is not Random
        self._formula = branch.source, IN_C if is_in_c else 1.0
        inside = _largest(self._on_nodes(block, is_native) for block in warm_blocks(branch))
        self._formula = outer
        return _sum([inside, self._own_share(branch, {(): PYTHON_OP if is_native else 0})])

    def _is_in_c(self, loop: Node) -> bool:
        """Whether a loop runs none of the user's code. However long it is, it then pays for no copy of its data."""
        source, share = self._formula
        return share == IN_C and all(node.source in (source, None) for node in warm_nodes([loop]))

    def _own_share(self, node: Node, saving: Polynomial) -> Polynomial:
        """A formula's nodes are credited to the call that it stands for. The user's functions inside it are not."""
        source, share = self._formula
        return {sizes: min(rate, rate * share) for sizes, rate in saving.items()} if node.source is source else saving

    def _on_operation(self, node: Node) -> Polynomial:
        for value in node.inputs:
            if isinstance(value.type, Ref) and value.type.is_callers and (path := self.path(value)):
                self._copying[path] = cost_of_entry(Layouts().of(value.type))
        if node.kind == "py::has_class":  # it stands for a call that has been inlined
            return {(): CALL}
        if node.kind == "py::new" and id(node.attrs["of"]) in self._escaping:
            return {(): NEW_OBJECT - ESCAPING}
        if node.kind in ("prim::ListConstruct", "prim::DictConstruct") and isinstance(made := node.output.type, Ref):
            copying = len(node.inputs) * _cost_of_giving_out(made) if made.sites & self._escaping else 0
            return {(): CALL - copying}
        if node.kind == "prelude::sort_by_keys":
            return UNKNOWN
        if node.attrs.get("name") in ("append", "add") and isinstance(grown := node.inputs[0].type, Ref):
            is_copied = grown.cls in CONTAINERS and (grown.is_callers or grown.sites & self._escaping)
            return {(): PYTHON_OP * 2 - (_cost_of_giving_out(grown) if is_copied else 0)}
        if node.kind == "py::setitem" and isinstance(changed := node.inputs[0].type, Ref) and changed.is_callers:
            return {(): 0}  # it may have to be copied back
        if node.kind in GLUE or node.kind in ("prim::Raise", "py::truth", "py::expect"):
            return {}
        types = [widen(leaf) for value in (*node.inputs, *node.outputs) for leaf in leaves(type_at_use(value))]
        arrays = [value for value in (*node.inputs, *node.outputs) if _is_array(value.type)]
        if ANY in types and predict(node).refusal:  # only a run can tell, so it counts if it looks like array work
            is_numpy = node.kind.startswith(("np::", "scipy::")) or bool(arrays)
            return UNKNOWN if is_numpy and node.kind not in ("py::getitem", "py::setitem") else {(): PYTHON_OP}
        primitives = predict(node).primitives
        if "heap::set" in primitives and arrays:
            return {(): -KEPT_ARRAY}
        if arrays and (is_blas_call(node) or _only_copies(node)):  # NumPy is as quick at these
            return {(): ARRAY_OP}
        quantized = [value for value in node.inputs if class_in(value.type) is QuantizedArray]
        if (arrays or quantized) and primitives & ITERATING:
            self._passes.append(node)
            touched = arrays if node.kind != "py::getitem" else [v for v in arrays if v is not node.inputs[0]]
            cost = max((SCALAR_OPS[kind].cost for kind in primitives if kind in SCALAR_OPS), default=0)
            elements = _largest(map(self._finite, (*map(self.size, touched), *map(self._raw_size, quantized))))
            rate = PER_ELEMENT * (1 + cost // 4) + (PER_HALF if computes_on_halves(node) else 0)
            return _sum([{(): ARRAY_OP}, _times(elements, {(): rate})])
        if node.kind.startswith("prelude::"):
            return {(): CALL}
        if "random::draw" in primitives or node.kind.startswith(("np::", "scipy::")):
            return {(): ARRAY_OP if arrays or "random::draw" in primitives else VIEW}
        if any(_is_array(value.type) for value in node.outputs) and node.kind != "py::field":
            return {(): VIEW}
        if "heap::call_out" in primitives and "heap::call" not in primitives:
            return {(): -CALL_OUT}
        if primitives & HEAP_ALLOCATIONS:
            return {(): NEW_OBJECT if node.kind == "py::new" else CALL}
        is_numpys = any(isinstance(t, Array) or (isinstance(t, Scalar) and not t.is_python) for t in types)
        return {(): NUMPY_SCALAR_OP if is_numpys or node.kind.startswith("math::") else PYTHON_OP}

    def _finite(self, bound: Polynomial) -> Polynomial:
        return {(): GUESS} if self._guesses and math.inf in bound.values() else bound

    def _is_outside(self, value: Value) -> bool:
        return value.node.graph is self._graph and self._top.isdisjoint([value.node, *value.node.ancestors()])

    def _source(self, value: Value) -> Value:
        while value in self._outer or (value.node.kind in PASS_THROUGH and not self._is_outside(value)):
            value = self._outer.get(value) or value.node.inputs[0]
        return value

    def path(self, value: Value) -> Path | None:
        """How to reach a value before the code runs, if it is one that the code only reads."""
        node = (value := self._source(value)).node
        if value.is_constant:
            return None
        if self._is_outside(value):
            return Path(value)
        kind = node.op
        if kind == "py::peek":
            return Path(node.attrs["variable"])
        if kind == "prim::Param" and node.parent and node.parent.kind == "prim::Loop" and value is node.outputs[0]:
            return self._first_item(node.parent.inputs[0])
        if kind == "py::getitem" and _is_sized(node.inputs[0].type):
            return self._first_item(node.inputs[0])
        if kind == "prim::If" and node.attrs.get("usual"):
            return self.path(node.blocks[0].results[node.outputs.index(value)])
        owner = self.path(node.inputs[0]) if kind in SELECTING else None
        if owner is None or kind == "py::reread":
            return owner
        if kind == "py::read_cell" and isinstance(owner.root, Holder):
            return Path(owner.root.held)
        if kind in ("py::field", "py::read_cell"):
            return owner.then(node.attrs.get("name", "cell_contents"))
        if kind == "py::getattr" and node.attrs["name"] in ("shape", "size"):
            return owner.then(node.attrs["name"])
        if kind == "builtins::len" and _is_array(node.inputs[0].type):
            return owner.then("shape", 0)
        if kind == "builtins::len" and _is_sized(node.inputs[0].type):
            return owner.then(LENGTH)
        if kind == "py::getitem" and isinstance(node.inputs[0].type, Record) and type(node.inputs[1].constant) is int:
            return owner.then(node.inputs[1].constant)
        if kind == "prim::TupleUnpack" and isinstance(node.inputs[0].type, Record) and "star" not in node.attrs:
            return owner.then(node.outputs.index(value))
        return None

    def _first_item(self, items: Value) -> Path | None:
        """Where sizes are guessed, the first item of the caller's list stands for them all."""
        type_ = self._source(items).type
        if not self._guesses or not isinstance(type_, Ref) or not (path := self.path(items)):
            return None
        return path.then(0) if type_.cls is list else None

    def size(self, array: Value) -> Polynomial:
        """A bound on the number of elements."""
        if array not in self._sizes:
            self._sizes[array] = {}  # a variable of a loop is as large as whatever else flows into it
            self._sizes[array] = self._size(array)
        return self._sizes[array]

    def _raw_size(self, quantized: Value) -> Polynomial:
        return {(path.then("raw", "size"),): 1} if (path := self.path(quantized)) else UNKNOWN

    def _size(self, array: Value) -> Polynomial:
        type_ = next(member for member in alternatives(array.type) if isinstance(member, Array))
        if all(isinstance(extent, int) for extent in type_.shape):
            return {(): math.prod(type_.shape)}  # type: ignore[arg-type]
        if path := self.path(array):
            return {(path.then("size"),): 1}
        node = (array := self._source(array)).node
        if flows := flows_into(array):
            return _largest(self.size(value) for value in flows if _is_array(value.type))
        if node.kind == "prim::Param":
            node = node.parent or node
        operands = [leaf for value in node.inputs for leaf in self._parts(value)]
        arrays = [value for value in operands if _is_array(value.type)]
        if arrays:
            ranks = [len(a.long_axes) for value in arrays for a in alternatives(value.type) if isinstance(a, Array)]
            sizes = list(map(self.size, arrays))
            return _largest(sizes) if len(type_.long_axes) <= max(ranks) else _times(sizes[0], sizes[-1])
        counts = _largest(self.count(value) for value in operands if _is_integer(type_at_use(value)))
        return reduce(_times, [counts] * len(type_.long_axes)) if counts else UNKNOWN

    def _parts(self, value: Value) -> list[Value]:
        """The operands from which a tuple, a list or an iterator is made."""
        node = self._source(value).node
        is_made = node.op in ("prim::TupleConstruct", "prim::ListConstruct", *ITERATORS)
        return [part for inner in node.inputs for part in self._parts(inner)] if is_made else [value]

    def count(self, value: Value) -> Polynomial:
        """A bound on an integer, or on the largest of a tuple of them."""
        if value not in self._counts:
            self._counts[value] = UNKNOWN  # a variable of a loop may grow
            self._counts[value] = self._count(value)
        return self._counts[value]

    def _count(self, value: Value) -> Polynomial:
        type_ = type_at_use(value)
        if isinstance(type_, Literal):
            return {(): max(map(abs, type_.value if type(type_.value) is tuple else [type_.value]), default=0)}
        if path := self.path(value):
            items = range(len(type_.fields)) if isinstance(type_, Record) else None
            return {(path,): 1} if items is None else {(path.then(k),): 1 for k in items}
        node = (value := self._source(value)).node
        kind, operands = node.op, node.inputs
        if kind == "prim::Param" and node.parent and value is node.outputs[0]:
            source = self._source(Loop(node.parent).iterable).node
            return _largest(map(self.count, source.inputs)) if source.kind == "builtins::range" else UNKNOWN
        if kind in ("builtins::len", "py::getattr") and _is_array(operands[0].type):
            return self.size(operands[0])
        if not operands or not all(_is_integer(type_at_use(operand)) for operand in operands):
            return UNKNOWN
        if kind == "py::floordiv" and type(divisor := operands[1].constant) is int and divisor:
            return _times(self.count(operands[0]), {(): 1 / abs(divisor)})
        if kind in ("py::floordiv", "py::rshift", "py::getitem", "prim::TupleUnpack", "py::neg"):
            return self.count(operands[0])
        if kind in ("py::add", "py::sub", "builtins::min", "builtins::max", "prim::TupleConstruct"):
            return _sum(map(self.count, operands))
        return reduce(_times, map(self.count, operands)) if kind == "py::mul" else UNKNOWN

    def trips(self, loop: Loop) -> Polynomial:
        if loop.node.attrs.get("recursive") and all(n.attrs.get("name") != "append" for n in warm_nodes([loop.node])):
            return {(): 1}  # these types reach only the base case
        if is_endless(loop.iterable):
            return UNKNOWN
        items = self._source(loop.iterable)
        while (kind := items.node.op) in ITERATORS[:3] and items.node.inputs:
            items = self._source(items.node.inputs[0])
        type_ = widen(type_at_use(items))
        if kind == "prelude::positions":
            return self.count(items.node.inputs[0])
        if kind == "builtins::range" and all(_is_integer(type_at_use(bound)) for bound in items.node.inputs):
            return _sum(map(self.count, items.node.inputs[:2]))
        if isinstance(type_, Array) and type_.rank:
            if isinstance(type_.shape[0], int):
                return {(): type_.shape[0]}
            return {(path.then("shape", 0),): 1} if (path := self.path(items)) else self.size(items)
        if kind == "py::method" and items.node.attrs["name"] in ("keys", "values", "items"):
            items = self._source(items.node.inputs[0])
        if _is_sized(items.type) and (path := self.path(items)):
            return {(path.then(LENGTH),): 1}
        if isinstance(type_, Literal) and type(type_.value) is str:
            return {(): len(type_.value)}
        return {(): len(type_.fields)} if isinstance(type_, Record) and type_.cls in (tuple, list) else UNKNOWN


def _cost_of_giving_out(container: Ref) -> float:
    """For one entry. Python would have had to make its numbers too."""
    return (ON_THE_WAY_OUT - 1) * cost_of_entry(Layouts().of(container))


def computes_on_halves(node: Node) -> bool:
    arrays = (leaf for v in (*node.inputs, *node.outputs) for leaf in leaves(v.type) if isinstance(leaf, Array))
    return any(array.dtype == F16.dtype for array in arrays) and "scalar::cast" in predict(node).primitives


def is_blas_call(node: Node) -> bool:
    """Whether NumPy hands an op to BLAS, as native code does. NumPy multiplies halves in a plain loop."""
    is_half = any(isinstance(value.type, Array) and value.type.dtype == F16.dtype for value in node.outputs)
    return "array::matmul" in predict(node).primitives and not is_half


def _only_copies(node: Node) -> bool:
    if node.kind != "py::setitem":
        return False
    is_sliced = any(isinstance(part, Record) and part.cls is slice for part in _with_fields(node.inputs[1].type))
    return is_sliced and not any(isinstance(leaf, Array) for leaf in leaves(node.inputs[1].type))


def _with_fields(type_: Type) -> tuple[Type, ...]:
    return type_, *(type_.fields if isinstance(type_, Record) else ())


def _is_sized(type_: Type) -> bool:
    return isinstance(type_, Ref) and (type_.is_callers or type_ == STR)


def _given_out(node: Node, nodes: set[Node]) -> list[Value]:
    """The values through which what a node makes may reach Python."""
    if node.kind == "prim::Region":
        return [*node.inputs, *node.outputs]
    used_later = [v for v in node.outputs if any(user.ancestor_in(node.block) not in nodes for user in v.users)]
    return [*node.graph.inputs, *used_later] if node.next is node.graph.block.end else used_later


def _is_array(type_: Type) -> bool:
    return any(isinstance(member, Array) for member in alternatives(type_))


def _is_integer(type_: Type) -> bool:
    """Whether a type is one kind of integer, or a tuple of such."""
    if isinstance(type_ := widen(type_), Record):
        return type_.cls is tuple and all(isinstance(widen(f), Scalar) and _is_integer(f) for f in type_.fields)
    return isinstance(type_, Scalar) and type_.dtype.kind in "iu"


def crossing_cost(graph: Graph) -> float:
    """The cost of one entry into the region that a generic graph would be, and of leaving it at its end."""
    return cost_of_crossing(list(graph.block), [value.type for value in (*graph.inputs, *graph.outputs)])


def cost_of_crossing(nodes: Sequence[Node], types: Iterable[Type]) -> float:
    inside = [inner for node in nodes for inner in node.walk()]
    layouts, types = Layouts(inside), list(types)

    def of_value(type_: Type, is_field: bool = False) -> float:
        total = 0.0
        for leaf in leaves(type_):
            if isinstance(leaf, Ref):
                fields = () if leaf.cls in CONTAINERS else layouts.used_part(leaf).fields  # type: ignore[attr-defined]
                total += OBJECT + sum(of_value(field, is_field=True) for _, field in fields if field != ANY)
                total += CONTAINER if leaf.cls in CONTAINERS else 0
            elif isinstance(leaf, Array):
                as_argument = ARRAY if leaf.packing == "dense" else STRIDED_ARRAY
                total += ARRAY_FIELD if is_field else as_argument
            else:
                total += FIELD if is_field else SCALAR
        return total

    published = {node.attrs["variable"].key: node.inputs[0].type for node in inside if node.kind == "py::publish"}
    primitives = {kind for node in inside if not node.blocks and node.inputs for kind in predict(node).primitives}
    total = ENTRY + sum(map(of_value, types)) + sum(of_value(type_, True) for type_ in published.values())
    if "random::draw" in primitives or any(GENERATOR in leaves(type_) for type_ in types):
        return total + HEAP + STREAMS
    has_objects = any(isinstance(leaf, Ref) for type_ in types for leaf in leaves(type_))
    return total + HEAP if published or has_objects or primitives & HEAP_ALLOCATIONS else total


def value_at(path: Path, values: dict[Value, Any]) -> Any:
    found = values[path.root] if isinstance(path.root, Value) else path.root.get()
    for step in path.steps:
        if step == LENGTH:
            return len(found)
        found = getattr(found, step) if isinstance(step, str) else found[step]
    return found


def evaluate(saving: Polynomial, values: dict[Value, Any]) -> float:
    """The saving for some inputs."""
    try:
        return sum(rate * math.prod(abs(float(value_at(p, values))) for p in sizes) for sizes, rate in saving.items())
    except (AttributeError, TypeError, LookupError):  # a field that held an array holds None, say
        return math.inf


def is_exact(nodes: Iterable[Node]) -> bool:
    """Whether native code gives NumPy's very bits, so that a choice between the two may rest on earlier calls."""
    for node in (inner for outer in nodes for inner in outer.walk() if inner.inputs and not inner.blocks):
        types = [leaf for value in node.outputs for leaf in leaves(value.type)]
        is_numpys_float = any(
            isinstance(t, Array | Scalar) and t.dtype.kind in "fc" and not getattr(t, "is_python", False) for t in types
        )
        kind = node.op
        if kind != node.kind and kind.startswith(("np::", "scipy::")):  # on the host now, but other types may not be
            return False
        if is_numpys_float and (kind in ("py::pow", "py::ipow") or predict(node).primitives & APPROXIMATE):
            return False
    return True
