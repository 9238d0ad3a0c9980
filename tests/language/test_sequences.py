"""Strings, tuples of varying length, and lists among arrays."""

import numpy as np

from tests.oracle import check


def test_tuples_of_lists_as_keys():
    source = """
        def f(state):
            seen = {}
            while tuple(state) not in seen:
                seen[tuple(state)] = len(seen)
                state = [(x * 3 + 1) % 7 for x in state]
            return seen
    """
    check(source, ([1, 2, 3, 4],), ([5],))


def test_tuples_that_grow():
    source = """
        def f(n):
            paths = [(0,)]
            for k in range(n):
                paths = [p + (p[-1] + d,) for p in paths for d in (-1, 1)]
            return paths
    """
    check(source, (6,))


def test_stars_in_displays_targets_and_calls():
    source = """
        def g(a, b, c):
            return a + b * c
        def f(a, n):
            t = 0
            for k in range(n):
                b = [*a, k]
                first, *rest = b
                t += g(*a) + len(rest) + first
            return t
    """
    check(source, ([1, 2, 3], 4), ([1, 2], 4))


def test_assignment_to_slices():
    source = """
        def f(a, n):
            for k in range(n):
                a[1:4] = a[1:4][::-1]
                a[k : k + 2] = reversed(a[k : k + 2])
                a[:1] = [7, 8]
                del a[-1:]
            return a < [9], a
    """
    check(
        source,
        (
            [1, 2, 3, 4, 5],
            4,
        ),
    )


def test_deep_copies_and_transposes():
    source = """
        import copy
        def f(g):
            for k in range(3):
                h = copy.deepcopy(g)
                h[0][0] += 1
                g = [list(r) for r in zip(*h)]
            return g
    """
    check(source, ([[1, 2], [3, 4]],))


def test_methods_of_strings():
    source = """
        def f(lines):
            out = {}
            for line in lines:
                for w in line.lower().replace(",", "").split():
                    w = w.strip(".")
                    out[w.upper()] = w.count("a") + (int(w) if w.isdigit() else w.isalpha())
            return out
    """
    check(source, (["The cat, sat.", "on the  Mat 12", "Straße\u2003İ ٣"],))


def test_formatting_keeps_a_loop_native():
    source = """
        def f(n):
            out = []
            for k in range(n):
                out.append(f"item{k}_{k / 3:.2f}" + str(k) + "%d" % k + "{}".format(k) + "ab".title())
            return out
    """
    check(source, (5,))


def test_joining_what_a_generator_gives():
    source = """
        PAIR = {"A": "T", "C": "G", "G": "C", "T": "A"}
        def f(s, n):
            for k in range(n):
                s = "".join(PAIR[c] for c in reversed(s)) + "".join(sorted(s))[0]
            return s
    """
    check(
        source,
        (
            "ACGT",
            3,
        ),
    )


def test_lists_to_arrays_and_back():
    source = """
        def f(x, n):
            rows = []
            for k in range(n):
                rows.append((x * k).tolist())
                y = np.array(rows) + np.stack([x * j for j in range(k + 1)]) + np.mean(rows[-1])
                z = np.concatenate([x[:j] for j in range(1, 3)])
            return y, z
    """
    check(
        source,
        (
            np.arange(4.0),
            3,
        ),
        slack=2,
    )


def test_exact_sums_and_integer_functions():
    source = """
        def f(a):
            t = 0.0
            for k in range(1, 5):
                t += (
                    math.fsum(a)
                    + math.prod(a)
                    + math.gcd(k, 6)
                    + math.isqrt(k)
                    + math.comb(6, k)
                    + math.isclose(t, 1.0)
                    + math.dist(a, a)
                    + k.bit_length()
                    + pow(k, 5, 7)
                )
            return t
    """
    check(source, ([0.1, 0.2, 0.3],))


def test_weighted_choices_and_shuffles():
    source = """
        def f(rng, n):
            p = np.array([0.2, 0.5, 0.3])
            t = 0
            a = np.arange(5)
            for k in range(n):
                t += rng.choice(3, p=p)
                rng.shuffle(a)
                t += rng.permutation(4)[0]
            return t, a
    """
    check(source, lambda: (np.random.default_rng(0), 4))


def test_weighted_choices_on_the_global_stream():
    source = """
        def f(n):
            p = np.array([0.2, 0.5, 0.3])
            t = 0
            a = np.arange(5)
            for k in range(n):
                t += np.random.choice(3, p=p)
                np.random.shuffle(a)
                t += np.random.permutation(4)[0] + np.random.choice([1, 2], p=[0.5, 0.5])
            return t, a
    """
    check(source, lambda: np.random.seed(0) or (4,))


def test_searches_within_part_of_a_string():
    source = """
        def f(text, part):
            out = []
            for i in range(-11, 12):
                out.append((text.find(part, i), text.rfind(part, None, i), text.startswith(part, i)))
                out.append((len(text.replace("a", "bc", i)), len(text.rpartition("a")[0]), text.endswith(part, i)))
                for j in range(-11, 12):
                    out.append((text.find(part, i, j), text.rfind(part, i, j), text.startswith((part, "x"), i, j)))
                    out.append((text.count(part, i, j), text.count(part, i), text.endswith(part, i, j)))
            return out
    """
    check(source, *((text, part) for text in ("abaababaa", "aba", "") for part in ("", "a", "aba")))
    source = "def f(text): return [(text.index('a', i), text.rindex('a', 0, i + 1)) for i in range(len(text))]"
    check(source, ("abba",), ("abab",), ("baba",))


def test_medians_counts_of_bits_and_bounded_bisection():
    source = """
        import bisect, itertools, statistics
        from collections import Counter
        def f(items, low):
            out = []
            for k in range(1, len(items) + 1):
                counts = Counter(items)
                counts.subtract(itertools.dropwhile(lambda item: item > k, items))
                places = bisect.bisect(items, k, low), bisect.bisect_left(items, k, hi=k)
                out.append((statistics.median(items[:k]), statistics.fmean(items[:k]), counts.total(), places))
                out.append((0, 0.0, (k * 987654321987654321).bit_count(), places))
            return out
    """
    check(source, ([5, 1, 4, 4, 0, 9], 2), ([0.1, 7.5, 0.7], 0), ([1, 2], -1))
