import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def outputs_of(notebook):
    NotebookClient(notebook, timeout=300, extra_arguments=["--ip=127.0.0.1"]).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_readme_runs_in_a_kernel():
    cells = [nbformat.v4.new_code_cell(source) for source in examples("README.md")]
    (shown,) = outputs_of(nbformat.v4.new_notebook(cells=cells))
    assert shown.data["text/plain"].startswith("np.float64(1.9")


def test_the_tour_runs_and_its_exercise_is_still_to_be_done():
    outputs = outputs_of(nbformat.read(ROOT / "notebooks/01-tour.ipynb", as_version=4))
    assert outputs[-1].text.startswith("Still in Python")


def test_the_architecture_example_runs():
    (source,) = examples("docs/architecture.md")
    exec(source, namespace := {})
    assert namespace["stage"].graph.find("prim::FusionGroup")
