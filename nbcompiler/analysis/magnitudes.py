"""How large a loop's integers can become, as a float that can be computed before the loop starts.

A bound takes no account of signs or branches, so it is rough. It holds even if an op wraps, since it is then 2**63.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

from nbcompiler.ir.control import FOREVER, Loop, flows_into
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder


class Unbounded(Exception):
    """An integer depends on data, or grows too fast to follow."""


class _Growth(NamedTuple):
    """A value is at most `times` what some variable held at the start of the iteration, and `extra`."""

    times: int
    extra: Value


class Magnitudes:
    def __init__(self, b: Builder, loop: Loop) -> None:
        self.b, self.loop = b, loop
        self._known: dict[tuple[Value, Value | None], _Growth | None] = {}

    def of(self, value: Value) -> Value:
        return self._growth(value, None).extra

    def _growth(self, value: Value, variable: Value | None) -> _Growth:
        if (key := (value, variable)) not in self._known:
            self._known[key] = None
            self._known[key] = self._find_growth(value, variable)
        if (growth := self._known[key]) is None:
            raise Unbounded  # it is needed for its own bound
        return growth

    def _find_growth(self, value: Value, variable: Value | None) -> _Growth:
        b, node, name = self.b, value.node, value.node.kind.partition("::")[2]
        if value is variable:
            return _Growth(1, b.constant(0, F64.dtype))
        if not self.loop.defines(value):
            return _Growth(0, b.op("abs", b.cast(value, F64.dtype)))
        if name in ("add", "sub"):
            times, extras = zip(*(self._growth(part, variable) for part in node.inputs))
            return _Growth(sum(times), b.op("add", *extras))
        if name in ("If", "select", "min", "max"):
            options = flows_into(value) or node.inputs[-2:]
            times, extras = zip(*(self._growth(option, variable) for option in options))
            return _Growth(max(times), reduce(partial(b.op, "max"), extras))
        if name in ("Param", "Loop"):
            return self._of_variable(value, variable)
        return _Growth(0, self._of_op(name, value))

    def _of_variable(self, value: Value, variable: Value | None) -> _Growth:
        """Of the loop, or of one inside it."""
        owner = value.node.parent if value.node.kind == "prim::Param" else value.node
        if owner is None or owner.kind != "prim::Loop" or (loop := Loop(owner)).stop.constant == FOREVER:
            raise Unbounded
        b, ends = self.b, (self.of(loop.start), self.of(loop.stop))
        if value is loop.item:
            return _Growth(0, b.op("max", *ends))
        carried = next(each for each in loop.carried if value in (each.param, each.final))
        first, (times, extra) = self._growth(carried.initial, variable), self._growth(carried.next, carried.param)
        if times > 1:
            raise Unbounded
        total = b.op("mul", b.op("add", *ends), extra) if times else extra
        return _Growth(first.times, b.op("add" if times else "max", first.extra, total))

    def _of_op(self, name: str, value: Value) -> Value:
        b, inputs = self.b, value.node.inputs
        match name:
            case "mul":
                return b.op("mul", *map(self.of, inputs))
            case "neg" | "abs" | "floordiv" | "shr":
                return self.of(inputs[0])
            case "mod":
                return self.of(inputs[1])
            case "and" if (inputs[1].constant or 0) > 0:
                return self.of(inputs[1])
            case "and" | "or" | "xor":
                return b.op("mul", b.op("max", *map(self.of, inputs)), 2)
            case "cast" if (source := dtype_of(inputs[0])).kind != "f" and source.itemsize < 8:
                return b.constant(1 if source.kind == "b" else 2 ** (8 * source.itemsize), F64.dtype)
        raise Unbounded
