"""The thread pool: the same answers whoever calls, and however many threads there are."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nbcompiler.runtime.threads.pool import pool_size
from nbcompiler.tasks import cores
from tests.graphs import worst_placement
from tests.oracle import compiled
from tests.processes import MANY_CORES, output_of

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
    program = MANY_CORES + SPREAD + "print(*{digest() for _ in range(20)}, threading.active_count())"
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
    assert output_of(MANY_CORES + SPREAD + program, NUMBA_NUM_THREADS="3").split() == ["0"] * 3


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


SHARING = """
import numpy as np, nbcompiler
from threadpoolctl import threadpool_info, threadpool_limits
from nbcompiler.runtime.threads.pool import pool
from nbcompiler.runtime.threads.pool_words import SHARERS, TICKETS

f = nbcompiler.define("import numpy as np\\ndef f(x): return np.sin(x) + 1", strict=True).f

def sharers(size):
    x, pool().words[SHARERS] = np.arange(size, dtype=float), 1
    assert np.allclose(f(x), f.py_func(x))
    return pool().words[SHARERS]
"""


def test_a_kernel_gets_the_threads_that_its_work_is_worth_and_threadpoolctl_allows():
    program = """
with threadpool_limits(1):
    assert sharers(200_000) == 1
assert [sharers(size) for size in (1000, 4000, 20_000, 200_000)] == [1, 3, 16, 64]
assert 64 < pool().words[TICKETS] <= 6 * 64
with threadpool_limits(5):
    assert sharers(200_000) == 5
    assert [each["num_threads"] for each in threadpool_info() if each["user_api"] == "nbcompiler"] == [5]
assert all(sharers(size) > 1 for size in range(3000, 200_000, 997))
"""
    output_of(MANY_CORES + SHARING + program, NUMBA_NUM_THREADS="64")


def test_the_pool_is_no_larger_than_the_cores_that_it_may_use(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    monkeypatch.setattr(cores, "quota", lambda root: 1)
    assert pool_size() == 1
