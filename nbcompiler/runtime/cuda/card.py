"""A real GPU. CuPy gives pooled memory, streams and cuBLAS, and the driver's own calls launch the kernels."""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import cupy
import cupyx
from cuda.bindings import driver
from cuda.core import Program, ProgramOptions
from cupy.cuda import runtime

from nbcompiler.backends.cuda.geometry import BLOCK_BITS
from nbcompiler.runtime.cuda.device import KernelCode, Launch, Layout, Memory
from nbcompiler.runtime.cuda.ptx import ptx_of

LAUNCHES_AHEAD = 256
"""The CPU runs at most twice this far ahead. A launch into a full queue would block, and be deaf to interrupts."""
SPIN_SECONDS, NAP_SECONDS = 5e-3, 1e-4
THREADS = 1 << BLOCK_BITS
LEGACY_STREAM = 1
"""How `__cuda_array_interface__` spells the stream that CuPy calls 0."""


def number_in_use() -> int:
    return int(runtime.getDevice())


def _checked(status: Any, *results: Any) -> Any:
    if status:
        raise RuntimeError(f"CUDA failed with {status.name}")
    return results[0] if results else None


def _stream(handle: int) -> Any:
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


@lru_cache(maxsize=4096)
def _function(source: str, parameters: tuple[str, ...], number: int) -> Any:
    """The toolkit links the PTX, since the driver refuses any that is newer than itself."""
    capability = cupy.cuda.Device(number).compute_capability
    ptx = ptx_of(source, parameters, (int(capability[:-1]), int(capability[-1])))
    binary = Program(ptx, "ptx", ProgramOptions(arch=f"sm_{capability}")).compile("cubin").code
    module = _checked(*driver.cuModuleLoadData(binary))
    return _checked(*driver.cuModuleGetFunction(module, b"kernel"))


class Card:
    block_bits = BLOCK_BITS

    def __init__(self) -> None:
        self.number, self.launches, self.milestone = number_in_use(), 0, None
        self._stopping = cupy.zeros(1, cupy.int64)
        self.stopping: int = self._stopping.data.ptr
        self.graphs: dict[tuple[Launch, ...], Callable[[], None] | None] = {}
        self.stream = cupy.cuda.get_current_stream()
        self.stream.synchronize()

    @contextmanager
    def on_streams(self, streams: Sequence[int]) -> Iterator[None]:
        outer, current = self.stream, cupy.cuda.get_current_stream()
        first, *others = dict.fromkeys(0 if handle == LEGACY_STREAM else handle for handle in streams or [current.ptr])
        self.stream = current if first == current.ptr else _stream(first)
        for handle in others:
            self.stream.wait_event(_stream(handle).record())
        try:
            with nullcontext() if self.stream is current else self.stream:
                yield
        finally:
            for handle in others:
                _stream(handle).wait_event(self.stream.record())
            self.stream = outer

    def check_address(self, address: int) -> None:
        if (home := runtime.pointerGetAttributes(address).device) != self.number:
            advice = f"Call the function inside `with cupy.cuda.Device({home}):`."
            raise ValueError(f"an argument is on GPU {home}, but GPU {self.number} is in use. {advice}")

    def allocate(self, size: int) -> Memory:
        return cupy.cuda.alloc(size)  # type: ignore[no-any-return]

    def wait(self, work: Any) -> None:
        """For a stream or an event. Unlike `synchronize`, this lets Python see an interrupt."""
        patience = time.perf_counter() + SPIN_SECONDS
        try:
            while not work.done:
                if time.perf_counter() > patience:
                    time.sleep(NAP_SECONDS)
        except KeyboardInterrupt:
            self.halt()
            raise

    def halt(self) -> None:
        """By a copy, since a `memset` is a kernel, and would wait for room on a full GPU."""
        aside, one = cupy.cuda.Stream(non_blocking=True), ctypes.c_int64(1)
        runtime.memcpyAsync(self.stopping, ctypes.addressof(one), 8, runtime.memcpyDefault, aside.ptr)
        aside.synchronize()
        self.clear(self.stopping, 8)
        self.stream.synchronize()

    def copy(self, target: int, source: int, size: int) -> None:
        self.wait(self.stream)
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, self.stream.ptr)
        self.stream.synchronize()

    def clear(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0, size, self.stream.ptr)

    def load(self, code: KernelCode) -> Any:
        return _function(code.source, code.parameters, self.number)

    def launch(self, launch: Launch) -> None:
        function, (table, _alive) = self.load(launch.code), launch.table()
        _checked(*driver.cuLaunchKernel(function, launch.blocks, 1, 1, THREADS, 1, 1, 0, self.stream.ptr, table, 0))
        self.keep_pace(1)

    def graph(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """It is built node by node, since the default stream cannot be captured. A node copies its arguments."""
        graph, before = _checked(*driver.cuGraphCreate(0)), list[Any]()
        try:
            for launch in launches:
                node, (table, _alive) = driver.CUDA_KERNEL_NODE_PARAMS(), launch.table()
                node.func, node.kernelParams = self.load(launch.code), table
                node.gridDimX, node.gridDimY, node.gridDimZ = launch.blocks, 1, 1
                node.blockDimX, node.blockDimY, node.blockDimZ = THREADS, 1, 1
                before = [_checked(*driver.cuGraphAddKernelNode(graph, before, len(before), node))]
            executable = _checked(*driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)

        def replay() -> None:
            _checked(*driver.cuGraphLaunch(executable, self.stream.ptr))
            self.keep_pace(len(launches))

        weakref.finalize(replay, driver.cuGraphExecDestroy, executable).atexit = False  # one in flight runs to its end
        return replay

    def keep_pace(self, launches: int) -> None:
        self.launches += launches
        if self.launches >= LAUNCHES_AHEAD:
            earlier, self.milestone, self.launches = self.milestone, self.stream.record(), 0
            if earlier is not None:
                self.wait(earlier)

    def matmul(self, out: Layout, left: Layout, right: Layout) -> None:
        cupy.matmul(self.array(left, None), self.array(right, None), out=self.array(out, None))

    def array(self, layout: Layout, owner: object) -> Any:
        low, high = layout.bounds()
        if low == high:
            return cupy.empty(layout.shape, layout.dtype)
        memory = cupy.cuda.UnownedMemory(low, high - low, owner, self.number)
        return cupy.ndarray(
            layout.shape, layout.dtype, cupy.cuda.MemoryPointer(memory, layout.address - low), layout.strides
        )

    view = array

    @contextmanager
    def library(self) -> Iterator[Any]:
        with cupyx.errstate(linalg="raise"):
            yield cupy

    def keep(self, result: Any) -> Memory:
        return cupy.ascontiguousarray(result).data  # type: ignore[no-any-return]

    def mark(self) -> Any:
        return self.stream.record()

    def seconds_between(self, start: Any, stop: Any) -> float:
        self.wait(stop)
        return float(cupy.cuda.get_elapsed_time(start, stop)) / 1e3
