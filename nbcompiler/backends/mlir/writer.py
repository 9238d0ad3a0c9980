"""Lines of MLIR: names, regions, shared constants, and a location on every op."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from nbcompiler.backends.mlir.syntax import Typed, listed, location, quoted, types_of
from nbcompiler.backends.text import Line, Writer
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.source import SourceRange


def refusal(reason: str, source: SourceRange | None) -> CompileError:
    advice = "An MLIR module cannot call Python. Rewrite this with NumPy and plain loops, or move it to the caller."
    return CompileError(f"this cannot be exported to MLIR: {reason}", source, advice)


class ModuleWriter(Writer):
    def __init__(self, header: SourceRange, locations: dict[str, str] | None = None) -> None:
        super().__init__()
        self.header = header
        """The `def` line, which stands for whatever has no line of its own."""
        self._declarations: dict[str, None] = {}
        self._locations = {} if locations is None else locations
        """The alias of each location. The writers of one module share them."""
        self._in_scope: ChainMap[str, str] = ChainMap()
        self._constants: dict[str, Line] = {}

    @property
    def source(self) -> SourceRange:
        return (self.node and self.node.source) or self.header

    def located(self, text: str, source: SourceRange | None = None) -> str:
        source = source or self.source
        alias = self._locations.setdefault(location(source), f"#line{source.line}_{len(self._locations)}")
        return f"{text} loc({alias})"

    def name(self, hint: str = "") -> str:
        return "%" + self.fresh(hint)

    def op(self, text: str, results: Sequence[object] = ()) -> None:
        """An op that has an effect."""
        self.line(self.located(f"{listed(results)} = {text}" if results else text))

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

    def declare(self, text: str) -> None:
        """Put something in the module, once, beside the functions that are written here."""
        self._declarations[text] = None

    def require(self, holds: object, problem: str) -> None:
        """Stop the program, with the user's line, unless an i1 holds."""
        source = self.source
        place = f"{source.file.name}, line {source.line}, in {source.function}"
        message = f"{place}: {problem}\n    {source.file.line(source.line).strip()}"
        self.op(f"cf.assert {holds}, {quoted(message)}")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        outer = self.node, self._indent, self._in_scope
        self._indent, self._in_scope = self._indent + "  ", self._in_scope.new_child()
        yield
        self.node, self._indent, self._in_scope = outer

    @contextmanager
    def draft(self) -> Iterator[list[Line]]:
        """Write the inside of a region aside, for an op whose types depend on it."""
        outer, self.lines = self.lines, []
        with self._nested():
            yield self.lines
        self.lines = outer

    @contextmanager
    def region(self, opening: str, results: Sequence[object] = (), closing: str | None = "}") -> Iterator[None]:
        """The inside of an op. With no `closing`, another region follows, and its opening closes this one."""
        self.line(f"{listed(results)} = {opening}" if results else opening)
        with self._nested():
            yield
        if closing is not None:
            self.op(closing)

    def end_region(self, terminator: str, values: Sequence[Typed]) -> None:
        self.op(f"{terminator} {listed(values)} : {types_of(values)}" if values else terminator)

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
        body = [*(Line(text, None) for text in self._declarations), *self.finish()]
        return module_of(body, self._locations, preface)


def module_of(body: Sequence[Line], locations: Mapping[str, str], preface: Sequence[str]) -> list[Line]:
    used = {line.text.rpartition("loc(")[2] for line in body}
    aliases = [f"{alias} = loc({place})" for place, alias in locations.items() if f"{alias})" in used]
    return [
        *(Line(text, None) for text in (*preface, "module {")),
        *(Line("  " + line.text, line.node) for line in body),
        *(Line(text, None) for text in ("}", *aliases)),
    ]
