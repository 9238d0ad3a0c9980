"""Write out a loop over a tuple of unlike things, so that each iteration has types of its own.

for part in (array, 2.5):    ->    part = array; body
    body                           if not broke: part = 2.5; body
"""

import math

from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.lattice import join_all, leaves, widen
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY, Array, Record, Scalar, Type, alternatives
from nbcompiler.passes.types.type_rules import MAKE_OBJECTS, type_at_use

MOST_UNROLLED, MOST_UNROLLED_NODES = 16, 2000


def _items(value: Value) -> tuple[Type, ...]:
    type_ = widen(type_at_use(value))
    return type_.fields if isinstance(type_, Record) and type_.cls is tuple else ()


def _are_unlike(items: tuple[Type, ...]) -> bool:
    """A native loop can run over a mixture of numbers, but not of arrays."""
    joined = join_all(list(items))
    if isinstance(joined, Record):
        return any(sum(isinstance(member, Array) for member in alternatives(field)) > 1 for field in joined.fields)
    return (joined == ANY or len(alternatives(joined)) > 1) and not all(isinstance(widen(t), Scalar) for t in items)


def _is_made_for(iterator: Value, user: Node) -> bool:
    """Whether it has no other use, and nothing comes between but the empty start of a comprehension."""
    node = user.previous
    while node.kind in (*MAKE_OBJECTS, "prim::Uninitialized") and not node.inputs:
        node = node.previous
    return node is iterator.node and len(iterator.uses) == 1


def _unrolled_size(loop: Node) -> int:
    """Of the whole nest that a loop is in, if all its loops over tuples were written out."""

    def iterations(node: Node) -> int:
        return len(_items(node.inputs[0])) or 1 if node.kind == "prim::Loop" else 1

    outermost = [loop, *(outer for outer in loop.ancestors() if iterations(outer) > 1)][-1]
    return sum(math.prod(map(iterations, node.ancestors())) for node in outermost.walk())


def as_usual_case(node: Node, test: Value) -> Block:
    """Keep a node only for when a test fails. Gives the empty block that must do its work when the test holds."""
    branch = Cursor(node).branch(test)
    branch.attrs["usual"] = True
    usual, other = branch.blocks
    for output in node.move_before(other.end).outputs:
        output.replace_with(branch.add_output(hint=output.hint))
        other.end.add_input(output)
    return usual


def pair_up_display(items: Node) -> bool:
    """A loop over the `.items()` of a dict display, which nothing else sees, is a loop over a tuple of pairs."""
    display = items.inputs[0].node
    if items.attrs != {"name": "items"} or len(items.inputs) > 1 or display.kind != "prim::DictConstruct":
        return False
    keys, users = display.inputs[::2], [user.kind for user in items.output.users]
    is_plain = all(type(key.constant) is str for key in keys) and len({key.constant for key in keys}) == len(keys)
    if not is_plain or len(display.output.uses) > 1 or users != ["py::iterable"]:
        return False
    cursor = Cursor(items)
    pairs = [cursor.value("prim::TupleConstruct", pair) for pair in zip(keys, display.inputs[1::2])]
    items.replace_with([cursor.value("prim::TupleConstruct", pairs)])
    display.destroy()
    return True


def unroll(loop: Node, over_any_arrays: bool = False) -> bool:
    """A gradient would have to store a copy of each array that a loop picks, so it asks for `over_any_arrays`."""
    if loop.inputs[0].node.kind != "py::iterable":
        return False
    source = loop.inputs[0].node.inputs[0]
    tuples = {"builtins::enumerate": source.node.inputs[:1], "builtins::zip": source.node.inputs}.get(
        source.node.kind, [source]
    )
    count = len(_items(tuples[0])) if tuples else 0
    if not 0 < count <= MOST_UNROLLED or any(len(_items(part)) != count for part in tuples):
        return False
    has_arrays = any(isinstance(leaf, Array) for part in tuples for leaf in leaves(part.type))
    if not (over_any_arrays and has_arrays) and not any(_are_unlike(_items(part)) for part in tuples):
        return False
    if _unrolled_size(loop) > MOST_UNROLLED_NODES:
        return False

    cursor, (body,) = Cursor(loop), loop.blocks
    is_own_iterator = source not in tuples and _is_made_for(source, loop.inputs[0].node)
    usual = as_usual_case(loop, cursor.value("py::are_tuples", tuples, count=count))
    loop.inputs[0].node.move_before(loop)
    with cursor.before(usual.end):
        if is_own_iterator:  # each arm makes its own, since an iterator cannot pass from one region to the next
            source = cursor.clone(source.node.move_before(loop.inputs[0].node), {}).output
        state = loop.inputs[1:]
        for item in cursor.insert("prim::TupleUnpack", [source], [ANY] * count, count=count).outputs:
            iteration = cursor.branch(state[0])
            with cursor.before(iteration.blocks[0].end):
                iteration.blocks[0].end.set_inputs(cursor.clone_block(body, dict(zip(body.params, [item, *state[1:]]))))
            iteration.blocks[1].end.set_inputs(state)
            state = [iteration.add_output(hint=value.hint) for value in state]
    usual.end.set_inputs(state[1:])
    return True
