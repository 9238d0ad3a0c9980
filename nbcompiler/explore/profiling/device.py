"""A profile of the work on a GPU: each kernel, routine and copy by the device's own clock, on its lines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from string import ascii_uppercase

from nbcompiler.explore.nests import Place, users_stack, weights_in
from nbcompiler.explore.profiling.kernels import KernelProfile
from nbcompiler.explore.profiling.report import Group, Line, Profile, blank_line
from nbcompiler.ir.graph import Node
from nbcompiler.runtime.cuda.stopwatch import Request, Timing, Work

COPIES_WORTH_ADVICE = 0.25
COPYING = "Copies between the CPU and the GPU take much of this line's time."
KEEP_IT_THERE = "Give it CuPy arrays, which stay on the GPU. `explain` says which calls need an array back."


def device_profile(title: str, timings: Mapping[Work, Timing], shown: Iterable[Place], calls: int = 1) -> Profile:
    """A copy that no line asks for, as at the end of a call, goes on the first line that is shown."""
    lines = {place[:2]: blank_line(place) for place in shown}
    whole = sum(timing.seconds for timing in timings.values()) / calls
    kernels, groups, first = list[KernelProfile](), list[Group](), next(iter(lines.values()))

    def charge(place: Place | None, seconds: float, placement: str) -> Line:
        line = lines.setdefault(place[:2], blank_line(place)) if place else first
        line.seconds, line.seconds_with_helpers = line.seconds + seconds, line.seconds_with_helpers + seconds
        line.placement = line.placement or placement
        return line

    for work, (runs, seconds) in sorted(timings.items(), key=lambda item: -item[1].seconds):
        seconds /= calls
        if isinstance(work, Request):
            line = charge(work.place and Place(*work.place), seconds, "library")
            if work.is_copy and seconds > COPIES_WORTH_ADVICE * whole:
                line.reason, line.remedy = line.remarks[:] = COPYING, KEEP_IT_THERE
            continue
        kernels.append(kernel := KernelProfile(str(work.id), seconds, round(runs / calls), threads=0))
        charged = [charge(place, seconds * share, "native") for place, share in _shares(work).items()]
        if len(groups) < len(ascii_uppercase) and charged[1:]:
            groups.append(Group(ascii_uppercase[len(groups)], sorted(line.number for line in charged), seconds, kernel))
            for line in charged:
                line.groups.append(groups[-1].name)
    by_node = {kernel.node: kernel.seconds for kernel in kernels}
    in_order = sorted(lines.values(), key=lambda line: (line.function != first.function, line.file, line.number))
    return Profile(f"{title}'s work on the GPU", whole, None, 0.0, in_order, groups, kernels, by_node, {})


def _shares(kernel: Node) -> dict[Place | None, float]:
    """A kernel's time is measured, and each line's part of that is judged by its operations."""
    weights, shares = weights_in([kernel]) or {kernel: 1.0}, dict[Place | None, float]()
    for node, weight in weights.items():
        place = next(reversed(users_stack(node.source or kernel.source)), None)
        shares[place] = shares.get(place, 0) + weight / sum(weights.values())
    return shares
