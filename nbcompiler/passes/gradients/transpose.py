"""The reverse of a map or a reduction, as more maps and reductions: *transposition*.

Each load in the block gets a map of its adjoints, over the same indices. How that is added to the array's adjoint
depends on how the load was indexed.

    The forward pass    The backward pass
    permutes axes       permutes them back
    broadcasts          sums
    sums                broadcasts
    slices              adds to the slice
    rolls               rolls back
    gathers             scatters, in order
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from nbcompiler.analysis.aliases import read_arrays
from nbcompiler.analysis.linear import Forms, Linear
from nbcompiler.ir.graph import Node, Use, Value
from nbcompiler.ir.rewrite import Renaming
from nbcompiler.ir.types import Array
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, is_pure, is_small
from nbcompiler.passes.gradients.adjoints import Term
from nbcompiler.passes.gradients.ledger import Ledger
from nbcompiler.passes.gradients.partials import pulled_back, varying_slots

Element = Callable[[Indices], Value]
Uses = dict[Value, list[Use]]


class Domain(NamedTuple):
    """The indices of a map and of the reductions in it, as far as one block, with their extents."""

    params: list[Value]
    sizes: list[Value]
    order: tuple[int, ...]

    def within(self, node: Node) -> Domain:
        own = array_type(node.output).order if node.kind == "array::map" else range(len(node.inputs))
        order = *self.order, *(len(self.params) + axis for axis in own)
        return Domain([*self.params, *node.blocks[0].params], [*self.sizes, *node.inputs], order)


class Walk(NamedTuple):
    """How an index moves: it is `start + step * param`, wrapped around if `wraps`."""

    start: Linear
    param: Value | None = None
    step: int = 1
    wraps: bool = False


POINT = Domain([], [], ())


class Transposer:
    def __init__(self, ledger: Ledger, node: Node) -> None:
        self.ledger, self.node, self.b, self.primal = ledger, node, ledger.b, ledger.primal
        self.start, self.totals = self.primal.mark(), dict[Node, Value]()

    def reverse(self, adjoint: Value) -> None:
        self._block(self.node, POINT, partial(self._item, adjoint))

    def _item(self, x: Value, at: Indices) -> Value:
        """Of an array over the first few indices, or of a scalar."""
        return self.b.load(x, at[: x.type.rank]) if isinstance(x.type, Array) else x

    def _over(self, domain: Domain, element: Element) -> Value:
        return self.b.map(self._extents(domain.sizes), element, domain.order) if domain.params else element([])

    def _extents(self, sizes: list[Value]) -> list[Value]:
        return [self.primal(self.ledger.sizes.best(size, self.node.block)) for size in sizes]

    def _block(self, owner: Node, outer: Domain, seed: Element) -> None:
        """`seed` gives the adjoint of the block's result."""
        domain, (result,) = outer.within(owner), owner.blocks[0].results
        if owner.attrs.get("op") in ("min", "max"):
            seed = self._shared_among_ties(owner, outer, seed)
        leaves, uses = self._leaves(result)
        for leaf in leaves:
            adjoint_at = partial(self._adjoint, leaf, uses, domain, result, seed)
            if not leaf.node.is_inside(self.node):
                self.ledger.add(leaf, self.b.reduce("add", self._extents(domain.sizes), adjoint_at))
            elif leaf.node.kind == "array::load":
                self._load(leaf.node, domain, adjoint_at)
            else:
                self._block(leaf.node, domain, partial(self._item, self._over(domain, adjoint_at)))

    def _leaves(self, result: Value) -> tuple[list[Value], Uses]:
        """The active loads, reductions and outer scalars that a result is computed from, and the uses on the way."""
        uses: Uses = {result: []}
        leaves, pending = [], [result] if result in self.ledger.activity else []
        while pending:
            node = (value := pending.pop()).node
            if not node.is_inside(self.node) or node.kind in ("array::load", "array::reduce"):
                leaves.append(value)
                continue
            for slot in varying_slots(node):
                if (operand := node.inputs[slot]) in self.ledger.activity:
                    pending += [] if operand in uses else [operand]
                    uses.setdefault(operand, []).append(Use(node, slot))
        return leaves, uses

    def _adjoint(self, leaf: Value, uses: Uses, domain: Domain, result: Value, seed: Element, at: Indices) -> Value:
        b, adjoints, primal = self.b, {result: seed(at)}, partial(self._forward, dict(zip(domain.params, at)))

        def adjoint(value: Value) -> Value:
            if value not in adjoints:
                terms = [pulled_back(b, user, slot, adjoint(user.outputs[0]), primal) for user, slot in uses[value]]
                adjoints[value] = reduce(partial(b.op, "add"), terms)
            return adjoints[value]

        return adjoint(leaf)

    def _forward(self, known: Renaming, value: Value) -> Value:
        """A value of the block, at the indices that `known` starts with. The node's own results are looked up."""
        node, b = value.node, self.b
        if value in known or not node.is_inside(self.node):
            return known.get(value) or self.primal(value)
        if self._is_result(value) and node.kind != "array::load":
            own = [known[param] for param in self.node.blocks[0].params]
            return known.setdefault(value, b.load(self.primal.read(self.node.output, self.node), own))
        if node.kind == "array::reduce":
            around = self._domain_around(node)
            return known.setdefault(value, self._item(self._totals(node), [known[param] for param in around.params]))
        if is_pure(node):
            operands = [self._forward(known, operand) for operand in node.inputs]
            return known.setdefault(value, b.pure(node.kind, operands, value.type, **node.attrs))
        return self._copy(node, known).outputs[node.outputs.index(value)]

    def _copy(self, node: Node, known: Renaming) -> Node:
        for array in read_arrays(node):
            self.primal.read(array, self.node)
        known.update({capture: self._forward(known, capture) for capture in node.captures()})
        return self.b.clone(node, known)

    def _is_result(self, value: Value) -> bool:
        is_map = self.node.kind == "array::map" and not self.ledger.writes.to[self.node.output]
        return is_map and value is self.node.blocks[0].results[0]

    def _domain_around(self, inner: Node) -> Domain:
        owners = [outer for outer in inner.ancestors() if outer is self.node or outer.is_inside(self.node)]
        return reduce(Domain.within, reversed(owners), POINT)

    def _totals(self, reduction: Node) -> Value:
        """An inner reduction's result for each of the indices around it, so that it is computed once."""
        if reduction not in self.totals:
            around = self._domain_around(reduction)
            with self.b.before(self.start):
                self.totals[reduction] = self._over(
                    around, lambda at: self._copy(reduction, dict(zip(around.params, at))).output
                )
        return self.totals[reduction]

    def _shared_among_ties(self, extreme: Node, outer: Domain, seed: Element) -> Element:
        """The adjoint of a maximum goes in equal shares to the elements that reach it."""
        b, params, (item,) = self.b, outer.within(extreme).params, extreme.blocks[0].results

        def is_tie(at: Indices) -> Value:
            primal = partial(self._forward, dict(zip(params, at)))
            return b.op("eq", primal(item), primal(extreme.output))

        def share(at: Indices) -> Value:
            extents, dtype = self._extents(extreme.inputs), dtype_of(item)
            return b.op("div", seed(at), b.reduce("add", extents, lambda k: b.cast(is_tie([*at, *k]), dtype)))

        shares = self._over(outer, share)
        return lambda at: b.select(is_tie(at), self._item(shares, at), 0)

    def _load(self, load: Node, domain: Domain, adjoint_at: Element) -> None:
        array, *indices = load.inputs
        sizes = self.ledger.sizes.of(array)
        walks = [self._walk(index, size, domain) for index, size in zip(indices, sizes)]
        moving = [walk.param for walk in walks if walk and walk.param]
        if None in walks or len(set(moving)) < len(moving):
            return self._scatter(load, domain, self._over(domain, adjoint_at))
        regular = [walk for walk in walks if walk]
        values = self._summed(regular, domain, self._over(domain, adjoint_at), array_type(array).order)
        is_whole = all(self._covers(walk, size, domain) for walk, size in zip(regular, sizes))
        starts = [self.b.index(0) if walk.wraps else self._value_of(walk.start) for walk in regular]
        term = Term(values) if is_whole else Term(values, starts, [walk.step for walk in regular])
        return self.ledger.add_term(array, term)

    def _walk(self, index: Value, size: Value, domain: Domain) -> Walk | None:
        wraps = index.node.kind == "index::wrap" and index.node.is_inside(self.node)
        form = Forms()(index.node.inputs[0] if wraps else index)
        moving = [(atom, factor) for atom, factor in form.terms if atom.node.is_inside(self.node)]
        if len(moving) > 1 or any(atom not in domain.params for atom, _ in moving):
            return None
        param, step = moving[0] if moving else (None, 1)
        walk = Walk(form - Linear(0, tuple(moving)), param, step, wraps)
        is_roll = wraps and self._covers(walk, size, domain) and self._are_equal(index.node.inputs[1], size)
        return walk if is_roll or not wraps else None

    def _are_equal(self, first: Value, second: Value) -> bool:
        return self.ledger.sizes.are_equal(first, second, self.node.block)

    def _covers(self, walk: Walk, size: Value, domain: Domain) -> bool:
        length = domain.sizes[domain.params.index(walk.param)] if walk.param else self.b.index(1)
        return (walk.wraps or walk.start == Linear(0)) and walk.step == 1 and self._are_equal(length, size)

    def _value_of(self, form: Linear) -> Value:
        terms = (self.b.mul(self.primal(atom), factor) for atom, factor in form.terms)
        return self.b.add(reduce(self.b.add, terms, self.b.index(0)), form.constant)

    def _summed(self, walks: list[Walk], domain: Domain, adjoints: Value, order: tuple[int, ...]) -> Value:
        """The adjoints of a load, along the axes of its array, and summed over the indices that it does not use."""
        b, extents = self.b, dict(zip(domain.params, self._extents(domain.sizes)))
        in_order = self._by_speed(domain)
        unused = [p for p in in_order if extents[p].constant != 1 and all(walk.param is not p for walk in walks)]
        shifts = [self._value_of(walk.start) if walk.wraps else None for walk in walks]

        def element(at: Indices) -> Value:
            place = {}
            for walk, index, shift in zip(walks, at, shifts):
                if walk.param:
                    place[walk.param] = (
                        b.op("index::wrap", b.sub(index, shift), extents[walk.param]) if shift else index
                    )

            def item(others: Indices) -> Value:
                place.update(zip(unused, others))
                return self._item(adjoints, [place.get(param, b.index(0)) for param in domain.params])

            return b.reduce("add", [extents[param] for param in unused], item) if unused else item([])

        fastest = [param for param in in_order if extents[param].constant != 1][-1:]
        is_sweep = unused and fastest[0] not in unused and not is_small([extents[param] for param in unused])
        sizes = [extents[walk.param] if walk.param else b.index(1) for walk in walks]
        return b.map(sizes, element, order, **({"sweep": True} if is_sweep else {}))

    def _by_speed(self, domain: Domain) -> list[Value]:
        """The indices from the slowest to the fastest, which is the one along which the largest operand lies."""
        params, form = [domain.params[axis] for axis in domain.order], Forms()

        def followed(load: Node) -> list[Value]:
            indices = (load.inputs[1 + axis] for axis in array_type(load.inputs[0]).long_axes)
            return [atom for index in indices for atom, _ in form(index).terms if atom in params]

        loads = [followed(node) for node in self.node.walk() if node.kind == "array::load"]
        longest: list[Value] = max(loads, key=len, default=[])
        largest = list(dict.fromkeys(longest))
        if len(largest) == len(params):
            return largest
        own = len(self.node.inputs)
        return [*params[own:], *params[:own]] if self.node.attrs.get("sweep") else params

    def _scatter(self, load: Node, domain: Domain, adjoints: Value) -> None:
        b, memory, extents = self.b, self.ledger.memory(load.inputs[0]), self._extents(domain.sizes)

        def visit(known: Renaming, axes: tuple[int, ...]) -> list[Value]:
            if axes:
                param = domain.params[axes[0]]
                return b.fold_over(0, extents[axes[0]], [], lambda i: visit({**known, param: i}, axes[1:]))
            item = self._item(adjoints, [known[param] for param in domain.params])
            place = [self._forward(known, index) for index in load.inputs[1:]]
            b.store(memory, place, b.op("add", b.load(memory, place), item))
            return []

        visit({}, domain.order)
