"""A profile as text, and as a table with no script."""

from __future__ import annotations

import textwrap
from html import escape
from typing import Any

from nbcompiler_widgets.quantities import duration, line_numbers, size

Data = dict[str, Any]

COLOURS = {"native": "#2a9d8f", "library": "#4a7fe0", "python": "#f09526"}
LEAST_SHARE = 0.001
BAR, WIDTH = 10, 110
"""In characters."""


def headline(profile: Data) -> str:
    seconds, plain = profile["seconds"], profile["plain_seconds"]
    text = f"{profile['title']} takes {duration(seconds)}"
    if plain is not None:
        ratio = f"{plain / seconds:.1f} times as long" if plain >= seconds else f"{plain / seconds:.0%} of that"
        text += f", and plain Python {duration(plain)}: {ratio}"
    text += "."
    if profile["compile_seconds"] > 0.005:
        text += f" Compiling took {duration(profile['compile_seconds'])} more."
    if exits := sum(line["exits"] for line in profile["lines"]):
        text += f" Machine code left for Python {'once' if exits == 1 else f'{exits:,} times'}."
    return text


def kernel_facts(kernel: Data) -> list[str]:
    facts = ["1 thread" if kernel["threads"] == 1 else f"{kernel['threads']} threads"]
    if kernel["vectors"] is not None:
        facts.append(f"vectors of {kernel['vectors']}" if kernel["vectors"] else "no vectors")
    if kernel["of_memory_limit"] is not None:
        limit = max("memory", "arithmetic", key=lambda name: kernel[f"of_{name}_limit"])
        facts.append(f"{kernel[f'of_{limit}_limit']:.0%} of the {limit} limit")
    return facts


def group_text(group: Data) -> str:
    facts = [duration(group["seconds"]), *(kernel_facts(group["kernel"]) if group["kernel"] else ())]
    return f"{line_numbers(group['numbers'])} run as one loop: {', '.join(facts)}"


def _columns(profile: Data) -> dict[str, list[str]]:
    """By heading. One with nothing in it is left out."""
    lines, whole = profile["lines"], profile["seconds"] or 1

    def timed(seconds: float | None, total: float) -> str:
        return duration(seconds) if seconds and seconds >= LEAST_SHARE * total else ""

    columns = {
        "time": [timed(line["seconds"], whole) for line in lines],
        "share": [f"{line['seconds'] / whole:.0%}" if line["seconds"] >= whole / 200 else "" for line in lines],
        "Python": [timed(line["python_seconds"], profile["plain_seconds"]) for line in lines],
        "allocates": [size(line["allocated"]) if line["allocated"] else "" for line in lines],
        "exits": [f"{line['exits']:,}" if line["exits"] else "" for line in lines],
        "loop": [" ".join(line["groups"]) for line in lines],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _in_helpers(line: Data, whole: float) -> str:
    spent = line["seconds_with_helpers"] - line["seconds"]
    return f"  # {duration(spent)} in its helpers" if spent > whole / 100 else ""


def _advised(profile: Data) -> list[tuple[str, str]]:
    """Lines with the same advice share it."""
    alike: dict[str, list[Data]] = {}
    for line in sorted((line for line in profile["lines"] if line["reason"]), key=lambda line: -line["seconds"]):
        alike.setdefault(f"{line['reason']} {line['remedy']}", []).append(line)
    return [
        (
            f"{line_numbers([line['number'] for line in lines]).capitalize()}, "
            f"{sum(line['seconds'] for line in lines) / profile['seconds']:.0%}.",
            text,
        )
        for text, lines in alike.items()
    ]


def profile_text(profile: Data) -> str:
    lines, whole = profile["lines"], profile["seconds"] or 1
    columns = {"line": [str(line["number"]) for line in lines]} | _columns(profile)
    widths = [max(map(len, [heading, *cells])) for heading, cells in columns.items()]
    figures = ["  ".join(map(str.rjust, row, widths)) for row in [list(columns), *zip(*columns.values())]]
    rows = [
        f"{cells}  {'█' * round(BAR * line['seconds'] / whole):<{BAR}} {line['text']}{_in_helpers(line, whole)}"
        for cells, line in zip(figures[1:], lines)
    ]
    groups = "\n".join(f"{group['name']}: {group_text(group)}" for group in profile["groups"])
    advice = "\n".join(textwrap.fill(" ".join(each), WIDTH, subsequent_indent="    ") for each in _advised(profile))
    return "\n\n".join(filter(None, [headline(profile), "\n".join([figures[0], *rows]), groups, advice]))


def profile_html(profile: Data) -> str:
    whole, columns, tight = profile["seconds"] or 1, _columns(profile), "padding: 0 6px; white-space: nowrap"
    rows = []
    for number, line in enumerate(profile["lines"]):
        share, colour = 100 * line["seconds"] / whole, COLOURS.get(line["placement"], "#888888")
        bar = f"background: linear-gradient(90deg, {colour}66 {share:.0f}%, transparent 0)"
        cells = [str(line["number"]), *(cells[number] for cells in columns.values())]
        code = escape(line["text"] + _in_helpers(line, whole))
        rows.append(
            "<tr>"
            + "".join(f'<td style="{tight}">{escape(cell)}</td>' for cell in cells)
            + f'<td style="padding: 0 6px; '
            f'text-align: left; {bar}"><pre style="margin: 0; background: none; white-space: pre-wrap">{code}</pre></td></tr>'
        )
    head = "".join(f'<th style="{tight}">{heading}</th>' for heading in ["line", *columns, ""])
    notes = [*_advised(profile), *((f"{group['name']}:", group_text(group)) for group in profile["groups"])]
    return (
        f'<div class="nbx-profile-table"><p>{escape(headline(profile))}</p>'
        f'<table style="table-layout: auto; margin-left: 0"><tr>{head}</tr>{"".join(rows)}</table>'
        + "".join(f"<p><b>{escape(title)}</b> {escape(text)}</p>" for title, text in notes)
        + "</div>"
    )
