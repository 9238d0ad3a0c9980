import numpy as np
import pytest

from tests.oracle import check, compiled

ROUND_EACH = """
def f(values, out, digits):
    for i in range(len(values)):
        out[i] = round(float(values[i]), digits)
"""


@pytest.mark.parametrize("digits", [0, 2, 7, 22])
def test_a_float_is_rounded_by_its_exact_value(digits):
    rng, scale = np.random.default_rng(digits), 10.0**digits
    halves = (rng.integers(-(10 ** rng.integers(1, 16, 2000)), 10**6) + 0.5) / scale
    extremes = [0.0, -0.0, 5e-324, -1e-30, -0.5 / scale, 2.675, 1e300, -np.inf, np.nan]
    values = np.concatenate([halves, np.nextafter(halves, 0), extremes, rng.normal(size=500) * 2**56 / scale])
    may_go_to_python = (abs(values) >= 2**51 / scale) & (abs(values) < 1.01 * 2**55 / scale)
    values = values[np.argsort(may_go_to_python, kind="stable")]
    compiled(ROUND_EACH, strict=True)(values, out := np.empty_like(values), digits)
    assert out.tobytes() == np.array([round(value, digits) for value in values.tolist()]).tobytes()


def test_each_kind_of_number_is_rounded_in_its_own_way():
    numbers = 2.675, np.float64(2.675), np.float32(2.675), 7, True, np.int8(7)
    source = "def f(t): return [round(x, 2) for x in t], round(t[0], None), round(t[0], ndigits=0)"
    check(source, (numbers,))


def test_negative_digits_are_left_to_python():
    check("def f(x): return round(x, -1)", (25,), (25.0,), placement="python")
