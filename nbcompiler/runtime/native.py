"""A region's machine code, called with slots and giving slots back."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from numba.extending import get_cython_function_address

from nbcompiler.backends import cpu
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.ops.regions import published
from nbcompiler.ops.slots import rebuild
from nbcompiler.runtime import threads
from nbcompiler.runtime.heap import Heap
from nbcompiler.runtime.jit import WORDS, compile_source, numba_type
from nbcompiler.runtime.tracebacks import raised_at

_restore_error = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))
_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)


def _format(value: Value) -> str:
    kind = value.type.dtype.kind if isinstance(value.type, Scalar) else "i"
    return {"b": "?7x", "i": "q", "u": "Q", "f": "d"}[kind]


class _Reader:
    """Reads some values from a place in the frame."""

    def __init__(self, values: Sequence[Value], word: int) -> None:
        self.offset, self.types = 8 * word, [value.type for value in values]
        self.unpack = struct.Struct("=" + "".join(_format(v) * cpu.words_in(v.type) for v in values)).unpack_from

    def __call__(self, heap: Heap) -> list[Any]:
        words, slots, at = self.unpack(heap.frame, self.offset), [], 0
        for type_ in self.types:
            start, at = at, at + cpu.words_in(type_)
            slots.append(heap.box(type_, words[start:at]) if isinstance(type_, Array) else words[start])
        return slots


def generate(region: Node) -> cpu.RegionProgram:
    sites = {
        node: published(region.attrs["fallback"], node.attrs["point"]) for node in region.subgraph.find("prim::Publish")
    }
    return cpu.generate_region(region.subgraph, {node: site.attrs["variable"].key for node, site in sites.items()})


class NativeRegion:
    def __init__(self, region: Node) -> None:
        graph, program = region.subgraph, generate(region)
        self.program = program
        self.code = compile_source(source_of(program.lines), (WORDS,))
        self.kernels = {
            word: compile_source(source_of(kernel.lines), tuple(map(numba_type, kernel.parameters)), kernel.is_disjoint)
            for word, kernel in program.kernels.items()
        }
        self._entry = _Entry(self.code.address)
        self._template = (ctypes.c_int64 * program.size)()
        if self.kernels:
            self._template[cpu.LAUNCHER] = threads.pool().launcher.address
            self._template[cpu.POOL] = ctypes.addressof(threads.pool().words)
        for word, kernel in self.kernels.items():
            self._template[word] = kernel.address
        for word, routine in program.blas.items():
            self._template[word] = get_cython_function_address("scipy.linalg.cython_blas", routine)

        self._pack = struct.Struct("=" + "".join(map(_format, graph.inputs))).pack_into
        self._is_array = [isinstance(value.type, Array) for value in graph.inputs]
        self._results = [_Reader(node.inputs, program.exchange) for node in (graph.block.end, *program.checkpoints)]
        self._publications = {
            word: (published(region.attrs["fallback"], node.attrs["point"]), _Reader(node.inputs, word))
            for word, node in program.publications.items()
        }

    def __call__(self, slots: Sequence[Any]) -> tuple[Node | None, list[Any]]:
        """The output slots; or, if the region stopped early, its checkpoint and the slots of that."""
        frame = type(self._template).from_buffer_copy(self._template)
        heap = Heap(self.program, frame, slots)
        frame[cpu.HEAP] = id(heap)
        self._pack(
            frame, 8 * cpu.FIRST_INPUT, *[id(x) if is_array else x for x, is_array in zip(slots, self._is_array)]
        )
        try:
            self._entry(frame, frame, frame)  # the first is where Numba puts the result
        finally:  # a signal that came after the last poll is raised right here
            for word in self.program.latest:
                if frame[word]:
                    site, read = self._publications[frame[word]]
                    site.attrs["variable"].set(rebuild(site.inputs[0].type, iter(read(heap))))
        status = frame[cpu.STATUS]
        if status < 0:
            raise raised_at(self._error(frame), self.program.failures[-status - 1].source)
        return self.program.checkpoints[status - 1] if status else None, self._results[status](heap)

    @staticmethod
    def _error(frame: Any) -> BaseException:
        try:
            _restore_error(*frame[cpu.ERROR : cpu.ERROR + 3])
        except BaseException as error:
            return error.with_traceback(None)
        return MemoryError("there is no memory for a kernel's scratch space")
