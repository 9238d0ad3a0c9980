"""What can be seen of a compilation for a GPU, on a machine that has none."""

import itertools
import pickle
import textwrap

import numpy as np
import pytest

import nbcompiler
from nbcompiler.ops.values.scripted import script_of
from nbcompiler.runtime.cuda.discovery import what_is_missing
from tests.cuda.programs import PROGRAMS, SCHEDULED, Program
from tests.sampling import sampled

SOFTMAX = PROGRAMS["softmax"]


def text_of(rows):
    return "\n".join("".join(row["runs"][1::2]) for row in rows)


def test_placement_and_transfers_are_stages():
    stages = {stage.name: str(stage.graph) for stage in SOFTMAX.compiled().stages(*SOFTMAX.arguments(2))}
    assert 'device="cuda"' in stages["place regions"] and "device::upload" not in stages["schedule threads"]
    assert "{device=cuda} = device::upload(%x)" in stages["insert transfers"]
    assert "= device::download_result(" in stages["insert transfers"]


def test_the_explorer_shows_the_source_and_the_ptx():
    for module in ("ipywidgets", "numba_cuda"):
        pytest.importorskip(module)
    from nbcompiler.explore.generated import machine_code, numba_lines

    explorer = SOFTMAX.compiled().explore(*SOFTMAX.arguments(2))
    graph = explorer.compilation.stages[-1].graph
    assert explorer.compilation.failure is None and "cuda.shared.array" in text_of(numba_lines(graph))
    assert ".entry kernel(" in text_of(machine_code(graph)["assembly"])
    assert explorer.check().culprit is None


@pytest.mark.parametrize("name", sampled(SCHEDULED, 1))
def test_the_explorer_shows_each_schedule(name):
    pytest.importorskip("ipywidgets")
    shown = SCHEDULED[name].compiled().explore(*SCHEDULED[name].arguments(3))._shown
    notes = {text for row in shown["loops"]["rows"] for _, text in row["notes"]}
    assert "across teams" in notes and ("across block" in notes) == name.startswith(("steps", "wide"))
    assert "'GPU'" in str(shown["plan"])


def test_a_cell_says_what_stays_on_the_cpu(auditor, capsys):
    shell = pytest.importorskip("IPython").InteractiveShell()
    nbcompiler.load_ipython_extension(shell)
    shell.run_cell_magic(
        "script", "--device cuda", "def f(x):\n    for i in range(1, len(x)):\n        x[i] += x[i - 1]"
    )
    assert ("there is no GPU" in capsys.readouterr().err) == bool(what_is_missing())
    shell.user_ns["f"](x := np.ones(3))
    shell.run_cell("pass")  # a notice follows a cell
    nbcompiler.unload_ipython_extension(shell)
    assert x.tolist() == [1, 2, 3] and "the loop on line 3 of f runs on the CPU" in capsys.readouterr().err


def test_a_pickled_function_keeps_its_device():
    function = pickle.loads(pytest.importorskip("cloudpickle").dumps(SOFTMAX.compiled()))
    assert isinstance(function, nbcompiler.ScriptFunction) and script_of(function).context.device == "cuda"


def test_tasks_see_what_kernels_wrote(auditor):
    text = """
        from nbcompiler import fork, wait
        def half(part):
            part *= 2
            return part + 1
        def f(x):
            x += 1
            first, second = fork(half, x[:2]), fork(half, x[2:])
            return wait(first) + wait(second) + x[:2]
    """
    assert nbcompiler.define(text, device="cuda").f(np.arange(4.0)).tolist() == [12, 18]


@pytest.fixture
def ticking(auditor, monkeypatch):
    """Each piece of the device's work takes a second."""
    auditor.mark = itertools.count().__next__
    monkeypatch.setattr("nbcompiler.explore.profile.ENOUGH_SECONDS", 0.01)
    for module in ("explore.profile", "magics.script"):
        monkeypatch.setattr(f"nbcompiler.{module}.what_is_missing", lambda: None)


STEPS = "for _ in range(3):\n    y = np.roll(x, 1)\n    x = np.exp(-y)\n"


def test_profile_times_kernels_and_copies(ticking):
    function = Program(f"def f(x):\n{textwrap.indent(STEPS, '    ')}    return x", None).compiled()
    for profile in (function.profile(np.ones(20)), function.explore(np.ones(20)).profile()):
        assert profile.seconds == 3 + 2 and [(each.runs, each.seconds) for each in profile.kernels] == [(3, 3)]
        assert sum(line.seconds for line in profile.lines) == pytest.approx(5)
        assert "3 launches on the GPU" in repr(profile)
        assert [line.number for line in profile.lines] == [2, 3, 4, 5, 6] and profile.groups[0].numbers[-2:] == [4, 5]


def test_a_cell_is_profiled_as_it_runs(ticking, monkeypatch):
    shell, shown = pytest.importorskip("IPython").InteractiveShell(user_ns={"np": np, "x": np.ones(20)}), []
    monkeypatch.setattr("nbcompiler.magics.profiling.display", shown.append)
    nbcompiler.load_ipython_extension(shell)
    shell.run_cell_magic("script", "--profile --device cuda", STEPS)
    nbcompiler.unload_ipython_extension(shell)
    assert [each.runs for each in shown[0].kernels] == [3, 3] and shown[0].lines[0].number == 2
