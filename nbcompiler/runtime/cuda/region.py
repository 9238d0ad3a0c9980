"""A region that runs on a GPU: its driver's machine code, and the heap that does what the driver asks."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.backends.cuda.driver import FIRST_REQUEST, DeviceProgram, Request, generate_driver
from nbcompiler.backends.cuda.geometry import geometry
from nbcompiler.backends.cuda.kernel import FAILED, LEADING
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Scalar, Type
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.devices import RUNNING
from nbcompiler.ops.heap import Marshal
from nbcompiler.runtime.cuda.device import Layout, Memory
from nbcompiler.runtime.cuda.mirrors import NDArray
from nbcompiler.runtime.cuda.residence import Residence
from nbcompiler.runtime.heap import Heap, Roots, words_at
from nbcompiler.runtime.native import NativeRegion, Outcome, published_variables


class DeviceRegion(NativeRegion):
    program: DeviceProgram

    def __init__(self, region: Node) -> None:
        super().__init__(region)
        self.touches, self.writes = region.attrs["touches"], region.attrs["writes"]
        self.sources = {node: source_of(kernel.lines) for node, _, kernel in self.program.requests if kernel}

    @staticmethod
    def generate(region: Node) -> DeviceProgram:
        return generate_driver(region.subgraph, published_variables(region))

    def shortcut(self) -> None:
        """Its heap must be Python's."""

    def new_heap(self, frame: Any) -> Heap:
        return _DeviceHeap(self, frame, self.roots)

    def run(self, objects: Marshal, slots: Sequence[Any]) -> Outcome:
        heap = objects.memory
        assert isinstance(heap, _DeviceHeap)
        frame = ctypes.addressof(heap.frame) // 8
        for slot, word in self.program.addresses.items():
            heap.expected.append((slots[slot], frame + word, slot in self.touches, slot in self.writes))
        heap.upload()
        return super().run(objects, slots)


class _Buffer:
    """Memory that a region has allocated on the device. It becomes an array only if Python gets to see it."""

    def __init__(self, memory: Memory, size: int, dtype: np.dtype[Any]) -> None:
        self.memory, self.size, self.dtype = memory, size, dtype

    def __sizeof__(self) -> int:
        return self.size * self.dtype.itemsize


class _DeviceHeap(Heap):
    def __init__(self, region: DeviceRegion, frame: Any, roots: Roots) -> None:
        super().__init__(region.program, frame, roots)
        assert isinstance(RUNNING.transfers, Residence)
        self.requests, self.sources, self.mirrors = region.program.requests, region.sources, RUNNING.transfers.mirrors
        self.device = self.mirrors.device
        self.expected: list[tuple[NDArray, int, bool, bool]] = []
        """The arrays that are given, each with the word for its address, and whether it is touched, and written."""
        self.word_addresses = np.arange(len(frame)) * 8 + ctypes.addressof(frame)
        self.table = self.word_addresses.ctypes.data
        self.mirrors.all()  # which returns dead arrays' memory to the pool

    def write(self, address: int, slot: Type, value: Any) -> None:
        super().write(address, slot, value)
        if isinstance(slot, Array):
            self.expected.append((value, address, True, value.flags.writeable))

    def upload(self) -> None:
        """A mirror may move while later arrays go up, so no address is taken before all are there."""
        touched = {id(array): array for array, _, is_touched, _ in self.expected if is_touched}
        for array in touched.values() if len(touched) > 1 else ():
            self.mirrors.upload(array)
        for array, word, _, is_written in self.expected:
            mirror = self.mirrors.upload(array, is_written) if id(array) in touched else None
            self.shifts[id(array)] = -mirror.shift if mirror else 0
            words_at(word, 1)[0] = array.ctypes.data - self.shifts[id(array)]

    def __call__(self, request: int, buffer: int, count: int) -> Any:
        if request > FIRST_REQUEST:
            return super().__call__(request, buffer, count)
        asked = self.requests[FIRST_REQUEST - request]
        match asked.node.kind:
            case "prim::FusionGroup":
                self.launch(asked)
            case "array::matmul":
                self.multiply(asked)
            case "device::fetch":
                element = self.fetch(self.frame[asked.word], dtype := dtype_of(asked.node.output))
                super().write(ctypes.addressof(self.frame) // 8 + asked.word, Scalar(dtype.type), element)
            case _:
                made: Any = super().__call__(asked.word, buffer, count)
                self.frame[buffer] = made.memory.ptr
        return None

    def new_array(self, node: Node, count: int) -> Any:
        dtype = dtype_of(node.output)
        return _Buffer(self.device.allocate(max(count, 1) * dtype.itemsize), count, dtype)

    def launch(self, request: Request) -> None:
        (node, word, kernel), frame, device = request, self.frame, self.device
        assert kernel is not None
        blocks, lanes, *leading = geometry(kernel.sharing, frame[word], frame[word + 1], device.block_bits)
        if blocks:
            frame[word : word + len(LEADING)] = *leading, device.flags
            device.launch(self.sources[node], kernel.parameters, blocks, lanes, self.table + 8 * word)
        if node.outputs:  # it has checks, and nothing later may run unless they held
            frame[word] = self.fetch(flag := device.flags + 8 * FAILED, np.dtype(np.int64))
            if frame[word]:
                device.copy(flag, ctypes.addressof(zero := ctypes.c_int64(0)), ctypes.sizeof(zero))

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
        self.device.matmul(*layouts)

    def box(self, type_: Array, words: tuple[int, ...]) -> NDArray | None:
        """An array with no axes may be a scalar's cell, which Python is about to read, so it comes down at once."""
        _, owner, view = words[:3]
        table: dict[int, Any] = self.buffers if owner in self.buffers else self.kept
        if self.marked is None and isinstance(buffer := table.get(owner), _Buffer):
            table[owner] = host = np.empty(buffer.size if view else math.prod(words[3 : 3 + type_.rank]), buffer.dtype)
            mirror = self.mirrors.adopt(host, buffer.memory.ptr, buffer.memory)
            self.shifts[owner] = -mirror.shift
            if not type_.rank and not view:
                self.mirrors.download(mirror)
        return super().box(type_, words)
