"""Count the work that some programs give a GPU. This needs none: it runs them on the tests' simulator.

    python benchmarks/gpu_counts.py [NAME ...]

A launch is one call of the driver, for a kernel or for a graph of them. A wait is a copy to the host. Traffic is the
bytes that each kernel reads and those that it writes, each address once, as a multiple of the first argument's size.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import nbcompiler
from nbcompiler.runtime.cuda import residence
from tests.cuda.auditor import Auditor

PROGRAMS = Path(__file__).parent / "programs"
COLUMN_SUM = "def f(x): return x.sum(axis=0)"
GATHER = "def f(at, steps):\n    for _ in range(steps):\n        at = at[at]\n    return at"

random = np.random.default_rng(0).random
CASES = {
    "column sum": (COLUMN_SUM, "f", (random((2000, 12)),)),
    "logistic_fit": ("arrays", "logistic_fit", (random((2000, 12)), random(2000), 0.5, 2)),
    "kmeans": ("arrays", "kmeans", (points := random((1000, 6)), points[:8].copy(), 1)),
    "heat_plate": ("arrays", "heat_plate", (random((96, 112)), 0.2, 8)),
    "warm_rod": ("nests", "conduct", (random(2000), 64)),
    "upwind_flow": ("nests", "advance", (1 + random((6, 6)), 0.03, 0.035, 5e-4, 0.05, 1000)),
    "gather in a loop": (GATHER, "f", (np.arange(20), 1000)),
}


def count(name):
    source, function, arguments = CASES[name]
    if source.isidentifier():
        source = (PROGRAMS / source / f"{name}.py").read_text().partition("# --- calls")[0]
    device = Auditor()
    with mock.patch.object(residence, "current_device", lambda: device):
        getattr(nbcompiler.define(source, device="cuda"), function)(*arguments)
    counts = device.counts
    return counts["kernels"], counts["launches"], counts["downloads"], round(device.traffic / arguments[0].nbytes, 1)


if __name__ == "__main__":
    print(f"{'program':<20}" + "".join(f"{title:>10}" for title in ("kernels", "launches", "waits", "traffic")))
    for name in sys.argv[1:] or CASES:
        print(f"{name:<20}" + "".join(f"{figure:>10}" for figure in count(name)), flush=True)
