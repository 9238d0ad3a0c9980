"""The standard library's `random`. Each takes from the Mersenne Twister just the words that the real method takes."""

from __future__ import annotations

import math
from random import Random
from typing import Any

from nbcompiler.ir.types import Ref, Scalar, Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.ordering import place_after_equals
from nbcompiler.library.prelude.primitives import next_bits, next_float, usually
from nbcompiler.library.prelude.sequences import is_list, list_of

RATIO_OF_UNIFORMS = 4 * math.exp(-0.5) / math.sqrt(2.0)
LOG_OF_FOUR, SQUEEZE = math.log(4.0), 1.0 + math.log(4.5)
SMALL_SET = 21
"""`sample` keeps a set of what it has taken, unless a list of what is left would be smaller."""


def _are_integers(source: Type, *bounds: Type, **named: Type) -> bool:
    return all(bound == Scalar(int) for bound in (*bounds, *named.values()))


def _are_numbers(source: Type, *given: Type, **named: Type) -> bool:
    return all(isinstance(each, Scalar) for each in (*given, *named.values()))


def _is_population(source: Type, items: Type, k: Type = Scalar(int)) -> bool:  # noqa: B008
    return class_in(items) in (list, tuple, range, str) and k == Scalar(int)


def _is_weighted(source: Type, items: Type, weights: Type | None = None, *, k: Type = Scalar(int)) -> bool:  # noqa: B008
    has_weights = isinstance(weights, Ref) and weights.cls is list
    return _is_population(source, items, k) and (weights is None or has_weights)


@formula("random", on=Random)
def random(source: Random, /) -> float:
    return next_float(source)


@formula("getrandbits", on=Random, when=_are_integers)
def random_bits(source: Random, count: int, /) -> int:
    return next_bits(source, count)


@formula("uniform", on=Random)
def uniform(source: Random, a: Any, b: Any) -> Any:
    return a + (b - a) * next_float(source)


@formula("expovariate", on=Random)
def exponential(source: Random, lambd: Any) -> Any:
    return -math.log(1.0 - next_float(source)) / lambd


@formula("gauss", on=Random)
def box_muller(source: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    spare = source.gauss_next
    if spare is not None:
        source.gauss_next = None
        return mu + spare * sigma
    angle = next_float(source) * math.tau
    radius = math.sqrt(-2.0 * math.log(1.0 - next_float(source)))
    source.gauss_next = math.sin(angle) * radius
    return mu + math.cos(angle) * radius * sigma


@formula("normalvariate", on=Random)
def kinderman_monahan(source: Random, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    while True:
        across, height = next_float(source) - 0.5, 1.0 - next_float(source)
        ratio = RATIO_OF_UNIFORMS * across / height
        if ratio * ratio / 4.0 <= -math.log(height):
            return mu + ratio * sigma


@formula("lognormvariate", on=Random)
def log_normal(source: Random, mu: Any, sigma: Any) -> float:
    return math.exp(kinderman_monahan(source, mu, sigma))


@formula("triangular", on=Random, when=_are_numbers)
def triangular(source: Random, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    if not usually(high - low != 0):
        return source.triangular(low, high, mode)
    chance = next_float(source)
    peak = 0.5 if mode is None else (mode - low) / (high - low)
    if chance > peak:
        return high + (low - high) * math.sqrt((1.0 - chance) * (1.0 - peak))
    return low + (high - low) * math.sqrt(chance * peak)


@formula("paretovariate", on=Random)
def pareto(source: Random, alpha: Any) -> Any:
    return (1.0 - next_float(source)) ** (-1.0 / alpha)


@formula("weibullvariate", on=Random)
def weibull(source: Random, alpha: Any, beta: Any) -> Any:
    return alpha * (-math.log(1.0 - next_float(source))) ** (1.0 / beta)


@formula("gammavariate", on=Random)
def gamma(source: Random, alpha: Any, beta: Any) -> Any:
    if not usually(alpha > 0.0 and beta > 0.0):
        return source.gammavariate(alpha, beta)
    if alpha == 1.0:
        return -math.log(1.0 - next_float(source)) * beta
    return (_cheng(source, alpha) if alpha > 1.0 else _ahrens_dieter(source, alpha)) * beta


def _cheng(source: Random, shape: Any) -> Any:
    """Rejection from a log-logistic distribution."""
    sharpness = math.sqrt(2.0 * shape - 1.0)
    while True:
        if 1e-7 < (chance := next_float(source)) < 0.9999999:
            height = chance * chance * (1.0 - next_float(source))
            exponent = math.log(chance / (1.0 - chance)) / sharpness
            proposal = shape * math.exp(exponent)
            bound = shape - LOG_OF_FOUR + (shape + sharpness) * exponent - proposal
            if bound + SQUEEZE - 4.5 * height >= 0.0 or bound >= math.log(height):
                return proposal


def _ahrens_dieter(source: Random, shape: Any) -> Any:
    """Rejection from a power up to 1, and from an exponential tail beyond it."""
    area = (math.e + shape) / math.e
    while True:
        is_near = (part := area * next_float(source)) <= 1.0
        proposal = part ** (1.0 / shape) if is_near else -math.log((area - part) / shape)
        if next_float(source) <= (math.exp(-proposal) if is_near else proposal ** (shape - 1.0)):
            return proposal


@formula("betavariate", on=Random)
def ratio_of_gammas(source: Random, alpha: Any, beta: Any) -> Any:
    first = gamma(source, alpha, 1.0)
    return first / (first + gamma(source, beta, 1.0)) if first else 0.0


def _below(source: Random, limit: int) -> int:
    bits, drawn = limit.bit_length(), limit
    while drawn >= limit:
        drawn = next_bits(source, bits)
    return drawn


@formula("randrange", on=Random, when=_are_integers)
def from_range(source: Random, start: int, stop: int | None = None, /) -> int:
    low, high = (0, start) if stop is None else (start, stop)
    return low + _below(source, high - low) if usually(low < high) else source.randrange(start, stop)


@formula("randint", on=Random, when=_are_integers)
def between(source: Random, a: int, b: int) -> int:
    return a + _below(source, b - a + 1) if usually(a <= b) else source.randint(a, b)


@formula("choice", on=Random, when=lambda source, items: _is_population(source, items))
def choice(source: Random, items: Any, /) -> Any:
    return items[_below(source, len(items))] if usually(len(items) > 0) else source.choice(items)


@formula("shuffle", on=Random, when=lambda source, items: is_list(items))
def shuffle(source: Random, items: list[Any], /) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = _below(source, last + 1)
        items[last], items[other] = items[other], items[last]


@formula("choices", on=Random, when=_is_weighted)
def choices(source: Random, items: Any, /, weights: Any = None, *, k: int = 1) -> list[Any]:
    count = len(items)
    if weights is None:
        return [items[math.floor(next_float(source) * count)] for _ in range(k)]
    if not usually(0 < count == len(weights)):
        return source.choices(items, weights, k=k)
    sums = [weights[0]]
    for position in range(1, count):
        sums.append(sums[-1] + weights[position])
    total = sums.pop() + 0.0
    if not usually(0.0 < total < math.inf):
        return source.choices(items, weights, k=k)
    return [items[place_after_equals(sums, next_float(source) * total)] for _ in range(k)]


@formula("sample", on=Random, when=_is_population)
def sample(source: Random, items: Any, /, k: int) -> list[Any]:
    count, picked = len(items), []
    if not usually(0 <= k <= count):
        return source.sample(items, k)
    if count <= SMALL_SET + (4 ** math.ceil(math.log(k * 3, 4)) if k > 5 else 0):
        left = list_of(items)
        for _ in range(k):
            position = _below(source, len(left))
            picked.append(left[position])
            left[position] = left[-1]
            left.pop()
        return picked
    taken: set[int] = set()
    while len(picked) < k:
        if (position := _below(source, count)) not in taken:
            taken.add(position)
            picked.append(items[position])
    return picked
