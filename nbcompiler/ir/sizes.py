"""Symbolic sizes: polynomials such as `n - 2` and `n*m`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

Monomial = tuple[str, ...]


@dataclass(frozen=True)
class Size:
    """A sum of products of symbols, in a normal form so that equal sizes compare equal."""

    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def of(size: Size | int | str) -> Size:
        if isinstance(size, Size):
            return size
        return _normal({(size,): 1} if isinstance(size, str) else {(): size})

    @property
    def is_constant(self) -> bool:
        return not any(symbols for symbols, _ in self.terms)

    def evaluate(self, sizes: Mapping[str, int]) -> int:
        total = 0
        for symbols, term in self.terms:
            for symbol in symbols:
                term *= sizes[symbol]
            total += term
        return total

    def __add__(self, other: Size) -> Size:
        total = Counter(dict(self.terms))
        total.update(dict(other.terms))
        return _normal(total)

    def __sub__(self, other: Size) -> Size:
        return self + other * Size.of(-1)

    def __mul__(self, other: Size) -> Size:
        product: Counter[Monomial] = Counter()
        for left, a in self.terms:
            for right, b in other.terms:
                product[tuple(sorted(left + right))] += a * b
        return _normal(product)

    def __str__(self) -> str:
        text = ""
        for symbols, factor in self.terms:
            parts = symbols if abs(factor) == 1 and symbols else (str(abs(factor)), *symbols)
            text += (" - " if factor < 0 else " + ") + "*".join(parts)
        return ("-" + text[3:] if text.startswith(" - ") else text[3:]) or "0"


def _normal(terms: Mapping[Monomial, int]) -> Size:
    ordered = sorted(terms.items(), key=lambda term: (-len(term[0]), term[0]))
    return Size(tuple(term for term in ordered if term[1]))


Extent = int | Size | None
"""What is known of one axis: its length, a name for its length, or nothing."""
