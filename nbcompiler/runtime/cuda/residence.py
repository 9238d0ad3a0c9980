"""One call on a GPU, from the first upload until the host has all that it can still reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nbcompiler.ops.devices import RUNNING, is_inert
from nbcompiler.runtime.cuda.discovery import current_device
from nbcompiler.runtime.cuda.loans import Loans
from nbcompiler.runtime.cuda.mirrors import Mirrors, layout_of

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


def copied_to_host(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments with a NumPy array for each device array. Without those, no GPU is needed."""
    if not Loans(arguments).loans:
        return arguments
    with residing(arguments) as residence:
        return residence.loans.borrow(arguments, residence.mirrors)
