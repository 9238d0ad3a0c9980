"""Sorting, `heapq` and `bisect`. A heap gets the very layout that `heapq` gives it."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Callable, Iterable
from typing import Any

from nbcompiler.ir.types import Scalar, Type
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import has_plain_keys, is_ordered, sort_by_keys, usually
from nbcompiler.library.prelude.sequences import is_list, itself, list_of


def _order_of(keys: list[Any], reverse: bool) -> list[int]:
    """The positions of some keys in their order. Equal keys keep their order."""
    if not has_plain_keys(keys):
        return _merge_sorted(keys, reverse)
    sort_by_keys(order := list_of(range(len(keys))), keys, reverse)
    return order


def _merge_sorted(keys: list[Any], reverse: bool) -> list[int]:
    count = len(keys)
    if not usually(all(is_ordered(key) for key in keys)):
        return sorted(range(count), key=keys.__getitem__, reverse=reverse)
    order, merged, run = list_of(range(count)), list_of(range(count)), 1
    while run < count:
        for start in range(0, count, 2 * run):
            middle, stop = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for place in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    later, earlier = keys[order[right]], keys[order[left]]
                    takes_right = bool(earlier < later if reverse else later < earlier)
                if takes_right:
                    merged[place], right = order[right], right + 1
                else:
                    merged[place], left = order[left], left + 1
        order, merged, run = merged, order, 2 * run
    return order


def _is_flag(items: Type, reverse: Type | None = None, key: Type | None = None) -> bool:
    return reverse in (None, Scalar(bool))


@formula(sorted, on=Iterable, when=_is_flag)
def sorted_of(items: Any, /, *, reverse: bool = False) -> list[Any]:
    own = list_of(items)
    return [own[position] for position in _order_of(own, reverse)]


@formula(sorted, on=Iterable, when=_is_flag)
def sorted_by(items: Any, /, *, key: Callable[[Any], Any], reverse: bool = False) -> list[Any]:
    own = list_of(items)
    return [own[position] for position in _order_of([key(item) for item in own], reverse)]


def _refill(items: list[Any], fresh: list[Any]) -> None:
    items.clear()
    items.extend(fresh)


@formula("sort", on=list, when=_is_flag)
def sort(items: list[Any], /, *, reverse: bool = False) -> None:
    _refill(items, sorted_of(items, reverse=reverse))


@formula("sort", on=list, when=_is_flag)
def sort_by(items: list[Any], /, *, key: Callable[[Any], Any], reverse: bool = False) -> None:
    _refill(items, sorted_by(items, key=key, reverse=reverse))


def _is_count(count: Type, items: Type, key: Type | None = None) -> bool:
    return count == Scalar(int)


@formula(heapq.nsmallest, on=object, when=_is_count)
def least(count: int, items: Any, /, key: Any = itself) -> list[Any]:
    return sorted_by(items, key=key)[:count] if count > 0 else []


@formula(heapq.nlargest, on=object, when=_is_count)
def greatest(count: int, items: Any, /, key: Any = itself) -> list[Any]:
    return sorted_by(items, key=key, reverse=True)[:count] if count > 0 else []


def _rise(heap: list[Any], top: int, place: int) -> None:
    item = heap[place]
    while place > top and item < heap[(place - 1) >> 1]:
        heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
        heap[place] = item


def _sink(heap: list[Any], top: int) -> None:
    """All the way down along the lesser children, and then up again, which takes the fewest comparisons."""
    item, place, left, last = heap[top], top, 2 * top + 1, len(heap) - 1
    while left < last:
        child = left if heap[left] < heap[left + 1] else left + 1
        heap[place], heap[child] = heap[child], item
        place, left = child, 2 * child + 1
    if left == last:
        heap[place], heap[left] = heap[left], item
        place = left
    _rise(heap, top, place)


@formula(heapq.heappush, on=Iterable, when=is_list)
def push(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


@formula(heapq.heapreplace, on=Iterable, when=is_list)
def replace_least(heap: list[Any], item: Any, /) -> Any:
    if not heap:
        raise heapq.heappop([])
    root, heap[0] = heap[0], item
    _sink(heap, 0)
    return root


@formula(heapq.heappop, on=Iterable, when=is_list)
def pop_least(heap: list[Any], /) -> Any:
    if not heap:
        raise heapq.heappop([])
    last = heap.pop()
    return replace_least(heap, last) if heap else last


@formula(heapq.heappushpop, on=Iterable, when=is_list)
def push_and_pop(heap: list[Any], item: Any, /) -> Any:
    return replace_least(heap, item) if heap and heap[0] < item else item


@formula(heapq.heapify, on=Iterable, when=is_list)
def heapify(heap: list[Any], /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top)


def _is_bounded(items: Type, wanted: Type, *bounds: Type, **named: Type) -> bool:
    return is_list(items) and all(bound == Scalar(int) for bound in (*bounds, *named.values()))


@formula(bisect.bisect_left, on=Iterable, when=_is_bounded)
def place_before_equals(items: list[Any], wanted: Any, /, lo: int = 0, hi: int | None = None) -> int:
    low, high = lo, len(items) if hi is None else hi
    if not usually(low >= 0 and high >= 0):
        return bisect.bisect_left(items, wanted, lo, hi)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if items[middle] < wanted else (low, middle)
    return low


@formula(bisect.bisect_right, on=Iterable, when=_is_bounded)
def place_after_equals(items: list[Any], wanted: Any, /, lo: int = 0, hi: int | None = None) -> int:
    low, high = lo, len(items) if hi is None else hi
    if not usually(low >= 0 and high >= 0):
        return bisect.bisect_right(items, wanted, lo, hi)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if wanted < items[middle] else (middle + 1, high)
    return low


@formula(bisect.insort_right, on=Iterable, when=is_list)
def insert_in_order(items: list[Any], item: Any, /) -> None:
    items.insert(place_after_equals(items, item), item)
