"""Idioms of simulations, in which one step that Python had to take would keep the whole loop there."""

import random
from collections import Counter

import numpy as np
import pytest

from tests.oracle import check, compiled, crossings, plain

ROADS = [[1, 2], [0, 2], [0, 1]]


def test_a_draw_may_depend_on_the_draw_before_it():
    source = """
        def f(source, roads, town, limit):
            for _ in range(50):
                town, limit = source.choice(roads[town]), source.randint(0, limit + 3)
            return town, limit
    """
    check(source, (random.Random(1), ROADS, 0, 0))


def test_a_walk_on_the_shared_stream_is_native():
    source = """
        import random
        def f(roads, town):
            for _ in range(50):
                town = random.choice(roads[town])
            return town
    """
    check(source, lambda: random.seed(0) or (ROADS, 0))


def test_the_rarer_distributions_of_the_standard_library():
    source = """
        def f(source, shape):
            out = []
            for k in range(1, 200):
                out.append(source.betavariate(shape, k / 50) + source.paretovariate(3) + source.weibullvariate(2, shape))
                out.append(source.triangular(1, shape, k / 100))
            return out, source.random()
    """
    check(source, *((random.Random(1), shape) for shape in (0.3, 2.5, 0.0)))
    check(source, (random.Random(1), 1.0), leaves=True)


def test_an_enum_is_looped_over_and_searched_by_value():
    source = """
        import enum
        class State(enum.Enum):
            WELL, ILL, SICK, DEAD = 0, 1, 1, 2
        def f(values):
            names = []
            for value in values:
                names += [state.name for state in State if state is not State(value)]
                names.append(list(State)[value % len(State)].name)
            return names
    """
    check(source, ([0, 2, 1],), ([0, 3],))


COUNTED = """
    class Agent:
        made = 0
        def __init__(self):
            Agent.made += 1
            self.number = self.made
    {}
    def f(n):
        total = 0
        for k in range(5):
            total += Agent().number // (n - k)
        return total
"""


@pytest.mark.parametrize("subclass", ["", "class Other(Agent): pass"])
def test_a_class_counts_its_instances_also_up_to_an_error(subclass):
    source = COUNTED.format(subclass)
    function = check(source, (9,), (3,), (9,), placement="python" if subclass else "native")
    assert function.py_func.__globals__["Agent"].made == 14


def test_dicts_are_merged_and_counters_compared():
    source = """
        def f(table, first, second):
            out = []
            for k in range(3):
                out.append((table | {k: 9}, max(table, key=table.__getitem__), first == second, first != second))
                second["a"] += 1
            return out
    """
    check(source, ({1: 5, 2: 7}, Counter(a=1, b=0), Counter(c=0)))


def test_sequences_are_padded_and_cycled():
    source = """
        from itertools import cycle, zip_longest
        def f(xs, ys):
            total = 0
            for x, y in zip_longest(xs, ys, fillvalue=-1):
                total = 3 * total + x * y
            for k, y in zip(range(7), cycle(ys)):
                total = 2 * total + k * y
            return total
    """
    check(source, ([1, 2, 3], [4, 5]), ([1], [4, 5, 6]))


@pytest.mark.parametrize("make, call", [("Scale(json.loads('0.5') * k)", "each.of(i)"), ("scale(k)", "each(i)")])
def test_a_loop_over_objects_that_python_has_just_made_is_native(make, call):
    source = f"""
        import json
        class Scale:
            def __init__(self, factor): self.factor = factor
            def of(self, x): return self.factor * x
        def scale(factor): return lambda x: factor * x
        def f(n):
            scales, total = [{make} for k in range(4)], 0.0
            for i in range(n):
                for each in scales:
                    total += {call}
            return total
    """
    function = compiled(source)
    with crossings() as counts:
        assert function(200) == plain(source)["f"](200)
    assert 0 < counts.entries < 20 and not counts.exits
    assert [line.placement for line in function.explain(200).lines if "total +=" in line.text] == ["native"]


def test_the_first_item_needs_no_default():
    source = """
        def f(table, wanted):
            total = 0
            for k in range(3):
                total += next(key for key, value in table.items() if value == wanted) + next(iter(table))
            return total
    """
    check(source, ({1: 2, 3: 0}, 0), ({1: 2}, 0))


RECORDS = """
    def f(agents):
        for step in range(3):
            for agent in agents:
                if agent["kind"] == "fox" and agent.get("prey") is None:
                    agent["energy"] -= 0.5
                    agent["place"][0] += step
            agents.append({"kind": "hare", "energy": agents[0]["energy"] * 2, "place": [len(agents[0]["kind"])]})
        return agents
"""


def test_dicts_that_are_records_of_unlike_values():
    check(RECORDS, ([{"kind": "fox", "energy": 5, "place": [0], "prey": None}],), stages=True)


def test_a_record_may_hold_an_unforeseen_kind_of_value():
    fox = {"kind": "fox", "energy": 5, "place": [0]}
    others = [fox, {**fox, "place": [1], "kind": 7}], [fox, {**fox, "energy": "none"}], [{**fox, "kind": [1, 2]}]
    check(RECORDS, ([fox],), *((agents,) for agents in others), placement=None)


def test_a_helper_that_loops_until_it_returns_never_gives_none():
    source = """
        def settle(x):
            while True:
                if x < 1:
                    return x
                if x > 50:
                    return -x
                x = x / 2
        def f(items):
            return np.argmax([settle(x) for x in items])
    """
    check(source, ([3.0, 70.0, 7.0],), stages=True)


def test_samplers_take_numpys_scalars_and_fill_a_list():
    source = """
        def f(wins, scale):
            total = 0
            for _ in range(50):
                total += np.argmax([np.random.beta(1, count) * np.random.gamma(2.0, scale) for count in wins])
            return total
    """
    check(source, lambda: np.random.seed(0) or ([1, 2, 3], np.float64(0.5)))


def test_a_table_that_starts_from_the_callers_dicts_is_native():
    source = """
        def f(seen, states, start, moves):
            best = [{state: {"score": start[state], "last": None} for state in states}]
            for item in seen:
                best.append({})
                for state in states:
                    score, last = max((best[-2][old]["score"] + moves[old][state] * item, old) for old in states)
                    best[-1][state] = {"score": score, "last": last}
            return best
    """
    check(
        source, ([1, -2, 3], ("a", "b"), {"a": 0.5, "b": 1.0}, {"a": {"a": 1.0, "b": 2.0}, "b": {"a": 4.0, "b": 0.5}})
    )


def test_a_vector_made_a_tuple_is_an_index():
    source = """
        def f(grid, places):
            for place in places:
                grid[tuple(place)] += grid[tuple(place[::-1] - 1)]
    """
    grid = np.arange(9.0).reshape(3, 3)
    check(source, (grid, np.array([[0, 1], [2, 2], [0, 1]])), (grid, np.array([[0, 3]])))
    check(source, (grid, np.array([[0], [2]])), leaves=True)


def test_a_method_takes_arguments_with_a_star():
    source = """
        class Walker:
            def __init__(self): self.x = 0
            def move(self, step, times, extra): self.x += step * times + extra
        def f(moves):
            walker = Walker()
            for move in moves:
                walker.move(*move, 1)
            return walker.x
    """
    check(source, ([(1, 2), (3, 4)],))


def test_a_dict_of_logs_that_python_reads_afterwards_leaves_the_loop_native():
    source = """
        def f(n):
            logs = {"step": [], "loss": []}
            for step in range(n):
                logs["step"].append(step)
                logs["loss"].append(1 / (1 + step))
            return {name: np.percentile(log, [10, 90]) for name, log in logs.items()}
    """
    function = check(source, (50,), placement=None)
    assert [line.placement for line in function.explain(50).lines if line.number in (5, 6)] == ["native"] * 2
