"""Read `options["rate"]` and `WEIGHTS[0]` before a region starts, so that the loop around them can be native.

Native code cannot change a dict or a list that it has no copy of, so an entry that is read ahead stays true for as long
as native code runs. Python may change it, so it always looks for itself: `py::foreseen` holds in native code alone.

                                             %ahead = py::entry[key="rate"](%options)
    %r = py::getitem(%options, "rate")  ->   %r = prim::If(py::foreseen(%ahead))
                                               block0(): -> (%ahead)
                                               block1(): -> (py::getitem(%options, "rate"))
"""

from __future__ import annotations

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.control import has_loop, unchecked
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY, Literal, Object, Ref, Type
from nbcompiler.ops.python import entry_of
from nbcompiler.ops.values.typeof import MOST_FIELDS, NUMPY_OBJECT, is_definition, type_of
from nbcompiler.ops.values.variables import Holder
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.types.share_variables import is_in_handler
from nbcompiler.passes.types.structured_arrays import read_by_field
from nbcompiler.passes.types.type_rules import live_nodes
from nbcompiler.passes.types.unroll_tuples import as_usual_case


def read_entries_ahead(graph: Graph, call: Call) -> bool:
    # In a region that is compiled again, Python may run between the reading of an entry and its use.
    stale = [node for node in graph.find("py::foreseen") if not _can_be_read_ahead(node.inputs[0].node)]
    for node in stale:
        node.replace_with([graph.constant(False)])
    lookups = [node for node in live_nodes(graph.block) if node.kind == "py::getitem" and not is_in_handler(node)]
    lookups = [node for node in lookups if not _may_change(node.inputs[1].constant, graph)] if lookups else []
    if any([_read_ahead(node, call) for node in lookups]) or stale:  # noqa: C419  (each must run)
        return True
    nodes = [node for node in live_nodes(graph.block) if node.inputs[:1] and node.inputs[0].type == NUMPY_OBJECT]
    return any([read_by_field(node, call) for node in nodes if has_loop(graph.block)])  # noqa: C419


def read_all_ahead(user: Node, call: Call) -> tuple[Block, dict[str, Value]] | None:
    """For a call that ends in `**mapping`: the block for when its keys are those that it has now, and its entries."""
    mapping = user.inputs[-1]
    source = unchecked(mapping)
    example = example_of(source, call)
    if mapping.type != Object("dict") or type(example) is not dict or len(example) > MOST_FIELDS or is_in_handler(user):
        return None
    for key in example:
        is_new_name = type(key) is str and key.isidentifier() and key not in user.attrs["keywords"]
        if not is_new_name or _may_change(key, user.graph) or type_of_entry(source, key, call) == ANY:
            return None
    cursor = Cursor(user)
    has_keys = cursor.value("py::entry", [source], key=tuple(example))
    entries = {key: cursor.value("py::entry", [source], key=key) for key in example}
    usual = as_usual_case(user, cursor.value("py::foreseen", [has_keys]))
    if mapping is not source and len(mapping.uses) == 1:  # a variable that has entries is bound
        mapping.node.move_before(user)
    return usual, entries


def type_of_entry(container: Value, key: object, call: Call) -> Type:
    """As the entry is now, if it is plain data. A region checks that of whatever reaches it."""
    found = entry_of(example_of(container, call), key)
    type_ = ANY if found is UNBOUND else type_of(found)
    has_code = any(isinstance(t, Ref) or (isinstance(t, Literal) and is_definition(t.value)) for t in leaves(type_))
    return type_ if is_native(type_) and not has_code else ANY


def _may_change(key: object, graph: Graph) -> bool:
    """A dict may be an instance's or a module's own, and a list that grows has another last item."""
    if type(key) is int:
        return key < 0 and any(node.attrs.get("name") == "append" for node in graph.walk())
    assigned = {node.attrs["name"] for node in graph.walk() if node.kind in ("py::setattr", "py::set_field")}
    variables = [(node.kind, node.attrs["variable"]) for node in graph.walk() if "variable" in node.attrs]
    return key in assigned or any(
        v.name == key and (kind == "py::publish" or type(v) is Holder) for kind, v in variables
    )


def _can_be_read_ahead(entry: Node) -> bool:
    is_outside = bool(entry.inputs) and (
        entry.inputs[0].node.kind in ("py::peek", "py::captured") or entry.inputs[0] in entry.graph.inputs
    )
    if entry.inputs and isinstance(entry.inputs[0].type, Ref):  # native code has the container itself
        return False
    return entry.kind == "py::appender" or (entry.kind == "py::entry" and is_outside)


def _read_ahead(lookup: Node, call: Call) -> bool:
    container, index = lookup.inputs
    if container.type not in (Object("dict"), Object("list"), NUMPY_OBJECT) or type(index.constant) not in (str, int):
        return False
    check = container.node if container.node.kind == "py::bound" else None
    source = check.inputs[0] if check else container
    if type_of_entry(source, index.constant, call) == ANY:
        return False
    is_own_check = check is lookup.previous and len(container.uses) == 1
    cursor = Cursor(lookup)
    ahead = cursor.value("py::entry", [source], key=index.constant)
    as_usual_case(lookup, cursor.value("py::foreseen", [ahead])).end.add_input(ahead)
    if check and is_own_check:  # a variable that has an entry is bound
        check.move_before(lookup)
    return True
