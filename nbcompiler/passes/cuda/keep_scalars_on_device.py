"""Keep the scalars that come from arrays on the GPU, unless the CPU needs them for a branch, a check or a size.

Each run of work on such scalars becomes a kernel of one iteration. What outlives it is kept in a *cell*, an array with
no axes, which is also what loops carry and checkpoints hold. So a time loop that only computes never waits.
A test of several such scalars is fetched in their place. In a loop, a guard on them becomes a kernel's check, which the
runtime reads late.

    %s = array::reduce(%n): ...              for _ in 0..1: array::store(%cell, scalar::sqrt(array::reduce(%n): ...))
    %r = scalar::sqrt(%s)              ->    for i: y[i] = x[i] / array::load(%cell)
    for i: y[i] = x[i] / %r
"""

from __future__ import annotations

from collections.abc import Iterator

from nbcompiler.ir.control import Loop, enclosing_loops, flows_into
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.types import B8, SPAN, Scalar
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder, fresh_type, is_pure
from nbcompiler.passes.cuda.nests import TEAMS, driver_nodes, is_kernel

TAKE_CELLS = ("prim::Checkpoint", "prim::Publish")


def keep_scalars_on_device(graph: Graph) -> None:
    nodes = list(driver_nodes(graph.block))
    from_arrays = _resident(nodes, set())
    guards = {node for node in nodes if _may_check_late(node, from_arrays)}
    on_host = _needed_by_host([node for node in nodes if node not in guards])
    for node in nodes:
        if node.kind == "array::load" and node.output in on_host:
            node.kind = "device::fetch"
    resident = _resident(nodes, on_host)
    tests = {value for value in on_host if _is_arithmetic(value.node) and not resident.isdisjoint(value.node.inputs)}
    keeper = _Keeper(resident | tests, on_host)
    keeper.carry_in_cells([value for node in nodes for value in _joins(node) if value in resident])
    late = [guard for guard in nodes if guard in guards and guard.inputs[0] in resident]
    keeper.block(graph.block)
    for guard in late:
        b = Builder(guard)
        guard.move_before((kernel := _empty_kernel(b)).blocks[0].end)
        with b.before(kernel):
            kernel.set_input(0, b.value("prim::Span", [b.index(0), b.index(1), guard.inputs[1]], SPAN))
    keeper.read_cells()


def _empty_kernel(b: Builder) -> Node:
    kernel = b.for_each(0, 1, lambda _: None)
    kernel.attrs["across"] = TEAMS
    return kernel


def _operands(value: Value) -> set[Value]:
    """A value, and all that the arithmetic of its own block computes it from."""
    found, pending = {value}, [value]
    while pending:
        if _is_arithmetic(node := pending.pop().node) and node.block is value.node.block:
            pending += (fresh := set(node.inputs) - found)
            found |= fresh
    return found


def _may_check_late(node: Node, from_arrays: set[Value]) -> bool:
    """The CPU runs on past a late check, so no part of it may be a test of the CPU's own sizes."""
    if node.kind != "prim::Guard" or not enclosing_loops(node):
        return False
    return all(value in from_arrays for value in _operands(node.inputs[0]) if value.type == B8)


def _tests_several(value: Value) -> bool:
    sources = (each for each in _operands(value) if each.node.kind in ("array::load", "array::reduce"))
    return value.type == B8 and sum(each.node.block is value.node.block for each in sources) > 1


def _is_arithmetic(node: Node) -> bool:
    return node.kind.startswith(("scalar::", "index::"))


def _joins(node: Node) -> list[Value]:
    """The values of a node that others flow into."""
    if is_kernel(node) or node.kind not in ("prim::If", "prim::Loop"):
        return []
    return [*node.blocks[0].params[1:], *node.outputs]


def _operands_for_host(node: Node) -> Iterator[Value]:
    if is_kernel(node) or node.kind == "array::reduce":  # its extents decide the launch
        extents = (inner for inner in node.walk() if inner.kind in ("prim::Span", "array::reduce"))
        yield from (size for inner in extents for size in inner.inputs if not size.node.is_inside(node))
    elif node.kind == "prim::Loop":
        yield from (Loop(node).enter, Loop(node).again)
    elif _is_arithmetic(node):
        loop = next(iter(enclosing_loops(node)), None)
        if loop and not any(is_kernel(inner) or inner.kind.startswith("array::") for inner in loop.body.walk()):
            yield node.output  # a loop over scalars alone is no work for a GPU
    elif node.kind not in ("array::load", "array::store", *TAKE_CELLS):
        yield from node.inputs


def _needed_by_host(nodes: list[Node]) -> set[Value]:
    needed, pending = set[Value](), [value for node in nodes for value in _operands_for_host(node)]
    while pending:
        if (value := pending.pop()) not in needed and isinstance(value.type, Scalar):
            needed.add(value)
            is_computed = value.node.kind == "array::load" or (_is_arithmetic(value.node) and not _tests_several(value))
            pending += value.node.inputs if is_computed else flows_into(value)
    return needed


def _resident(nodes: list[Node], on_host: set[Value]) -> set[Value]:
    resident = {v for node in nodes if node.kind in ("array::load", "array::reduce") for v in node.outputs} - on_host
    sources = {node.output: node.inputs for node in nodes if _is_arithmetic(node) and node.output not in on_host}
    sources |= {value: flows_into(value) for node in nodes for value in _joins(node)}
    while more := {value for value, own in sources.items() if value not in resident and not resident.isdisjoint(own)}:
        resident |= more
    return resident


class _Keeper:
    def __init__(self, resident: set[Value], on_host: set[Value]) -> None:
        self.resident, self.on_host = resident, on_host
        self.stand_ins: dict[Value, Value] = {}
        """Loads that take the place of a scalar until `read_cells`, each with its cell."""

    def stand_in(self, value: Value, cell: Value, anchor: Node) -> Value:
        self.stand_ins[load := Builder(anchor).value("array::load", [cell], value.type)] = cell
        load.suggest_name(value.hint)
        return load

    def carry_in_cells(self, joins: list[Value]) -> None:
        for value in joins:
            is_param, uses = value.node.kind == "prim::Param", list(value.uses)
            load = self.stand_in(value, value, value.node.next)
            load.node.source = (value.node.parent if is_param and value.node.parent else value.node).source
            for user, slot in uses:
                user.set_input(slot, load)
            value.type = fresh_type([], dtype_of(value))
        for value in joins:
            node, slot = value.node, value.node.outputs.index(value)
            if node.kind == "prim::If":
                for arm in node.blocks:
                    self.pass_cell(arm.end, slot, node)
            elif node.kind == "prim::Loop":
                self.pass_cell(node, slot + 2, node)
                self.pass_cell(node.blocks[0].end, slot + 1, node)

    def pass_cell(self, user: Node, slot: int, owner: Node) -> None:
        value, b = user.inputs[slot], Builder(user)
        b.credit(owner)
        if (cell := self.stand_ins.get(value)) is None:
            b.store(cell := b.empty([], dtype_of(value)), [], value)
        user.set_input(slot, cell)

    def block(self, block: Block) -> None:
        run: list[Node] = []
        for node in list(block):
            is_stand_in = node.kind == "array::load" and node.output in self.stand_ins
            if node.kind in ("array::store", "array::reduce") or not self.resident.isdisjoint(node.outputs[:1]):
                if not node.blocks or node.kind == "array::reduce":
                    run.append(node)
                    if not self.on_host.isdisjoint(node.outputs):
                        self.close(run)
                    continue
            if is_stand_in or is_pure(node) or node.kind in ("array::empty", "prim::Uninitialized", "prim::Constant"):
                if run:
                    node.move_before(run[0])
            else:
                self.close(run)
                for inner in () if is_kernel(node) else node.blocks:
                    self.block(inner)
        self.close(run)

    def close(self, run: list[Node]) -> None:
        if not run:
            return
        b = Builder(run[0])
        end = (kernel := _empty_kernel(b)).blocks[0].end
        for node in run:
            node.move_before(end)
        for value in (value for node in run for value in node.outputs):
            if uses := [use for use in value.uses if not use.node.is_inside(kernel)]:
                with b.before(kernel):
                    cell = b.empty([], dtype_of(value))
                    cell.suggest_name(value.hint)
                with b.before(end):
                    b.store(cell, [], value)
                load = self.stand_in(value, cell, kernel.next)
                load.node.source = value.node.source
                if value in self.on_host:
                    load.node.kind = "device::fetch"
                    del self.stand_ins[load]
                for user, slot in uses:
                    user.set_input(slot, load)
        run.clear()

    def read_cells(self) -> None:
        for load, cell in self.stand_ins.items():
            inside: dict[Node, Value] = {}
            for user, slot in list(load.uses):
                kernel = next((outer for outer in user.ancestors() if is_kernel(outer)), None)
                if kernel and kernel not in inside:
                    inside[kernel] = Builder(kernel.blocks[0].head.next).clone(load.node, {}).output
                user.set_input(slot, inside[kernel] if kernel else cell)
            load.node.destroy()
