"""Multiple integrals. SciPy's own code nests the calls of `quad`, and each innermost one is tried natively."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from time import monotonic
from typing import Any

from nbcompiler.dispatch.solvers import low_level
from nbcompiler.dispatch.solvers.binding import Refusal
from nbcompiler.dispatch.solvers.handed import LIFETIME
from nbcompiler.dispatch.solvers.low_level import FINITE_RANGE
from nbcompiler.dispatch.solvers.targets import Adapters, with_globals

LIMITS = {"gfun": 1, "hfun": 1, "qfun": 2, "rfun": 2}
"""The parameters that may be functions, each with its number of arguments."""


@cache
def _with_own_method(cls: Any) -> Any:
    """A subclass whose `integrate` is the function that each instance holds as `method`."""

    def integrate(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.method(self, *args, **kwargs)

    return type(cls.__name__, (cls,), {"integrate": integrate})


class Nested:
    """One call of `dblquad`, `tplquad` or `nquad`. `solver` takes its arguments."""

    def __init__(
        self,
        adapters: Adapters,
        solver: Any,
        named: dict[str, Any],
        delay: float,
        on_refusal: Callable[..., object],
    ) -> None:
        self.adapters, self.named, self.delay, self.namespace = adapters, named, delay, solver.__globals__
        self.args = () if named.get("args") is None else named["args"]
        self.binding: Any = None
        self.deadline, self.is_alone = 0.0, False
        self.original, self.on_refusal = solver, on_refusal

    @property
    def solver(self) -> Any:
        if not {"quad", "nquad", "_NQuad"} <= self.namespace.keys() or type(self.args) is not tuple:
            return self.original
        nquad = with_globals(self.namespace["nquad"], _NQuad=self._levels)
        return nquad if self.original is self.namespace["nquad"] else with_globals(self.original, nquad=nquad)

    def _levels(self, *args: Any) -> Any:
        own = _with_own_method(cls := self.namespace["_NQuad"])(*args)
        own.method = with_globals(cls.integrate, quad=self._quad)
        return own

    def _has_harmless_limits(self) -> bool:
        """Whether nothing of the user's that runs between two inner integrals can spoil a binding."""
        if "ranges" in self.named:
            return not self.named.get("opts") and not any(map(callable, self.named["ranges"]))
        limits = ((limit, count) for name, count in LIMITS.items() if callable(limit := self.named.get(name)))
        return all(self.adapters.is_harmless(limit, (0.0,) * count, ()) for limit, count in limits)

    def _quad(self, function: Any, a: Any, b: Any, args: tuple[Any, ...], **options: Any) -> Any:
        quad = self.namespace["quad"]
        if function is not self.named["func"]:
            return quad(function, a, b, args, **options)
        self.delay -= FINITE_RANGE.calls
        if self.delay < 0 and (attempt := low_level.integration(quad, a, b, **options)):
            outer = args[: len(args) - len(self.args)]
            if not self.is_alone or monotonic() > self.deadline:
                self.is_alone = self.is_alone if self.binding else self._has_harmless_limits()
                terms = FINITE_RANGE._replace(calls=2 * FINITE_RANGE.calls) if self.is_alone else FINITE_RANGE
                self.binding = low_level.bind(self.adapters, function, (0.0, *outer), self.args, terms)
                if isinstance(self.binding, Refusal):
                    self.on_refusal(function, self.binding)
                self.deadline, self.delay = monotonic() + LIFETIME, 0 if self.binding else math.inf
            if self.binding and (answer := low_level.tried(self.binding, attempt, outer)) is not None:
                return answer()
        self.deadline = 0.0
        return quad(function, a, b, args, **options)
