"""Where native code meets Python, as users have it: with the cost model deciding what is compiled."""

import inspect
import traceback
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import nbcompiler
from nbcompiler.dispatch.backoff import Pause, end_pauses
from nbcompiler.dispatch.dispatcher import MOST_COMPILATIONS, MOST_VALUES
from nbcompiler.runtime.calling.region import NativeCall
from tests.graphs import dispatcher_of
from tests.oracle import ROUNDING_OF_A_WHOLE_PROGRAM, check, compiled, crossings, difference, observe, plain
from tests.program_files import BENCHMARKS, find
from tests.sampling import sampled

pytestmark = pytest.mark.usefixtures("cost_model")

LARGE = np.linspace(1, 2, 50_000)


def counted(source, *arguments):
    """The crossings of a second call, after the first has been compared with Python's."""
    function = check(source, arguments, placement=None)
    with crossings() as counts:
        function(*arguments)
    return counts


def test_sizes_decide_where_a_call_runs_whatever_came_before():
    function = compiled("def f(a, b): return a * b + a", strict=True)
    for value, entries in ((1.5, 0), (LARGE, 1), (LARGE[:3], 0), (LARGE, 1), (2.5, 0)):
        with crossings() as counts:
            assert np.array_equal(function(value, value), value * value + value)
        assert counts.entries == entries
    assert "too little work to pay for entering native code while a.size <" in str(function.explain(LARGE[:3], 1))


def test_a_function_with_nothing_to_gain_runs_just_its_own_bytecode():
    function = compiled("def f(x): return str(x).upper()")
    function(1)
    assert inspect.isfunction(function) and function.__code__.co_names == function.py_func.__code__.co_names


def test_what_stays_in_python_has_the_users_frame_and_locals():
    source = """
        def f(x, look):
            y = np.sqrt(x) * 2 + 1
            label = f"{y[0]}"
            return look(), label, y.max()
    """
    function = compiled(source)

    def look():
        frame = inspect.currentframe().f_back
        return frame.f_code.co_name, sorted(frame.f_locals)

    with crossings() as counts:
        assert function(LARGE, look)[0] == ("f", ["label", "look", "x", "y"])
    assert counts.entries


def test_an_arm_that_needs_python_costs_one_exit_each_time():
    source = """
        def f(n):
            x = 0.3
            for i in range(n):
                x = 3.7 * x * (1 - x)
                if i % 20_000 == 19_999:
                    print(f"{i} {x}")
            return x
    """
    counts = counted(source, 70_000)
    assert (counts.entries, counts.exits) == (4, 3)


def test_a_loop_is_native_again_after_an_int_past_64_bits():
    source = """
        def f(n):
            total = 0
            for i in range(n):
                total = (total * (2**62 if i == 1000 else 3) + i) % 1_000_003
            return total
    """
    counts = counted(source, 100_000)
    assert (counts.entries, counts.exits) == (2, 1)


def test_a_loop_that_is_always_left_stays_in_python():
    source = """
        def f(n):
            x, seen = 0.3, set()
            for i in range(n):
                x = 3.7 * x * (1 - x)
                if x > 0:
                    seen.add(round(x, 1))
            return x, sorted(seen)
    """
    assert counted(source, 20_000).exits < 20


def test_a_loop_over_a_generator_keeps_its_native_work():
    source = """
        def steps(n):
            yield from range(n)
        def f(x, n):
            for k in steps(n):
                x = np.sqrt(x * x + k) / 2
            return x
    """
    counts = counted(source, LARGE, 5)
    assert (counts.entries, counts.exits) == (1, 0)
    counts = counted(source.replace("in steps(n)", "in iter(steps(n))"), LARGE, 5)
    assert (counts.entries, counts.exits) == (1, 0)
    counts = counted(source.replace("in steps(n)", "in iter(steps(n).__next__, None)"), LARGE, 5)
    assert (counts.entries, counts.exits) == (5, 0)


@pytest.mark.parametrize("header", ["with np.errstate(over='ignore'):", "try:"])
def test_array_work_inside_a_handler_is_native(header):
    ending = "        finally:\n            n += 1\n" if header == "try:" else ""
    loop = f"    for _ in range(n):\n        {header}\n            x = np.sqrt(x * x + 1)\n{ending}"
    source = f"def f(x, n):\n{loop}    return x"
    assert counted(source, LARGE, 3).entries == 3


def test_short_loops_stop_being_entered():
    function = compiled("def f(n):\n    while n > 1:\n        n //= 2\n    return n")
    with crossings() as counts:
        assert {function(3) for _ in range(20_000)} == {1}
    assert 0 < counts.entries < 2000


def test_an_error_in_a_stretch_shows_the_users_frames_alone():
    function = compiled("def f(x, k):\n    print(end='')\n    y = x * 2 + 1\n    return y[k] * y.max()")
    with pytest.raises(IndexError) as caught:
        function(LARGE, 10**6)
    assert [frame.line for frame in traceback.extract_tb(caught.tb)[1:]] == ["return y[k] * y.max()"]


def test_strict_takes_a_loop_over_the_callers_list_but_not_over_an_iterator():
    function = compiled("def f(items):\n    s = 0\n    for t in items:\n        s += t\n    return s", strict=True)
    assert function([1, 2]) == 3
    with pytest.raises(nbcompiler.CompileError, match="what the loop runs over"):
        function(iter([1, 2]))


def test_a_large_container_that_is_barely_touched_is_not_copied_again_and_again():
    function = compiled("def f(table, key):\n    while key in table:\n        key = table[key]\n    return key")
    table = {k: -k - 1 for k in range(20_000)}
    with crossings() as counts:
        assert [function(table, k) for k in range(300)] == [-k - 1 for k in range(300)]
    assert counts.entries <= 1


def test_a_loop_that_stops_early_does_not_pay_for_a_copy_by_its_bound():
    source = """
        def f(text, start, found):
            for stop in range(start, len(text)):
                if text[stop] == " ":
                    found.add(text[start:stop])
                    break
    """
    function, text, found = compiled(source), "some words " * 20_000, set()
    with crossings() as counts:
        for start in range(300):
            function(text, start, found)
    assert found == {word[k:] for word in ("some", "words") for k in range(6)}
    assert 0 < counts.entries < 10


def test_a_search_with_rounding_is_not_tried_where_it_may_end_at_once():
    source = """
        def f(rows):
            for row in rows:
                if (row * 1.5).sum() > 0:
                    return row
    """
    with mock.patch.object(NativeCall, "copy_in", side_effect=AssertionError("a copy was begun")):
        assert counted(source, [np.ones(3) for _ in range(500)]).entries == 0


def test_a_copy_is_paid_for_by_work_on_the_elements_of_arrays():
    source = """
        def f(links, ranks):
            for _ in range(20):
                for node, others in links.items():
                    for other in others:
                        ranks[other] += ranks[node] / 8
    """
    assert counted(source, {k: [k // 2, k // 3] for k in range(2000)}, np.ones(2000)).entries == 1


def test_the_work_before_an_exit_counts():
    source = """
        def f(n):
            odd = []
            while n:
                n -= 1
                odd += [n] * (sum(n * j % 7 for j in range(50)) % 2)
            return odd, sum(odd) ** 20
    """
    function = check(source, (3000,), placement=None)
    with crossings() as counts:
        function(3000)
    assert counts.entries == counts.exits == 1


def test_many_strings_are_not_each_compiled_for():
    function = compiled("def f(name, n):\n    for i in range(n):\n        n += name == 'a'\n    return n")
    assert [function(f"s{k}", 1) for k in range(40)] == [1] * 40
    assert dispatcher_of(function).compilations <= MOST_VALUES + 1


def test_many_kinds_of_arguments_use_up_the_budget_and_then_run_as_python():
    function = compiled("def f(t):\n    for _ in range(0): pass\n    return t")
    kinds = [(0,) * k + (0.5,) * j for k in range(8) for j in range(8)]
    dispatcher = dispatcher_of(function)
    assert [dispatcher.enter(t) for t in kinds] == [None] * 64
    assert dispatcher.compilations <= MOST_COMPILATIONS


def test_a_recursive_function_does_not_keep_the_types_of_its_first_call():
    source = """
        def f(best, x, depth):
            if best is None:
                return x[depth]
            return best if depth == 0 else max(f(None, x, depth - 1), f(best + 1, x, depth - 1))
    """
    check(source, (0.0, LARGE, 3), (-9.0, LARGE, 3), placement=None)


def test_a_list_that_cannot_fit_is_refused_at_once():
    function = check("def f(n):\n    a = [0] * n\n    for i in range(n): a[i] = i * i\n    return sum(a)", (5000,))
    with pytest.raises(MemoryError):
        function(10**15)


def test_a_cell_may_write_one_of_two_variables_that_overlap(monkeypatch):
    monkeypatch.setenv("NBCOMPILER_EAGER", "1")
    text = (
        "import numpy as np\nm = np.ones((4, 4))\nu = m[0]\nprint(end='')\nfor k in range(4):\n    u[k] += m[0, k - 1]"
    )
    assert nbcompiler.define(text).m.tolist() == plain(text)["m"].tolist()


def test_a_list_that_a_global_holds_passes_a_region_by(monkeypatch):
    monkeypatch.setenv("NBCOMPILER_EAGER", "1")
    check("kept = [1]\ndef f(x):\n    log = []\n    return x, log, kept", (1.0,), placement=None)


@pytest.mark.parametrize("program", sampled(find(BENCHMARKS / "mixed"), 4), ids=lambda program: program.path.stem)
def test_a_program_as_notebooks_have_them_gives_pythons_answer(program):
    want = observe(*next(program.calls(plain(program.cell))))
    got = observe(*next(program.calls(vars(nbcompiler.define(program.cell)))))
    assert not want.raised and difference(want, got, ROUNDING_OF_A_WHOLE_PROGRAM) is None


def test_an_inner_function_keeps_its_code_when_the_outer_one_is_written_anew():
    source = """
        def f(x):
            def report():
                return repr(x)
            for k in range(len(x)):
                x[k] += k
            return report
    """
    function = compiled(source)
    first, *later = (function(np.zeros(3, dtype)).__code__ for dtype in (float, int, np.float32))
    assert all(code is first for code in later)


@pytest.mark.parametrize("parameters", ["text", "_"])
def test_a_long_string_is_native_though_a_short_one_came_first(parameters):
    module = nbcompiler.define(f"def f({parameters}):\n    return sum(ord(letter) % 3 for letter in text)")
    for module.text, entries in (("ab", 0), ("ab" * 50_000, 1)):
        with crossings() as counts:
            assert module.f(module.text) == 3 * len(module.text) // 2
        assert counts.entries == entries


def test_a_loss_may_be_repeated_an_unknown_number_of_times():
    source = """
        def f(n):
            numbers = set()
            for k in range(n):
                numbers.add(k % 50)
            return [(k, k + 1, k + 2) for k in numbers]
    """
    assert counted(source, 20_000).entries


def test_a_size_may_rest_on_a_variable_that_is_not_yet_bound():
    source = """
        def f(counts):
            print(total := 0)
            try:
                for count in counts:
                    for k in range(count):
                        total += counts[k]
            except IndexError:
                print(count)
            return total
    """
    assert counted(source, [*range(2000), 2001]).entries


def test_a_pause_outlasts_the_same_cell_and_ends_with_another():
    end_pauses(SimpleNamespace(raw_cell="first"))
    (pause := Pause()).begin(5)
    for text, is_paused in (("first", True), ("second", False)):
        end_pauses(SimpleNamespace(raw_cell=text))
        assert next(pause.calls, False) is is_paused
