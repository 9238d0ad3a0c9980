"""Nested tuples, lists and dicts, which JAX calls *pytrees*, taken apart and put together again."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ops.values.classes import is_named_tuple
from nbcompiler.ops.values.typeof import DEEPEST, MOST_FIELDS


class Numbers(list[float]):
    """Stands for a long list of floats, which is one leaf: a vector."""


class Tree(NamedTuple):
    """All of a nest but its leaves."""

    cls: type | None = None
    """None for a leaf."""
    children: tuple[Tree, ...] = ()
    keys: tuple[Hashable, ...] = ()

    def fits_a_type(self, depth: int = 0) -> bool:
        """Whether `as_records` gives something whose type says what every leaf is."""
        is_small = depth < DEEPEST and len(self.children) <= MOST_FIELDS
        is_small &= self.cls is not Numbers
        return self.cls is None or (is_small and all(child.fits_a_type(depth + 1) for child in self.children))

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.cls is None:
            return next(leaves)
        if self.cls is Numbers:
            return next(leaves).tolist()
        items = [child.build(leaves) for child in self.children]
        if self.cls is dict:
            return dict(zip(self.keys, items))
        return self.cls(items) if self.cls in (tuple, list) else self.cls(*items)

    def as_records(self, leaves: Iterator[Any]) -> Any:
        """With a tuple for each list, and a named tuple for each dict."""
        if self.cls is None:
            return next(leaves)
        cls = entries_class(self.keys) if self.cls is dict else tuple if self.cls is list else self.cls
        return tuple.__new__(cls, [child.as_records(leaves) for child in self.children])


LEAF = Tree()


def take_apart(value: Any, leaves: list[Any]) -> Tree:
    """Adds the leaves to a list."""
    cls = type(value)
    if cls is dict:
        return Tree(cls, tuple(take_apart(item, leaves) for item in value.values()), tuple(value))
    if cls is list and len(value) > MOST_FIELDS and all(isinstance(item, float) for item in value):
        leaves.append(np.array(value))
        return Tree(Numbers)
    if isinstance(value, tuple | list) and (cls in (tuple, list) or is_named_tuple(cls)):
        return Tree(cls, tuple(take_apart(item, leaves) for item in value))
    leaves.append(value)
    return LEAF


def bundled(leaves: list[Any]) -> tuple[Any, ...]:
    """Any number of leaves, in tuples that are short enough to have a type for each item."""
    bundles: list[Any] = leaves
    while len(bundles) > MOST_FIELDS:
        bundles = [tuple(bundles[first : first + MOST_FIELDS]) for first in range(0, len(bundles), MOST_FIELDS)]
    return tuple(bundles)


@cache
def entries_class(keys: tuple[Hashable, ...]) -> type:
    cls = namedtuple("entries", [f"entry{number}" for number in range(len(keys))])  # type: ignore[misc]
    cls.dict_keys = keys  # type: ignore[attr-defined]
    return cls


def keys_of(cls: type) -> tuple[Hashable, ...] | None:
    """If a class stands for a dict, the keys."""
    return vars(cls).get("dict_keys")
