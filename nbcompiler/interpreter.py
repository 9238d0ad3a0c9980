"""The reference interpreter. It runs a graph from any stage, slowly and plainly, so that a wrong pass can be named."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nbcompiler.abi.copy_in import Misfit
from nbcompiler.abi.deoptimise import Continuation, is_endless, numpy_is_quiet, pairs_kept_apart, published
from nbcompiler.abi.marshal import Marshal, flatten, flatten_all, rebuild
from nbcompiler.abi.memory import ListMemory
from nbcompiler.abi.routines.kit import move_words
from nbcompiler.abi.slots import placeholder
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import SCHEMAS
from nbcompiler.ir.types import SPAN, Scalar, Type
from nbcompiler.ops.arrays import allocate, array_type, dtype_of
from nbcompiler.ops.draws import draw
from nbcompiler.ops.heap import CARRIED, CallOut
from nbcompiler.ops.values.typeof import fits


def interpret(graph: Graph, arguments: Sequence[Any]) -> list[Any]:
    """The outputs of a graph for these inputs."""
    return _Frame().call(graph, arguments)


class _Leave(BaseException):
    """A jump, or a failed guard, on its way out to whatever handles it."""

    def __init__(self, node: Node, values: Sequence[Any]) -> None:
        self.node, self.values = node, list(values)


class _Frame:
    def __init__(self, fallback: Graph | None = None) -> None:
        self.values: dict[Value, Any] = {}
        self.variables: dict[str, Any] = {}
        self.fallback, self.memory = fallback, ListMemory()
        self.heap = Marshal(self.memory)
        self.published: dict[object, tuple[Node, list[Any]]] = {}

    def call(self, graph: Graph, arguments: Sequence[Any]) -> list[Any]:
        try:
            return self.block(graph.block, arguments)
        except _Leave as leave:
            if leave.node.kind != "prim::ReturnStmt":
                raise
            return leave.values

    def block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        values = self.values
        values.update(zip(block.params, arguments, strict=True))
        for node in block:
            values.update(zip(node.outputs, self.node(node, [values[value] for value in node.inputs])))
        return [values[value] for value in block.results]

    def as_function(self, block: Block) -> Callable[[], Any]:
        """A block that may run later, or on another thread, with the values that there are now."""
        frame = _Frame()
        frame.values = dict(self.values)
        return lambda: frame.block(block)[0]

    def node(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if evaluate := node.schema.evaluate:
            result = evaluate(*inputs, *map(self.as_function, node.blocks), **node.attrs)
            if node.kind == "array::view" and not array_type(node.output).writable:
                result.flags.writeable = False
            return result if SCHEMAS[node.attrs.get("op", node.kind)].variadic_results else [result]
        match node.kind:
            case "prim::Constant":
                return [node.attrs["value"]]
            case "prim::Uninitialized":
                return [placeholder(node.output.type)]
            case "prim::If":
                return self.block(node.blocks[0 if inputs[0] else 1])
            case "prim::Try":
                try:
                    return self.block(node.blocks[0])
                except _Leave:
                    raise
                except BaseException:
                    return self.block(node.blocks[1])
            case "prim::Loop":
                return self.loop(node, *inputs)
            case "prim::Load":
                check, name = SCHEMAS["py::bound"].evaluate, node.attrs["name"]
                value = self.variables.get(name, UNBOUND)
                return [value if node.attrs.get("unsure") or not check else check(value, name=name, local=True)]
            case "prim::Store":
                self.variables[node.attrs["name"]] = inputs[0]
            case "prim::BreakStmt" | "prim::ContinueStmt" | "prim::ReturnStmt":
                raise _Leave(node, inputs)
            case "prim::Region":
                return _run_region(node, inputs)
            case "prim::FusionGroup":
                try:
                    _Frame().call(node.subgraph, inputs)
                except _Leave:
                    return [np.False_]
                return [np.True_]
            case "prim::Recursion":
                try:
                    return [np.True_, *_Frame().call(node.subgraph, inputs)]
                except (_Leave, RecursionError):
                    return [np.False_, placeholder(node.outputs[1].type)]
            case "prim::Recur":
                return _Frame().call(node.graph, inputs)
            case "prim::Require":
                if not inputs[0]:
                    raise _Leave(node, [])
            case "prim::Checkpoint":
                return [_Leave(node, inputs)]
            case "prim::Guard":
                if not inputs[0]:
                    raise inputs[1]
            case "prim::Publish":
                assert self.fallback is not None
                site = published(self.fallback, node.attrs["point"])
                self.published[site.attrs["variable"].key] = site, inputs
            case "heap::new":
                return [np.int64(self.memory.new(inputs[0]))]
            case "heap::get":
                word, type_ = self.memory.words[inputs[0] - 1], node.output.type
                return [type_.dtype.type(word) if isinstance(type_, Scalar) else word]
            case "heap::set":
                self.memory.write_column(range(inputs[0], inputs[0] + 1), node.inputs[1].type, inputs[1:])
            case "heap::copy":
                move_words(self.memory, *inputs)
            case "heap::query" | "heap::call":
                return [dtype_of(node.output).type(node.attrs["routine"](self.memory, *(x.item() for x in inputs)))]
            case "heap::call_out":
                return self.call_out(node.attrs["call"], iter(inputs), node.outputs[1].type)
            case "heap::collect":
                pass
            case "random::draw":
                return [draw(node, self.heap.unloader.objects[inputs[0]], inputs[1:])]
            case "scalar::cast":
                return [inputs[0].astype(dtype_of(node.output))]
            case "array::empty":
                return [allocate(array_type(node.output), inputs)]
            case "array::map":
                array = allocate(array_type(node.output), inputs)
                array[...] = self.elements(node, inputs)[0].reshape(array.shape)
                return [array]
            case "array::reduce":
                op, elements = node.attrs["op"], self.elements(node, inputs)
                function: Any = {"add": np.sum, "mul": np.prod}.get(op) or getattr(np, op)
                return [function(own).astype(dtype_of(total)) for own, total in zip(elements, node.outputs)]
            case _:
                raise NotImplementedError(f"{node.kind} has no meaning")
        return []

    def call_out(self, call: CallOut, operands: Iterator[Any], slot: Type) -> list[Any]:
        arguments = [rebuild(CARRIED[x], operands, self.heap) if type(x) is type else x for x in call.arguments]
        with contextlib.suppress(Exception):
            if fits(result := call.function(*arguments), CARRIED[call.result]):
                return [np.True_, *flatten(CARRIED[call.result], result, self.heap)]
        return [np.False_, placeholder(slot)]

    def elements(self, node: Node, sizes: Sequence[int]) -> list[np.ndarray[Any, Any]]:
        (body,) = node.blocks
        rows = [self.block(body, index) for index in itertools.product(*map(np.arange, sizes))]
        return [np.array([row[k] for row in rows], dtype_of(result)) for k, result in enumerate(body.results)]

    def loop(self, node: Node, iterable: Iterable[Any], again: bool, *initial: Any) -> list[Any]:
        carried = list(initial)
        if is_endless(node.inputs[0]):
            iterable = itertools.repeat(None)
        elif node.inputs[0].type == SPAN:
            iterable = map(np.int64, iterable)
        for item in iterable if again else ():
            try:
                again, *carried = self.block(node.blocks[0], [item, *carried])
            except _Leave as leave:
                if leave.node.kind not in ("prim::BreakStmt", "prim::ContinueStmt"):
                    raise
                again, carried = leave.node.kind == "prim::ContinueStmt", leave.values
            if not again:
                break
        return carried


def _run_region(region: Node, inputs: list[Any]) -> list[Any]:
    fallback = region.attrs.get("fallback")
    if fallback is None:
        return interpret(region.subgraph, inputs)
    types = [value.type for value in fallback.inputs]
    if not numpy_is_quiet() or not all(map(fits, inputs, types)):
        return interpret(fallback, inputs)
    frame, stopped_at = _Frame(fallback), None
    heap = frame.heap
    try:
        slots = flatten_all(types, inputs, heap)
    except Misfit:
        return interpret(fallback, inputs)
    if any(np.may_share_memory(slots[first], slots[second]) for first, second in pairs_kept_apart(region)):
        return interpret(fallback, inputs)
    try:
        with np.errstate(all="ignore"):
            results = frame.call(region.subgraph, slots)
    except _Leave as stop:
        stopped_at, results = stop.node, stop.values
    heap.write_back()
    for site, own in frame.published.values():
        site.attrs["variable"].set(rebuild(site.inputs[0].type, iter(own), heap))
    remaining = iter(results)
    if stopped_at is not None:
        rest = Continuation(fallback, stopped_at)
        return interpret(rest.graph, [*inputs, *(rebuild(type_, remaining, heap) for type_ in rest.types)])
    return [rebuild(value.type, remaining, heap) for value in fallback.outputs]
