"""Generated Python source, with the node that each line came from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from nbcompiler.ir.graph import Node


class Line(NamedTuple):
    text: str
    node: Node | None
    defines: str | None = None
    """The variable, if the line only sets one and may be dropped when nothing reads it."""


class Writer:
    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.node: Node | None = None
        self._indent, self._count = "", 0

    def fresh(self, hint: str) -> str:
        """A new identifier. Only ASCII letters and digits survive of the user's name, and it ends in a number."""
        self._count += 1
        return f"{re.sub(r'[^A-Za-z0-9_]|^[0-9_]+', '', hint).lstrip('0123456789_')[:24] or 't'}_{self._count}"

    def line(self, text: str) -> None:
        self.lines.append(Line(self._indent + text, self.node))

    def let(self, name: str, expression: str) -> str:
        """A name for a value that has no effect."""
        if re.fullmatch(r"-?\d+", expression):
            return expression
        self.lines.append(Line(f"{self._indent}{name} = {expression}", self.node, name))
        return name

    def assign_all(self, targets: Sequence[str], sources: Sequence[str]) -> None:
        """Assign as if all at once."""
        pairs = [(target, source) for target, source in zip(targets, sources, strict=True) if target != source]
        done: set[str] = set()
        for target, source in pairs:
            if done & set(re.findall(r"\w+", source)):
                return self.line(f"{', '.join(t for t, _ in pairs)} = {', '.join(s for _, s in pairs)}")
            done.add(target)
        for target, source in pairs:
            self.line(f"{target} = {source}")

    @contextmanager
    def suite(self, header: str) -> Iterator[None]:
        self.line(header)
        self._indent, first = self._indent + "    ", len(self.lines)
        yield
        if all(line.defines for line in self.lines[first:]):
            self.line("pass")
        self._indent = self._indent[4:]

    def finish(self) -> list[Line]:
        """The lines, less those that set what nothing reads."""
        kept, read = [], set[str]()
        for line in reversed(self.lines):
            if line.defines is None or line.defines in read:
                kept.append(line)
                read.update(re.findall(r"\w+", line.text))
        return kept[::-1]


def source_of(lines: Sequence[Line]) -> str:
    return "".join(line.text + "\n" for line in lines)


def as_tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
