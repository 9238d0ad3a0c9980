"""`np.random` and `Generator`, on NumPy's own streams: native draws in loops, and otherwise typed library calls.

Their ops have unknown effects, so no pass merges, moves or drops one. The examples that give the types of library
calls are drawn from generators of our own, and leave the user's streams alone.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import I64
from nbcompiler.library.numerics.draws import Draws, GeneratorDraws, GlobalDraws
from nbcompiler.library.tracing.registry import implements, method, own_signature
from nbcompiler.library.tracing.routine_rules import TABLE, Entry, NativeOrLibrary, leave_to_library, library_rule
from nbcompiler.library.tracing.tracer import Box, Traced, Tracer, Unsupported, describe, type_of_traced
from nbcompiler.ops.draws import GLOBAL_STREAM
from nbcompiler.ops.typeof import GENERATOR

_EXAMPLES = {GeneratorDraws: np.random.default_rng(0), GlobalDraws: np.random.RandomState(0)}

SHARED = [
    *("random", "uniform", "normal", "standard_normal", "lognormal", "multivariate_normal"),
    *("exponential", "standard_exponential", "gamma", "standard_gamma", "beta", "chisquare", "dirichlet"),
    *("laplace", "logistic", "gumbel", "rayleigh", "weibull", "pareto", "triangular", "standard_t", "standard_cauchy"),
    *("binomial", "poisson", "geometric", "multinomial", "choice", "permutation", "shuffle"),
]


def _rule(draws: type[Draws], name: str, stream: Value) -> Callable[..., Traced]:
    example, form = getattr(_EXAMPLES[draws], name), getattr(draws, name, None)
    if form is None:
        return library_rule(example)
    return NativeOrLibrary(wraps(form)(lambda b, *args, **kwargs: form(draws(b, stream), *args, **kwargs)), example)


def _register_method(name: str) -> None:
    @method(name)
    def draw(b: Tracer, generator: Traced, /, *args: Traced, **kwargs: Traced) -> Traced:
        if type_of_traced(generator) != GENERATOR:
            raise Unsupported(f".{name} of {describe(generator)} has no native form")
        return _rule(GeneratorDraws, name, generator.address)(b, *args, **kwargs)

    form = getattr(GeneratorDraws, name, None)
    TABLE.append(Entry(f"Generator.{name}", form and inspect.signature(form), needs_loop=True))


def _register_function(name: str) -> None:
    @implements(function := getattr(np.random, name))
    def draw(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
        return _rule(GlobalDraws, name, b.index(GLOBAL_STREAM))(b, *args, **kwargs)

    form = getattr(GlobalDraws, name, None)
    TABLE.append(Entry(function, form and own_signature(form), needs_loop=True))


@implements(np.random.default_rng)
def default_rng(b: Tracer, seed: Traced = None) -> Box:
    leave_to_library(b)
    return Box(b.uninitialized(I64), GENERATOR)


TABLE.append(Entry(np.random.default_rng, None))
for _name in (*SHARED, "integers", "permuted"):
    _register_method(_name)
for _name in (*SHARED, "rand", "randn", "randint", "random_sample", "seed"):
    _register_function(_name)
