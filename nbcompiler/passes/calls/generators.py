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
import inspect
from dataclasses import replace
from types import FunctionType
from typing import Any

from nbcompiler.frontend.unit import Uncompilable, Unit, code_objects, signature_of, unit_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Value
from nbcompiler.ir.rewrite import Cursor, inline_call
from nbcompiler.ops.values.scripted import original
from nbcompiler.passes.calls.call_graph import is_recursive, names_reached
from nbcompiler.passes.calls.inline_calls import Resolver

MOST_YIELDS = 8
END_ITERATION = {"next", "__next__", "StopIteration"}
"""A `StopIteration` that leaves a generator becomes a `RuntimeError`, which only a real generator sees to."""


def iteration(item: Any, *variables: Any) -> Any:
    """Stands for the loop's body until that is put in. It gives whether to go on, and the variables."""


def is_generator_call(value: Value) -> bool:
    """Whether a value is a new generator that has just one user, beside it."""
    function = original(value.node.inputs[0].constant) if value.node.kind == "py::call" else None
    is_generator = isinstance(function, FunctionType) and inspect.isgeneratorfunction(function)
    return is_generator and len(value.uses) == 1 and value.users[0].block is value.node.block


def inline_generator(resolver: Resolver, loop: Loop) -> bool:
    check = loop.iterable.node
    if check.kind != "py::iterable" or check.block is not loop.node.block or not is_generator_call(check.inputs[0]):
        return False
    call, count = check.inputs[0].node, len(loop.carried)
    function = call.inputs[0].constant
    if not resolver.may_inline(function) or len(loop.iterable.uses) > 1 or loop.enter.constant is not True:
        return False
    try:
        resolver.assume_unchanged(function)
        graph = resolver.call.front_end(_as_function(original(function), count))
        yields = sum(node.inputs[0].constant is iteration for node in graph.find("py::call"))
        if yields > MOST_YIELDS:
            raise Uncompilable(f"it yields in more than {MOST_YIELDS} places")
        resolver.make_room(call, graph, copied=[*loop.body.walk()] * yields)
        arguments = resolver.arguments(call, signature_of(function))
    except (TypeError, Uncompilable) as error:
        call.remark(f"not compiled: {error}")
        return False

    cursor = Cursor(loop.node)
    cursor.credit(call)
    whole = cursor.value("py::call").node
    finals = cursor.insert("prim::TupleUnpack", [whole.output], [each.final.type for each in loop.carried], count=count)
    added = inline_call(whole, graph, [*arguments, *(each.initial for each in loop.carried)])
    inside = [node for outer in added for node in outer.walk()]
    for marker in (node for node in inside if node.kind == "py::call" and node.inputs[0].constant is iteration):
        cursor = Cursor(marker)
        results = cursor.clone_block(loop.body, dict(zip(loop.body.params, marker.inputs[1:], strict=True)))
        marker.replace_with([cursor.value("prim::TupleConstruct", results)])
    loop.node.replace_with(finals.outputs)
    check.destroy()
    call.destroy()
    resolver.nodes(node for node in inside if node.is_placed and not node.blocks)
    return True


def _as_function(generator: FunctionType, count: int) -> Unit:
    """It also takes the loop's variables, and returns them."""
    if is_recursive(generator) or not END_ITERATION.isdisjoint(names_reached(generator)):
        raise Uncompilable("the generator is recursive, or may end an iteration by hand")
    if len(list(code_objects(generator.__code__))) > 1 and generator.__code__.co_cellvars:
        raise Uncompilable("the generator shares its variables with an inner function")
    unit, names = unit_of(generator, may_yield=True), [f"$carried{slot}" for slot in range(count)]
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
