"""What marshalling needs of a heap, and the heap of the reference interpreter."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.layouts import Field
from nbcompiler.ir.literals import identity
from nbcompiler.ir.types import Scalar, Type
from nbcompiler.ops.pairs import as_complex, as_pairs

ALL_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(8)).cast("B")
ALL_WORDS = ALL_MEMORY.cast("q")
"""The process's memory from word 1 on, since no buffer may start at address 0."""
CODES = "utf-32-le", "surrogatepass"
"""The encoding in which each character is its own number."""


class Memory(Protocol):
    """Numbers come and go as Python's own. A column is one slot at each of many addresses."""

    @property
    def words(self) -> Sequence[int]:
        """Integers and references, from address 1 on."""

    def new(self, words: int) -> int: ...

    def write_column(self, addresses: Sequence[int], slot: Type, values: Sequence[Any]) -> None: ...

    def read_column(self, addresses: Sequence[int], slot: Type) -> list[Any]: ...

    def pack(self, field: Field, rows: Any, values: list[Any], strings: dict[str, int]) -> bool:
        """Check and write a column of Python's values, if it has a quick way. Gives whether all are written."""

    def strings_at(self, references: Sequence[int]) -> list[str]: ...

    def snapshot(self, address: int, words: int) -> Any:
        """A sequence with an item for each word, which differs if the word does."""

    def to_slot(self, array: Any) -> Any:
        """A complex array as this memory holds it."""

    def from_slot(self, slot: Any) -> Any: ...


def strings_in(words: Sequence[int], references: Sequence[int]) -> list[str]:
    def long_string(header: int) -> str:
        first = words[header + at.CHARACTERS - 1] - 1
        codes = np.asarray(words[first : first + words[header + at.LENGTH - 1]]).astype(np.uint32)
        return codes.tobytes().decode(*CODES)

    return [at.unpacked(word) if word < 0 else long_string(word) for word in references]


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

    def pack(self, field: Field, rows: Any, values: list[Any], strings: dict[str, int]) -> bool:
        return False

    def strings_at(self, references: Sequence[int]) -> list[str]:
        return strings_in(self.words, references)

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
