"""Which of a region's nodes a reader needs, and how long each value is needed.

Checks, polls, buffers and estimates of work are left out, and so is all that only they need. So are the choices that
the compiler has added and this call's sizes decide.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

from nbcompiler.analysis.affine import EXACT, before_wrapping
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.nests import KERNEL
from nbcompiler.ir.control import Loop, flows_into
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.schema import KEPT
from nbcompiler.ir.types import I64
from nbcompiler.ops.arrays import dtype_of

BOOKKEEPING = ("prim::Guard", "prim::Require", "prim::Checkpoint", "prim::Poll", "array::live", "heap::collect")
UNWRITTEN = ("prim::Constant", "prim::Span", "prim::Uninitialized", "array::size")
"""These never get a statement."""


class Uses:
    def __init__(self, region: Node, extents: Extents) -> None:
        self.extents = extents
        self.live: set[Node] = set()
        self.users: dict[Value, list[Node]] = defaultdict(list)
        self.position: dict[Node, int] = {}
        self.epoch: dict[Node, int] = {}
        """How many writes, and starts and ends of blocks, come before a node."""
        self.loops: dict[Node, tuple[Node, ...]] = {}
        """Those around a node, in its kernel and outside it."""
        self._plain: dict[Value, Value] = {}
        self._last_uses: dict[Value, int] = {}
        self._epochs = 0
        self._number(region.subgraph.block, ())
        pending = [(value, region.subgraph.block.end) for value in region.subgraph.outputs]
        for node in (node for node in self.position if _has_effect(node)):
            pending += self._keep(node)
        while pending:
            value, user = pending.pop()
            self.users[value := self.plain(value)].append(user)
            if len(self.users[value]) == 1:
                pending += self._needs(value)

    def blocks_of(self, node: Node) -> list[Block]:
        """Those that are shown."""
        if node.kind == KERNEL:
            return [node.subgraph.block]
        arm = self.extents.foregone_arm(node)
        return node.blocks if arm is None else [arm]

    def _number(self, block: Block, loops: tuple[Node, ...]) -> None:
        for node in (block.head, *block, block.end):
            self.position[node], self.epoch[node], self.loops[node] = len(self.position), self._epochs, loops
            is_loop = node.kind == "prim::Loop"
            self._epochs += is_loop
            for inner in self.blocks_of(node):
                self._number(inner, (*loops, node) if is_loop else loops)
            self._epochs += is_loop or _has_effect(node)

    def _keep(self, node: Node) -> list[tuple[Value, Node]]:
        """Mark a node and those around it, and give the values that they need, each with its user."""
        needed = []
        for each in itertools.takewhile(lambda each: each not in self.live, (node, *node.ancestors())):
            self.live.add(each)
            if each.kind == "prim::Loop":
                loop = Loop(each)
                needed += [(loop.start, each), (loop.stop, each), (loop.enter, each), (loop.again, loop.body.end)]
            elif each.kind == "prim::If":
                needed += [] if self.extents.foregone_arm(each) else [(each.inputs[0], each)]
            elif each.kind not in (KERNEL, "array::size"):
                needed += [
                    (value, user) for user in (each, *(block.end for block in each.blocks)) for value in user.inputs
                ]
        return needed

    def _needs(self, value: Value) -> list[tuple[Value, Node]]:
        node, sources = value.node, flows_into(value)
        if node.kind == "prim::Param":
            return list(zip(sources, (node.parent, node.block.end))) if node.parent else []
        if value.type == I64 and self.extents.integer(value) is not None and not value.hint:
            return []  # it is written as a size or as a number
        users = [node] if node.kind == "prim::Loop" else [block.end for block in node.blocks]
        return [*self._keep(node), *zip(sources, users)]

    def plain(self, value: Value) -> Value:
        """The value that a reader would take this one for."""
        if value not in self._plain:
            same = self._same_as(value)
            self._plain[value] = value if same is None else self.plain(same)
        return self._plain[value]

    def _same_as(self, value: Value) -> Value | None:
        node, operands = value.node, value.node.inputs
        if parts := before_wrapping(value):
            return parts[0]
        if arm := self.extents.foregone_arm(node):
            return arm.results[node.outputs.index(value)]
        match node.kind:
            case "scalar::cast" if dtype_of(operands[0]).kind == dtype_of(value).kind and not value.hint:
                return operands[0]
            case "scalar::select" if _adds_rounding_error(node):
                return operands[2]
            case "scalar::max" | "scalar::min" if value.type == I64 and self.extents.integer(value) is not None:
                return next(each for each in operands if self.extents.integer(each) == self.extents.integer(value))
            case "scalar::floordiv" if not node.output.hint and self.extents.integer(operands[1]) == 1:
                return operands[0]
        return self.extents.captured.get(value)

    def is_inlined(self, value: Value) -> bool:
        """Whether a value may be written where it is used."""
        node, users = value.node, self.users[value]
        if node.kind in UNWRITTEN or node not in self.live:
            return True
        is_stored_as_named = (
            len(users) == 1 and users[0].kind == "array::store" and users[0].inputs[0].hint == value.hint
        )
        if value.hint and node.kind != "array::load" and not is_stored_as_named:
            return False
        if node.kind in EXACT:
            return True
        is_test_of_loop = any(
            user.parent and user.parent.kind == "prim::Loop" and Loop(user.parent).again is value for user in users
        )
        is_near = all(self.epoch[user] == self.epoch[node] for user in users) and not is_test_of_loop
        return is_near and (
            node.kind == "array::load" or (node.kind.startswith(("scalar::", "index::")) and len(users) == 1)
        )

    def last_use(self, value: Value) -> int:
        """A loop that uses a value from outside needs it until its end."""
        if value not in self._last_uses:
            places = [0]
            if value.node.kind == "prim::Param" and value is value.node.outputs[0] and value.node.parent:
                places.append(self.position[value.node.block.end])  # a counter
            for user in self.users[value]:
                around = (loop for loop in self.loops[user] if loop not in self.loops[value.node])
                places += [self.position[user], *(self.position[loop.blocks[0].end] for loop in around)]
                if len(user.outputs) == 1 and not user.blocks and self.is_inlined(user.output):
                    places.append(self.last_use(user.output))
            self._last_uses[value] = max(places)
        return self._last_uses[value]


def _has_effect(node: Node) -> bool:
    is_marker = node.kind in ("prim::Param", "prim::Return")
    return not is_marker and bool(node.schema.effects & KEPT) and node.kind not in BOOKKEEPING


def _adds_rounding_error(select: Node) -> bool:
    """Whether a select ends a compensated sum."""
    _, corrected, total = select.inputs
    is_fold = total.node.kind == "prim::Loop" and Loop(total.node).is_generated
    return is_fold and corrected.node.kind == "scalar::add" and corrected.node.inputs == total.node.outputs[:2]
