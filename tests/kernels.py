"""The array and loop benchmarks, with inputs small enough for the reference interpreter.

for kernel in KERNELS.values():
    function = getattr(nbcompiler.define(kernel.source), kernel.name)
    function(*kernel.arguments())
"""

from dataclasses import dataclass

import numpy as np

from tests.program_files import BENCHMARKS, find


def _single(rng, *shapes):
    return tuple(rng.normal(size=shape).astype(np.float32) for shape in shapes)


def _positive_definite(rng, n):
    m = rng.normal(size=(n, n))
    return m @ m.T + n * np.eye(n)


def _sparse_rows(rng, rows):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 5, rows))])
    return starts, rng.integers(0, rows, starts[-1]), rng.random(starts[-1]), rng.random(rows)


def _points_and_centres(rng):
    points = rng.normal(size=(14, 2))
    return points, points[:3].copy()


SMALL_INPUTS = {
    "cholesky_rows": lambda rng: (_positive_definite(rng, 5),),
    "dense_layers": lambda rng: _single(rng, (4, 5), (5, 6), 6, (6, 3), 3),
    "gelu": lambda rng: _single(rng, (4, 5)),
    "gravity": lambda rng: (rng.normal(size=(4, 3)), rng.normal(size=(4, 3)), rng.random(4), 0.001, 2),
    "great_circle": lambda rng: tuple(rng.uniform(-limit, limit, 9) for limit in (80, 180, 80, 180)),
    "heat_plate": lambda rng: (rng.random((5, 6)), 0.2, 3),
    "kmeans": lambda rng: (*_points_and_centres(rng), 2),
    "layer_norm": lambda rng: _single(rng, (3, 7), 7, 7),
    "life": lambda rng: (rng.integers(0, 2, (6, 7), dtype=np.uint8), 3),
    "logistic_fit": lambda rng: (rng.normal(size=(9, 3)), rng.integers(0, 2, 9).astype(float), 0.5, 3),
    "lorenz": lambda rng: (np.array([1.0, 1.0, 1.0]), 0.001, 4),
    "option_prices": lambda rng: (rng.uniform(15, 30, 7), rng.uniform(15, 30, 7), rng.uniform(1, 10, 7), 0.02, 0.3),
    "pairwise_distances": lambda rng: (rng.random((4, 3)), rng.random((5, 3))),
    "reaction_diffusion": lambda rng: (1 - 0.1 * rng.random((4, 5)), 0.2 * rng.random((4, 5)), 0.035, 0.06, 2),
    "softmax": lambda rng: _single(rng, (2, 3, 5)),
    "box_filter": lambda rng: (rng.random((4, 5)), 1),
    "edit_distance": lambda rng: (rng.integers(0, 4, 6), rng.integers(0, 4, 7)),
    "escape_time": lambda rng: (3, 4, 12),
    "longest_collatz": lambda rng: (10,),
    "sparse_product": lambda rng: _sparse_rows(rng, 6),
}


@dataclass(frozen=True)
class Kernel:
    name: str
    """Of the file, and of the function to call."""
    source: str

    def arguments(self) -> tuple:
        """Fresh arrays on each call, with the same contents."""
        return SMALL_INPUTS[self.name](np.random.default_rng(0))


KERNELS = {
    file.path.stem: Kernel(file.path.stem, file.cell) for file in find(BENCHMARKS / "arrays", BENCHMARKS / "loops")
}
