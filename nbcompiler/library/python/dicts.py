"""Dicts: entries in the order of their insertion, and a hash table that indexes them.

A deleted entry stays where it is, under a hash that no key has, until the entries are next moved.
"""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.routines.dicts import HASH_BITS, home_of, new_entry, place_of, rehash
from nbcompiler.ir.control import FOREVER
from nbcompiler.ir.graph import Value
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import MAPPINGS, NEVER, STR, Array
from nbcompiler.library.declare import decomposition
from nbcompiler.library.prelude.primitives import factory_of, stored
from nbcompiler.library.python.comparisons import is_same_key, searched_once, spread_hash_of
from nbcompiler.library.python.iteration import ITEMS_OF_BOXES, ITERATORS_OF, Items
from nbcompiler.library.python.lists import add_to_word, entry_at, length_of, make_empty
from nbcompiler.library.python.objects import read_field, write_field
from nbcompiler.library.tracing.conversions import as_index, read_value, reference
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import call, either, first_where, query, set_word, when, word
from nbcompiler.ops.values.iteration import DICT_VIEWS


def _stored_hash(b: Tracer, key: Traced) -> Value:
    """The high bits of the key's hash. It is never 0."""
    return b.op("or", b.op("and", b.op("shr", spread_hash_of(b, key), 64 - HASH_BITS), 2**HASH_BITS - 1), 1)


def _probe(b: Tracer, table: Value, mask: Value, hashed: Value, is_wanted: Callable[[Value], Value]) -> list[Value]:
    """The place in a table at which an entry is, or would go; and that entry's address, or 0."""
    before_home = b.sub(query(b, home_of, mask, hashed), 1)
    loop = b.open_loop(0, FOREVER, b.flag(True), [before_home, b.index(0)], role="fold")
    (body,) = loop.blocks
    with b.before(body.end):  # the table is mostly empty, so this ends
        place = b.op("and", b.add(body.params[1], 1), mask)
        entry = word(b, table, place)
        goes_on = either(b, b.op("ne", entry, 0), lambda: b.op("not", is_wanted(entry)), lambda: b.flag(False))
        body.end.set_inputs([goes_on, place, entry])
    return [b.add(table, loop.outputs[0]), loop.outputs[1]]


def _hash_callers_keys(b: Tracer, box: Box) -> None:
    """Entries are copied in without their hashes, which they get when they are first needed."""
    if not b.may_be_copied_in(box.type) or any(test.is_visible_at(b.anchor) for test in b.hashed[box.address]):
        return

    def hash_entry(position: Value) -> list[Value]:
        if (key := read_field(b, box.type, entry := entry_at(b, box, position), "key")) is not UNDEFINED:
            set_word(b, entry, 0, _stored_hash(b, key))
        return []

    def index_all() -> None:
        b.fold_over(0, word(b, box.address, at.USED), [], hash_entry)
        b.anchor.previous.attrs["upkeep"] = True
        _rebuild(b, box)

    when(b, b.op("eq", table := word(b, box.address, at.TABLE), 0), index_all)
    b.hashed[box.address].append(table)


def _rebuild(b: Tracer, box: Box) -> None:
    call(b, rehash, box.address, at.entry_width(box.type))
    b.searches.clear()


@searched_once
def _search(b: Tracer, box: Box, key: Traced) -> tuple[Value, ...]:
    """The key's hash, its place in the table, and the address of its entry or 0."""
    hashed = _stored_hash(b, key)
    _hash_callers_keys(b, box)

    def is_wanted(entry: Value) -> Value:
        def is_equal() -> Value:
            return is_same_key(b, read_field(b, box.type, entry, "key"), key)

        return either(b, b.op("eq", word(b, entry), hashed), is_equal, lambda: b.flag(False))

    # A container that has no table yet is empty, and so its word `TABLE` can stand for a table with one free place.
    table = word(b, box.address, at.TABLE)
    table = b.select(b.op("eq", table, 0), b.add(box.address, at.TABLE), table)
    mask = word(b, box.address, at.MASK)
    if _names_array(box, key):  # beside work on an array, a call costs nothing, and it compiles sooner
        place = call(b, place_of, table, mask, hashed, at.offset_of(box.type, "key"), reference(b, key))
        return hashed, place, word(b, place)
    place, entry = _probe(b, table, mask, hashed, is_wanted)
    return hashed, place, entry


def _names_array(box: Box, key: Traced) -> bool:
    """Whether a constant string that is packed in one word is looked up in a dict of arrays."""
    fields = dict(box.type.fields)
    has_arrays = any(isinstance(leaf, Array) for leaf in leaves(fields.get("value", NEVER)))
    return has_arrays and fields.get("key") == STR and type(key) is str and bool(at.packed(key))


def _entry_for(b: Tracer, box: Box, key: Traced) -> Value:
    """The entry of a key, which is added if it is new."""
    hashed, place, found = _search(b, box, key)

    def add() -> Value:
        entry = call(b, new_entry, box.address, at.entry_width(box.type), hashed, place)
        write_field(b, box.type, entry, "key", key)
        return entry

    entry = either(b, b.op("eq", found, 0), add, lambda: found)
    b.searches = {(box.address, key): (hashed, place, entry)}
    return entry


def _mark_deleted(b: Tracer, box: Box, entry: Value) -> None:
    set_word(b, entry, 0, at.DELETED)
    add_to_word(b, box, at.LENGTH, -1)
    b.searches.clear()
    b.did_write()


@decomposition("prim::DictConstruct", choices="keep")
def make_dict(b: Tracer, *keys_and_values: Traced) -> Box:
    box = make_empty(b)
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2]):
        write_field(b, box.type, _entry_for(b, box, key), "value", value)
    return box


@decomposition("py::setitem", on=MAPPINGS, choices="keep")
def set_entry(b: Tracer, box: Box, key: Traced, value: Traced) -> None:
    write_field(b, box.type, _entry_for(b, box, key), "value", value)
    b.did_write()


@decomposition("py::contains", on=MAPPINGS, choices="keep")
def has_key(b: Tracer, box: Box, key: Traced) -> Number:
    return Number(b.op("ne", _search(b, box, key)[2], 0))


@decomposition(stored, choices="keep")
@decomposition("py::getitem", on=dict, choices="keep")
def value_for(b: Tracer, box: Box, key: Traced) -> Traced:
    b.guard(b.op("ne", entry := _search(b, box, key)[2], 0))
    return read_field(b, box.type, entry, "value")


@decomposition("py::delitem", on=MAPPINGS, choices="keep")
def remove(b: Tracer, box: Box, key: Traced, /) -> None:
    b.guard(b.op("ne", entry := _search(b, box, key)[2], 0))
    _mark_deleted(b, box, entry)


@decomposition("popitem", on=MAPPINGS)
def pop_last(b: Tracer, box: Box) -> Traced:
    """The table keeps the places of the entries that are dropped, so the room for entries shrinks with them."""

    def from_end(count: Value) -> Value:
        return entry_at(b, box, b.sub(b.sub(used, 1), count))

    b.guard(b.op("lt", 0, length_of(b, box)))
    used = word(b, box.address, at.USED)
    entry = from_end(deleted := first_where(b, used, lambda k: b.op("ne", word(b, from_end(k)), at.DELETED)))
    for offset in (at.USED, at.CAPACITY):
        add_to_word(b, box, offset, b.sub(-1, deleted))
    _mark_deleted(b, box, entry)
    key, value = (read_field(b, box.type, entry, name) for name in ("key", "value"))
    return UNDEFINED if key is UNDEFINED else (key, value)


@decomposition("clear", on=MAPPINGS)
def clear(b: Tracer, box: Box) -> None:
    for offset in (at.LENGTH, at.USED, at.CAPACITY, at.TABLE, at.MASK):
        set_word(b, box.address, offset, 0)
    b.searches.clear()
    b.did_write()


@decomposition(factory_of)
def factory(b: Tracer, box: Box) -> Traced:
    return read_value(b, b.add(box.address, at.FACTORY), box.type.field("factory"))


def _register_view(cls: type, method: str) -> None:
    @decomposition(method, on=MAPPINGS)
    def view(b: Tracer, box: Box) -> Lazy:
        return Lazy(cls, (box,))


def _walk_table(b: Tracer, source: Box | Lazy) -> Lazy:
    """An iterator remembers the table's size, whereas a view follows the dict."""
    box, method = (source, "keys") if isinstance(source, Box) else (source.fields[0], DICT_VIEWS[source.cls])
    return Lazy(dict, (box, method, Number(length_of(b, box))))


def _table_items(b: Tracer, walk: Lazy) -> Items:
    box, method, size = walk.fields
    if not isinstance(box, Box):
        raise Unsupported("a loop over a Python dict has no native form")
    when(b, b.op("ne", word(b, box.address, at.USED), length_of(b, box)), lambda: _rebuild(b, box))

    def item_at(position: Value) -> Traced:
        key, value = (read_field(b, box.type, entry_at(b, box, position), name) for name in ("key", "value"))
        return UNDEFINED if key is UNDEFINED else {"keys": key, "values": value, "items": (key, value)}[method]

    count = as_index(b, size)
    return Items(count, item_at, lambda: [b.op("eq", word(b, box.address, k), count) for k in (at.LENGTH, at.USED)])


for _cls, _method in DICT_VIEWS.items():
    _register_view(_cls, _method)
ITERATORS_OF.update(dict.fromkeys((*MAPPINGS, *DICT_VIEWS), _walk_table))
ITEMS_OF_BOXES[dict] = _table_items
