"""How times and sizes are written. `static/format.js` writes them in the same way."""

from __future__ import annotations

from collections.abc import Sequence


def _scaled(amount: float, units: Sequence[tuple[float, str]]) -> str:
    size, unit = next((pair for pair in units if amount >= pair[0]), units[-1])
    return f"{amount / size:.{1 if amount / size < 10 and size != units[-1][0] else 0}f} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")])


def size(count: float) -> str:
    return _scaled(count, [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")])


def line_numbers(numbers: Sequence[int]) -> str:
    """Such as "line 3" or "lines 3–5, 9"."""  # noqa: RUF002
    ordered = sorted(set(numbers))
    starts = [n for n in ordered if n - 1 not in ordered]
    ends = [n for n in ordered if n + 1 not in ordered]
    spans = [str(start) if start == end else f"{start}–{end}" for start, end in zip(starts, ends)]  # noqa: RUF001
    return f"line{'s' if len(ordered) > 1 else ''} {', '.join(spans)}"
