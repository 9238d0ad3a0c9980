"""The type of a generic op's result, found by tracing its decomposition on a scratch graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.schema import Level
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.ir.types import ANY, I64, NEVER, Array, Literal, Object, Record, Scalar, Type, alternatives
from nbcompiler.library.registry import narrow, rule_for, trace
from nbcompiler.library.sequences import items_of
from nbcompiler.library.traced import (
    NeedsConstant,
    Number,
    Traced,
    Tracer,
    Unsupported,
    from_slots,
    is_array,
    type_of_traced,
)
from nbcompiler.ops.arrays import array_type
from nbcompiler.ops.regions import is_endless
from nbcompiler.ops.slots import is_native, slot_types

MOST_REMEMBERED = 4096

CERTAIN: dict[str, Type] = {
    **dict.fromkeys(("py::truth", "py::not", "py::is", "py::contains", "builtins::bool"), Scalar(bool)),
    **dict.fromkeys(("builtins::len", "builtins::int"), Scalar(int)),
    "builtins::isinstance": Scalar(bool),
    "builtins::float": Scalar(float),
    "prim::ListConstruct": Object("list"),
    "py::new_cell": Object("cell"),
}
"""What some ops give even when Python runs them."""

LIST_READERS = (
    "prim::ListConstruct",
    "py::iterable",
    "py::contains",
    "builtins::len",
    "builtins::min",
    "builtins::max",
)
ITERATORS = ("builtins::zip", "builtins::enumerate", "builtins::reversed")


class Prediction(NamedTuple):
    types: Sequence[Type]
    refusal: str | None = None
    """Why there is no native form, if there is none."""
    primitives: frozenset[str] = frozenset()
    wants_constant: int | None = None
    """The input that stands in the way by not being a constant."""


_remembered: dict[Hashable, Prediction] = {}


def type_at_use(value: Value) -> Type:
    return Literal(value.constant) if value.is_constant else value.type


def predict(node: Node) -> Prediction:
    """For a loop, the type of its item. For any other node, those of its outputs."""
    types = [type_at_use(value) for value in node.inputs[: 1 if node.kind == "prim::Loop" else None]]
    count = 1 if node.kind == "prim::Loop" else len(node.outputs)
    if NEVER in types:
        return Prediction([NEVER] * count)
    if node.kind == "prim::Loop" and is_endless(node.inputs[0]):
        return Prediction([Literal(None)])
    refusal = _refusal(node, types)
    if refusal is None:
        key = node.kind, *types, *node.attrs.items()
        if key not in _remembered:
            if len(_remembered) >= MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = _by_tracing(node, types)
        if _remembered[key].refusal is None:
            return _remembered[key]
        return _remembered[key]._replace(types=_when_hosted(node, types, count))
    return Prediction(_when_hosted(node, types, count), refusal)


def _when_hosted(node: Node, types: Sequence[Type], count: int) -> list[Type]:
    if node.kind == "prim::TupleConstruct":
        return [Record(tuple, tuple(types))]
    if node.kind in ("py::bound", "py::iterable") and len(alternatives(types[0])) == 1:
        return [types[0]]
    return [CERTAIN.get(node.kind, ANY)] * count


def _refusal(node: Node, types: Sequence[Type]) -> str | None:
    if node.kind != "prim::Loop" and rule_for(node) is None:
        return "it has no native form"
    for type_ in types:
        if not is_native(type_):
            return "the type of an operand is known only at run time" if type_ == ANY else f"it works on {_name(type_)}"
    if node.kind == "prim::ListConstruct" and not all(_only_reads(*use) for use in node.output.uses):
        return "the list may be changed or kept"
    if node.kind in ITERATORS:
        users = [user for user, _ in node.output.uses]
        if len(users) != 1 or users[0].block is not node.block or users[0].kind not in (*ITERATORS, "py::iterable"):
            return "the iterator is not used by just one loop"
    return None


def _name(type_: Type) -> str:
    return f"a Python {type_.name}" if isinstance(type_, Object) else str(type_)


def _only_reads(user: Node, slot: int) -> bool:
    is_index = user.kind in ("py::getitem", "py::setitem") and slot == 1
    return (
        is_index
        or user.kind.startswith("np::")
        or user.kind in LIST_READERS
        or (user.kind == "py::method" and slot > 0)
    )


def _by_tracing(node: Node, types: Sequence[Type]) -> Prediction:
    scratch = Graph(Level.ARRAYS)
    b, sizes = Tracer(scratch.block.end), dict[Value, Size]()
    operands = [_stand_in(b, type_, sizes) for type_ in types]
    try:
        if node.kind == "prim::Loop":
            results = [items_of(b, narrow(b, operands[0], None)).at(b.uninitialized(I64))]
        else:
            results = trace(b, node, operands)
    except Unsupported as error:
        blocker = error.operand if isinstance(error, NeedsConstant) else error
        return Prediction(
            [], str(error), wants_constant=next((k for k, x in enumerate(operands) if x is blocker), None)
        )
    predicted = [_named_sizes(b, result, lambda value: _extent(value, sizes)) for result in results]
    return Prediction(predicted, primitives=frozenset(inner.kind for inner in scratch.walk()))


def _stand_in(b: Tracer, type_: Type, sizes: dict[Value, Size]) -> Traced:
    if isinstance(type_, Record) and type_.cls is tuple:
        return tuple(_stand_in(b, field, sizes) for field in type_.fields)
    traced = from_slots(b, type_, (b.graph.block.head.add_output(slot) for slot in slot_types(type_)))
    if isinstance(type_, Scalar) and type_.size:
        sizes[traced.value] = type_.size
    return traced


def _extent(value: Value, sizes: dict[Value, Size], depth: int = 0) -> Extent:
    """A size as the reader would name it. Only a constant is relied on: `n - 2` stands for `max(n - 2, 0)`."""
    node = value.node
    if value.is_constant or value in sizes:
        return sizes.get(value) or int(value.constant)
    if node.kind == "array::size":
        return array_type(node.inputs[0]).shape[int(node.attrs["axis"])]
    combine = {"index::add": Size.__add__, "index::sub": Size.__sub__, "index::mul": Size.__mul__}.get(node.kind)
    if node.kind == "scalar::max" and node.inputs[1].constant == 0:
        return _extent(node.inputs[0], sizes, depth)
    if combine is None or depth > 8:
        return None
    left, right = (_extent(operand, sizes, depth + 1) for operand in node.inputs)
    size = None if left is None or right is None else combine(Size.of(left), Size.of(right))
    return None if size is None or size.is_constant or len(str(size)) > 24 else size


def _named_sizes(b: Tracer, x: Traced, extent: Callable[[Value], Extent]) -> Type:
    type_ = type_of_traced(x)
    if is_array(x) and isinstance(type_, Array):
        return replace(type_, shape=tuple(map(extent, b.shape(x))))
    if isinstance(x, Number) and type_ == Scalar(int) and isinstance(size := extent(x.value), Size):
        return Scalar(int, size)
    return Record(tuple, tuple(_named_sizes(b, item, extent) for item in x)) if type(x) is tuple else type_
