"""Run notebooks in a real kernel, and store them with their outputs as GitHub can show them.

python scripts/notebooks.py [notebooks/02-graphs.ipynb ...]
"""

import base64
import io
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"
SPENT_PROGRESS_LINE = {"text/plain": ""}
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def execute(notebook, **kernel_options):
    """Raises at the first cell that fails, unless that cell is tagged `raises-exception`."""
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    NotebookClient(notebook, timeout=300, extra_arguments=["--ip=127.0.0.1"], **options).execute(**kernel_options)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("data") != SPENT_PROGRESS_LINE]
    return notebook


def shrink(notebook):
    """A widget is of no use without its kernel, and an explorer leaves a summary in its place."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({"tags": cell.metadata.tags} if cell.metadata.get("tags") else {})
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/png" in data:
                    data["image/png"] = with_a_palette(data["image/png"])
                elif data.get("text/plain", "").startswith("graph("):
                    data.pop("text/html", None)  # it adds only colours, which GitHub strips
    return notebook


def with_a_palette(png):
    picture, smaller = Image.open(io.BytesIO(base64.b64decode(png))), io.BytesIO()
    picture.convert("RGB").quantize(64).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        nbformat.write(shrink(execute(nbformat.read(path, as_version=4))), path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")
