import tracemalloc

import numpy as np
import pytest

from tests.oracle import PRELUDE, check, compiled, difference, observe, plain

SHAPES = """
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple
class Shape:
    scale = 2
    def __init__(self, size): self.size = size
    def area(self): return self.size * self.size * self.scale
    @property
    def double(self): return 2 * self.size
    @double.setter
    def double(self, value): self.size = value / 2
    @staticmethod
    def unit(): return 1.0
class Circle(Shape):
    def __init__(self, size):
        super().__init__(size)
        self.turns = 0
    def area(self): return 3 * super().area()
@dataclass(frozen=True)
class Vec:
    x: float
    y: float = 0.0
    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y) if isinstance(other, Vec) else NotImplemented
    def __rmul__(self, k): return Vec(k * self.x, k * self.y)
class Span(NamedTuple):
    low: float
    high: float = 1.0
    def width(self): return self.high - self.low
class Edge(Enum):
    CLIP = 1
    WRAP = 2
"""

WITH_SHAPES = {
    "properties": "s = Shape(1.5); s.double = x; return s.double, s.area(), s.unit(), s",
    "two classes in a list": "return sum(s.area() for s in [Shape(x), Circle(x), Shape(1.0)] * 2)",
    "a class that changes in a loop": "s = Shape(x); t = 0.0\n    for _ in range(3): t += s.area(); s = Circle(t)\n    return t",
    "aliases": "a = Shape(x); b = a if x > 0 else Shape(x); b.size = 9.0; return a.size, a is b",
    "None or an instance": "s = Shape(x) if x > 0 else None; return s.area()",
    "operators": "v = Vec(x); v += 2 * Vec(1.0, x); return v",
    "named tuples": "s = Span(high=x, low=-1.0); low, high = s; return s.width(), s[0] + high, s",
    "enums": "e = Edge.CLIP if x > 0 else Edge.WRAP; return e, e is Edge.CLIP, e == Edge.WRAP",
    "a missing attribute": "s = Shape(x)\n    if x > 0: s.extra = 1\n    return s.extra, hasattr(s, 'extra')",
    "past 64 bits in a field": "s = Shape(3)\n    for _ in range(50): s.size *= 7\n    return s",
}

CONTAINERS = {
    "a stack": "xs = [n]\n    for i in range(n): xs.append(xs[-1] * 0.5 + i)\n    xs[0] = xs.pop(1)\n    return xs, len(xs)",
    "pop from empty": "xs = [1, 2]\n    for _ in range(n): xs.pop()\n    return xs",
    "aliases": "xs = [n]; ys = xs; xs += [1, 2]; xs = xs + ys; ys.insert(-1, 7); xs.reverse(); return xs, ys, xs[1:-1], 7 in ys",
    "nested": "rows = [[0] * n for _ in range(2)] + [[1]] * 2\n    rows[2][0] = 5\n    return rows",
    "arrays": "path = []\n    for i in range(n): path.append(np.full(2, i) * 2)\n    path[0][0] = 9\n    return path, path[0]",
    "growing while looped over": "xs = [n]\n    for x in xs:\n        if x > 0: xs.append(x - 1)\n    return xs",
    "a dict": "d = {}\n    for i in range(9 * n): d[i * i % 11] = d.get(i * i % 11, 0) + 1\n    return d, [k + v for k, v in d.items()]",
    "tuple keys": "d = {(i, -i): i / 2 for i in range(n)}\n    return d[1, -1], (5, 5) in d, sum(d.values())",
    "a dict that grows while looped over": "d = {0: 1}\n    for k in d: d[n] = k\n    return d",
    "consumers": "r = range(n); return min(i % 3 for i in r), max([i * 0.1 for i in r]), any(i > 3 for i in r), sum(0.1 for _ in r)",
    "private variables": "i = -1; xs = [(i, j) for i in range(n) for j in range(i) if j % 2]; return i, xs",
    "unlike items": "t = 0.0\n    for part in (np.ones(n), np.eye(2, dtype=np.int8)): t += part.sum()\n    return t",
}


@pytest.mark.parametrize("name", WITH_SHAPES)
def test_instances_made_in_a_region(name):
    check(
        f"{SHAPES}def f(x):\n    {WITH_SHAPES[name]}",
        (2.5,),
        (-1.0,),
        stages=name == "properties",
        leaves="64 bits" in name,
    )


@pytest.mark.parametrize("name", CONTAINERS)
def test_local_containers(name):
    check(
        f"def f(n):\n    {CONTAINERS[name]}", (0,), (5,), stages=name in ("a stack", "a dict"), leaves="growing" in name
    )


def test_the_callers_instance_sees_every_change_even_after_an_error():
    source = """
class Tank:
    def __init__(self):
        self.level, self.history, self.name, self.notes = 0, np.zeros(3), "a", ["kept"]
    def fill(self, i):
        self.level += 0.5
        self.history[i] = self.level
        self.last = self.history * 2
def f(tank, same, n):
    for i in range(n):
        tank.fill(i)
    return same.level
"""
    theirs, f = plain(PRELUDE + source), compiled(source, strict=True)
    for n in (2, 5):
        ours, real = f.py_func.__globals__["Tank"](), theirs["Tank"]()
        history, notes = ours.history, ours.notes
        assert difference(observe(theirs["f"], (real, real, n)), observe(f, (ours, ours, n))) is None
        assert ours.history is history and ours.notes is notes


SLOTTED = """
from dataclasses import dataclass
class Point:
    __slots__ = ("x", "y")
    def __init__(self, x): self.x = x
    def step(self): self.y = self.x = self.x * 2
class Open(Point): pass
class Hiding(Point):
    __slots__ = ()
    y = 7
@dataclass(slots=True)
class Pair:
    a: float
    b: int = 2
"""


@pytest.mark.parametrize(
    ("body", "placement"),
    [
        ("p = Point(x)\n    if x > 0: p.step()\n    return hasattr(p, 'y'), p.x, p.y", "native"),
        ("p = Open(x); p.step(); p.z = 1; return p.y + p.z, p", "native"),
        ("p = Pair(x); p.b += 1; return p, Hiding(x).y", "native"),
        ("p = Point(x); p.z = 1; return p.z", "python"),
        ("p = Hiding(x); p.step(); return p.y", "python"),
    ],
)
def test_classes_with_slots(body, placement):
    check(f"{SLOTTED}def f(x):\n    {body}", (2.5,), (-1.0,), placement=placement)


def test_the_callers_slots_see_every_change():
    f = compiled(f"{SLOTTED}def f(p, n):\n    for _ in range(n): p.step()\n    return Point(p.x)", strict=True)
    for name in ("Point", "Open"):
        point = f.py_func.__globals__[name](1.5)
        assert f(point, 0).x == 1.5 and not hasattr(point, "y")
        assert not hasattr(f(point, 2), "y")
        assert (point.x, point.y, getattr(point, "__dict__", {})) == (6, 6, {})


def test_a_redefined_method_takes_effect():
    f = compiled("class A:\n    def g(self): return 1\ndef f(a): return a.g() + 1", strict=True)
    cls = f.py_func.__globals__["A"]
    assert f(cls()) == 2
    cls.g = compiled("def f(self): return 10").py_func
    assert f(cls()) == 11


def test_garbage_is_collected_and_what_is_kept_survives():
    source = """
    class Box:
        def __init__(self, a): self.a = a
    def f(n):
        kept, index = [], {}
        for i in range(n):
            pair = [Box(np.full(100, i)), Box(np.zeros(3))] if i % 20 == 0 else [Box(np.zeros(0))][:0]
            waste = [i] * 20
            if i % 5000 == 0:
                kept.append(pair[0])
                index[i] = waste
        return [box.a[7] for box in kept], index
    """.replace("np.full(100, i)", "np.full(100, i * 1.0)")
    f = check(source, (60_000,))
    tracemalloc.start()
    f(200_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # it allocates over 100 MB


def test_a_list_that_python_code_sees_is_the_same_list():
    source = "def f(n):\n    xs = []\n    for i in range(n):\n        xs.append(i)\n        print(xs)\n    return xs"
    check(source, (3,), placement="python")


def test_an_instance_may_refer_to_its_own_kind():
    source = """
    class Node:
        def __init__(self, rest): self.rest = rest
    def f(n):
        node, count = None, 0
        for _ in range(n): node = Node(node)
        while node is not None: node, count = node.rest, count + 1
        return count
    """
    check(source, (4,))


def test_an_array_in_an_object_may_be_an_argument_too():
    source = (
        "class H:\n    def __init__(self, a): self.a = a\ndef f(h, a):\n    t = a * 2\n    h.a[:] = 0\n    return t + a"
    )
    f, a = compiled(source, strict=True), np.ones(3)
    assert f(f.py_func.__globals__["H"](a), a).tolist() == [2, 2, 2]


def test_a_total_that_starts_as_a_number_and_becomes_an_array():
    source = "def f(m):\n    total = 0\n    for row in m:\n        total += row\n    return total * 2"
    check(source, (np.ones((3, 2), np.float32),), (np.ones((0, 2)),), stages=True)


def test_a_method_that_the_function_itself_replaces():
    source = """
    class A:
        def get(self): return 1
    def other(self): return 10
    def f(n):
        a, total = A(), 0
        for _ in range(n): total += a.get()
        A.get = other
        for _ in range(n): total += a.get()
        return total
    """
    assert compiled(source)(3) == 33
