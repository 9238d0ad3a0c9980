"""Inline the prelude's version of a built-in, or of a method of a container. Python still makes the real call.

%i = py::method[name="index"](%items, %x)    ->    %i = prim::If(py::covered[formula=<index>](%items, %x))
                                                     block0(): ... the formula, inlined ...
                                                     block1(): -> (py::method[name="index"](%items, %x))
"""

from __future__ import annotations

from collections.abc import Iterable
from random import Random
from typing import Any

from nbcompiler.frontend.unit import signature_of
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import bind, split_arguments
from nbcompiler.ir.types import Literal, alternatives, class_in
from nbcompiler.library.formulas import covers
from nbcompiler.library.tracing.rules import RULES, Rule, formula_name
from nbcompiler.ops.values.typeof import SHARED_RANDOM, type_of
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.generators import is_generator_call
from nbcompiler.passes.calls.inline_calls import Resolver
from nbcompiler.passes.types.type_rules import is_reached, predict, type_at_use
from nbcompiler.passes.types.unroll_tuples import as_usual_case

_SHARED_RANDOM = Variable({"random": SHARED_RANDOM}, "random")


def inline_formula(resolver: Resolver, node: Node) -> bool:
    keywords, cursor = node.attrs.get("keywords", ()), Cursor(node)
    rule, arguments = _rule_for(node, has_key="key" in keywords)
    if not rule or not is_reached(node):  # a formula raises the real function's error by calling it
        return False
    positional, named = split_arguments(arguments, keywords)
    key = named.pop("key", None)
    is_shared_random = rule.receiver is Random and node.kind == "py::call"
    receiver = [type_of(SHARED_RANDOM)] if is_shared_random else []
    if not _accepts(rule, [*receiver, *arguments], keywords) or (key and not _is_inlinable(key, node)):
        return False

    if rule.receiver is Iterable and not rule.when and not key and is_generator_call(arguments[0]):
        node.kind = "py::call"
        node.set_inputs([node.graph.constant(rule.inlined), *arguments])
        resolver.called(node)
        return True
    operands = [*positional, *named.values()]
    if not covers(rule, [*receiver, *(widen(type_at_use(value)) for value in operands)], tuple(named)):
        return False
    leading = [cursor.value("py::peek", variable=_SHARED_RANDOM)] if is_shared_random else []
    test = cursor.value("py::covered", [*leading, *operands], formula=rule.inlined, of=rule.receiver, names=(*named,))
    with cursor.before(as_usual_case(node, test).end):
        if key and key.node.kind == "py::closure":  # each arm makes its own, so that the native one can lose it
            own = cursor.clone(key.node.move_before(node), {}).output
            arguments = [own if value is key else value for value in arguments]
        call = cursor.insert("py::call", [node.graph.constant(rule.inlined), *leading, *arguments])
        call.attrs.update({"keywords": keywords} if keywords else {})
        cursor.anchor.set_inputs([call.add_output()][: len(node.outputs)])
    resolver.called(call)
    return True


def _rule_for(node: Node, has_key: bool) -> tuple[Rule | None, list[Value]]:
    """With the arguments that the user wrote."""
    first, *others = node.inputs
    if node.kind == "py::call":
        if callable(callee := first.constant) and getattr(callee, "__self__", None) is SHARED_RANDOM:
            return RULES.get((Random, formula_name(callee.__name__, has_key))), others
        return RULES.get((Iterable, formula_name(callee, has_key))) if callable(callee) else None, others
    if (own := RULES.get((None, node.kind))) and callable(own.subject):
        rule = RULES.get((Iterable, formula_name(own.subject, has_key)))
        return rule if rule and predict(node).refusal else None, list(node.inputs)
    classes = {class_in(member) for member in alternatives(first.type) if member != Literal(None)}
    subject = node.attrs["name"] if node.kind == "py::method" else node.kind
    return RULES.get((*classes, formula_name(subject, has_key))), list(node.inputs)  # type: ignore[arg-type]


def _accepts(rule: Rule, arguments: list[Any], keywords: tuple[str, ...]) -> bool:
    try:
        bind(signature_of(rule.inlined), arguments, keywords)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True


def _is_inlinable(key: Value, user: Node) -> bool:
    if key.node.kind == "py::closure":
        return len(key.uses) == 1 and key.node.block is user.block
    return callable(key.constant)
