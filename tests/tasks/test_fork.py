"""Compiled programs that fork and wait, against the same programs in plain Python."""

import textwrap
import time
import traceback

import numpy as np
import pytest

import nbcompiler
from nbcompiler import CompileError, Future, wait
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.runner import RegionRunner
from nbcompiler.explore.document import document
from nbcompiler.explore.profile import profile
from tests.graphs import assert_sound, at_end_of, dispatcher_of, kinds
from tests.oracle import check, compiled

HELPERS = """
from nbcompiler import Future, fork, wait

def total(x, scale=1.0):
    s = 0.0
    for v in x:
        s += v * scale
    return s

def fill(x, value):
    for i in range(len(x)):
        x[i] = value

class Tally:
    def __init__(self):
        self.low = self.high = 0.0

    def add_low(self, x):
        self.low += total(x)

    def add_high(self, x):
        self.high += total(x)
"""
X = np.arange(12.0)

PROGRAMS = {
    "two forks": """
        a, b = fork(total, x[:6]), fork(total, x[6:], scale=2.0)
        return wait(a) + wait(b)""",
    "a star": "return wait(fork(total, *(x, 3.0)))",
    "a lambda": """
        k = x[1] + 1
        return wait(fork(lambda: total(x) * k))""",
    "a closure that assigns": """
        s = 0.0
        def add(part):
            nonlocal s
            s += total(part)
        wait(fork(add, x))
        return s""",
    "methods": """
        tally = Tally()
        futures = [fork(tally.add_low, x[:6]), fork(tally.add_high, x[6:])]
        for future in futures:
            wait(future)
        return tally.low, tally.high""",
    "a list of pieces": """
        pieces = [x[i::3] for i in range(3)]
        futures = [fork(total, piece) for piece in pieces] + [fork(total, pieces[i]) for i in range(len(pieces))]
        return sorted([wait(future) for future in futures]), futures[0].done()""",
    "a list of instances": """
        tallies = [Tally() for _ in range(3)]
        futures = [fork(tally.add_low, x[i:]) for i, tally in enumerate(tallies)]
        for future in futures:
            wait(future)
        return sum(tally.low for tally in tallies)""",
    "an instance as the result": """
        def count():
            tally = Tally()
            tally.add_low(x)
            return tally
        return wait(fork(count)).low""",
    "a comprehension": """
        futures = [fork(total, x, 1.0 * i) for i in range(5)]
        return [wait(future) for future in futures]""",
    "append and sum": """
        futures = []
        for i in range(3):
            futures.append(fork(total, x[4 * i : 4 * i + 4]))
        results = [wait(futures[i]) for i in range(len(futures))]
        return sum(wait(future) for future in futures), sum(results), max(results), results[-1]""",
    "enumerate and zip": """
        futures, out = [fork(total, row) for row in x.reshape(3, 4)], np.zeros(3)
        for i, future in enumerate(futures):
            out[i] = wait(future)
        for weight, future in zip(out.copy(), reversed(futures)):
            out[0] += weight * wait(future)
        return out""",
    "a queue": """
        pending, s = [], 0.0
        for i in range(5):
            if len(pending) == 2:
                s += wait(pending.pop(0))
            pending.append(fork(total, x, 1.0 * i))
        while pending:
            s += wait(pending.pop())
        return s""",
    "the future before": """
        before, s = None, 0.0
        for i in range(3):
            future = fork(total, x, 1.0 * i)
            if before is not None:
                s += wait(before)
            before = future
        return s + wait(before)""",
    "a tuple of futures": """
        s = 0.0
        for future in (fork(total, x), fork(total, x, 2.0)):
            s += wait(future)
        return s""",
    "nested forks": """
        def halves(y):
            a, b = fork(total, y[:3]), fork(total, y[3:])
            return wait(a) - wait(b)
        return [wait(future) for future in [fork(halves, x[i:]) for i in range(4)]]""",
    "a future from a helper": """
        def start():
            return fork(fork, total, x)
        return wait(wait(start()))""",
    "reads on either side of a task's write": """
        before = total(x)
        wait(fork(fill, x[2:], 7.0))
        return before, total(x)""",
    "a write before a task's read": """
        y = x.copy()
        fill(y, 3.0)
        s = wait(fork(total, y))
        fill(y, 4.0)
        return s""",
    "a fork that is not taken": "return wait(fork(total, x)) if x[0] > 0 else -1.0",
}


def source_of(body):
    return HELPERS + "def f(x):\n" + textwrap.indent(textwrap.dedent(body), "    ")


def lines_of(function, name, *arguments):
    return {line.placement for line in function.explain(*arguments).lines if line.function == name}


@pytest.fixture
def no_region_falls_back(monkeypatch):
    monkeypatch.setattr(RegionRunner, "_continuation", lambda *_: pytest.fail("a region went back to Python"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_gives_pythons_answer_under_strict_with_the_task_native(name, no_region_falls_back):
    source = source_of(PROGRAMS[name])
    check(source, (X,), placement="library")
    function = compiled(source, strict=True)
    function(X.copy())
    assert lines_of(function, "total", X) == {"native"}
    (variant,) = dispatcher_of(function).variants
    assert any(outer.kind == "prim::Fork" for region in variant.regions for outer in region.ancestors())
    assert not any(runner.others.variants for runner in variant.regions.values()), "a type was mispredicted"


@pytest.mark.parametrize("name", ["a list of instances", "nested forks"])
def test_every_stage_is_sound_and_runs(name):
    check(source_of(PROGRAMS[name]), (X,), placement="library", stages=True)


def test_a_fork_owns_its_task_and_gives_a_typed_future():
    graph = at_end_of("types", source_of("return [fork(lambda: x * 2), fork(np.sqrt, x)]"), X)
    assert_sound(graph)
    assert [kinds(node.blocks[0])[-1] for node in graph.find("prim::Fork")] == ["py::mul", "np::sqrt"]
    assert str(graph.find("prim::Fork")[0].output.type) == "Future[f64[n]]"
    assert str(graph.outputs[0].type) == "List[Future[f64[n]]]"


def test_sizes_keep_their_names_through_a_task():
    graph = at_end_of("types", source_of("return wait(fork(lambda: x[x > 0][1:])), wait(fork(np.diff, x))"), X)
    assert [str(node.output.type) for node in graph.find("prim::Wait")] == ["f64[u1 - 1]", "f64[n - 1]"]


def test_tasks_that_meet_a_function_at_once_compile_it_once():
    total = nbcompiler.define(HELPERS).total
    with compiling(total.graph):
        futures = [nbcompiler.fork(total, X) for _ in range(2)]
        time.sleep(0.1)
    assert ([wait(future) for future in futures], dispatcher_of(total).compilations) == ([66, 66], 1)


def test_futures_leave_one_compiled_function_and_enter_another():
    module = nbcompiler.define(
        HELPERS
        + "def start(x) -> list[Future[float]]: return [fork(total, x, s) for s in (1.0, 2.0)]\n"
        + "def finish(futures): return sum(wait(future) for future in futures)",
        strict=True,
    )
    futures = module.start(X)
    assert [type(future) for future in futures] == [Future, Future]
    assert ([wait(future) for future in futures], module.finish(futures)) == ([66.0, 132.0], 198.0)


def test_pieces_of_unknown_type_are_compiled_when_a_task_reaches_them():
    body = "return np.concatenate([wait(t) for t in [fork(double, y) for y in np.array_split(x, 3)]])"
    source = source_of(body) + "\ndef double(y): return y * 2 + 1"
    function = compiled(source, strict=True)
    assert function(X).tolist() == (X * 2 + 1).tolist()
    assert lines_of(function, "double", X) == {"native"}


def test_a_function_forks_itself():
    source = source_of("""
        if len(x) <= 3:
            return total(x)
        left = fork(f, x[: len(x) // 2])
        return f(x[len(x) // 2 :]) + wait(left)""")
    function = compiled(source, strict=True)
    assert function(np.arange(200.0)) == 19900.0
    assert lines_of(function, "total", X) == {"native"}


def test_a_cells_own_statements_fork():
    statements = """
        import numpy as np
        x = np.arange(12.0)
        futures = [fork(total, x, 1.0 * i) for i in range(3)]
        results = []
        for i in range(3, 5):
            futures.append(fork(total, x, 1.0 * i))
        for future in futures:
            results.append(wait(future))
    """
    assert nbcompiler.define(HELPERS + textwrap.dedent(statements), strict=True).results == [0, 66, 132, 198, 264]


def test_a_function_in_an_attribute_is_looked_up_at_the_fork():
    source = source_of("""
        tally, futures = Tally(), []
        for step in (np.sin, np.cos, np.exp):
            tally.add_low = step
            futures.append(fork(tally.add_low, x))
        return [wait(future) for future in futures]""")
    forks = check(source, (X,), placement=None).stages(X)[-1].graph.find("prim::Fork")
    assert forks and not any(node.attrs.get("name") == "add_low" for each in forks for node in each.walk())


@pytest.mark.parametrize(
    "body",
    [
        "return wait(fork(total, x, 1.0, 2.0))",
        "return wait(fork(3))",
        "return wait(fork())",
        "return wait(x)",
        "return wait([fork(total, x)])",
        "try:\n    return wait(fork(lambda: x[99]))\nexcept IndexError:\n    return -1",
        "try:\n    x[99] = 1\nfinally:\n    wait(fork(fill, x, 2.0))",
    ],
)
def test_slips_and_exceptions_end_as_in_python(body):
    check(source_of(body), (X,), placement=None)


FAILING = """
from nbcompiler import fork, wait
def past_the_end(x):
    for i in range(len(x) + 1):
        x[i] = 1.0
def start(x):
    return fork(past_the_end, x)
def f(x):
    future = start(x)
    wait(future)
"""


def test_an_exception_is_raised_on_the_line_of_the_wait_with_the_tasks_lines_after_it():
    module = nbcompiler.define(FAILING, strict=True)
    task = ["future = start(x)", "return fork(past_the_end, x)", "x[i] = 1.0"]
    with pytest.raises(IndexError) as caught:
        module.f(np.zeros(3))
    assert [frame.line for frame in traceback.extract_tb(caught.tb)][1:] == ["wait(future)", *task]
    future = module.start(np.zeros(3))
    for _ in range(2):
        with pytest.raises(IndexError) as caught:
            wait(future)
        assert [f.line for f in traceback.extract_tb(caught.tb) if f.filename.startswith("<define")] == task[1:]


def test_strict_refuses_python_inside_a_task():
    with pytest.raises(CompileError, match=r"print\(\) is called as it is"):
        compiled(source_of("return wait(fork(lambda: print(x)))"), strict=True)(X)


def test_the_annotation_of_a_future_is_checked():
    assert compiled(source_of("a: Future[float] = fork(total, x)\nreturn wait(a)"), strict=True)(X) == 66
    with pytest.raises(CompileError, match=r"but it is Future\[f64\[n\]\]"):
        compiled(source_of("a: Future[float] = fork(np.sqrt, x)"), strict=True)(X)


def test_mlir_refuses_a_fork_on_its_line():
    with pytest.raises(CompileError, match=r"fork\(total, x\)"):
        compiled(source_of("return wait(fork(total, x))")).to_mlir(X)


def test_the_explorer_draws_the_task_inside_its_fork_and_can_check_and_profile_it():
    explorer = compiled(source_of(PROGRAMS["a comprehension"])).explore(X)
    shown = document(explorer.compilation)
    parts = [shown["parts"][number] for number in shown["stages"][-1]["parts"]]
    (fork,) = (part for part in parts if part["kind"] == "prim::Fork")
    (region,) = (part for part in parts if part["kind"] == "prim::Region" and part["parent"] == fork["key"])
    assert (fork["role"], shown["types"][fork["outputs"][0]["type"]]["text"]) == ("box", "Future[f64 | float]")
    assert explorer.check().culprit is None
    assert {cost.node: cost.calls for cost in profile(explorer.compilation).costs}[region["key"]] == 5
