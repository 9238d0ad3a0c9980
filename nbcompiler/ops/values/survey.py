"""The type of the caller's data in depth: of all the items of its containers, and of all the objects that those reach.

`type_of` is quick and stops at a container. This looks at every item, a column at a time, and so is for compiling only.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain, islice
from types import CellType, FunctionType
from typing import Any

import numpy as np

from nbcompiler.ir.lattice import join, join_all, kinds_in, leaves, map_leaves, tuple_of
from nbcompiler.ir.literals import NUMPY_SCALARS, UNBOUND
from nbcompiler.ir.types import ANY, CONTAINERS, NEVER, STR, Object, Record, Ref, Type, unfolded
from nbcompiler.ops.values.attributes import OtherAttributes, attribute_columns
from nbcompiler.ops.values.classes import is_named_tuple, is_plain_class
from nbcompiler.ops.values.iteration import Walk
from nbcompiler.ops.values.typeof import (
    DEEPEST,
    MOST_FIELDS,
    StoredClosure,
    contents_of,
    heap_class,
    type_of,
)
from nbcompiler.ops.values.variables import Variable

MOST_LEVELS = 200
"""A chain of objects is followed no further. What lies beyond is still checked when it is copied in."""


def survey(value: Any, name: Hashable, kinds_by_key: defaultdict[str, set[str]]) -> Type:
    """`name` tells this value's containers from those of others. One that native code cannot hold is an `Object`.

    The kinds of value in its records, which are small dicts with strings for keys, are added to `kinds_by_key`.
    """
    surveyor = _Surveyor(kinds_by_key)
    root = surveyor.column([value], name, 0, is_item=False)
    for _ in range(MOST_LEVELS):
        for pending in surveyor.take_pending():
            surveyor.look_into(*pending)
    return _without_foreign_items(unfolded(root, surveyor.table))


class _Surveyor:
    def __init__(self, kinds_by_key: defaultdict[str, set[str]]) -> None:
        self.kinds_by_key = kinds_by_key
        self.table: dict[int, Ref] = {}
        self.pending: list[tuple[Ref, list[Any], int]] = []
        self.seen: set[tuple[int, int]] = set()

    def take_pending(self) -> list[tuple[Ref, list[Any], int]]:
        taken, self.pending = self.pending, []
        return taken

    def column(self, values: Sequence[Any], place: Hashable, depth: int, is_item: bool) -> Type:
        """Objects stand for their sites alone, and are looked into later."""
        class_of: Any = heap_class if FunctionType in set(map(type, values)) else type
        classes = dict.fromkeys(map(class_of, values))
        groups = ([v for v in values if class_of(v) is cls] for cls in classes) if len(classes) > 1 else [values]
        return join_all([self.of_one_class(group, place, depth, is_item) for group in groups if group])

    def of_one_class(self, values: Sequence[Any], place: Hashable, depth: int, is_item: bool) -> Type:
        cls = type(first := values[0])
        if cls is int:
            return join(type_of(min(values)), type_of(max(values)))
        if cls is float and np.nan in values:
            return join_all([type_of(value) for value in (np.nan, *islice((v for v in values if v is not np.nan), 1))])
        if cls in (float, bool, *NUMPY_SCALARS):
            return type_of(first)
        if cls is str and (is_item or len(set(values)) > 1):
            return STR
        if depth > DEEPEST:
            return Object(cls.__name__)
        if cls is Walk:
            fields = (self.column([field], (place, k), depth, is_item) for k, field in enumerate(first.fields))
            return Record(first.cls, tuple(fields))
        if cls is tuple or is_named_tuple(cls):
            if len(set(map(len, values))) > 1 or len(first) > MOST_FIELDS:
                items = self.column(list(chain.from_iterable(values)), place, depth + 1, is_item=True)
                return (cls is tuple and tuple_of([items])) or Object(cls.__name__)
            columns = ([value[k] for value in values] for k in range(len(first)))
            return Record(cls, tuple(self.column(c, (place, k), depth + 1, is_item) for k, c in enumerate(columns)))
        if cls in CONTAINERS:
            return self.defer(Ref(cls, (), frozenset([-1 - abs(hash((place, cls)))])), values, depth + 1)
        if cls is CellType or issubclass(cls, Variable):
            return self.defer(Ref(CellType, (), frozenset([id(first)])), values, depth)
        if is_plain_class(cls) or issubclass(cls := heap_class(first), StoredClosure):
            return self.defer(Ref(cls, (), frozenset([id(cls)])), values, 0)
        return join_all(list({type_of(value): None for value in {id(value): value for value in values}.values()}))

    def defer(self, ref: Ref, values: Sequence[Any], depth: int) -> Ref:
        (site,) = ref.sites
        fresh = {key: value for value in values if (key := (site, id(value))) not in self.seen}
        self.seen.update(fresh)
        self.pending += [(ref, list(fresh.values()), depth)] if fresh else []
        return ref

    def note_records(self, tables: list[dict[Any, Any]]) -> None:
        records = (table.items() for table in tables if len(table) <= MOST_FIELDS)
        examples = {(key, type(value)): value for key, value in chain.from_iterable(records) if type(key) is str}
        for (key, cls), value in examples.items():
            self.kinds_by_key[key] |= {cls.__name__} if cls in CONTAINERS else kinds_in(type_of(value))

    def look_into(self, ref: Ref, objects: list[Any], depth: int) -> None:
        (site,), columns = ref.sites, defaultdict[str, list[Any]](list)
        if ref.cls in CONTAINERS:
            for name, column in chain.from_iterable(contents_of(each).items() for each in objects):
                columns[name].extend(column)
            self.note_records(objects if ref.cls is dict else [])
        else:
            known = dict(self.table.get(site, ref).fields)
            is_later = site in self.table  # so the objects before these lack any name that is new
            for name, column in _all_attributes(ref.cls, objects, [*known]).items():
                if type(name) is str and name.isidentifier():
                    columns[name] = [*column, UNBOUND] if is_later and name not in known else column
        fields = ((n, self.column(column, (site, n), depth, ref.cls in CONTAINERS)) for n, column in columns.items())
        wider = join(self.table.get(site, ref), Ref(ref.cls, tuple(fields), ref.sites))
        assert isinstance(wider, Ref)
        self.table[site] = wider


def _all_attributes(cls: type, instances: list[Any], names: list[str]) -> dict[str, list[Any]]:
    while True:
        try:
            return attribute_columns(cls, instances, names).columns
        except OtherAttributes as found:
            names = list(dict.fromkeys([*names, *found.args[0]]))


def _without_foreign_items(type_: Type) -> Type:
    def checked(leaf: Type) -> Type:
        if not isinstance(leaf, Ref) or leaf.cls is tuple:
            return leaf
        fields = tuple((name, _without_foreign_items(field)) for name, field in leaf.fields)
        parts = [part for _, field in fields for part in leaves(field)]
        if leaf.cls in CONTAINERS and any(isinstance(part, Object) or part == ANY for part in parts):
            return Object(leaf.cls.__name__)
        return Ref(leaf.cls, fields, leaf.sites)

    return type_ if type_ == NEVER else map_leaves(type_, checked)
