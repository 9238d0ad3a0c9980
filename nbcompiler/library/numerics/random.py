"""`np.random` and `Generator`, on NumPy's own streams: native draws in loops, and otherwise typed library calls.

Their ops have unknown effects, so no pass merges, moves or drops one. The examples that give the types of library
calls are drawn from generators of our own, and leave the user's streams alone.
"""

from __future__ import annotations

from functools import partial, wraps

import numpy as np

from nbcompiler.ir.types import I64
from nbcompiler.library.declare import decomposition, library_call
from nbcompiler.library.numerics.draws import GeneratorDraws, GlobalDraws
from nbcompiler.library.tracing.tracer import Box, Traced, Tracer
from nbcompiler.ops.draws import GLOBAL_STREAM
from nbcompiler.ops.values.typeof import GENERATOR

_EXAMPLES = np.random.RandomState(0)

SHARED = [
    *("random", "uniform", "normal", "standard_normal", "lognormal", "multivariate_normal"),
    *("exponential", "standard_exponential", "gamma", "standard_gamma", "beta", "chisquare", "dirichlet"),
    *("laplace", "logistic", "gumbel", "rayleigh", "weibull", "pareto", "triangular", "standard_t", "standard_cauchy"),
    *("binomial", "poisson", "geometric", "multinomial", "choice", "permutation", "shuffle"),
]


def _register_method(name: str) -> None:
    if form := getattr(GeneratorDraws, name, None):

        @decomposition(name, on=np.random.Generator, needs_loop=True)
        @wraps(form)
        def draw(b: Tracer, generator: Box, /, *args: Traced, **kwargs: Traced) -> Traced:
            return form(GeneratorDraws(b, generator.address), *args, **kwargs)
    else:
        library_call(name, on=np.random.Generator)


def _register_function(name: str) -> None:
    function, example = getattr(np.random, name), getattr(_EXAMPLES, name)
    if form := getattr(GlobalDraws, name, None):

        @decomposition(function, example=example, needs_loop=True)
        @wraps(partial(form, None))
        def draw(b: Tracer, /, *args: Traced, **kwargs: Traced) -> Traced:
            return form(GlobalDraws(b, b.index(GLOBAL_STREAM)), *args, **kwargs)
    else:
        library_call(function, example=example)


@decomposition(np.random.default_rng, example=None)
def default_rng(b: Tracer, seed: Traced = None) -> Box:
    b.leave_to_library()
    return Box(b.uninitialized(I64), GENERATOR)


for _name in (*SHARED, "integers", "permuted"):
    _register_method(_name)
for _name in (*SHARED, "rand", "randn", "randint", "random_sample", "seed"):
    _register_function(_name)
