"""Find the first op of a call whose shapes do not fit, without running any of the user's code.

The typed graph is followed with this call's sizes and numbers, so branches that those decide are taken as the call
would take them. Each op is traced, which is cheap at any size. If a guard then fails for certain, or the op has no
native form, NumPy itself is given stand-ins of the same shapes, and words the mistake.
"""

from __future__ import annotations

import enum
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.abi.slots import is_native, slot_types
from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.effects import WRITES_FILES
from nbcompiler.explore.shapes import Shapes
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import NEVER, Array, Literal, Record, Scalar, Type
from nbcompiler.library.tracing.apply import trace
from nbcompiler.library.tracing.conversions import from_slots
from nbcompiler.library.tracing.queries import known, type_of_traced
from nbcompiler.library.tracing.rules import may_be_native
from nbcompiler.library.tracing.tracer import Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import allocate
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.values.typeof import type_of

ON_ARRAYS = ("np::", "scipy::", "py::method", "py::getitem", "py::setitem", "py::set_shape", *OPERATORS, *IN_PLACE)
DISPLAYS = {"prim::TupleConstruct": tuple, "prim::ListConstruct": list, "py::slice": slice}
PASSING = ("py::bound", "py::likely")
PLAIN = bool | int | float | str | np.number | np.bool_ | None
ABOUT_SHAPES = re.compile(r"shape|dimension|axis|axes|size|length|broadcast|indices|subscript|square|[12]-?[dD]\b")
LARGEST_KEPT = 8
"""For a first trial, longer axes are shortened, in a way that keeps which of them are equal."""


class Trial(enum.Enum):
    FITS = enum.auto()
    FAILS = enum.auto()
    """A guard fails, as it also does for some rare cases that are no mistakes."""
    UNKNOWN = enum.auto()
    """The op has no native form for these operands."""


class Misfit(NamedTuple):
    node: Node
    problem: str
    is_certain: bool
    """Whether the call surely gets there, unless something else raises first."""


def first_misfit(compilation: Compilation, shapes: Shapes) -> Misfit | None:
    typed = [stage.graph for stage in compilation.stages if stage.name == "infer types"]
    if not typed or compilation.subject is None:
        return None
    walk = _Walk(shapes, {key: value for key, (_, value) in compilation.subject.variables.items()})
    for param, argument in zip(typed[-1].inputs, compilation.subject.arguments or ()):
        walk.types[param] = _exact_type(argument)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return next(walk.block(typed[-1].block, is_certain=True), None)


def _exact_type(value: Any) -> Type:
    if type(value) is tuple:
        return Record(tuple, tuple(map(_exact_type, value)))
    type_ = Literal(value) if isinstance(value, PLAIN) else type_of(value)
    return replace(type_, shape=value.shape) if isinstance(type_, Array) else type_


class _Trace(Tracer):
    has_failed = False

    def leave_unless(self, test: Value) -> None:
        self.has_failed |= test.is_constant

    def leave_to_library(self) -> None:
        """What follows still describes the result, and guards what it needs."""

    def exact_type(self, x: Traced) -> Type:
        if isinstance(x := known(x), PLAIN):
            return Literal(x)
        return Record(type(x), tuple(map(self.exact_type, x))) if type(x) in (tuple, list) else type_of_traced(x)


class _Walk:
    def __init__(self, shapes: Shapes, variables: dict[Any, Any]) -> None:
        self.shapes, self.variables, self.types = shapes, variables, dict[Value, Type]()

    def type_of(self, value: Value) -> Type:
        return Literal(value.constant) if value.is_constant else self.types.get(value) or self._with_sizes(value.type)

    def _with_sizes(self, type_: Type) -> Type:
        if isinstance(type_, Array):
            return replace(type_, shape=tuple(map(self.shapes.length, type_.shape)))
        if isinstance(type_, Record):
            return replace(type_, fields=tuple(map(self._with_sizes, type_.fields)))
        return Scalar(type_.cls) if isinstance(type_, Scalar) else type_

    def block(self, block: Block, is_certain: bool) -> Iterator[Misfit]:
        for node in block:
            if node.kind == "prim::If":
                test = self.type_of(node.inputs[0])
                arms = [node.blocks[0 if test.value else 1]] if isinstance(test, Literal) else node.blocks
                arms = arms[:1] if node.attrs.get("usual") else arms
                for arm in arms:
                    yield from self.block(arm, is_certain and len(arms) == 1)
                for output, *results in zip(node.outputs, *(arm.results for arm in arms)):
                    if len(given := {self.type_of(result) for result in results} - {NEVER}) == 1:
                        self.types[output] = given.pop()
            elif node.kind == "prim::Try" and any(map(_is_handler, node.blocks[1].walk())):
                continue  # the program may count on the error
            elif node.blocks:
                yield from self.block(node.blocks[0], is_certain)
            elif problem := self.shapes.misfit(node) or self._follow(node):
                yield Misfit(node, problem, is_certain)

    def _follow(self, node: Node) -> str | None:
        types = [self.type_of(value) for value in node.inputs]
        if node.kind in DISPLAYS and isinstance(node.output.type, Record):
            self.types[node.output] = Record(DISPLAYS[node.kind], tuple(types))
        elif node.kind in PASSING:
            self.types[node.output] = types[0]
        elif node.kind == "py::peek" and isinstance(node.output.type, Array | Scalar):
            self.types[node.output] = _exact_type(self.variables[node.attrs["variable"].key])
        elif types and NEVER not in types and (trial := self._trace(node, types)) is not Trial.FITS:
            return self._numpys_complaint(node, types, trial)
        return None

    def _trace(self, node: Node, types: Sequence[Type]) -> Trial:
        """If the op fits these very operands, the types of its results are noted."""
        is_plain = all(isinstance(leaf, Array | Scalar | Literal) for type_ in types for leaf in leaves(type_))
        if not (may_be_native(node) and is_plain and all(map(is_native, types))):
            return Trial.UNKNOWN
        b = _Trace(Graph(Level.ARRAYS).block.end)
        operands = [from_slots(b, t, (b.graph.block.head.add_output(slot) for slot in slot_types(t))) for t in types]
        try:
            results = trace(b, node, operands)
        except Unsupported:
            return Trial.UNKNOWN
        if b.has_failed:
            return Trial.FAILS
        self.types.update(zip(node.outputs, map(b.exact_type, results)))
        return Trial.FITS

    def _numpys_complaint(self, node: Node, types: Sequence[Type], trial: Trial) -> str | None:
        """The error must be the same for other elements, strides and unknown numbers, and so be due to shapes alone."""
        arrays = [leaf for type_ in types for leaf in leaves(type_) if isinstance(leaf, Array)]
        name = str(node.attrs.get("name", node.kind.rpartition("::")[2]))
        is_method = node.kind == "py::method"
        if not arrays or not node.kind.startswith(ON_ARRAYS) or (is_method and not isinstance(types[0], Array)):
            return None
        if name in WRITES_FILES or "random" in node.kind:
            return None
        long = sorted({n for array in arrays for n in array.shape if isinstance(n, int) and n > LARGEST_KEPT})
        shortened = dict(zip(long, itertools.count(LARGEST_KEPT + 1)))
        if trial is Trial.UNKNOWN and not _error_of(node, types, 0, shortened):
            return None
        if not (error := _error_of(node, types, 0, {})) or error != _error_of(node, types, 1, {}):
            return None
        operands = [f"%{value.name} is {self._spell(value)}" for value in _array_operands(node)]
        return f"{' and '.join(filter(None, [', '.join(operands[:-1]), *operands[-1:]]))}: {error}".lstrip(": ")

    def _spell(self, value: Value) -> str:
        """With the names of its sizes, where those tell all that is known."""
        is_named = self._with_sizes(value.type) == self.type_of(value)
        return self.shapes.spell(value.type if is_named else self.type_of(value))


def _is_handler(node: Node) -> bool:
    return bool(getattr(node.attrs.get("code"), "is_handler", False))


def _array_operands(node: Node) -> Iterator[Value]:
    for value in dict.fromkeys(node.inputs):
        if isinstance(value.type, Array):
            yield value
        elif value.node.kind in DISPLAYS:
            yield from _array_operands(value.node)


def _error_of(node: Node, types: Sequence[Type], trial: int, lengths: dict[int, int]) -> str | None:
    """On trial 0 all that is unknown is least. On trial 1 each unknown is larger, and differs from the others."""
    unknown = itertools.count(trial, trial).__next__
    assert node.schema.evaluate is not None
    try:
        node.schema.evaluate(*[_stand_in(type_, trial, unknown, lengths) for type_ in types], **node.attrs)
    except (ValueError, IndexError) as error:
        return " ".join(str(error).split()).rstrip(".") if ABOUT_SHAPES.search(str(error)) else None
    except Exception:  # it is some other mistake, or an operand has no stand-in
        return None
    return None


def _stand_in(type_: Type, element: int, unknown: Callable[[], int], lengths: dict[int, int]) -> Any:
    """Zeros take no memory until they are touched, and ones are a single element seen many times."""
    match type_:
        case Literal(value=value):
            return value
        case Scalar(cls=cls):
            return cls(unknown())
        case Array(dtype=dtype, shape=shape):
            sizes = [lengths.get(n, n) if isinstance(n, int) else 2 + unknown() for n in shape]
            if not element:
                return allocate(type_, sizes)
            return np.lib.stride_tricks.as_strided(np.full(1, element, dtype), sizes, [0] * len(sizes))
        case Record(cls=cls, fields=fields) if cls in DISPLAYS.values():
            items = [_stand_in(field, element, unknown, lengths) for field in fields]
            return slice(*items) if cls is slice else cls(items)
    raise TypeError(type_)
