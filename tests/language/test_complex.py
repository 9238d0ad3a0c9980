import itertools
import math

import numpy as np
import pytest

from tests.oracle import check

NUMBERS = [1.5 - 2j, np.complex128(0.25 + 3j), 2, np.float64(-0.5)]


@pytest.mark.parametrize("other", NUMBERS, ids=repr)
def test_arithmetic_keeps_its_types_and_errors(other):
    source = "def f(z, w): return z + w, w - z, z * w, w / z, -z, z**2, abs(z), z.real, z.imag, z.conjugate()"
    check(
        source, *((z, other) for z in (0.5 + 4j, np.complex128(-3 + 1j), 0j, np.complex128(0), 1e200 + 1j)), leaves=True
    )


def test_equality_is_by_value():
    calls = [(2 + 0j, other) for other in (*NUMBERS, 2.0)] + [(complex(2**60), 2**60 + 1)]
    check("def f(z, w): return z == w, w != z, bool(z)", *calls, leaves=True)


def test_the_mandelbrot_set_is_native():
    source = """
    def f(xs, limit):
        counts = np.zeros((len(xs), len(xs)), dtype=np.int64)
        for i, x in enumerate(xs):
            for j in range(len(xs)):
                z, c = 0, complex(x, 0.5) + 1j * xs[j]
                while abs(z) <= 2 and counts[i, j] < limit:
                    z = z * z + c
                    counts[i, j] += 1
        return counts, z
    """
    check(source, (np.linspace(-1.5, 0.5, 4), 20), stages=True)


def test_a_complex_number_meets_an_array_natively():
    check("def f(z, a): return np.exp(z) * a + z", (1j, np.ones(3)))


def test_a_narrow_scalar_stays_narrow():
    source = "def f(z, w): return z * w, w / z, -z, abs(z), z.imag, z.conj(), z == w"
    check(source, (np.complex64(1.5 - 2j), 2j), (1.5 - 2j, np.float32(3)), placement=None)


def test_signed_zeros_and_infinities_are_those_of_this_python():
    """From 3.14, a real operand has no imaginary zero, and some products that were NaN are infinite."""
    parts = [0.0, -0.0, 1.5, -7.0, math.inf, math.nan]
    numbers = [complex(real, imaginary) for real in parts for imaginary in parts]
    for expression in "z + x, x + z, z - x, x - z, z * x, x * z", "z / x", "x / z":
        function = check(f"def f(z, x): return {expression}", (1.5 - 2j, 0.3), (0.7 + 0.1j, 3))
        for z, x in itertools.product(numbers, parts):
            assert spelt(function, z, x) == spelt(function.py_func, z, x), (expression, z, x)
    function = check("def f(z, w): return z * w", (1.5 - 2j, 0.3j))
    for z, w in itertools.product(numbers, numbers):
        assert spelt(function, z, w) == spelt(function.py_func, z, w), (z, w)


def spelt(function, *arguments):
    try:
        return repr(function(*arguments))
    except ZeroDivisionError as error:
        return str(error)


@pytest.mark.parametrize("items", ["a, 1, -a, 4", "a, 1.0, -a, True", "a * 1j, 1j, a, 1, -a * 1j, 0.5, -a"])
def test_a_sum_is_compensated_as_this_python_does(items):
    check(f"def f(a): return sum(({items}))", (1e16,), (math.inf,), placement=None)


def test_a_sum_of_complex_numbers_is_native():
    numbers = [complex(0.1 * k, 1e8 / (k + 1)) for k in range(50)]
    check("def f(zs): return sum(z * 2 for z in zs), sum(z.real for z in zs)", (numbers,))


def test_whole_powers_round_as_python_and_numpy_do():
    source = "def f(zs): return [(z**3, z**4, z**7, z**99) for z in zs]"
    zs = np.random.default_rng(0).normal(size=(200, 2)) @ [1, 1j]
    check(source, (zs.tolist(),), (list(zs),))
    check(source, *(([cls(z)],) for cls in (complex, np.complex128) for z in (0, -0.0, 1e90j, math.inf)), leaves=True)


@pytest.mark.parametrize("call", ["exp(z)", "sqrt(z)", "phase(z)", "polar(z)", "rect(z.real, z.imag)"])
def test_cmath(call):
    source = f"import cmath\ndef f(zs): return [cmath.{call} for z in zs]"
    usual = [*np.random.default_rng(0).normal(0, 9, 20).tolist(), 0.0, -0.0]
    check(source, ([complex(*pair) for pair in itertools.product(usual, usual)],), (usual,), ([-4, 0, 9],))
    odd = itertools.product((1.0, 710.0, 1e-320, -1e308, -math.inf, math.nan), repeat=2)
    check(source, *(([complex(*pair)],) for pair in odd), leaves=True)
