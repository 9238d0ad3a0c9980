"""`%script on`: every later cell is compiled, with no magic line.

IPython still parses, runs and displays each cell. It compiles a statement only when the one before has run, with a
compiler that is an argument of `run_ast_nodes`. The switch passes one of its own, and joins the statements that are
compiled together into one.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError

from nbcompiler.cell import DEFINITIONS, Cell, leaves_its_frame, parts_of
from nbcompiler.compiling import CompilerFault
from nbcompiler.dispatch.context import Context
from nbcompiler.frontend import scopes
from nbcompiler.frontend.quiet import without_syntax_warnings
from nbcompiler.ir.source import SourceFile
from nbcompiler.magics.cells import RecentCells, ends_in_semicolon, file_of_body, run_body
from nbcompiler.magics.wrappers import Wrapper
from nbcompiler.ops.devices import DEVICES
from nbcompiler.runtime.cuda.discovery import what_is_missing
from nbcompiler.runtime.tracebacks import tidy

FLAGS = magic_arguments.MagicArgumentParser(prog="%script")
FLAGS.add_argument("state", nargs="?", choices=("on", "off"))
FLAGS.add_argument("--device", choices=DEVICES)

NOTHING = compile("", __file__, "exec")


class Switch:
    """Compile every later cell, with no magic line.

        %script on [--device cpu|cuda]
        %script off
        %script              say which it is

    Cells give Python's answers, and all that IPython allows in them still works. What cannot be compiled, or would not
    gain, runs as Python in silence: `f.explain(x, y)` says where each line of a function runs, and why.
    """

    def __init__(self, shell: Any, cells: RecentCells) -> None:
        self.shell, self.cells, self.__name__ = shell, cells, "script"
        self.device: str | None = None
        """None while the switch is off."""
        self.original: Callable[..., Any] | None = None
        self.has_reported = False

    def __call__(self, line: str) -> None:
        flags = FLAGS.parse_args(line.partition("#")[0].split())
        if flags.state == "off":
            self.turn_off()
        elif flags.state or flags.device:
            self.turn_on(flags.device or "cpu")
        else:
            print(
                f"%script is on, for the {'CPU' if self.device == 'cpu' else 'GPU'}"
                if self.device
                else "%script is off"
            )

    def turn_on(self, device: str) -> None:
        if self.shell.user_ns is not self.shell.user_global_ns:
            raise UsageError("%script on needs a shell whose variables are globals, and an embedded one's are not")
        if device == "cuda" and (missing := what_is_missing()):
            print(f"%script: there is no GPU to run on, so cells are compiled for the CPU. {missing}", file=sys.stderr)
            device = "cpu"
        self.device = device
        if self.original is None:
            self.original, self.shell.run_ast_nodes = self.shell.run_ast_nodes, self.run_ast_nodes

    def turn_off(self) -> None:
        """If another extension has wrapped the method since, ours stays beneath it and passes cells on."""
        self.device = None
        if self.shell.run_ast_nodes == self.run_ast_nodes:
            self.shell.run_ast_nodes, self.original = self.original, None

    @property
    def context(self) -> Context:
        return Context(self.shell.user_ns, device=self.device or "cpu", on_fault=self.report)

    def report(self, fault: CompilerFault) -> None:
        if not self.has_reported:
            self.has_reported = True
            print(fault.notice, file=sys.stderr)

    async def run_ast_nodes(
        self,
        nodelist: list[ast.stmt],
        cell_name: str,
        interactivity: str = "last_expr",
        compiler: Any = compile,
        result: Any = None,
    ) -> Any:
        assert self.original is not None
        self.has_reported = False
        if self.device and nodelist and result and compiler is self.shell.compile:
            if timed := _as_timed_cell(nodelist):
                nodelist = timed
            else:
                cell = self._cell(nodelist, cell_name, interactivity, result.info.raw_cell)
                nodelist, compiler = list(cell.steps), _Compiler(compiler, cell)
        return await self.original(nodelist, cell_name, interactivity=interactivity, compiler=compiler, result=result)

    def _cell(self, statements: list[ast.stmt], name: str, interactivity: str, raw: str) -> _SwitchedCell:
        def make() -> _SwitchedCell:
            cell = _SwitchedCell(SourceFile(name, lines), self.context, self.shell.compile)
            cell.lay_out(statements, interactivity)
            return cell

        lines = tuple(linecache.getlines(name))
        if self.shell.ast_transformers:  # they may make something else of the same text
            return make()
        return self.cells.get((raw, lines, interactivity, self.device), make)

    def run_timed(self, magic: str, line: str, body: str) -> Any:
        """`%%time` and `%%prun` compile their cell for themselves, where the switch would not see it."""
        shell, wrapper = self.shell, Wrapper(magic, line)
        try:
            with without_syntax_warnings():
                compile(shell.transform_cell(body), "<timed cell>", "exec", dont_inherit=True)
        except SyntaxError:
            return shell.run_cell_magic(magic, line, body)
        cell = self.cells.get(
            (wrapper, body, self.device),
            lambda: Cell(file_of_body(shell, [str(wrapper)], body), self.context, shell.compile),
        )
        value = wrapper.run(shell, partial(run_body, shell, cell))
        return None if ends_in_semicolon("".join(cell.file.lines)) else value


def _as_timed_cell(statements: list[ast.stmt]) -> list[ast.stmt] | None:
    """IPython has made a call of `run_cell_magic` of such a cell. This calls `run_timed` in its place."""
    match statements:
        case [ast.Expr(ast.Call(ast.Attribute(shell, "run_cell_magic"), [magic, _, ast.Constant(str(body))]) as call)]:
            is_timed = isinstance(magic, ast.Constant) and magic.value in ("time", "prun")
            if is_timed and ast.unparse(shell) == "get_ipython()" and body.strip()[:2] not in ("", "%%"):
                method = ast.parse("get_ipython().find_line_magic('script').run_timed", mode="eval").body
                return [ast.copy_location(ast.Expr(ast.copy_location(ast.Call(method, call.args, []), call)), call)]
    return None


@dataclass
class _SwitchedCell(Cell):
    steps: dict[ast.stmt, Callable[[str], CodeType | None]] = field(default_factory=dict)
    """The statements that IPython is given. Each has what gives its code for a mode, or None to leave it as it is."""

    def lay_out(self, statements: list[ast.stmt], interactivity: str) -> None:
        """A statement that IPython may display stays on its own."""
        count = 0 if interactivity == "all" else len(statements) - 1
        for part in [*parts_of(statements[:count]), *([statement] for statement in statements[count:])]:
            first, last = part[0], part[-1]
            if isinstance(first, ast.FunctionDef | ast.ClassDef):
                self.steps[first] = partial(self._definition_code, first)
                self.steps[ast.copy_location(ast.Pass(), first)] = partial(self._after_definition, first)
            elif isinstance(first, DEFINITIONS) or leaves_its_frame(first):
                self.steps[first] = lambda mode: None
            else:
                self.steps[last] = partial(self._part_code, part)

    def _definition_code(self, definition: ast.stmt, mode: str) -> CodeType | None:
        return None if leaves_its_frame(definition) else self.plain_code([definition])

    def _after_definition(self, definition: ast.stmt, mode: str) -> CodeType:
        self.compile_definition(definition)
        return NOTHING

    def _part_code(self, part: list[ast.stmt], mode: str) -> CodeType | None:
        """In the mode `single`, Python displays each expression statement, even one inside a loop."""
        is_shown = mode == "single" and isinstance(part[-1], ast.Expr)
        if mode == "single" and not is_shown and any(isinstance(node, ast.Expr) for node in scopes.in_scope(part)):
            return None
        code = self.top_level(part, is_shown).code(self.module_code)
        return code or (self.plain_code(part) if len(part) > 1 else None)

    def show(self, value: Any) -> None:
        sys.displayhook(value)


class _Compiler:
    """Stands in for IPython's compiler while it runs one cell."""

    def __init__(self, compiler: Any, cell: _SwitchedCell) -> None:
        self.compiler, self.cell = compiler, cell

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiler, name)

    def __call__(self, tree: ast.Module | ast.Interactive, name: str, mode: str) -> Any:
        step = self.cell.steps.get(tree.body[0])
        try:
            return (step and step(mode)) or self.compiler(tree, self.cell.file.name, mode)
        except BaseException as error:
            tidy(error)
            raise
