"""The inline forms of the transcendental functions are within 4 ulp of the true value, and right at the edges."""

import decimal
import math
import platform
import re
from decimal import Decimal
from functools import cache

import numpy as np
import pytest
import scipy.special

from nbcompiler.ops.scalars import VECTOR_MATH
from nbcompiler.runtime.intrinsics.scalars import C_FUNCTIONS
from tests.graphs import machine_code, worst_placement
from tests.oracle import compiled

MOST_ULP = 4
SAMPLES = 40_000
UFUNCS = {ufunc.__name__: ufunc for ufunc in (*VECTOR_MATH, scipy.special.erf, scipy.special.erfc)}

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def no_warnings():
    with np.errstate(all="ignore"):
        yield


def expression(text, parameters):
    return compiled(f"from scipy import special\ndef f({parameters}):\n    return {text}")


def vector_form(name):
    parameters = "x, y" if UFUNCS[name].nin == 2 else "x"
    return expression(f"{'np' if hasattr(np, name) else 'special'}.{name}({parameters})", parameters)


def wide(x):
    if np.finfo(np.longdouble).nmant <= np.finfo(x.dtype).nmant:
        pytest.skip("this machine has no wider type to compare with")
    return x.astype(np.longdouble)


def assert_accurate(function, operands, true):
    got = function(*operands)
    assert worst_placement(function, *operands) == "native"
    assert got.dtype == np.result_type(*operands)
    rounded = true.astype(got.dtype)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    np.testing.assert_array_equal(np.signbit(got[rounded == 0]), np.signbit(rounded[rounded == 0]))
    below_largest = np.nextafter(np.finfo(got.dtype).max, 0)  # the spacing of the largest is infinite
    ulp = np.where(is_finite, np.abs(got - true) / np.spacing(np.minimum(np.abs(rounded), below_largest)), 0)
    worst = np.argmax(ulp)
    where = [np.broadcast_to(operand, got.shape)[worst] for operand in operands]
    assert ulp[worst] <= MOST_ULP, f"{where} gives {got[worst]!r}, not {rounded[worst]!r}"


def any_bits(rng, dtype, count=SAMPLES):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def with_neighbours_and_signs(values, dtype):
    values = np.array(values, dtype)
    values = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)])
    return np.concatenate([values, -values])


def extremes(dtype):
    limits = np.finfo(dtype)
    return [0, 0.5, 1, 2, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, 1 / limits.eps]


@cache
def arguments(dtype):
    """Every magnitude, the usual ones densely, and the neighbours of each place where a formula changes."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    bits = any_bits(rng, dtype)
    usual = [rng.uniform(-limit, limit, SAMPLES) for limit in (1, 4, 30, 800, 1e5, 1e12)]
    tiny = 10 ** rng.uniform(-17, 0, SAMPLES)
    ends = np.array([float(limits.max), float(limits.tiny), float(limits.smallest_subnormal)])
    overflows = [*np.log(ends), *np.log2(ends), np.log(ends[0]) + np.log(2)]
    twos = np.ldexp(1.0, np.arange(limits.minexp - limits.nmant, limits.maxexp))
    quarter_turns = np.pi / 2 * np.concatenate([np.arange(SAMPLES), np.round(10 ** rng.uniform(4, 13, SAMPLES))])
    edges = np.concatenate([extremes(dtype), overflows, twos, twos * np.sqrt(2), quarter_turns])
    values = np.concatenate([bits, *usual, 1 - tiny, 1 + tiny, tiny]).astype(dtype)
    return np.concatenate([values, -values, with_neighbours_and_signs(edges, dtype)])


@cache
def pairs(dtype):
    """A grid of the special values, every two magnitudes, like magnitudes, and powers that only just fit."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    special = with_neighbours_and_signs([*extremes(dtype), 3, 4, 1.5, 2 / limits.eps, limits.maxexp], dtype)
    bits = any_bits(rng, dtype)
    found = [
        [axis.ravel() for axis in np.meshgrid(special, special)],
        (bits, any_bits(rng, dtype)),
        (bits, bits * rng.uniform(-3, 3, SAMPLES)),
        rng.uniform(-4, 4, (2, SAMPLES)),
        (rng.uniform(-4, 4, SAMPLES), rng.integers(-200, 200, SAMPLES)),
    ]
    near_one = 1 + rng.uniform(-1, 1, SAMPLES) * float(limits.eps) ** rng.random(SAMPLES)
    for base in (abs(bits), near_one.astype(dtype), rng.uniform(0.5, 2, SAMPLES).astype(dtype)):
        found.append((base, rng.uniform(limits.minexp - limits.nmant - 5, limits.maxexp + 5, SAMPLES) / np.log2(base)))
    return tuple(np.concatenate(column).astype(dtype) for column in zip(*found))


@both_dtypes
@pytest.mark.parametrize("name", [name for name in UFUNCS if hasattr(np, name)])
def test_accuracy(name, dtype):
    operands = pairs(dtype) if UFUNCS[name].nin == 2 else (arguments(dtype),)
    assert_accurate(vector_form(name), operands, UFUNCS[name](*map(wide, operands)))


@both_dtypes
@pytest.mark.parametrize("text", ["x ** 2.2", "x ** 7", "x ** -6", "x ** (1 / 3)", "10 ** x", "(-2.0) ** x"])
def test_a_power_with_a_constant(text, dtype):
    x = np.concatenate([arguments(dtype)[::20], with_neighbours_and_signs(extremes(dtype), dtype)])
    base, exponent = (x if side == "x" else np.array(eval(side), dtype) for side in text.split(" ** "))
    assert_accurate(expression(text, "x"), (x,), wide(base) ** wide(exponent))


@both_dtypes
def test_a_power_with_a_scalar(dtype):
    x = np.concatenate([arguments(dtype)[::200], with_neighbours_and_signs(extremes(dtype), dtype)])
    power = vector_form("power")
    for scalar in np.array([2.2, 7, -6, -1, 0, 1, np.inf, -np.inf, np.nan], dtype):
        assert_accurate(power, (x, scalar), wide(x) ** wide(scalar))
        assert_accurate(power, (scalar, x), wide(scalar) ** wide(x))


@cache
def root_of_pi():
    """By the arithmetic and geometric means, to 700 digits."""
    with decimal.localcontext(prec=720):
        a, g, rest = Decimal(1), Decimal("0.5").sqrt(), Decimal("0.25")
        for step in range(10):
            a, g, rest = (a + g) / 2, (a * g).sqrt(), rest - 2**step * ((a - g) / 2) ** 2
        return a / rest.sqrt()


def true_erf_and_erfc(x):
    """Taylor's series, with digits enough for its own cancellation and for that of 1 - erf(x)."""
    if not 0 < abs(x) < 28:
        limit = np.sign(x) if x else x
        return limit, 1 - limit
    with decimal.localcontext(prec=40 + int(x * x * 2 / math.log(10))):
        term, square, total, n = Decimal(x), Decimal(x) ** 2, Decimal(0), 0
        while total + term != total:
            total, n = total + term / (2 * n + 1), n + 1
            term *= -square / n
        erf = 2 * total / root_of_pi()
        return np.longdouble(f"{erf:.30e}"), np.longdouble(f"{1 - erf:.30e}")


@both_dtypes
def test_the_error_function(dtype):
    rng = np.random.default_rng(0)
    usual = [rng.uniform(-1.5, 1.5, 2000), rng.uniform(-6, 11, 1000), np.linspace(11, 27.5, 40)]
    edges = with_neighbours_and_signs(extremes(dtype), dtype)
    x = np.concatenate([*usual, 10 ** rng.uniform(-17, 0, 300), any_bits(rng, dtype, 300), edges]).astype(dtype)
    erf, erfc = np.array([true_erf_and_erfc(float(one)) for one in x], wide(x).dtype).T
    assert_accurate(vector_form("erf"), (x,), erf)
    assert_accurate(vector_form("erfc"), (x,), erfc)


def assert_exact(name, dtype, expected, *operands):
    got = vector_form(name)(*(np.array(operand, dtype) for operand in np.broadcast_arrays(*operands)))
    np.testing.assert_array_equal(got, np.array(expected, dtype))


@both_dtypes
def test_a_function_that_starts_at_one_does_so_exactly(dtype):
    for name in ("exp", "cos", "cosh", "erfc"):
        assert_exact(name, dtype, 1, [0, -0.0, np.finfo(dtype).tiny])


@both_dtypes
def test_powers_of_two_and_of_ten_are_exact(dtype):
    limits = np.finfo(dtype)
    k = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    assert_exact("exp2", dtype, np.ldexp(1.0, k), k)
    assert_exact("power", dtype, np.ldexp(1.0, k), 2, k)
    assert_exact("log2", dtype, k, np.ldexp(1.0, k))
    k = np.arange(math.ceil(math.log10(limits.tiny)), math.ceil(math.log10(limits.max)))
    assert_exact("log10", dtype, k, [float(f"1e{one}") for one in k])


@both_dtypes
def test_a_power_that_is_a_float_is_exact(dtype):
    most = 2 ** (np.finfo(dtype).nmant + 1)
    exact = [(n, k) for n in range(2, 3000) for k in range(54) if (n // (n & -n)) ** k < most and n**k < 2**127]
    base, exponent, result = np.array([(n, k, n**k) for n, k in exact], float).T
    assert_exact("power", dtype, result, base, exponent)
    assert_exact("power", dtype, np.where(exponent % 2, -result, result), -base, exponent)
    assert_exact("power", dtype, result, base * base, exponent / 2)
    x = arguments(dtype)
    assert_exact("power", dtype, x, x, 1)
    assert_exact("power", dtype, 1, x, 0)


@both_dtypes
def test_a_root_that_is_a_float_is_exact(dtype):
    limits = np.finfo(dtype)
    n = np.arange(-(2 ** (limits.nmant // 3)), 2 ** (limits.nmant // 3))
    for shift in (0, (limits.minexp - limits.nmant) // 3 + 1, (limits.maxexp - limits.nmant) // 3):
        assert_exact("cbrt", dtype, np.ldexp(1.0 * n, shift), np.ldexp(1.0 * n**3, 3 * shift))
    p, q = np.random.default_rng(0).integers(0, 2 ** (limits.nmant // 2), (2, SAMPLES))
    triples = np.concatenate([[[5], [3], [4]], [p * p + q * q, p * p - q * q, 2 * p * q]], axis=1)
    for shift in (0, limits.minexp - limits.nmant, limits.maxexp - limits.nmant - 1):
        assert_exact("hypot", dtype, *np.ldexp(1.0 * triples, shift))


@both_dtypes
def test_the_axes_and_diagonals_have_the_nearest_angles(dtype):
    y, x = np.array([[0, 1, 1, 1, 1, 0], [1, 1, 0, -0.0, -1, -1]])
    angles = np.pi / 4 * np.array([0, 1, 2, 2, 3, 4])
    for size in (1, 0.1, 7, float(np.finfo(dtype).max), float(np.finfo(dtype).smallest_subnormal)):
        assert_exact("arctan2", dtype, angles, y * size, x * size)
        assert_exact("arctan2", dtype, -angles, -y * size, x * size)
    assert_exact("arctan", dtype, angles[:3], [0, 1, np.inf])


@both_dtypes
@pytest.mark.parametrize("name", ["power", "arctan2", "log1p", "cbrt", "erf"])
def test_the_loop_has_vector_instructions_and_no_call(name, dtype):
    function = vector_form(name)
    function(*[np.ones(100, dtype)] * UFUNCS[name].nin)
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    assert re.search(r"fmla(\.|\s+v\d+\.)(4s|2d)" if is_arm else r"\bvfmadd\d+p[sd]\b", machine_code(function))
    assert not re.search(rf"\b_?{C_FUNCTIONS[name][0]}f?\b", machine_code(function))


def test_a_loop_of_the_users_keeps_the_bits_of_the_c_library():
    source = """
        def f(x, out):
            for i in range(len(x)):
                a = float(x[i])
                out[i] = a**2.2 + math.atan2(a, 0.7) + math.log1p(a) + math.sinh(a) + math.tan(a) + math.erfc(a)
    """
    x, ours, theirs = np.random.default_rng(0).uniform(0, 3, (3, 2000))
    function = compiled(source)
    function(x, ours)
    function.py_func(x, theirs)
    assert worst_placement(function, x, ours) == "native"
    np.testing.assert_array_equal(ours, theirs)


def test_other_arithmetic_is_exact_with_no_fused_multiply_add():
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    function, arguments = compiled("def f(a, b, c):\n    return a * b + c, a / 3, np.sqrt(a * a)"), (a, b, -a * b)
    assert worst_placement(function, *arguments) == "native"
    np.testing.assert_array_equal(function(*arguments), function.py_func(*arguments))


@both_dtypes
def test_remainders_and_whole_quotients_are_exact(dtype):
    rng, (x, y) = np.random.default_rng(0), pairs(dtype)
    multiples = y * np.round(2.0 ** rng.uniform(0, np.finfo(dtype).nmant + 2, y.size)).astype(dtype)
    f = expression("np.fmod(x, y), x % y, x // y", "x, y")
    for top in (x, multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf)):
        for ours, theirs in zip(f(top, y), f.py_func(top, y), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
            np.testing.assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))
