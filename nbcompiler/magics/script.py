"""`%%script`."""

from __future__ import annotations

import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.magics.script import ScriptMagics
from IPython.display import display
from IPython.utils.process import arg_split  # type: ignore[attr-defined]

from nbcompiler.cell import Cell
from nbcompiler.dispatch.context import Context
from nbcompiler.magics.cells import RecentCells, ends_in_semicolon, file_of_body, run_body
from nbcompiler.magics.checking import run_checked
from nbcompiler.magics.exploring import ExploringCell
from nbcompiler.magics.notices import Notices
from nbcompiler.magics.profiling import run_profiled, run_profiled_on_device
from nbcompiler.magics.wrappers import split_wrapper
from nbcompiler.ops.devices import DEVICES
from nbcompiler.runtime.cuda.discovery import what_is_missing

FLAGS = magic_arguments.MagicArgumentParser(prog="%%script")
FLAGS.add_argument("--explore", action="store_true")
FLAGS.add_argument("--profile", action="store_true")
FLAGS.add_argument("--check", action="store_true")
FLAGS.add_argument("--strict", action="store_true")
FLAGS.add_argument("--device", choices=DEVICES, default="cpu")


class ScriptMagic:
    """Compile a cell of ordinary Python and NumPy.

        %%script [--explore] [--profile] [--check] [--strict] [--device cpu|cuda]

    The answers, the printed text and the errors are Python's, and the cell shares the notebook's variables. Its
    statements are compiled as they run. Its functions are compiled at their first call, from any cell, along with the
    helpers that they call, wherever those were defined. `%%time`, `%%timeit`, `%%prun` or `%%capture` may stand on the
    line above or below. To compile every cell, use `%script on`.

    --explore      Open a widget that steps through the compiler's passes.
    --profile      Run the cell once, and show the time of each line, with the reasons for the costliest.
    --check        First run the cell both ways, on copies. Say whether they agree, and how much quicker it is.
    --strict       Refuse a line that would run as Python, and a value that does not fit its type hint.
    --device cuda  Run the array work on an NVIDIA GPU.

    For a function `f` of the cell:

        f.explain(x, y)     where each line runs (native, library or python), and why
        f.profile(x, y)     the time of each line, beside plain Python's
        %explore f(x, y)    the passes, for that call
        f.py_func(x, y)     the original, in plain Python

    A first call takes seconds, so time the second. Another dtype or rank compiles again, and so does an edited helper;
    another size or a changed global does not. Machine code is cached on disk, under NBCOMPILER_CACHE_DIR if it is set.

    With the name of a program, as in `%%script bash`, this is IPython's own magic.
    """

    def __init__(self, shell: Any, cells: RecentCells, notices: Notices) -> None:
        self.shell, self.cells, self.notices = shell, cells, notices
        self.original: Callable[[str, str], Any] = shell.find_cell_magic("script")
        self.__name__, self.has_said_no_gpu = "script", False

    def __call__(self, line: str, cell: str) -> Any:
        if (flags := _flags_of(line)) is None:
            return self.original(line, cell)
        if flags.device == "cuda" and not self.has_said_no_gpu and (missing := what_is_missing()):
            self.has_said_no_gpu = True
            print(f"%%script: there is no GPU to run on, so this can only be explored. {missing}", file=sys.stderr)
        if flags.profile and flags.device == "cuda" and (missing := what_is_missing()):
            raise UsageError(f"there is no GPU to time the kernels on. {missing}")
        shell, (wrapper, body) = self.shell, split_wrapper(cell)

        def make(kind: type[Cell] = Cell) -> Cell:
            file = file_of_body(shell, [f"%%script {line}", *([str(wrapper)] if wrapper else [])], body)
            return kind(file, Context(shell.user_ns, flags.strict, self.notices, flags.device), shell.compile)

        runner = make(ExploringCell) if flags.explore else self.cells.get((line, cell), make)
        run: Callable[[], Any] = partial(run_body, shell, runner)
        run = partial(wrapper.run, shell, run) if wrapper else run
        if flags.profile:
            run = partial(run_profiled if flags.device == "cpu" else run_profiled_on_device, runner, run)
        try:
            value = run_checked(shell, make() if flags.explore else runner, run) if flags.check else run()
            return None if value is None or ends_in_semicolon("".join(runner.file.lines)) else value
        finally:  # a cell that failed is the one most worth exploring
            if isinstance(runner, ExploringCell) and (explorer := runner.explorer()):
                display(explorer)


@lru_cache(maxsize=32)
def _flags_of(line: str) -> Namespace | None:
    """None if the line is for IPython's own magic."""
    if _names_a_program(line):
        return None
    try:
        flags: Namespace = FLAGS.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        raise UsageError(str(error)) from None
    return flags


def _names_a_program(line: str) -> bool:
    first = next(iter(line.split()), "#")
    if first in ("on", "off"):
        raise UsageError(f"the switch is a line magic, with one percent sign: %script {first}")
    if first.startswith("#") or first.partition("=")[0] in FLAGS._option_string_actions:
        return False
    _, rest = ScriptMagics.shebang.parser.parse_known_args(arg_split(line, posix=sys.platform != "win32"))
    return any(not word.startswith("-") for word in rest)
