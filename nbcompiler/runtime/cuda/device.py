"""What the rest of the runtime needs of a GPU, and finding one."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np

from nbcompiler.ir.errors import CompileError

NO_DEVICE = 100
"""What the driver's `cuInit` gives when it finds no GPU."""
EXTRA = {"numba_cuda": "numba-cuda", "cupy": "CuPy"}
HOW_TO_INSTALL = "Run: pip install 'nbcompiler[cuda]'."


class Memory(Protocol):
    """A block of the device's memory, which goes back to the pool when nothing refers to it."""

    ptr: int


class Layout(NamedTuple):
    """An array at an address. Strides count bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    def bounds(self) -> tuple[int, int]:
        """From its lowest byte to past its highest."""
        if 0 in self.shape:
            return self.address, self.address
        low, high = self.address, self.address + self.dtype.itemsize
        for size, stride in zip(self.shape, self.strides):
            low, high = (low, high + (size - 1) * stride) if stride > 0 else (low + (size - 1) * stride, high)
        return low, high

    def on_host(self) -> np.ndarray[Any, Any]:
        """A window on the host's memory, which keeps nothing alive."""
        interface = {"data": (self.address, False), "shape": self.shape, "strides": self.strides, "version": 3}
        return np.asarray(type("Window", (), {"__array_interface__": {**interface, "typestr": self.dtype.str}})())


class Device(Protocol):
    """All that it is asked to do happens in order. Only `copy` and `wait` block."""

    block_bits: int
    flags: int
    """The address of two words of zeros."""

    def on_streams(self, streams: Sequence[int]) -> AbstractContextManager[object]:
        """Work on the first stream, after all that the others have been given."""

    def check_address(self, address: int) -> None: ...

    def allocate(self, size: int) -> Memory: ...

    def copy(self, target: int, source: int, size: int) -> None: ...

    def launch(self, source: str, parameters: tuple[str, ...], blocks: int, lanes: int, arguments: int) -> None:
        """`arguments` is the address of a table of the arguments' addresses."""

    def matmul(self, out: Layout, left: Layout, right: Layout) -> None: ...

    def halt(self) -> None:
        """End any long loop in the kernels that have been launched, and wait for them."""

    def array(self, layout: Layout, owner: object) -> Any:
        """An object with `__cuda_array_interface__` that keeps `owner` alive."""


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


@cache
def what_is_missing() -> str | None:
    """Why there is no GPU to run on, with the way to get one."""
    absent = [name for module, name in EXTRA.items() if not find_spec(module)]
    if is_simulated() and find_spec("numba_cuda"):
        return None
    problems = [f"{' and '.join(absent)} {'are' if absent[1:] else 'is'} not installed. {HOW_TO_INSTALL}"] * bool(
        absent
    )
    try:
        status = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0)
    except OSError:
        problems.append("NVIDIA's driver is not installed. Get version 580 or later, on a machine with an NVIDIA GPU.")
    else:
        if status == NO_DEVICE:
            problems.append("NVIDIA's driver finds no GPU. Check nvidia-smi, and CUDA_VISIBLE_DEVICES.")
        elif status:
            problems.append(
                f"NVIDIA's driver does not start (error {status}). Check nvidia-smi, or restart the kernel."
            )
    return " ".join(problems) or None


_own = threading.local()


def current_device() -> Device:
    """Each thread has its own, so that one's failed check or interrupt is not another's."""
    if missing := what_is_missing():
        advice = "To run on the CPU, leave out --device cuda. `explain` and `explore` need no GPU."
        raise CompileError(f"there is no GPU to run on: {missing}".rstrip("."), advice=advice)
    if is_simulated():
        from nbcompiler.runtime.cuda.simulator import Simulator

        kind, number = Simulator, 0
    else:
        from nbcompiler.runtime.cuda.card import Card, number_in_use

        kind, number = Card, number_in_use()  # type: ignore[assignment]
    devices: dict[int, Device] = vars(_own).setdefault("devices", {})
    if number not in devices:
        devices[number] = kind()
    return devices[number]
