"""The errors that the compiler itself raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbcompiler.ir.source import SourceRange

if TYPE_CHECKING:
    from nbcompiler.ir.graph import Node


class CompileError(Exception):
    """The compiler refuses a program. The message gives the line, what is wrong and what to do."""

    __module__ = "nbcompiler"

    def __init__(self, problem: str, source: SourceRange | None = None, advice: str = "") -> None:
        super().__init__(problem, source, advice)
        self.problem, self.source, self.advice = problem, source, advice

    def __str__(self) -> str:
        lines = [self.problem]
        for frame in self.source.stack() if self.source else []:
            lines += [f"  line {frame.line}, in {frame.function}", frame.underlined()]
        return "\n".join([*lines, self.advice]).rstrip()

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback through the compiler."""
        return [f"CompileError: {self}"]


class LintError(Exception):
    """A graph breaks an invariant of the IR, so the pass that made it is wrong."""

    def __init__(self, node: Node, problem: str) -> None:
        super().__init__(f"{node}: {problem}")
        self.node, self.problem = node, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return LintError, (repr(self.node), self.problem)


class ParseError(ValueError):
    """Text is not a graph."""

    def __init__(self, problem: str, line: int, column: int) -> None:
        super().__init__(problem, line, column)
        self.problem, self.line, self.column = problem, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.problem}"
