"""Lists and dicts that a region makes for itself. Each is a header in the native heap, and a block of entries.

Only what needs the layout is here. The rest, such as `extend` and slices, is plain Python in `prelude.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from nbcompiler.abi.heap_layout import CAPACITY, ENTRIES, HEADER_WORDS, LENGTH, TABLE, entry_width, hash_words
from nbcompiler.ir.control import FOREVER
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.types import I64, NEVER, Record, Ref, Union
from nbcompiler.library.declare import decomposition
from nbcompiler.library.python import prelude
from nbcompiler.library.python.iteration import ITEMS_OF_BOXES, ITERATORS_OF, Items, checked_index
from nbcompiler.library.python.objects import new_block, prepare_write, read_field, set_word, word, write_field
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.values.iteration import DICT_VIEWS

LEAST_CAPACITY, SURELY_FITS = 4, 2**28
GOLDEN = np.uint64(0x9E3779B97F4A7C15).astype(np.int64)
"""Multiplying by 2**64 over the golden ratio spreads neighbouring keys over the high bits."""


def _when(b: Tracer, test: Value, act: Callable[[], object]) -> None:
    with b.before(b.branch(test).blocks[0].end):
        act()


def _entry(b: Tracer, box: Box, position: Value) -> Value:
    return b.add(word(b, box.address, ENTRIES), b.mul(position, entry_width(box.type)))


def _length(b: Tracer, box: Box) -> Value:
    return word(b, box.address, LENGTH)


def _make_room(b: Tracer, box: Box, after_growing: Callable[[Value], object] = lambda capacity: None) -> Value:
    """Add an entry at the end, and give its position."""
    length, size = _length(b, box), entry_width(box.type)

    def grow() -> None:
        capacity = b.op("max", b.mul(length, 2), LEAST_CAPACITY)
        entries = new_block(b, b.mul(capacity, size))
        b.insert("heap::copy", [entries, word(b, box.address, ENTRIES), b.mul(length, size)])
        set_word(b, box.address, ENTRIES, entries)
        set_word(b, box.address, CAPACITY, capacity)
        after_growing(capacity)

    _when(b, b.op("eq", length, word(b, box.address, CAPACITY)), grow)
    set_word(b, box.address, LENGTH, b.add(length, 1))
    return length


@decomposition("prim::ListConstruct", choices="keep")
def make_list(b: Tracer, *items: Traced) -> Traced:
    """A display that is only read is just its items."""
    if not isinstance(b.expected, Ref):
        return list(items)
    box = Box(new_block(b, HEADER_WORDS), b.expected)
    set_word(b, box.address, ENTRIES, new_block(b, len(items) * entry_width(box.type)))
    for offset in (LENGTH, CAPACITY):
        set_word(b, box.address, offset, b.index(len(items)))
    for position, item in enumerate(items):
        write_field(b, box.type, _entry(b, box, b.index(position)), "item", item)
    return box


@decomposition("builtins::len", on=list)
@decomposition("builtins::len", on=dict)
def length(b: Tracer, box: Box) -> Number:
    return Number(_length(b, box))


@decomposition("py::truth", on=list)
@decomposition("py::truth", on=dict)
def is_not_empty(b: Tracer, box: Box) -> Number:
    return Number(b.op("ne", _length(b, box), 0))


@decomposition("append", on=list, choices="keep")
def append(b: Tracer, box: Box, item: Traced, /) -> None:
    write_field(b, box.type, _entry(b, box, _make_room(b, box)), "item", item)
    b.did_write()


@decomposition("py::getitem", on=list)
def item_at(b: Tracer, box: Box, index: Traced) -> Traced:
    return read_field(b, box.type, _entry(b, box, checked_index(b, as_index(b, index), _length(b, box))), "item")


@decomposition("py::setitem", on=list, choices="keep")
def set_item(b: Tracer, box: Box, index: Traced, item: Traced) -> None:
    write_field(b, box.type, _entry(b, box, checked_index(b, as_index(b, index), _length(b, box))), "item", item)
    b.did_write()


@decomposition("pop", on=list)
def pop(b: Tracer, box: Box, index: Traced = -1, /) -> Traced:
    count, size = _length(b, box), entry_width(box.type)
    position = checked_index(b, as_index(b, index), count)
    item, last = read_field(b, box.type, entry := _entry(b, box, position), "item"), b.sub(count, 1)
    later = b.mul(b.sub(last, position), size)
    _when(b, b.op("lt", position, last), lambda: b.insert("heap::copy", [entry, b.add(entry, size), later]))
    set_word(b, box.address, LENGTH, last)
    b.did_write()
    return item


@decomposition("py::delitem", on=list)
def delete_item(b: Tracer, box: Box, index: Traced) -> None:
    pop(b, box, index)


@decomposition("clear", on=list)
def clear(b: Tracer, box: Box) -> None:
    set_word(b, box.address, LENGTH, b.index(0))
    b.did_write()


def _list_items(b: Tracer, box: Box) -> Items:
    count = _length(b, box)
    return Items(
        count,
        lambda position: read_field(b, box.type, _entry(b, box, position), "item"),
        lambda: [b.op("eq", _length(b, box), count)],
    )


@decomposition("prim::DictConstruct", choices="keep")
def make_dict(b: Tracer, *keys_and_values: Traced) -> Box:
    box = Box(new_block(b, HEADER_WORDS), b.allocated_type())
    set_word(b, box.address, TABLE, new_block(b, 1))
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2]):
        _insert(b, box, key, value)
    return box


def _key_words(b: Tracer, box: Box, key: Traced) -> list[Value]:
    try:
        words = [as_index(b, part) for part in (key if type(key) is tuple else [key])]
    except Unsupported:
        raise Unsupported("only integers, and tuples of them, are keys of a native dict") from None
    held = box.type.field("key")
    is_mixed = isinstance(held, Union) and any(isinstance(member, Record) for member in held.members)
    if held != NEVER and (
        is_mixed or len(words) != hash_words(box.type) or (type(key) is tuple) != isinstance(widen(held), Record)
    ):
        raise Unsupported("the keys of this dict are not all alike")
    return words


def _search(b: Tracer, box: Box, words: Sequence[Value]) -> tuple[Value, Value]:
    """The place in the table at which a key is, or would go; and one more than its entry's position, or 0."""
    mixed = b.index(0)
    for part in words:
        mixed = b.op("mul", b.op("xor", b.op("xor", mixed, b.op("shr", mixed, 29)), part), GOLDEN)
    table, mask = word(b, box.address, TABLE), b.op("max", b.sub(b.mul(word(b, box.address, CAPACITY), 2), 1), 0)
    loop = b.open_loop(0, FOREVER, b.flag(True), [b.sub(b.op("shr", mixed, 32), 1), b.index(0)], role="fold")
    (body,) = loop.blocks
    with b.before(body.end):  # the table is never more than half full, so this ends
        place = b.op("and", b.add(body.params[1], 1), mask)
        found = word(b, table, place)
        is_taken = b.branch(b.op("ne", found, 0))
        with b.before(is_taken.blocks[0].end):
            entry = _entry(b, box, b.sub(found, 1))
            is_other = b.op("not", b.all(*(b.op("eq", word(b, entry, k), part) for k, part in enumerate(words))))
        for arm, goes_on in zip(is_taken.blocks, (is_other, b.flag(False))):
            arm.end.add_input(goes_on)
        body.end.set_inputs([is_taken.add_output(is_other.type), place, found])
    return b.add(table, loop.outputs[0]), loop.outputs[1]


def _insert(b: Tracer, box: Box, key: Traced, value: Traced) -> None:
    words = _key_words(b, box, key)
    prepare_write(b, box.type, "key", key)

    def index_entry(position: Value) -> list[Value]:
        entry = _entry(b, box, position)
        place, _ = _search(b, box, [word(b, entry, k) for k in range(len(words))])
        set_word(b, place, 0, b.add(position, 1))
        return []

    def rebuild_table(capacity: Value) -> None:
        set_word(b, box.address, TABLE, new_block(b, b.mul(capacity, 2)))
        b.fold_over(0, _length(b, box), [], index_entry)

    _, found = _search(b, box, words)
    old = b.sub(found, 1)
    is_new = b.branch(b.op("eq", found, 0))
    with b.before(is_new.blocks[0].end):
        entry = _entry(b, box, position := _make_room(b, box, rebuild_table))
        for k, part in enumerate(words):
            set_word(b, entry, k, part)
        write_field(b, box.type, entry, "key", key)
        index_entry(position)
    for arm, result in zip(is_new.blocks, (position, old)):
        arm.end.add_input(result)
    write_field(b, box.type, _entry(b, box, is_new.add_output(I64)), "value", value)


@decomposition("py::setitem", on=dict, choices="keep")
def set_entry(b: Tracer, box: Box, key: Traced, value: Traced) -> None:
    _insert(b, box, key, value)
    b.did_write()


@decomposition("py::contains", on=dict)
def has_key(b: Tracer, box: Box, key: Traced) -> Number:
    return Number(b.op("ne", _search(b, box, _key_words(b, box, key))[1], 0))


@decomposition("py::getitem", on=dict)
def value_for(b: Tracer, box: Box, key: Traced) -> Traced:
    _, found = _search(b, box, _key_words(b, box, key))
    b.guard(b.op("ne", found, 0))
    return read_field(b, box.type, _entry(b, box, b.sub(found, 1)), "value")


def _register_view(cls: type, method: str) -> None:
    @decomposition(method, on=dict)
    def view(b: Tracer, box: Box) -> Lazy:
        return Lazy(cls, (box,))


def _walk_dict(b: Tracer, source: Box | Lazy) -> Lazy:
    """An iterator remembers the dict's size, whereas a view follows the dict."""
    box, method = (source, "keys") if isinstance(source, Box) else (source.fields[0], DICT_VIEWS[source.cls])
    return Lazy(dict, (box, method, Number(_length(b, box))))


def _dict_items(b: Tracer, walk: Lazy) -> Items:
    box, method, size = walk.fields
    if not isinstance(box, Box):
        raise Unsupported("a loop over a Python dict has no native form")

    def at(position: Value) -> Traced:
        key, value = (read_field(b, box.type, _entry(b, box, position), name) for name in ("key", "value"))
        return UNDEFINED if key is UNDEFINED else {"keys": key, "values": value, "items": (key, value)}[method]

    count = as_index(b, size)
    return Items(count, at, lambda: [b.op("eq", _length(b, box), count)])


for _cls, _method in DICT_VIEWS.items():
    _register_view(_cls, _method)
ITERATORS_OF.update(dict.fromkeys((dict, *DICT_VIEWS), _walk_dict))
ITEMS_OF_BOXES.update({list: _list_items, dict: _dict_items})


@decomposition(prelude.check_room)
def check_room(b: Tracer, entries: Traced) -> None:
    b.guard(b.op("lt", as_index(b, entries), SURELY_FITS))
