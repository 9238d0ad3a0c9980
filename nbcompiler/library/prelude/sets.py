"""The operators and methods of sets. Each takes CPython's steps, since the order of the result depends on them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nbcompiler.ir.types import Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import add_keys, become, drop_dummies, merge

Set = set[Any]


def _is_set(first: Type, second: Type) -> bool:
    return class_in(second) is set


def _is_dict(first: Type, second: Type) -> bool:
    return class_in(second) is dict


@formula("py::ior", on=set, when=_is_set)
def united(keys: Set, more: Set) -> Set:
    merge(keys, more)
    return keys


@formula("update", on=set, when=_is_set)
def add_set(keys: Set, more: Set, /) -> None:
    merge(keys, more)


@formula("update", on=set, when=_is_dict)
def add_keys_of(keys: Set, table: dict[Any, Any], /) -> None:
    if not add_keys(keys, table):
        add_all(keys, table)


@formula("update", on=set)
def add_all(keys: Set, items: Any, /) -> None:
    for item in items:
        keys.add(item)


@formula("copy", on=set)
@formula(set, on=Iterable)
def set_of(items: Any, /) -> Set:
    made: Set = set()
    made.update(items)
    return made


@formula("union", "py::or", on=set, when=_is_set)
def union(first: Set, second: Set, /) -> Set:
    made = united(set(), first)
    return made if first is second else united(made, second)


@formula("union", on=set)
def with_items(keys: Set, items: Any, /) -> Set:
    made = united(set(), keys)
    made.update(items)
    return made


@formula("intersection", "py::and", on=set, when=_is_set)
def intersection(first: Set, second: Set, /) -> Set:
    made: Set = set()
    if first is second:
        return united(made, first)
    if len(second) > len(first):
        _add_those(made, first, second, True)
    else:
        _add_those(made, second, first, True)
    return made


def _add_those(made: Set, keys: Set, other: Any, are_in_other: bool) -> None:
    for key in keys:
        if (key in other) == are_in_other:
            made.add(key)


@formula("py::iand", on=set, when=_is_set)
def intersected(keys: Set, other: Set) -> Set:
    become(keys, intersection(keys, other))
    return keys


@formula("py::isub", on=set, when=_is_set)
def reduced(keys: Set, other: Set) -> Set:
    if keys is other:
        keys.clear()
    remove_all(keys, other)
    return keys


@formula("difference_update", on=set, when=lambda keys, items: not _is_set(keys, items))
def remove_all(keys: Set, items: Any, /) -> None:
    for item in items:
        keys.discard(item)
    drop_dummies(keys)


@formula("difference", "py::sub", on=set, when=_is_set)
@formula("difference", on=set, when=_is_dict)
def difference(first: Set, second: Any, /) -> Set:
    made: Set = set()
    if len(first) >> 2 <= len(second):
        _add_those(made, first, second, False)
    else:
        remove_all(united(made, first), second)
    return made


@formula("difference", on=set)
def without_items(keys: Set, items: Any, /) -> Set:
    remove_all(made := united(set(), keys), items)
    return made


@formula("py::ixor", on=set, when=_is_set)
def toggled(keys: Set, other: Set) -> Set:
    if keys is other:
        keys.clear()
    for key in other:
        if key in keys:
            keys.remove(key)
        else:
            keys.add(key)
    return keys


@formula("symmetric_difference", on=set)
@formula("py::xor", on=set, when=_is_set)
def symmetric_difference(first: Set, second: Any, /) -> Set:
    return toggled(set_of(second), first)


@formula("issubset", "py::le", on=set, when=_is_set)
def is_subset(first: Set, second: Set, /) -> bool:
    return len(first) <= len(second) and all(key in second for key in first)


@formula("issuperset", "py::ge", on=set, when=_is_set)
def is_superset(first: Set, second: Set, /) -> bool:
    return is_subset(second, first)


@formula("py::lt", on=set, when=_is_set)
def is_proper_subset(first: Set, second: Set) -> bool:
    return len(first) < len(second) and is_subset(first, second)


@formula("py::gt", on=set, when=_is_set)
def is_proper_superset(first: Set, second: Set) -> bool:
    return is_proper_subset(second, first)


@formula("py::eq", on=set, when=_is_set)
def are_equal(first: Set, second: Set) -> bool:
    return len(first) == len(second) and is_subset(first, second)


@formula("py::ne", on=set, when=_is_set)
def differ(first: Set, second: Set) -> bool:
    return not are_equal(first, second)


@formula("isdisjoint", on=set, when=_is_set)
def are_disjoint(first: Set, second: Set, /) -> bool:
    if len(second) > len(first):
        return not any(key in second for key in first)
    return not any(key in first for key in second)


@formula("isdisjoint", on=set)
def holds_none(keys: Set, items: Any, /) -> bool:
    return not any(item in keys for item in items)
