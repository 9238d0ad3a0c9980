"""The course: each notebook runs, its exercise can be solved, and it is stored as GitHub can show it.

A notebook ends with its exercise, in four cells: a heading "Your turn" with the task; the code to change; a check,
which prints "Not yet" or "Correct"; and a solution, in a fenced block inside `<details>`.
"""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from scripts.notebooks import NOTEBOOKS, WIDGET, execute
from tests.processes import environment

MOST_BYTES = 150_000

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs_of(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


@each_notebook
def test_it_runs_and_only_the_solution_passes_its_check(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    task, _, check, answer = notebook.cells[-4:]
    assert task.source.startswith("## Your turn")
    (solution,) = re.findall(r"<details>.*```python\n(.*?)```.*</details>", answer.source, re.DOTALL)
    notebook.cells += [new_code_cell(solution), second_check := new_code_cell(check.source)]

    execute(notebook, cwd=tmp_path, env=environment(IPYTHONDIR=str(tmp_path), NBCOMPILER_EAGER="0"))

    assert printed(check).startswith("Not yet")
    assert printed(second_check).startswith("Correct")
    assert any(WIDGET in output.get("data", {}) for output in outputs_of(notebook.cells)), "it should use the explorer"
    for cell in notebook.cells:
        if "raises-exception" in cell.metadata.get("tags", []):
            assert cell.outputs[-1].output_type == "error", cell.source


@each_notebook
def test_it_is_stored_small_with_its_outputs_and_no_widget_state(path):
    notebook, advice = nbformat.read(path, as_version=4), f"run scripts/notebooks.py notebooks/{path.name}"
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), advice
    assert "widgets" not in notebook.metadata and WIDGET not in path.read_text(encoding="utf-8"), advice
    assert path.stat().st_size < MOST_BYTES


@each_notebook
def test_it_reads_well_with_no_kernel(path):
    notebook = nbformat.read(path, as_version=4)
    assert notebook.cells[0].source.startswith(f"# {int(path.name[:2])}. ")
    assert not re.search(r"<script|site-packages|/tmp/|/home/", str(outputs_of(notebook.cells)))
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (path.parent / link).exists()] == []
