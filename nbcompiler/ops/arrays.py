"""The array primitives. Every NumPy function that runs natively is decomposed into these and scalar ops.

None of them checks anything: the guards before them do. An op that makes an array takes its dtype and its memory
order from the type of its output.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ir.types import I64, Array, Scalar

REDUCTIONS = ("add", "mul", "min", "max", "argmin", "argmax")


def identity(op: str, dtype: np.dtype[Any]) -> Any:
    """What a reduction starts from."""
    if op in ("add", "mul"):
        return dtype.type(1 if op == "mul" else 0)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)
    most, least = (True, False) if dtype.kind == "b" else (np.inf, -np.inf)
    return dtype.type(most if op == "min" else least)


def may_regroup(op: str, dtype: np.dtype[Any]) -> bool:
    """A product of floats keeps its order, since another might overflow where NumPy's does not."""
    return op != "mul" or dtype.kind != "f"


def array_type(value: Value) -> Array:
    assert isinstance(value.type, Array), f"{value} is {value.type}"
    return value.type


def dtype_of(value: Value) -> np.dtype[Any]:
    assert isinstance(value.type, Array | Scalar), f"{value} is {value.type}"
    return value.type.dtype


class ViewParts(NamedTuple):
    """Axis k of a view has `sizes[k]` elements, and advances each base axis in `axes[k]` by `steps[k]`."""

    starts: Sequence[Any]
    steps: Sequence[Any]
    sizes: Sequence[Any]
    axes: Sequence[tuple[int, ...]]

    @staticmethod
    def split(operands: Sequence[Any], axes: Sequence[tuple[int, ...]]) -> ViewParts:
        first_step = len(operands) - 2 * len(axes)
        first_size = first_step + len(axes)
        return ViewParts(operands[:first_step], operands[first_step:first_size], operands[first_size:], axes)

    @staticmethod
    def of(view: Node) -> ViewParts:
        return ViewParts.split(view.inputs[1:], view.attrs["axes"])


def declared_sizes(array: Value) -> Sequence[Value] | None:
    """The sizes that the node which makes an array was given, if one makes it."""
    match array.node.kind:
        case "array::empty" | "array::map":
            return array.node.inputs
        case "array::reshape":
            return array.node.inputs[1:]
        case "array::view":
            return ViewParts.of(array.node).sizes
    return None


def allocate(type_: Array, sizes: Sequence[int]) -> np.ndarray[Any, Any]:
    memory = np.zeros([sizes[axis] for axis in type_.order], type_.dtype)
    return memory if type_.in_c_order else memory.transpose(np.argsort(type_.order))


def _view(base: np.ndarray[Any, Any], *operands: int, axes: tuple[tuple[int, ...], ...]) -> np.ndarray[Any, Any]:
    starts, steps, sizes, _ = ViewParts.split(operands, axes)
    corner: Any = (*(slice(max(start, 0), None) for start in starts), ...)
    strides = [step * sum(base.strides[axis] for axis in moved) for step, moved in zip(steps, axes)]
    return np.lib.stride_tricks.as_strided(base[corner], sizes, strides)


def _element(array: np.ndarray[Any, Any], indices: tuple[int, ...]) -> tuple[int, ...]:
    assert all(0 <= i < n for i, n in zip(indices, array.shape)), f"{indices} is outside {array.shape}: no guard held"
    return indices


def _store(array: np.ndarray[Any, Any], value: Any, *indices: int) -> None:
    array[_element(array, indices)] = value


def _sort(out: np.ndarray[Any, Any], keys: np.ndarray[Any, Any] | None = None) -> None:
    out[:] = np.sort(out) if keys is None else np.argsort(keys)


def _in_order(vector: np.ndarray[Any, Any]) -> Any:
    return np.all(vector[:-1] <= vector[1:]) & ~np.isnan(vector).any()


def _check_access(array: Value, element: Value, indices: Sequence[Value]) -> str | None:
    if not isinstance(array.type, Array) or [index.type for index in indices] != [I64] * array.type.rank:
        return "it needs an array, and an i64 for each axis"
    return None if element.type == Scalar(array.type.dtype.type) else f"{array.type} does not hold {element.type}"


def _check_map(node: Node) -> str | None:
    (body,) = node.blocks
    if len(body.params) != len(node.inputs) or len(body.results) != len(node.outputs):
        return "its block needs an index for each size, and one result for each output"
    if node.kind == "array::reduce":
        return None if node.attrs["op"] in REDUCTIONS else f"its op must be one of {', '.join(REDUCTIONS)}"
    return _check_access(node.output, body.results[0], body.params)


def _check_assign(node: Node) -> str | None:
    target, source = (value.type for value in node.inputs)
    alike = isinstance(target, Array) and isinstance(source, Array) and target.rank == source.rank
    return None if alike and dtype_of(node.inputs[0]) == dtype_of(node.inputs[1]) else "its arrays are not alike"


_FRESH, _UPDATE = Effect.READS | Effect.ALLOCATES, Effect.READS | Effect.WRITES

# `private`: scratch space for one iteration of a loop, of which each thread has its own.
# `storage` and `buffers`: where its memory comes from, once `assign_buffers` has decided.
_EMPTY = {"zeroed": bool, "private": bool, "storage": str, "buffers": int}
declare("array::empty", "*sizes", Level.NATIVE, effects=Effect.ALLOCATES, attributes=_EMPTY)
# The arrays whose memory the next allocation must leave alone. The first `sharing` of them may be in that allocation's
# own buffers, and so may the published arrays with these numbers.
_LIVE = {"sharing": int, "published": tuple}
declare("array::live", "*arrays", Level.LOOPS, effects=Effect.RAISES, attributes=_LIVE, evaluate=lambda *_, **__: None)
declare(
    "array::size", "array", Level.NATIVE, attributes={"axis": int}, evaluate=lambda a, axis: np.int64(a.shape[axis])
)
declare("array::same", "a, b", Level.NATIVE, evaluate=lambda a, b: np.bool_(a is b))
declare("array::is_dense", "array", Level.NATIVE, evaluate=lambda array: np.bool_(array.flags.c_contiguous))
declare("array::view", "base, *starts_steps_sizes", Level.NATIVE, attributes={"axes": tuple}, evaluate=_view)
declare(
    "array::reshape",
    "dense, *sizes",
    Level.NATIVE,
    attributes={"is_view": bool},  # otherwise a new array that is known by no other shape may simply take this one
    evaluate=lambda array, *sizes, is_view=False: array.reshape(sizes),
)
declare(
    "array::load",
    "array, *indices",
    Level.NATIVE,
    effects=Effect.READS,
    evaluate=lambda array, *indices: array[_element(array, indices)],
    check=lambda node: _check_access(node.inputs[0], node.output, node.inputs[1:]),
)
declare(
    "array::store",
    "array, value, *indices",
    Level.NATIVE,
    effects=Effect.WRITES,
    evaluate=_store,
    check=lambda node: _check_access(node.inputs[0], node.inputs[1], node.inputs[2:]),
)
declare(
    "array::matmul", "out, a, b", Level.NATIVE, effects=_UPDATE, evaluate=lambda out, a, b: np.matmul(a, b, out=out)
)
# NumPy's own sort, of a vector with no gaps. With `keys`, the vector holds 0, 1, 2, ... and is sorted by those.
declare("array::sort", "vector, *keys", Level.NATIVE, effects=_UPDATE, evaluate=_sort)
declare("array::in_order", "vector", Level.ARRAYS, effects=Effect.READS, evaluate=_in_order)

# An array is extents and a block that gives the element at an index. With `sweep`, the block is one reduction along
# a slow axis, which is best computed a row at a time.
declare("array::map", "*sizes", Level.ARRAYS, effects=_FRESH, blocks=1, attributes={"sweep": bool}, check=_check_map)
# One of `REDUCTIONS` over all the values that the block gives. The first index varies slowest. A GPU's kernels keep it
# among their loops, since the threads that share it must know the op. There it may have several totals, of one op.
# `as_blas`: NumPy would leave this sum to BLAS, which is less accurate than its own pairwise sum.
_REDUCE = {"op": str, "across": str, "as_blas": bool}
declare("array::reduce", "*sizes", Level.NATIVE, blocks=1, attributes=_REDUCE, check=_check_map)
# Reads all of `source` before it writes any of `target`.
declare("array::assign", "target, source", Level.ARRAYS, effects=_UPDATE, evaluate=np.copyto, check=_check_assign)
