"""An error at run time has Python's class and words, and Python's frames on the user's lines."""

import textwrap
import traceback

import numpy as np
import pytest

from nbcompiler.ir.types import Record
from nbcompiler.runtime.tracebacks import tidy
from tests.graphs import dispatcher_of, worst_placement
from tests.oracle import PRELUDE, check, compiled, plain

HELPERS = """
def inner(x, i):
    return x[i]
def outer(x, i):
    y = inner(x, 0)
    return y + inner(x, i)
"""

FAILURES = {
    "an index": "return x[n]",
    "a store": "x[n] = 1.0",
    "shapes": "y = x * 2\nreturn y + np.ones(n)",
    "a division": "return 1 / (n - 9)",
    "a domain": "return math.sqrt(-n)",
    "two helpers down": "total = 0.0\nfor i in range(n):\n    total += outer(x, i)",
    "a raise": "if n > 3:\n    raise ValueError(f'too many: {n}')\nreturn x * 2",
    "an assert": "for i in range(n):\n    assert i < 4, 'late'",
    "an unbound variable": "if n < 0:\n    y = x * 2\nreturn y",
    "a statement on several lines": "return (x[0]\n    + x[n]\n    + x[1])",
    "an empty reduction": "return x[n:].max()",
    "after a big integer": "k = n\nfor i in range(40):\n    k *= n\nreturn x[k % 7 + 9]",
    "an absurd allocation": "return np.ones(n * 10**16)",
}


def failure_of(function):
    with pytest.raises(Exception) as caught:
        function(np.ones(4), 9)
    frames = traceback.extract_tb(caught.value.__traceback__)[1:]
    return caught.value, [(frame.name, frame.lineno, frame.line) for frame in frames if "numpy" not in frame.filename]


@pytest.mark.parametrize("body", FAILURES.values(), ids=FAILURES)
def test_the_error_and_its_frames_are_pythons(body):
    source = HELPERS.lstrip() + "def f(x, n):\n" + textwrap.indent(body, "    ")
    function = compiled(source)
    (want, wanted_frames), (got, frames) = failure_of(plain(PRELUDE + source)["f"]), failure_of(function)
    assert worst_placement(function, np.ones(4), 9) == "native"
    assert (type(got), got.__context__) == (type(want), None)
    assert str(got) == str(want) or isinstance(want, MemoryError)
    assert [frame for frame in frames if frame[0] != "__call__"] == wanted_frames


def test_an_exception_that_forbids_new_attributes_keeps_its_class():
    source = """
        class Frozen(Exception):
            def __setattr__(self, name, value):
                raise TypeError("frozen")
        def f(x):
            x *= 2
            if x[0]:
                raise Frozen(1)
    """
    check(source, (np.ones(3),))


def test_an_interrupt_inside_the_compiler_shows_none_of_its_frames():
    class Interrupting:
        def __hash__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        hash(Record(tuple, (Interrupting(),)))
    tidy(caught.value)
    assert {frame.filename for frame in traceback.extract_tb(caught.value.__traceback__)} == {__file__}


def test_an_interrupt_on_the_way_into_a_region_shows_the_users_function(monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    function = compiled("def f(x, y):\n    x += y")
    function(np.ones(3), np.ones(3))
    (runner,) = dispatcher_of(function).variants[0].regions.values()
    monkeypatch.setattr(runner, "enter_native", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        function(np.ones(3), np.ones(3))
    frames = [frame for frame in traceback.extract_tb(caught.value.__traceback__) if frame.filename != __file__]
    assert [frame.name for frame in frames] == ["f"]


def test_a_wrong_call_is_worded_by_python():
    with pytest.raises(TypeError, match=r"^f\(\) missing 1 required positional argument: 'y'$"):
        compiled("def f(x, y):\n    return x + y")(1)
