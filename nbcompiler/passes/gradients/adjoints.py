"""The adjoint of an array, as a sum of terms that is written out as late as it can be.

With no terms it is a *symbolic zero*, which costs nothing. Terms that cover all or most of the array are added by one
map, which fuses as any other does: so the reverse of a stencil is a stencil. Only what is written in place, scattered
to, or added to by many iterations needs memory of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import Array
from nbcompiler.library.numpy.broadcast import Axis, view
from nbcompiler.library.tracing.tracer import Tracer
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import Indices, is_small


class Term(NamedTuple):
    """A new array, to be added to a slice of the adjoint; or with no `starts`, to all of it."""

    values: Value
    starts: Indices = ()
    steps: Sequence[int] = ()


class Adjoint:
    def __init__(self, b: Tracer, type_: Array, sizes: Indices, name: str = "") -> None:
        self.b, self.type, self.sizes, self.name = b, type_, sizes, name and f"d_{name}"
        self.terms: list[Term] = []
        self.array: Value | None = None
        """The memory, if it has any, to which the terms are still to be added."""

    @property
    def is_zero(self) -> bool:
        return self.array is None and not self.terms

    def in_memory(self) -> Value:
        """An array that holds the whole sum, and that nothing else refers to."""
        if self.array is None:
            gathered = [term for term in self.terms if self._is_broad(term)]
            self.terms = [term for term in self.terms if not self._is_broad(term)]
            self.array = self._sum(gathered)
            self.array.suggest_name(self.name)
        self.flush()
        return self.array

    def flush(self) -> None:
        """Add the terms to the memory. Slices that are a constant apart are added in one pass."""
        groups: dict[Hashable, list[Term]] = defaultdict(list)
        for number, term in enumerate(self.terms):
            anchor = [Forms()(start).terms for start in term.starts], self.b.shape(term.values) if term.starts else ()
            is_alone = set(term.steps) - {1} or (term.starts and not self._is_broad(term))
            groups[number if is_alone else tuple(map(tuple, anchor))].append(term)
        self.terms = []
        for group in groups.values():
            self._add_in_place(group)

    def _is_broad(self, term: Term) -> bool:
        """Whether it is worth looking at every element of the adjoint to find those that a term covers."""
        lengths = zip(self.b.shape(term.values), self.sizes) if term.starts else ()
        return set(term.steps) <= {1} and all(own.constant != 1 or is_small([size]) for own, size in lengths)

    def _sum(self, terms: list[Term]) -> Value:
        b = self.b
        if len(terms) == 1 and not terms[0].starts and self._is_laid_out_alike(terms[0].values):
            return terms[0].values

        def element(at: Indices) -> Value:
            items = [self._item(term.values, at, term.starts, self.sizes) for term in terms]
            return reduce(lambda x, y: b.op("add", x, y), items) if items else b.constant(0, self.type.dtype)

        return b.map(self.sizes, element, self.type.order)

    def _is_laid_out_alike(self, array: Value) -> bool:
        own = array_type(array)
        return own.packing == "dense" and own.long_axes == [k for k in self.type.order if k in own.long_axes]

    def _item(self, values: Value, at: Indices, starts: Indices, extents: Indices) -> Value:
        """The element of a term that falls at a place, or zero."""
        b, zero = self.b, self.b.constant(0, self.type.dtype)
        place, on_line, inside = list(at), b.flag(True), b.flag(True)
        for axis, (start, length) in enumerate(zip(starts, b.shape(values))):
            if length.constant == 1:
                place[axis], on_line = b.index(0), b.all(on_line, b.op("eq", at[axis], start))
            elif start.constant != 0 or length is not extents[axis]:
                place[axis] = b.sub(at[axis], start)
                inside = b.all(inside, b.op("index::within", place[axis], length))
        item = (
            b.load(values, place) if inside.constant else b.choose(inside, lambda: [b.load(values, place)], [zero])[0]
        )
        return b.select(on_line, item, zero)

    def _add_in_place(self, group: list[Term]) -> None:
        assert self.array is not None
        b, first, form = self.b, group[0], Forms()
        target, sizes, shifts = self.array, self.sizes, [[] for _ in group]  # type: ignore[var-annotated]
        if first.starts:
            offsets = [[form(start).constant for start in term.starts] for term in group]
            lows, highs = ([extreme(axis) for axis in zip(*offsets)] for extreme in (min, max))
            shifts = [[b.index(offset - low) for offset, low in zip(own, lows)] for own in offsets]
            starts = [b.add(start, low - own) for start, low, own in zip(first.starts, lows, offsets[0])]
            sizes = [
                n if low == high else b.select(b.op("lt", 0, n), b.add(n, high - low), 0)
                for n, low, high in zip(b.shape(first.values), lows, highs)
            ]
            target = view(b, target, [Axis(*axis) for axis in zip(sizes, range(len(sizes)), first.steps)], starts)

        def element(at: Indices) -> Value:
            items = (self._item(term.values, at, shift, sizes) for term, shift in zip(group, shifts))
            return reduce(lambda x, y: b.op("add", x, y), items, b.load(target, at))

        b.insert("array::assign", [target, b.map(sizes, element, self.type.order)])
