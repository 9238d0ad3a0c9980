"""`scipy.spatial.distance.cdist`, for the metrics that are a sum over the coordinates."""

from __future__ import annotations

from scipy.spatial import distance

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import converted, same_size
from nbcompiler.library.tracing.queries import constant
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import either
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Indices

METRICS = ("euclidean", "sqeuclidean", "cityblock")
FEW = 24
"""So few coordinates are added sooner one by one than in vector lanes."""


@decomposition(distance.cdist, kind="scipy::spatial.distance.cdist")
def cdist(b: Tracer, XA: Traced, XB: Traced, metric: Traced = "euclidean") -> Value:
    if constant(metric, "the metric") not in METRICS:
        raise Unsupported(f"only the metrics {', '.join(METRICS)} are native")
    if any(rank(array_argument(x)) != 2 or dtype_of(x).kind not in "iuf" for x in (XA, XB)):
        raise Unsupported("two real matrices are needed here")
    b.is_batch = True
    first, second = (converted(b, x, F64.dtype) for x in (XA, XB))
    (rows, own), (columns, other) = b.shape(first), b.shape(second)
    coordinates = same_size(b, [own, other])

    def between(at: Indices) -> Value:
        def term(k: Indices) -> Value:
            gap = b.op("sub", b.load(first, [at[0], *k]), b.load(second, [at[1], *k]))
            return b.op("abs", gap) if metric == "cityblock" else b.op("mul", gap, gap)

        def in_order() -> Value:
            zero = b.constant(0, F64.dtype)
            return b.fold_over(0, coordinates, [zero], lambda k, total: [b.op("add", total, term([k]))])[0]

        def in_lanes() -> Value:
            return b.reduce("add", [coordinates], term)

        return in_lanes() if coordinates.is_constant else either(b, b.op("le", coordinates, FEW), in_order, in_lanes)

    sums = b.map([rows, columns], between)
    return b.map([rows, columns], lambda at: b.op("sqrt", b.load(sums, at))) if metric == "euclidean" else sums
