"""Draws from a `Generator` or from `np.random`. The methods have NumPy's signatures.

A draw is a visible write, so all of a call's guards come before its first. They leave to NumPy whatever it may refuse.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64, Scalar
from nbcompiler.library.numpy.arguments import DType, rank, sizes_of
from nbcompiler.library.numpy.broadcast import (
    broadcast_shape,
    converted,
    element,
    holds_everywhere,
    pointwise,
    stretched,
)
from nbcompiler.library.numpy.creation import as_array, copied
from nbcompiler.library.numpy.element_math import is_finite
from nbcompiler.library.python.iteration import items_of
from nbcompiler.library.python.lists import entry_at
from nbcompiler.library.python.objects import write_field
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.queries import class_of, constant, is_array
from nbcompiler.library.tracing.tracer import Box, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, is_small
from nbcompiler.ops.draws import EXPONENTIAL, GAUSS, address_for

LARGEST_RATE = {4: 2e9, 8: 1e18}
"""By the bytes in a result. NumPy refuses a Poisson rate a little short of the largest integer."""
SUM_TOLERANCE = 1e-9, 1e-5
"""For probabilities in general and in float32. NumPy allows more."""
LARGEST_PERMUTATION = 2**31


class Draws:
    """What both kinds of stream do alike."""

    integer: DType = I64.dtype
    """The dtype of an array of whole numbers."""

    def __init__(self, b: Tracer, stream: Value) -> None:
        if not b.node.kind.startswith(("py::method", "np::random")):
            raise Unsupported("a guard later in a composite op would make Python draw again")
        self.b, self.stream = b, stream

    def real(self, x: Traced) -> Value:
        if is_array(x) and (not rank(x) or dtype_of(x).kind not in "fiu"):
            raise Unsupported("such an array of parameters is left to NumPy")
        return converted(self.b, x, F64.dtype)

    def checked(self, x: Traced, test: Callable[[Value], Value]) -> Value:
        self.b.guard(holds_everywhere(self.b, test, value := self.real(x)))
        return value

    def positive(self, x: Traced) -> Value:
        return self.checked(x, partial(self.b.op, "lt", 0.0))

    def unsigned(self, x: Traced) -> Value:
        """NumPy goes by the sign bit, and so refuses -0.0."""
        return self.checked(x, lambda value: self.b.op("lt", 0.0, self.b.op("copysign", 1.0, value)))

    def width(self, difference: Value) -> Value:
        return difference

    def up_to(self, most: Value) -> Value:
        """Draw an integer from 0 to `most`, which is taken as unsigned."""
        raise NotImplementedError

    def draw(self, routine: str, *parameters: Value, type_: Scalar = F64) -> Value:
        if address_for(routine) is None:
            raise Unsupported(f"this NumPy does not offer {routine}")
        self.b.did_write()
        return self.b.value("random::draw", [self.stream, *parameters], type_, routine=routine)

    def repeat(
        self,
        size: Traced,
        one: Callable[..., Value],
        *parameters: Value,
        dtype: DType = F64.dtype,
        is_python: bool = True,
    ) -> Traced:
        """One number, or an array of them in C order. `one` takes an element of each parameter."""
        b, has_arrays = self.b, any(map(is_array, parameters))
        if size is None and not has_arrays:
            return Number(one(*parameters)) if is_python else one(*parameters)
        sizes = broadcast_shape(b, parameters) if size is None else sizes_of(b, size)
        if not sizes or any(rank(x) > len(sizes) for x in parameters):
            raise Unsupported("NumPy decides what this size means")
        b.guard(*(b.op("le", 0, length) for length in sizes))
        spread = [stretched(b, x, sizes) if is_array(x) else x for x in parameters]

        def drawn(indices: Indices) -> Value:
            return b.cast(one(*(element(b, x, indices) for x in spread)), dtype)

        def listed(*indices: Value) -> Traced:
            rest = sizes[len(indices) :]
            return [listed(*indices, b.index(k)) for k in range(rest[0].constant)] if rest else drawn(indices)

        def fill(*indices: Value) -> list[Value]:
            if len(indices) < len(sizes):
                return b.fold_over(0, sizes[len(indices)], [], partial(fill, *indices))
            b.store(result, indices, drawn(indices))
            return []

        if is_small(sizes) and all(length.constant for length in sizes):  # its elements are best kept apart
            return as_array(b, listed())
        if dtype.kind != "f" and not has_arrays:
            raise Unsupported("NumPy is quicker at drawing many integers")
        result = b.empty(sizes, dtype)
        fill()
        return result

    def sample(self, size: Traced, name: str, *parameters: Value, type_: Scalar = F64) -> Traced:
        dtype = self.integer if type_ == I64 else type_.dtype
        return self.repeat(size, partial(self.draw, f"random_{name}", type_=type_), *parameters, dtype=dtype)

    def between(self, low: Traced, high: Traced, is_closed: bool = False) -> Callable[[], Value]:
        b = self.b
        least, limit = (as_index(b, x) for x in ((0, low) if high is None else (low, high)))
        b.guard(b.op("le" if is_closed else "lt", least, limit))
        if self.integer != I64.dtype:
            bounds = np.iinfo(self.integer.name)
            b.guard(b.op("le", bounds.min, least), b.op("le", limit, bounds.max))
        most = b.op("sub", b.op("sub", limit, least), int(not is_closed))
        return lambda: b.op("add", least, self.up_to(most))

    def choice(self, a: Traced, size: Traced = None, replace: Traced = True, p: Traced = None) -> Traced:
        is_count = issubclass(class_of(a), int | np.integer)
        if not is_count and rank(a := as_array(self.b, a)) != 1:
            raise Unsupported("only a vector is chosen from natively")
        count, is_distinct = a if is_count else self.b.shape(a)[0], constant(replace, "replace") is not True
        if is_distinct and replace is False and p is None and size is not None:
            return self.distinct(a, as_index(self.b, count), as_index(self.b, size))
        if is_distinct or (p is not None and size is not None and not is_small(sizes_of(self.b, size))):
            raise Unsupported("NumPy makes this kind of choice")
        position = self.between(count, None) if p is None else self.weighted(as_index(self.b, count), p)
        if is_count:
            return self.repeat(size, position, dtype=self.integer)
        return self.repeat(size, lambda: self.b.load(a, [position()]), dtype=dtype_of(a), is_python=False)

    def distinct(self, a: Traced, count: Value, size: Value) -> Value:
        """So many items of a vector or a range, with no replacement."""
        raise Unsupported("NumPy makes this kind of choice")

    def weighted(self, count: Value, p: Traced) -> Callable[[], Value]:
        """A position is the number of running totals that a uniform draw reaches."""
        b = self.b
        if rank(chances := as_array(b, p)) != 1:
            raise Unsupported("the probabilities are no vector")
        b.guard(b.op("eq", b.shape(self.checked(chances, partial(b.op, "le", 0.0)))[0], count))

        def plus_chance(position: Value, so_far: Value) -> Value:
            return b.op("add", so_far, b.cast(b.load(chances, [position]), F64.dtype))

        (total,) = b.fold_over(0, count, [zero := b.constant(0, F64.dtype)], lambda *state: [plus_chance(*state)])
        b.guard(b.op("lt", b.op("abs", b.op("sub", total, 1.0)), SUM_TOLERANCE[dtype_of(chances) == np.float32]))

        def draw() -> Value:
            def step(position: Value, so_far: Value, passed: Value) -> list[Value]:
                is_reached = b.op("le", b.op("div", running := plus_chance(position, so_far), total), uniform)
                return [running, b.add(passed, b.cast(is_reached, I64.dtype))]

            uniform = self.draw("random_standard_uniform")
            return b.fold_over(0, count, [zero, b.index(0)], step)[1]

        return draw

    def shuffle(self, x: Traced) -> None:
        b = self.b
        is_vector = rank(x) == 1 and array_type(x).writable and not array_type(x).overlaps
        if not is_vector and not (isinstance(x, Box) and x.type.cls is list):
            raise Unsupported("only a vector or a list is shuffled natively")
        items = items_of(b, x)

        def put(position: Value, item: Traced) -> None:
            b.store(x, [position], item) if is_vector else write_field(
                b, x.type, entry_at(b, x, position), "item", item
            )

        def swap(done: Value) -> list[Value]:
            other = self.draw("random_interval", last := b.sub(items.length, done), type_=I64)
            for position, item in [(last, items.at(other)), (other, items.at(last))]:
                put(position, item)
            return []

        b.fold_over(1, items.length, [], swap)

    def permutation(self, x: Traced) -> Value:
        if issubclass(class_of(x), int | np.integer):
            self.b.guard(self.b.op("index::within", count := as_index(self.b, x), LARGEST_PERMUTATION))
            dtype = np.result_type(self.integer, 0 if issubclass(class_of(x), int) else class_of(x))
            if dtype.kind != "i":
                raise Unsupported("NumPy makes floats of such a count")
            x = self.b.map([count], lambda indices: self.b.cast(indices[0], dtype))
        source = as_array(self.b, x)
        self.shuffle(result := copied(self.b, source, dtype_of(source), "C"))
        return result

    def random(self, size: Traced = None) -> Traced:
        return self.sample(size, "standard_uniform")

    def uniform(self, low: Traced = 0.0, high: Traced = 1.0, size: Traced = None) -> Traced:
        width = pointwise(self.b, partial(self.b.op, "sub"), self.real(high), least := self.real(low))
        return self.sample(size, "uniform", least, self.checked(self.width(width), partial(is_finite, self.b)))

    def laplace(self, loc: Traced = 0.0, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "laplace", self.real(loc), self.unsigned(scale))

    def logistic(self, loc: Traced = 0.0, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "logistic", self.real(loc), self.unsigned(scale))

    def gumbel(self, loc: Traced = 0.0, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "gumbel", self.real(loc), self.unsigned(scale))

    def poisson(self, lam: Traced = 1.0, size: Traced = None) -> Traced:
        largest = LARGEST_RATE[self.integer.itemsize]
        rate = self.checked(self.unsigned(lam), lambda value: self.b.op("lt", value, largest))
        return self.sample(size, "poisson", rate, type_=I64)


class GeneratorDraws(Draws):
    def width(self, difference: Value) -> Value:
        return self.unsigned(difference)

    def up_to(self, most: Value) -> Value:
        offset = mask = is_masked = self.b.index(0)
        return self.draw("random_bounded_uint64", offset, most, mask, is_masked, type_=I64)

    def integers(self, low: Traced, high: Traced = None, size: Traced = None, *, endpoint: Traced = False) -> Traced:
        if type(is_closed := constant(endpoint, "endpoint")) is not bool:
            raise Unsupported("endpoint is not a bool")
        return self.repeat(size, self.between(low, high, is_closed), dtype=I64.dtype, is_python=False)

    def standard_normal(self, size: Traced = None) -> Traced:
        return self.sample(size, "standard_normal")

    def normal(self, loc: Traced = 0.0, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "normal", self.real(loc), self.unsigned(scale))

    def lognormal(self, mean: Traced = 0.0, sigma: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "lognormal", self.real(mean), self.unsigned(sigma))

    def standard_exponential(self, size: Traced = None) -> Traced:
        return self.sample(size, "standard_exponential")

    def exponential(self, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "exponential", self.unsigned(scale))

    def standard_gamma(self, shape: Traced, size: Traced = None) -> Traced:
        return self.sample(size, "standard_gamma", self.unsigned(shape))

    def gamma(self, shape: Traced, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "gamma", self.unsigned(shape), self.unsigned(scale))

    def beta(self, a: Traced, b: Traced, size: Traced = None) -> Traced:
        return self.sample(size, "beta", self.positive(a), self.positive(b))

    def chisquare(self, df: Traced, size: Traced = None) -> Traced:
        return self.sample(size, "chisquare", self.positive(df))

    def standard_t(self, df: Traced, size: Traced = None) -> Traced:
        return self.sample(size, "standard_t", self.positive(df))

    def standard_cauchy(self, size: Traced = None) -> Traced:
        return self.sample(size, "standard_cauchy")

    def rayleigh(self, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.sample(size, "rayleigh", self.unsigned(scale))

    def weibull(self, a: Traced, size: Traced = None) -> Traced:
        return self.sample(size, "weibull", self.unsigned(a))

    def binomial(self, n: Traced, p: Traced, size: Traced = None) -> Traced:
        self.b.guard(self.b.op("le", 0, trials := as_index(self.b, n)))
        chance = self.checked(self.unsigned(p), lambda value: self.b.op("le", value, 1.0))
        return self.sample(size, "binomial", chance, trials, type_=I64)

    def pareto(self, a: Traced, size: Traced = None) -> Traced:
        return self.sample(size, "pareto", self.positive(a))

    def geometric(self, p: Traced, size: Traced = None) -> Traced:
        chance = self.checked(self.positive(p), lambda value: self.b.op("le", value, 1.0))
        return self.sample(size, "geometric", chance, type_=I64)


class GlobalDraws(Draws):
    """`np.random` keeps to the streams of NumPy 1.16, and so to its algorithms."""

    integer = np.dtype(np.long)  # 32 bits on Windows

    def up_to(self, most: Value) -> Value:
        return self.draw("random_interval", most, type_=I64)

    random_sample = Draws.random

    def rand(self, *sizes: Traced) -> Traced:
        return self.random(sizes or None)

    def randint(self, low: Traced, high: Traced = None, size: Traced = None) -> Traced:
        return self.repeat(size, self.between(low, high), dtype=self.integer)

    def distinct(self, a: Traced, count: Value, size: Value) -> Value:
        self.b.guard(self.b.op("le", 1, size), self.b.op("le", size, count))
        shuffled = self.permutation(a if is_array(a) else Number(count))
        return self.b.map([size], partial(self.b.load, shuffled))

    def standard_normal(self, size: Traced = None) -> Traced:
        return self.repeat(size, lambda: self.draw(GAUSS))

    def randn(self, *sizes: Traced) -> Traced:
        return self.standard_normal(sizes or None)

    def normal(self, loc: Traced = 0.0, scale: Traced = 1.0, size: Traced = None) -> Traced:
        def one(mean: Value, spread: Value) -> Value:
            return self.b.op("add", mean, self.b.op("mul", spread, self.draw(GAUSS)))

        return self.repeat(size, one, self.real(loc), self.unsigned(scale))

    def standard_exponential(self, size: Traced = None) -> Traced:
        return self.repeat(size, lambda: self.draw(EXPONENTIAL))

    def exponential(self, scale: Traced = 1.0, size: Traced = None) -> Traced:
        return self.repeat(size, lambda mean: self.b.op("mul", mean, self.draw(EXPONENTIAL)), self.unsigned(scale))
