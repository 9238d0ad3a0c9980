"""The explorer in a real JupyterLab. One notebook serves every test, since opening it is most of the cost."""

import re

import ipywidgets
import nbformat
import pytest
from playwright.sync_api import expect

from scripts.notebooks import SPENT_PROGRESS_LINE
from tests.processes import PATIENCE
from tests.widgets.browser import command, jupyterlab, run_cell, watched_page

pytestmark = pytest.mark.skipif(ipywidgets.__version__.startswith("7."), reason="JupyterLab 4 needs ipywidgets 8")

CELLS = {
    "load": "%load_ext nbcompiler\nimport ipywidgets, numpy as np\nx = np.arange(12.0).reshape(3, 4)",
    "script": """%%script --explore
def decay(x, steps):
    for _ in range(steps):
        x = x * 0.5 + 1
    return x - 3

y = decay(x, 3)""",
    "wrong pass": '''def swap_operands(graph):
    """Wrong on purpose."""
    for node in graph.find("py::sub"):
        node.set_inputs(node.inputs[::-1])

decay.explore(x, 3).add_pass(swap_operands, after="infer types")''',
    "linked": """explorer, slider = decay.explore(x, 3), ipywidgets.IntSlider(max=30)
ipywidgets.link((explorer, "stage"), (slider, "value"))
label = ipywidgets.Label()
explorer.observe(lambda change: setattr(label, "value", f"line {change.new}"), "line")
ipywidgets.VBox([slider, label, explorer])""",
    "move slider": "slider.value = explorer.stage_names.index('infer types')",
    "opens on code": "on_code = decay.explore(x, 3)\non_code.view = 'llvm'\non_code",
    "effects": "def noisy(x):\n    print('hello')\n    return x + 1\n\n%explore noisy(x)",
    "raises": "def inverse(n):\n    return 1 / n\n\n%explore inverse(0)",
    "count": "len(ipywidgets.widgets.widget._instances)",
}


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def page(browser, lab):
    with watched_page(browser) as page:
        lab.open(page, "explorer.ipynb", CELLS.values())
        run(page, "load")
        run(page, "script")
        yield page


def run(page, name):
    return run_cell(page, list(CELLS).index(name))


def explorer_of(page, name):
    explorer = run(page, name).locator(".nbx")
    explorer.scroll_into_view_if_needed()
    expect(explorer.locator(".nbx-card").first).to_be_visible()
    return explorer


def widgets_alive(page):
    """The output is drawn a moment after the cell has finished."""
    output = run(page, "count").locator(".jp-OutputArea-output")
    expect(output).to_have_text(re.compile(r"^\s*\d+\s*$"))
    return int(output.inner_text())


def go_to(explorer, name):
    explorer.locator(".nbx-pass-name", has_text=name).first.click()
    expect(explorer.locator(".nbx-stage-name b")).to_have_text(name)


def test_keys_step_and_do_not_reach_the_notebook(page):
    explorer = explorer_of(page, "script")
    expect(explorer.locator(".nbx-title")).to_have_text("decay(x: f64[n=3, m=4], steps: int=3)")
    explorer.locator(".nbx-title").click()
    page.keyboard.press("ArrowRight")
    expect(explorer.locator(".nbx-stage-name b")).to_have_text("convert to ssa")
    active = page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex")
    for key in "a", "b", "d", "d", "x", "m", "ArrowDown", "Enter", "Escape", "ArrowLeft":
        page.keyboard.press(key)
    expect(explorer.locator(".nbx-stage-name b")).to_have_text("emit")
    expect(page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(len(CELLS))
    assert page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex") == active


def test_a_node_shows_its_line_and_a_loop_folds(page):
    explorer = explorer_of(page, "script")
    go_to(explorer, "infer types")
    product = explorer.locator(".nbx-card", has_text="py::mul")
    product.click()
    expect(explorer.locator(".nbx-source-line.is-selected")).to_have_attribute("data-line", "4")
    expect(explorer.locator(".nbx-source-line mark")).to_have_text("x * 0.5")
    explorer.locator(".nbx-card.is-loop .nbx-fold").click()
    expect(product).to_have_count(0)
    expect(explorer.locator(".nbx-card.is-loop")).to_contain_text("2 nodes")


def test_check_names_a_wrong_pass(page):
    explorer = explorer_of(page, "wrong pass")
    expect(explorer.locator(".nbx-stage-summary")).to_have_text("Wrong on purpose.")
    go_to(explorer, "emit")
    page.keyboard.press("Tab")
    expect(explorer.get_by_role("button", name="Check", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(explorer.locator(".nbx-report.is-bad")).to_contain_text("“swap operands” is the first pass that differs")
    expect(explorer.locator(".nbx-stage-name b")).to_have_text("swap operands")


def test_profile_and_a_pass_switched_off(page):
    explorer = explorer_of(page, "script")
    explorer.get_by_role("button", name="Profile").click()
    expect(explorer.locator(".nbx-profile")).to_contain_text(re.compile("plain Python.*all passes.*line [2-5]"))
    explorer.get_by_role("switch", name="fuse arrays").click()
    expect(explorer.locator(".nbx-pass.is-off.is-idle")).to_have_text("fuse arrays")
    explorer.get_by_role("button", name="Profile").click()
    expect(explorer.locator(".nbx-profile")).to_contain_text(re.compile("all passes.*no fuse arrays"))
    expect(page.locator(".nbx-summary").first).to_contain_text("The time of each line")


def test_generated_code_follows_the_selection(page):
    explorer = explorer_of(page, "script")
    go_to(explorer, "infer types")
    explorer.locator(".nbx-card", has_text="py::mul").click()
    explorer.get_by_role("button", name="Was it vectorised?").click()
    expect(explorer.locator(".nbx-details")).to_contain_text(re.compile("LLVM.*vectorised"))
    for tab, text in ("Numba", "0.5"), ("MLIR", "arith.mulf"):
        explorer.get_by_role("tab", name=tab).click()
        expect(explorer.locator(".nbx-code :is(.is-related, .is-selected)", has_text=text).first).to_be_visible()
    explorer.get_by_role("tab", name="Assembly").click()
    expect(explorer.locator(".nbx-code")).to_contain_text("# the kernel at line 3")


def test_code_is_made_for_a_view_that_python_chose_and_again_for_other_passes(page):
    explorer = run(page, "opens on code").locator(".nbx")
    explorer.scroll_into_view_if_needed()
    expect(explorer.locator(".nbx-code")).to_contain_text("; the region at line 3")
    explorer.get_by_role("switch", name="fuse arrays").click()
    expect(explorer.locator(".nbx-pass.is-off.is-idle")).to_have_text("fuse arrays")
    expect(explorer.locator(".nbx-code")).to_contain_text("; the region at line 3")


def test_unknown_effects_need_consent(page):
    explorer = explorer_of(page, "effects")
    explorer.get_by_role("button", name="Check", exact=True).click()
    expect(explorer.locator(".nbx-report.is-warning")).to_contain_text("Line 2 calls Python")
    explorer.get_by_role("button", name="Run anyway").click()
    expect(explorer.locator(".nbx-report.is-good")).to_contain_text("agree with Python")


def test_check_shows_pythons_own_error_as_bad_news(page):
    explorer = explorer_of(page, "raises")
    explorer.get_by_role("button", name="Check", exact=True).click()
    expect(explorer.locator(".nbx-report.is-bad")).to_contain_text("Python itself raises ZeroDivisionError on line 2")


def test_traits_link_both_ways(page):
    explorer = explorer_of(page, "linked")
    run(page, "move slider")
    expect(explorer.locator(".nbx-stage-name b")).to_have_text("infer types")
    explorer.locator(".nbx-card", has_text="py::mul").click()
    expect(page.locator(".widget-label", has_text="line 4")).to_be_visible()
    page.keyboard.press("Home")
    expect(page.locator(".widget-readout")).to_have_text("0")


def test_a_cell_that_runs_again_closes_its_explorer(page):
    explorer_of(page, "wrong pass")
    before = widgets_alive(page)
    for _ in range(3):
        explorer_of(page, "wrong pass")
    assert widgets_alive(page) == before


def test_the_summary_is_an_output_of_its_own_and_the_usual_key_saves_it(page, lab):
    explorer = explorer_of(page, "script")
    expect(page.locator(".nbx-summary").first).to_be_hidden()
    explorer.locator(".nbx-title").click()
    with page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
        page.keyboard.press("ControlOrMeta+s")
    outputs = nbformat.read(lab.folder / "explorer.ipynb", 4).cells[1].outputs
    widget, summary = (output for output in outputs if output.data != SPENT_PROGRESS_LINE)
    assert "application/vnd.jupyter.widget-view+json" in widget.data
    assert "x = x * 0.5 + 1" in summary.data["text/html"]


def test_after_a_restart_a_button_says_what_to_do_and_a_reopened_notebook_has_only_summaries(browser, lab):
    """JupyterLab logs an error for each widget that it has lost, so this has a page that is not watched."""
    with browser.new_page() as page:
        page.set_default_timeout(1000 * PATIENCE)
        lab.open(page, "restarted.ipynb", CELLS.values())
        run(page, "load")
        explorer = explorer_of(page, "script")
        command(page, "docmanager:save")
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        explorer.get_by_role("button", name="Check", exact=True).click()
        expect(explorer.locator(".nbx-report.is-bad")).to_contain_text("Run the cell again")
        expect(explorer.locator("[aria-busy=true]")).to_have_count(0)

        page.goto(f"{lab.url}lab/tree/restarted.ipynb?token={lab.token}")
        output = page.locator(".jp-Notebook .jp-Cell").nth(1).locator(".jp-OutputArea")
        expect(output.locator(".nbx-summary")).to_be_visible()
        expect(output.get_by_text("Error displaying widget")).to_be_attached()
        expect(output.get_by_text("Error displaying widget")).to_be_hidden()
        cut_off = "all => all.filter((cell) => cell.scrollWidth > cell.clientWidth + 1).length"
        assert output.locator(".nbx-summary td:visible").evaluate_all(cut_off) == 0
