"""Schedules for a machine other than the one that the tests run on."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from nbcompiler.passes.cuda import merge_products, split_totals, stencils
from nbcompiler.passes.loops import machine
from nbcompiler.runtime.cuda import launches, routines


def small_machine():
    """Grids of a few dozen rows are then cut into strips, bands and chunks, which the interpreter can run."""
    tiny = machine.Machine(vector=8, l1=512, l2=8192, l3=8192, least_work=1)
    return mock.patch.multiple(machine, detected=lambda: tiny, thread_count=lambda: 3)


@contextmanager
def small_gpu():
    """Arrays of a few dozen elements then get chunks, windows and routines, and a few steps make a graph."""
    sizes = {
        split_totals: {"CHUNK": 4, "CHUNKS_IN_A_LONG_ROW": 2, "FEW_ROWS": 4, "ROWS_IN_A_CHUNK": 3},
        stencils: {"WINDOWS": {1: ((16,),), 2: ((16, 8),)}, "LEAST_CORE": 1 / 4, "MOST_STEPS": 3},
        merge_products: {"LEAST_COLUMNS": 2, "LEAST_ROWS": 3, "SHORTEST_STRIP": 2, "SHARED_BYTES": 1024},
        launches: {"SHORTEST_GRAPH": 2, "BATCH": 4, "LONGEST_BATCH": 16},
        routines: {"FEWEST_ELEMENTS": 1},
    }
    with ExitStack() as undo:
        for module, own in sizes.items():
            undo.enter_context(mock.patch.multiple(module, **own))
        yield
