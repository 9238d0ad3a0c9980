"""Random loops over the caller's containers, strings and linked objects, with aliases, mixed items and errors."""

from tests.fuzz.arguments import PARAMETERS
from tests.fuzz.choices import Choices
from tests.fuzz.statements import indented

DEFINITIONS = """
import bisect, copy, dataclasses, enum, functools, heapq, itertools, operator, random, nbcompiler
from collections import Counter, defaultdict, deque
class Link:
    def __init__(self, value, following):
        self.value, self.following = value, following
    def total(self, depth):
        return self.value + (self.following.total(depth - 1) if depth and self.following is not None else 0)
    def __iter__(self):
        yield self.value
        yield 7
    def __float__(self):
        return self.value / 2
@dataclasses.dataclass(order=True)
class Event:
    time: int
    tags: list = dataclasses.field(default_factory=list, compare=False)
class Colour(enum.Enum):
    RED, BLUE = 1, 5
@functools.cache
def ways(n):
    return 1 if n < 2 else ways(n - 1) + ways(n // 2)
def scaled(x, factor=2, **more):
    return x * factor + more.get("shift", 0)
def counter(count):
    def step(by):
        nonlocal count
        count += by
        return count
    return step
tripled = functools.partial(scaled, factor=3)
def evens(limit):
    for number in range(limit):
        if number % 2 == 0:
            yield number
@nbcompiler.ignore
def reset():
    global items, other, grid, pairs, table, names, groups, counts, seen, queue, text, links, source
    global few, marks, path, visits, recent, steps, tallies, rng, records, crowd
    items, other = [3, 1, 4, 1, 5], [9, 2, 6]
    grid, pairs = [[1, 2], other, [7]], [(2, "b"), (1, "a longer one"), (2, "a")]
    table, names, groups, counts = {1: 0.5, 4: 2.0}, {"a": 1, "banana split": 2}, defaultdict(list), Counter("aab")
    seen, queue, text, source = {1, 8, 16}, deque([5, 6]), "banana split, naïve", random.Random(1)
    links = [last := Link(1, None), Link(2, last), Link(3, last)]
    few, marks, path, visits = {24, 1, 40, 9, -1, 3}, {(1, "a"), (0.5, "a longer one")}, (1, 2), {(1,): 1, (1, 2, 3): 2}
    recent, steps, tallies = deque([1, 2], maxlen=3), [counter(1), counter(5), abs], defaultdict(lambda: [0, 1])
    rng, records, crowd = np.random.default_rng(1), np.ones(3, [("x", "f8"), ("n", "i4")]), {last}
    ways.cache_clear()
    ODDITY
@nbcompiler.ignore
def state():
    values = [(link.value, link.following and link.following.value, link in links[:k]) for k, link in enumerate(links)]
    same = [row is items or row is other for row in grid], items is other
    sets = seen, few, marks, [link in crowd for link in links], seen.pop() if seen else None, few | {5, 13}
    others = path, visits, recent, [step(0) for step in steps], dict(tallies), records, ways.cache_info(), rng.random()
    tables = table, names, groups, counts
    return repr((items, other, grid, pairs, tables, sets, queue, values, same, source.random(), others))
reset()
"""
ODDITIES = (
    *("pass", "pass", "pass", "other = items", "grid.append(grid[0])", "last.following = last", "groups[1] = items"),
    *("items[2] = 2.5", "items[3] = True", "other[1] = 2**62", "table[2.0] = 3", "items.clear()", "grid[2] = (7,)"),
    *("few = seen", "few.remove(24); few.pop()", "seen.update(range(0, 90, 7))", "seen.add(2.0)", "ways(6)"),
    *("text = 'Ünï \\u2003code 12, \\U0001f600'", "steps[1] = steps[0]", "items += range(70)", "path = ()"),
)


class ContainerStatements(Choices):
    has_large_arrays = False

    def program(self):
        definitions = DEFINITIONS.replace("ODDITY", self.one_of(*ODDITIES)).strip().splitlines()
        self.loops = 1
        body = [line for _ in range(self.number(1, 3)) for line in self.statement(1)]
        loop = ["try:", "    for i in range(k + 2):", *indented(indented(body)), "except Exception as error:"]
        lines = [
            "reset()",
            "b, word, own = 0, '', [0]",
            *loop,
            "    print(repr(error))",
            "return b, word, own, state()",
        ]
        return [*definitions, f"def f({', '.join(PARAMETERS)}):", *indented(lines)]

    def statement(self, depth):
        may_nest = depth < 3
        return self.weighted(
            (4, lambda: [self.on_list()]),
            (4, lambda: [self.on_table()]),
            (2, lambda: [self.on_others()]),
            (3, lambda: [self.on_set()]),
            (2, lambda: [self.on_tuple()]),
            (3, lambda: [f"b += {self.consumed()}"]),
            (1, lambda: [f"word = {self.text()}[:30]"]),
            (2, lambda: [f"b += {self.integer(2)}"]),
            (1, lambda: [f"word = {self.string(2)}[:30]"]),
            (2 * may_nest, lambda: [f"if {self.test()}:", *self.block(depth, "break", "continue")]),
            (2 * may_nest, lambda: [f"for {self.header()}:", *self.block(depth), "    b += 1", "    if b > 40: break"]),
        )

    def block(self, depth, *exits):
        lines = [line for _ in range(self.number(1, 2)) for line in self.statement(depth + 1)]
        return indented([*lines, self.one_of("pass", "pass", *exits)])

    def header(self):
        return self.one_of(
            lambda: f"i in {self.sequence()}[:6]",
            lambda: f"i in {self.iterator()}",
            *("i in reversed(items)", "i in links[i % 3]", "i, word in marks", "i in few", "i in path", "i in recent"),
            *("i in queue", "i in table", "i in evens(5)", "i in seen", "word in text[:5]", "word in names"),
            *(
                "i, word in pairs[:]",
                "word, i in names.items()",
                "i, word in enumerate(text[:3])",
                "i in counts.values()",
            ),
        )

    def sequence(self):
        return self.one_of("items", "items", "other", "own", "grid[i % 3]", "grid[0]", "groups[i % 2]")

    def small(self):
        return self.one_of("i", "1", "0", "-1", "2", "4", "i % 3", "b % 5")

    def integer(self, depth=1):
        if not depth:
            return self.small()
        return self.one_of(
            self.small,
            lambda: f"{self.sequence()}[{self.one_of('0', '-1', 'i % 3')}]",
            lambda: f"len({self.one_of(self.sequence, 'table', 'seen', 'queue', 'word', 'names', 'groups')})",
            lambda: f"{self.one_of('sum', 'min', 'max')}({self.sequence()})",
            lambda: f"max({self.sequence()}, key=lambda item: item % 3 - b)",
            lambda: f"{self.sequence()}.{self.one_of('count', 'index')}({self.small()})",
            lambda: f"{self.one_of('names.get', 'names.pop', 'names.setdefault')}({self.string(depth - 1)}, 7)",
            lambda: f"counts[{self.string(depth - 1)}] + text.find({self.string(depth - 1)})",
            lambda: f"({self.integer(depth - 1)} {self.one_of('+', '-', '*')} {self.integer(depth - 1)})",
            lambda: f"bisect.bisect({self.sequence()}, {self.small()})",
            lambda: f"source.{self.one_of('randrange(i + 3)', 'randint(i, 3)', 'choice(items)')}",
            *("links[i % 3].value", "links[i % 3].following.value", "ord(text[i])", "sum(evens(i))", "queue[0]"),
        )

    def iterator(self):
        """Of a few integers."""
        items = self.one_of(self.sequence, self.sequence, "few", "path", "range(i)", "recent", "evens(4)", "table")
        return self.one_of(
            lambda: f"(item * {self.small()} for item in {items} if item != {self.small()})",
            lambda: (
                f"{self.one_of('map', 'filter')}({self.one_of('abs', 'lambda item: item % 2', 'tripled')}, {items})"
            ),
            lambda: f"itertools.islice({items}, {self.small()}{self.one_of('', ', 3', ', None')})",
            lambda: f"itertools.chain({items}, path)",
            lambda: f"itertools.accumulate({items}{self.one_of('', ', max', ', operator.mul')})",
            lambda: f"(p - q for p, q in {self.one_of('itertools.pairwise', 'enumerate')}({items}))",
            lambda: f"(sum(p[:2]) + len(p) for p in itertools.{self.choices()})",
            lambda: f"(p - q for p, q in zip({self.one_of(f'evens(6), {items}', f'{items}, map(abs, own)')}))",
            "itertools.chain.from_iterable(grid)",
            "(row[-1] for row in zip(*grid))",
            "itertools.takewhile(lambda n: n < 4, itertools.count(i))",
        )

    def choices(self):
        name = self.one_of("combinations", "permutations", "combinations_with_replacement")
        return self.one_of(
            lambda: f"{name}({self.sequence()}[:4], {self.one_of('2', '3', self.small)})",
            lambda: f"product({self.sequence()}[:3], {self.one_of('path', 'repeat=i % 3')})",
        )

    def consumed(self):
        items = self.iterator()
        return self.one_of(
            lambda: f"{self.one_of('sum', 'min', 'any', 'math.prod', 'math.fsum', 'next')}({items})",
            lambda: f"len({self.one_of('list', 'set', 'tuple', 'deque', 'Counter', 'dict.fromkeys')}({items}))",
            *(f"max({items}, default=-1)", f"next({items}, 0)", f"sorted({items}, reverse=True)[0]"),
            *(f"functools.reduce(operator.sub, {items}, b)", f"heapq.nsmallest(2, {items})[-1]"),
            *("ways(i + 3)", "steps[i % 3](b % 3)", "scaled(i, shift=b % 2)", "links[i % 3].total(2)", "tallies[i][1]"),
            *("(Colour.RED if i else Colour.BLUE).value", "float(links[0])", "getattr(links[0], 'none', 3)"),
            *("Event(i) < Event(b)", "math.gcd(b, 12) + math.isqrt(i) + math.comb(4, i)", "records[i]['n']"),
            *("rng.choice(3, p=[0.5, 0.25, 0.25])", "np.mean(items)", "np.array(grid[:2]).sum()", "scaled(*items[:2])"),
            lambda: (
                f"{self.string()}.{self.one_of('count', 'find', 'rfind', 'startswith', 'endswith')}({self.string(0)})"
            ),
            lambda: (
                f"{self.string()}.{self.one_of('isdigit', 'isalpha', 'islower', 'isspace', 'isalnum', 'istitle')}()"
            ),
            lambda: f"{self.one_of('int', 'float')}({self.text()}[-2:])",
            *("len(max(names, key=names.get))", "max(*items)", "min(*path, i)", "rng.binomial(i + 3, 0.25)"),
            "counts.most_common(2)[-1][1]",
        )

    def text(self):
        string = self.string()
        return self.one_of(
            lambda: f"{string}.{self.one_of('upper', 'lower', 'strip', 'title', 'rstrip')}()",
            lambda: f"{string}.{self.one_of('strip', 'lstrip', 'removeprefix')}({self.string(0)})",
            lambda: f"{string}.replace({self.string(0)}, {self.string(0)})",
            lambda: f"{self.string(0)}.join({string}.split({self.one_of('', self.string)}))",
            lambda: f"''.join(letter * i for letter in {string})",
            *(f"str({self.integer()} - 3)", "f'{word!r:>9}{b:03}{i}{b / 7:.2f}'", "('%s %d' % (word, i))"),
        )

    def a_set(self):
        return self.one_of("seen", "few", "few", "{i, b % 40}", "set(items)", "set(table)", "set(range(0, 60, i + 1))")

    def on_set(self):
        target, operator = self.one_of("seen", "few"), self.one_of("|", "&", "-", "^")
        method = self.one_of("union", "difference", "symmetric_difference")
        return self.one_of(
            lambda: f"own = list({self.a_set()} {operator} {self.a_set()})",
            lambda: f"own = list({self.a_set()}.{method}({self.one_of(self.sequence, 'table', self.a_set)}))",
            lambda: f"alias = {target}; alias {operator}= {self.a_set()}",
            lambda: f"{target}.update({self.one_of(self.a_set, self.sequence, self.iterator, 'table')})",
            lambda: f"b += {self.a_set()} {self.one_of('<=', '<', '==', '>')} {self.a_set()}",
            lambda: f"b += {target}.isdisjoint({self.one_of(self.a_set, self.sequence)})",
            lambda: f"marks.{self.one_of('add', 'discard')}(({self.one_of('i', 'i / 3', '-b')}, {self.string()}))",
            *(
                f"b += {target}.pop()",
                f"{target}.clear()",
                f"{target}.add({self.integer()})",
                f"own = list({target}.copy())",
            ),
            *("crowd.add(links[-1])", "b += links[i % 3] in crowd", f"{target}.difference_update(items)"),
        )

    def a_tuple(self):
        return self.one_of(
            "path", "path[1:]", "(*path, i)", "(i,) + path", "(i, 2)", "(1,) * i", f"tuple({self.sequence()})"
        )

    def on_tuple(self):
        return self.one_of(
            lambda: f"visits[{self.a_tuple()}] = b",
            lambda: f"b += visits.get({self.a_tuple()}, 5)",
            lambda: f"b += {self.a_tuple()} {self.one_of('<', '==', '>=')} {self.a_tuple()}",
            lambda: f"i, *own = {self.one_of(self.a_tuple, self.sequence)}",
            lambda: f"own = [*{self.a_tuple()}, *{self.sequence()}][:5]",
            *("b += len(visits.popitem()[0])", "b += sum(max(visits))", "own = list(sorted(visits)[0])"),
        )

    def string(self, depth=1):
        return self.one_of(
            *("word", "text[i]", "'a'", "'banana split'", "pairs[i % 3][1]", "text"),
            lambda: f"text[{self.small()}:{self.one_of('', '12', self.small)}:{self.one_of('', '', '2', '-1')}]",
            lambda: f"({self.string(depth - 1)} + {self.string(depth - 1)})" if depth > 0 else "chr(97 + i)",
        )

    def test(self):
        order = self.one_of("==", "!=", "<", ">=")
        return self.one_of(
            lambda: f"{self.integer()} {order} {self.small()}",
            lambda: f"{self.small()} in {self.one_of(self.sequence, 'table', 'seen', 'groups')}",
            lambda: f"{self.string()} {self.one_of(order, 'in')} {self.string()}",
            lambda: f"pairs[0] {order} ({self.small()}, {self.string(0)})",
            lambda: f"{self.sequence()} {self.one_of('==', 'is', '<')} {self.sequence()}",
            *(self.sequence, "word in names", "links[i % 3].following is links[0]"),
        )

    def on_list(self):
        target = self.sequence()
        return self.one_of(
            lambda: f"{target}.{self.one_of('append', 'append', 'remove')}({self.integer()})",
            lambda: f"{target}[{self.small()}] {self.one_of('=', '+=')} {self.integer()}",
            lambda: f"{target}.insert({self.small()}, {self.integer()})",
            lambda: f"b += {target}.pop({self.one_of('', '0', self.small)})",
            lambda: f"{target}.extend({self.sequence()}[:2])",
            lambda: f"{target}[{self.small()}:{self.small()}:{self.one_of('', '', '2')}] = {self.sequence()}[:2]",
            lambda: f"del {target}[{self.small()}:{self.one_of('', self.small)}]",
            lambda: self.one_of(
                f"rng.shuffle({target})", "own = copy.deepcopy(grid)[1]", "own = records['n'].tolist()"
            ),
            lambda: f"{target}.{self.one_of('sort()', 'reverse()', 'clear()', 'sort(key=abs, reverse=True)')}",
            lambda: f"own = {self.one_of(target, f'{target}[::-1]', f'sorted({target})', f'{target}[:3] + [i]')}",
            lambda: f"heapq.{self.one_of('heappush', 'heappushpop', 'heapreplace')}({target}, {self.integer()})",
            *(
                f"b += heapq.heappop({target})",
                f"del {target}[0]",
                f"grid[i % 3] = {target}",
                f"source.shuffle({target})",
            ),
        )

    def on_table(self):
        return self.one_of(
            lambda: f"table[{self.integer()}] = {self.one_of('0.25', 'b', 'i / 2')}",
            lambda: f"{self.one_of('names', 'counts')}[{self.string()}] {self.one_of('=', '+=')} {self.integer()}",
            lambda: f"seen.{self.one_of('add', 'add', 'discard', 'remove')}({self.integer()} * 8)",
            lambda: f"del {self.one_of('table[i]', 'names[word]', 'groups[i]', 'counts[word]')}",
            *("table.pop(i, None)", "names.update(counts)", "table.clear()", "table[i / 2] = table.get(i, 1.5) * 2"),
        )

    def on_others(self):
        return self.one_of(
            lambda: f"queue.{self.one_of('append', 'appendleft')}({self.integer()})",
            lambda: f"links[i % 3].value = {self.integer()}",
            lambda: f"pairs.append(({self.integer()}, {self.string()}))",
            *(
                "recent.append(b)",
                "recent.appendleft(i)",
                "recent.rotate(i)",
                "records[i]['x'] += b",
                "if len(queue) < 99: queue.extend(queue)",
            ),
            *("b += queue.popleft()", "b += queue.pop()", "pairs.sort()", "links.append(Link(i, links[-1]))"),
            *(
                "links[i % 3].following = links[b % 2]",
                "links[0], links[2] = links[2], links[0]",
                "print(len(items), b)",
            ),
        )
