import numpy as np
import pytest

import nbcompiler
from tests.oracle import check, compiled
from tests.test_docs import examples

HEAD = 'from nbcompiler import Array\ndef f(x: Array[float, "n", "m"], w: Array[float, "m"], k: int)'


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (": return x.T @ w", r"f64\[m, n\].* and f64\[m\] need n and m to be equal"),
        (": return w[1:] + w", "need m - 1 and m to be equal"),
        (": return np.ones(3) + np.ones(4)", "need 3 and 4 to be equal"),
        (' -> Array[float, "m"]: return x @ w', "need n and m to be equal"),
    ],
)
def test_shapes_that_cannot_fit_are_refused_with_no_data(rest, message):
    with pytest.raises(nbcompiler.CompileError, match=message) as caught:
        compiled(HEAD + rest)
    assert caught.value.source.line == 3
    assert "3 and 4" in message or "m is axis 1 of x" in str(caught.value)


def test_shapes_that_may_fit_are_left_to_the_call():
    f = compiled(HEAD + ' -> Array[float, "n"]: return (x - x.mean(axis=0)) @ (w[1:-1].sum() * w + np.ones(k))')
    assert f(np.ones((2, 3)), np.ones(3), 3).shape == (2,)
    with pytest.raises(ValueError, match="broadcast"):
        f(np.ones((2, 3)), np.ones(3), 4)


@pytest.mark.parametrize(("expression", "is_remarked"), [("y - x", True), ("x[:, None] - x", False), ("y - y", False)])
def test_a_column_against_a_vector_gets_a_remark(expression, is_remarked):
    explanation = compiled(f"def f(y, x): return {expression}").explain(np.ones((5, 1)), np.ones(5))
    assert ("use ravel()" in str(explanation)) == is_remarked


def graph_after(name, source, *arguments):
    return next(stage.graph for stage in compiled(source).stages(*arguments) if stage.name == name)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("for _ in range(k): x = y + x", "f64[n]"),
        ("for _ in range(k): x = np.concatenate([x, y])", "f64[u2]"),
        ("for _ in range(k): x = x[x > 0]", "f64[u3]"),
        ("if k: x = y", "f64[u1]"),
        ("if k: x = y + x", "f64[n]"),
        ("if k: y = y + x\n    x = y", "f64[m]"),
        ("if k: x[0] = x @ y\n    x = y * 2", "f64[m]"),
        ("for _ in range(k): x[0] = x @ y\n    x = y * 2", "f64[m]"),
        ("x[:] = y\n    if k: x = y", "f64[n]"),
    ],
)
def test_an_equality_holds_only_where_its_op_has_run(body, named):
    graph = graph_after("name sizes", f"def f(x, y, k):\n    {body}\n    return x", np.ones(3), np.ones(3), 2)
    assert str(graph.outputs[0].type) == named


BROADCASTS = "def f(x, row, column): return np.where(column > 0, x + row, x)"


def test_broadcasts_are_written_out_and_then_folded():
    arguments = np.ones((2, 3)), np.ones(3), np.ones((2, 1))
    expands = graph_after("make broadcasts explicit", BROADCASTS, *arguments).find("py::expand")
    assert [node.attrs["axes"] for node in expands] == [(0,), (1,)]
    assert all(node.output.type.shape == node.output.users[0].output.type.shape for node in expands)
    assert not graph_after("fold broadcasts", BROADCASTS, *arguments).find("py::expand")
    check(BROADCASTS, arguments, (np.ones((2, 3)), np.ones(4), np.ones((2, 1))), stages=True)


def test_no_name_of_a_size_reaches_the_back_end():
    graph = graph_after("erase shapes", "def f(x): return x[1:, None] * 2", np.ones(5))
    (region,) = graph.find("prim::Region")
    assert [str(value.type) for value in (*region.subgraph.inputs, *region.subgraph.outputs)] == ["f64[?]", "f64[?, 1]"]


def test_the_manuals_example_runs():
    (example,) = examples("docs/shapes.md")
    exec(example, {})


def test_a_result_of_another_rank_is_refused_at_the_definition():
    source = """
        import numpy as np
        from nbcompiler import Array
        def fit(features: Array[float, "points", "terms"]) -> Array[float, "terms"]:
            weights = np.zeros((features.shape[1], 1))
            for _ in range(100):
                weights = weights - (features.T @ (features @ weights)).mean(axis=1, keepdims=True)
            return weights
    """
    with pytest.raises(nbcompiler.CompileError, match=r"annotated as Array\[float, 'terms'\], but it is f64\[.*, 1\]"):
        nbcompiler.define(source)
