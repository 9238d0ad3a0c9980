"""Solvers that call native code directly, with no Python in between: QUADPACK, and the bracketing root finders.

Neither can be stopped from inside. So each is *tried* with a bound region, which changes nothing, and its answer is
kept only if all went well. Otherwise the caller runs the solver again in the ordinary way, for its errors and
the function's warnings.
"""

from __future__ import annotations

import ctypes
import inspect
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from nbcompiler.dispatch.solvers.binding import Binding, Refusal, Terms
from nbcompiler.dispatch.solvers.targets import Adapters, target_of
from nbcompiler.ops.routines import capsule_address
from nbcompiler.runtime.calling.callback import Callback, callback_address

AS_DOUBLE = "math.copysign(value := {}, value)"
"""What C makes of a result: it takes a real number as `math` does, and not a string as `float` would."""
FINITE_RANGE, INFINITE_RANGE, BRACKET = Terms(21, 120), Terms(105, 120), Terms(10, 1200)
"""The bonus is what SciPy spends on each call of a Python function. A root finder tests the result for NaN."""
NUMBERS = frozenset({float, int, np.float64, np.int64})

Answer = Callable[[], Any]
"""Gives what a solver would, and issues its warning as if the solver had been called in its place."""
Attempt = Callable[[Callback], Answer | None]


def bind(adapters: Adapters, function: Any, varying: Sequence[float], args: Any, terms: Terms) -> Any:
    """Gives a `Binding` that can be tried, a `Refusal` or None."""
    target = target_of(function, len(varying), args if isinstance(args, tuple) else (args,))
    binding = target and adapters.bind(target, varying, AS_DOUBLE, terms)
    is_unfit = isinstance(binding, Binding) and not (binding.runner.is_repeatable and binding.prepare())
    return None if is_unfit else binding


def tried(binding: Binding, attempt: Attempt, outer: Sequence[float] = ()) -> Answer | None:
    """`outer` are the function's other varying arguments, as a multiple integral has them."""
    runner = binding.runner
    try:
        callback = runner.spare_callbacks.pop()
    except IndexError:
        callback = Callback(runner.native, [*map(runner.first_slot, range(len(runner.varying)))])
    callback.open(binding.slots, outer)
    try:
        answer = attempt(callback)
    finally:
        has_succeeded = callback.close()
    runner.spare_callbacks.append(callback)
    runner.exits += not has_succeeded
    return answer if has_succeeded else None


def integration(quad: Any, a: Any, b: Any, full_output: Any = 0, **options: Any) -> Attempt | None:
    """With `full_output`, `quad` gives its warning as a fourth item, and does not raise it."""
    if type(a) not in NUMBERS or type(b) not in NUMBERS or options.get("complex_func"):
        return None
    if options.get("weight") is not None and options.get("points") is not None:  # this warns even so
        return None

    def attempt(callback: Callback) -> Answer:
        given = quad(callback.for_scipy, a, b, (), 1, **options)

        def result() -> Any:
            if given[3:] and not full_output:
                warnings.warn(given[3], sys.modules["scipy.integrate"].IntegrationWarning, stacklevel=2)
            return given if full_output else given[:2]

        return result

    return attempt


class _Outcome(ctypes.Structure):
    """`zeros_full_output` of `scipy.optimize.cython_optimize`."""

    _fields_ = (*((name, ctypes.c_int) for name in ("calls", "iterations", "error")), ("root", ctypes.c_double))


@cache
def _root_finder(solver: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """The C routine beneath a solver, and the solver's defaults for `xtol`, `rtol` and `maxiter`."""
    with suppress(ImportError, KeyError):
        signature = rb"double \(\w+, double, double, void \*, double, double, int, \w+zeros_full_output \*\)"
        address = capsule_address(import_module("scipy.optimize.cython_optimize._zeros"), solver.__name__, signature)
        parameters, pointer, real = inspect.signature(solver).parameters, ctypes.c_void_p, ctypes.c_double
        type_ = ctypes.PYFUNCTYPE(real, pointer, real, real, pointer, real, real, ctypes.c_int, pointer)
        return (type_(address), tuple(parameters[k].default for k in ("xtol", "rtol", "maxiter"))) if address else None
    return None


def root_finding(solver: Any, a: Any, b: Any, **options: Any) -> Attempt | None:
    if not (found := _root_finder(solver)) or type(a) not in NUMBERS or type(b) not in NUMBERS:
        return None
    routine, usual = found
    xtol, rtol, most = map(options.pop, ("xtol", "rtol", "maxiter"), usual)
    if options or type(xtol) not in NUMBERS or type(rtol) not in NUMBERS or type(most) is not int:
        return None

    def attempt(callback: Callback) -> Answer | None:
        limits, outcome = (float(xtol), float(rtol), most), _Outcome()
        root = routine(callback_address(), float(a), float(b), callback.address, *limits, ctypes.byref(outcome))
        return None if outcome.error else lambda: root

    return attempt if xtol > 0 and rtol >= usual[1] and 0 < most < 2**31 else None


def answer(adapters: Adapters, solver: Any, function: Any, options: dict[str, Any]) -> Answer | Refusal | None:
    """For `quad` or a bracketing root finder. `options` are its other arguments."""
    args, is_quad = options.pop("args", ()), solver.__name__ == "quad"
    if not (attempt := (integration if is_quad else root_finding)(solver, **options)):
        return None
    is_infinite = math.inf in (abs(options["a"]), abs(options["b"]))
    terms = (INFINITE_RANGE if is_infinite else FINITE_RANGE) if is_quad else BRACKET
    binding = bind(adapters, function, (0.0,), args, terms)
    return tried(binding, attempt) if binding else binding
