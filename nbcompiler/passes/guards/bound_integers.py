"""Give a loop that checks its Python ints for overflow a second version, for when none can grow that far.

This is *loop versioning*. A check on each step keeps a sum from being vectorised. Rough bounds, computed before the
loop, nearly always show that it is not needed.

    for i in range(n):                     if abs(total) + n * 256 * n < 2**62:
        guard(int(a[i]) * i fits)              for i in range(n): total += int(a[i]) * i
        guard(total + that fits)     ->    else:
        total += int(a[i]) * i                 the loop as it was
"""

from __future__ import annotations

from nbcompiler.analysis.magnitudes import Magnitudes, Unbounded
from nbcompiler.ir.control import Loop, has_loop
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.types import I64
from nbcompiler.ops.build.builder import Builder, is_short
from nbcompiler.passes.guards.version_loops import LARGEST_TWIN, add_version

SAFE = 2.0**62
"""Half the true limit, which leaves room for the rounding of a bound."""
FAR = 2**32
"""A comparison with a constant beyond this is about overflow, and not about an index."""


def bound_integers(graph: Graph) -> None:
    for loop in map(Loop, graph.find("prim::Loop")):
        nodes = list(loop.body.walk())
        guards = [node for node in nodes if node.kind == "prim::Guard"]
        if guards and loop.checkpoint and len(nodes) <= LARGEST_TWIN and (has_loop(loop.body) or not is_short(loop)):
            b = Builder(loop.node)
            magnitudes = Magnitudes(b, loop)
            try:
                test = b.all(*(_is_sure(b, guard.inputs[0], magnitudes) for guard in guards))
            except Unbounded:
                continue
            if not test.is_constant:
                add_version(loop.node, test)
            elif not test.constant:
                continue
            for guard in guards:
                guard.destroy()


def _is_sure(b: Builder, test: Value, magnitudes: Magnitudes) -> Value:
    """What, if it holds before the loop, makes a test hold on every iteration."""
    node = test.node
    if test.is_constant:
        return test
    if node.kind in ("scalar::and", "scalar::select"):
        return b.all(*(_is_sure(b, part, magnitudes) for part in node.inputs[-2:]))
    if node.kind == "scalar::not" and (checked := node.inputs[0].node).kind.endswith("_overflows"):
        return b.op("lt", b.op("mul" if "mul" in checked.kind else "add", *map(magnitudes.of, checked.inputs)), SAFE)
    if node.kind == "scalar::le" and node.inputs[0].type == I64:
        low, high = node.inputs
        for value, limit in ((low, int(high.constant or 0)), (high, -int(low.constant or 0))):
            if limit > FAR:
                return b.op("lt", magnitudes.of(value), limit / 2)
    raise Unbounded
