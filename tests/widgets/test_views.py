"""The Plan, Time and Loops views and late graphs, on a saved page."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.oracle import compiled
from tests.widgets.browser import watched_page
from tests.widgets.test_page import HOSTILE, go_to, opened, press

PROGRAM = f"""
def blur(u):
    return 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])

def f(u, steps):
    energy = np.zeros(steps)
    for step in range(steps):
        mean = blur(u)
        u[1:-1, 1:-1] = np.tanh(mean * 0.9) ** 1.5  # {HOSTILE}
        energy[step] = u[1, 1]
        if energy[step] > 9:
            break
    return energy
"""
HOT_LINE = 9

CONTRAST = """(text) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  const linear = (part) => (part <= 10 ? part / 3294.6 : ((part / 255 + 0.055) / 1.055) ** 2.4);
  const paint = (colour) => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = paint(getComputedStyle(text.closest(".nbx-card")).backgroundColor);
  for (let box = text; box; box = box.parentElement) pen.globalAlpha *= getComputedStyle(box).opacity;
  const ratio = paint(getComputedStyle(text).color) / behind;
  return Math.max(ratio, 1 / ratio);
}"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    explorer = compiled(PROGRAM).explore(np.ones((200, 200)), 5)
    explorer.profile()
    return explorer.save(tmp_path_factory.mktemp("views") / "f.html")


@pytest.fixture(scope="module")
def tab(browser):
    with watched_page(browser, height=800, reduced_motion="reduce") as page:
        yield page


@pytest.fixture
def page(tab, saved):
    tab.set_viewport_size({"width": 1400, "height": 800})
    tab.goto(saved.as_uri())
    expect(tab.locator(".nbx-card").first).to_be_visible()
    return tab


def show(page, name):
    page.get_by_role("tab", name=name).click()


def find(page, text):
    press(page, "/")
    page.keyboard.type(text)
    press(page, "Escape")


def test_the_plan_has_cards_with_their_shares_and_fits_one_screen(page):
    show(page, "Plan")
    card = page.locator(".nbx-repeat .nbx-step").first
    expect(card).to_contain_text(
        re.compile(r"kernel.*lines 3, 9.*\d%.*thread.*limit.*reads u; writes #1; never stores mean")
    )
    expect(page.locator(".nbx-temporary")).to_contain_text([re.compile("#1.*314 kB.*line 9.*also writes")])
    card.click()
    expect(page.locator(".nbx-details")).to_contain_text(re.compile("the loop on line 7: runs on one thread"))
    expect(page.locator(".nbx-details")).to_contain_text(re.compile("the loop on line 9: a kernel"))
    for width in 800, 1400:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".nbx-plan").evaluate(
            "e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth"
        )
    assert page.locator(".nbx script, .nbx img").count() == 0


def test_the_time_view_blames_a_line_and_says_why(page):
    show(page, "Time")
    expect(page.locator(".nbx-advice").first).to_contain_text(re.compile(f"Lines? .*{HOT_LINE}.*bound by arithmetic"))
    row = page.locator(f".nbx-time-row[data-line='{HOT_LINE}']")
    expect(row).to_contain_text(re.compile(r"\d%.*A.*" + re.escape(HOSTILE)))
    expect(page.locator(".nbx-group")).to_contain_text("lines 3, 9 run as one loop")
    row.click()
    show(page, "Graph")
    expect(page.locator(".nbx-source-line.is-selected")).to_have_attribute("data-line", str(HOT_LINE))
    assert page.evaluate("window.ran") is None


def test_the_views_of_the_last_stage_open_on_what_is_slow(page):
    page.set_viewport_size({"width": 800, "height": 800})
    press(page, "End")
    for name, hot in ("Loops", ".nbx-nest"), ("Numba", ".nbx-code .nbx-line"):
        show(page, name)
        expect(page.locator(hot, has_text="tanh").first).to_be_in_viewport()
        expect(page.locator(".nbx-inspector")).to_contain_text(re.compile(f"What is slow.*{HOT_LINE}.*arithmetic"))
        expect(page.locator(f".nbx-source-line[data-line='{HOT_LINE}']")).to_be_in_viewport()
    expect(page.locator(".nbx-origin", has_text=f"L{HOT_LINE}").first).to_be_visible()


def test_code_that_is_compiled_only_in_a_run_is_shown_as_the_profile_found_it(browser, tmp_path):
    source = """
def f(load, n):
    total, x = 0.0, load(b'0.5')
    for i in range(n):
        for j in range(50):
            total = np.sin(total + x)
    return total
"""
    explorer = compiled(source).explore(json.loads, 200)
    explorer.profile(allow_effects=True)
    with opened(browser, explorer, tmp_path) as page:
        expect(page.locator(".nbx-source-line[data-line='6']")).to_have_class(re.compile("is-native"))
        show(page, "Plan")
        expect(page.locator(".nbx-step", has_text="compiled later")).to_contain_text(re.compile(r"6total = .*\d%"))
        show(page, "Loops")
        expect(page.locator(".nbx-loops")).to_contain_text("it is compiled then")


def test_each_lambda_is_a_pass_with_a_time_of_its_own_and_check_names_one_that_fails(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("nbcompiler.explore.profile.ENOUGH_SECONDS", 0.01)
    explorer = compiled("def f(x):\n    return -x").explore(np.ones(9))
    explorer.profile()
    explorer.add_pass(lambda graph: None, after="decompose").profile()
    with opened(browser, explorer, tmp_path) as page:
        expect(page.locator(".nbx-profile")).to_contain_text(re.compile("all passes.*s.*with <lambda>.*s"))
    explorer.add_pass(lambda graph: graph.find("prim::Region")[0].destroy(), after="lower to loops").check()
    with opened(browser, explorer, tmp_path) as page:
        expect(page.locator(".nbx-pass-name", has_text="<lambda>")).to_have_count(1)
        expect(page.locator(".nbx-report.is-bad")).to_contain_text(["“<lambda> 2” failed: LintError"] * 2)
        expect(page.locator(".nbx-report.is-good")).to_have_count(0)


def test_a_mistake_in_shapes_opens_on_its_node(browser, tmp_path):
    with opened(browser, compiled("def f(a):\n    return a.reshape(5, 5)").explore(np.ones(12)), tmp_path) as page:
        expect(page.locator(".nbx-card.is-misfit.is-selected")).to_be_in_viewport()
        expect(page.locator(".nbx-misfit")).to_contain_text(re.compile(r"n=12.*\(5,5\)"))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_ghost_can_be_read(page, theme):
    page.emulate_media(color_scheme=theme)
    go_to(page, "decompose")
    press(page, "f")
    assert page.locator(".nbx-card.is-removed .nbx-op").first.evaluate(CONTRAST) > 4.5


def test_loops_are_compared_from_pass_to_pass(page):
    show(page, "Loops")
    nest = page.locator(".nbx-nest.is-kernel").first
    expect(nest).to_contain_text(re.compile(r"for i in range\(n - 2\):.*for j in range\(m - 2\):.*vectors.*mean = "))
    expect(nest.locator(".nbx-picture")).to_contain_text("row by row")
    go_to(page, "form kernels")
    expect(page.locator(".nbx-loops .is-changed").first).to_contain_text(re.compile("for i in.*threads"))
    go_to(page, "infer types")
    page.locator(".nbx-loops").get_by_role("button", name="lower to loops").click()
    expect(page.locator(".nbx-nest").first).to_be_visible()


def test_a_late_graph_hides_checks_folds_kernels_and_fits(page):
    press(page, "End", "f")
    kernel, checks = page.locator(".nbx-card.is-kernel").first, page.locator(".nbx-card", has_text="prim::Poll")
    expect(kernel).to_contain_text("lines 3, 9")
    expect(kernel.locator(".nbx-fold")).to_have_attribute("aria-expanded", "false")
    expect(page.locator(".nbx-card.is-loop .nbx-card-number").first).to_have_attribute("data-line", "7")
    expect(checks).to_have_count(0)
    press(page, "c", "a", "a", "f")
    expect(checks.first).to_be_attached()
    canvas, region = (page.locator(name).bounding_box() for name in (".nbx-graph", ".nbx-card.is-native"))
    assert canvas["y"] <= region["y"] and region["y"] + region["height"] <= canvas["y"] + canvas["height"]
    trail = page.locator(".nbx-trail").bounding_box()
    assert trail["y"] + trail["height"] <= canvas["y"]
    page.get_by_role("button", name="fold all").click()
    expect(page.locator(".nbx-card.is-open")).to_have_count(1)


def stays_in_view(page, key, last):
    while page.locator(".nbx-stage-name b").inner_text() != last:
        press(page, key)
        boxes = "all => all.map((each) => each.getBoundingClientRect().toJSON())"
        (canvas,), cards = (
            page.locator(s).evaluate_all(boxes) for s in (".nbx-graph", ".nbx-card:is(.is-selected, .is-related)")
        )
        stage = page.locator(".nbx-stage-name b").inner_text()
        assert any(card["bottom"] > canvas["top"] and card["top"] < canvas["bottom"] for card in cards), stage


def test_a_selected_node_is_in_view_all_the_way_back(page):
    go_to(page, "infer types")
    find(page, "py::mul")
    expect(page.locator(".nbx-card.is-found")).to_have_count(0)
    press(page, "End")
    stays_in_view(page, "ArrowLeft", "infer types")


@pytest.mark.parametrize("node", ["BreakStmt", "ReturnStmt", "py::call"])
def test_a_jump_or_a_call_leads_to_what_it_became(page, node):
    find(page, node)
    if node == "py::call":
        press(page, "/", *node, "Enter", "Enter", "Escape")
        expect(page.locator(".nbx-source-line.is-selected")).to_contain_text("blur(u)")
    stays_in_view(page, "ArrowRight", "infer types")
    expect(page.locator(".nbx-details h4", has_text="Became")).to_be_visible()


def test_the_graph_stays_centred_while_a_line_is_selected(page):
    page.locator(f".nbx-source-line[data-line='{HOT_LINE}']").click()
    across = "e => new DOMMatrix(e.style.transform).e"
    start = page.locator(".nbx-world").evaluate(across)
    for _ in range(8):
        press(page, "ArrowRight")
        assert page.locator(".nbx-world").evaluate(across) == start


def test_side_by_side_has_room_in_a_narrow_page(page):
    page.set_viewport_size({"width": 800, "height": 800})
    press(page, "End", "s")
    assert page.locator(".nbx-text .nbx-line").first.bounding_box()["width"] > 380
