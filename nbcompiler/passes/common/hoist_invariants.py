"""Move work that is the same on every iteration out of its loop.

This is *loop-invariant code motion*. Scalar ops cannot trap, so they move freely. A load moves only out of a loop that
an array op made, where it is always in range, and only if the loop writes nothing that it may read. A whole array op
leaves a user's loop under an `If`, which skips it unless the loop will run and the guards before it will hold. A field
leaves a loop that does not set it, and that ends too soon to notice if another thread does.

    for j in range(m):                       scale = load(s, i)
        y[i, j] = x[i, j] * load(s, i)  ->   for j in range(m):
                                                 y[i, j] = x[i, j] * scale
"""

from __future__ import annotations

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.aliases import Aliases, is_only_read, read_arrays, written_arrays
from nbcompiler.analysis.costs import block_cost, may_speculate, may_wrap
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.build.builder import Builder, is_pure


def hoist_invariants(graph: Graph) -> None:
    aliases = Aliases()
    for node in reversed(list(graph.walk())):  # inner loops first
        if node.kind == "prim::Loop":
            _hoist_from(Loop(node), aliases)
        elif node.kind in ("array::map", "array::reduce"):
            hoist_scalars(node, node.blocks[0], is_certain=True)


def _is_invariant(values: list[Value], outer: Node) -> bool:
    return not any(value.node.is_inside(outer) for value in values)


def _can_move(node: Node, outer: Node) -> bool:
    return is_pure(node) and node.kind != "array::reshape" and _is_invariant(node.inputs, outer)


def hoist_scalars(outer: Node, block: Block, is_certain: bool) -> None:
    for node in block:
        if _can_move(node, outer) and (is_certain or may_speculate(node)):
            node.move_before(outer)
        elif node.kind == "prim::If":
            for arm in node.blocks:
                hoist_scalars(outer, arm, is_certain=False)


def _hoist_from(loop: Loop, aliases: Aliases) -> None:
    written, guards = written_arrays(loop.node), list[Value]()
    fields = {node.attrs.get("field") for node in loop.body.walk() if node.kind == "heap::set"}
    ends_soon = _ends_soon(loop)
    for node in loop.body:
        if node.kind == "prim::Guard":
            guards.append(node.inputs[0])
        elif node.kind == "prim::If":
            for arm in node.blocks:
                hoist_scalars(loop.node, arm, is_certain=False)
        elif _can_move(node, loop.node):
            # The loop may never reach the op. An int64 is often a bound, which must move, and hardly ever overflows.
            if loop.is_generated or not may_wrap(node) or node.output.type == I64:
                node.move_before(loop.node)
        elif node.kind == "heap::get" and "field" in node.attrs and node.attrs["field"] not in fields and ends_soon:
            if _is_invariant(node.inputs, loop.node):
                _hoist_field(node, loop)
        elif node.kind in ("array::load", "array::reduce", "array::map") and _is_invariant(node.captures(), loop.node):
            if aliases.any_overlap(read_arrays(node), written):
                if node.blocks:
                    node.remark("not hoisted: the loop writes an array that it reads")
            elif node.kind == "array::load":
                if loop.is_generated:
                    node.move_before(loop.node)
            elif not loop.is_generated and _is_invariant(guards, loop.node):
                if node.kind == "array::reduce" or (is_only_read(node.output) and block_cost(node.blocks[0]) > 0):
                    _hoist_array_op(node, loop, guards)


def _ends_soon(loop: Loop) -> bool:
    """Whether its counter walks along an array."""
    indices = (index for node in loop.body.walk() if node.kind in ACCESSES for index in indices_of(node))
    form = Forms()
    walks = any(form((before_wrapping(index) or [index])[0]).factor_of(loop.item) for index in indices)
    return walks and loop.runs_to_end and not loop.is_generated


def _hoist_field(node: Node, loop: Loop) -> None:
    """The instance may be None, which the loop would have checked. The address is then only the field's offset."""
    b = Builder(loop.node)
    b.credit(node)
    (address,) = node.inputs
    is_offset = address.node.kind == "index::add" and address.node.inputs[1].is_constant
    _hoist_under(b, b.op("ne", address.node.inputs[0] if is_offset else address, 0), node)


def _hoist_array_op(node: Node, loop: Loop, guards: list[Value]) -> None:
    b = Builder(loop.node)
    b.credit(node)
    _hoist_under(b, b.all(loop.enter, b.op("lt", loop.start, loop.stop), *guards), node)
    node.remark("hoisted: it is the same on every iteration of the loop")


def _hoist_under(b: Builder, test: Value, node: Node) -> None:
    branch = b.branch(test)
    node.output.replace_with(branch.add_output(node.output.type, node.output.hint))
    computed, skipped = branch.blocks
    computed.end.add_input(node.move_before(computed.end).output)
    with b.before(skipped.end):
        skipped.end.add_input(b.uninitialized(node.output.type))
