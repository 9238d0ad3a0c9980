"""Random functions: nested control flow with exits, around assignments and writes."""

from tests.fuzz.arguments import PARAMETERS
from tests.fuzz.expressions import ARRAYS, SCALARS, SHAPES, Expressions

DEEPEST = 3


def indented(lines):
    return [f"    {line}" for line in lines]


class Statements(Expressions):
    definitions, lengths = (), (1, 5)

    def __init__(self, random):
        super().__init__(random)
        self.has_large_arrays = self.one_in(6)
        self.loops = 0
        self.is_helper = False

    def program(self):
        helper = self.function("helper", self.number(1, 2), deepest=1) if self.one_in(4) else []
        self.may_call, self.written = bool(helper), {}
        return [*self.definitions, *helper, *self.function("f", self.number(*self.lengths), DEEPEST)]

    def function(self, name, statements, deepest):
        self.is_helper, self.deepest = name != "f", deepest
        start = self.start()
        body = [line for _ in range(statements) for line in self.statement(0)]
        return [f"def {name}({', '.join(PARAMETERS)}):", *indented([*start, *body, f"return {self.result()}"])]

    def start(self):
        return [
            "r, n = m.shape",
            f"b, t = {self.one_of('0', '1', 'a', 'p[0]')}, {self.one_of('0', '0.0', 's', 'x[0]')}",
            f"u = {self.one_of('x', 'x.copy()', 'np.zeros(n)', 'y[::-1]', 'x + y', 'm[0]')}",
            f"v = {self.one_of('m', 'm * 2', 'm[::-1]', 'np.ones((r, n))')}",
        ]

    def result(self):
        if self.is_helper:
            return self.scalar("real", 1)
        return self.one_of(
            "a, b, s, t, u, v", "a, b, s, t, u", "a, b, s, t", lambda: f"b, t, {self.array('real', ('n',))}"
        )

    def block(self, depth, may_exit=False):
        lines = [line for _ in range(self.number(1, 3 - may_exit)) for line in self.statement(depth + 1)]
        if may_exit and self.one_in(2):
            lines = [*(lines if self.one_in(2) else []), self.exit()]
        return indented(lines)

    def exit(self):
        return self.weighted(
            (4 * bool(self.loops), "break"),
            (4 * bool(self.loops), "continue"),
            (3, lambda: f"return {self.result()}"),
            (1, lambda: f"raise ValueError({self.one_of('a', 'b', 't')})"),
        )

    def statement(self, depth):
        may_nest = depth < self.deepest
        return self.weighted(
            (6, lambda: [self.scalar_assignment()]),
            (3, lambda: [self.element_write()]),
            (3, lambda: [self.array_assignment()]),
            (5, lambda: [self.array_write()]),
            (4 * may_nest, lambda: self.branch(depth)),
            ((5 - depth) * may_nest, lambda: self.loop(depth)),
            (1, self.oddity),
        )

    def scalar_assignment(self):
        kind = self.one_of("real", "int")
        name = self.one_of(*SCALARS[kind])
        return self.weighted(
            (4, lambda: f"{name} = {self.scalar(kind)}"),
            (4, lambda: f"{name} {self.one_of('+=', '-=')} {self.scalar(kind)}"),
            (1, lambda: f"{name} *= {self.bounded(kind)}"),
            (1, lambda: f"{', '.join(SCALARS[kind])} = {SCALARS[kind][1]}, {self.scalar(kind, 1)}"),
        )

    def element_write(self):
        kind = self.one_of("real", "real", "int")
        if self.one_in(5):
            first, second = self.element(kind), self.element(kind)
            return f"{first}, {second} = {second}, {first}"
        return f"{self.element(kind)} {self.one_of('=', '+=')} {self.scalar(kind)}"

    def array_assignment(self):
        kind = self.one_of("real", "real", "real", "int")
        name, shape = self.one_of(*ARRAYS[kind].items())
        if kind == "real" and self.one_in(5):
            return self.one_of("u, x = x, u", "x, y = y, x", "m, v = v, m", "u = y = x * 1")
        return f"{name} = {self.array(kind, shape)}"

    def array_write(self):
        kind, shape = self.one_of("real", "real", "real", "int"), self.one_of(*SHAPES)
        target, operator = self.view(kind, shape), self.one_of("=", "=", "+=", "-=", "*=")
        if self.one_in(6):
            where = self.mask(shape, 0) if shape != ("n",) or self.one_in(2) else "p % n"
            return f"{target}[{where}] {operator} {self.scalar(kind, 1)}"
        target += "" if target.endswith("]") else "[...]"
        return f"{target} {operator} {self.operand(kind, shape, 2)}"

    def oddity(self):
        return self.one_of(
            lambda: [f"assert {self.test()} or k, 'wrong'"],
            lambda: [f"label = {self.one_of('None', repr('text'), 'np.float32', '(1, 2.5)')}"],
            lambda: ["spare = u * 2", "u = spare + 1", "del spare"],
            lambda: [f"print({self.scalar('real', 1)})"],
            lambda: [f"if {self.test()}:", "    unsure = s", "if k > 2:", "    t = unsure"],
            lambda: [f"maybe = None if {self.test()} else t", "if maybe is not None:", "    s = maybe"],
            lambda: [f"b, a = divmod({self.scalar('int', 1)}, {self.divisor('int')})"],
            lambda: [f"t = t + u[{self.bounded('int')}:{self.bounded('int')}:{self.one_of('', '2', '-1', '-2')}].size"],
        )

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.block(depth, may_exit=True)]
        lines += [f"elif {self.test()}:", *self.block(depth, may_exit=True)] if self.one_in(5) else []
        return lines + (["else:", *self.block(depth, may_exit=True)] if self.one_in(3) else [])

    def loop(self, depth):
        i = "ijl"[self.loops]
        spans = ["range(k)", "range(3)", "range(k, 0, -1)", "range(-1, k, 2)", f"range({self.counter()})"]
        spans += [self.one_of("(1, k)", "p[:2] % 3")]
        headers = [f"for {i} in {span}:" for span in spans]
        if not self.has_large_arrays:
            spans = ["range(n)", "range(len(x))", "range(1, n)", "range(n - 1)", "reversed(range(r))"]
            headers += [f"for {i} in {span}:" for span in spans]
            items = ["t in enumerate(u)", "u in enumerate(m)", "(s, b) in enumerate(zip(x[::-1], p))"]
            headers += [f"for {i}, {item}:" for item in items]
        lines = self.weighted(
            (6, lambda: [self.one_of(*headers)]),
            (1, lambda: [f"{i} = 0", f"while {i} < 3 and {self.test()}:", f"    {i} += 1"]),
            (1, lambda: [f"{i} = -1", "while True:", f"    {i} += 1", f"    if {i} >= k:", "        break"]),
        )
        outer, self.written = self.written, {key: list(texts) for key, texts in self.written.items()}
        self.loops += 1
        self.counters.append(i)
        lines += self.block(depth)
        self.counters.pop()
        self.loops -= 1
        self.written = outer
        return lines + (["else:", *self.block(depth, may_exit=True)] if self.one_in(8) else [])
