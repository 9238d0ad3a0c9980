"""Where the elements are: what crosses, when, and what Python sees."""

import ctypes
import gc
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

import nbcompiler
from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch.context import Context
from nbcompiler.runtime.cuda import discovery
from nbcompiler.runtime.cuda.device import Layout
from tests.cuda.programs import PROGRAMS, Program
from tests.oracle import PRELUDE


def on_gpu(text):
    return nbcompiler.define(Program(text, None).source, device="cuda").f


def counts(auditor, function, *arguments):
    auditor.counts.clear()
    function(*arguments)
    return dict(auditor.counts)


@pytest.mark.parametrize(
    ("name", "crossings"), [("stencil in a time loop", (1, 1)), ("scalars in a time loop", (2, 2))]
)
def test_a_time_loop_neither_copies_nor_allocates(name, crossings, auditor):
    function, (*arrays, _) = PROGRAMS[name].compiled(), PROGRAMS[name].arguments(2)
    few, many = (counts(auditor, function, *arrays, steps) for steps in (3, 5))
    assert many.pop("launches") > few.pop("launches") and many.pop("kernels") > few.pop("kernels")
    assert few == many and (many["uploads"], many["downloads"]) == crossings


def test_an_array_stays_through_a_loop_that_python_drives(auditor):
    function = on_gpu("""
        def f(u, steps):
            peaks = []
            for step in range(steps):
                u = 0.5 * (u + np.roll(u, 1))
                print(step, len(u), u[0])
            return u
    """)
    moved = counts(auditor, function, np.arange(9.0), 4)
    assert (moved["uploads"], moved["downloads"]) == (1, 4 + 1)  # an element on each step, and the result


MIXED = {
    "a library call between kernels": """
        def f(x, y):
            x += 1
            z = np.sort(x * y)
            x *= z
            return np.fft.rfft(x).real + 1
    """,
    "a library call that writes": """
        def f(x, y):
            x -= y
            view = x[2:]
            view.sort()
            x *= 2
            return view
    """,
    "Python that finds an array by itself": """
        kept = {}
        def peek():
            yield kept["x"].sum()
            kept["x"][0] = 100
        def f(x, y):
            kept["x"] = x
            x += y
            seen = list(peek())
            x += 1
            return seen, f"{x[1]}"
    """,
    "a loop over an array that kernels change": """
        def f(x, y):
            seen = set()
            for item in x:
                seen.add(float(item))
                x += y
            return sorted(seen)
    """,
    "snapshots": """
        def f(x, y):
            frames = []
            for step in range(3):
                x = x * y
                frames.append((str(step), x))
            return frames
    """,
    "an object's arrays": """
        class State:
            def __init__(self, x):
                self.x, self.tail, self.total = x, x[1:], x.sum()
            def step(self, y):
                self.tail *= 2
                self.x = self.x + y
                self.total = self.x.sum()
        def f(x, y):
            state = State(x)
            print(type(state).__name__, id(state) > 0)
            for _ in range(3):
                state.step(y)
            return state
    """,
    "a loop in order": """
        def f(x, y):
            for _ in range(2):
                x *= y
            total = 0
            for i, item in enumerate(y[1:], 1):
                x[i] += x[i - 1]
                total += item
            return x + total, i
    """,
    "an int past 64 bits": """
        def f(x, y):
            n, total = 2**61, x.sum()
            for _ in range(4):
                x += y
                total += x.max()
                n *= 2
            return n, total
    """,
    "a handled error": """
        def f(x, y):
            try:
                x += 1
                x[1:] += y
            except ValueError:
                x *= 2
    """,
    "floats added at repeated places": "def f(x, y): x += 1; np.add.at(x, (y * 3).astype(int), y); return x * x.prod()",
}


@pytest.mark.parametrize("name", MIXED)
def test_python_sees_what_kernels_wrote(name, either):
    program = Program(MIXED[name], lambda rng, n: (rng.random(n), rng.random(n)))
    function = on_gpu(MIXED[name])
    assert program.problem(function, 6) is None
    assert 'device="cuda"' in str(function.stages(*program.arguments(6))[-1].graph)


def test_a_cells_own_statements_run_on_the_device(auditor):
    text = "x, total = np.arange(9.0), np.float64(0)\nfor step in range(3):\n    x = x * 2\n    total += x.sum()"
    cell = nbcompiler.define(PRELUDE + text, device="cuda")
    assert (type(cell.total), cell.total, cell.x[1]) == (np.float64, 36 * 14, 8) and auditor.counts["launches"]


BAD_INDEX = [
    "def f(x, at, out):\n    x += 1\n    out[:] = x[at]\n    x += 1",
    "def f(x, at, out):\n    x += 1\n    for i in range(len(at)): out[i] = x[at[i]]\n    x += 1",
    "def f(x, at, out):\n    x += 1\n    x[at] = out\n    x += 1",
]


@pytest.mark.parametrize("text", BAD_INDEX)
def test_a_bad_index_raises_on_its_line_and_stops_later_kernels(text, either):
    function, x = on_gpu(text), np.zeros(4)
    with pytest.raises(IndexError, match=f"{10**12} is out of bounds") as caught:
        function(x, np.array([0, 10**12, 1]), np.zeros(3))
    assert traceback.extract_tb(caught.tb)[-1].lineno == 4 and x.tolist() == [1] * 4
    function(x, np.array([0, -1, 1]), np.zeros(3))
    assert x[2] == 3


def test_explain_says_what_runs_on_the_cpu_and_what_that_costs():
    arguments = np.ones(5), np.ones(5)
    text = str(on_gpu("def f(x, y): x += y; return np.partition(x, 2)").explain(*arguments))
    assert "on the CPU: this copies x from the GPU" in text
    assert "by CuPy's routine" in str(on_gpu(MIXED["a library call between kernels"]).explain(*arguments))
    text = str(on_gpu(MIXED["a loop in order"]).explain(*arguments))
    assert "runs on the CPU: each iteration needs" in text and text.count("a kernel on the GPU") == 2


def test_the_gaps_of_a_view_are_not_written_back(auditor):
    x, launch = np.zeros((3, 2)), auditor.launch
    auditor.launch = lambda *arguments: (launch(*arguments), x[:, 1].fill(7))  # as another thread might
    on_gpu("def f(column): column += 1")(x[:, 0])
    assert x.tolist() == [[1, 7]] * 3


def test_dead_arrays_give_their_memory_back_during_a_call(auditor):
    function, most = (
        on_gpu("def f(x):\n    for step in range(30):\n        x = x + 1\n        print(step)\n    return x"),
        [],
    )
    allocate = auditor.allocate
    auditor.allocate = lambda size: (most.append(len(auditor.blocks)), allocate(size))[1]
    assert function(np.zeros(3))[0] == 30
    gc.collect()
    assert max(most) < 6 and len(auditor.blocks) == 1


def lent(auditor, array):
    memory = auditor.allocate(array.nbytes)
    ctypes.memmove(memory.ptr, array.ctypes.data, array.nbytes)
    return auditor.array(Layout(memory.ptr, array.shape, array.strides, array.dtype), memory)


def contents(array):
    interface = array.__cuda_array_interface__
    return np.array(type("Host", (), {"__array_interface__": interface})()).tolist()


def test_device_arrays_are_used_in_place_and_nothing_crosses(auditor):
    x = lent(auditor, np.arange(4.0))
    same, (new, tail) = on_gpu("def f(x, y): x += y; return x, (x * 2, x[2:])")(x, x)
    assert same is x and (contents(x), contents(new), contents(tail)) == ([0, 2, 4, 6], [0, 4, 8, 12], [4, 6])
    assert not auditor.counts["uploads"] and not auditor.counts["downloads"]


def test_the_hosts_work_on_a_device_array_goes_back_to_it(auditor):
    x = lent(auditor, np.array([3.0, 1, 2]))
    result = on_gpu("def f(x): x *= 2; x.sort(); return [np.unique(x)]")(x)
    assert contents(x) == contents(result[0]) == [2, 4, 6]


def cell_with(text, **variables):
    Cell(source_file("<a cell>", text), Context(namespace := {"np": np, **variables}, device="cuda")).run()
    return namespace


def test_a_cells_device_arrays_stay_there(auditor, capsys):
    u, text = lent(auditor, np.arange(4.0)), "for step in range(3):\n    u += 1\n    v = u * v\n    print(step, len(v))"
    first = cell_with(text, u=u, v=u)
    second = cell_with("w = v[1:] - u[:-1]", u=first["u"], v=first["v"])
    assert first["u"] is u and (contents(u), contents(second["w"])) == ([3, 4, 5, 6], [45, 176, 475])
    assert not auditor.counts["uploads"] and not auditor.counts["downloads"] and "2 4" in capsys.readouterr().out


def test_a_cells_device_arrays_are_its_own_again_after_an_error(auditor):
    namespace = {"u": (u := lent(auditor, np.arange(3.0))), "at": lent(auditor, np.array([0, 1, 7]))}
    with pytest.raises(IndexError):
        Cell(source_file("<a cell>", "v = u + 1\nu += 2\nw = v[at]"), Context(namespace, device="cuda")).run()
    assert namespace["u"] is u and (contents(u), contents(namespace["v"])) == ([2, 3, 4], [1, 2, 3])


@pytest.mark.parametrize("text", ["x = u.owner", "x = np.zeros(2) + 1; u += 1", "x = host + 1; u += 1"])
def test_other_statements_are_left_to_the_device_arrays_own_library(text, auditor, monkeypatch):
    u = lent(auditor, np.zeros(2))
    monkeypatch.setattr(type(u), "__iadd__", lambda self, other: "its own sum", raising=False)
    after = cell_with(text, u=u, host=np.zeros(2))
    assert after["x"] is u.owner or (after["x"].tolist(), after["u"]) == ([1, 1], "its own sum")


def test_a_masked_device_array_is_refused(auditor):
    x = lent(auditor, np.zeros(2))
    with pytest.raises(TypeError, match="with a mask"):
        on_gpu("def f(x): x += 1")(SimpleNamespace(__cuda_array_interface__={**x.__cuda_array_interface__, "mask": x}))


class Driver:
    def __init__(self, status):
        self.cuInit = lambda flags: status


def no_library(name):
    raise OSError(name)


@pytest.mark.parametrize(
    ("installed", "load", "words"),
    [
        (None, lambda name: Driver(0), r'numba-cuda and CuPy are not installed. .* pip install ".\[cuda\]"'),
        ("0.22.2", lambda name: Driver(0), "numba-cuda 0.22.2 is too old"),
        ("0.30.4", no_library, "driver is not installed"),
        ("0.30.4", lambda name: Driver(discovery.NO_DEVICE), "finds no GPU"),
    ],
)
def test_what_is_missing_is_named_and_nothing_runs(installed, load, words, monkeypatch):
    monkeypatch.setattr(discovery, "find_spec", lambda name: installed)
    monkeypatch.setattr(discovery, "version", lambda name: installed)
    monkeypatch.setattr(discovery.ctypes, "CDLL", load)
    monkeypatch.setattr(discovery, "what_is_missing", discovery.what_is_missing.__wrapped__)
    function, x = on_gpu("def f(x): x += 1"), np.zeros(3)
    with pytest.raises(nbcompiler.CompileError, match=words):
        function(x)
    assert not x.any() and "a kernel on the GPU" in str(function.explain(x))
