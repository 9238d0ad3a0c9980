"""The user's source as one list of rows: the function, and then each helper that was inlined into it."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from pygments.lexers.python import PythonLexer

from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.explain import WAITS, Line, explain
from nbcompiler.explore.highlight import highlight
from nbcompiler.explore.nests import users_stack
from nbcompiler.ir.graph import Node
from nbcompiler.ir.source import SourceFile, SourceRange


class Listing:
    def __init__(self, compilation: Compilation) -> None:
        self.rows: list[dict[str, Any]] = []
        self._row_of: dict[tuple[str, int], int] = {}
        self.files: list[str] = []
        if (subject := compilation.subject) is None:
            return
        sources = dict.fromkeys(part.node.source for parts in compilation.parts for part in parts.values())
        frames = [*map(subject.unit.range_of, subject.unit.body), *(f for s in sources if s for f in s.stack())]
        files = {frame.file.name: frame.file for frame in frames}
        self.files = list(files)
        notes = {(line.number, line.text): line for line in _explained(compilation)}
        for name, file in files.items():
            used = {n for frame in frames if frame.file.name == name for n in range(frame.line, frame.end_line + 1)}
            runs = highlight("\n".join(file.line(n + 1) for n in range(len(file.lines))), PythonLexer())
            shown = sorted(n for n in used | definitions_around(file, used).keys() if 0 < n <= len(runs))
            for number in shown:
                note = notes.get((number, file.line(number)))
                self.rows.append(
                    {
                        "number": number,
                        "file": self.files.index(name),
                        "runs": runs[number - 1],
                        "placement": note and note.placement,
                        "remarks": note.remarks if note else [],
                        "waits": bool(note and WAITS in note.remarks),
                        "followsGap": bool(self.rows) and (name, number - 1) not in self._row_of,
                    }
                )
                self._row_of[name, number] = len(self.rows) - 1

    def row_of(self, source: SourceRange | None) -> int | None:
        """Of the innermost line of the user's that leads to a node."""
        return next((self._row_of.get(place[:2]) for place in reversed(users_stack(source))), None)

    def rows_of(self, nodes: Iterable[Node]) -> list[int]:
        return sorted({row for node in nodes if (row := self.row_of(node.source)) is not None})

    def place(self, source: SourceRange | None) -> dict[str, Any] | None:
        """A range in rows and in the columns of a JavaScript string, with the rows of the calls that lead there."""
        if source is None or (row := self._row_of.get((source.file.name, source.line))) is None:
            return None
        raw = source.file.line(source.line).encode()
        ends = source.column, source.end_column if source.end_line == source.line else len(raw)
        start, stop = (len(raw[:end].decode(errors="ignore").encode("utf-16-le")) // 2 for end in ends)
        callers = [self._row_of.get((frame.file.name, frame.line)) for frame in source.stack()[:-1]]
        return {"row": row, "start": start, "stop": stop, "callers": callers}


def _explained(compilation: Compilation) -> list[Line]:
    subject = compilation.subject
    if subject is None or subject.arguments is None or not compilation.is_complete:
        return []
    # A variant that has really run knows the types that only a run can tell.
    real = (v for v in subject.dispatcher.variants if compilation.is_usual and v.accepts(*subject.arguments))
    return explain(subject.unit, next(real, None) or compilation.variant(), subject.arguments).lines


def definitions_around(file: SourceFile, used: set[int]) -> dict[int, str]:
    """The lines of the innermost function around each used line, each with the name of the outermost."""
    try:
        functions = [node for node in ast.walk(ast.parse("".join(file.lines))) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:
        return {}
    names = {range(node.lineno, (node.end_lineno or 0) + 1): node.name for node in functions}
    spans = sorted(names, key=len)
    around = {next((span for span in spans if number in span), range(0)) for number in used}
    return {number: names[span] for span in spans if span in around for number in span}
