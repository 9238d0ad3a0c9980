"""The passes in order, and the one driver that runs them, times them and takes snapshots."""

from __future__ import annotations

import inspect
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import nbcompiler.library  # noqa: F401  (declares the library's ops)
from nbcompiler.frontend.canonicalise_loops import canonicalise_loops
from nbcompiler.frontend.convert_to_ssa import convert_to_ssa
from nbcompiler.frontend.emit import emit
from nbcompiler.frontend.lower_tuples import lower_tuples
from nbcompiler.frontend.merge_branches import merge_branches
from nbcompiler.frontend.remove_exits import remove_exits
from nbcompiler.frontend.unit import Unit, unit_of
from nbcompiler.interpreter import interpret
from nbcompiler.ir.graph import Graph, Remark
from nbcompiler.ir.lint import lint
from nbcompiler.ops.devices import is_on_gpu
from nbcompiler.passes.arrays.fuse_arrays import fuse_arrays, fuse_for_threads
from nbcompiler.passes.arrays.lower_to_loops import lower_to_loops
from nbcompiler.passes.arrays.split_complex import split_complex
from nbcompiler.passes.arrays.split_reductions import split_reductions
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.calls.devirtualise import devirtualise
from nbcompiler.passes.calls.inline_calls import inline_calls, lift_closures
from nbcompiler.passes.calls.specialise import specialise
from nbcompiler.passes.common.compare_magnitudes import compare_magnitudes
from nbcompiler.passes.common.eliminate_common_subexpressions import eliminate_common_subexpressions
from nbcompiler.passes.common.fold_constants import fold_constants
from nbcompiler.passes.common.hoist_invariants import hoist_invariants
from nbcompiler.passes.common.hoist_order_checks import hoist_order_checks
from nbcompiler.passes.common.if_convert import if_convert
from nbcompiler.passes.common.remove_dead_code import remove_dead_code
from nbcompiler.passes.cuda.choose_kernels import choose_kernels
from nbcompiler.passes.cuda.form_device_kernels import form_device_kernels
from nbcompiler.passes.cuda.form_device_regions import form_device_regions
from nbcompiler.passes.cuda.insert_transfers import insert_transfers
from nbcompiler.passes.cuda.keep_scalars_on_device import keep_scalars_on_device
from nbcompiler.passes.cuda.lower_for_threads import lower_for_threads
from nbcompiler.passes.cuda.merge_nests import merge_nests
from nbcompiler.passes.cuda.place_regions import choose_devices
from nbcompiler.passes.cuda.schedule_threads import schedule_threads
from nbcompiler.passes.cuda.split_reductions import split_columns, split_totals
from nbcompiler.passes.guards.bound_integers import bound_integers
from nbcompiler.passes.guards.hoist_guards import hoist_guards
from nbcompiler.passes.guards.hoist_sizes import hoist_sizes
from nbcompiler.passes.guards.remove_checks import remove_checks
from nbcompiler.passes.guards.version_loops import version_loops
from nbcompiler.passes.loops.distribute_loops import distribute_loops
from nbcompiler.passes.loops.find_parallel_loops import find_parallel_loops
from nbcompiler.passes.loops.form_kernels import form_kernels
from nbcompiler.passes.loops.form_wavefronts import form_wavefronts
from nbcompiler.passes.loops.insert_polls import insert_polls
from nbcompiler.passes.loops.jam_rows import jam_rows
from nbcompiler.passes.loops.merge_loops import merge_loops
from nbcompiler.passes.loops.peel_edges import peel_edges
from nbcompiler.passes.loops.privatise_variables import privatise_variables
from nbcompiler.passes.loops.replace_scalars import replace_scalars
from nbcompiler.passes.loops.shorten_recurrences import shorten_recurrences
from nbcompiler.passes.loops.tile_time_steps import tile_time_steps
from nbcompiler.passes.loops.vectorise_outer_loops import vectorise_outer_loops
from nbcompiler.passes.memory.assign_buffers import assign_buffers
from nbcompiler.passes.memory.contract_arrays import contract_arrays
from nbcompiler.passes.memory.reuse_arrays import reuse_arrays
from nbcompiler.passes.regions.decompose import decompose
from nbcompiler.passes.regions.form_regions import form_regions
from nbcompiler.passes.regions.mark_cold_arms import mark_cold_arms, unmark_cold_arms
from nbcompiler.passes.types.adopt_containers import adopt_containers
from nbcompiler.passes.types.broadcasts import fold_broadcasts, make_broadcasts_explicit
from nbcompiler.passes.types.buffer_appends import buffer_appends
from nbcompiler.passes.types.check_annotations import check_annotations
from nbcompiler.passes.types.check_shapes import check_shapes, declared_types
from nbcompiler.passes.types.close_scipy_objects import close_scipy_objects
from nbcompiler.passes.types.fit_composites import fit_composites
from nbcompiler.passes.types.infer_types import give_up_on_methods, host_containers, infer_types, pin_arguments
from nbcompiler.passes.types.name_sizes import erase_shapes, name_sizes
from nbcompiler.passes.types.open_scipy_objects import open_scipy_objects
from nbcompiler.passes.types.predict_entries import predict_entries
from nbcompiler.passes.types.read_entries_ahead import read_entries_ahead
from nbcompiler.passes.types.rename_reshaped import rename_reshaped
from nbcompiler.passes.types.share_variables import share_variables


def whole(graph: Graph) -> list[Graph]:
    return [graph]


def regions(graph: Graph) -> list[Graph]:
    return [node.subgraph for node in graph.walk() if "fallback" in node.attrs]


def on_cpu(graph: Graph) -> list[Graph]:
    return [node.subgraph for node in graph.walk() if "fallback" in node.attrs and not is_on_gpu(node)]


def on_gpu(graph: Graph) -> list[Graph]:
    return [node.subgraph for node in graph.walk() if "fallback" in node.attrs and is_on_gpu(node)]


def on_cpu_with_kernels(graph: Graph) -> list[Graph]:
    return [
        part for region in on_cpu(graph) for part in (region, *(n.subgraph for n in region.find("prim::FusionGroup")))
    ]


def with_polls(graph: Graph) -> list[Graph]:
    """All that runs on the CPU, which includes the drivers of a GPU's kernels."""
    return [*on_cpu_with_kernels(graph), *on_gpu(graph)]


@dataclass(frozen=True)
class Pass:
    phase: str
    run: Callable[..., object]
    """Takes a graph, and the `Call` too if `needs_call`."""
    parts: Callable[[Graph], list[Graph]] = whole
    needs_call: bool = False
    optional: bool = False
    """Whether it only makes code faster, so that the explorer may switch it off."""
    after: Callable[..., object] | None = None
    """A pass that must have run earlier. The comment beside each use says why."""
    rewrites: Sequence[Pass] = ()
    """With these it runs to a fixed point: it runs again after the first that says that it has changed something."""
    then: Sequence[Pass] = ()
    """For a rewrite, what cleans up after it."""

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", " ")

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.run) or inspect.getdoc(sys.modules[self.run.__module__]) or ""


EMIT = Pass("front end", emit)

FRONT_END = (
    Pass("front end", convert_to_ssa),
    Pass("front end", remove_exits, after=convert_to_ssa),  # SSA tells each jump what it carries
    Pass("front end", merge_branches),
    Pass("front end", lower_tuples, after=remove_exits),  # removing exits brings the returned tuples together
    Pass("front end", fold_constants),
    Pass("front end", remove_dead_code),  # before loops, so that a dead variable does not hide a plain `while`
    Pass("front end", canonicalise_loops),
)

CLEAN_UP = tuple(Pass("types", run) for run in (lower_tuples, fold_constants, remove_dead_code))

REWRITES_BY_TYPE = (
    Pass("types", share_variables),
    Pass("types", devirtualise, needs_call=True, then=CLEAN_UP),
    Pass("types", open_scipy_objects, needs_call=True, then=CLEAN_UP),
    Pass("types", rename_reshaped, then=CLEAN_UP),
    Pass("types", read_entries_ahead, needs_call=True, then=CLEAN_UP),
    # An entry that is read ahead needs no copy of its container.
    Pass("types", adopt_containers, needs_call=True, after=read_entries_ahead),
    Pass("types", predict_entries, needs_call=True),
    Pass("types", give_up_on_methods, needs_call=True, after=devirtualise),  # only once nothing more can be inlined
    Pass("types", pin_arguments, needs_call=True),
    Pass("types", close_scipy_objects, then=CLEAN_UP),
    # A composite op that only lacks a constant can stay one node.
    Pass("types", fit_composites, needs_call=True, after=pin_arguments, then=CLEAN_UP),
    Pass("types", mark_cold_arms, needs_call=True),
    # A list that only a cold arm hands to Python can stay native.
    Pass("types", host_containers, needs_call=True, after=mark_cold_arms),
    Pass("types", buffer_appends, needs_call=True, after=host_containers),  # it is for the lists that are Python's
    Pass("types", unmark_cold_arms, needs_call=True, after=buffer_appends),  # that may yet make the loop native
)

INFERENCE = (
    Pass("types", specialise, needs_call=True),
    Pass("types", inline_calls, needs_call=True),
    Pass("types", lift_closures, needs_call=True),
    Pass("types", lower_tuples),  # again, now that a helper's tuple meets its caller's unpacking
    Pass("types", fold_constants),
    Pass("types", remove_dead_code),  # before inference, so that dead variables need no type
    Pass("types", infer_types, needs_call=True, rewrites=REWRITES_BY_TYPE),
)

TYPES = (
    *INFERENCE,
    Pass("types", name_sizes),
    Pass("types", make_broadcasts_explicit),
    Pass("types", fold_broadcasts),
    Pass("types", check_annotations, needs_call=True),
)

DECOMPOSE = Pass("arrays", decompose)
ARRAYS = (
    Pass("arrays", hoist_order_checks, regions),  # first, while each table still stands after the guards that it needs
    Pass("arrays", hoist_sizes, regions, optional=True),
    Pass("arrays", fold_constants, regions),
    # This shows `x[i] * x[i]` to be a square.
    Pass("arrays", eliminate_common_subexpressions, regions, optional=True),
    Pass("arrays", remove_checks, regions, optional=True),
    Pass("arrays", remove_dead_code, regions),  # an unused checkpoint would keep its arrays from being fused
    Pass("arrays", eliminate_common_subexpressions, regions, optional=True),
    Pass("arrays", fuse_arrays, on_cpu, optional=True),
    Pass("arrays", fuse_for_threads, on_gpu, optional=True),
    Pass("arrays", split_complex, regions),
    Pass("arrays", remove_dead_code, regions),
    Pass("arrays", eliminate_common_subexpressions, regions, optional=True),  # fusion has brought equal loads together
    # Only what fusion has left to be stored is worth hoisting.
    Pass("arrays", hoist_invariants, regions, optional=True, after=fuse_arrays),
    # Hoisting shows what does not change in a loop.
    Pass("arrays", hoist_guards, regions, optional=True, after=hoist_invariants),
    Pass("arrays", if_convert, regions, optional=True),
    Pass("arrays", remove_dead_code, regions),  # a checkpoint that has lost its guards would keep values carried
)

CPU_LOOPS = (
    Pass("arrays", bound_integers, on_cpu, optional=True),
    Pass("arrays", version_loops, on_cpu, optional=True, after=bound_integers),  # it needs a loop with no guards
    Pass("arrays", compare_magnitudes, on_cpu, optional=True),
    Pass("arrays", split_reductions, on_cpu, optional=True),
    Pass("loops", lower_to_loops, on_cpu),
    # Merging compares the bounds of inner loops, so they must be shared.
    Pass("loops", hoist_invariants, on_cpu, optional=True),
    Pass("loops", eliminate_common_subexpressions, on_cpu, optional=True),
    Pass("loops", merge_loops, on_cpu, optional=True),
    # This forwards each store to the loads that now follow it.
    Pass("loops", eliminate_common_subexpressions, on_cpu, optional=True),
    Pass("loops", fold_constants, on_cpu),
    Pass("loops", remove_dead_code, on_cpu),
    Pass("loops", contract_arrays, on_cpu, optional=True),
    Pass("loops", reuse_arrays, on_cpu, optional=True, after=contract_arrays),  # a row of scratch space is better still
    Pass("loops", privatise_variables, optional=True),
    Pass("loops", distribute_loops, on_cpu, optional=True),
    Pass("loops", find_parallel_loops, on_cpu, optional=True, after=distribute_loops),  # that makes such loops
    Pass("loops", tile_time_steps, on_cpu, optional=True),
    # The stages of a time step must still be loops over rows, and not over strips.
    Pass("loops", vectorise_outer_loops, on_cpu, optional=True, after=tile_time_steps),
    Pass("loops", form_wavefronts, on_cpu, optional=True),
    # This comes before kernels, so that a row's group does not depend on the number of threads.
    Pass("loops", jam_rows, on_cpu, optional=True),
    Pass("loops", remove_dead_code, on_cpu),
    Pass("loops", form_kernels, on_cpu, optional=True),
    # A carried value forbids threads.
    Pass("loops", replace_scalars, on_cpu_with_kernels, optional=True, after=form_kernels),
    Pass("loops", shorten_recurrences, on_cpu_with_kernels, optional=True),
    # Each thread's range has its own edges.
    Pass("loops", peel_edges, on_cpu_with_kernels, optional=True, after=form_kernels),
    Pass("loops", remove_dead_code, on_cpu_with_kernels),
)

FINISHING = (
    Pass("loops", insert_polls, with_polls, after=peel_edges),  # no transformation of loops could move work past a poll
    Pass("loops", assign_buffers, after=insert_polls),  # lifetimes are counted in the final order of the text
    Pass("loops", erase_shapes, on_cpu_with_kernels),  # last, so that every other stage shows the names
)

CPU_ARRAYS = tuple(step for step in ARRAYS if step.parts is not on_gpu)
PLACEMENT = (*TYPES, Pass("arrays", form_regions))
"""Enough to know where each node runs. The rest is put off until a call needs it."""
OPTIMISATION = (DECOMPOSE, *CPU_ARRAYS, *CPU_LOOPS, *FINISHING)
AFTER_FRONT_END = (*PLACEMENT, *OPTIMISATION)

GPU_LOOPS = (
    Pass("arrays", split_columns, on_gpu, optional=True),
    Pass("threads", lower_for_threads, on_gpu),
    Pass("threads", eliminate_common_subexpressions, on_gpu, optional=True),  # merging compares the bounds of loops
    Pass("threads", merge_nests, on_gpu, optional=True),
    # This forwards each store to the loads that now follow it.
    Pass("threads", eliminate_common_subexpressions, on_gpu, optional=True),
    Pass("threads", fold_constants, on_gpu),
    Pass("threads", remove_dead_code, on_gpu),
    Pass("threads", choose_kernels, on_gpu),
)

GPU_KERNELS = (
    # Choosing shows the reductions that are in no kernel.
    Pass("threads", split_totals, on_gpu, optional=True, after=choose_kernels),
    Pass("threads", remove_dead_code, on_gpu),
    Pass("threads", keep_scalars_on_device, on_gpu),
    Pass("threads", schedule_threads, on_gpu),
    Pass("threads", insert_transfers, needs_call=True),  # before kernels, while all accesses are in sight
    Pass("threads", form_device_kernels, on_gpu),
)


def place_regions(graph: Graph) -> None:
    choose_devices(graph, lambda copy: run_all(copy, (DECOMPOSE, *ARRAYS, *GPU_LOOPS)))


place_regions.__doc__ = sys.modules[choose_devices.__module__].__doc__

FOR_DEVICE: dict[str, tuple[Pass, ...]] = {
    "cpu": AFTER_FRONT_END,
    "cuda": (
        *TYPES,
        *(Pass("arrays", form_device_regions), Pass("arrays", place_regions)),
        *(DECOMPOSE, *ARRAYS, *GPU_LOOPS, *GPU_KERNELS, *CPU_LOOPS, *FINISHING),
    ),
}
OPTIONAL = frozenset(step.name for passes in FOR_DEVICE.values() for step in passes if step.optional)


@dataclass
class Stage:
    """The graph as one pass left it."""

    name: str
    phase: str
    doc: str = field(repr=False)
    graph: Graph = field(repr=False)
    seconds: float
    remarks: list[Remark] = field(repr=False)
    bind: Callable[..., Sequence[Any]] = field(default=lambda *arguments: arguments, repr=False)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Call this stage, on the reference interpreter."""
        return interpret(self.graph, self.bind(*args, **kwargs))[0]


def run_passes(graph: Graph, passes: Sequence[Pass], call: Call | None = None) -> Iterator[tuple[Pass, float]]:
    """Change a graph in place, pausing after each pass to say how long it took."""
    start = time.perf_counter()
    for step in passes:
        _run(step, graph, call)
        while rewrite := next((rewrite for rewrite in step.rewrites if _run(rewrite, graph, call)), None):
            for follower in (*rewrite.then, step):
                _run(follower, graph, call)
            yield rewrite, time.perf_counter() - start
            start = time.perf_counter()
        if call and step.rewrites:
            call.states.clear()  # they refer to the call, and that cycle would keep its arguments alive
        yield step, time.perf_counter() - start
        start = time.perf_counter()


def _run(step: Pass, graph: Graph, call: Call | None) -> bool:
    changed = False
    for part in step.parts(graph):
        outcome = step.run(part, call) if step.needs_call else step.run(part)
        changed |= bool(outcome)
        if outcome is not False and os.environ.get("NBCOMPILER_LINT") == "1":
            lint(part, hidden=("fallback",))  # a fallback is a graph that an earlier stage had
        if part is not graph:
            graph.remarks += part.remarks
            part.remarks.clear()
    return changed


def run_all(graph: Graph, passes: Sequence[Pass], call: Call | None = None) -> Graph:
    for _ in run_passes(graph, passes, call):
        pass
    return graph


def front_end(source: FunctionType | Unit) -> Graph:
    """The untyped graph of a function or a cell. Raises `Uncompilable` if there is none."""
    return run_all(emit(source if isinstance(source, Unit) else unit_of(source)), FRONT_END)


def infer(graph: Graph, call: Call) -> Graph:
    return run_all(graph, INFERENCE, call)


def check_declared_shapes(graph: Graph, function: FunctionType) -> None:
    """If annotations give all of a function's input types, raise `CompileError` for shapes that cannot fit."""
    if types := declared_types(graph):
        check_shapes(infer(graph.copy(), Call(types, [], front_end, function, infer=infer)))


def record_stages(unit: Unit, call: Call | None, passes: Sequence[Pass] | None = None) -> Iterator[Stage]:
    """Compile afresh, with a snapshot after each pass. With no call, that is the front end alone."""
    start = time.perf_counter()
    graph = emit(unit)
    yield Stage(EMIT.name, EMIT.phase, EMIT.doc, graph.copy(), time.perf_counter() - start, [])
    if passes is None:
        passes = (*FRONT_END, *AFTER_FRONT_END) if call else FRONT_END
    for step, seconds in run_passes(graph, passes, call):
        remarks, graph.remarks = graph.remarks, []
        yield Stage(step.name, step.phase, step.doc, graph.copy(), seconds, remarks)
