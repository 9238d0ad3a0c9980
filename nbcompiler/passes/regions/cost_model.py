"""The cost model of the boundary: what native code saves, against what it costs to cross into it and out again.

Times are nominal nanoseconds, fixed here and never measured, so the same call always takes the same path. The saving
is a polynomial in the sizes of the inputs, each an upper bound. Where its constant term does not cover the crossing,
each other term gives a threshold, and a cheap test at run time sends a call that is below them all to Python.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple

from nbcompiler.abi.copy_in import ON_THE_WAY_OUT, cost_of_entry
from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.abi.layouts import Layouts
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import leaves, widen
from nbcompiler.ir.types import (
    ANY,
    CONTAINERS,
    F16,
    Array,
    Record,
    Ref,
    Scalar,
    Type,
    class_in,
    refs_in,
)
from nbcompiler.library.quantized import QuantizedArray
from nbcompiler.ops.heap import HEAP_ALLOCATIONS
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.scalars import SCALAR_OPS, VECTOR_KINDS
from nbcompiler.passes.regions.crossing_costs import ESCAPING, crossing_cost
from nbcompiler.passes.regions.size_bounds import (
    LENGTH,
    UNKNOWN,
    Bounds,
    Path,
    Polynomial,
    is_array,
    largest,
    times,
    total_of,
)
from nbcompiler.passes.types.type_rules import GLUE, predict, type_at_use, warm_blocks, warm_nodes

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

KEPT_ARRAY = 400
"""An array that is stored in an object is always new, and the collector must free it."""
CALL_OUT = 100
"""For passing the operands of a call to Python, and taking its result."""

COLD_CODE, RUN_ONCE = 20_000, 20_000_000
"""The least saving for which it is worth compiling code that runs seldom, and a cell's statements."""

ITERATING = frozenset({"array::map", "array::reduce", "prim::Loop"})
APPROXIMATE = frozenset({"array::reduce", "array::matmul", *VECTOR_KINDS})


def is_eager() -> bool:
    """Whether all that has a native form is to take it, worth it or not."""
    return os.environ.get("NBCOMPILER_EAGER", "0") not in ("", "0")


class Threshold(NamedTuple):
    sizes: tuple[Path, ...]
    least: int
    """The product of the sizes from which native code pays."""

    def __str__(self) -> str:
        return f"{' * '.join(map(str, self.sizes))} < {self.least:,}"


class Estimate:
    """The saving on some generic nodes."""

    def __init__(self, nodes: Sequence[Node], regions_only: bool = False, skips_while_loops: bool = False) -> None:
        self._skips_while_loops = skips_while_loops
        self._formula: tuple[object, float] = object(), 1.0
        self._copying: dict[Path, float] = {}
        top = set(nodes)
        given_out = [ref for node in nodes for value in _given_out(node, top) for ref in refs_in(value.type)]
        self._escaping = {site for ref in given_out for site in ref.sites}
        types = {value.type for outer in nodes for node in outer.walk() for value in node.inputs}
        self.copies_containers = any(ref.is_callers for type_ in types for ref in refs_in(type_))
        self.bounds = Bounds(nodes, guesses=self.copies_containers and not is_exact(nodes))
        """Such a crossing is costly, and no count of the work may stop it later, so a bound is of no use."""
        self.crossings = 0.0
        self._passes: list[Node] = []
        """The nodes that go over arrays or repeat."""
        self.saving = self._on_nodes(nodes, not regions_only)
        is_alone = len(self._passes) == 1 and self._passes[0].kind in (*OPERATORS, *IN_PLACE)
        if is_alone and not computes_on_halves(self._passes[0]):
            self.saving = {sizes: rate * (UNFUSED if sizes else 1) for sizes, rate in self.saving.items()}
        self.gross = self.saving
        """Without the cost of copying the items of the caller's containers."""
        self.saving = total_of([self.gross, {(path.then(LENGTH),): -cost for path, cost in self._copying.items()}])

    def thresholds(self, cost: float) -> list[Threshold] | None:
        """None if the saving always covers a cost. Otherwise it does so only from one of these on, if there are any."""
        missing = cost - self.saving.get((), 0)
        if missing <= 0 or math.inf in self.saving.values():
            return None
        rates = {sizes: rate for sizes, rate in self.saving.items() if sizes and rate > 0}
        found = [Threshold(sizes, math.ceil(missing / rate)) for sizes, rate in rates.items()]
        return None if any(threshold.least <= 1 for threshold in found) else found

    def per_iteration(self, loop: Loop) -> Polynomial:
        return total_of([{(): PYTHON_OP}, self._on_nodes(list(loop.body), True)])

    def _on_nodes(self, nodes: Iterable[Node], is_native: bool) -> Polynomial:
        return total_of(self._on_node(node, is_native) for node in nodes)

    def _on_node(self, node: Node, is_native: bool) -> Polynomial:
        if node.kind == "prim::Region":
            inner: Graph = node.attrs.get("fallback", node.subgraph)
            self.bounds.look_into(node, inner)
            self.crossings += crossing_cost(inner)
            return self._on_nodes(inner.block, True)
        if node.kind == "prim::Loop":
            self._passes.append(node)
            body = total_of(
                [self._own_share(node, {(): PYTHON_OP if is_native else 0}), self._on_nodes(Loop(node).body, is_native)]
            )
            is_skipped = self._skips_while_loops and is_endless(node.inputs[0])
            trips = self.bounds.trips(Loop(node))
            trips = trips if is_endless(node.inputs[0]) else self.bounds.finite(trips)
            if math.inf in trips.values() and self._is_in_c(node):
                trips = {(): STEPS_IN_C}
            return {} if is_skipped else times(trips, body)
        if node.kind == "prim::If" and node.inputs[0].node.kind == "py::covered":
            return self._on_formula(node, is_native)
        if node.blocks:
            return largest(self._on_nodes(block, is_native) for block in warm_blocks(node))
        wrapper = next((cost for start, cost in WRAPPERS.items() if node.kind.startswith(start)), 0)
        return total_of([{(): wrapper}, self._own_share(node, self._on_operation(node))]) if is_native else {}

    def _on_formula(self, branch: Node, is_native: bool) -> Polynomial:
        outer, is_in_c = self._formula, branch.inputs[0].node.attrs["of"] is not Random
        self._formula = branch.source, IN_C if is_in_c else 1.0
        inside = largest(self._on_nodes(block, is_native) for block in warm_blocks(branch))
        self._formula = outer
        return total_of([inside, self._own_share(branch, {(): PYTHON_OP if is_native else 0})])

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
            if isinstance(value.type, Ref) and value.type.is_callers and (path := self.bounds.path(value)):
                self._copying[path] = cost_of_entry(Layouts().of(value.type))
        if node.kind == "py::has_class":  # it stands for a call that has been inlined
            return {(): CALL}
        if node.kind == "py::new" and id(node.attrs["of"]) in self._escaping:
            return {(): NEW_OBJECT - ESCAPING}
        if node.kind in ("prim::ListConstruct", "prim::DictConstruct") and isinstance(made := node.output.type, Ref):
            copying = len(node.inputs) * _cost_of_giving_out(made) if made.sites & self._escaping else 0
            return {(): CALL - copying}
        if node.kind == "py::recursion" and "prim::Recursion" in predict(node).primitives:
            return {} if self._skips_while_loops else UNKNOWN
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
        arrays = [value for value in (*node.inputs, *node.outputs) if is_array(value.type)]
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
            elements = largest(
                map(self.bounds.finite, (*map(self.bounds.size, touched), *map(self.bounds.raw_size, quantized)))
            )
            rate = PER_ELEMENT * (1 + cost // 4) + (PER_HALF if computes_on_halves(node) else 0)
            return total_of([{(): ARRAY_OP}, times(elements, {(): rate})])
        if node.kind.startswith("prelude::"):
            return {(): CALL}
        if "random::draw" in primitives or node.kind.startswith(("np::", "scipy::")):
            return {(): ARRAY_OP if arrays or "random::draw" in primitives else VIEW}
        if any(is_array(value.type) for value in node.outputs) and node.kind != "py::field":
            return {(): VIEW}
        if "heap::call_out" in primitives and "heap::call" not in primitives:
            return {(): -CALL_OUT}
        if primitives & HEAP_ALLOCATIONS:
            return {(): NEW_OBJECT if node.kind == "py::new" else CALL}
        is_numpys = any(isinstance(t, Array) or (isinstance(t, Scalar) and not t.is_python) for t in types)
        return {(): NUMPY_SCALAR_OP if is_numpys or node.kind.startswith("math::") else PYTHON_OP}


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


def _given_out(node: Node, nodes: set[Node]) -> list[Value]:
    """The values through which what a node makes may reach Python."""
    if node.kind == "prim::Region":
        return [*node.inputs, *node.outputs]
    used_later = [v for v in node.outputs if any(user.ancestor_in(node.block) not in nodes for user in v.users)]
    return [*node.graph.inputs, *used_later] if node.next is node.graph.block.end else used_later


def is_exact(nodes: Iterable[Node]) -> bool:
    """Whether native code gives NumPy's very bits, so that a choice between the two may rest on earlier calls."""
    for node in (inner for outer in nodes for inner in outer.walk() if inner.inputs and not inner.blocks):
        if node.kind == "prim::Region" and not is_exact(node.attrs.get("fallback", node.subgraph).block):
            return False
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
