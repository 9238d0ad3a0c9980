"""NumPy's floating-point warnings, for code that has run natively.

The bits that native code records are a filter, and NumPy is the judge: the region is replayed on the host, on copies
and for its warnings alone. That happens once for each bit, until the warning filters or `np.errstate` change. A region
that has overwritten a large array of the caller's cannot be replayed, so it words its warnings from the bits.

Where a warning would be an exception, only Python can stop at the very point. So a region that writes what the caller
can see is not entered, and any other is given up if it raises a flag.
"""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.analysis.aliases import Aliases, read_arrays, written_arrays
from nbcompiler.backends.signals import SUM_OVERFLOWED, FlagTable
from nbcompiler.backends.text import as_tuple
from nbcompiler.ir.control import BRANCHES
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import Array
from nbcompiler.ops.devices import is_on_gpu
from nbcompiler.passes.regions.float_errors import DIVIDE, INVALID, OVERFLOW, SETTINGS, WORDS, Risk, risks_in
from nbcompiler.passes.types.type_rules import warm_blocks
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.generated import Code
from nbcompiler.runtime.calling.region import NativeCall, NativeRegion, has_objects
from nbcompiler.runtime.host import Program, load_host
from nbcompiler.runtime.tracebacks import node_running_in

SMALL_ARRAY = 1024
"""An array of no more elements is copied before it is overwritten, so that the call can be replayed."""
SPARE_ITERATIONS = 64
"""A replay goes on for this long after it has explained every flag, and for as long again as that took."""
LIKELIEST = {
    OVERFLOW: (
        *("exp", "exp2", "expm1", "sinh", "cosh", "power"),
        *("square", "multiply", "matmul", "dot", "add", "subtract", "divide", "reduce", "cast"),
    ),
    INVALID: ("subtract", "add", "multiply", "divide"),
    DIVIDE: (),
}

SPECIAL_FAMILIES = ("scipy::special.", "scipy::stats.")

_errors_in_force = np._core.umath._extobj_contextvar.get  # type: ignore[attr-defined]


def _special_functions_complain() -> bool:
    """Whether `scipy.special.errstate` asks for a warning or an exception, which only Python can give."""
    settings = sys.modules["scipy.special"].geterr()
    settings.pop("memory", None)  # it raises by default
    return not {"warn", "raise"}.isdisjoint(settings.values())


class Raised(NamedTuple):
    flag: int
    sources: set[SourceRange | None]
    is_doubtful: bool
    """Whether a comparison with a NaN may have raised it."""


class Start:
    """What a replay needs of the state in which a call began."""

    def __init__(self, call: NativeCall, inputs: Sequence[Any], copies: dict[int, Any] | None) -> None:
        self.call, self.inputs, self.copies = call, inputs, copies
        self.streams: dict[Any, Any] = {}
        self.overwritten: list[Any] = []

    def note_streams(self) -> None:
        self.streams = self.call.streams.states() if self.call.streams and self.copies is not None else {}


class FloatWarnings:
    def __init__(self, region: Node, namespace: dict[str, Any]) -> None:
        self.region, self.namespace = region, namespace
        graph, self.fallback = region.subgraph, region.attrs["fallback"]
        self.has_risks = bool(risks_in(self.fallback))
        aliases = Aliases()
        read, written = (
            {root for node in graph.block for array in arrays(node) for root in aliases.roots(array)}
            for arrays in (read_arrays, written_arrays)
        )
        slots = [(slot, aliases.roots(v)) for slot, v in enumerate(graph.inputs) if isinstance(v.type, Array)]
        self.written = [slot for slot, roots in slots if roots & written]
        self.updated = [slot for slot, roots in slots if roots & written & read]
        self.writes_held = None in written
        """Whether it writes the arrays of the caller's objects, or arguments that overlap."""
        kinds = {node.kind for node in graph.walk()}
        sets_fields = "heap::set" in kinds and has_objects([value.type for value in self.fallback.inputs])
        self.calls_special = any(node.kind.startswith(SPECIAL_FAMILIES) for node in self.fallback.walk())
        self.is_pure = not (
            self.written or self.writes_held or sets_fields or kinds & {"prim::Publish", "random::draw"}
        )

        self.native: NativeRegion | None = None
        self.errstate: object = None
        self.filters: object = None
        self.known_filters: list[Any] = []
        self.settings: dict[str, str] = {}
        self.are_errors, self.may_run = False, True
        self._replay: Program | None = None

    def attach(self, native: NativeRegion) -> None:
        self.native = native
        self._want_flags()

    def precondition(self, code: Code) -> list[str]:
        """Source that declines a call, if the settings in force need Python."""
        lines = [f"if {code.call(_special_functions_complain)}: return None"] if self.calls_special else []
        if not self.has_risks:
            return lines
        own, filters = code.name(self), f"{code.name(warnings)}.filters"
        same = f"{code.call(_errors_in_force)} is {own}.errstate and {filters} is {own}.filters == {own}.known_filters"
        return [*lines, f"if not ({same}): {own}.read_settings()", f"if not {own}.may_run: return None"]

    def read_settings(self) -> None:
        settings: dict[str, str] = dict(np.geterr())  # type: ignore[arg-type]
        filters = warnings.filters
        is_new = (settings, filters) != (self.settings, self.known_filters) or filters is not self.filters
        self.errstate, self.settings = _errors_in_force(), settings
        self.filters, self.known_filters = filters, list(filters)
        if is_new:
            modes = {settings[name] for name in SETTINGS.values()}
            self.are_errors = "warn" in modes and "error" in _actions(filters)
            is_judged = self.is_pure and not is_on_gpu(self.region)
            only_warns = settings["under"] == "ignore" and modes <= {"ignore", "warn"}  # even an unused value may raise
            self.may_run = only_warns and (is_judged or not self.are_errors)
            self._want_flags()

    def _want_flags(self) -> None:
        if self.native is None or not self.settings:
            return
        table, is_silenced = self.native.program.flags, set(_actions(self.known_filters)) == {"ignore"}
        modes = {flag: self.settings[name] for flag, name in SETTINGS.items()}
        wanted = sum(flag for flag, mode in modes.items() if mode != "ignore" and not (mode == "warn" and is_silenced))
        bits = {1 << signal.bit for signal in table.signals if signal.flag & wanted}
        bits |= {wanted << stretch.shift for stretch in table.stretches if stretch.sources or not stretch.shift}
        self.native.plan.words[plan_words.WANTED_FLAGS] = sum(bits) | SUM_OVERFLOWED if table.risks else 0

    def snapshot(self, slots: Sequence[str]) -> str:
        """An expression for `starting_state`: copies of the arrays that a call will update, if they are small."""
        if not self.has_risks or not self.updated:
            return "()"
        if self.writes_held or any(slot.startswith("*") for slot in slots):
            return "None"
        arrays = [slots[slot] for slot in self.updated]
        is_small = " and ".join(f"{array}.size <= {SMALL_ARRAY}" for array in arrays)
        return f"{as_tuple([f'{array}.copy()' for array in arrays])} if {is_small} else None"

    def starting_state(self, call: NativeCall, inputs: Sequence[Any], slots: Sequence[Any], saved: Any = ...) -> Start:
        """Before a call; or after it, with what `snapshot` gave."""
        updated = [slots[slot] for slot in self.updated] + (list(call.heap.given.values()) if self.writes_held else [])
        if saved is ...:
            is_small = self.has_risks and all(array.size <= SMALL_ARRAY for array in updated)
            saved = [array.copy() for array in updated] if is_small else None
        start = Start(call, inputs, None if saved is None else dict(zip(map(id, updated), saved)))
        start.overwritten = [slots[slot] for slot in self.written]
        return start

    def needs_python(self, flags: int) -> bool:
        """Whether the results of a call that raised these flags must be dropped."""
        return self.is_pure and bool(flags if self.are_errors else flags & SUM_OVERFLOWED)

    def give(self, call: NativeCall, start: Start) -> None:
        assert self.native is not None
        bits, table = call.float_flags, self.native.program.flags
        self.native.plan.words[plan_words.WANTED_FLAGS] &= ~bits
        raised = list(_raised(table, bits, has_finished=call.status == 0))
        found = _from_bits(table, bits, raised) if start.copies is None else self._replayed(start, raised)
        for message, (file, line, namespace) in found:
            namespace = self.namespace if namespace is None else namespace
            registry = namespace.setdefault("__warningregistry__", {})
            warnings.warn_explicit(message, RuntimeWarning, file, line, namespace.get("__name__", "<string>"), registry)

    def _replayed(self, start: Start, raised: list[Raised]) -> list[Warned]:
        assert start.copies is not None
        judge = _Judge(raised)
        self._replay = self._replay or load_host(_for_replay(self.fallback), self.namespace, _no_regions)
        made = {id(array): array.copy() for array in start.overwritten} | start.copies
        inputs = start.call.objects.as_at_first(start.inputs, made)
        logged: Any = {name: "log" if self.settings[name] == "warn" else "ignore" for name in SETTINGS.values()}
        with _rewound(start.streams), np.errstate(call=judge, **logged), contextlib.suppress(_Enough, Exception):
            self._replay(judge.go_on, *inputs)
        return list(judge.found.values())


class Warned(NamedTuple):
    message: str
    place: tuple[str, int, dict[str, Any] | None]


class _Enough(BaseException):
    """Ends a replay."""


class _Judge:
    """Hears NumPy's messages during a replay, and ends that when there is no more to learn."""

    def __init__(self, raised: list[Raised]) -> None:
        self.unexplained = [each for each in raised if not each.is_doubtful]
        self.found: dict[tuple[str, str, int], Warned] = {}
        self.iterations, self.limit = 0, SPARE_ITERATIONS
        self.is_doubtful = len(self.unexplained) < len(raised)

    def write(self, text: str) -> None:
        message, frame = text.removeprefix("Warning: ").strip(), sys._getframe(1)
        source = next((node.source for node in map(node_running_in, _outwards(frame)) if node), None)
        if source and node_running_in(frame):
            place: tuple[str, int, Any] = source.file.name, source.line, None
        else:  # one of NumPy's own Python functions
            place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals
        if self.found.setdefault((message, *place[:2]), warned := Warned(message, place)) is warned:
            self.limit = 2 * self.iterations + SPARE_ITERATIONS
        self.unexplained = [
            each for each in self.unexplained if not (message.startswith(WORDS[each.flag]) and source in each.sources)
        ]

    def go_on(self, has_arrays: bool | None) -> None:
        """Called before each iteration, and with None before anything that native code has not run."""
        self.iterations += 1
        may_stop = not self.unexplained and (has_arrays or not self.is_doubtful)
        if has_arrays is None or (may_stop and self.iterations > self.limit):
            raise _Enough


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _no_regions(region: Node) -> Any:
    raise AssertionError("a generic graph has no regions")


def _actions(filters: Sequence[Any]) -> Iterator[str]:
    """What the filters may do with a `RuntimeWarning`."""
    for action, message, category, module, line in filters:
        if issubclass(RuntimeWarning, category):
            yield action
            if not (getattr(message, "pattern", message) or getattr(module, "pattern", module) or line):
                return
    yield warnings.defaultaction  # type: ignore[attr-defined]


@contextlib.contextmanager
def _rewound(states: dict[Any, Any]) -> Iterator[None]:
    def exchange(stream: Any, state: Any) -> Any:
        before: Any
        if isinstance(stream, np.random.RandomState):
            before = stream.get_state(legacy=False)
            stream.set_state(state)
        elif isinstance(stream, Random):
            before = stream.getstate()
            stream.setstate(state)
        else:
            before, stream.state = stream.state, state
        return before

    with contextlib.ExitStack() as undo:
        for stream, state in states.items():
            undo.callback(exchange, stream, exchange(stream, state))
        yield


def _for_replay(fallback: Graph) -> Graph:
    """A copy that changes only its inputs. It first takes `_Judge.go_on`."""
    graph = fallback.copy()
    go_on = graph.block.head.add_output(hint="go_on")
    graph.inputs.insert(0, graph.inputs.pop())

    def ask(anchor: Node, has_arrays: bool | None) -> None:
        Cursor(anchor).value("py::call", [go_on, graph.constant(has_arrays)])

    for node in list(graph.walk()):
        if node.kind in BRANCHES:
            for arm in (arm for arm in node.blocks if arm not in warm_blocks(node)):
                ask(arm.head.next, None)
        elif node.kind == "prim::Loop":
            ask(
                node.blocks[0].head.next, any(isinstance(v.type, Array) for inner in node.walk() for v in inner.outputs)
            )
    for node in list(graph.walk()):
        if node.kind in ("py::reread", "py::foreseen", "py::publish"):
            node.replace_with(
                [graph.constant(True)] if node.kind == "py::foreseen" else node.inputs[: len(node.outputs)]
            )
    return graph


def _raised(table: FlagTable, bits: int, has_finished: bool) -> Iterator[Raised]:
    signalled = [signal for signal in table.signals if bits >> signal.bit & 1]
    yield from (Raised(signal.flag, {signal.risk.node.source}, False) for signal in signalled)
    for stretch in table.stretches:
        sources = stretch.sources if stretch.shift or has_finished else set(table.risks)
        for flag in (flag for flag in WORDS if bits >> stretch.shift & flag):
            if not any(signal.flag == flag and signal.risk.node.source in sources for signal in signalled):
                may_be_false = stretch.may_flag_falsely if stretch.shift or has_finished else True
                yield Raised(flag, sources, flag == INVALID and may_be_false)


def _from_bits(table: FlagTable, bits: int, raised: list[Raised]) -> Iterator[Warned]:
    """A signal names its op. For a flag of the processor's, the likeliest op of its stretch is named."""

    def warned(flag: int, risk: Risk) -> Warned:
        assert risk.node.source is not None
        return Warned(
            f"{WORDS[flag]} encountered in {risk.name}", (risk.node.source.file.name, risk.node.source.line, None)
        )

    signalled = [signal for signal in table.signals if bits >> signal.bit & 1]
    yield from (warned(signal.flag, signal.risk) for signal in signalled if signal.is_certain)
    has_overflowed = any(each.flag == OVERFLOW for each in raised)
    for flag, sources, is_doubtful in raised[len(signalled) :]:
        suspects = [
            risk
            for source, risks in table.risks.items()
            for risk in risks
            if source in sources and risk.name.removeprefix("scalar ") in LIKELIEST[flag] and not risk.is_on_integers
        ]
        if suspects and (has_overflowed or not is_doubtful):
            yield warned(flag, min(suspects, key=partial(_rank, flag)))


def _rank(flag: int, risk: Risk) -> int:
    return LIKELIEST[flag].index(risk.name.removeprefix("scalar "))
