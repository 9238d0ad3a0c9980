"""How the backward pass gets each value of the forward pass that it needs: its *primal*.

A value from outside all loops and branches is still at hand. Any other is *recomputed* if that is cheap and what it
reads is unchanged, and is otherwise *stored*: pushed on the tape at the end of its block, and popped at the start of
that block's reverse. An array is stored as it then is. Each write that the backward pass must see past is undone, from
a record of what it overwrote.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nbcompiler.analysis.aliases import base_of, read_arrays
from nbcompiler.analysis.costs import EXPENSIVE, block_cost, own_cost
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.types import I64, Type
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.passes.gradients.arrays import is_array, own_type
from nbcompiler.passes.gradients.sizes import Sizes
from nbcompiler.passes.gradients.writes import Writes, in_place_error

AT_HAND, RECOMPUTED, STORED = "still at hand", "recomputed", "stored on the tape"
ABOUT_MEMORY = ("array::size", "array::same", "array::is_dense")
"""To recompute one of these, a whole array would have to be kept."""


@dataclass
class Frame:
    """The reverse of one block, while it is being written."""

    pops_before: Node
    recomputes_before: Node
    current: Node
    """The forward node that is being reversed. Memory is as that node left it."""
    known: dict[Value, Value] = field(default_factory=dict)


class Primals:
    def __init__(self, b: Builder, tape: Value, writes: Writes, sizes: Sizes, shadows: dict[Value, Value]) -> None:
        self.b, self.tape, self.writes, self.sizes = b, tape, writes, sizes
        self.shadows, self.lasting = shadows, {*writes.shared, *shadows.values()}
        self.frames: dict[Block, Frame] = {}
        self.stored: dict[Block, list[Value]] = defaultdict(list)
        """In the order in which they are popped."""
        self.readers: dict[Value, set[Node]] = defaultdict(set)
        """For each name, the forward nodes whose view of its elements the backward pass needs."""
        self.kept: dict[int, dict[Value, str]] = defaultdict(dict)
        """For each forward node, by its id, the values that its adjoint uses, and how it gets each."""
        self.replacing: set[Value] = set()
        """The sizes whose equals are being recovered. An equal may be computed from the size itself."""

    @property
    def block(self) -> Block:
        """The block that is being reversed."""
        return next(reversed(self.frames), self.b.graph.block)

    def mark(self) -> Node:
        """A place to insert at later. It goes as dead code."""
        return self.b.uninitialized(I64).node

    @contextmanager
    def frame(self, block: Block, known: dict[Value, Value]) -> Iterator[None]:
        self.frames[block] = Frame(self.mark(), self.mark(), block.end, known)
        yield
        del self.frames[block]

    def arrive_at(self, node: Node) -> None:
        if frame := self.frames.get(node.block):
            frame.recomputes_before, frame.current = self.mark(), node

    def __call__(self, value: Value) -> Value:
        if value in self.writes.entangled:
            raise in_place_error(self.writes.entangled[value])
        frame = None if value.is_constant else self.frames.get(value.node.block)
        if frame and (value not in frame.known or not frame.known[value].is_visible_at(self.b.anchor)):
            frame.known[value] = self._recover(value, frame)
        found = frame.known[value] if frame else value
        if not value.is_constant and (is_array(value) or value.type != I64 or found.node.kind == "tape::pop"):
            how = AT_HAND if found is value else STORED if found.node.kind == "tape::pop" else RECOMPUTED
            self.kept[self.b.origins[0]][value] = how
        return found

    def read(self, array: Value, reader: Node) -> Value:
        """An array, with the elements that a forward node saw."""
        self.readers[base_of(array)].add(reader)
        self(base_of(array))
        return self(array)

    def shape(self, array: Value) -> list[Value]:
        return [*map(self, self.sizes.of(array))]

    def pop(self, type_: Type, *sizes: Value, **attrs: bool) -> Value:
        return self.b.value("tape::pop", [self.tape, *sizes], type_, **attrs)

    def _recover(self, value: Value, frame: Frame) -> Value:
        node, b = value.node, self.b
        equal = self.sizes.best(value, node.block) if node.kind == "array::size" else value
        if equal is not value and value not in self.replacing:
            self.replacing.add(value)
            found = self(equal)
            self.replacing.remove(value)
            return found
        if value in self.lasting or not self._may_recompute(node, frame):
            return self._store(value, frame)
        with b.before(frame.recomputes_before):
            for array in read_arrays(node):
                self.read(array, node)
            renaming = {capture: self(capture) for capture in node.captures()}
            if node.kind == "array::map":  # loops merge only if their bounds are the same values
                renaming |= {size: self(self.sizes.best(size, node.block)) for size in node.inputs}
            return b.clone(node, renaming).output

    def _may_recompute(self, node: Node, frame: Frame) -> bool:
        if node.kind in ABOUT_MEMORY:
            return all(base_of(array).node.block not in self.frames for array in node.inputs)
        if is_pure(node) or node.kind == "prim::Checkpoint":
            # A tape would keep iterations in order. Where they are so anyway, a load beats a costly op.
            return own_cost(node) < EXPENSIVE or not any(loop.carried for loop in enclosing_loops(node))
        if node.kind not in ("array::load", "array::map") or frame.current.is_before(node):
            return False
        if any(self.writes.between(array, node, frame.current) for array in read_arrays(node)):
            return False
        if node.kind == "array::map":  # one with a long sum inside is small for the work that it takes
            return not self.writes.to[node.output] and block_cost(node.blocks[0]) < math.inf
        name = base_of(node.inputs[0])
        is_rewritten = any(write.kind != "array::store" and write.parent for write in self.writes.to[name])
        return not is_rewritten and not (name.node.block is node.block and name not in frame.known)

    def _store(self, value: Value, frame: Frame) -> Value:
        place = frame.recomputes_before, frame.current
        frame.recomputes_before, frame.current = frame.pops_before, value.node.block.end
        with self.b.before(frame.pops_before):
            if not is_array(value):
                popped = self.pop(value.type)
            elif self._is_in_heap(value):
                popped = self.pop(value.type, by_reference=True)
            else:
                popped = self.pop(own_type(value), *self.shape(value))
        frame.recomputes_before, frame.current = place
        self.stored[value.node.block].append(value)
        popped.suggest_name(value.hint)
        return popped

    def _is_in_heap(self, array: Value) -> bool:
        """Such an array lasts as long as the call does, so the tape need only refer to it."""
        return array.node.kind == "heap::get" or array in self.lasting

    def push_stored(self) -> None:
        """Have the forward pass push what the backward pass pops."""
        for block, values in self.stored.items():
            b = Builder(block.end)
            shapes = {value: b.shape(value) for value in filter(is_array, values)}  # first, so the pushes make a run
            for value in reversed(values):
                b.credit(value.node if value.node.source else block.owner or value.node)
                if is_array(value) and self._is_in_heap(value):
                    b.insert("tape::push", [self.tape, value], by_reference=True)
                else:
                    b.insert("tape::push", [self.tape, value, *shapes.get(value, ())])
