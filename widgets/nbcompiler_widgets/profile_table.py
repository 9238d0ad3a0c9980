"""A profile as text, and as a table with no script."""

from __future__ import annotations

import textwrap
from html import escape
from typing import Any

from nbcompiler_widgets.markup import COLOURS, code_cell, figure, table
from nbcompiler_widgets.quantities import duration, line_numbers, size

Data = dict[str, Any]

LEAST_SHARE = 0.001
BAR, WIDTH = 10, 110
"""In characters."""


def _headline(profile: Data) -> str:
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
    if not profile["is_steady"]:
        text += " The calls' times varied widely, as on a busy machine, so the shares are rough."
    return text


def _kernel_facts(kernel: Data) -> dict[str, tuple[str, str]]:
    """Each has a tone."""
    threads, vectors = kernel["threads"], kernel["vectors"]
    facts = {"threads": ("free", "1 thread") if threads == 1 else ("threads", f"{threads} threads")}
    if not threads:
        facts = {"threads": ("threads", f"{kernel['runs']:,} launch{'es' * (kernel['runs'] != 1)} on the GPU")}
    if vectors is not None:
        facts["vectors"] = ("vectors", f"vectors of {vectors}") if vectors else ("free", "no vectors")
    if kernel["of_memory_limit"] is not None:
        limit = max("memory", "arithmetic", key=lambda name: kernel[f"of_{name}_limit"])
        facts["limit"] = "order", f"{kernel[f'of_{limit}_limit']:.0%} of the {limit} limit"
    return facts


def _group_text(group: Data) -> str:
    of_kernel = _kernel_facts(group["kernel"]).values() if group["kernel"] else ()
    facts = [duration(group["seconds"]), *(text for _, text in of_kernel)]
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


def _advised(profile: Data) -> list[Data]:
    """Lines with the same advice share it."""
    alike: dict[tuple[str, str], list[Data]] = {}
    for line in sorted((line for line in profile["lines"] if line["reason"]), key=lambda line: -line["seconds"]):
        alike.setdefault((line["reason"], line["remedy"]), []).append(line)
    return [
        {
            "title": f"{line_numbers([line['number'] for line in lines]).capitalize()}: "
            f"{sum(line['seconds'] for line in lines) / profile['seconds']:.0%}.",
            "reason": reason,
            "remedy": remedy,
            "line": profile["lines"].index(lines[0]),
        }
        for (reason, remedy), lines in alike.items()
    ]


def in_words(profile: Data) -> Data:
    """All that the text, the table and the widget say of a profile."""
    return {
        "headline": _headline(profile),
        "columns": _columns(profile),
        "helpers": [_in_helpers(line, profile["seconds"]) for line in profile["lines"]],
        "advice": _advised(profile),
        "loops": {group["name"]: _group_text(group) for group in profile["groups"]},
        "facts": {kernel["node"]: _kernel_facts(kernel) for kernel in profile["kernels"]},
    }


def profile_text(profile: Data) -> str:
    lines, whole, words = profile["lines"], profile["seconds"] or 1, in_words(profile)
    columns = {"line": [str(line["number"]) for line in lines]} | words["columns"]
    widths = [max(map(len, [heading, *cells])) for heading, cells in columns.items()]
    figures = ["  ".join(map(str.rjust, row, widths)) for row in [list(columns), *zip(*columns.values())]]
    rows = [
        f"{cells}  {'█' * round(BAR * line['seconds'] / whole):<{BAR}} {line['text']}{helpers}"
        for cells, line, helpers in zip(figures[1:], lines, words["helpers"])
    ]
    loops = "\n".join(f"{name}: {text}" for name, text in words["loops"].items())
    paragraphs = (f"{each['title']} {each['reason']} {each['remedy']}" for each in words["advice"])
    advice = "\n".join(textwrap.fill(text, WIDTH, subsequent_indent="    ") for text in paragraphs)
    return "\n\n".join(filter(None, [words["headline"], "\n".join([figures[0], *rows]), loops, advice]))


def profile_html(profile: Data) -> str:
    whole, words, rows = profile["seconds"] or 1, in_words(profile), []
    for number, line in enumerate(profile["lines"]):
        cells = [str(line["number"]), *(cells[number] for cells in words["columns"].values())]
        colour, share = COLOURS.get(line["placement"], "#888888"), line["seconds"] / whole
        bar = f"background: linear-gradient(90deg, {colour}66 {share:.0%}, transparent 0)"
        rows.append([*map(figure, cells), code_cell(line["text"] + words["helpers"][number], style=bar)])
    notes = [(each["title"], f"{each['reason']} {each['remedy']}") for each in words["advice"]]
    notes += [(f"{name}:", text) for name, text in words["loops"].items()]
    return (
        f"<div><p>{escape(words['headline'])}</p>{table([map(figure, ['line', *words['columns'], '']), *rows])}"
        + "".join(f"<p><b>{escape(title)}</b> {escape(text)}</p>" for title, text in notes)
        + "</div>"
    )
