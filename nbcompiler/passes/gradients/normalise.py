"""Bring a region to the few forms that `differentiate` has rules for.

- An input that is written is copied first, so that the caller's arguments stay as they are.
- So is an array that a loop or a branch passes on, if it may then be written under either name.
- A map with an active loop or branch inside, and a product, become plain loops.
- A sort becomes a gather by `argsort`, and a special function becomes a map.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nbcompiler.analysis.aliases import Aliases, base_of, written_arrays
from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import I64, Scalar
from nbcompiler.ops.arrays import array_type, dtype_of, identity
from nbcompiler.ops.build.builder import Builder, Indices
from nbcompiler.passes.common.hoist_invariants import hoist_scalars
from nbcompiler.passes.gradients.activity import Activity
from nbcompiler.passes.gradients.arrays import copied, is_array, zeros_like
from nbcompiler.passes.gradients.partials import derivative_of
from nbcompiler.passes.gradients.variables import start_of
from nbcompiler.passes.gradients.writes import Writes

INDEXED = ("array::map", "array::reduce")


def normalise(graph: Graph, arguments: Sequence[Value]) -> None:
    for node in graph.find("prim::Uninitialized"):
        _initialise(node)
    _copy_written_inputs(graph)
    for node in reversed(list(graph.walk())):
        if node.kind in INDEXED:
            hoist_scalars(node, node.blocks[0], is_certain=True)
    while _expand(graph, Activity(graph, arguments, Writes(graph))):
        pass
    _copy_handed_arrays(graph)


def _initialise(node: Node) -> None:
    """The backward pass may store or add to what the forward pass never reads."""
    b, value = Builder(node), node.output
    if is_array(value):
        sizes = [b.index(extent if isinstance(extent, int) else 0) for extent in array_type(value).shape]
        node.replace_with([zeros_like(b, value, sizes)])
    else:
        node.replace_with([b.constant(0, dtype_of(value))])


def _written_and_their_sources(graph: Graph) -> set[Value]:
    """The names that are written, and those that loops and branches may pass on to them."""
    found, pending = set[Value](), [base_of(array) for node in graph.block for array in written_arrays(node)]
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += map(base_of, flows_into(name))
    return found


def _copy_written_inputs(graph: Graph) -> None:
    """The fields of the caller's objects count as inputs, if `promote_fields` has read them all at the start."""
    arrays = list(filter(is_array, graph.inputs))
    for value in arrays:
        value.type = replace(array_type(value), shared=False)
    aliases = Aliases()
    roots = {root for node in graph.block for array in written_arrays(node) for root in aliases.roots(array)}
    for value in (value for value in arrays if value in roots):
        _use_a_copy(value, start_of(graph))
    reads = [node for node in graph.find("heap::get") if node.attrs.get("given") and is_array(node.output)]
    if all("input" in node.attrs for node in reads):
        written = _written_and_their_sources(graph)
        for node in (node for node in reads if node.output in written):
            node.attrs["input"] = "written"
            _use_a_copy(node.output, node.next)


def _use_a_copy(array: Value, anchor: Node) -> None:
    b, uses = Builder(anchor), list(array.uses)
    b.credit(uses[-1].node)
    copy = copied(b, array, b.shape(array))
    copy.suggest_name(array.hint)
    for user, slot in uses:
        if user.kind != "array::size":
            user.set_input(slot, copy)


def _copy_handed_arrays(graph: Graph) -> None:
    """The backward pass reads a name after the forward pass is done with it, so no other name may write to it."""
    writes = Writes(graph)
    for name in sorted(writes.overwritten, key=lambda name: name.id):
        for user, slot in _handovers(name):
            given, owner = user.inputs[slot], user if user.blocks else user.parent
            base, handed = base_of(given), [base_of(value) for value in user.inputs if is_array(value)]
            is_outer = user is owner or base.node.block is not user.block
            is_read = given is not base or len(base.uses) > 1 or base.node.kind == "array::map"  # by its own adjoint
            if (is_outer and is_read) or handed.count(base) > 1:
                b = Builder(user)
                b.credit(owner or user)
                user.set_input(slot, copied(b, given, b.shape(given)))


def _handovers(name: Value) -> list[tuple[Node, int]]:
    """The inputs through which an output of an `If`, or a variable of a loop, gets its array."""
    node, slot = name.node, name.node.outputs.index(name)
    if node.kind == "prim::If":
        return [(arm.end, slot) for arm in node.blocks]
    return [(node.parent, slot + 1), (node.block.end, slot)] if node.kind == "prim::Param" and node.parent else []


def _expand(graph: Graph, activity: Activity) -> bool:
    """Gives whether there was anything to rewrite."""
    nodes = [node for node in graph.walk() if not any(outer.kind in INDEXED for outer in node.ancestors())]
    rewrites = [(rewrite, node) for node in nodes if (rewrite := _rewrite_for(node, activity))]
    for rewrite, node in rewrites:
        rewrite(Builder(node), node)
    return bool(rewrites)


def _rewrite_for(node: Node, activity: Activity) -> Callable[[Builder, Node], None] | None:
    if node.kind in INDEXED and any(_is_irregular(inner, node, activity) for inner in node.walk()):
        return _as_loops if node.kind == "array::map" else _as_fold
    if node.kind == "array::sort" and node.inputs[0] in activity:
        return _as_gather
    return _as_map if node.kind == "array::gufunc" and derivative_of(node) and activity.is_in(node) else None


def _is_irregular(inner: Node, outermost: Node, activity: Activity) -> bool:
    if not any(value in activity for value in inner.outputs):
        return False
    if inner.kind == "array::reduce":
        return inner.attrs["op"] == "mul" or any(size.node.is_inside(outermost) for size in inner.inputs)
    return inner is not outermost and (bool(inner.blocks) or inner.kind == "heap::get" or is_array(inner.outputs[0]))


def _as_loops(b: Builder, node: Node) -> None:
    array, (body,) = b.value("array::empty", node.inputs, node.output.type), node.blocks
    b.for_all(node.inputs, array_type(array).long_axes, lambda at: b.store(array, at, *b.instantiate(body, at)))
    node.replace_with([array])


def _as_fold(b: Builder, node: Node) -> None:
    op, dtype = node.attrs["op"], dtype_of(node.output)

    def fold(at: Indices, total: Value) -> list[Value]:
        if len(at) == len(node.inputs):
            return [b.op(op, total, *b.instantiate(node.blocks[0], at))]
        return b.fold_over(0, node.inputs[len(at)], [total], lambda k, so_far: fold([*at, k], so_far))

    node.replace_with(fold([], b.constant(identity(op, dtype), dtype)))


def _as_gather(b: Builder, node: Node) -> None:
    (line,) = node.inputs
    places = b.empty(sizes := b.shape(line), I64.dtype)
    b.for_each(0, sizes[0], lambda k: b.store(places, [k], k))
    b.insert("array::sort", [places, line])
    b.insert("array::assign", [line, b.map(sizes, lambda at: b.load(line, [b.load(places, at)]))])
    node.destroy()


def _as_map(b: Builder, node: Node) -> None:
    result, *operands = node.inputs
    attrs = {name: node.attrs[name] for name in ("routine", "loop")}

    def element(at: Indices) -> Value:
        items = [b.load(x, [b.index(0)] if b.shape(x)[0].constant == 1 else at) for x in operands]
        return b.value("routine::element", items, Scalar(dtype_of(result).type), **attrs)

    b.insert("array::assign", [result, b.map(b.shape(result), element)])
    node.destroy()
