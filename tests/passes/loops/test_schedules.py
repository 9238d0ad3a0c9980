"""Each schedule is chosen for the programs that it is for, refused for their near misses, and keeps every bit."""

import numpy as np
import pytest

from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch.context import Context
from tests.machines import small_machine
from tests.oracle import check, crossings


def grids(rows, columns):
    rng = np.random.default_rng(rows)
    return rng.random((rows, columns)), rng.random((rows, columns))


def schedules_of(f, *arguments):
    return {loop.attrs.get("schedule") for loop in f.stages(*arguments)[-1].graph.find("prim::Loop")}


INTERIOR = "u[1:-1, 1:-1]"
NEIGHBOURS = "(u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])"
STEPS = {
    "in place, with edges": (f"{INTERIOR} = 0.2 * {NEIGHBOURS}; u[0] = u[1]; u[-1] = t; u[:, 0] = u[:, -2]", True),
    "swapped buffers": (f"v[1:-1, 1:-1] = 0.2 * {NEIGHBOURS}; u, v = v, u", True),
    "a new array, a source and a probe": (
        f"w = np.zeros_like(u); w[1:-1, 1:-1] = 0.2 * {NEIGHBOURS} - 0.1 * v[1:-1, 1:-1]; "
        "w[4, 2] += t; v, u = u, w; seen[t] = u[5, 3]",
        True,
    ),
    "an edge from the far side": (f"{INTERIOR} = 0.2 * {NEIGHBOURS}; u[0] = u[-2]", False),
    "a total of the whole grid": (f"{INTERIOR} = 0.2 * {NEIGHBOURS}; seen[t] = u.max()", False),
}


@pytest.mark.parametrize("name", STEPS)
def test_time_steps_are_tiled_only_if_each_needs_nearby_rows(name):
    step, is_tiled = STEPS[name]
    source = f"def f(u, v, seen):\n    for t in range(len(seen)): {step}\n    return u, v"
    calls = [(*grids(rows, 9), np.zeros(steps)) for rows, steps in ((70, 11), (6, 3), (6, 0), (3001, 40))]
    with small_machine():
        assert ("bands" in schedules_of(check(source, *calls), *calls[0])) == is_tiled


def test_a_tiled_loop_at_a_cells_top_level_leaves_its_variables():
    text = "for t in range(25):\n    old = u.copy()\n    u[1:-1] = 0.5 * (old[2:] + old[:-2])\n"
    want, got = ({"u": grids(200, 9)[0]} for _ in range(2))
    exec(text, want)
    with small_machine(), crossings() as counts:
        Cell(source_file("<tiled>", text), Context(got)).run()
    assert (counts.entries, counts.exits, got["t"]) == (1, 0, 24)
    assert all(np.array_equal(got[name], want[name]) for name in ("u", "old"))


def test_a_check_that_fails_in_the_middle_of_a_tile_raises_after_the_same_steps():
    source = "def f(u, z):\n    for t in range(30):\n        u[1:-1] = math.sqrt(z[t]) * (u[2:] + u[:-2])"
    levels = np.where(np.arange(30) == 17, -1.0, 0.2)
    with small_machine():
        f = check(source, (grids(90, 5)[0], levels), (grids(90, 5)[0], abs(levels)))
        assert "checks" in schedules_of(f, grids(90, 5)[0], levels)


NESTS = {
    "a recurrence in each iteration": (
        "for j in range(m):\n        x = u[0, j]\n"
        "        for k in range(50): x = 3.7 * x * (1 - x)\n        v[0, j] = x",
        "lanes",
    ),
    "a loop that ends by its data": (
        "out = np.zeros(m)\n    for j in range(m):\n        c, k = j + 1, 0\n        while c != 1:\n"
        "            c, k = c // 2 if c % 2 == 0 else 3 * c + 1, k + 1\n        out[j] = k\n    return out",
        "lanes",
    ),
    "loops in the wrong order": ("for j in range(m):\n        for i in range(n): v[i, j] += u[i, j] * j", "lanes"),
    "a filter along each row": (
        "for i in range(n):\n        for j in range(1, m): u[i, j] = 0.3 * u[i, j] + 0.7 * u[i, j - 1]",
        "groups",
    ),
    "a sweep in order": (
        "for i in range(1, n):\n        for j in range(1, m - 2): u[i, j] = (u[i, j - 1] + u[i - 1, j + 2]) / 2.1",
        "wavefront",
    ),
    "a sweep that reads the row above backwards": (
        "for i in range(1, n):\n        for j in range(1, m): u[i, j] = (u[i, j - 1] + u[i - 1, m - j]) / 2.1",
        None,
    ),
}


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_gets_the_schedule_that_its_dependences_allow(name):
    body, schedule = NESTS[name]
    calls = [grids(*shape) for shape in ((37, 131), (2, 3), (9, 2500))]
    found = schedules_of(check(f"def f(u, v):\n    n, m = u.shape\n    {body}", *calls), *calls[0])
    assert schedule in found if schedule else found == {None}


def test_an_integer_that_overflows_in_one_lane_is_pythons():
    source = """
        def f(starts):
            out = np.zeros(len(starts))
            for i in range(len(starts)):
                c = int(starts[i])
                for _ in range(60):
                    if c % 1024 == 0: break
                    c = 3 * c + 1
                out[i] = c % 1000003
            return out
    """
    f = check(source, (np.array([341, 0, 1024, 2**62 + 3, 341]),), leaves=True)
    assert "lanes" in schedules_of(f, np.arange(5))


PARALLEL = {
    "temporaries": "for i in range(n): v[i] = np.sort(np.cumsum(u[i] - 0.5))",
    "arrays that an inner loop hands on": (
        "for i in range(n):\n        x = u[i] * 1\n        for _ in range(3): x = x[::-1] - 0.5 * x\n        v[i] = x"
    ),
    "a total of integers": (
        "t = 0\n    for i in range(n):\n        for j in range(i, n):\n"
        "            if (i * j) % 7 == 3: t += j\n    return t"
    ),
}


@pytest.mark.parametrize("name", PARALLEL)
def test_threads_share_an_outer_loop_with(name):
    f = check(f"def f(u, v):\n    n = len(u)\n    {PARALLEL[name]}", grids(300, 70), grids(2, 70))
    (kernel,) = f.stages(*grids(300, 70))[-1].graph.find("prim::FusionGroup")
    assert "parallel" in kernel.subgraph.find("prim::Loop")[0].attrs


def test_two_products_with_one_matrix_are_in_one_kernel():
    a = grids(700, 300)[0]
    f = check("def f(a, x): return a.T @ np.tanh(a @ x / 300)", (a, a[0].copy()), slack=1)
    kernels = f.stages(a, a[0].copy())[-1].graph.find("prim::FusionGroup")
    assert sum(any(value.hint == "a" for value in kernel.inputs) for kernel in kernels) == 1


def test_an_update_in_place_copies_only_the_lines_that_it_reads():
    source = "def f(a):\n    for k in range(len(a)): np.minimum(a, a[:, k, None] + a[k] - 0.3, out=a)"
    (a, _) = grids(20, 20)
    copies = check(source, (a,), (a[:0, :0],), stages=True).stages(a)[-1].graph.find("array::empty")
    assert [node.output.type.rank for node in copies] == [1, 1]


def test_a_mask_that_is_written_twice_needs_no_list_of_places():
    (a, _) = grids(30, 20)
    f = check("def f(a): a[a > 0.5] = a[a > 0.5] ** -0.75", (a,), slack=1)
    assert not any(node.output.type.dtype == np.int64 for node in f.stages(a)[-1].graph.find("array::empty"))
    check("def f(a):\n    m = a > 0.5\n    a[0] = a[1]\n    a[m] = a[a > 0.5] * 2", (a,), (np.ones((3, 3)),))


def test_a_magnitude_that_is_only_compared_falls_on_pythons_side_of_its_limit():
    source = """
        def f(points, limit):
            out = np.zeros(len(points), int)
            for i in range(len(points)):
                z, n = complex(points[i].real, points[i].imag), 0
                while abs(z) <= limit and n < 3:
                    z, n = z * 1.5, n + 1
                out[i] = n
            return out
    """
    circle = np.exp(1j * np.linspace(0, 7, 999))
    odd = np.array([0, 1e-170, 1e200j, complex(np.inf, np.nan), np.nan])
    f = check(source, *((np.append(circle * limit, odd), limit) for limit in (2.0, 1e-160, 0.0, 1e200)), leaves=True)
    assert f.stages(circle, 2.0)[-1].graph.find("scalar::hypot_beside")


def test_a_loop_that_may_raise_writes_the_callers_array_in_order_after_threads_have_done_its_work():
    source = "def f(x, out):\n    for i in range(len(x)): out[i] = math.log(x[i])"
    x = np.linspace(1, 2, 40_000)
    f = check(source, (x, x * 0), (np.where(np.arange(len(x)) == 20_001, -1, x), x * 0))
    assert f.stages(x, x * 0)[-1].graph.find("prim::FusionGroup")
