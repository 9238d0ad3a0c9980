"""The attributes of many instances of one class, a column at a time.

CPython keeps attributes in the instance itself until something asks for its `__dict__`, and is slower at them from then
on. So they are read with `getattr`. The collector's count of what an instance refers to shows that it has no others.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Collection, Sequence
from itertools import compress, count, repeat
from operator import is_, ne, sub
from typing import Any, NamedTuple

from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ops.values.classes import class_attribute
from nbcompiler.ops.values.typeof import attributes_of

GETTING = ("__getattribute__", "__getattr__")
GETTING_AND_SETTING = (*GETTING, "__setattr__")


class OtherAttributes(Exception):
    """An instance has attributes beyond those that were named. The argument holds all of its own."""


class Attributes(NamedTuple):
    columns: dict[str, list[Any]]
    """With `unbound` where an instance lacks the attribute."""
    with_dicts: Sequence[Any]
    """The instances that may have a `__dict__` by now."""


def _has_only_a_dict(cls: type) -> bool:
    return cls.__dictoffset__ != 0 and not hasattr(cls, "__slots__")


def are_plain(cls: type, names: Collection[str], hooks: Collection[str] = GETTING) -> bool:
    """Whether getting some attributes, or else what the `hooks` are for, runs none of a class's code."""
    has_hooks = any(class_attribute(cls, hook) is not vars(object).get(hook, UNBOUND) for hook in hooks)
    if has_hooks or not _has_only_a_dict(cls):
        return False
    return all(type(name) is str and not hasattr(type(class_attribute(cls, name)), "__get__") for name in names)


def attribute_columns(cls: type, instances: Sequence[Any], names: Collection[str]) -> Attributes:
    if not are_plain(cls, names):
        return Attributes(_from_dicts(cls, instances, names), instances)
    columns, doubtful = _by_getattr(cls, instances, names)
    with_dicts = list(map(instances.__getitem__, doubtful))
    for name, column in _from_dicts(cls, with_dicts, names).items() if doubtful else ():
        deque(map(columns[name].__setitem__, doubtful, column), 0)
    return Attributes(columns, with_dicts)


def _by_getattr(cls: type, instances: Sequence[Any], names: Collection[str]) -> tuple[dict[str, list[Any]], list[int]]:
    """Also gives the rows of which only the `__dict__` can tell the truth."""
    columns, doubtful = {}, set[int]()
    expected: Any = repeat(1 + len(names))  # an instance refers to its class too
    for name in names:
        try:
            columns[name] = list(map(getattr, instances, repeat(name)))
        except AttributeError:
            columns[name] = list(map(getattr, instances, repeat(name), repeat(UNBOUND)))
            expected = map(sub, expected, map(is_, columns[name], repeat(UNBOUND)))
        if (default := class_attribute(cls, name)) is not UNBOUND:
            doubtful.update(compress(count(), map(is_, columns[name], repeat(default))))
    sizes = list(map(len, map(gc.get_referents, instances)))
    doubtful.update(compress(count(), map(ne, sizes, expected)))
    pairs = compress(count(), map((2).__eq__, sizes)) if 2 in sizes else ()  # one attribute, or else the `__dict__`
    doubtful.update(row for row in pairs if dict in map(type, gc.get_referents(instances[row])))
    return columns, sorted(doubtful)


def _from_dicts(cls: type, instances: Sequence[Any], names: Collection[str]) -> dict[str, list[Any]]:
    known, dicts = set(names), list[Any]()
    for own in map(vars if _has_only_a_dict(cls) else attributes_of, instances):
        if not known.issuperset(own):
            raise OtherAttributes(own)
        dicts.append(own)
    return {name: list(map(dict.get, dicts, repeat(name), repeat(UNBOUND))) for name in names}
