"""The type of a generic op's result, found by tracing its decomposition on a scratch graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.abi.slots import is_native, slot_types
from nbcompiler.ir.control import BRANCHES, enclosing_loops, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import identity
from nbcompiler.ir.schema import Level
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.ir.types import ANY, I64, NEVER, Array, Literal, Object, Record, Ref, Scalar, Type, alternatives
from nbcompiler.library.python.iteration import as_plain, items_of
from nbcompiler.library.tracing.apply import narrow, trace
from nbcompiler.library.tracing.conversions import from_slots
from nbcompiler.library.tracing.queries import is_array, type_of_traced
from nbcompiler.library.tracing.rules import may_be_native
from nbcompiler.library.tracing.size_names import named_extent
from nbcompiler.library.tracing.tracer import NeedsConstant, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.values.typeof import RANDOM

MOST_REMEMBERED = 4096
UNKNOWN_OPERAND = "the type of an operand is known only at run time"

CERTAIN: dict[str, Type] = {
    **dict.fromkeys(("py::truth", "py::not", "py::is", "py::contains", "builtins::bool"), Scalar(bool)),
    **dict.fromkeys(("builtins::len", "builtins::int"), Scalar(int)),
    "builtins::isinstance": Scalar(bool),
    "builtins::float": Scalar(float),
    "prim::ListConstruct": Object("list"),
    "prim::DictConstruct": Object("dict"),
    "py::new_cell": Object("cell"),
}
"""What some ops give even when Python runs them."""

READ_AHEAD = ("py::peek", "py::entry", "py::appender", "py::captured")
"""The host reads these before a region starts."""
GLUE = {"prim::Constant", "prim::Uninitialized", "prim::TupleConstruct", "py::slice", "py::iterable", *READ_AHEAD}
GLUE |= {"py::reread", "py::bound", "py::publish", "py::new_cell", "py::read_cell", "py::write_cell"}
GLUE |= {
    "py::has_class",
    "py::as_class",
    "py::other_class",
    "py::are_tuples",
    "py::foreseen",
    "py::covered",
    "py::likely",
    "composite::arguments_fit",
    "composite::items_of_list",
    "composite::as_it_is",
}
"""Ops that only pass values about. They run wherever their neighbours do, and have no placement of their own."""

LIBRARY_FAMILIES = ("np::", "scipy::", "nn::", "composite::")
READING_METHODS = {name for cls in (np.ndarray, np.ufunc, np.random.Generator) for name in dir(cls)} - {"shuffle"}
LIST_READERS = ("py::iterable", "py::spread", "builtins::len")
MAKE_OBJECTS = ("prim::ListConstruct", "prim::DictConstruct", "py::new_container", "py::new_cell", "py::new")
ITERATORS = ("builtins::zip", "builtins::enumerate", "builtins::reversed", "itertools::product", "np::ndindex")
FORMATTING = ("py::format", "py::join", "builtins::str")
ROUTINES = frozenset(["random::draw", "array::gufunc", "array::fortran", "array::sort", "array::in_order"])
"""Done once, these are no quicker than NumPy's own routine. What they gain is that a loop around them can be native."""


class Prediction(NamedTuple):
    types: Sequence[Type]
    refusal: str | None = None
    """Why there is no native form, if there is none."""
    primitives: frozenset[str] = frozenset()
    wants_constant: int | None = None
    """The input that stands in the way by not being a constant."""
    equalities: Sequence[tuple[Extent, Extent]] = ()
    """The sizes that it needs to be equal."""
    widenings: Sequence[Ref] = ()
    """What it stores in objects that their types do not hold yet."""
    unknowns: Collection[Size] = ()
    """A placeholder for each length of a result that has no name. Results that share a length share its placeholder."""
    types_with_unknowns: Sequence[Type] = ()
    is_batch: bool = False
    is_library_call: bool = False

    @property
    def is_routine(self) -> bool:
        """Whether the native form is for the CPU alone, and is worth having only if it is a batch or is in a loop."""
        return self.is_batch or not ROUTINES.isdisjoint(self.primitives)


_remembered: dict[Hashable, tuple[Prediction, object]] = {}


def type_at_use(value: Value) -> Type:
    return Literal(value.constant) if value.is_constant else value.type


def live_arms(branch: Node) -> list[Block]:
    """The arms that are predicted to run. A handler is not, nor a cold arm, nor one that the test's type rules out."""
    test = type_at_use(branch.inputs[0]) if branch.inputs else Literal(True)
    if "cold" in branch.attrs and test != NEVER:
        return [branch.blocks[1 - branch.attrs["cold"]]]
    if isinstance(test, Literal):
        return [branch.blocks[0 if test.value else 1]]
    return [] if test == NEVER else branch.blocks[: 1 if branch.attrs.get("usual") else 2]


def warm_blocks(node: Node) -> list[Block]:
    """The blocks that are compiled. Native code hands Python an arm that just raises, whole."""
    if node.kind not in BRANCHES:
        return node.blocks
    return [arm for arm in live_arms(node) if not any(inner.kind == "prim::Raise" for inner in arm) or has_loop(arm)]


def warm_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Some nodes and all that is compiled inside them, in the order of the text."""
    found = []
    for node in nodes:
        found.append(node)
        for block in warm_blocks(node):
            found += warm_nodes(list(block))
    return found


def is_reached(node: Node) -> bool:
    """Whether a node is among the warm ones."""
    return node.parent is None or (node.block in warm_blocks(node.parent) and is_reached(node.parent))


def live_nodes(block: Block) -> Iterator[Node]:
    for node in block:
        yield node
        for inner in live_arms(node) if node.kind in BRANCHES else node.blocks:
            yield from live_nodes(inner)


def predict(node: Node) -> Prediction:
    """For a loop, the type of its item. For any other node, those of its outputs."""
    types = [type_at_use(value) for value in node.inputs[: 1 if node.kind == "prim::Loop" else None]]
    count = 1 if node.kind == "prim::Loop" else len(node.outputs)
    if NEVER in types and node.kind != "prim::TupleConstruct":
        return Prediction([NEVER] * count)
    if node.kind == "prim::Loop" and is_endless(node.inputs[0]):
        return Prediction([Literal(None)])
    refusal = _refusal(node, types)
    if refusal is None:
        key = node.kind, _expected(node), *types, *((name, identity(value)) for name, value in node.attrs.items())
        if key not in _remembered:
            if len(_remembered) >= MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = _by_tracing(node, types), dict(node.attrs)  # the attributes keep their ids from reuse
        prediction = _remembered[key][0]
        made = zip(node.outputs, prediction.types)
        if prediction.refusal is not None:
            return prediction._replace(types=_when_hosted(node, types, count))
        if not any(
            isinstance(type_, Record) and type_.cls is list and not is_only_read(value) for value, type_ in made
        ):
            return prediction
        refusal = "Python code works on this list too"
    return Prediction(_when_hosted(node, types, count), refusal)


def _expected(node: Node) -> Type:
    """Inference gives a node that makes an object the object's type beforehand."""
    return node.output.type if node.kind in MAKE_OBJECTS and isinstance(node.output.type, Ref) else ANY


def _when_hosted(node: Node, types: Sequence[Type], count: int) -> list[Type]:
    if node.kind == "prim::TupleConstruct":
        return [Record(tuple, tuple(types))]
    if node.kind in ("py::bound", "py::iterable", "py::as_class") and len(alternatives(types[0])) == 1:
        return [types[0]]
    if node.kind == "prelude::usually":  # or a formula would be inlined again where it hands on a rare case
        return [Literal(True)]
    if node.kind == "py::new_container":
        return [Object(node.attrs["of"].__name__)]
    if node.kind == "py::call" and types[0] == Literal(Random):
        return [RANDOM]
    return [CERTAIN.get(node.kind, ANY)] * count


def _refusal(node: Node, types: Sequence[Type]) -> str | None:
    if node.kind != "prim::Loop" and not may_be_native(node):
        return "it has no native form"
    for type_ in types:
        if not is_native(type_):
            return UNKNOWN_OPERAND if type_ == ANY else f"it works on {_name(type_)}"
    if node.kind in ITERATORS:
        users = [user for user, _ in node.output.uses if _is_predicted_to_run(user, node)]
        is_nearby = len(users) == 1 and len(enclosing_loops(users[0])) == len(enclosing_loops(node))
        if not is_nearby or not _uses_up(users[0]):
            return "the iterator is not used by just one loop"
    return None


def _name(type_: Type) -> str:
    return f"a Python {type_.name}" if isinstance(type_, Object) else str(type_)


def _uses_up(user: Node) -> bool:
    return user.kind in (*ITERATORS, "py::iterable", "prim::TupleUnpack")


def _is_predicted_to_run(user: Node, definition: Node) -> bool:
    """Leaves out the generic clone of a use, which stands in the other arm of a test that is predicted to hold."""
    around = [user, *user.ancestors()]
    clones = (
        node
        for node in around
        if node.parent and node.parent.attrs.get("usual") and not definition.is_inside(node.parent)
    )
    return not any(node.parent and node.block is node.parent.blocks[1] for node in clones)


def is_only_read(display: Value) -> bool:
    """Whether a list is neither changed nor kept, so that it need be no more than its items."""
    return all(
        user.kind.startswith(LIBRARY_FAMILIES)
        or user.kind in LIST_READERS
        or (user.kind == "prim::Loop" and slot == 0)
        or (user.kind in OPERATORS | IN_PLACE and slot == 1 and isinstance(user.inputs[0].type, Array))
        or (
            user.kind in ("prim::ListConstruct", "prim::TupleConstruct")
            and is_only_read(user.output)
            and _is_never_opened(user)
        )
        or (user.kind in ("py::getitem", "py::setitem") and slot == 1)
        or (user.kind == "py::setitem" and slot == 2 and isinstance(user.inputs[0].type, Array))
        or (user.kind in ("py::getitem", "prim::TupleUnpack") and user.inputs[-1].node.kind != "py::slice")
        or (user.kind == "py::contains" and slot == 0)
        or (user.kind == "py::method" and slot > 0 and user.attrs["name"] in READING_METHODS)
        for user, slot in display.uses
    )


def _is_never_opened(display: Node) -> bool:
    return not any(
        user.kind in ("py::getitem", "prim::TupleUnpack", "py::iterable") and not slot
        for user, slot in display.output.uses
    )


class _Scratch(Tracer):
    """Notes which integers the guards compare."""

    def __init__(self, anchor: Node) -> None:
        super().__init__(anchor)
        self.compared: dict[Value, Sequence[Value]] = {}
        self.required: list[Sequence[Value]] = []

    def pure(self, kind: str, inputs: Sequence[Value], type_: Type, **attrs: Any) -> Value:
        result = super().pure(kind, inputs, type_, **attrs)
        if kind == "scalar::eq" and inputs[0].type == I64:
            self.compared[result] = inputs
        return result

    def leave_unless(self, test: Value) -> None:
        self.required += [self.compared.pop(test)] if test in self.compared else []


def _by_tracing(node: Node, types: Sequence[Type]) -> Prediction:
    scratch = Graph(Level.ARRAYS)
    b, sizes = _Scratch(scratch.block.end), dict[Value, Size]()
    b.expected = _expected(node)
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
    name, unknowns = cache(partial(named_extent, names=sizes)), dict[Value, Size]()

    def name_or_placeholder(size: Value) -> Extent:
        return unknowns.setdefault(size, Size.of(f"?{len(unknowns)}")) if name(size) is None else name(size)

    predicted = [_named_sizes(b, result, name, name) for result in results]
    placeheld = [_named_sizes(b, result, name_or_placeholder, name) for result in results]
    equalities = [(name(first), name(second)) for first, second in b.required]
    primitives = frozenset(inner.kind for inner in scratch.walk())
    prediction = Prediction(predicted, None, primitives, equalities=equalities, widenings=b.widenings)
    prediction = prediction._replace(is_batch=b.is_batch, is_library_call=b.is_library_call)
    if unknowns:
        return prediction._replace(unknowns=set(unknowns.values()), types_with_unknowns=placeheld)
    return prediction


def _stand_in(b: Tracer, type_: Type, sizes: dict[Value, Size]) -> Traced:
    if isinstance(type_, Record) and type_.cls is tuple:
        return tuple(_stand_in(b, field, sizes) for field in type_.fields)
    traced = from_slots(b, type_, (b.graph.block.head.add_output(slot) for slot in slot_types(type_)))
    if isinstance(type_, Scalar) and type_.size:
        sizes[traced.value] = type_.size
    return traced


def _named_sizes(b: Tracer, x: Traced, length: Callable[[Value], Extent], count: Callable[[Value], Extent]) -> Type:
    """`length` names the axes of arrays, and `count` names ints."""
    type_ = type_of_traced(x)
    if is_array(x) and isinstance(type_, Array):
        return replace(type_, shape=tuple(map(length, b.shape(x))))
    if isinstance(x, Number) and type_ == Scalar(int) and isinstance(size := count(x.value), Size):
        return Scalar(int, size)
    if isinstance(type_, Record) and type(as_plain(x)) in (tuple, list):
        return Record(type_.cls, tuple(_named_sizes(b, item, length, count) for item in as_plain(x)))
    return type_
