"""`np.bincount`, as an ordered scatter into which the indices and the weights can be fused."""

from __future__ import annotations

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.broadcast import array_argument, converted, rank, same_size
from nbcompiler.library.calls import native
from nbcompiler.library.creation import checked_sizes
from nbcompiler.library.traced import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import dtype_of


@native(np.bincount, is_sized_by_data=True)
def bincount(b: Tracer, x: Traced, /, weights: Traced = None, minlength: Traced = 0) -> Value:
    arrays = [array_argument(array) for array in ([x] if weights is None else [x, weights])]
    if any(rank(array) != 1 or not np.can_cast(dtype_of(array), to) for array, to in zip(arrays, (np.int64, float))):
        raise Unsupported("only vectors of integers are counted natively, with real weights")
    count, (least,) = same_size(b, [b.shape(array)[0] for array in arrays]), checked_sizes(b, [minlength])
    b.guard(b.op("lt", 0, count))
    lowest, highest = (b.cast(b.reduce(op, [count], lambda k: b.load(x, k)), I64.dtype) for op in ("min", "max"))
    b.guard(b.op("le", 0, lowest), b.op("lt", highest, 2**36))
    size = b.op("max", b.add(highest, 1), least)
    totals = b.empty([size], I64.dtype if weights is None else F64.dtype, zeroed=True)
    amounts = None if weights is None else converted(b, weights, F64.dtype)

    def add(k: Value) -> list[Value]:
        place = [b.cast(b.load(x, [k]), I64.dtype)]
        b.store(totals, place, b.op("add", b.load(totals, place), b.load(amounts, [k]) if amounts else 1))
        return []

    b.fold_over(0, count, [], add)
    return totals
