"""Let a function use the lists and dicts that its gradient is taken by, which reach it as tuples.

A type can say what each item of a tuple is, so those items need no heap. A dict comes as a record whose class knows
the keys, and each lookup becomes an index. If the function needs more of a list or a dict than that, it is compiled
again, and `build_arguments` makes real ones.

    %w = py::getitem(%params, "w")    ->    %w = py::getitem(grad::values(%params), 0)
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY, Record, Type, alternatives, class_in
from nbcompiler.library.declare import decomposition
from nbcompiler.library.python.iteration import as_plain
from nbcompiler.ops.values.trees import Numbers, Tree, keys_of
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.gradients.refusals import no_gradient
from nbcompiler.passes.gradients.variables import start_of
from nbcompiler.passes.types.type_rules import live_nodes

PASS_IT_ON = ("prim::TupleConstruct", "prim::Loop", "py::bound", "grad::values", "builtins::len", "py::truth", "py::is")
ASK_FOR_THE_CLASS = ("builtins::isinstance", "builtins::type", "py::eq", "py::ne")

decomposition("grad::values")(lambda b, entries: tuple(as_plain(entries)))


def open_arguments(graph: Graph, call: Call) -> bool:
    changed = False
    has_records = any(tree is None and isinstance(call.types[k], Record) for k, tree in call.differentiated.items())
    for node in list(live_nodes(graph.block)) if has_records else ():
        if node.kind in ASK_FOR_THE_CLASS and any(_may_stand_for_list(value.type) for value in node.inputs):
            raise no_gradient("it may tell a list from a tuple", node.source)
        if node.kind not in PASS_IT_ON and any(_stands_for_dict(value.type) for value in node.inputs):
            node.replace_with([_looked_up(node)])
            changed = True
    return changed


def _may_stand_for_list(type_: Type) -> bool:
    """A tuple of ints, such as a shape, does not."""
    tuples = (member for member in alternatives(type_) if isinstance(member, Record) and issubclass(member.cls, tuple))
    return any(not each.fields or any(class_in(field) is not int for field in each.fields) for each in tuples)


def _stands_for_dict(type_: Type) -> bool:
    return any(isinstance(member, Record) and keys_of(member.cls) is not None for member in alternatives(type_))


def _looked_up(node: Node) -> Value:
    (entries, *operands), cursor, constant = node.inputs, Cursor(node), node.graph.constant
    keys: Sequence[Hashable] | None = keys_of(entries.type.cls) if isinstance(entries.type, Record) else None
    if keys is None or "keywords" in node.attrs or not all(value.is_constant for value in operands[:1]):
        raise no_gradient("it needs a real dict", node.source)
    values, key = cursor.value("grad::values", [entries]), operands[0].constant if operands else None

    def value_at(position: int) -> Value:
        return cursor.value("py::getitem", [values, constant(position)])

    def together(items: Iterator[Value]) -> Value:
        return cursor.value("prim::TupleConstruct", list(items))

    match node.attrs["name"] if node.kind == "py::method" else node.kind, len(operands):
        case ("py::getitem", 1) | ("get", 1 | 2) if key in keys:
            return value_at(keys.index(key))
        case "get", 1 | 2:
            return operands[1] if operands[1:] else constant(None)
        case "values", 0:
            return values
        case "items", 0:
            return together(together(iter([constant(key), value_at(k)])) for k, key in enumerate(keys))
    raise no_gradient("it needs a real dict", node.source)


def build_arguments(graph: Graph, call: Call) -> None:
    """Make the lists and dicts that a gradient is taken by, from their leaves, if records would not do."""
    for position, tree in call.differentiated.items():
        if tree is not None and tree.cls is not None:
            param, cursor = graph.inputs[position], Cursor(start_of(graph))
            uses = list(param.uses)
            built = _built(cursor, tree, _unbundled(cursor, param, call.types[position]))
            for user, slot in uses:
                user.set_input(slot, built)


def _unbundled(cursor: Cursor, value: Value, type_: Type) -> Iterator[Value]:
    if isinstance(type_, Record):
        count = len(type_.fields)
        for item, field in zip(
            cursor.insert("prim::TupleUnpack", [value], [ANY] * count, count=count).outputs, type_.fields
        ):
            yield from _unbundled(cursor, item, field)
    else:
        yield value


def _built(cursor: Cursor, tree: Tree, leaves: Iterator[Value]) -> Value:
    if tree.cls is None:
        return next(leaves)
    if tree.cls is Numbers:
        return cursor.value("py::method", [next(leaves)], name="tolist")
    items = [_built(cursor, child, leaves) for child in tree.children]
    if tree.cls is dict:
        pairs = zip(map(cursor.graph.constant, tree.keys), items)
        return cursor.value("prim::DictConstruct", [part for pair in pairs for part in pair])
    if tree.cls in (tuple, list):
        return cursor.value("prim::TupleConstruct" if tree.cls is tuple else "prim::ListConstruct", items)
    return cursor.value("py::record", items, of=tree.cls)
