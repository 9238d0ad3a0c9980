"""One call on a GPU, from the first upload until the host has all that it can still reach."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from nbcompiler.ops.devices import RUNNING, is_inert
from nbcompiler.runtime.cuda.discovery import current_device
from nbcompiler.runtime.cuda.loans import Loans
from nbcompiler.runtime.cuda.mirrors import Mirrors, layout_of
from nbcompiler.runtime.cuda.routines import call_routine

MOST_SEARCHED = 256
"""A container with more items than this is taken to reach every array."""


class Residence:
    """The transfers of `ops.devices`."""

    def __init__(self, loans: Loans) -> None:
        self.loans, self.mirrors = loans, Mirrors(current_device())

    def upload(self, value: Any) -> None:
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            self.mirrors.upload(value)

    def download(self, value: Any) -> None:
        pending = [value]
        for item in pending:  # grows as containers are opened
            if type(item) is np.ndarray and not item.dtype.hasobject:
                for mirror in self.mirrors.overlapping(*layout_of(item).bounds()):
                    self.mirrors.download(mirror)
            elif type(item) in (tuple, list, dict) and len(pending) + len(item) <= MOST_SEARCHED:
                pending += [*item, *item.values()] if type(item) is dict else item
            elif type(item) is slice:
                pending += [item.start, item.stop, item.step]
            elif not is_inert(item):
                return self.download_all()
        return None

    def download_unless_list(self, value: Any) -> None:
        if type(value) is not list:
            self.download_all()

    def download_result(self, value: Any) -> None:
        if not self.loans.loans:
            self.download(value)

    def download_all(self) -> None:
        for mirror in list(self.mirrors.all()):
            self.mirrors.download(mirror)

    def routine(self, name: str, operands: Sequence[Any], keywords: dict[str, Any]) -> tuple[bool, Any]:
        is_done, result = call_routine(name, self.mirrors, operands, keywords)
        for operand in () if is_done else (*operands, *keywords.values()):
            self.download(operand)
        return is_done, result


@contextmanager
def residing(arguments: tuple[Any, ...] = ()) -> Iterator[Residence]:
    loans = Loans(arguments)
    residence, outer = Residence(loans), RUNNING.transfers
    mirrors = residence.mirrors
    with mirrors.device.on_streams(loans.streams()):
        RUNNING.transfers = residence
        try:
            yield residence
        except KeyboardInterrupt:
            mirrors.device.halt()
            raise
        finally:
            RUNNING.transfers = outer
            try:
                loans.settle(mirrors)
                residence.download_all()
            finally:
                mirrors.clear()


def call_on_device(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Nothing here names the stand-ins or the result's, so that those which nothing else holds are never copied."""
    with residing(arguments) as residence:
        loans, mirrors = residence.loans, residence.mirrors
        if not loans.loans:
            return function(*arguments)
        return loans.repay(function(*loans.borrow(arguments, mirrors)), mirrors)


def device_variables(namespace: dict[str, Any], names: Collection[str]) -> list[str]:
    """Those that hold a device array which stands for a NumPy array, as CuPy's does. A tensor's methods differ."""
    protocols = "__cuda_array_interface__", "__array_function__"
    return [name for name in sorted(names) if all(hasattr(type(namespace.get(name)), each) for each in protocols)]


def call_with_variables(
    function: Callable[[], Any], namespace: dict[str, Any], lent: Sequence[str], written: Collection[str]
) -> Any:
    """As `call_on_device`, where some globals are the arguments, and whatever is assigned is among the results."""
    before = {name: namespace.get(name) for name in (*lent, *written)}
    arguments = tuple(before[name] for name in lent)
    with residing(arguments) as residence:
        loans, mirrors, results = residence.loans, residence.mirrors, list[Any]()
        try:
            namespace.update(zip(lent, loans.borrow(arguments, mirrors)))
            results.append(function())
        finally:
            changed = [name for name, old in before.items() if namespace.get(name, old) is not old]
            values = loans.repay((*(namespace[name] for name in changed), *results), mirrors)
            namespace.update(zip(changed, values))
            results.clear()
    return values[-1]


def copied_to_host(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments with a NumPy array for each device array. Without those, no GPU is needed."""
    if not Loans(arguments).loans:
        return arguments
    with residing(arguments) as residence:
        return residence.loans.borrow(arguments, residence.mirrors)
