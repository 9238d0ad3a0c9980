"""Turn what is done with SciPy's sparse matrices and distributions into ops on arrays and numbers.

A method of a known distribution is an op of its own. The arrays of a sparse matrix and the parameters of a frozen
distribution are read before a region starts, as entries of a dict are. Python keeps the operation as it was written.

                                       %data = py::entry[key=<csr_array.data>](%a)    (and so on)
    %y = py::matmul(%a, %x)    ->      %y = prim::If(py::foreseen(%data))
                                         block0(): -> (scipy::sparse.product("csr", ..., %x, %shape, %data, ...))
                                         block1(): -> (py::matmul(%a, %x))
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from nbcompiler.ir.control import unchecked
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import bind
from nbcompiler.ir.types import ANY, Array, Object
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.types.read_entries_ahead import type_of_entry
from nbcompiler.passes.types.share_variables import is_in_handler
from nbcompiler.passes.types.type_rules import live_nodes
from nbcompiler.passes.types.unroll_tuples import as_usual_case

SPARSE_PRODUCT = "scipy::sparse.product"
FROZEN_METHODS = frozenset({"cdf", "logpdf", "logpmf", "pdf", "pmf", "ppf", "sf"})
HARMLESS_METHODS = FROZEN_METHODS | {"interval", "isf", "logcdf", "logsf", "mean", "median", "rvs", "std", "var"}
"""None of these changes a frozen distribution's parameters, or gives them out."""


def open_scipy_objects(graph: Graph, call: Call) -> bool:
    changed = False
    for node in list(live_nodes(graph.block)):
        if node.is_placed and node.outputs and not node.blocks:
            changed |= _on_distribution(node, call) or _on_matrix(node, call)
    return changed


def _tried(graph: Graph, call: Call) -> set[Node]:
    return set()


def _family(value: Any, name: str) -> Any:
    """Our module for one of SciPy's packages, if a value is an instance of a class in that package."""
    is_member = type(value).__module__.startswith(f"scipy.{name}.")
    return import_module(f"nbcompiler.library.scipy.{name}") if is_member else None


def _example(value: Value, call: Call) -> Any:
    return example_of(unchecked(value), call) if isinstance(value.type, Object) else None


def _read_ahead(
    node: Node, owner: Value, keys: Sequence[Any], call: Call, write: Callable[..., Value], steps: Sequence[Node] = ()
) -> bool:
    """Keep a node for Python, with the `steps` from an object to it. Native code has `write(cursor, *parts)`."""
    source, cursor = unchecked(owner), Cursor(node)
    if is_in_handler(node) or any(type_of_entry(source, key, call) == ANY for key in keys):
        return False
    parts = [cursor.value("py::entry", [source], key=key) for key in keys]
    usual = as_usual_case(node, cursor.value("py::foreseen", parts[:1]))
    is_own_check = owner is not source and len(owner.uses) == 1  # a variable that has parts is bound
    for step in (*([owner.node] if is_own_check else []), *steps):
        step.move_before(node)
    with cursor.before(usual.end):
        usual.end.add_input(write(cursor, *parts))
    return True


def _leads_only_to(step: Node, node: Node) -> bool:
    """Whether a step can be put off until just before the only node that uses it."""
    if len(step.output.uses) != 1 or step.block is not node.block:
        return False
    between = (
        inner for outer in node.block if step.position < outer.position < node.position for inner in outer.walk()
    )
    return not any(inner.kind in ("py::call", "py::snippet", "py::setattr", "py::publish") for inner in between)


def _matrix_of(operand: Value, call: Call) -> Value | None:
    """The sparse matrix that an operand is, or is the transpose of."""
    is_transposed = operand.node.kind == "py::getattr" and operand.node.attrs["name"] == "T"
    matrix = _example(owner := operand.node.inputs[0] if is_transposed else operand, call)
    return owner if (sparse := _family(matrix, "sparse")) and type(matrix) in sparse.FORMATS else None


def _on_matrix(node: Node, call: Call) -> bool:
    is_dot = node.kind == "py::method" and node.attrs == {"name": "dot"} and len(node.inputs) == 2
    if node.kind == "py::getattr":
        matrix = _example(node.inputs[0], call)
        if not (sparse := _family(matrix, "sparse")) or type(matrix) not in sparse.FORMATS:
            return False
        if node.attrs["name"] not in ("shape", *sparse.ARRAYS[matrix.format]):
            return False
        return _read_ahead(
            node, node.inputs[0], [sparse.Attribute(type(matrix), node.attrs["name"])], call, lambda _, part: part
        )
    if (not is_dot and node.kind not in ("py::matmul", "py::mul")) or call.device != "cpu":
        return False
    is_on_right = not is_dot and _matrix_of(node.inputs[0], call) is None
    operand, dense = node.inputs[:: -1 if is_on_right else 1]
    if (owner := _matrix_of(operand, call)) is None or node in (tried := call.state(_tried, node.graph)):
        return False
    matrix, is_transposed = _example(owner, call), owner is not operand
    if not (isinstance(dense.type, Array) or dense.type == ANY) or (
        is_transposed and not _leads_only_to(operand.node, node)
    ):
        return False
    sparse = _family(matrix, "sparse")
    tried.add(node)
    if node.kind == "py::mul" and not type(matrix).__name__.endswith("_matrix"):  # for an array, it is elementwise
        return False
    keys = [sparse.Attribute(type(matrix), name) for name in ("shape", *sparse.ARRAYS[matrix.format])]
    options = map(node.graph.constant, (matrix.format, is_transposed, is_on_right))

    def write(cursor: Cursor, *parts: Value) -> Value:
        return cursor.value(SPARSE_PRODUCT, [*options, dense, *parts])

    return _read_ahead(node, owner, keys, call, write, [operand.node] if is_transposed else [])


def _on_distribution(node: Node, call: Call) -> bool:
    lookup = node.inputs[0].node if node.kind == "py::call" else node
    if lookup is node or lookup.kind != "py::getattr" or (name := lookup.attrs["name"]) not in FROZEN_METHODS:
        return False
    (owner,), is_plain = lookup.inputs, len(node.inputs) == 2 and not node.attrs.get("keywords")
    if len(lookup.output.uses) > 1:
        return False
    if kind := _method(owner.constant, name, call):
        node.kind = kind
        node.set_inputs(node.inputs[1:])
        lookup.destroy()
        return True
    if is_plain and owner.node.kind == "py::call":
        return _on_freezing(node, owner.node, name, call)
    frozen = _example(owner, call)
    if not is_plain or not (stats := _family(frozen, "stats")) or type(frozen) not in stats.FROZEN:
        return False
    if not (kind := stats.METHODS.get((type(frozen.dist), name))) or not _leads_only_to(lookup, node):
        return False
    keywords = tuple(frozen.kwds)
    keys = [stats.FrozenAs(type(frozen.dist), len(frozen.args), keywords)]
    keys += map(stats.Parameter, (*range(len(frozen.args)), *keywords))

    def write(cursor: Cursor, _: Value, *parameters: Value) -> Value:
        result = cursor.value(kind, [node.inputs[1], *parameters])
        result.node.attrs.update({"keywords": keywords} if keywords else {})
        return result

    return _read_ahead(node, owner, keys, call, write, [lookup])


def _method(distribution: Any, name: str, call: Call) -> str | None:
    """The op for a method of one of SciPy's own distributions, for as long as nobody replaces that method."""
    stats = _family(distribution, "stats")
    if not stats or stats.DISTRIBUTIONS.get(type(distribution)) is not distribution or name in vars(distribution):
        return None
    call.assumptions[id(distribution), name] = partial(vars(distribution).get, name), None
    kind: str | None = stats.METHODS.get((type(distribution), name))
    return kind


def _on_freezing(node: Node, freezing: Node, name: str, call: Call) -> bool:
    """`norm(mean).pdf(x)` is `norm.pdf(x, mean)`. A distribution that has no other use is never made."""
    callee, *parameters = freezing.inputs
    keywords, lookup = freezing.attrs.get("keywords", ()), node.inputs[0].node
    if not all(user.kind == "py::getattr" and user.attrs["name"] in HARMLESS_METHODS for user in freezing.output.users):
        return False
    if not (kind := _method(callee.constant, name, call)):
        return False
    try:
        bind(_family(callee.constant, "stats").parameters_of(callee.constant), parameters, keywords)
    except TypeError:
        return False
    node.kind, node.attrs = kind, dict(freezing.attrs)
    node.set_inputs([node.inputs[1], *parameters])
    lookup.destroy()
    if not freezing.output.uses:
        freezing.destroy()
    return True
