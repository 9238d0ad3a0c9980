"""Makes native code record the floating-point errors of which NumPy would warn, in one word of its frame.

The processor's flags cost nothing, and are read after each outermost loop, into four bits of the word. But they say
little about where an error was, vector code raises some falsely, and integers raise none. So the few ops whose errors a
cheap test can tell also *signal* them, each on a bit of its own. `float_warnings.py` makes warnings of the bits.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.backends.loops import LoopWriter, literal
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Node
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.simplify import evaluated
from nbcompiler.ops.scalars import VECTOR_KINDS
from nbcompiler.passes.regions.float_errors import DIVIDE, INVALID, OVERFLOW, WORDS, Risk

MOST_STRETCHES, FIRST_SIGNAL, BITS = 6, 24, 62
SUM_OVERFLOWED = 1 << BITS
"""Signalled by a sum in vector lanes. In NumPy's order it may be finite."""

_BELOW_ZERO, _OUTSIDE_ONE = (INVALID, "{a} < {zero}"), (INVALID, "absolute({a}) > {one}")
_NEW_NAN = INVALID, "({result} != {result}) & ({a} == {a}) & ({b} == {b})"
_LOGARITHM = _BELOW_ZERO, (DIVIDE, "{a} == {zero}")
FLOAT_TESTS: dict[str, tuple[tuple[int, str], ...]] = {
    **dict.fromkeys(("log", "log2", "log10"), _LOGARITHM),
    **dict.fromkeys(("arcsin", "arccos"), (_OUTSIDE_ONE,)),
    **dict.fromkeys(("sin", "cos", "tan"), ((INVALID, "absolute({a}) == inf"),)),
    "log1p": ((INVALID, "{a} < -{one}"), (DIVIDE, "{a} == -{one}")),
    "arccosh": ((INVALID, "{a} < {one}"),),
    "arctanh": (_OUTSIDE_ONE, (DIVIDE, "absolute({a}) == {one}")),
    "sqrt": (_BELOW_ZERO,),
    "fmod": (_NEW_NAN,),
    "power": (
        _NEW_NAN,
        (DIVIDE, "({a} == {zero}) & ({b} < {zero}) & ({b} > -inf)"),
        (OVERFLOW, "(absolute({result}) == inf) & (absolute({a}) < inf) & ({a} != {zero}) & (absolute({b}) < inf)"),
    ),
    "div": (_NEW_NAN, (DIVIDE, "({b} == {zero}) & ({a} != {zero}) & (absolute({a}) < inf)")),
}
INTEGER_TESTS: dict[str, tuple[tuple[int, str], ...]] = {
    **{name: ((OVERFLOW, f"{name}_wraps({{a}}, {{b}})"),) for name in ("add", "sub", "mul")},
    "neg": ((OVERFLOW, "sub_wraps({zero}, {a})"),),
    "abs": ((OVERFLOW, "{result} < {zero}"),),
    "floordiv": ((DIVIDE, "{b} == {zero}"), (OVERFLOW, "({result} < {zero}) & ({a} < {zero}) & ({b} < {zero})")),
    "mod": ((DIVIDE, "{b} == {zero}"),),
}
NAMES = {"div": ("divide", "reciprocal"), "sub": ("subtract",), "mul": ("multiply",), "neg": ("negative",)}
NAMES |= {"abs": ("absolute",), "floordiv": ("floor_divide", "divmod"), "mod": ("remainder", "fmod", "divmod")}
NAMES |= {"fmod": ("fmod", "remainder"), "power": ("power", "float_power")}
"""What NumPy calls an op, where that differs."""
FLAG_EXACTLY = ("scalar::div", "scalar::sqrt")
COMPARING = {f"scalar::{name}" for name in ("lt", "le", "min", "max", "reorderable_min", "reorderable_max")}
COMPARING |= {*VECTOR_KINDS, "scalar::reorderable_add", "scalar::hypot_beside"}
"""These may raise the flag for an invalid value on meeting a NaN, which is no error."""


class Signal(NamedTuple):
    bit: int
    flag: int
    risk: Risk
    is_certain: bool
    """Whether the op is the user's own, and not a step in a formula."""


@dataclass
class Stretch:
    """The code between two readings of the processor's flags."""

    shift: int = 0
    sources: set[SourceRange | None] = field(default_factory=set)
    may_flag_falsely: bool = False
    """Whether it may raise the flag for an invalid value where there is no error."""


@dataclass
class FlagTable:
    """What each bit means."""

    risks: dict[SourceRange | None, list[Risk]] = field(default_factory=dict)
    is_replayable: bool = False
    """Whether a replay can always find the op, so that an instruction whose flags are exact needs no signal."""
    signals: list[Signal] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=lambda: [Stretch()])
    """The last one ends with the region."""


class SignallingWriter(LoopWriter):
    def __init__(self, table: FlagTable) -> None:
        super().__init__()
        self.table, self.has_signals = table, False

    def write(self, node: Node) -> None:
        risks, stretch = self.table.risks.get(node.source, []), self.table.stretches[-1]
        stretch.may_flag_falsely |= node.kind in COMPARING and dtype_of(node.inputs[0]).kind == "f"
        stretch.may_flag_falsely |= _loads_one_half(node)
        if risks:
            stretch.sources.add(node.source)
        tests = [(risk, *test) for risk in risks for test in _tests(node, risk)]
        if self.table.is_replayable and node.kind in FLAG_EXACTLY and not all(v.is_constant for v in node.inputs):
            tests = []
        operands = [self.named(value) for value in node.inputs] if tests else []
        super().write(node)
        for risk, flag, test, is_certain in tests:
            zero, one = (literal(dtype_of(node.inputs[0]).type(number)) for number in (0, 1))
            holds = test.format(**dict(zip("ab", operands)), result=self.named(node.output), zero=zero, one=one)
            bit = 1 << self.bit_for(risk, flag, is_certain)
            if _is_scalar_sum(node):  # the processor's own flag then tells
                self.line(f"signal_rarely({holds.replace('_wraps', '_overflows')}, {bit})")
            else:
                self.line(f"signal({holds}, {bit})")
            self.has_signals = True
        for carried in Loop(node).carried if node.kind == "prim::Loop" else ():
            if carried.next.node.kind == "scalar::reorderable_add" and carried.final.uses:
                self.line(f"signal(has_overflowed(frame, {self.named(carried.final)}), {SUM_OVERFLOWED})")
                self.has_signals = True

    def bit_for(self, risk: Risk, flag: int, is_certain: bool) -> int:
        signals = self.table.signals
        known = (signal.bit for signal in signals if (signal.flag, signal.risk) == (flag, risk))
        if (bit := next(known, None)) is None:
            signals.append(Signal(bit := FIRST_SIGNAL + len(signals) % (BITS - FIRST_SIGNAL), flag, risk, is_certain))
        return bit

    def end_stretch(self) -> None:
        stretches = self.table.stretches
        if stretches[-1].sources and len(stretches) < MOST_STRETCHES:
            stretches[-1].shift = 4 * len(stretches)
            self.line(f"note_float_flags(frame, {stretches[-1].shift})")
            stretches.append(Stretch())

    def report_signals(self) -> None:
        if self.has_signals:
            self.line("report_signals(frame)")


def _tests(node: Node, risk: Risk) -> list[tuple[int, str, bool]]:
    """The flags that a node signals, each with its test, and whether NumPy would surely warn."""
    family, _, op = node.kind.partition("::")
    if family != "scalar" or not isinstance(node.inputs[0].type, Scalar) or op == "select":
        return []
    dtype, name = dtype_of(node.inputs[0]), risk.name.removeprefix("scalar ")
    is_own = name in NAMES.get(op, (op,))
    constants: list[Any] = [value.constant for value in node.inputs]
    if dtype.kind == "f" and None not in constants:  # LLVM would work it out, and raise no flag
        _, errors = evaluated(node.kind, constants, dtype_of(node.output))
        return [(flag, "True", True) for flag, words in WORDS.items() if words in errors]
    if op == "cast" and is_own and dtype.kind == "f" and (target := dtype_of(node.output)).kind in "iu":
        width = 64 if target.itemsize == 8 or target == np.uint32 else 32
        most = 2.0 ** (64 if target == np.uint64 else width - 1)
        return [(INVALID, f"invert(({{a}} >= {-(2.0 ** (width - 1))}) & ({{a}} < {most}))", True)]
    if op in ("div", "floordiv", "mod") and constants[1] not in (None, 0, -1):
        return []
    if dtype.kind in "iu" and risk.is_on_integers and is_own:
        return [(flag, test, True) for flag, test in INTEGER_TESTS.get(op, ()) if flag & risk.flags]
    if dtype.kind == "f" and (is_own or node.kind in VECTOR_KINDS) and not _is_complex(risk):
        return [(flag, test, is_own) for flag, test in FLOAT_TESTS.get(op, ())]
    return []


def _loads_one_half(node: Node) -> bool:
    """On x86 its conversion also takes in three stale lanes of the register, which may hold signalling NaNs."""
    is_half = node.kind == "array::load" and dtype_of(node.output) == np.float16
    return is_half and not any(loop.is_generated for loop in enclosing_loops(node))


def _is_scalar_sum(node: Node) -> bool:
    """Whether a node adds signed integers in a loop that carries values. Hashes, which overflow often, are unsigned."""
    loops = enclosing_loops(node)
    is_serial = bool(loops) and bool(loops[0].carried) and not loops[0].is_generated
    is_serial = is_serial and loops[0].node.attrs.get("schedule") != "lanes"
    return is_serial and node.kind in ("scalar::add", "scalar::sub") and dtype_of(node.output).kind == "i"


def _is_complex(risk: Risk) -> bool:
    """The steps of a complex op are no errors by themselves."""
    types = [value.type for value in risk.node.outputs]
    return any(getattr(getattr(t, "dtype", None), "kind", "") == "c" or hasattr(t, "fields") for t in types)
