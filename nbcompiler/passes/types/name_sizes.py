"""Give every size a name, and one name to sizes that must be equal.

This is *unification*. A size that only the data can tell is a new symbol, and so is one that differs between the arms
of an `If` or the iterations of a loop. An op that needs two sizes to be equal has shown that they are, so what comes
after it uses the older name. Names are for the reader: this pass changes nothing that code is generated from.

    %z : f64[m] = py::add(%y, %x)                 %z : f64[n] = py::add(%y, %x)
    %kept : f64[?] = py::getitem(%z, %mask)  ->   %kept : f64[u1] = py::getitem(%z, %mask)
    %rest : f64[?] = np::diff(%kept)              %rest : f64[u1 - 1] = np::diff(%kept)
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from nbcompiler.ir.control import BRANCHES, Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.sizes import Equalities, Size
from nbcompiler.ir.types import NEVER, Array, Holder, Record, Scalar, Type
from nbcompiler.passes.types.type_rules import live_arms, predict

Place = tuple[int, ...]
"""Where a size is in a type: the fields that lead to an array or an int, and then the axis if it is an array."""
Names = dict[Place, Size | None]


def name_sizes(graph: Graph) -> None:
    given = [size for param in graph.inputs for size in names_in(param.type).values() if size]
    _Namer([symbol for size in given for symbol in size.symbols]).block(graph.block, Equalities())


def _renamed(type_: Type, name: Callable[[Place, Size | None, bool], Size | None], at: Place = ()) -> Type:
    """Change each size that is not a constant. `name` is also told whether it is the length of an axis."""
    if isinstance(type_, Array):
        shape = (n if isinstance(n, int) else name((*at, axis), n, True) for axis, n in enumerate(type_.shape))
        return replace(type_, shape=tuple(shape))
    if isinstance(type_, Holder) and type_.name == "Future":
        return replace(type_, item=_renamed(type_.item, name, at))
    if isinstance(type_, Record):
        return Record(type_.cls, tuple(_renamed(field, name, (*at, k)) for k, field in enumerate(type_.fields)))
    return Scalar(int, name(at, type_.size, False)) if isinstance(type_, Scalar) and type_.cls is int else type_


def names_in(type_: Type) -> Names:
    names: Names = {}
    _renamed(type_, lambda place, size, _: names.setdefault(place, size))
    return names


class _Namer:
    def __init__(self, symbols: list[str]) -> None:
        self.symbols = symbols
        """The oldest first."""
        self.unused = (name for count in itertools.count(1) if (name := f"u{count}") not in self.symbols)
        self.made: dict[Hashable, Size] = {}
        self.varying: set[tuple[Value, Place]] = set()

    def new_symbol(self, origin: Hashable) -> Size:
        """A loop's body is visited more than once, and must get the same names each time."""
        if origin not in self.made:
            self.symbols.append(next(self.unused))
            self.made[origin] = Size.of(self.symbols[-1])
        return self.made[origin]

    def give(self, value: Value, names: Names, known: Equalities) -> None:
        def name(place: Place, _: Size | None, is_axis: bool) -> Size | None:
            if size := names.get(place):
                return known.simplify(size)
            return self.new_symbol((value, place)) if is_axis else None

        value.type = _renamed(value.type, name)

    def block(self, block: Block, known: Equalities) -> Equalities:
        for node in block:
            if node.kind in BRANCHES:
                known = self.branch(node, known)
            elif node.kind == "prim::Loop":
                self.loop(Loop(node), known)
            elif node.kind == "prim::Fork":  # the task may not have run yet, so what it learns stays inside it
                self.block(node.blocks[0], known)
                self.give(node.output, names_in(node.blocks[0].results[0].type), known)
            elif node.kind == "prim::Wait":
                self.give(node.output, names_in(node.inputs[0].type), known)
            elif node.inputs:
                known = self.operation(node, known)
        return known

    def operation(self, node: Node, known: Equalities) -> Equalities:
        for first, second in predict(node).equalities:
            if isinstance(first, Size) and isinstance(second, Size):
                known = known.learn(first, second, self.symbols)
        self.give_predicted(node, node.outputs, known)
        return known

    def give_predicted(self, node: Node, values: Sequence[Value], known: Equalities) -> None:
        prediction = predict(node)
        for value, type_ in zip(values, prediction.types_with_unknowns or prediction.types):
            names = {
                place: self.new_symbol((node, size)) if size in prediction.unknowns else size
                for place, size in names_in(type_).items()
            }
            self.give(value, names, known)

    def branch(self, node: Node, known: Equalities) -> Equalities:
        ends = {arm: self.block(arm, known) for arm in live_arms(node)}
        for slot, output in enumerate(node.outputs):
            results = [(arm.results[slot].type, end) for arm, end in ends.items()]
            offers = [(names_in(type_), end) for type_, end in results if type_ != NEVER]
            self.give(output, {place: _agreed(offers, place) for place in names_in(output.type)}, known)
        return next(iter(ends.values())) if len(ends) == 1 else known

    def loop(self, loop: Loop, known: Equalities) -> None:
        """A size is taken to stay as it came in, until an iteration is seen to change it."""
        self.give_predicted(loop.node, [loop.item], known)
        seen = -1
        while seen != len(self.varying):
            seen = len(self.varying)
            for initial, param, _, _ in loop.carried:
                self.give(param, self.lasting(param, initial), known)
            end = self.block(loop.body, known)
            for _, param, following, _ in loop.carried:
                before, after = names_in(param.type), names_in(following.type)
                changed = (place for place, size in before.items() if not end.holds(size, after.get(place)))
                self.varying.update((param, place) for place in changed if following.type != NEVER)
        for initial, param, _, final in loop.carried:
            self.give(final, self.lasting(param, initial), known)

    def lasting(self, param: Value, initial: Value) -> Names:
        return {place: size for place, size in names_in(initial.type).items() if (param, place) not in self.varying}


def _agreed(offers: Sequence[tuple[Names, Equalities]], place: Place) -> Size | None:
    """A name that is right at the end of every arm, by what that arm has learnt."""
    sizes = (names.get(place) for names, _ in offers)
    return next((size for size in sizes if all(end.holds(size, names.get(place)) for names, end in offers)), None)


def erase_shapes(graph: Graph) -> None:
    """Forget the names of sizes. Machine code reads each size at run time, so one compilation serves them all.

    A constant stays, since it was checked on the way in, and code relies on it.

    %y : f64[n - 2, 3] = array::empty(%rows, 3)    ->    %y : f64[?, 3] = array::empty(%rows, 3)
    """
    for node in (graph.block.head, *graph.walk()):
        for value in (*node.outputs, *(param for block in node.blocks for param in block.params)):
            value.type = _renamed(value.type, lambda *_: None)
