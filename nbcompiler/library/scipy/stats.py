"""The densities and distribution functions of `scipy.stats`, traced from SciPy's own source.

A method such as `norm.pdf` checks its arguments, and applies a private formula, `_pdf`, to those inside the support.
That formula is traced here. It is computed everywhere, on a harmless value outside the support, and then selected.
If it cannot be traced, as may happen in another version of SciPy, the method is a library call.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType
from typing import Any, cast

import numpy as np
from scipy import stats

from nbcompiler.ir.literals import UNBOUND, Labelled
from nbcompiler.library.declare import decomposition, library_call
from nbcompiler.library.formulas import require
from nbcompiler.library.numpy.arguments import rank
from nbcompiler.library.numpy.broadcast import element
from nbcompiler.library.numpy.creation import as_array, copied
from nbcompiler.library.scipy.special import own_loop
from nbcompiler.library.tracing.proxies import Recorder
from nbcompiler.library.tracing.queries import machine_value
from nbcompiler.library.tracing.rules import Rule
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of

CONTINUOUS = "beta cauchy chi2 expon gamma laplace logistic lognorm norm t uniform weibull_min"
DISCRETE = "bernoulli binom geom nbinom poisson"
DISTRIBUTIONS = {type(each): each for each in map(partial(getattr, stats), f"{CONTINUOUS} {DISCRETE}".split())}
FROZEN = tuple({type(stats.norm()), type(stats.poisson(1))})


def _apply_where(test: Any, arguments: Any, f: Any, *by_position: Any, **by_name: Any) -> Any:
    """Stands for `apply_where`, and for `_lazywhere` in older versions. The last argument is for elsewhere."""
    (other,), arguments = (*by_position, *by_name.values()), arguments if isinstance(arguments, tuple) else (arguments,)
    return np.where(test, f(*arguments), other(*arguments) if callable(other) else other)


def _is_whole(x: Any) -> Any:
    return x == np.floor(x)


class _SciPyRecorder(Recorder):
    """Follows calls into SciPy's own helpers, and takes its modules' numbers for constants."""

    def wrap(self, x: Traced) -> Any:
        return x if isinstance(x, _Distribution) else super().wrap(x)

    def admit(self, name: str, value: Any, is_fixed: bool = False) -> Any:
        if isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is not value:
            return partial(self.dispatch, Rule(partial(own_loop, value)))
        if value is np.errstate:  # whatever raises a flag is replayed, and SciPy then silences it
            return lambda **_: contextlib.nullcontext()
        if type(value) in DISTRIBUTIONS:
            return _Distribution(self, value)
        if name.rpartition(".")[2] in ("apply_where", "_lazywhere"):
            return partial(self.call, cast(FunctionType, _apply_where))
        if name == "_isintegral":
            return partial(self.call, cast(FunctionType, _is_whole))
        if isinstance(value, FunctionType) and value.__module__.startswith("scipy.stats."):
            return partial(self.call, value)
        return value if isinstance(value, float) else super().admit(name, value, is_fixed)


class _Distribution:
    """What a traced method has as `self`."""

    def __init__(self, recorder: Recorder, distribution: Any) -> None:
        self.recorder, self.distribution = recorder, distribution

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.distribution, name)
        if isinstance(found, MethodType):
            return partial(self.recorder.call, found.__func__, self)  # type: ignore[arg-type]
        return self.recorder.admit(name, found, is_fixed=True)


def _continuous(self: Any, method: str, x: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    outside: Any
    require(np.all(self._argcheck(*shapes) & (scale > 0)))
    formula, (low, high) = self.__getattr__(f"_{method}"), self._get_support(*shapes)
    if method == "ppf":
        inside = (x > 0) & (x < 1)
        outside = np.where(x == 0, low, np.where(x == 1, high, np.nan))
        return np.where(inside, formula(np.where(inside, x, 0.5), *shapes), outside) * scale + loc
    z = (x - loc) / scale
    inside = (self._support_mask if method in ("pdf", "logpdf") else self._open_support_mask)(z, *shapes)
    value = formula(np.where(inside, z, 0.5), *shapes)
    if method == "pdf":
        value, outside = value / scale, 0.0
    elif method == "logpdf":
        value, outside = value - np.log(scale), -np.inf
    else:
        outside = np.where(z >= high if method == "cdf" else z <= low, 1.0, 0.0)
    return np.where(inside, value, np.where(np.isnan(z), np.nan, outside))


def _discrete(self: Any, method: str, x: Any, shapes: Any, loc: Any) -> Any:
    outside: Any
    require(np.all(self._argcheck(*shapes)))
    formula, (low, high) = self.__getattr__(f"_{method}"), self._get_support(*shapes)
    if method == "ppf":
        inside = (x > 0) & (x < 1)
        outside = np.where(x == 0, low - 1, np.where(x == 1, high, np.nan))
        return np.where(inside, formula(np.where(inside, x, 0.5), *shapes), outside) + loc
    k = x - loc
    if method in ("pmf", "logpmf"):
        inside, outside = (k >= low) & (k <= high) & self._nonzero(k, *shapes), 0.0 if method == "pmf" else -np.inf
    else:
        inside, outside = (k >= low) & (k < high), np.where(k >= high if method == "cdf" else k < low, 1.0, 0.0)
    value = formula(np.where(inside, k, low), *shapes)
    value = value if method == "logpmf" else np.clip(value, 0, 1)
    return np.where(inside, value, np.where(np.isnan(k), np.nan, outside))


def parameters_of(distribution: Any) -> inspect.Signature:
    """What freezes a distribution, and what follows the first argument of its methods."""
    new = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    scale = [new("scale", default=1)] if isinstance(distribution, stats.rv_continuous) else []
    shapes = (distribution.shapes or "").replace(",", " ").split()
    return inspect.Signature([*map(new, shapes), new("loc", default=0), *scale])


def _operand(b: Tracer, x: Traced) -> Traced:
    value = as_array(b, x) if type(x) in (tuple, list) else machine_value(b, x)
    if dtype_of(value) not in (np.float64, np.int64):
        raise Unsupported("only float64 and int64 are native here")
    return value


def _declare(distribution: Any, method: str, check_and_apply: Callable[..., Any]) -> str:
    signature, count = parameters_of(distribution), distribution.numargs

    def decompose(b: Tracer, x: Traced, /, *args: Traced, **kwargs: Traced) -> Traced:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        recorder = _SciPyRecorder(b)
        x, *given = (_operand(b, each) for each in (x, *bound.args))
        own = _Distribution(recorder, distribution)
        result = recorder.run(check_and_apply, own, method, x, given[:count], *given[count:])  # type: ignore[arg-type]
        return copied(b, result, dtype_of(result), "C") if rank(result) else element(b, result, [])

    first = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("tracer", "x")]
    decompose.__signature__ = signature.replace(parameters=[*first, *signature.parameters.values()])  # type: ignore[attr-defined]
    kind = f"scipy::stats.{distribution.name}.{method}"
    decomposition(getattr(distribution, method), kind=kind)(decompose)
    return kind


METHODS: dict[tuple[type, str], str] = {}
"""The op for each method of each class of distribution."""
for _cls, _each in DISTRIBUTIONS.items():
    _base, _names = (
        (stats.rv_discrete, "pmf logpmf") if _each.name in DISCRETE.split() else (stats.rv_continuous, "pdf logpdf")
    )
    for _name in f"{_names} cdf sf ppf".split():
        if getattr(_cls, _name) is getattr(_base, _name):
            METHODS[_cls, _name] = _declare(_each, _name, _discrete if _base is stats.rv_discrete else _continuous)
library_call(stats.mode, kind="scipy::stats.mode")


@dataclass(frozen=True)
class FrozenAs(Labelled):
    """Gives None for a distribution that was frozen with such arguments, and `unbound` for anything else."""

    cls: Any
    count: int
    keywords: tuple[str, ...]
    label = "frozen distribution"

    def __call__(self, frozen: Any) -> Any:
        if type(frozen) not in FROZEN or type(own := frozen.dist) is not self.cls:
            return UNBOUND
        usual = DISTRIBUTIONS[self.cls]
        is_usual = (own.a, own.b) == (usual.a, usual.b) and own.badvalue != own.badvalue
        return None if is_usual and (len(frozen.args), tuple(frozen.kwds)) == (self.count, self.keywords) else UNBOUND


@dataclass(frozen=True)
class Parameter(Labelled):
    """Reads one of the arguments of a frozen distribution."""

    key: int | str

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"parameter {self.key}"

    def __call__(self, frozen: Any) -> Any:
        with contextlib.suppress(LookupError):
            if type(frozen) in FROZEN:
                return (frozen.args if type(self.key) is int else frozen.kwds)[self.key]
        return UNBOUND
