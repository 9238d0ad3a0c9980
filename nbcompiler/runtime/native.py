"""A region's machine code, called with slots and giving slots back."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from nbcompiler.backends import cpu
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import Array, Ref, Scalar
from nbcompiler.ops.heap import Marshal, references, words_in
from nbcompiler.ops.regions import published, saved_values
from nbcompiler.ops.slots import rebuild
from nbcompiler.runtime.code import machine_code
from nbcompiler.runtime.heap import Heap
from nbcompiler.runtime.numpy_api import routine_of
from nbcompiler.runtime.pool import pool
from nbcompiler.runtime.shortcut import make_shortcut
from nbcompiler.runtime.streams import Streams
from nbcompiler.runtime.tracebacks import raised_at

Outcome = tuple[Node | None, list[Any]]
"""The output slots; or, if the region stopped early, its checkpoint and the slots of that."""

_restore_error = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))
_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)


def _format(value: Value) -> str:
    kind = value.type.dtype.kind if isinstance(value.type, Scalar) else "i"
    return {"b": "?7x", "i": "q", "u": "Q", "f": "d"}[kind]


class _Reader:
    """Reads some values from a place in the frame."""

    def __init__(self, values: Sequence[Value], word: int) -> None:
        self.offset, self.types = 8 * word, [value.type for value in values]
        self.unpack = struct.Struct("=" + "".join(_format(v) * words_in(v.type) for v in values)).unpack_from

    def __call__(self, heap: Heap) -> list[Any]:
        words, slots, at = self.unpack(heap.frame, self.offset), [], 0
        for type_ in self.types:
            start, at = at, at + words_in(type_)
            slots.append(heap.box(type_, words[start:at]) if isinstance(type_, Array) else words[start])
        return slots


def published_variables(region: Node) -> dict[Node, object]:
    fallback, nodes = region.attrs["fallback"], region.subgraph.find("prim::Publish")
    return {node: published(fallback, node.attrs["point"]).attrs["variable"].key for node in nodes}


class NativeRegion:
    @staticmethod
    def generate(region: Node) -> cpu.RegionProgram:
        return cpu.generate_region(region.subgraph, published_variables(region))

    def __init__(self, region: Node) -> None:
        graph, program = region.subgraph, self.generate(region)
        self._graph, self.program = graph, program
        self.code = machine_code(source_of(program.lines), ("int64*",))
        self.kernels = {
            word: machine_code(source_of(kernel.lines), kernel.parameters, kernel.is_disjoint)
            for word, kernel in program.kernels.items()
        }
        self._entry = _Entry(self.code.address)
        self._template = (ctypes.c_int64 * program.size)()
        if self.kernels:
            self._template[cpu.LAUNCHER] = pool().launcher.address
            self._template[cpu.POOL] = ctypes.addressof(pool().words)
        for word, kernel in self.kernels.items():
            self._template[word] = kernel.address
        for word, node in program.routines.items():
            self._template[word], self._template[word + 1] = routine_of(node)
        self._uses_global_stream = any(node.inputs[0].is_constant for node in graph.find("random::draw"))

        self._pack = struct.Struct("=" + "".join(map(_format, graph.inputs))).pack_into
        self._arrays = [slot for slot, value in enumerate(graph.inputs) if isinstance(value.type, Array)]
        self._fallback, self._saved = region.attrs["fallback"], dict[int, list[Value]]()
        self._results = [_Reader(node.inputs, program.exchange) for node in (graph.block.end, *program.checkpoints)]
        self._publications = {
            word: (published(region.attrs["fallback"], node.attrs["point"]), _Reader(node.inputs, word))
            for word, node in program.publications.items()
        }

    def begin(self) -> Marshal:
        """A frame and a heap for one call."""
        heap = self.new_heap(type(self._template).from_buffer_copy(self._template))
        return Marshal(heap, heap.copied)

    def new_heap(self, frame: Any) -> Heap:
        return Heap(self.program, frame, self.roots)

    def run(self, objects: Marshal, slots: Sequence[Any]) -> Outcome:
        heap: Heap = objects.memory  # type: ignore[assignment]
        frame, words = heap.frame, list(slots)
        frame[cpu.HEAP] = id(heap)
        for slot in self._arrays:
            words[slot] = owner = id(slots[slot])
            heap.given[owner] = slots[slot]
        self._pack(frame, 8 * cpu.FIRST_INPUT, *words)
        streams = self._streams(objects, frame) if self.program.streams else None
        try:
            if streams:
                streams.take()
            self._entry(frame, frame, frame)  # the first is where Numba puts the result
        finally:  # a signal that came after the last poll is raised right here
            if streams:
                streams.give_back()
            heap.marked = None
            objects.write_back()
            for site, own in self._published(heap) if self._publications else ():
                site.attrs["variable"].set(rebuild(site.inputs[0].type, iter(own), objects))
        return self._outcome(heap)

    def _streams(self, objects: Marshal, frame: Any) -> Streams:
        global_word = ctypes.addressof(frame) // 8 + self.program.streams + 1
        streams = Streams(objects, global_word if self._uses_global_stream else None)
        frame[self.program.streams] = id(streams)
        return streams

    def shortcut(self) -> Callable[..., Any] | None:
        if self.program.streams:
            return None  # only Python can take their locks
        return make_shortcut(self._graph, self.program, self.code.address, self._template)

    def take_over(self, objects: Marshal, slots: Sequence[Any], frame: bytes, buffers: dict[int, Any]) -> Outcome:
        """End a call that the shortcut began."""
        heap: Heap = objects.memory  # type: ignore[assignment]
        ctypes.memmove(heap.frame, frame, len(frame))
        heap.buffers, heap.given = buffers, {id(slots[slot]): slots[slot] for slot in self._arrays}
        return self._outcome(heap)

    def _outcome(self, heap: Heap) -> Outcome:
        frame = heap.frame
        status = frame[cpu.STATUS]
        if status < 0:
            raise raised_at(self._error(frame), self.program.failures[-status - 1].source)
        return self.program.checkpoints[status - 1] if status else None, self._results[status](heap)

    def _published(self, heap: Heap) -> list[tuple[Node, list[Any]]]:
        latest = (self._publications[heap.frame[word]] for word in self.program.latest if heap.frame[word])
        return [(site, read(heap)) for site, read in latest]

    def roots(self, heap: Heap, checkpoint: int) -> list[tuple[Ref, int]]:
        if checkpoint not in self._saved:
            self._saved[checkpoint] = saved_values(self._fallback, self.program.checkpoints[checkpoint - 1])
        slots = iter(self._results[checkpoint](heap))
        roots = [root for value in self._saved[checkpoint] for root in references(value.type, slots)]
        return roots + [
            root for site, own in self._published(heap) for root in references(site.inputs[0].type, iter(own))
        ]

    @staticmethod
    def _error(frame: Any) -> BaseException:
        try:
            _restore_error(*frame[cpu.ERROR : cpu.ERROR + 3])
        except BaseException as error:
            return error.with_traceback(None)
        return MemoryError("there is no memory for a kernel's scratch space")
