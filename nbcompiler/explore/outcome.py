"""All that a caller can see of one run, and the first difference between two runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbcompiler.explore.compilation import Subject
from nbcompiler.explore.sandbox import arrays_in, sandbox, uncompiled

ROUNDING = 1000
"""How many units of rounding two floats may differ by. Sums in another order, and errors that build up, need many."""
DEEPEST = 12


@dataclass
class Outcome:
    error: Exception | None
    seen: dict[str, Any]
    """The result, the arguments, the globals and the printed text, each under the words that name it."""


def observe(subject: Subject, function: Callable[..., Any]) -> Outcome:
    """Call `function` on copies of the subject's arguments."""
    variables = list(subject.variables.values())
    with sandbox(subject.arguments or (), variables) as box:
        result, error = None, None
        try:
            result = function(*box.arguments)
        except Exception as raised:
            error = raised
        given = arrays_in(box.arguments)
        seen = {
            "the result": result,
            **{f"the argument {name}": value for name, value in zip(subject.unit.parameters, box.arguments)},
            **{f"the {variable.label}": variable.get() for variable, _ in variables},
            "the printed text": box.printed.getvalue(),
            "whether the result is a view of an argument": [
                any(np.may_share_memory(array, other) for other in given) for array in arrays_in(result)
            ],
        }
    return Outcome(error, {"the result": _as_floats(result)} if subject.is_gradient else seen)


def _as_floats(result: Any) -> Any:
    """A gradient has no effects to look at, and gives its function's value as a float."""
    return np.asarray(result, float if type(result) is int else None) if np.isscalar(result) else result


def observe_plain(subject: Subject) -> Outcome:
    def run(*arguments: Any) -> Any:
        with uncompiled(subject.unit.namespace):
            return subject.run_plain(*arguments)

    return observe(subject, run)


def difference(want: Outcome, got: Outcome) -> str | None:
    if repr(type(want.error)) not in map(repr, type(got.error).__mro__):
        return f"it {_ending(got)}, where Python {_ending(want)}"
    return next(
        filter(None, (_differ(value, got.seen[name], name, DEEPEST) for name, value in want.seen.items())), None
    )


def _ending(outcome: Outcome) -> str:
    return "returns" if outcome.error is None else f"raises {type(outcome.error).__name__} ({outcome.error!s:.90})"


def _differ(want: Any, got: Any, where: str, depth: int) -> str | None:
    if want is got or not depth or (callable(want) and callable(got)):
        return None
    if repr(type(want)) != repr(type(got)):  # each run of a cell makes its classes anew
        return f"{where} has type {type(got).__name__}, not {type(want).__name__}"
    if isinstance(want, np.ndarray | np.generic | float | complex):
        return _numbers_differ(np.asarray(want), np.asarray(got), where, depth)
    if isinstance(want, list | tuple):
        if len(want) != len(got):
            return f"{where} has {len(got)} items, not {len(want)}"
        items = (_differ(w, g, f"item {k} of {where}", depth - 1) for k, (w, g) in enumerate(zip(want, got)))
        return next(filter(None, items), None)
    if isinstance(want, dict):
        return _differ(list(want.items()), list(got.items()), where, depth - 1)
    if isinstance(want, np.random.Generator):
        return _differ(want.bit_generator.state, got.bit_generator.state, f"the state of {where}", depth - 1)
    if isinstance(want, int | str | bytes | set | frozenset | range | slice):
        return None if want == got else f"{where} is {got!r:.60}, not {want!r:.60}"
    try:
        states = [value.__reduce_ex__(4)[1:3] for value in (want, got)]
    except TypeError:  # a generator or a file shows nothing without being used up
        return None
    return _differ(states[0], states[1], "", depth - 1) and f"{where} is {got!r:.60}, not {want!r:.60}"


def _numbers_differ(want: np.ndarray[Any, Any], got: np.ndarray[Any, Any], where: str, depth: int) -> str | None:
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{where} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind not in "biufc":
        return _differ(want.tolist(), got.tolist(), where, depth - 1)
    if want.dtype.kind in "fc":
        # An element that cancels to nearly nothing is judged against a typical one.
        tolerance = min(ROUNDING * float(np.finfo(want.dtype).eps), 0.01)
        finite = np.abs(want[np.isfinite(want)])
        with np.errstate(all="ignore"):
            typical = float(np.median(finite)) if finite.size else 0.0
            same = np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
    else:
        same = want == got
    if np.all(same):
        return None
    index = tuple(map(int, np.argwhere(~same)[0])) if want.ndim else ()
    return f"{where} holds {got[index]!s}{f' at {list(index)}' if index else ''}, not {want[index]!s}"
