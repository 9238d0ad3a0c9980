"""The functions of `math` that loop, and those of `cmath` and `statistics`."""

from __future__ import annotations

import cmath
import math
import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

from nbcompiler.ir.types import Array, Ref, Scalar, Type, alternatives, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import usually
from nbcompiler.library.prelude.sequences import is_list, list_of

SAFE_TO_ADD = 1e290
TINY, HUGE = 1e-100, 1e100
"""Between these, `cmath` needs no scaling, and meets no underflow."""


def _are_ints(*types: Type) -> bool:
    return all(type_ in (Scalar(int), Scalar(bool), Scalar(np.int64)) for type_ in types)


@formula(math.gcd, on=object, when=_are_ints)
def gcd(first: int, second: int, /) -> int:
    larger, smaller = abs(int(first)), abs(int(second))
    while smaller:
        larger, smaller = smaller, larger % smaller
    return larger


@formula(math.lcm, on=object, when=_are_ints)
def lcm(first: int, second: int, /) -> int:
    return abs(int(first) // gcd(first, second) * int(second)) if first else 0


@formula(math.isqrt, on=object, when=_are_ints)
def whole_root(number: int, /) -> int:
    if not usually(number >= 0):
        return math.isqrt(number)
    root = int(math.sqrt(number))
    return root - 1 if root * root > number else root


@formula(math.comb, on=object, when=_are_ints)
def binomial(n: int, k: int, /) -> int:
    if not usually(n >= 0 and k >= 0):
        return math.comb(n, k)
    ways = int(k <= n)
    for taken in range(min(int(k), int(n) - int(k))):
        ways = ways * (int(n) - taken) // (taken + 1)
    return ways


@formula(
    math.isclose, on=object, when=lambda *given, **named: all(isinstance(t, Scalar) for t in (*given, *named.values()))
)
def is_close(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if not usually(rel_tol >= 0 and abs_tol >= 0 and math.isfinite(a) and math.isfinite(b)):
        return math.isclose(a, b, rel_tol=rel_tol, abs_tol=abs_tol)
    gap = abs(float(a) - float(b))
    return gap <= float(rel_tol) * max(abs(float(a)), abs(float(b))) or gap <= float(abs_tol)


@formula(math.prod, on=Iterable)
def product_of(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@formula(math.fsum, on=Iterable)
def exact_sum(items: Any, /) -> float:
    """Shewchuk's method: the sum so far is kept exactly, as floats that do not overlap, from the smallest up."""
    terms, parts = list_of(items), [0.0]
    if not usually(all(math.fabs(term) < SAFE_TO_ADD for term in terms)):
        return math.fsum(terms)
    count = 0
    for term in terms:
        carried, kept = float(term), 0
        for k in range(count):
            total = carried + parts[k]
            lost = _rounding_error(carried, parts[k], total)
            parts[kept], kept, carried = lost, kept + (lost != 0.0), total
        parts[kept], count = carried, kept + (carried != 0.0)
        if count == len(parts):
            parts.append(0.0)
    total = lost = 0.0
    while count and lost == 0.0:
        count -= 1
        total, lost = total + parts[count], _rounding_error(total, parts[count], total + parts[count])
    is_past_half = count > 0 and (lost < 0.0) == (parts[count - 1] < 0.0)
    return total + 2.0 * lost if is_past_half and total + 2.0 * lost - total == 2.0 * lost else total


def _rounding_error(first: float, second: float, total: float) -> float:
    return second - (total - first) if abs(first) >= abs(second) else first - (total - second)


@formula(math.dist, on=object, when=lambda p, q: isinstance(p, Ref | Array) or isinstance(q, Ref | Array))
def distance(p: Any, q: Any, /) -> float:
    if not usually(2 <= len(p) == len(q) <= 3):
        return math.dist(p, q)
    return math.dist((p[0], p[1], p[2] if len(p) == 3 else 0.0), (q[0], q[1], q[2] if len(p) == 3 else 0.0))


def _are_numbers(*types: Type) -> bool:
    members = (member for type_ in types for member in alternatives(type_))
    return all(class_in(member) in (int, float, complex, np.float64, np.complex128) for member in members)


def _is_moderate(x: float) -> bool:
    return x == 0.0 or TINY < abs(x) < HUGE


@formula(cmath.exp, on=object, when=_are_numbers)
def complex_exponential(z: Any, /) -> complex:
    if not usually(z.real < 700 and math.isfinite(z.real) and math.isfinite(z.imag)):
        return cmath.exp(z)
    size = math.exp(z.real)
    return complex(size * math.cos(z.imag), size * math.sin(z.imag))


@formula(cmath.rect, on=object, when=lambda *given: all(isinstance(each, Scalar) for each in given))
def from_polar(size: Any, angle: Any, /) -> complex:
    if not usually(math.isfinite(size) and math.isfinite(angle)):
        return cmath.rect(size, angle)
    return complex(float(size) * math.cos(angle), float(size) * math.sin(angle))


@formula(cmath.phase, on=object, when=_are_numbers)
def phase(z: Any, /) -> float:
    return math.atan2(z.imag, z.real) if usually(_is_moderate(z.real) and _is_moderate(z.imag)) else cmath.phase(z)


@formula(cmath.polar, on=object, when=_are_numbers)
def as_polar(z: Any, /) -> tuple[float, float]:
    if not usually(_is_moderate(z.real) and _is_moderate(z.imag)):
        return cmath.polar(z)
    return abs(complex(z.real, z.imag)), math.atan2(z.imag, z.real)


@formula(cmath.sqrt, on=object, when=_are_numbers)
def complex_root(z: Any, /) -> complex:
    x, y = float(z.real), float(z.imag)
    if not usually(_is_moderate(x) and _is_moderate(y)):
        return cmath.sqrt(z)
    larger = 2.0 * math.sqrt(abs(x) / 8.0 + abs(complex(x / 8.0, y / 8.0)))
    smaller = abs(y) / (2.0 * larger) if larger else 0.0
    return complex(larger, math.copysign(smaller, y)) if x >= 0.0 else complex(smaller, math.copysign(larger, y))


@formula(statistics.fmean, on=Iterable, when=is_list)
def float_mean(items: list[Any], /) -> float:
    return exact_sum(items) / len(items) if usually(len(items) > 0) else statistics.fmean(items)


@formula(statistics.median, on=Iterable, when=is_list)
def median(items: list[Any], /) -> Any:
    if not usually(len(items) > 0):
        return statistics.median(items)
    in_order, middle = sorted(items), len(items) // 2
    return in_order[middle] if len(items) % 2 else (in_order[middle - 1] + in_order[middle]) / 2
