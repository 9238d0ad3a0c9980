"""Stops entering a region whose calls have not paid for a while: its loops were short, or it was left too often.

Only a count can show that, so this is for regions that give the same bits as Python.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any
from weakref import WeakSet

LONGEST_PAUSE = 4096
FORGIVEN_AFTER = 12
"""After this many calls that paid, the next pause is a short one again."""

_paused: WeakSet[Pause] = WeakSet()
_latest_cell: list[str] = []


class Pause:
    calls: Iterator[bool] | None = None
    """Gives True for each call that is still to go to Python."""

    def begin(self, length: int) -> None:
        self.calls = repeat(True, length)
        _paused.add(self)

    def end(self) -> None:
        self.calls = self.calls and iter(())


class Backoff(Pause):
    """Pauses that grow for as long as the losses go on."""

    def __init__(self, on_first_pause: Callable[[], None]) -> None:
        self.on_first_pause, self.calls = on_first_pause, None
        self.length = self.last_loss = 0
        self.has_paused = False

    def note_loss(self, entries: int, least: int = 0) -> None:
        """A call did not pay. The region has now been entered this often. A great loss asks for a `least` pause."""
        is_again = self.last_loss and entries - self.last_loss < FORGIVEN_AFTER
        self.length, self.last_loss = min(2 * self.length + 1, LONGEST_PAUSE) if is_again else 0, entries
        self.length = max(self.length, least)
        self.begin(self.length)
        if self.length > FORGIVEN_AFTER and not self.has_paused:
            self.has_paused = True
            self.on_first_pause()


def end_pauses(cell: Any) -> None:
    """A new cell may well bring larger work. The same one again would only repeat its losses."""
    if _latest_cell != [cell.raw_cell]:
        _latest_cell[:] = [cell.raw_cell]
        for pause in list(_paused):
            pause.end()
