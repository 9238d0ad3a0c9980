"""The ufuncs of `scipy.special`. A few are written out, so that they vectorise. The rest run their inner loops."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition, library_call
from nbcompiler.library.numerics.inner_loops import elementwise
from nbcompiler.library.numpy.arguments import DType, native_dtype
from nbcompiler.library.numpy.broadcast import agreed, converted, operand_types
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.numpy.element_math import is_finite
from nbcompiler.library.numpy.library_calls import named
from nbcompiler.library.numpy.ufuncs import ELEMENTS, Element, declare_ufunc, floats_only
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.routines import ufunc_named


def _logit(b: Tracer, p: Value) -> Value:
    """Near one half the quotient is close to 1, and its logarithm would lose digits."""
    near = b.op("mul", b.op("arctanh", b.op("mul", b.op("sub", p, 0.5), 2)), 2)
    far = b.op("log", b.op("div", p, b.op("sub", 1, p)))
    return b.select(b.op("lt", b.op("abs", b.op("sub", p, 0.5)), 0.25), near, far)


WRITTEN_OUT: dict[Any, Element] = {
    special.erf: floats_only("erf"),
    special.erfc: floats_only("erfc"),
    special.expit: lambda b, x: b.op("div", 1, b.op("add", b.op("exp", b.op("neg", x)), 1)),
    special.gammaln: lambda b, x: b.select(is_finite(b, x), b.op("lgamma", x), x),
    special.logit: _logit,
}
for _ufunc, _element in WRITTEN_OUT.items():
    ELEMENTS[_ufunc] = _element
    declare_ufunc(_ufunc, f"scipy::special.{_ufunc.__name__}")


def _routine_of(ufunc: np.ufunc) -> str:
    for family in ("special", "boost"):
        if ufunc_named(routine := f"{family}.{ufunc.__name__}") is ufunc:
            return routine
    raise Unsupported(f"this version of SciPy keeps {ufunc.__name__} elsewhere")


def _loop_dtypes(ufunc: np.ufunc, types: Sequence[Any]) -> tuple[DType, ...]:
    try:
        dtypes = tuple(map(native_dtype, ufunc.resolve_dtypes((*types, *[None] * ufunc.nout))))
    except (TypeError, ValueError) as error:
        raise Unsupported(f"SciPy refuses these dtypes ({error})") from None
    has_integer_loop = any(np.dtype(char).kind == "i" for loop in ufunc.types for char in loop[: ufunc.nin])
    if has_integer_loop and not ufunc.__name__.startswith("eval_") and all(dtype.kind != "i" for dtype in dtypes):
        raise Unsupported("SciPy warns when it truncates a float to the integer that is needed here")
    return dtypes


def own_loop(ufunc: np.ufunc, b: Tracer, *operands: Traced) -> Traced:
    """One of SciPy's ufuncs, by its inner loop."""
    operands = tuple(as_array(b, x) if type(x) in (tuple, list) else x for x in operands)
    dtypes = agreed([_loop_dtypes(ufunc, types) for types in itertools.product(*map(operand_types, operands))])
    values = [converted(b, x, dtype) for x, dtype in zip(operands, dtypes)]
    results = elementwise(b, _routine_of(ufunc), values, dtypes[ufunc.nin :])
    return results[0] if ufunc.nout == 1 else tuple(results)


def _declare(ufunc: np.ufunc) -> None:
    def decompose(b: Tracer, *operands: Traced) -> Traced:
        return own_loop(ufunc, b, *operands)

    names = ["x"] if ufunc.nin == 1 else [f"x{k + 1}" for k in range(ufunc.nin)]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("b", *names)]
    decompose.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    decomposition(ufunc, kind=f"scipy::special.{ufunc.__name__}", takes_out=True)(decompose)


UFUNCS = [f for f in dict.fromkeys(f for f in vars(special).values() if isinstance(f, np.ufunc)) if not f.signature]
for _ufunc in UFUNCS:
    if _ufunc not in WRITTEN_OUT and _ufunc.__name__[0] != "_":
        _declare(_ufunc)

for _function in named(special, "polygamma logsumexp softmax log_softmax multigammaln"):
    library_call(_function, kind=f"scipy::special.{_function.__name__}")
