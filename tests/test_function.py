"""`script`, `define` and the methods of a compiled function."""

import gc
import inspect
import sys
import weakref
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import nbcompiler
from tests.graphs import dispatcher_of, worst_placement
from tests.oracle import check, compiled
from tests.processes import output_of

SCALE = 2.0


def weigh(x, weight=3, *, shift=0.0):
    """A docstring."""
    return x * weight * SCALE + shift


def test_script_keeps_the_face_of_the_function():
    function = nbcompiler.script(weigh)
    assert (function.py_func, function.__name__, function.__doc__) == (weigh, "weigh", "A docstring.")
    assert inspect.signature(function) == inspect.signature(weigh)


@pytest.mark.parametrize(
    ("args", "kwargs"), [((1.0,), {}), ((1.0, 4), {}), ((1.0,), {"shift": 0.5}), ((), {"weight": 5, "x": 2.0})]
)
def test_defaults_and_keywords(args, kwargs):
    assert nbcompiler.script(strict=True)(weigh)(*args, **kwargs) == weigh(*args, **kwargs)


def test_defaults_can_be_read_and_replaced():
    function = compiled("def f(x=3):\n    return x * 2", strict=True)
    assert (function(), function.__defaults__) == (6, (3,))
    function.__defaults__ = (5,)
    assert function() == 10


def test_a_function_that_has_run_can_be_sent_with_cloudpickle():
    function = check("def f(x):\n    return np.sqrt(x) * 2", (np.ones(3),))
    twin = cloudpickle.loads(cloudpickle.dumps(function))
    assert (twin(np.full(3, 4.0)).tolist(), worst_placement(twin, np.ones(3))) == ([4.0] * 3, "native")


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a pickled function holds the bytecode of one version")
def test_a_pickle_of_the_first_format_opens_and_is_native():
    """It was made by cloudpickle at 3ae0cd5, of a function that calls a compiled helper."""
    script = f"""
        import pickle, numpy as np
        function = pickle.loads(bytes.fromhex({(Path(__file__).parent / "first_format.hex").read_text()!r}))
        print(function(np.ones(3)).tolist(), {{line.placement for line in function.explain(np.ones(3)).lines}})
    """
    assert output_of(script) == "[7.0, 7.0, 7.0] {'native'}\n"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a pickled function holds the bytecode of one version")
def test_a_pickle_of_the_first_format_finds_the_modules_that_it_names():
    """This one uses a composite of its own, the markers, `nn` and tasks. None of their modules may move."""
    script = f"""
        import pickle, numpy as np
        function = pickle.loads(bytes.fromhex({(Path(__file__).parent / "first_format_with_ops.hex").read_text()!r}))
        print(function(np.ones(2)).tolist())
    """
    assert output_of(script) == "[4.0, 4.0]\n"


def test_compiling_does_not_keep_the_first_calls_arguments_alive():
    function, x = nbcompiler.script(weigh), np.ones(3)
    gone = weakref.ref(x)
    gc.disable()
    try:
        function(x)
        del x
        assert gone() is None
    finally:
        gc.enable()


def test_a_changed_global_is_seen_without_compiling_again(monkeypatch):
    function = nbcompiler.script(weigh, strict=True)
    for scale in range(20):
        monkeypatch.setitem(globals(), "SCALE", float(scale))
        assert function(np.ones(3))[0] == 3 * scale
    assert dispatcher_of(function).compilations <= 2


def test_a_replaced_helper_is_seen():
    module = nbcompiler.define("def helper(x): return x + 1\ndef f(x): return helper(x) * 2", strict=True)
    assert module.f(1) == 4
    module.helper = nbcompiler.define("def helper(x): return x - 1").helper
    assert module.f(1) == 0


def test_a_new_size_does_not_compile_again():
    function = check("def f(x):\n    return x * 2", *((np.ones((n, n + 1)),) for n in (9, 30, 17)))
    assert dispatcher_of(function).compilations == 1


def unaligned(values):
    array = np.ndarray(values.shape, values.dtype, bytearray(values.nbytes + 1), 1)
    array[:] = values
    return array


ODD_ARRAYS = {
    "masked": lambda x: np.ma.masked_less(x, 2),
    "matrix": np.asmatrix,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": unaligned,
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "float16": lambda x: x.astype(np.float16),
    "complex": lambda x: x + 1j,
    "object": lambda x: x.astype(object),
    "timedelta": lambda x: x.astype(int).astype("m8[s]"),
    "a field of records": lambda x: np.rec.fromarrays([x.astype("i4"), x])["f1"],
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make_odd", ODD_ARRAYS.values(), ids=ODD_ARRAYS)
def test_an_odd_array_keeps_its_meaning_after_a_call_with_a_plain_one(make_odd):
    source, x = "def f(x):\n    y = (x + x).sum(axis=0)\n    x[0] += x[1]\n    return y", np.arange(6.0).reshape(3, 2)
    function = check(source, (x,), lambda: (make_odd(x.copy()),), (x,), placement=None)
    assert worst_placement(function, x) == "native"


def test_errstate_makes_native_code_raise():
    function = check("def f(x):\n    return 1 / x", (np.zeros(3),))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        function(np.zeros(3))


def test_looking_at_a_function_runs_none_of_it(capsys):
    function, x = compiled("def f(x):\n    x[0] = 5\n    print('ran')"), np.zeros(3)
    function.stages(x), function.explain(x), function.graph.lint()
    assert (x[0], capsys.readouterr().out) == (0, "")


def test_explain_names_the_line_and_the_reason():
    explanation = compiled("def f(x):\n    y = x * 2\n    return repr(y)").explain(np.ones(3))
    assert [(line.number, line.placement) for line in explanation.lines] == [(3, "native"), (4, "python")]
    assert "repr" in " ".join(explanation.lines[1].remarks)


def test_strict_refuses_before_anything_is_written():
    function, x = compiled("def f(x):\n    x[0] = 1\n    return repr(x)", strict=True), np.zeros(3)
    for _ in range(2):
        with pytest.raises(nbcompiler.CompileError, match=r"line 4, in f\n +return repr\(x\)\n +\^"):
            function(x)
    assert not x.any()


def test_a_function_with_no_source_runs_as_python():
    function = nbcompiler.script(eval("lambda x: x + 1"))
    assert (function(1), worst_placement(function, 1)) == (2, "python")


@pytest.mark.parametrize(
    ("attempt", "error"),
    [(lambda: nbcompiler.script(np.sin), TypeError), (lambda: nbcompiler.script(weigh, device="tpu"), ValueError)],
)
def test_misuse_is_refused(attempt, error):
    with pytest.raises(error):
        attempt()


def test_script_and_define_import_no_ipython():
    program = """
        import sys, textwrap
        import nbcompiler
        print(nbcompiler.define("def f(n):\\n    return n * n", strict=True).f(7))
        print(nbcompiler.script(textwrap.dedent)(" a"))
        print([name for name in ("IPython", "ipywidgets", "anywidget") if name in sys.modules])
    """
    assert output_of(program).split() == ["49", "a", "[]"]


def test_scipy_is_imported_only_for_the_programs_and_graphs_that_use_it():
    script = """
        import sys, numpy as np, nbcompiler
        print("scipy.special" in sys.modules)
        f = nbcompiler.define("import scipy\\ndef f(x): return scipy.special.expit(x) + 1").f
        print([line.placement for line in f.explain(np.ones(9)).lines])
        nbcompiler.ir.parse("graph(%x): %y = nn::relu(%x) return (%y)").lint()
    """
    assert output_of(script) == "False\n['native']\n"
