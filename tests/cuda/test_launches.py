"""How often a call launches, waits and passes over memory, and what it does when a check that is read late fails."""

import gc

import numpy as np
import pytest

from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch.context import Context
from nbcompiler.runtime.cuda.launches import Launches
from tests.cuda.programs import PROGRAMS, SCHEDULED, Program
from tests.machines import small_gpu
from tests.oracle import crossings
from tests.sampling import sampled

HALVING = Program(
    """
    def f(u, steps):
        for _ in range(steps):
            u = 0.5 * (u + np.roll(u, 1))
        return u
    """,
    lambda rng, steps: (rng.random(5), steps),
)


def test_a_time_loop_is_replayed_as_one_graph(either):
    assert HALVING.problem(HALVING.compiled(), 600) is None
    if either:
        assert (either.counts["kernels"], either.counts["graphs"]) == (600, 1) and either.counts["launches"] < 120


def test_a_graph_is_not_replayed_for_other_arguments(auditor):
    program = Program(
        "def f(u, rate, steps):\n    for _ in range(steps):\n        u = np.roll(u, 1) * rate\n    return u",
        lambda rng, n: (np.arange(1.0, 4), n / 10, 20 + n),
    )
    with small_gpu():
        function = program.compiled()
        assert [program.problem(function, n) for n in (9, 9, 11, 9)] == [None] * 4 and auditor.counts["graphs"] > 1


def test_memory_outlives_the_launches_that_are_held_back(auditor):
    """The auditor refuses an access to memory that has been freed."""
    text = """
        def f(u, steps):
            for _ in range(steps):
                u = u + np.roll(u, 1)
            v = np.concatenate([u, u])
            for _ in range(steps):
                v = v - np.roll(v, 1)
            return v
    """
    program = Program(text, HALVING.make)
    assert program.problem(program.compiled(), 7) is None


WALK = """
    def f(x, at, steps):
        total = np.float64(0)
        for step in range(steps):
            x = x[at] + 1
            total += x[0]
            at += 1
        return x, total
"""


def test_checks_are_read_once_for_a_batch(auditor):
    text = WALK.replace("at += 1", "at[...] = (at + 1) % 3")
    program = Program(text, lambda rng, steps: (rng.random(3), np.zeros(3, int), steps))
    assert program.problem(program.compiled(), 100) is None
    assert auditor.counts["downloads"] < 20 and auditor.counts["graphs"]


@pytest.mark.parametrize("good_steps", sampled([0, 1, 2, 5, 6, 11], 3))
def test_python_resumes_at_the_step_whose_check_failed(good_steps, either):
    """The driver has by then run on, swapped its buffers and set the cell's variables."""
    lines = ["x, total = np.arange(12.0), np.float64(0)", f"at = np.arange(12) * 0 + {12 - good_steps}"]
    lines += ["try:", "    for step in range(40):", "        x = x[at] + x", "        total += x[0]", "        at += 1"]
    program = Program("\n".join([*lines, "except IndexError as error:", "    message = str(error)"]), None)
    with small_gpu():
        want, got = program.variables_after()
    assert got == want and got["step"] == good_steps


def test_a_late_guard_leaves_python_to_warn_and_to_go_on(either):
    text = """
        def f(x, steps):
            means = np.zeros(steps)
            for step in range(steps):
                means[step] = x[x > 3].mean()
                x = np.roll(x, 1) - 1
            return x, means
    """
    program = Program(text, lambda rng, steps: (np.arange(12.0), steps))
    with crossings() as counts, small_gpu():
        assert program.problem(program.compiled(), 12) is None
    assert counts.exits


def test_a_frame_that_is_taken_back_keeps_its_references_right(auditor):
    function = Program(WALK, None).compiled()
    for _ in range(2):
        with pytest.raises(IndexError):
            function(np.zeros(4), np.zeros(4, int), 30)
    gc.collect()
    assert len(auditor.blocks) == 1


@pytest.mark.parametrize(("interrupted_at", "steps_done"), [(3, 3), (9, 5)])
def test_an_interrupt_loses_no_launch_and_hides_no_failure(interrupted_at, steps_done, auditor, monkeypatch):
    """The variables must hold the arrays of the last step that really ran. The sixth has a bad index."""
    add, namespace = Launches.add, {"x": np.zeros(20), "y": np.ones(5), "at": np.zeros(20, int)}
    checks = []

    def interrupted(self, key, prepare, saved):
        if saved and len(checks) == interrupted_at:
            raise KeyboardInterrupt
        checks.extend([saved] if saved else [])
        add(self, key, prepare, saved)

    monkeypatch.setattr(Launches, "add", interrupted)
    text = "for step in range(99):\n    x = x + y[at]\n    at += 1"
    with pytest.raises(KeyboardInterrupt):
        Cell(source_file("<a cell>", text), Context(namespace, device="cuda")).run()
    assert {*namespace["x"], *namespace["at"], namespace["step"]} == {steps_done}


def work_of(program, n, auditor):
    """The kernels that a call runs, and its traffic as a multiple of its first argument's size."""
    assert program.problem(program.compiled(), n) is None
    return auditor.counts["kernels"], auditor.traffic / program.arguments(n)[0].nbytes


def test_the_sums_of_a_few_columns_take_one_pass(auditor):
    program = Program("def f(x): return x.sum(axis=0)", lambda rng, n: (rng.random((n, 12)),))
    kernels, passes = work_of(program, 400, auditor)
    assert kernels == 2 and passes < 1.1


@pytest.mark.parametrize("columns", [12, 20])
def test_two_products_take_one_pass(columns, auditor, monkeypatch):
    monkeypatch.setattr("nbcompiler.passes.cuda.merge_products.LEAST_COLUMNS", 16)
    monkeypatch.setattr("nbcompiler.passes.cuda.merge_products.LEAST_ROWS", 16)
    text = "def f(a, x): return a.T @ np.tanh(a @ x)"
    program = Program(text, lambda rng, n: (rng.random((n, columns)), rng.random(columns) / 9))
    assert work_of(program, 2400 // columns, auditor)[1] < 1.3


def test_several_steps_of_a_stencil_take_one_pass(auditor):
    program = Program(SCHEDULED["steps on a rod"].text, lambda rng, n: (rng.random(1100), n))
    kernels, passes = work_of(program, 4, auditor)
    assert kernels == 3 and passes == 2 + 2 * 4  # the copy; and two arrays, each loaded and stored twice


def test_a_few_long_rows_are_cut_up(auditor):
    blocks, launch = [], auditor.launch
    auditor.launch = lambda given: (blocks.append(given.blocks), launch(given))
    with small_gpu():
        assert work_of(Program("def f(x): return x.max(axis=1)", lambda r, n: (r.random((2, n)),)), 40, auditor)[0] == 2
    assert blocks[0] > 2


def test_a_new_length_of_row_needs_no_new_kernel(auditor):
    launches, launch, function = [], auditor.launch, PROGRAMS["softmax"].compiled()
    auditor.launch = lambda given: (launches.append(given), launch(given))
    for length in (20, 40, 17):
        function(np.ones((1, 3, length), np.float32))
    assert len({each.code for each in launches}) == 1 < len({each.words[8:16] for each in launches})


def test_a_test_of_several_elements_waits_once(auditor):
    text = "def f(x):\n    if x[0] + x[1] > x[2]:\n        x += 1"
    assert work_of(Program(text, lambda rng, n: (np.ones(n),)), 20, auditor)
    assert auditor.counts["downloads"] == 1 + 1
