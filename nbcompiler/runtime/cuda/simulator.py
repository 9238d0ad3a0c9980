"""Numba's CUDA simulator as a device, for `NUMBA_ENABLE_CUDASIM=1`. It runs a kernel's source as Python threads.

It checks the logic of kernels, and says nothing of their speed. Its memory is the host's, but in blocks of its own, so
a missing transfer shows. It has no shuffles, so a warp is one thread, and blocks are small because threads are dear.
"""

from __future__ import annotations

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

from nbcompiler.backends.cuda.geometry import constants
from nbcompiler.ir.literals import DTYPES
from nbcompiler.ops.devices import ATOMIC
from nbcompiler.ops.scalars import SCALAR_OPS
from nbcompiler.runtime.cuda.device import KernelCode, Launch, Layout, Memory
from nbcompiler.runtime.cuda.ptx import numba_cuda

TYPES: dict[str, Any] = {"boolean" if dtype.kind == "b" else dtype.name: dtype.type for dtype in DTYPES.values()}
UNWRITTEN = 0xA5
"""New memory is full of this byte, so that nothing can count on zeros."""

_updating = threading.Lock()


class Pointer:
    def __init__(self, address: int, element: Any) -> None:
        self.address, self.dtype = int(address), np.dtype(element)

    def at(self, offset: int) -> int:
        return int(self.address + int(offset) * self.dtype.itemsize)

    def __getitem__(self, offset: int) -> Any:
        return np.frombuffer(ctypes.string_at(self.at(offset), self.dtype.itemsize), self.dtype)[0]

    def __setitem__(self, offset: int, value: Any) -> None:
        ctypes.memmove(self.at(offset), self.dtype.type(value).tobytes(), self.dtype.itemsize)


def _update(ufunc: np.ufunc) -> Callable[..., Any]:
    def update(data: Pointer, offset: int, value: Any) -> Any:
        with _updating:
            data[offset] = ufunc(old := data[offset], value)
        return old

    return update


def kernel_from(source: str, **device: Any) -> Callable[..., None]:
    """A kernel as a Python function. Each intrinsic is what the scalar table says that it means."""
    calls = {
        text.partition("(")[0]: op.evaluate for op in SCALAR_OPS.values() for text in op.cpu.values() if "(" in text
    }
    namespace: dict[str, Any] = {
        **calls,
        **TYPES,
        **{f"update_{name}": _update(ufunc) for name, ufunc in ATOMIC.items()},
        "select": lambda test, yes, no: np.asarray(yes if test else no)[()],
        "cast": lambda value, type_: np.asarray(value).astype(type_)[()],
        "round_to_half": lambda value: np.float32(np.float16(value)),
        "pack_half": lambda value: np.float16(value).view(np.uint16),
        "unpack_half": lambda bits: np.float32(bits.view(np.float16)),
        "quotient": np.floor_divide,
        "glance": lambda data: data[0],
        "start_of": lambda array: array,
        "advance": lambda data, count: type(data)(data.at(count), data.dtype),
        "on_stack": lambda element, count: np.zeros(count, element),
        "inf": math.inf,
        "nan": math.nan,
        "quietly": lambda: np.seterr(all="ignore"),
        **device,
    }
    header, _, body = source.partition("\n")
    exec(f"{header}\n    quietly()\n{body}", namespace)
    return namespace["kernel"]  # type: ignore[no-any-return]


def arguments_of(launch: Launch, pointer: type[Pointer] = Pointer) -> list[Any]:
    def argument(address: int, type_: str) -> Any:
        is_pointer = type_.endswith("*")
        value = Pointer(address, np.int64 if is_pointer else TYPES[type_])[0]
        return pointer(value, TYPES[type_[:-1]]) if is_pointer else value

    table, _alive = launch.table()
    return [argument(Pointer(table, np.int64)[k], type_) for k, type_ in enumerate(launch.code.parameters)]


class DeviceArray:
    """It has the two protocols by which CuPy's arrays are known, and can do nothing."""

    def __init__(self, layout: Layout, owner: object) -> None:
        self.layout, self.owner = layout, owner

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self.layout.on_host().__array_interface__

    def __array_function__(self, *call: object) -> Any:
        return NotImplemented


class Simulator:
    block_bits = 2

    def __init__(self) -> None:
        self._stopping = np.zeros(1, np.int64)
        self.stopping = self._stopping.ctypes.data
        self.graphs: dict[tuple[Launch, ...], Callable[[], None] | None] = {}

    def on_streams(self, streams: Sequence[int]) -> AbstractContextManager[object]:
        return nullcontext()

    def check_address(self, address: int) -> None:
        """There is only one simulator."""

    def halt(self) -> None:
        """A launch has ended by the time that it returns."""

    def allocate(self, size: int) -> Memory:
        block = np.full(size, UNWRITTEN, np.uint8)
        return SimpleNamespace(ptr=block.ctypes.data, block=block)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def load(self, code: KernelCode) -> None:
        """Kernels are not compiled."""

    def launch(self, launch: Launch) -> None:
        self.run(launch)

    def graph(self, launches: Sequence[Launch]) -> Callable[[], None]:
        def replay() -> None:
            for launch in launches:
                self.run(launch)

        return replay

    def run(self, launch: Launch) -> None:
        cuda = numba_cuda()
        kernel = kernel_from(launch.code.source, cuda=cuda, **constants(self.block_bits, warp=1))
        cuda.jit(kernel)[launch.blocks, 1 << self.block_bits](*arguments_of(launch))

    def matmul(self, out: Layout, left: Layout, right: Layout) -> None:
        np.matmul(left.on_host(), right.on_host(), out=out.on_host())

    def array(self, layout: Layout, owner: object) -> Any:
        return DeviceArray(layout, owner)

    @contextmanager
    def library(self) -> Iterator[Any]:
        with np.errstate(all="ignore"):
            yield np

    def view(self, layout: Layout, owner: object) -> Any:
        return layout.on_host()

    def keep(self, result: Any) -> Memory:
        ctypes.memmove((memory := self.allocate(result.nbytes)).ptr, result.tobytes(), result.nbytes)
        return memory

    def mark(self) -> float:
        return time.perf_counter()

    def seconds_between(self, start: float, stop: float) -> float:
        return stop - start
