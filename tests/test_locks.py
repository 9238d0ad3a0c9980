"""A child that is forked while another thread holds a lock can still take it."""

import os

import pytest

from tests.processes import output_of

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

FORK_WHILE_HELD = """
import os, signal, threading
from nbcompiler.locks import PerProcess, cached_property, lock_that_forks_wait_for

is_inside, is_forking, has_forked = threading.Event(), threading.Event(), threading.Event()
renewed, awaited, done = PerProcess(), lock_that_forks_wait_for(), []
os.register_at_fork(before=is_forking.set)

def stay(until):
    is_inside.set()
    until.wait()
    done.append(True)

class Lazy:
    def __init__(self, work):
        self.work = work

    @cached_property
    def value(self):
        return self.work()

def under(lock, work):
    with lock:
        return work()

def run(work):
    return {run}

threading.Thread(target=run, args=[lambda: stay({until})]).start()
is_inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(10)
    os._exit(run(lambda: len(done)))
has_forked.set()
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.parametrize("run", ["Lazy(work).value", "under(renewed.lock, work)"])
def test_a_fork_leaves_another_threads_work_behind(run):
    assert output_of(FORK_WHILE_HELD.format(run=run, until="has_forked")) == "0\n"


def test_a_fork_waits_for_work_that_must_be_whole():
    assert output_of(FORK_WHILE_HELD.format(run="under(awaited, work)", until="is_forking")) == "1\n"
