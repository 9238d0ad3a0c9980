"""Stand-ins to and from slots, joined over several paths, and as the integers that Python would make of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from itertools import islice
from typing import Any

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.slots import is_native, slot_types, union_layout
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import includes, join_all, leaves, widen, without_symbols
from nbcompiler.ir.types import I64, STR, Array, Literal, Record, Ref, Scalar, Type, Union, class_in
from nbcompiler.library.tracing.queries import (
    describe,
    is_array,
    is_string,
    machine_value,
    python_class,
    traced_fields,
    type_of_traced,
)
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Choice, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import constant_string, either, new_block, set_word, word
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.pairs import has_parts


def from_slots(b: Builder, type_: Type, slots: Iterator[Value]) -> Traced:
    match type_:
        case Literal(value=value):
            return value
        case Scalar(is_python=True):
            return Number(next(slots))
        case Array() if has_parts(type_):
            return b.pure("complex::join", [next(slots)], without_symbols(type_))
        case Scalar() | Array():
            return next(slots)
        case Ref():
            return Box(next(slots), type_)
        case Record(cls=cls, fields=fields):
            parts = tuple(from_slots(b, field, slots) for field in fields)
            if cls in (tuple, list):
                return cls(parts)
            return slice(*parts) if cls is slice else Lazy(cls, parts)
        case Union(members=members):
            layout = union_layout(type_)
            own = list(islice(slots, len(layout.slots)))
            options = (from_slots(b, m, (own[p] for p in places)) for m, places in zip(members, layout.places))
            return Choice(tuple((b.op("eq", own[0], tag), option) for tag, option in enumerate(options)))
    return UNDEFINED


def _places(b: Builder, address: Value, type_: Type) -> Iterator[tuple[Value, Type]]:
    offset = 0
    for slot in slot_types(type_):
        yield b.add(address, offset), slot
        offset += at.words_in(slot)


def read_value(b: Builder, address: Value, type_: Type, **attrs: Any) -> Traced:
    return from_slots(
        b, type_, iter([b.value("heap::get", [place], slot, **attrs) for place, slot in _places(b, address, type_)])
    )


def write_value(b: Builder, address: Value, type_: Type, x: Traced, **attrs: Any) -> None:
    for slot, (place, _) in zip(to_slots(b, x, type_), _places(b, address, type_)):
        b.insert("heap::set", [place, slot], **attrs)


def new_tuple(b: Builder, type_: Ref, length: Value) -> Box:
    header = new_block(b, b.add(b.mul(length, at.entry_width(type_)), at.header_words(tuple)))
    set_word(b, header, at.LENGTH, length)
    set_word(b, header, at.ENTRIES, b.add(header, at.header_words(tuple)))
    return Box(header, type_)


def _item_place(b: Builder, box: Box, position: Value) -> tuple[Value, Type]:
    offset = b.mul(position, at.entry_width(box.type))
    return b.add(word(b, box.address, at.ENTRIES), offset), box.type.field("item")


def fill_tuple(b: Builder, made: Box, start: Value, count: Value, item_at: Callable[[Value], Traced]) -> None:
    def put(position: Value) -> list[Value]:
        write_value(b, *_item_place(b, made, b.add(start, position)), item_at(position))
        return []

    put(b.index(0)) if count.constant == 1 else b.fold_over(0, count, [], put)


def _as_wider_tuple(b: Builder, x: Traced, type_: Ref) -> Value:
    if isinstance(x, Box):  # it may be a placeholder
        count = either(b, b.op("eq", x.address, 0), lambda: b.index(0), lambda: word(b, x.address, at.LENGTH))
        made = new_tuple(b, type_, count)
        fill_tuple(b, made, b.index(0), count, lambda position: read_value(b, *_item_place(b, x, position)))
        return made.address
    made = new_tuple(b, type_, b.index(len(x)))
    for position, item in enumerate(x):
        write_value(b, *_item_place(b, made, b.index(position)), item)
    return made.address


def reference(b: Builder, x: Traced) -> Value:
    """The word that stands for a string."""
    if not is_string(x):
        raise Unsupported(f"a string is needed here, not {describe(x)}")
    return to_slots(b, x, STR)[0]


def to_slots(b: Builder, x: Traced, type_: Type) -> list[Value]:
    """The slots that hold `x` as a value of `type_`, which must include it."""
    if x is UNDEFINED:
        return [_placeholder(b, slot) for slot in slot_types(type_)]
    if isinstance(x, Choice):
        return _select_slots(b, [(test, to_slots(b, option, type_)) for test, option in x.options])
    own = type_of_traced(x)
    if isinstance(type_, Union):
        layout = union_layout(type_)
        for tag, member in enumerate(type_.members):
            if holds_type(member, own):
                slots = [b.index(tag), *(_placeholder(b, slot) for slot in layout.slots[1:])]
                for place, slot in zip(layout.places[tag], to_slots(b, x, member)):
                    slots[place] = slot
                return slots
    elif holds_type(type_, own):
        if isinstance(type_, Record):
            fields = traced_fields(b, x)
            return [slot for field, part in zip(type_.fields, fields) for slot in to_slots(b, part, field)]
        if isinstance(type_, Literal):
            return []
        if class_in(type_) is tuple and isinstance(type_, Ref) and own != type_:
            return [_as_wider_tuple(b, x, type_)]
        if type(x) is str:
            return [constant_string(b, x)]
        return [x.address if isinstance(x, Box) else b.pairs(machine_value(b, x))]
    raise Unsupported(f"{own} arrives where {type_} was expected")


def holds_type(wide: Type, narrow: Type) -> bool:
    """Inclusion, leaving aside the names of sizes, which are only for the reader. Objects must be laid out alike."""
    wide, narrow = without_symbols(widen(wide) if class_in(wide) is tuple else wide), without_symbols(narrow)
    objects = (leaf for leaf in leaves(narrow) if isinstance(leaf, Ref) and leaf.cls not in (tuple, str))
    return includes(wide, narrow) and all(leaf in leaves(wide) for leaf in objects)


def _placeholder(b: Builder, slot: Type) -> Value:
    return b.constant(0, slot.dtype) if isinstance(slot, Scalar) else b.uninitialized(slot)


def _select_slots(b: Builder, options: Sequence[tuple[Value, list[Value]]]) -> list[Value]:
    *earlier, (_, slots) = options
    for test, own in reversed(earlier):
        slots = [_select(b, test, yes, no) for yes, no in zip(own, slots)]
    return slots


def _select(b: Builder, test: Value, yes: Value, no: Value) -> Value:
    if not isinstance(yes.type, Array):
        return b.select(test, yes, no)
    if yes is no or "prim::Uninitialized" in (yes.node.kind, no.node.kind):
        return no if yes.node.kind == "prim::Uninitialized" else yes
    branch = b.branch(test)
    for arm, array in zip(branch.blocks, (yes, no)):
        arm.end.add_input(array)
    return branch.add_output(join_all([yes.type, no.type]))


def merge(b: Builder, options: Sequence[tuple[Value, Traced]]) -> Traced:
    """One stand-in for the first option whose test holds. The last needs no test."""
    if len(options) == 1:
        return options[0][1]
    type_ = join_all([type_of_traced(option) for _, option in options])
    if not is_native(type_):
        raise Unsupported("the result may have too many types")
    return from_slots(b, type_, iter(_select_slots(b, [(t, to_slots(b, option, type_)) for t, option in options])))


def each_option(b: Tracer, x: Traced, convert: Callable[[Traced], Value]) -> Value:
    """Convert a scalar to one machine type, whichever type it has now."""
    if not isinstance(x, Choice):
        return convert(x)
    if any(is_array(option) for _, option in x.options):
        raise Unsupported(f"the type of an operand depends on the path taken ({describe(x)})")
    converted = [(test, [b.under(test, lambda option=option: convert(option))]) for test, option in x.options]  # type: ignore[misc]
    return _select_slots(b, converted)[0]


def as_index(b: Tracer, x: Traced) -> Value:
    """What `operator.index` gives."""

    def convert(option: Traced) -> Value:
        value = machine_value(b, int(option) if isinstance(option, IntEnum) else option)
        if is_array(value) or (dtype_of(value).kind not in "iu" and python_class(option) is not bool):
            raise Unsupported(f"an integer is needed here, not {describe(option)}")
        return checked_cast(b, value, np.dtype(np.int64))

    return each_option(b, x, convert)


def checked_cast(b: Tracer, value: Value, dtype: np.dtype[Any]) -> Value:
    """Convert a scalar as Python's numbers are converted: an integer that does not fit is not wrapped."""
    source = dtype_of(value)
    if dtype.kind in "iu" and source.kind == "f":
        limits, value = np.iinfo(dtype), b.cast(value, np.dtype(np.float64))
        if dtype == I64.dtype:
            b.guard(b.op("lt", b.op("abs", value), 2.0**63))
        else:
            b.guard(b.op("lt", float(limits.min - 1), value), b.op("lt", value, float(limits.max + 1)))
    elif dtype.kind in "iu" and source.kind in "iu":
        limits, own = np.iinfo(dtype), np.iinfo(source)
        b.guard(*([b.op("le", limits.min, value)] if limits.min > own.min else []))
        b.guard(*([b.op("le", value, limits.max)] if limits.max < own.max else []))
    return b.cast(value, dtype)
