"""Native loops draw from NumPy's own streams: the same bits, and the same state afterwards."""

import itertools
import json
import threading
from unittest import mock

import numpy as np
import pytest

import nbcompiler
from nbcompiler.dispatch import runner
from nbcompiler.interpreter import interpret
from nbcompiler.library.numerics import draws
from nbcompiler.library.prelude.legacy_draws import MOST_TRIALS
from tests.graphs import dispatcher_of
from tests.library import table
from tests.oracle import PRELUDE, check, compiled, crossings, difference, observe, plain
from tests.processes import output_of

WALK = """
    def f(rng, n):
        x = 0.0
        for _ in range(n):
            x += rng.normal() + np.random.normal()
        return x
"""


@pytest.fixture(autouse=True)
def global_stream():
    before = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.MT19937(0))
    yield
    np.random.set_bit_generator(before)


def seeded(*rest, bits=np.random.PCG64):
    """A call whose first argument is a generator. `np.random` starts with a normal number waiting."""

    def arguments():
        np.random.seed(3)
        np.random.normal()
        return np.random.Generator(bits(5)), *rest

    return arguments


def state_of(rng):
    with np.printoptions(threshold=10_000, floatmode="unique"):
        return repr((rng.bit_generator.state, np.random.get_state(legacy=False)))


def exactly(function, arguments):
    """The outcome as text, which tells all bits and types apart, and the state of both streams."""
    rng, *rest = arguments()
    outcome = observe(function, (rng, *rest))
    with np.printoptions(floatmode="unique"):
        return repr(outcome.result), outcome.raised, outcome.message, state_of(rng)


def check_exactly(source, *calls, **options):
    function = check(source, *calls, **options)
    for call in calls:
        assert exactly(function, call) == exactly(function.py_func, call)
    return function


@pytest.mark.parametrize("rows", [table.GLOBAL_DRAWS, table.GENERATOR_DRAWS], ids=["np.random", "Generator"])
def test_every_draw_gives_numpys_bits(rows):
    source = f"def f(rng, n, h, e, v):\n    for _ in range(301):\n        last = {', '.join(rows)}\n    return last"
    rest = 2, 0.5, np.float32(0.1), np.arange(7.0)
    with mock.patch.object(runner, "Continuation", side_effect=AssertionError("a guard failed")):
        check_exactly(source, *(seeded(*rest, bits=bits) for bits in (np.random.PCG64, np.random.MT19937)))


def test_whole_arrays_are_drawn_in_a_loop_and_parameters_may_be_arrays():
    source = """
        def f(rng, n, scales):
            for i in range(n):
                x = rng.random(n), rng.random(1000), rng.normal(np.zeros(2)), rng.exponential(2, (n, i))
                y = np.random.normal(1, scales, (2, len(scales))), rng.uniform(-scales, scales[:, None])
                z = np.random.rand(n), rng.poisson(scales)
            return x, y, z
    """
    check_exactly(source, seeded(3, np.arange(1.0, 30)), seeded(3, np.array([1.0, 2.0, -1.0])))


def test_each_normal_number_of_the_global_stream_is_numpys():
    source = """
        def f(rng, out):
            for i in range(len(out)):
                out[i] = np.random.normal(0.3, 0.7) if i % 3 else np.random.exponential(0.7)
            return out
    """
    function, outs = compiled(source, strict=True), []
    for run in (function, function.py_func):
        outs.append(run(*seeded(np.empty(20_000))()))
    np.testing.assert_array_equal(*outs)


SHAPES = 0.001, 0.3, 1, 1.0, 2.5, np.float32(40.1), 1e9
FROZEN = {
    "gamma(a, b), np.random.standard_gamma(a), np.random.chisquare(df=a)": [(a, 2) for a in SHAPES],
    "beta(a, b)": [*itertools.product((0.001, 0.6, 1.0, 7.0), repeat=2)],
    "standard_t(a), np.random.lognormal(-a, sigma=b)": [(2.0, 0.5), (9.5, 3.0)],
    "geometric(a)": [(p, 0) for p in (1e-6, 0.2, 1 / 3, 0.34, 1.0)],
    "multinomial(a, b).tolist()": [
        (n, np.arange(1, k + 1) / (k * (k + 1) / 2)) for n in (1, 40, 9000) for k in (1, 2, 7)
    ],
    "binomial(a, b)": [*itertools.product((0, 9, 61, 300, 10**4, MOST_TRIALS - 1), (0.0, 1e-9, 0.2, 0.5, 0.93, 1.0))],
}


def many_draws(call):
    return f"def f(rng, n, a, b):\n    return [(np.random.{call}) for _ in range(n)]"


@pytest.mark.parametrize("call", FROZEN)
def test_the_samplers_that_numpy_does_not_export_give_its_bits(call):
    function = compiled(many_draws(call), strict=True)
    with crossings() as counts:
        for arguments in (seeded(3000, *pair) for pair in FROZEN[call]):
            assert exactly(function, arguments) == exactly(function.py_func, arguments)
    assert (counts.entries, counts.exits) == (len(FROZEN[call]), 0)


@pytest.mark.parametrize(
    "call",
    [
        "gamma(a, b)",
        "beta(a, b)",
        "lognormal(a, b)",
        "binomial(int(a), b)",
        "geometric(b)",
        "multinomial(int(a), np.array([b, 0.5, 0.5]))",
    ],
)
def test_numpy_judges_their_odd_parameters(call):
    pairs = itertools.product((0.0, -1.0, 800.0, 3e9), (0.0, -0.0, -1.0, 2.0, np.inf, np.nan))
    check_exactly(many_draws(call), *(seeded(3, *pair) for pair in pairs), leaves=True)


def test_metropolis_at_every_stage():
    source = """
        def f(rng, n):
            x, path = 0.0, []
            for _ in range(n):
                y = x + np.random.normal(0, 1)
                if rng.random() < math.exp((x * x - y * y) / 2):
                    x = y
                path.append(x)
            return path
    """
    check_exactly(source, seeded(7), stages=True)


def test_draws_are_not_dropped_merged_hoisted_or_put_on_threads():
    source = """
        def f(rng, n):
            out = np.empty(n)
            for i in range(n):
                rng.random()
                np.random.randn(2)
                out[i] = rng.random() - rng.random()
            return out[-1], out[0]
    """
    function = check_exactly(source, seeded(20_000))
    assert "random numbers" in str(function.explain(*seeded(9)()))


@pytest.mark.parametrize(
    "body",
    [
        "total += x[rng.integers(9)] + np.random.normal()",
        "total = total * 9 + 1 + int(rng.normal() > np.random.normal())",
        "total += np.random.randn() + rng.normal(size=2)[0] + rng.normal(0, 3 - i)",
    ],
    ids=["an index error", "an int past 64 bits", "a bad parameter"],
)
def test_python_takes_over_without_drawing_again(body):
    source = f"def f(rng, x):\n    total = 0\n    for i in range(41):\n        {body}\n    return total"
    check_exactly(source, seeded(np.ones(8)), leaves=True)


EDGES = (0.0, -0.0, -1.0, 1.0, 1.5, 1e19, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan)
TAKE_TWO = ("uniform", "normal", "laplace", "logistic", "gumbel")


@pytest.mark.parametrize(
    "call",
    [
        *(f"{stream}.{name}(b, a)" for stream in ("rng", "np.random") for name in TAKE_TWO),
        *(f"{stream}.{name}(a)" for stream in ("rng", "np.random") for name in ("exponential", "poisson")),
        *(f"rng.{name}({order})" for name in ("gamma", "beta", "lognormal") for order in ("a, 2", "2, a")),
        *(f"rng.{name}(a)" for name in ("standard_gamma", "chisquare", "standard_t", "rayleigh", "weibull")),
        *("rng.binomial(k, 0.5)", "rng.binomial(3, a)"),
        *("rng.pareto(a)", "rng.geometric(a)", "rng.integers(k, 1)", "rng.integers(k, 0, endpoint=True)"),
        *("np.random.randint(k)", "rng.choice(k)", "np.random.choice(np.ones(k + 1))"),
    ],
)
def test_parameters_at_the_edge_have_numpys_outcome(call):
    function = compiled(f"def f(rng, a, b, k):\n    for _ in range(2):\n        x = {call}\n    return x")
    graph = dispatcher_of(function).variant_for(seeded(1.0, 1.0, 1)()).graph
    assert graph.find("prim::Region")[0].subgraph.find("random::draw")
    for k, a in enumerate(EDGES, -1):
        arguments = seeded(a, -a if k > 4 else 0.0, k)
        assert exactly(lambda *given: interpret(graph, given)[0], arguments) == exactly(function.py_func, arguments)


def test_generators_keep_their_identity_wherever_they_come_from():
    source = """
        from numpy.random import rand
        shared = np.random.default_rng(1)

        class Walker:
            def __init__(self, rng):
                self.rng, self.x = rng, 0.0

            def spread(self):
                return 1 + abs(self.x)

            def step(self):
                self.x += self.rng.normal(0, self.spread())

        def f(rng, other):
            made = np.random.default_rng(7)
            walker = Walker(rng)
            for _ in range(5):
                walker.step()
                rng, other = other, rng
                walker.x += rng.random() + made.random() + shared.random() + rand()
            return walker.x, rng is walker.rng, made, other
    """

    def twice():
        return seeded()() * 2

    def with_one_bit_generator():
        return (rng := seeded()()[0]), np.random.Generator(rng.bit_generator)

    function, oracle = compiled(source), plain(PRELUDE + "if True:" + source)["f"]
    for call in (twice, with_one_bit_generator):
        assert exactly(function, call) == exactly(oracle, call)
        assert [line.number for line in function.explain(*call()).lines if line.placement != "native"] == [16]


def test_a_cell_makes_a_generator_and_leaves_it_where_python_would():
    cell = PRELUDE + "rng, x = np.random.default_rng(2), 0\nfor _ in range(9):\n    x += rng.choice([-1, 1])"
    ours, theirs = nbcompiler.define(cell, strict=True), plain(cell)
    assert (ours.x, ours.rng.random()) == (theirs["x"], theirs["rng"].random())


@pytest.mark.parametrize("owner", ["rng", "Empty()"])
def test_a_missing_attribute_raises_though_nothing_uses_it(owner):
    source = f"class Empty: pass\ndef f(rng):\n    for _ in range(2):\n        rng.random(), {owner}.missing"
    check_exactly(source, seeded())


def test_the_global_stream_may_be_seeded_or_replaced_between_calls():
    function = check_exactly(WALK, *[seeded(3)] * 40)

    def replaced():
        np.random.set_bit_generator(np.random.Philox(1))
        return np.random.default_rng(1), 3

    assert exactly(function, replaced) == exactly(function.py_func, replaced)


@pytest.mark.parametrize(
    "body",
    [
        "x = rng.random() + np.random.rand()",
        "x = np.ones(n).sum() * rng.normal(size=3)",
        "for i in range(n):\n        x = rng.integers(0, 9, n)",
        "for i in range(n):\n        np.random.seed(i)\n        x = np.random.randn()",
    ],
)
def test_what_stays_a_library_call(body):
    function = check_exactly(f"def f(rng, n):\n    {body}\n    return x", seeded(3), placement="library")
    assert "random::draw" not in str(function.stages(*seeded(3)())[-1].graph)


def test_a_name_that_numpy_does_not_export_has_no_address():
    assert draws.address_for("random_nothing") is None


def test_a_subclass_runs_its_own_method():
    class Loaded(np.random.Generator):
        def normal(self):
            return 6.0

    function = compiled("def f(rng):\n    x = 0.0\n    for _ in range(3):\n        x += rng.normal()\n    return x")
    assert function(np.random.default_rng(0)) != 18
    assert function(Loaded(np.random.PCG64(0))) == 18


def test_a_composite_op_does_not_draw_twice():
    source = """
        import nbcompiler

        @nbcompiler.composite
        def pick(x):
            return x[np.random.randint(4)]

        def f(rng, x):
            for _ in range(30):
                y = pick(x)
            return y
    """
    check_exactly(source, seeded(np.ones(3)), placement="library")


def test_a_routine_that_numpy_lacks_stays_a_library_call():
    with mock.patch.object(draws, "address_for", return_value=None):
        source = "def f(rng, n):\n    for _ in range(n):\n        x = rng.normal(0.125, 0.375)\n    return x"
        check_exactly(source, seeded(3), placement="library")


def test_looking_at_a_function_advances_no_stream():
    function, (rng, n) = compiled(WALK), seeded(3)()
    before = state_of(rng)
    function.explain(rng, n), function.stages(rng, n)
    explorer = function.explore(rng, n)
    assert explorer.check().culprit is None
    explorer.profile()
    assert state_of(rng) == before


def test_a_gpu_and_mlir_leave_draws_to_numpy():
    source = "def f(rng):\n    xs = []\n    for _ in range(3):\n        xs.append(rng.normal())\n    return xs"
    function = compiled(source)
    stage = nbcompiler.script(function.py_func, device="cuda").stages(*seeded()())[-1]
    assert not stage.graph.find("prim::Region")
    assert difference(observe(function.py_func, seeded()()), observe(stage.run, seeded()())) is None
    with pytest.raises(nbcompiler.CompileError, match="NumPy's own routines"):
        compiled(WALK).to_mlir(*seeded(3)())


def test_tasks_that_share_a_stream_draw_each_number_once():
    source = """
        from nbcompiler import fork, wait

        def fill(rng, out):
            for i in range(len(out)):
                out[i] = rng.random()

        def f(rng, a, b):
            task = fork(fill, rng, a)
            fill(rng, b)
            wait(task)
    """
    rng, twin, out = np.random.default_rng(0), np.random.default_rng(0), np.empty((2, 300_000))
    function = compiled(source, strict=True)
    for _ in range(3):
        function(rng, *out)
        np.testing.assert_array_equal(np.sort(out, None), np.sort(twin.random(out.size)))


def test_another_thread_can_draw_while_a_loop_runs():
    source = "def f(rng, flags):\n    while not flags[1]:\n        flags[0] = rng.random() < 2"
    function, rng, flags = compiled(source, strict=True), np.random.default_rng(0), np.zeros(2, bool)
    loop = threading.Thread(target=function, args=(rng, flags), daemon=True)
    loop.start()
    while loop.is_alive() and not flags[0]:
        loop.join(0.01)
    other = threading.Thread(target=rng.random, daemon=True)
    other.start()
    other.join(30)
    has_drawn, flags[1] = not other.is_alive(), True
    loop.join()
    assert has_drawn and flags[0]


INTERRUPT = """
import json, signal, threading
import numpy as np
import nbcompiler

signal.signal(signal.SIGINT, signal.default_int_handler)
source = "def f(rng, count, n):\\n    for _ in range(n):\\n        rng.random()\\n        count[0] += 1"
f, rng, count = nbcompiler.define(source, strict=True).f, np.random.default_rng(0), np.zeros(1, int)
f(rng, count, 0)
threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
try:
    f(rng, count, 2**60)
except KeyboardInterrupt:
    is_free = []
    other = threading.Thread(target=lambda: is_free.append(rng.bit_generator.lock.acquire(False)))
    state = rng.bit_generator.state
    other.start(), other.join()
    print(json.dumps([*is_free, state == np.random.PCG64(0).advance(int(count[0])).state]))
"""


def test_an_interrupt_leaves_the_stream_unlocked_and_where_the_loop_stopped():
    assert json.loads(output_of(INTERRUPT)) == [True, True]


def test_a_few_draws_in_a_loop_of_the_host_are_not_worth_a_region():
    source = """
    def f(rng, a):
        for i in range(3):
            a.partition(1)
            for _ in range({}):
                a[i] += rng.random()
    """
    for turns, placement in ((2, "library"), (200, "native")):
        f = check(source.format(turns), arguments := (np.random.default_rng(0), np.ones(3)), placement="library")
        assert f.explain(*arguments).lines[-1].placement == placement
