"""Keep the tape of a long loop short, by running parts of the loop twice: *gradient checkpointing*.

The first iterations are recorded, until their record fills a budget. The rest run with no record, in segments, each of
which starts by pushing a *snapshot* of the loop's state. When the backward pass comes to the end of a segment, it pops
the snapshot and replays the segment with a record. Segments lengthen so that the record of one stays as large as all
the snapshots, so both grow as the square root of the number of iterations, even if that is not known beforehand.

    record, record | snapshot . . | snapshot . . . | snapshot . . . .
"""

from __future__ import annotations

from typing import NamedTuple

from nbcompiler.analysis.aliases import VIEWS, base_of, written_arrays
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import FOREVER, Loop, enclosing_loops
from nbcompiler.ir.graph import Node, Value, free_values
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.types import I64, SPAN
from nbcompiler.ops.arrays import declared_sizes, dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.gradients.arrays import is_array, own_type
from nbcompiler.passes.gradients.primals import Primals
from nbcompiler.passes.gradients.refusals import bare_checkpoint
from nbcompiler.passes.gradients.writes import Writes

BUDGET = 1 << 22
"""In bytes. A record of this size stays in cache, and is cheaper than a second run."""
UNREPEATABLE = ("heap::", "random::")


class Reversal(NamedTuple):
    forward: Loop
    backward: Loop
    counter: Value
    """In the backward loop, the forward loop's counter."""
    end: Value
    captures: Renaming
    """What the forward loop uses from outside, as the backward pass has it."""


def add_variable(loop: Loop, initial: Value, next_: Value, hint: str) -> Value:
    """Have a loop carry one more value. Gives what that is afterwards."""
    loop.node.add_input(initial)
    loop.body.head.add_output(initial.type, hint)
    loop.body.end.add_input(next_)
    return loop.node.add_output(initial.type, hint)


def count_iterations(loop: Loop) -> Value:
    """The counter of the first iteration that does not run."""
    b = Builder(loop.body.end)
    b.credit(loop.node)
    return add_variable(loop, loop.start, b.add(loop.item, 1), "end")


def is_worth_checkpoints(loop: Loop, backward: Loop, writes: Writes) -> bool:
    """An inner loop that walks along an array and stores only scalars has a record no longer than that array."""
    pops = [node for node in backward.body.walk() if node.kind == "tape::pop"]
    names = {base_of(value) for node in loop.node.walk() for value in node.inputs}
    has_aliases = not names.isdisjoint([*writes.shared, *writes.entangled])  # a snapshot would part them
    if loop.is_generated or not pops or has_aliases or not _is_repeatable(loop):
        return False
    walks = any(node.kind in ACCESSES for node in loop.body.walk()) and bool(loop.item.uses)
    return not enclosing_loops(loop.node) or not walks or any(is_array(node.output) for node in pops)


def _is_repeatable(loop: Loop) -> bool:
    """It may read the heap, if nothing changes that from the loop on."""
    uses = {node.kind for node in loop.body.walk() if node.kind.startswith(UNREPEATABLE)}
    outermost = [loop, *enclosing_loops(loop.node)][-1].node
    later = (node for node in loop.node.graph.walk() if not node.is_before(outermost))
    reads = {"heap::get", "heap::query"}
    return not uses or (uses <= reads and all(node.kind in reads for node in later if node.kind.startswith("heap::")))


def _outer_names(loop: Loop, arrays: list[Value]) -> list[Value]:
    return [name for name in dict.fromkeys(map(base_of, arrays)) if not loop.defines(name)]


def needs_of_a_replay(loop: Loop, primal: Primals) -> Renaming:
    written = _outer_names(loop, written_arrays(loop.node))
    used = [value for value in free_values([*loop.body, loop.body.end]) if not loop.defines(value)]
    names = _outer_names(loop, list(filter(is_array, used)))
    for name in (name for name in names if name not in written):
        primal.read(name, loop.node)
    sizes = [size for array in filter(is_array, (*used, *names)) for size in declared_sizes(array) or ()]
    return {value: primal(value) for value in (*used, *names, *sizes)}


class Checkpointing:
    def __init__(self, reversal: Reversal, tape: Value) -> None:
        self.loop, self.reversal, self.tape = reversal.forward, reversal, tape
        self.count, self.may_stop = len(self.loop.carried), not self.loop.runs_to_end
        written = _outer_names(self.loop, written_arrays(self.loop.node))
        self.updated = [name for name in written if any(_reads(node, name) for node in self.loop.body.walk())]
        """The arrays from outside that are part of the loop's state."""

    def split(self) -> None:
        """End the recording loop once the budget is spent, and follow it with the segments."""
        loop, b = self.loop, Builder(self.loop.node)
        state = loop.carried
        arrays = [value for value in (*self.updated, *(each.initial for each in state)) if is_array(value)]
        snapshot = b.index(8 * (1 + len(state)))
        for array in arrays:
            snapshot = b.add(snapshot, b.mul(b.product(b.shape(array)), dtype_of(array).itemsize))
        budget = b.op("max", snapshot, BUDGET)
        self.limit = b.add(b.value("tape::size", [self.tape], I64), budget)
        recorded, goes_on = count_iterations(loop), add_variable(loop, loop.enter, loop.again, "goes_on")

        b.anchor = loop.node.next
        finals = [each.final for each in state]
        enter = b.all(goes_on, b.op("lt", recorded, loop.stop))
        segments = Loop(b.open_loop(0, FOREVER, enter, [*finals, recorded]))
        b.insert("tape::push", [self.tape, recorded])
        with b.before(segments.body.end):
            *now, first = segments.body.params[1:]
            self._push(b, [*self.updated, *now, first])
            share = b.op("max", b.op("floordiv", b.mul(segments.item, snapshot), b.op("shr", budget, 4)), 16)
            length = b.op("shr", b.mul(b.sub(recorded, loop.start), share), 4)
            stop = b.add(first, b.op("min", length, b.sub(loop.stop, first)))
            plain = self._run(b, first, stop, [*now, first, b.flag(True)], {})
            for push in (node for node in plain.body.walk() if node.kind == "tape::push"):
                push.destroy()
            *after, end, again = plain.node.outputs
            end, again = (end, again) if self.may_stop else (stop, b.flag(True))
            segments.body.end.set_inputs([b.all(again, b.op("lt", end, loop.stop)), *after, end])
        _hand_over(finals, segments.node)
        with b.before(loop.body.end):
            has_room = b.op("lt", b.value("tape::size", [self.tape], I64), self.limit)
            loop.body.end.set_input(0, b.all(loop.again, has_room))
        loop.node.remark("checkpointed: past a few megabytes, the backward pass runs its iterations again")

    def replay(self) -> None:
        """Have the backward loop record each segment when it comes to it."""
        _, backward, counter, end, captures = self.reversal
        b = Builder(backward.node)
        recorded = b.value("tape::pop", [self.tape], I64)
        add_variable(backward, end, end, "replayed")
        replayed, b.anchor = backward.body.params[-1], counter.node.next

        def record_segment() -> list[Value]:
            first, *state = (self._pop(b, value) for value in (recorded, *self.loop.body.params[self.count : 0 : -1]))
            for name in reversed(self.updated):
                b.insert("array::assign", [captures[name], self._pop(b, name)])
            renaming = captures | {self.limit: b.index(FOREVER)}
            again = self._run(b, first, b.add(counter, 1), [*state[::-1], first, b.flag(True)], renaming)
            again.body.end.set_input(0, b.flag(True))
            return [first]

        is_due = b.all(b.op("le", recorded, counter), b.op("lt", counter, replayed))
        backward.body.end.set_input(len(backward.carried), *b.choose(is_due, record_segment, [replayed]))

    def _run(self, b: Builder, first: Value, stop: Value, state: list[Value], renaming: Renaming) -> Loop:
        """A copy of the loop, for some of its iterations."""
        leave = [] if self.may_stop else [bare_checkpoint(b)]
        span = b.value("prim::Span", [first, stop, *leave], SPAN)
        copy = b.clone(self.loop.node, renaming)
        copy.set_inputs([span, b.flag(True), *state])
        return Loop(copy)

    def _push(self, b: Builder, values: list[Value]) -> None:
        """An array is followed by the sizes that its type leaves open."""
        for value, sizes in [(value, b.shape(value) if is_array(value) else []) for value in values]:
            b.insert("tape::push", [self.tape, value, *sizes])
            for size, extent in zip(sizes[::-1], own_type(value).shape[::-1] if sizes else ()):
                if extent is None:
                    b.insert("tape::push", [self.tape, size])

    def _pop(self, b: Builder, like: Value) -> Value:
        if not is_array(like):
            return b.value("tape::pop", [self.tape], like.type)
        type_ = own_type(like)
        sizes = [b.index(n) if isinstance(n, int) else b.value("tape::pop", [self.tape], I64) for n in type_.shape]
        return b.value("tape::pop", [self.tape, *sizes], type_)


def _hand_over(finals: list[Value], successor: Node) -> None:
    """Make the very values that a loop gave the outputs of the one that now carries on from it."""
    loop = finals[0].node if finals else successor
    for slot, final in enumerate(finals):
        spare = successor.outputs[slot]
        loop.outputs[slot], spare.node = spare, loop
        successor.outputs[slot], final.node = final, successor
        successor.set_input(2 + slot, spare)


def _reads(node: Node, name: Value) -> bool:
    """A node that only overwrites an array does not need its elements."""
    operands = node.inputs if node.kind not in ("array::assign", "array::store") else node.inputs[1:]
    return node.kind not in (*VIEWS, "array::size") and any(is_array(v) and base_of(v) is name for v in operands)
