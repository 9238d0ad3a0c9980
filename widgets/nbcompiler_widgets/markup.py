"""Tables that keep their form under a notebook's own styles, which fix the widths of columns and cut text short."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

COLOURS = {"native": "#2a9d8f", "library": "#4a7fe0", "python": "#f09526"}
CELL = "padding: 1px 6px; vertical-align: top"


def table(rows: Iterable[Iterable[str]]) -> str:
    body = "".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    return body and f'<table style="table-layout: auto; margin-left: 0">{body}</table>'


def figure(text: str) -> str:
    return f'<td style="{CELL}; white-space: nowrap">{escape(text)}</td>'


def code_cell(text: str, remarks: Iterable[str] = (), style: str = "") -> str:
    notes = "".join(f"<div><i>↳ {escape(remark)}</i></div>" for remark in remarks)
    code = f'<pre style="margin: 0; background: none; white-space: pre-wrap">{escape(text)}</pre>'
    return f'<td style="{CELL}; text-align: left; white-space: normal; {style}">{code}{notes}</td>'
