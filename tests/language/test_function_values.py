"""Functions as data, and the wrappers of `functools`."""

import textwrap

import nbcompiler
from tests.oracle import check, compiled, crossings, plain


def test_a_global_cache_is_filled_as_python_fills_it():
    source = """
        from functools import lru_cache
        @lru_cache(maxsize=None)
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def f(n):
            t = 0
            for k in range(n):
                t += fib(k)
            return t
        def g(n):
            return f(n), fib.cache_info()
    """
    check(source, (30,), (40,))
    assert nbcompiler.define(source).g(30)[1] == plain(textwrap.dedent(source))["g"](30)[1]


def test_a_cache_on_an_inner_function():
    source = """
        from functools import cache
        def f(coins, total):
            @cache
            def ways(left, kinds):
                if left == 0:
                    return 1
                if left < 0 or kinds == 0:
                    return 0
                return ways(left - coins[kinds - 1], kinds) + ways(left, kinds - 1)
            return ways(total, len(coins))
    """
    check(
        source,
        (
            [1, 2, 5],
            30,
        ),
    )


def test_python_finds_in_a_cache_what_native_code_stored():
    source = """
        from functools import cache
        @cache
        def steps(n):
            return 0 if n == 1 else 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1)
        def f(n):
            return max(steps(k) for k in range(1, n)), steps
    """
    with crossings() as counts:
        longest, steps = compiled(source)(30)
    before = steps.cache_info()
    assert counts.entries and longest == steps(27) == 111
    assert steps.cache_info() == before._replace(hits=before.hits + 1)


def test_partial_and_reduce():
    source = """
        from functools import partial, reduce
        def g(a, b, c=1):
            return a * b + c
        h = partial(g, 3, c=2)
        def f(n):
            t = 0
            p = partial(g, n)
            for k in range(n):
                t += h(k) + p(k)
            return t + reduce(lambda a, b: a * 2 + b, range(n), 1)
    """
    check(source, (10,))


def test_keywords_that_are_passed_on():
    source = """
        def g(x, a=1, b=2):
            return x * a + b
        def h(x, **kw):
            return g(x, **kw) + kw.get("a", 0)
        def f(n):
            t = 0
            for k in range(n):
                t += h(k, a=3)
            return t
    """
    check(source, (4,))


def test_a_closure_that_a_helper_returns():
    source = """
        def make(a):
            def g(x):
                return a * x
            return g
        def f(n):
            t = 0
            for k in range(n):
                t += make(k)(2)
            return t
    """
    check(source, (5,))


def test_functions_in_fields_and_in_a_dict():
    source = """
        def relu(x):
            return max(x, 0.0)
        def sq(x):
            return x * x
        class L:
            def __init__(self, act):
                self.act = act
        LAYERS = [L(relu), L(sq), L(math.tanh)]
        OPS = {"r": relu, "s": sq}
        def f(n):
            t = 0.5
            for k in range(n):
                for l in LAYERS:
                    t = l.act(t)
                t = OPS["r" if k % 2 else "s"](t)
            return t
    """
    check(source, (5,))


def test_a_default_dict_calls_the_callers_lambda():
    source = """
        from collections import defaultdict
        Q = defaultdict(lambda: np.zeros(3))
        def f(n):
            for k in range(n):
                Q[k % 2][k % 3] += 1 + Q[k].max()
            return dict(Q)
    """
    check(source, (4,))
