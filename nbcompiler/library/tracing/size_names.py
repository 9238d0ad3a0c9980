"""From the index arithmetic that computes a size to its name in a type, such as `n - 2` or `(n + 1)//2`."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from nbcompiler.ir.graph import Value
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.ops.arrays import array_type

LONGEST_NAME = 80

ALGEBRA: dict[str, Callable[[Size, Size], Size]] = {
    "index::add": Size.__add__,
    "index::sub": Size.__sub__,
    "index::mul": Size.__mul__,
    "scalar::floordiv": Size.__floordiv__,
}


def named_extent(value: Value, names: Mapping[Value, Size]) -> Extent:
    """A size as the reader would name it. Only a constant is relied on: `n - 2` stands for `max(n - 2, 0)`."""
    if value.is_constant:
        return int(value.constant)
    found: dict[Value, Size | None] = dict(names)

    def name(value: Value) -> Size | None:
        if value not in found:
            size = derive(value)
            found[value] = None if len(str(size)) > LONGEST_NAME else size
        return found[value]

    def derive(value: Value) -> Size | None:
        node = value.node
        if value.is_constant:
            return Size.of(int(value.constant))
        if node.kind == "array::size":
            extent = array_type(node.inputs[0]).shape[node.attrs["axis"]]
            return None if extent is None else Size.of(extent)
        if node.kind not in (*ALGEBRA, "scalar::max", "scalar::shr"):
            return None
        left, right, number = name(node.inputs[0]), name(node.inputs[1]), node.inputs[1].constant
        if left is None or right is None:
            return None
        if node.kind == "scalar::shr":
            return left // Size.of(2 ** int(number)) if number in range(63) else None
        if node.kind in ALGEBRA:
            return ALGEBRA[node.kind](left, right)
        return left if number == 0 else None

    size = name(value)
    return None if size is None or size.is_constant else size
