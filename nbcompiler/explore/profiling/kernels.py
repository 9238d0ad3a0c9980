"""What a kernel's counters say: how many threads shared it, and how near it came to the machine's limits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nbcompiler.analysis.costs import own_cost
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.explore.nests import streams_of
from nbcompiler.explore.profiling.marks import KernelCounters
from nbcompiler.ir.control import Loop
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.runtime.profiling import limits
from nbcompiler.tasks.threads import thread_count


@dataclass
class KernelProfile:
    node: str
    seconds: float
    runs: int
    """Both are for one call of the function."""
    threads: int
    """How many shared it, judging by the part of it that the calling thread did. On a GPU it is 0."""
    vectors: str | None = None
    """Such as "4 float64", or "" if LLVM made none. None for a copy, and for a kernel too cheap to look into."""
    bytes_per_second: float = 0.0
    of_memory_limit: float | None = None
    of_arithmetic_limit: float | None = None


def kernel_profile(
    node: str, counters: KernelCounters, board: Sequence[int], seconds: float, calls: int
) -> KernelProfile:
    share = board[counters.own_iterations] / max(board[counters.iterations], 1)
    threads = min(max(round(1 / share + 0.25), 1), thread_count()) if share else 1
    return KernelProfile(node, seconds, round(board[counters.launches] / calls), threads)


def compare_with_limits(kernel: KernelProfile, counters: KernelCounters, board: Sequence[int], calls: int) -> None:
    """The calling thread's rates are set against those of one of as many threads, on arrays as large."""
    if not counters.trips or not board[counters.launches]:
        return
    rates = {loop: board[word] / calls / kernel.seconds for loop, word in counters.trips.items()}
    moved = sum(rate * dtype_of(node.inputs[0]).itemsize for loop, rate in rates.items() for node in streams_of(loop))
    computed = sum(rate * _arithmetic_in(loop) for loop, rate in rates.items())
    footprint = board[counters.footprint] / board[counters.launches]
    kernel.bytes_per_second = moved * board[counters.iterations] / max(board[counters.own_iterations], 1)
    kernel.of_memory_limit = min(moved / limits.bytes_per_second(footprint, kernel.threads), 1)
    kernel.of_arithmetic_limit = min(computed / limits.operations_per_second(kernel.threads), 1)


def _arithmetic_in(loop: Loop) -> float:
    """In additions of float64. A vector holds more of a narrower type."""
    nodes = [node for node in loop.body.walk() if node.kind not in ACCESSES and node.kind.startswith("scalar::")]
    return sum(own_cost(node) * dtype_of(node.inputs[-1]).itemsize / 8 for node in nodes)
