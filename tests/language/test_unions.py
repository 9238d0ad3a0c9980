"""A value that is an object on one path and something else on another. Its address is then a placeholder."""

import pytest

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
