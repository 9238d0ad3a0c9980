"""Lines of MLIR: names, regions, shared constants, and a location on every op."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nbcompiler.backends.mlir.syntax import listed, location
from nbcompiler.backends.text import Line, Writer
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.source import SourceRange


def refusal(reason: str, source: SourceRange | None) -> CompileError:
    advice = "An MLIR module cannot call Python. Rewrite this with NumPy and plain loops, or move it to the caller."
    return CompileError(f"this cannot be exported to MLIR: {reason}", source, advice)


class ModuleWriter(Writer):
    def __init__(self, header: SourceRange) -> None:
        super().__init__()
        self.header = header
        """The `def` line, which stands for whatever has no line of its own."""
        self.declarations: dict[str, None] = {}
        """What the module holds beside the functions that are written here."""
        self._locations: dict[str, str] = {}
        self._in_scope: ChainMap[str, str] = ChainMap()
        self._constants: dict[str, Line] = {}

    @property
    def source(self) -> SourceRange:
        return (self.node and self.node.source) or self.header

    def located(self, text: str, source: SourceRange | None = None) -> str:
        source = source or self.source
        return (
            f"{text} loc({self._locations.setdefault(location(source), f'#line{source.line}_{len(self._locations)}')})"
        )

    def name(self, hint: str = "") -> str:
        return "%" + self.fresh(hint)

    def op(self, text: str) -> None:
        """An op that has no result."""
        self.line(self.located(text))

    def value(self, text: str, hint: str = "") -> str:
        """The result of an op, which is dropped if nothing reads it."""
        name = self.name(hint)
        self.lines.append(Line(self._indent + self.located(f"{name} = {text}"), self.node, name[1:]))
        return name

    def pure(self, text: str, hint: str = "") -> str:
        """As `value`, for an op that need not be written again while its result is in scope."""
        if text not in self._in_scope:
            self._in_scope[text] = self.value(text, hint)
        return self._in_scope[text]

    def constant(self, attribute: str) -> str:
        """An `arith.constant`, at the top of the function."""
        if attribute not in self._constants:
            digits = attribute.partition(" ")[0]
            name = self.fresh(f"c{digits}" if digits.isdigit() and len(digits) < 6 else "constant")
            text = self.located(f"  %{name} = arith.constant {attribute}", self.header)
            self._constants[attribute] = Line(text, None, name)
        return f"%{self._constants[attribute].defines}"

    @contextmanager
    def region(self, opening: str, results: Sequence[str] = (), closing: str | None = "}") -> Iterator[None]:
        """The inside of an op. With no `closing`, another region follows, and its opening closes this one."""
        node, outer_indent = self.node, self._indent
        self.line(f"{listed(results)} = {opening}" if results else opening)
        self._indent, self._in_scope = outer_indent + "  ", self._in_scope.new_child()
        yield
        self.node, self._indent, self._in_scope = node, outer_indent, self._in_scope.parents
        if closing is not None:
            self.op(closing)

    def end_region(self, terminator: str, names: Sequence[object], types: Sequence[str]) -> None:
        self.op(f"{terminator} {listed(names)} : {listed(types)}" if names else terminator)

    @contextmanager
    def function(self) -> Iterator[list[str]]:
        """The body of a function. Its signature may depend on the body, so it goes into the given list at the end."""
        self.node, self._constants, start = None, {}, len(self.lines)
        signature: list[str] = []
        with self.region(""):
            yield signature
        self.lines[start : start + 1] = [Line(f"{' '.join(signature)} {{", None), *self._constants.values()]

    def module(self, preface: Sequence[str] = ()) -> list[Line]:
        """All that was written, as the text of a module."""
        body = [*(Line(text, None) for text in self.declarations), *self.finish()]
        used = {word for line in body for word in line.text.replace("(", " ").replace(")", " ").split()}
        aliases = [f"{alias} = loc({place})" for place, alias in self._locations.items() if alias in used]
        return [
            *(Line(text, None) for text in (*preface, "module {")),
            *(Line("  " + line.text, line.node) for line in body),
            *(Line(text, None) for text in ("}", *aliases)),
        ]
