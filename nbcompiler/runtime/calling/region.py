"""A region's machine code, and the calls of it that need Python: for objects, variables, random streams or an exit."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbcompiler.abi.calling_convention import ALL_FLAGS, COLLECT, ERROR, LAUNCHER, MAKE_ROOM, POOL, STATUS, WORK
from nbcompiler.abi.copy_in import Misfit
from nbcompiler.abi.copy_out import Roots
from nbcompiler.abi.deoptimise import counted_loops, resume_points, saved_values
from nbcompiler.abi.heap_layout import words_in
from nbcompiler.abi.layouts import Layouts, references
from nbcompiler.abi.marshal import Marshal, flatten_all, rebuild
from nbcompiler.abi.slots import crossing_slots
from nbcompiler.backends import cpu
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import Array, Object, Record, Ref, Scalar, Type
from nbcompiler.locks import cached_property
from nbcompiler.ops.draws import TWISTER
from nbcompiler.ops.values.variables import Variable
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.collector import Collector
from nbcompiler.runtime.calling.descriptions import description_of
from nbcompiler.runtime.calling.heap import Heap
from nbcompiler.runtime.calling.numpy_api import routine_of
from nbcompiler.runtime.calling.plan import Plan
from nbcompiler.runtime.calling.streams import Streams
from nbcompiler.runtime.jit.loader import machine_code, routine_code, runtime_code
from nbcompiler.runtime.threads.pool import pool
from nbcompiler.runtime.tracebacks import raised_at

SECONDS_BETWEEN_EXCHANGES, EXCHANGES_SHARE = 0.03, 10
"""Other threads are served so often, unless that would take more than one part in so many of the time."""

FRAMES_TO_CLOSE = 6
_restore_error = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))


def has_objects(types: Sequence[Type]) -> bool:
    return any(isinstance(leaf, Ref) for type_ in types for leaf in leaves(type_))


class _Reader:
    """Reads the slots of some values from a place in the frame, where a node has put its inputs."""

    def __init__(self, types: Sequence[Type], writer: Node, word: int) -> None:
        self.types, self.places = types, list[tuple[int, Type, bool]]()
        for slot, value in zip(crossing_slots(types), writer.inputs, strict=True):
            is_in_cell = isinstance(slot, Scalar) and isinstance(value.type, Array)  # a GPU keeps a scalar so
            self.places.append((word, value.type if is_in_cell else slot, is_in_cell))
            word += words_in(value.type)

    def slots(self, heap: Heap) -> list[Any]:
        held = (
            (heap.read_column([heap.address + word], slot)[0], is_in_cell) for word, slot, is_in_cell in self.places
        )
        return [item[()] if is_in_cell and item is not None else item for item, is_in_cell in held]

    def values(self, heap: Heap, objects: Marshal) -> list[Any]:
        slots = iter(self.slots(heap))
        return [rebuild(type_, slots, objects) for type_ in self.types]

    def roots(self, heap: Heap, layouts: Layouts) -> Roots:
        return [(layouts.of(ref), [heap.words[heap.address + word - 1]]) for word, ref in self._references]

    @cached_property
    def _references(self) -> list[tuple[int, Ref]]:
        return [(self.places[slot][0], ref) for slot, ref in references(Record(tuple, tuple(self.types)))]

    def owners(self, heap: Heap) -> list[int]:
        return [heap.words[heap.address + word] for word, slot, _ in self.places if isinstance(slot, Array)]


class NativeRegion:
    generate = staticmethod(cpu.generate_region)

    def __init__(self, region: Node) -> None:
        graph, self.program = region.subgraph, self.generate(region)
        self.fallback: Graph = region.attrs["fallback"]
        self.code = machine_code(source_of(self.program.lines), ("int64*",))
        self.kernels = {
            word: machine_code(source_of(kernel.lines), kernel.parameters, kernel.is_disjoint)
            for word, kernel in self.program.kernels.items()
        }
        self.template = (ctypes.c_int64 * self.program.size)()
        keeps_gil = any(node.attrs["routine"] == TWISTER for node in graph.find("random::draw"))
        if self.kernels:
            threads = pool(is_alone=True) if keeps_gil else pool()  # any others would wait for the GIL when they poll
            self.template[LAUNCHER], self.template[POOL] = threads.launcher.address, ctypes.addressof(threads.words)
        for word, kernel in self.kernels.items():
            self.template[word] = kernel.address
        for word, function in self.program.functions.items():
            self.template[word] = machine_code(source_of(function.lines), function.parameters).address
        self.descriptions: list[Any] = []
        for word, node in self.program.routines.items():
            if node.kind == "heap::call":
                self.template[word] = routine_code(node.attrs["routine"]).address
            elif node.kind == "heap::call_out":
                self.descriptions.append(description := description_of(node.attrs["call"]))
                self.template[word] = runtime_code("python_values.call_out").address
                self.template[word + 1] = ctypes.addressof(description)
            else:
                self.template[word], self.template[word + 1] = routine_of(node)
        self.plan = Plan(region, self.program, self.code.address, self.template)
        self.plan.words[plan_words.KEEPS_GIL] = keeps_gil or (bool(self.descriptions) and not self.kernels)

        self.layouts = Layouts(list(self.fallback.walk()))
        self.uses_global_stream = any(node.inputs[0].is_constant for node in graph.find("random::draw"))
        self.points = list(resume_points(self.fallback.block))
        outputs = [value.type for value in self.fallback.outputs]
        self._readers = {0: _Reader(outputs, graph.block.end, self.program.exchange)}
        self.publications: dict[int, tuple[Variable, _Reader]] = {}
        for word, node in self.program.publications.items():
            site = self.points[node.attrs["point"]]
            self.publications[word] = site.attrs["variable"], _Reader([site.inputs[0].type], node, word)

    def reader(self, status: int) -> _Reader:
        """For the outputs; or for a checkpoint's values, and then how many items each of its loops has taken."""
        if status not in self._readers:
            checkpoint = self.program.checkpoints[status - 1]
            types = [value.type for value in saved_values(self.fallback, checkpoint)]
            types += [Scalar(int) for _ in counted_loops(self.points[checkpoint.attrs["resume"]])]
            self._readers[status] = _Reader(types, checkpoint, self.program.exchange)
        return self._readers[status]

    def new_heap(self, frame: Any) -> Heap:
        return Heap(self.program, self.plan, frame)

    def before_running(self, heap: Heap, slots: Sequence[Any]) -> None:
        """The objects have been copied in."""

    def after_running(self, call: NativeCall) -> None:
        """Nothing has been read from the frame yet."""

    def serve(self, call: NativeCall, request: int, word: int, count: int) -> Any:
        """Answer a request of native code."""
        if request == MAKE_ROOM:
            return call.heap.pages.make_room(count)
        return call.collect(count) if request == COLLECT else call.synchronise()


def needs_heap(region: Node) -> bool:
    """Whether every call of a region needs Python's help."""
    fallback: Graph = region.attrs["fallback"]
    kinds = {node.kind for node in region.subgraph.walk()}
    if any(kind.startswith("heap::") for kind in kinds) or kinds & {"prim::Publish", "random::draw"}:
        return True
    return has_objects([value.type for value in (*fallback.inputs, *fallback.outputs)])


def _descend(frames: int) -> None:
    """Raise `RecursionError` now if there is no room for so many frames. ctypes would make another error of it."""
    if frames:
        _descend(frames - 1)


class NativeCall:
    """One call of a region. It must be closed, since its frame owns the buffers."""

    def __init__(self, native: NativeRegion, frame: bytes | None = None, slots: Sequence[Any] = ()) -> None:
        """With a frame and slots, it takes over a call that has run without Python."""
        _descend(FRAMES_TO_CLOSE)
        self.native = native
        self.frame = type(native.template).from_buffer_copy(frame or native.template)
        self.heap = native.new_heap(self.frame)
        self.heap.given.update((id(slot), slot) for slot in slots)
        self.objects = Marshal(self.heap, native.layouts)
        self.streams: Streams | None = None
        self.collector: Collector | None = None
        self.is_stale: Callable[[], bool] = bool
        self.has_shown_writes, self.next_exchange = False, time.perf_counter() + SECONDS_BETWEEN_EXCHANGES

    def copy_in(self, types: Sequence[Type], inputs: Sequence[Any], budget: Callable[[], float]) -> list[Any]:
        """The slots of the inputs. A container whose entries were read ahead must not also be copied, and changed."""
        loader = self.objects.loader
        loader.find_budget = budget
        start, slots = time.perf_counter(), flatten_all(types, inputs, self.objects)
        self._plan_exchange(start)
        outside = [id(value) for value, type_ in zip(inputs, types) if isinstance(type_, Object)]
        if any(key in ids for key in outside for layout, ids in loader.addresses.items() if not layout.is_appended):
            raise Misfit
        return slots

    def run(self, slots: Sequence[Any], before: Callable[[], object] = bool) -> bool:
        """Gives False, having run nothing, if arrays overlap that must not. `before` runs with the streams locked."""
        native = self.native
        self.heap.given.update((id(slot), slot) for slot in slots)
        native.before_running(self.heap, slots)
        if native.program.streams:
            global_word = self.heap.address + native.program.streams if native.uses_global_stream else None
            self.streams = Streams(self.objects, global_word)
        try:
            if self.streams:
                self.streams.take()
            before()
            try:
                has_run: bool = native.plan.enter(partial(native.serve, self), 8 * self.heap.address, *slots)
            finally:
                native.after_running(self)
        except BaseException:  # a signal that came after the last poll is raised right here
            self.write_back()
            raise
        finally:
            if self.streams:
                self.streams.give_back()
        return has_run

    @property
    def status(self) -> int:
        return int(self.frame[STATUS])

    @property
    def work(self) -> int:
        return int(self.frame[WORK])

    @property
    def float_flags(self) -> int:
        return int(self.frame[ALL_FLAGS])

    def write_back(self, is_final: bool = True) -> None:
        self.objects.write_back(is_final)
        for word in self.native.program.latest:
            if self.frame[word]:
                variable, reader = self.native.publications[self.frame[word]]
                if is_final or not has_objects(reader.types):
                    variable.set(*reader.values(self.heap, self.objects))
                    self.frame[word] = 0

    def synchronise(self) -> bool:
        """Show other threads what has been written, and take in what they have. Gives whether the region must leave."""
        self.has_shown_writes = True
        if (start := time.perf_counter()) < self.next_exchange:
            return self.is_stale()
        if self.streams:
            self.streams.share()
        self.write_back(is_final=False)
        must_leave = not self.objects.refresh() or self.is_stale()
        self._plan_exchange(start)
        return must_leave

    def _plan_exchange(self, start: float) -> None:
        """After one that began at `start`, and has just ended."""
        self.next_exchange = start + max(SECONDS_BETWEEN_EXCHANGES, EXCHANGES_SHARE * (time.perf_counter() - start))

    def collect(self, checkpoint: int) -> None:
        latest = (self.native.publications[self.frame[word]] for word in self.native.program.latest if self.frame[word])
        readers = self.native.reader(checkpoint), *(reader for _, reader in latest)
        roots = [root for reader in readers for root in reader.roots(self.heap, self.native.layouts)]
        self.collector = self.collector or Collector()
        blocks, owners = self.collector.mark([*roots, *self.objects.roots()])
        owners += [owner for reader in readers for owner in reader.owners(self.heap)]
        self.heap.sweep(np.append(blocks, np.array(self.objects.before_collection(), np.int64)), set(owners))

    def results(self) -> list[Any]:
        """The outputs, or the values of the checkpoint. If the region ended in an exception, that is raised."""
        if self.status < 0:
            raise raised_at(self.take_error(), self.native.program.failures[-self.status - 1].source)
        return self.native.reader(self.status).values(self.heap, self.objects)

    def take_error(self) -> BaseException:
        try:
            _restore_error(*self.frame[ERROR : ERROR + 3])
        except BaseException as error:
            return error.with_traceback(None)
        return MemoryError("there is no memory for a kernel's scratch space")

    def close(self) -> None:
        self.heap.close()
