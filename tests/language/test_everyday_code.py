"""Idioms from notebooks of real work, each of which must be native."""

from collections import defaultdict

import numpy as np
import pytest

from tests.graphs import dispatcher_of, worst_placement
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
                state = state * 0.5 + np.array([rate, start])
                seen.append(state[0])
            return np.array(seen)
    """
    function = compiled(source)
    np.testing.assert_allclose(function([-1.0, -2.0]), function.py_func([-1.0, -2.0]), rtol=1e-15)
    assert worst_placement(function, [-1.0, -2.0]) == "native"
    assert [line.placement for line in function.explain([-1.0, -2.0]).lines[1:-1]] == ["native"] * 4


DECAY = """
    WEIGHTS = [0.25, 0.75]
    def f(x, options):
        for i in range(1, options["steps"]):
            x[i] = options["rate"] * (WEIGHTS[0] * x[i - 1] + WEIGHTS[-1] * x[i])
        return x + options["offset"]
"""


def test_a_dict_of_options_and_a_global_list_are_read_in_a_native_loop():
    options = {"steps": 4, "rate": 0.5, "offset": np.ones(4), "name": "decay"}
    function = check(DECAY, (np.arange(4.0), options), (np.arange(4.0), options | {"rate": 0.1}), stages=True)
    assert dispatcher_of(function).compilations == 1
    function.__globals__["WEIGHTS"][0] = 0.0
    assert function(np.ones(4), options).tolist() == [2.0, 1.375, 1.375, 1.375]


def test_options_that_are_not_as_they_were_at_first():
    usual = {"steps": 4, "rate": 0.5, "offset": 1}
    unusual = [
        usual | {"rate": 2},
        usual | {"rate": None},
        {"steps": 3},
        usual | {"steps": 9},
        defaultdict(int, steps=2),
    ]
    check(DECAY, *((np.arange(4.0), options) for options in (usual, *unusual)), placement=None)


@pytest.mark.parametrize(
    "change",
    [
        'options["rate"] += 1',
        'state["rate"] = i',
        'try:\n            total += 1 // (i % 2)\n        except ZeroDivisionError:\n            options["rate"] += 1',
    ],
    ids=["directly", "through an alias", "in a handler"],
)
def test_an_option_that_changes_in_the_loop_is_read_again(change):
    source = f"""
def f(options):
    total, state = 0, next(iter([options]))
    for i in range(4):
        total += options["rate"] * np.arange(3).sum()
        {change}
    return total
"""
    check(source, ({"rate": 1},), placement=None)


def test_an_option_is_read_again_when_what_was_taken_for_an_array_is_the_list_itself():
    source = """
        def f(values, options):
            target, total = options["target"], 0.0
            for i in range(3):
                target[0] += 1
                total += values[0] * np.arange(3).sum()
            return total
    """
    same = [1.0]
    check(source, ([1.0], {"target": np.ones(1)}), (same, {"target": same}), placement=None)


@pytest.mark.parametrize(
    "items",
    [
        "itertools.product(range(len(x)), range(n, 0, -2))",
        "itertools.product((0, n), repeat=2)",
        "np.ndindex(x.shape)",
        "np.ndindex(2, n)",
    ],
)
def test_a_loop_over_all_combinations(items):
    source = f"""
        import itertools
        def f(x, n):
            for i, j in {items}:
                x[i, j] += 2 * x[0, 0] + j
            return x
    """
    check(source, *((np.ones((3, 4)), n) for n in (2, 0, -1, 5)), (np.ones((3, 0)), 1), stages=True)


def test_python_finishes_a_loop_over_combinations_from_where_native_code_stopped():
    check(
        "def f(n):\n    k = 1\n    for i, j in np.ndindex(n, n):\n        k = 1000 * k + i - j\n    return k",
        (4,),
        leaves=True,
    )
