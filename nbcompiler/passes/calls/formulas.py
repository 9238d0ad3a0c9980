"""Inline the prelude's version of a built-in, or of a method of a container. Python still makes the real call.

%i = py::method[name="index"](%items, %x)    ->    %i = prim::If(py::covered[formula=<index>](%items, %x))
                                                     block0(): ... the formula, inlined ...
                                                     block1(): -> (py::method[name="index"](%items, %x))
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import EnumType
from random import Random

from nbcompiler.frontend.unit import signature_of
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.lattice import widen, without_symbols
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import bind
from nbcompiler.ir.types import Literal, Type, alternatives, class_in
from nbcompiler.library.formulas import TRANSIENT, covers
from nbcompiler.library.tracing.rules import RULES, Rule, formulas_for, formulas_of_function
from nbcompiler.ops.values.typeof import SHARED_RANDOM, type_of
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.inline_calls import Resolver
from nbcompiler.passes.calls.transients import is_transient, made_again, parts_of
from nbcompiler.passes.types.type_rules import is_reached, predict, type_at_use
from nbcompiler.passes.types.unroll_tuples import as_usual_case

_SHARED_RANDOM = Variable({"random": SHARED_RANDOM}, "random")


def inline_formula(resolver: Resolver, node: Node) -> bool:
    keywords, cursor = node.attrs.get("keywords", ()), Cursor(node)
    rules, arguments = formulas_of(node)
    if not rules or not is_reached(node):  # a formula raises the real function's error by calling it
        return False
    is_shared_random = rules[0].receiver is Random and node.kind == "py::call"
    receiver = [type_of(SHARED_RANDOM)] if is_shared_random else []
    if not (rule := first_covering(rules, [*receiver, *map(type_for_formula, arguments)], keywords)):
        return False
    if rule.needs_loop and not enclosing_loops(node):
        return False

    parts = [part for value in arguments for part in parts_of(value)]
    leading = [cursor.value("py::peek", variable=_SHARED_RANDOM)] if is_shared_random else []
    operands = [node.graph.constant(TRANSIENT.value) if value.node in parts else value for value in arguments]
    test = cursor.value("py::covered", [*leading, *operands], formula=rule.inlined, of=rule.receiver, names=keywords)
    with cursor.before(as_usual_case(node, test).end):
        own = cursor.renamed(arguments, made_again(cursor, parts, node))
        call = cursor.insert("py::call", [node.graph.constant(rule.inlined), *leading, *own])
        call.attrs.update({"keywords": keywords} if keywords else {})
        cursor.anchor.set_inputs([call.add_output()][: len(node.outputs)])
    resolver.called(call)
    return True


def type_for_formula(value: Value) -> Type:
    return TRANSIENT if is_transient(value) else without_symbols(widen(type_at_use(value)))


def first_covering(rules: Sequence[Rule], types: Sequence[Type], keywords: tuple[str, ...]) -> Rule | None:
    return next((rule for rule in rules if _accepts(rule, types, keywords) and covers(rule, types, keywords)), None)


def formulas_of(node: Node) -> tuple[list[Rule], list[Value]]:
    """With the arguments that the user wrote."""
    first, *others = node.inputs
    if node.kind == "py::call":
        if type(callee := first.constant) is EnumType:
            return formulas_for(EnumType, node.kind), list(node.inputs)
        return formulas_of_function(callee) if callable(callee) else [], others
    if (own := RULES.get((None, node.kind))) and callable(own.subject):
        rules = formulas_of_function(own.subject)
        is_left = rules and (
            any(map(is_transient, node.inputs)) or predict(node).refusal or predict(node).is_library_call
        )
        return rules if is_left else [], list(node.inputs)
    classes = {class_in(member) for member in alternatives(first.type) if member != Literal(None)}
    subject = node.attrs["name"] if node.kind == "py::method" else node.kind
    return formulas_for(next(iter(classes)), subject) if len(classes) == 1 else [], list(node.inputs)


def _accepts(rule: Rule, types: Sequence[Type], keywords: tuple[str, ...]) -> bool:
    try:
        bind(signature_of(rule.inlined), types, keywords)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True
