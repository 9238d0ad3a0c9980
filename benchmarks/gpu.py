"""Time the array programs on a GPU, at sizes that fill it and with their data already there.

    python benchmarks/gpu.py [NAME ...] [--peers torch jax]

CuPy runs the same text, with `cupy` as `np`. `torch.compile` and JAX, where installed, run the ports in `ports.py`.
Every answer is first compared with CuPy's. A time is the median of five batches of calls, each ended by a wait.
"""

import argparse
import os
import statistics
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import cupy

sys.path.insert(0, str(Path(__file__).parent.parent))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import ports

import nbcompiler

PROGRAMS = Path(__file__).parent / "programs" / "arrays"
BATCHES, BATCH_SECONDS = 5, 0.03


def normal(*shape, dtype=cupy.float64):
    return cupy.random.standard_normal(shape, dtype)


def singles(*shapes):
    return tuple(normal(*shape, dtype=cupy.float32) for shape in shapes)


def uniform(count, *ranges):
    return tuple(cupy.random.uniform(low, high, count) for low, high in ranges)


def labelled(x):
    return x, (x.sum(axis=1) + normal(len(x)) > 0).astype(float)


def with_centres(points):
    return points, points[:8].copy()


# `cholesky_rows` and `lorenz` are left out: each is one long chain of tiny steps, which no size makes wide.
INPUTS = {
    "dense_layers": lambda: singles((16384, 2048), (2048, 4096), (4096,), (4096, 1024), (1024,)),
    "gelu": lambda: singles((16384, 16384)),
    "gravity": lambda: (normal(8192, 3), normal(8192, 3), cupy.random.random(8192), 0.001, 5),
    "great_circle": lambda: uniform(50_000_000, (-80, 80), (-180, 180), (-80, 80), (-180, 180)),
    "heat_plate": lambda: (cupy.random.random((8192, 8192)), 0.2, 20),
    "kmeans": lambda: (*with_centres(normal(4_000_000, 6)), 3),
    "layer_norm": lambda: singles((300_000, 768), (768,), (768,)),
    "life": lambda: (cupy.random.randint(0, 2, (16384, 16384), cupy.uint8), 10),
    "logistic_fit": lambda: (*labelled(normal(10_000_000, 12)), 0.5, 10),
    "option_prices": lambda: (*uniform(50_000_000, (5, 30), (1, 100), (0.25, 10)), 0.02, 0.3),
    "pairwise_distances": lambda: (cupy.random.random((8000, 24)), cupy.random.random((7000, 24))),
    "reaction_diffusion": lambda: (*uniform((4096, 4096), (0.9, 1), (0, 0.2)), 0.035, 0.06, 20),
    "softmax": lambda: singles((1024, 512, 512)),
}

CHAINS = {
    "a * b + c, float32": ("a * b + c", cupy.float32, 3),
    "a * b + c, float64": ("a * b + c", cupy.float64, 3),
    "np.maximum(2 * a + 1, 0) * a, float32": ("np.maximum(2 * a + 1, 0) * a", cupy.float32, 1),
    "np.sqrt(a * a + b * b), float32": ("np.sqrt(a * a + b * b)", cupy.float32, 2),
}
"""Pointwise chains, each with its dtype and how many arrays it reads."""


def seconds(call, finish=lambda result: None):
    def batch(count):
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        finish(result)
        cupy.cuda.runtime.deviceSynchronize()
        return (time.perf_counter() - start) / count

    batch(2)
    count = max(1, int(BATCH_SECONDS / batch(1)))
    return statistics.median(batch(count) for _ in range(BATCHES))


def copies(arguments):
    return [x.copy() if isinstance(x, cupy.ndarray) else x for x in arguments]


def assert_agree(name, wanted, got):
    for want, have in zip(*(x if isinstance(x, tuple | list) else [x] for x in (wanted, got)), strict=True):
        want, have = (cupy.from_dlpack(x) if hasattr(x, "__dlpack__") else cupy.asarray(x) for x in (want, have))
        error = cupy.linalg.norm((have.astype(float) - want).ravel()) / cupy.linalg.norm(want.astype(float).ravel())
        assert error < (1e-5 if want.dtype == cupy.float32 else 1e-10), f"{name} is off by {error}"


def race(name, peers):
    source = (PROGRAMS / f"{name}.py").read_text().partition("# --- calls")[0]
    arguments, times = INPUTS[name](), {}

    def answer(function):
        """For a program that gives nothing, that is its first two arguments."""
        own = copies(arguments)
        return own[:2] if (result := function(*own)) is None else result

    ours, with_cupy = getattr(nbcompiler.define(source, device="cuda", strict=True), name), ports.load(source, cupy)
    wanted = answer(with_cupy[name])
    assert_agree(name, wanted, answer(ours))
    for label, function in (("ours", ours), ("cupy", with_cupy[name])):
        own = copies(arguments)
        times[label] = seconds(lambda function=function, own=own: function(*own))
    cupy.get_default_memory_pool().free_all_blocks()
    for label, peer in peers.items():
        port, own = peer.port(name, source), [peer.take(x) for x in copies(arguments)]
        assert_agree(f"{label}'s {name}", wanted, peer.finish(port(*own)))
        times[label] = seconds(lambda port=port, own=own: port(*own), peer.finish)
    return times


def bandwidths():
    source, target = singles((1 << 28,), (1 << 28,))
    copy = 2 * source.nbytes / seconds(lambda: target.data.copy_from_device_async(source.data, source.nbytes))
    print(f"\na device copy moves {copy / 1e12:.2f} TB/s, counting bytes read and written")
    for label, (expression, dtype, count) in CHAINS.items():
        text = f"import numpy as np\ndef f({', '.join('abc'[:count])}): return {expression}"
        function, arrays = (
            nbcompiler.define(text, device="cuda").f,
            [normal(1 << 28, dtype=dtype) for _ in range(count)],
        )
        rate = (count + 1) * arrays[0].nbytes / seconds(lambda function=function, arrays=arrays: function(*arrays))
        print(f"{label:<40}{rate / copy:>6.0%} of that")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=list(INPUTS))
    parser.add_argument("--peers", nargs="*", default=list(ports.PEERS))
    options = parser.parse_args()
    peers = {name: peer() for name, peer in ports.PEERS.items() if name in options.peers and find_spec(name)}
    cupy.random.seed(0)
    print(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode())
    leads = {label: [] for label in ("cupy", *peers)}
    print(f"{'program':<20}{'ours, ms':>10}" + "".join(f"{f'lead on {label}':>16}" for label in leads))
    for name in options.names:
        times = race(name, peers)
        for label, own in leads.items():
            own.append(times[label] / times["ours"])
        print(f"{name:<20}{times['ours'] * 1e3:>10.2f}" + "".join(f"{own[-1]:>16.2f}" for own in leads.values()))
    print(f"{'geometric mean':<30}" + "".join(f"{statistics.geometric_mean(own):>16.2f}" for own in leads.values()))
    bandwidths()


if __name__ == "__main__":
    main()
