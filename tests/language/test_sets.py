"""Native sets have CPython's table, so they give their keys in its order."""

import random
import textwrap

from tests.oracle import check, plain


def test_a_loop_over_a_new_set_has_cpythons_order():
    source = """
        def f(n):
            seen = set()
            for k in range(n):
                seen.add((k * 37) % 101 - 20)
            return [x for x in seen]
    """
    check(source, (3,), (30,), (300,))


def test_operators_of_sets():
    source = """
        def f(a, b, n):
            out = []
            for k in range(n):
                c = (a | b) - {k}
                out.append(len(c & a) + len(a ^ b) + (c <= b) + a.isdisjoint(b) + (a == b))
                a |= {k * 9}
            return out, list(c), list(a)
    """
    check(source, ({1, 2, 3, 40}, {3, 4, 5, 64}, 5), (set(range(0, 900, 7)), {-1, 2**62, 14}, 20))


def test_pop_takes_keys_in_cpythons_order():
    source = """
        def f(n):
            todo, out = set(range(n)), []
            while todo:
                x = todo.pop()
                out.append(x)
                if x % 7 == 3:
                    todo.update([x + 100, x * 50])
                if x > 400:
                    todo.clear()
            return out
    """
    check(source, (20,), (90,))


def worn_set():
    """Its table has grown, holds deleted keys, and has been popped from."""
    keys = set(random.Random(1).sample(range(10_000), 200))
    for key in sorted(keys)[::3]:
        keys.discard(key)
    keys.pop()
    return keys, 40


def test_a_callers_set_keeps_its_history():
    source = """
        def f(keys, n):
            for k in range(n):
                keys.add(3 * keys.pop() + k)
                keys.discard(k)
            return list(keys)
    """
    f = check(source, worn_set)
    ours, theirs = worn_set(), worn_set()
    f(*ours), plain(textwrap.dedent(source))["f"](*theirs)
    for keys, _ in (ours, theirs):
        keys.update(range(50))
    assert [ours[0].pop() for _ in range(99)] == [theirs[0].pop() for _ in range(99)]


def test_tuples_floats_and_strings_hash_as_in_cpython():
    source = """
        def f(words):
            pairs, halves, tails = set(), set(), set()
            for k, word in enumerate(words):
                pairs.add((k % 5, -k))
                halves.add(k / 2 - 1e300 * (k == 3))
                tails.add(word[1:] + "é")
            return [p for p in pairs], [h for h in halves], [t for t in tails]
    """
    check(source, (["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog", "睡觉"],))


def test_a_set_that_grows_while_it_is_read_raises():
    check("def f(keys):\n    for key in keys:\n        keys.add(key + 100)", ({1, 2, 3},))
