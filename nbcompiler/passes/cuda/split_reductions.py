"""Split long reductions with few results into chunks, so that the whole GPU has work.

This is *strip-mining*. The chunks depend on the shape alone, so a result is the same on every run.

    %s = array::reduce(%n): ...    ->    for c in 0..chunks: %partial[c] = array::reduce(%chunk_length): ...
                                         %s = array::reduce(%chunks): -> (%partial[%k])
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import array_type, dtype_of, may_regroup
from nbcompiler.ops.build.builder import Builder, Indices, fresh_type, is_small, replaced
from nbcompiler.passes.cuda.nests import TEAMS, driver_nodes

CHUNK, MOST_CHUNKS = 4096, 2048
"""For one result: the fewest elements in a chunk, and the most chunks."""
ROWS_IN_A_CHUNK, ENOUGH_TOTALS = 64, 1 << 17
"""For many: the fewest rows in a chunk, and how many partial totals fill a GPU."""

Element = Callable[[Indices], Value]


def split_columns(graph: Graph) -> None:
    """Split reductions along slow axes, or along several, into chunks of their slowest axis.

    %y = array::map(%m): -> (array::reduce(%n))    ->    %partial = array::map(%chunks, %m): ...
                                                         %y = array::map(%m): -> (array::reduce(%chunks))
    """
    for node in graph.find("array::map"):
        (body,) = node.blocks
        reductions = [inner for inner in body if inner.kind == "array::reduce" and not is_small(inner.inputs)]
        if len(reductions) != 1 or any(outer.kind.startswith("array::") for outer in node.ancestors()):
            continue
        (reduction,) = reductions
        is_long = node.attrs.get("sweep") or sum(not is_small([size]) for size in reduction.inputs) > 1
        is_fixed = not any(size.node.is_inside(node) for size in reduction.inputs)
        op = reduction.attrs["op"]
        if is_long and is_fixed and may_regroup(op, dtype_of(reduction.output)) and not op.startswith("arg"):
            _split_columns(Builder(node), node, reduction)


def _split_columns(b: Builder, node: Node, reduction: Node) -> None:
    (body,), op = node.blocks, reduction.attrs["op"]
    along = next(k for k, size in enumerate(reduction.inputs) if size.constant != 1)
    length = reduction.inputs[along]
    wanted = b.ceil_div(ENOUGH_TOTALS, b.op("max", b.product(node.inputs), 1))
    least = b.ceil_div(ROWS_IN_A_CHUNK, b.op("max", b.product(reduction.inputs[along + 1 :]), 1))
    rows = b.op("max", b.ceil_div(length, wanted), least)
    chunks = b.ceil_div(length, rows)

    def chunk(at: Indices) -> Value:
        first, renaming = b.mul(at[0], rows), dict(zip(body.params, at[1:]))
        for before in body:
            if before.is_before(reduction):
                b.clone(before, renaming)

        def element(k: Indices) -> Value:
            renaming.update(zip(reduction.blocks[0].params, replaced(k, along, b.add(first, k[along]))))
            return b.clone_block(reduction.blocks[0], renaming)[0]

        return b.reduce(op, replaced(reduction.inputs, along, b.op("min", b.sub(length, first), rows)), element)

    order = (0, *(axis + 1 for axis in array_type(node.output).order))
    partial = b.map([chunks, *node.inputs], chunk, order)
    partial.suggest_name("partial")
    with b.before(reduction):
        reduction.replace_with([b.reduce(op, [chunks], lambda k: b.load(partial, [k[0], *body.params]))])


def split_totals(graph: Graph) -> None:
    for node in list(driver_nodes(graph.block)):
        if node.kind == "array::reduce" and not is_small(node.inputs):
            _split_total(Builder(node), node)


def _split_total(b: Builder, node: Node) -> None:
    op, (*outer, length) = node.attrs["op"], node.inputs
    element: Element = lambda at: b.instantiate(node.blocks[0], at)[0]  # noqa: E731
    if any(size.constant != 1 for size in outer):  # a total for each piece of each row comes first
        rows = _totals(b, op, outer, length, b.index(CHUNK), element)
        length = b.product(b.shape(rows))
        flat = b.pure("array::reshape", [rows, length], fresh_type([length], dtype_of(rows)))
        outer, element = [], functools.partial(b.load, flat)

    partial = _totals(b, op, outer, length, b.op("max", b.ceil_div(length, MOST_CHUNKS), CHUNK), element)
    chunks, zeros = b.shape(partial)[-1:], [b.index(0)] * len(outer)

    def total_of(at: Indices) -> Value:
        return b.load(partial, [*zeros, *at])

    if op.startswith("arg"):  # the totals are positions, and the first chunk with the best element wins
        best = b.reduce(op, chunks, lambda k: element([total_of(k)]))
        node.replace_with([total_of([best])])
    else:
        node.replace_with([b.reduce(op, chunks, total_of)])


def _totals(b: Builder, op: str, outer: Indices, length: Value, chunk: Value, item: Element) -> Value:
    """An array with a total for each index of `outer` and each chunk of `length`, and the kernel that fills it."""
    sizes, type_ = [*outer, b.ceil_div(length, chunk)], b.anchor.output.type
    assert isinstance(type_, Scalar)
    partial = b.empty(sizes, type_.dtype)
    partial.suggest_name("partial")

    def fill(at: Indices) -> Node | None:
        if len(at) < len(sizes):
            return b.for_each(0, sizes[len(at)], lambda i: fill([*at, i]))
        first = b.mul(at[-1], chunk)
        own = b.op("min", b.sub(length, first), chunk)
        total = b.reduce(op, [own], lambda k: item([*at[:-1], b.add(first, k[0])]))
        b.store(partial, at, b.add(first, total) if op.startswith("arg") else total)
        return None

    kernel = fill([])
    assert kernel is not None
    kernel.attrs["across"] = TEAMS
    return partial
