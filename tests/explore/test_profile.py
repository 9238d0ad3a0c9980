"""The line profiler. Each test of blame gives one line many times the work of all the others."""

import os
import threading
import time

import numpy as np
import pytest

import nbcompiler
from nbcompiler.explore import profile
from nbcompiler.explore.profiling.session import Session, undisturbed
from nbcompiler.explore.sandbox import CannotRun
from nbcompiler.runtime.calling import plan_words
from tests.graphs import dispatcher_of
from tests.oracle import PRELUDE, compiled

FLUID = """
def heavy(x):
    y = np.sin(x) ** 1.5
    return np.arctan2(y, np.exp(y))

def f(x, steps, *, scale=1.0):
    energy = np.zeros(steps)
    for step in range(steps):
        x[:8] += scale
        energy[step] = heavy(x).max()
    return energy
"""


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(profile, "ENOUGH_SECONDS", 0.1)


@pytest.fixture
def patiently(monkeypatch):
    """For a test of who is blamed, which needs its samples however busy the machine is."""
    monkeypatch.setattr(profile, "PATIENCE", 300)


def by_text(measured):
    return {line.text.strip(): line for line in measured.lines}


def test_a_fused_helper_is_blamed_and_its_lines_are_a_group(patiently):
    function, x = compiled(FLUID), np.linspace(0.1, 1, 50_000)
    before, measured = x.copy(), function.profile(x, 2, scale=0.0)
    lines = by_text(measured)
    helper = lines["y = np.sin(x) ** 1.5"], lines["return np.arctan2(y, np.exp(y))"]
    assert sum(line.seconds for line in helper) > 0.6 * measured.seconds
    assert sum(line.python_seconds for line in helper) > 0.6 * measured.plain_seconds
    assert sum(line.seconds for line in measured.lines) == pytest.approx(measured.seconds)
    assert lines["energy[step] = heavy(x).max()"].seconds_with_helpers > 0.6 * measured.seconds
    assert lines["energy = np.zeros(steps)"].allocated == 16
    (group,) = measured.groups
    assert all(line.groups == ["A"] for line in helper) and group.kernel.runs == 2
    assert group.kernel.of_arithmetic_limit > group.kernel.of_memory_limit > 0
    assert measured.costliest in helper and "is bound by arithmetic" in measured.costliest.remarks[0]
    assert "run as one loop" in str(measured) and "np.sin(x) ** 1.5" in measured._repr_html_()
    assert np.array_equal(x, before)


def test_marked_code_gives_the_same_bits_and_is_taken_out_again():
    function, x = compiled(FLUID), np.linspace(0.1, 1, 50_000)
    want = function(x.copy(), 2, scale=0.0)
    with Session() as session:
        got = session.run(lambda: function(x.copy(), 2, scale=0.0))
    (runner,) = dispatcher_of(function).variants[0].regions.values()
    assert np.array_equal(got, want) and list(session.regions) == [runner]
    assert runner.native.plan.words[plan_words.REGION] == runner.native.code.address


def test_lines_of_one_scalar_loop_are_told_apart(patiently):
    source = """
import math

def f(n):
    table, total = {0: 1}, 0.0
    for i in range(n):
        table[i & 1] = i
        for k in range(60):
            total = math.sin(total + k)
    return total
"""
    measured = compiled(source).profile(500)
    assert measured.costliest.text.strip() == "total = math.sin(total + k)"
    assert measured.costliest.placement == "native" and "`sin`" in measured.costliest.reason


def test_a_python_line_with_no_call_is_not_blamed_on_the_next_call(patiently):
    source = "def f(big, n):\n    for _ in range(n):\n        square = big * big\n        id(square)\n    return 0"
    measured = compiled(source).profile(7**20_000, 10)
    line = measured.costliest
    assert (line.text.strip(), line.placement) == ("square = big * big", "python")
    assert line.python_seconds > 0.8 * measured.plain_seconds and line.allocated > 100_000


def test_exits_are_counted_on_the_line_that_needs_python():
    module = nbcompiler.define(
        PRELUDE + "import fractions\nseen = []\n"
        "def f(x):\n    total = 0.0\n    for i in range(len(x)):\n        total += x[i]\n"
        "        if i % 50_000 == 7:\n            seen.append(fractions.Fraction(i))\n    return total"
    )
    measured = module.f.profile(np.ones(200_000))
    assert {line.text.strip(): line.exits for line in measured.lines if line.exits} == {
        "seen.append(fractions.Fraction(i))": 4
    }
    assert module.seen == []


def test_the_samples_of_a_run_that_was_held_up_are_left_out():
    samples = [("a", 1.0), ("b", 1.0), ("a", 1.0), ("waiting", 9.0), ("a", 1.0), ("b", 1.25)]
    assert undisturbed(samples, ends=[2, 4, 6], times=[2.0, 10.0, 2.25]) == {"a": 2.0, "b": 2.25}
    assert undisturbed(samples, ends=[6], times=[14.25])["waiting"] == 9.0


def test_an_array_that_an_object_keeps_is_charged_to_the_line_that_stores_it():
    module = nbcompiler.define(
        PRELUDE + "class Box:\n    def __init__(self):\n        self.x = np.zeros(8)\n"
        "def f(box, n):\n    for _ in range(n):\n        y = box.x + 1\n        box.x = y"
    )
    measured = module.f.profile(module.Box(), 2000)
    assert {line.text.strip(): line.allocated for line in measured.lines if line.allocated} == {"box.x = y": 2000 * 64}
    assert {line.function for line in measured.lines} == {"f"}


def test_the_results_of_the_repeated_calls_do_not_pile_up():
    class Result:
        alive, most = 0, 0

        def __init__(self):
            Result.alive += 1
            Result.most = max(Result.most, Result.alive)

        def __del__(self):
            Result.alive -= 1

    compiled("def f(make):\n    return make()").profile(Result)
    assert Result.most == 1


def test_a_call_that_raises_leaves_no_thread_and_no_pipe():
    function = compiled("def f(x):\n    return x[5]")
    with pytest.raises(CannotRun, match="raises IndexError"):
        function.profile(np.ones(3))
    first = os.pipe()
    for end in first:
        os.close(end)
    with pytest.raises(CannotRun, match="raises IndexError"):
        function.profile(np.ones(3))
    second = os.pipe()
    assert second == first
    for end in second:
        os.close(end)
    assert "nbcompiler-sampler" not in [thread.name for thread in threading.enumerate()]


def test_only_one_profile_is_taken_at_a_time():
    with Session(is_marking=False) as session, pytest.raises(CannotRun, match="Another profile"):
        session.run(time.sleep, 0)
        Session().__enter__()
