"""`%%script --profile`: run a cell once, as usual, and show where its time went."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from nbcompiler.cell import Cell
from nbcompiler.explore.nests import Place
from nbcompiler.explore.sandbox import CannotRun
from nbcompiler.runtime.cuda.stopwatch import watching


def run_profiled(cell: Cell, run: Callable[[], Any]) -> Any:
    """A cell that is interrupted, or fails, shows the profile of what it had done."""
    from nbcompiler.explore.profiling.lines import Tabulation  # few cells need these, and loading should be quick
    from nbcompiler.explore.profiling.session import Session

    session, statements = Session(), [statement for part in cell.parts for statement in part]
    try:
        with ExitStack() as undo:
            try:
                undo.enter_context(session)
            except CannotRun as refusal:
                raise UsageError(str(refusal)) from None
            undo.callback(lambda: session.know(cell.codes))
            return session.run(run)
    finally:
        if session.times and statements:
            numbers = range(statements[0].lineno, len(cell.file.lines) + 1)
            table = Tabulation(session, session.times[0], (Place(cell.file.name, n, "<module>") for n in numbers))
            display(table.profile("The cell", None, session.compile_seconds))


def run_profiled_on_device(cell: Cell, run: Callable[[], Any]) -> Any:
    from nbcompiler.explore.profiling.device import device_profile

    with watching() as stopwatch:
        try:
            return run()
        finally:
            if timings := stopwatch.read():
                numbers = range(cell.parts[0][0].lineno, len(cell.file.lines) + 1)
                display(device_profile("The cell", timings, (Place(cell.file.name, n, "<module>") for n in numbers)))
