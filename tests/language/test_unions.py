"""A value that is an object on one path and something else on another. Its address is then a placeholder."""

import pytest

from tests.fuzz import unions
from tests.oracle import check

VALUES = ['"a long string" * i', "[i, 2]", "tuple([i, 2])", '("a long string" * i, 1)', "{i: 1}", "{i}", "Point(i)"]
USES = "(w == v) + 2 * (v != w) + 4 * (w == w) + 8 * ((w, 1) == (v, 1)) + 16 * (w in [v])"
SOURCE = """
    import dataclasses
    @dataclasses.dataclass(frozen=True)
    class Point:
        x: int
    def f(n):
        out = []
        for i in range(n):
            v = {value}
            w = {other} if i % 2 else v
            out.append({use})
        return out
"""


@pytest.mark.parametrize("other", ["None", "i"])
@pytest.mark.parametrize("value", VALUES[:4])
def test_comparing_it(value, other):
    check(SOURCE.format(value=value, other=other, use=USES), (5,), placement="native" if other == "None" else None)


@pytest.mark.parametrize("value", VALUES)
def test_its_truth_never_leaves_native_code(value):
    check(SOURCE.format(value=value, other="None", use="(1 if w else 2) + 4 * bool(w) + 8 * (not (w or v))"), (5,))


@pytest.mark.parametrize("use", ['len(f"{w}")', "len(str(w))", "len(w * 2) if w else 0", "int(w or 3)", 'w < "5"'])
def test_a_string_or_a_number(use):
    for other in ("None", "i"):
        check(SOURCE.format(value='"123456789" * 2', other=other, use=use), (5,), placement=None, leaves=True)


def test_an_instance_whose_field_is_not_used_is_still_told_from_none():
    source = """
        import copy
        class Item:
            def __init__(self, x): self.x = x
        def f(n):
            out = []
            for i in range(n):
                w = None if i % 3 == 2 else Item(i)
                out.append(copy.deepcopy([w]) if w is not None else 0)
            return out
    """
    check(source, (6,), placement=None)


def test_a_formula_hands_its_rare_case_to_python_in_the_end():
    check(SOURCE.format(value='"ab"[i % 2]', other="None", use='"-".join([w, v])'), (5,), placement=None)


@pytest.mark.parametrize("use", ["abs(w)", "-w", "+w", "~w"])
def test_a_sequence_is_not_taken_for_an_array(use):
    for other in ("(i, 2)", "[i, 2]", "range(i)", "tuple([i])"):
        check(SOURCE.format(value="i", other=other, use=use), (3,), placement=None)
        check(f"def f(i): return {use.replace('w', other)}", (3,), placement=None)


@pytest.mark.parametrize(("value", "use"), [("{i}", "w - v"), ("collections.defaultdict(int)", "w[0]")])
def test_a_formula_may_meet_none(value, use):
    check("    import collections" + SOURCE.format(value=value, other="None", use=use), (1,), (3,), placement=None)


def test_numpy_compares_its_scalar_with_each_item_of_a_sequence():
    for other in ("(i, 2)", "[i]"):
        check(SOURCE.format(value="np.int64(i)", other=other, use="[w] == [v]"), (3,), placement=None)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_use(seed):
    unions.try_one(seed)


def test_a_loop_over_a_list_or_else_a_tuple():
    source = """
        def f(links, limit):
            total = 0
            for town in range(4):
                for other in links.get(town, ()):
                    total += other
                    if other > limit:
                        links[town].append(0)
                total += sum(links.get(town, (7, 8)))
            return total
    """
    check(source, ({1: [1, 2], 3: []}, 9))
    check(source, ({1: [1, 2], 3: []}, 1), leaves=True)
