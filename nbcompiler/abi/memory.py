"""What marshalling needs of a heap, and the heap of the reference interpreter."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, Protocol

from nbcompiler.ir.literals import identity
from nbcompiler.ir.types import Scalar, Type
from nbcompiler.ops.pairs import as_complex, as_pairs

ALL_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(8)).cast("B")
ALL_WORDS = ALL_MEMORY.cast("q")
"""The process's memory from word 1 on, since no buffer may start at address 0."""


class Memory(Protocol):
    """Numbers come and go as Python's own. A column is one slot at each of many addresses."""

    @property
    def words(self) -> Sequence[int]:
        """Integers and references, from address 1 on."""

    def new(self, words: int) -> int: ...

    def write_column(self, addresses: Sequence[int], slot: Type, values: Sequence[Any]) -> None: ...

    def read_column(self, addresses: Sequence[int], slot: Type) -> list[Any]: ...

    def snapshot(self, address: int, words: int) -> Any:
        """A sequence with an item for each word, which differs if the word does."""

    def to_slot(self, array: Any) -> Any:
        """A complex array as this memory holds it."""

    def from_slot(self, slot: Any) -> Any: ...


class ListMemory:
    def __init__(self) -> None:
        self.words: list[Any] = []
        self.other_forms: dict[int, Any] = {}
        """A complex array by the id of its pairs of floats, and the reverse, so that each keeps its identity."""

    def __getitem__(self, address: int) -> Any:
        return self.words[address - 1]

    def __setitem__(self, address: int, word: Any) -> None:
        self.words[address - 1] = word

    def new(self, words: int) -> int:
        self.words += [0] * (words + 1)
        return len(self.words) - words

    def write_column(self, addresses: Sequence[int], slot: Type, values: Sequence[Any]) -> None:
        for address, value in zip(addresses, values):
            self.words[address - 1] = slot.dtype.type(value).item() if isinstance(slot, Scalar) else value

    def read_column(self, addresses: Sequence[int], slot: Type) -> list[Any]:
        return [self.words[address - 1] for address in addresses]

    def snapshot(self, address: int, words: int) -> Any:
        return list(map(identity, self.words[address - 1 : address - 1 + words]))

    def to_slot(self, array: Any) -> Any:
        return self._other_form(array, as_pairs)

    def from_slot(self, slot: Any) -> Any:
        return self._other_form(slot, as_complex)

    def _other_form(self, array: Any, convert: Any) -> Any:
        if id(array) not in self.other_forms:
            other = self.other_forms[id(array)] = convert(array)
            self.other_forms[id(other)] = array
        return self.other_forms[id(array)]
