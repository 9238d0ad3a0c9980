import numpy as np
import pytest

import nbcompiler
from nbcompiler.library.composite import composite, composite_of
from tests.oracle import check, compiled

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
    ("body", "reason"),
    [
        ("return x if x.sum() > 0 else -x", "only a run can tell"),
        ("print(x.ndim); return x", "it uses print"),
        ("return x * SCALE", "it uses SCALE"),
        ("x[0] += 1; return x", "writes to one of its inputs"),
        ("return x * len(str(x))", "only a run can tell"),
        ("import math; return x * math.pi", "it imports math"),
        ("global SCALE; SCALE = 1; return x", "sets a variable outside"),
        ("try: return x * float(x[0, 0])\n    except Exception: return x", "only a run can tell"),
        ("raise KeyError('no')", "it raises KeyError"),
    ],
)
def test_what_cannot_be_traced_runs_as_python_and_says_why(body, reason):
    text = f"{IMPORT}SCALE = 3\n@composite\ndef op(x):\n    {body}\ndef f(x): return op(x) + 1"
    assert reason in str(check(text, (X,), placement="python").explain(X))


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
