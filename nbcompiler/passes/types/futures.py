"""Forks in the graph, and the types of futures and of the lists that hold them.

A fork's block starts as the one call that it stands for. Inlining then fills it, and every later pass treats it as it
does any block.

    %f = py::call(<fork>, %g, %x)    ->    %f : Future[f64] = prim::Fork()
                                             block0(): -> (py::call(%g, %x))

A future cannot enter native code, so a list of them stays on the host, and so do lists of their arguments and results.
These have about as many items as there are tasks. Their upkeep is therefore counted with the forks, not as Python.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import takewhile

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import join_all, leaves, map_leaves, widen
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY, CONTAINERS, NEVER, Holder, Literal, Object, Record, Ref, Scalar, Type, alternatives
from nbcompiler.passes.types.type_rules import ITERATORS, predict, type_at_use
from nbcompiler.tasks import TASK_OPS

LIST_OPS = {"py::getitem", "py::setitem", "py::add", "py::iadd", "py::truth", "py::is", "builtins::len", *ITERATORS}
LIST_OPS |= {"prim::TupleUnpack", "append", "extend", "pop", "done"}
LIST_OPS |= {"list", "sorted", "any", "all", "sum", "min", "max"}
"""What the host may do to a future or a list of tasks: ops, methods and built-ins."""


def as_fork(call: Node) -> bool:
    """Leave a call to `fork` as the call that its task makes, in a new fork's block. Gives whether it names one."""
    operands = _with_star(call.inputs[1]) if call.kind == "py::apply" else call.inputs[1:]
    if len(operands) <= len(call.attrs.get("keywords", ())):
        return False
    fork = Cursor(call).insert("prim::Fork")
    call.output.replace_with(fork.add_output(hint=call.output.hint))
    call.move_before(fork.add_block().end).set_inputs(operands)
    call.outputs.clear()
    fork.blocks[0].end.add_input(call.add_output())
    return True


def _with_star(arguments: Value) -> list[Value]:
    """Take the function out of `fork(f, *rest)`, whose arguments the emitter gives as `() + (f,) + rest`."""
    join = arguments.node
    while join.kind == "py::add" and not join.inputs[0].is_constant:
        join = join.inputs[0].node
    if join.kind != "py::add" or (first := join.inputs[1].node).kind != "prim::TupleConstruct":
        return []
    join.replace_with(join.inputs[:1])
    return [first.inputs[0], arguments]


def has_tasks(node: Node) -> bool:
    return any(inner.op in TASK_OPS for inner in node.walk())


def loops_in_task(node: Node) -> list[Node]:
    """The loops around a node, innermost first, as far out as the fork whose task it is part of."""
    return [n for n in takewhile(lambda outer: outer.kind != "prim::Fork", node.ancestors()) if n.kind == "prim::Loop"]


def future_of(result: Type) -> Type:
    """A list or a dict that a task gives is Python's by the time anyone has waited for it."""

    def on_host(leaf: Type) -> Type:
        return Object(leaf.cls.__name__) if isinstance(leaf, Ref) and leaf.cls in CONTAINERS else leaf

    return Holder("Future", map_leaves(result, on_host))


def has_holder(value: Value) -> bool:
    return any(isinstance(leaf, Holder) or leaf == Object("Future") for leaf in leaves(value.type))


def is_host_list(value: Value) -> bool:
    return isinstance(value.type, Object) and value.type.name == "list"


def _action(node: Node) -> tuple[str, Sequence[Value]]:
    """An op's kind, a method's name or a built-in's, and its operands."""
    if "keywords" in node.attrs and node.kind != "builtins::enumerate":
        return "", node.inputs
    if node.kind == "py::call" and getattr(node.inputs[0].constant, "__module__", None) == "builtins":
        return node.inputs[0].constant.__name__, node.inputs[1:]
    if node.kind in ("builtins::min", "builtins::max"):
        return node.kind.removeprefix("builtins::"), node.inputs
    return node.attrs["name"] if node.kind == "py::method" else node.kind, node.inputs


def _is_once_a_task(node: Node) -> bool:
    return any(map(has_tasks, loops_in_task(node)[:1]))


def _is_dealt_to_tasks(items: Value) -> bool:
    return any(
        (user.kind == "prim::Loop" and slot == 0 and has_tasks(user))
        or (user.kind == "py::getitem" and slot == 0 and _is_once_a_task(user))
        or (user.kind in ("py::iterable", *ITERATORS) and _is_dealt_to_tasks(user.output))
        for user, slot in items.uses
    )


def gathered_by(node: Node, hosted: Container[int]) -> tuple[Node, Sequence[Value]] | None:
    """If a node fills a list of tasks that the graph made: the list's node, and the items.

    A list of arguments counts only if it is among the `hosted`, which cannot be in the native heap.
    """
    if node.kind == "prim::ListConstruct":
        is_for_tasks = any(map(has_holder, node.inputs)) or (node.id in hosted and _is_dealt_to_tasks(node.output))
        return (node, node.inputs) if is_for_tasks else None
    action, operands = _action(node)
    if action == "append" and len(operands) == 2 and operands[0].node.kind == "prim::ListConstruct":
        if any(map(has_holder, operands)) or operands[1].node.kind == "prim::Wait" or _is_once_a_task(node):
            return operands[0].node, operands[1:]
    return None


def is_upkeep(node: Node) -> bool:
    """Whether a node only keeps track of tasks: of their arguments, their futures or their results."""
    if node.kind == "prim::ListConstruct":
        return isinstance(node.output.type, Holder)
    if node.kind == "prim::DictConstruct":
        return [user.kind for user in node.output.users] == ["prim::RpcAsync"]
    action, operands = _action(node)
    if action not in LIST_OPS or not operands:
        return False
    return any(map(has_holder, operands)) or (is_host_list(operands[0]) and _is_once_a_task(node))


def serves_tasks(loop: Node) -> bool:
    """Whether a loop of the host starts tasks, waits for them, or goes through their results."""
    return has_tasks(loop) or has_holder(loop.inputs[0])


def item_of(type_: Type) -> Type:
    """What a loop takes from a value, or `wait` from a future."""
    members = [member for member in alternatives(widen(type_)) if member != Literal(None)]
    if len(members) != 1:
        return join_all([item_of(member) for member in members])
    match members[0]:
        case Holder(item=item):
            return item
        case Record(cls=cls, fields=fields) if cls in (tuple, list):
            return join_all(list(fields))
    scratch = Graph()
    loop = Cursor(scratch.block.end).insert("prim::Loop", [scratch.block.head.add_output(members[0])])
    return predict(loop).types[0]


def taken_from_holders(node: Node) -> list[Type] | None:
    """The types of a node's outputs, if they are what a future or a list of the host is known to hold."""
    action, operands = _action(node)
    types = [type_at_use(value) for value in operands]
    if not any(map(has_holder, operands)) or NEVER in types:
        return None
    first, last = types[0], types[-1]
    match action:
        case "prim::TupleUnpack" if "star" not in node.attrs:
            if isinstance(first, Record) and len(first.fields) == len(node.outputs):
                return list(first.fields)
            return [item_of(first)] * len(node.outputs)
        case "py::getitem" if isinstance(last, Record) and last.cls is slice:
            return [first if isinstance(first, Holder) else ANY]
        case "py::getitem" if isinstance(first, Record) and operands[1].constant in range(len(first.fields)):
            return [first.fields[int(operands[1].constant)]]
        case "prim::Wait" | "py::getitem" | "pop" | "sum" | "min" | "max":
            return [item_of(first)]
        case "list" | "sorted" | "py::add" | "py::iadd":
            return [Holder("list", join_all([item_of(type_) for type_ in types]))]
        case "done" | "any" | "all":
            return [Scalar(bool)]
        case "builtins::reversed":
            return [Holder("iterator", item_of(first))]
        case "builtins::enumerate":
            return [Holder("iterator", Record(tuple, (Scalar(int), item_of(first))))]
        case "builtins::zip":
            return [Holder("iterator", Record(tuple, tuple(map(item_of, types))))]
    return None
