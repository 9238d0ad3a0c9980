"""Bare recursion calls itself natively, and whatever it cannot finish is Python's."""

import pytest

from tests.oracle import check
from tests.processes import output_of

BARE = {
    "integers": ("return n if n < 2 else f(n - 1, x) + f(n - 2, x)", (15, 0.5)),
    "floats": ("if n == 0: return math.sqrt(x)\n    return 0.5 * (f(n - 1, x * 1.5) + f(n - 1, x + 1))", (7, 0.5)),
    "truths": ("return n == 0 or (n > 0 and (f(n - 5, x) or f(n - 7, x)))", (23, 0.5)),
    "nested calls": ("return 3 * n if n < 1 else f(f(n // 2 - 1, x) // 4, x) + 1", (90, 0.5)),
}


def calls_itself(f, *arguments):
    return bool(f.stages(*arguments)[-1].graph.find("prim::Recursion"))


@pytest.mark.parametrize("name", BARE)
def test_it_is_a_native_function(name):
    body, arguments = BARE[name]
    f = check(f"def f(n, x):\n    {body}", arguments, (0, 2.0), (1, 2.0))
    assert calls_itself(f, *arguments)


def test_every_stage_runs():
    check("def f(n): return n if n < 2 else f(n - 1) + f(n - 2)", (6,), stages=True)


def test_an_overflow_an_error_and_endless_depth_are_pythons():
    source = "def f(n, k): return 2**40 // k if n == 0 else f(n - 1, k) * f(n - 1, 2**39)"
    assert calls_itself(check(source, (3, 2**39), (6, 1), (4, 0), (-1, 1), leaves=True), 3, 1)


def test_a_result_of_two_types_is_left_to_the_loop_with_a_stack():
    assert not calls_itself(check("def f(n): return n if n < 2 else f(n - 1) / 2 + f(n - 2)", (9,), (1,)), 9)


def test_an_interrupt_ends_it():
    program = """
        import signal, threading, nbcompiler

        f = nbcompiler.define("def f(n): return 0 if n < 2 else f(n - 1) + f(n - 2)", strict=True).f
        f(20)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            f(200)
        except KeyboardInterrupt:
            print("interrupted", f(20))
    """
    assert output_of(program).split() == ["interrupted", "0"]
