"""Finding what a region can still reach in its heap. The work is done by machine code (`marking.py`)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.layouts import Layout
from nbcompiler.ir.types import MAPPINGS, TABLES
from nbcompiler.ops.values.typeof import fields_of
from nbcompiler.runtime.calling.descriptions import PLACES
from nbcompiler.runtime.calling.pages import NDArray, data_of
from nbcompiler.runtime.calling.plan import compiled

LEAST_ROOM = 1 << 8


class Collector:
    """For one call of a region."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.places: dict[Layout, int] = {}
        self.room = LEAST_ROOM

    def _place_of(self, layout: Layout) -> int:
        if layout not in self.places:
            self.places[layout] = place = len(self.words)
            count = -1 if not layout.is_container else at.USED if layout.cls in TABLES else at.LENGTH
            block = at.BLOCK if layout.cls is str else at.ENTRIES if layout.is_container else 0
            self.words += count, layout.width, block, at.TABLE if layout.cls in MAPPINGS else 0
            self.words += len(layout.pointers), len(layout.arrays)
            self.words += [word for offset, _ in layout.pointers for word in (offset, 0)]
            self.words += [offset for offset, _ in layout.arrays]
            for k, (_, inner) in enumerate(layout.pointers):
                self.words[place + PLACES + 2 * k + 1] = self._place_of(inner)
        return self.places[layout]

    def mark(self, roots: Iterable[tuple[Layout, Sequence[int]]]) -> tuple[NDArray, list[int]]:
        """The addresses of the blocks that are in use, and the owners of the arrays that those hold."""
        rows: list[Any] = [np.zeros((0, 2), np.int64)]
        for layout, addresses in roots:
            own = np.arange(*fields_of(addresses)) if isinstance(addresses, range) else np.array(addresses, np.int64)
            rows.append(np.stack([own := own[own > 0], np.full_like(own, self._place_of(layout))], 1))
        first, layouts = np.concatenate(rows), np.array([*self.words, 0], np.int64)
        self.room = max(self.room, 1 << (2 * len(first)).bit_length())
        while True:
            pending, found = np.empty(2 * self.room, np.int64), np.empty(4 * self.room, np.int64)
            pending[: first.size], seen = first.ravel(), np.zeros_like(pending)
            tables = map(data_of, (layouts, pending, seen, found))
            if (filled := compiled("marking.mark")(*tables, len(first), self.room)) >= 0:
                found = found[:filled]
                return found[found > 0], (-found[found < 0]).tolist()
            self.room *= 4
