"""Single draws of `np.random` whose routines NumPy does not export.

NumPy has frozen these streams, so each formula takes the very numbers that NumPy takes, and rounds where it rounds.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nbcompiler.ir.types import F64, Array, Scalar, Type, alternatives
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import usually
from nbcompiler.ops.draws import GAUSS, address_for

LEAST, MOST = 1e-100, 1e100
"""Between these, a shape makes no step overflow, where Python would raise and C would not."""
MOST_TRIALS = 2**31 if np.iinfo(np.long).bits == 64 else 2**24
"""NumPy squares a distance from the mode in a C long, which on Windows overflows with more."""
LONGEST_SEARCH, NEAR_MODE = 30.0, 20


def _are_numbers(*given: Type, **named: Type) -> bool:
    """The normal numbers are on offer only where NumPy rounds after each step, as these formulas do."""
    members = [member for each in (*given, *named.values()) for member in alternatives(each)]
    return all(isinstance(member, Scalar) for member in members) and address_for(GAUSS) is not None


def _are_trials(n: Type, p: Type) -> bool:
    return _are_numbers(n, p) and all(member in (Scalar(int), Scalar(np.int64)) for member in alternatives(n))


def _are_trials_and_chances(n: Type, pvals: Type) -> bool:
    is_vector = isinstance(pvals, Array) and pvals.rank == 1 and pvals.dtype == F64.dtype
    return is_vector and _are_trials(n, F64)


def _log(x: float) -> float:
    return math.log(x) if x > 0.0 else -math.inf


def _gamma(shape: float) -> float:
    if shape == 1.0:
        return np.random.standard_exponential()
    return _marsaglia_tsang(shape) if shape > 1.0 else _from_powers(shape)


def _from_powers(shape: float) -> float:
    """Rejection from a power near 0, and from a Weibull tail beyond that."""
    while True:
        chance, allowance = np.random.random(), np.random.standard_exponential()
        base = chance
        if chance > 1.0 - shape:
            excess = -math.log((1.0 - chance) / shape)
            base, allowance = 1.0 - shape + shape * excess, allowance + excess
        if (proposal := math.pow(base, 1.0 / shape)) <= allowance:
            return proposal


def _marsaglia_tsang(shape: float) -> float:
    """Rejection from the cube of a normal number."""
    centre = shape - 1.0 / 3.0
    spread = 1.0 / math.sqrt(9.0 * centre)
    while True:
        normal = np.random.standard_normal()
        if (root := 1.0 + spread * normal) > 0.0:
            cube, square, height = root * root * root, normal * normal, np.random.random()
            is_squeezed = height < 1.0 - 0.0331 * square * square
            if is_squeezed or _log(height) < 0.5 * normal * normal + centre * (1.0 - cube + math.log(cube)):
                return centre * cube


@formula(np.random.standard_gamma, on=object, when=_are_numbers, needs_loop=True)
def standard_gamma(shape: Any) -> Any:
    return _gamma(float(shape)) if usually(LEAST < float(shape) < MOST) else np.random.standard_gamma(shape)


@formula(np.random.gamma, on=object, when=_are_numbers, needs_loop=True)
def gamma(shape: Any, scale: Any = 1.0) -> Any:
    if not usually(LEAST < float(shape) < MOST and scale > 0):
        return np.random.gamma(shape, scale)
    return float(scale) * _gamma(float(shape))


@formula(np.random.chisquare, on=object, when=_are_numbers, needs_loop=True)
def chi_square(df: Any) -> Any:
    return 2.0 * _gamma(float(df) / 2.0) if usually(LEAST < float(df) < MOST) else np.random.chisquare(df)


@formula(np.random.standard_t, on=object, when=_are_numbers, needs_loop=True)
def student(df: Any) -> Any:
    """With fewer degrees of freedom, the divisor may well underflow."""
    if not usually(1.0 <= (half := float(df) / 2.0) < MOST):
        return np.random.standard_t(df)
    top = math.sqrt(half) * np.random.standard_normal()
    return top / bottom if (bottom := math.sqrt(_gamma(half))) else top * math.inf


@formula(np.random.lognormal, on=object, when=_are_numbers, needs_loop=True)
def log_normal(mean: Any = 0.0, sigma: Any = 1.0) -> Any:
    """No normal number that the stream can give is beyond 13."""
    if not usually(sigma > 0 and float(mean) + 13.0 * float(sigma) < 700.0):
        return np.random.lognormal(mean, sigma)
    return math.exp(np.random.normal(mean, sigma))


@formula(np.random.beta, on=object, when=_are_numbers, needs_loop=True)
def beta(a: Any, b: Any) -> Any:
    if not usually(LEAST < float(a) < MOST and LEAST < float(b) < MOST):
        return np.random.beta(a, b)
    if a <= 1 and b <= 1:
        return _joehnk(float(a), float(b))
    first = _gamma(float(a))
    return first / (first + _gamma(float(b)))


def _joehnk(a: float, b: float) -> float:
    """Two powers, until their sum is at most 1. Logarithms take over if both underflow."""
    while True:
        first, second = np.random.random(), np.random.random()
        part = math.pow(first, 1.0 / a)
        if 0.0 < (whole := part + math.pow(second, 1.0 / b)) <= 1.0:
            return part / whole
        if whole == 0.0:
            own, other = _log(first) / a, _log(second) / b
            own, other = own - max(own, other), other - max(own, other)
            return math.exp(own - math.log(math.exp(own) + math.exp(other)))


@formula(np.random.binomial, on=object, when=_are_trials, needs_loop=True)
def binomial(n: Any, p: Any) -> Any:
    if not usually(0 <= n < MOST_TRIALS and 0 <= p <= 1):
        return np.random.binomial(n, p)
    return _successes(int(n), float(p))


@formula(np.random.multinomial, on=object, when=_are_trials_and_chances, needs_loop=True)
def multinomial(n: Any, pvals: Any) -> Any:
    """Versions of NumPy may differ in whether a chance of 0 takes a number, so that is left to it."""
    last, taken = len(pvals) - 1, 0.0
    for k in range(last):
        taken += pvals[k]
    if not usually(0 < n < MOST_TRIALS and last >= 0 and taken <= 1.0 + 1e-13 and all(0 < p <= 1 for p in pvals)):
        return np.random.multinomial(n, pvals)
    counts, trials, rest = np.zeros(last + 1, np.long), int(n), 1.0
    for k in range(last):
        if trials > 0:
            count = _successes(trials, min(float(pvals[k]) / rest, 1.0))
            counts[k], trials, rest = count, trials - count, rest - float(pvals[k])
    counts[last] = trials
    return counts


@formula(np.random.geometric, on=object, when=_are_numbers, needs_loop=True)
def geometric(p: Any) -> Any:
    if not usually(1e-7 < (chance := float(p)) <= 1.0):
        return np.random.geometric(p)
    if chance < 1.0 / 3.0:
        return math.ceil(math.log1p(-np.random.random()) / math.log(1.0 - chance))
    wanted, trials, mass, total = np.random.random(), 1, chance, chance
    while wanted > total:
        mass *= 1.0 - chance
        total, trials = total + mass, trials + 1
    return trials


def _successes(trials: int, p: float) -> int:
    chance = min(p, 1.0 - p)
    count = _by_search(trials, chance) if chance * trials <= LONGEST_SEARCH else _by_rejection(trials, chance)
    return count if p <= 0.5 else trials - count


def _by_search(trials: int, p: float) -> int:
    """Inversion from 0 up, which starts again ten deviations past the mean."""
    q, mean = 1.0 - p, trials * p
    of_none, most = math.exp(trials * math.log(q)), min(trials, int(mean + 10.0 * math.sqrt(mean * q + 1.0)))
    while True:
        left, mass = np.random.random(), of_none
        for count in range(most + 1):
            if left <= mass:
                return count
            left, mass = left - mass, (trials - count) * p * mass / ((count + 1) * q)


def _by_rejection(trials: int, p: float) -> int:
    """Kachitvichyanukul and Schmeiser's BTPE: from a triangle, parallelograms over it, and two exponential tails."""
    q, peak = 1.0 - p, trials * p + p
    mode, radius = int(peak), math.floor(2.195 * math.sqrt(trials * p * q) - 4.6 * q) + 0.5
    left, right, lift = mode + 0.5 - radius, mode + 0.5 + radius, 0.134 + 20.5 / (15.3 + mode)
    rise, fall = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    rise, fall = rise * (1.0 + rise / 2.0), fall * (1.0 + fall / 2.0)
    middle = radius * (1.0 + 2.0 * lift)
    with_left_tail = middle + lift / rise
    while True:
        area, height = np.random.random() * (with_left_tail + lift / fall), np.random.random()
        if area <= radius:
            return math.floor(mode + 0.5 - radius * height + area)
        if area <= middle:
            place = left + (area - radius) / lift
            height = height * lift + 1.0 - abs(mode - place + 0.5) / radius
        elif area <= with_left_tail:
            place, height = left + _log(height) / rise, height * (area - middle) * rise
        else:
            place, height = right - _log(height) / fall, height * (area - with_left_tail) * fall
        if 0.0 <= place < trials + 1 and height <= 1.0 and _is_under_mass(height, int(place), mode, trials, p):
            return int(place)


def _is_under_mass(height: float, count: int, mode: int, trials: int, p: float) -> bool:
    """The mass is relative to the mode's. Far from that, Stirling's formula gives its logarithm."""
    q, gap = 1.0 - p, abs(count - mode)
    variance = trials * p * q
    if not NEAR_MODE < gap < variance / 2.0 - 1.0:
        odds, mass = p / q, 1.0
        for k in range(min(count, mode) + 1, max(count, mode) + 1):
            ratio = odds * (trials + 1) / k - odds
            mass = mass * ratio if count > mode else mass / ratio
        return height <= mass
    level, normal = _log(height), -gap * gap / (2.0 * variance)
    slack = gap / variance * ((gap * (gap / 3.0 + 0.625) + 1.0 / 6.0) / variance + 0.5)
    if not normal - slack <= level <= normal + slack:
        return level < normal
    wins, losses, usual_wins, usual_losses = count + 1.0, trials - count + 1.0, mode + 1.0, trials - mode + 1.0
    bound = (mode + 0.5) * math.log(usual_wins / wins) + (trials - mode + 0.5) * math.log(usual_losses / losses)
    bound += (count - mode) * math.log(losses * p / (wins * q))
    return level <= bound + _remainder(usual_wins) + _remainder(usual_losses) + _remainder(wins) + _remainder(losses)


def _remainder(x: float) -> float:
    """Of Stirling's series. The frozen stream has 13,680 where the series has 13,860."""
    square = x * x
    return (13680.0 - (462.0 - (132.0 - (99.0 - 140.0 / square) / square) / square) / square) / x / 166320.0
