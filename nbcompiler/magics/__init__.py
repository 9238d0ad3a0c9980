"""`%%script` and `%explore`: the only part of nbcompiler that knows IPython."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import leading_indent
from IPython.core.magics.script import ScriptMagics
from IPython.display import display
from IPython.utils.process import arg_split  # type: ignore[attr-defined]

from nbcompiler.cell import Cell, source_file, split_lines
from nbcompiler.compiling import WATCHERS
from nbcompiler.dispatch.backoff import end_pauses
from nbcompiler.dispatch.context import Context
from nbcompiler.magics.exploring import ExploreMagic, ExploringCell, release_widgets
from nbcompiler.magics.notices import Notices
from nbcompiler.magics.progress import show_if_slow
from nbcompiler.ops.devices import DEVICES
from nbcompiler.runtime.cuda.discovery import what_is_missing

FLAGS = magic_arguments.MagicArgumentParser(prog="%%script")
FLAGS.add_argument("--explore", action="store_true")
FLAGS.add_argument("--strict", action="store_true")
FLAGS.add_argument("--device", choices=DEVICES, default="cpu")


class ScriptMagic:
    """Compile a cell of ordinary Python and NumPy.

        %%script [--explore] [--strict] [--device cpu|cuda]

    It must be the cell's first line. The answers, the printed text and the errors are Python's, and the cell shares the
    notebook's variables. Its statements are compiled as they run. Its functions are compiled at their first call, from
    any cell, along with the helpers that they call, wherever those were defined.

    --explore      Open a widget that steps through the compiler's passes.
    --strict       Refuse a line that would run as Python. Without it, the line runs, and a slow loop gets a notice.
    --device cuda  Run the array work on an NVIDIA GPU.

    For a function `f` of the cell:

        f.explain(x, y)     where each line runs (native, library or python), and why
        %explore f(x, y)    the passes, for that call
        f.py_func(x, y)     the original, in plain Python

    A first call takes seconds, so time the second. Another dtype or rank compiles again, and so does an edited helper;
    another size or a changed global does not. Machine code is cached on disk, under NBCOMPILER_CACHE_DIR if it is set.

    With the name of a program, as in `%%script bash`, this is IPython's own magic.
    """

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.original: Callable[[str, str], Any] = shell.find_cell_magic("script")
        self.__name__, self.has_said_no_gpu = "script", False

    def __call__(self, line: str, cell: str) -> Any:
        if _names_a_program(line):
            return self.original(line, cell)
        try:
            flags = FLAGS.parse_args(shlex.split(line, comments=True))
        except ValueError as error:
            raise UsageError(str(error)) from None
        runner = self.cell(ExploringCell if flags.explore else Cell, line, cell, flags.strict, flags.device)
        if flags.device == "cuda" and not self.has_said_no_gpu and (missing := what_is_missing()):
            self.has_said_no_gpu = True
            print(f"%%script: there is no GPU to run on, so this can only be explored. {missing}", file=sys.stderr)
        try:
            value = runner.run()
            ends_in_semicolon = self.shell.displayhook.semicolon_at_end_of_expression
            return None if value is None or ends_in_semicolon("".join(runner.file.lines)) else value
        except (Exception, KeyboardInterrupt) as error:
            self.shorten(error)
            raise
        finally:  # a cell that failed is the one most worth exploring
            if isinstance(runner, ExploringCell) and (explorer := runner.explorer()):
                display(explorer)

    def cell(self, kind: type[Cell], line: str, text: str, strict: bool, device: str) -> Cell:
        shell = self.shell
        # A comment stands in for the magic's line, so that lines have the numbers that the notebook shows.
        lines = [f"# %%script {line}".rstrip() + "\n", *leading_indent(split_lines(text))]
        source = "".join(shell.input_transformer_manager.do_token_transforms(lines)).rstrip("\n") + "\n"
        running = shell.displayhook.exec_result
        name = shell.compile.cache(source, (running and running.execution_count) or 0, raw_code=source)
        return kind(source_file(name, source), Context(shell.user_ns, strict, Notices(), device), shell.compile)

    def shorten(self, error: BaseException) -> None:
        """Have IPython show the cell's own frames, and not those of the machinery that ran the magic."""
        if not hasattr(error, "_render_traceback_") and error.__traceback__:
            BaseException.with_traceback(error, error.__traceback__.tb_next)
            lines = self.shell.InteractiveTB.structured_traceback(type(error), error, error.__traceback__, tb_offset=0)
            vars(error)["_render_traceback_"] = lines.copy


def _names_a_program(line: str) -> bool:
    first = next(iter(line.split()), "#")
    if first.startswith("#") or first.partition("=")[0] in FLAGS._option_string_actions:
        return False
    _, rest = ScriptMagics.shebang.parser.parse_known_args(arg_split(line, posix=sys.platform != "win32"))
    return any(not word.startswith("-") for word in rest)


def load(shell: Any) -> None:
    unload(shell)
    shell.register_magic_function(ScriptMagic(shell), "cell", "script")
    shell.register_magic_function(ExploreMagic(shell), "line_cell", "explore")
    shell.events.register("pre_run_cell", release_widgets)
    shell.events.register("pre_run_cell", end_pauses)
    if hasattr(shell, "kernel"):  # a terminal cannot take a line back
        WATCHERS[shell] = show_if_slow


def unload(shell: Any) -> None:
    """Put IPython's magic back, unless another extension has replaced ours. A reload makes a new class of that name."""
    WATCHERS.pop(shell, None)
    table = shell.magics_manager.magics["cell"]
    if type(table.get("script")).__module__ == __name__:
        table["script"] = table["script"].original
    for magics in shell.magics_manager.magics.values():
        if type(magics.get("explore")).__module__ == ExploreMagic.__module__:
            del magics["explore"]
    for callback in list(shell.events.callbacks["pre_run_cell"]):
        if getattr(callback, "__module__", None) in (release_widgets.__module__, end_pauses.__module__):
            shell.events.unregister("pre_run_cell", callback)
