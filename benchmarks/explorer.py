"""How long the explorer takes to open and to step, on graphs of about 200 and 2,000 nodes.

    python benchmarks/explorer.py

Each step is timed twice in Chromium: by the clock, from the key press until the page is laid out again; and as the
processor time of the page's thread, painting included, which other work on the machine does not disturb.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import nbcompiler

MOST_RATIO, ROUNDS = 10, 3

STEP_THROUGH = """async () => {
  const root = document.querySelector(".nbx");
  const press = (key) => root.dispatchEvent(new KeyboardEvent("keydown", { key }));
  const stage = () => root.querySelector(".is-current").dataset.stage;
  const times = [];
  for (press("Home"); ; ) {
    await new Promise((done) => setTimeout(done, 30));
    const [before, start] = [stage(), performance.now()];
    press("ArrowRight");
    root.getBoundingClientRect();
    if (stage() === before) return times;
    times.push(performance.now() - start);
  }
}"""


def program(statements: int) -> str:
    lines = [
        f"    x = np.tanh(x * {k + 2}) + y" if k % 4 else f"    y = y - x.sum(axis=1, keepdims=True) / {k + 2}"
        for k in range(statements)
    ]
    return "\n".join(["import numpy as np", "def f(x, y):", *lines, "    return x + y"])


def measure(browser: Browser, statements: int, folder: Path) -> dict[str, float]:
    """Prints a row for each view, and gives each view's mean processor time for a step."""
    function, start = nbcompiler.define(program(statements)).f, time.perf_counter()
    explorer = function.explore(np.ones((64, 128)), np.ones((64, 128)))
    seconds = time.perf_counter() - start
    nodes = [sum(not part.is_constant for part in parts.values()) for parts in explorer.compilation.parts]
    path = explorer.save(folder / f"{statements}.html")
    print(f"up to {max(nodes)} nodes: opens in {seconds:.1f} s, and its page is {path.stat().st_size // 1000} kB")
    page, means = browser.new_page(viewport={"width": 1400, "height": 800}), {}
    page.goto(path.as_uri())
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_milliseconds() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(1000 * metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    for view in "Graph", "IR":
        page.get_by_role("tab", name=view, exact=True).click()
        before = busy_milliseconds()
        steps = [step for _ in range(ROUNDS) for step in page.evaluate(STEP_THROUGH)]
        means[view] = (busy_milliseconds() - before) / (len(steps) + ROUNDS)  # going back to the start is a step too
        print(f"  {view:<6}{means[view]:5.1f} ms of processor a step, {statistics.median(steps):5.1f} ms by the clock")
    page.close()
    return means


def main() -> int:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        small, large = (measure(browser, statements, Path(folder)) for statements in (8, 88))
    ratios = {view: large[view] / small[view] for view in small}
    print(", ".join(f"{view}: a large step costs {ratio:.1f} small ones" for view, ratio in ratios.items()))
    return max(ratios.values()) > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
