"""Schedules for a machine other than the one that the tests run on."""

from unittest import mock

from nbcompiler.passes.loops import machine


def small_machine():
    """Grids of a few dozen rows are then cut into strips, bands and chunks, which the interpreter can run."""
    tiny = machine.Machine(vector=8, l1=512, l2=8192, l3=8192, least_work=1)
    return mock.patch.multiple(machine, detected=lambda: tiny, thread_count=lambda: 3)
