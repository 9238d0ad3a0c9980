"""Loops that may rearrange the dict, the set or the deque over which they run.

Native code holds an iterator as a count of the items taken, and Python resumes it by skipping so many. CPython's own
iterator holds a place in a table that has holes, or for a deque a count of its changes. The two agree as long as the
container stays as it is, or changes its size, which is an error. Any other loop is left to Python from its start.

    for key in table:
        table[key + 1] = table.pop(key)
"""

from __future__ import annotations

from collections.abc import Iterator
from types import BuiltinFunctionType, CellType

from nbcompiler.abi.layouts import READING, changed_by, may_rearrange, walked_by
from nbcompiler.abi.slots import is_native
from nbcompiler.ir.graph import Node, Value, free_values
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import CONTAINERS, Literal, Object, Ref, Type, refs_in
from nbcompiler.ops.values.typeof import is_definition, type_of
from nbcompiler.passes.types.type_rules import FORMATTING, type_at_use, warm_blocks, warm_nodes

REARRANGED = "the loop may rearrange the dict, set or deque that it runs over"
READERS = ("py::getitem", "py::contains", "py::truth", "builtins::len", *FORMATTING)


def is_unstable(loop: Node) -> bool:
    return any(_native_code_rearranges(loop, each) or _python_may_reach(loop, each) for each in walked_by(loop))


def _native_code_rearranges(loop: Node, container: Ref) -> bool:
    """That no other site has the same container is checked as the caller's are copied in."""
    changes = ((node, ref) for node in warm_nodes([loop]) for value in changed_by(node) for ref in leaves(value.type))
    return may_rearrange(
        container.cls, (n for n, ref in changes if isinstance(ref, Ref) and ref.sites & container.sites)
    )


def _may_be(ref: Ref, container: Ref) -> bool:
    """Two of the caller's containers may be one, whatever their sites."""
    return ref.cls is container.cls and bool(ref.sites & container.sites or (ref.is_callers and container.is_callers))


def _python_may_reach(loop: Node, container: Ref) -> bool:
    """A cold arm or a handler has no types of its own, so it is judged by what it is given."""
    for nodes in _left_to_python(loop):
        inside = [node for outer in nodes for node in outer.walk()]
        given = [(value, type_at_use(value)) for value in free_values(nodes)]
        given += [(node.output, type_of(node.attrs["variable"].get())) for node in inside if node.kind == "py::peek"]
        mentioned = (v for node in inside if node.kind == "py::snippet" for v in node.attrs["code"].variables())
        if not all(_is_inert(type_of(variable.get())) for variable in mentioned):
            return True
        if not all(_is_harmless(value, type_, container, set(inside)) for value, type_ in given):
            return True
    return False


def _left_to_python(loop: Node) -> Iterator[list[Node]]:
    """An arm that just raises counts only where a handler may go on with the loop."""
    nodes = warm_nodes([loop])
    has_handler = any(node.kind == "prim::Try" for node in nodes)
    for node in nodes:
        if "cold" in node.attrs or (has_handler and not node.attrs.get("usual")):
            yield from (list(block) for block in node.blocks if block not in warm_blocks(node))


def _is_harmless(value: Value, type_: Type, container: Ref, inside: set[Node]) -> bool:
    """Whether some nodes can neither change a container through a value, nor run the user's code by it."""
    users = [(user, slot) for user, slot in value.uses if user in inside]
    checks = [user.output for user, _ in users if user.kind == "py::bound"]
    users = [(user, slot) for user, slot in users if user.kind != "py::bound"]
    if not all(_is_harmless(check, type_, container, inside) for check in checks):
        return False
    if type_ == Object("list"):
        return all(_is_append(user) and not slot for user, slot in users)
    if users and not _is_inert(type_):
        return False
    aliases = [ref for ref in refs_in(type_) if _may_be(ref, container)]
    return not aliases or (aliases == [type_] and all(_only_reads(user) for user, _ in users))


def _is_append(node: Node) -> bool:
    return node.kind == "py::appender" or (node.kind == "py::method" and node.attrs["name"] == "append")


def _only_reads(node: Node) -> bool:
    if node.kind == "py::method":
        return node.attrs["name"] in READING
    return node.kind in READERS or (node.kind == "py::call" and node.inputs[0].constant is print)


def _is_inert(type_: Type) -> bool:
    """Whether a value holds only plain data, and what is built into Python."""
    parts = [*leaves(type_), *(leaf for ref in refs_in(type_) for _, field in ref.fields for leaf in leaves(field))]
    return all(map(_is_plain, parts))


def _is_plain(leaf: Type) -> bool:
    if isinstance(leaf, Literal) and is_definition(leaf.value):
        return isinstance(leaf.value, BuiltinFunctionType) or getattr(leaf.value, "__module__", "") == "builtins"
    return leaf.cls in (*CONTAINERS, CellType, str) if isinstance(leaf, Ref) else is_native(leaf)
