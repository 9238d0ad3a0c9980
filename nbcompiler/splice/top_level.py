"""Some neighbouring statements of a cell or a program, as code that enters native code where that pays.

    y = np.exp(-x) * 2        ->    if not part.enter():
    y.sum()                             y = np.exp(-x) * 2
                                        part.show(y.sum())

They are compiled only once they are reached, for the variables as they then are. What was compiled is kept, so running
them again costs a few tests.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from nbcompiler import pipeline
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context, decline
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.variant import Mode, Variant
from nbcompiler.frontend import scopes
from nbcompiler.frontend.names import rebound_by_functions
from nbcompiler.frontend.unit import Uncompilable, Unit
from nbcompiler.ir.graph import Graph
from nbcompiler.passes.cuda.insert_transfers import stays_on_device
from nbcompiler.passes.regions.cost_model import RUN_ONCE, is_eager
from nbcompiler.passes.regions.report import refusal
from nbcompiler.runtime.cuda.residence import call_with_variables, device_variables
from nbcompiler.splice.plan import plan_stretches
from nbcompiler.splice.prospects import Prospects
from nbcompiler.splice.rewrite import Splicer, tidying
from nbcompiler.splice.stretch import SyntaxDispatcher
from nbcompiler.splice.syntax import Templates
from nbcompiler.splice.tracers import is_traced


class TopLevel:
    def __init__(
        self,
        unit: Unit,
        context: Context,
        show: Callable[[Any], object] | None,
        compile_helper: Callable[[FunctionType], FunctionType],
    ) -> None:
        """`show` is given the value of the last statement, which must then be an expression."""
        self.unit, self.context, self.show, self.compile_helper = unit, context, show, compile_helper
        self.written, self.prospects = scopes.written(unit.body), Prospects(unit.body, unit.namespace)
        self.dispatcher: Dispatcher | None = None
        self.rebound: set[str] | None = None
        """Those of its variables that functions assigned when the dispatcher was made. Its graph rests on them."""
        self.codes: dict[Variant | None, tuple[CodeType, Splicer | None]] = {}
        """None is for when some of its variables are device arrays."""

    @property
    def as_function(self) -> Unit:
        """The statements as the front end takes them, with the shown value as their result."""
        *body, last = self.unit.body
        if self.show and isinstance(last, ast.Expr):
            last = ast.copy_location(ast.Return(last.value), last)
        return replace(self.unit, body=[*body, last])

    def new_dispatcher(self) -> Dispatcher:
        """Raises `Uncompilable` if the statements have no graph."""
        with compiling(Graph()):
            dispatcher = SyntaxDispatcher(pipeline.front_end(self.as_function), self.context, decline)
        dispatcher.least_saving = RUN_ONCE
        return dispatcher

    def code(self, compile: Callable[[list[ast.stmt]], CodeType]) -> CodeType | None:
        """What to run now. None if that is the statements as they were written."""
        if self.context.device == "cpu" and (
            is_traced() or not (self.context.strict or is_eager() or self.prospects.may_gain())
        ):
            return None
        with self.context.surviving_faults():
            if self._lent():
                self.codes[None] = self.codes.get(None) or self._write(None, compile)
                return self.codes[None][0]
            variant = self._variant()
            if variant is None or variant.mode is Mode.PYTHON or variant.is_too_small(()):
                return None
            if variant not in self.codes:
                self.codes[variant] = self._write(variant, compile)
            return self.codes[variant][0]
        return None

    def _lent(self) -> list[str]:
        """The variables that it names which hold device arrays."""
        if self.context.device == "cpu":
            return []
        return device_variables(self.unit.namespace, set().union(*map(scopes.mentioned, self.unit.body)))

    def _run_on_stand_ins(self, lent: list[str]) -> Sequence[Any] | None:
        """Any other statements are left to the arrays' own library, whose methods NumPy's arrays do not all have."""
        variant = None
        with self.context.surviving_faults():
            variant = self._variant()
        return variant.run() if variant and stays_on_device(variant.placed, lent) else None

    def _variant(self) -> Variant | None:
        if (rebound := rebound_by_functions(self.unit.namespace) & self.written) != self.rebound:
            try:
                self.dispatcher = self.new_dispatcher()
            except Uncompilable as error:
                if self.context.strict:
                    raise refusal(str(error), self.unit.range_of(self.unit.body[0])) from None
            self.rebound = rebound
        if self.dispatcher is None:
            return None
        variant = self.dispatcher.variant_for(())
        self.codes = {known: code for known, code in self.codes.items() if known in (None, *self.dispatcher.variants)}
        return variant

    def _write(
        self, variant: Variant | None, compile: Callable[[list[ast.stmt]], CodeType]
    ) -> tuple[CodeType, Splicer | None]:
        templates, splicer, statements = Templates(), None, list(self.unit.body)
        own, first = templates.linked(self), statements[0]
        with compiling(variant.placed if variant else Graph()):
            if variant and variant.mode is Mode.MIXED:
                splicer = Splicer(self.unit, self.context, decline, self.compile_helper)
                plan = plan_stretches(self.unit, splicer.variables, variant.placed, self.show and statements[-1])
                statements = splicer.spliced(plan, templates)
            if self.show and isinstance(last := statements[-1], ast.Expr):
                statements[-1:] = templates.statements(f"{own}.show(OUR_value)", last, value=last.value)
            if splicer is None:
                statements = templates.statements(f"if not {own}.enter():\n OUR_plain", first, plain=statements)
            statements = templates.statements(f"try:\n OUR_body\n{tidying(templates)}", first, body=statements)
            # Native code assigns an annotated variable, and leaves `__annotations__` to this.
            for hint in (node for node in self.unit.body if isinstance(node, ast.AnnAssign) and node.simple):
                statements.append(ast.copy_location(ast.AnnAssign(hint.target, hint.annotation, None, 1), hint))
        return templates.with_objects(compile(statements)), splicer

    def enter(self) -> bool:
        """Whether compiled code has done the work."""
        if lent := self._lent():
            given = call_with_variables(partial(self._run_on_stand_ins, lent), self.unit.namespace, lent, self.written)
        else:
            assert self.dispatcher is not None
            given = self.dispatcher.enter() if self.context.device == "cpu" else self.dispatcher.variant_for(()).call()
        if given is not None and self.show:
            self.show(given[0])
        return given is not None
