import pickle
import textwrap

import cloudpickle
import numpy as np
import pytest

import nbcompiler
from nbcompiler import nn
from nbcompiler.library.composite import composite, composite_of
from tests.graphs import dispatcher_of, worst_placement
from tests.oracle import check, compiled, crossings

IMPORT = "from nbcompiler import composite\n"
X = np.arange(12.0).reshape(3, 4) - 5

BLEND = f"""{IMPORT}
@composite
def scaled(x, by: float = 2.0):
    return x * by / math.sqrt(x.shape[-1])

@composite
def blend(parts: list[np.ndarray], mode: str = "sum", axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
    total = sum(scaled(part) for part in parts)
    if mode == "mean":
        total = total / len(parts)
    return total, np.concatenate([total.sum(axis), np.zeros(total.shape[axis])])
"""


def stage(function, name, *arguments):
    return next(stage.graph for stage in function.stages(*arguments) if stage.name == name)


def test_the_signature_is_plain_data():
    op = composite_of(nbcompiler.define(f"import numpy as np\n{BLEND}").blend)
    assert [(p.name, p.role) for p in op.inputs] == [("parts", "arrays")]
    assert {p.name: p.default for p in op.attributes} == {"mode": "sum", "axis": 0}
    assert op.outputs == 2


def test_it_branches_loops_reads_shapes_and_calls_others():
    check(f"{BLEND}def f(x, y, axis): return blend((x, y, x), 'mean', axis)", (X, X[0], 0), (X, X, 1), stages=True)


def test_it_takes_a_list_display():
    check(f"{BLEND}def f(x, y): return blend([x, y])", (X, X))


def test_it_is_one_node_with_a_shape_until_it_fuses():
    function = compiled(f"{BLEND}def f(x): return scaled(x[1:]) + 1")
    (node,) = [node for node in stage(function, "infer types", X).walk() if node.kind.startswith("composite::")]
    assert str(node.output.type) == "f64[n - 1, m]"
    (region,) = stage(function, "split reductions", X).find("prim::Region")
    assert len(region.subgraph.find("array::map")) == 1


def test_a_failed_guard_gives_numpys_error():
    check(f"{BLEND}def f(x, y): return blend((x, y))", (X, X[:, :3]))


@pytest.mark.parametrize("call", ["scaled()", "scaled(x, size=1)", "scaled(2.0)", "blend(x)"])
def test_a_wrong_call_names_the_signature(call):
    function = compiled(f"{BLEND}def f(x): return {call}")
    with pytest.raises(TypeError, match=r"scaled\(x: array, by = 2.0\)|blend\(parts: list of arrays, mode = 'sum'"):
        function(X)


def test_variadic_parameters_are_refused():
    with pytest.raises(TypeError, match=r"cannot take \*parts"):
        composite(lambda *parts: parts)


@pytest.mark.parametrize(
    ("body", "reason", "placement"),
    [
        ("return x if x.sum() > 0 else -x", "only a run can tell", "native"),
        ("print(x.ndim); return x", "it uses print", "python"),
        ("return x * SCALE", "it uses SCALE", "native"),
        ("x[0] += 1; return x", "writes to one of its inputs", "native"),
        ("return x * len(str(x))", "only a run can tell", "python"),
        ("import math; return x * math.pi", "it imports math", "python"),
        ("global SCALE; SCALE = 1; return x", "sets a variable outside", "native"),
        ("try: return x * float(x[0, 0])\n    except Exception: return x", "only a run can tell", None),
        ("raise KeyError('no')", "it raises KeyError", None),
    ],
)
def test_what_cannot_be_traced_is_inlined_and_says_why(body, reason, placement):
    text = f"{IMPORT}SCALE = 3\n@composite\ndef op(x):\n    {body}\ndef f(x): return op(x) + 1"
    assert reason in str(check(text, (X,), placement=placement).explain(X))


SIZED = f"""{IMPORT}
@composite
def tree_sum(x: np.ndarray, least: int = 1):
    if x.shape[0] < least:
        raise ValueError("too short")
    while len(x) > least:
        half = len(x) // 2
        x = np.concatenate([x[:half] + x[half : 2 * half], x[2 * half :]])
    for i in range(x.shape[1]):
        x = x + i
    return x
"""


def test_it_branches_and_loops_on_sizes():
    check(f"{SIZED}def f(x): return tree_sum(x * 2, least=2) + 1", (X,), (np.tile(X, (5, 1)),), (X[:0],), stages=True)


def test_an_inlined_op_still_checks_its_arguments():
    check(f"{SIZED}def f(x): return tree_sum(x.shape[0])", (X,), placement="python")


def test_an_inlined_op_may_call_a_library():
    text = f"{IMPORT}@composite\ndef op(x): return np.sort(x) * 2 if len(x) > 2 else x\ndef f(x): return op(x + 1)"
    function = check(text, (X[0],), placement="library")
    with crossings() as counts:
        function(X[0])
    assert counts.entries and not counts.exits


PIECES = f"{IMPORT}@composite\ndef sums(x): return [x.sum(axis) for axis in range(x.ndim)]\n"


@pytest.mark.parametrize(
    "use", ["a, b = sums(x); return a[:3] + b", "return sums(x)", "s = sums(x); s.append(x[0]); return s[-1] + s[0]"]
)
def test_it_gives_a_list(use):
    function = check(f"{PIECES}def f(x): {use}", (X,))
    assert "sums" in str(stage(function, "name sizes", X))


def test_it_gives_nothing():
    text = f"{IMPORT}@composite\ndef need(x, rank: int) -> None: assert x.ndim == rank\n"
    check(f"{text}def f(x): return need(x, 2), x * 2", (X,))
    check(f"{text}def f(x): return need(x, 1), x * 2", (X,), placement=None)


TURNED = f"{IMPORT}AXES = [1, 0]\n@composite\ndef turned(x, axes: list[int] = AXES): return x.transpose(axes) * 2\n"


def test_a_list_attribute_has_a_default_that_may_be_edited():
    function = check(f"{TURNED}def f(x): return turned(x), turned(x, [0, 1])", (X,))
    function.py_func.__globals__["AXES"].reverse()
    assert function(X)[0].shape == X.shape


def test_a_list_attribute_may_be_the_callers():
    check(f"{TURNED}def f(x, axes): return turned(x, axes)", (X, [1, 0]), (X, [0, 1]), (X, [1, 0]))


def test_it_takes_the_callers_list_of_arrays():
    text = f"{BLEND}@composite\ndef joined(parts: list[np.ndarray]): return np.concatenate(parts)\n"
    calls = ([X, X[0], 2 * X],), ([X, X.astype(int)],)
    check(f"{text}def f(parts): return blend(parts, 'mean')", *calls)
    check(f"{text}PARTS = [np.ones(3), np.arange(4)]\ndef f(x): return joined(PARTS) * x[0, 0]", (X,))
    check(f"{text}def f(parts): return blend(parts)", ([X, 1.0],), placement="python")


def test_a_long_list_is_looped_over():
    text = """
    @composite
    def total(parts: list[np.ndarray]):
        result = parts[0]
        for part in parts[1:]:
            result = result + part
        return result
    def f(parts): return total(parts), total([part * 2 for part in parts])
    """
    check(IMPORT + textwrap.dedent(text), ([X * k for k in range(40)],))


@pytest.mark.parametrize(
    "body", ["parts.append(x); return x + 1", "seen.append(1); return x * len(seen)", "return parts"]
)
def test_a_change_to_a_list_is_not_lost(body):
    text = f"{IMPORT}@composite\ndef op(x, parts: list[np.ndarray], seen: list[int] = []): {body}\n"
    check(f"{text}def f(x, p): return op(x, p), op(x, p) is p", (X, [X]), (X, [X]), placement=None)


@pytest.mark.parametrize("preface", ["", "from __future__ import annotations\n"])
def test_an_annotated_dtype_is_enforced(preface):
    cell = nbcompiler.define(f"""{preface}import numpy as np
from nbcompiler import Array, composite
@composite
def op(x: Array[np.float32], rest: list[Array[int, "n"]] | None = None): return x * 2
def f(x, rest): return op(x, rest)""")
    single = X.astype(np.float32)
    assert worst_placement(cell.f, single, (np.arange(3),)) == "native"
    for function in (cell.f, cell.op):
        np.testing.assert_array_equal(function(single, None), 2 * single, strict=True)
        with pytest.raises(TypeError, match=r"x must be Array\[float32\], not float64"):
            function(X, None)
        with pytest.raises(TypeError, match=r"rest must be list of Array\[int, 'n'\], not int64 of rank 2"):
            function(single, (np.eye(2, dtype=int),))


def test_script_compiles_the_op_itself():
    function = nbcompiler.script(nn.softmax)
    with crossings() as counts:
        np.testing.assert_allclose(function(X, axis=0), nn.softmax(X, 0), 1e-14)
    assert (counts.entries, counts.exits, worst_placement(function, X)) == (1, 0, "native")
    assert (function.__name__, function.__doc__) == ("softmax", nn.softmax.__doc__)
    assert "linalg.generic" in function.to_mlir(X)
    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(function))(X), function(X))


def test_only_the_attribute_that_is_branched_on_is_compiled_in():
    function, image = nbcompiler.script(nn.max_pool), X[None, None]
    for kernel, padding in ((2, (1, 0)), (3, (1, 0)), (2, (0, 0))):
        np.testing.assert_array_equal(function(image, kernel, 1, padding), nn.max_pool(image, kernel, 1, padding))
        assert worst_placement(function, image, kernel, 1, padding) == "native"
    assert len(dispatcher_of(function).variants) == 2


def test_a_function_with_no_module():
    exec("def double(x): return 2 * x", namespace := {})
    function = compiled("def f(x): return double(x)")
    function.py_func.__globals__["double"] = composite(namespace["double"])
    assert worst_placement(function, X) == "native"
    np.testing.assert_array_equal(function(X), 2 * X)


def test_defining_it_again_takes_effect():
    for body, want in (("x + 1", X + 1), ("x.sum(0)", X.sum(0))):
        function = check(f"{IMPORT}@composite\ndef again(x): return {body}\ndef f(x): return again(x)", (X,))
        np.testing.assert_array_equal(function(X), want)


def test_an_edited_helper_takes_effect():
    function = compiled(
        f"{IMPORT}def step(x): return x + 1\n@composite\ndef op(x): return step(x)\ndef f(x): return op(x)"
    )
    np.testing.assert_array_equal(function(X), X + 1)
    function.py_func.__globals__["step"] = np.negative
    np.testing.assert_array_equal(function(X), -X)
