"""What the rest of the runtime needs of a GPU."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np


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

    def shifted(self, shift: int) -> Layout:
        return self._replace(address=self.address + shift)

    def on_host(self) -> np.ndarray[Any, Any]:
        """A window on the host's memory, which keeps nothing alive."""
        interface = {"data": (self.address, False), "shape": self.shape, "strides": self.strides, "version": 3}
        return np.asarray(type("Window", (), {"__array_interface__": {**interface, "typestr": self.dtype.str}})())


@dataclass(frozen=True, eq=False)
class KernelCode:
    source: str
    parameters: tuple[str, ...]


class Launch(NamedTuple):
    code: KernelCode
    blocks: int
    words: bytes
    """One for each parameter. A narrower value is in the first bytes of its word."""

    def table(self) -> tuple[int, object]:
        """The address of a table of the arguments' addresses, and what keeps that alive."""
        words = array("Q", self.words)
        start, count = words.buffer_info()
        table = array("Q", range(start, start + count * words.itemsize, words.itemsize))
        return table.buffer_info()[0], (words, table)


class Device(Protocol):
    """All that it is asked to do happens in order. A copy blocks until it is done."""

    block_bits: int
    stopping: int
    """The address of a word that is 0 unless kernels must stop."""
    graphs: dict[tuple[Launch, ...], Callable[[], None] | None]
    """The batches that it has been given lately, the latest last, with their graphs."""

    def on_streams(self, streams: Sequence[int]) -> AbstractContextManager[object]:
        """Work on the first stream, after all that the others have been given."""

    def check_address(self, address: int) -> None: ...

    def allocate(self, size: int) -> Memory: ...

    def copy(self, target: int, source: int, size: int) -> None: ...

    def clear(self, address: int, size: int) -> None: ...

    def load(self, code: KernelCode) -> object:
        """Compile a kernel now, if that has not been done. A launch does so too."""

    def launch(self, launch: Launch) -> None: ...

    def graph(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """What makes some launches, in order, each time that it is called."""

    def matmul(self, out: Layout, left: Layout, right: Layout) -> None: ...

    def halt(self) -> None:
        """End any long loop in the kernels that have been launched, and wait for them."""

    def array(self, layout: Layout, owner: object) -> Any:
        """An object with `__cuda_array_interface__` that keeps `owner` alive."""

    def library(self) -> AbstractContextManager[Any]:
        """A module like NumPy for its arrays, whose solvers raise `LinAlgError` when they fail."""

    def view(self, layout: Layout, owner: object) -> Any:
        """An array for that module."""

    def keep(self, result: Any) -> Memory:
        """Memory that holds one of that module's new arrays, in C order."""

    def mark(self) -> Any:
        """The moment at which it will have done all that it has been given so far."""

    def seconds_between(self, start: Any, stop: Any) -> float:
        """This waits for the second mark."""
