"""Where a node came from: a stretch of the user's text, and the calls that led there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from unicodedata import east_asian_width


@dataclass(frozen=True, eq=False)
class SourceFile:
    """The text of a cell or a module."""

    name: str
    lines: tuple[str, ...] = ()

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""


@dataclass(frozen=True)
class SourceRange:
    """A stretch of a file. As in `ast`, lines count from 1 and columns count UTF-8 bytes from 0."""

    file: SourceFile
    function: str
    line: int
    column: int
    end_line: int
    end_column: int
    caller: SourceRange | None = None

    def stack(self) -> list[SourceRange]:
        """The inlined calls that lead here, outermost first, and then this range."""
        return [*self.caller.stack(), self] if self.caller else [self]

    @property
    def scope(self) -> str:
        return "/".join(frame.function for frame in self.stack())

    def called_from(self, call: SourceRange | None) -> SourceRange:
        return replace(self, caller=self.caller.called_from(call) if self.caller else call)

    def underlined(self) -> str:
        """The first line of the range, with carets beneath it."""
        raw = self.file.line(self.line).encode()
        end = self.end_column if self.end_line == self.line else len(raw)
        text = raw.decode().expandtabs(4)
        start, stop = (_width(raw[:column].decode(errors="ignore")) for column in (self.column, end))
        indent = len(text) - len(text.lstrip())
        return f"    {text[indent:]}\n    {' ' * (start - indent)}{'^' * max(stop - start, 1)}"


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text.expandtabs(4))
