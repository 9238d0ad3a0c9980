"""Products of SciPy's sparse matrices with vectors and dense matrices. Each sum is taken in SciPy's order.

Native code never holds a sparse matrix. `open_scipy_objects` has its arrays read before a region starts, and writes a
product as `scipy::sparse.product` of those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nbcompiler.ir.graph import Value
from nbcompiler.ir.literals import UNBOUND, Labelled
from nbcompiler.ir.types import I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.arguments import array_argument, rank, sizes_of
from nbcompiler.library.numpy.broadcast import converted, same_size
from nbcompiler.library.numpy.collecting import strong_dtype
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.build import complex_math
from nbcompiler.ops.build.builder import Indices

ARRAYS = {
    "csr": ("data", "indices", "indptr"),
    "csc": ("data", "indices", "indptr"),
    "coo": ("data", "row", "col"),
    "dia": ("data", "offsets"),
}
"""The attributes that hold a matrix of each format."""
FORMATS = {getattr(sparse, f"{name}_{kind}"): name for name in ARRAYS for kind in ("array", "matrix")}
TRANSPOSED = {"csr": "csc", "csc": "csr", "coo": "coo"}


@dataclass(frozen=True)
class Attribute(Labelled):
    """Reads an attribute of a matrix of one class. Of anything else it gives `unbound`."""

    cls: Any
    name: str

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.cls.__name__}.{self.name}"

    def __call__(self, matrix: Any) -> Any:
        return getattr(matrix, self.name) if type(matrix) is self.cls and len(matrix.shape) == 2 else UNBOUND


def product(format: str, is_transposed: bool, is_on_right: bool, dense: Any, shape: Any, *arrays: Any) -> Any:
    """`matrix @ dense`, or `dense @ matrix` if the matrix `is_on_right`."""
    matrix = getattr(sparse, f"{format}_array")((arrays[0], arrays[1:]) if format == "coo" else arrays, shape=shape)
    matrix = matrix.T if is_transposed else matrix
    return dense @ matrix if is_on_right else matrix @ dense


class _Product:
    """A matrix times `x`, which is a vector or a matrix. The methods are named after the formats."""

    def __init__(self, b: Tracer, rows: Value, columns: Value, data: Value, x: Value) -> None:
        self.b, self.rows, self.columns, self.dtype = b, rows, columns, strong_dtype(data, x)
        self.data, self.x = data, converted(b, x, self.dtype)
        self.sizes = [rows, *b.shape(x)[1:]]
        self.zero = b.constant(0, self.dtype)

    def index(self, array: Value, position: Value) -> Value:
        return self.b.cast(self.b.load(array, [position]), I64.dtype)

    def plus(self, total: Value, entry: Indices, place: Indices) -> Value:
        """SciPy's complex product never fuses a multiply and an add, as NumPy's does."""
        b = self.b
        factors = b.cast(b.load(self.data, entry), self.dtype), b.load(self.x, place)
        if self.dtype.kind == "c":
            return b.op("add", total, b.complex(*complex_math.product(b, *map(b.parts, factors))))
        return b.op("add", total, b.op("mul", *factors))

    def zeros(self) -> Value:
        self.result = self.b.map(self.sizes, lambda _: self.zero)
        return self.result

    def across(self, row: Value, element: Callable[[Indices], Value]) -> Sequence[Value]:
        """Set a row of the result. `element` takes the index along the row, if the result is a matrix."""
        b, others = self.b, self.sizes[1:]
        b.for_all(others, range(len(others)), lambda at: b.store(self.result, [row, *at], element(at)))
        return []

    def add_entry(self, entry: Indices, row: Value, column: Value) -> Sequence[Value]:
        return self.across(row, lambda at: self.plus(self.b.load(self.result, [row, *at]), entry, [column, *at]))

    def entries(self, indptr: Value, line: Value) -> tuple[Value, Value]:
        return self.index(indptr, line), self.index(indptr, self.b.add(line, 1))

    def require_lines(self, indices: Value, indptr: Value, count: Value) -> None:
        b = self.b
        same_size(b, [b.shape(indptr)[0], b.add(count, 1)])
        b.guard(*(b.op("le", self.index(indptr, count), b.shape(array)[0]) for array in (indices, self.data)))

    def csr(self, indices: Value, indptr: Value) -> Value:
        b = self.b
        self.require_lines(indices, indptr, self.rows)

        def row_times_vector(at: Indices) -> Value:
            def add(k: Value, total: Value) -> list[Value]:
                return [self.plus(total, [k], [self.index(indices, k)])]

            return b.fold_over(*self.entries(indptr, at[0]), [self.zero], add)[0]

        def row_times_matrix(row: Value) -> None:
            self.across(row, lambda _: self.zero)
            b.fold_over(*self.entries(indptr, row), [], lambda k: self.add_entry([k], row, self.index(indices, k)))

        if len(self.sizes) == 1:
            return b.map(self.sizes, row_times_vector)
        self.result = b.empty(self.sizes, self.dtype)
        b.for_each(0, self.rows, row_times_matrix)
        return self.result

    def csc(self, indices: Value, indptr: Value) -> Value:
        """Columns add to the same rows, and their order decides the rounding, so one thread takes them all."""
        b, result = self.b, self.zeros()
        self.require_lines(indices, indptr, self.columns)

        def column(j: Value) -> Sequence[Value]:
            return b.fold_over(*self.entries(indptr, j), [], lambda k: self.add_entry([k], self.index(indices, k), j))

        b.fold_over(0, self.columns, [], column)
        return result

    def coo(self, rows: Value, columns: Value) -> Value:
        b, result = self.b, self.zeros()
        count = same_size(b, [b.shape(array)[0] for array in (self.data, rows, columns)])
        b.fold_over(0, count, [], lambda k: self.add_entry([k], self.index(rows, k), self.index(columns, k)))
        return result

    def dia(self, offsets: Value) -> Value:
        b, result = self.b, self.zeros()
        count, length = same_size(b, [b.shape(self.data)[0], b.shape(offsets)[0]]), b.shape(self.data)[1]

        def diagonal(k: Value) -> Sequence[Value]:
            offset = self.index(offsets, k)
            stop = b.op("min", b.op("min", b.add(self.rows, offset), self.columns), length)
            b.for_each(b.op("max", offset, 0), stop, lambda j: self.add_entry([k, j], b.sub(j, offset), j))
            return []

        b.fold_over(0, count, [], diagonal)
        return result


@decomposition(product, kind="scipy::sparse.product", example=None)
def _product(
    b: Tracer, format: str, is_transposed: bool, is_on_right: bool, dense: Traced, shape: Traced, *arrays: Traced
) -> Value:
    (data, *places), (rows, columns) = map(array_argument, arrays), sizes_of(b, shape)
    if rank(array_argument(dense)) not in ((1, 2) if format in ("csr", "csc") and not is_on_right else (1,)):
        raise Unsupported("SciPy decides how to take this product")
    if strong_dtype(data, dense) not in map(np.dtype, "fdFDq"):
        raise Unsupported("a product in this dtype is left to SciPy")
    if is_transposed != is_on_right:
        if format not in TRANSPOSED:
            raise Unsupported(f"SciPy makes a new matrix to transpose one in the format {format}")
        format, rows, columns, places = TRANSPOSED[format], columns, rows, places[:: -1 if format == "coo" else 1]
    if format == "coo":  # with one row, some versions give a scalar
        b.guard(b.op("ne", rows, 1))
    b.is_batch, columns = True, same_size(b, [columns, b.shape(dense)[0]])
    result: Value = getattr(_Product(b, rows, columns, data, dense), format)(*places)
    return result
