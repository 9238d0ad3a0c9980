"""Give the arrays of the GPU's regions their device, and make each crossing a node.

An array goes up before a region that touches its elements, and comes down before the host does. A transfer moves
nothing if the elements are already there, so an array that only regions touch stays on the GPU through any loop.
An FFT, a sort or a solver is first offered to CuPy, which needs no transfer.

    %y = prim::Region[device="cuda"](%x)         %x.1 : f64[n]{device=cuda} = device::upload(%x)
    %z = prim::LibraryCall(%y)             ->    %y : f64[n]{device=cuda} = prim::Region[device="cuda"](%x.1)
                                                 %z = prim::LibraryCall(device::download(%y))
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from nbcompiler.abi.slots import slot_types
from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import Array, Literal, Record, Scalar, Type, alternatives
from nbcompiler.library.numerics.gpu_routines import ROUTINES
from nbcompiler.ops.devices import is_inert
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.types.type_rules import GLUE, type_at_use

KEEP_OPERANDS_SHUT = {*GLUE, "prim::If", "prim::Try", "prim::ListConstruct", "py::is", "builtins::isinstance"}
DESCRIPTIONS = ("shape", "ndim", "size", "dtype", "T")
"""Attributes of an array that do not read its elements."""


def insert_transfers(graph: Graph, call: Call) -> None:
    for node in list(graph.walk()):
        if node.kind == "prim::Region":
            _around_region(node)
        elif node.kind == "prim::Loop":  # an iterator may read an array on any iteration
            for anchor in (node, Loop(node).body.end) if _may_reach_arrays(type_at_use(node.inputs[0])) else ():
                _transfer("device::download", anchor, node.inputs[0], node)
        elif node.kind == "prim::Fork":  # each thread keeps track of its own arrays
            for anchor in (node, node.blocks[0].end):
                Cursor(anchor).insert("device::download_all")
        elif "code" in node.attrs:  # Python's own statements can name any global
            Cursor(node).insert("device::download_all")
        elif (name := _name_of_call(node)) in ROUTINES:
            _offer_to_routine(node, name)
        elif not _only_describes(node):
            _download_operands(node)
    end = graph.block.end
    for slot, value in enumerate(graph.outputs if call.function else ()):
        if any(isinstance(slot_type, Array) for slot_type in slot_types(value.type)):
            end.set_input(slot, _transfer("device::download_result", end, value, value.node))


def stays_on_device(graph: Graph, lent: Collection[str]) -> bool:
    """Whether a cell's statements work on the GPU, on arrays that all come from some variables and never come down."""
    regions = graph.find("prim::Region")
    if not (regions or graph.find("device::routine")) or not all("touches" in region.attrs for region in regions):
        return False
    for node in (node for part in (graph, *(region.attrs["fallback"] for region in regions)) for node in part.walk()):
        is_lent = node.kind != "py::peek" or node.attrs["variable"].name in lent
        is_from_nothing = node.op.startswith("np::") and _has_array(node.outputs) and not _has_array(node.inputs)
        if is_from_nothing or node.kind.startswith("device::download"):
            return False
        if not is_lent and _may_reach_arrays(node.output.type):
            return False
    return True


def _has_array(values: list[Value]) -> bool:
    return any(isinstance(leaf, Array) for value in values for leaf in leaves(value.type))


def _name_of_call(node: Node) -> str:
    if node.kind != "prim::LibraryCall" or not node.inputs or not isinstance(node.inputs[0].type, Array):
        return ""
    return str(node.attrs["name"]) if node.op == "py::method" else node.op


def _offer_to_routine(call: Node, name: str) -> None:
    """The call itself stays, for whatever the routine declines."""
    cursor, attrs = Cursor(call), {"name": name, "keywords": call.attrs.get("keywords", ())}
    offer = cursor.insert("device::routine", call.inputs, [Scalar(bool), call.output.type], **attrs)
    branch = cursor.branch(offer.outputs[0])
    call.output.replace_with(branch.add_output(call.output.type, call.output.hint))
    done, declined = branch.blocks
    done.end.add_input(offer.outputs[1])
    declined.end.add_input(call.move_before(declined.end).output)
    call.remark("on the GPU, by CuPy's routine, unless its array is small or its answer is for NumPy alone to give")


def _only_describes(node: Node) -> bool:
    op = node.op
    if op in KEEP_OPERANDS_SHUT or not node.inputs:
        return True
    is_on_array = isinstance(node.inputs[0].type, Array)
    return is_on_array and (op == "builtins::len" or (op == "py::getattr" and node.attrs["name"] in DESCRIPTIONS))


def _may_reach_arrays(type_: Type) -> bool:
    def may_reach(member: Type) -> bool:
        if isinstance(member, Record):
            return any(map(_may_reach_arrays, member.fields))
        return not is_inert(member.value) if isinstance(member, Literal) else not isinstance(member, Scalar)

    return any(map(may_reach, alternatives(type_)))


def _on(device: str, type_: Type) -> Type:
    return replace(type_, device=device) if isinstance(type_, Array) else type_


def _transfer(kind: str, anchor: Node, value: Value, cause: Node) -> Value:
    cursor = Cursor(anchor)
    cursor.credit(cause)
    moved = cursor.value(kind, [value], _on("cuda" if kind == "device::upload" else "cpu", value.type))
    moved.suggest_name(value.hint)
    return moved


def _download_operands(node: Node) -> None:
    is_append = node.attrs.get("op") == "py::method" and node.attrs["name"] == "append"
    arrays = [value for value in node.inputs if isinstance(value.type, Array)]
    for slot, value in enumerate(node.inputs):
        if is_append and slot == 0:  # a list that only grows is not searched on each iteration
            node.set_input(slot, _transfer("device::download_unless_list", node, value, node))
        elif _may_reach_arrays(type_at_use(value)):
            moved = _transfer("device::download", node, value, node)
            node.set_input(slot, value if value.is_constant else moved)
    if arrays:
        names = " and ".join(dict.fromkeys(value.hint or "its operand" for value in arrays))
        node.remark(f"on the CPU: this copies {names} from the GPU, and back for any later kernel")


def _around_region(region: Node) -> None:
    if region.attrs.get("deferred"):
        return
    graph, aliases = region.subgraph, Aliases()
    used = [array for node in graph.block for array in (*read_arrays(node), *written_arrays(node))]
    used += [node.inputs[1] for node in graph.find("heap::set") if isinstance(node.inputs[1].type, Array)]
    roots = {root for array in used for root in aliases.roots(array)}
    arrays = [(slot, value) for slot, value in enumerate(graph.inputs) if isinstance(value.type, Array)]
    touches = tuple(slot for slot, value in arrays if aliases.roots(value) & roots)
    if region.attrs["device"] == "cpu":
        if touches or None in roots:
            _download_operands(region)
        return

    region.attrs["touches"], first_slot = touches, 0
    for place, (value, generic) in enumerate(zip(region.inputs, region.attrs["fallback"].inputs)):
        if isinstance(generic.type, Array) and first_slot in touches and value.type != _on("cuda", value.type):
            region.set_input(place, _transfer("device::upload", region, value, region))
        first_slot += len(slot_types(generic.type))
    definers = (definer for node in graph.walk() for definer in (node, *(block.head for block in node.blocks)))
    for node in (region, graph.block.head, *definers):
        for value in node.outputs:
            value.type = _on("cuda", value.type)
