"""What stands in the user's code for a call of a solver.

    quad(f, 0, 1)    ->    site.prepare(quad, f, 0, 1)()

The site gives something to call with no arguments. That is the solver with native code in place of the function; or, if
the site has found the answer already, just that. Either way the user's own frame calls the solver, so its warnings
name the user's line.
"""

from __future__ import annotations

import dis
import inspect
import math
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.dispatch.backoff import Pause
from nbcompiler.dispatch.solvers import low_level, stepping
from nbcompiler.dispatch.solvers.binding import Refusal
from nbcompiler.dispatch.solvers.handed import Solve
from nbcompiler.dispatch.solvers.nested import Nested
from nbcompiler.dispatch.solvers.targets import MOST_ADAPTERS, Adapters, with_globals
from nbcompiler.library.solvers import BRACKETING, NESTED, SOLVERS, Solver, solver_of
from nbcompiler.ops.values.classes import is_plain_class
from nbcompiler.ops.values.scripted import original
from nbcompiler.passes.regions.cost_model import is_eager

CALLS_BEFORE_COMPILING = 5000
"""For a solver that a cell calls just once, and a function with no loop. Fewer take less time than a compilation."""
CALLS_BETWEEN_VERDICTS = 50
"""A function that was too small to gain is judged again after so many calls of its solver on the same sizes."""


class _Known(NamedTuple):
    solver: Solver
    names: list[str]
    """Of the parameters that may be given by position."""
    needed: frozenset[str]
    allowed: frozenset[str] | None
    """None if it takes any keywords."""


@lru_cache(maxsize=64)
def _known(function: FunctionType) -> _Known | None:
    if not (solver := solver_of(function)):
        return None
    own = inspect.signature(function).parameters
    names = [name for name, parameter in own.items() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
    needed = frozenset(name for name in names if own[name].default is inspect.Parameter.empty)
    return _Known(solver, names, needed, None if is_open else frozenset(own))


def _code_of(function: Any) -> CodeType | None:
    function = function.__func__ if type(function) is MethodType else function
    return original(function).__code__ if type(function) is FunctionType else None


@lru_cache(maxsize=256)
def _has_loop(code: CodeType | None) -> bool:
    """A solver that it calls in turn counts as one."""
    steps = dis.get_instructions(code) if code else ()
    return any(
        "JUMP_BACKWARD" in step.opname or (step.opcode in dis.hasname and step.argval in SOLVERS) for step in steps
    )


def _is_function(given: Any) -> bool:
    """As opposed to an option such as `jac="3-point"`, or an object that SciPy looks into."""
    return type(given) in (FunctionType, MethodType, partial) or (callable(given) and is_plain_class(type(given)))


def _is_no_code(option: Any) -> bool:
    return option is None or type(option) in (str, bool) or (type(option) in (tuple, list) and not option)


class _QuickNumPy:
    """`newton` spends most of its time in `np.isclose`, on two numbers. This gives the same answer sooner."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    @staticmethod
    def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
        if {type(a), type(b), type(rtol), type(atol)} <= {float, np.float64}:
            distance, most = abs(float(a) - float(b)), float(atol) + float(rtol) * abs(float(b))
            if math.isfinite(distance + most):
                return distance <= most or a == b
        return np.isclose(a, b, rtol=rtol, atol=atol)


@cache
def _with_quick_isclose(newton: Any) -> Any:
    return with_globals(newton, np=_QuickNumPy())


class Site:
    def __init__(
        self, adapters: Adapters, compiled: Callable[[Any], Any], is_repeated: bool, on_vain: Callable[[], None] | None
    ) -> None:
        """`compiled` compiles a helper. `on_vain` is given if the site always hands over the same code."""
        self.adapters, self.compiled, self.is_repeated, self.on_vain = adapters, compiled, is_repeated, on_vain
        self.refused: dict[Hashable, Callable[[], bool]] = {}
        """The kinds of call that have nothing to gain, each with a test of whether that may have changed."""
        self.latest: tuple[Hashable, list[Any]] = None, []
        """The kind of the last call that was judged, and the shapes of its arrays."""
        self.pause = Pause()
        """While it lasts, further calls like that one get the user's own function."""

    @property
    def is_in_vain(self) -> bool:
        """Whether the call may as well stand as it was written."""
        return bool(self.on_vain and self.refused) and not any(is_outdated() for is_outdated in self.refused.values())

    def prepare(self, function: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
        """A call that does not fit the solver's parameters is left as it is, for Python to refuse."""
        kind = None
        if args and (type(args[0]) is FunctionType or _code_of(args[0])):
            extra = kwargs.get("args")
            kind = id(function), id(args[0].__code__), type(extra) is tuple and (*map(type, extra),)
            if (is_outdated := self.refused.get(kind)) and not is_outdated():
                return partial(function, *args, **kwargs)
            given = (*args, *kwargs.values(), *(extra if type(extra) is tuple else ()))
            call = kind, [each.shape for each in given if type(each) is np.ndarray]
            if call == self.latest and self.pause.calls and next(self.pause.calls, False):
                return partial(function, original(args[0]), *args[1:], **kwargs)
            self.latest = call
            self.pause.end()
        if type(function) is not FunctionType or not (known := _known(function)):
            return partial(function, *args, **kwargs)
        (solver, names, needed, allowed), name = known, function.__name__
        named = dict(zip(names, args), **kwargs)
        if len(named) < len(args) + len(kwargs) or not needed <= named.keys() <= (allowed or named.keys()):
            return partial(function, *args, **kwargs)
        own = named[names[0]]
        delay = 0 if self.is_repeated or is_eager() or _has_loop(_code_of(own)) else CALLS_BEFORE_COMPILING
        if name in NESTED:
            return partial(Nested(self.adapters, function, named, delay, partial(self._instead, kind)).solver, **named)
        if (name == "quad" or name in BRACKETING) and not delay:
            answer = low_level.answer(self.adapters, function, own, {k: x for k, x in named.items() if k != names[0]})
            if isinstance(answer, Refusal):
                return partial(function, **(named | {names[0]: self._instead(kind, own, answer)}))
            if answer is not None:
                return answer
        if name == "solve_ivp" and (options := stepping.options_for(self.adapters, named, delay)):
            handed = self._handed(solver, named | {"method": None}, delay + stepping.CALLS_TO_START, None)
            return partial(function, **(named | handed | options))
        if name == "newton":
            function, kind = _with_quick_isclose(function), None
        return partial(function, **(named | self._handed(solver, named, delay, kind)))

    def _instead(self, kind: Hashable, function: Any, refusal: Refusal | None) -> Any:
        """What the solver calls if a function is not bound. One that loops may yet gain from being compiled."""
        if kind and refusal is not None and not refusal.is_outdated and not _has_loop(_code_of(function)):
            self.pause.begin(CALLS_BETWEEN_VERDICTS)
        if refusal is not None and refusal.is_for_bits:
            return original(function)
        chosen = self.compiled(function) if _has_loop(_code_of(function)) else function
        if kind and refusal is not None and refusal.is_outdated and chosen is function:
            if len(self.refused) < MOST_ADAPTERS:
                self.refused[kind] = refusal.is_outdated
                if self.on_vain:
                    self.on_vain()
        return chosen

    def _handed(self, solver: Solver, named: dict[str, Any], delay: int, kind: Hashable) -> dict[str, Any]:
        """A method of the user's own, or a pool of workers, must get the very function."""
        options = named.get("options")
        if callable(named.get("method")) or "workers" in named or (isinstance(options, dict) and "workers" in options):
            return {}
        given = {name: function for name in solver.functions if _is_function(function := named.get(name))}
        is_alone = all(_is_no_code(named.get(name)) for name in (*solver.others, *solver.functions.keys() - given))
        solve = Solve(self.adapters, partial(self._instead, kind if len(given) == 1 else None), solver, delay, is_alone)
        return {name: solve.handed(function, solver.functions[name]) for name, function in given.items()}
