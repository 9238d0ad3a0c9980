"""The rows of the library's own test table, differentiated. Those that give floats agree with central differences."""

import ast
import copy
import warnings

import numpy as np
import pytest

import nbcompiler
from tests.gradients.differences import check, define, interpreted
from tests.library import table
from tests.library.harness import PRELUDE
from tests.library.operands import NAMES, Variant, operand
from tests.sampling import sampled

REFUSED = {"(x + 1j) @ p", "(t + 1j) @ p", "np.sqrt(x + 1j)", "np.log(x * 1j + y)", "np.cos(t + 1j)"}
"""These run NumPy's own loops on complex numbers."""


def arguments_of(text):
    """The operands are quarters, and so would lie on ties and steps."""
    used, rng = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}, np.random.default_rng(0)
    given = {name: operand(name, Variant()) for name in NAMES if name in used}
    floats = [name for name, x in given.items() if np.asarray(x).dtype == float]
    for name in floats:
        moved = (np.abs(given[name]) if "log" in text or "sqrt" in text else given[name]) + rng.uniform(
            0.01, 0.2, np.shape(given[name])
        )
        given[name] = np.array(moved) if isinstance(given[name], np.ndarray) else type(given[name])(moved)
    return given, tuple(map(list(given).index, floats))


def function_of(text, given, result):
    *statements, last = map(ast.unparse, ast.parse(text).body)
    lines = [*statements, f"result = {last}", f"return {result}"]
    return define(PRELUDE + f"def f({', '.join(given)}):\n" + "".join(f"    {line}\n" for line in lines))


def scalar_of(result, spelling="result"):
    """The terms of a sum that has a weight for each finite double in a result."""
    if isinstance(result, tuple | list):
        return [term for k, item in enumerate(result) for term in scalar_of(item, f"{spelling}[{k}]")]
    if not isinstance(result, np.ndarray | float | complex) or np.asarray(result).dtype.char not in "dD":
        return []
    parts = [f"{spelling}.real", f"{spelling}.imag"] if np.iscomplexobj(result) else [spelling]
    weights = f"np.cos(np.arange({np.size(result)})).reshape({np.shape(result) or (1,)})"
    return [f"np.sum(np.where(np.isfinite({part}), {part}, 0) * {weights})" for part in parts]


def outcome(text):
    given, argnums = arguments_of(text)
    if not argnums or not isinstance(ast.parse(text).body[-1], ast.Expr) or "empty" in text:
        return "no floats"
    with warnings.catch_warnings(action="ignore"):
        try:
            terms = scalar_of(function_of(text, given, "result")(*copy.deepcopy([*given.values()])))
        except (TypeError, ValueError, IndexError):
            return "no floats"
    if not terms:
        return "no floats"
    try:
        check(function_of(text, given, " + ".join(terms)), *given.values(), argnums=argnums, run=interpreted)
    except nbcompiler.CompileError:
        return "refused"
    return "agrees"


ROWS = [*table.NATIVE, *table.MATRIX_PRODUCTS, *table.MANY_ORDERINGS, *table.LAPACK, *table.ORDERINGS]


@pytest.mark.parametrize("text", sampled(dict.fromkeys(ROWS), 20))
def test_row(text):
    assert (outcome(text) == "refused") == (text in REFUSED)
