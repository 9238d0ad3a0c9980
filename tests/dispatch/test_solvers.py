"""SciPy's solvers get native code for the user's function, and give their own answers, errors and warnings."""

import _thread
import signal
import subprocess
import sys
import threading
import traceback

import pytest

import nbcompiler
from nbcompiler.ops.values.scripted import script_of
from tests.oracle import PRELUDE, crossings, difference, observe, plain

SETTING = """\
from functools import partial
from scipy import optimize, stats
from scipy.integrate import dblquad, nquad, odeint, quad, solve_ivp
from scipy.optimize import brentq, curve_fit, fsolve, minimize, minimize_scalar, newton
RATE, LOG, TIMES = 0.5, [], np.linspace(0, 2, 9)
def cubic(x, k): return x * x * x - k
def lorenz(t, y, k):
    a, b, c = y
    return [5 * k * (b - a), a * (28 - c) - b, a * b - 8 / 3 * c]
def bowl(v, k): return (v[0] - k) * (v[0] - k) + 3 * (v[1] - v[0]) * (v[1] - v[0])
def picky(x, k):
    if x > 1.25: raise KeyError(x)
    return x - k
def noted(x, k):
    LOG.append(x)
    return x * x - k
def quicken(*_):
    global RATE
    RATE *= 1.01
    return 1.0
class Spring:
    def __init__(self, k): self.k = k
    def energy(self, x): return self.k * x * x
    def stiffen(self, x):
        self.k += 1
        return x
    def __call__(self, x): return self.k - x
"""


def outcomes(expression):
    """Those of Python and of compiled code. Only `f` is compiled, so whatever runs natively was handed to a solver."""
    source = f"{PRELUDE}{SETTING}def f(k):\n    return {expression}, LOG, RATE\n"
    want, function = observe(plain(source)["f"], (2.0,)), nbcompiler.script(plain(source)["f"])
    with crossings() as counts:
        got = observe(function, (2.0,))
    assert difference(want, got) is None and want.message == got.message
    return want, counts


@pytest.mark.parametrize(
    "expression",
    [
        "quad(cubic, 0, 3, args=(k,))",
        "quad(lambda x, k=k: RATE / (k + x * x), -np.inf, np.inf, epsabs=1e-3, full_output=1)[2]['neval']",
        "quad(Spring(k).energy, 1, 0, weight='cos', wvar=k)",
        "quad(cubic, 0, 3e9, args=(k,), limit=1)",
        "quad(partial(cubic, k=k), 0, 3, points=[1])",
        "quad(stats.norm(k).cdf, 0, 3)",
        "dblquad(lambda y, x, c: c * x * y * y, 0, 1, lambda x: -x, 2, args=(k,))",
        "quad(lambda x: quad(lambda y: x * y + k, 0, x)[0], 0, 1)",
        "[quad(lambda x: c * x, 0, k) for c in (1.0, 2.0)]",
        "odeint(lambda y, t, p: [-p[0] * y[0]] if t < 1 else [p[len(y)]], [1], TIMES, args=([k, 0.5],))",
        "nquad(lambda x, y: x + k * y, [(0, 1), lambda: (0, k)])",
        "brentq(cubic, 0, 3, k, xtol=1e-6), optimize.ridder(cubic, 0, 3, k)",
        "brentq(Spring(k), 0, 3, full_output=True)[1].function_calls",
        "newton(cubic, 1, lambda x, k: 3 * x * x, args=(k,))",
        "fsolve(lambda v: [v[0] * v[1] - k, v[0] - v[1] - 1], [1, 1])",
        "minimize(bowl, [0, 0], args=(k,), callback=quicken).x",
        "minimize_scalar(lambda x: (x - k) * (x - RATE)).x",
        "curve_fit(lambda x, a, b: a * x * x + b, TIMES, k * TIMES)",
        "odeint(lorenz, [1, 1, 1], TIMES, args=(k,), tfirst=True)",
        "solve_ivp(lorenz, (0, 1), [1, 1, 1], 'LSODA', args=(k,)).y",
        "dict(solve_ivp(lorenz, (0, 20), [1, 1, 1], args=(k,)))",
        "dict(solve_ivp(lorenz, (2, 0), [1, 1, 1], 'DOP853', TIMES[::-1], events=lambda t, y, k: t - 1, args=[0.01]))",
    ],
)
def test_native_code_gives_scipys_bits(expression):
    want, counts = outcomes(expression)
    assert not want.raised and counts.entries and not counts.exits


@pytest.mark.parametrize(
    "expression",
    [
        "quad(picky, 0, 3, args=(k,))",
        "brentq(picky, 0, 3, args=(k,))",
        "dblquad(lambda y, x: picky(x, y), 0, 3, 0, 1)",
        "quad(lambda x: np.sqrt(x - k), 0, 3)",
        "brentq(lambda x: np.sqrt(x - k), 0, 3)",
        "solve_ivp(lambda t, y: y * picky(t, k), (0, 3), [1.0], 'RK23', max_step=0.01).y",
    ],
)
def test_python_makes_the_call_that_raises_or_warns(expression):
    want, counts = outcomes(expression)
    assert (want.raised or want.warned) and counts.entries and counts.exits


@pytest.mark.parametrize(
    "expression",
    [
        "quad(cubic, 0, 3, args=(k,), limit=0)",
        "quad(cubic, 0, 3)",
        "quad(cubic, 0)",
        "quad(cubic, 0, 3, (k,), a=1)",
        "quad(None, 0, 3)",
        "quad(lambda x: '1', 0, 3)",
        "quad(lambda x: x * 1j, 0, 3, complex_func=True)",
        "quad(noted, 0, 3, args=(k,))",
        "quad(np.sin, 0, 0)",
        "quad((spring := Spring(k)).stiffen, 0, 1), spring.k",
        "quad(lambda x, seen: seen.append(x) or len(seen), 0, 1, args=(LOG,))",
        "dblquad(lambda y, x: RATE * y, 0, 1, 0, quicken)",
        "brentq(cubic, 2, 3, k)",
        "brentq(cubic, 0, 3, k, maxiter=2)",
        "brentq(cubic, 0, 3, k, rtol=0)",
        "newton(cubic, 0, lambda x, k: 3 * x * x, args=(k,), disp=False)",
        "newton(noted, 1.0, args=(k,))",
        "fsolve(lambda v: [v[0], k], [1])",
        "dict(solve_ivp(lambda t, y: y * y, (0, 2), [1.0], 'RK23'))",
        "solve_ivp(lambda t, y: -RATE * y, (0, 9), [1.0], events=quicken).y",
        "solve_ivp(lambda t, y: 1j * y, (0, 1), [1j]).y",
        "solve_ivp(lorenz, (0, 1), [1, 1], args=(k,)).y",
        "solve_ivp(lorenz, (0, 1), [1, 1, 1], args=k).y",
    ],
)
def test_an_odd_call_has_scipys_outcome(expression):
    outcomes(expression)


def test_a_traceback_shows_the_users_lines_and_none_of_ours():
    function = nbcompiler.script(plain(f"{PRELUDE}{SETTING}def f(k): return quad(picky, 0, 3, args=(k,))")["f"])
    with pytest.raises(KeyError) as caught:
        function(2.0)
    names = [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)]
    assert names[1:] == ["f", "quad", "_quad", "picky"]


@pytest.mark.parametrize("call", ["quad(spin, 0, 1, args=(turns,))", "minimize_scalar(spin, args=(turns,))"])
def test_an_interrupt_comes_out(call, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    spin = "def spin(x, turns):\n    for _ in range(turns):\n        x = np.cos(x)\n    return x\n"
    function = nbcompiler.script(plain(f"{PRELUDE}{SETTING}{spin}def f(turns): return {call}")["f"])
    function(1)
    timer = threading.Timer(0.05, _thread.interrupt_main)
    with crossings() as counts, pytest.raises(KeyboardInterrupt):
        timer.start()
        function(10**15)
    assert counts.entries


def test_a_solver_in_a_helper_and_in_a_cells_loop():
    helper = "def area(k): return quad(cubic, 0, 3, args=(k,))[0]\n"
    loop = "total = 0\nfor k in (1.0, 2.0):\n    total += area(k) + quad(lambda x: k * x, 0, 1)[0]\n"
    with crossings() as counts:
        total = nbcompiler.define(PRELUDE + SETTING + helper + loop).total
    assert total == plain(PRELUDE + SETTING + helper + loop)["total"]
    assert counts.entries >= 4 * 21


def test_a_function_with_little_to_gain_stays_python(cost_model):
    function = nbcompiler.script(plain(f"{PRELUDE}{SETTING}def f(k): return quad(lambda x: k * x, 0, 1)[0]")["f"])
    with crossings() as counts:
        assert [function(2.0), function(4.0)] == [1, 2]
    assert not counts.entries and "prepare" not in function.__code__.co_names


def test_a_lambda_is_compiled_once():
    function = nbcompiler.script(plain(f"{PRELUDE}{SETTING}def f(k): return quad(lambda x: k * x, 0, 1)[0]")["f"])
    assert [function(2.0), function(4.0), function(6.0)] == [1, 2, 3]
    dispatchers = script_of(function).splicer.adapters.dispatchers.values()
    assert [dispatcher.compilations for dispatcher in dispatchers] == [1]


def test_importing_nbcompiler_imports_nothing_of_scipy():
    program = "import sys, nbcompiler; sys.exit(any(name.startswith('scipy') for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_cached_function_fills_its_cache_under_a_solver():
    source = f"""{PRELUDE}
import functools
from scipy.integrate import quad
@functools.cache
def bell(x): return np.exp(-x * x)
def f(): return [quad(bell, 0, 1)[0] for _ in range(3)], bell.cache_info()
"""
    assert nbcompiler.define(source).f() == plain(source)["f"]()
