"""Time programs on a GPU with their data already there: at sizes that fill it, and on small grids with many steps.

    python benchmarks/gpu.py [NAME ...] [--peers torch jax]

CuPy runs the same text, with `cupy` as `np`, unless that loops over elements. `torch.compile` and JAX, where
installed, run the ports in `ports.py`.
Every answer is first compared with CuPy's. A time is the median of five batches of calls, each ended by a wait.
"""

import argparse
import os
import re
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

PROGRAMS = Path(__file__).parent / "programs"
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


# Left out are `cholesky_rows`, `lorenz` and `relax_in_order`, each a chain of tiny steps that no size makes wide, and
# `count_triples` and `layer_stack`, which work on Python's own numbers and lists.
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
    "all_routes": lambda: (cupy.random.randint(1, 1000, (4096, 4096), cupy.int32),),
    "large_plate": lambda: (cupy.random.random((12000, 12000)), 0.2, 16),
    "many_oscillators": lambda: (cupy.linspace(0.1, 3, 1_000_000), 0.005, 3000),
    "masked_power": lambda: (cupy.random.random(6000), 10),
    "normal_equations": lambda: (normal(100_000, 2500), normal(100_000), 4e-6, 6),
    "radial_profile": lambda: (cupy.random.random((4000, 4000)), 200),
    "rotate_features": lambda: (normal(1000, 1000, 96), normal(96, 96), normal(96)),
    "upwind_flow": lambda: (1 + cupy.random.random((4096, 4096)), 0.03, 0.035, 5e-4, 0.05, 20),
    "warm_rod": lambda: (cupy.random.random(50_000_000), 32),
    "written_product": lambda: (cupy.random.random((1800, 2000)), cupy.random.random((2000, 1900))),
    "heat_plate:small": lambda: (cupy.random.random((256, 256)), 0.2, 2000),
    "life:small": lambda: (cupy.random.randint(0, 2, (256, 256), cupy.uint8), 2000),
    "reaction_diffusion:small": lambda: (*uniform((128, 128), (0.9, 1), (0, 0.2)), 0.035, 0.06, 500),
    "upwind_flow:small": lambda: (1 + cupy.random.random((81, 81)), 0.03, 0.035, 5e-4, 0.05, 1500),
    "warm_rod:small": lambda: (cupy.random.random(12_000), 3000),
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


def program(file):
    """The name of a program's function, and its text."""
    (path,) = (path for folder in ("arrays", "nests") if (path := PROGRAMS / folder / f"{file}.py").exists())
    source, _, calls = path.read_text().partition("# --- calls")
    return re.search(r"yield (\w+)", calls)[1], source


def race(case, peers):
    (name, source), arguments, times = program(case.partition(":")[0]), INPUTS[case](), {}

    def answer(function):
        """For a program that gives nothing, that is its first two arguments."""
        own = copies(arguments)
        return own[:2] if (result := function(*own)) is None else result

    ours = getattr(nbcompiler.define(source, device="cuda", strict=True), name)
    with_cupy = ports.Eager(cupy).port(name, source)
    wanted = answer(with_cupy)
    assert_agree(name, wanted, answer(ours))
    for label, function in (("ours", ours), ("cupy", with_cupy)):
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
    print(f"{'program':<26}{'ours, ms':>10}" + "".join(f"{f'lead on {label}':>16}" for label in leads))
    for name in options.names:
        times = race(name, peers)
        for label, own in leads.items():
            own.append(times[label] / times["ours"])
        print(f"{name:<26}{times['ours'] * 1e3:>10.2f}" + "".join(f"{own[-1]:>16.2f}" for own in leads.values()))
    print(f"{'geometric mean':<36}" + "".join(f"{statistics.geometric_mean(own):>16.2f}" for own in leads.values()))
    bandwidths()


if __name__ == "__main__":
    main()
