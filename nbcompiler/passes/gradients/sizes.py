"""Which sizes are equal. The backward pass runs once all guards have held, so it may count on every one of them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import flows_into
from nbcompiler.ir.graph import Block, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.build.builder import Builder


class Sizes:
    def __init__(self) -> None:
        self.form = Forms()
        self._shapes: dict[Value, list[Value]] = {}
        self._equals: dict[Block, dict[Hashable, Value]] = {}

    def of(self, array: Value) -> list[Value]:
        """The sizes of an array, each as the best known of its equals."""
        block = array.node.block
        return [self.best(size, block) for size in self._own(array)]

    def best(self, size: Value, block: Block) -> Value:
        """A constant, or else the oldest value that is known to equal a size, in a block."""
        size = self._guarded(size, block)
        if size.node.kind == "array::size" and flows_into(size.node.inputs[0]):
            # A guard in this block says nothing of what a value was on an earlier iteration.
            found = self._sources(size, set())
            sources = {source if source.node.parent else self._guarded(source, block) for source in found}
            if len(sources) == 1 and (source := sources.pop()).is_visible_at(block.end):
                return source
        return size

    def _sources(self, size: Value, seen: set[Value]) -> Iterator[Value]:
        """What a size may have started as, before loops and branches passed its array on."""
        if size in seen:
            return
        seen.add(size)
        arrays = flows_into(size.node.inputs[0]) if size.node.kind == "array::size" else []
        for array in arrays:
            yield from self._sources(self._guarded(self._own(array)[size.node.attrs["axis"]], array.node.block), seen)
        if not arrays:
            yield size

    def _own(self, array: Value) -> list[Value]:
        if array not in self._shapes:
            self._shapes[array] = Builder(array.node.next).shape(array)
        return self._shapes[array]

    def _key(self, size: Value) -> Hashable:
        return (size.node.inputs[0], size.node.attrs["axis"]) if size.node.kind == "array::size" else self.form(size)

    def _guarded(self, size: Value, block: Block, equals: dict[Hashable, Value] | None = None) -> Value:
        equals = self._in(block) if equals is None else equals
        if size.node.kind == "array::size":
            size = self._own(size.node.inputs[0])[size.node.attrs["axis"]]
        while (key := self._key(size)) in equals:
            size = equals[key]
        return size

    def _in(self, block: Block) -> dict[Hashable, Value]:
        """For some sizes, a better one that a guard in a block or around it has found to be equal."""
        if block not in self._equals:
            equals = self._equals[block] = dict(self._in(block.owner.block)) if block.owner else {}
            tests = (node.inputs[0].node for node in block if node.kind == "prim::Guard")
            for test in (test for test in tests if test.kind == "scalar::eq" and test.inputs[0].type == I64):
                kept, dropped = sorted((self._guarded(size, block, equals) for size in test.inputs), key=_rank)
                if self._key(kept) != self._key(dropped) and not dropped.is_constant:
                    equals[self._key(dropped)] = kept
        return self._equals[block]

    def are_equal(self, first: Value, second: Value, block: Block) -> bool:
        return self._key(self.best(first, block)) == self._key(self.best(second, block))


def _rank(size: Value) -> tuple[bool, int, int]:
    return not size.is_constant, sum(1 for _ in size.node.ancestors()), size.id
