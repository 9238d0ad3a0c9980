"""Two serial kernels forked against the same two in a row, and what a fork and a remote call cost.

Exits with 1 if the forks take more than 0.6 of the time in a row. That needs two idle cores.
"""

import logging
import sys
import timeit

import nbcompiler
from nbcompiler.tasks.threads import thread_count

TARGET = 0.6
LOCAL = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
PROGRAM = """
    from nbcompiler import fork, wait

    def orbit(x, steps):
        for _ in range(steps):  # each step needs the one before, so only tasks can use a second core
            x = 3.9 * x * (1.0 - x)
        return x

    def in_a_row(steps):
        return orbit(0.2, steps), orbit(0.3, steps)

    def forked(steps):
        first, second = fork(orbit, 0.2, steps), fork(orbit, 0.3, steps)
        return wait(first), wait(second)

    def one_task(steps):
        return wait(fork(orbit, 0.2, steps))
"""


def best(job, number=1):
    job()
    return min(timeit.repeat(job, number=number, repeat=7)) / number


def two_kernels(cell, steps):
    assert cell.forked(steps) == cell.in_a_row(steps)
    in_a_row, forked = best(lambda: cell.in_a_row(steps)), best(lambda: cell.forked(steps))
    times = f"{in_a_row * 1e3:.2f} ms in a row, {forked * 1e3:.2f} ms forked"
    print(f"two kernels of {steps:>10,} steps: {times}, {forked / in_a_row:.2f} of the time")
    return forked / in_a_row


def remote_call(cell):
    from distributed import Client, Nanny, Scheduler, SpecCluster

    workers = {"worker": {"cls": Nanny, "options": {"nthreads": 1, "silence_logs": logging.ERROR, **LOCAL}}}
    scheduler = {"cls": Scheduler, "options": LOCAL}
    with SpecCluster(workers, scheduler, silence_logs=logging.ERROR) as cluster, Client(cluster) as client:
        ours = best(lambda: nbcompiler.wait(nbcompiler.rpc_async("worker", cell.orbit, (0.2, 1))), 10)
        theirs = best(lambda: client.submit(abs, 0.2, pure=False).result(), 10)
    print(f"an rpc_async and its wait: {ours * 1e3:.1f} ms; Dask's own call to abs: {theirs * 1e3:.1f} ms")


if __name__ == "__main__":
    cell = nbcompiler.define(PROGRAM, strict=True)
    assert cell.forked(1000) == (cell.orbit.py_func(0.2, 1000), cell.orbit.py_func(0.3, 1000))
    print(f"{thread_count()} cores")
    *_, longest = [two_kernels(cell, steps) for steps in (500_000, 5_000_000, 50_000_000)]
    print(f"a fork and its wait: {best(lambda: cell.one_task(1), 200) * 1e6:.0f} us")
    remote_call(cell)
    sys.exit(longest > TARGET)
