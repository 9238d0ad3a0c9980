"""`np.random` and `Generator`: typed library calls, on NumPy's own stream.

Their ops have unknown effects, so no pass merges, moves or drops one. The examples that give their types are drawn from
generators of our own, and leave the user's streams alone.
"""

from __future__ import annotations

import numpy as np

from nbcompiler.library.calls import TABLE, Entry, library_rule
from nbcompiler.library.registry import implements, method
from nbcompiler.library.traced import Traced, Tracer, Unsupported, describe

EXAMPLE_GENERATOR = np.random.default_rng(0)
"""Stands for the receiver when a method of any `Generator` is traced."""
_EXAMPLE_STATE = np.random.RandomState(0)

SHARED = [
    *("random", "uniform", "normal", "standard_normal", "lognormal", "multivariate_normal"),
    *("exponential", "standard_exponential", "gamma", "standard_gamma", "beta", "chisquare", "dirichlet"),
    *("laplace", "logistic", "gumbel", "rayleigh", "weibull", "pareto", "triangular", "standard_t", "standard_cauchy"),
    *("binomial", "poisson", "geometric", "multinomial", "choice", "permutation", "shuffle"),
]


def _register_method(name: str) -> None:
    @method(name)
    def draw(b: Tracer, generator: Traced, /, *args: Traced, **kwargs: Traced) -> Traced:
        if type(generator) is not np.random.Generator:
            raise Unsupported(f".{name} of {describe(generator)} has no native form")
        return library_rule(getattr(EXAMPLE_GENERATOR, name))(b, *args, **kwargs)

    TABLE.append(Entry(f"Generator.{name}", None))


for _name in (*SHARED, "integers", "permuted"):
    _register_method(_name)
for _name in (*SHARED, "rand", "randn", "randint", "random_sample", "seed"):
    implements(_function := getattr(np.random, _name))(library_rule(getattr(_EXAMPLE_STATE, _name)))
    TABLE.append(Entry(_function, None))
