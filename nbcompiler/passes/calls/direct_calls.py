"""Calls that only stand for something simpler: those of `partial`, `getattr`, and the functions of `operator`."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from keyword import iskeyword

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import SCHEMAS, split_arguments
from nbcompiler.ops.python import OPERATORS
from nbcompiler.ops.values.typeof import is_definition
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.calls.context import Call

AS_OPS = {id(getattr(operator, f"__{op.name}__")): kind for kind, op in OPERATORS.items()}
AS_OPS[id(operator.getitem)] = "py::getitem"


def call_directly(call: Node, context: Call) -> bool:
    """Make the node of a call into what that call comes down to. Gives whether it could."""
    (callee, *arguments), maker = call.inputs, call.inputs[0].node
    if type(callee.constant) is partial:
        return _call_wrapped(call, callee.constant, context)
    if maker.kind == "py::call" and maker.inputs[0].constant is partial and _is_callable(maker.inputs[1:2]):
        _bind(call, maker.inputs[1], *split_arguments(maker.inputs[2:], maker.attrs.get("keywords", ())))
    elif call.attrs:
        return False
    elif maker.kind == "py::call" and len(maker.inputs) == 2 and len(arguments) == 1 and not maker.attrs:
        function, what = maker.inputs
        if function.constant is operator.itemgetter:
            _become(call, "py::getitem", [*arguments, what])
        elif function.constant is operator.attrgetter and _is_name(what):
            _become(call, "py::getattr", arguments, name=what.constant)
        else:
            return False
    else:
        return _call_builtin(call, callee.constant, arguments)
    if not callee.uses:
        maker.destroy()
    return True


def _call_builtin(call: Node, function: object, arguments: list[Value]) -> bool:
    if function is getattr and len(arguments) == 2 and _is_name(arguments[1]):
        _become(call, "py::getattr", arguments[:1], name=arguments[1].constant)
    elif function is setattr and len(arguments) == 3 and _is_name(arguments[1]):
        call.output.replace_with(call.graph.constant(None))
        call.outputs = []
        _become(call, "py::setattr", arguments[::2], name=arguments[1].constant)
    elif (kind := AS_OPS.get(id(function))) and len(arguments) == len(SCHEMAS[kind].signature.parameters):
        _become(call, kind, arguments)
    else:
        return False
    return True


def name_keywords(call: Node) -> bool:
    """`f(x, **named)`, where `named` is a display that nothing changes, as a function's own `**named` is."""
    display = call.inputs[-1].node
    names = [key.constant for key in display.inputs[::2]]
    if display.kind != "prim::DictConstruct" or not all(map(_is_name, display.inputs[::2])):
        return False
    keywords = (*call.attrs["keywords"], *names)
    if len(set(keywords)) < len(keywords) or not all(_only_reads(user, slot) for user, slot in display.output.uses):
        return False
    _become(
        call, "py::call", [*call.inputs[:-1], *display.inputs[1::2]], **({"keywords": keywords} if keywords else {})
    )
    if not display.output.uses:
        display.destroy()
    return True


def _only_reads(user: Node, slot: int) -> bool:
    if user.kind in ("py::getattr", "py::method"):
        return not slot and user.attrs["name"] in ("get", "keys", "values", "items")
    return slot == {"py::call_with": len(user.inputs) - 1, "py::getitem": 0, "py::contains": 0}.get(user.kind)


def _is_name(value: Value) -> bool:
    return type(value.constant) is str and value.constant.isidentifier() and not iskeyword(value.constant)


def _is_callable(values: Sequence[Value]) -> bool:
    return any(value.node.kind == "py::closure" or callable(value.constant) for value in values)


def _become(call: Node, kind: str, inputs: Sequence[Value], **attrs: object) -> None:
    call.kind, call.attrs = kind, attrs
    call.set_inputs(inputs)


def _call_wrapped(call: Node, function: partial[object], context: Call) -> bool:
    """What it holds is read as globals are, and its keywords can change."""
    cursor = Cursor(call)

    def held(variable: Variable) -> Value:
        if is_definition(variable.get()):
            context.assumptions[variable.key] = variable, variable.get()
            return call.graph.constant(variable.get())
        return cursor.value("py::peek", variable=variable)

    context.assumptions[id(function), "keywords"] = function.keywords.__len__, len(function.keywords)
    positional = [held(Variable({"argument": value}, "argument")) for value in function.args]
    named = {name: held(Variable(function.keywords, name)) for name in function.keywords}
    _bind(call, call.graph.constant(function.func), positional, named)
    return True


def _bind(call: Node, function: Value, leading: Sequence[Value], defaults: Mapping[str, Value]) -> None:
    positional, given = split_arguments(call.inputs[1:], call.attrs.get("keywords", ()))
    named = {**defaults, **given}
    inputs = [function, *leading, *positional, *named.values()]
    _become(call, "py::call", inputs, **({"keywords": tuple(named)} if named else {}))
