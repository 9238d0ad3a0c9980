"""`script` makes a function of a graph that was written by hand, or edited."""

import traceback

import numpy as np
import pytest

import nbcompiler
from nbcompiler.ir import parse
from tests.graphs import worst_placement
from tests.oracle import compiled, crossings

X = np.arange(5.0)
POWERS = """
# The sum of the first powers of x, and the last of them.
graph(%x, %n):
  %steps = builtins::range(%n)
  %total, %power = prim::Loop(%steps, True, %x, %x)
    block0(%i, %total.1, %power.1):
      %power.2 = py::mul(%power.1, %x)
      %total.2 = py::add(%total.1, %power.2)
      -> (True, %total.2, %power.2)
  %root = np::sqrt(%power)
  return (%total, %root)
"""


def run_natively(function, *arguments):
    with crossings() as counts:
        result = function(*arguments)
    assert (counts.entries, counts.exits, worst_placement(function, *arguments)) == (1, 0, "native")
    return result


def test_a_graph_that_was_written_by_hand_runs_natively():
    function = nbcompiler.script(parse(POWERS))
    np.testing.assert_array_equal(run_natively(function, X, 3), (X + X**2 + X**3 + X**4, X**2))
    assert function(x=2, n=1) == (6, 2.0)
    assert "7  native        %power.2 = py::mul(%power.1, %x)" in str(function.explain(X, 3))
    assert "func.func @graph" in function.to_mlir(X, 3)
    assert function.explore(X, 3).check().culprit is None


def test_a_small_call_is_left_to_python(cost_model):
    with crossings() as counts:
        assert nbcompiler.script(parse(POWERS))(2.0, 0) == (2.0, 2**0.5)
    assert not counts.entries


def test_an_edited_graph_runs_and_the_original_stays():
    function = compiled("SCALE = 3\ndef f(x): return np.abs(x) + SCALE")
    (add,) = (graph := function.graph.copy()).find("py::add")
    add.kind = "py::mul"
    np.testing.assert_array_equal(run_natively(nbcompiler.script(graph), -X), 3 * X)
    np.testing.assert_array_equal(function(-X), X + 3)


def test_the_text_of_every_stage_is_a_function():
    function = compiled("""
        def f(x, n):
            for i in range(n):
                if x.sum() > 40:
                    break
                last = x = x + np.ones(5)
            return last
    """)
    stages = {str(stage.graph): stage for stage in function.stages(X, 9)}
    for text, stage in stages.items():
        again = nbcompiler.script(parse(text) if stage.phase == "front end" else stage.graph)
        np.testing.assert_array_equal(again(X, 9), X + 7, stage.name)
        with pytest.raises(UnboundLocalError):
            again(X, 0)


def test_compiled_code_inlines_it():
    caller = compiled("def f(x): return powers(x, 2)[0] * 2")
    caller.py_func.__globals__["powers"] = nbcompiler.script(parse(POWERS))
    np.testing.assert_array_equal(run_natively(caller, X), 2 * (X + X**2 + X**3))


def test_it_may_call_python_between_its_regions(capsys):
    text = "graph(%x):\n %y = py::mul(%x, 2)\n %_ = py::call(<builtins.print>, %y)\n %z = py::add(%y, 1)\n return (%z)"
    with crossings() as counts:
        np.testing.assert_array_equal(nbcompiler.script(parse(text))(X), 2 * X + 1)
    assert (counts.entries, capsys.readouterr().out) == (2, f"{2 * X}\n")


def test_an_error_is_on_the_graphs_line():
    with pytest.raises(IndexError) as caught:
        nbcompiler.script(parse("graph(%x):\n  %y = py::getitem(%x, 9)\n  return (%y)"))(X)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "%y = py::getitem(%x, 9)"


def test_primitives_run_on_the_interpreter_which_checks_them():
    text = """graph(%x : f64[n], %i : i64, %s : f64):
      %item : f64 = array::load(%x, %i)
      %y : f64 = scalar::mul(%item, %s)
      return (%y)"""
    function = nbcompiler.script(parse(text))
    assert function(X, 3, 0.5) == 1.5
    assert "reference interpreter" in str(function.explain(X, 3, 0.5))
    with pytest.raises(AssertionError, match="is outside"):
        function(X, 10**9, 0.5)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("%z = py::plus(%y, 1)", "no such op"),
        ("%z = py::add(%y)", "inputs do not match"),
        ("%z, %w = py::add(%y, 1)", "gives 1 value, not 2"),
        ("%z = py::getattr(%y)", "attributes do not fit"),
        ('%z = py::getattr[name="a b"](%y)', "named as in Python"),
        ("%z : f64 = scalar::neg(%y)", "not defined on Any"),
        ("prim::BreakStmt()", "must stand in a loop"),
        ("%z = py::call(<no.such.thing>)", "text cannot rebuild"),
    ],
)
def test_a_graph_that_does_not_lint_is_refused_with_its_line(line, problem):
    with pytest.raises(nbcompiler.CompileError, match=problem) as caught:
        nbcompiler.script(parse(f"graph(%x):\n\n  %y = py::add(%x, 1)\n  {line}\n  return (%y)"))
    assert caught.value.source.line == 4 and line in str(caught.value)


def test_a_bad_edit_is_refused_with_the_line_of_the_graph_as_it_prints():
    graph = parse(POWERS)
    (add,), (mul,) = graph.find("py::add"), graph.find("py::mul")
    add.move_before(mul)
    with pytest.raises(nbcompiler.CompileError, match=r"%power\.2 is not in scope") as caught:
        nbcompiler.script(graph)
    assert "py::add" in str(graph).splitlines()[caught.value.source.line - 1]
