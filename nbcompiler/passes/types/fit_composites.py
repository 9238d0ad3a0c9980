"""Find a native form for a composite op that cannot be traced as it stands. The op itself stays, for all other cases.

A short list of the caller's is read ahead, item by item, and a list that the op gives is built anew, so the op is still
one node. A body that branches or loops on sizes or on elements is inlined, under the op's own test of its arguments.

    %y = composite::halve(%x)    ->    %y = prim::If(composite::arguments_fit[of="composite::halve"](%x))
                                         block0(): ... the body, inlined ...
                                         block1(): -> (composite::halve(%x))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nbcompiler.ir.control import unchecked
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND, Labelled, identity, spell
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY, NEVER, Literal, Object, Record, Type
from nbcompiler.library.composite import Composite, composite_of
from nbcompiler.library.tracing.rules import RULES
from nbcompiler.ops.values.typeof import MOST_FIELDS
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.calls.inline_calls import Resolver
from nbcompiler.passes.types.read_entries_ahead import type_of_entry
from nbcompiler.passes.types.share_variables import is_in_handler
from nbcompiler.passes.types.type_rules import Prediction, is_reached, live_nodes, predict, type_at_use
from nbcompiler.passes.types.unroll_tuples import as_usual_case


@dataclass(frozen=True)
class ListLike(Labelled):
    """The key of an entry that is None for a list of this length, and of these very constants if there are any."""

    length: int
    constants: tuple[Any, ...] | None = None

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"a list of {self.length if self.constants is None else spell(self.constants)}"

    def __call__(self, items: Any) -> Any:
        if type(items) is not list or len(items) != self.length:
            return UNBOUND
        return None if self.constants is None or identity(tuple(items)) == identity(self.constants) else UNBOUND


def fit_composites(graph: Graph, call: Call) -> bool:
    fitted, changed = call.state(_fitted, graph), False
    for node in list(live_nodes(graph.block)):
        op = (rule := RULES.get((None, node.kind))) and composite_of(rule.subject)
        if op and node not in fitted and is_reached(node) and not {ANY, NEVER} & set(map(type_at_use, node.inputs)):
            if refusal := predict(node).refusal:
                fitted.add(node)
                changed |= _read_lists_ahead(node, call) or _rebuild_list(node) or _inline(node, op, call, refusal)
    return changed


def _fitted(graph: Graph, call: Call) -> set[Node]:
    return set()


def _predicted(node: Node, types: Sequence[Type]) -> Prediction:
    """For other operands, and a result that nothing keeps."""
    scratch = Graph()
    operands = [scratch.block.head.add_output(type_) for type_ in types]
    return predict(Cursor(scratch.block.end).insert(node.kind, operands, [ANY], **node.attrs))


def _read_lists_ahead(node: Node, call: Call) -> bool:
    """Items that the body needs as constants, as it needs axes, are compiled in."""
    lists = {v: example_of(unchecked(v), call) for v in node.inputs if v.type == Object("list")}
    is_short = all(type(items) is list and len(items) <= MOST_FIELDS for items in lists.values())
    if not lists or not is_short or is_in_handler(node):
        return False
    for pins in (False, True):
        keys = {value: _key_for(items, pins) for value, items in lists.items()}
        types = [_type_of(v, keys[v], call) if v in keys else type_at_use(v) for v in node.inputs]
        if _predicted(node, types).refusal is None:
            break
    else:
        return False

    cursor, copies, generic = Cursor(node), {}, node
    for value, key in keys.items():
        source = unchecked(value)
        is_alike = cursor.value("py::entry", [source], key=key)
        if key.constants is None:
            items = [cursor.value("py::entry", [source], key=position) for position in range(key.length)]
        else:
            items = list(map(node.graph.constant, key.constants))
        usual = as_usual_case(node, cursor.value("py::foreseen", [is_alike]))
        if value is not source and all(user is generic for user in value.users):  # a variable that has entries is bound
            value.node.move_before(generic)
        cursor.anchor = usual.end
        copies[value] = cursor.value("prim::ListConstruct", items)
        node = cursor.anchor = cursor.clone(node, dict(copies))
        usual.end.add_input(node.output)
    return True


def _key_for(items: list[Any], pins: bool) -> ListLike:
    are_plain = all(type(item) in (bool, int, float, str) for item in items)
    return ListLike(len(items), tuple(items) if pins and are_plain else None)


def _type_of(items: Value, key: ListLike, call: Call) -> Type:
    if key.constants is not None:
        return Record(list, tuple(map(Literal, key.constants)))
    return Record(list, tuple(type_of_entry(unchecked(items), position, call) for position in range(key.length)))


def _rebuild_list(node: Node) -> bool:
    """A traced list is no more than its items, so one that is changed or kept must be made by a display."""
    prediction = _predicted(node, list(map(type_at_use, node.inputs)))
    if prediction.refusal or not isinstance(given := prediction.types[0], Record) or given.cls is not list:
        return False
    uses, count, cursor = list(node.output.uses), len(given.fields), Cursor(node.next)
    cursor.credit(node)
    items = cursor.value("composite::items_of_list", [node.output])
    unchanged = cursor.insert("composite::as_it_is", [node.output], [ANY])
    for user, slot in uses:
        user.set_input(slot, unchanged.output)
    cursor.anchor = unchanged
    cursor.anchor = as_usual_case(unchanged, cursor.value("py::are_tuples", [items], count=count)).end
    parts = cursor.insert("prim::TupleUnpack", [items], [ANY] * count, count=count).outputs
    cursor.anchor.add_input(cursor.value("prim::ListConstruct", parts))
    return True


def _inline(node: Node, op: Composite, call: Call, refusal: str) -> bool:
    """The bodies of `nn` are written to be traced, and would gain nothing."""
    if not node.kind.startswith("composite::"):
        return False
    cursor, resolver = Cursor(node), Resolver(node.graph, call)
    test = cursor.value("composite::arguments_fit", node.inputs, of=node.kind, names=node.attrs.get("keywords", ()))
    usual = cursor.anchor = as_usual_case(node, test).end
    usual.add_input(result := cursor.value("py::call", [node.graph.constant(op.function), *node.inputs], **node.attrs))
    node.remark(f"inlined, since it cannot be one op: {refusal}")
    resolver.called(result.node)
    for annotation in [inner for inner in usual.block.walk() if inner.kind == "py::expect"]:
        annotation.destroy()  # the test has done what the op's annotations ask
    return True
