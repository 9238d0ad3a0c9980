"""What each loop's iterations need of one another, and how they are run."""

from __future__ import annotations

from collections.abc import Iterator

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.dependence import ACCESSES, indices_of
from nbcompiler.analysis.linear import Forms, Linear
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.nests import (
    KERNEL,
    is_nest,
    repeats,
    vector_obstacle,
)
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node
from nbcompiler.runtime.threads.pool_words import WORTH_A_THREAD
from nbcompiler.tasks.cores import usable_cores
from nbcompiler.tasks.threads import thread_count


def threads_of(kernel: Node, extents: Extents) -> int | None:
    """How many threads the launcher will share a kernel among, if the call's sizes tell."""
    start, stop, work = map(extents.integer, kernel.inputs[:3])
    if start is None or stop is None or work is None:
        return None
    return max(min(thread_count(), usable_cores(), stop - start, (stop - start) * work // WORTH_A_THREAD), 1)


def notes_on(loop: Loop, nest: Node | None, extents: Extents) -> list[tuple[str, str]]:
    """Its dependences and then its schedule, each with its tone."""
    node, notes = loop.node, [("order", text) for text in _dependences(loop, nest)]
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
    if loop.is_generated:
        yield from [] if loop.is_independent else ["reduction"]
        return
    if nest and nest.kind == KERNEL and loop.node.parent is None:
        return
    names = list(dict.fromkeys(each.param.hint for each in loop.carried if each.param.hint))
    found = [f"carries {', '.join(names[:3])}{', …' if names[3:] else ''}"] if names else []
    if not is_nest(loop.node) or any(node.kind.startswith(("heap::", "random::")) for node in loop.body.walk()):
        yield from found or ["in order"]
        return
    form = Forms()
    for store, other in conflicts_in(loop.node):
        name, distance = store.inputs[0].hint or "an array", _distance(store, other, loop, form)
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


def _distance(store: Node, other: Node, loop: Loop, form: Forms) -> int | None:
    """How many iterations after the store the other access comes to the same element. 0 if no other iteration does."""
    distance = None
    for written, read in zip(forms_of(store, form), forms_of(other, form)):
        gap, moving = written - read, [atom for atom, _ in written.terms if loop.defines(atom)]
        if gap.terms or moving not in ([], [loop.item]):
            continue
        if not moving and gap.constant:
            return 0
        if moving:
            steps, rest = divmod(gap.constant, written.factor_of(loop.item))
            if rest or not steps:
                return 0
            distance = steps
    return distance
