"""What the explorer shows and does, through its Python interface."""

import gc
import json
import weakref

import numpy as np
import pytest
from traitlets import TraitError

import nbcompiler
from nbcompiler.explore.check import check
from nbcompiler.explore.document import document
from nbcompiler.explore.effects import UnknownEffects
from nbcompiler.explore.generated import machine_code
from nbcompiler.explore.sandbox import CannotRun, faithful_copies
from nbcompiler.pipeline import OPTIONAL
from tests.oracle import PRELUDE, compiled

SOFTMAX = """
def f(x, w):
    e = np.exp(x * w - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
"""
X, W = np.linspace(0, 1, 12, dtype=np.float32).reshape(3, 4), np.ones(4, np.float32)


@pytest.fixture
def softmax():
    return compiled(SOFTMAX).explore(X, W)


def shown(explorer):
    return document(explorer.compilation)


def swap_operands(graph):
    for node in graph.find("scalar::sub"):
        node.set_inputs(node.inputs[::-1])


def test_it_opens_at_a_named_stage_and_its_summary_holds_that_graph(softmax):
    assert "prim::FusionGroup" in softmax._summary["text/html"]
    assert softmax.at("infer_types").stage_names[softmax.stage] == "infer types"
    assert "np::exp" in softmax._summary["text/html"] and "prim::FusionGroup" not in softmax._summary["text/html"]
    with pytest.raises(ValueError, match="choose from emit, convert to ssa"):
        softmax.at("fusion")


def test_shapes_have_symbols_and_sizes(softmax):
    page = shown(softmax)
    assert page["parameters"] == [["x", "f32[n=3, m=4]"], ["w", "f32[k=4]"]]
    facts = next(type_["facts"] for type_ in page["types"] if type_["text"] == "f32[n=3, m=4]")
    assert facts == {"dtype": "float32", "strides": "(16, 4) bytes", "device": "cpu", "bytes": "48"}
    broadcasts = {operand.get("broadcast") for part in page["parts"] for operand in part["inputs"]}
    assert "%w is broadcast from f32[k=4] to f32[n=3, m=4]" in broadcasts
    assert page["notice"] is None


@pytest.mark.parametrize(("expression", "verb"), [("a + b", "broadcast"), ("a @ b", "match")])
def test_it_opens_on_shapes_that_do_not_fit(expression, verb):
    explorer = compiled(f"def f(a, b):\n    return {expression}").explore(X, np.ones(5))
    both = "%a is f32[n=3, m=4] and %b is f64[k=5]"
    assert shown(explorer)["notice"]["text"] == f"Shapes do not fit on line 3. {both}: 4 and 5 do not {verb}."
    assert explorer.stage_names[explorer.stage] == "specialise"
    assert explorer.selection in {str(node.id) for node in explorer.graph.walk() if len(node.inputs) == 2}


def test_a_function_with_no_call_shows_its_front_end():
    explorer = compiled(SOFTMAX).explore()
    assert {stage["phase"] for stage in shown(explorer)["stages"]} == {"front end"}
    assert "%explore f(x, w)" in shown(explorer)["notice"]["text"]
    with pytest.raises(CannotRun):
        explorer.check()
    with pytest.raises(TypeError, match="missing"):
        compiled(SOFTMAX).explore(X)


@pytest.mark.parametrize(
    ("broken", "message"),
    [(lambda graph: 1 / 0, "ZeroDivisionError"), (lambda graph: graph.find("np::exp")[0].destroy(), "LintError")],
)
def test_a_failed_compile_shows_the_stages_before_it(softmax, broken, message):
    softmax.add_pass(broken, after="infer types")
    assert softmax.stage_names[softmax.stage :] == ["infer types"]
    assert shown(softmax)["notice"]["text"].startswith(f"“<lambda>” failed: {message}")
    verdict = softmax.check()
    assert verdict.culprit == "<lambda>" and verdict.message.startswith(f"“<lambda>” failed: {message}")


def test_source_is_shaded_and_has_its_helpers():
    source = "def g(x):\n    return x * 2\n\ndef f(x):\n    y = g(x) + 1\n    print(y)\n    return np.linalg.inv(y)"
    rows = shown(compiled(source).explore(X))["source"]
    placements = {row["number"]: row["placement"] for row in rows}
    assert placements == {2: None, 3: "native", 5: None, 6: "native", 7: "python", 8: "library"}


def test_check_names_the_first_wrong_pass(softmax):
    assert softmax.check().culprit is None
    verdict = softmax.add_pass(swap_operands, after="fuse arrays").check()
    assert verdict.culprit == softmax.stage_names[softmax.stage] == "swap operands"
    assert "the result holds" in verdict.message


def test_a_pass_replaces_its_earlier_version(softmax):
    def mine(graph):
        graph.find("scalar::exp")[0].remark("seen")

    softmax.add_pass(mine, after="decompose").add_pass(mine, after="fuse arrays")
    assert softmax.stage_names.count("mine") == 1
    assert [text for _, text in shown(softmax)["stages"][softmax.stage]["remarks"]] == ["seen"]
    with pytest.raises(ValueError, match="no pass named 'nothing'"):
        softmax.add_pass(mine, after="nothing")


def test_lambdas_are_passes_of_their_own_and_each_experiment_keeps_its_time(softmax, monkeypatch):
    monkeypatch.setattr("nbcompiler.explore.profile.ENOUGH_SECONDS", 0.01)
    softmax.profile()
    softmax.add_pass(lambda graph: None, after="decompose").add_pass(lambda graph: None, after="fuse arrays")
    assert softmax.stage_names[softmax.stage] == "<lambda> 2" and "<lambda>" in softmax.stage_names
    softmax.profile()
    assert list(softmax.reports["timings"]) == ["all passes", "with <lambda>, with <lambda> 2"]
    assert "The time of each line" in softmax._summary["text/html"]


def test_check_gives_pythons_own_error_and_its_line():
    verdict = compiled("def f(x):\n    y = x + 1\n    return y[7]").explore(W).check()
    assert verdict.error == "IndexError on line 4: index 7 is out of bounds for axis 0 with size 4"
    assert verdict.message.startswith(f"Python itself raises {verdict.error}.") and verdict.culprit is None


def test_each_optional_pass_can_be_switched_off(softmax):
    on_the_cpu = sorted(OPTIONAL.intersection(softmax.stage_names))
    for disabled in *([name] for name in on_the_cpu), on_the_cpu:
        softmax.disabled = disabled
        assert not any(stage["counts"] for stage in shown(softmax)["stages"] if stage["name"] in disabled)
        assert softmax.check().message.endswith("agree with Python. The machine code agrees too.")
    with pytest.raises(TraitError, match="cannot be switched off"):
        softmax.disabled = ["decompose"]
    with pytest.raises(TraitError, match="stage must be from 0"):
        softmax.stage = 999


def test_check_and_profile_leave_no_trace(capsys):
    module = nbcompiler.define(
        PRELUDE + "calls, table, rng = 0, np.zeros(4), np.random.default_rng(0)\n"
        "def f(x):\n"
        "    global calls\n"
        "    calls += 1\n"
        "    x += np.random.rand(4) + rng.random(4)\n"
        "    table[:] = x\n"
        "    print('hello')\n"
    )
    x, states = np.zeros(4), lambda: repr((np.random.get_state(), module.rng.bit_generator.state))
    before, explorer = states(), module.f.explore(x)
    with pytest.raises(UnknownEffects, match=r"Line [68] calls"):
        explorer.check()
    assert explorer.check(allow_effects=True).culprit is None
    assert explorer.profile(allow_effects=True).costs
    assert (module.calls, x.any(), module.table.any(), states(), capsys.readouterr().out) == (0, 0, 0, before, "")
    assert "print" not in vars(module)


def test_an_except_clause_needs_consent_and_is_then_checked():
    source = "def f(n):\n    for i in range(n):\n        try:\n            n += 1 // i\n"
    explorer = compiled(source + "        except ZeroDivisionError:\n            n = 0\n    return n").explore(3)
    with pytest.raises(UnknownEffects):
        explorer.check()
    assert explorer.check(allow_effects=True).message.endswith("The machine code agrees too.")


def test_copies_keep_strides_and_overlaps():
    base = np.arange(12.0).reshape(3, 4)
    whole, part = faithful_copies([base, base[::-1, 1::2]])
    assert part.strides == (-32, 16) and part.tolist() == base[::-1, 1::2].tolist()
    assert np.shares_memory(whole, part) and not np.shares_memory(whole, base)


def test_check_gives_up_on_a_stage_that_never_ends():
    def count_down(graph):
        graph.find("py::iadd")[0].kind = "py::isub"

    f = compiled("def f(n):\n    i = 0\n    while i < n:\n        i += 1\n    return i")
    explorer = f.explore(3).add_pass(count_down, after="infer types")
    verdict = check(explorer.compilation, seconds=1)
    assert verdict.stages[explorer.stage :] == ["slow"]
    assert "machine code" not in verdict.message


def test_profile_counts_calls_and_allocations():
    f = compiled("def f(x):\n    y = x * 2 + 1\n    return np.linalg.svd(y[:4, :4])[1]")
    x = np.ones((500, 500))
    explorer = f.explore(x)
    kinds = {str(node.id): node.kind for node in explorer.compilation.stages[-1].graph.walk()}
    region, *others = explorer.profile(allow_effects=True).costs
    assert (kinds[region.node], region.calls) == ("prim::Region", 1)
    assert x.nbytes <= region.allocated < 1.1 * x.nbytes
    assert "prim::LibraryCall" in {kinds[cost.node] for cost in others}


def test_loops_say_whether_they_were_vectorised():
    def remarks(source):
        return list(machine_code(compiled(source).explore(W).compilation.stages[-1].graph)["vectors"].values())

    assert remarks("def f(x):\n    return x * 2")[0].startswith("LLVM vectorised this loop")
    (serial,) = remarks("def f(x):\n    s = x[0]\n    for v in x:\n        s = s * v + v\n    return s")
    assert serial.startswith("not vectorised: each iteration needs s from")


def test_a_small_function_adds_little_to_a_notebook(softmax):
    saved = json.dumps([softmax.get_state(), softmax.layout.get_state(), softmax._summary], indent=1)
    assert len(saved) < 300_000


def test_a_closed_explorer_is_freed():
    explorer = compiled(SOFTMAX).explore(X, W)
    references = weakref.ref(explorer), weakref.ref(explorer.layout)
    explorer.close()
    del explorer
    gc.collect()
    assert [reference() for reference in references] == [None, None]
