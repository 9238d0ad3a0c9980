"""Time the array programs against their ports to `jax.jit` on the CPU, at the same sizes and dtypes.

A time is the best of seven warm calls on fresh arguments, which for JAX are already its own arrays.
"""

import copy
import os
import statistics
import time
from pathlib import Path

import numpy as np
import ports

import nbcompiler

os.environ["JAX_PLATFORMS"] = "cpu"
CALLS = 7


def best(function, make_arguments):
    """The seconds, and the answer. For a program that gives nothing, that is its first two arguments."""
    times = []
    for _ in range(CALLS + 1):
        arguments, start = make_arguments(), time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    time.sleep(0.2)  # the threads of one engine's pool must be asleep before the other's start
    result = arguments[:2] if result is None else result
    return min(times[1:]), result if isinstance(result, tuple | list) else [result]


def lead(path, peer):
    source = path.read_text()
    cell = nbcompiler.define(source.partition("# --- calls")[0])
    exec(source, namespace := {})
    ((_, arguments),) = namespace["calls"]()
    port = peer.port(path.stem, source)
    ours, wanted = best(getattr(cell, path.stem), lambda: copy.deepcopy(arguments))
    theirs, got = best(lambda *own: peer.finish(port(*own)), lambda: [peer.take(x) for x in copy.deepcopy(arguments)])
    for want, have in zip(wanted, got, strict=True):
        assert np.linalg.norm(np.subtract(want, have)) <= 1e-5 * np.linalg.norm(want), (
            f"the port of {path.stem} differs"
        )
    print(f"{path.stem:<20}{ours * 1e3:>10.1f}{theirs * 1e3:>10.1f}{theirs / ours:>8.2f}")
    return theirs / ours


if __name__ == "__main__":
    print(f"{'program':<20}{'ours, ms':>10}{'JAX, ms':>10}{'lead':>8}")
    peer = ports.Jax()
    leads = [lead(path, peer) for path in sorted((Path(__file__).parent / "programs" / "arrays").glob("*.py"))]
    print(f"{'geometric mean':<40}{statistics.geometric_mean(leads):>8.2f}")
