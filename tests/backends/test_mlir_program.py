"""What an exported program means: its answers, its checks, its text, and what is refused."""

import copy
import linecache
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nbcompiler
from nbcompiler.backends.mlir.program import write_program
from nbcompiler.export import mlir_lines
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.ops.values.scripted import script_of
from tests.backends.mlir_tools import DEALLOCATION, LOWERING, OPT, as_python, last_words, require_tools, tool
from tests.kernels import KERNELS
from tests.oracle import LONG_SUMS_DRIFT, compiled, difference, observe
from tests.sampling import sampled

rng = np.random.default_rng(0)
X, V = rng.normal(size=(4, 6)), rng.normal(size=6)


def assert_same(source, *calls, deallocate=False):
    """Export for the first call, and make them all. Deallocation copies the results that would be views."""
    function = compiled(source)
    makers = [call if callable(call) else lambda call=call: copy.deepcopy(call) for call in calls]
    module = function.to_mlir(*makers[0]())
    exported = as_python(module, deallocate=deallocate)
    for make in makers:
        want = observe(function.py_func, make())
        assert not want.raised
        want.shared = [is_shared and not deallocate for is_shared in want.shared]
        assert difference(want, observe(exported, make()), slack=1, warns=False) is None


def twice(array):
    return array, array


PROGRAMS = {
    "other sizes": ("def f(x, v): return (x - v).std(axis=0)", (X, V), (X[:2, :3].copy(), V[:3])),
    "a short last axis is dynamic too": ("def f(x): return x.sum(axis=1)", (np.ones((600, 2)),), (X,)),
    "empty arrays": ("def f(x): return x.sum(), x.sum(axis=0), x[1:] * 2", (X,), (np.ones((0, 3)),)),
    "a size of 1 that was not foreseen": ("def f(x, v): return (x - v).max(axis=0)", (X, V), (X[:1], V)),
    "a broadcast axis": ("def f(x, c): return x * c", (X, X[:, :1].copy())),
    "views": ("def f(x): return x[::-1, 1::2].T, x[1], x[None, :, 2], x.reshape(-1, 3)", lambda: (X.copy(),)),
    "fortran order": ("def f(x): return x * 2, (x + 1).T.reshape(-1), x.ravel()", (np.asfortranarray(X),)),
    "strided input": ("def f(x): return x.cumsum(axis=1)", lambda: (X.copy()[::2, ::-2],)),
    "nothing to do": ("def f(n): return n", (3,)),
    "a sum of Python ints": ("def f(n):\n t = 0\n for i in range(n): t += i * i\n return t", (0,), (50,)),
    "no axes": ("def f(x): return x + 1", (np.array(2.5),)),
    "overlapping arguments": ("def f(a, b):\n a[1:] += b[:-1]", (V, 2 * V), lambda: twice(V.copy())),
    "an overlapping copy": ("def f(a):\n a[:] = a[::-1]", (V,)),
    "gather and scatter": ("def f(v, k):\n v[k] = v[k[::-1]] + 1\n return v[v > 0]", (V, np.array([4, -1, 0]))),
    "products": ("def f(x, v): return x @ x.T, x @ v, (x @ v) @ x, v @ v", (X, V)),
    "integer products": ("def f(x): return x @ x.T", (np.arange(12, dtype=np.uint8).reshape(3, 4) * 9,)),
    "extremes": ("def f(x): return x.argmax(axis=0), x.argmin(), x.min(axis=1)", (X,), (np.where(X > 1, np.nan, X),)),
    "bools": ("def f(m): return m.any(axis=0), m.all(), m.sum(), ~m", (X > 0,)),
    "complex arrays": ("def f(z, v): return z[1:] * np.exp(1j * v), z.sum(), z.sum(0), z.imag", (X + 1j * X[::-1], V)),
    "padding": ("def f(x): return np.pad(x, ((1, 2), (0, 3)), constant_values=5)", (X,), (X[:2].copy(),)),
    "tuples": ("def f(pair, flag): return pair[0] * pair[1], not flag", ((V, 3), True)),
    "a result of either type": ("def f(n): return n / 2 if n % 2 else None if n else n", (3,), (4,), (0,)),
    "a fixed axis": ("def f(x, axis): return x.max(axis)", (X, 1)),
    "an array through a loop": (
        "def f(v, n):\n for _ in range(n):\n  v = v[1:] if v[0] > 0 else -v\n return v",
        *((V, 4), (V, 0)),
    ),
    "early exits": (
        "def f(x):\n for row in x:\n  for v in row:\n   if v < 0: continue\n   if v > 1: return v\n return x[0, 0]",
        *((X,), (X / 9,)),
    ),
    "globals": (
        "RATE, W, M = 0.5, np.arange(6.0).reshape(2, 3).T, np.array([True, False])\n"
        "def f(x): return x * W[::2] * RATE + M",
        (X[:2, :2].copy(),),
    ),
    "an unused object": ("def f(v, unused): return v + 1", (V, {})),
}


@pytest.mark.parametrize("name", sampled(PROGRAMS, 12))
@pytest.mark.parametrize("deallocate", [False, True])
def test_program(name, deallocate):
    assert_same(*PROGRAMS[name], deallocate=deallocate)


def edge_pairs(dtype):
    if np.dtype(dtype).kind == "f":
        values = [0.0, -0.0, 1e-20, 0.5, -1.5, 2.5, 7.0, 300.0, -3e9, 1e19, np.inf, -np.inf, np.nan]
    elif dtype is bool:
        values = [False, True]
    else:
        limits = np.iinfo(dtype)
        values = [v for v in (limits.min, -7, -1, 0, 1, 3, limits.bits - 1, limits.bits, limits.max) if v >= limits.min]
    return tuple(grid.ravel() for grid in np.meshgrid(*[np.array(values, dtype)] * 2))


SHARED = ["a + b", "a * b", "a < b", "a <= b", "a == b", "a != b", "abs(a)", "a.astype(bool)", "a.astype(np.float32)"]
BITS = ["a & b", "a | b", "a ^ b", "~a", "np.minimum(a, b)", "np.maximum(a, b)", "a.astype(np.int16)", "a * 1.0"]
NUMBERS = ["a - b", "-a", "a // b", "a % b", "a / b"]
FLOATS = [
    *(f"np.{name}(a, b)" for name in ("copysign", "hypot", "arctan2", "fmod")),
    *(f"np.{name}(a)" for name in ("sqrt", "cbrt", "floor", "ceil", "trunc", "rint", "exp", "exp2", "expm1")),
    *(f"np.{name}(a)" for name in ("log", "log2", "log10", "log1p")),
    *(f"np.{arc}{name}{h}(a)" for arc in ("", "arc") for name in ("sin", "cos", "tan") for h in ("", "h")),
    *("np.power(abs(a), b)", "np.minimum(a, b) + 0.0", "np.maximum(a, b) + 0.0"),
    *(f"np.where(abs(a) < 200, abs(a), 0).astype(np.{name})" for name in ("uint8", "int32", "uint32", "uint64")),
    "np.where(abs(a) < 1e10, a, 0).astype(np.int64)",
    "np.where(abs(a) < 1.5e19, abs(a), 0).astype(np.uint64)",
]


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.float32, np.float64])
def test_scalar_ops_on_edge_values(dtype):
    own = {"b": BITS, "f": NUMBERS + FLOATS}.get(np.dtype(dtype).kind, [*BITS, *NUMBERS, "a << b", "a >> b"])
    expressions = SHARED + own
    for first in range(0, len(expressions), 24):
        assert_same(f"def f(a, b): return {', '.join(expressions[first : first + 24])},", edge_pairs(dtype))


def test_python_ints_round_down():
    assert_same("def f(a, b): return a // b, a % b, a >> 1, a * b", (7, 2), (-7, 2), (7, -2), (-(2**62), -1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_sum_is_as_accurate_as_numpys(dtype):
    if LONG_SUMS_DRIFT and dtype is np.float32:
        pytest.skip("this NumPy is less accurate")
    assert_same("def f(x): return x.sum(), x.sum(axis=1)", (np.full((2, 1_000_000), 0.1, dtype),))


@pytest.mark.parametrize(
    ("statement", "usual", "failing"),
    [
        ("return a[b]", (V, 1), (V, 6)),
        ("return a // b", (1, 2), (1, 0)),
        ("return a * b", (3, 4), (2**62, 2)),
        ("return a - b", (3, 4), (-(2**63), 1)),
        ("return a + b", (V, V), (V, V[:4])),
        ("return math.sqrt(a - b)", (2.0, 1.0), (1.0, 2.0)),
        ("assert a < b, f'{a} is too large'", (1, 2), (2, 1)),
    ],
)
def test_a_failed_check_stops_with_its_line(statement, usual, failing):
    exported = as_python(compiled(f"def f(a, b):\n    pass\n    {statement}").to_mlir(*usual))
    assert last_words(lambda: exported(*usual)) is None
    message = last_words(lambda: exported(*failing))
    assert ", line 4, in f: " in message
    assert statement in message


def test_what_an_argument_type_promises_is_checked():
    broadcast = as_python(compiled("def f(x, c): return x * c").to_mlir(X, X[:, :1].copy()))
    assert "axis 1 of c must have length 1" in last_words(lambda: broadcast(X, X))
    transposed = as_python(compiled("def f(x): return x.T.reshape(-1)").to_mlir(np.asfortranarray(X)))
    assert "x must be laid out as it was" in last_words(lambda: transposed(X))


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("print(x)", r"print\(\) runs in Python"),
        ("x = np.linalg.eigvalsh(x)", "NumPy's own routines"),
        ("x = x + np.random.random(3)", "NumPy's own routines"),
        ("global total; total = x.sum()", "sets the variable total"),
        ("STATE[0] = 1", "writes to the global array STATE"),
        ("x = x if x is y else -x", "array::same has no form"),
    ],
)
def test_refusal_names_the_line(statement, reason):
    function = compiled(f"def f(x, y):\n    x = x if x[0, 0] else y\n    {statement}\n    return x\nSTATE = np.ones(3)")
    with pytest.raises(nbcompiler.CompileError, match=reason) as caught:
        function.to_mlir(np.eye(3), np.eye(3))
    assert caught.value.source.line == 4


def test_an_unknown_op_is_refused():
    graph = nbcompiler.ir.parse("graph(%x : f64):\n  %y : f64 = scalar::sqrt(%x)\n  return (%y)\n")
    graph.outputs[0].node.kind = "scalar::novelty"
    with pytest.raises(nbcompiler.CompileError, match="scalar::novelty has no form"):
        write_program(graph, SourceRange(SourceFile("<cell>"), "f", 1, 0, 1, 1), {}, [])


def test_the_users_text_is_escaped(monkeypatch):
    name, lines = 'a"\\\n.py', ["def größe(é, k, mode):\n", '    return é[k]  # "} \\ \u2028\n']
    monkeypatch.setitem(linecache.cache, name, (0, None, lines, name))
    exec(compile("".join(lines), name, "exec"), namespace := {})
    module = nbcompiler.script(namespace["größe"]).to_mlir(V, 0, "\n}")
    assert "func.func" in tool(OPT, module)
    assert r'loc("a\22\5C\0A.py":2:' in module


def test_a_function_may_share_a_name_with_the_c_library():
    cell = nbcompiler.define("import numpy as np\ndef tanh(x): return np.tanh(x)")
    np.testing.assert_allclose(as_python(cell.tanh.to_mlir(V), "tanh")(V), np.tanh(V), rtol=1e-15)


def test_level_may_be_the_functions_own_keyword():
    assert "%level" in compiled("def f(x, level): return x * level").to_mlir(V, level=2)
    with pytest.raises(ValueError, match="the level must be one of"):
        compiled("def f(x): return x").to_mlir(V, level="tfr")


def test_maps_reductions_and_products_are_linalg():
    def exported(name):
        return getattr(nbcompiler.define(KERNELS[name].source), name).to_mlir(*KERNELS[name].arguments())

    assert exported("gelu").count("linalg.generic") == 1
    assert exported("dense_layers").count("linalg.matmul") == 2
    assert exported("softmax").count('"reduction"') == 2
    assert not re.search("scf|memref.load", exported("softmax") + exported("pairwise_distances"))


def test_lines_know_their_nodes_and_helpers_their_callers():
    function = compiled("def g(x):\n    return np.exp(x)\ndef f(x):\n    return g(x)")
    lines = mlir_lines(script_of(function), (V,), {})
    (line,) = (line for line in lines if "math.exp" in line.text)
    assert [frame.line for frame in line.node.source.stack()] == [5, 3]
    alias = re.search(r"loc\((#\w+)\)", line.text)[1]
    assert any(
        re.fullmatch(rf'{alias} = loc\(callsite\(".*":3:12 to 3:21 at ".*":5:12 to 5:16\)\)', t.text) for t in lines
    )


def test_the_manual_runs(tmp_path, monkeypatch):
    require_tools()
    manual = (Path(__file__).parents[2] / "docs" / "mlir.md").read_text(encoding="utf-8")
    cell, export, commands, runner, composites, loading = re.findall(r"```(?:python|sh)\n(.*?)```", manual, re.DOTALL)
    assert re.findall(r"--[\w-]+", commands)[:-1] == [*DEALLOCATION, *LOWERING]
    monkeypatch.chdir(tmp_path)
    exec(export, vars(nbcompiler.define(cell.removeprefix("%%script"))))
    subprocess.run(["bash", "-o", "pipefail", "-c", commands], check=True, timeout=60)
    done = subprocess.run([sys.executable, "-u", "-c", runner], check=True, capture_output=True, text=True, timeout=60)
    assert done.stdout == "[10.0, 26.0, 34.0]\n"
    exec(composites, namespace := {})
    assert "@mish" in tool(OPT, namespace["text"], f"--irdl-file={namespace['IRDL_FILE']}")
    exec(loading, namespace := {"np": np, "nbcompiler": nbcompiler})
    np.testing.assert_allclose(namespace["module"].mish(namespace["x"]), nbcompiler.nn.mish(namespace["x"]), rtol=1e-14)
