"""A debugger finds the user's variables, and a tracer sees the user's lines."""

import sys
import traceback
from unittest import mock

import numpy as np
import pytest

import nbcompiler
from nbcompiler.ir.source import SourceRange
from tests.oracle import PRELUDE, compiled, crossings, plain

FAILING = """\
def inner(row, k):
    total = row[0] * 3
    return total + row[int(row[k - 1])]
def f(x, n, label):
    total = 0.0
    for i in range(n):
        half = i / 2
        total += inner(x, i + 1) + half
    return total
"""


def frames_of(function, *arguments):
    with pytest.raises(IndexError) as caught:
        function(*arguments)
    return [frame for frame, _ in traceback.walk_tb(caught.value.__traceback__)][1:]


def test_a_failing_frame_has_its_arguments_locals_and_globals():
    function, arguments = compiled(FAILING), (np.arange(1.0, 5), 4, "run")
    with crossings() as counts:
        frames = frames_of(function, *arguments)
    assert counts.exits
    for want, got in zip(frames_of(plain(PRELUDE + FAILING)["f"], *arguments), frames, strict=True):
        assert isinstance(got.f_code.co_consts[-1], SourceRange), "the frame should be one that was made"
        np.testing.assert_equal(dict(got.f_locals), dict(want.f_locals))
        assert got.f_globals is function.__globals__
        assert got.f_code.co_varnames[: got.f_code.co_argcount] == want.f_code.co_varnames[: want.f_code.co_argcount]


def test_a_variable_whose_new_value_was_not_kept_does_not_show_its_old_one():
    source = "def f(x, n):\n    n = n * 2\n    x[2] = n\n    for i in range(3):\n        x[int(x[i])] += 0"
    with crossings() as counts:
        (frame,) = frames_of(compiled(source), np.ones(3), 5)
    assert counts.exits and frame.f_locals["i"] == 2 and "n" not in frame.f_locals


def test_a_failing_cell_has_the_notebooks_variables():
    with pytest.raises(IndexError) as caught, crossings():
        nbcompiler.define(PRELUDE + "x = np.ones(3)\nfor i in range(9):\n    x[i * int(x[0] > 0)] += 1")
    *_, (frame, line) = traceback.walk_tb(caught.value.__traceback__)
    assert (line, eval("np.sum(x), i", frame.f_globals, frame.f_locals)) == (4, (6, 3))


@pytest.mark.parametrize("call", ["breakpoint()", "pdb.set_trace()"])
def test_a_breakpoint_stops_on_its_line_with_the_variables(call):
    def stop():
        frame = sys._getframe(1)
        seen.append((frame.f_code.co_name, frame.f_lineno, dict(frame.f_locals)))

    helper = f"import pdb\ndef g(k):\n    square = k * k\n    if k == 2:\n        {call}\n    return square\n"
    function, seen = compiled(helper + "def f(n):\n    return sum(g(k) for k in range(n))"), []
    with mock.patch("sys.breakpointhook", stop), mock.patch("pdb.set_trace", stop):
        assert function(4) == 14
    assert seen == [("g", 6, {"k": 2, "square": 4})]


def test_a_tracer_sees_what_it_sees_in_python():
    def events_of(function):
        def trace(frame, event, argument):
            events.append((frame.f_code.co_name, event, frame.f_lineno, sorted(frame.f_locals)))
            return trace

        events, earlier = [], sys.gettrace()
        sys.settrace(trace)
        try:
            function(np.ones(5), 2, "")
        finally:
            sys.settrace(earlier)
        return events

    function = compiled(FAILING)
    for is_traced in True, False, True:
        with crossings() as counts:
            if is_traced:
                assert events_of(function) == events_of(plain(PRELUDE + FAILING)["f"])
            else:
                function(np.ones(5), 2, "")
        assert counts.entries == (not is_traced)
