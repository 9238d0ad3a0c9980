"""Trees, heaps of instances, and the protocols of everyday classes."""

import gc
from dataclasses import dataclass

import numpy as np
import pytest

from tests.oracle import check, compiled, crossings


def test_methods_recurse_to_other_instances():
    source = """
        class Node:
            def __init__(self, key):
                self.key, self.left, self.right = key, None, None
            def insert(self, key):
                if key < self.key:
                    if self.left is None:
                        self.left = Node(key)
                    else:
                        self.left.insert(key)
                elif self.right is None:
                    self.right = Node(key)
                else:
                    self.right.insert(key)
            def height(self):
                return 1 + max(self.left.height() if self.left else 0, self.right.height() if self.right else 0)
        def f(keys):
            root = Node(keys[0])
            for k in keys[1:]:
                root.insert(k)
            return root.height()
    """
    check(source, ([5, 2, 8, 1, 9, 3],))


def test_a_method_recurses_over_a_list_of_children():
    source = """
        class T:
            def __init__(self, d):
                self.w, self.kids = d, []
            def grow(self):
                for _ in range(self.w):
                    self.kids.append(T(self.w - 1))
                    self.kids[-1].grow()
            def total(self):
                return self.w + sum(k.total() for k in self.kids)
        def f(n):
            t = T(n)
            t.grow()
            return t.total()
    """
    check(source, (3,))


def test_enums_conversions_and_attributes_by_name():
    source = """
        import enum
        class S(enum.Enum):
            A = 1
            B = 2
            C = 3
        class I(enum.IntEnum):
            X = 0
            Y = 1
        class P:
            def __init__(self):
                self.x = 2.0
            def __float__(self):
                return self.x
            def __int__(self):
                return 3
        def f(n):
            s, t, p, a = S.A, 0, P(), [5, 6]
            for k in range(n):
                s = S.B if s is S.A else S.C
                t += (
                    s.value
                    + len(s.name)
                    + getattr(p, "x")
                    + float(p)
                    + int(p)
                    + getattr(p, "y", 1)
                    + a[I.Y]
                    + (I.X + 1)
                )
                setattr(p, "x", 1.0)
            return t
    """
    check(source, (6,))


def test_heaps_of_instances_that_compare_themselves():
    source = """
        import heapq
        from dataclasses import dataclass, field
        @dataclass(order=True)
        class E:
            t: float
            kind: int = field(compare=False)
        class J:
            def __init__(self, t):
                self.t = t
            def __lt__(self, o):
                return self.t < o.t
        def f(n):
            q, r = [], []
            for k in range(n):
                heapq.heappush(q, E((k * 7 % 5) * 1.0, k))
                heapq.heappush(r, J(k * 3 % 4))
            return [heapq.heappop(q).kind + heapq.heappop(r).t for _ in range(n)]
    """
    check(source, (10,))


def test_dataclasses_with_factories_and_equality():
    source = """
        from dataclasses import dataclass, field
        @dataclass
        class A:
            x: int = 0
            log: list = field(default_factory=list)
        @dataclass(frozen=True)
        class P:
            x: int
            y: int
        def f(n):
            t = 0
            seen = {}
            for k in range(n):
                a = A(k)
                a.log.append(k)
                t += len(a.log) + (P(k, 1) == P(1, 1))
            return t
    """
    check(source, (4,))


def test_fields_of_a_structured_array():
    source = """
        def f(a):
            for k in range(len(a)):
                a["x"][k] += k
                a[k]["n"] = a[k]["n"] + 2
            return a["x"].sum()
    """
    check(source, (np.zeros(4, dtype=[("x", "f8"), ("n", "i8")]),))


def test_the_collector_keeps_all_that_can_be_reached():
    source = """
        class Link:
            def __init__(self, rest, items, name):
                self.rest, self.items, self.name = rest, items, name
        def f(prices, n):
            head, kept, total = None, {}, 0
            for k in range(n):
                name = "abcdefgh"[k % 8 :] + "xy"[k % 2]
                head = Link(head if k % 1000 else None, [k] * (k % 50), name)
                if k % 997 == 0:
                    kept[name, k] = head
                total += prices[k % 5] + len({k, k % 7})
            return total, [(key, sum(link.items), link.rest.name if link.rest else "") for key, link in kept.items()]
    """
    check(source, ({k: k * k for k in range(5)}, 150_000))


def test_a_long_recursion_stays_native_across_polls():
    source = """
        def ways(n):
            return 1 if n < 2 else ways(n - 1) + ways(n - 2)
        SIZES = [33]
        def f(times):
            return sum(ways(size) for _ in range(times) for size in SIZES)
    """
    with crossings() as counts:
        assert compiled(source)(2) == 2 * 5_702_887
    assert counts.entries and not counts.exits


class Agent:
    mood = 0

    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def test_instances_that_cross_are_not_given_a_dict():
    agents = [Agent(wealth=float(k), age=k) for k in range(50)]
    function = compiled("def f(agents):\n    for agent in agents:\n        agent.wealth += agent.age")
    with crossings() as counts:
        function(agents)
    assert counts.entries and [agent.wealth for agent in agents] == [2.0 * k for k in range(50)]
    assert not any(dict in map(type, gc.get_referents(agent)) for agent in agents[1:])


@pytest.mark.parametrize("last", [{"seen": 0}, {"mood": 2, "seen": 1}, {"mood": 0}, {}])
@pytest.mark.parametrize("has_dict", [False, True])
def test_an_attribute_that_only_one_instance_has_is_noticed(last, has_dict):
    def agents():
        made = [Agent(mood=1), Agent(mood=3), Agent(**last)]
        assert not has_dict or vars(made[-1]) == last
        return (made,)

    source = "def f(agents):\n    return [agent.mood + 10 * hasattr(agent, 'seen') for agent in agents]"
    check(source, lambda: ([Agent(mood=1), Agent(mood=3)],), agents, placement=None)


@dataclass(frozen=True)
class Place:
    row: float
    label: str = "a longer label"


def test_frozen_dataclasses_are_keys_by_their_fields():
    source = """
        from dataclasses import dataclass
        @dataclass(frozen=True)
        class Cell:
            x: int
            y: tuple
        @dataclass(frozen=True, slots=True)
        class Other:
            x: int
            y: tuple
        def f(n):
            seen, visits, path, total = set(), {}, [], 0
            for k in range(n):
                here = Cell(k * 7 % 5, (k % 2, "ab"[k % 3 > 0]))
                total = 2 * total + (here in seen) + (here in path) + (Other(here.x, here.y) in seen)
                seen.add(here)
                path.append(here)
                visits[here, 1] = visits.get((here, 1), 0) + k
            return seen, visits, total
    """
    check(source, (25,), stages=True)


def test_the_callers_frozen_dataclasses_are_keys_too():
    source = """
        def f(places, counts, seen):
            for place in places:
                counts[place] = counts.get(place, 0) + (place in seen)
                seen.add(place)
    """
    places = [Place(k % 3 / 2) for k in range(7)]
    check(source, (places, {Place(0.5): 5}, {Place(1.0), Place(1.0, "b")}))
    check(source, ([*places, odd := Place(float("nan")), odd], {}, set()), placement=None)


def test_a_loop_is_native_on_the_instances_that_a_new_random_chooses():
    source = """
        import random
        class Trader:
            def __init__(self):
                self.wealth = 1.0
        def f(n):
            traders = [Trader() for _ in range(n)]
            source = random.Random(1)
            for _ in range(50):
                source.choice(traders).wealth *= 1.5
            return [trader.wealth for trader in traders]
    """
    lines = check(source, (4,), placement="python").explain(4).lines
    assert [line.number for line in lines if line.work == "python"][-1] == 8
