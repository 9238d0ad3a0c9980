"""`%%script` in an IPython shell in this process."""

import re
import shutil
import sys

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nbcompiler
from nbcompiler.magics.script import FLAGS
from tests.graphs import worst_placement
from tests.oracle import PRELUDE, difference, observe


@pytest.fixture(scope="module")
def shared_shell(tmp_path_factory):
    main, config = sys.modules["__main__"], Config(HistoryManager={"enabled": False})
    yield InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def shell(shared_shell):
    shared_shell.reset(new_session=False)
    shared_shell.run_cell(PRELUDE + "%load_ext nbcompiler").raise_error()
    yield shared_shell
    shared_shell.run_cell("%unload_ext nbcompiler")


def run(shell, text):
    outcome = shell.run_cell(text, store_history=True)
    outcome.raise_error()
    return outcome.result


def shown_error(shell, capsys, text, is_swallowed=False):
    capsys.readouterr()
    assert shell.run_cell(text, store_history=True).success == is_swallowed
    return re.sub(r"\x1b\[[\d;]*m", "", "".join(capsys.readouterr()))


def test_functions_land_in_the_notebook_and_see_its_variables_and_helpers(shell):
    run(shell, "gain = 3\ndef helper(x):\n    return x + 1")
    run(shell, "%%script --strict\ndef f(x):\n    return helper(x) * gain")
    assert isinstance(shell.user_ns["f"], nbcompiler.ScriptFunction)
    assert run(shell, "f(1)") == 6
    assert run(shell, "gain = 0.5\nf(1)") == 1.0
    assert run(shell, "def helper(x):\n    return x - 1\nf(1)") == 0.0


def test_running_a_changed_cell_again_replaces_its_functions(shell):
    for factor in (2, 3):
        run(shell, f"%%script --strict\ndef f(x):\n    return x * {factor}")
        assert run(shell, "f(5)") == 5 * factor


TOP_LEVEL = {
    "a loop": "total = 0\nfor i in range(len(x)):\n    total += x[i]\ntotal",
    "a loop that never runs": "for i in range(0):\n    never = 1",
    "arrays": "y = x * 2\nz = y\nview = y[1:]\nview[0] = -1\nz is y",
    "constants that are not numbers": "y = x * 2\nlabel, dtype = 'abc', np.float32\nz = 1j\nnothing = None",
    "a deletion": "y = x * 2\ndel x",
    "a write in place": "x += 1\nx[::2] = 0",
    "a variable that changes type": "v = 0\nfor i in range(3):\n    v = v + 0.5 if i else v",
    "a big integer": "k = 1\nfor i in range(50):\n    k *= 7",
    "an array for each iteration": "for i in range(3):\n    previous, x = x, x * 2",
    "a helper that reads the loop's variables": "def g():\n    return k * 2\nt = 0\nfor k in range(4):\n    t += g()",
    "a helper that assigns": "def g():\n    global t\n    t += 1\nt = 0\nfor k in range(4):\n    g()\n    t *= 2",
    "an error between statements": "a = x * 2\nb = x[99]\nc = 3",
    "an error in a loop": "total = 0.0\nfor i in range(9):\n    before = x * i\n    total += x[i]\n    after = i",
    "an error in an inner loop": "for i in range(3):\n    for j in range(3):\n        q = 1 / (i * j - 2)",
    "a raise in a loop": "n = 0\nwhile True:\n    n += 1\n    if n > 5:\n        raise KeyError(n)",
    "a name that is not defined": "a = 1\nfor i in range(3):\n    a += missing",
    "a loop's else": "for i in range(3):\n    if x[i] > 9:\n        break\nelse:\n    found = False",
}


@pytest.mark.parametrize("cell", TOP_LEVEL.values(), ids=TOP_LEVEL)
def test_top_level_statements_leave_what_python_leaves(shell, cell):
    def outcome(header):
        shell.reset(new_session=False)
        run(shell, "import numpy as np\nx = original = np.arange(5.0)")
        done = shell.run_cell(header + cell)
        variables = {name: value for name, value in sorted(shell.user_ns.items()) if name[0] != "_"}
        variables = {name: variables[name] for name in variables if name not in (*shell.user_ns_hidden, "np")}
        return observe(lambda: (done.result, repr(done.error_in_exec), variables), ())

    header = "%%script\n" if "missing" in cell else "%%script --strict\n"
    assert difference(outcome(""), outcome(header)) is None


@pytest.mark.parametrize(("cell", "shown"), [("1 + 1", 2), ("1 + 1;", None), ("y = 2", None), ("# nothing", None)])
def test_the_last_expression_is_displayed(shell, cell, shown):
    assert run(shell, f"%%script\n{cell}") == shown


def test_explain_gives_a_line_its_cause_and_not_what_follows_from_that(shell):
    run(shell, "%%script\ndef f(x, options):\n    for _ in range(3):\n        x = x[0] * options[len(x)] + 1")
    assert run(shell, "f.explain(np.ones(3), {3: 2})").lines[1].remarks == []
    assert run(shell, "f.explain(np.ones(3), {4: object(), 3: 2})").lines[1].remarks == ["it works on a Python dict"]


def test_explaining_a_method_without_its_instance_says_what_to_give(shell):
    run(shell, "%%script\nclass Plate:\n    def step(self):\n        return np.ones(3)")
    with pytest.raises(TypeError, match="with the instance first"):
        run(shell, "Plate().step.explain()")


def test_a_typo_in_what_is_explored_is_one_line(shell):
    with pytest.raises(UsageError, match="NameError: name 'imag' is not defined"):
        shell.run_line_magic("explore", "np.sum(imag)")


def test_the_help_covers_every_flag(shell):
    shown = shell.object_inspect("%%script")["docstring"]
    assert all(f"\n{flag}" in shown for flag in FLAGS._option_string_actions)


def test_line_magics_work_inside_a_cell(shell):
    assert run(shell, "%%script\nnames = %who_ls module\nnames") == ["math", "np"]


def test_reloading_and_unloading(shell):
    run(shell, "%reload_ext nbcompiler\n%reload_ext nbcompiler")
    run(shell, "%%script --strict\ndef f(x):\n    return x + 1")
    run(shell, "%unload_ext nbcompiler")
    assert shell.find_cell_magic("script").__module__.startswith("IPython")
    assert run(shell, "f(1)") == 2
    run(shell, "%load_ext nbcompiler")
    assert run(shell, "%%script --strict\nf(2)") == 3


@pytest.mark.skipif(not shutil.which("bash"), reason="this system has no bash")
@pytest.mark.parametrize("line", ["%%script bash --out said", "%%script --out said bash", "%%bash --out said"])
def test_a_named_program_is_still_ipythons(shell, line):
    run(shell, f"{line}\necho $((6 * 7))")
    assert shell.user_ns["said"] == "42\n"


@pytest.mark.skipif(not shutil.which("false"), reason="this system has no `false`")
def test_the_usual_way_to_skip_a_cell_still_works(shell):
    run(shell, "%%script false --no-raise-error\nskipped = True")
    assert "skipped" not in shell.user_ns


@pytest.mark.parametrize("line", ["--fast", "--device tpu", "--strict 'unclosed"])
def test_a_wrong_flag_is_a_usage_error(shell, line):
    assert isinstance(shell.run_cell(f"%%script {line}\nran = True").error_in_exec, UsageError)
    assert "ran" not in shell.user_ns


def test_a_comment_may_follow_the_magic(shell):
    assert run(shell, "%%script  # it's bash, or is it\n6 * 7") == 42


SPELLINGS = {
    "tabs": "def f(x):\n\tif x:\n\t\treturn x + 1\n\treturn 0",
    "CRLF": "def f(x):\r\n    y = x + \\\r\n        1\r\n    return y\r\n",
    "blank lines first": "\n\n  \ndef f(x):\n    return x + 1",
    "non-ASCII": "def f(größe):\n    '数\u2028'; 长度 = größe + 1\n    return 长度",
    "indented as a whole": "  def f(x):\n    return x + 1",
    "a form feed": "\x0c\ndef f(x):\n    return x + 1",
    "names of generated code": "def f(frame):\n    int64 = wrap = v1 = frame\n    return int64 + wrap // v1",
}


@pytest.mark.parametrize("cell", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(shell, cell):
    run(shell, f"%%script --strict\n{cell}")
    assert (run(shell, "f(4)"), worst_placement(shell.user_ns["f"], 4)) == (5, "native")


@pytest.mark.parametrize(
    ("cell", "line", "text", "carets"),
    [
        ("%%script\nx = 1\ny = (x +* 2)", 3, "y = (x +* 2)", "        ^"),
        ("%%script\r\n\r\nreturn 1\r\n", 3, "return 1", "^^^^^^^^"),
        (
            "%%script --strict\ndef g(é):\n\t数 = é + 1; return vars(数)\ng(1)",
            3,
            "数 = é + 1; return vars(数)",
            " " * 19 + "^" * 8,
        ),
    ],
)
def test_a_mistake_gives_a_few_lines_and_earlier_definitions_survive(shell, capsys, cell, line, text, carets):
    run(shell, "%%script\ndef f(x):\n    return x + 1")
    message = shown_error(shell, capsys, cell)
    assert f"line {line}" in message
    assert f"\n    {text}\n    {carets}\n" in message
    assert len(message.splitlines()) <= 8
    assert run(shell, "f(1)") == 2


@pytest.mark.parametrize("in_the_same_cell", [True, False])
def test_an_error_at_run_time_shows_the_cells_lines_alone(shell, capsys, in_the_same_cell):
    cell, call = "%%script --strict\ndef f(x, i):\n    y = x * 2\n    return y[i]\n", "f(np.ones(3), 7)"
    if not in_the_same_cell:
        run(shell, cell)
    message = shown_error(shell, capsys, cell + call if in_the_same_cell else call)
    assert re.search(r"-> +4 +return y\[i\]", message)
    assert "index 7 is out of bounds for axis 0 with size 3" in message
    assert not re.search(r"nbcompiler|numba|interactiveshell", message)


def test_a_function_can_be_pickled_by_name_as_multiprocessing_does(shell):
    run(shell, "%%script --strict\ndef f(x):\n    return x * 2\nf(1)")
    assert run(shell, "import pickle\npickle.loads(pickle.dumps(f)) is f")


def test_a_cell_can_be_read_back(shell):
    run(shell, "%%script\ndef f(x):\n    return np.sum(x)  # all")
    assert run(shell, "import inspect\ninspect.getsource(f)") == "def f(x):\n    return np.sum(x)  # all\n"
    assert [line.number for line in shell.user_ns["f"].explain(np.ones(3)).lines] == [3]
