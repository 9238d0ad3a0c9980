"""A region that runs on a GPU: its driver's machine code, and the heap that does what the driver asks."""

from __future__ import annotations

import ctypes
import math
import struct
import time
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np

from nbcompiler.abi.calling_convention import ARRAY, DATA, ERROR, STATUS, SYNCHRONISE
from nbcompiler.abi.heap_layout import words_in
from nbcompiler.backends.cuda.driver import FIRST_REQUEST, DeviceProgram, Request, generate_driver
from nbcompiler.backends.cuda.geometry import geometry
from nbcompiler.backends.cuda.kernel import LEADING
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Scalar, Type
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.devices import RUNNING
from nbcompiler.runtime.calling.heap import Heap, set_word_at
from nbcompiler.runtime.calling.region import NativeCall, NativeRegion
from nbcompiler.runtime.cuda.device import KernelCode, Launch, Layout, Memory
from nbcompiler.runtime.cuda.launches import WORD, Launches, Saved
from nbcompiler.runtime.cuda.mirrors import NDArray
from nbcompiler.runtime.cuda.residence import Residence
from nbcompiler.runtime.cuda.stopwatch import WATCHING, timed

_LEADING = struct.Struct(f"{len(LEADING)}Q")
_incref = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_IncRef", ctypes.pythonapi))


class DeviceRegion(NativeRegion):
    program: DeviceProgram

    def __init__(self, region: Node) -> None:
        super().__init__(region)
        self.touches, self.writes = region.attrs["touches"], region.attrs["writes"]
        kernels = ((request.node, request.kernel) for request in self.program.requests)
        self.codes = {node: KernelCode(source_of(each.lines), each.parameters) for node, each in kernels if each}
        self.has_objects = any(node.kind.startswith(("heap::", "random::")) for node in region.subgraph.walk())

    generate = staticmethod(generate_driver)

    def new_heap(self, frame: Any) -> Heap:
        return _DeviceHeap(self, frame)

    def before_running(self, heap: Heap, slots: Sequence[Any]) -> None:
        assert isinstance(heap, _DeviceHeap)
        for slot, word in self.program.addresses.items():
            heap.expected.append((slots[slot], heap.address + word, slot in self.touches, slot in self.writes))
        heap.upload()

    def serve(self, call: NativeCall, request: int, word: int, count: int) -> Any:
        heap = call.heap
        assert isinstance(heap, _DeviceHeap)
        asked = self.program.requests[FIRST_REQUEST - request] if request <= FIRST_REQUEST else None
        if asked and asked.kernel:
            return heap.time_launch(asked) if WATCHING.stopwatch else heap.launch(asked)
        if request == SYNCHRONISE and time.perf_counter() < call.next_exchange:
            return call.is_stale()
        heap.launches.settle()
        if request >= 0:
            return heap.new_array(self.program.allocations[request].node, word, count)
        return heap.carry_out(asked) if asked else super().serve(call, request, word, count)

    def after_running(self, call: NativeCall) -> None:
        """If a kernel's check has failed, the driver is taken back to it, and leaves at its checkpoint."""
        heap = call.heap
        assert isinstance(heap, _DeviceHeap)
        launches = heap.launches
        if call.status < 0 and launches.unread:  # it has been interrupted, and must not wait for a long kernel
            launches.flush()
            heap.device.halt()
        try:
            launches.read_checks()
        finally:
            launches.flush()
        if launches.failure:
            heap.restore(launches.failure.frame)
            if call.status >= 0 or launches.has_ended_driver:
                if call.status < 0:
                    call.take_error()
                call.frame[STATUS] = launches.failure.status


class _Buffer:
    """Memory that a region has allocated on the device. It becomes an array only if Python gets to see it."""

    def __init__(self, memory: Memory, size: int, dtype: np.dtype[Any]) -> None:
        self.memory, self.size, self.dtype = memory, size, dtype
        self.host: NDArray | None = None

    def __sizeof__(self) -> int:
        return self.size * self.dtype.itemsize


class _DeviceHeap(Heap):
    def __init__(self, region: DeviceRegion, frame: Any) -> None:
        super().__init__(region.program, region.plan, frame)
        assert isinstance(RUNNING.transfers, Residence)
        self.region, self.mirrors = region, RUNNING.transfers.mirrors
        self.device = self.mirrors.device
        self.expected: list[tuple[NDArray, int, bool, bool]] = []
        """The arrays that are given, each with the word for its address, and whether it is touched, and written."""
        self.shifts: dict[int, int] = {}
        """By an array's id, what turns an address on the device into that on the host."""
        self.mirrors.all()  # which returns dead arrays' memory to the pool
        self.bytes, self.buffers = memoryview(frame).cast("B"), WeakSet[_Buffer]()
        self.launches = Launches(self.device, region.program.has_checks, partial(list, self.buffers))

    def write_column(self, addresses: Sequence[int], slot: Type, values: Sequence[Any]) -> None:
        super().write_column(addresses, slot, values)
        if isinstance(slot, Array):
            self.expected += [(array, word, True, array.flags.writeable) for word, array in zip(addresses, values)]

    def upload(self) -> None:
        """A mirror may move while later arrays go up, so no address is taken before all are there."""
        touched = {id(array): array for array, _, is_touched, _ in self.expected if is_touched}
        for array in touched.values() if len(touched) > 1 else ():
            self.mirrors.upload(array)
        for array, word, _, is_written in self.expected:
            mirror = self.mirrors.upload(array, is_written) if id(array) in touched else None
            self.shifts[id(array)] = -mirror.shift if mirror else 0
            set_word_at(word, array.ctypes.data - self.shifts[id(array)])

    def carry_out(self, request: Request) -> None:
        if request.node.kind == "array::matmul":
            self.multiply(request)
        else:
            element = self.fetch(self.frame[request.word], dtype := dtype_of(request.node.output))
            word = self.address + request.word
            self.write_column(range(word, word + 1), Scalar(dtype.type), [element.item()])

    def new_array(self, node: Node, word: int, count: int) -> Any:
        dtype = dtype_of(node.output)
        buffer = _Buffer(self.device.allocate(max(count, 1) * dtype.itemsize), count, dtype)
        self.frame[word + DATA] = buffer.memory.ptr
        self.buffers.add(buffer)
        return buffer

    def launch(self, request: Request) -> None:
        """The request's words are how many iterations the teams have, how many the lanes have, and the arguments."""
        (node, word, kernel, status), frame, device = request, self.frame, self.device
        assert kernel is not None
        words = self.bytes[WORD * word : WORD * (word + 2 + len(kernel.parameters) - len(LEADING))].tobytes()

        def prepare() -> Launch:
            blocks, *shape = geometry(kernel.sharing, frame[word], frame[word + 1], device.block_bits)
            leading = _LEADING.pack(0, *shape, device.stopping, self.launches.failed)
            return Launch(self.region.codes[node], blocks, leading + words[2 * WORD :])

        self.launches.add((word, words), prepare, Saved(status, self.bytes.tobytes()) if status else None)
        if status and self.region.has_objects:  # what the driver does to those could not be taken back
            self.launches.settle()

    def time_launch(self, request: Request) -> None:
        self.device.load(self.region.codes[request.node])
        with timed(self.device, request.node):
            self.launch(request)
            self.launches.flush()

    def restore(self, saved: bytes) -> None:
        """Go back to an earlier frame, which owns the buffers that it names. The status and the error stay."""
        status, error = self.frame[STATUS], self.frame[ERROR : ERROR + 3]
        self.plan.release(8 * self.address)
        self.bytes[:] = saved
        for buffer in self.program.buffers:
            _incref(self.frame[buffer + ARRAY])
        self.frame[STATUS], self.frame[ERROR : ERROR + 3] = status, error

    def fetch(self, address: int, dtype: np.dtype[Any]) -> Any:
        element = np.empty((), dtype)
        self.device.copy(element.ctypes.data, address, dtype.itemsize)
        return element[()]

    def multiply(self, request: Request) -> None:
        *addresses, rows, columns, depth = self.frame[request.word : request.word + 6]
        dtype, layouts = dtype_of(request.node.inputs[0]), []
        for matrix, address, shape in zip(
            request.node.inputs, addresses, ((rows, columns), (rows, depth), (depth, columns))
        ):
            steps = (shape[1], 1) if array_type(matrix).in_c_order else (1, shape[0])
            layouts.append(Layout(address, shape, tuple(step * dtype.itemsize for step in steps), dtype))
        with timed(self.device, request.node):
            self.device.matmul(*layouts)

    def base_of(self, owner: int, type_: Array, words: tuple[int, ...]) -> tuple[NDArray, int]:
        """An array with no axes may be a scalar's cell, which Python is about to read, so it comes down at once."""
        base: Any = super().base_of(owner, type_, words)[0]
        if isinstance(base, _Buffer) and base.host is None:
            base.host = np.empty(base.size if words[2] else _elements(type_, words), base.dtype)
            mirror = self.mirrors.adopt(base.host, base.memory.ptr, base.memory)
            self.shifts[id(base.host)] = -mirror.shift
            if not type_.rank and not words[2]:
                self.mirrors.download(mirror)
        host: Any = base.host if isinstance(base, _Buffer) else base
        return host, self.shifts.get(id(host), 0)


def _elements(type_: Array, words: tuple[int, ...]) -> int:
    return math.prod(words[3 : 3 + (words_in(type_) - 3) // 2])
