"""Random arguments for a program, as text: odd dtypes and layouts, and arrays that overlap."""

from functools import lru_cache

import numpy as np

from tests.fuzz.expressions import BIG, INT_TYPES

VECTOR_LAYOUTS = ("numbers(n)", "numbers(n)", "numbers(2 * n)[::2]", "numbers(n)[::-1]")
MATRIX_LAYOUTS = ("numbers(r, n)", "numbers(r, n)", "numbers(n, r).T", "numbers(r + 1, n + 2)[1:, 1:-1]")
OVERLAPS = ("y = x", "y = x[::-1]", "y = m[0]", "z = m[:, -1]", "x = numbers(n + 1); x, y = x[1:], x[:-1]", "p = q[-1]")
EXTREMES = ("np.nan, -0.0", "-np.inf, np.nan", "-0.0, np.inf", "1e-40, 3e38")
PARAMETERS = "xyzmpqask"
SMALL_SIZES = ((3, 4), (5, 3), (2, 5), (4, 4), (2, 2))
LARGE_SIZES = ((150, 601), (20_011, 3), (3, 30_001))
"""Enough for threads, tiles, chunks and a short last axis."""


_compiled = lru_cache(maxsize=8)(compile)


def arguments_from(text):
    namespace = {"np": np}
    with np.errstate(over="ignore"):  # an extreme may be infinite as a half
        exec(_compiled(text, "<arguments>", "exec"), namespace)
    return tuple(namespace[name] for name in PARAMETERS)


def write_calls(choose, sizes):
    """A call for each size. They agree in their types, so that one compilation serves them all."""
    real = choose.one_of("float", "float", "float", "np.float32", "np.float16")
    integer = choose.weighted((1, "np.int64"), (1, lambda: choose.one_of(*INT_TYPES[:5])))
    x, y, p = (choose.one_of(*VECTOR_LAYOUTS) for _ in range(3))
    m, q = (choose.one_of(*MATRIX_LAYOUTS) for _ in range(2))
    overlap = choose.one_of(*OVERLAPS) if choose.one_in(3) else ""
    int_type = choose.weighted((2, "int"), (1, lambda: choose.one_of(*INT_TYPES[:5])))
    real_type = choose.one_of("float", "float", "int", "np.float16", "np.float32", "np.float64")
    return tuple(
        f"r, n, k, rng = {r}, {n}, {choose.one_of(2, 3, 1, 4, 0)}, np.random.default_rng({seed})\n"
        f"numbers = lambda *shape: rng.integers(-4, 9, shape).astype({integer})\n"
        f"p, q = {p}, {q}\n"
        f"numbers = lambda *shape: (rng.integers(-12, 20, shape) / 4).astype({real})\n"
        f"x, y, z, m = {x}, {y}, numbers(r), {m}\n"
        f"x[-1], m[0, 0] = {choose.weighted((6, 'x[-1], m[0, 0]'), (1, lambda: choose.one_of(*EXTREMES)))}\n"
        f"a = {int_type}({choose.one_of(*BIG) if int_type == 'int' and choose.one_in(4) else choose.number(0, 9)})\n"
        f"s = {real_type}({choose.one_of(1.5, -2.0, 0.0, 0.1, 7.0)})\n"
        f"{overlap}"
        for seed, (r, n) in enumerate(sizes)
    )
