"""The launches of one call of a region: replayed as graphs where they repeat, and with their checks read late.

A launch that has been made before, with the very same arguments, is held back until there is a batch. A batch that has
been seen before goes to the device as one CUDA graph. A graph is found by all the bits of all its launches, so it can
only do what they would have done.

A kernel whose check fails leaves its *ticket* in a word on the device, and every later kernel that sees one does
nothing. So the driver may run ahead: the device's memory stays as the failure left it, and the frame that was saved
with that ticket takes the driver back.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable
from typing import NamedTuple

from nbcompiler.runtime.cuda.device import Device, Launch

SHORTEST_GRAPH, BATCH, LONGEST_BATCH = 4, 64, 256
"""A batch of the usual length ends where it starts to repeat itself, so that the next one is the same."""
MOST_REMEMBERED, MOST_GRAPHS = 1024, 64
WORD = 8


class CheckFailed(Exception):
    """Ends the driver, which has run past a kernel that failed."""


class Saved(NamedTuple):
    """What Python needs in order to resume at a kernel's checkpoint."""

    status: int
    frame: bytes


class Launches:
    def __init__(self, device: Device, has_checks: bool, buffers: Callable[[], list[object]]) -> None:
        """`buffers` gives all the region's own. None may be added unless `settle` is called first."""
        self.device, self.buffers = device, buffers
        self.known: dict[Hashable, Launch] = {}
        self.batch: list[Launch] = []
        self.first: Launch | None = None
        self.unread: list[Saved] = []
        self.failure: Saved | None = None
        self.has_ended_driver = False
        self.in_use: list[object] = []
        """Memory must not return to the pool while a launch that is held back, or a saved frame, refers to it."""
        self._word = device.allocate(WORD) if has_checks else None
        self.failed = self._word.ptr if self._word else 0
        """The address of the word for a ticket."""
        if has_checks:
            device.clear(self.failed, WORD)

    def add(self, key: Hashable, prepare: Callable[[], Launch], saved: Saved | None) -> None:
        """Launches with equal keys must be equal. A launch that has checks comes with a frame."""
        launch, count = self.known.get(key), len(self.batch)
        if max(count, len(self.unread)) >= LONGEST_BATCH or (count >= BATCH and launch is self.first):
            self.settle()
        if is_new := launch is None:
            if len(self.known) >= MOST_REMEMBERED:
                self.known.clear()
            launch = self.known[key] = prepare()
        assert launch is not None
        if not launch.blocks:
            return
        if not self.batch:
            self.first = launch
        if not self.in_use and (saved or not is_new):
            self.in_use = self.buffers()
        if saved:
            self.unread.append(saved)
            launch = launch._replace(words=len(self.unread).to_bytes(WORD, "little") + launch.words[WORD:])
        if is_new:
            self.flush()
            self.device.launch(launch)
        else:
            self.batch.append(launch)

    def flush(self) -> None:
        """Give the device all that has been held back. After an interrupt, calling this again gives it the rest."""
        if len(self.batch) >= SHORTEST_GRAPH and (replay := self._graph(tuple(self.batch))):
            self.batch = []
            replay()
        while self.batch:
            self.device.launch(self.batch.pop(0))

    def _graph(self, batch: tuple[Launch, ...]) -> Callable[[], None] | None:
        """Making a graph costs more than its launches, so a batch gets one only when it comes a second time."""
        graphs = self.device.graphs
        graph = (graphs.pop(batch) or self.device.graph(batch)) if batch in graphs else None
        graphs[batch] = graph
        if len(graphs) > MOST_GRAPHS:
            del graphs[next(iter(graphs))]
        return graph

    def read_checks(self) -> None:
        self.flush()
        if self.unread:
            ticket = ctypes.c_int64()
            self.device.copy(ctypes.addressof(ticket), self.failed, WORD)
            self.failure, self.unread = self.unread[ticket.value - 1] if ticket.value else None, []
        if not self.failure:
            self.in_use = []

    def settle(self) -> None:
        """Call this before anything but a launch uses the device, or shows the frame to Python."""
        self.read_checks()
        if self.failure:
            self.has_ended_driver = True
            raise CheckFailed
