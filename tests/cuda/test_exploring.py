"""What can be seen of a compilation for a GPU, on a machine that has none."""

import pickle

import numpy as np
import pytest

import nbcompiler
from nbcompiler.ops.values.scripted import script_of
from nbcompiler.runtime.cuda.discovery import what_is_missing
from tests.cuda.programs import PROGRAMS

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
