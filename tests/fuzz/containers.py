"""Random loops over the caller's containers, strings and linked objects, with aliases, mixed items and errors."""

from tests.fuzz.arguments import PARAMETERS
from tests.fuzz.choices import Choices
from tests.fuzz.statements import indented

DEFINITIONS = """
import bisect, heapq, random, nbcompiler
from collections import Counter, defaultdict, deque
class Link:
    def __init__(self, value, following):
        self.value, self.following = value, following
def evens(limit):
    for number in range(limit):
        if number % 2 == 0:
            yield number
@nbcompiler.ignore
def reset():
    global items, other, grid, pairs, table, names, groups, counts, seen, queue, text, links, source
    items, other = [3, 1, 4, 1, 5], [9, 2, 6]
    grid, pairs = [[1, 2], other, [7]], [(2, "b"), (1, "a longer one"), (2, "a")]
    table, names, groups, counts = {1: 0.5, 4: 2.0}, {"a": 1, "banana split": 2}, defaultdict(list), Counter("aab")
    seen, queue, text, source = {1, 8, 16}, deque([5, 6]), "banana split, naïve", random.Random(1)
    links = [last := Link(1, None), Link(2, last), Link(3, last)]
    ODDITY
@nbcompiler.ignore
def state():
    values = [(link.value, link.following and link.following.value, link in links[:k]) for k, link in enumerate(links)]
    same = [row is items or row is other for row in grid], items is other
    return repr((items, other, grid, pairs, table, names, groups, counts, seen, queue, values, same, source.random()))
reset()
"""
ODDITIES = (
    *("pass", "pass", "pass", "other = items", "grid.append(grid[0])", "last.following = last", "groups[1] = items"),
    *("items[2] = 2.5", "items[3] = True", "other[1] = 2**62", "table[2.0] = 3", "items.clear()", "grid[2] = (7,)"),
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
            lambda: f"{self.sequence()} {self.one_of('==', 'is')} {self.sequence()}",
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
            *("b += queue.popleft()", "b += queue.pop()", "pairs.sort()", "links.append(Link(i, links[-1]))"),
            *(
                "links[i % 3].following = links[b % 2]",
                "links[0], links[2] = links[2], links[0]",
                "print(len(items), b)",
            ),
        )
