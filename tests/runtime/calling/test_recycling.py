import ctypes

import numpy as np
from numpy._core.multiarray import get_handler_name

from nbcompiler.runtime.calling import numpy_api
from nbcompiler.runtime.calling.entry import SET_HANDLER
from nbcompiler.runtime.calling.handler_words import BLOCKS, LEAST_BYTES, MOST_BYTES, PLACES
from nbcompiler.runtime.calling.plan import _memory_handlers
from tests.oracle import compiled

LARGE = LEAST_BYTES // 8 + 3
ramp = compiled("def f(n, step): return np.arange(n) * step + 1.0")


def our_handler():
    capsule = ctypes.cast(_memory_handlers()[0], ctypes.py_object).value
    return numpy_api._Handler.from_address(numpy_api.capsule_pointer(capsule, numpy_api.HANDLER_NAME))


def kept_sizes():
    words = (ctypes.c_int64 * (BLOCKS + 2 * PLACES)).from_address(our_handler().context)
    return [size for size in words[BLOCKS + 1 :: 2] if size]


def test_a_large_result_takes_the_memory_of_one_that_has_died():
    first = ramp(LARGE, 1.0)
    size, place = first.nbytes, first.ctypes.data
    del first
    assert kept_sizes()[0] == size
    second, third = ramp(LARGE, 2.0), ramp(LARGE, 3.0)
    assert second.ctypes.data == place != third.ctypes.data
    assert (second == np.arange(LARGE) * 2.0 + 1).all() and second.flags.owndata


def test_a_recycled_array_can_be_resized():
    ramp(LARGE, 1.0)
    for length in (3 * LARGE, 5):
        array = ramp(LARGE, 1.0)
        array.resize(length, refcheck=False)
        assert array[:5].tolist() == [1, 2, 3, 4, 5] and not array[LARGE:].any()


def test_zeros_are_zeros_after_an_array_of_their_size_has_died():
    ramp(LARGE, 1.0)
    marked = compiled("def f(n):\n    z = np.zeros(n)\n    for i in range(9): z[i] = 1\n    return z")
    assert marked(LARGE).sum() == 9


def test_few_blocks_and_few_bytes_are_kept():
    untouched = compiled("def f(n):\n    z = np.empty(n)\n    for i in range(9): z[i] = 1\n    return z")
    for extra in range(2 * PLACES):
        untouched(LARGE + extra)
    assert kept_sizes() == [8 * (LARGE + 2 * PLACES - 1 - age) for age in range(PLACES)]
    for size in (MOST_BYTES // 2, MOST_BYTES // 2 + 8, MOST_BYTES + 8):
        untouched(size // 8)
    assert kept_sizes()[0] == MOST_BYTES // 2 + 8 and sum(kept_sizes()) <= MOST_BYTES


def test_other_arrays_get_the_handler_that_is_in_force():
    assert get_handler_name(ramp(LARGE, 1.0)) == "nbcompiler"
    assert get_handler_name(ramp(100, 1.0)) == get_handler_name(np.ones(LARGE)) == "default_allocator"


def test_a_programs_own_handler_is_kept():
    own = our_handler()
    theirs = numpy_api.recycling_handler(own.malloc, own.free)
    pointer = numpy_api.capsule_pointer(ctypes.cast(theirs, ctypes.py_object).value, numpy_api.HANDLER_NAME)
    numpy_api._Handler.from_address(pointer).name = b"theirs"
    functions = ctypes.cast(numpy_api.array_functions(), ctypes.POINTER(ctypes.c_void_p))
    set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(functions[SET_HANDLER])
    before = set_handler(theirs)
    try:
        assert get_handler_name(ramp(LARGE, 1.0)) == get_handler_name() == "theirs"
    finally:
        set_handler(before)
