"""CPython with NumPy is the oracle: run the same text both ways, and compare all that a caller can see."""

import contextlib
import copy
import enum
import io
import linecache
import numbers
import random
import textwrap
import traceback
import warnings
from collections import deque
from dataclasses import dataclass
from typing import Any
from unittest import mock
from weakref import WeakSet

import numpy as np

import nbcompiler
from nbcompiler.dispatch.runner import RUNNERS

TOLERANCE = {2: 2e-3, 4: 1e-6, 8: 2e-13}  # relative, by bytes per real number
ROUNDING_OF_A_WHOLE_PROGRAM = 50
"""The slack for a benchmark: programs that iterate or subtract magnify the few ulp that one op may differ by."""
LONG_SUMS_DRIFT = not np.isclose(np.full(2_000_000, 0.1, np.float32).sum(), 200_000, rtol=1e-6)
"""An older NumPy adds blocks one after another, and its long sums of float32 are too far out to compare with."""
PLACEMENTS = ("native", "library", "python")
PRELUDE = "import math; import numpy as np\n"


def plain(source):
    """The namespace that Python itself makes of some text."""
    source = textwrap.dedent(source)
    linecache.cache["<cell>"] = (len(source), None, source.splitlines(True), "<cell>")
    namespace = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), namespace)
    return namespace


def compiled(source, strict=False):
    """The function `f` of some text, in which `np` and `math` are imported on line 1."""
    return nbcompiler.define(PRELUDE + textwrap.dedent(source).lstrip("\n"), strict=strict).f


@dataclass
class Crossings:
    entries: int = 0
    """How often machine code was entered."""
    exits: int = 0
    """How often it left the rest of its work to Python."""


@contextlib.contextmanager
def crossings():
    """Counts what really runs natively, whatever `explain` says."""
    counts, held, before = Crossings(), [], {runner: (runner.entries, runner.exits) for runner in RUNNERS}
    with mock.patch.object(RUNNERS, "add", lambda runner: (held.append(runner), WeakSet.add(RUNNERS, runner))):
        yield counts
    for runner in (*before, *held):
        entries, exits = before.get(runner, (0, 0))
        counts.entries += runner.entries - entries
        counts.exits += runner.exits - exits


def check(source, *calls, placement="native", stages=False, slack=0, leaves=False):
    """Assert that `f` in `source` does what Python does for each call, and that its worst line has `placement`.

    A call is a tuple of arguments, which are copied, or a function that makes one. Results must have Python's bits,
    unless `slack` allows for rounding. A native call that does not raise must run in machine code to its end, unless it
    is one that `leaves` on a rare case. With `stages`, every stage must also round-trip through text and give the
    same outcome. Gives the compiled function.
    """
    ours, theirs = compiled(source), plain(PRELUDE + textwrap.dedent(source).lstrip("\n"))["f"]
    parsed = set()
    for call in calls:
        arguments = call if callable(call) else lambda call=call: copy.deepcopy(call)
        want = observe(theirs, arguments())
        with crossings() as counts:
            assert difference(want, observe(ours, arguments()), slack) is None
        explanation = ours.explain(*arguments())
        assert placement in (worst_of(explanation), None), explanation
        if placement == "native" and not want.raised:
            assert counts.entries and (leaves or not counts.exits), counts
        distinct = {str(stage.graph): stage for stage in ours.stages(*arguments())} if stages else {}
        for text, stage in distinct.items():
            assert text in parsed or str(nbcompiler.ir.parse(text)) == text, stage.name
            parsed.add(text)
            assert difference(want, observe(stage.run, arguments()), slack, warns=False) is None, stage.name
    return ours


def worst_of(explanation):
    """The worst placement of any work. The Python that only joins regions together is no work."""
    return max((line.work for line in explanation.lines if line.work), key=PLACEMENTS.index, default="native")


@dataclass
class Outcome:
    """Everything that a caller can see of one call."""

    result: Any
    raised: list[str]  # the exception's class and its bases, by name
    message: str
    own_message: bool  # whether the program's own `raise` or `assert` worded it
    arguments: Any
    shared: list[bool]  # for each returned array, whether it overlaps each other array
    printed: str
    warned: set[tuple[str, str, int]]  # the class, the message, and the line if it is the program's own


def observe(function: Any, arguments: tuple) -> Outcome:
    """Make one call and record it as plain data."""
    result, raised, message, own = None, [], "", False
    with contextlib.redirect_stdout(io.StringIO()) as out, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # it names temporary files
        try:
            result = function(*arguments)
        except Exception as error:
            raised, message = [kind.__name__ for kind in type(error).__mro__], str(error)
            frame = traceback.extract_tb(error.__traceback__)[-1]
            own = frame.filename == "<cell>" and (frame.line or "").startswith(("raise", "assert"))
    returned, given = _arrays(result), _arrays(arguments)
    shared = [np.shares_memory(a, b) for i, a in enumerate(returned) for b in given + returned[:i]]
    warned = {(w.category.__name__, str(w.message), w.lineno * w.filename.startswith("<")) for w in heard}
    return Outcome(_plain(result), raised, message, own, _plain(arguments), shared, out.getvalue(), warned)


def difference(want: Outcome, got: Outcome, slack: float = 0, warns: bool = True) -> str | None:
    """The first visible difference between two outcomes, or None. Only the CPU's machine code `warns`."""
    same_class = want.raised[0] in got.raised if want.raised else not got.raised
    if not same_class or (want.own_message and want.message != got.message):
        return f"wanted {_ending(want)}, got {_ending(got)}"
    return (
        _differ(want.result, got.result, "result", slack)
        or _differ(want.arguments, got.arguments, "arguments", slack)
        or ("the result shares memory differently" if want.shared != got.shared else None)
        or (f"printed {got.printed!r}, not {want.printed!r}" if want.printed != got.printed else None)
        or (f"warned {sorted(got.warned)}, not {sorted(want.warned)}" if warns and want.warned != got.warned else None)
    )


def _ending(outcome: Outcome) -> str:
    if not outcome.raised:
        return "a value"
    return f"{outcome.raised[0]}: {' '.join(outcome.message.split())[:90]}"


def _arrays(value: Any) -> list[np.ndarray]:
    if isinstance(value, np.ndarray):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [a for item in value for a in _arrays(item)] if isinstance(value, list | tuple) else []


def _plain(value: Any) -> Any:
    """A copy that can cross to a process which lacks the cell's classes."""
    if isinstance(value, enum.Enum):
        return (type(value).__name__, value.name)
    if isinstance(value, dict):
        return (type(value).__name__, [(_plain(k), _plain(v)) for k, v in value.items()])
    if isinstance(value, list | tuple | set | deque):
        return (type(value).__name__, [_plain(item) for item in value])
    if isinstance(value, random.Random):
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return _plain(value.bit_generator.state)
    if isinstance(value, np.ndarray | np.generic | numbers.Number | str | bytes | range | None):
        return copy.deepcopy(value)
    if callable(value):
        return "a callable"
    return (type(value).__name__, _plain(vars(value)) if hasattr(value, "__dict__") else repr(value))


def _differ(want: Any, got: Any, where: str, slack: float) -> str | None:
    if type(want) is not type(got):
        return f"{where} is {type(got).__name__} {got!r:.40}, not {type(want).__name__} {want!r:.40}"
    if isinstance(want, list | tuple):
        if len(want) != len(got):
            return f"{where} has {len(got)} items, not {len(want)}"
        return next(filter(None, (_differ(w, g, where, slack) for w, g in zip(want, got))), None)
    if isinstance(want, np.ma.MaskedArray):
        parts = ([a.filled(0), np.ma.getmaskarray(a)] for a in (want, got))
        return _differ(*parts, where, slack)
    if isinstance(want, np.ndarray | np.generic | float | complex):
        want, got = np.asarray(want), np.asarray(got)
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"{where} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        same = _close(want, got, slack) if want.dtype.kind in "fc" else want == got
        return None if np.all(same) else f"{where} holds {got[~same].flat[0]}, not {want[~same].flat[0]}"
    return None if want == got else f"{where} is {got!r:.60}, not {want!r:.60}"


def _close(want: np.ndarray, got: np.ndarray, slack: float) -> np.ndarray:
    """Equal up to rounding, judged against each value and against the typical one. Zeros keep their sign."""
    tolerance = slack * TOLERANCE.get(want.real.dtype.itemsize, TOLERANCE[8])
    finite = np.abs(want[np.isfinite(want)])
    typical = float(np.median(finite)) if finite.size > 64 else 0.0
    with np.errstate(all="ignore"):
        close = np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
    flipped = (want == 0) & (got == 0) & (np.signbit(want.real) != np.signbit(got.real))
    return np.asarray(close & ~flipped)
