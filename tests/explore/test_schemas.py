"""A schema says what an op writes and what its results alias, and NumPy agrees."""

import numpy as np
import pytest

import nbcompiler
from nbcompiler.ir.schema import SCHEMAS
from tests.oracle import compiled


@pytest.mark.parametrize(
    ("statement", "schema"),
    [
        ("r = x + y", "py::add(Tensor left, Tensor right) -> Tensor"),
        ("r = x; r += y", "py::iadd(Tensor(a!) target, Tensor value) -> Tensor(a!)"),
        ("r = np.transpose(x)", "np::transpose(Tensor(a) a) -> Tensor(a)"),
        ("r = x[1:]", "py::getitem(Tensor(a) container, slice index) -> Tensor(a)"),
        ("r = x.reshape(-1)", 'py::method[name="reshape"](Tensor(a) a, int first) -> Tensor(a)'),
        ("r = x.T.copy()", 'py::method[name="copy"](Tensor a) -> Tensor'),
        ("r = np.add(y, y, out=x)", "np::add(Tensor x1, Tensor x2, Tensor(a!) out) -> Tensor(a!)"),
        ("r = x; x[0] = y[0]", "py::setitem(Tensor(a!) container, int index, Tensor value) -> ()"),
    ],
)
def test_the_schema_of_a_typed_node(statement, schema):
    function, x = compiled(f"def f(x, y): {statement}; return r"), np.zeros((2, 2))
    (typed,) = (stage.graph for stage in function.stages(x, x + 1) if stage.name == "name sizes")
    assert nbcompiler.schema_of(list(typed.walk())[-1]) == schema
    assert (np.shares_memory(function.py_func(x, x + 1), x), x.any()) == ("(a" in schema, "!" in schema)


def test_what_is_not_known_has_the_wildcard():
    (add,) = compiled("def f(x, y): return x + y").graph.find("py::add")
    assert nbcompiler.schema_of(add) == str(add.schema) == "py::add(Any(*!) left, Any(*!) right) -> Any(*)"


def test_a_primitive_declares_its_own():
    assert str(SCHEMAS["array::store"]) == "array::store(Tensor(a!) array, value, *indices) -> ()"
    assert str(SCHEMAS["array::reshape"]) == "array::reshape(Tensor(a) dense, *sizes) -> Tensor(a)"


def test_every_node_of_every_stage_has_one():
    source = (
        "def f(x, k):\n    for i in range(k):\n        x[i] += np.linalg.eigvalsh(x).sum()\n    return [x * 1j], print"
    )
    graphs = [stage.graph for stage in compiled(source).stages(np.eye(3), 2)]
    graphs += [region.subgraph for graph in graphs for region in graph.find("prim::Region")]
    assert all(nbcompiler.schema_of(node).startswith(node.op) for graph in graphs for node in graph.walk())
