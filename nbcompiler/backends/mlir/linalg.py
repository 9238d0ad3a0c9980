"""Maps and reductions as `linalg.generic`.

A load whose indices follow the counters becomes an operand with an indexing map, which is what MLIR's own
transformations understand. Any other load, such as a gather, stays a `memref.load` in the body.

    %y = array::map(%n)                         linalg.generic {indexing_maps = [(d0, d1) -> (d0, d1), ...],
      block0(%i):                                               iterator_types = ["parallel", "reduction"]}
        %s = array::reduce[op="max"](%m)   ->     ins(%x) outs(%y)
          block0(%k): -> (%x[%i, %k])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nbcompiler.backends.mlir.accumulators import Accumulator, State, accumulator
from nbcompiler.backends.mlir.control import counted_loop
from nbcompiler.backends.mlir.memory import Memory
from nbcompiler.backends.mlir.scalars import Number
from nbcompiler.backends.mlir.syntax import listed, parameters, types_of
from nbcompiler.backends.mlir.values import GraphWriter, Held, writes
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.arrays import array_type, declared_sizes, dtype_of


class Access(NamedTuple):
    """An operand of a generic op: for each of its axes, the loop that runs along it, if any."""

    array: Memory
    loops: Sequence[int | None]


class Nest:
    """The loops of a map, of a reduction, or of a map with a reduction inside it."""

    def __init__(self, *nodes: Node) -> None:
        self.outermost = nodes[0]
        self.blocks = [node.blocks[0] for node in nodes]
        self.counters = [counter for block in self.blocks for counter in block.params]
        self.sizes = [size for node in nodes for size in node.inputs]
        self.kinds = ["parallel" if node.kind == "array::map" else "reduction" for node in nodes for _ in node.inputs]
        self.body = [node for block in self.blocks for node in block if node not in nodes]
        places = {node: self._place(node) for node in self.body if node.kind == "array::load"}
        self.operands = {load: place for load, place in places.items() if place}

    def is_fixed(self, value: Value) -> bool:
        return not value.node.is_inside(self.outermost)

    def _place(self, load: Node) -> list[tuple[int | None, Value | None]] | None:
        """For each index of a load, the loop that it follows and where it starts. None if one does anything else."""
        place: list[tuple[int | None, Value | None]] = []
        for index in load.inputs[1:]:
            terms = index.node.inputs if index.node.kind == "index::add" and not self.is_fixed(index) else [index]
            moving = [term for term in terms if not self.is_fixed(term)]
            if len(moving) > 1 or not set(moving) <= set(self.counters):
                return None
            starts = [term for term in terms if term not in moving and term.constant != 0]
            if len(starts) > 1:
                return None
            place.append((self.counters.index(moving[0]) if moving else None, starts[0] if starts else None))
        return place if self.is_fixed(load.inputs[0]) else None

    @property
    def is_bounded(self) -> bool:
        """Whether a generic op can run these loops. It takes their lengths from its operands' shapes."""
        followed = {loop for place in self.operands.values() for loop, _ in place}
        reducing = {loop for loop, kind in enumerate(self.kinds) if kind == "reduction"}
        return reducing <= followed and all(map(self.is_fixed, self.sizes))

    def access(self, w: GraphWriter, load: Node) -> Access:
        """The part of its array that a load visits."""
        array, place = load.inputs[0], self.operands[load]
        zero, one, loops = w.number(0, I64.dtype), w.number(1, I64.dtype), [loop for loop, _ in place]
        if all(
            start is None and (k is None or _is_size(self.sizes[k], array, axis))
            for axis, (k, start) in enumerate(place)
        ):
            return Access(w.array(array), loops)
        starts = [zero if start is None else w.scalar(start) for _, start in place]
        sizes = [one if loop is None else w.scalar(self.sizes[loop]) for loop in loops]
        return Access(w.block_of(w.array(array), starts, sizes, array.hint), loops)

    def write(self, w: GraphWriter, outs: Sequence[Memory], step: Callable[[State, Number], State]) -> None:
        """`step` takes what `outs` hold at one place and the element there, and gives what they hold next."""

        def body(loaded: State, state: State) -> State:
            for loop, counter in enumerate(self.counters):
                w.held[counter] = w.count(w.value(f"linalg.index {loop} : index"), counter.hint)
            w.held.update(zip((load.output for load in self.operands), loaded))
            w.write(node for node in self.body if node not in self.operands)
            return step(state, w.scalar(self.blocks[-1].results[0]))

        hints = [load.output.hint or load.inputs[0].hint for load in self.operands]
        _generic(w, self.kinds, [self.access(w, load) for load in self.operands], hints, outs, body)


def _is_size(size: Value, array: Value, axis: int) -> bool:
    if sizes := declared_sizes(array):
        return sizes[axis] is size
    return size.node.kind == "array::size" and size.node.inputs[0] is array and size.node.attrs["axis"] == axis


def _generic(
    w: GraphWriter,
    kinds: Sequence[str],
    ins: Sequence[Access],
    hints: Sequence[str],
    outs: Sequence[Memory],
    body: Callable[[State, State], State],
) -> None:
    """The first loops run along the axes of `outs`."""
    accesses, counters = [*ins, *(Access(out, range(out.rank)) for out in outs)], [f"d{k}" for k in range(len(kinds))]
    places = (listed("0" if loop is None else counters[loop] for loop in access.loops) for access in accesses)
    maps = listed(f"affine_map<({listed(counters)}) -> ({place})>" for place in places)
    iterators = listed(f'"{kind}"' for kind in kinds)
    w.line(f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}")
    groups = {"ins": [access.array for access in ins], "outs": outs}
    operands = (f"{word}({listed(group)} : {types_of(group)})" for word, group in groups.items() if group)
    items = [Number(w.name(hint), a.array.dtype) for a, hint in zip(accesses, [*hints, *["out"] * len(outs)])]
    with w.region(f"    {' '.join(operands)} {{"):
        w.line(f"^element({parameters(items)}):")
        w.end_region("linalg.yield", body(items[: len(ins)], items[len(ins) :]))


def sole_reduction(body: Block) -> Node | None:
    """The reduction whose value is the element of a map, if there is one and nothing else uses it."""
    result = body.results[0]
    is_own_reduction = result.node.kind == "array::reduce" and result.node.block is body
    return result.node if is_own_reduction and len(result.uses) == 1 else None


def _accumulator(w: GraphWriter, reduction: Node) -> Accumulator:
    return accumulator(w, reduction.attrs["op"], dtype_of(reduction.blocks[0].results[0]))


def _accumulate(w: GraphWriter, nest: Nest, reduction: Node, rule: Accumulator, states: Sequence[Memory]) -> None:
    for state, start in zip(states, rule.start):
        w.fill(state, start)
    nest.write(w, states, lambda state, item: rule.step(state, item, _first_index(w, reduction)))


def _first_index(w: GraphWriter, reduction: Node) -> Number:
    counters = reduction.blocks[0].params
    return w.scalar(counters[0]) if counters else w.number(0, I64.dtype)


@writes("array::map")
def _map(w: GraphWriter, node: Node) -> Held:
    type_, sizes = array_type(node.output), w.scalars(node.inputs)
    array, reduction = w.allocate(sizes, type_.dtype, type_.order, node.output.hint), sole_reduction(node.blocks[0])
    if reduction is None or not (nest := Nest(node, reduction)).is_bounded:
        Nest(node).write(w, [array], lambda _, item: [item])
        return array
    rule = _accumulator(w, reduction)
    if (finish := rule.finish) is None:
        _accumulate(w, nest, reduction, rule, [array])
        return array
    states = [w.allocate(sizes, start.dtype, hint="state") for start in rule.start]
    _accumulate(w, nest, reduction, rule, states)
    ins = [Access(state, range(type_.rank)) for state in states]
    _generic(w, ["parallel"] * type_.rank, ins, ["state"] * len(ins), [array], lambda state, _: [finish(state)])
    return array


@writes("array::reduce")
def _reduce(w: GraphWriter, node: Node) -> Held:
    rule, nest = _accumulator(w, node), Nest(node)
    is_nested = any(outer.kind in ("array::map", "array::reduce") for outer in node.ancestors())
    if is_nested or not nest.is_bounded:
        state = _reduce_in_loops(w, node, rule, 0, rule.start)
    else:
        cells = [w.allocate([], start.dtype, hint="state") for start in rule.start]
        _accumulate(w, nest, node, rule, cells)
        state = [w.load(cell, [], node.output.hint) for cell in cells]
    return rule.finish(state) if rule.finish else state[0]


def _reduce_in_loops(w: GraphWriter, node: Node, rule: Accumulator, axis: int, state: State) -> State:
    (body,) = node.blocks
    if axis == len(node.inputs):
        w.write(body)
        return rule.step(state, w.scalar(body.results[0]), _first_index(w, node))

    def slots() -> State:
        return [Number(w.name("k"), I64.dtype), *(Number(w.name("state"), item.dtype) for item in state)]

    def iteration(params: State) -> State:
        w.held[body.params[axis]] = params[0]
        return _reduce_in_loops(w, node, rule, axis + 1, params[1:])

    return counted_loop(w, (w.number(0, I64.dtype), w.scalar(node.inputs[axis])), state, slots, iteration)
