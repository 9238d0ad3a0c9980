"""`%%script --check`: run a cell as Python and compiled, on copies, and say whether they agree and how much quicker."""

from __future__ import annotations

import ast
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.error import StdinNotImplementedError

from nbcompiler.cell import DEFINITIONS, Cell
from nbcompiler.compiling import WATCHERS
from nbcompiler.explore.outcome import Outcome, difference
from nbcompiler.explore.reach import Reach
from nbcompiler.explore.sandbox import CannotRun, sandbox
from nbcompiler.ops.values.scripted import original, script_of

QUESTION = (
    "This cell reaches `{name}`, whose effects are unknown, and --check would run it three or four times. Variables, "
    "printed text and random state are protected; files and anything else are not. Check it? (y/[n])"
)


def run_checked(shell: Any, cell: Cell, run: Callable[[], Any]) -> Any:
    """The copies leave no trace. Then the cell runs as usual, and that is the compiled run that is timed."""
    try:
        verdict, plain_seconds = _compare(shell, cell)
    except CannotRun as error:
        verdict, plain_seconds = f"not checked. {error}", None
    try:
        with _Stopwatch() as watch:
            value = run()
        if plain_seconds is not None:
            speed_up = plain_seconds / watch.seconds
            verdict += f" Python took {_duration(plain_seconds)} and compiled code {_duration(watch.seconds)}"
            verdict += f": {speed_up:.{1 if speed_up < 10 else 0}f} times as fast."
        return value
    finally:
        print(f"%%script --check: {verdict}")


def _compare(shell: Any, cell: Cell) -> tuple[str, float | None]:
    statements, namespace = [statement for part in cell.parts for statement in part], cell.context.namespace
    if all(isinstance(statement, DEFINITIONS) for statement in statements):
        raise CannotRun("The cell calls none of its functions, so add a call.")
    plain = Cell(cell.file, cell.context, cell.compile)
    reach = Reach(plain.module_code(statements), namespace)
    if reach.suspect and not _is_allowed(shell, QUESTION.format(name=reach.suspect)):
        raise CannotRun(f"The cell reaches `{reach.suspect}`, whose effects are unknown.")

    def run_plain() -> Any:
        for variable in reach.variables:  # the helpers run as Python too, and the sandbox puts them back
            if script_of(helper := variable.get()):
                variable.set(original(helper))
        return plain.as_python(statements, isinstance(statements[-1], ast.Expr))

    (want, seconds), (got, _) = _observe(reach, run_plain), _observe(reach, cell.run)
    if not (problem := difference(want, got)):
        ending = f" Both raise {type(want.error).__name__}." if want.error else ""
        return f"compiled code agrees with Python.{ending}", None if want.error else seconds
    if unsteady := difference(want, _observe(reach, run_plain)[0]):
        return f"Python gives another answer on each run, so there is nothing to compare: {unsteady}.", seconds
    return f"compiled code DIFFERS from Python: {problem}.", seconds


def _is_allowed(shell: Any, question: str) -> bool:
    try:
        return bool(shell.ask_yes_no(question, default="n"))
    except StdinNotImplementedError:  # there is nobody to ask, as under nbconvert
        return False


def _observe(reach: Reach, run: Callable[[], Any]) -> tuple[Outcome, float]:
    variables = sorted(reach.variables, key=lambda variable: variable.name)
    with sandbox((), [(variable, variable.get()) for variable in variables]) as box:
        value, error = None, None
        with _Stopwatch() as watch:
            try:
                value = run()
            except Exception as raised:
                error = raised
        seen = {f"the variable {variable.name}": original(variable.get()) for variable in variables}
    return Outcome(
        error, {**seen, "the cell's value": value, "the printed text": box.printed.getvalue()}
    ), watch.seconds


class _Stopwatch:
    """It stands still during compilations."""

    seconds = 0.0

    def __enter__(self) -> _Stopwatch:
        WATCHERS[self], self._depth = self._paused, 0
        self.seconds -= time.perf_counter()
        return self

    def __exit__(self, *error: object) -> None:
        self.seconds += time.perf_counter()
        del WATCHERS[self]

    @contextmanager
    def _paused(self, work: str) -> Iterator[None]:
        start, self._depth = time.perf_counter(), self._depth + 1
        try:
            yield
        finally:
            self._depth -= 1
            self.seconds -= 0 if self._depth else time.perf_counter() - start


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
