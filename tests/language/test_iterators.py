"""Iterators that a loop or a reduction consumes are inlined into it."""

import numpy as np

from tests.oracle import check


def test_combinations_permutations_and_products_of_a_list():
    source = """
        from itertools import combinations, permutations, product
        def f(xs):
            t = 0.0
            for a, b in combinations(xs, 2):
                t = t * 0.5 + a - b
            for a, b, c in permutations(xs, 3):
                t = t * 0.5 + a - b * c
            for a, b in product(xs, xs):
                t = t * 0.5 + a - b
            return t
    """
    check(source, ([1.0, 2.0, 4.0, 7.0],), ([1.0],))


def test_permutations_of_a_length_that_varies():
    source = """
        import itertools
        def f(xs):
            best = 0
            for p in itertools.permutations(range(len(xs))):
                best = max(best, sum(xs[p[i]] * i for i in range(len(p))))
            return best
    """
    check(source, ([3, 1, 2, 5],))


def test_the_simple_iterators_of_itertools():
    source = """
        import itertools as it
        def f(a, b):
            t = 0
            for x in it.chain(a, b):
                t = 2 * t + x
            for x, y in it.pairwise(a):
                t += x * y
            for x in it.accumulate(a):
                t += x
            for k in it.count():
                if k > 5:
                    break
                t += k
            for x in it.islice(a, 1, None):
                t += x
            for x in it.repeat(3, 2):
                t += x
            for x in it.chain.from_iterable([a, b]):
                t += x
            return t
    """
    check(
        source,
        (
            [1, 2, 3],
            [4, 5],
        ),
    )


def test_map_and_filter():
    source = """
        def sq(x):
            return x * x
        def f(a):
            t = 0
            for _ in range(3):
                t += sum(map(sq, a)) + len(list(filter(lambda x: x > 1, a))) + max(map(abs, a))
            return t
    """
    check(source, ([1, 2, 3],))


def test_whatever_consumes_a_generator_expression():
    source = """
        from collections import deque
        def f(a):
            t = 0
            for k in range(3):
                b = []
                b.extend(x * k for x in a)
                t += (
                    max((x for x in a if x > 5), default=0)
                    + len(tuple(x for x in a))
                    + next((x for x in a if x > k), -1)
                )
                t += min((x for x in a), key=lambda x: -x) + len(dict((x, k) for x in a)) + len(dict(zip(a, b)))
            return t
    """
    check(source, ([1, 2, 3],))


def test_generator_methods_and_enumerated_generators():
    source = """
        class G:
            def __init__(self, n):
                self.n = n
            def near(self, i):
                if i > 0:
                    yield i - 1
                if i < self.n:
                    yield i + 1
            def __iter__(self):
                for k in range(self.n):
                    yield k
        def ev(n):
            for k in range(n):
                yield 2 * k
        def f(n):
            g, t = G(n), 0
            for i in g:
                for j in g.near(i):
                    t += j
            for k, x in enumerate(ev(n)):
                t += k * x
            return t
    """
    check(source, (4,))


def test_methods_and_getters_as_keys():
    source = """
        from operator import itemgetter
        import heapq
        from collections import Counter
        def f(d):
            out = []
            for k in range(3):
                out.append(max(d, key=d.get))
                out.append(sorted(d.items(), key=itemgetter(1))[0][0])
                out.append(heapq.nsmallest(2, d)[1])
                c = Counter(out)
                c.update(out)
                out.append(c.most_common(1)[0][0])
                out.append(max(out, key=len))
            return out
    """
    check(source, ({"a": 3, "b": 9, "c": 1},))


def test_a_key_that_reads_the_variable_of_a_comprehension():
    source = """
        def f(rows):
            return [max(range(len(r)), key=lambda i: r[i]) for r in rows]
    """
    check(source, ([[3, 1], [2, 5]],))


def test_a_deque_with_a_greatest_length():
    source = """
        from collections import deque
        def f(n):
            window, t = deque(maxlen=4), 0
            for k in range(n):
                window.append(k)
                t += sum(window) + max(window)
                window.rotate(1)
            return t, window
    """
    check(source, (20,))


def test_an_error_inside_an_iterator_comes_after_the_work_before_it():
    source = """
        from itertools import chain
        def f(items, log):
            for x in map(lambda k: 12 // k, chain(items, items)):
                log.append(x)
    """
    check(source, ([3, 2, 0, 1], [7]))


def test_a_generator_that_is_zipped_with_a_sequence_runs_just_as_far():
    source = """
        from itertools import count
        def noted(log, n):
            for k in range(n):
                log.append(k)
                yield k * k
        def f(items, n):
            log, total = [], 0
            for item, square in zip(items, noted(log, n)):
                total = 3 * total + item * square
            for square, item in zip(noted(log, n), items):
                total = 3 * total + item - square
            return total + sum(k * item for k, item in zip(count(1), items)), log
    """
    check(source, ([4, 5, 6], 5), ([4, 5, 6], 3), ([4, 5, 6], 2), ([4], 0), (np.arange(3), 5), (np.arange(0), 2))


def test_min_and_max_take_a_list_with_a_star():
    source = "def f(rows):\n    return [max(*row) - min(*row, 0) for row in rows]"
    check(source, ([[1, 5, 2], [7, -3]],), ([[1, 5], [7]],), ([[1, 5], []],), stages=True)
