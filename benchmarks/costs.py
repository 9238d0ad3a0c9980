"""What the compiler itself costs: a call, a pass over memory, a restart, and a longer function. Each is a ratio."""

import os
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import nbcompiler
from nbcompiler.tasks.threads import thread_count

CHAIN = "def f(a, b, c): return a * b + c"
FIRST_CALL = f"""
import sys, time, numpy as np, nbcompiler
if sys.argv[1] == "cold":
    import numba
    numba.njit(lambda: 0)()  # its own start-up is left out
f, x = nbcompiler.define({CHAIN!r}).f, np.ones(100_000)
start = time.perf_counter()
f(x, x, x)
print(time.perf_counter() - start)
"""


def best(job, number=1):
    job()
    return min(timeit.repeat(job, number=number, repeat=9)) / number


def calls():
    f = nbcompiler.define(CHAIN).f
    for size in (10, 1000, 10_000, 100_000, 1_000_000):
        x, number = np.ones(size), max(20_000 // max(size // 100, 10), 1)
        ours, theirs = (best(lambda g=g, x=x: g(x, x, x), number) for g in (f, f.py_func))
        print(f"a * b + c on {size:>9,}: {ours * 1e6:8.1f} us, {ours / theirs:5.2f} of NumPy's time")


def bandwidth():
    f, x = nbcompiler.define("def f(x): return (2 * x + 1) * x").f, np.ones(100_000_000 // 8)
    with ThreadPoolExecutor(threads := thread_count()) as pool:

        def copy():
            list(pool.map(np.copyto, np.array_split(np.empty_like(x), threads), np.array_split(x, threads)))

        print(f"a pointwise chain on 100 MB: {best(lambda: f(x)) / best(copy):.2f} of a threaded copy's time")


def restart():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NBCOMPILER_CACHE_DIR": folder}
        cold, warm = (
            float(subprocess.check_output([sys.executable, "-c", FIRST_CALL, state], env=environment))
            for state in ("cold", "warm")
        )
    print(f"a first call from the disk cache: {warm * 1e3:.0f} ms, {warm / cold:.2f} of a cold one")


def length():
    def passes(lines):
        body = "".join(f"    x = x * {k}.5 + y\n    if s > {k}:\n        s -= 1\n" for k in range(lines // 3))
        f = nbcompiler.define(f"def f(x, y, s):\n{body}    return x, s").f
        return sum(stage.seconds for stage in f.stages(np.ones(5), np.ones(5), 3))

    # Ten short ones take about as long as a long one, so both meet as much of the machine's noise.
    rounds = [(passes(600), sum(passes(60) for _ in range(10)) / 10) for _ in range(4)]
    long, short = map(min, zip(*rounds))
    print(f"the passes on 600 lines: {long / short:.1f} times their time on 60")


if __name__ == "__main__":
    for measure in (calls, bandwidth, restart, length):
        measure()
