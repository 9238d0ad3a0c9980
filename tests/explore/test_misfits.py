"""The explorer opens on the op whose shapes do not fit, and only where NumPy would raise."""

import numpy as np
import pytest

from nbcompiler.explore.misfits import first_misfit
from nbcompiler.explore.session import compile_function
from nbcompiler.explore.shapes import Shapes
from nbcompiler.ops.values.scripted import script_of
from tests.oracle import compiled

A, B = np.ones((3, 4)), np.ones(5)


def function_of(body):
    return compiled("def f(a, b, n=2):\n    " + body.replace("\n", "\n    "))


def misfit_in(function, *arguments):
    script = script_of(function)
    compilation = compile_function(script, script.example(*arguments))
    return first_misfit(compilation, Shapes(compilation))


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        ("return np.concatenate([a, b[None, :]])", ["f64[m=3, k=4]", "f64[1, p=5]", "has size 4"]),
        ("return np.concatenate((a, b))", ["f64[m=3, k=4]", "f64[p=5]", "number of dimensions"]),
        ("return np.stack([a[0], b])", ["f64[k=4]", "f64[p=5]"]),
        ("return a.reshape(5, 5)", ["f64[m=3, k=4]", "(5,5)"]),
        ("return np.reshape(a, (n + 3, -1))", ["size 12", "(5,"]),
        ("a[1:, 0] = b", ["(5,)", "(2,)"]),
        ("for i in range(3):\n    a[i] = b", ["(5,)", "(4,)"]),
        ("return np.einsum('ij,j->i', a, b)", ["f64[m=3, k=4]", "f64[p=5]"]),
        ("return a[b > 0]", ["f64[m=3, k=4]", "b8[p=5]"]),
        ("a[b > 0] = 0", ["f64[m=3, k=4]", "b8[p=5]"]),
        ("return np.linalg.solve(a[:, :3], b)", ["f64[p=5]"]),
        ("if n < 0:\n    return a\nreturn a + b", ["f64[m=3, k=4]", "f64[p=5]"]),
        ("if n > 1:\n    a = a.reshape(n, 5)\nreturn a", ["f64[m=3, k=4]", "(2,5)"]),
    ],
)
def test_a_mistake_is_found_on_the_line_where_numpy_raises(body, shapes):
    function = function_of(body)
    with pytest.raises((ValueError, IndexError)) as raised:
        function.py_func(A.copy(), B)
    found = misfit_in(function, A, B)
    line = next(entry.lineno + 1 for entry in raised.traceback if entry.name == "f")
    assert (found.node.source.line, found.is_certain) == (line, True)
    assert [shape for shape in shapes if shape not in found.problem] == [], found.problem


@pytest.mark.parametrize(
    "body",
    [
        "if a.shape[1] == len(b):\n    return a + b\nreturn a",
        "if n == 2:\n    return a\nreturn a.reshape(5, 5)",
        "try:\n    return a + b\nexcept ValueError:\n    return a",
        "a[a > 0] = b[:1]\nreturn a.reshape(n, -1)",
        "for i in range(2):\n    b[i : i + 4] = a[i]",
        "c = a * 2\nc.resize(2, 2, refcheck=False)\nreturn (a + 1).view(np.int32)",
    ],
)
def test_a_call_that_works_has_no_mistake(body):
    function = function_of(body)
    function.py_func(A.copy(), B.copy())
    assert misfit_in(function, A, B) is None


def test_it_opens_on_the_node_of_a_large_call_and_says_if_the_data_decide():
    function = function_of("if b[0] > 0:\n    return np.concatenate([a, a.T])\nreturn a")
    explorer = function.explore(np.zeros((3000, 4000)), B)
    assert explorer._shown["notice"]["text"].startswith("Shapes do not fit on line 4, if the call gets there.")
    (node,) = (node for node in explorer.graph.walk() if str(node.id) == explorer.selection)
    assert node.kind == "np::concatenate"
    assert any(part["misfit"] for part in explorer._shown["parts"] if part["key"] == explorer.selection)
