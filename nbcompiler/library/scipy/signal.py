"""`convolve2d` and `lfilter` of `scipy.signal`, on real arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from scipy import signal

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numerics.stencils import extended, is_unrolled, sum_of_taps
from nbcompiler.library.numpy.arguments import array_argument, one_axis, rank
from nbcompiler.library.numpy.broadcast import same_size, stored
from nbcompiler.library.numpy.collecting import strong_dtype
from nbcompiler.library.numpy.creation import as_array
from nbcompiler.library.tracing.queries import constant, python_class
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import when
from nbcompiler.ops.build.builder import Indices, is_small, replaced

BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "reflect"}
USUAL_ORDERS = 4
"""Where only a run can tell the order of a filter, each up to this has a loop that keeps its state in registers."""


@decomposition(signal.convolve2d, kind="scipy::signal.convolve2d")
def convolve2d(
    b: Tracer, in1: Traced, in2: Traced, mode: Traced = "full", boundary: Traced = "fill", fillvalue: Traced = 0
) -> Value:
    x, window = array_argument(in1), as_array(b, in2)
    dtype, taps = strong_dtype(x, window), b.shape(window)
    is_plain_fill = python_class(fillvalue) is int or (python_class(fillvalue) is float and dtype.kind == "f")
    if (rank(x), rank(window)) != (2, 2) or dtype.kind not in "iuf" or not is_plain_fill:
        raise Unsupported("two real matrices, and a number of their kind to fill with, are needed here")
    if constant(mode, "the mode") not in ("full", "same", "valid") or constant(boundary, "boundary") not in BOUNDARIES:
        raise Unsupported("this mode or boundary is left to SciPy")
    b.guard(*(b.op("lt", 0, size) for size in (*b.shape(x), *taps)))
    spans = [b.sub(n, 1) for n in taps]
    leads = [{"full": b.index(0), "same": b.op("shr", span, 1), "valid": span}[mode] for span in spans]
    sizes = [{"full": b.add(n, span), "same": n, "valid": b.sub(n, span)}[mode] for n, span in zip(b.shape(x), spans)]
    b.guard(*(b.op("lt", 0, size) for size in sizes))  # SciPy would let the two arrays change places
    margins = {
        axis: (b.sub(span, lead), lead if mode == "same" else span)
        for axis, (span, lead) in enumerate(zip(spans, leads))
        if mode != "valid"
    }
    is_stored = bool(margins) and not is_unrolled(taps)
    read = extended(b, x, dtype, BOUNDARIES[boundary], stored(b, fillvalue, dtype), margins, is_stored)

    def term(tap: Indices, at: Indices) -> Value:
        item = read([b.add(i, b.sub(lead, k)) for i, lead, k in zip(at, leads, tap)])
        return b.op("mul", b.cast(b.load(window, tap), dtype), item)

    return sum_of_taps(b, sizes, dtype, lambda _: b.constant(0, dtype), taps, term)


def _normalised(t: Tracer, b: Value, a: Value) -> tuple[Value, Value]:
    """The two vectors of coefficients, made equally long and divided by the first of `a`."""
    (own,), (other,) = t.shape(b), t.shape(a)
    t.guard(t.op("lt", 0, own), t.op("lt", 1, other))
    t.guard(t.op("ne", first := t.cast(t.load(a, [t.index(0)]), F64.dtype), 0))

    def padded(x: Value, size: Value) -> Value:
        def at(k: Indices) -> Value:
            item = t.cast(t.load(x, [t.op("min", k[0], t.sub(size, 1))]), F64.dtype)
            return t.op("div", t.select(t.op("lt", k[0], size), item, 0), first)

        return t.map([t.op("max", own, other)], at)

    return padded(b, own), padded(a, other)


@decomposition(signal.lfilter, kind="scipy::signal.lfilter")
def lfilter(t: Tracer, b: Traced, a: Traced, x: Traced, axis: Traced = -1, zi: Traced = None) -> Traced:
    """Direct form II transposed, step for step as SciPy has it. With no feedback, SciPy calls `np.convolve`."""
    b, a, x = as_array(t, b), as_array(t, a), array_argument(x)
    given = [b, a, x] if zi is None else [b, a, x, zi := as_array(t, zi)]
    if (rank(b), rank(a), rank(given[-1])) != (1, 1, rank(x)) or t.shape(a)[0].constant == 1:
        raise Unsupported("only a filter with feedback is native")
    if strong_dtype(*given) != F64.dtype:
        raise Unsupported("only a filter in float64 is native")
    along, sizes, (forward, backward) = one_axis(axis, rank(x)), t.shape(x), _normalised(t, b, a)
    delays, t.is_batch = t.sub(t.shape(forward)[0], 1), True
    t.guard(*(t.op("lt", 0, size) for size in sizes))
    kept = replaced(sizes, along, delays)
    if zi is not None:
        kept = [same_size(t, pair) for pair in zip(kept, t.shape(zi))]
    result, state = t.empty(sizes, F64.dtype), t.empty(kept, F64.dtype)

    def line(at: Indices) -> None:
        def place(k: Value | int) -> Indices:
            return replaced(at, along, t.index(k))

        def initial(k: Value | int) -> Value:
            return t.constant(0, F64.dtype) if zi is None else t.cast(t.load(zi, place(k)), F64.dtype)

        def respond(i: Value, first: Value) -> tuple[Value, Value]:
            item = t.cast(t.load(x, place(i)), F64.dtype)
            t.store(result, place(i), output := t.op("add", first, t.op("mul", t.load(forward, [t.index(0)]), item)))
            return item, output

        def delayed(k: Value | int, later: Value | None, item: Value, output: Value) -> Value:
            fed, returned = (t.op("mul", z, t.load(c, [t.add(k, 1)])) for z, c in ((item, forward), (output, backward)))
            return t.op("sub", fed if later is None else t.op("add", later, fed), returned)

        def step_in_registers(i: Value, *held: Value) -> Sequence[Value]:
            pair = respond(i, held[0])
            return [delayed(k, later, *pair) for k, later in enumerate([*held[1:], None])]

        def step_in_memory(i: Value, first: Value) -> Sequence[Value]:
            pair, last = respond(i, first), t.sub(delays, 1)

            def shift(k: Value) -> Sequence[Value]:
                t.store(state, place(k), delayed(k, t.load(state, place(t.add(k, 1))), *pair))
                return []

            t.fold_over(0, last, [], shift)
            t.store(state, place(last), delayed(last, None, *pair))
            return [t.load(state, place(0))]

        def in_registers(count: int) -> None:
            for k, value in enumerate(t.fold_over(0, sizes[along], [*map(initial, range(count))], step_in_registers)):
                t.store(state, place(k), value)

        def in_memory() -> None:
            t.for_each(0, delays, lambda k: t.store(state, place(k), initial(k)))
            t.fold_over(0, sizes[along], [initial(0)], step_in_memory)

        if is_small([delays]):
            return in_registers(int(delays.constant))
        for count in range(1, USUAL_ORDERS + 1):
            when(t, t.op("eq", delays, count), partial(in_registers, count))
        return when(t, t.op("lt", USUAL_ORDERS, delays), in_memory)

    t.for_all(sizes, [k for k in range(rank(x)) if k != along], line)
    return result if zi is None else (result, state)
