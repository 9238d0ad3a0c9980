"""Lists and deques. Each is a header in the native heap, and a block of entries.

Only what needs the layout is here. The rest, such as `index` and `sort`, is plain Python, in `prelude`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from nbcompiler.abi import set_tables
from nbcompiler.abi.heap_layout import BOUND, CAPACITY, ENTRIES, FRONT, LENGTH, entry_width, header_words
from nbcompiler.abi.routines import lists, sets
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import CONTAINERS, SEQUENCES, Ref
from nbcompiler.library.declare import decomposition
from nbcompiler.library.prelude.primitives import append_repeats, append_slice, truncate
from nbcompiler.library.python import tuples
from nbcompiler.library.python.iteration import ITEMS_OF_BOXES, Items, checked_index, items_of, slice_bounds, wrapped
from nbcompiler.library.python.numbers import checked
from nbcompiler.library.python.objects import read_field, write_field
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.tracer import Box, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import call, either, new_block, set_word, when, word

SURELY_FITS = 2**28


def entry_at(b: Tracer, box: Box, position: Value) -> Value:
    return b.add(word(b, box.address, ENTRIES), b.mul(position, entry_width(box.type)))


def length_of(b: Tracer, box: Box) -> Value:
    return word(b, box.address, LENGTH)


def add_to_word(b: Tracer, box: Box, offset: int, amount: Value | int) -> None:
    set_word(b, box.address, offset, b.add(word(b, box.address, offset), amount))


def _make_room(b: Tracer, box: Box, is_needed: Value, more: Value | int = 1, has_front: bool = False) -> None:
    when(b, is_needed, lambda: call(b, lists.move, box.address, entry_width(box.type), more, int(has_front)))


def _move_start(b: Tracer, box: Box, places: int) -> None:
    add_to_word(b, box, ENTRIES, places * entry_width(box.type))
    for offset, amount in ((FRONT, places), (CAPACITY, -places), (LENGTH, -places)):
        add_to_word(b, box, offset, amount)


def _if_overfull(b: Tracer, box: Box, drop: Callable[[], None]) -> None:
    if box.type.cls is deque:
        when(b, b.op("eq", length_of(b, box), word(b, box.address, BOUND)), drop)


@decomposition("prim::ListConstruct", choices="keep")
def make_list(b: Tracer, *items: Traced) -> Traced:
    """A display that is only read is just its items."""
    if not isinstance(b.expected, Ref):
        return list(items)
    box = Box(new_block(b, header_words(list)), b.expected)
    set_word(b, box.address, ENTRIES, new_block(b, len(items) * entry_width(box.type)) if items else box.address)
    for offset in (LENGTH, CAPACITY) if items else ():
        set_word(b, box.address, offset, len(items))
    for position, item in enumerate(items):
        write_field(b, box.type, entry_at(b, box, b.index(position)), "item", item)
    return box


@decomposition("py::new_container")
def make_empty(b: Tracer, maxlen: Traced = None) -> Box:
    box = Box(new_block(b, header_words(b.allocated_type().cls)), b.allocated_type())
    if box.type.cls is not set:
        set_word(b, box.address, ENTRIES, box.address)
    elif set_tables.are_known():
        call(b, sets.start, box.address, entry_width(box.type), sets.LEAST_SLOTS)
    else:
        raise Unsupported("this Python lays its sets out in an unknown way")
    if maxlen is not None:
        b.guard(b.op("index::within", most := as_index(b, maxlen), 2**62))
        set_word(b, box.address, BOUND, b.add(most, 1))
    return box


@decomposition("builtins::len", on=CONTAINERS)
def length(b: Tracer, box: Box) -> Number:
    return Number(length_of(b, box))


@decomposition("append", on=SEQUENCES, choices="keep")
def append(b: Tracer, box: Box, item: Traced, /) -> None:
    length = length_of(b, box)
    _make_room(b, box, b.op("eq", length, word(b, box.address, CAPACITY)), has_front=box.type.cls is deque)
    write_field(b, box.type, entry_at(b, box, length), "item", item)
    set_word(b, box.address, LENGTH, b.add(length, 1))
    _if_overfull(b, box, lambda: _move_start(b, box, 1))
    b.did_write()


def _append_all(b: Tracer, box: Box, count: Value, item_at: Callable[[Value], Traced]) -> None:
    before = length_of(b, box)

    def put(position: Value) -> list[Value]:
        write_field(b, box.type, entry_at(b, box, b.add(before, position)), "item", item_at(position))
        return []

    b.guard(b.op("lt", count, SURELY_FITS))
    total = b.add(before, count)
    _make_room(b, box, b.op("lt", word(b, box.address, CAPACITY), total), count)
    b.fold_over(0, count, [], put)
    set_word(b, box.address, LENGTH, total)
    b.did_write()


@decomposition("extend", on=list)
def extend(b: Tracer, box: Box, more: Traced, /) -> None:
    _append_all(b, box, *items_of(b, more)[:2])


@decomposition(append_slice)
def append_slice_of(b: Tracer, box: Box, source: Box, part: slice) -> None:
    start, step, count = slice_bounds(b, part, (items := _list_items(b, source)).length)
    _append_all(b, box, count, lambda k: items.at(b.add(start, b.mul(k, step))))


@decomposition(append_repeats)
def append_repeats_of(b: Tracer, box: Box, source: Box, times: Traced) -> None:
    count = checked(b, "mul", (items := _list_items(b, source)).length, b.op("max", as_index(b, times), 0))
    is_single = b.op("le", items.length, 1)
    _append_all(
        b,
        box,
        count,
        lambda k: items.at(either(b, is_single, lambda: b.index(0), lambda: b.op("mod", k, items.length))),
    )


@decomposition("appendleft", on=deque, choices="keep")
def append_left(b: Tracer, box: Box, item: Traced, /) -> None:
    _make_room(b, box, b.op("eq", word(b, box.address, FRONT), 0), has_front=True)
    write_field(b, box.type, entry_at(b, box, b.index(-1)), "item", item)
    _move_start(b, box, -1)
    _if_overfull(b, box, lambda: add_to_word(b, box, LENGTH, -1))
    b.did_write()


@decomposition("insert", on=list, choices="keep")
def insert(b: Tracer, box: Box, index: Traced, item: Traced, /) -> None:
    if (given := as_index(b, index)).constant == 0:
        return append_left(b, box, item)
    count, size = length_of(b, box), entry_width(box.type)
    position = b.op("min", b.op("max", wrapped(b, given, count), 0), count)
    append(b, box, item)
    entry = entry_at(b, box, position)
    b.insert("heap::copy", [b.add(entry, size), entry, b.mul(b.sub(count, position), size)])
    return write_field(b, box.type, entry, "item", item)


@decomposition("py::getitem", on=(*SEQUENCES, tuple))
def item_at(b: Tracer, box: Box, index: Traced) -> Traced:
    if type(index) is slice and box.type.cls is tuple:
        return tuples.sliced(b, _list_items(b, box), index)
    return read_field(b, box.type, entry_at(b, box, checked_index(b, as_index(b, index), length_of(b, box))), "item")


@decomposition("py::setitem", on=SEQUENCES, choices="keep")
def set_item(b: Tracer, box: Box, index: Traced, item: Traced) -> None:
    write_field(b, box.type, entry_at(b, box, checked_index(b, as_index(b, index), length_of(b, box))), "item", item)
    b.did_write()


@decomposition("pop", on=list)
def pop(b: Tracer, box: Box, index: Traced = -1, /) -> Traced:
    """The first item goes without moving the others, so a list is as good a queue as a deque."""
    count, size = length_of(b, box), entry_width(box.type)
    position = checked_index(b, as_index(b, index), count)
    item, last = read_field(b, box.type, entry := entry_at(b, box, position), "item"), b.sub(count, 1)
    if as_index(b, index).constant == 0:
        _move_start(b, box, 1)
    else:
        later = b.mul(b.sub(last, position), size)
        when(b, b.op("lt", position, last), lambda: b.insert("heap::copy", [entry, b.add(entry, size), later]))
        set_word(b, box.address, LENGTH, last)
    b.did_write()
    return item


decomposition("pop", on=deque)(lambda b, box: pop(b, box))
decomposition("popleft", on=deque)(lambda b, box: pop(b, box, 0))


@decomposition("py::delitem", on=SEQUENCES)
def delete_item(b: Tracer, box: Box, index: Traced) -> None:
    pop(b, box, index)


@decomposition(truncate)
def shorten(b: Tracer, box: Box, length: Traced) -> None:
    set_word(b, box.address, LENGTH, as_index(b, length))
    b.did_write()


@decomposition("clear", on=SEQUENCES)
def clear(b: Tracer, box: Box) -> None:
    set_word(b, box.address, LENGTH, 0)
    b.did_write()


def _list_items(b: Tracer, box: Box) -> Items:
    count = length_of(b, box)
    return Items(
        count,
        lambda position: read_field(b, box.type, entry_at(b, box, position), "item"),
        lambda: [b.op("eq", length_of(b, box), count)],
    )


ITEMS_OF_BOXES.update(dict.fromkeys((*SEQUENCES, tuple), _list_items))
