"""Instances, named tuples and closure cells: fields that are read and written."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import partial
from types import CellType

from nbcompiler.abi.heap_layout import entry_width, offset_of
from nbcompiler.abi.slots import is_native
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import as_data, kinds_in, leaves
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import ANY, B8, CONTAINERS, NEVER, Array, Literal, Object, Ref
from nbcompiler.library.declare import decomposition
from nbcompiler.library.tracing.apply import narrow
from nbcompiler.library.tracing.conversions import as_index, holds_type, merge, read_value, write_value
from nbcompiler.library.tracing.queries import class_of, describe, type_of_traced
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Choice, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import new_block
from nbcompiler.ops.python import is_among
from nbcompiler.ops.values.classes import class_attribute
from nbcompiler.ops.values.typeof import type_of


def read_field(b: Tracer, ref: Ref, entry: Value, name: str) -> Traced:
    type_ = ref.field(name)
    if not is_native(type_):
        raise Unsupported(f"{name} holds a Python object")
    if type_ == NEVER:
        return UNDEFINED
    return read_value(b, b.add(entry, offset_of(ref, name)), type_, **b.describe_field(ref, name))


def write_field(b: Tracer, ref: Ref, entry: Value, name: str, value: Traced) -> None:
    """A value that the field's type does not hold yet widens it, and inference goes round again."""
    if ref.field(name) == ANY:
        raise Unsupported(f"{name} holds too many kinds of value")
    if not holds_type(ref.field(name), type_of_traced(value)):
        b.widen(ref, name, as_data(type_of_traced(value)) if ref.cls in CONTAINERS else type_of_traced(value))
    elif ref.field(name) != NEVER:
        write_value(b, b.add(entry, offset_of(ref, name)), ref.field(name), value, **b.describe_field(ref, name))


@decomposition("py::new", "py::new_cell")
def new(b: Tracer) -> Box:
    ref = b.allocated_type()
    address = new_block(b, max(entry_width(ref), 1))
    for name, type_ in ref.fields:
        if type_ != ANY:
            write_field(b, ref, address, name, UNBOUND)
    return Box(address, ref)


@decomposition("py::record", choices="keep")
def record(b: Tracer, *fields: Traced) -> Lazy:
    return Lazy(b.node.attrs["of"], fields)


def _instance(b: Tracer, x: Traced) -> Traced:
    """The op says which class was found to keep this attribute in its instances, with no descriptor in the way."""
    if class_of(x) is not b.node.attrs.get("of"):
        raise Unsupported(f".{b.node.attrs['name']} of {describe(x)} has no native form")
    return x


@decomposition("py::field")
def field(b: Tracer, owner: Traced, of_class: Traced = UNDEFINED) -> Traced:
    name = b.node.attrs["name"]
    if isinstance(owner := _instance(b, owner), Lazy):
        return owner.fields[owner.cls._fields.index(name)]  # type: ignore[attr-defined]
    if owner.type.field(name) in (NEVER, Literal(UNBOUND)):
        is_missing = of_class is UNBOUND or of_class is UNDEFINED
        b.guard(b.flag(not is_missing))  # Python raises even if nothing uses the attribute
        return UNDEFINED if is_missing else of_class
    return narrow(b, read_field(b, owner.type, owner.address, name), UNBOUND)


@decomposition("py::set_field", choices="keep")
def set_field(b: Tracer, owner: Traced, value: Traced) -> None:
    owner = _instance(b, narrow(b, owner, None))
    write_field(b, owner.type, owner.address, b.node.attrs["name"], value)
    b.did_write()


@decomposition("py::read_cell", on=CellType)
def read_cell(b: Tracer, cell: Box) -> Traced:
    return read_field(b, cell.type, cell.address, "value")


@decomposition("py::write_cell", on=CellType, choices="keep")
def write_cell(b: Tracer, cell: Box, value: Traced) -> None:
    write_field(b, cell.type, cell.address, "value", value)
    b.did_write()


def _is_of(b: Tracer, x: Traced) -> bool:
    return is_among(x, class_of(x), b.node.attrs["of"])


def _some_options(b: Tracer, x: Traced, is_kept: Callable[[Traced], bool]) -> Traced:
    kept = [pair for pair in (x.options if isinstance(x, Choice) else [(b.flag(True), x)]) if is_kept(pair[1])]
    return merge(b, kept) if kept else UNDEFINED


decomposition("py::has_class", choices="split")(_is_of)


@decomposition("py::as_class", choices="keep")
def as_class(b: Tracer, x: Traced) -> Traced:
    return _some_options(b, x, partial(_is_of, b))


@decomposition("py::other_class")
def other_class(b: Tracer, x: Traced) -> Traced:
    return _some_options(b, x, lambda option: option is not None and not _is_of(b, option))


@decomposition("py::as_result")
def as_result(b: Tracer, x: Traced) -> Traced:
    if class_of(x) is not b.node.attrs["of"]:
        raise Unsupported(f"the method gives {describe(x)}")
    return x


def _register_enum_attribute(name: str) -> None:
    @decomposition(name, on=Enum, choices="split")
    def attribute(b: Tracer, member: Enum) -> Traced:
        is_plain = class_attribute(type(member), name) is vars(Enum)[name]
        if not is_plain or any(
            isinstance(leaf, Array | Object | Ref) for leaf in leaves(type_of(getattr(member, name)))
        ):
            raise Unsupported(f"only Python reads this .{name}")
        return getattr(member, name)


_register_enum_attribute("name")
_register_enum_attribute("value")


def _of_kinds(b: Tracer, x: Traced, kinds: set[str]) -> Traced:
    def is_likely(option: Traced) -> bool:
        return kinds_in(type_of_traced(option)) <= kinds

    if not isinstance(x, Choice) or not any(is_likely(option) for _, option in x.options):
        return x
    b.guard(*(b.op("not", test) for test, option in x.options if not is_likely(option)))
    return _some_options(b, x, is_likely)


@decomposition("py::likely", choices="keep")
def likely(b: Tracer, x: Traced) -> Traced:
    if "kinds" in b.node.attrs:
        return _of_kinds(b, x, set(b.node.attrs["kinds"].split()))
    wanted = b.node.attrs["rank"], b.node.attrs["dtype"]
    for test, option in x.options if isinstance(x, Choice) else ():
        if isinstance(type_ := type_of_traced(option), Array) and (type_.rank, type_.dtype) == wanted:
            b.guard(test)
            return option
    return x


@decomposition("py::as_length")
def as_length(b: Tracer, x: Traced) -> Number:
    b.guard(b.op("le", 0, length := as_index(b, x)))
    return Number(length)


@decomposition("py::foreseen")
def foreseen(b: Tracer, entry: Traced) -> bool:
    return True


@decomposition("py::are_tuples")
def are_tuples(b: Tracer, *values: Traced) -> bool:
    return all(type(value) is tuple and len(value) == b.node.attrs["count"] for value in values)


def is_same_box(b: Tracer, left: Box, right: Box) -> Number:
    return Number(b.pure("scalar::eq", [left.address, right.address], B8))
