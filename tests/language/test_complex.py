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
