"""What a notebook shows in place of the widget when there is no kernel: plain tables, with no script."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import Any

from nbcompiler_widgets.markup import COLOURS, code_cell, figure, table
from nbcompiler_widgets.profile_table import profile_html
from nbcompiler_widgets.quantities import size

SIGNS = {"added": "+", "removed": "-", "changed": "~", "moved": "↕", "retyped": "τ"}
MOST_LINES, A_SCREEN = 200, 45
HIDES_A_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(.jupyter-widgets):not(:has(.nbx)):has(+ .jp-OutputArea-child .nbx-summary)"
    " { display: none !important; }</style>"
)
"""A reopened notebook has no model for the widget, and JupyterLab shows an error in its place."""


def signature(document: dict[str, Any]) -> str:
    if document["parameters"] is None:
        return str(document["title"])
    return f"{document['title']}({', '.join(': '.join(filter(None, pair)) for pair in document['parameters'])})"


def summary_text(document: dict[str, Any]) -> str:
    rows = [f"  {stage['name']:<32}{_counts(stage)}".rstrip() for stage in _active(document)]
    return "\n".join([signature(document), *([document["notice"]["text"]] if document["notice"] else []), *rows])


def summary_html(document: dict[str, Any], stage: int, view: str = "graph", profile: Any = None) -> str:
    """It has the graph or the loops of the stage on show, or of the last while the explorer is still at its start."""
    notice = f"<p>{escape(document['notice']['text'])}</p>" if document["notice"] else ""
    passes = [f"{each['name']:<32}{_counts(each):<20}{each['summary']}" for each in _active(document)]
    chosen, loops = document["stages"][stage or -1], document["loops"]
    graph = [_text(document["lines"][index]) for index in chosen["lines"]]
    code = [_loop_line(loops["rows"][index]) for _, rows in loops["stages"][stage or -1] for index in rows]
    after = f"after <i>{escape(chosen['name'])}</i>"
    is_told = bool(profile) or view in ("plan", "loops")
    sections = [
        _section("The time of each line", profile_html(profile) if profile else "", is_open=True),
        _section("The plan", _plan(document, profile), is_open=view == "plan"),
        _section("Where each line runs, and why", table(map(_source_row, document["source"])), is_open=not is_told),
        _section(f"The loops {after}", _listing(code if view == "loops" else []), is_open=True),
        _section("The passes that changed the graph", _listing(passes)),
        _section(
            f"The graph {after}",
            _listing([] if view in ("plan", "loops") else graph),
            stage > 0 and len(graph) <= A_SCREEN,
        ),
    ]
    return (
        f'<div class="nbx-summary">{HIDES_A_DEAD_WIDGET}<p><b><code>{escape(signature(document))}</code></b> '
        f"in {len(document['stages'])} stages. Run the cell to step through them.</p>{notice}"
        f"{''.join(sections)}</div>"
    )


def _section(title: str, body: str, is_open: bool = False) -> str:
    return body and f"<details{' open' if is_open else ''}><summary>{title}</summary>{body}</details>"


def _listing(lines: list[str]) -> str:
    shown = [*lines[:MOST_LINES], *(["…"] if lines[MOST_LINES:] else [])]
    return '<pre style="white-space: pre-wrap">{}</pre>'.format(escape("\n".join(shown))) if lines else ""


def _loop_line(row: dict[str, Any]) -> str:
    return _text(row) + (f"  # {', '.join(text for _, text in row['notes'])}" if row["notes"] else "")


def _plan(document: dict[str, Any], profile: Any) -> str:
    if not (plan := document["plan"]):
        return ""

    def rows(items: list[dict[str, Any]], indent: str) -> Iterator[list[str]]:
        for item in items:
            spent = sum(profile["seconds_by_node"].get(key, 0) for key in item["keys"]) if profile else None
            share = "" if spent is None else f"{spent / profile['seconds']:.0%}"
            code = "" if item["row"] is None else _text(document["source"][item["row"]]).strip()
            facts = [item["arrays"], *(text for _, text in item["facts"]), item["why"]]
            yield [
                *map(figure, (share, item["name"], item["lines"])),
                code_cell(indent + code, filter(None, [", ".join(filter(None, facts))])),
            ]
            yield from rows(item.get("items", []), indent + "    ")

    temporaries = [
        [
            figure(each["name"]),
            figure(size(each["bytes"]) if each["bytes"] is not None else each["type"]),
            code_cell(each["text"], [each["why"]]),
        ]
        for each in plan["temporaries"]
    ]
    return table(rows(plan["items"], "")) + (f"<p>Temporary arrays:</p>{table(temporaries)}" if temporaries else "")


def _active(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [stage for number, stage in enumerate(document["stages"]) if stage["counts"] or not number]


def _counts(stage: dict[str, Any]) -> str:
    return " ".join(f"{sign}{stage['counts'][mark]}" for mark, sign in SIGNS.items() if mark in stage["counts"])


def _text(line: dict[str, Any]) -> str:
    return "".join(line["runs"][1::2])


def _source_row(row: dict[str, Any]) -> list[str]:
    shade = f"background-color: {COLOURS[row['placement']]}22" if row["placement"] else ""
    return [figure(str(row["number"])), figure(row["placement"] or ""), code_cell(_text(row), row["remarks"], shade)]
