"""`np.einsum` as one loop nest. That is what NumPy runs too, unless it is asked to optimise."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.library.declare import decomposition
from nbcompiler.library.numpy.arguments import array_argument, rank
from nbcompiler.library.numpy.broadcast import agreed_order, converted, element, same_size
from nbcompiler.library.numpy.ufuncs import common_dtype
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.build.builder import Indices, is_small

Label = str | int
"""A letter, or the place of a broadcast axis counted from the end."""

TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def _labels(term: str, ndim: int) -> list[Label]:
    before, dots, after = term.partition("...")
    labels: list[Label] = [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]
    if len(labels) != ndim:
        raise Unsupported(f"{term!r} does not name {ndim} axes")
    return labels


def _parse(subscripts: Traced, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    text = subscripts.replace(" ", "") if type(subscripts) is str and not re.search(r"\. +\.|- +>", subscripts) else "?"
    if not re.fullmatch(f"{','.join([TERM] * len(ranks))}(->{TERM})?", text):
        raise Unsupported("these subscripts have no native form")
    given, arrow, wanted = text.partition("->")
    inputs = [_labels(term, ndim) for term, ndim in zip(given.split(","), ranks)]
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1))
    broadcast = {label for labels in inputs for label in labels if isinstance(label, int)}
    output = _labels(wanted, len(wanted.replace(".", "")) + len(broadcast))
    if len(set(output)) < len(output) or not set(output) <= set().union(*inputs):
        raise Unsupported("the result names an axis twice, or one that no operand has")
    return inputs, output


@decomposition(np.einsum, takes_out=True)
def einsum(b: Tracer, subscripts: Traced, first: Traced, /, *others: Traced) -> Value:
    arrays = [array_argument(x) for x in (first, *others)]
    inputs, output = _parse(subscripts, [rank(x) for x in arrays])
    lengths: dict[Label, list[Value]] = {}
    for x, labels in zip(arrays, inputs):
        sizes = b.shape(x)
        for axis in array_type(x).order:
            b.guard(b.op("eq", sizes[axis], sizes[labels.index(labels[axis])]))  # a diagonal does not broadcast
            lengths.setdefault(labels[axis], []).append(sizes[axis])
    size = {label: same_size(b, [n for n in own if n.constant != 1] or own) for label, own in lengths.items()}
    summed = [label for label in size if label not in output]
    if not others and (not summed or len(output) > 1):
        raise Unsupported("NumPy gives a view, or chooses the layout")
    is_partial = (sum(n.constant != 1 for n in lengths[label]) == 1 for label in summed)
    if len(arrays) == 2 and any(is_partial):
        raise Unsupported("NumPy may take a factor out of this sum, which shows on infinities")
    if (dtype := common_dtype(arrays)) == np.float16:
        raise Unsupported("where NumPy rounds a sum of halves depends on the order of its loops")
    arrays = [converted(b, x, dtype) for x in arrays]

    def term(outer: Indices, inner: Indices) -> Value:
        place = dict(zip([*output, *summed], [*outer, *inner]))
        factors = (element(b, x, [place[label] for label in labels]) for x, labels in zip(arrays, inputs))
        return reduce(partial(b.op, "mul"), factors)

    def total(outer: Indices) -> Value:
        return b.reduce("add", [size[label] for label in summed], partial(term, outer))

    if not output:
        return total([])
    # Where memory runs across the sum, as in "ij,jk", whole rows of the result are accumulated at once.
    fastest = {labels[axis] for x, labels in zip(arrays, inputs) for axis in array_type(x).long_axes[-1:]}
    sweep = {"sweep": True} if output[-1] in fastest and not is_small([size[label] for label in summed]) else {}
    every = [*output, *sorted(summed, key=str)]
    moves = [[every.index(labels[axis]) for axis in array_type(x).long_axes] for x, labels in zip(arrays, inputs)]
    order = tuple(axis for axis in agreed_order(moves, len(every)) if axis < len(output))
    return b.map([size[label] for label in output], total, order, **sweep)
