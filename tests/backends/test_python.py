"""A graph from the front end prints as Python that reads well, and that does what the original does."""

import itertools
import textwrap

import numpy as np
import pytest

import nbcompiler
from nbcompiler import pipeline
from nbcompiler.frontend.unit import unit_of
from tests.fuzz.arguments import arguments_from
from tests.fuzz.programs import WRITERS
from tests.fuzz.sample import distinct_programs
from tests.oracle import PRELUDE, compiled, difference, observe, plain


def texts_of(function):
    """One for each stage of the front end that has a text of its own."""
    return list(dict.fromkeys(nbcompiler.to_python(s.graph) for s in pipeline.record_stages(unit_of(function), None)))


def assert_same(source, *calls):
    source = PRELUDE + textwrap.dedent(source)
    for text in texts_of(plain(source)["f"]):
        theirs, ours = plain(source), plain(source)
        exec(text, ours)
        for call in calls:
            problem = difference(observe(theirs["f"], call()), observe(ours["f"], call()), warns=False)
            assert problem is None, f"{problem}\n{source}\n{text}"


def test_exit_removal_shows_as_a_flag():
    function = compiled("""
        def f(x, limit):
            for step in range(limit):
                y = 0.5 * (x + 1.0)
                if np.abs(y - x)[1:].max() < 1e-9:
                    break
                x = y
            return x
    """)
    assert nbcompiler.to_python(function.graph) == textwrap.dedent("""\
        def f(x, limit):
            for step in range(limit):
                y = 0.5 * (x + 1.0)
                if np.abs(y - x)[1:].max() < 1e-09:
                    again = False
                else:
                    again = True
                    x = y
                if not again:
                    break
            return x
    """)


def test_a_plain_while_loop_comes_back_as_it_was():
    source = "def f(n, steps):\n    while n > 1:\n        n //= 2\n        steps += 1\n    return (n, steps)\n"
    assert nbcompiler.to_python(compiled(source).graph) == source


BODIES = {
    "a variable that may be unbound": "for i in range(n): last = i\nreturn last",
    "swaps": "a, b = 0, 1\nwhile a < n: a, b = b, a + b\nreturn a, b, (-1) ** n",
    "stars": "a, *rest = range(n + 1)\nreturn max(*rest, a, 0), {**{'k': rest}}, dict(x=1, **{'y': n}), f'{a:>{n}}'",
    "closures": "k = n\ndef add(v):\n    nonlocal k\n    k += v\nadd(2)\nfs = []\nfor i in range(n):\n    fs.append(lambda: n + i)\nreturn k, [g() for g in fs]",  # noqa: E501
    "handlers": "t = 0\nfor i in range(-1, n):\n    try: t += 6 // i\n    except ZeroDivisionError as e:\n        print(e)\n        continue\n    finally: t += 1\nreturn t",  # noqa: E501
    "with": "with np.errstate(all='raise'):\n    if n: return np.float64(1) / (n - 3)\nreturn None",
    "globals": "global G\nG = n\ndel G\nsum = [1]\nreturn len(sum) + G",
    "hidden built-ins": "bool, slice = [1, 2, 3], n\nreturn bool[slice:], not bool, sum(k for k in bool)",
    "text": "return f'{n!r:>4} and {n / 3:.2f}', n in {0, 5}, list(map(str, (k * n for k in range(2)))), [*range(n)]",
    "a cache": "import functools\n@functools.cache\ndef fib(k): return k if k < 2 else fib(k - 1) + fib(k - 2)\nreturn fib(n)",  # noqa: E501
    "match": "match n:\n    case 0: return 'none'\n    case k: n = k * 2\nreturn n",
}


@pytest.mark.parametrize("name", BODIES)
def test_body(name):
    assert_same(f"def f(n):\n{textwrap.indent(BODIES[name], '    ')}", lambda: (0,), lambda: (3,), lambda: (5,))


@pytest.mark.parametrize("kind", WRITERS)
def test_random_programs(kind):
    for program in itertools.islice(distinct_programs(0, kind), 2):
        assert_same(program.source, lambda program=program: arguments_from(program.calls[0]))


def test_a_later_stage_is_refused():
    last = compiled("def f(x): return x + 1").stages(np.ones(3))[-1]
    with pytest.raises(nbcompiler.CompileError, match="prim::Region has no spelling"):
        nbcompiler.to_python(last.graph)
