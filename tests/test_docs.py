import re
import runpy
from pathlib import Path

import ipywidgets
import nbformat
import numpy as np
import pytest

import nbcompiler
from scripts.notebooks import execute
from tests.processes import environment, output_of

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def outputs_of(notebook):
    execute(notebook, env=environment(NBCOMPILER_EAGER="0"))
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_readme_runs_in_a_kernel():
    cells = [nbformat.v4.new_code_cell(source) for source in examples("README.md")]
    (shown,) = outputs_of(nbformat.v4.new_notebook(cells=cells))
    assert shown.data["text/plain"].startswith("np.float64(1.9")


def test_the_architecture_example_runs():
    (source,) = examples("docs/architecture.md")
    exec(source, namespace := {})
    assert namespace["stage"].graph.find("prim::FusionGroup")


def test_the_gpu_example_runs(tmp_path, capsys):
    (path := tmp_path / "example.py").write_text("\n".join(examples("docs/gpu.md")))
    runpy.run_path(str(path))
    assert "a kernel on the GPU" in capsys.readouterr().out


def test_the_composite_example_runs(tmp_path):
    (path := tmp_path / "example.py").write_text("\n".join(examples("docs/composites.md")))
    runpy.run_path(str(path))  # its functions are strict, so all of them have been compiled


def test_the_gradient_example_runs(tmp_path):
    (path := tmp_path / "example.py").write_text("\n".join(examples("docs/gradients.md")))
    names = runpy.run_path(str(path))
    np.testing.assert_allclose(names["fit"].x, [0.5, 10], rtol=0.01)


def test_the_examples_of_graphs_run(capsys):
    exec("\n".join(examples("docs/graphs.md")), {})
    assert f"```py\n{capsys.readouterr().out.rstrip()}\n```" in (ROOT / "docs/graphs.md").read_text()


def test_the_explorers_examples_run():
    namespace = {"f": nbcompiler.define("def f(x):\n    return x * 2").f, "x": np.ones(3), "ipywidgets": ipywidgets}
    exec("\n".join(examples("docs/explorer.md")), namespace)
    assert namespace["explorer"].graph.find("py::add")
    assert namespace["slider"].value == namespace["explorer"].stage > 0


def test_the_contributors_examples_run():
    """In a process of their own, since they add to the op table."""
    output_of("\n".join(examples("CONTRIBUTING.md")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
