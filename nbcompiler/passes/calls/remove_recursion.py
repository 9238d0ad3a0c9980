"""Turn a recursive function into a loop with a stack of its own.

This is *recursion removal, by defunctionalising the continuations*. The body is cut at each recursive call. Making the
call pushes the values that are still needed, and starts the body again; returning pops them, and runs the piece that
follows that call. The stack is ordinary lists, so a recursive function may do all that any other may, and Python can
take over at any depth. If it may be bare arithmetic, `py::recursion` is tried first, which calls itself natively.

    def f(n):                        while True:
        if n == 0: return 1     ->       if piece == 0:  return 1 if n == 0, else push (n,) and call with n - 1
        return n * f(n - 1)              if piece == 1:  pop (n,) and return n * result
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from nbcompiler.abi.deoptimise import counted_loops, write_rest
from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.frontend.remove_exits import remove_exits
from nbcompiler.frontend.unit import Uncompilable
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.values.variables import Variable
from nbcompiler.passes.types.type_rules import ITERATORS

MOST_CALLS = 12
ONE_WAY = (*ITERATORS, "py::snippet", "prim::DictConstruct", "py::new_container")
"""Native code cannot index these, and Python's own recursion is quicker than this loop run by Python."""
BARE = {"prim::Constant", "prim::Uninitialized", "prim::If", "py::truth", "py::not", "py::bound", *OPERATORS, *IN_PLACE}
BARE |= {f"builtins::{name}" for name in ("abs", "min", "max", "int", "float")}


class RecursionLimit(Variable):
    def __init__(self) -> None:
        super().__init__(vars(sys), "getrecursionlimit()")

    def get(self) -> Any:
        return sys.getrecursionlimit()


def as_loop(body: Graph, calls: dict[Node, list[Value]]) -> Graph:
    """`calls` are the recursive calls in `body`, each with a value for every parameter. `body` is used up."""
    if len(calls) > MOST_CALLS or any(outer.kind == "prim::Try" for call in calls for outer in call.ancestors()):
        raise Uncompilable(f"it calls itself inside `try` or `with`, or in more than {MOST_CALLS} places")
    params, constant, bare = list(body.inputs), body.constant, _as_bare(body, calls)
    for check in body.find("py::bound"):  # a captured function must not be put on the stack, or Python would make it
        for user, slot in list(check.output.uses) if check.inputs[0] in params else ():
            if user.kind == "py::call" and slot == 0:
                user.set_input(0, check.inputs[0])
    for call, given in calls.items():  # as inputs, the arguments follow the edits to loops
        call.set_inputs(given)
    for loop in dict.fromkeys(loop for call in calls for loop in counted_loops(call)):
        _make_resumable(Loop(loop))
    calls = {call: list(call.inputs) for call in calls}
    changing = [slot for slot, param in enumerate(params) if any(given[slot] is not param for given in calls.values())]
    fixed = [param for slot, param in enumerate(params) if slot not in changing]
    lifetimes = Lifetimes(body)
    saved = [[value for value in _needed_after(call, lifetimes) if value not in fixed] for call in calls]
    returns_to, *stacks = (body.block.head.add_output(hint="stack") for _ in range(len(calls) + 1))

    # Each piece gives whether it makes a call, its result if not, and the arguments that change if so.
    nothing = Cursor(body.block.head.next).uninitialized()
    body.block.end.set_inputs([constant(False), *body.outputs, *[nothing] * len(changing)])
    starts = [(body.block.head.next, [params[slot] for slot in changing])]
    for number, ((call, given), values, stack) in enumerate(zip(calls.items(), saved, stacks), 1):
        cursor = Cursor(call)
        cursor.value("py::method", [stack, cursor.value("prim::TupleConstruct", values)], name="append")
        cursor.value("py::method", [returns_to, constant(number)], name="append")
        cursor.insert("prim::ReturnStmt", [constant(True), nothing, *(given[slot] for slot in changing)])
        call.kind, call.attrs = "prim::Uninitialized", {}  # its result is an input of the piece that follows it
        call.set_inputs([])
        starts.append((call.next, [*values, call.output]))
    pieces = [_piece(body, start, [*fixed, returns_to, *stacks, *inputs]) for start, inputs in starts]
    driver = _driver(params, changing, pieces, [len(values) for values in saved], next(iter(calls)))
    return _try_first(bare, driver, next(iter(calls))) if bare else driver


def _as_bare(body: Graph, calls: dict[Node, list[Value]]) -> Graph | None:
    """A copy with `py::recur` for each call, if the body may be only arithmetic. One call alone may go very deep."""
    others = (node for node in body.walk() if node not in calls)
    if len(calls) < 2 or not all(node.kind in BARE or node.kind.startswith("math::") for node in others):
        return None
    bare = body.copy()
    copies = {value.id: value for node in (bare.block.head, *bare.walk()) for value in node.outputs}
    for call, given in calls.items():
        if not all(value.id in copies for value in given):
            return None
        node = copies[call.output.id].node
        node.kind, node.attrs = "py::recur", {}
        node.set_inputs(copies[value.id] for value in given)
    return bare


def _try_first(bare: Graph, loop: Graph, call: Node) -> Graph:
    graph = Graph()
    cursor, given = Cursor(graph.block.end), [graph.block.head.add_output(hint=param.hint) for param in loop.inputs]
    cursor.source = call.source
    result = cursor.value("py::recursion", [cursor.value("py::peek", variable=RecursionLimit()), *given], body=bare)
    branch = cursor.branch(cursor.value("py::is", [result, graph.constant(None)]))
    with cursor.before(branch.blocks[0].end):
        cursor.anchor.set_inputs(cursor.clone_block(loop.block, dict(zip(loop.inputs, given))))
    branch.blocks[1].end.add_input(result)
    graph.block.end.add_input(branch.add_output())
    return graph


def _make_resumable(loop: Loop) -> None:
    """An iterator cannot be put on the stack, but a range can, and so can a sequence and a position in it."""
    items = loop.iterable.node.inputs[0] if loop.iterable.node.kind == "py::iterable" else loop.iterable
    if items.node.kind in ("builtins::range", "py::after"):
        return
    if items.node.kind in ONE_WAY or (items.node.kind == "py::method" and items.node.attrs["name"] in dir(dict)):
        raise Uncompilable("it calls itself in a loop over something other than a range, a tuple, a list or an array")
    constant = loop.node.graph.constant
    before, start, end = Cursor(loop.node), Cursor(loop.body.head.next), Cursor(loop.body.end)
    for cursor in (start, end):
        cursor.credit(loop.node)
    is_display = items.node.kind == "prim::TupleConstruct" or type(items.constant) is tuple
    sequence = items if is_display else before.value("py::indexable", [items])

    def has_more(cursor: Cursor, goes_on: Value, position: Value) -> Value:
        branch = cursor.branch(goes_on)
        with cursor.before(branch.blocks[0].end):
            cursor.anchor.add_input(cursor.value("py::lt", [position, cursor.value("builtins::len", [sequence])]))
        branch.blocks[1].end.add_input(constant(False))
        return branch.add_output(hint="again")

    position = loop.body.head.add_output(hint="position")
    loop.item.replace_with(start.value("py::getitem", [sequence, position]))
    following = end.value("py::add", [position, constant(1)])
    loop.body.end.set_inputs([has_more(end, loop.again, following), *loop.body.results[1:], following])
    enter = has_more(before, loop.enter, constant(0))
    loop.node.set_inputs([constant(None), enter, *loop.node.inputs[2:], constant(0)])
    loop.node.add_output()


def _needed_after(call: Node, lifetimes: Lifetimes) -> list[Value]:
    items = [loop.item for loop in enclosing_loops(call) if loop.node in counted_loops(call)]
    needed = [value for value in lifetimes.last_use if lifetimes.is_needed_from(value, call.next)]
    held = (value for value in (*items, *needed) if value.is_visible_at(call) and not value.is_constant)
    return [value for value in dict.fromkeys(held) if value.node.kind != "prim::Uninitialized"]


def _piece(body: Graph, start: Node, inputs: Sequence[Value]) -> Graph:
    piece = Graph()
    cursor = Cursor(piece.block.end)
    nothing = cursor.uninitialized()
    renaming = {node.output: nothing for node in body.find("prim::Uninitialized")}
    renaming |= {value: piece.block.head.add_output(hint=value.hint) for value in inputs}

    def remaining(loop: Node, iterable: Value) -> Value:
        return cursor.value("py::after", [iterable, renaming[Loop(loop).item]])

    piece.block.end.set_inputs(write_rest(cursor, start, renaming, remaining))
    remove_exits(piece)
    return piece


def _driver(params: list[Value], changing: list[int], pieces: list[Graph], widths: list[int], call: Node) -> Graph:
    graph = Graph()
    cursor, constant = Cursor(graph.block.end), graph.constant
    cursor.source = call.source
    given = [graph.block.head.add_output(hint=param.hint) for param in params]
    fixed = [value for slot, value in enumerate(given) if slot not in changing]
    returns_to, *stacks = (cursor.value("prim::ListConstruct") for _ in pieces)
    limit = cursor.value("py::peek", variable=RecursionLimit())
    initial = [constant(0), cursor.uninitialized(), *(given[slot] for slot in changing)]
    loop = cursor.insert("prim::Loop", [constant(None), constant(True), *initial], [ANY] * len(initial), recursive=True)
    iteration = loop.add_block()
    hints = ["", "piece", "result", *(params[slot].hint for slot in changing)]
    _, which, result, *arguments = (iteration.head.add_output(hint=hint) for hint in hints)

    def run_piece(number: int) -> list[Value]:
        inputs = arguments
        if number:
            frame, width = cursor.value("py::method", [stacks[number - 1]], name="pop"), widths[number - 1]
            inputs = [*cursor.insert("prim::TupleUnpack", [frame], [ANY] * width, count=width).outputs, result]
        renaming = dict(zip(pieces[number].inputs, [*fixed, returns_to, *stacks, *inputs], strict=True))
        return cursor.clone_block(pieces[number].block, renaming)

    def choose(number: int) -> list[Value]:
        if number == len(pieces) - 1:
            return run_piece(number)
        branch = cursor.branch(cursor.value("py::eq", [which, constant(number)]))
        for arm in branch.blocks:
            with cursor.before(arm.end):
                arm.end.set_inputs(run_piece(number) if arm is branch.blocks[0] else choose(number + 1))
        return [branch.add_output() for _ in branch.blocks[0].results]

    with cursor.before(iteration.end):
        makes_call, *state = choose(0)
        depth = cursor.value("builtins::len", [returns_to])
        with cursor.before(cursor.branch(cursor.value("py::lt", [depth, limit])).blocks[1].end):
            error = [constant(RecursionError), constant("maximum recursion depth exceeded")]
            cursor.insert("prim::Raise", [cursor.value("py::call", error)])
        goes_on = cursor.value("py::gt", [depth, constant(0)])
        is_return = cursor.branch(cursor.value("py::gt", [goes_on, makes_call]))
        with cursor.before(is_return.blocks[0].end):
            is_return.blocks[0].end.add_input(cursor.value("py::method", [returns_to], name="pop"))
        is_return.blocks[1].end.add_input(constant(0))
        iteration.end.set_inputs([goes_on, is_return.add_output(hint="piece"), *state])
    graph.block.end.add_input(loop.outputs[1])
    return graph
