"""Run several iterations of a parallel loop side by side, each a *lane*, through the loops inside it.

This is strip-mining followed by *interchange*. Each lane does all its own steps in their order, so no bit changes.
`Lanes` leaves a loop over the lanes innermost, for vector instructions, and keeps each lane's variables in small arrays
(*scalar expansion*). `jam` writes each lane out, so that its variables stay in registers.

    for i in strip:                    for lane in strip: s[lane] = 0
        s = 0                          for k in 0..m:
        for k in 0..m:          ->         for lane in strip: s[lane] += a[k, lane]
            s += a[k, i]               for lane in strip: y[lane] = s[lane]
        y[i] = s
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import repeat

from nbcompiler.analysis.affine import EXACT
from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.schema import Effect
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.passes.loops.transforms import made_from

Stores = Sequence[tuple[Value, Value]]
"""Arrays of lanes, each with the value that it is to hold."""


def obstacle_to_lockstep(loop: Loop) -> str | None:
    for node in loop.body.walk():
        if any(not isinstance(value.type, Scalar) for value in node.outputs if node.kind not in _BOOKKEEPING):
            return "each iteration has arrays of its own"
        if node.kind.startswith("array::") and node.kind not in (*ACCESSES, "array::size"):
            return "it hands whole arrays to a routine"
    stores = (node for node in loop.body.walk() if node.kind == "array::store")
    if any(node.inputs[0].node.attrs.get("private") and loop.item not in node.inputs for node in stores):
        return "each iteration has arrays of its own"
    return None


_BOOKKEEPING = ("prim::Span", "prim::Checkpoint")


def varying_in(loop: Loop) -> set[Value]:
    """The values that may differ between lanes. The rest are *uniform*.

    A load from an array that the loop writes has the counter in an index, or else the loop would not be parallel.
    """
    return computed_from([loop.item], loop.body)


def is_uniform(node: Node, varying: set[Value]) -> bool:
    """Whether all lanes enter the same arm of a branch, or have the same bounds in a loop."""
    deciding = (Loop(node).start, Loop(node).stop) if node.kind == "prim::Loop" else node.inputs
    return varying.isdisjoint(deciding)


class Lanes:
    """Writes the body of one strip. The lanes go together through the `chosen` loops and branches, which are uniform.

    An innermost loop that lanes leave at different times runs under a *mask*, for as long as any is active.
    """

    def __init__(self, b: Builder, loop: Loop, chosen: Collection[Node], first: Value, count: Value, most: int) -> None:
        self.b, self.loop, self.chosen, self.first, self.count, self.most = b, loop, chosen, first, count, most
        self.varying, self.top = varying_in(loop), b.anchor.previous
        self.uniform: Renaming = {}
        self.homes: dict[Value, Value] = {}
        """The array of lanes that holds a value between the loops over lanes."""
        self.block(loop.body, [])

    def new_home(self, value: Value) -> Value:
        with self.b.before(self.top.next):
            home = self.b.empty([self.b.index(self.most)], dtype_of(value), storage="stack")
        home.suggest_name(f"{value.hint}_lanes".lstrip("_"))
        return home

    def is_recomputed(self, value: Value) -> bool:
        """An index is computed wherever it is needed, so that accesses are still seen to move with the lane."""
        if value is self.loop.item or self.is_at_hand(value):
            return True
        return value.node.kind in (*EXACT, "prim::Span") and all(map(self.is_recomputed, value.node.inputs))

    def is_at_hand(self, value: Value) -> bool:
        return value in self.uniform or not self.loop.defines(value)

    def block(self, block: Block, stores: Stores, mask: Value | None = None) -> Value | None:
        """Write a block for all lanes, and then the `stores`. Under a mask, give whether any lane is still active."""
        pending: list[Node] = []
        for node in block:
            if node in self.chosen:
                (self.loop_inside if node.kind == "prim::Loop" else self.branch)(node, pending)
                pending = []
            elif self.is_shared(node, pending):
                self.b.clone(node, self.uniform)
            elif not (node.outputs and self.is_recomputed(node.outputs[0])):
                pending.append(node)
        return self.over_lanes(pending, stores, block.end, mask)

    def is_shared(self, node: Node, pending: list[Node]) -> bool:
        """Whether a node can be done once for all lanes, ahead of those that are pending."""
        if Effect.WRITES in (effects := node.effects()) or not all(map(self.is_at_hand, node.captures())):
            return False
        return Effect.READS not in effects or not any(Effect.RAISES in other.effects() for other in pending)

    def branch(self, node: Node, pending: list[Node]) -> None:
        b, homes = self.b, [self.new_home(output) for output in node.outputs]
        self.over_lanes(pending, [], None)
        branch = b.branch(self.for_all_lanes(node.inputs[0]))
        branch.attrs = dict(node.attrs)
        for arm, copy in zip(node.blocks, branch.blocks):
            with b.before(copy.end):
                self.block(arm, list(zip(homes, arm.results)))
        self.homes.update(zip(node.outputs, homes))

    def for_all_lanes(self, value: Value) -> Value:
        """A uniform value. If it had to wait for a guard it was computed in each lane, and the first lane's will do."""
        return self.fetch(value, dict(self.uniform), self.b.index(0))

    def loop_inside(self, node: Node, pending: list[Node]) -> None:
        b, inner = self.b, Loop(node)
        spent = {
            v: self.homes[v]
            for v in node.inputs[2:]
            if v in self.homes and v.node.block is node.block and len(v.uses) == 1
        }
        homes = [spent.get(carried.initial) or self.new_home(carried.param) for carried in inner.carried]
        firsts = [
            (home, carried.initial) for home, carried in zip(homes, inner.carried) if carried.initial not in spent
        ]
        nexts = [(home, carried.next) for home, carried in zip(homes, inner.carried)]
        mask = None if inner.runs_to_end else self.new_home(inner.again)
        self.over_lanes(pending, [*firsts, *([(mask, inner.enter)] if mask else [])], node)
        self.homes.update(zip(inner.body.params[1:], homes))
        b.credit(node)
        copy = Loop(b.open_loop(self.for_all_lanes(inner.start), self.for_all_lanes(inner.stop), b.flag(True), []))
        copy.node.attrs = made_from(inner, node.attrs.get("schedule", ""))
        self.uniform[inner.item] = copy.item
        with b.before(copy.body.end):
            for carried, home in zip(inner.carried, homes):
                if not mask and carried.param not in self.varying:
                    self.uniform[carried.param] = b.load(home, [b.index(0)])
            copy.body.end.add_input(self.block(inner.body, nexts, mask) or b.flag(True))
        self.homes.update(zip(node.outputs, homes))

    def fetch(self, value: Value, renaming: Renaming, lane: Value) -> Value:
        if value not in renaming and self.loop.defines(value):
            if value is self.loop.item:
                renaming[value] = self.b.add(self.first, lane)
            elif value in self.homes:
                renaming[value] = self.b.load(self.homes[value], [lane])
            else:
                for part in value.node.inputs:
                    self.fetch(part, renaming, lane)
                self.b.clone(value.node, renaming)
        return renaming.get(value, value)

    def over_lanes(
        self, nodes: list[Node], stores: Stores, taker: Node | None, mask: Value | None = None
    ) -> Value | None:
        """One loop over the lanes. `taker` uses values of these nodes only through the `stores`."""
        b, own = self.b, {value for node in nodes for value in node.outputs}
        if not nodes and not stores and not mask:
            return None
        inside = {part for node in nodes for inner in node.walk() for part in _with_ends(inner)}
        inside -= {node for node in nodes if node.kind == "prim::Span" and not inside >= {*node.output.users}}
        scalars = (value for node in nodes for value in node.outputs if isinstance(value.type, Scalar))
        kept = {value: self.new_home(value) for value in scalars if not {*value.users} <= {*inside, taker}}
        stores = [*stores, *((home, value) for value, home in kept.items())]
        guards, params = _deferrable_guards(nodes), taker.block.params[1:] if taker else []
        taken = [value for _, value in stores] + ([taker.inputs[0]] if mask and taker else [])

        def work(renaming: Renaming, lane: Value) -> list[Value]:
            for value in (value for node in nodes for value in node.captures() if value not in own):
                self.fetch(value, renaming, lane)
            for node in nodes:
                if node not in guards:
                    b.clone(node, renaming)
            held = b.all(*(self.fetch(guard.inputs[0], renaming, lane) for guard in guards))
            return [held, *(self.fetch(value, renaming, lane) for value in taken)]

        def iteration(lane: Value, all_held: Value, any_active: Value) -> list[Value]:
            renaming = dict(self.uniform)
            if mask:
                olds = [self.fetch(param, renaming, lane) for param in params]
                idle = [b.flag(True), *olds, b.flag(False)]
                held, *values, active = b.choose(b.load(mask, [lane]), lambda: work(renaming, lane), idle)
                b.store(mask, [lane], active)
                any_active = b.op("or", any_active, active)
            else:
                held, *values = work(renaming, lane)
            for (home, _), value in zip(stores, values):
                b.store(home, [lane], value)
            return [b.op("and", all_held, held), any_active]

        b.credit(self.loop.node)
        attrs = made_from(self.loop, "lanes", is_parallel=not (guards or mask))
        lanes = b.counted_loop(0, self.count, [b.flag(True), b.flag(False)], iteration, **attrs)
        all_held, any_active = lanes.node.outputs
        if guards:
            b.insert("prim::Guard", [all_held, guards[0].inputs[1]])
        self.homes |= kept
        return any_active if mask else None


def _with_ends(node: Node) -> list[Node]:
    return [node, *(block.end for block in node.blocks)]


def _deferrable_guards(nodes: list[Node]) -> list[Node]:
    """Those that only arithmetic follows. One check after the last lane will do, and leaves the loop with one exit."""
    guards = []
    for node in reversed(nodes):
        if node.kind == "prim::Guard":
            guards.append(node)
        elif not all(is_pure(inner) or inner.kind == "prim::If" for inner in node.walk()):
            break
    return guards[::-1]


def jam(b: Builder, block: Block, lanes: list[Renaming]) -> None:
    """Write a block once for each lane, node by node, with one copy of each loop. Those must all be uniform."""
    for node in block:
        if node.kind == "prim::Loop":
            _jam_loop(b, Loop(node), lanes)
        else:
            for renaming in lanes:
                b.clone(node, renaming)


def _jam_loop(b: Builder, inner: Loop, lanes: list[Renaming]) -> None:
    """One loop that carries the variables of every lane."""

    def of_all_lanes(values: Sequence[Value]) -> list[Value]:
        return [value for renaming in lanes for value in b.renamed(values, renaming)]

    def deal_out(variables: Sequence[Value], values: Iterator[Value]) -> None:
        for renaming in lanes:
            renaming.update(zip(variables, values))

    def iteration(counter: Value, *state: Value) -> list[Value]:
        deal_out([inner.item], repeat(counter))
        deal_out(inner.body.params[1:], iter(state))
        jam(b, inner.body, lanes)
        return of_all_lanes(inner.body.results[1:])

    start, stop = b.renamed([inner.start, inner.stop], lanes[0])
    copy = b.counted_loop(start, stop, of_all_lanes(inner.node.inputs[2:]), iteration, **made_from(inner))
    deal_out(inner.node.outputs, iter(copy.node.outputs))
