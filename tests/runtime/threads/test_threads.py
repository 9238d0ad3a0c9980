"""The thread pool: the same answers whoever calls, and however many threads there are."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.graphs import worst_placement
from tests.oracle import compiled
from tests.processes import output_of

SPREAD = """
import hashlib, os, threading
import numpy as np
import nbcompiler

f = nbcompiler.define('''
import numpy as np
def f(x):
    y = np.sin(x) * x
    return y, y.sum(), y.sum(axis=0), y.sum(axis=1), x.var(), x.argmax(), x.astype(np.float32).mean()
''', strict=True).f
x = np.random.default_rng(0).normal(size=(701, 503))

def digest():
    return hashlib.sha256(b"".join(part.tobytes() for part in f(x))).hexdigest()
"""


def test_the_result_is_the_same_at_any_thread_count():
    program = SPREAD + "print(*{digest() for _ in range(20)}, threading.active_count())"
    counts = ["1", "2", "5"]
    digests, threads = zip(*(output_of(program, NUMBA_NUM_THREADS=count).split() for count in counts))
    assert len(set(digests)) == 1
    assert list(threads) == counts


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_forked_while_other_threads_run_and_compile_is_right():
    program = """
import signal
want, is_done = digest(), threading.Event()

def keep_running():
    while not is_done.is_set():
        digest()

def keep_compiling():
    while not is_done.is_set():
        nbcompiler.define("def g(x): return x * 2 + x").g.explain(x)

threads = [threading.Thread(target=job) for job in (keep_running, keep_compiling)]
for thread in threads:
    thread.start()
for _ in range(3):
    if (child := os.fork()) == 0:
        signal.alarm(10)
        is_right = digest() == want and nbcompiler.define("def h(x): return (x > 9).sum()").h(x) == 0
        os._exit(0 if is_right else 1)
    print(status := os.waitpid(child, 0)[1])
    if status:
        break
is_done.set()
"""
    assert output_of(SPREAD + program, NUMBA_NUM_THREADS="3").split() == ["0"] * 3


def test_calls_from_several_threads():
    function = compiled("""
        def f(x, k, at):
            for _ in range(3):
                x = np.roll(x, 1) + k
            return x, x[at]
    """)

    def is_right(k):
        x = np.arange(100_000 + k, dtype=[np.float64, np.int64][k % 2])
        if k % 5 == 0:
            with pytest.raises(IndexError, match=str(10**6 + k)):
                function(x, k, 10**6 + k)
        return all(map(np.array_equal, function(x, k, k), function.py_func(x, k, k)))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(120)))
    assert worst_placement(function, np.ones(9), 1, 1) == "native"
