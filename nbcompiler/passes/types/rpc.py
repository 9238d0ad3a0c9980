"""Match the arguments of an `rpc_async` against its function, and predict what comes back.

The worker compiles the function for itself, so its graph is no part of the caller's. It is typed here, and dropped.

    %f = prim::RpcAsync("gpu-1", <norm>, (%x,), None)    ->    %f : Future[f64] = ...
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType

from nbcompiler.frontend.unit import Uncompilable, signature_of, unit_of
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.lattice import map_leaves, widen, without_symbols
from nbcompiler.ir.schema import bind
from nbcompiler.ir.types import ANY, NEVER, Array, Holder, Literal, Record, Ref, Type
from nbcompiler.ops.values.scripted import original, script_of
from nbcompiler.ops.values.typeof import type_of
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.types.check_annotations import check_annotations
from nbcompiler.passes.types.type_rules import type_at_use
from nbcompiler.tasks.cluster import mismatch

_being_typed: set[FunctionType] = set()
"""A function may send itself on to another worker."""


def result_of_remote_call(node: Node, call: Call) -> Type:
    _, callee, args, kwargs = node.inputs
    positional, named = _positional(args), _named(kwargs)
    if not callee.is_constant or positional is None or named is None:
        return ANY
    if problem := mismatch(callee.constant, len(positional), list(named)):
        raise CompileError(problem, node.source, "Give rpc_async() a value for each parameter.")
    if not script_of(callee.constant):
        remark = "the function is not a compiled one, so the worker runs it as Python"
        if isinstance(callee.constant, FunctionType) and not any(r.text == remark for r in node.graph.remarks):
            node.remark(remark)
        return ANY
    function, given = original(callee.constant), [*positional, *named.values()]
    if NEVER in given or function in _being_typed:
        return NEVER if NEVER in given else ANY
    types = [_as_parameter(value) for value in bind(signature_of(function), given, list(named)).arguments.values()]
    _being_typed.add(function)
    try:
        assert call.infer is not None
        graph, own = call.front_end(unit_of(function)), Call(types, [], call.front_end, function, infer=call.infer)
        call.infer(graph, own)
        check_annotations(graph, replace(own, strict=call.strict))
    except Uncompilable:
        return ANY
    except CompileError as error:
        source = error.source and error.source.called_from(node.source)
        raise CompileError(error.problem, source, error.advice) from None
    finally:
        _being_typed.remove(function)
    return _as_copy(type_at_use(graph.outputs[0]))


def _positional(args: Value) -> Sequence[Type] | None:
    if args.node.kind == "prim::ListConstruct" and len(args.uses) == 1:
        return [type_at_use(item) for item in args.node.inputs]
    type_ = widen(type_at_use(args))
    return type_.fields if isinstance(type_, Record) and issubclass(type_.cls, tuple) else None


def _named(kwargs: Value) -> dict[str, Type] | None:
    """The types of the keyword arguments, if the call spells out their names."""
    if type_at_use(kwargs) == Literal(None):
        return {}
    parts: Sequence[Value] = kwargs.node.inputs
    if kwargs.node.kind == "prim::DictConstruct" and len(kwargs.uses) == 1:
        if all(type(key.constant) is str for key in parts[::2]):
            return {key.constant: type_at_use(value) for key, value in zip(parts[::2], parts[1::2])}
    return None


def _as_parameter(value: object) -> Type:
    """From what `bind` gives: an argument's type, a tuple of those for `*args`, or a default."""
    if type(value) is tuple:
        return Record(tuple, tuple(map(_as_parameter, value)))
    return _as_copy(widen(value)) if isinstance(value, Type) else type_of(value)


def _as_copy(type_: Type) -> Type:
    """A pickled array has no gaps. The layout of an object is one graph's own, and is not known in another."""

    def copied(leaf: Type) -> Type:
        if isinstance(leaf, Array) and leaf.packing != "dense":
            return replace(leaf, order=(), packing="dense")
        return ANY if isinstance(leaf, Ref | Holder) else leaf

    return map_leaves(without_symbols(type_), copied)
