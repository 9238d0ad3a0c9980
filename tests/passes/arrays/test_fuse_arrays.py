"""Which temporaries fusion removes."""

import numpy as np
import pytest

from tests.graphs import at_end_of
from tests.oracle import check, compiled

VECTOR, MATRIX = np.linspace(1, 2, 7), np.arange(42.0).reshape(6, 7)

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


def test_a_row_stays_in_one_kernel_between_its_reduction_and_its_use():
    source = "def f(x):\n    e = np.exp(x)\n    return e / e.sum(axis=1, keepdims=True)"
    check(source, (MATRIX,), slack=1)
    assert len(at_end_of("loops", source, MATRIX).find("prim::FusionGroup")) == 1
