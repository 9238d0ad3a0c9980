"""`%script on`, the magics that wrap a cell, `--check`, and running a cell again."""

# ruff: noqa: F811

import re
import sys
from unittest import mock

import IPython
import numpy as np
import pytest
from IPython.core.error import StdinNotImplementedError, UsageError

import nbcompiler
from nbcompiler import pipeline
from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch import dispatcher, runner
from nbcompiler.dispatch.context import Context
from tests.magics.test_shell import TOP_LEVEL, run, shared_shell, shell, shown_error  # noqa: F401
from tests.oracle import crossings, difference, observe

LOOP = "total = 0\nfor i in range(10):\n    total += i\n"
FUNCTION = "def f(n):\n    total = 0\n    for i in range(n):\n        total += i\n    return total\n"
IS_MISMATCHED = IPython.version_info < (8,) and sys.version_info >= (3, 12)
needs_a_matching_ipython = pytest.mark.skipif(IS_MISMATCHED, reason="this IPython cannot do that on this Python")


def outcome(shell, capsys, cell, switch, interactivity="last_expr"):
    shell.reset(new_session=False)
    run(shell, f"%script {switch}\nimport asyncio, numpy as np\nx = original = np.arange(5.0)")
    capsys.readouterr()
    shell.ast_node_interactivity = interactivity
    done = shell.run_cell(cell, store_history=True)
    shell.ast_node_interactivity = "last_expr"
    said = [re.sub(r"Out\[\d+\]", "", text) for text in capsys.readouterr()] if done.success else None
    names = {name for name in shell.user_ns if name[0] != "_"} - {*shell.user_ns_hidden, "np", "asyncio"}
    variables = {name: shell.user_ns[name] for name in sorted(names)}
    error = re.sub("<ipython-input.*?>", "", repr(done.error_in_exec or done.error_before_exec))
    hints = str(shell.user_ns.get("__annotations__"))
    return observe(lambda: (done.result, error, said, variables, hints), ())


WITH_IPYTHON = {
    "a magic": "names = %who_ls ndarray\n" + LOOP + "total",
    "a shell": pytest.param("said = !echo {len(x)}\nsaid = said[0]\n" + LOOP + "total", marks=needs_a_matching_ipython),
    "await": "a = await asyncio.sleep(0, 2)\n" + LOOP + "for k in range(2):\n    a += await asyncio.sleep(0, k)\na",
    "a semicolon": LOOP + "total;",
    "a last expression": "y = x * 2\n(y * y).sum()",
    "a return": LOOP + "a = 1\nreturn 2",
    "a loose hint": "n: int = 1e3\ny = x * n",
    "a decorator that keeps its function": "kept = []\n@lambda g: kept.append(g) or g\n"
    + FUNCTION
    + "kept[0] is f, f(4)",
    "capture": "%%capture\n" + LOOP + "print(total)",
    **{name: TOP_LEVEL[name] for name in ("a loop", "arrays", "a helper that assigns", "an error in a loop")},
}


@pytest.mark.parametrize("cell", WITH_IPYTHON.values(), ids=WITH_IPYTHON)
def test_a_cell_does_what_it_does_with_the_switch_off(shell, capsys, cell):
    want = outcome(shell, capsys, cell, "off")
    with crossings() as counts:
        assert difference(want, outcome(shell, capsys, cell, "on")) is None
    assert counts.entries


@pytest.mark.parametrize("interactivity", ["all", "last", "last_expr_or_assign", "none"])
@pytest.mark.parametrize("ending", ["for k in range(2):\n    k + 7", "y = x * 2"])
def test_what_is_displayed_follows_the_interactivity(shell, capsys, interactivity, ending):
    cell = LOOP + "total + 1\n" + ending
    want = outcome(shell, capsys, cell, "off", interactivity)
    with crossings() as counts:
        assert difference(want, outcome(shell, capsys, cell, "on", interactivity)) is None
    assert counts.entries


def test_the_switch_goes_on_and_off(shell, capsys):
    for line, is_on in (
        ("%script on", True),
        ("%script off", False),
        ("%script on", True),
        ("%unload_ext nbcompiler", False),
    ):
        run(shell, line)
        run(shell, FUNCTION)
        assert isinstance(shell.user_ns["f"], nbcompiler.ScriptFunction) == is_on
    run(shell, "%load_ext nbcompiler\n%script")
    assert capsys.readouterr().out == "%script is off\n"
    for wrong in "%script maybe", "%script on --strict", "%%script on\n1":
        assert isinstance(shell.run_cell(wrong).error_in_exec, UsageError)


def test_importing_the_package_registers_the_magics(shell):
    run(shell, "%unload_ext nbcompiler\nimport importlib, nbcompiler\nimportlib.reload(nbcompiler)")
    assert run(shell, "%%script --strict\n6 * 7") == 42
    run(shell, "%script on\n%load_ext nbcompiler")
    assert run(shell, FUNCTION + "hasattr(f, 'explain')")


def test_a_cell_with_nothing_to_gain_runs_no_pass(shell, cost_model):
    run(shell, "%script on")
    cell = "import json\nwave = np.sin(np.linspace(0, 1, 100)) * 2 + 1\njson.dumps(sorted('ba'))"
    with mock.patch.object(pipeline, "run_passes", side_effect=AssertionError):
        assert run(shell, cell) == '["a", "b"]'


def test_a_long_loop_and_large_arrays_are_compiled_at_the_top_level(shell, cost_model):
    run(shell, "%script on\nx = np.arange(4000.0)")
    for cell in LOOP.replace("10", "10**7"), "total = (np.abs(x[:, None] - x) ** 2 * 3 + 1).max()":
        with crossings() as counts:
            run(shell, cell)
        assert counts.entries == 1
    assert shell.user_ns["total"] == 3999**2 * 3 + 1


def test_an_error_shows_the_cells_line_alone(shell, capsys):
    run(shell, "%script on")
    message = shown_error(shell, capsys, "x = np.ones(3)\nfor i in range(9):\n    x[i] = i")
    assert re.search(r"-> +3 +x\[i\] = i", message)
    assert not re.search(r"nbcompiler|numba|interactiveshell", message)
    assert len(re.findall("Cell In|<ipython-input", message)) == 1


@needs_a_matching_ipython
def test_autoreload_reaches_compiled_callers(shell, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited_helpers.py").write_text("def gain(x):\n    return x * 2\n")
    run(shell, "%load_ext autoreload\n%autoreload 2\n%script on\nfrom edited_helpers import gain")
    try:
        with crossings() as counts:
            assert run(shell, "def f(x):\n    return gain(x) + 1\nf(1)") == 3
            path.write_text("def gain(x):\n    return x * 30\n")
            shell.magics_manager.registry["AutoreloadMagics"]._reloader.modules_mtimes["edited_helpers"] = 0
            assert run(shell, "f(1)") == 31
        assert counts.entries == 2
    finally:
        run(shell, "%autoreload 0")
        del sys.modules["edited_helpers"]


FAULTS = {
    "the front end": (pipeline, "front_end"),
    "placement": (dispatcher.Dispatcher, "compile"),
    "machine code": (runner, "kind_of"),
}


@pytest.mark.parametrize("broken", FAULTS.values(), ids=FAULTS)
def test_a_fault_in_the_compiler_leaves_the_cell_to_python_with_one_line(shell, capsys, broken):
    run(shell, "%script on")
    with mock.patch.object(*broken, side_effect=KeyError("oops")):
        assert run(shell, "runs = []\nruns.append(1)\n" + LOOP + FUNCTION + "total, f(4), f(5), runs") == (
            45,
            6,
            10,
            [1],
        )
    (notice,) = capsys.readouterr().err.splitlines()
    assert "runs as Python" in notice and "KeyError: 'oops'" in notice


def test_a_function_for_the_gpu_is_not_inlined_into_code_for_the_cpu(shell):
    run(shell, "%%script --device cuda\ndef double(x):\n    return x * 2")
    run(shell, "%script on")
    with mock.patch("nbcompiler.function.call_on_device", return_value=["on the GPU"]):
        assert run(shell, "for _ in range(2):\n    y = double(np.ones(3))\ny") == "on the GPU"


def test_numba_can_still_be_given_a_compiled_function(shell):
    from numba.core.bytecode import FunctionIdentity

    run(shell, "%script on")
    function = run(shell, FUNCTION + "f")
    assert FunctionIdentity.from_function(function).code is function.py_func.__code__


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("%%script\n%%time", "Wall time"),
        ("%%time\n%%script", "Wall time"),
        ("%%script\n%%timeit -n2 -r1 limit = 10", "2 loops each"),
        ("%%time", "Wall time"),
    ],
)
def test_a_timed_cell_is_compiled(shell, capsys, header, said):
    run(shell, "limit = 0" if "limit" in header else "limit = 10" + "\n%script on" * (header == "%%time"))
    with crossings() as counts:
        value = run(shell, f"{header}\n{LOOP.replace('10', 'limit')}total")
    assert counts.entries and said in capsys.readouterr().out
    assert (shell.user_ns["total"], value) == (45, None if "timeit" in header else 45)
    assert not [name for name in shell.user_ns if "compiled" in name]


def test_a_timed_cell_keeps_its_line_numbers_and_takes_no_other_magic(shell, capsys):
    is_swallowed = shell.run_cell("%%time\n1 / 0").success  # as it is by IPython 7, which only shows the error
    assert re.search(r"-> +4 +1 / n", shown_error(shell, capsys, "%%script\n%%time\nn = 0\n1 / n", is_swallowed))
    assert isinstance(shell.run_cell("%%script\n%%bash\nls").error_in_exec, UsageError)


AGAIN = "def step(v):\n    return v + 1\ndef f(n, v=0):\n    for _ in range(n):\n        v = step(v)\n    return v\n"


@pytest.mark.parametrize("header", ["%%script\n", ""], ids=["the magic", "the switch"])
def test_an_unchanged_cell_runs_no_pass_and_makes_new_functions(shell, header):
    cell = header + AGAIN + "total = 0\nfor i in range(4):\n    total += f(i)\ntotal"
    run(shell, "%script off" if header else "%script on")
    (
        run(shell, cell),
        run(shell, "%script off"),
        run(shell, "f(3)"),
        run(shell, "%script off" if header else "%script on"),
    )
    old = shell.user_ns["f"]
    with mock.patch.object(pipeline, "run_passes", side_effect=AssertionError), crossings() as counts:
        assert (run(shell, cell), shell.user_ns["f"](3), old(2)) == (6, 3, 2)
    assert counts.entries >= 3 and shell.user_ns["f"] is not old


def test_an_unchanged_cell_sees_what_has_changed_around_it(shell):
    cell = "%%script\ndef f(x, k=k):\n    return x * k\nt = 0\nfor i in range(3):\n    g()\n    t += f(i)\nt"
    for setup, answer in [
        ("k = 1\ndef g(): pass", 3),
        ("k = 2.5", 7.5),
        ("def g():\n    global t\n    t = 100", 105.0),
    ]:
        run(shell, setup)
        assert run(shell, cell) == answer


def checked(shell, capsys, cell):
    capsys.readouterr()
    shell.run_cell("%%script --check\n" + cell)
    return capsys.readouterr().out


def test_check_reports_agreement_and_the_cell_takes_effect_once(shell, capsys):
    run(shell, "x, log, rng = np.zeros(3), [], np.random.default_rng(0)\ndef note():\n    log.append(1)")
    with crossings() as counts:
        said = checked(shell, capsys, "class P: pass\np = P()\nx += 1\nnote()\nr = rng.random()\nprint('hi')\n" + LOOP)
    assert re.fullmatch(r"hi\n%%script --check: compiled code agrees with Python\. .* times as fast\.\n", said)
    assert run(shell, "x.tolist(), log, r") == ([1, 1, 1], [1], np.random.default_rng(0).random()) and counts.entries


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        ("y = 1 + nbcompiler.is_scripting()", "DIFFERS from Python: the variable y is 2, not 1"),
        ("y = np.random.default_rng().random()", "Python gives another answer on each run"),
        ("y = 1 / 0", "Both raise ZeroDivisionError"),
        (FUNCTION, "calls none of its functions"),
    ],
)
def test_checks_other_verdicts(shell, capsys, cell, verdict):
    run(shell, "import nbcompiler")
    with mock.patch.object(shell, "ask_yes_no", return_value=True):
        assert verdict in checked(shell, capsys, cell)


@pytest.mark.parametrize(("answer", "runs"), [([True], 3), ([False], 1), (StdinNotImplementedError, 1)])
def test_check_asks_before_it_repeats_unknown_effects(shell, capsys, tmp_path, answer, runs):
    shell.user_ns["path"] = str(path := tmp_path / "log")
    run(shell, "def save():\n    with open(path, 'a') as file:\n        file.write('x')")
    with mock.patch.object(shell, "ask_yes_no", side_effect=answer) as ask:
        said = checked(shell, capsys, "save()")
    assert "`open`" in ask.call_args.args[0]
    assert (len(path.read_text()), "not checked" in said) == (runs, runs == 1)


THREADED = {
    "a nest": ("for i in range(n):\n    s = 0.0\n    for j in range(m):\n        s += x[j] * i\n    y[i] = s", True),
    "both arms": (
        "for i in range(n):\n    if x[i] > 2:\n        v = x[i]\n    else:\n        v = -x[i]\n    y[i] = v",
        True,
    ),
    "one arm": ("for i in range(n):\n    if x[i] < 2:\n        v = x[i]\n    y[i] = x[i]", False),
}


@pytest.mark.parametrize(("cell", "is_shared"), THREADED.values(), ids=THREADED)
def test_a_top_level_loop_uses_threads_and_leaves_pythons_variables(cell, is_shared):
    ours = Cell(source_file("<threaded>", cell), Context({}))
    for n, m in (4000, 5), (4000, 0), (2, 3), (1, 3), (0, 3):
        want, got = ({"x": np.arange(4000.0), "y": np.zeros(4000), "n": n, "m": m} for _ in range(2))
        exec(cell, want)
        ours.context.namespace.clear(), ours.context.namespace.update(got)
        with crossings() as counts:
            ours.run()
        np.testing.assert_equal(ours.context.namespace, want)
        assert (counts.entries, counts.exits) == (1, 0)
    variant = ours.top_level(ours.parts[0], False).dispatcher.variants[0]
    assert any(region.find("prim::FusionGroup") for region in pipeline.regions(variant.graph)) == is_shared
