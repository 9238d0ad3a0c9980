"""Upper bounds on the sizes, the counts and the trips of loops in some code, as polynomials in its inputs' sizes.

Each size in a polynomial is a *path* that can be followed before the code runs, so a bound can be tested on the way in.

    for i in range(len(x)): y = x[i] * table    ->    trips: x.shape[0]; size of y: table.size
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.ir.control import Loop, flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.types import (
    STR,
    Array,
    Literal,
    Record,
    Ref,
    Scalar,
    Type,
    alternatives,
)
from nbcompiler.ops.values.variables import Holder, Variable
from nbcompiler.passes.types.type_rules import ITERATORS, type_at_use, warm_nodes

GUESS = 8
"""What an unknown length is taken to be, where a bound is of no use."""
LENGTH = "__len__()"
MAY_FAIL = (AttributeError, NameError, TypeError, LookupError, ValueError)
"""What following a path may raise."""
PASS_THROUGH = ("py::bound", "py::as_class", "py::iterable")
SELECTING = {"py::reread", "py::read_cell", "py::field", "py::getattr", "py::getitem", "prim::TupleUnpack"}
SELECTING |= {"builtins::len"}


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


def total_of(terms: Iterable[Polynomial]) -> Polynomial:
    total: Polynomial = defaultdict(float)
    for term in terms:
        for sizes, coefficient in term.items():
            total[sizes] += coefficient
    return dict(total)


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    """A loss that is repeated an unknown number of times is at best none."""
    if len(left) * len(right) > 64:
        return UNKNOWN
    terms = (((*a, *b), x * y) for a, x in left.items() for b, y in right.items() if x and y)
    return total_of({tuple(sorted(sizes, key=hash)): rate} for sizes, rate in terms if rate != -math.inf)


def largest(terms: Iterable[Polynomial]) -> Polynomial:
    bound: Polynomial = {}
    for term in terms:
        bound |= {sizes: max(coefficient, bound.get(sizes, 0)) for sizes, coefficient in term.items()}
    return bound


class Bounds:
    """For some generic nodes. Values that those do not define are the roots of its paths."""

    def __init__(self, nodes: Sequence[Node], guesses: bool) -> None:
        """One that `guesses` gives a likely value where there is no bound."""
        self._top, self._graph, self._guesses = set(nodes), nodes[0].graph if nodes else None, guesses
        self._outer: dict[Value, Value] = {}
        """For the inputs and outputs of a region, the value on the other side."""
        self._sizes: dict[Value, Polynomial] = {}
        self._counts: dict[Value, Polynomial] = {}

    def look_into(self, region: Node, inner: Graph) -> None:
        self._outer |= dict(zip([*inner.inputs, *region.outputs], [*region.inputs, *inner.outputs]))

    def finite(self, bound: Polynomial) -> Polynomial:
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
        if kind == "builtins::len" and is_array(node.inputs[0].type):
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

    def raw_size(self, quantized: Value) -> Polynomial:
        return {(path.then("raw", "size"),): 1} if (path := self.path(quantized)) else UNKNOWN

    def _size(self, array: Value) -> Polynomial:
        type_ = next(member for member in alternatives(array.type) if isinstance(member, Array))
        if all(isinstance(extent, int) for extent in type_.shape):
            return {(): math.prod(type_.shape)}  # type: ignore[arg-type]
        if path := self.path(array):
            return {(path.then("size"),): 1}
        node = (array := self._source(array)).node
        if flows := flows_into(array):
            return largest(self.size(value) for value in flows if is_array(value.type))
        if node.kind == "prim::Param":
            node = node.parent or node
        operands = [leaf for value in node.inputs for leaf in self._parts(value)]
        arrays = [value for value in operands if is_array(value.type)]
        if arrays:
            ranks = [len(a.long_axes) for value in arrays for a in alternatives(value.type) if isinstance(a, Array)]
            sizes = list(map(self.size, arrays))
            return largest(sizes) if len(type_.long_axes) <= max(ranks) else times(sizes[0], sizes[-1])
        counts = largest(self.count(value) for value in operands if _is_integer(type_at_use(value)))
        return reduce(times, [counts] * len(type_.long_axes)) if counts else UNKNOWN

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
            return largest(map(self.count, source.inputs)) if source.kind == "builtins::range" else UNKNOWN
        if kind in ("builtins::len", "py::getattr") and is_array(operands[0].type):
            return self.size(operands[0])
        if not operands or not all(_is_integer(type_at_use(operand)) for operand in operands):
            return UNKNOWN
        if kind == "py::floordiv" and type(divisor := operands[1].constant) is int and divisor:
            return times(self.count(operands[0]), {(): 1 / abs(divisor)})
        if kind in ("py::floordiv", "py::rshift", "py::getitem", "prim::TupleUnpack", "py::neg"):
            return self.count(operands[0])
        if kind in ("py::add", "py::sub", "builtins::min", "builtins::max", "prim::TupleConstruct"):
            return total_of(map(self.count, operands))
        return reduce(times, map(self.count, operands)) if kind == "py::mul" else UNKNOWN

    def trips(self, loop: Loop) -> Polynomial:
        if loop.node.attrs.get("recursive") and all(n.attrs.get("name") != "append" for n in warm_nodes([loop.node])):
            return {(): 1}  # these types reach only the base case
        if is_endless(loop.iterable):
            return UNKNOWN
        if self._guesses and not loop.runs_to_end:  # a search may well end at once
            return {(): GUESS}
        items = self._source(loop.iterable)
        while (kind := items.node.op) in ITERATORS[:3] and items.node.inputs:
            items = self._source(items.node.inputs[0])
        type_ = widen(type_at_use(items))
        if kind == "prelude::positions":
            return self.count(items.node.inputs[0])
        if kind == "builtins::range" and all(_is_integer(type_at_use(bound)) for bound in items.node.inputs):
            return total_of(map(self.count, items.node.inputs[:2]))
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


def _is_sized(type_: Type) -> bool:
    return isinstance(type_, Ref) and (type_.is_callers or type_ == STR)


def is_array(type_: Type) -> bool:
    return any(isinstance(member, Array) for member in alternatives(type_))


def _is_integer(type_: Type) -> bool:
    """Whether a type is one kind of integer, or a tuple of such."""
    if isinstance(type_ := widen(type_), Record):
        return type_.cls is tuple and all(isinstance(widen(f), Scalar) and _is_integer(f) for f in type_.fields)
    return isinstance(type_, Scalar) and type_.dtype.kind in "iu"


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
    except MAY_FAIL:  # a field that held an array holds None, say, or a cell is still empty
        return math.inf
