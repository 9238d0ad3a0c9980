"""What each loop's iterations need of one another, and how they are run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.dependence import ACCESSES, Dependences, accesses_in, indices_of
from nbcompiler.analysis.linear import Forms, Linear
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.nests import (
    KERNEL,
    is_nest,
    repeats,
    vector_obstacle,
)
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Node
from nbcompiler.runtime.threads.pool_words import WORTH_A_THREAD
from nbcompiler.tasks.cores import usable_cores
from nbcompiler.tasks.threads import thread_count


class Part(NamedTuple):
    """What a loop of a transformed nest is called, and what is said beside it."""

    counter: str
    note: str


SCHEDULES = {
    "tiles of steps": Part("tile", "several steps at a time"),
    "bands, then wedges": Part("phase", "bands, and then the wedges between them"),
    "bands": Part("band", "bands of rows"),
    "chunks": Part("chunk", "rows that stay in cache"),
    "steps": Part("step", "each a little behind the last"),
    "checks": Part("step", "the checks of the tile"),
    "variables": Part("step", "only the variables"),
    "strips": Part("strip", "strips"),
    "lanes": Part("lane", "side by side"),
    "unrolled": Part("group", "several steps at once"),
    "groups": Part("group", "several rows at once"),
    "wavefronts": Part("band", "bands of rows"),
    "waves": Part("wave", "each needs the one before"),
    "wavefront": Part("row", "a wavefront"),
}
"""By the `schedule` of a loop."""


def threads_of(kernel: Node, extents: Extents) -> int | None:
    """How many threads the launcher will share a kernel among, if the call's sizes tell."""
    firsts = {loop.item: 0 for loop in enclosing_loops(kernel) if "schedule" in loop.node.attrs}
    start, stop, work = (extents.integer(value, firsts) for value in kernel.inputs[:3])
    if start is None or stop is None or work is None:
        return None
    return max(min(thread_count(), usable_cores(), stop - start, (stop - start) * work // WORTH_A_THREAD), 1)


def notes_on(loop: Loop, nest: Node | None, extents: Extents) -> list[tuple[str, str]]:
    """Its dependences and then its schedule, each with its tone."""
    node, part = loop.node, SCHEDULES.get(loop.node.attrs.get("schedule", ""))
    if part:
        notes = [("free" if loop.is_parallel else "order", part.note)]
    else:
        notes = [("order", text) for text in _dependences(loop, nest)]
    if "across" in node.attrs:
        notes.append(("threads", f"across {node.attrs['across']}"))
    elif nest and nest.kind == KERNEL and node.parent is None:
        threads = threads_of(nest, extents)
        is_short = threads == 1 and thread_count() > 1
        notes.append(
            ("free", "too short for threads") if is_short else ("threads", "threads" if threads else "threads if long")
        )
    elif not notes:
        notes.append(("free", "any order"))
    if not any(map(repeats, loop.body.walk())) and "across" not in node.attrs:
        notes += (
            [("vectors", "unrolled")]
            if not repeats(node)
            else []
            if vector_obstacle(loop)
            else [("vectors", "vectors")]
        )
    return notes + [
        ("free", text) for name, text in (("peeled", "an edge"), ("batched", "batches")) if name in node.attrs
    ]


def _dependences(loop: Loop, nest: Node | None) -> Iterator[str]:
    if loop.is_generated or loop.is_parallel:
        yield from [] if loop.is_parallel else ["reduction"]
        return
    if any(node.attrs.get("schedule") == "lanes" for node in loop.body):
        yield "in order"
        return
    if nest and nest.kind == KERNEL and loop.node.parent is None:
        return
    names = list(dict.fromkeys(each.param.hint for each in loop.carried if each.param.hint))
    found = [f"carries {', '.join(names[:3])}{', …' if names[3:] else ''}"] if names else []
    if not is_nest(loop.node) or any(node.kind.startswith(("heap::", "random::")) for node in loop.body.walk()):
        yield from found or ["in order"]
        return
    dependences = Dependences(Aliases(), loop)
    for store, other in dependences.within(accesses_in(loop.body)):
        name, distance = store.array.hint or "an array", dependences.distance(store, other, loop)
        if distance is None:
            found.append(f"shares {name}")
        elif distance:
            found.append(f"needs {name} from {distance} back" if distance > 0 else f"reads {name} {-distance} ahead")
    found = sorted(set(found), key=lambda text: (text.startswith("reads"), text))
    yield from found[:2] or (["in order"] if loop.carried or not loop.runs_to_end else [])


def conflicts_in(nest: Node) -> Iterator[tuple[Node, Node]]:
    accesses = [node for node in nest.walk() if node.kind in ACCESSES]
    for store in (node for node in accesses if node.kind == "array::store"):
        yield from ((store, other) for other in accesses if other.inputs[0] is store.inputs[0])


def forms_of(access: Node, form: Forms) -> list[Linear]:
    return [form((before_wrapping(index) or [index])[0]) for index in indices_of(access)]
