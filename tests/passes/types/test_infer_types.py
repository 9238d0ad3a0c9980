"""Inference, seen in the graphs of small programs."""

import numpy as np
import pytest

from tests.graphs import at_end_of
from tests.oracle import check

VECTOR, MATRIX = np.linspace(1, 2, 7), np.arange(42.0).reshape(6, 7)


@pytest.mark.parametrize(
    ("body", "argument", "type_"),
    [
        ("return x * 2.0", VECTOR.astype(np.float32), "f32["),
        ("return x / 2", VECTOR.astype(np.int32), "f64["),
        ("return x[0] + 1", VECTOR.astype(np.int8), "i8"),
        ("return x.sum(axis=0) > 0", MATRIX, "b8["),
        ("return x // 2", 7, "int"),
        ("return half(half(x))", 7, "float"),
    ],
)
def test_types_are_inferred_across_calls(body, argument, type_):
    graph = at_end_of("types", f"def half(x):\n    return x / 2\ndef f(x):\n    {body}", argument)
    assert str(graph.outputs[0].type).startswith(type_)


def test_a_loop_is_inferred_to_a_fixed_point():
    source = """
        def f(x, n):
            a = b = c = 0
            for i in range(n):
                a, b, c = b, c, x[i]
            return a
    """
    assert set(str(at_end_of("types", source, VECTOR, 3).outputs[0].type).split(" | ")) == {"int", "f64"}
    check(source, *((VECTOR, n) for n in range(5)), stages=True)
