"""The locks of the random streams that one call of a region may draw from.

NumPy locks a bit generator for each call. That would cost native code more than the draw, so a region holds its locks
throughout, and lets go of them for a moment whenever it polls for signals. The lock of a `random.Random` is the GIL.
"""

from __future__ import annotations

import time
from operator import methodcaller
from random import Random
from typing import Any

import numpy as np

from nbcompiler.abi.marshal import Marshal
from nbcompiler.ops.draws import STREAMS, bit_generator_of, bitgen_address
from nbcompiler.ops.values.typeof import GLOBAL_STATE
from nbcompiler.runtime.calling.heap import set_word_at

SECONDS_FOR_OTHERS = 1e-4
"""Python's locks are not fair. This is long enough for a thread that waits for one to wake up."""

_acquire, _release = methodcaller("acquire"), methodcaller("release")


class Streams:
    """Also tells native code where each stream's `bitgen_t` is.

    A generator has one word in the heap for that. `np.random`, if the region draws from it, has `global_word`.
    """

    def __init__(self, objects: Marshal, global_word: int | None) -> None:
        batches = (batch for batch in objects.loader.batches if batch.layout.cls in STREAMS)
        streams = {word: each for batch in batches for word, each in zip(batch.addresses, batch.originals)}
        self.twisters = {word: each for word, each in streams.items() if type(each) is Random}
        for word, twister in self.twisters.items():
            set_word_at(word, id(twister))
        self.words: dict[int, Any] = {word: each for word, each in streams.items() if word not in self.twisters}
        self.words |= {global_word: None} if global_word else {}
        self.bit_generators: dict[int, np.random.BitGenerator] = {}
        """Kept alive here, since another thread may replace that of `np.random`."""
        self.held: list[Any] = []

    def take(self) -> None:
        self.bit_generators = {word: bit_generator_of(generator) for word, generator in self.words.items()}
        for word, bit_generator in self.bit_generators.items():
            set_word_at(word, bitgen_address(bit_generator))
        # All regions lock in one order. No Python runs between a lock and its listing, so no interrupt can part them.
        self.held.extend(filter(_acquire, sorted({each.lock for each in self.bit_generators.values()}, key=id)))

    def give_back(self) -> None:
        releases, self.held = map(_release, self.held), []
        list(releases)

    def states(self) -> dict[Any, Any]:
        """Where each stream is now. `np.random` keeps a spare normal number outside its bit generator."""
        return {twister: twister.getstate() for twister in self.twisters.values()} | {
            (GLOBAL_STATE if generator is None else generator.bit_generator): (
                GLOBAL_STATE.get_state(legacy=False) if generator is None else generator.bit_generator.state
            )
            for generator in self.words.values()
        }

    def share(self) -> None:
        """Give other threads a chance to draw."""
        self.give_back()
        time.sleep(SECONDS_FOR_OTHERS)
        self.take()
