"""The caller's lists, dicts, sets, strings and objects, in native loops."""

import random
from collections import Counter, defaultdict, deque

import numpy as np
import pytest

from tests.oracle import check, compiled, crossings


def shared_rows():
    row = [1, 2]
    return [row, row, [3], []], row


def test_rows_that_are_one_list_stay_one_list():
    source = """
        def f(grid, row):
            for line in grid:
                line.append(len(row))
                line[0] += 1
            return grid[0] is row, grid[1] is grid[2]
    """
    check(source, shared_rows, stages=True)
    grid, row = shared_rows()
    compiled(source)(grid, row)
    assert grid[0] is grid[1] is row


def test_the_caller_sees_what_was_changed_before_an_exception():
    check(
        """
        def f(items, table):
            for k in range(len(items) + 1):
                table[k] = items[k]
                items[k] = 10 // items[k]
        """,
        ([1, 2, 3], {7: 7}),
        ([1, 0, 3], {1: 5}),
    )


def test_an_item_of_an_unforeseen_type_is_a_rare_case():
    check(
        """
        def f(items):
            for k in range(len(items)):
                items[k] = items[k] * 2
            return items
        """,
        ([1, 2, 3],),
        ([1, 2.5, True],),
        ([1, 2**70, 3],),
        ([1, "ab", None],),
        ([1, 2**62],),
        ([],),
        placement=None,
    )


def test_a_dict_that_holds_variables_is_not_copied():
    source = """
        total = 0
        def f(table):
            global total
            for _ in range(3):
                total += 1
                table[len(table)] = table["total"]
            return total
    """
    f = compiled(source)
    assert f(f.__globals__) == 3
    assert [value for key, value in f.__globals__.items() if type(key) is int] == [1, 2, 3]


def test_unlike_arrays_under_constant_keys():
    source = """
        def f(p, x):
            for _ in range(2):
                for name, slope in {"w": np.outer(x, x), "b": x @ p["w"]}.items():
                    p[name] += slope
    """
    check(source, ({"w": np.eye(2), "b": np.ones(2)}, np.ones(2)))


def test_a_list_that_python_has_made_is_taken_when_the_loop_is_reached():
    f = compiled(
        "def f(n):\n    own = [1, 1]\n    print(own)\n    for _ in range(n): own.append(own[-1] + own.pop(0))\n    return own"
    )
    with crossings() as counts:
        assert f(5) == [8, 13]
    assert (counts.entries, counts.exits) == (1, 0)


def test_a_ring_of_instances():
    source = """
        class Link:
            def __init__(self, value):
                self.value, self.next = value, None
        def f(link, steps):
            for step in range(steps):
                link.value += step
                if step == 4:
                    link.next = link.next.next
                link = link.next
            return link
    """
    f = compiled(source)
    links = [f.__globals__["Link"](k) for k in range(4)]
    for link, following in zip(links, [*links[1:], links[0]]):
        link.next = following
    with crossings() as counts:
        assert f(links[0], 9) is links[3]
    assert (counts.entries, counts.exits) == (1, 0)
    assert [link.value for link in links] == [11, 2, 17, 12]
    assert links[0].next is links[2]


@pytest.mark.parametrize("walk", ["reversed(items)", "items"])
def test_a_list_may_change_length_again_and_again_under_its_iterator(walk):
    source = f"""
        def f(items, extra):
            out, iterator = [], {walk}
            items += extra
            for item in iterator:
                out.append(item)
                if item == 3:
                    items.pop(0)
                if item == 2:
                    items.append(9)
            return out
    """
    lists = [1, 2, 3, 4], [5, 1, 2], [7, 1, 3, 3, 4], [2, 2, 3, 2, 3, 3], [3]
    check(source, *((items, extra) for items in lists for extra in ([], [5])), placement=None)


def test_methods_of_lists():
    check(
        """
        def f(items, wanted):
            out = []
            for _ in range(2):
                out += items[::-2] + items[1:4]
                out.append(items.count(wanted))
                out.append(items.index(wanted))
                items.remove(wanted)
                items.insert(-1, items.pop(0))
                items.reverse()
            return out, out == items, wanted in items
        """,
        ([3, 1, 4, 1, 5, 9], 1),
        ([3, 1, 4, 2, 5, 9], 1),
    )


def test_a_formula_is_not_used_for_other_types_than_it_covers():
    source = """
        def f(items, make):
            other, same = make(items), 0
            for _ in range(3):
                same += items == other
                same += len(items + other)
            return same
    """
    check(source, ([1, 2], list), ([1, 2], tuple), placement=None)


def test_sorting_is_stable_and_takes_keys():
    pairs = [(k * 7 % 5, k / 2) for k in range(23)]
    check(
        """
        def f(pairs, axis):
            for _ in range(1):
                falling = sorted(pairs, key=lambda pair: pair[0], reverse=True)
                least = min(pairs, key=lambda pair: abs(pair[1] - axis))
                pairs.sort()
            return falling, least
        """,
        (pairs, 3),
    )


def test_sorting_with_a_nan_gives_pythons_order():
    source = """
        def f(items):
            for _ in range(1):
                items.sort()
    """
    check(source, ([3.0, 1.0, float("nan"), 2.0, 0.0, 5.0, -1.0],), ([2.0, -0.0, 0.0, 1.0],), leaves=True)


def test_heaps_have_the_layout_of_heapq():
    check(
        """
        import bisect, heapq
        def f(heap, times):
            heapq.heapify(heap)
            order = []
            for time in times:
                heapq.heappush(heap, (time, len(heap)))
                if time > 4:
                    bisect.insort(order, heapq.heappop(heap)[0])
            return order, [heapq.heappop(heap) for _ in range(4)]
        """,
        ([(5, 0), (2, 1), (8, 2), (2, 0)], [9, 1, 4, 7, 7, 0, 3]),
        ([(5, 0)], [9]),
    )


def test_dicts_keep_their_order():
    check(
        """
        def f(table, keys):
            total = 0.0
            for key in keys:
                if key in table:
                    total += table.pop(key)
                else:
                    table[key] = table.get((0, "a"), 0.5) + len(table)
            for (number, name), value in table.items():
                total += number * value + len(name)
            return total
        """,
        ({(0, "a"): 1.0, (1, "a long name"): 2.0}, [(1, "a long name"), (2, "é"), (1, "a long name"), (0, "a")] * 5),
        stages=True,
    )


def test_equal_numbers_are_one_key():
    check(
        """
        def f(table):
            for k in range(4):
                table[k / 2] = table.get(k, 0) + 1
            return table
        """,
        ({1: 5, 0: 2, 7: 1},),
    )


def test_a_dict_that_grows_while_it_is_read_raises():
    check("def f(table):\n    for key in table:\n        table[key + 10] = 0", ({1: 1, 2: 2},))


def test_counters_default_dicts_and_deques():
    check(
        """
        def f(words, counts, places, queue):
            for position, word in enumerate(words):
                counts[word] += 1
                places[word[0]].append(position)
                queue.appendleft(counts["absent"] + position)
                if len(queue) > 3:
                    queue.pop()
        """,
        (["the", "theory", "of", "the", "other", "thing"], Counter(of=2), defaultdict(list, t=[9]), deque([1, 2])),
    )


def test_sets_come_to_cpythons_order():
    check(
        """
        def f(seen, n):
            own = set()
            for k in range(n):
                own.add(k * 37 % 101)
                seen.add(k * 64)
                if k % 3 == 0:
                    own.discard((k - 2) * 37 % 101)
                    seen.discard(k * 32)
            return own, len(seen), 64 in seen
        """,
        lambda: ({8, 16, 1024}, 70),
    )


def test_strings_are_data():
    source = """
        def f(text, part):
            out, found = "", 0
            for k, letter in enumerate(text):
                found += text[k : k + len(part)] == part
                if letter not in "aeiou" and letter < "x":
                    out += chr(ord(letter) + 1)
            return out[::-1], found, text.find(part), text[-1]
    """
    f = check(source, ("the quick brown fox " * 3, "fox " * 9))
    with crossings() as counts:
        assert f("naïve 🐍 and a much longer piece of text", "x" * 40)[1:] == (0, -1, "t")
    assert (counts.entries, counts.exits) == (1, 0)
    check(source, ("", "a"), ("añb\ud800", ""))


def test_a_list_of_arrays_and_a_list_as_an_index():
    check(
        """
        def f(layers, x):
            for depth in range(len(layers)):
                rows = [k for k in range(len(x)) if x[k] > depth]
                layers[depth][0] = x[rows].max()
                layers[depth] = layers[depth] + 1
            return layers[0]
        """,
        ([np.zeros(3), np.ones(5)], np.arange(6.0)),
    )


def test_settings_given_with_two_stars():
    check(
        """
        def line(x, slope, offset=1.0):
            return slope * x + offset
        def f(n, settings):
            total = 0.0
            for k in range(n):
                total += line(k, **settings)
            return total
        """,
        (5, {"slope": 2.0, "offset": 3}),
        (5, {"offset": 2.0, "slope": 3}),
        (5, {"slope": 2.0}),
        (5, {"slope": 2.0, "x": 1}),
        (5, {"slop": 2.0}),
        placement=None,
    )
    check("def g(a, b): return a - b\ndef f(d): return sum(g(k, **d) for k in range(9))", ({"b": 2},), stages=True)


GENERATORS = """
    def walk(n):
        yield 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            if n == 40:
                return
            yield 100 // (n - 5)
        yield from range(3)
"""


def test_a_generator_is_inlined_into_its_loop():
    check(
        GENERATORS
        + """
    def f(n, most):
        total = count = 0
        for value in walk(n):
            if value == -25:
                continue
            total, count = total + value, count + 1
            if count == most:
                break
        else:
            total += 1000
        return total, value, sum(walk(16)), list(walk(8))
    """,
        (16, 99),
        (16, 3),
        (13, 99),
        (10, 99),
    )


@pytest.mark.parametrize(
    "body",
    [
        "try:\n        yield 1\n        yield 2\n    finally:\n        print('closed')",
        "yield 1\n    yield next(iter(()))",
        "print((yield 1))\n    yield 2",
    ],
)
def test_generators_that_python_must_run(body):
    source = f"def g():\n    {body}\ndef f():\n    for k in g():\n        if k == 2:\n            return k"
    check(source, (), placement="python")


def test_the_standard_librarys_random_numbers():
    check(
        """
        import random
        def f(source, items):
            random.seed(3)
            out = []
            for k in range(400):
                out.append(random.gauss(0, 2) + source.uniform(1, k) + source.expovariate(2.0))
                out.append(source.normalvariate(1.0, 0.5) * random.randint(-3, 3) + source.randrange(2**40 + k))
                random.shuffle(items)
            return out, random.gauss(), random.getstate()
        """,
        (random.Random(1), [1, 2, 3, 4, 5]),
        placement=None,
    )
    check(
        """
        def f(source, items, weights):
            out = []
            for k in range(9):
                out.append(source.choice(items))
                out += source.sample(items, k) + source.choices(items, weights, k=2)
            return out, source.gauss()
        """,
        (random.Random(1), list(range(30)), [k % 4 for k in range(30)]),
        (random.Random(1), list(range(5)), [1] * 5),
        (random.Random(1), [1], [0]),
    )


def test_distances_and_factorials_have_cpythons_bits():
    points = [tuple(row) for row in np.random.default_rng(0).lognormal(0, 3, (2000, 3)).tolist()]
    source = """
        def f(points, n):
            return [math.dist(p, points[0]) + math.hypot(*p) for p in points], math.factorial(n)
    """
    check(source, (points, 20), (points, -1))
    check(source, (points, 21), leaves=True)


@pytest.mark.parametrize("items", ["table", "table.values()", "enumerate(table)"])
@pytest.mark.parametrize("change", ["del table[k]; table[k] = 0", "table[k + 10] = table.pop(k)"])
def test_a_loop_that_replaces_the_keys_of_its_dict_sees_what_python_sees(items, change):
    source = f"""
        def f(n):
            table, k = {{k: k for k in range(n)}}, 0
            for _ in {items}:
                {change}
                k += 1
            return table, k
    """
    check(source, (1,), (5,), (7,), placement="python")


REARRANGEMENTS = {
    "dict": (lambda n: dict.fromkeys(range(n), 0), "del items[k]; items[k + 10] = 0"),
    "set": (lambda n: set(range(1, n + 1)), "items.remove(k); items.add(k + 6)"),
    "deque": (lambda n: deque(range(n)), "items.append(items.popleft())"),
}
PLACES = {
    "in the loop": "if k == 2: change(walked, k)",
    "through an alias": "if k == 2: change(alias, k)",
    "in a cold arm": "if k == 2: change_in_python(walked, k)",
    "in a handler": "try: total += 1 // (k - 2)\n                except ZeroDivisionError: change(walked, k)",
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", REARRANGEMENTS)
def test_a_loop_that_rearranges_its_container_sees_what_python_sees(kind, place):
    make, change = REARRANGEMENTS[kind]
    source = f"""
        def change(items, k):
            {change}
        def change_in_python(items, k):
            exec("{change}")
        def f(walked, alias):
            total = 0
            for k in walked:
                total = 3 * total + k
                {PLACES[place]}
            return total
    """
    placement = None if place == "through an alias" else "python"  # only the call shows that the two are one
    check(source, lambda: (make(4),) * 2, lambda: (make(5),) * 2, placement=placement)
    if not placement:
        check(source, (make(4), make(4)))


@pytest.mark.parametrize("kind", REARRANGEMENTS)
def test_a_loop_over_a_container_stays_native_beside_python_that_only_reads_it(kind):
    source = """
        LABEL = "at"
        def f(items, log):
            total = 0
            for k in items:
                try:
                    total = 3 * total + 6 // (k - 3)
                except ZeroDivisionError:
                    total += 1
                if k == 2:
                    print(f"{LABEL} {k} of {len(items)}", items)
                    log.append(k)
            return total
    """
    f = check(source, (items := REARRANGEMENTS[kind][0](5), []), placement=None)
    with crossings() as counts:
        f(items, [])
    assert counts.entries and counts.exits


def test_a_search_is_not_remembered_past_a_change_through_an_alias():
    source = """
        def f(table, same, keys, same_keys):
            total = 0
            for k in range(40):
                if k not in table and k not in keys:
                    same[k + 1] = same[k] = k
                    same_keys.add(k)
                total += table.get(k, 100) + (k in keys)
                for step in range(2):
                    total += k in table
                    same.pop(k, None)
                table[k] = table.get(k, 0) + 1
                keys.add(k + 2 * (k % 3))
            return total
    """
    check(source, lambda: (*({5: 5},) * 2, *({9},) * 2), stages=True)


def test_equal_keys_of_unlike_types_are_one_key():
    source = """
        def f(keys):
            table = {}
            for k, key in enumerate(keys):
                table[key] = table.get(key, 0) + k
                table[key, 1] = table.get((key, 1.0), 0) + k
            return table
    """
    check(source, ([0, -0.0, 1, True, 1.0, 0.5, -3, -3.0, 2**62, 2.0**62, -(2**63), -(2.0**63), 2.0**63, np.inf],))


def test_many_rows_are_sorted_stably_whatever_their_leading_bits():
    source = "def f(lists):\n    return [sorted(rows, key=lambda r: r[:2], reverse=len(rows) > 500) for rows in lists]"
    draw = random.Random(1)
    spreads = [range(-9, 9), range(-(2**40), 2**40), [-(2**63), 2**63 - 1, 0, 1, 2, 3], [7]]
    lists = [[(draw.choice(each), draw.randrange(3), k) for k in range(n)] for each in spreads for n in (450, 550)]
    floats = [[(draw.choice([0.0, -0.0, -np.inf, draw.gauss(0, 1)]), "ab"[k % 2], k) for k in range(450)]]
    check(source, (lists,), (floats,))


def test_rows_of_long_strings_cross_whole():
    source = "def f(rows):\n    return [(len(a), b[-9:], b[:3], a == b) for a, b in rows]"
    check(source, ([("a" * 70_000 + str(k % 2), f"\u20ac{k}" * 30_000) for k in range(3)] + [("x" * 9, "\xe9")] * 70,))
