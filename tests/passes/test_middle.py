"""Inference, inlining, fusion and the removal of checks, seen in the graphs of small programs."""

import numpy as np
import pytest

from tests.graphs import at_end_of
from tests.oracle import check, compiled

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


FUSION = {
    "a chain": ("return np.exp(x * 2) + x", 1),
    "statements": ("t = x * 2; u = t + 1; return u * u", 1),
    "a helper": ("return twice(x) + twice(x + 1)", 1),
    "a broadcast": ("return (x[0] + 1) * x", 1),
    "views": ("return (x + 1).T[1:] * 2", 1),
    "a reduction's operand": ("return (x * x).sum(axis=1)", 1),
    "not across a write": ("t = x * 2; x[0, 0] = 9; return t + x", 2),
    "not a result": ("t = np.exp(x); return t, t.sum(axis=1)", 2),
    "not dear work that would be repeated": ("return np.exp(x[0]) * x", 2),
}


@pytest.mark.parametrize(("body", "arrays"), FUSION.values(), ids=FUSION)
def test_fusion(body, arrays):
    source = f"def twice(x):\n    return 2 * x\ndef f(x):\n    {body}"
    check(source, (MATRIX,), slack="exp" in body)
    assert len(at_end_of("arrays", source, MATRIX).find("array::map")) == arrays


def test_a_refusal_to_fuse_names_the_write():
    function = compiled("def f(x):\n    t = x * 2\n    x[0] = 9\n    return t + x")
    assert any("line 4 writes" in remark for line in function.explain(VECTOR).lines for remark in line.remarks)


@pytest.mark.parametrize(
    ("span", "index", "is_checked"),
    [
        ("len(x)", "i", False),
        ("1, len(x)", "i - 1", False),
        ("len(x) - 1", "i + 1", False),
        ("len(x)", "len(x) - 1 - i", False),
        ("len(x)", "i + 1", True),
        ("len(x) + 1", "i", True),
        ("len(x)", "2 * i", True),
        ("n", "i", True),
    ],
)
def test_an_index_is_checked_unless_it_is_proved_in_range(span, index, is_checked):
    source = f"def f(x, n):\n    for i in range({span}):\n        x[{index}] += 1.0"
    check(source, (VECTOR, 3), (VECTOR, 8))
    assert bool(at_end_of("loops", source, VECTOR, 3).find("prim::Guard")) == is_checked


def test_a_row_stays_in_one_kernel_between_its_reduction_and_its_use():
    source = "def f(x):\n    e = np.exp(x)\n    return e / e.sum(axis=1, keepdims=True)"
    check(source, (MATRIX,), slack=1)
    assert len(at_end_of("loops", source, MATRIX).find("prim::FusionGroup")) == 1


def test_one_unknown_call_does_not_slow_the_loop_after_it():
    source = """
        def f(x):
            n = int(repr(len(x)))
            total = 0.0
            for i in range(n):
                total += x[i]
            return total
    """
    function = check(source, (VECTOR,), placement="python")
    assert [line.number for line in function.explain(VECTOR).lines if line.placement == "python"] == [3]
