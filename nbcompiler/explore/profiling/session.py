"""Run code under the sampler, with marked machine code in place of the usual, and say where each sample fell."""

from __future__ import annotations

import ctypes
import dis
import enum
import gc
import itertools
import statistics
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from nbcompiler.backends.cpu import generate_region
from nbcompiler.backends.text import source_of
from nbcompiler.compiling import TIMERS, compiling
from nbcompiler.dispatch.runner import ON_ENTRY, RUNNERS, RegionRunner
from nbcompiler.dispatch.variant import Variant
from nbcompiler.explore.nests import Place, is_users, users_stack
from nbcompiler.explore.profiling.marks import Marks, Site
from nbcompiler.explore.sandbox import CannotRun
from nbcompiler.frontend.unit import code_objects
from nbcompiler.ir.graph import Node
from nbcompiler.ops.devices import is_on_gpu
from nbcompiler.ops.values.classes import PACKAGE
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.float_warnings import FloatWarnings
from nbcompiler.runtime.calling.heap import Heap
from nbcompiler.runtime.calling.region import NativeCall, NativeRegion
from nbcompiler.runtime.jit.loader import machine_code
from nbcompiler.runtime.profiling import sampler, words
from nbcompiler.runtime.tracebacks import HOST_CODE

OF_THE_BOUNDARY = tuple(PACKAGE + folder for folder in ("abi", "dispatch", "runtime"))
ENOUGH_SAMPLES = 20
DISTURBED = 1.25
"""A run that takes this many times as long as the median one is taken to have waited for a core."""


class MarkedCode:
    """A region's second machine code. It has the first one's frame, so a call that is under way survives a swap."""

    def __init__(self, region: Node, native: NativeRegion) -> None:
        self.marks = Marks(region)
        program, usual = generate_region(self.marks.region), native.program
        signatures = [{word: kernel.parameters for word, kernel in each.kernels.items()} for each in (program, usual)]
        assert program.size == usual.size and signatures[0] == signatures[1]
        self.kernels = {
            word: machine_code(source_of(kernel.lines), kernel.parameters, kernel.is_disjoint)
            for word, kernel in program.kernels.items()
        }
        code = machine_code(source_of(program.lines), ("int64*",))
        self.board = (ctypes.c_int64 * self.marks.length)(code.address, ctypes.addressof(sampler.WORDS))
        self.entry = sampler.run_marked_address()
        native.plan.words[plan_words.BOARD] = ctypes.addressof(self.board)

    @property
    def collecting(self) -> Site | None:
        """The time that freeing takes is due to the lines that have made objects, by the bytes of each."""
        made = {
            node: self.board[word]
            for node, word in self.marks.allocations.items()
            if node.attrs.get("storage", "kept") == "kept"
        }
        return Site({node: size / sum(made.values()) for node, size in made.items()}) if any(made.values()) else None

    @contextmanager
    def in_place(self, native: NativeRegion) -> Iterator[None]:
        self.board[words.FIRST_COUNTER :] = [0] * (self.marks.length - words.FIRST_COUNTER)
        try:
            _link(native, self.entry, self.kernels)
            yield
        finally:
            _link(native, native.code.address, native.kernels)


def _link(native: NativeRegion, address: int, kernels: dict[int, Any]) -> None:
    native.plan.words[plan_words.REGION] = address
    for word, kernel in kernels.items():
        native.template[word] = kernel.address


_marked: WeakKeyDictionary[NativeRegion, MarkedCode] = WeakKeyDictionary()


class Activity(enum.Enum):
    """What Python was doing, outside native code."""

    STATEMENTS = enum.auto()
    CROSSING = enum.auto()
    """Entering or leaving a region."""
    TASKS = enum.auto()
    """Starting a task, or waiting for one."""
    REPLAYING = enum.auto()
    """Running a region's fallback, so that NumPy can word its warnings."""


class Hit(NamedTuple):
    """Where some samples fell."""

    stack: tuple[Place, ...]
    """The user's lines, outermost first. Native code adds those of its site."""
    site: Site | None
    host_node: Node | None
    """Where the outermost host program stood."""
    activity: Activity


@dataclass
class Session:
    """As a context, it watches the calling thread during each `run`. Its results are whole once it has ended."""

    is_marking: bool = True
    codes: dict[int, CodeType] = field(default_factory=dict)
    """A sample names code by its address, which can be trusted only for code that is known to be alive."""
    regions: dict[RegionRunner, MarkedCode] = field(default_factory=dict)
    exits: dict[RegionRunner, Counter[int]] = field(default_factory=dict)
    hits: list[tuple[Hit, float]] = field(default_factory=list)
    variants: list[Variant] = field(default_factory=list)
    """All that exist, since any of them may know why a line is left to Python."""
    times: list[float] = field(default_factory=list)
    """Of each run, less its compilations."""
    compile_seconds: float = 0.0
    entries: int = 0
    """Into machine code, in all the runs."""
    _ends: list[int] = field(default_factory=list)
    """How many samples there were after each run."""
    _paused_seconds: float = 0.0
    _is_recording: bool = False
    _undo: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Session:
        if not sampler.IN_USE.acquire(blocking=False):
            raise CannotRun("Another profile is being taken.")
        with ExitStack() as undo:
            undo.callback(sampler.IN_USE.release)
            try:
                self._samples = undo.enter_context(sampler.sampling())
            except ValueError:
                raise CannotRun("The profiler cannot read the stack of this build of Python.") from None
            TIMERS.append(self._compiling)
            undo.callback(TIMERS.remove, self._compiling)
            if self.is_marking:
                ON_ENTRY.append(self._mark)
                undo.callback(ON_ENTRY.remove, self._mark)
                for runner in list(RUNNERS):
                    runner.announce_next_entry()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()
        self.exits = {runner: runner.exits_by_status - before for runner, before in self.exits.items()}
        samples = undisturbed(self._samples, self._ends, self.times)
        wanted = {code for sample in samples for code, _ in sample.frames}
        for value in gc.get_objects():
            if type(value) is FunctionType and (id(value.__code__) in wanted or is_users(value.__code__.co_filename)):
                self.know([value.__code__])
            elif type(value) is Variant and "_call" in vars(value):
                self.variants.append(value)
        regions = {ctypes.addressof(code.board): code for code in self.regions.values()}
        self.hits = [(self._hit(sample, regions), seconds) for sample, seconds in samples.items()]

    @property
    def has_enough_samples(self) -> bool:
        """Few fall in a short call, and on a busy machine the sampler's thread may seldom get a turn."""
        return sum(end - start for start, end in _undisturbed_spans(self._ends, self.times)) >= ENOUGH_SAMPLES

    def know(self, codes: Iterable[CodeType]) -> None:
        self.codes |= {id(inner): inner for code in codes if id(code) not in self.codes for inner in code_objects(code)}

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._is_recording, self._paused_seconds = True, 0.0
        sampler.record(True, sys._getframe())
        entries, start = sampler.WORDS[words.ENTRIES], time.perf_counter()
        try:
            return function(*arguments)
        finally:
            self.times.append(time.perf_counter() - start - self._paused_seconds)
            sampler.record(False)
            self._is_recording = False
            self._ends.append(sampler.WORDS[words.COUNT])
            self.entries += sampler.WORDS[words.ENTRIES] - entries

    @contextmanager
    def _paused(self) -> Iterator[bool]:
        """Gives whether this is what paused it."""
        if not self._is_recording or threading.get_ident() != sampler.WORDS[words.THREAD]:
            yield False
            return
        sampler.record(False)
        self._is_recording, start = False, time.perf_counter()
        try:
            # A compilation may replace the code of a function that is running.
            self.know(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
            yield True
            if gc.isenabled() and gc.get_count()[0] > gc.get_threshold()[0] > 0:
                gc.collect(0)  # the compilation has put this off, and it is no line's work
        finally:
            self._paused_seconds += time.perf_counter() - start
            self._is_recording = True
            sampler.record(True)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        before = self._paused_seconds
        with self._paused() as is_outermost:
            yield
        self.compile_seconds += self._paused_seconds - before if is_outermost else 0

    def _mark(self, runner: RegionRunner) -> None:
        if runner in self.regions or is_on_gpu(runner.region):
            return
        with self._paused(), compiling(runner.fallback, "marking lines"):
            if (native := runner.native) not in _marked:
                _marked[native] = MarkedCode(runner.region, native)
            if self._mark in ON_ENTRY and runner not in self.regions:  # another thread may have had to wait
                self._undo.enter_context(_marked[native].in_place(native))
                self.regions[runner], self.exits[runner] = _marked[native], runner.exits_by_status.copy()

    def _hit(self, sample: sampler.Sample, regions: dict[int, MarkedCode]) -> Hit:
        collecting: Site | None = None
        stack: tuple[Place, ...] = ()
        host_node, activity, is_hosted, before_host = None, Activity.STATEMENTS, False, stack
        frames = [(self.codes[key], offset) for key, offset in sample.frames if key in self.codes]
        while frames[1:] and _has_returned(*frames[-1]):
            frames.pop()
        for code, offset in frames:
            line, column = _position_in(code, offset)
            if code is FloatWarnings.give.__code__:
                return Hit(stack, None, host_node, Activity.REPLAYING)
            if code is NativeCall.collect.__code__ and sample.board in regions:
                collecting = regions[sample.board].collecting
            if code in HOST_CODE:
                node = HOST_CODE[code].nodes[column]
                host_node, before_host = host_node or node, before_host if is_hosted else stack
                stack = joined(before_host, users_stack(node.source)) if node and node.source else stack
                activity = Activity.CROSSING if node and node.kind == "prim::Region" else Activity.STATEMENTS
                is_hosted = True
            elif is_users(code.co_filename):
                place = Place(code.co_filename, line, code.co_name)
                stack = (*stack[:-1], place) if is_hosted and stack[-1:] == (place,) else (*stack, place)
                activity, is_hosted = Activity.STATEMENTS, False
            elif code.co_filename.startswith(OF_THE_BOUNDARY):
                activity = Activity.CROSSING
            elif code.co_filename.startswith(PACKAGE + "tasks"):
                activity = Activity.TASKS
        if frames and frames[-1][0] is Heap.close.__code__ and sample.left in regions:
            site = regions[sample.left].collecting
        else:
            site = collecting or (regions[sample.board].marks.sites[sample.mark] if sample.board in regions else None)
        return Hit(before_host if is_hosted and site else stack, site, host_node, activity)


def undisturbed(
    samples: Sequence[tuple[sampler.Sample, float]], ends: Sequence[int], times: Sequence[float]
) -> dict[sampler.Sample, float]:
    """The seconds of each sample in the runs that were not held up. A wait would all be blamed on one line."""
    seconds = defaultdict[sampler.Sample, float](float)
    for start, end in _undisturbed_spans(ends, times):
        for sample, share in samples[start:end]:
            seconds[sample] += share
    return seconds


def _undisturbed_spans(ends: Sequence[int], times: Sequence[float]) -> list[tuple[int, int]]:
    longest = DISTURBED * statistics.median(times or [0])
    return [(start, end) for start, end, spent in zip([0, *ends], ends, times) if spent <= longest]


def _has_returned(code: CodeType, offset: int) -> bool:
    """A frame may end between the reading of its address and that of its contents. The time is then its caller's."""
    return 0 <= offset < len(code.co_code) and dis.opname[code.co_code[offset]] in ("RETURN_VALUE", "RETURN_CONST")


def _position_in(code: CodeType, offset: int) -> tuple[int, int]:
    """The line and the column of an instruction, or of the last one before it that has any."""
    line, column = code.co_firstlineno, 0
    for own_line, _, own_column, _ in itertools.islice(code.co_positions(), min(max(offset // 2 + 1, 0), 1 << 30)):
        line, column = (own_line, own_column or 0) if own_line else (line, column)
    return line, column


def joined(outer: tuple[Place, ...], inner: tuple[Place, ...]) -> tuple[Place, ...]:
    """A function that has entered compiled code for its own statements is on the stack only once."""
    is_own = outer and inner and (outer[-1].file, outer[-1].function) == (inner[0].file, inner[0].function)
    return (*outer[: -1 if is_own else None], *inner)
