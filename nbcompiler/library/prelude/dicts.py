"""The methods of dicts that need no knowledge of their layout."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from nbcompiler.ir.types import MAPPINGS, Literal, Ref, Scalar, Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import factory_of, is_same_item, stored, usually
from nbcompiler.ops.values.typeof import CLASS_METHODS


def _is_mapping(*types: Type) -> bool:
    return class_in(types[-1]) in MAPPINGS


def _is_not_mapping(*types: Type) -> bool:
    return not _is_mapping(*types)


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


@formula("update", "py::spread_into", on=(dict, defaultdict), when=_is_mapping)
def update(table: dict[Any, Any], other: dict[Any, Any], /) -> None:
    for key, value in other.items():
        table[key] = value


@formula("copy", on=dict)
@formula(dict, on=Iterable, when=_is_mapping)
def dict_of(table: dict[Any, Any], /) -> dict[Any, Any]:
    return {key: value for key, value in table.items()}  # noqa: C416


@formula("py::or", on=dict, when=lambda first, second: class_in(second) is dict)
def merged(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    update(made := dict_of(first), second)
    return made


@formula("py::eq", on=Counter, when=lambda first, second: class_in(second) is Counter)
def have_equal_counts(first: Counter[Any], second: Counter[Any]) -> bool:
    return all(first[key] == second[key] for key in first) and all(first[key] == second[key] for key in second)


@formula("py::ne", on=Counter, when=lambda first, second: class_in(second) is Counter)
def counts_differ(first: Counter[Any], second: Counter[Any]) -> bool:
    return not have_equal_counts(first, second)


@formula("py::getitem", on=Counter)
def count_of(counts: Counter[Any], key: Any) -> Any:
    return stored(counts, key) if key in counts else 0


def _has_factory(table: Ref, key: Type) -> bool:
    factory = table.field("factory")
    return isinstance(factory, Ref) or (isinstance(factory, Literal) and callable(factory.value))


@formula("py::getitem", on=defaultdict, when=_has_factory)
def value_or_new(table: Any, key: Any) -> Any:
    if key not in table:
        table[key] = factory_of(table)()
    return stored(table, key)


@formula("update", on=Counter, when=_is_not_mapping)
def count_in(counts: Counter[Any], items: Any, /) -> None:
    for item in items:
        counts[item] += 1


@formula(Counter, on=Iterable, when=_is_not_mapping)
def counter_of(items: Any, /) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    count_in(counts, items)
    return counts


@formula("total", on=Counter)
def total(counts: Counter[Any], /) -> Any:
    return sum(counts.values())


@formula("subtract", on=Counter, when=_is_not_mapping)
def count_out(counts: Counter[Any], items: Any, /) -> None:
    for item in items:
        counts[item] -= 1


@formula("most_common", on=Counter, when=lambda counts, n=None: n in (None, Scalar(int)))
def most_common(counts: Counter[Any], /, n: int | None = None) -> list[Any]:
    in_order = sorted(counts.items(), key=itemgetter(1), reverse=True)
    return in_order if n is None else in_order[: max(n, 0)]


@formula(dict, on=Iterable, when=_is_not_mapping)
def dict_of_pairs(pairs: Any, /) -> dict[Any, Any]:
    table = {}
    for pair in pairs:
        if usually(len(pair) == 2):
            table[pair[0]] = pair[1]
        else:
            table.update([pair])
    return table


@formula(CLASS_METHODS[dict, "fromkeys"], on=Iterable)
def from_keys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


@formula("py::eq", on=dict, when=lambda first, second: class_in(second) is dict)
def are_equal(first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    return len(first) == len(second) and all(
        key in second and is_same_item(value, stored(second, key)) for key, value in first.items()
    )


@formula("py::ne", on=dict, when=lambda first, second: class_in(second) is dict)
def differ(first: dict[Any, Any], second: dict[Any, Any]) -> bool:
    return not are_equal(first, second)
