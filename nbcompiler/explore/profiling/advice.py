"""Why a costly line is slow, and what might mend it, in words for someone who knows NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nbcompiler_widgets.quantities import duration

from nbcompiler.abi.routines import strings
from nbcompiler.explore.nests import (
    costliest_op,
    innermost_loops,
    is_routine,
    jumps,
    only_copies,
    streams_of,
    text_of,
    vector_obstacle,
)
from nbcompiler.explore.profiling.kernels import KernelProfile
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.graph import Node

SHORT_RUN = 2e-6
"""In seconds. A kernel that is over so soon spends much of its time in starting."""
NEAR = 0.25
"""From this part of a limit on, that limit is what holds a kernel back."""

COPIED_BACK = "goes through a temporary"
SWAP = "Write into a second array, and swap the names of the two after each step."
OP_NAMES = {"div": "division", "floordiv": "integer division", "mod": "`%`", "power": "`**`"}


class Advice(NamedTuple):
    reason: str
    remedy: str


REPLAYING = Advice(
    "The time goes into doing the work again in NumPy, to find out whether a NaN, an overflow or a division warns.",
    'Keep such values out of the arithmetic, or call it under `np.errstate(all="ignore")`.',
)
IN_TASKS = Advice(
    "The time goes into starting tasks or waiting for them. What other threads do is not sampled.",
    "Profile the task's function by itself, or give each task more to do.",
)
IN_A_LIBRARY = Advice(
    "The time goes into a routine of NumPy or SciPy, which is called as it is.",
    "Call it less often, on smaller arrays or in float32, or once on a stack of arrays.",
)


def for_python(why: str | None, cause: str | None) -> Advice:
    """`why` is the line's own reason, and `cause` is that of another line which keeps it from being compiled."""
    if why:
        return Advice(
            f"It runs in Python: {why}.", "Say it with NumPy, numbers and plain loops, or move it out of the loop."
        )
    if cause:
        return Advice(f"It runs in Python because of {cause}.", "Mend that line, or move it out of the loop.")
    return Advice(
        "It runs in Python, since machine code was not expected to save more than it costs to enter.",
        "Give each step more to do: work on whole arrays, or put the loop around it into the compiled code.",
    )


def for_crossing(entries: int) -> Advice:
    often = f" {entries:,} times" if entries > 1 else ""
    fewer = "Give each entry more to do, with no line of Python in the loop" if often else "Do more work in each call"
    return Advice(
        f"The time goes into entering and leaving machine code{often}, which copies any lists, dicts and objects that "
        "it uses.",
        f"{fewer}, or keep the data in NumPy arrays, which are not copied.",
    )


def for_exits(count: int, line: int, why: str | None) -> Advice:
    cause = why or "a check failed, as for an index out of range or an int beyond 64 bits"
    return Advice(
        f"Machine code leaves for Python {count:,} times, at line {line}: {cause}.",
        "Make that case rarer, or collect such items and deal with them after the loop.",
    )


def for_native(weights: dict[Node, float], remarks: Sequence[str], one_thread: str | None) -> Advice:
    """For work outside kernels. `one_thread` says why the loop around it is not shared among threads."""
    heaviest = max(weights, key=weights.__getitem__)
    loops = enclosing_loops(heaviest)

    def part(*prefixes: str) -> float:
        return sum(weight for node, weight in weights.items() if node.kind.startswith(prefixes)) / sum(weights.values())

    if is_routine(heaviest):
        callee = text_of(heaviest.source).partition("(")[0]
        what = f"`{callee}`" if callee.replace(".", "").isidentifier() else "routine"
        what = {"array::matmul": "matrix product", "array::sort": "sort"}.get(heaviest.kind, what)
        return Advice(f"The time goes into NumPy's own {what}, called from machine code.", IN_A_LIBRARY.remedy)
    if heaviest.attrs.get("storage") == "kept":
        return Advice(
            "The time goes into making, and later freeing, a new array each time, since an object may keep it.",
            "Let the object keep one array, and write into it, as with `self.x[:] = ...` or `+=`.",
        )
    if heaviest.kind == "array::empty":
        return Advice("The time goes into making a new array.", "Make it once, before the loop, and write into it.")
    if part("random::") > 1 / 3:
        return Advice(
            "It draws random numbers one at a time, in the order that Python would.", "Draw fewer, or reuse them."
        )
    if name := costliest_op(weights):
        return Advice(f"Most of its work is {_op_name(name)}, one number at a time.", _fewer(name))
    if any("recursive" in loop.node.attrs for loop in loops):
        return Advice(
            "The function calls itself very often.",
            "Keep results that recur, as `functools.cache` does, or use a loop.",
        )
    if part("heap::") > 1 / 4:
        if any(getattr(node.attrs.get("routine"), "__module__", None) == strings.__name__ for node in weights):
            return Advice(
                "It builds, compares or looks up strings, one at a time on one thread.",
                "Do that once, before the loop, or let small integers stand for the strings.",
            )
        makes = " and makes new ones" if part("heap::new") > 1 / 10 else ""
        return Advice(
            f"It looks into lists, dicts or objects{makes}, one item at a time on one thread.",
            "Do it less often, by keeping what it finds; or hold the numbers in NumPy arrays, indexed by integers.",
        )
    if jumping := _jumping(loops[:1]):
        return jumping
    if loops and loops[0].is_generated:
        return Advice(
            f"It is a loop over small arrays, run very often on one thread.{_stored(remarks)}",
            "Work on many of them at once, as one larger array.",
        )
    obstacle = one_thread or (vector_obstacle(loops[0]) if loops else None)
    return Advice(
        f"It runs very often, one step at a time on one thread{f': {obstacle}' if obstacle else ''}.",
        "Run it less often, or make the iterations of the outer loop independent, so that threads can share them.",
    )


def for_kernel(
    node: Node, kernel: KernelProfile, weights: dict[Node, float], remarks: Sequence[str], rivals: int
) -> Advice:
    """`rivals` counts the line's kernels, of which this is the costliest."""
    main = _for_main_loop(node, kernel, weights, remarks, rivals)
    if rivals > 1 and not only_copies(node) and any(text.startswith(COPIED_BACK) for text in remarks):
        also = "Another pass copies the result from a temporary array, since the line reads what it overwrites."
        return Advice(f"{main.reason} {also}", f"{SWAP} {main.remedy}")
    return main


def _for_main_loop(
    node: Node, kernel: KernelProfile, weights: dict[Node, float], remarks: Sequence[str], rivals: int
) -> Advice:
    loops, memory, arithmetic = innermost_loops(node), kernel.of_memory_limit or 0, kernel.of_arithmetic_limit or 0
    each = kernel.seconds / max(kernel.runs, 1)
    often = f"It makes {rivals} passes over arrays. The costliest" if rivals > 1 else "Its loop"
    often += f" runs {kernel.runs:,} times, for {duration(each)} each, and" if kernel.runs > 1 else ""
    if only_copies(node):
        if any(text.startswith(COPIED_BACK) for text in remarks):
            return Advice(
                f"{often} only copies a temporary array back. The line needs one, since it reads what it overwrites.",
                SWAP,
            )
        return Advice(
            f"{often} only copies elements from one place to another.",
            "Do without the copy: use slices, which copy nothing, or keep two arrays and swap their names.",
        )
    if each < SHORT_RUN:
        return Advice(
            f"{often} is so short that much of its time goes into starting.",
            "Work on many small arrays at once, as one larger array.",
        )
    name = costliest_op(weights)
    if max(memory, arithmetic) < NEAR:
        if jumping := _jumping(loops):
            return jumping
        if obstacle := next(filter(None, map(vector_obstacle, loops)), None):
            if name:
                mostly = f"Most of this line's work is {_op_name(name)}."
                return Advice(f"{often} takes one element at a time, since {obstacle}. {mostly}", _fewer(name))
            return Advice(
                f"{often} takes one element at a time: {obstacle}.",
                "Write the inner loop as an array expression, or run it less often.",
            )
    if max(memory, arithmetic) < NEAR and not (name and arithmetic > memory):
        return Advice(
            f"{often} reaches only {memory:.0%} of this machine's limit for memory, and {arithmetic:.0%} of that for "
            f"arithmetic. Short rows, slices and branches all hold a loop back.{_stored(remarks)}",
            "Run it less often, or on whole arrays with long rows.",
        )
    if arithmetic > memory:
        mostly = f", mostly {_op_name(name)}" if name else ""
        return Advice(
            f"{often} is bound by arithmetic{mostly}, at {arithmetic:.0%} of this machine's limit.",
            _fewer(name) if name else "Compute less for each element, or use float32, which doubles the limit.",
        )
    rate = f"{kernel.bytes_per_second / 1e9:.0f} GB/s, {memory:.0%} of this machine's limit for arrays of that size"
    return Advice(
        f"{often} is bound by memory: it moves {rate}.{_stored(remarks)}",
        "Go over the arrays fewer times, by joining steps into one expression; or use float32, which halves the bytes.",
    )


def _jumping(loops: Sequence[Loop]) -> Advice | None:
    arrays = [access.inputs[0].hint for loop in loops for access in streams_of(loop) if jumps(access, loop)]
    if not arrays:
        return None
    name = f"`{arrays[0]}`" if arrays[0] else "an array"
    return Advice(
        f"Its inner loop jumps from row to row of {name}, which wastes the cache.",
        "Let the inner loop run along the last axis: swap the loops, or transpose the array once beforehand.",
    )


def _stored(remarks: Sequence[str]) -> str:
    why = next((text.removeprefix("not fused: ") for text in remarks if text.startswith("not fused: ")), None)
    return f" It stores a temporary array, since {why}." if why else ""


def _op_name(name: str) -> str:
    return OP_NAMES.get(name, f"`{name}`")


def _fewer(name: str) -> str:
    if name == "hypot":
        return "To compare a length or an `abs` with a bound, compare its square instead."
    if name == "div":
        return "Where the divisor repeats, take its reciprocal once and multiply; or use float32."
    return f"Compute {_op_name(name)} less often: outside the loop, or once for a table of the values that occur."
