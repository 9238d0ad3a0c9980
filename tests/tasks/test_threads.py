"""`fork` and `wait` in plain Python, and how tasks share the cores."""

import pickle
import threading

import numpy as np
import pytest

from nbcompiler import fork, wait
from nbcompiler.tasks.threads import thread_count
from tests.processes import MANY_CORES, PATIENCE, output_of


def test_a_task_takes_its_arguments_as_they_are_and_may_be_waited_for_twice():
    future = fork(lambda *args, **kwargs: (args, kwargs), x := [], fn=1)
    assert wait(future) is wait(future)
    assert wait(future)[0][0] is x
    assert (wait(future)[1], future.done(), repr(future)) == ({"fn": 1}, True, "<Future: gave tuple>")
    with pytest.raises(TypeError, match="cannot leave its process"):
        pickle.dumps(future)


@pytest.mark.parametrize("error", [ValueError("no"), TimeoutError(), SystemExit(3)], ids=repr)
def test_wait_raises_the_very_exception(error):
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        wait(fork(fail))
    assert caught.value is error


def test_a_task_keeps_the_errstate_of_its_fork():
    with np.errstate(divide="raise"):
        future = fork(np.divide, np.ones(2), 0)
    with pytest.raises(FloatingPointError):
        wait(future)


def test_a_tree_of_forks_ends_with_no_more_at_work_than_the_cores_allow():
    at_work, counts = set(), []

    def leaves(depth):
        if depth:
            return sum(wait(future) for future in [fork(leaves, depth - 1) for _ in range(3)])
        at_work.add(threading.get_ident())
        counts.append(threading.Event().wait(0.001) or len(at_work))
        at_work.remove(threading.get_ident())
        return 1

    assert wait(fork(leaves, 5)) == 3**5
    assert np.median(counts) <= thread_count()


def test_a_long_chain_of_forks_ends_and_an_endless_one_raises():
    def chain(length):
        return 1 + wait(fork(chain, length - 1)) if length else 0

    assert chain(500) == 500
    with pytest.raises(RecursionError):
        chain(-1)


def test_a_wait_is_not_held_up_by_tasks_that_fill_every_core():
    release = threading.Event()
    blockers = [fork(release.wait, PATIENCE) for _ in range(thread_count())]
    wait(fork(release.set))
    assert all(map(wait, blockers))


NATIVE = """
import faulthandler, signal, threading, time
import numpy as np
import nbcompiler
from nbcompiler import fork, wait
from nbcompiler.runtime.threads.pool import pool
from nbcompiler.runtime.threads.pool_words import SHARERS

faulthandler.dump_traceback_later(60, exit=True)
cell = nbcompiler.define('''
    import numpy as np
    from nbcompiler import fork, wait

    def spin(x, n):
        while n > 0:
            x[0] += 1.0

    def in_a_task(x, n):
        wait(fork(spin, x, n))

    def wave(x):
        return np.sin(x) + 1
''', strict=True)
"""


def test_an_interrupt_ends_a_wait_and_python_runs_on_beside_the_native_task():
    program = """
signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.zeros(2)
cell.in_a_task(x, 0)
for _ in range(3):
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    try:
        cell.in_a_task(x, 1)
    except KeyboardInterrupt:
        print(wait(fork(len, x)))
"""
    assert output_of(NATIVE + program, NUMBA_NUM_THREADS="2").split() == ["2"] * 3


def test_after_an_interrupt_the_queue_still_runs_and_gives_its_cores_back():
    program = """
        import signal, threading, time
        from nbcompiler import fork, wait
        from nbcompiler.tasks.threads import CORES_TAKEN

        signal.signal(signal.SIGINT, signal.default_int_handler)
        release = threading.Event()
        futures = [fork(release.wait) for _ in range(5)]
        try:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            wait(futures[0])
        except KeyboardInterrupt:
            print(CORES_TAKEN.value)
        release.set()
        while CORES_TAKEN.value:
            time.sleep(0.01)
        print(all(future.done() for future in futures))
    """
    assert output_of(program, NUMBA_NUM_THREADS="2").split() == ["2", "True"]


def test_a_kernel_takes_only_the_cores_that_tasks_leave_free():
    program = """
x, release = np.ones(200_000), threading.Event()

def sharers(call):
    pool().words[SHARERS] = 1
    assert np.allclose(call(), np.sin(1) + 1)
    return pool().words[SHARERS]

def once_waited_for():
    time.sleep(0.2)
    return cell.wave(x)

print(sharers(lambda: cell.wave(x)), sharers(lambda: wait(fork(once_waited_for))))
for _ in range(2):
    time.sleep(0.2)  # for the last task's thread to end
    fork(release.wait)
    print(sharers(lambda: cell.wave(x)), sharers(lambda: wait(fork(once_waited_for))))
release.set()
"""
    assert output_of(MANY_CORES + NATIVE + program, NUMBA_NUM_THREADS="3").split() == ["3", "3", "2", "2", "1", "1"]


def test_the_exception_of_a_task_that_nobody_waits_for_is_reported():
    output = output_of("""
        import contextlib, sys, time
        from nbcompiler import fork, wait

        def fail(name, seconds=0):
            time.sleep(seconds)
            raise ValueError(name)

        sys.stderr = sys.stdout
        with contextlib.suppress(ValueError):
            wait(fork(fail, "waited for"))
        dropped, kept = fork(fail, "dropped"), fork(fail, "kept")
        while not dropped.done():
            time.sleep(0.01)
        del dropped
        print("ValueError: the last statement")
        fork(lambda: time.sleep(0.2) or fork(fail, "still running", 0.1))
    """)
    first, second, *at_exit = [line[12:] for line in output.splitlines() if line.startswith("ValueError: ")]
    assert (first, second, sorted(at_exit)) == ("dropped", "the last statement", ["kept", "still running"])
    assert output.count("nobody waited") == 3
