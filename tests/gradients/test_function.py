"""`grad` and `value_and_grad` as users call them: their conventions, their errors and their memory."""

import functools
import traceback
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from scipy.optimize import minimize, rosen_der

import nbcompiler
from nbcompiler import CompileError, grad, value_and_grad
from nbcompiler.passes.gradients import checkpoints
from tests.gradients.differences import check, define, interpreted
from tests.sampling import sampled

Spring = namedtuple("Spring", "stiffness rest")


def test_it_serves_minimize():
    f = define("def f(x, a=100.0):\n    return np.sum(a * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)")
    start, jacobian = np.array([-1.2, 1.0, 0.3]), grad(nbcompiler.script(f))
    assert isinstance(jacobian, nbcompiler.ScriptFunction)
    np.testing.assert_allclose(jacobian(start), rosen_der(start))
    np.testing.assert_allclose(minimize(f, start, args=(5.0,), jac=jacobian).x, 1, rtol=1e-4)


def test_derivatives_have_the_form_of_their_arguments():
    f = define("def f(a, x, unused, *, power):\n    x *= a\n    return np.sum(x**power)")
    x = np.array([1, 2], np.float32)
    value, (by_x, by_a, by_unused) = value_and_grad(f, (1, 0, -1))(3.0, x, np.ones((2, 1)), power=2)
    assert (type(value), value, type(by_a), by_a) == (np.float32, 45, float, 30)
    assert (by_x.dtype, by_x.tolist(), by_unused.tolist()) == (np.float32, [18, 36], [[0], [0]])
    assert x.tolist() == [1, 2]


NESTS = {
    "layers": (
        "h = np.ones(2)\n    for layer in p:\n        h = np.tanh(layer['w'] @ h + layer['b'])\n    return h.sum()",
        [{"w": np.eye(3, 2), "b": 0.5}, {"w": np.ones((1, 3)), "b": 0.1}],
    ),
    "items": ("return sum(np.sum(v**3) for _, v in p.items()) * p.get('c', 2.0)", {"a": np.ones(2), "b": 2.0}),
    "a named tuple": ("return p.stiffness * np.sum(p.rest[0] ** 2)", Spring(2.0, [np.ones(2), 1.0])),
    "keys": ("return sum(p[key] ** len(key) for key in p)", {"a": 2.0, "bcd": 3.0}),
    "a list that changes": ("p.append(p[0] * p[1])\n    return sum(x * x for x in p)", [1.0, 2.0]),
    "a list by its class": ("return p[0] ** 2 if isinstance(p, list) else p[0]", [3.0]),
    "a long list": ("return sum(k * x * x for k, x in enumerate(p))", np.linspace(0, 1, 40).tolist()),
}


@pytest.mark.parametrize("name", sampled(NESTS, 3))
def test_nests(name):
    body, argument = NESTS[name]
    check(f"def f(p):\n    {body}", argument, run=interpreted)


def test_methods_and_partials_and_what_they_would_change(capsys):
    cell = nbcompiler.define("""
        losses = []
        class Model:
            def __init__(self):
                self.scale, self.weight = 2.0, 0.0
            def loss(self, offset, weight):
                self.weight = weight
                losses.append(self.scale * self.weight**2 + offset)
                print("loss", weight)
                return self.scale * self.weight**2 + offset
    """)
    model = cell.Model()
    assert grad(functools.partial(model.loss, 1.0))(3.0) == 12
    assert (model.weight, cell.losses, capsys.readouterr().out) == (0, [], "")


def test_an_object_of_the_callers_keeps_the_array_that_a_method_updates():
    cell = nbcompiler.define("""
        import numpy as np
        class Rod:
            def __init__(self):
                self.heat, self.start = np.ones(3), np.ones(3)
            def cool(self, rate):
                self.heat *= rate
                return self.heat @ self.start
    """)
    rod = cell.Rod()
    gradient = grad(rod.cool)
    assert (gradient(0.5), rod.heat.tolist()) == (3, [1, 1, 1])
    rod.start = rod.heat[:]
    with pytest.raises(CompileError, match="overlaps"):
        gradient(0.5)


@pytest.mark.parametrize(
    ("body", "argument", "words"),
    [("return x * x", 3, "not by int"), ("return x * x", np.ones(2), "real scalar"), ("return 3", 1.0, "real scalar")],
)
def test_what_jax_refuses_is_a_type_error(body, argument, words):
    with pytest.raises(TypeError, match=words):
        grad(define(f"def f(x):\n    {body}"))(argument)


@pytest.mark.parametrize(("line", "error"), [("y[7]", IndexError), ("missing(y)", NameError)])
def test_an_error_in_the_function_is_pythons(line, error):
    x = np.ones(3)
    with pytest.raises(error) as raised:
        grad(define(f"def f(x):\n    x += 1; y = x\n    return {line}"))(x)
    assert traceback.extract_tb(raised.tb)[-1].line == f"return {line}"
    assert x.tolist() == [1, 1, 1]


REFUSED = {
    "y = np.linalg.qr(np.outer(x, x))[1]": "no rule",
    "y = np.linalg.svd(x[:, None])[0][0, 2:]": "only Python covers",
    "y = x * statistics.fmean(x)": "runs as Python",
    "y = scipy.special.jv(1.5, x)": "no rule for the derivative of special.jv",
    "y = x * rng.normal(x[0])": "no rule",
    "alias[0] *= x[1]; y = x": "changes in place",
    "data[0] = x[0]; y = x * sum(data)": "from outside the function",
    "y = x * (len(x) * 2**62 > 0)": "only Python covers",
}


@pytest.mark.parametrize("line", REFUSED)
def test_what_has_no_gradient_is_refused_on_its_line(line):
    f = define(
        "import statistics, scipy.special\nrng, data = np.random.default_rng(0), [1.0, 2.0]\n"
        f"def f(x):\n    alias = x if x[0] > 0 else -x\n    {line}\n    return y.sum()"
    )
    with pytest.raises(CompileError, match=REFUSED[line]) as raised:
        grad(f)(np.ones(3))
    source = raised.value.source.stack()[0]
    assert source.file.line(source.line).strip() == line


def test_what_carries_no_derivative_needs_no_rule():
    source = "import scipy.special\ndef f(x, y):\n    return np.sum(x * scipy.special.jv(1.5, y)[np.argsort(x)])"
    check(source, np.array([0.3, 0.1, 0.2]), np.arange(3.0), run=interpreted)


def test_aliases_that_the_gradient_does_not_need_stay_aliases():
    source = """def f(x):
    first = second = np.zeros(2)
    for _ in range(3):
        first[0] += 1
        first, second = second, first
    return x * float(second[0])"""
    assert check(source, 2.0, run=interpreted) == (3,)


def test_memory_grows_as_the_square_root_of_the_steps(monkeypatch):
    """The loop does not know its length, and updates its array in place."""
    monkeypatch.setattr(checkpoints, "BUDGET", 1 << 12)
    f = define("""def f(x, end):
    t = 0
    while t < end:
        x += np.sin(x) / end
        t += 1
    return x.sum()""")
    x, gradient = np.linspace(0.5, 1.5, 256), grad(f)

    def peak(steps):
        gradient(x, steps)
        tracemalloc.start()
        try:
            derivative = gradient(x, steps)
            most = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        y, wanted = x.copy(), np.ones_like(x)
        for _ in range(steps):
            y, wanted = y + np.sin(y) / steps, wanted * (1 + np.cos(y) / steps)
        np.testing.assert_allclose(derivative, wanted, rtol=1e-11)
        return most

    few, many = peak(64), peak(64 * 256)
    assert many <= 16 * few and many < 64 * 256 * x.nbytes / 8


def test_grad_in_compiled_code_is_called_and_is_not_compiled_itself():
    f = nbcompiler.define(
        "from nbcompiler import grad\ndef square(x): return x * x\ndef f(x): return grad(square)(x)"
    ).f
    nodes = [node for stage in f.stages(3.0) for node in stage.graph.walk() if node.source]
    assert {frame.function for node in nodes for frame in node.source.stack()} == {"f"}
    assert f(3.0) == 6.0
