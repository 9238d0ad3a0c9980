"""Locks that survive `os.fork`. A child has only the thread that forked, and no other can release a lock there."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

T = TypeVar("T")


def in_each_child(action: Callable[[], object]) -> None:
    """Have every forked child do something first, on a system that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def lock_that_forks_wait_for() -> threading.RLock:
    """For work that a child must not inherit half done. Hooks are never removed, so make it once, at import."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


class PerProcess:
    """Gives each child a new lock, for work that a fork cannot wait for, such as running the user's code."""

    def __init__(self) -> None:
        self._renew()
        in_each_child(self._renew)

    def _renew(self) -> None:
        self.lock = threading.RLock()


class cached_property(functools.cached_property[T]):
    """Without the lock that Python 3.11's shares among all instances. Of two threads' values, the first stays."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
