"""The backward pass itself: each block's nodes, from the last to the first, with a rule for each primitive."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from nbcompiler.analysis.aliases import base_of, written_arrays
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Node, Value, free_values, latest_id
from nbcompiler.ir.types import SPAN
from nbcompiler.library.formulas import traced
from nbcompiler.library.numerics.reductions import reduce_axes
from nbcompiler.library.numpy.rearrange import reshaped, transpose
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.routines import ROUTINE_CALLS
from nbcompiler.passes.gradients.adjoints import Term
from nbcompiler.passes.gradients.arrays import copied, is_array, own_type
from nbcompiler.passes.gradients.boxes import adjoint_address
from nbcompiler.passes.gradients.checkpoints import Reversal, is_worth_checkpoints, needs_of_a_replay
from nbcompiler.passes.gradients.ledger import Ledger
from nbcompiler.passes.gradients.partials import pulled_back, varying_slots
from nbcompiler.passes.gradients.refusals import bare_checkpoint, no_gradient
from nbcompiler.passes.gradients.routines import ROUTINES, product_with
from nbcompiler.passes.gradients.transpose import Transposer
from nbcompiler.passes.gradients.writes import HEAP_ACCESSES


class Sweep:
    def __init__(self, ledger: Ledger, boxed: Collection[Node], undone: Collection[Node], ends: dict[Node, Value]):
        """`ends` has, for each loop that may stop early, the counter at which it did."""
        self.ledger, self.b, self.primal, self.activity = ledger, ledger.b, ledger.primal, ledger.activity
        self.boxed, self.undone, self.ends = boxed, undone, ends
        self.checkpointed: list[Reversal] = []
        self.reversed: dict[Node, range] = {}
        """The ids of the nodes that were written for each."""

    def nodes(self, nodes: list[Node]) -> None:
        for node in reversed(nodes):
            rule = self._rule_for(node)
            if rule or node in self.undone:
                b, first, outer = self.b, latest_id(), (self.b.source, self.b.origins)
                b.credit(node)
                self.primal.arrive_at(node)
                if rule:
                    rule(node)
                if node in self.undone:
                    self._undo(node)
                self.reversed[node] = range(first, latest_id())
                b.source, b.origins = outer

    def _rule_for(self, node: Node) -> Callable[[Node], None] | None:
        """None if a node adds nothing to any adjoint."""
        if node.kind in ("prim::If", "prim::Loop"):
            has_work = self.activity.is_in(node) or any(n in self.undone or n in self.boxed for n in node.walk())
            return None if not has_work else self._branch if node.kind == "prim::If" else self._loop
        if node.kind in HEAP_ACCESSES:
            return None if node not in self.boxed else self._read_box if node.outputs else self._fill_box
        touched = [*node.outputs, *map(base_of, written_arrays(node))]
        if node.kind == "array::empty" or all(map(self.ledger.is_zero, touched)):
            return None
        rules = {
            **dict.fromkeys(("array::map", "array::reduce"), self._transpose),
            **dict.fromkeys(ROUTINE_CALLS, self._routine),
            "array::reshape": self._reshape,
            "array::load": self._load,
            "array::store": self._store,
            "array::assign": self._assign,
            "array::matmul": self._matmul,
        }
        return rules.get(node.kind, self._scalar)

    def give(self, value: Value, adjoint: Value) -> None:
        """Add to the adjoint of a scalar, an array or a view."""
        if not is_array(value) or value not in self.activity:
            self.ledger.add(value, adjoint)
        elif value.node.kind != "array::view":
            self.ledger.add_term(value, Term(adjoint))
        else:  # a view is reversed as a copy of it would be
            forward = Builder(value.node.next)
            copy = forward.map(forward.shape(value), partial(forward.load, value), array_type(value).order)
            self.activity.active |= {copy, *copy.node.blocks[0].results}
            Transposer(self.ledger, copy.node).reverse(adjoint)
            self.activity.active.remove(copy)
            copy.node.destroy()

    # Values

    def _scalar(self, node: Node) -> None:
        adjoint = self.ledger.take(next(value for value in node.outputs if not self.ledger.is_zero(value)))
        for slot in varying_slots(node):
            if node.inputs[slot] in self.activity:
                self.give(node.inputs[slot], pulled_back(self.b, node, slot, adjoint, self.primal))

    def _transpose(self, node: Node) -> None:
        adjoint = self.ledger.take(node.output)
        Transposer(self.ledger, node).reverse(adjoint)

    def _reshape(self, node: Node) -> None:
        source = node.inputs[0]
        self.give(source, reshaped(self.b, self.ledger.take(node.output), self.primal.shape(source), is_view=True))

    def _load(self, node: Node) -> None:
        b, adjoint, (array, *indices) = self.b, self.ledger.take(node.output), node.inputs
        place = [*map(self.primal, indices)]
        if array is base_of(array) and self.ledger.of(array).array is None and all(i.is_constant for i in place):
            single = b.map([b.index(1)] * len(place), lambda _: adjoint)
            self.ledger.add_term(array, Term(single, place, [1] * len(place)))
        else:
            b.store(memory := self.ledger.memory(array), place, b.op("add", b.load(memory, place), adjoint))

    # Writes

    def _store(self, node: Node) -> None:
        array, value, *indices = node.inputs
        memory, place = self.ledger.memory(array), [*map(self.primal, indices)]
        self.give(value, adjoint := self.b.load(memory, place))
        self.b.store(memory, place, self.b.constant(0, own_type(array).dtype))
        adjoint.suggest_name(value.hint and f"d_{value.hint}")

    def _assign(self, node: Node) -> None:
        self.give(node.inputs[1], self.ledger.take_overwritten(node.inputs[0], node))

    def _matmul(self, node: Node) -> None:
        b, (product, left, right) = self.b, node.inputs
        adjoint = self.ledger.take_overwritten(product, node)
        if left in self.activity:
            self.give(left, product_with(b, adjoint, transpose(b, self.primal.read(right, node)), is_first=True))
        if right in self.activity:
            self.give(right, product_with(b, adjoint, transpose(b, self.primal.read(left, node)), is_first=False))

    def _routine(self, node: Node) -> None:
        b, name, count = self.b, node.attrs["routine"], node.attrs["results"]
        if name not in ROUTINES or (name.startswith("linalg.") and "D" in node.attrs["loop"]):
            kind = " on complex numbers" if name in ROUTINES else ""
            raise no_gradient(f"there is no rule for the derivative of {name}{kind}", node.source)
        results, operands = node.inputs[:count], node.inputs[count:]
        adjoints = [
            self.ledger.take_overwritten(x, node) if x in self.activity or x is results[0] else None for x in results
        ]
        known = [self.primal.read(x, node) for x in (*operands, *results)]
        for operand, adjoint in zip(operands, traced(ROUTINES[name])(b, *known, *adjoints)):
            if operand not in self.activity:
                continue
            is_repeated = array_type(operand).shape[0] == 1 != array_type(adjoint).shape[0]
            total = reduce_axes(b, "add", adjoint, 0, True) if is_repeated else adjoint
            self.give(operand, copied(b, total, self.primal.shape(operand)))

    def _undo(self, write: Node) -> None:
        b, primal = self.b, self.primal
        if write.kind == "array::store":
            array, value, *indices = write.inputs
            b.store(primal(array), [*map(primal, indices)], primal.pop(value.type))
        for array in written_arrays(write)[::-1] if write.kind != "array::store" else ():
            b.insert("array::assign", [primal(array), primal.pop(own_type(array), *primal.shape(array))])

    # The heap

    def _read_box(self, node: Node) -> None:
        b, value = self.b, node.output
        if not self.ledger.is_zero(value):
            address = adjoint_address(b, self.primal(node.inputs[0]), value)
            if is_array(value):
                terms = [Term(self.ledger.take(value))]
                self.ledger.add_to(b.value("heap::get", [address], own_type(value)), value, terms)
            else:
                total = b.op("add", b.value("heap::get", [address], value.type), self.ledger.take(value))
                b.insert("heap::set", [address, total])

    def _fill_box(self, node: Node) -> None:
        b, (box, value) = self.b, node.inputs
        address = adjoint_address(b, self.primal(box), value)
        adjoint = b.value("heap::get", [address], own_type(value) if is_array(value) else value.type)
        self.give(value, copied(b, adjoint, self.primal.shape(value)) if is_array(value) else adjoint)

    # Control flow

    def _captured(self, node: Node) -> tuple[list[Value], list[Value]]:
        """The active scalars and names that a node's blocks use from outside."""
        used = free_values(inner for block in node.blocks for inner in (*block, block.end))
        outer = dict.fromkeys(base_of(v) for v in used if v in self.activity and not v.node.is_inside(node))
        return [value for value in outer if not is_array(value)], list(filter(is_array, outer))

    def _block(self, block: Block, seeds: list[tuple[Value, Value]], names: list[Value]) -> None:
        for value, adjoint in seeds:
            self.give(value, adjoint)
        self.nodes(list(block))
        self.ledger.settle(names)

    def _branch(self, node: Node) -> None:
        b, ledger, (scalars, names) = self.b, self.ledger, self._captured(node)
        seeds = {slot: ledger.take(value) for slot, value in enumerate(node.outputs) if not ledger.is_zero(value)}
        ledger.settle(names)
        so_far = {value: ledger.scalars.pop(value) for value in scalars if value in ledger.scalars}
        branch = b.branch(self.primal(node.inputs[0]))
        for arm, reverse in zip(node.blocks, branch.blocks):
            ledger.scalars |= so_far
            with b.before(reverse.end), self.primal.frame(arm, {}):
                self._block(arm, [(arm.results[slot], adjoint) for slot, adjoint in seeds.items()], names)
                reverse.end.set_inputs([*map(ledger.take, scalars)])
        for value in scalars:
            self.give(value, branch.add_output(value.type))

    def _loop(self, node: Node) -> None:
        """The iterations run from the last to the first. They carry the adjoints of variables and of outer scalars."""
        b, ledger, loop, (scalars, names) = self.b, self.ledger, Loop(node), self._captured(node)
        carried = [each for each in loop.carried if each.param in self.activity]
        initial = [*(ledger.take(each.final) for each in carried), *map(ledger.take, scalars)]
        ledger.settle(names)
        start, end = self.primal(loop.start), self.primal(self.ends.get(node, loop.stop))
        span = b.value("prim::Span", [b.index(0), b.sub(end, start), bare_checkpoint(b)], SPAN)
        back = Loop(b.open_loop(0, 0, b.flag(True), initial, **({"role": "fold"} if loop.is_generated else {})))
        back.node.set_input(0, span)
        for each, variable in zip(carried, back.body.params[1:]):
            variable.suggest_name(each.param.hint and f"d_{each.param.hint}")
            if is_array(variable):
                variable.type = back.node.outputs[carried.index(each)].type = own_type(each.param)
        with b.before(back.body.end):
            counter, adjoints = b.sub(b.sub(end, 1), back.item), back.body.params[1:]
            with self.primal.frame(loop.body, {loop.item: counter}):
                ledger.scalars.update(zip(scalars, adjoints[len(carried) :]))
                self._block(loop.body, [(each.next, adjoint) for each, adjoint in zip(carried, adjoints)], names)
                finished = [*(each.param for each in carried), *scalars]
                back.body.end.set_inputs([b.flag(True), *map(ledger.take, finished)])
        if is_worth_checkpoints(loop, back, ledger.writes):
            with b.before(back.node):
                self.checkpointed.append(Reversal(loop, back, counter, end, needs_of_a_replay(loop, self.primal)))
        for value, adjoint in zip([*(each.initial for each in carried), *scalars], back.node.outputs):
            self.give(value, adjoint)
