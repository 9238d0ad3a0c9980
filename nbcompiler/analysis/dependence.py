"""Which iterations of some loops touch the same element: *dependence analysis*.

Each axis of a pair of accesses is tested by itself, on the linear forms of its two indices. Indices that can never be
equal (by the ZIV and GCD tests, or by their ranges) rule a dependence out. Indices that are one multiple of a counter,
plus constants, give its *distance* along that loop (the strong SIV test). Anything else leaves the distance unknown.

    for i in range(1, n):
        for j in range(m - 1):               a[i - 1, j + 1] is read 1 iteration of `i` after it was written,
            a[i, j] = a[i - 1, j + 1]        and -1 of `j`: the distance vector is (1, -1)
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.analysis.linear import Linear
from nbcompiler.analysis.ranges import Ranges
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ops.arrays import ViewParts, array_type

ACCESSES = ("array::load", "array::store")


class Access(NamedTuple):
    node: Node
    array: Value
    indices: Sequence[Value | None]
    """None stands for any index, where a routine takes a whole axis."""
    is_write: bool


def indices_of(access: Node) -> list[Value]:
    return access.inputs[2:] if access.kind == "array::store" else access.inputs[1:]


def accesses_in(nodes: Iterable[Node]) -> list[Access]:
    """Those of some nodes, and of all the nodes in their blocks."""
    found = []
    for node in (inner for outer in nodes for inner in outer.walk()):
        if node.kind in ACCESSES:
            found.append(Access(node, node.inputs[0], indices_of(node), node.kind == "array::store"))
        elif not node.blocks and node.kind.startswith("array::"):
            written = written_arrays(node)
            found += (_whole(node, array, array in written) for array in dict.fromkeys([*written, *read_arrays(node)]))
    return found


def _whole(node: Node, array: Value, is_write: bool) -> Access:
    """An access to all of an array. If that is a view, its base has one index on each axis that it does not follow."""
    indices: Sequence[Value | None] = [None] * array_type(array).rank
    while array.node.kind == "array::view":
        starts, _, _, axes = ViewParts.of(array.node)
        followed = {axis for moved in axes for axis in moved}
        indices = [None if axis in followed else start for axis, start in enumerate(starts)]
        array = array.node.inputs[0]
    return Access(node, array, indices, is_write)


class Dependences:
    """Among the iterations of some loops, while everything around those stands still."""

    def __init__(self, aliases: Aliases, *loops: Loop) -> None:
        self.aliases, self.loops, self.ranges = aliases, loops, Ranges()

    def varies(self, value: Value) -> bool:
        return any(loop.defines(value) for loop in self.loops)

    def parts(self, index: Value) -> tuple[Linear, Linear]:
        """The part of an index that varies, and the rest."""
        form = self.ranges.form(index)
        moving = Linear(0, tuple(term for term in form.terms if self.varies(term[0])))
        return moving, form - moving

    def between(self, earlier: Sequence[Access], later: Sequence[Access]) -> Iterator[tuple[Access, Access]]:
        """The pairs that may touch one element, at least one of them by writing it."""
        for first in earlier:
            for second in later:
                if (first.is_write or second.is_write) and self.may_meet(first, second):
                    yield first, second

    def within(self, accesses: Sequence[Access]) -> Iterator[tuple[Access, Access]]:
        """As `between`, with a write first in each pair."""
        return self.between([access for access in accesses if access.is_write], accesses)

    def axes(self, first: Access, second: Access) -> list[tuple[Value, Value]]:
        """The pairs of indices that must be equal if two accesses meet."""
        if first.array is not second.array or self.varies(first.array):
            return []
        return [(one, other) for one, other in zip(first.indices, second.indices) if one and other]

    def may_meet(self, first: Access, second: Access) -> bool:
        if first.array is not second.array:
            return self.aliases.may_overlap(first.array, second.array)
        return not any(self._never_equal(*indices) for indices in self.axes(first, second))

    def _never_equal(self, one: Value, other: Value) -> bool:
        (moving, fixed), (other_moving, other_fixed) = self.parts(one), self.parts(other)
        gap, step = fixed - other_fixed, math.gcd(*(factor for _, factor in (*moving.terms, *other_moving.terms)))
        if not gap.terms and (gap.constant % step if step else gap.constant):
            return True
        # A value that varies may be another in each of the two iterations, so only one index may hold any.
        return not (moving.terms and other_moving.terms) and self.ranges.differ(one, other)

    def distance(self, first: Access, second: Access, loop: Loop, second_loop: Loop | None = None) -> int | None:
        """By how much the counter at the second access exceeds that at the first where they meet, if that is known."""
        for one, other in self.axes(first, second):
            (moving, fixed), (other_moving, other_fixed) = self.parts(one), self.parts(other)
            factor, gap = moving.factor_of(loop.item), fixed - other_fixed
            alike = ((loop.item, factor),), (((second_loop or loop).item, factor),)
            if (moving.terms, other_moving.terms) == alike and not gap.terms:
                return gap.constant // factor
        return None
