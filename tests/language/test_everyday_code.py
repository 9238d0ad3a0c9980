"""Idioms from notebooks of real work, each of which must be native."""

import numpy as np
import pytest

from tests.graphs import worst_placement
from tests.oracle import check, compiled

IMAGE = np.arange(36, dtype=np.uint8).reshape(4, 3, 3)


def test_a_flood_fill_loops_over_a_list_of_directions():
    source = """
        def f(mask):
            seen, stack = np.zeros(mask.shape, bool), [(0, 0)]
            while stack:
                y, x = stack.pop()
                if 0 <= y < len(mask) and 0 <= x < len(mask) and mask[y, x] and not seen[y, x]:
                    seen[y, x] = True
                    for dy, dx in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
                        stack.append((y + dy, x + dx))
            return seen
    """
    check(source, (np.array([[1, 1, 0], [0, 1, 0], [1, 0, 1]], bool),))


def test_a_loop_over_a_list_of_lists_may_change_them():
    source = """
        def f(n):
            total = 0
            for row in [[1, n], [3, 4]]:
                row.append(n)
                total += len(row) + row[1]
            return total
    """
    check(source, (2,))


@pytest.mark.parametrize(
    "expression", ["x @ [0.3, 0.5, n]", "np.dot(x, (1, 2, n))", "x * [1, 2, n]", "x < (9, n, 2.5)"]
)
def test_an_array_meets_a_list(expression):
    check(f"def f(x, n):\n    return {expression}", (IMAGE, 200), (IMAGE[..., :2].copy(), 200), slack=4)


def test_a_list_is_added_to_an_array_in_place_as_an_array_would_be():
    check("def f(x):\n    x += [1, 2, 3]", (np.ones((2, 3)),))
    check("def f(x):\n    x += [1, 2, 3]", (IMAGE,), placement="library")  # NumPy refuses the cast


def test_a_sum_of_arrays_is_taken_apart_as_an_array():
    source = """
        def f(image, weights):
            rows = sum(weights[k] * image[:, k : k + 2] for k in range(len(weights)))
            rows[0] = len(rows)
            return rows[1:].T.sum(axis=0) / rows.shape[0]
    """
    check(source, (IMAGE[0], np.array([0.25, 0.5])), (IMAGE[0], np.ones(0)))


def test_a_loop_that_collects_values_of_unknown_type_is_compiled_when_it_is_reached():
    source = """
        def f(parameters):
            rate, start = np.exp(parameters)
            state, seen = np.array([start, 1 - start]), []
            for _ in range(20):
                state = state * 0.5 + rate
                seen.append(state[0])
            return np.array(seen)
    """
    function = compiled(source)
    np.testing.assert_allclose(function([-1.0, -2.0]), function.py_func([-1.0, -2.0]), rtol=1e-15)
    assert worst_placement(function, [-1.0, -2.0]) == "library"
    assert [line.placement for line in function.explain([-1.0, -2.0]).lines[2:5]] == ["native"] * 3
