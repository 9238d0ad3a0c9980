import sys
import time

from nbcompiler.runtime.profiling import sampler


def test_a_sample_after_the_watched_call_has_ended_is_dropped():
    """The walk then reaches the bottom of the stack, where a read would end the process on Windows."""

    def watched():
        sampler.record(True, sys._getframe())

    with sampler.sampling() as taken:
        watched()
        time.sleep(0.05)
    own = id(sys._getframe().f_code)
    assert not any(own in dict(sample.frames) for sample, _ in taken)
