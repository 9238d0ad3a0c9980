"""Closes a cell's widgets when the cell runs again. ipywidgets keeps each one, and saves it, until it is closed."""

from __future__ import annotations

from typing import Any, NamedTuple


class Run(NamedTuple):
    request: str
    widgets: list[Any]


_latest: dict[str, Run] = {}


def tie_to_running_cell(widget: Any) -> None:
    kernel = getattr(widget.comm, "kernel", None)
    request = kernel.get_parent() if kernel else {}
    # A front end that sends no cell id still sends the cell's text.
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    if cell:
        if cell in _latest and _latest[cell].request != request["header"]["msg_id"]:
            release(cell)
        _latest.setdefault(cell, Run(request["header"]["msg_id"], [])).widgets.append(widget)


def release(cell: str) -> None:
    for widget in _latest.pop(cell).widgets if cell in _latest else ():
        widget.close()
