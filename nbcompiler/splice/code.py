"""The code that a compiled function runs: its screens, the call of its compiled form, and its own statements.

    def f(x, n):                       def f(x, n):
        <statements>                       if <a screen for a mixed call> and not is_traced():
                                ->             <statements, with stretches spliced in>
                                           if not <a screen for a call with nothing to gain> and not is_traced():
                                               if ($given := enter(x, n)) is not None: return $given[0]
                                           <statements>

It is written anew whenever a compilation has learnt something. A function in which nothing can pay is left with its
own statements alone.
"""

from __future__ import annotations
import __future__

import ast
import dis
import inspect
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.dispatch.screens import Screen
from nbcompiler.frontend import scopes
from nbcompiler.frontend.snippets import compile_function
from nbcompiler.frontend.unit import Unit, signature_of
from nbcompiler.ir.graph import Value
from nbcompiler.splice.plan import Plan
from nbcompiler.splice.rewrite import Splicer, assignment_of_test, tidying
from nbcompiler.splice.syntax import Templates
from nbcompiler.splice.tracers import WATCHERS, Watchers

Screens = Sequence[tuple[Screen, dict[Value, str]]]
FUTURE_FLAGS = __future__.annotations.compiler_flag


def _header(function: FunctionType) -> ast.stmt:
    return _at_line(function.__code__.co_firstlineno)


def _first_step(function: FunctionType) -> ast.stmt:
    """Where the function's own code starts. Tests that stand there give a tracer no line that Python would not."""
    steps = dis.get_instructions(function.__code__)
    next(step for step in steps if step.opname == "RESUME")
    return _at_line(next(step.positions.lineno for step in steps if step.positions and step.positions.lineno))


def _at_line(line: int) -> ast.stmt:
    return ast.Pass(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)


def _compiled(
    function: FunctionType, unit: Unit, parameters: str, body: list[ast.stmt], templates: Templates
) -> CodeType:
    code = function.__code__
    declared = {"global": sorted(scopes.declared(unit.body, ast.Global)), "nonlocal": code.co_freevars}
    declarations = "".join(f" {kind} {', '.join(names)}\n" for kind, names in declared.items() if names)
    text = f"def f({parameters}):\n{declarations} OUR_body"
    (definition,) = templates.statements(text, _header(function), body=body)
    assert isinstance(definition, ast.FunctionDef)
    written = compile_function(definition, unit, code.co_freevars, code.co_flags & FUTURE_FLAGS)
    return _with_inner_code_of(code, templates.with_objects(written))


def _with_inner_code_of(original: CodeType, code: CodeType) -> CodeType:
    """A closure is known by its code object, so that must stay the same when the function is written anew."""
    inner = [each for each in original.co_consts if isinstance(each, CodeType)]
    kept = (inner[inner.index(c)] if isinstance(c, CodeType) and c in inner else c for c in code.co_consts)
    return code.replace(co_consts=tuple(kept))


def _parameters(function: FunctionType) -> str:
    """Defaults belong to the function object, and not to its code."""
    given = signature_of(function).parameters
    return str(inspect.Signature([inspect.Parameter(name, parameter.kind) for name, parameter in given.items()]))[1:-1]


def _entering(target: Any, names: Sequence[str], templates: Templates) -> str:
    call = f"{templates.linked(target)}.enter({', '.join(names)})"
    text = f"try:\n OUR_given = {call}\n{tidying(templates)}"
    return text + "if OUR_given is not None:\n return OUR_given[0]\ndel OUR_given\n"


def function_code(
    function: FunctionType, splicer: Splicer, target: Any, plain: Screens, mixed: Sequence[tuple[Plan, Screens]]
) -> CodeType:
    """`target.enter` takes the calls that no screen has recognised."""
    templates, at, body = Templates(), _first_step(function), list[ast.stmt]()
    watchers = WATCHERS if splicer.context.device == "cpu" else []
    untraced = "".join(f" and not {templates.constant(Watchers)}.{name}()" for name in watchers)

    def unless(screens: Screens, holds: bool, inside: list[ast.stmt]) -> list[ast.stmt]:
        test, may_raise = splicer.test(screens, templates)
        negation = "" if holds else "not "
        if not may_raise:
            return templates.statements(f"if {negation}({test}){untraced}:\n OUR_inside", at, inside=inside)
        text = f"if {negation}OUR_holds{untraced}:\n del OUR_holds\n OUR_inside\nelse:\n del OUR_holds"
        return templates.statements(assignment_of_test(test, True, templates) + text, at, inside=inside)

    for plan, screens in mixed:
        leave = templates.statements("return", splicer.unit.body[-1])
        body += unless(screens, True, [*splicer.spliced(plan, templates), *leave])
    if all(screen for screen, _ in plain):  # an empty screen always holds
        entering = _entering(target, splicer.unit.parameters, templates)
        body += unless(plain, False, templates.statements(entering, _header(function)))
    return _compiled(
        function, splicer.unit, _parameters(function), [*body, *splicer.spliced(Plan(), templates)], templates
    )


def body_code(function: FunctionType, splicer: Splicer, plan: Plan) -> CodeType:
    """A plan's statements alone, as a function that takes a value for each parameter, by position."""
    templates = Templates()
    parameters = ", ".join(splicer.unit.parameters)
    return _compiled(function, splicer.unit, parameters, splicer.spliced(plan, templates), templates)


def calling_code(function: FunctionType, unit: Unit, target: Any) -> CodeType:
    """Code that only calls `target.enter`, for a function whose own statements are not at hand."""
    templates = Templates()
    body = templates.statements(_entering(target, unit.parameters, templates), _header(function))
    return _compiled(function, unit, _parameters(function), body, templates)
