"""`%explore`, `%%explore` and `%%script --explore`."""

import contextlib
import sys

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from nbcompiler import CompileError, ScriptFunction
from nbcompiler.explore.document import document
from nbcompiler.runtime.cuda.discovery import what_is_missing
from tests.magics.test_kernel import kernel  # noqa: F401  (a fixture)
from tests.oracle import PRELUDE


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    main, config = sys.modules["__main__"], Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.run_cell(PRELUDE + "%load_ext nbcompiler").raise_error()
    yield shell
    shell.run_cell("%unload_ext nbcompiler").raise_error()
    assert shell.find_line_magic("explore") is None
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def displayed(monkeypatch):
    found = []
    for module in "script", "profiling":
        monkeypatch.setattr(f"nbcompiler.magics.{module}.display", found.append)
    return found


def test_explore_evaluates_the_arguments_and_runs_nothing(shell):
    shell.run_cell("runs = []\ndef f(x, *, scale):\n    runs.append(1)\n    return x * scale").raise_error()
    explorer = shell.run_line_magic("explore", "f(np.ones({'n': 3}['n']), scale=2.0)")
    assert repr(explorer) == "<explorer of f(x: f64[n=3], scale: float)>"
    assert explorer.check(allow_effects=True).culprit is None
    assert shell.user_ns["runs"] == []
    assert "specialise" not in shell.run_line_magic("explore", "f").stage_names


@pytest.mark.parametrize("line", ["", "f(", "np.exp(1)"])
def test_explore_says_what_it_takes(shell, line):
    with pytest.raises(UsageError):
        shell.run_line_magic("explore", line)


def test_a_cell_of_graphs(shell):
    text = "graph(%x : Tensor):\n  %y : Tensor = aten::relu(%x)\n  return (%y)\n"
    assert shell.run_cell_magic("explore", "", text * 2).stage_names == ["graph 1", "graph 2"]
    with pytest.raises(UsageError, match="line 6, column 28: %z is not defined"):
        shell.run_cell_magic("explore", "", text + text.replace("relu(%x)", "relu(%z)"))


def test_a_cell_opens_on_the_call_that_it_makes(shell, displayed):
    cell = "def unused(a):\n    return a\ndef g(x):\n    return x * 2\nx = np.random.rand(5)\ng(x[1:]).shape"
    assert shell.run_cell_magic("script", "--explore", cell) == (4,)
    (explorer,) = displayed
    assert (explorer.subjects, repr(explorer)) == (["unused", "g"], "<explorer of g(x: f64[n=4])>")
    explorer.subject = 0
    assert repr(explorer) == "<explorer of unused(a)>"


def test_a_cell_of_statements_is_explored_and_run_once(shell, displayed):
    shell.run_cell("total, x = 0.0, np.arange(4.0)")
    shell.run_cell_magic("script", "--explore", "for v in x:\n    total += v")
    (explorer,) = displayed
    assert explorer.subjects == ["lines 2 to 3"]
    assert explorer.check().message.endswith("The machine code agrees too.")
    assert shell.user_ns["total"] == 6


def test_a_profiled_cell_runs_once_and_keeps_its_value(shell, displayed):
    shell.run_cell("import time\nruns, x = [], np.ones(1000)")
    assert shell.run_cell_magic("script", "--profile", "runs.append(1)\nx += 1\ntime.sleep(0.2)\nx[0]") == 2
    (profile,) = displayed
    assert (shell.user_ns["runs"], [line.number for line in profile.lines]) == ([1], [2, 3, 4, 5])
    assert (profile.costliest.number, profile.costliest.python_seconds) == (4, None)
    with pytest.raises(ZeroDivisionError):
        shell.run_cell_magic("script", "--profile", "time.sleep(0.2)\n1 / 0")
    assert displayed[1].costliest.number == 2
    if what_is_missing():
        with pytest.raises(UsageError, match="no GPU to time"):
            shell.run_cell_magic("script", "--profile --device cuda", "x + 1")


def test_a_cell_that_fails_still_opens(shell, displayed):
    with pytest.raises(ValueError, match="broadcast"):
        shell.run_cell_magic("script", "--explore", "def h(a, b):\n    return a + b\nh(np.ones(2), np.ones(3))")
    assert "2 and 3 do not broadcast" in document(displayed[0].compilation)["notice"]["text"]


def test_a_cell_for_the_gpu_opens_on_its_call_whether_or_not_that_can_run(shell, displayed):
    with contextlib.suppress(CompileError):
        shell.run_cell_magic("script", "--explore --device cuda", "def g(x):\n    return x * 2\ng(np.ones(4))")
    assert "form device kernels" in displayed[0].stage_names
    assert isinstance(shell.user_ns["g"], ScriptFunction)


def test_running_a_cell_100_times_leaves_no_widgets_behind(kernel):  # noqa: F811
    kernel.run("import gc, ipywidgets, nbcompiler\ndef same(x):\n    return x")
    count = "gc.collect(); sum(isinstance(x, ipywidgets.Widget) for x in gc.get_objects())"
    for _ in range(100):
        assert kernel.run("display(nbcompiler.script(same).explore())") == {}
    assert kernel.shown(count) == "2"  # the last explorer, and its layout
