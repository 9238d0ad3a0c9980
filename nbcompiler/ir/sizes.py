"""Symbolic sizes: polynomials such as `n - 2` and `n*m`, and their floored quotients, such as `(n + 1)//2`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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

    @property
    def symbols(self) -> list[str]:
        """Every mention of a symbol, also inside quotients."""
        factors = (factor for symbols, _ in self.terms for factor in symbols)
        inner = ([*f.top.symbols, *f.bottom.symbols] if isinstance(f, Quotient) else [f] for f in factors)
        return [symbol for symbols in inner for symbol in symbols]

    def substitute(self, sizes: Mapping[str, Size]) -> Size:
        total = Size.of(0)
        for symbols, factor in self.terms:
            term = Size.of(factor)
            for symbol in symbols:
                if isinstance(symbol, Quotient):
                    term *= symbol.top.substitute(sizes) // symbol.bottom.substitute(sizes)
                else:
                    term *= sizes.get(symbol, Size.of(symbol))
            total += term
        return total

    def evaluate(self, sizes: Mapping[str, int]) -> int:
        total = 0
        for symbols, term in self.terms:
            for symbol in symbols:
                term *= symbol.evaluate(sizes) if isinstance(symbol, Quotient) else sizes[symbol]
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

    def __floordiv__(self, other: Size) -> Size:
        """The terms that `other` divides are divided, and what is left becomes a `Quotient`."""
        whole: dict[Monomial, int] = {}
        rest = dict(self.terms)
        for common, divisor in other.terms if len(other.terms) == 1 else ():
            for symbols, factor in self.terms:
                if Counter(common) <= Counter(symbols) and (factor % divisor == 0 or not symbols):
                    left = tuple((Counter(symbols) - Counter(common)).elements())
                    whole[left], rest[symbols] = divmod(factor, divisor)
        top = _normal(rest)
        if not top.terms or (top.is_constant and other.is_constant and other.terms):
            return _normal(whole)
        (inner, *more), factor = top.terms[0] if top.terms[0][0] else (("",), 0)
        if isinstance(inner, Quotient) and not more and factor == 1 and other.is_constant:
            offset = top - Size.of(inner)
            if offset.is_constant:  # (n//2 + 1)//2 is (n + 2)//4
                return _normal(whole) + (inner.top + offset * inner.bottom) // (inner.bottom * other)
        return _normal(whole) + Size.of(Quotient(top, other))

    def __str__(self) -> str:
        text = ""
        for symbols, factor in self.terms:
            parts = symbols if abs(factor) == 1 and symbols else (str(abs(factor)), *symbols)
            if len(parts) > 1 or (factor < 0 and not text):
                parts = tuple(f"({part})" if isinstance(part, Quotient) else part for part in parts)
            text += (" - " if factor < 0 else " + ") + "*".join(parts)
        return ("-" + text[3:] if text.startswith(" - ") else text[3:]) or "0"


class Quotient(str):
    """A floored quotient that does not simplify. To a polynomial it is one more symbol, named by its text."""

    top: Size
    bottom: Size

    def __new__(cls, top: Size, bottom: Size) -> Quotient:
        texts = (text if text.isidentifier() or text.isdigit() else f"({text})" for text in map(str, (top, bottom)))
        self = super().__new__(cls, "//".join(texts))
        self.top, self.bottom = top, bottom
        return self

    def __reduce__(self) -> tuple[type, tuple[Size, Size]]:
        return Quotient, (self.top, self.bottom)

    def evaluate(self, sizes: Mapping[str, int]) -> int:
        return self.top.evaluate(sizes) // self.bottom.evaluate(sizes)


@dataclass(frozen=True)
class Equalities:
    """What is known of sizes at one point of a program: some symbols, each as a formula in the others."""

    solved: Mapping[str, Size] = field(default_factory=dict)

    def learn(self, first: Size, second: Size, oldest_first: Sequence[str]) -> Equalities:
        """Solve `first == second` for its youngest symbol that stands alone. If none does, nothing is learnt."""
        zero = (first - second).substitute(self.solved)
        for symbol in reversed(oldest_first):
            sign = dict(zero.terms).get((symbol,), 0)
            if abs(sign) == 1 and zero.symbols.count(symbol) == 1:
                solution = {symbol: Size.of(symbol) - zero * Size.of(sign)}
                return Equalities({name: size.substitute(solution) for name, size in self.solved.items()} | solution)
        return self

    def holds(self, first: Size | None, second: Size | None) -> bool:
        return bool(first and second and first.substitute(self.solved) == second.substitute(self.solved))

    def simplify(self, size: Size) -> Size:
        """Never a constant: code relies on the constants in types, and a name is only a prediction."""
        simpler = size.substitute(self.solved) if self.solved else size
        return size if simpler.is_constant else simpler


def _normal(terms: Mapping[Monomial, int]) -> Size:
    ordered = sorted(terms.items(), key=lambda term: (-len(term[0]), term[0]))
    return Size(tuple(term for term in ordered if term[1]))


Extent = int | Size | None
"""What is known of one axis: its length, a name for its length, or nothing."""
