"""Where a magnitude is only compared with a limit, as in `while abs(z) <= 2`, compute it exactly only near that limit.

This is *strength reduction*. The C library's `hypot` is slow, and keeps a loop from being vectorised. The root of the
sum of squares is within a few ulp of it, so further from the limit than that it compares the same.

    %r = scalar::hypot(%x, %y)            %r = scalar::hypot_beside(%x, %y, %limit)
    %t = scalar::le(%r, %limit)     ->    %t = scalar::le(%r, %limit)
"""

from __future__ import annotations

import math

from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.types import F64


def compare_magnitudes(graph: Graph) -> None:
    for node in graph.find("scalar::hypot"):
        is_in_map = any(outer.kind.startswith("array::") or "role" in outer.attrs for outer in node.ancestors())
        if node.output.type == F64 and enclosing_loops(node) and not is_in_map:
            limits = _limits_of(node.output) or set()
            if len(limits) == 1 and (limit := limits.pop()).is_visible_at(node):
                node.kind = "scalar::hypot_beside"
                node.add_input(limit)


def _limits_of(size: Value) -> set[Value] | None:
    """The finite limits that a value is compared with. None if it has another use."""
    found = set[Value]()
    for user, slot in size.uses:
        if user.kind in ("scalar::lt", "scalar::le"):
            found |= {user.inputs[1 - slot]} if user.inputs[1 - slot].constant != math.inf else set()
        elif user.kind == "scalar::abs" and (further := _limits_of(user.output)) is not None:
            found |= further
        else:
            return None
    return found
