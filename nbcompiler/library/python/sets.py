"""Sets, whose tables are CPython's (`abi/routines/sets.py`). Their operators are plain Python, in `prelude`."""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.routines import sets
from nbcompiler.ir.control import FOREVER
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, refs_in
from nbcompiler.library.declare import decomposition
from nbcompiler.library.prelude import primitives
from nbcompiler.library.python.comparisons import any_part, hash_of, is_same_key, searched_once
from nbcompiler.library.python.iteration import ITEMS_OF_BOXES, ITERATORS_OF, Items
from nbcompiler.library.python.lists import entry_at, length_of
from nbcompiler.library.python.objects import read_field, write_field
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.tracer import UNDEFINED, Box, Lazy, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import call, either, query, set_word, when, word


def _on_table(b: Tracer, routine: Callable[..., int], box: Box, *words: Value | int) -> Value:
    b.searches.clear()
    return call(b, routine, box.address, at.entry_width(box.type), *words)


def _probe(b: Tracer, box: Box, hashed: Value, key: Traced) -> Value:
    """A key's entry, or else the negative of where it would go."""
    loop = b.open_loop(0, FOREVER, b.flag(True), [b.index(0)], role="fold")
    (body,) = loop.blocks
    with b.before(body.end):
        entry = query(b, sets.next_match, box.address, at.entry_width(box.type), hashed, body.params[0])

        def is_another() -> Value:
            return b.op("not", is_same_key(b, read_field(b, box.type, entry, "key"), key))

        body.end.set_inputs([either(b, b.op("lt", 0, entry), is_another, lambda: b.flag(False)), entry])
    return loop.output


@searched_once
def _search(b: Tracer, box: Box, key: Traced) -> tuple[Value, ...]:
    return (hashed := hash_of(b, key)), _probe(b, box, hashed, key)


def _put(b: Tracer, box: Box, found: Value, hashed: Value, key: Traced) -> None:
    def occupy() -> None:
        write_field(b, box.type, entry := b.sub(0, found), "key", key)
        _on_table(b, sets.occupy, box, entry, hashed)

    when(b, b.op("lt", found, 0), occupy)


def _has_instances(box: Box) -> bool:
    return any(ref.cls not in (set, str, tuple) for ref in refs_in(box.type))


def _require_order(b: Tracer, box: Box) -> None:
    if _has_instances(box):
        b.guard(b.op("eq", word(b, box.address, at.HAS_NEW_INSTANCE), 0))


def _note_new_instance(b: Tracer, box: Box, is_new: Callable[[], Value]) -> None:
    if _has_instances(box):
        when(b, is_new(), lambda: set_word(b, box.address, at.HAS_NEW_INSTANCE, 1))


@decomposition("add", on=set, choices="keep")
def add(b: Tracer, box: Box, key: Traced, /) -> None:
    def is_new(kind: str, part: Traced) -> Value:
        return b.op("eq", word(b, part.address), 0) if kind == "instance" else b.flag(False)

    hashed, found = _search(b, box, key)
    _put(b, box, found, hashed, key)
    _note_new_instance(b, box, lambda: any_part(b, key, is_new))
    b.did_write()


@decomposition("py::contains", on=set, choices="keep")
def has_key(b: Tracer, box: Box, key: Traced) -> Number:
    return Number(b.op("lt", 0, _search(b, box, key)[1]))


@decomposition("remove", on=set, choices="keep")
def remove(b: Tracer, box: Box, key: Traced, /) -> None:
    b.guard(b.op("lt", 0, entry := _search(b, box, key)[1]))
    _on_table(b, sets.vacate, box, entry)
    b.did_write()


@decomposition("discard", on=set, choices="keep")
def discard(b: Tracer, box: Box, key: Traced, /) -> None:
    entry = _search(b, box, key)[1]
    when(b, b.op("lt", 0, entry), lambda: _on_table(b, sets.vacate, box, entry))
    b.did_write()


@decomposition("pop", on=set)
def pop(b: Tracer, box: Box) -> Traced:
    _require_order(b, box)
    b.guard(b.op("lt", 0, length_of(b, box)))
    key = read_field(b, box.type, entry := _on_table(b, sets.entry_to_pop, box), "key")
    _on_table(b, sets.vacate, box, entry)
    b.did_write()
    return key


@decomposition("clear", on=set)
def clear(b: Tracer, box: Box) -> None:
    _on_table(b, sets.start, box, sets.LEAST_SLOTS)
    b.did_write()


def _add_all(b: Tracer, box: Box, other: Box, keeps_slots: Value) -> None:
    def add_slot(slot: Value) -> list[Value]:
        def add_key() -> None:
            if (key := read_field(b, other.type, source, "key")) is not UNDEFINED:
                hashed, same = b.op("not", word(b, source)), b.sub(0, entry_at(b, box, slot))
                _put(b, box, either(b, keeps_slots, lambda: same, lambda: _probe(b, box, hashed, key)), hashed, key)

        when(b, query(b, sets.is_key, source := entry_at(b, other, slot), type_=B8), add_key)
        return []

    b.fold_over(0, word(b, other.address, at.USED), [], add_slot)
    _note_new_instance(b, box, lambda: b.op("ne", word(b, other.address, at.HAS_NEW_INSTANCE), 0))


@decomposition(primitives.merge)
def merge(b: Tracer, box: Box, other: Box) -> None:
    def add_all() -> None:
        _on_table(b, sets.make_room, box, length_of(b, other))
        are_alike = b.op("eq", word(b, box.address, at.USED), word(b, other.address, at.USED))
        has_no_dummies = b.op("eq", word(b, other.address, at.FILL), length_of(b, other))
        _add_all(b, box, other, b.all(b.op("eq", word(b, box.address, at.FILL), 0), are_alike, has_no_dummies))

    when(b, b.all(b.op("ne", box.address, other.address), b.op("ne", length_of(b, other), 0)), add_all)
    b.did_write()


@decomposition(primitives.become)
def become(b: Tracer, box: Box, other: Box) -> None:
    _on_table(b, sets.start, box, word(b, other.address, at.USED))
    _add_all(b, box, other, b.flag(True))
    b.did_write()


@decomposition(primitives.add_keys)
def make_room_for_keys(b: Tracer, box: Box, table: Box) -> bool:
    _on_table(b, sets.make_room, box, length_of(b, table))
    b.did_write()
    return False


@decomposition(primitives.drop_dummies)
def drop_dummies(b: Tracer, box: Box) -> None:
    _on_table(b, sets.drop_dummies, box)
    b.did_write()


def _set_items(b: Tracer, walk: Lazy) -> Items:
    box, size = walk.fields
    if not isinstance(box, Box):
        raise Unsupported("a loop over a Python set has no native form")
    _require_order(b, box)
    b.guard(b.op("eq", length_of(b, box), count := as_index(b, size)))
    changes, width = word(b, box.address, at.CHANGES), at.entry_width(box.type)
    return Items(
        count,
        lambda position: read_field(b, box.type, query(b, sets.entry_at, box.address, width, position), "key"),
        lambda: [b.op("eq", word(b, box.address, at.CHANGES), changes)],
    )


ITERATORS_OF[set] = lambda b, box: Lazy(set, (box, Number(length_of(b, box))))
ITEMS_OF_BOXES[set] = _set_items
