"""`%explore`, `%%explore` and `%%script --explore`."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from IPython.core.error import UsageError

from nbcompiler import pipeline
from nbcompiler.cell import Cell
from nbcompiler.explore.compilation import Compilation, Subject, record
from nbcompiler.explore.session import compile_function, explore_graphs, open_explorer
from nbcompiler.frontend.unit import Uncompilable
from nbcompiler.function import Script, script
from nbcompiler.ir.errors import ParseError
from nbcompiler.ops.values.scripted import script_of


class ExploreMagic:
    """Step through the compilation of a call. The arguments are evaluated, and the function is not run.

        %explore f(x, y)
        %explore f           the front end alone

    As `%%explore`, the cell holds one or more graphs as IR text, ours or TorchScript's, to view and compare.
    """

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.__name__ = "explore"

    def __call__(self, line: str, cell: str | None = None) -> Any:
        if cell is not None:
            try:
                return explore_graphs(*_graph_texts(cell))
            except ParseError as error:
                raise UsageError(str(error)) from None
        try:
            expression = ast.parse(line.strip(), mode="eval").body
        except SyntaxError:
            raise UsageError("%explore takes a call, as in %explore f(x, y)") from None
        call = expression if isinstance(expression, ast.Call) else ast.Call(expression, [], [])
        function = self.evaluate(call.func)
        gather = ast.parse("lambda *args, **kwargs: (args, kwargs)", mode="eval").body
        args, kwargs = self.evaluate(ast.Call(gather, call.args, call.keywords))
        if hasattr(function, "__func__"):  # a method
            function, args = function.__func__, (function.__self__, *args)
        try:
            compiled = function if script_of(function) else script(function)
        except TypeError:
            raise UsageError(f"{ast.unparse(call.func)} is not a function written in Python") from None
        return compiled.explore(*args, **kwargs)

    def evaluate(self, expression: ast.expr) -> Any:
        tree = ast.fix_missing_locations(ast.Expression(expression))
        try:
            return eval(compile(tree, "<%explore>", "eval"), self.shell.user_global_ns, self.shell.user_ns)
        except Exception as error:
            if error.__traceback__ and error.__traceback__.tb_next and error.__traceback__.tb_next.tb_next:
                raise  # it came from inside a function, whose frames are worth seeing
            raise UsageError(f"{type(error).__name__}: {error}") from None

    # IPython would otherwise expand {x} and $x in the line, and so break a dict or a string among the arguments.
    _ipython_magic_no_var_expand = True


def _graph_texts(cell: str) -> Iterator[str]:
    """Each graph, after as many blank lines as keep the line numbers that the notebook shows."""
    starts = [match.start() for match in re.finditer(r"^[ \t]*graph\(", cell, re.MULTILINE)][1:]
    for start, stop in zip([0, *starts], [*starts, len(cell)]):
        yield "\n" * (1 + cell.count("\n", 0, start)) + cell[start:stop]


def release_widgets(info: Any) -> None:
    """Before a cell runs, close the explorers of its last run, though it may open none this time."""
    if lifetime := sys.modules.get("nbcompiler_widgets.lifetime"):
        lifetime.release(info.cell_id)


@dataclass
class ExploringCell(Cell):
    """Runs as any cell does, and notes what there is to explore: calls of its functions, and its own statements."""

    functions: dict[str, Script] = field(default_factory=dict)
    calls: dict[Script, Sequence[Any]] = field(default_factory=dict)
    statements: list[Compilation] = field(default_factory=list)
    _watching: ExitStack = field(default_factory=ExitStack)

    def run(self) -> Any:
        with self._watching:
            return super().run()

    def define(self, statement: ast.stmt) -> None:
        super().define(statement)
        name = getattr(statement, "name", "")
        if isinstance(function := script_of(self.context.namespace.get(name)), Script) and function.dispatcher:
            self.functions[name] = function
            self._watching.callback(setattr, function, "on_call", function.on_call)
            function.on_call = partial(self.calls.setdefault, function)

    def execute(self, statements: list[ast.stmt], is_shown: bool) -> Any:
        nodes = [node for statement in statements for node in ast.walk(statement)]
        calls_own = any(isinstance(node, ast.Name) and node.id in self.functions for node in nodes)
        if calls_own and not self.context.strict and not any(isinstance(node, ast.For | ast.While) for node in nodes):
            return self.as_python(statements, is_shown)  # compiled, these would inline the call, and hide its arguments
        self._note_statements(statements, is_shown)
        return super().execute(statements, is_shown)

    def _note_statements(self, statements: list[ast.stmt], is_shown: bool) -> None:
        """They are compiled now, while the variables that they read have the types that they will meet."""
        part = self.top_level(statements, is_shown)
        try:
            dispatcher = part.new_dispatcher()
        except Uncompilable:
            return
        first, last = statements[0].lineno, statements[-1].end_lineno
        title = f"line {first}" if first == last else f"lines {first} to {last}"
        subject = Subject(title, part.as_function, dispatcher, (), partial(self.as_python, statements, is_shown))
        self.statements.append(record(subject, subject.passes))

    def explorer(self) -> Any:
        """It opens on whatever has most in it, and offers the rest. None if the cell has nothing that compiles."""
        functions = [compile_function(function, self.calls.get(function)) for function in self.functions.values()]
        choices = [*functions, *self.statements]

        def interest(choice: Compilation) -> tuple[bool, bool, int]:
            is_native = bool(pipeline.regions(choice.stages[-1].graph))
            return choice.failure is not None or is_native, any(choice is f for f in functions), len(choice.parts[-1])

        return open_explorer(choices, max(range(len(choices)), key=lambda k: interest(choices[k]))) if choices else None
