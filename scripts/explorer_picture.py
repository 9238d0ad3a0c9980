"""Take the README's picture of the explorer, in a real JupyterLab. It shows a profile, so the machine should be idle.

python -m scripts.explorer_picture
"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.program_files import BENCHMARKS, ProgramFile
from tests.widgets.browser import chromium, jupyterlab, run_cell, watched_page

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "explorer.png"
CELLS = [
    "%load_ext nbcompiler",
    "%%script\n" + ProgramFile(BENCHMARKS / "more" / "cavity_flow.py").cell.partition("\n")[2].rstrip(),
    "explorer = cavity_flow.explore(401, 8, dt=1e-5)\nexplorer.view = 'plan'\nexplorer.profile()\nexplorer",
]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyterlab(Path(folder)) as lab,
        chromium() as browser,
        watched_page(browser, width=1290, device_scale_factor=1.5) as page,
    ):
        lab.open(page, "picture.ipynb", CELLS)
        *_, output = (run_cell(page, number) for number in range(len(CELLS)))
        expect(output.locator(".nbx-step").first).to_be_visible()
        output.locator(".nbx").screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
