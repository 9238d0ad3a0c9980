"""The memory of native calls: results are ordinary arrays, and nothing is kept."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

from tests.oracle import check


@pytest.mark.parametrize(
    "result",
    ["x * 2", "x.T * 2", "x.T", "x[::-1, 1:]", "(x * 2)[1]", "x.copy()", "x.T.copy()", "np.zeros_like(x.T)", "x[:0]"],
)
@pytest.mark.parametrize("is_writable", [True, False])
def test_layout_and_writability_are_numpys(result, is_writable):
    x = np.arange(30.0).reshape(5, 6)
    x.flags.writeable = is_writable
    function = check(f"def f(x):\n    x[0, 0] + 1\n    return {result}", lambda: (x,))
    got, want = function(x), function.py_func(x)
    assert (got.strides, got.flags.writeable) == (want.strides, want.flags.writeable)


def test_a_view_keeps_its_memory_alive_and_no_longer():
    function = check("def f(x):\n    return x[::2][1:]", (np.arange(9.0),))
    x = np.arange(9.0)
    view, reference = function(x), weakref.ref(x)
    del x
    assert reference() is not None
    assert view.tolist() == [2, 4, 6, 8]
    del view
    assert reference() is None


def test_calls_keep_no_reference_to_their_arguments_even_when_they_fail():
    x = np.ones(9)
    function = check("def f(x, i):\n    y = x * 2\n    return y[i], x[1:]", (x, 0), (x, 99))
    gc.collect()
    before = sys.getrefcount(x)
    for _ in range(50):
        function(x, 0)
        with pytest.raises(IndexError):
            function(x, 99)
    gc.collect()
    assert sys.getrefcount(x) == before


def test_a_loop_that_allocates_on_every_iteration_needs_the_memory_of_a_few():
    source = """
        def f(x, turns):
            for i in range(turns):
                x = np.concatenate((x[1:], x[:1], x[:i % 2]))
            return x
    """
    x = np.arange(20_000.0)
    function = check(source, (x, 5))
    tracemalloc.start()
    try:
        function(x, 500)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * x.nbytes
