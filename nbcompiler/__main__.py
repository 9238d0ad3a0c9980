"""Run a Python program with all of it compiled, as `%script on` does for a notebook."""

from __future__ import annotations

import argparse
import builtins
import os
import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch.context import Context
from nbcompiler.frontend.quiet import without_syntax_warnings
from nbcompiler.runtime.tracebacks import tidy

OWN_MODULE = sys.modules[__name__]
"""It must stay alive when the program takes its name."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m nbcompiler", description=__doc__)
    parser.add_argument("program", help="a file of Python")
    parser.add_argument("arguments", nargs="*", default=[], help="the program's own")
    program = parser.parse_args(sys.argv[1:2]).program  # all that follows, even `--`, is the program's
    try:
        text = Path(program).read_bytes()
    except OSError as error:
        parser.exit(2, f"{parser.prog}: can't open file {program!r}: [Errno {error.errno}] {error.strerror}\n")
    del sys.argv[0]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    try:
        run_as_main(os.path.abspath(program), text)
    except SystemExit:
        raise
    except BaseException as error:
        tidy(error)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.excepthook = lambda *_: None  # Python then chooses the exit status, and prints nothing more
        raise


def run_as_main(path: str, text: bytes) -> None:
    with without_syntax_warnings():
        compile(text, path, "exec", dont_inherit=True)  # a syntax error is worded by Python
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __file__=path, __cached__=None)
    if sys.version_info < (3, 14):
        module.__annotations__ = {}
    module.__loader__ = SourceFileLoader("__main__", path)
    Cell(source_file(path, decode_source(text)), Context(vars(module), on_fault=lambda fault: _say(fault.notice))).run()


@cache
def _say(notice: str) -> None:
    print(notice, file=sys.stderr)


if __name__ == "__main__":
    main()
