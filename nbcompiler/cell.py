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
from dataclasses import dataclass, field, replace
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context, decline
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.variant import Mode
from nbcompiler.frontend.unit import Uncompilable, Unit, check_compilable
from nbcompiler.function import Script, check_device, compile_helper
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.ops.markers import IGNORED
from nbcompiler.ops.values.classes import is_plain_class
from nbcompiler.ops.values.scripted import script_of
from nbcompiler.passes.regions.cost_model import RUN_ONCE
from nbcompiler.passes.regions.report import refusal
from nbcompiler.runtime.tracebacks import tidy
from nbcompiler.splice.plan import plan_stretches
from nbcompiler.splice.rewrite import Splicer
from nbcompiler.splice.stretch import SyntaxDispatcher
from nbcompiler.splice.syntax import Templates

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom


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
    file: SourceFile
    context: Context
    compile: Callable[..., CodeType] = field(default_factory=codeop.Compile)
    """Python's compiler, with a memory for `from __future__`."""

    def run(self) -> Any:
        """Gives the value of the last statement, if that is an expression."""
        try:
            statements, value = self.parse(), None
            for part in _parts(statements):
                if isinstance(part[0], DEFINITIONS):
                    self.define(part[0])
                    value = None
                else:
                    value = self.execute(part, is_shown=part[-1] is statements[-1] and isinstance(part[-1], ast.Expr))
            return value
        except BaseException as error:
            tidy(error)
            raise

    def parse(self) -> list[ast.stmt]:
        """A cell with a syntax error anywhere runs none of its statements."""
        try:
            tree = ast.parse("".join(self.file.lines), self.file.name)
            compile(tree, self.file.name, "exec", dont_inherit=True)
        except SyntaxError as error:
            line = error.lineno or 1
            text = self.file.line(line)
            start = max((error.offset or 1) - 1, 0)
            stop = (error.end_offset or 0) - 1 if error.end_lineno == line else 0
            columns = [len(text[:column].encode()) for column in (start, max(stop, start + 1))]
            source = SourceRange(self.file, "the cell", line, columns[0], line, columns[1])
            advice = "Move it to a plain cell." if "'await'" in error.msg else "Mend it, and run the cell again."
            raise CompileError(f"{type(error).__name__}: {error.msg}", source, advice) from None
        return tree.body

    def as_python(
        self,
        statements: list[ast.stmt],
        is_shown: bool = False,
        link: Callable[[CodeType], CodeType] = lambda code: code,
    ) -> Any:
        *run, last = statements
        module = ast.Module(run if is_shown else statements, [])
        exec(link(self.compile(module, self.file.name, "exec")), self.context.namespace)
        if is_shown and isinstance(last, ast.Expr):
            return eval(link(self.compile(ast.Expression(last.value), self.file.name, "eval")), self.context.namespace)
        return None

    def define(self, statement: ast.stmt) -> None:
        self.as_python([statement])
        namespace, name = self.context.namespace, getattr(statement, "name", "")
        if isinstance(statement, ast.FunctionDef):
            namespace[name] = self.compiled(namespace[name])
        elif isinstance(statement, ast.ClassDef) and isinstance(cls := namespace[name], type) and is_plain_class(cls):
            # A small method is inlined where compiled code calls it. Called from Python, it is quickest as it is.
            for method in (node for node in statement.body if isinstance(node, ast.FunctionDef) and _does_much(node)):
                if method.name in vars(cls):
                    setattr(cls, method.name, self.compiled(vars(cls)[method.name]))

    def compiled(self, function: Any) -> Any:
        """What a decorator has replaced is the decorator's business, and a generator must still look like one."""
        if not isinstance(function, FunctionType) or function.__code__.co_filename != self.file.name:
            return function
        if inspect.isgeneratorfunction(function) or function in IGNORED or script_of(function):
            return function
        return Script(function, self.context).function

    def unit_of(self, statements: list[ast.stmt], is_shown: bool) -> Unit:
        *body, last = statements
        if is_shown and isinstance(last, ast.Expr):
            last = ast.copy_location(ast.Return(last.value), last)
        return Unit("<module>", self.file, [], [*body, last], self.context.namespace, is_top_level=True)

    def dispatcher_for(self, unit: Unit) -> Dispatcher:
        """Raises `Uncompilable` if the statements have no graph."""
        with compiling(Graph()):
            dispatcher = SyntaxDispatcher(pipeline.front_end(unit), self.context, decline)
        dispatcher.least_saving = RUN_ONCE
        return dispatcher

    def execute(self, statements: list[ast.stmt], is_shown: bool) -> Any:
        unit = self.unit_of(statements, is_shown)
        try:
            dispatcher = self.dispatcher_for(unit)
        except Uncompilable as error:
            if self.context.strict:
                raise refusal(str(error), unit.range_of(statements[0])) from None
            return self.as_python(statements, is_shown)
        variant = dispatcher.variant_for(())
        if variant.mode is Mode.PYTHON or variant.is_too_small(()):
            return self.as_python(statements, is_shown)
        if variant.mode is Mode.MIXED:
            return self.spliced(replace(unit, body=statements), variant.placed, is_shown)
        given = variant.call() if self.context.device == "cuda" else dispatcher.enter()
        return self.as_python(statements, is_shown) if given is None else given[0]

    def spliced(self, unit: Unit, placed: Graph, is_shown: bool) -> Any:
        splicer, templates = Splicer(unit, self.context, decline, partial(compile_helper, self.context)), Templates()
        with compiling(placed):
            plan = plan_stretches(unit, splicer.variables, placed, unit.body[-1] if is_shown else None)
            statements = splicer.spliced(plan, templates)
        return self.as_python(statements, is_shown, templates.with_objects)


def _does_much(method: ast.FunctionDef) -> bool:
    """Whether a method has a loop, a slice or a call to NumPy. A constructor is left alone: it runs once."""
    nodes = list(ast.walk(method))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    has_loop = any(isinstance(node, ast.For | ast.While | ast.comprehension | ast.Slice) for node in nodes)
    return (has_loop or bool(names & {"np", "numpy"})) and method.name not in ("__init__", "__repr__", "__str__")


def _stands_alone(statement: ast.stmt) -> bool:
    """A loop is compiled only once it is reached, when the variables that it and its helpers read have values."""
    try:
        check_compilable([statement])
    except Uncompilable:
        return True
    return any(isinstance(node, DEFINITIONS | ast.For | ast.While | ast.Lambda) for node in ast.walk(statement))


def _parts(statements: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    part: list[ast.stmt] = []
    for statement in statements:
        if _stands_alone(statement):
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
