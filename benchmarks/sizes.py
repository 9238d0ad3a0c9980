"""The array programs from 10 elements to ten times their usual size: speed and peak memory, each against NumPy's.

The elements are those of the largest array that NumPy makes. Loops take few steps, so that a call's own cost shows.
"""

import copy
import math
import time
import tracemalloc
from pathlib import Path

import numpy as np

import nbcompiler

PROGRAMS = Path(__file__).parent / "programs" / "arrays"
SECONDS_FOR_A_TIME, WARM_CALLS = 0.15, 40
rng = np.random.default_rng(0)


def side(count):
    return max(math.isqrt(count), 3)


def singles(*shapes):
    return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


def uniform(shape, *ranges):
    return tuple(rng.uniform(low, high, shape) for low, high in ranges)


def positive_definite(n):
    m = rng.normal(size=(n, n))
    return (m @ m.T + n * np.eye(n),)


def layers(n):
    half, quarter = max(n // 2, 2), max(n // 4, 2)
    return singles((n, half), (half, n), n, (n, quarter), quarter)


def with_centres(points):
    return points, points[:8].copy(), 2


# For each program: its usual count of elements, and its arguments for any count.
INPUTS = {
    "cholesky_rows": (400**2, lambda n: positive_definite(side(n))),
    "dense_layers": (1024**2, lambda n: layers(side(n))),
    "gelu": (2048**2, lambda n: singles((side(n), side(n)))),
    "gravity": (750_000, lambda n: (*uniform((side(n // 3), 3), (-1, 1), (-1, 1)), rng.random(side(n // 3)), 0.001, 2)),
    "great_circle": (10**6, lambda n: uniform(n, (-80, 80), (-180, 180), (-80, 80), (-180, 180))),
    "heat_plate": (500**2, lambda n: (rng.random((side(n), side(n))), 0.2, 5)),
    "kmeans": (960_000, lambda n: with_centres(rng.normal(size=(max(n // 48, 2), 6)))),
    "layer_norm": (4_608_000, lambda n: singles((side(n), side(n)), side(n), side(n))),
    "life": (700**2, lambda n: (rng.integers(0, 2, (side(n), side(n)), np.uint8), 5)),
    "logistic_fit": (240_000, lambda n: (rng.normal(size=(n // 12 + 2, 12)), rng.random(n // 12 + 2), 0.5, 5)),
    "lorenz": (60_000, lambda n: (np.ones(3), 0.001, n // 3)),
    "option_prices": (10**6, lambda n: (*uniform(n, (5, 30), (1, 100), (0.25, 10)), 0.02, 0.3)),
    "pairwise_distances": (13_440_000, lambda n: uniform((side(n // 24), 24), (0, 1), (0, 1))),
    "reaction_diffusion": (256**2, lambda n: (*uniform((side(n), side(n)), (0.9, 1), (0, 0.2)), 0.035, 0.06, 5)),
    "softmax": (16 * 512**2, lambda n: singles((2, side(n // 2), side(n // 2)))),
}


def seconds(function, arguments):
    times, spent = [], 0
    while spent < SECONDS_FOR_A_TIME and len(times) < 5 * WARM_CALLS:
        own, start = copy.deepcopy(arguments), time.perf_counter()
        function(*own)
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return min(times)


def peak_bytes(function, arguments):
    own = copy.deepcopy(arguments)
    tracemalloc.start()
    function(*own)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth_over_calls(function, arguments):
    tracemalloc.start()
    held = []
    for count in (100, 10_000):
        for _ in range(count):
            function(*arguments)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return held[1] - held[0]


def main():
    headings = "10", "1,000", "10,000", "100,000", "usual", "10 x", "memory", "growth, B"
    print(f"{'lead on NumPy at':<20}" + "".join(f"{heading:>10}" for heading in headings))
    for name, (usual, make) in INPUTS.items():
        source = (PROGRAMS / f"{name}.py").read_text().partition("# --- calls")[0]
        exec(source, plain := {})
        ours, theirs, leads = getattr(nbcompiler.define(source), name), plain[name], []
        for count in (10, 1000, 10_000, 100_000, usual, 10 * usual):
            arguments = make(count)
            for _ in range(WARM_CALLS if count <= 10_000 else 1):
                ours(*copy.deepcopy(arguments))
            leads.append(seconds(theirs, arguments) / seconds(ours, arguments))
        memory = peak_bytes(ours, arguments := make(usual)) / peak_bytes(theirs, arguments)
        row = "".join(f"{figure:>10.2f}" for figure in (*leads, memory))
        print(f"{name:<20}{row}{growth_over_calls(ours, make(10)):>10}")


if __name__ == "__main__":
    np.seterr(all="ignore")
    main()
