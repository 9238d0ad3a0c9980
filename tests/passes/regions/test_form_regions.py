"""Where regions begin and end."""

import numpy as np

from tests.oracle import check

VECTOR = np.linspace(1, 2, 7)


def test_one_unknown_call_does_not_slow_the_loop_after_it():
    source = """
        def f(x):
            n = len(list(memoryview(x)))
            total = 0.0
            for i in range(n):
                total += x[i]
            return total
    """
    function = check(source, (VECTOR,), placement="python")
    assert [line.number for line in function.explain(VECTOR).lines if line.placement == "python"] == [3]
