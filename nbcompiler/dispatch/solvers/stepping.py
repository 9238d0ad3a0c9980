"""The explicit steppers of `solve_ivp`, compiled from SciPy's own source with the right-hand side inlined.

`solve_ivp` gets a subclass of the stepper that it was asked for. That runs many steps ahead in one region, which
changes nothing, and then hands them out one by one. So `t_eval`, dense output and events are all SciPy's own code. A
step that meets anything unusual is taken by SciPy's own method.
"""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from time import monotonic
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from nbcompiler.dispatch.solvers.binding import Terms
from nbcompiler.dispatch.solvers.handed import LIFETIME
from nbcompiler.dispatch.solvers.targets import Adapters, Target, target_of
from nbcompiler.library.solvers import blas_dot
from nbcompiler.runtime.calling.generated import numbered

EXPLICIT = ("RK23", "RK45", "DOP853")
OPTIONS = {"fun", "t_span", "y0", "method", "t_eval", "dense_output", "events", "vectorized", "args"}
OPTIONS |= {"rtol", "atol", "max_step", "first_step"}
CALLS_TO_START = 2
"""A stepper makes these to choose its first step."""
MOST_STEPS, MOST_ELEMENTS = 4096, 1 << 17
"""In one run of the region."""
MOST_FAILURES, STEPS_FOR_A_FAILURE = 8, 8
"""SciPy takes all the steps once native code has failed so often. So many good steps make up for one failure."""

STATE = ("t", "y", "f", "h_abs")
TEMPLATE = """\
def steps(count, kept, function, {parameters}):
    self_K = np.empty((self_n_stages + 1, len(self_y)))
    numbers, counts = np.empty((3, count)), np.zeros(count + 1, np.int64)
    states, stages = np.empty((count, len(self_y))), np.empty((count, kept, len(self_y)))
    def self_fun(t, y):
        counts[count] += 1
        return np.asarray({call}, dtype=float)
{helpers}
    taken = 0
    for step in range(count):
{step}
        numbers[0, step], numbers[1, step], numbers[2, step] = self_t, self_h_abs, self_h_previous
        states[step], stages[step] = self_y, self_K[len(self_K) - kept :]
        counts[step], counts[count], taken = counts[count], 0, step + 1
        if self_direction * (self_t - self_t_bound) >= 0:
            break
    return taken, numbers, counts, states, stages
"""
"""An attribute `self.x` of the stepper is the variable `self_x`."""


class _Flattener(ast.NodeTransformer):
    """Makes a stepper's methods plain functions. It collects the functions and attributes that they use."""

    def __init__(self, cls: type) -> None:
        self.cls, self.namespace = cls, cls._step_impl.__globals__  # type: ignore[attr-defined]
        self.helpers: dict[str, ast.FunctionDef] = {}
        self.read, self.written = set[str](), set[str]()

    def function(self, function: FunctionType, name: str) -> ast.FunctionDef:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        assert isinstance(definition, ast.FunctionDef)
        definition.name, definition.args.args = name, [each for each in definition.args.args if each.arg != "self"]
        definition.body = [self.visit(line) for line in definition.body[bool(ast.get_docstring(definition)) :]]
        return definition

    def helper(self, found: Any, name: str) -> bool:
        if isinstance(found, FunctionType) and name not in self.helpers:
            self.helpers[name] = self.function(found, name)
        return name in self.helpers

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not self.helper(found := self.namespace.get(node.id), node.id) and type(found) in (int, float):
            return ast.Constant(found)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if getattr(node.value, "id", "") != "self":
            return self.generic_visit(node)
        if not self.helper(getattr(self.cls, node.attr, None), name := f"self_{node.attr}"):
            (self.read if isinstance(node.ctx, ast.Load) else self.written).add(node.attr)
        return ast.Name(name, node.ctx)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        form = {"np.dot": "blas_dot({}, {})", "np.linalg.norm": "np.sqrt(blas_dot({0}, {0}))"}.get(
            ast.unparse(node.func)
        )
        is_plain = form and not node.keywords and len(node.args) == form.count("{}") + ("{0}" in form)
        return ast.parse(form.format(*map(ast.unparse, node.args)), mode="eval").body if form and is_plain else node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        """A step that fails leaves the region, so that SciPy takes it again."""
        if ast.unparse(node).startswith("return (False,"):
            return ast.Raise(ast.Name("ArithmeticError"))
        return self.generic_visit(node)


@dataclass(frozen=True)
class _Source:
    helpers: str
    step: str
    attributes: tuple[str, ...]

    def text(self, target: Target) -> str:
        fixed = numbered(len(target.fixed), "fixed")
        parameters = ", ".join([*fixed, *(f"self_{name}" for name in self.attributes)])
        call = target.form.call(["t", "y"], fixed)
        return TEMPLATE.format(parameters=parameters, call=call, helpers=self.helpers, step=self.step)


def _source_of(cls: type) -> _Source | None:
    """None unless a stepper is made as this module takes it to be."""
    try:
        flattener = _Flattener(cls)
        *step, last = flattener.function(cls._step_impl, "step").body  # type: ignore[attr-defined]
    except (AttributeError, OSError):
        return None
    has_other_return = any(isinstance(node, ast.Return) for line in step for node in ast.walk(line))
    if has_other_return or ast.unparse(last) != "return (True, None)":
        return None
    if flattener.written != {*STATE, "h_previous", "y_old"} or flattener.read & {"h_previous", "y_old"}:
        return None

    def text(lines: Sequence[ast.stmt], depth: int) -> str:
        return textwrap.indent("\n".join(ast.unparse(ast.fix_missing_locations(line)) for line in lines), " " * depth)

    attributes = (flattener.read | {*STATE, "n_stages", "direction", "t_bound"}) - {"fun", "K"}
    return _Source(text(list(flattener.helpers.values()), 4), text(step, 8), tuple(sorted(attributes)))


@dataclass
class Problem:
    """What `solve_ivp` wraps or keeps to itself, and the stepper must know."""

    adapters: Adapters
    function: Any
    args: tuple[Any, ...]
    events: Sequence[Any]
    is_interpolated: bool
    delay: int


def _machine_value(x: Any) -> Any:
    return np.float64(x) if isinstance(x, float) or np.ndim(x) == 0 else x


@cache
def compiled_stepper(base: Any) -> type | None:
    if not (found := _source_of(base)):
        return None
    source = found

    class Stepper(base):  # type: ignore[misc]
        y: Any
        ahead: Iterator[Any]
        """The steps that have been taken and not yet handed out."""

        def __init__(self, *args: Any, problem: Problem, **options: Any) -> None:
            super().__init__(*args, **options)
            self.problem, self.ahead, self.stages = problem, iter(()), None
            self.count = 4 if problem.events else 64  # an event may end the solution, and waste the steps after it
            self.credit = STEPS_FOR_A_FAILURE * MOST_FAILURES if self.y.dtype == float else -1
            self.may_run_ahead: bool | None = None

        def _step_impl(self) -> tuple[bool, str | None]:
            if not (step := next(self.ahead, None) or next(self._more_steps(), None)):
                return super()._step_impl()  # type: ignore[no-any-return]
            self.y_old = self.y
            self.t, self.h_abs, self.h_previous, calls, self.y, self.stages = step
            self.nfev += calls
            return True, None

        def _dense_output_impl(self) -> Any:
            if self.stages is not None:
                self.K[...], self.f = self.stages, self.stages[-1]
            return super()._dense_output_impl()

        def _more_steps(self) -> Iterator[Any]:
            """Steps are the same however many are taken in a run, so the clock may choose that number."""
            if self.stages is not None:
                self.f, self.stages = self.stages[-1], None
            if self.credit < 0 or self.nfev < self.problem.delay:
                return self.ahead
            start, outputs = monotonic(), self._run(self.count if self._has_harmless_events() else 1)
            if outputs is None and self.count > 1:
                self.count = 1
                return self._more_steps()
            if outputs is None:
                self.credit -= STEPS_FOR_A_FAILURE
                return self.ahead
            taken, numbers, counts, states, stages = outputs[0]
            times = list(numbers[0, :taken])
            times[-1] = self.t_bound if times[-1] == self.t_bound else times[-1]
            self.ahead = zip(times, numbers[1], numbers[2], counts[:taken].tolist(), states, stages)
            self.count = min(4 * taken, MOST_STEPS) if monotonic() - start < LIFETIME / 4 else max(taken // 2, 1)
            self.credit += taken
            return self.ahead

        def _has_harmless_events(self) -> bool:
            """Whether no event function can change what the steps that follow it depend on."""
            if self.may_run_ahead is None:
                state, problem = (np.float64(self.t), self.y), self.problem
                self.may_run_ahead = all(problem.adapters.is_harmless(e, state, problem.args) for e in problem.events)
            return self.may_run_ahead

        def _run(self, count: int) -> Sequence[Any] | None:
            adapters, target = self.problem.adapters, target_of(self.problem.function, 2, self.problem.args)
            kept = len(self.K) if self.problem.is_interpolated else 1
            if target and not (dispatcher := adapters.dispatchers.get(key := (base, target.form, len(target.fixed)))):
                dispatcher = adapters.add(key, source.text(target), {"blas_dot": blas_dot}, 0, Terms())
            count = max(min(count, MOST_ELEMENTS // (self.n * (kept + 1))), 1)
            values = (getattr(self, name) for name in source.attributes)
            state = (x if name == "n_stages" else _machine_value(x) for name, x in zip(source.attributes, values))
            binding: Any = (
                target and dispatcher and dispatcher.enter(count, kept, target.function, *target.fixed, *state)
            )
            if not binding or not binding.prepare():
                self.credit = -1
                return None
            return binding.run()  # type: ignore[no-any-return]

    return Stepper


def options_for(adapters: Adapters, named: dict[str, Any], delay: int) -> dict[str, Any]:
    """What makes `solve_ivp` use a compiled stepper, given its arguments by name. Nothing if it cannot."""
    integrate = sys.modules["scipy.integrate"]
    method, args, events = named.get("method", "RK45"), named.get("args"), named.get("events")
    name = method if type(method) is str else getattr(method, "__name__", "")
    if name not in EXPLICIT or not (method is name or method is getattr(integrate, name)):
        return {}
    events = [] if events is None else [events] if callable(events) else events
    if named.keys() - OPTIONS or named.get("vectorized") or not {type(args), type(events)} <= {NoneType, tuple, list}:
        return {}
    is_interpolated = bool(events or named.get("dense_output")) or named.get("t_eval") is not None
    problem = Problem(adapters, named["fun"], tuple(args or ()), events, is_interpolated, delay)
    stepper = compiled_stepper(getattr(integrate, name))
    return {"method": stepper, "problem": problem} if stepper else {}
