"""The ufuncs and routines of `scipy.special`."""

from __future__ import annotations

from typing import Any

from scipy import special

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import library_call
from nbcompiler.library.numpy.element_math import is_finite
from nbcompiler.library.numpy.library_calls import named
from nbcompiler.library.numpy.ufuncs import ELEMENTS, Element, declare_ufunc, floats_only
from nbcompiler.library.tracing.tracer import Tracer


def _logit(b: Tracer, p: Value) -> Value:
    """Near one half the quotient is close to 1, and its logarithm would lose digits."""
    near = b.op("mul", b.op("arctanh", b.op("mul", b.op("sub", p, 0.5), 2)), 2)
    far = b.op("log", b.op("div", p, b.op("sub", 1, p)))
    return b.select(b.op("lt", b.op("abs", b.op("sub", p, 0.5)), 0.25), near, far)


_ROWS: dict[Any, Element] = {
    special.erf: floats_only("erf"),
    special.erfc: floats_only("erfc"),
    special.expit: lambda b, x: b.op("div", 1, b.op("add", b.op("exp", b.op("neg", x)), 1)),
    special.gammaln: lambda b, x: b.select(is_finite(b, x), b.op("lgamma", x), x),
    special.logit: _logit,
}
for _ufunc, _element in _ROWS.items():
    ELEMENTS[_ufunc] = _element
    declare_ufunc(_ufunc)

library_call(
    *named(special, "digamma polygamma gamma beta betaln erfinv erfcinv erfcx ndtr ndtri xlogy"),
    *named(special, "logsumexp softmax log_softmax multigammaln"),
)
