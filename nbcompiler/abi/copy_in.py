"""Copying the caller's objects into the native heap, with a check of every item.

Objects of one layout are copied together, a column at a time, so the loops over them are CPython's built-ins. First all
that can be reached is found, and then each *batch* is written.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, compress, count, filterfalse, repeat
from operator import attrgetter, contains, iadd, is_, itemgetter, mul
from types import CellType
from typing import Any

import numpy as np

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi import set_tables
from nbcompiler.abi.layouts import Field, Layout, Layouts
from nbcompiler.abi.memory import CODES, Memory
from nbcompiler.abi.slots import placeholder, slot_types, union_layout
from nbcompiler.ir.lattice import leaves
from nbcompiler.ir.types import I64, STR, TABLES, Array, Literal, Record, Ref, Scalar, Type, Union, class_in
from nbcompiler.ops.pairs import has_parts
from nbcompiler.ops.values.attributes import Attributes, OtherAttributes, attribute_columns
from nbcompiler.ops.values.typeof import fields_of, fits

# The cost of copying in, in the nominal nanoseconds of the cost model.
WORD, TUPLE, KEY, ARRAY, STRING, OBJECT, CONTAINER, LEVEL = 20, 20, 60, 2000, 60, 900, 1200, 25_000
MEMBER, REFERENCE, CHARACTER, ON_THE_WAY_OUT = 120, 300, 4, 3
"""For a value of a union, which Python sorts out; for finding an object's address; for a character; and how many times
dearer it is to copy back."""
FREE = 30_000
"""So much is covered by the fixed cost of a crossing."""
SAMPLE = 1000
"""So many objects stand for a long column, which can then be refused before time is spent on it."""


class Misfit(Exception):
    """An item is not of its type, or one object would need two layouts. Nothing has been changed."""


class TooCostly(Exception):
    """Copying would cost more than the call can save."""


def cost_of_entry(layout: Layout) -> int:
    """Of one instance, or of one entry of a container, without what it refers to."""
    return sum(cost_of_value(field.type) for field in layout.used) + (KEY if layout.cls in TABLES else 0)


def _cost_of_all(layout: Layout, objects: Sequence[Any]) -> int:
    if layout.is_container and not layout.is_appended:
        return CONTAINER * len(objects) + cost_of_entry(layout) * sum(map(len, objects))
    return LEVEL + (OBJECT + cost_of_entry(layout)) * len(objects)


def cost_of_value(type_: Type) -> int:
    match type_:
        case Record(fields=fields):
            return TUPLE + sum(map(cost_of_value, fields))
        case Union(members=members):
            return MEMBER + max(map(cost_of_value, members))
        case Array():
            return ARRAY
        case Ref():
            return STRING if type_ == STR else REFERENCE
    return WORD


class Batch:
    """Some of the caller's objects, side by side in the heap, as they were when they were last exchanged."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.originals = layout, list[Any]()
        self.addresses = range(0)
        self.columns: dict[str, list[Any]] = {field.name: [] for field in layout.used}
        self.lengths: list[int] = []
        """For containers, how many entries each has in the columns."""
        self.words = range(0)
        """Where the instances, or the containers' entries, were written."""
        self.snapshot: Any = None
        """What those words held; or how often each set has changed. Containers that are only read have none."""
        self.at_first: tuple[dict[str, list[Any]], list[int]] = self.columns, self.lengths


def contents(layout: Layout, objects: Sequence[Any]) -> tuple[dict[str, list[Any]], list[int]]:
    """The columns of some containers as they are now, and their lengths."""
    if layout.is_appended:
        return {"item": []}, [0] * len(objects)
    parts = {f.name: map(dict.values, objects) if f.name == "value" else objects for f in layout.fields}
    columns: dict[str, list[Any]] = {name: reduce(iadd, each, []) for name, each in parts.items()}
    lengths = list(map(len, objects))
    _require(all(len(column) == sum(lengths) for column in columns.values()))  # another thread may be at work
    return columns, lengths


def attributes_in(layout: Layout, instances: Sequence[Any]) -> Attributes:
    """The columns that are used of some instances, as they are now."""
    try:
        columns, with_dicts = attribute_columns(layout.cls, instances, [field.name for field in layout.fields])
    except OtherAttributes:
        raise Misfit from None
    return Attributes({field.name: columns[field.name] for field in layout.used}, with_dicts)


def _require(holds: bool) -> None:
    if not holds:
        raise Misfit


class _Strings(dict[str, int]):
    """The reference of each string that has been copied in."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def references(self, texts: Sequence[str]) -> list[int]:
        for text in filterfalse(self.__contains__, texts):
            self[text] = at.packed(text) or self._write(text)
        return list(map(self.__getitem__, texts))

    def _write(self, text: str) -> int:
        """Its block's end and limit stay 0, so nothing grows into it."""
        header = self.memory.new(at.STRING_WORDS + at.BLOCK_WORDS + len(text))
        first = (block := header + at.STRING_WORDS) + at.BLOCK_WORDS
        self.memory.write_column(range(header, block), I64, [len(text), 0, 0, first, block])
        codes = np.frombuffer(text.encode(*CODES), np.uint32)
        self.memory.write_column(range(first, first + len(text)), I64, codes)  # type: ignore[arg-type]
        return header


class Loader:
    """Gives each object one address, so that aliases stay aliases."""

    def __init__(self, memory: Memory, layouts: Layouts) -> None:
        self.memory, self.layouts = memory, layouts
        self.find_budget: Callable[[], float] = lambda: math.inf
        self.batches: list[Batch] = []
        self.addresses: dict[Layout, dict[int, int]] = {}
        """By the objects' ids."""
        self.strings, self.with_dicts = _Strings(memory), list[Any]()
        self.cost, self.budget = 0, float(FREE)

    def address_of(self, ref: Ref, value: Any) -> int:
        return int(self.slots_of(ref, [value])[0][0])

    def slots_of(self, type_: Type, values: Sequence[Any]) -> list[Sequence[Any]]:
        """A column for each slot of some values. All that they reach is copied in."""
        found: dict[Layout, Batch] = {}
        pending = list(self._objects_in(type_, values))
        while pending:
            pending += self._find(*pending.pop(), found)
        for layout, batch in found.items():
            first = self.memory.new(layout.size * len(batch.originals))
            batch.addresses = range(first, first + layout.size * len(batch.originals), layout.size)
            self.addresses[layout].update(zip(map(id, batch.originals), batch.addresses))
        for batch in found.values():
            self._write(batch)
        self.batches += found.values()
        for batch in self.batches:  # a container may prove to be written only when a later input refers to it too
            if batch.snapshot is None and (batch.layout.is_written or not batch.layout.is_container):
                batch.snapshot = self.memory.snapshot(batch.words.start, len(batch.words))
        self._require_own_dicts()
        return self._columns(type_, values)

    def _require_own_dicts(self) -> None:
        """A dict that holds an instance's attributes, or a module's variables, would have two copies."""
        dicts = [each for batch in self.batches if batch.layout.cls is dict for each in batch.originals]
        if dicts:
            own = map(getattr, self.with_dicts, repeat("__dict__"), repeat(None))
            _require(not self.with_dicts or set(map(id, own)).isdisjoint(map(id, dicts)))
            _require(not any(any(map(contains, dicts, repeat(name))) for name in ("__builtins__", "__spec__")))

    def _afford(self, cost: int) -> None:
        if self.cost + cost > self.budget:
            self.budget = self.find_budget()
            if self.cost + cost > self.budget:
                raise TooCostly

    def _spend(self, cost: int) -> None:
        self._afford(cost)
        self.cost += cost

    def _find(self, ref: Ref, values: Sequence[Any], found: dict[Layout, Batch]) -> list[tuple[Ref, Sequence[Any]]]:
        """Add the objects that are new to their batch, and give what they refer to."""
        layout = self.layouts.of(ref)
        known = self.addresses.setdefault(layout, {})
        if all(map(known.__contains__, map(id, values))):
            return []
        if len(values) > 2 * SAMPLE and len(first := _unknown(ref, values[:SAMPLE], known)) == SAMPLE:
            self._afford(_cost_of_all(layout, list(first.values())) * len(values) // SAMPLE)
        objects = list((fresh := _unknown(ref, values, known)).values())
        _require(
            ref.cls is tuple or all(ids is known or ids.keys().isdisjoint(fresh) for ids in self.addresses.values())
        )
        known.update(dict.fromkeys(fresh, 0))
        is_lone = len(objects) == 1 and layout not in found and (layout.is_appended or not layout.is_container)
        self._spend(0 if is_lone else _cost_of_all(layout, objects))  # the cost model has counted a lone instance
        if layout.is_container:
            columns, lengths = contents(layout, objects)
        else:
            (columns, with_dicts), lengths = attributes_in(layout, objects), []
            self.with_dicts += with_dicts
        batch = found.get(layout) or found.setdefault(layout, Batch(layout))
        batch.originals += objects
        batch.lengths += lengths
        for name, column in columns.items():
            if batch.columns[name]:
                batch.columns[name] += column
            else:
                batch.columns[name] = column
        typed = [(field.type, columns[field.name]) for field in layout.used]
        typed += [(layout.factory, _factories(objects))] if layout.factory else []
        return [more for pair in typed for more in self._objects_in(*pair)]

    def _objects_in(self, type_: Type, values: Sequence[Any]) -> Iterator[tuple[Ref, Sequence[Any]]]:
        if not any(isinstance(leaf, Ref) and leaf != STR for leaf in leaves(type_)):
            return
        if isinstance(type_, Ref):
            yield type_, values
        elif isinstance(type_, Record):
            for field, column in zip(type_.fields, _taken_apart(type_, values)):
                yield from self._objects_in(field, column)
        elif isinstance(type_, Union):
            for member, rows in zip(type_.members, _rows_by_member(type_, values)):
                yield from self._objects_in(member, picked(values, rows)) if rows else ()

    def _write(self, batch: Batch) -> None:
        layout = batch.layout
        first, entries = batch.addresses.start, len(batch.originals)
        if layout.cls is set:
            return self._write_sets(batch)
        if layout.is_container:
            first, entries = self._new_entries(batch, batch.lengths), sum(batch.lengths)
            for word in (at.LENGTH, at.CAPACITY, *([at.USED] if layout.cls in TABLES else [])):
                self._write_header(batch, word, batch.lengths)
        if layout.cls is deque:
            self._write_header(
                batch, at.BOUND, [0 if each.maxlen is None else each.maxlen + 1 for each in batch.originals]
            )
        for column in self._columns(layout.factory, _factories(batch.originals))[:1] if layout.factory else ():
            self._write_header(batch, at.FACTORY, column)
        if self.layouts.has_sets and not layout.is_container and layout.cls is not CellType:
            self._write_header(batch, 0, list(map(id, batch.originals)))
        for field in layout.used:
            rows = range(first, first + entries * layout.width, layout.width or 1)
            self._write_values(field, rows, batch.columns[field.name])
        batch.words = range(first, first + entries * layout.width)

    def _write_values(self, field: Field, rows: Any, values: list[Any]) -> None:
        if values and not self.memory.pack(field, rows, values, self.strings):
            self.write_field(field, rows, self._columns(field.type, values))

    def _write_header(self, batch: Batch, word: int, column: Sequence[int]) -> None:
        self.memory.write_column(shifted(batch.addresses, word), I64, column)

    def _new_entries(self, batch: Batch, counts: list[int]) -> int:
        first = self.memory.new(sum(counts) * (width := batch.layout.width))
        self._write_header(batch, at.ENTRIES, list(accumulate(map(mul, counts[:-1], repeat(width)), initial=first)))
        return first

    def _write_sets(self, batch: Batch) -> None:
        _require(set_tables.are_known())
        (states, sizes, fingers), width = set_tables.tables_of(batch.originals), batch.layout.width
        first, (field,) = self._new_entries(batch, sizes), batch.layout.fields
        fills = np.add.reduceat(states != 0, list(accumulate(sizes[:-1], initial=0)), dtype=np.int64).tolist()
        for word, column in ((at.LENGTH, batch.lengths), (at.USED, sizes), (at.FILL, fills), (at.FINGER, fingers)):
            self._write_header(batch, word, column)
        self.memory.write_column(range(first, first + len(states) * width, width), I64, states)
        rows: Any = first + width * np.flatnonzero(set_tables.holds_key(states))
        _require(len(rows) == sum(batch.lengths))
        self._write_values(field, rows, batch.columns["key"])
        for offset, slot in field.slots:  # only Python can tell one NaN from another
            if isinstance(slot, Scalar) and slot.dtype.kind == "f":
                _require(not any(map(math.isnan, self.memory.read_column(rows + offset, slot))))
        batch.snapshot = [0] * len(sizes)

    def write_field(self, field: Field, rows: Any, columns: Sequence[Sequence[Any]]) -> None:
        try:
            for (offset, slot), column in zip(field.slots, columns):
                self.memory.write_column(shifted(rows, offset), slot, column)
        except OverflowError:  # an int past 64 bits
            raise Misfit from None

    def _columns(self, type_: Type, values: Sequence[Any]) -> list[Sequence[Any]]:
        match type_:
            case Scalar(cls=cls):
                _require(set(map(type, values)) <= {cls} and not (cls is float and np.nan in values))
                return [values]
            case Ref(cls=cls) if cls is str:
                _require(set(map(type, values)) <= {str})
                self._spend(CHARACTER * sum(map(len, set(values))))
                return [self.strings.references(values)]
            case Ref():
                return [
                    list(map(self.addresses[self.layouts.of(type_)].__getitem__, map(id, values))) if values else []
                ]
            case Record(fields=fields):
                return [slot for pair in zip(fields, _taken_apart(type_, values)) for slot in self._columns(*pair)]
            case Union():
                return self._columns_of_union(type_, values)
        if not (isinstance(type_, Literal) and all(map(is_, values, repeat(type_.value)))):
            samples = _unlike_arrays(values) if isinstance(type_, Array) else values
            _require(all(fits(value, type_, is_joined=True) for value in samples))
        if not isinstance(type_, Array):
            return []
        return [list(map(self.memory.to_slot, values)) if has_parts(type_) else values]

    def _columns_of_union(self, union: Union, values: Sequence[Any]) -> list[Sequence[Any]]:
        columns = [[0 if isinstance(slot, Scalar) else placeholder(slot)] * len(values) for slot in slot_types(union)]
        for tag, (member, rows) in enumerate(zip(union.members, _rows_by_member(union, values))):
            own = [[tag] * len(rows), *self._columns(member, picked(values, rows))] if rows else []
            for place, column in zip((0, *union_layout(union).places[tag]), own):
                deque(map(columns[place].__setitem__, rows, column), 0)
        return list(columns)


def _unknown(ref: Ref, values: Sequence[Any], known: dict[int, int]) -> dict[int, Any]:
    """By their ids, the objects that have no address yet."""
    fresh = dict(zip(map(id, values), values))
    deque(map(fresh.__delitem__, fresh.keys() & known.keys()), 0)
    objects = fresh.values()
    _require(set(map(type, objects)) == {ref.cls} or all(fits(each, Ref(ref.cls, ())) for each in objects))
    return fresh


def _unlike_arrays(values: Sequence[Any]) -> Iterable[Any]:
    """One of each dtype and layout."""
    _require(set(map(type, values)) <= {np.ndarray})
    return dict(zip(map(attrgetter("dtype", "shape", "strides", "flags.num"), values), values)).values()


def shifted(addresses: Any, offset: int) -> Any:
    """A range, or an array."""
    if isinstance(addresses, range):
        return range(addresses.start + offset, addresses.stop + offset, addresses.step)
    return addresses + offset


def _factories(tables: Sequence[Any]) -> list[Any]:
    return [table.default_factory for table in tables]


def _taken_apart(record: Record, values: Sequence[Any]) -> list[list[Any]]:
    if not issubclass(record.cls, tuple):
        _require(all(fits(value, record, is_joined=True) for value in values))
        values = list(map(fields_of, values))
    else:
        _require(set(map(type, values)) <= {record.cls} and set(map(len, values)) <= {len(record.fields)})
    return [list(map(itemgetter(place), values)) for place in range(len(record.fields))]


def picked(values: Sequence[Any], rows: Sequence[int]) -> Sequence[Any]:
    return values if len(rows) == len(values) else list(map(values.__getitem__, rows))


def _rows_by_member(union: Union, values: Sequence[Any]) -> list[Sequence[int]]:
    """Most values are told apart by their class alone."""
    classes = list(map(class_in, union.members))
    tags: dict[Any, Any] = {cls: tag for tag, cls in enumerate(classes) if classes.count(cls) == 1}
    rows: list[Any] = [[] for _ in classes]
    if (distinct := set(kinds := list(map(type, values)))) <= tags.keys():
        for cls in distinct:
            rows[tags[cls]] = (
                list(compress(count(), map(is_, kinds, repeat(cls)))) if len(distinct) > 1 else range(len(kinds))
            )
        return rows
    for row, value in enumerate(values):
        if (tag := tags.get(type(value))) is None:
            tag = next((k for k, member in enumerate(union.members) if fits(value, member, is_joined=True)), None)
        if tag is None:
            raise Misfit
        rows[tag].append(row)
    return rows
