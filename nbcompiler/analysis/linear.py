"""Integers as linear forms, so that `(i + 1) - 1` is known to be `i`."""

from __future__ import annotations

from dataclasses import dataclass

from nbcompiler.ir.graph import Value

MOST_TERMS, DEEPEST = 8, 40


@dataclass(frozen=True)
class Linear:
    """A constant, plus multiples of values that are not linear in anything else. The youngest of them comes last."""

    constant: int
    terms: tuple[tuple[Value, int], ...] = ()

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.constant + other, self.terms)
        total = dict(self.terms)
        for atom, factor in other.terms:
            total[atom] = total.get(atom, 0) + factor
        terms = sorted((term for term in total.items() if term[1]), key=lambda term: term[0].id)
        return Linear(self.constant + other.constant, tuple(terms))

    def __mul__(self, scale: int) -> Linear:
        return Linear(self.constant * scale, tuple((atom, factor * scale) for atom, factor in self.terms if scale))

    def __sub__(self, other: Linear | int) -> Linear:
        return self + other * -1

    def factor_of(self, atom: Value) -> int:
        return dict(self.terms).get(atom, 0)

    def older_part(self) -> Linear:
        return Linear(self.constant, self.terms[:-1])


class Forms:
    """The linear form of each i64 value. Only `index::` ops count, since the others wrap."""

    def __init__(self) -> None:
        self._forms: dict[Value, Linear] = {}

    def __call__(self, value: Value, depth: int = 0) -> Linear:
        if value not in self._forms:
            form = self._expand(value, depth + 1) if depth < DEEPEST else None
            self._forms[value] = form if form and len(form.terms) <= MOST_TERMS else Linear(0, ((value, 1),))
        return self._forms[value]

    def _expand(self, value: Value, depth: int) -> Linear | None:
        if value.is_constant:
            return Linear(int(value.constant))
        if value.node.kind not in ("index::add", "index::sub", "index::mul"):
            return None
        left, right = (self(operand, depth) for operand in value.node.inputs)
        if value.node.kind != "index::mul":
            return left + right if value.node.kind == "index::add" else left - right
        if left.terms and right.terms:
            return None
        return left * right.constant if left.terms else right * left.constant
