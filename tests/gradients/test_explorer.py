"""Differentiation as a stage of the explorer."""

import numpy as np
import pytest

import nbcompiler
from nbcompiler.explore.document import document
from tests.gradients.differences import define

PROGRAM = """
def f(x, rate):
    for _ in range(3):
        y = np.sin(x)
        x = rate * y
    return x.sum()
"""


@pytest.fixture(scope="module")
def gradient():
    return nbcompiler.grad(define(PROGRAM), (0, 1))


def test_a_node_has_its_adjoint_and_what_was_kept_for_it(gradient):
    explorer = gradient.explore(np.ones(4), 0.5).at("differentiate")
    nodes = {str(node.id): node for node in explorer.graph.find("prim::Region")[0].subgraph.walk()}
    adjoints = document(explorer.compilation)["adjoints"]

    def of(kind):
        adjoint = adjoints[next(str(node.parent.id) for node in nodes.values() if node.kind == kind)]
        kinds = {inner.kind for key in adjoint["nodes"] for inner in nodes[key].walk()}
        return kinds, {name.partition(".")[0]: how for _, name, how in adjoint["kept"]}

    kinds, kept = of("scalar::sin")
    assert "scalar::cos" in kinds and kept == {"%x": "stored on the tape"}
    kinds, kept = of("scalar::mul")
    assert "array::reduce" in kinds and (kept["%y"], kept["%rate"]) == ("recomputed", "still at hand")


def test_explain_says_what_is_stored(gradient):
    lines = gradient.explain(np.ones(4), 0.5).lines
    assert {line.placement for line in lines} == {"native"}
    assert any(remark == "stored for the backward pass: x" for line in lines for remark in line.remarks)


def test_check_names_a_wrong_derivative():
    explorer = nbcompiler.grad(define("def f(p):\n    return np.sin(p['x'])")).explore({"x": 0.5})
    assert explorer.check().culprit is None

    def use_the_wrong_function(graph):
        for node in graph.find("scalar::cos"):
            node.kind = "scalar::cosh"

    assert explorer.add_pass(use_the_wrong_function, after="differentiate").check().culprit == "use the wrong function"
