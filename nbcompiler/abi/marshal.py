"""Marshalling: the way of values into slots and back, and keeping the caller's objects up to date with their copies.

What a region uses is copied in before it runs (`copy_in.py`). What it has changed is copied back, also now and then
while it runs. Nothing else is written back, so what other threads have changed meanwhile stays.
"""

from __future__ import annotations

import contextlib
import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, compress, count, islice, pairwise, repeat
from operator import is_, is_not, mul, ne, setitem
from types import CellType
from typing import Any

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.copy_in import Batch, Loader, Misfit, attributes_in, contents, picked, shifted
from nbcompiler.abi.copy_out import Roots, Unloader, add_rows, record_of
from nbcompiler.abi.layouts import Field, Layout, Layouts
from nbcompiler.abi.memory import Memory
from nbcompiler.abi.slots import placeholder, union_layout
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import (
    CONTAINERS,
    I64,
    MAPPINGS,
    NEVER,
    TABLES,
    Array,
    Literal,
    Record,
    Ref,
    Scalar,
    Type,
    Union,
)
from nbcompiler.locks import PerProcess
from nbcompiler.ops.draws import STREAMS
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.values.attributes import GETTING_AND_SETTING, are_plain
from nbcompiler.ops.values.classes import set_own_attribute
from nbcompiler.ops.values.typeof import StoredClosure, attributes_of, fields_of, fits
from nbcompiler.ops.values.variables import Variable, write_cell

MANY_ROWS = 200
"""From so many on, NumPy is quicker at comparing them."""

_counting = PerProcess()
"""Makes adding to a counter as indivisible as CPython's `+=` on an attribute is in practice."""


class Marshal:
    def __init__(self, memory: Memory, layouts: Layouts | None = None) -> None:
        self.memory, self.layouts = memory, layouts or Layouts()
        self.loader = Loader(memory, self.layouts)
        self.unloader, self.has_exchanged = Unloader(self.loader), False

    def write_back(self, is_final: bool = True) -> None:
        """While the region runs, an object that it has made cannot be shown, since it may yet change."""
        self.has_exchanged = True
        for batch in self.loader.batches:
            if not batch.layout.is_container:
                self._write_back_instances(batch, is_final)
            elif batch.snapshot is None or (not is_final and any(f.has_objects for f in batch.layout.fields)):
                continue
            elif batch.layout.cls is not set:
                self._write_back_containers(batch, is_final)
            elif batch.layout.is_written:
                self._write_back_sets(batch)

    def _write_back_instances(self, batch: Batch, is_final: bool) -> None:
        width, before = batch.layout.width, batch.snapshot
        now = self.memory.snapshot(batch.addresses.start, len(before))
        for field in batch.layout.used if now != before else ():
            if (is_final or not field.has_objects) and (rows := _changed_rows(before, now, field.words, width)):
                values = self.unloader.column(field, picked(batch.addresses, rows))
                column = list(batch.columns[field.name])
                self._set_fields(batch.layout, field.name, picked(batch.originals, rows), picked(column, rows), values)
                deque(map(column.__setitem__, rows, values), 0)
                batch.columns = batch.columns | {field.name: column}
                for word in field.words:
                    before[word::width] = now[word::width]

    def _set_fields(
        self, layout: Layout, name: str, owners: Sequence[Any], before: Sequence[Any], values: list[Any]
    ) -> None:
        with _counting.lock:
            is_plain = are_plain(layout.cls, [name], GETTING_AND_SETTING)
            if is_plain and name in self.layouts.counters:
                is_plain = all(map(is_, map(getattr, owners, repeat(name), repeat(UNBOUND)), before))
            if is_plain and not any(map(is_, values, repeat(UNBOUND))):
                deque(map(setattr, owners, repeat(name), values), 0)
            else:
                deque(map(self._set_field, owners, repeat(name), before, values), 0)

    def _set_field(self, owner: Any, name: str, before: Any, value: Any) -> None:
        if name not in self.layouts.counters or not isinstance(before, int | float | np.number):
            return _set_attribute(owner, name, value)
        theirs = attributes_of(owner).get(name)  # another thread may have added to it meanwhile
        is_shared = theirs is not before and isinstance(theirs, int | float | np.number)
        return _set_attribute(owner, name, theirs + (value - before) if is_shared else value)

    def _write_back_sets(self, batch: Batch) -> None:
        """A set that another thread has changed meanwhile is given only what native code has added and removed."""
        changes = self.memory.read_column(shifted(batch.addresses, at.CHANGES), I64)
        if not (changed := list(compress(count(), map(ne, changes, batch.snapshot)))):
            return
        addresses, targets = [batch.addresses[row] for row in changed], [batch.originals[row] for row in changed]
        if self._is_current(batch):
            self.unloader.fill_sets(batch.layout, addresses, targets)
            batch.columns, batch.lengths = contents(batch.layout, batch.originals)
        else:
            ends = list(accumulate(batch.lengths, initial=0))
            keys = [batch.columns["key"][start:stop] for start, stop in pairwise(ends)]
            self.unloader.fill_sets(batch.layout, addresses, ours := [set[Any]() for _ in changed])
            for row, target, now in zip(changed, targets, ours):
                target.difference_update(set(keys[row]) - now)
                target.update(now.difference(keys[row]))
                keys[row] = list(now)
            batch.columns, batch.lengths = {"key": list(chain.from_iterable(keys))}, list(map(len, keys))
        batch.snapshot = changes

    def _write_back_containers(self, batch: Batch, is_final: bool) -> None:
        layout, memory, width = batch.layout, self.memory, batch.layout.width
        header = (at.ENTRIES, at.USED if layout.cls in TABLES else at.LENGTH)
        starts, lengths = (memory.read_column(shifted(batch.addresses, word), I64) for word in header)
        in_place = accumulate(map(mul, lengths[:-1], repeat(width)), initial=starts[0])
        if lengths == batch.lengths and starts == list(in_place):
            if (now := memory.snapshot(starts[0], len(batch.snapshot))) == batch.snapshot:
                return
            if is_final and layout.cls is list and len(lengths) > 1 and list(map(len, batch.originals)) == lengths:
                return self._update_rows(batch, starts[0], now)
        was_current, snapshot, offset = is_final or self._is_current(batch), batch.snapshot[:0], 0
        for container, address, start, length, old_length in zip(
            batch.originals, batch.addresses, starts, lengths, batch.lengths
        ):
            before, now = batch.snapshot[offset : offset + old_length * width], memory.snapshot(start, length * width)
            if length != old_length or now != before:
                self._update(container, layout, self.unloader.entries(layout, address), old_length, before, now)
            snapshot += now
            offset += old_length * width
        batch.snapshot, batch.lengths = snapshot, lengths
        if not is_final and was_current and not layout.is_appended:
            with contextlib.suppress(Misfit):
                batch.columns = contents(layout, batch.originals)[0]

    def _update_rows(self, batch: Batch, first: int, now: Any) -> None:
        """Set the items that have changed in lists that have kept their lengths, all at once."""
        width, ends = batch.layout.width, np.cumsum(batch.lengths)
        changed = np.asarray(_changed_rows(batch.snapshot, now, range(width), width))
        owners = np.searchsorted(ends, changed, side="right")
        lists, positions = map(batch.originals.__getitem__, owners.tolist()), changed - (ends - batch.lengths)[owners]
        items = self.unloader.rows(batch.layout, first + width * changed)
        with contextlib.suppress(IndexError):  # another thread may have shortened one
            deque(map(setitem, lists, positions.tolist(), items), 0)
        batch.snapshot = now

    def _update(self, container: Any, layout: Layout, entries: range, old_length: int, before: Any, now: Any) -> None:
        """Bring a container from the entries whose words were `before` to those that it has now."""
        kept, width, rows = min(len(entries), old_length), layout.width, self.unloader.rows
        if layout.cls is list:
            changed = _changed_rows(before, now, range(width), width)
            changed = changed[: bisect_left(changed, len(container))]  # another thread may have shortened it
            if len(changed) == kept:
                container[:kept] = rows(layout, entries[:kept])
            else:
                deque(map(container.__setitem__, changed, rows(layout, picked(entries, changed))), 0)
            del container[kept:old_length]
        elif layout.cls is deque:
            later, kept = list(islice(container, old_length, None)), len(entries)
            container.clear()
            container.extend([*rows(layout, entries), *later])
        elif layout.cls in MAPPINGS:
            key, value = layout.fields[:2]
            has_deleted = at.DELETED in (*self.memory.read_column(entries, I64), *before[::width]) or kept < old_length
            if has_deleted or _changed_rows(before, now, key.words, width):
                items, kept = rows(layout, entries), len(entries)
                container.clear()
            else:
                items = rows(layout, picked(entries, _changed_rows(before, now, value.words, width)))
            add_rows(container, items)
        add_rows(container, rows(layout, entries[kept:]))

    def _is_current(self, batch: Batch) -> bool:
        """Whether no other code has changed some containers since the last exchange."""
        try:
            columns, _ = contents(batch.layout, batch.originals)
        except Misfit:
            return False
        pairs = [(column, batch.columns[name]) for name, column in columns.items()]
        return all(len(now) == len(before) and all(map(is_, now, before)) for now, before in pairs)

    def refresh(self) -> bool:
        """Copy in what other code has assigned since the last exchange. Gives whether all of it could be.

        A container that has changed is not copied in again, since native code may hold its entries' addresses.
        """
        is_current = True
        for batch in list(self.loader.batches):
            if batch.layout.is_container:
                is_current &= self._is_current(batch)
                continue
            try:
                columns = attributes_in(batch.layout, batch.originals).columns
            except Misfit:
                return False
            for field in batch.layout.used:
                now = columns[field.name]
                for row in list(compress(count(), map(is_not, now, batch.columns[field.name]))):
                    is_current &= self._copy_in_again(batch, field, row, now[row])
        return is_current

    def _copy_in_again(self, batch: Batch, field: Field, row: int, value: Any) -> bool:
        address, width, self.loader.budget = batch.addresses[row], batch.layout.width, math.inf
        if not fits(value, self.layouts.used_part(field.type), is_joined=True):
            return False
        try:
            self.loader.write_field(field, range(address, address + 1), self.loader.slots_of(field.type, [value]))
        except Misfit:
            return False
        column = list(batch.columns[field.name])
        column[row], batch.columns = value, batch.columns | {field.name: column}
        start, words = field.words.start, len(field.words)
        batch.snapshot[row * width + start : row * width + start + words] = self.memory.snapshot(address + start, words)
        return True

    def roots(self) -> Roots:
        """Even a dict that is only read has been given a table."""
        return [(batch.layout, batch.addresses) for batch in self.loader.batches]

    def before_collection(self) -> list[int]:
        """Gives words that may be the addresses of strings, which a snapshot holds and no new string may take."""
        self.unloader.strings = {0: ""}
        batches = self.loader.batches if self.has_exchanged else ()
        with_strings = (each for each in batches if any(inner.cls is str for _, inner in each.layout.pointers))
        return [word for each in with_strings for word in each.snapshot or ()]

    def as_at_first(self, values: Sequence[Any], made: dict[int, Any]) -> list[Any]:
        """Some values as they were when they were copied in, in new objects. `made` replaces objects by their ids."""

        def cloned(value: Any) -> Any:
            if isinstance(value, tuple) and id(value) not in made:
                return tuple.__new__(type(value), map(cloned, value))
            return made.get(id(value), value)

        is_fixed = (*STREAMS, tuple, StoredClosure)
        batches = [batch for batch in self.loader.batches if not issubclass(batch.layout.cls, is_fixed)]
        for batch in batches:
            made.update(zip(map(id, batch.originals), map(_empty_like, batch.originals)))
        for batch in sorted(batches, key=lambda batch: batch.layout.is_container):  # a key needs its fields first
            clones, (columns, lengths) = [made[id(each)] for each in batch.originals], batch.at_first
            parts = {name: map(cloned, column) for name, column in columns.items()}
            if not batch.layout.is_container:
                for name, column in parts.items():
                    deque(map(_set_attribute, clones, repeat(name), column), 0)
                continue
            rows = zip(*parts.values()) if batch.layout.cls in MAPPINGS else next(iter(parts.values()))
            for clone, length in zip(clones, lengths):
                (set.update if type(clone) is set else add_rows)(clone, list(islice(rows, length)))
        return list(map(cloned, values))


def _empty_like(original: Any) -> Any:
    if type(original) in CONTAINERS:
        (empty := original.copy()).clear()
        return empty
    return CellType() if isinstance(original, CellType | Variable) else object.__new__(type(original))


def _changed_rows(before: Any, now: Any, words: range, width: int) -> Sequence[int]:
    """Of the rows that two snapshots share, those that differ in some words."""
    if (shared := min(len(before), len(now)) // max(width, 1)) > MANY_ROWS and not isinstance(before, list):
        old, new = (np.asarray(each)[: shared * width].reshape(shared, width) for each in (before, now))
        differs = (old != new)[:, words.start : words.stop].any(axis=1)
        return range(shared) if differs.all() else np.flatnonzero(differs).tolist()
    pairs = ((before[word::width], now[word::width]) for word in words)
    changes = [list(compress(count(), map(ne, old, new))) for old, new in pairs if old != new]
    return changes[0] if len(changes) == 1 else sorted(set().union(*changes))


def _set_attribute(target: Any, name: str, value: Any) -> None:
    if isinstance(target, CellType | Variable):
        write_cell(target, value)
    elif value is not UNBOUND:
        set_own_attribute(target, name, value)


def flatten(type_: Type, value: Any, heap: Marshal) -> list[Any]:
    """The slots of a value that fits the part of `type_` that is used."""
    match type_:
        case Scalar():
            return [type_.dtype.type(value)]
        case Array():
            return [heap.memory.to_slot(value) if has_parts(type_) else value]
        case Ref():
            return [np.int64(heap.loader.address_of(type_, value))]
        case Record(fields=fields):
            return flatten_all(fields, fields_of(value), heap)
        case Union(members=members):
            wanted = map(heap.layouts.used_part, members) if heap else members
            tag = next(tag for tag, member in enumerate(wanted) if fits(value, member, is_joined=True))
            layout = union_layout(type_)
            slots = [np.int64(tag), *map(placeholder, layout.slots[1:])]
            for place, slot in zip(layout.places[tag], flatten(members[tag], value, heap)):
                slots[place] = slot
            return slots
    return []


def flatten_all(types: Sequence[Type], values: Sequence[Any], heap: Marshal) -> list[Any]:
    return [slot for type_, value in zip(types, values) for slot in flatten(type_, value, heap)]


def rebuild(type_: Type, slots: Iterator[Any], heap: Marshal) -> Any:
    """The value whose slots come next."""
    match type_:
        case Literal(value=value):
            return value
        case Scalar(cls=cls):
            return cls(next(slots))
        case Array():
            return heap.memory.from_slot(next(slots)) if has_parts(type_) else next(slots)
        case Ref():
            return heap.unloader.objects_at(type_, [int(next(slots))])[0]
        case Record(cls=cls, fields=fields):
            return record_of(cls, [rebuild(field, slots, heap) for field in fields])
        case Union(members=members):
            layout = union_layout(type_)
            own = list(islice(slots, len(layout.slots)))
            return rebuild(members[own[0]], (own[place] for place in layout.places[own[0]]), heap)
    return None if type_ == NEVER else UNBOUND  # a field for Python's objects, which native code never sets
