"""Random functions that also use classes, closures, local containers, recursion, `with` and `try`."""

from tests.fuzz.statements import Statements, indented

DEFINITIONS = """
class Pair:
    def __init__(self, first, second):
        self.first, self.second = first, second
    def __add__(self, other):
        return Pair(self.first + other.second, self.second + 1)
    @property
    def total(self):
        return self.first + self.second
    def shift(self, by):
        self.first += by
        return self
class Tally:
    __slots__ = ("counts",)
    def __init__(self, counts):
        self.counts = counts
    def __enter__(self):
        self.counts[0] += 1
        return self.counts[0]
    def __exit__(self, kind, error, traceback):
        self.counts[-1] ^= 3
def descend(x, depth, s):
    if depth <= 0:
        return s
    x[depth % len(x)] += 1
    return descend(x, depth - 1, s + x[0]) - depth
"""


class ObjectStatements(Statements):
    definitions, lengths = DEFINITIONS.strip().splitlines(), (2, 6)
    calls_wanted = 0

    def program(self):
        """Now and then the helper calls itself, as a function, an inner function or a method."""
        if not self.one_in(6):
            return super().program()
        form, has_large_arrays = self.one_of("function", "inner", "method"), self.has_large_arrays
        self.has_large_arrays = True  # that keeps its loops short
        self.callee = "self.helper" if form == "method" else "helper"
        self.last_argument, self.calls_wanted = "min(k, 2) - 1", 2
        header, *body = self.function("helper", self.number(1, 3), deepest=1)
        helper = [header, *indented(["if k <= 0:", "    return s"]), *body]
        self.has_large_arrays, self.callee = has_large_arrays, self.callee.replace("self", "Worker()")
        self.last_argument, self.calls_wanted, self.written = "k", 1, {}
        header, *body = self.function("f", self.number(1, 2), deepest=1)
        if form == "method":
            helper = ["class Worker:", *indented([helper[0].replace("(", "(self, "), *helper[1:]])]
        lines = [header, *indented(helper), *body] if form == "inner" else [*helper, header, *body]
        return [*self.definitions, *lines]

    def start(self):
        """Each function has some kinds of object, so that one which is not native does not hide the others."""
        kinds = {
            self.on_list: lambda: [f"items = alias = {self.one_of('[s, 1.0]', '[x[0], x[-1]]', '[0.5] * 3')}"],
            self.on_dict: lambda: [f"table = {self.one_of('{0: s}', '{1: 0.5, 0: 2.0}')}"],
            self.on_pair: lambda: ["pair, other = Pair(s, 1), Pair(x[0], k)"],
            self.on_closure: lambda: ["def bump(by):", "    nonlocal t", "    t = t + by", "    return t - s"],
            self.on_arrays: lambda: ["rows = [u, y]"],
            self.on_nothing: list,
        }
        self.kinds = list(dict.fromkeys(list(kinds)[self.number(0, len(kinds) - 1)] for _ in range(self.number(1, 2))))
        return [*super().start(), *(line for kind in self.kinds for line in kinds[kind]())]

    def statement(self, depth):
        if self.calls_wanted and (self.one_in(2) or not self.is_helper):
            self.calls_wanted -= 1
            lines = [f"t {self.one_of('=', '+=')} {self.call(0)}"]
            return self.one_of(lines, lambda: [f"for a in {self.one_of('(1, k)', 'p[:2]', '[b]')}:", *indented(lines)])
        if self.one_in(2):
            return super().statement(depth)
        return self.kinds[self.number(0, len(self.kinds) - 1)](depth)

    def result(self):
        held = {self.on_list: "items", self.on_dict: "table", self.on_pair: "pair.first, other", self.on_arrays: "rows"}
        shown = [held[kind] for kind in self.kinds if kind in held and not self.is_helper and self.one_in(2)]
        return ", ".join([super().result(), *shown])

    def real(self):
        return self.scalar("real", 1)

    def lines(self, *options):
        return self.one_of(*options).splitlines()

    def on_list(self, depth):
        return self.lines(
            lambda: f"items.append({self.real()})",
            lambda: f"alias[{self.one_of('0', '-1', self.counter)}] {self.one_of('=', '+=')} {self.real()}",
            lambda: f"t += items[{self.one_of('0', '-1', self.counter)}]",
            lambda: f"if len(items) > {self.number(0, 1)}:\n    s = items.pop()",
            lambda: f"items = [s + {self.real()} for s in items[:4] if {self.test(0)}] + [t]",
            lambda: f"t = {self.one_of('sum', 'max', 'min', 'len')}(items)",
            "for item in items:\n    t += item\n    alias[-1] = t",
            "items, alias = alias, [t, s]",
        )

    def on_dict(self, depth):
        key = f"{self.scalar('int', 0)} % 3"
        return self.lines(
            lambda: f"table[{key}] = {self.real()}",
            lambda: f"table[{key}] = table.get({key}, 0) + {self.real()}",
            f"if {key} in table:\n    t += table[{key}]",
            f"s = table.pop({key}, t)",
            f"t += table[{key}]",
            "for b, item in table.items():\n    t = t * 0.5 + item",
        )

    def on_pair(self, depth):
        return self.lines(
            lambda: f"pair = Pair({self.real()}, {self.counter()})",
            lambda: f"{self.one_of('pair', 'other')}.first {self.one_of('=', '+=')} {self.real()}",
            lambda: f"t += {self.one_of('pair', 'other')}.{self.one_of('first', 'total')}",
            lambda: f"s = other.first + pair.shift({self.real()}).total + other.first",
            *("pair += other", "other = pair", "pair, other = other, pair", "b += pair is other"),
        )

    def on_closure(self, depth):
        return self.lines(
            lambda: f"bump({self.real()})",
            lambda: f"s = t + bump({self.real()}) + t",
            lambda: f"s = (lambda by, t=t: by + t + {self.real()})(bump(1))",
        )

    def on_arrays(self, depth):
        return self.lines(
            lambda: f"rows.append({self.array('real', ('n',), 1)})",
            lambda: f"rows[{self.one_of('0', '-1')}] {self.one_of('=', '+=')} {self.array('real', ('n',), 1)}",
            lambda: f"u = rows[{self.one_of('0', '-1', self.counter)}]",
            "for row in rows:\n    row[0] += 1\n    t += row[0]",
        )

    def on_nothing(self, depth):
        def tried():
            handler = self.one_of("finally:", "except (ValueError, IndexError):", "except ArithmeticError:")
            return ["try:", *self.block(depth, may_exit=True), handler, *indented([self.scalar_assignment()])]

        return self.weighted(
            (3 * (depth < self.deepest), lambda: ["with Tally(p) as b:", *self.block(depth, may_exit=True)]),
            (depth < self.deepest, tried),
            (1, lambda: [f"t = descend({self.view('real', ('n',))}, {self.counter()}, {self.real()})"]),
            (1, lambda: [f"t = {self.one_of('sum', 'max', 'any')}(s + {self.real()} for s in x[:5])"]),
            (1, lambda: [f"for item in ({self.real()}, {self.scalar('int', 1)}, u[0]):", "    t += item"]),
        )
