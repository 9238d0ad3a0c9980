"""Runs a compiled cell inside one of IPython's cell magics that take Python, such as `%%time`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from IPython.core.error import UsageError

from nbcompiler.explore.sandbox import holding
from nbcompiler.ops.values.variables import Variable

WRAPPERS = ("time", "timeit", "prun", "capture")
TIMEIT_OPTIONS = "n:r:tcp:qov:"


class Wrapper(NamedTuple):
    name: str
    line: str

    def __str__(self) -> str:
        return f"%%{self.name} {self.line}"

    def run(self, shell: Any, body: Callable[[], Any]) -> Any:
        """The magic is given a call of the body, by a name that lasts only as long as it runs."""
        line, calls = self.line, {"_compiled_cell": body}
        if self.name == "timeit":  # its setup would set the locals of a function, which the cell cannot see
            magics = shell.find_cell_magic("timeit").__self__
            _, setup = magics.parse_options(line, TIMEIT_OPTIONS, posix=False, strict=False, preserve_non_opts=True)
            code = shell.compile(shell.compile.ast_parse(shell.transform_cell(setup)), "<timeit setup>", "exec")
            calls["_compiled_cell_setup"] = lambda: exec(code, shell.user_ns)
            line = f"{line.removesuffix(setup.strip())} _compiled_cell_setup()"
            exec(code, shell.user_ns)
            body()  # the first run compiles, and is not timed
        with holding((Variable(shell.user_ns, name), call) for name, call in calls.items()):
            return shell.run_cell_magic(self.name, line, "_compiled_cell()")


def split_wrapper(cell: str) -> tuple[Wrapper | None, str]:
    """The cell magic on a cell's first line, if there is one, and the rest."""
    if not (match := re.match(r"\s*%%(\w+)(.*)\n?", cell)):
        return None, cell
    if match[1] not in WRAPPERS:
        allowed = ", ".join(f"%%{name}" for name in WRAPPERS)
        raise UsageError(f"%%{match[1]} cannot follow %%script. These can: {allowed}")
    return Wrapper(match[1], match[2].strip()), "\n" * cell.count("\n", 0, match.start(1)) + cell[match.end() :]
