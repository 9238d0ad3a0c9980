"""The methods of dicts and sets that need no knowledge of their layout."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from nbcompiler.ir.types import MAPPINGS, Literal, Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import stored

FACTORIES = [Literal(cls) for cls in (int, float, list, set, dict)]


def _is_mapping(*types: Type) -> bool:
    return class_in(types[-1]) in MAPPINGS


@formula("get", on=MAPPINGS)
def get(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    return stored(table, key) if key in table else default


@formula("setdefault", on=MAPPINGS)
def set_default(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if key not in table:
        table[key] = default
    return stored(table, key)


@formula("pop", on=MAPPINGS)
def pop(table: dict[Any, Any], key: Any, /, *default: Any) -> Any:
    if len(default) == 1 and key not in table:
        return default[0]
    if len(default) > 1 or key not in table:
        raise dict.pop({}, key, *default)
    value = stored(table, key)
    del table[key]
    return value


@formula("update", on=(dict, defaultdict), when=_is_mapping)
def update(table: dict[Any, Any], other: dict[Any, Any], /) -> None:
    for key, value in other.items():
        table[key] = value


@formula("copy", on=dict)
@formula(dict, on=Iterable, when=_is_mapping)
def dict_of(table: dict[Any, Any], /) -> dict[Any, Any]:
    return {key: value for key, value in table.items()}  # noqa: C416


@formula("py::getitem", on=Counter)
def count_of(counts: Counter[Any], key: Any) -> Any:
    return stored(counts, key) if key in counts else 0


@formula("py::getitem", on=defaultdict, when=lambda table, key: table.field("factory") in FACTORIES)
def value_or_new(table: defaultdict[Any, Any], key: Any) -> Any:
    if key not in table:
        factory = table.default_factory
        if factory is list:
            table[key] = []
        elif factory is set:
            table[key] = set()
        elif factory is dict:
            table[key] = {}
        elif factory is int or factory is float:
            table[key] = 0 if factory is int else 0.0
        else:
            return dict.__getitem__(table, key)
    return stored(table, key)


@formula(Counter, on=Iterable, when=lambda items: not _is_mapping(items))
def counter_of(items: Any, /) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for item in items:
        counts[item] += 1
    return counts


@formula(set, on=Iterable, when=lambda items: class_in(items) not in (*MAPPINGS, set))
def set_of(items: Any, /) -> set[Any]:
    """From a dict or a set CPython makes room in one step, which gives another order."""
    made = set()
    for item in items:
        made.add(item)
    return made
