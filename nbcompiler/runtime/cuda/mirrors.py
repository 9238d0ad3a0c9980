"""Which stretches of the host's memory have a copy on the device, and which side is the newer.

A mirror is of memory and not of an array, so views and overlapping arguments need no care: each is at the same offset
in the mirror as on the host. An array that a kernel makes is given host memory too, which costs nothing until written.
"""

from __future__ import annotations

import bisect
import weakref
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from nbcompiler.runtime.cuda.device import Device, Layout
from nbcompiler.runtime.cuda.stopwatch import timed

NDArray = np.ndarray[Any, Any]

ALIGNMENT = 16


def layout_of(array: NDArray) -> Layout:
    return Layout(array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)


@dataclass(eq=False)
class Mirror:
    start: int
    stop: int
    shift: int
    """What turns an address on the host into that on the device."""
    memory: object
    is_lent: bool = False
    """Whether the memory is the caller's, so that it must not be dropped, and must get the host's changes."""
    is_stale: bool = False
    newer: dict[Layout, bool] = field(default_factory=dict)
    """The arrays that kernels have written, each with whether it has no gaps."""
    holders: list[object] = field(default_factory=list)


class Mirrors:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._sorted: list[Mirror] = []
        self._orphans: list[Mirror] = []
        """Those whose host memory has been freed. That may happen at any moment, so they are only noted then."""

    def all(self) -> list[Mirror]:
        while self._orphans:
            self._drop(self._orphans.pop())
        return self._sorted

    def _drop(self, mirror: Mirror) -> None:
        place = bisect.bisect_left(self._sorted, mirror.start, key=attrgetter("start"))
        if self._sorted[place : place + 1] == [mirror]:
            del self._sorted[place]
        mirror.holders = []

    def overlapping(self, start: int, stop: int) -> list[Mirror]:
        mirrors = self.all()
        first = bisect.bisect_right(mirrors, start, key=attrgetter("stop"))
        return mirrors[first : bisect.bisect_left(mirrors, stop, key=attrgetter("start"))] if start < stop else []

    def _add(self, mirror: Mirror, roots: list[NDArray]) -> Mirror:
        """A mirror lasts as long as the array that owns the host's memory. Any other owner is kept alive."""
        orphans = self._orphans
        for root in roots:
            mirror.holders.append(weakref.ref(root, lambda _: orphans.append(mirror)) if root.flags.owndata else root)
        bisect.insort(self.all(), mirror, key=attrgetter("start"))
        return mirror

    def adopt(self, host: NDArray, address: int, memory: object, is_lent: bool = False) -> Mirror:
        """Let new host memory stand for what is on the device."""
        whole = layout_of(host)
        mirror = Mirror(whole.address, whole.address + host.nbytes, address - whole.address, memory, is_lent)
        mirror.newer[whole] = True
        return self._add(mirror, [host]) if host.size else mirror

    def upload(self, array: NDArray, is_written: bool = False) -> Mirror | None:
        """The mirror that holds an array, up to date. An earlier mirror that it only overlaps is replaced."""
        layout = layout_of(array)
        start, stop = layout.bounds()
        if start == stop:
            return None
        found = self.overlapping(start, stop)
        is_held = len(found) == 1 and found[0].start <= start and stop <= found[0].stop
        mirror = found[0] if is_held else self._cover(array, start, stop, found)
        self.refresh(mirror)
        if is_written and not (mirror.is_lent and mirror.newer):
            whole = Layout(mirror.start, (mirror.stop - mirror.start,), (1,), np.dtype(np.uint8))
            mirror.newer[whole if mirror.is_lent else layout] = mirror.is_lent or array.flags.forc
        return mirror

    def _cover(self, array: NDArray, start: int, stop: int, parts: list[Mirror]) -> Mirror:
        while isinstance(array.base, np.ndarray):
            array = array.base
        held = (holder() if isinstance(holder, weakref.ref) else holder for part in parts for holder in part.holders)
        roots = {id(root): root for root in (array, *held)}
        for part in parts:
            start, stop = min(start, part.start), max(stop, part.stop)
            self.download(part)
        memory = self.device.allocate(stop - start + ALIGNMENT)
        mirror = Mirror(start, stop, memory.ptr + start % ALIGNMENT - start, memory, is_stale=True)
        return self._add(mirror, list(roots.values()))  # type: ignore[arg-type]

    def _copy(self, target: int, source: int, size: int) -> None:
        with timed(self.device, is_copy=True):
            self.device.copy(target, source, size)

    def refresh(self, mirror: Mirror) -> None:
        if mirror.is_stale:
            self._copy(mirror.start + mirror.shift, mirror.start, mirror.stop - mirror.start)
            mirror.is_stale = False

    def download(self, mirror: Mirror) -> None:
        """Make the host's side the newer. The gaps in a view are left alone: another thread may be using them."""
        for layout, is_dense in mirror.newer.items():
            start, stop = layout.bounds()
            if is_dense:
                self._copy(start, start + mirror.shift, stop - start)
            else:
                passing = np.empty(stop - start, np.uint8)
                self._copy(passing.ctypes.data, start + mirror.shift, stop - start)
                layout.on_host()[...] = layout._replace(address=passing.ctypes.data + layout.address - start).on_host()
        mirror.newer, mirror.is_stale = {}, True
        if not mirror.is_lent:
            self._drop(mirror)

    def clear(self) -> None:
        for mirror in list(self.all()):
            self._drop(mirror)
