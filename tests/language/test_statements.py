import numpy as np
import pytest

import nbcompiler
from tests.oracle import PRELUDE, check, compiled, observe, plain

SCOPE = """
class Scope:
    def __init__(self, log, tag, swallows=False): self.log, self.tag, self.swallows = log, tag, swallows
    def __enter__(self):
        self.log.append(self.tag)
        return self.tag
    def __exit__(self, kind, error, trace):
        self.log.append(-self.tag if kind is None else -100)
        return self.swallows
"""


def test_with_on_a_class_is_native_and_exits_once_on_every_way_out():
    source = f"""{SCOPE}
def g(log, how):
    for i in range(1, 4):
        with Scope(log, i, how == 4) as tag, Scope(log, 10 * i):
            last = tag
            if tag == 2:
                if how == 0: continue
                if how == 1: break
                if how == 2: return tag
                last = 1 // (how - how)
            log.append(0)
        log.append(last)
    return -1
def f(how):
    log = []
    return g(log, how), log
"""
    f = check(source, *((how,) for how in range(5)), stages=True, leaves=True)
    assert f.graph is not None and f.stages(0)[0].graph.find("py::call")


def test_a_handler_sees_the_variables_of_a_native_loop_that_failed():
    source = """
    def f(a, n):
        total = 0.0
        try:
            for i in range(n):
                total += a[i]
        except IndexError as error:
            return "stopped", i, total, type(error).__name__
        else:
            total *= 2
        finally:
            a[0] = -1
        return total
    """
    f = check(source, (np.arange(4.0), 3), (np.arange(4.0), 9), placement="python", stages=True)
    placements = {line.text.strip(): line.placement for line in f.explain(np.arange(4.0), 3).lines}
    assert placements["total += a[i]"] == placements["for i in range(n):"] == "native"
    assert placements["except IndexError as error:"] == "python"


def test_jumps_out_of_handlers_and_finally():
    source = """
    def f(n):
        log = 0
        for i in range(n):
            try:
                try:
                    log = log * 10 + 6 // (i - 1)
                except ZeroDivisionError:
                    continue
                if i == 3:
                    break
            finally:
                log += 1
        return log
    """
    check(source, (1,), (3,), (6,), placement="python")


def test_errstate_applies_inside_its_block_only():
    source = "def f(a):\n    with np.errstate(divide='raise'):\n        r = 1 / a\n    return r / (a - 1)"
    check(source, (np.array([1.0, 2.0]),), (np.array([0.0]),), placement="library")


def test_many_overflow_checks_on_one_integer_become_one():
    lines = "".join(f"    y += float(x * {k}) + float(x - {k})\n" for k in range(2, 12))
    edges = [sign * (2**63 // 11) + step for sign in (1, -1) for step in (-1, 0, 1)]
    f = check(f"def f(x):\n    y = 0.0\n{lines}    return y", *((x,) for x in (3, *edges)), leaves=True)
    assert len(f.stages(3)[-1].graph.find("prim::Guard")) == 1


def test_a_long_elif_chain_is_native():
    arms = "".join(f"    elif x == {k}:\n        y = {k * k}\n" for k in range(1, 300))
    check(f"def f(x):\n    if x == 0:\n        y = -1\n{arms}    return y", (0,), (150,), (299,), (300,))


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        ("int", np.int32(1), 1.5),
        ("float", 1, None),
        ("Optional[float]", None, np.ones(2)),
        ("np.ndarray | None", np.ones(2), 1),
        ("Array[np.float32, 'n', 'm']", np.ones((2, 2), np.float32), np.ones((2, 2))),
        ("int = None", None, 1.5),
        ("tuple[int, float]", (1, 2), (1.0, 2)),
        ("'list[int]'", [1], (1,)),
        ("list[int]", [1], [1.5]),
        ("Optional[list[list[float]]]", [[1]], [["a"]]),
        ("dict[str, np.ndarray]", {"a": np.ones(2)}, {"a": 1}),
        ("set[str]", set(), {1}),
    ],
)
def test_annotations_are_checked_and_never_convert(annotation, good, bad):
    source = f"from typing import Optional\nfrom nbcompiler import Array\ndef f(x: {annotation}): return x"
    f, lenient = compiled(source, strict=True), compiled(source)
    assert type(f(good)) is type(good)
    for refusing in (f, lenient) if "Array" in annotation else (f,):
        with pytest.raises(nbcompiler.CompileError, match="x is annotated as"):
            refusing(bad)
    assert "Array" in annotation or lenient(bad) is bad


@pytest.mark.parametrize("body", ["y: int = x; return y", "return annotate(int, x)", "return g(x)"])
def test_annotations_inside_a_function(body):
    source = f"from nbcompiler import annotate\ndef g(x) -> int: return x\ndef f(x): {body}"
    f = compiled(source, strict="annotate" not in body)
    assert f(2) == 2
    with pytest.raises(nbcompiler.CompileError, match="annotated as int, but it is float"):
        f(2.5)


def test_loose_hints_are_ignored_as_python_ignores_them():
    source = """
        def sigmoid(z: float) -> float:
            return 1 / (1 + z * z)
        def f(x: list):
            n: int = 1e3
            return sigmoid(x) * n
    """
    check(source, (np.arange(3.0),))


@pytest.mark.parametrize("typo", ["np.sqr(x)", "x.summ()", "x[0].reel", "np.linalg.nrm(x)", "undefined(x)"])
def test_a_typo_under_strict_raises_pythons_error(typo):
    source = f"def f(x):\n    for i in range(3):\n        y = {typo}\n        x = y * 2\n    return x"
    want, got = (observe(f, (np.ones(3),)) for f in (plain(PRELUDE + source)["f"], compiled(source, strict=True)))
    assert want.raised[0] in ("AttributeError", "NameError")
    assert (got.raised, got.message) == (want.raised, want.message)


def test_a_typo_does_not_excuse_other_lines_under_strict():
    with pytest.raises(nbcompiler.CompileError, match=r"repr\(\) is called as it is"):
        compiled("def f(x):\n    y = np.sqr(x)\n    return repr(x)", strict=True)(np.ones(3))


@pytest.mark.parametrize("body", ["xs: list[int] = []; xs.append(x)", "xs: dict[int, int] = {0: x}"])
def test_the_items_of_a_local_container_are_checked(body):
    f = compiled(f"def f(x): {body}; return len(xs)", strict=True)
    assert f(2) == 1
    with pytest.raises(nbcompiler.CompileError, match="but it holds float"):
        f(2.5)


def test_a_list_is_not_judged_by_what_it_held_earlier():
    check("def f(xs):\n    xs[0] = 1\n    ys: list[int] = xs\n    return ys", (["a"],), placement="python")


def test_an_interface_is_checked():
    f = compiled("""
    import nbcompiler
    @nbcompiler.interface
    class Solid:
        def volume(self, scale: float) -> float: ...
    class Cube:
        def volume(self, scale): return scale ** 3
    class Square:
        def volume(self): return 0
    def f(s: Solid): return s.volume(2.0)
    """)
    classes = f.py_func.__globals__
    assert f(classes["Cube"]()) == 8
    with pytest.raises(nbcompiler.CompileError, match=r"Square\.volume does not take"):
        f(classes["Square"]())


def test_is_scripting_prunes_and_ignore_is_allowed_under_strict():
    source = """
    import nbcompiler
    @nbcompiler.ignore
    def report(x): return repr(x)
    def f(x):
        if not nbcompiler.is_scripting():
            return "plain"
        return report(x * 2)
    """
    f = compiled(source, strict=True)
    assert (f(2), f.py_func(2)) == ("4", "plain")


def test_stars_on_tuples_are_native():
    source = """
    def add3(a, b, c): return a + b + c
    def f(t):
        (a, b), *middle, last = t
        return a, middle, add3(*t[0], last), (*t[0], 0)[1:]
    """
    check(source, (((1, 2.5), 3, 4, 5),), (((1, 2), 9.0),), stages=True)


def test_stars_on_other_things_are_pythons():
    source = "def f(xs, a):\n    first, *rest = xs\n    return (a * first).sum(), rest, max(*xs), (*'ab', first)"
    check(source, ([1, 2, 3], np.ones(2)), ([], np.ones(2)), (5, np.ones(2)), placement="python")


def test_an_unbound_variable_is_worded_by_python():
    with pytest.raises(UnboundLocalError, match="local variable 'y'"):
        compiled("def f(x):\n    if x > 0:\n        y = 1\n    return y")(0)


def test_strict_refuses_a_loop_over_a_python_object_whose_body_is_native():
    f = compiled("def f(names, a):\n    for _ in names:\n        a *= 2", strict=True)
    f(["a"], np.ones(3))
    with pytest.raises(nbcompiler.CompileError, match="what the loop runs over"):
        f([object()], np.ones(3))


def test_a_match_that_compares_and_captures_is_native():
    source = """
        import enum
        class Way(enum.Enum):
            UP, DOWN = 1, 2
        def f(steps):
            total = last = 0
            for name, way, size in steps:
                match name, Way(way), size:
                    case ("stop" | "end"), _, _: break
                    case "skip", _, None: continue
                    case "go", Way.UP, (1 | 2) as last: total += last
                    case "go", _, last if last is not None and last > 4: total -= 100
                    case _, Way.DOWN, -1: return total
                match total % 3:
                    case 0: total += 7
                    case rest: total *= rest
            return total, last
    """
    rows = [("go", 1, 2), ("skip", 1, None), ("go", 2, 5), ("go", 2, 3), ("go", 1, None)]
    check(source, (rows,), ([*rows, ("end", 1, 0), *rows],), ([*rows[:3], ("other", 2, -1)],))


def test_a_match_with_many_cases_or_within_another():
    cases = "".join(f"\n            case {k}: total += {k * k}" for k in range(60))
    inner = "\n            case other:\n                match -other:\n                    case -61: total += other"
    source = f"def f(n):\n    total = 0\n    for i in range(n):\n        match i:{cases}{inner}\n    return total"
    check(source, (64,))


def test_a_pattern_that_takes_a_value_apart_runs_as_python():
    source = "def f(x):\n    match x:\n        case [a, *_] | {'k': a}: return a\n        case int(): return 0"
    check(source, ([1, 2],), ({"k": 3},), (4,), ("ab",), placement="python")
