"""Ops as compositions: LLVM's verifier accepts them, and loading their text again gives Python's answers."""

import functools
import re
import subprocess

import numpy as np
import pytest

import nbcompiler
from nbcompiler import nn
from nbcompiler.export import IRDL_FILE, composites_to_mlir
from tests.backends.mlir_tools import OPT, require_tools, tool
from tests.graphs import worst_placement
from tests.nn.cases import OPS
from tests.oracle import compiled, crossings, difference, observe
from tests.sampling import sampled

rng = np.random.default_rng(0)
X, IMAGE, ROW = rng.normal(size=(3, 4)), rng.normal(size=(2, 4, 6, 5)), rng.normal(size=4)
POOLED, PLACES = nn.max_pool_with_indices(IMAGE, 2)
QUANTIZED = nn.quantize_per_tensor(IMAGE, 0.03, 2)
FILTERS = nn.quantize_per_channel(rng.normal(size=(3, 4, 2, 2)), np.array([0.02, 0.03, 0.04]), np.zeros(3, int))

NN_CALLS = {
    "activation_range": [("relu6", 0.1, -3)],
    "conv_tbc": [(IMAGE[0], rng.normal(size=(2, 5, 3)), ROW[:3], 1)],
    "feature_dropout": [(IMAGE, 0.0), (IMAGE, 1.0)],
    "feature_alpha_dropout": [(IMAGE,), (IMAGE, 0.0, True)],
    "quantization_params": [(FILTERS,)],
    "quantize_per_channel": [(X, ROW**2, np.arange(4), 1)],
    "quantize_per_tensor": [(X, 0.02, 3)],
    "quantized_conv": [(QUANTIZED, FILTERS, ROW[:3], 0.1, 3, "relu")],
    "quantized_linear": [(nn.quantize_per_tensor(X, 0.02), nn.quantize_per_tensor(X, 0.03), None, 0.1)],
    "raw_data": [(QUANTIZED,)],
    "real_values": [(QUANTIZED,), (FILTERS,)],
    "scale_factor": [(QUANTIZED, FILTERS, 0.5)],
    "threshold": [(X, 0.1, 9.0)],
    "adaptive_avg_pool": [(IMAGE, (4, 2))],
    "adaptive_max_pool": [(IMAGE, 3)],
    "avg_pool": [(IMAGE, 2), (IMAGE, 3, 2, 1, False), (IMAGE, 3, 2, 1, True, True)],
    "batch_norm": [(IMAGE,), (IMAGE, ROW, ROW**2, ROW, ROW)],
    "bilinear": [(X, X, rng.normal(size=(2, 4, 4)))],
    "conv": [(IMAGE, rng.normal(size=(6, 2, 3, 2)), rng.normal(size=6), (2, 1), 1, 1, 2)],
    "conv_transpose": [(IMAGE, rng.normal(size=(4, 3, 2, 2)), None, 2, 1, 1)],
    "dequantize": [(np.int8([1, -7]), 0.5, 3)],
    "dropout": [(X, 0.0), (X, 0.5, False)],
    "embedding": [(np.array([2, 0]), X)],
    "gelu": [(X,), (X, "tanh")],
    "layer_norm": [(X,), (IMAGE, None, None, 2), (X, ROW, ROW)],
    "linear": [(X, X), (X, X, ROW[:3])],
    "logsumexp": [(X,), (X, 0, True)],
    "max_pool": [(IMAGE, 2), (IMAGE.astype(np.int32), (3, 2), 1, 1)],
    "max_pool_with_indices": [(IMAGE, 2)],
    "max_unpool": [(POOLED, PLACES, (6, 5))],
    "prelu": [(IMAGE, ROW)],
    "quantize": [(X, 0.02), (X, 0.02, -3, "relu6")],
    "rescale": [(np.int32([900, -70]), 0.01, 2, 0.1)],
    "upsample_linear": [(IMAGE, (7, 9)), (IMAGE, None, 2, True)],
    "upsample_nearest": [(IMAGE, None, 2)],
}


def verified(module):
    tool(OPT, module, f"--irdl-file={IRDL_FILE}")
    return module


def defined(module):
    return re.findall(r"func\.func @([\w.]+)", module)


def declared(module):
    return re.findall(r"func\.func private @([\w.]+)", module)


loaded = functools.cache(nbcompiler.from_mlir)


def assert_same(function, module, name, arguments, is_compiled=False):
    ours = getattr(loaded(module), name)
    want, got = observe(function, arguments), observe(ours if is_compiled else ours.py_func, arguments)
    assert not want.raised
    assert difference(want, got, slack=16 if is_compiled else 1, warns=False) is None


@pytest.fixture(scope="module")
def all_of_nn():
    return composites_to_mlir(nn)


def test_all_of_nn_verifies(all_of_nn):
    assert sorted(defined(verified(all_of_nn))) == sorted(OPS)


def test_each_op_is_declared_or_defined_once_and_before_its_users(all_of_nn):
    seen = set()
    for kind, name in re.findall(r"func\.(func|call) (?:private )?@([\w.]+)", all_of_nn):
        assert (name in seen) == (kind == "call"), name
        seen.add(name)
    assert all(f"func.call @{name}(" in all_of_nn for name in declared(all_of_nn))


@pytest.mark.parametrize("name", sampled(OPS, 25))
def test_nn_means_what_its_python_does(all_of_nn, name):
    for arguments in NN_CALLS.get(name, [(X,)]):
        assert_same(getattr(nn, name), all_of_nn, name, arguments)


@pytest.mark.parametrize("name", ["conv", "gelu", "glu", "layer_norm", "quantized_linear", "softmax", "threshold"])
def test_a_loaded_op_is_placed_as_its_original_is(all_of_nn, name):
    arguments = NN_CALLS.get(name, [(X,)])[-1]
    want = worst_placement(nbcompiler.script(getattr(nn, name)), *arguments)
    assert worst_placement(getattr(loaded(all_of_nn), name), *arguments) == want != "python"


@pytest.mark.parametrize("name", ["mish", "max_pool", "quantized_conv"])
def test_a_loaded_op_runs_as_machine_code(all_of_nn, name):
    with crossings() as counts:
        assert_same(getattr(nn, name), all_of_nn, name, NN_CALLS.get(name, [(X,)])[-1], is_compiled=True)
    assert (counts.entries, counts.exits) == (1, 0)


def test_a_loaded_op_is_lowered_to_a_program(all_of_nn):
    program = tool(OPT, loaded(all_of_nn).softmax.to_mlir(X))
    assert "linalg.generic" in program and "nb." not in program


def test_a_module_that_has_been_through_llvms_passes_loads(all_of_nn):
    module = tool(OPT, all_of_nn, f"--irdl-file={IRDL_FILE}", "--canonicalize", "--mlir-print-debuginfo")
    for name in OPS:
        assert_same(getattr(nn, name), module, name, NN_CALLS.get(name, [(X,)])[-1])


def test_the_ops_that_a_module_only_declares_must_be_given():
    module = composites_to_mlir(nn, prefix="hards")
    np.testing.assert_array_equal(nbcompiler.from_mlir(module, nn).hardswish(X), nn.hardswish(X))
    with pytest.raises(nbcompiler.ir.ParseError, match=r"line \d+.*relu6 is only declared"):
        nbcompiler.from_mlir(module)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("func.return", "func.leave", "func.leave is no op"),
        ('nb.name = "x"', 'nb.name = "x=print()"', "is no name in Python"),
        ("np.maximum", "builtins.print", "no function of arrays"),
        ("(%x_1, ", "(%y, ", "%y is not defined"),
        ("\n}\n", "\n", "never closed"),
    ],
)
def test_text_that_is_no_module_is_refused_with_its_line(old, new, problem):
    module = nbcompiler.script(nn.relu).to_mlir(level="composite")
    with pytest.raises(nbcompiler.ir.ParseError, match=problem):
        nbcompiler.from_mlir(module.replace(old, new))


def test_a_prefix_chooses_and_the_rest_is_declared():
    module = verified(composites_to_mlir(nn, prefix="hards"))
    assert defined(module) == ["hardshrink", "hardsigmoid", "hardswish"]
    assert "relu6" in declared(module)
    with pytest.raises(ValueError, match="starts with 'zz'"):
        composites_to_mlir(nn, prefix="zz")


def test_one_op_brings_those_that_it_calls():
    module = verified(nbcompiler.script(nn.mish).to_mlir(level="composite"))
    assert defined(module) == ["log_sigmoid", "softplus", "mish"]


def test_signatures_hold_names_defaults_and_derived_attributes():
    source = """
    def f(xs: list[np.ndarray], bias: np.ndarray = None, axis: int = -1, mode="sum", pads=(1, 2.5), on: bool = True):
        return np.concatenate(xs, axis)
    """
    module = verified(compiled(source).to_mlir(level="composite"))
    for part in (
        '!nb.tensor_list {nb.name = "xs"}',
        '!nb.tensor {nb.name = "bias", nb.default = unit}',
        'i64 {nb.name = "axis", nb.default = -1 : i64}',
        '!nb.attr {nb.name = "mode", nb.default = "sum"}',
        '!nb.attr {nb.name = "pads", nb.default = [1 : i64, 2.5 : f64]}',
        'i1 {nb.name = "on", nb.default = true}',
        'nb.derived = ["T_xs", "N_xs", "T_bias"]',
    ):
        assert part in module


BODIES = {
    "a loop over a list, with a carried value that starts as a number": (
        """
        def f(xs: list[np.ndarray]):
            total = 0
            for k, x in enumerate(reversed(xs), 1):
                total = total + k * x
            return total
        """,
        [([X, 2 * X, X**2],), ([],)],
        ["scf.for", "iter_args", "nb.to_tensor", "nb.get_element"],
    ),
    "a list that is built and indexed": (
        """
        def f(x, count: int = 2):
            parts = []
            for k in range(count, 0, -1):
                parts.append(x * k)
            return np.stack(parts[1:] + [parts[-1]]), parts[0]
        """,
        [(X,), (X, 3)],
        ['"nb.build_list"() : () -> !nb.tensor_list', "nb.append"],
    ),
    "ranks and extents": (
        """
        def f(x, axis: int = -1):
            rows, columns = x.shape
            return x.reshape(x.shape[axis], -1) / (x.ndim + x.size // rows - x.shape[-1] * columns / 8)
        """,
        [(X,), (X, 0)],
        ["shape.rank", "shape.get_extent", "shape.num_elements"],
    ),
    "early exits": (
        """
        def f(x, limit: float = 9.0):
            if limit < 0:
                return -x, 0
            turns = 0
            while turns < 50:
                x, turns = x * 2, turns + 1
                if abs(x).max() > limit:
                    break
            return x, turns
        """,
        [(X,), (X, -1.0), (X, 1e300)],
        ["scf.if", "scf.while"],
    ),
    "writes, through a second name": (
        """
        def f(x):
            sizes = list(x.shape)
            same = sizes
            same[0] = 2
            same.insert(0, 1)
            out = np.ones(sizes)
            view = out[0]
            view += x[:2]
            np.add(out, WEIGHTS, out=out)
            return out
        WEIGHTS = np.array([1, 2, 3, 255], np.uint8)
        """,
        [(X,)],
        ["@np.add.with_options", "dense<[1, 2, 3, 255]> : tensor<4xui8>"],
    ),
    "comprehensions, stars and an inner function": (
        """
        def f(x, y):
            def scaled(v):
                return v * factor
            factor = 3
            first, *middle, last = [scaled(x) for x in (x, y, x + y, y) if x.ndim for _ in range(2)]
            return sum(a * b for a, b in zip([first, *middle], middle)) + last
        """,
        [(X, X**2)],
        ["nb.extend"],
    ),
    "helpers that take stars, a lambda, and a variable that an inner function assigns": (
        """
        def area(rows, columns): return rows * columns
        def scaled(x, factor=2, shift=0): return x * factor + shift
        def last(*items): return items[-1]
        def f(x, xs: list[np.ndarray]):
            total = 0
            def add(v):
                nonlocal total
                total = total + v
            for item in xs:
                add((lambda v: v * area(*x.shape))(item))
            return total + scaled(*(x, 3)) + last(x, *xs)
        """,
        [(X, [X, -X, X**2])],
        ["scf.for"],
    ),
    "stars among the targets of a loop and of a chained assignment": (
        """
        def f(x, xs: list[np.ndarray]):
            total = 0
            for first, *rest, last in x:
                total = total + first * last * len(rest)
            head, *tail = same = xs
            *_, (top, *others) = zip(xs, tail)
            return total + np.stack(tail) * head * len(same) + top * others[0]
        """,
        [(X, [X, X**2, X**3]), (X[:, :2], [X, -X])],
        ["cmpi sge"],
    ),
    "dicts, and a variable of a comprehension that hides another": (
        """
        def f(x, k: int = 2):
            def both():
                return x, -x
            squares = {k: k * k for k in range(4)}
            return sum(x * {"a": 1.5, "b": 2}["a"] for x in both()) + squares[k]
        """,
        [(X,)],
        ["@builtins.dict"],
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_body(name):
    source, calls, ops = BODIES[name]
    function = compiled(source)
    module = verified(function.to_mlir(level="composite"))
    assert [op for op in ops if op not in module] == []
    for arguments in calls:
        assert_same(function.py_func, module, "f", arguments)
    reprinted = tool(OPT, module, f"--irdl-file={IRDL_FILE}")
    assert_same(function.py_func, reprinted, "f", calls[0], is_compiled="list" in name)


def test_a_raise_stops_with_its_line(all_of_nn):
    with pytest.raises(AssertionError, match=r"(?s)activations.py, line \d+, in gelu.*approximate must be"):
        loaded(all_of_nn).gelu(X, "roughly")


def test_a_cells_composites_are_exported_together():
    cell = nbcompiler.define("""
        from nbcompiler.library.composite import composite

        @composite
        def outer(x):
            return größe(x) + 1

        @composite
        def größe(x, note='"\\\\\\n}'):
            return x * 2
    """)
    module = verified(composites_to_mlir(cell))
    assert module.index(r'func.func @"gr\C3\B6\C3\9Fe"') < module.index("func.func @outer")
    assert r'nb.default = "\22\5C\0A}"' in module


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("print(x)", r"print\(\) runs in Python"),
        ("x = f(x)", "f is recursive"),
        ("x = sorted(x, key=lambda v: v)", "a lambda"),
        ("x = [rest for _, *rest in x]", "a list comprehension"),
        ("x = np.sum(x, axle=0)", "does not fit np.sum"),
        ("x = np.clip(x, *x.shape)", "of unknown length"),
        ("x = np.apply_along_axis(f, 0, x)", "is used as a value"),
        ("x = missing(x)", "missing is not defined"),
        ("x.shape = -1", "changes an object"),
        ("try: x = 1 / x\n    except ValueError: pass", "`try` handles exceptions"),
        ("with np.errstate(all='ignore'): x = 1 / x", "`with` handles exceptions"),
    ],
)
def test_refusal_names_the_line(line, reason):
    function = compiled(f"def f(x):\n    x = x + 1\n    {line}\n    return x")
    with pytest.raises(nbcompiler.CompileError, match=reason) as caught:
        function.to_mlir(level="composite")
    assert caught.value.source.line == 4


@pytest.mark.parametrize("display", ["[g() for x in y][0]", "{0: g() for x in y}[0]", "sum(g() for x in y)"])
def test_an_inner_function_is_not_handed_the_variable_of_a_comprehension(display):
    function = compiled(f"def f(x, y):\n    def g():\n        return x\n    return {display}")
    assert_same(function.py_func, verified(function.to_mlir(level="composite")), "f", (ROW, X))


def test_the_dialect_rejects_a_misused_op():
    require_tools()
    wrong = 'func.func @f(%n: i64) {\n %s = "nb.shape_of"(%n) : (i64) -> !shape.shape\n return\n}'
    done = subprocess.run([OPT, f"--irdl-file={IRDL_FILE}"], input=wrong, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert "nb.tensor" in done.stderr
