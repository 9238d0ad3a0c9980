"""Reading the native heap: what can be reached in it, and Python's objects for what native code has made."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Iterator, Sequence
from itertools import accumulate, compress, islice, repeat
from operator import attrgetter, eq, is_not
from types import CellType
from typing import Any

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.copy_in import ON_THE_WAY_OUT, Loader, cost_of_value, shifted
from nbcompiler.abi.layouts import Field, Layout
from nbcompiler.abi.set_tables import arrange, holds_key
from nbcompiler.abi.slots import slot_types, union_layout
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import (
    COMPLEX,
    I64,
    ITERATOR_CLASSES,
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
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.values.iteration import DICT_VIEWS, Walk
from nbcompiler.ops.values.variables import write_cell

Roots = list[tuple[Layout, Sequence[int]]]


class Unloader:
    """Gives each address one object."""

    def __init__(self, loader: Loader) -> None:
        self.loader, self.memory, self.layouts = loader, loader.memory, loader.layouts
        self._objects: dict[int, Any] = {0: None}
        self._listed = self.cost = 0
        self.strings: dict[int, str] = {0: ""}
        """By reference. A collection clears this, since it lets addresses be used again."""

    @property
    def objects(self) -> dict[int, Any]:
        """By address, the caller's objects, and those that have been made for native ones."""
        for batch in self.loader.batches[self._listed :]:
            self._objects.update(zip(batch.addresses, batch.originals))
        self._listed = len(self.loader.batches)
        return self._objects

    def entries(self, layout: Layout, address: int) -> range:
        """The address of each entry of a container. An instance is its own one entry."""
        if not layout.is_container:
            return range(address, address + 1)
        words, step = self.memory.words, max(layout.width, 1)
        first, count = words[address + at.ENTRIES - 1], words[address + (at.USED if layout.cls in TABLES else 0) - 1]
        return range(first, first + count * step, step)

    def reach(self, roots: Roots, known: Container[int]) -> dict[Layout, set[int]]:
        """The objects that some references lead to, by no way through the `known` ones."""
        found, words = defaultdict[Layout, set[int]](set), self.memory.words
        pending = [(layout, address) for layout, addresses in roots for address in addresses]
        while pending:
            layout, address = pending.pop()
            if address <= 0 or address in known or address in (seen := found[layout]):
                continue
            seen.add(address)
            if not layout.is_container:
                pending += [(inner, words[address + offset - 1]) for offset, inner in layout.pointers]
                continue
            for offset, inner in layout.pointers:
                places = shifted(self.entries(layout, address), offset - 1)
                targets = words[places.start : places.stop : places.step]
                if inner.pointers:
                    pending += zip(repeat(inner), targets)
                else:
                    found[inner].update(target for target in targets if target > 0 and target not in known)
        return found

    def objects_at(self, ref: Ref, addresses: Sequence[int]) -> list[Any]:
        """Objects are made empty and then filled, since they may refer to each other."""
        if ref.cls is str:
            unread = list(set(addresses).difference(self.strings))
            self.strings.update(zip(unread, self.memory.strings_at(unread)))
            return list(map(self.strings.__getitem__, addresses))
        objects = self.objects
        if ref.cls is tuple and (fresh := list(set(addresses).difference(objects))):
            objects.update(zip(fresh, map(tuple, self._contents(self.layouts.of(ref), fresh))))
        elif fresh := list(set(addresses).difference(objects)):
            found = self.reach([(self.layouts.of(ref), fresh)], objects)
            made = {layout: list(own) for layout, own in found.items() if layout.cls not in (str, tuple)}
            for layout, own in made.items():
                objects.update(zip(own, self._empty_objects(layout, own)))
            for layout in sorted(made, key=attrgetter("is_container")):  # a key needs its fields before it is hashed
                self._fill(layout, made[layout])
        return list(map(objects.__getitem__, addresses))

    def _empty_objects(self, layout: Layout, addresses: list[int]) -> list[Any]:
        if layout.cls is deque:
            bounds = self.memory.read_column([address + at.BOUND for address in addresses], I64)
            return [deque(maxlen=bound - 1 if bound else None) for bound in bounds]
        if layout.cls is defaultdict:
            return [defaultdict(getattr(layout.factory, "value", None)) for _ in addresses]
        if layout.is_container or layout.cls is CellType:
            return [layout.cls() for _ in addresses]
        return list(map(object.__new__, repeat(layout.cls, len(addresses))))

    def _fill(self, layout: Layout, addresses: list[int]) -> None:
        objects = list(map(self._objects.__getitem__, addresses))
        if not layout.is_container:
            for field in layout.fields:
                column = self.column(field, addresses)
                is_set = list(map(is_not, column, repeat(UNBOUND)))
                owners, values = compress(objects, is_set), compress(column, is_set)
                if layout.cls is CellType:
                    deque(map(write_cell, owners, values), 0)
                else:
                    deque(map(object.__setattr__, owners, repeat(field.name), values), 0)
            return
        if layout.cls is set:
            return self.fill_sets(layout, addresses, objects)
        for container, rows in zip(objects, self._contents(layout, addresses)):
            add_rows(container, rows)

    def _contents(self, layout: Layout, addresses: Sequence[int]) -> Iterator[Sequence[Any]]:
        each = [self.entries(layout, address) for address in addresses]
        rows = self.rows(layout, each[0] if len(each) == 1 else _joined(each))
        ends = list(accumulate(map(len, each), initial=0))
        return iter([rows]) if len(each) == 1 else map(rows.__getitem__, map(slice, ends, ends[1:]))

    def fill_sets(self, layout: Layout, addresses: Sequence[int], targets: Sequence[set[Any]]) -> None:
        each = [self.entries(layout, address) for address in addresses]
        states = np.array(self.memory.read_column(slots := _joined(each), I64), np.int64)
        keys, start = iter(self.column(layout.fields[0], slots[holds_key(states)])), 0
        for target, address, entries in zip(targets, addresses, each):
            length, finger = (self.memory.words[address + word - 1] for word in (at.LENGTH, at.FINGER))
            arrange(target, list(islice(keys, length)), states[start : start + len(entries)], finger)
            start += len(entries)

    def rows(self, layout: Layout, entries: Sequence[int]) -> Sequence[Any]:
        """A sequence's items; or for a dict, each entry's key and value, or else None if it is deleted."""
        columns = [self.column(field, entries) for field in layout.fields]
        if layout.cls not in TABLES:
            return columns[0]
        pairs, states = list(zip(*columns)), self.memory.read_column(entries, I64)
        return [None if s == at.DELETED else pair for s, pair in zip(states, pairs)] if at.DELETED in states else pairs

    def column(self, field: Field, entries: Sequence[int]) -> list[Any]:
        def places(offset: int) -> Sequence[int]:
            return [entry + offset for entry in entries] if isinstance(entries, list) else shifted(entries, offset)

        self.cost += ON_THE_WAY_OUT * cost_of_value(field.type) * len(entries)
        slots = (self.memory.read_column(places(offset), slot) for offset, slot in field.slots)
        return self.values(field.type, slots, len(entries)) if len(entries) else []

    def values(self, type_: Type, columns: Iterator[Sequence[Any]], count: int) -> list[Any]:
        """Many values at once, from the columns of their slots, which come next."""
        match type_:
            case Literal(value=value):
                return [value] * count
            case Scalar(cls=cls):
                return list(next(columns) if cls in (int, float) and count > 1 else map(cls, next(columns)))
            case Array():
                return list(map(self.memory.from_slot, next(columns)) if has_parts(type_) else next(columns))
            case Ref():
                return self.objects_at(type_, list(map(int, next(columns))))
            case Record(cls=cls, fields=fields):
                parts = [self.values(field, columns, count) for field in fields]
                rows = list(zip(*parts)) if parts else [()] * count
                return rows if cls is tuple else [record_of(cls, row) for row in rows]
            case Union(members=members):
                own, values = list(islice(columns, len(slot_types(type_)))), [None] * count
                for tag in set(own[0]):
                    places = union_layout(type_).places[tag]
                    chosen = list(compress(range(count), map(eq, own[0], repeat(tag))))
                    picked = (list(map(own[place].__getitem__, chosen)) for place in places)
                    deque(map(values.__setitem__, chosen, self.values(members[tag], picked, len(chosen))), 0)
                return values
        return [
            None if type_ == NEVER else UNBOUND
        ] * count  # a field for Python's objects, which native code never sets


def _joined(spans: list[range]) -> Any:
    """As one array. They have one step."""
    counts, starts = (np.fromiter(map(read, spans), np.int64, len(spans)) for read in (len, attrgetter("start")))
    step = spans[0].step if spans else 1
    return np.repeat(starts - step * (np.cumsum(counts) - counts), counts) + step * np.arange(counts.sum())


def add_rows(container: Any, rows: Sequence[Any]) -> None:
    """Add what `Unloader.rows` gives."""
    if type(container) in TABLES:
        dict.update(container, filter(None, rows))
    elif rows:
        container.extend(rows)


def record_of(cls: type, parts: Sequence[Any]) -> Any:
    if cls in (tuple, list):
        return cls(parts)
    if cls in COMPLEX:
        return cls(complex(*parts))
    if cls in DICT_VIEWS:
        return None if parts[0] is None else getattr(parts[0], DICT_VIEWS[cls])()
    if cls is range and parts[2] == 0:
        return None  # only placeholders make such a range
    return Walk(cls, tuple(parts)) if cls in ITERATOR_CLASSES else cls(*parts)
