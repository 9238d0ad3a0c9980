"""The data of the Plan and the Loops views."""

import numpy as np
import pytest

import nbcompiler
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.shapes import Shapes
from nbcompiler.ir.control import Loop
from nbcompiler.ir.types import Array
from tests.machines import small_machine
from tests.oracle import compiled

STEP = """
def blur(u):
    return 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])

def f(u, steps):
    for step in range(steps):
        mean = blur(u)
        u[1:-1, 1:-1] = mean * mean
    spread = np.linalg.svd(u)[1]
    return hex(id(spread))
"""
SQUARE = np.ones((128, 128))


def loops_of(shown, stage=-1):
    """The text, the notes by row, and the pictures."""
    loops = shown["loops"]
    rows = [loops["rows"][index] for _, indices in loops["stages"][stage] for index in indices]
    texts = ["".join(row["runs"][1::2]) for row in rows]
    pictures = [loops["nests"][nest]["picture"] for nest, _ in loops["stages"][stage] if nest is not None]
    return texts, [[text for _, text in row["notes"]] for row in rows], list(filter(None, pictures))


@pytest.fixture(scope="module")
def step():
    explorer = compiled(STEP).explore(SQUARE, 7)
    explorer.disabled = ["tile time steps"]
    return explorer


def test_a_tiled_loop_is_one_card_and_its_loops_say_what_they_are():
    with small_machine():
        shown = compiled(STEP).explore(SQUARE, 7)._shown
    repeat = shown["plan"]["items"][0]
    assert repeat["facts"] == [("free", "7 times, 1 at a time")] and len(repeat["items"]) == 1
    texts, notes, _ = loops_of(shown)
    counters = [text.split()[1] for text, said in zip(texts, notes) if said]
    assert counters[:5] == ["tile", "phase", "band", "chunk", "step"]


def test_the_plan_has_a_card_for_each_piece_and_says_why_an_array_is_stored(step):
    repeat, *others = step._shown["plan"]["items"]
    assert (repeat["kind"], repeat["facts"]) == ("repeat", [("free", "7 times")])
    fused, copy = repeat["items"]
    assert (fused["lines"], fused["arrays"]) == ("lines 3, 8", "reads u; writes #1; never stores mean")
    assert copy["arrays"] == "reads #1; writes u" and ("order", "only copies") in copy["facts"]
    assert {("library", "line 9"), ("python", "line 10")} <= {(card["kind"], card["lines"]) for card in others}
    temporary = step._shown["plan"]["temporaries"][0]
    assert (temporary["name"], temporary["bytes"]) == ("#1", 126 * 126 * 8)
    assert "may read elements that it also writes" in temporary["why"]


def test_loops_start_at_lowering_and_have_the_users_names(step):
    lowering = step.stage_names.index("lower to loops")
    assert not loops_of(step._shown, lowering - 1)[0] and loops_of(step._shown, lowering)[0]
    texts, notes, _ = loops_of(step._shown)
    assert texts[:4] == [
        "for step in range(steps):",
        "    tmp = empty(n - 2, m - 2)",
        "    for i in range(n - 2):",
        "        for j in range(m - 2):",
    ]
    assert (notes[0], notes[3]) == (["in order"], ["any order", "vectors"])


@pytest.mark.parametrize(
    "source",
    [
        STEP.partition("spread")[0] + "return u",
        """
def f(u, steps):
    v, scale = u + 1, 1 / steps
    for _ in range(steps):
        total = (u * v).sum()
        if total > 1e9:
            break
        u, v = v * scale - u / total, u - (v - u.T)
    return u + v
""",
        """
def f(u, steps):
    for i in range(1, len(u) - 1):
        k, z = 0, u[i, 0]
        while k < steps and z < 3:
            z, k = z * z + 0.3, k + 1
        for j in range(1, u.shape[1]):
            u[i, j] = u[i, j - 1] * z - u[i - 1, j] / (j - (i - 20))
    return u
""",
    ],
    ids=["stencil", "swap", "recurrence"],
)
def test_the_pseudocode_of_each_stage_computes_what_the_function_does(source):
    function, u = compiled(source), np.random.default_rng(0).random((9, 9))
    want, shown = function.py_func(u.copy(), 3), function.explore(u, 3)._shown
    listings = {tuple(loops_of(shown, stage)[0]) for stage in range(len(shown["stages"]))} - {()}
    assert listings
    for texts in listings:
        names = {"u": u.copy(), "steps": 3, "n": 9, "m": 9, "float64": np.float64, "empty": lambda *n: np.empty(n)}
        exec("\n".join(texts).replace("\N{PRIME}", "_"), names)
        arrays = [value for value in names.values() if np.shape(value) == want.shape]
        assert any(np.allclose(value, want, rtol=1e-5) for value in arrays), "\n".join(texts)


@pytest.mark.parametrize(
    ("loops", "statement", "caption"),
    [
        (["i in range(128)", "j in range(128)"], "a[i, j] = i + j", "a: row by row"),
        (["j in range(128)", "i in range(j)"], "a[i, j] = i + j", "a: column by column"),
        (["d in range(1, 128)", "i in range(1, d)"], "a[i, d - i] = a[i - 1, d - i] + 1", "a: a wavefront"),
        (
            ["p in range(0, 128, 32)", "q in range(0, 128, 32)", "i in range(p, p + 32)", "j in range(q, q + 32)"],
            "a[i, j] = i + j",
            "a: tiles 32 wide",
        ),
    ],
)
def test_the_picture_follows_the_nests_own_indices(loops, statement, caption):
    lines = [*(f"for {loop}:" for loop in loops), statement]
    source = "def f(a):\n" + "\n".join("    " * depth + line for depth, line in enumerate(lines, 1))
    (picture,) = loops_of(compiled(source).explore(SQUARE)._shown)[2]
    assert picture["caption"].startswith(caption)
    assert picture["needs"] == ([[0, -1]] if "wavefront" in caption else [])


def test_a_loop_says_which_iterations_it_needs():
    source = (
        "def f(a):\n    for i in range(2, len(a)):\n        for j in range(128):\n            a[i, j] += a[i - 2, j]"
    )
    explorer = compiled(source).explore(SQUARE)
    _, notes, _ = loops_of(explorer._shown, explorer.stage_names.index("lower to loops"))
    assert [notes[0], notes[1][0]] == [["needs a from 2 back"], "any order"]


def test_work_on_objects_is_shown_as_the_users_lines_and_containers_by_their_python_types():
    source = "def f(grid, n):\n    for k in range(n):\n        for row in grid:\n            row[0] += k"
    explorer = compiled(source).explore([[1, 2], [3]], 100_000)
    assert loops_of(explorer._shown)[0] == [line[4:] for line in source.splitlines()[1:]]
    assert "list[list[int]]" in {type_["text"] for type_ in explorer._shown["types"]}
    inference = explorer._shown["stages"][explorer.stage_names.index("infer types")]
    assert "adopt containers" in explorer.stage_names and inference["counts"]["retyped"]


def test_an_array_loop_among_the_users_lines_calls_their_counter_by_its_name():
    source = "def f(x, seen):\n    for day in range(20, len(x)):\n        seen.append(x[day - 20 : day].sum())"
    texts = loops_of(compiled(source).explore(np.ones(500), [0.0])._shown)[0]
    assert any("x[i + day - 20]" in text for text in texts), texts


@pytest.mark.parametrize(("step", "size"), [("np.tanh(x) @ w", None), ("np.tanh(x) * 2", 30)])
def test_an_array_that_a_loop_carries_keeps_its_first_size_only_if_the_loop_does(step, size):
    source = (
        f"def f(x, ws):\n    for w in ws:\n        y = np.exp(x)\n        x = {step} + y.sum() + y[0, 1]\n    return x"
    )
    explorer = compiled(source).explore(np.ones((40, 30)), [np.ones((30, 50)), np.ones((50, 20))])
    graph = explorer.compilation.stages[-1].graph
    extents = Extents(graph, Shapes(explorer.compilation), explorer.compilation.subject)
    loop = next(Loop(node) for node in graph.find("prim::Region")[0].subgraph.block if node.kind == "prim::Loop")
    (carried,) = (each.param for each in loop.carried if isinstance(each.param.type, Array))
    assert extents.shape(carried) == [40, size]


def test_a_function_for_the_gpu_has_a_plan_and_loops():
    f = nbcompiler.define("def f(x):\n    return (x * 2).sum(axis=1)", device="cuda").f
    shown = f.explore(SQUARE)._shown
    assert ("threads", "GPU") in shown["plan"]["items"][0]["facts"]
    assert any(note.startswith("across") for notes in loops_of(shown)[1] for note in notes)
