"""The course: each notebook runs, its exercise can be solved, and it is stored as GitHub can show it.

A notebook ends with its exercise, in four cells: a heading "Your turn" with the task; the code to change; a check,
which prints "Not yet" or "Correct"; and a solution, in a fenced block inside `<details>`.
"""

import json
import posixpath
import re
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from scripts.notebooks import NOTEBOOKS, WIDGET, execute
from tests.processes import ROOT, environment, jupyter_server

MOST_BYTES = 150_000

WRONG_ANSWERS = {
    "01": "%%script\ndef contrast(pattern):\n    return np.abs(pattern - pattern.mean())",
    "02": "def dead_variables(loop):\n    return {p.hint for p in loop.blocks[0].params[1:] if not p.uses}",
    "03": "def by_hand(readings):\n    return sum(reading for reading in readings if reading > 0)",
    "04": "def fit(features, measured):\n    return features.T * measured",
    "05": "%%script\ndef normalise_in_place(sound):\n    sound = sound / np.abs(sound).max()",
    "06": "%%script\ndef hotspots(places, sightings, width):\n    return (places[:, None] < width).sum()",
    "07": "def cancel(graph):\n    pass",
    "08": "%%script --device cuda\ndef level(x):\n    top = x.max()\n    x -= top\n    return top",
    "09": "%%script\ndef count_chaos(rates, tolerance):\n    return len(rates)",
    "10": "%%script\ndef settle(u, steps):\n    return u, 0.0",
    "11": "def misfit_with_floor(parameters):\n    return misfit(parameters[:2])",
}
OTHER_SOLUTIONS = {
    "02": "solution = dead_variables\ndef dead_variables(loop):\n    return sorted(solution(loop))",
}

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
    wrong, other = WRONG_ANSWERS[path.name[:2]], OTHER_SOLUTIONS.get(path.name[:2])
    checks = {attempt: new_code_cell(check.source) for attempt in (wrong, solution, other) if attempt}
    notebook.cells += [cell for attempt, again in checks.items() for cell in (new_code_cell(attempt), again)]

    execute(notebook, cwd=tmp_path, env=environment(IPYTHONDIR=str(tmp_path), NBCOMPILER_EAGER="0"))

    assert printed(check).startswith("Not yet")
    for attempt, again in checks.items():
        assert printed(again).startswith("Not yet" if attempt is wrong else "Correct"), attempt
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


def test_make_lab_opens_the_tour_and_serves_all_that_the_notebooks_link_to(tmp_path):
    (options,) = re.findall(r"jupyter lab (.*)", (ROOT / "Makefile").read_text())
    prose = "\n".join(c.source for p in NOTEBOOKS for c in nbformat.read(p, 4).cells if c.cell_type == "markdown")
    links = {posixpath.normpath(f"notebooks/{link}") for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose)}
    assert len(links) > len(NOTEBOOKS)
    with jupyter_server(tmp_path, ROOT, *options.split()) as (url, token):
        for link in links:
            with build_opener(ProxyHandler({})).open(f"{url}api/contents/{link}?content=0&token={token}") as answer:
                assert json.load(answer)["path"] == link
        # The server has answered, so it has written the page that a browser would open.
        assert "lab/tree/notebooks/01-tour.ipynb" in "".join(page.read_text() for page in tmp_path.rglob("*open.html"))
