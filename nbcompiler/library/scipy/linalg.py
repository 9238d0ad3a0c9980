"""`scipy.linalg` on one matrix, real or complex, by the routines of SciPy's own LAPACK that SciPy itself calls.

Python takes over wherever SciPy would raise or warn: at a value that is not finite, or a matrix that is singular or
badly conditioned.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import I64
from nbcompiler.library.declare import decomposition, library_call
from nbcompiler.library.numpy.arguments import DType, array_argument, rank, sizes_of
from nbcompiler.library.numpy.broadcast import holds_everywhere, same_size
from nbcompiler.library.numpy.creation import copied
from nbcompiler.library.numpy.element_math import absolute, conjugate, is_finite, truth
from nbcompiler.library.numpy.rearrange import transpose
from nbcompiler.library.tracing.queries import constant, is_array, machine_value
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import either
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.build.builder import Indices
from nbcompiler.ops.routines import lapack_address

INT, REAL, COMPLEX = map(np.dtype, (np.int32, np.float64, np.complex128))
BLOCK_SIZE = 64
"""With this many columns of workspace, `getri` blocks its sums as it does for SciPy."""
WELL_CONDITIONED = 1e-14
"""SciPy warns of a reciprocal condition number below 2.2e-16. The margin allows for its estimate to differ."""


@dataclass(frozen=True)
class Written:
    array: Value


class _Lapack:
    """The routines for some operands, which are checked as SciPy checks them."""

    def __init__(self, b: Tracer, *operands: Traced, unchecked: int = 0) -> None:
        """The first `unchecked` operands are factors, which SciPy takes to be finite."""
        arrays = list(map(array_argument, operands))
        is_wide = all(dtype_of(x) in (REAL, COMPLEX, I64.dtype) for x in arrays)
        if not is_wide or any(rank(x) not in (1, 2) for x in arrays) or rank(arrays[0]) != 2:
            raise Unsupported("one matrix in double precision is needed here")
        self.b, self.dtype = b, COMPLEX if any(dtype_of(x).kind == "c" for x in arrays) else REAL
        b.guard(*(b.all(b.op("lt", 1, size), b.op("lt", size, 2**24)) for x in arrays for size in b.shape(x)[:1]))
        b.guard(*(b.all(b.op("lt", 0, size), b.op("lt", size, 2**24)) for x in arrays for size in b.shape(x)[1:]))
        b.guard(*(holds_everywhere(b, partial(is_finite, b), x) for x in arrays[unchecked:]))

    def __call__(self, name: str, *arguments: Written | Value | str) -> None:
        """Python takes over unless the routine's last argument, its `info`, is 0."""
        b, routine = self.b, ("d" if self.dtype == REAL else "z") + name
        if lapack_address(routine) is None:
            raise Unsupported(f"this build of SciPy has no {routine} that counts in 32 bits")
        given = [*arguments, Written(info := b.empty([b.index(1)], INT))]
        slots = sorted(range(len(given)), key=lambda k: not isinstance(given[k], Written))
        count, order = sum(isinstance(x, Written) for x in given), tuple(map(slots.index, range(len(given))))
        b.insert(
            "array::fortran", [self._machine(given[k]) for k in slots], routine=routine, results=count, order=order
        )
        b.guard(b.op("eq", b.load(info, [b.index(0)]), 0))

    def _machine(self, x: Written | Value | str) -> Value:
        if isinstance(x, str):
            return self.b.constant(ord(x), np.dtype(np.uint8))
        if isinstance(x, Written):
            return self.b.pairs(x.array)
        return self.b.cast(x, INT) if not is_array(x) and dtype_of(x).kind == "i" else self.b.pairs(x)

    def copy(self, x: Value) -> Value:
        return copied(self.b, x, self.dtype, "F")

    def columns(self, x: Value) -> Value:
        """An array as LAPACK reads it, which is the array itself if that will do."""
        type_ = array_type(x)
        is_ready = type_.packing == "dense" and type_.long_axes == sorted(type_.long_axes, reverse=True)
        return x if is_ready and type_.dtype == self.dtype else self.copy(x)

    def solved(self, name: str, right: Value, arguments: Callable[[Value], list[Any]]) -> Value:
        """By a routine whose last arguments are the right sides and their length. The others depend on their number."""
        rows, *count = self.b.shape(right)
        self(name, *arguments(count[0] if count else self.b.index(1)), Written(result := self.copy(right)), rows)
        return result

    def work(self, length: Value, dtype: DType | None = None) -> Written:
        return Written(self.b.empty([length], dtype or self.dtype))

    def require_well_conditioned(self, name: str, option: str, factor: Value, matrix: Value) -> None:
        """The sum of all magnitudes is at least the norm that SciPy uses, so this errs on the side of Python."""
        b, (order, _) = self.b, self.b.shape(factor)
        norm = b.reduce("add", b.shape(matrix), lambda at: absolute(b, b.cast(b.load(matrix, at), self.dtype)))
        b.guard(b.op("lt", 1e-150, norm), b.op("lt", norm, 1e150))
        estimate, spare = self.work(b.index(1), REAL), self.work(b.mul(order, 2), INT if self.dtype == REAL else REAL)
        self(name, option, order, factor, order, norm, estimate, self.work(b.mul(order, 4)), spare)
        b.guard(b.op("lt", WELL_CONDITIONED, b.load(estimate.array, [b.index(0)])))


def _flag(x: Traced, name: str) -> bool:
    if type(flag := constant(x, name)) not in (bool, int):
        raise Unsupported(f"{name} must be True or False")
    return bool(flag)


def _triangle(lower: Traced) -> str:
    return "L" if _flag(lower, "lower") else "U"


def _transposition(trans: Traced, letters: str = "") -> int:
    options = {0: 0, 1: 1, 2: 2} | {letter: number for number, letter in enumerate(letters)}
    if constant(trans, "trans") not in options:
        raise Unsupported("trans must be 0, 1 or 2")
    return options[constant(trans, "trans")]


def _pair(x: Traced) -> tuple[Traced, Traced]:
    if type(x) not in (tuple, list) or len(x) != 2:
        raise Unsupported("a pair is needed here")
    return x[0], x[1]


def _order(b: Tracer, matrix: Value, *vectors: Value) -> Value:
    return same_size(b, [*b.shape(matrix), *(b.shape(x)[0] for x in vectors)])


def _declared(function: Callable[..., Any]) -> Callable[[Callable[..., Traced]], Callable[..., Traced]]:
    """`check_finite` is taken and ignored: with a value that is not finite, Python does the call either way."""
    return decomposition(function, needs_loop=True, kind=f"scipy::linalg.{function.__name__}")


def _lu(lapack: _Lapack, a: Value, order: Value) -> tuple[Value, Value]:
    lapack("getrf", order, order, Written(factors := lapack.copy(a)), order, pivots := lapack.work(order, INT))
    return factors, pivots.array


def _cholesky(lapack: _Lapack, a: Value, lower: Traced) -> Value:
    order = _order(lapack.b, a)
    lapack("potrf", _triangle(lower), order, Written(factor := lapack.copy(a)), order)
    return factor


@_declared(linalg.lu_factor)
def lu_factor(b: Tracer, a: Traced, *, check_finite: Traced = True) -> tuple[Value, Value]:
    factors, pivots = _lu(_Lapack(b, a), a, _order(b, a))
    return factors, b.map(b.shape(pivots), lambda at: b.op("sub", b.load(pivots, at), 1))


@_declared(linalg.lu_solve)
def lu_solve(t: Tracer, lu_and_piv: Traced, b: Traced, trans: Traced = 0, *, check_finite: Traced = True) -> Value:
    factors, pivots = _pair(lu_and_piv)
    lapack = _Lapack(t, factors, b, unchecked=1)
    if rank(array_argument(pivots)) != 1 or dtype_of(pivots) != INT:
        raise Unsupported("the pivots must be those that lu_factor gave")
    order = _order(t, factors, b, pivots)
    t.guard(holds_everywhere(t, lambda row: t.op("index::within", t.cast(row, dtype_of(order)), order), pivots))
    rows, option = t.map([order], lambda at: t.op("add", t.load(pivots, at), 1)), "NTC"[_transposition(trans)]
    return lapack.solved("getrs", b, lambda count: [option, order, count, lapack.columns(factors), order, rows])


@_declared(linalg.cho_factor)
def cho_factor(b: Tracer, a: Traced, lower: Traced = False, *, check_finite: Traced = True) -> tuple[Value, Traced]:
    """From version 1.18 SciPy gives what `cholesky` does, and makes an array of `lower`."""
    if _order_of_result(linalg.cholesky) == "C":
        return cholesky(b, a, lower), b.map([], lambda at: b.flag(_flag(lower, "lower")))
    return _cholesky(_Lapack(b, a), a, lower), lower


@_declared(linalg.cholesky)
def cholesky(b: Tracer, a: Traced, lower: Traced = False, *, check_finite: Traced = True) -> Value:
    """A SciPy whose result is in C order has factored the transpose."""
    lapack, is_transposed = _Lapack(b, a), _order_of_result(linalg.cholesky) == "C"
    is_lower = _flag(lower, "lower") != is_transposed
    factor = _cholesky(lapack, transpose(b, a) if is_transposed else a, is_lower)

    def cleaned(at: Indices) -> Value:
        return b.select(b.op("le", *(at[::-1] if is_lower else at)), b.load(factor, at), 0)

    if is_transposed:
        return b.map(b.shape(factor), lambda at: cleaned(at[::-1]))
    return b.map(b.shape(factor), cleaned, (1, 0))


@_declared(linalg.cho_solve)
def cho_solve(t: Tracer, c_and_lower: Traced, b: Traced, *, check_finite: Traced = True) -> Value:
    factor, lower = _pair(c_and_lower)
    lapack, letters = _Lapack(t, factor, b), [t.constant(ord(letter), np.dtype(np.uint8)) for letter in "LU"]
    is_lower = t.load(lower, []) if is_array(lower) and not rank(lower) else machine_value(t, lower)
    order, triangle = _order(t, factor, b), t.select(truth(t, is_lower), *letters)
    return lapack.solved("potrs", b, lambda count: [triangle, order, count, lapack.columns(factor), order])


@_declared(linalg.solve_triangular)
def solve_triangular(
    t: Tracer,
    a: Traced,
    b: Traced,
    trans: Traced = 0,
    lower: Traced = False,
    unit_diagonal: Traced = False,
    *,
    check_finite: Traced = True,
) -> Value:
    """SciPy solves the transposed system unless the matrix lies in columns already."""
    lapack, number, is_lower = _Lapack(t, a, b), _transposition(trans, "NTC"), _flag(lower, "lower")
    order, type_ = _order(t, a, b), array_type(a)
    if type_.packing != "dense" and not type_.in_c_order:
        raise Unsupported("how SciPy solves this depends on the strides")
    if type_.in_c_order and number != 2:
        a, is_lower, number = transpose(t, a), not is_lower, 1 - number
    options = _triangle(is_lower), "NTC"[number], "NU"[_flag(unit_diagonal, "unit_diagonal")]
    return lapack.solved("trtrs", b, lambda count: [*options, order, count, lapack.columns(a), order])


@_declared(linalg.solve_banded)
def solve_banded(t: Tracer, l_and_u: Traced, ab: Traced, b: Traced, *, check_finite: Traced = True) -> Value:
    lapack, (below, above) = _Lapack(t, ab, b), sizes_of(t, _pair(l_and_u))
    bands, order = t.shape(ab)[0], same_size(t, [t.shape(ab)[1], t.shape(b)[0]])
    t.guard(t.op("index::within", below, bands), t.op("eq", above, t.sub(t.sub(bands, below), 1)))

    def band(row: Value, column: Value) -> Value:
        return t.cast(t.load(ab, [row, column]), lapack.dtype)

    def diagonal(row: int, first: int, missing: int) -> Written:
        return Written(t.map([t.sub(order, missing)], lambda at: band(t.index(row), t.add(at[0], first))))

    def tridiagonal() -> Value:
        diagonals = diagonal(2, 0, 1), diagonal(1, 0, 0), diagonal(0, 1, 1)
        return lapack.solved("gtsv", b, lambda count: [order, count, *diagonals])

    def with_room(at: Indices) -> Value:
        return t.select(t.op("lt", at[0], below), 0, band(t.op("max", t.sub(at[0], below), 0), at[1]))

    def general() -> Value:
        rows = t.add(bands, below)
        matrix, pivots = Written(t.map([rows, order], with_room, (1, 0))), lapack.work(order, INT)
        return lapack.solved("gbsv", b, lambda count: [order, below, above, count, matrix, rows, pivots])

    return either(t, t.all(t.op("eq", below, 1), t.op("eq", above, 1)), tridiagonal, general)


def _looks_for_structure(function: Callable[..., Any]) -> bool:
    """Whether a function examines the matrix when it is told nothing, as newer versions do."""
    option = inspect.signature(function).parameters.get("assume_a")
    return option is not None and option.default is None


@cache
def _order_of_result(function: Callable[..., Any]) -> str:
    """It differs between versions."""
    matrix = np.tri(3) + 2 * np.tri(3).T
    return "C" if function(*[matrix] * (2 if function is linalg.solve else 1)).flags.c_contiguous else "F"


def _require_no_structure(b: Tracer, a: Value) -> None:
    """That a matrix is not tridiagonal, triangular, symmetric or Hermitian, for which SciPy has other routines."""

    def somewhere(test: Callable[[Value, Value, Value, Value], Value]) -> Value:
        return b.reduce("add", b.shape(a), lambda at: test(at[0], at[1], b.load(a, at), b.load(a, at[::-1])))

    b.guard(
        somewhere(lambda i, j, x, _: b.all(b.op("lt", i, j), truth(b, x))),
        somewhere(lambda i, j, x, _: b.all(b.op("lt", j, i), truth(b, x))),
        somewhere(lambda i, j, x, _: b.all(b.op("lt", 1, b.op("abs", b.sub(i, j))), truth(b, x))),
        somewhere(lambda i, j, x, y: b.op("ne", x, y)),
        somewhere(lambda i, j, x, y: b.op("ne", x, conjugate(b, y))),
    )


@_declared(linalg.solve)
def solve(t: Tracer, a: Traced, b: Traced, *, check_finite: Traced = True, assume_a: Traced = ...) -> Value:
    lapack = _Lapack(t, a, b)
    order = _order(t, a, b)
    if constant(assume_a, "assume_a") == "pos":
        lapack.require_well_conditioned("pocon", "U", factor := _cholesky(lapack, a, False), a)
        result = lapack.solved("potrs", b, lambda count: ["U", order, count, factor, order])
    elif assume_a in (..., "gen"):
        if assume_a is ... and _looks_for_structure(linalg.solve):
            _require_no_structure(t, a)
        factors, pivots = _lu(lapack, a, order)
        lapack.require_well_conditioned("gecon", "1", factors, a)
        result = lapack.solved("getrs", b, lambda count: ["N", order, count, factors, order, pivots])
    else:
        raise Unsupported("only a general or a positive definite matrix is solved natively")
    return copied(t, result, lapack.dtype, _order_of_result(linalg.solve))


@_declared(linalg.inv)
def inv(b: Tracer, a: Traced, *, check_finite: Traced = True) -> Value:
    lapack, order = _Lapack(b, a), _order(b, a)
    if _looks_for_structure(linalg.inv):
        _require_no_structure(b, a)
    factors, pivots = _lu(lapack, a, order)
    lapack.require_well_conditioned("gecon", "1", factors, a)
    length = b.mul(order, BLOCK_SIZE + 1)
    lapack("getri", order, Written(factors), order, pivots, lapack.work(length), length)
    return copied(b, factors, lapack.dtype, _order_of_result(linalg.inv))


@_declared(linalg.det)
def det(b: Tracer, a: Traced, *, check_finite: Traced = True) -> Value:
    """SciPy factors the transpose, which is how LAPACK sees an array in C order."""
    lapack, order = _Lapack(b, a), _order(b, a)
    if lapack.dtype != REAL:
        raise Unsupported("how SciPy multiplies complex pivots depends on its compiler")
    factors, pivots = _lu(lapack, transpose(b, a), order)

    def times(k: Value, product: Value) -> list[Value]:
        product = b.op("mul", product, b.load(factors, [k, k]))
        return [b.select(b.op("eq", b.load(pivots, [k]), b.cast(b.add(k, 1), INT)), product, b.op("neg", product))]

    return b.fold_over(0, order, [b.constant(1, REAL)], times)[0]


@_declared(linalg.eigh)
def eigh(
    b: Tracer, a: Traced, *, lower: Traced = True, eigvals_only: Traced = False, check_finite: Traced = True
) -> Traced:
    """The workspace decides how the routine blocks its sums, so it is asked for the size, as SciPy asks it."""
    lapack, order, has_vectors = _Lapack(b, a), _order(b, a), not _flag(eigvals_only, "eigvals_only")
    name, dtypes = ("syevr", (REAL, INT)) if lapack.dtype == REAL else ("heevr", (COMPLEX, REAL, INT))
    values, vectors = b.empty([order], REAL), b.empty([order, order], lapack.dtype, (1, 0))
    zero, one, matrix = b.constant(0, REAL), b.index(1), Written(lapack.copy(a))
    given: list[Any] = ["NV"[has_vectors], "A", _triangle(lower), order, matrix, order, zero, zero, one, order, zero]
    given += [lapack.work(one, INT), Written(values), Written(vectors), order, lapack.work(b.mul(order, 2), INT)]
    answers = [lapack.work(one, dtype) for dtype in dtypes]
    lapack(name, *given, *(x for answer in answers for x in (answer, b.index(-1))))
    firsts = (b.load(b.pairs(x.array), [b.index(0)] * rank(b.pairs(x.array))) for x in answers)
    lengths = [b.cast(first, I64.dtype) for first in firsts]
    lapack(name, *given, *(x for length, dtype in zip(lengths, dtypes) for x in (lapack.work(length, dtype), length)))
    return (values, vectors) if has_vectors else values


@_declared(linalg.eigvalsh)
def eigvalsh(b: Tracer, a: Traced, *, lower: Traced = True, check_finite: Traced = True) -> Traced:
    return eigh(b, a, lower=lower, eigvals_only=True)


for _function in (linalg.expm, linalg.pinv, linalg.qr, linalg.svd):
    library_call(_function, kind=f"scipy::linalg.{_function.__name__}")
