"""SciPy's solvers that take a function. `dispatch/solvers` hands them native code for it.

Nothing here imports SciPy: a program that holds a solver has imported its module.
"""

from __future__ import annotations

import ast
import re
import sys
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import element, same_size
from nbcompiler.library.numpy.rearrange import permuted
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of

NUMBER, ARRAY = "{}", "np.asarray({})"
"""What may be done to a function's result, since the solver does it first thing."""


class Solver(NamedTuple):
    module: str
    functions: dict[str, str]
    """The parameters that take a function, each with its kind of result. The first is the solver's first."""
    varying: int | None = 1
    """How many of a function's arguments the solver chooses, or None for all. The rest are the user's `args`."""
    calls: int = 100
    """A low guess at how often it calls a function."""
    own_work: int = 0
    """If it takes differences of results, and so magnifies their last bits: its own nanoseconds for each call."""
    others: tuple[str, ...] = ()
    """The parameters through which it may run more of the user's code."""


_INTEGRATE, _OPTIMIZE = "scipy.integrate", "scipy.optimize"
BRACKETING = ("bisect", "brenth", "brentq", "ridder")
NESTED = ("dblquad", "nquad", "tplquad")
SOLVERS = {
    **dict.fromkeys(("quad", *NESTED), Solver(_INTEGRATE, {"func": NUMBER}, calls=21)),
    "odeint": Solver(_INTEGRATE, {"func": ARRAY, "Dfun": ARRAY}, varying=2, calls=200),
    "solve_ivp": Solver(_INTEGRATE, {"fun": ARRAY, "jac": ARRAY}, varying=2, others=("events",)),
    **dict.fromkeys(BRACKETING, Solver(_OPTIMIZE, {"f": NUMBER}, calls=10)),
    "newton": Solver(_OPTIMIZE, dict.fromkeys(("func", "fprime", "fprime2"), NUMBER), calls=6),
    "fsolve": Solver(_OPTIMIZE, {"func": ARRAY, "fprime": ARRAY}, calls=15, own_work=1500),
    "root": Solver(_OPTIMIZE, {"fun": NUMBER, "jac": NUMBER}, calls=15, own_work=1500, others=("callback",)),
    "minimize_scalar": Solver(_OPTIMIZE, {"fun": NUMBER}, calls=12),
    "minimize": Solver(
        _OPTIMIZE,
        dict.fromkeys(("fun", "jac", "hess"), NUMBER),
        calls=50,
        own_work=20_000,
        others=("hessp", "constraints", "callback"),
    ),
    "curve_fit": Solver(
        _OPTIMIZE, {"f": NUMBER, "jac": NUMBER}, varying=None, calls=20, own_work=10_000, others=("loss", "callback")
    ),
}
_CALL = re.compile(rf"\b({'|'.join(SOLVERS)})\(")


def solver_of(function: Any) -> Solver | None:
    solver = SOLVERS.get(function.__name__) if type(function) is FunctionType else None
    return solver if solver and getattr(sys.modules.get(solver.module), function.__name__, None) is function else None


def calls_solver(node: Node) -> bool:
    """Of a snippet, such as a comprehension that makes lambdas, only the text can tell."""
    if node.op == "py::snippet" and (source := node.source) and sys.modules.keys() & {_INTEGRATE, _OPTIMIZE}:
        return any(_CALL.search(source.file.line(number)) for number in range(source.line, source.end_line + 1))
    return node.op in ("py::call", "py::apply", "py::call_with") and bool(solver_of(node.inputs[0].constant))


def names_solver(syntax: ast.AST) -> bool:
    """Whether some syntax looks like a call of a solver. That is all that can be told inside a lambda or a snippet."""
    callee = syntax.func if isinstance(syntax, ast.Call) else None
    return (getattr(callee, "id", None) or getattr(callee, "attr", None)) in SOLVERS


def blas_dot(a: Any, b: Any) -> Any:
    """`np.dot` with a vector, added in the very order that BLAS does.

    A stepper's estimate of its error is what is left when large terms cancel, so another order would change its steps.
    """
    return np.dot(a, b)


@decomposition(blas_dot)
def _blas_dot(tracer: Tracer, a: Traced, b: Traced) -> Value:
    if any(dtype_of(array_argument(x)) != F64.dtype for x in (a, b)) or rank(a) not in (1, 2) or rank(b) != 1:
        raise Unsupported("a float64 vector is needed on the right")
    same_size(tracer, [tracer.shape(a)[-1], *tracer.shape(b)])
    matrix = a if rank(a) == 2 else permuted(tracer, a, [None, 0])
    result = tracer.empty(tracer.shape(matrix)[:1], F64.dtype)
    tracer.insert("array::matmul", [permuted(tracer, result, [0, None]), matrix, permuted(tracer, b, [0, None])])
    return result if rank(a) == 2 else element(tracer, result, [])
