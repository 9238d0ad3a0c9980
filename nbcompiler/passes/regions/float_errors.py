"""Which generic ops may make NumPy warn of a floating-point error, and under what name."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import COMPLEX, Array, Record, Scalar, Type, alternatives
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.passes.types.type_rules import GLUE, predict, type_at_use, warm_nodes

DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
"""NumPy's own numbers for the processor's flags."""
WORDS = {DIVIDE: "divide by zero", OVERFLOW: "overflow", INVALID: "invalid value"}
SETTINGS = {DIVIDE: "divide", OVERFLOW: "over", INVALID: "invalid"}

_LOGARITHMS = ("log", "log2", "log10", "log1p", "arctanh")
_STEPS = ("add", "sub", "mul", "div", "power")
CAUSES: dict[int, set[str]] = {
    flag: {f"scalar::{name}" for name in names} | others | {"array::gufunc", "routine::element"}
    for flag, names, others in (
        (DIVIDE, ("div", "power", *_LOGARITHMS), set()),
        (OVERFLOW, (*_STEPS, "exp", "exp2", "expm1", "sinh", "cosh", "hypot"), {"array::matmul", "array::reduce"}),
        (
            INVALID,
            (*_STEPS, *_LOGARITHMS, "sqrt", "sin", "cos", "tan", "arcsin", "arccos", "arccosh", "fmod"),
            {"array::matmul", "array::reduce"},
        ),
    )
}
ON_INTEGERS = {"floor_divide": DIVIDE | OVERFLOW, "remainder": DIVIDE, "fmod": DIVIDE, "divmod": DIVIDE | OVERFLOW}
ON_INTEGER_SCALARS = ("add", "subtract", "multiply", "negative", "absolute")
SILENT = ("min", "max", "amin", "amax", "argmin", "argmax", "any", "all", "getitem", "where", "clip", "copy")
WORDED_AS = {**dict.fromkeys(("sum", "mean", "prod"), "reduce"), "cumsum": "accumulate", "cumprod": "accumulate"}
POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}


class Risk(NamedTuple):
    node: Node
    name: str
    """What NumPy's message says that the error was encountered in."""
    flags: int
    is_on_integers: bool = False


def risks_in(graph: Graph) -> dict[SourceRange | None, list[Risk]]:
    found: dict[SourceRange | None, list[Risk]] = {}
    for node in warm_nodes(list(graph.block)):
        if node.inputs and not node.blocks and node.kind not in (*GLUE, "prim::Raise") and (risk := _risk(node)):
            found.setdefault(node.source, []).append(risk)
    return found


def _dtypes(type_: Type) -> list[np.dtype[np.generic]]:
    """Those of NumPy's values, as opposed to Python's."""
    found = []
    for member in map(widen, alternatives(type_)):
        if isinstance(member, Array) or (isinstance(member, Scalar) and not member.is_python):
            found.append(member.dtype)
        elif isinstance(member, Record) and member.cls in COMPLEX[1:]:
            found.append(np.dtype(member.cls))
        elif isinstance(member, Record) and member.cls is not complex:
            found += [dtype for field in member.fields for dtype in _dtypes(field)]
    return found


def _risk(node: Node) -> Risk | None:
    operands = [dtype for value in node.inputs for dtype in _dtypes(type_at_use(value))]
    results = [dtype for value in node.outputs for dtype in _dtypes(value.type)]
    results = results if node.kind != "py::setitem" else operands[:1]
    name = _name(node)
    if not results:
        return None
    if name in SILENT:
        return _narrowing(node, results[0]) if name in ("where", "clip") else None
    if results[0].kind in "iu" and all(dtype.kind in "biu" for dtype in operands):
        if name.removeprefix("scalar ") in ON_INTEGERS:
            return Risk(node, name, ON_INTEGERS[name.removeprefix("scalar ")], is_on_integers=True)
        is_checked = name.startswith("scalar ") and name.removeprefix("scalar ") in ON_INTEGER_SCALARS
        return Risk(node, name, OVERFLOW, is_on_integers=True) if is_checked else None
    primitives = predict(node).primitives
    flags = sum(flag for flag, kinds in CAUSES.items() if not kinds.isdisjoint(primitives))
    if results[0].kind in "fc" and flags and node.kind != "py::setitem":
        return Risk(node, name, flags)
    if results[0].kind in "iu" and any(dtype.kind == "f" for dtype in operands):
        return Risk(node, "cast", INVALID)
    return _narrowing(node, results[0])


def _narrowing(node: Node, result: np.dtype[np.generic]) -> Risk | None:
    """A number may be too large for float32 or float16."""
    is_narrowed = result.char in "efF" and "scalar::cast" in predict(node).primitives
    return Risk(node, "cast", OVERFLOW) if is_narrowed else None


def _name(node: Node) -> str:
    operator = OPERATORS.get(node.kind) or IN_PLACE.get(node.kind)
    name = operator.ufunc if operator else node.attrs.get("name") or node.kind.rpartition("::")[2]
    name = "absolute" if name == "abs" else str(name)
    is_on_arrays = any(isinstance(member, Array) for value in node.inputs for member in alternatives(value.type))
    if (operator or node.kind.startswith("builtins::")) and not is_on_arrays:
        return f"scalar {name}"
    if operator and name == "power" and type(exponent := node.inputs[1].constant) in (int, float):
        return POWERS.get(exponent, name)
    return WORDED_AS.get(name, name)
