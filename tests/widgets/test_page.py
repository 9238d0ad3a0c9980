"""The saved page, opened from disk. It runs the same views as the widget, with no kernel."""

import contextlib
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import nbcompiler
from nbcompiler.explore import explore_graphs
from nbcompiler.explore.document import document
from tests.oracle import compiled
from tests.widgets.browser import watched_page

PROGRAM = """
def f(x, w, steps):
    for i in range(steps):
        if x[0, 0] > 100:
            break
        x = np.exp(x * w - x.max(axis=1, keepdims=True)) + np.sqrt(w)
    return x / x.sum()
"""
HOSTILE = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--"

OVERLAPS = """() => {
  const cards = [...document.querySelectorAll(".nbx-card:not(.is-open)")];
  const boxes = cards.map((card) => card.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const covered = cards.filter((_, at) => boxes.slice(0, at).some((box) => meet(box, boxes[at])));
  const lines = [...document.querySelectorAll(".nbx-card-line")];
  return [...covered, ...lines.filter((line) => line.scrollWidth > line.clientWidth)].map((x) => x.textContent);
}"""


@pytest.fixture(scope="module")
def explorer():
    return compiled(PROGRAM).explore(np.ones((64, 128), np.float32), np.ones(128, np.float32), 3)


@contextlib.contextmanager
def opened(browser, explorer, folder):
    with watched_page(browser, reduced_motion="reduce") as page:
        page.goto(explorer.save(folder / "f.html").as_uri())
        expect(page.locator(".nbx-card").first).to_be_visible()
        yield page


@pytest.fixture
def page(browser, explorer, tmp_path):
    with opened(browser, explorer, tmp_path) as page:
        yield page


def go_to(page, name, **options):
    page.locator(".nbx-pass-name", has_text=name).first.click(**options)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_stepping_skips_idle_passes_and_draws_what_python_counted(page, explorer):
    for stage in (stage for stage in document(explorer.compilation)["stages"] if stage["counts"]):
        press(page, "ArrowRight", "f")
        expect(page.locator(".nbx-stage-name b")).to_have_text(stage["name"])
        titles = page.locator(".nbx-stage-name .nbx-count").evaluate_all("all => all.map((count) => count.title)")
        assert sorted(titles) == sorted(f"{count} {mark}" for mark, count in stage["counts"].items())
        assert page.evaluate(OVERLAPS) == [], stage["name"]
    expect(page.get_by_role("button", name="Check", exact=True)).to_have_count(0)


def test_the_selected_node_stays_put(page):
    go_to(page, "inline calls")
    press(page, "/", *"np::exp", "Escape")
    card = page.locator(".nbx-card.is-selected")

    def centre():
        box = card.bounding_box()
        return box["x"] + box["width"] / 2, box["y"]

    start = centre()
    while page.locator(".nbx-stage-name b").inner_text() != "decompose":
        press(page, "ArrowRight")
        assert centre() == pytest.approx(start, abs=2)
    expect(card).to_have_class(re.compile("is-removed"))
    expect(page.locator(".nbx-details")).to_contain_text(re.compile("History.*retyped to f32.n=64, m=128.*Became"))


def test_shapes_show_what_became_known_and_their_facts(page):
    go_to(page, "infer types")
    chip = page.locator(".nbx-card", has_text="py::mul").locator(".nbx-chip")
    expect(chip).to_have_text("Any → f32[n=64, m=128]")
    chip.hover()
    expect(page.locator(".nbx-tooltip")).to_contain_text(re.compile(r"strides\(512, 4\) bytes.*cpu.*32,768"))
    expect(page.locator(".nbx-card", has_text="py::mul")).to_contain_text("%w⇉")


def test_any_two_stages_compare_as_text(page, explorer):
    go_to(page, "emit", modifiers=["Shift"])
    go_to(page, "specialise")
    expect(page.locator(".nbx-stage-summary")).to_have_text("Compared with emit")
    expect(page.locator(".nbx-card.is-removed", has_text="prim::Store").first).to_be_visible()
    page.set_viewport_size({"width": 1400, "height": 2400})
    press(page, "s")
    for column, name in ("first", "emit"), ("last", "specialise"):
        graph = explorer.compilation.stages[explorer.stage_names.index(name)].graph
        lines = page.locator(f".nbx-text .nbx-line:{column}-child > span:nth-child(2)")
        expect(lines).to_have_count(len(str(graph).splitlines()))
        assert lines.all_text_contents() == str(graph).splitlines()


def test_the_keyboard_alone_selects_folds_and_plays(page):
    press(page, "ArrowRight", "]", "]")
    expect(page.locator(".nbx-source-line.is-selected")).to_contain_text("for i in")
    expect(page.locator(".nbx-card.is-loop")).to_have_class(re.compile("is-related"))
    press(page, "/", *"Loop", "Escape", "Enter")
    expect(page.locator(".nbx-card.is-loop .nbx-fold")).to_have_attribute("aria-expanded", "false")
    press(page, "ArrowDown")
    expect(page.locator(".nbx-source-line.is-selected")).to_contain_text("return")
    press(page, "End", "Home", "Space")
    expect(page.locator(".nbx-stage-name b")).to_have_text("remove exits")


def test_a_function_for_the_gpu_shows_what_runs_there_and_how_threads_share_it(browser, tmp_path):
    f = nbcompiler.define("def f(x):\n    return x * 2", device="cuda").f
    with opened(browser, f.explore(np.ones((4, 8))).at("schedule threads"), tmp_path) as page:
        expect(page.locator(".nbx-card.is-loop")).to_contain_text(["across teams", "across tiles"])
        expect(page.locator(".nbx-details li code:first-child")).to_have_text(
            ["teams", "tiles", "lanes", "columns", "block"]
        )
        go_to(page, "form device kernels")
        press(page, "f")
        expect(page.locator(".nbx-badge")).to_have_text(["GPU", "GPU"])
        expect(page.locator(".nbx-card", has_text="device::upload")).to_contain_text("f64[n=4, m=8] on cuda")
        expect(page.locator(".nbx-details h4")).to_contain_text(["Before", "After"])
        assert page.evaluate(OVERLAPS) == []


def test_markup_in_source_and_in_graphs_stays_text(browser, tmp_path):
    def meddle(graph):
        graph.find("py::call")[0].remark(HOSTILE)

    meddle.__name__ = meddle.__doc__ = HOSTILE
    f = compiled(f'def f(x):\n    print("{HOSTILE}")  # {HOSTILE}\n    return x + 1')
    text = f'graph(%x : Tensor):\n  %s : str = mine::op[name="{HOSTILE}"](%x)\n  return (%s)'
    for explorer in f.explore(np.ones(3)).add_pass(meddle, after="lower tuples"), explore_graphs(text):
        assert not re.search("<(script|img|!--)", explorer._summary["text/html"])
        with opened(browser, explorer, tmp_path) as page:
            for key in "ArrowDown", "ArrowDown", "ArrowDown", "End", "3", "Home", "2":
                press(page, key)
                assert page.locator(".nbx script, .nbx img").count() == 0
            expect(page.locator(".nbx-text")).to_contain_text(HOSTILE)
            assert page.evaluate("window.ran") is None


def test_an_explorer_that_opens_at_a_late_stage_shows_that_pass_in_its_list(browser, tmp_path):
    late = compiled("def f(x):\n    return x + 1").explore(np.ones(9)).at("erase shapes")
    with watched_page(browser, height=600) as page:
        page.goto(late.save(tmp_path / "f.html").as_uri())
        expect(page.locator(".nbx-pass.is-current")).to_be_in_viewport()


def test_selecting_a_node_of_a_gradient_shows_its_adjoint(browser, tmp_path):
    f = compiled("def f(x):\n    for _ in range(3):\n        x = np.sin(x)\n    return x.sum()")
    explorer = nbcompiler.grad(f).explore(np.ones(4)).at("infer types")
    explorer.view, explorer.selection = "graph", str(explorer.graph.find("np::sin")[0].id)
    with opened(browser, explorer, tmp_path) as page:
        details = page.locator(".nbx-details")
        expect(details.locator("h4", has_text="Kept for the adjoint")).to_be_visible()
        expect(details).to_contain_text("stored on the tape")
        details.locator("h4:text-is('Adjoint') + button").click()
        expect(page.locator(".nbx-statement")).to_contain_text("array::map")
