"""A program for each family of kernels. Its arguments come in any size: tiny for a simulator, large for a card."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import nbcompiler
from nbcompiler.library.numpy.indexing import COPIES_INDICES
from nbcompiler.passes.cuda.nests import is_usual
from tests.oracle import PRELUDE, ROUNDING_OF_A_WHOLE_PROGRAM, difference, observe, plain


@dataclass(frozen=True)
class Program:
    text: str
    make: Callable
    """Takes a generator and a length."""
    kernels: int | None = None
    """How many it must compile to for the usual sizes, where that is the point."""
    is_single: bool = False
    """Whether all of its floats are float32."""

    @property
    def source(self):
        return PRELUDE + textwrap.dedent(self.text).lstrip("\n")

    def arguments(self, n):
        return self.make(np.random.default_rng(n), n)

    def compiled(self):
        return nbcompiler.define(self.source, device="cuda", strict=True).f

    def original(self):
        return plain(self.source)["f"]

    def variables_after(self):
        """Of the text as a cell: under Python, and compiled."""
        for namespace in (plain(self.source), vars(nbcompiler.define(self.source, device="cuda"))):
            own = {name: x for name, x in namespace.items() if name[0] != "_" and name not in ("np", "math")}
            yield {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in own.items()}

    def problem(self, function, n):
        want, got = (observe(f, self.arguments(n)) for f in (self.original(), function))
        return difference(want, got, ROUNDING_OF_A_WHOLE_PROGRAM, warns=False)


def single(rng, *shape):
    return rng.uniform(0.5, 2, shape).astype(np.float32)


def of_rows(expression, kernels=None):
    return Program(f"def f(x): return {expression}", lambda r, n: (single(r, n + 2, 3 * n),), kernels, is_single=True)


def of_vector(expression, make, kernels=None):
    return Program(f"def f(x): return {expression}", lambda r, n: (make(r, n * n),), kernels)


def with_nan(rng, n):
    x = rng.integers(0, 5, n).astype(float)
    x[rng.integers(0, n, 2)] = np.nan
    return x


def sparse_rows(rng, n):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 5, n))])
    return starts, rng.integers(-n, n, starts[-1]), rng.random(starts[-1]), rng.random(n)


def overlapping(rng, n):
    memory = rng.random(n * n + 3)
    return memory[3:], memory[:-3]


PROGRAMS = {
    "pointwise chain": of_rows("0.5 * x * (1 + np.tanh(0.8 * (x + 0.04 * x**3)))", kernels=1),
    "halves": Program(
        "def f(x, s): return (x * s + 0.1).sum(1) / x.max()",
        lambda r, n: (single(r, n, 3 * n).astype(np.float16), np.float16(0.3)),
    ),
    "broadcasts and views": Program(
        "def f(a, b, c): return (a.T[::-1, 1:] + b[1:]) * c[::2, None]",
        lambda r, n: (single(r, n + 1, n), single(r, n + 1), single(r, 2 * n)),
        kernels=1,
        is_single=True,
    ),
    "scalar arguments": Program(
        "def f(x, a, k, up): return np.where(up, x * a, x) + k, -abs(x)",
        lambda r, n: (single(r, n), np.float32(1.5), 3, np.True_),
        is_single=True,
    ),
    "integers": Program(
        "def f(a, b): return a // b, a % b, a << 3, -a >> b, abs(a) * b, ~a ^ b, a.astype(np.uint8) + 200, a / 3 > b",
        lambda r, n: (r.integers(-128, 128, n * n, np.int8), r.integers(-3, 9, n * n, np.int8)),
    ),
    "mathematics": of_vector(
        "np.log1p(x) + np.arctan2(x, 2) + np.cbrt(x) * x**1.7 + np.sin(x), np.floor(9 * x).astype(int), x % 0.5",
        lambda r, n: r.random(n),
    ),
    "complex": Program(
        "def f(z, w): z *= w; return np.exp(z).sum(), abs(z)[1:], z.conj()[::2]",
        lambda r, n: (r.random(n) + 1j * r.random(n), r.random(n) - 2j),
    ),
    "short last axis": Program(
        "def f(p): return p / np.sqrt((p * p).sum(axis=1, keepdims=True)), p.sum(), p.max(axis=0)",
        lambda r, n: (single(r, 342 + n * n, 3),),
        is_single=True,
    ),
    "whole sum": of_rows("x.sum(), x[1:, ::2].max()"),
    "long sum": Program("def f(x): return x @ x", lambda r, n: (single(r, 4100 + n * n),), 2, is_single=True),
    "infinite sum": of_vector("(1 / x).sum()", lambda r, n: np.arange(float(n))),
    "small integer totals": of_vector(
        "x.sum(), x.min(), (x > 3).any(), (x > 3).all(), x.prod()", lambda r, n: r.integers(1, 9, n, np.uint8)
    ),
    "first extreme": of_vector("x.argmax(), x.argmin(), np.nan_to_num(x).argmax(), x.max()", with_nan),
    "long first extreme": Program("def f(x): return x.argmax()", lambda r, n: (np.arange(4100 + n) % 4099 // 2,)),
    "rows": of_rows("x.sum(axis=1), x.argmin(axis=1)", kernels=1),
    "columns": of_rows("x.mean(axis=0), x.argmax(axis=0)"),
    "tall columns": Program("def f(x): return x.min(axis=0)", lambda r, n: (r.random((70 + n * n, 2)),), kernels=2),
    "several axes": Program("def f(x): return x.std(axis=(0, 2))", lambda r, n: (r.random((n, 3, n + 1)),)),
    "softmax": Program(
        """
        def f(x):
            e = np.exp(x - x.max(axis=-1, keepdims=True))
            return e / e.sum(axis=-1, keepdims=True)
        """,
        lambda r, n: (single(r, 2, n, 7 * n),),
        kernels=1,
        is_single=True,
    ),
    "layer norm": Program(
        "def f(x, gain): return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + 4",
        lambda r, n: (single(r, n, 7 * n), single(r, 7 * n)),
        kernels=1,
        is_single=True,
    ),
    "rows in place": Program(
        """
        def f(x):
            x += 1
            x /= x[:, ::-1].sum(axis=1)[:, None]
            return x[:, ::-1] - x.max(axis=1, keepdims=True)
        """,
        lambda r, n: (r.random((n, 7 * n)),),
    ),
    "scan": of_vector("np.cumsum(x), np.maximum.accumulate(x)", lambda r, n: r.integers(-9, 9, n + 20)),
    "scans along axes": of_rows("x.cumsum(axis=0), np.cumprod(x / x.T.T, axis=1)"),
    "stencil in a time loop": Program(
        """
        def f(u, steps):
            for _ in range(steps):
                u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
                u[0, 0] = u[1, 1]
        """,
        lambda r, n: (single(r, n + 2, n + 3), 3),
        is_single=True,
    ),
    "periodic stencil": of_rows("np.roll(x, 1, 0) + np.roll(x, -2, 1) + np.pad(x, 1)[2:, 2:]"),
    "scalars in a time loop": Program(
        """
        def f(a, b, steps):
            x, r, p = np.zeros_like(b), b.copy(), b.copy()
            size = r @ r
            for _ in range(steps):
                q = a @ p
                step = size / (p @ q)
                x += step * p
                r -= step * q
                size, before = r @ r, size
                p = r + size / before * p
            return x, size > 0
        """,
        lambda r, n: (np.diag(np.linspace(1, 9, n + 4)), r.random(n + 4), 2),
    ),
    "early exit": Program(
        """
        def f(x):
            turns = 0
            while abs(x).max() > 0.3:
                x = x / 2
                turns += 1
            return x, turns
        """,
        lambda r, n: (r.random(n * n),),
    ),
    "gather": Program("def f(x, at): return x[at] * 2", lambda r, n: (r.random((n, 9)), r.integers(-n, n, 2 * n))),
    "scatter": Program(
        """
        def f(x, at, values):
            x[at] = values
            x[at[:2]] += 1
            x[at[2:4]] = 7
        """,
        lambda r, n: (r.random(n), r.integers(-n, n, n * n), r.random(n * n)),
    ),
    "scatter onto its own source": Program("def f(x): x[x] = x[::-1]", lambda r, n: (r.permutation(n * n),)),
    "counting": Program(
        "def f(counts, at): np.add.at(counts, at, 2); np.minimum.at(counts, at[::3], at[::3])",
        lambda r, n: (np.zeros(n, np.int32), r.integers(0, n, n * n, np.int32)),
    ),
    "masks": of_rows("x[x > 1.5], np.nonzero(x < 0.7), x[x[:, 0] > 0].mean(axis=0)"),
    "products": Program(
        "def f(x, w, v): return np.maximum(x @ w - 1, 0) @ w.T, x.T @ (x @ v)",
        lambda r, n: (r.random((n, n + 1)), r.random((n + 1, n + 2)), r.random(n + 1)),
    ),
    "table of distances": Program(
        "def f(a, b): return np.sqrt(((a[:, None] - b) ** 2).sum(axis=-1))",
        lambda r, n: (single(r, n + 3, 19), single(r, n, 19)),
        kernels=1,
        is_single=True,
    ),
    "the user's nest": Program(
        """
        def f(rows, columns, limit):
            out = np.zeros((rows, columns), np.int32)
            for i in range(rows):
                for j in range(columns):
                    x, turns = (i + j) % 7 + 1, 0
                    while x != 1 and turns < limit:
                        x = x // 2 if x % 2 == 0 else 3 * x + 1
                        turns += 1
                    out[i, j] = turns
            return out
        """,
        lambda r, n: (n, n + 1, 9),
    ),
    "the user's sparse rows": Program(
        """
        def f(starts, columns, values, x):
            y = np.empty(len(starts) - 1)
            for i in range(len(y)):
                total = 0.0
                for k in range(starts[i], starts[i + 1]):
                    total += values[k] * x[columns[k]]
                y[i] = total
            return y
        """,
        sparse_rows,
        kernels=1,
    ),
    "the user's loop over rows": Program(
        """
        def f(x, out):
            for i in range(len(x)):
                out[i] = np.sum(x[i] ** 2)
        """,
        lambda r, n: (r.random((n, 7 * n)), np.zeros(n)),
        kernels=1,
    ),
    "overlapping arguments": Program("def f(a, b): a += b; return a[1:], b", overlapping),
    "strided argument": Program("def f(x): x *= 2", lambda r, n: (r.random((n, 2 * n))[::-1, ::2],)),
    "empty arrays": Program(
        "def f(x): return x + 1, x.sum(), x.sum(axis=0), x.cumsum()", lambda r, n: (np.ones((0, n)),)
    ),
}


def time_loop(statements, *shape, dtype=float):
    """With `u`, and `v` of the same shape. Each axis is `n` times as long as `shape` says."""
    text = f"def f(u, steps):\n    v = u.copy()\n    for _ in range(steps):\n        {statements}"
    return Program(text, lambda r, n: ((9 * r.random([n * side + 1 for side in shape])).astype(dtype), n + 5))


SCHEDULED = {
    "steps on a plate": time_loop("u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + v[:-2, 2:] + 2 * u[1:-1, :-2])", 8, 4),
    "steps on a rod": time_loop("v[1:-1] = 0.5 * (u[:-2] + u[2:]); u[1:-1] = 0.5 * (v[:-2] + v[2:])", 14),
    "steps with edges": time_loop("u[1:, :-1] = u[:-1, 1:] + 1; u[0] = u[1]; u[:, -1] = 3", 8, 4, dtype=np.uint8),
    "few long rows": Program(
        "def f(x): e = np.exp(x - x.max(1, keepdims=True)); return e / e.sum(1, keepdims=True), x.argmin(1)",
        lambda r, n: (single(r, 2, 11 * n * n),),
        is_single=True,
    ),
    "many totals": Program(
        "def f(x): return x.sum(axis=0), x.argmax(axis=0)",
        lambda r, n: (r.random((30 + n, n, 16)) if n > 6 else r.random((30, 9, 16)),),
    ),
    "masked rows": Program(
        "def f(p, labels): return p[labels == 1].mean(axis=0), p[labels > 0].max()",
        lambda r, n: (r.random((350 * n, 3)), np.arange(350 * n) % 3),
    ),
    "wide products": Program(
        "def f(a, x): return a.T @ (a @ x + 1)",
        lambda r, n: (single(r, 15 * n, 9 * n - 1), single(r, 9 * n - 1)),
        is_single=True,
    ),
}
"""These reach their schedules with a large `n`, or with a small one under `small_gpu`."""


def regions_on_gpu(function, arguments):
    """Asserts that there are some, and no other work."""
    graph = function.stages(*arguments)[-1].graph
    regions = graph.find("prim::Region")
    assert {region.attrs["device"] for region in regions} == {"cuda"} and not graph.find("prim::LibraryCall"), graph
    return regions


def kernels_of(function, arguments, only_usual=True):
    from nbcompiler.runtime.cuda.region import DeviceRegion

    programs = map(DeviceRegion.generate, regions_on_gpu(function, arguments))
    requests = (request for program in programs for request in program.requests)
    return [request.kernel for request in requests if request.kernel and (is_usual(request.node) or not only_usual)]


if not COPIES_INDICES:  # an older NumPy does this itself
    del PROGRAMS["scatter onto its own source"]
