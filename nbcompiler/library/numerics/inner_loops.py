"""How a decomposition calls the inner loop of one of NumPy's or SciPy's ufuncs, and so gets that ufunc's very bits."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np

from nbcompiler.analysis.costs import SPECIAL_FUNCTION
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import Scalar
from nbcompiler.library.numpy.arguments import DType, rank
from nbcompiler.library.numpy.broadcast import (
    Axis,
    broadcast_shape,
    element,
    holds_everywhere,
    result_order,
    stretched,
    view,
)
from nbcompiler.library.numpy.element_math import is_nan
from nbcompiler.library.numpy.rearrange import permuted, reshaped
from nbcompiler.library.tracing.tracer import Tracer, Unsupported
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.pairs import has_parts, part_dtype
from nbcompiler.ops.routines import may_raise, ufunc_named

ELEMENTS_IN_A_CALL = 256
"""A call costs as much as a cheap function does, so each takes this many elements. Threads share the calls."""


def loop_of(routine: str, operands: Sequence[DType], results: Sequence[DType]) -> str:
    loop = "->".join("".join(dtype.char for dtype in side) for side in (operands, results))
    if loop not in getattr(ufunc_named(routine), "types", ()):
        raise Unsupported(f"this version has no routine {routine} for {loop}")
    return loop


def call_loop(b: Tracer, routine: str, operands: Sequence[Value], results: Sequence[Value], cost: int) -> None:
    """Along the first axis of some arrays. The results are written."""
    loop = loop_of(routine, [*map(dtype_of, operands)], [*map(dtype_of, results)])
    arrays = [b.pairs(array) for array in (*results, *operands)]
    b.insert("array::gufunc", arrays, routine=routine, loop=loop, results=len(results), cost=cost)


def call_in_blocks(
    b: Tracer, routine: str, operands: Sequence[Value], results: Sequence[Value], cost: int, block: int
) -> None:
    """As `call_loop`, with the first axis cut into blocks that threads can share."""
    count = b.shape(results[0])[0]
    if count.is_constant and count.constant <= block:
        return call_loop(b, routine, operands, results, cost)

    def call(number: Value) -> None:
        first, length = b.strip(0, count, block, number)

        def part(array: Value) -> Value:
            own, *core = b.shape(array)
            axes = [Axis(length, 0), *(Axis(size, k) for k, size in enumerate(core, 1))]
            return array if own.constant == 1 else view(b, array, axes, [first, *[b.index(0)] * len(core)])

        call_loop(b, routine, [*map(part, operands)], [*map(part, results)], cost)

    b.for_each(0, b.count_strips(0, count, block), call)
    return None


def as_stack(b: Tracer, x: Value) -> Value:
    """An array or a scalar as the only item of a stack."""
    return permuted(b, x, [None, *range(rank(x))]) if rank(x) else stretched(b, x, [b.index(1)])


def elementwise(b: Tracer, routine: str, operands: Sequence[Value], dtypes: Sequence[DType]) -> list[Value]:
    """The results, of these dtypes, of a ufunc under broadcasting. As with a ufunc, no axes at all give scalars."""
    b.is_batch = True
    sizes = broadcast_shape(b, operands)
    if not sizes:
        results = _on_scalars(b, routine, [element(b, x, []) for x in operands], dtypes)
    else:
        order = result_order(operands, len(sizes))
        results = [b.empty(sizes, dtype, order) for dtype in dtypes]

        def flat(x: Value) -> Value:
            if all(size.constant == 1 for size in (b.shape(x) if rank(x) else ())):
                return as_stack(b, element(b, x, []))
            own, wanted = array_type(x), array_type(results[0])
            if own.rank == wanted.rank == 1:
                return x
            is_alike = (own.rank, own.long_axes, own.packing) == (wanted.rank, wanted.long_axes, "dense")
            return _flattened(b, x if is_alike else stretched(b, x, sizes, order))

        lines = [_flattened(b, result) for result in results]
        call_in_blocks(b, routine, [*map(flat, operands)], lines, SPECIAL_FUNCTION, ELEMENTS_IN_A_CALL)
    if may_raise(routine):
        b.guard(holds_everywhere(b, lambda item: b.op("not", is_nan(b, item)), results[0]))
    return results


def _flattened(b: Tracer, dense: Value) -> Value:
    """A view of all the elements, in the order of memory."""
    if rank(dense) == 1:
        return dense
    return reshaped(b, permuted(b, dense, array_type(dense).order), [b.product(b.shape(dense))], is_view=True)


def _on_scalars(b: Tracer, routine: str, operands: Sequence[Value], dtypes: Sequence[DType]) -> list[Value]:
    loop = loop_of(routine, [*map(dtype_of, operands)], dtypes)
    parts = [part for x in operands for part in (b.parts(x) if has_parts(x.type) else [x])]
    machine: list[np.dtype[np.generic]] = []
    for dtype in dtypes:
        machine += [part_dtype(dtype)] * 2 if dtype.kind == "c" else [dtype]
    node = b.insert("routine::element", parts, [Scalar(dtype.type) for dtype in machine], routine=routine, loop=loop)
    outputs = iter(node.outputs)
    return [b.complex(*islice(outputs, 2)) if dtype.kind == "c" else next(outputs) for dtype in dtypes]
