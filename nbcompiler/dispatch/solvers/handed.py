"""The function that a solver gets in place of the user's, if it can call only Python."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from nbcompiler.dispatch.solvers.binding import Binding, Refusal, Terms
from nbcompiler.dispatch.solvers.targets import Adapters, target_of
from nbcompiler.library.solvers import Solver

LIFETIME = 0.02
"""In seconds. A binding is renewed this often, so that it sees what other threads and signal handlers have done."""
PATIENCE = 4
"""How often Python may spoil a binding that saves less in one call than it costs, before Python gets all the calls."""
SPOILT = -1.0
"""The deadline of a binding after which Python has run."""


@dataclass
class Solve:
    """What the functions that are handed to one call of a solver share."""

    adapters: Adapters
    instead: Callable[[Any, Refusal | None], Any]
    """Gives what to call for a function that is not bound."""
    solver: Solver
    delay: int = 0
    """How many of the first calls are Python's."""
    is_alone: bool = True
    """Whether the solver runs no other code of the user's, which might change what has been read ahead."""
    deadlines: list[list[float]] = field(default_factory=list)

    def handed(self, function: Any, result: str) -> Callable[..., Any]:
        """A `partial` adds no frame, and can be pointed elsewhere. To `inspect` it looks like the user's function."""
        handed = partial(own := _Handed(self, function, result))
        own.handed, handed.__wrapped__ = weakref.ref(handed), function  # type: ignore[attr-defined]
        if name := getattr(function, "__name__", None):
            handed.__name__ = name  # type: ignore[attr-defined]
        return handed


class _Handed:
    handed: weakref.ref[partial[Any]]

    def __init__(self, solve: Solve, function: Any, result: str) -> None:
        self.solve, self.function, self.result = solve, function, result
        self.delay, self.patience, self.deadline = solve.delay, float(PATIENCE), [0.0]
        solve.deadlines.append(self.deadline)

    def point_at(self, function: Callable[..., Any]) -> None:
        if handed := self.handed():
            handed.__setstate__((function, (), None, vars(handed)))  # type: ignore[attr-defined]

    def __call__(self, *arguments: Any) -> Any:
        """Bind the function for these arguments, and call it."""
        solve, self.delay = self.solve, self.delay - 1
        if self.delay >= 0:
            return self.function(*arguments)
        self.patience -= self.deadline[0] == SPOILT
        count = solve.solver.varying or len(arguments)
        target = target_of(self.function, count, arguments[count:]) if self.patience > 0 else None
        calls = (math.inf if solve.deadlines[1:] else solve.solver.calls) if solve.is_alone else 1
        binding = target and solve.adapters.bind(
            target, arguments[:count], self.result, Terms(calls, None, solve.solver.own_work)
        )
        if not isinstance(binding, Binding) or not binding.prepare():
            self.function = solve.instead(self.function, binding if isinstance(binding, Refusal) else None)
            self.point_at(self.in_python if solve.deadlines[1:] else self.function)
            return self.in_python(*arguments)
        if self.patience < PATIENCE and binding.saving() > 2 * binding.runner.cost_of_binding:
            self.patience = math.inf
        if solve.is_alone and binding.runner.is_repeatable:
            self.deadline[0] = monotonic() + LIFETIME
            self.point_at(binding.entry(self.deadline, self, self.in_python))
        else:
            self.point_at(self)
        if (outputs := binding.run()) is None:
            return self.in_python(*arguments)
        return outputs[0]

    def in_python(self, *arguments: Any) -> Any:
        """Python may change anything, so no binding outlasts this."""
        for deadline in self.solve.deadlines:
            deadline[0] = SPOILT
        return self.function(*arguments)
