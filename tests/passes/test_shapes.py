import numpy as np
import pytest

import nbcompiler
from tests.oracle import compiled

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
