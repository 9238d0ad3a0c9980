"""What a notebook shows in place of the widget when there is no kernel: plain tables, with no script."""

from __future__ import annotations

from html import escape
from typing import Any

SIGNS = {"added": "+", "removed": "-", "changed": "~", "moved": "↕", "retyped": "τ"}
SHADES = {"native": "#2a9d8f22", "library": "#4a7fe022", "python": "#f0952633"}
MOST_LINES, A_SCREEN = 200, 45
LEFT = ' style="text-align: left"'


def signature(document: dict[str, Any]) -> str:
    if document["parameters"] is None:
        return str(document["title"])
    return f"{document['title']}({', '.join(': '.join(filter(None, pair)) for pair in document['parameters'])})"


def summary_text(document: dict[str, Any]) -> str:
    rows = [f"  {stage['name']:<32}{_counts(stage)}".rstrip() for stage in _active(document)]
    return "\n".join([signature(document), *([document["notice"]["text"]] if document["notice"] else []), *rows])


def summary_html(document: dict[str, Any], stage: int) -> str:
    """It holds the graph of the stage on show, or the last graph while the explorer is still at its start."""
    notice = f"<p>{escape(document['notice']['text'])}</p>" if document["notice"] else ""
    lines = "".join(map(_source_row, document["source"]))
    passes = "".join(
        f"<tr>{_cells(each['phase'], each['name'], _counts(each), each['summary'])}</tr>" for each in _active(document)
    )
    chosen = document["stages"][stage or -1]
    graph = "\n".join(_text(document["lines"][index]) for index in chosen["lines"][:MOST_LINES])
    more = "\n…" if len(chosen["lines"]) > MOST_LINES else ""
    opening = "<details open>" if stage and len(chosen["lines"]) <= A_SCREEN else "<details>"
    return (
        f'<div class="nbx-summary"><p><b><code>{escape(signature(document))}</code></b> '
        f"in {len(document['stages'])} stages. Run the cell to step through them.</p>{notice}<table>{lines}</table>"
        f"<details><summary>The passes that changed the graph</summary><table>{passes}</table></details>"
        f"{opening}<summary>The graph after <i>{escape(chosen['name'])}</i></summary>"
        f"<pre>{escape(graph)}{more}</pre></details></div>"
    )


def _active(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [stage for number, stage in enumerate(document["stages"]) if stage["counts"] or not number]


def _counts(stage: dict[str, Any]) -> str:
    return " ".join(f"{sign}{stage['counts'][mark]}" for mark, sign in SIGNS.items() if mark in stage["counts"])


def _text(line: dict[str, Any]) -> str:
    return "".join(line["runs"][1::2])


def _cells(*texts: str) -> str:
    return "".join(f"<td{LEFT}>{escape(text)}</td>" for text in texts)


def _source_row(row: dict[str, Any]) -> str:
    code = f'<td{LEFT}><pre style="margin: 0; background: none; white-space: pre">{escape(_text(row))}</pre></td>'
    notes = _cells(row["placement"] or "", "; ".join(row["remarks"]))
    shade = SHADES.get(row["placement"], "transparent")
    return f'<tr style="background-color: {shade}"><td>{row["number"]}</td>{code}{notes}</tr>'
