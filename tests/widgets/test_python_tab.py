"""The explorer's Python tab, and the schema of the node that is selected in it."""

import numpy as np
from playwright.sync_api import expect

from tests.oracle import compiled
from tests.widgets.test_page import go_to, opened, press

PROGRAM = """
def f(x):
    for i in range(3):
        if x[i] < 0:
            break
        x *= 2
    return x
"""


def test_the_tab_follows_the_stage_and_a_line_selects_its_node(browser, tmp_path):
    with opened(browser, compiled(PROGRAM).explore(np.ones(3)), tmp_path) as page:
        page.get_by_role("tab", name="Python").click()
        code = page.locator(".nbx-code")
        expect(code).to_contain_text("break")
        expect(code).not_to_contain_text("exited")
        go_to(page, "remove exits")
        expect(code).to_contain_text("exited = True")
        go_to(page, "infer types")
        code.locator(".nbx-line", has_text="*= 2").click()
        expect(page.locator(".nbx-side")).to_contain_text("py::imul(Tensor(a!) target, int value) -> Tensor(a!)")
        press(page, "End")
        expect(code).to_contain_text("*= 2")
