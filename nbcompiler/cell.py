"""Runs the text of a cell: its functions become compiled functions, and its other statements are compiled and run."""

from __future__ import annotations

import ast
import codeop
import hashlib
import inspect
import io
import linecache
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from nbcompiler.dispatch.context import Context
from nbcompiler.frontend import scopes, snippets
from nbcompiler.frontend.quiet import without_syntax_warnings
from nbcompiler.frontend.unit import Uncompilable, Unit, check_compilable
from nbcompiler.function import ATTRIBUTES, Script, check_device, compile_helper, copy_of
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.locks import cached_property
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.classes import is_plain_class
from nbcompiler.runtime.tracebacks import tidy
from nbcompiler.splice.top_level import TopLevel

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
SUSPENSIONS = ast.Await | ast.AsyncFor | ast.AsyncWith | ast.Yield | ast.YieldFrom


def source_file(name: str, text: str) -> SourceFile:
    """Text as a file, which tracebacks and the front end can then find by its name."""
    lines = split_lines(text)
    linecache.cache[name] = len(text), None, lines, name
    return SourceFile(name, tuple(lines))


def split_lines(text: str) -> list[str]:
    """As Python does. IPython and `str.splitlines` also break at a form feed or a U+2028."""
    return list(io.StringIO(text, newline=None))


@dataclass
class Cell:
    """It keeps all that it has compiled, so it is quick to run again."""

    file: SourceFile
    context: Context
    compile: Callable[..., CodeType] = field(default_factory=codeop.Compile)
    """Python's compiler, with a memory for `from __future__`."""
    _shown: list[Any] = field(default_factory=list)
    _plain: dict[tuple[ast.stmt, str], CodeType] = field(default_factory=dict)
    _parts: dict[ast.stmt, TopLevel] = field(default_factory=dict)
    _scripts: dict[ast.stmt, Script] = field(default_factory=dict)

    def run(self) -> Any:
        """Gives the value of the last statement, if that is an expression."""
        try:
            value = None
            if self.parts and (docstring := _docstring_of(self.parts[0])) is not None:
                self.context.namespace["__doc__"] = docstring
            for part in self.parts:
                if isinstance(part[0], DEFINITIONS):
                    self.define(part[0])
                else:
                    value = self.execute(part, is_shown=part is self.parts[-1] and isinstance(part[-1], ast.Expr))
            return value
        except BaseException as error:
            tidy(error)
            raise

    @cached_property
    def parts(self) -> list[list[ast.stmt]]:
        return list(parts_of(self.parse()))

    def parse(self) -> list[ast.stmt]:
        """A cell with a syntax error anywhere runs none of its statements."""
        try:
            tree = ast.parse("".join(self.file.lines), self.file.name)
            with without_syntax_warnings():
                compile(tree, self.file.name, "exec", dont_inherit=True)
        except SyntaxError as error:
            line = error.lineno or 1
            text = self.file.line(line)
            start = max((error.offset or 1) - 1, 0)
            stop = (error.end_offset or 0) - 1 if error.end_lineno == line else 0
            columns = [len(text[:column].encode()) for column in (start, max(stop, start + 1))]
            source = SourceRange(self.file, "the cell", line, columns[0], line, columns[1])
            advice = (
                "Use %script on, or a plain cell." if "'await'" in error.msg else "Mend it, and run the cell again."
            )
            raise CompileError(f"{type(error).__name__}: {error.msg}", source, advice) from None
        return tree.body

    def module_code(self, statements: list[ast.stmt]) -> CodeType:
        """A string that stands first in a part is no docstring."""
        first = ast.Pass(lineno=0, end_lineno=0, col_offset=0, end_col_offset=0)
        is_string = _docstring_of(statements) is not None
        return self.compile(ast.Module([first, *statements] if is_string else statements, []), self.file.name, "exec")

    def plain_code(self, statements: list[ast.stmt]) -> CodeType:
        if (key := (statements[-1], "exec")) not in self._plain:
            self._plain[key] = self.module_code(statements)
        return self._plain[key]

    def as_python(self, statements: list[ast.stmt], is_shown: bool = False) -> Any:
        *run, last = statements
        if not (is_shown and isinstance(last, ast.Expr)):
            return exec(self.plain_code(statements), self.context.namespace)
        if run:
            exec(self.plain_code(run), self.context.namespace)
        if (last, "eval") not in self._plain:
            self._plain[last, "eval"] = self.compile(ast.Expression(last.value), self.file.name, "eval")
        return eval(self._plain[last, "eval"], self.context.namespace)

    def define(self, statement: ast.stmt) -> None:
        self.as_python([statement])
        self.compile_definition(statement)

    def compile_definition(self, statement: ast.stmt) -> None:
        """Make compiled functions of what a statement has just defined."""
        defined = self.context.namespace.get(getattr(statement, "name", ""))
        if isinstance(statement, ast.FunctionDef):
            self._compile_in_place(statement, defined)
        elif isinstance(statement, ast.ClassDef) and isinstance(defined, type) and is_plain_class(defined):
            # A small method is inlined where compiled code calls it. Called from Python, it is quickest as it is.
            for method in (node for node in statement.body if isinstance(node, ast.FunctionDef) and _does_much(node)):
                self._compile_in_place(method, vars(defined).get(method.name))

    def _compile_in_place(self, definition: ast.stmt, function: Any) -> None:
        """What a decorator has replaced is the decorator's business, and a generator must still look like one."""
        if not isinstance(function, FunctionType) or function.__code__.co_filename != self.file.name:
            return
        if inspect.isgeneratorfunction(function) or function in IGNORED or vars(function).keys() & ATTRIBUTES:
            return
        if not (definition in self._scripts and self._scripts[definition].take_over(function)):
            self._scripts[definition] = Script(copy_of(function), self.context, function)

    def top_level(self, statements: list[ast.stmt], is_shown: bool) -> TopLevel:
        if statements[0] not in self._parts:
            unit = Unit("<module>", self.file, [], statements, self.context.namespace, is_top_level=True)
            helpers = partial(compile_helper, self.context)
            self._parts[statements[0]] = TopLevel(unit, self.context, self.show if is_shown else None, helpers)
        return self._parts[statements[0]]

    @property
    def codes(self) -> list[CodeType]:
        """All the code that its statements have run as."""
        return [*self._plain.values(), *(code for part in self._parts.values() for code, _ in part.codes.values())]

    def show(self, value: Any) -> None:
        self._shown.append(value)

    def execute(self, statements: list[ast.stmt], is_shown: bool) -> Any:
        if (code := self.top_level(statements, is_shown).code(self.module_code)) is None:
            return self.as_python(statements, is_shown)
        exec(code, self.context.namespace)
        return self._shown.pop() if is_shown else None


def _docstring_of(statements: list[ast.stmt]) -> str | None:
    return ast.get_docstring(ast.Module(statements, []), clean=False)


def _does_much(method: ast.FunctionDef) -> bool:
    """Whether a method has a loop, a slice or a call to NumPy. A constructor is left alone: it runs once."""
    nodes = list(ast.walk(method))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    has_loop = any(isinstance(node, ast.For | ast.While | ast.comprehension | ast.Slice) for node in nodes)
    return (has_loop or bool(names & {"np", "numpy"})) and method.name not in ("__init__", "__repr__", "__str__")


def leaves_its_frame(statement: ast.stmt) -> bool:
    """Whether a statement awaits, as IPython allows, or has a jump that only Python's compiler can refuse."""
    nodes = scopes.in_scope([statement])
    is_suspended = any(isinstance(node, SUSPENSIONS | ast.Nonlocal) or getattr(node, "is_async", 0) for node in nodes)
    return is_suspended or bool(snippets.ways_out(statement))


def _stands_alone(statement: ast.stmt) -> bool:
    """A loop is compiled only once it is reached, when the variables that it and its helpers read have values."""
    try:
        check_compilable([statement])
    except Uncompilable:
        return True
    alone = DEFINITIONS | ast.For | ast.While | ast.Lambda
    return any(isinstance(node, alone) for node in ast.walk(statement)) or leaves_its_frame(statement)


def parts_of(statements: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """The runs of statements that are compiled together."""
    part: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, DEFINITIONS) or _stands_alone(statement):
            yield from filter(None, (part, [statement]))
            part = []
        else:
            part.append(statement)
    yield from filter(None, [part])


def define(source: str, device: str = "cpu", strict: bool = False) -> ModuleType:
    """Run text as `%%script` runs a cell, and give a module of what it defines.

        define("def double(x): return 2 * x").double(3)

    The text sees none of the caller's variables, so it must import what it uses. The options are those of `script`.
    """
    check_device(device)
    source = textwrap.dedent(source.removeprefix("\ufeff").replace("\r\n", "\n"))
    file = source_file(f"<define-{hashlib.sha256(source.encode()).hexdigest()[:12]}>", source)
    module = ModuleType("__main__")
    Cell(file, Context(vars(module), strict, device=device)).run()
    return module
