"""The line that follows a cell with a slow loop. The loops wait for CPU time to pass, so no test depends on speed."""

# ruff: noqa: E501, F811

import signal

import pytest

from nbcompiler.magics import notices
from tests.magics.test_shell import run, shared_shell, shell  # noqa: F401
from tests.processes import output_of

needs_the_timer = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no notices")

SLOW = """
import time
class Slow:
    def __repr__(self):
        stop = time.thread_time() + 0.05
        while time.thread_time() < stop:
            sum(range(1000))
        return ""
slow = Slow()
"""


@pytest.fixture(autouse=True)
def _slow(shell, monkeypatch):
    monkeypatch.setattr(notices, "REAL_TIME", 0.06)
    run(shell, SLOW)


@needs_the_timer
def test_a_loop_is_announced_once_it_has_taken_real_time_and_only_once(shell, capsys):
    run(shell, "%%script\ndef f(n, item):\n    for i in range(n):\n        repr(item)")
    run(shell, "f(3, 0)")
    assert capsys.readouterr().err == ""
    for _ in range(2):
        run(shell, "f(3, slow), f(np.int64(1), slow)")
    assert capsys.readouterr().err.count("the loop on line 3 of f runs in Python") == 1


@needs_the_timer
def test_it_follows_the_cell_and_names_the_line_that_cost_most(shell, capsys):
    cell = "%%script\nimport sys\nfor i in range(3):\n    s = {k for k in 'abc'}\n    repr(slow)\n    print(i, file=sys.stderr)"
    run(shell, cell)
    *bar, notice = capsys.readouterr().err.splitlines()
    assert bar == ["0", "1", "2"]
    assert notice.startswith("%%script: the loop on line 3 runs in Python")
    assert notice.endswith("Most went to line 5: repr() is called as it is on Slow")


@needs_the_timer
def test_it_names_a_helper(shell, capsys):
    run(shell, "def helper(items):\n    for item in items:\n        size = 2\n        repr(item)")
    run(shell, "%%script\nhelper([slow] * 3)")
    said = capsys.readouterr().err
    assert "line 2 of helper runs in Python" in said and "line 4 of helper: repr() is called as it is" in said


def test_time_outside_the_loop_is_not_the_loops(shell, capsys):
    run(shell, "%%script\nfor i in range(3):\n    repr(i)\nrepr([slow] * 3)")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("s += float(x[i])", TypeError),
        ("s += math.sqrt(x[i])", TypeError),
        ("for j in range(2): s += len(x[i, j])", TypeError),
        ("s += x[i][0][0]", IndexError),
        ("s += x[i, 0].dot(x)", AttributeError),
    ],
)
def test_a_loop_with_a_wrong_rank_raises_with_no_notice(shell, capsys, statement, error):
    cell = f"%%script\nx, s = np.ones((3, 4)), 0.0\nfor i in range(3):\n    {statement}"
    assert isinstance(shell.run_cell(cell).error_in_exec, error)
    assert "runs in Python" not in capsys.readouterr().err


@needs_the_timer
def test_a_wrong_rank_that_is_never_reached_leaves_a_slow_loop_and_its_notice(shell, capsys):
    cell = "%%script\nx, s = np.ones((3, 4)), 0.0\nfor i in range(3):\n    if s < len(repr(slow)):\n        s += float(x[i])"
    run(shell, cell)
    assert "the loop on line 3 runs in Python" in capsys.readouterr().err


def test_a_process_that_ends_while_it_is_sampled_ends_well():
    script = """
        import sys, time
        from nbcompiler.magics.sampler import Sampler

        class Slow:
            def __del__(self, clock=time.process_time):
                start = clock()
                while clock() - start < 0.2:
                    sum(range(1000))

        sys.slow = Slow()
        Sampler().start()
        print("done")
    """
    assert output_of(script).strip() == "done"
