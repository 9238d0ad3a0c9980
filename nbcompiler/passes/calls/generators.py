"""Inline a generator into the `for` loop that consumes it: the loop's body takes the place of each `yield`.

    def halves(n):                   while n:
        while n:                         total += n
            yield n            ->        n //= 2
            n //= 2
    for k in halves(n):
        total += k

The loop's variables are threaded through the generator as variables of its own, and `break` returns from it. A `yield`
inside `try` or `with` would see the generator closed, so such a one is left to Python.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from types import FunctionType
from typing import Any

from nbcompiler.frontend.prelude import is_prelude
from nbcompiler.frontend.scopes import mentioned
from nbcompiler.frontend.unit import Uncompilable, Unit, signature_of, unit_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.rewrite import Cursor, inline_call
from nbcompiler.ir.types import Ref, alternatives, class_in
from nbcompiler.library.formulas import TRANSIENT
from nbcompiler.library.prelude.iterators import columns
from nbcompiler.library.tracing.rules import RULES, formulas_for
from nbcompiler.ops.values.scripted import original
from nbcompiler.passes.calls.call_graph import is_recursive, names_reached
from nbcompiler.passes.calls.formulas import first_covering
from nbcompiler.passes.calls.inline_calls import Resolver, credit_to_call
from nbcompiler.passes.calls.transients import (
    has_generator_method,
    has_own,
    is_generator_function,
    is_lazy,
    is_transient,
    only_class,
)
from nbcompiler.passes.types.type_rules import ITERATORS, is_reached, predict, type_at_use
from nbcompiler.passes.types.unroll_tuples import as_usual_case

MOST_YIELDS = 8
END_ITERATION = {"next", "__next__", "StopIteration"}
"""A `StopIteration` that leaves a generator becomes a `RuntimeError`, which only a real generator sees to."""


def iteration(item: Any, *variables: Any) -> Any:
    """Stands for the loop's body until that is put in. It gives whether to go on, and the variables."""


def inline_generator(resolver: Resolver, loop: Loop) -> bool:
    check = loop.iterable.node
    if check.kind != "py::iterable" or check.block is not loop.node.block or len(loop.iterable.uses) > 1:
        return False
    source, count = check.inputs[0], len(loop.carried)
    if loop.enter.constant is not True or not is_reached(loop.node):
        return False
    if has_generator_method(source, "__iter__"):
        return _call_method(resolver, loop, source, "__iter__", None)
    if not is_lazy(source):
        return False
    if (call := source.node).kind == "py::method":
        return _call_method(resolver, loop, call.inputs[0], call.attrs["name"], call)
    try:
        if not (found := _generator_of(resolver, call)):
            return False
        unit, arguments_of = found
        graph = resolver.call.front_end(_as_function(unit, count))
        yields = sum(node.inputs[0].constant is iteration for node in graph.find("py::call"))
        if yields > MOST_YIELDS:
            raise Uncompilable(f"it yields in more than {MOST_YIELDS} places")
        resolver.make_room(call, graph, copied=[*loop.body.walk()] * yields)
        arguments = arguments_of()
    except (TypeError, Uncompilable) as error:
        call.remark(f"not compiled: {error}")
        return False

    cursor = Cursor(loop.node)
    cursor.credit(call)
    whole = cursor.value("py::call").node
    finals = cursor.insert("prim::TupleUnpack", [whole.output], [each.final.type for each in loop.carried], count=count)
    added = inline_call(whole, graph, [*arguments, *(each.initial for each in loop.carried)])
    inside = [node for outer in added for node in outer.walk()]
    credit_to_call(unit, inside, call.source)
    for marker in (node for node in inside if node.kind == "py::call" and node.inputs[0].constant is iteration):
        cursor = Cursor(marker)
        results = cursor.clone_block(loop.body, dict(zip(loop.body.params, marker.inputs[1:], strict=True)))
        marker.replace_with([cursor.value("prim::TupleConstruct", results)])
    loop.node.replace_with(finals.outputs)
    check.destroy()
    call.destroy()
    resolver.nodes(node for node in inside if node.is_placed and not node.blocks)
    return True


def _call_method(resolver: Resolver, loop: Loop, instance: Value, name: str, call: Node | None) -> bool:
    """Give the usual class a copy of the loop, over a direct call of its method."""
    cls, check, cursor = only_class(instance), loop.iterable.node, Cursor(loop.node)
    assert cls is not None
    if not is_generator_function(method := resolver.look_up(cls, name)) or has_own(instance, name):
        return False
    usual = as_usual_case(loop.node, cursor.value("py::has_class", [instance], of=cls))
    for node in (call, check) if call else (check,):
        node.move_before(loop.node)
    with cursor.before(usual.end):
        known = cursor.value("py::as_class", [instance], of=cls)
        direct = cursor.value("py::call", [loop.node.graph.constant(method), known, *(call.inputs[1:] if call else ())])
        direct.node.attrs.update({"keywords": call.attrs["keywords"]} if call and "keywords" in call.attrs else {})
        renaming = {loop.iterable: cursor.value("py::iterable", [direct])}
        usual.end.set_inputs((own := cursor.clone(loop.node, renaming)).outputs)
    inline_generator(resolver, Loop(own))
    return True


def _generator_of(resolver: Resolver, call: Node) -> tuple[Unit, Callable[[], list[Value]]] | None:
    """The generator that a node starts, and what writes its arguments."""
    if any(map(_may_end_iteration, call.inputs[call.kind == "py::call" :])):
        raise Uncompilable("what it calls may end an iteration by hand")
    if call.kind == "py::snippet":
        unit = call.attrs["code"].inner
        if any(
            map(_may_end_iteration, map(unit.namespace.get, mentioned(unit.definition)))
        ) or END_ITERATION & mentioned(unit.definition):
            raise Uncompilable("it may end an iteration by hand")
        return unit, lambda: list(call.inputs)
    function, given = (
        (RULES[None, call.kind].subject, call.inputs)
        if call.kind in ITERATORS
        else (call.inputs[0].constant, call.inputs[1:])
    )
    keywords = call.attrs.get("keywords", ())
    if call.kind == "py::apply":
        function = columns if function is zip and _holds_sequences(given[0]) else None
    elif call.kind in ITERATORS and not _needs_formula(call, function):
        return None
    elif not is_generator_function(function):
        types = [TRANSIENT if is_transient(value) else type_at_use(value) for value in given]
        function = getattr(first_covering(formulas_for(Iterator, function), types, keywords), "inlined", None)
    if function is None or not resolver.may_inline(function):
        return None
    resolver.assume_unchanged(function)
    source = original(function)
    if not is_prelude(source.__globals__) and (is_recursive(source) or _may_end_iteration(source)):
        raise Uncompilable("the generator is recursive, or may end an iteration by hand")
    return unit_of(source, may_yield=True), lambda: resolver.bound(call, signature_of(function), given)


def _needs_formula(call: Node, function: Any) -> bool:
    """Whether one of the iterators that native code has must be written as a generator all the same."""
    lazy_sources = [value.node for value in call.inputs if is_lazy(value)]
    if function is zip:
        return any(n.kind not in ITERATORS or _needs_formula(n, RULES[None, n.kind].subject) for n in lazy_sources)
    return bool(lazy_sources) or (function is product and bool(predict(call).refusal))


def _may_end_iteration(callee: Any) -> bool:
    if isinstance(callee, Value) and callee.node.kind == "py::closure":
        return not END_ITERATION.isdisjoint(mentioned(callee.node.attrs["code"].inner.definition))
    function = original(callee.constant if isinstance(callee, Value) else callee)
    return function is next or (
        isinstance(function, FunctionType) and not END_ITERATION.isdisjoint(names_reached(function))
    )


def _holds_sequences(rows: Value) -> bool:
    is_list = isinstance(rows.type, Ref) and rows.type.cls is list
    return is_list and all(class_in(row) in (list, tuple, str) for row in alternatives(rows.type.field("item")))  # type: ignore[attr-defined]


def _as_function(unit: Unit, count: int) -> Unit:
    """It also takes the loop's variables, and returns them."""
    names = [f"$carried{slot}" for slot in range(count)]
    body = _Yields(names).block([*copy.deepcopy(unit.body), ast.copy_location(ast.Return(), unit.body[-1])])
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for statement in body for node in ast.walk(statement)):
        raise Uncompilable("it yields inside `try`, `with` or an expression")
    return replace(unit, parameters=[*unit.parameters, *names], body=body, definition=None)


class _Yields:
    def __init__(self, names: list[str]) -> None:
        self.names = names

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [
            ast.fix_missing_locations(ast.copy_location(new, old)) for old in statements for new in self.statement(old)
        ]

    def statement(self, syntax: ast.stmt) -> list[ast.stmt]:
        reads: list[ast.expr] = [ast.Name(name, ast.Load()) for name in self.names]
        leave = ast.Return(ast.Tuple(reads, ast.Load()))
        match syntax:
            case ast.Expr(ast.Yield(item)):
                targets = ast.Tuple([ast.Name(name, ast.Store()) for name in ("$again", *self.names)], ast.Store())
                run = ast.Call(ast.Constant(iteration), [item or ast.Constant(None), *reads], [])  # type: ignore[arg-type]
                return [ast.Assign([targets], run), ast.If(ast.Name("$again", ast.Load()), [ast.Pass()], [leave])]
            case ast.Expr(ast.YieldFrom(items)):
                step = ast.copy_location(ast.Expr(ast.Yield(ast.Name("$item", ast.Load()))), syntax)
                return [ast.For(ast.Name("$item", ast.Store()), items, self.block([step]), [])]
            case ast.Return(result):
                return [ast.Expr(result), leave] if result else [leave]
            case ast.If() | ast.For() | ast.While():
                syntax.body, syntax.orelse = self.block(syntax.body), self.block(syntax.orelse)
            case _ if any(isinstance(node, ast.Return) for node in ast.walk(syntax)):
                raise Uncompilable("the generator returns inside `try` or `with`, or defines a function")
        return [syntax]
