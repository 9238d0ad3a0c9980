"""Random affine nests with real dependences: loops over elements, and slices in a loop over time.

They hold no reduction of floats that may be regrouped, so every answer must have Python's bits.
"""

from tests.fuzz.choices import Choices

GRIDS = ("x", "y", "m")
LAYOUTS = (*["numbers(r, n)"] * 5, "numbers(n, r).T", "numbers(r + 1, n + 2)[1:, 1:-1]")
OVERLAPS = ("y = x", "y = x[::-1]", "x = numbers(r + 1, n); x, y = x[1:], x[:-1]")
REACH = 2


def indented(lines):
    return [f"    {line}" for line in lines]


def shifted(name, offset):
    return f"{name} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else name


class Nests(Choices):
    """`x`, `y` and `m` are grids of floats and `p` one of integers. `z` and `q` are vectors, and `k` counts steps."""

    def program(self):
        self.has_slow_python = False
        parts = self.time_loop, self.time_loop, self.element_nest, self.recurrence, self.contraction, self.integer_total
        body = [
            line for _ in range(self.one_of(1, 1, 2)) for line in self.one_of(*parts, self.private_arrays, self.sweep)
        ]
        header = ["r, n = x.shape", "out, total, made = np.zeros((r, n)), 0, np.zeros(len(z))"]
        return ["def f(x, y, z, m, p, q, a, s, k):", *indented([*header, *body, "return x, y, m, out, total, made"])]

    def calls(self):
        """Two for the interpreter, and then those that reach vector tails, tiles and threads."""
        real = self.one_of("float", "float", "float", "np.float32")
        x, y, m = (self.one_of(*LAYOUTS) for _ in GRIDS)
        overlap = self.one_of(*OVERLAPS) if self.one_in(10) else ""
        sizes = [(self.number(12, 30), self.number(5, 9), self.number(2, 7))]
        sizes.append((self.number(1, 7), self.number(1, 7), self.number(0, 3)))
        if self.has_slow_python:
            sizes.append((self.number(60, 110), self.number(66, 90), self.number(2, 4)))
        else:
            sizes += [(self.number(60, 400), self.number(33, 300), self.number(5, 40)), (40, 4001, 11)]
        return tuple(
            f"r, n, k, rng = {r}, {n}, {k}, np.random.default_rng({seed})\n"
            f"numbers = lambda *shape: rng.random(shape).astype({real})\n"
            f"x, y, m, z = {x}, {y}, {m}, numbers(max(r, n, k))\n"
            f"p, q, a, s = rng.integers(0, 9, (r, n)), rng.integers(1, 50, max(r, n)), 3, 0.3\n"
            f"{overlap}"
            for seed, (r, n, k) in enumerate(sizes)
        )

    def offset(self):
        return self.weighted((4, 0), (2, 1), (2, -1), (1, REACH), (1, -REACH))

    def blend(self, term):
        """An expression that stays about as large as its terms."""
        terms = [term() for _ in range(self.number(1, 4))]
        total = terms[0] + "".join(f" {self.one_of('+', '+', '-')} {each}" for each in terms[1:])
        return self.one_of(f"({total}) / {len(terms) + 0.1}", f"{0.9 / len(terms):.2f} * ({total})", f"s * ({total})")

    def window(self, down, across, margins):
        slices = [f"{edge + step}:{step - edge or ''}" for step, edge in zip((down, across), margins)]
        return f"[{', '.join(slices)}]"

    def stencil(self, target, sources):
        margins = self.number(0, REACH), self.number(0, REACH)

        def term():
            offsets = (max(min(self.offset(), edge), -edge) for edge in margins)
            return self.one_of(*sources) + self.window(*offsets, margins)

        return f"{target}{self.window(0, 0, margins)} {self.one_of('=', '=', '+=', '-=')} {self.blend(term)}"

    def time_loop(self):
        def grid():
            return self.one_of(*GRIDS)

        def new_grid():
            old = grid()
            start = self.one_of(f"{old}.copy()", f"np.zeros_like({old})", f"{old} * s")
            older = self.one_of(*(name for name in GRIDS if name != old))
            rebinding = self.one_of(f"{old} = new", f"{older}, {old} = {old}, new", self.stencil(old, ["new"]))
            return [f"new = {start}", self.stencil("new", GRIDS), rebinding]

        def edge():
            to, source = self.one_of((0, 1), (-1, -2), (0, -2), (1, 3), (-1, -1))
            side = self.one_of("{}", ":, {}")
            value = self.one_of(f"{grid()}[{side.format(source)}]", "1", "z[t]", "t * s")
            return [f"{grid()}[{side.format(to)}] = {value}"]

        def line():
            name, side = grid(), self.one_of("{}", ":, {}")
            return [f"{name}[{side.format('t % 4 + 1')}] += s * {grid()}[{side.format('t % 4')}]"]

        def rolled():
            name = grid()
            return [f"{name} = 0.4 * ({grid()} + np.roll({name}, {self.one_of(1, -1, 2)}, {self.one_of(0, 1)}))"]

        statements = (
            (8, lambda: [self.stencil(grid(), self.one_of(GRIDS, [grid()]))]),
            (3, new_grid),
            (3, edge),
            (2, lambda: self.one_of(["x, y = y, x"], ["x, y, m = y, m, x"])),
            (1, lambda: [f"{grid()}[{self.one_of(0, 4, -3, 'r // 2')}, 2] += {self.one_of('z[t]', 'math.cos(t)')}"]),
            (1, lambda: [f"made[t] = {grid()}[{self.one_of(3, -1, 'r // 2')}, 1]"]),
            (1, lambda: self.element_nest(is_repeated=False)),
            (1, ["s = s * 0.99"]),
            (1, line),
            (1, rolled),
        )
        return [
            "for t in range(k):",
            *indented(line for _ in range(self.number(1, 4)) for line in self.weighted(*statements)),
        ]

    def element(self, names=GRIDS):
        row = self.weighted((12, lambda: shifted("i", self.offset())), (1, "0"), (1, "i // 2"), (1, "r - 1 - i"))
        column = self.weighted((12, lambda: shifted("j", self.offset())), (1, "1"), (1, "n - 1 - j"))
        return f"{self.one_of(*names)}[{row}, {column}]"

    def element_nest(self, is_repeated=True):
        self.has_slow_python = True
        name = self.one_of(*GRIDS)
        sources = self.one_of([name], [name], GRIDS)

        def statement():
            target = self.weighted((4, f"{name}[i, j]"), (1, lambda: self.element([name])), (1, "out[i, j]"))
            return f"{target} = {self.blend(lambda: self.element(sources))}"

        body = [statement() for _ in range(self.one_of(1, 1, 2))]
        body = [f"if {self.element()} > 0.3:", *indented(body)] if self.one_in(6) else body
        rows = f"for i in range({REACH}, r - {REACH}{self.one_of('', '', '', '', ', 2')}):"
        columns = f"for j in range({REACH}, n - {REACH}):"
        triangle = f"for j in range({REACH}, min(i, n - {REACH})):"
        outer, inner = self.weighted((5, (rows, columns)), (2, (columns, rows)), (1, (rows, triangle)))
        nest = [outer, *indented([inner, *indented(body)])]
        return ["for t in range(min(k, 2)):", *indented(nest)] if is_repeated and self.one_in(2) else nest

    def sweep(self):
        """Each element waits for the one before it, and reads others that the same sweep writes."""
        self.has_slow_python = True
        name = self.one_of(*GRIDS)
        near = (f"{name}[{shifted('i', self.number(-2, 2))}, {shifted('j', self.number(-2, 2))}]" for _ in range(2))
        statement = f"{name}[i, j] = ({name}[i, j - 1] + {' + '.join(near)} - {self.element()}) / 4.1"
        return ["for i in range(2, r - 2):", "    for j in range(2, n - 2):", f"        {statement}"]

    def recurrence(self):
        """Independent outer iterations, each with a serial loop."""
        self.has_slow_python = True
        steps = [
            f"u = {self.blend(lambda: self.one_of('u', 'v * u', 'z[i]', 'z[j]', 'x[j, i]', 'y[j, i]', 'clock'))}",
            self.one_of("v = v - s * u", "u, v = v, u", "v = min(v, u)", "clock += 0.01", "out[j, i] = u", "v += 1"),
            self.one_of("c = c // 2 if c % 2 == 0 else 3 * c + 1", "c += j", "clock = clock * s", "x[j, i] -= u"),
        ]
        leaving = self.one_of("u < 0.2", "c == 1", "v > z[i]", "y[j, i] > 0.9")
        steps += self.one_of([], [], [f"if {leaving}:", "    break"], ["if u > 0.3:", "    v = u * s"])
        inner = self.one_of(["for j in range(r):"], ["for j in range(1, r - 1):"], ["for j in range(min(i, r)):"])
        inner = ["j = 0", f"while j < r - 1 and not {leaving}:", "    j += 1"] if self.one_in(4) else inner
        inner = [*inner, *indented(steps)]
        inner = ["for t in range(2):", *indented([*inner, "v = v * s"])] if self.one_in(4) else inner
        inner = [f"if {self.one_of('a > 1', 'z[i] > 0.5')}:", *indented(inner)] if self.one_in(5) else inner
        body = ["u, v, c, clock = x[0, i], z[i], int(q[i]), 0.0", *inner, "made[i] = u + v + clock + c"]
        lines = ["for i in range(n):", *indented(body)]
        if self.one_in(3):
            lines = [line.replace("j, i]", "i, j]").replace("[0, i]", "[i, 0]") for line in lines]
            lines = [line.replace("r)", "n)").replace("r - 1", "n - 1") for line in lines]
            lines[0] = "for i in range(r):"
        return lines

    def contraction(self):
        self.has_slow_python = True
        loops = ["for i in range(r):", "for j in range(n):", "for c in range(1, min(r, n, 7)):"]
        self.random.shuffle(loops)
        factors = self.one_of("x[i, c]", "z[c]", "out[i, c]"), self.one_of("y[c, j]", "m[i, j]", "out[c, j]")
        statement = f"{self.one_of('out[i, j]', 'out[i, j]', 'made[j]', 'made[i]')} += s * {' * '.join(factors)} / 9"
        return [*("    " * depth + loop for depth, loop in enumerate(loops)), "    " * len(loops) + statement]

    def integer_total(self):
        self.has_slow_python = True
        term = self.one_of("(i * i + j * j) % 7 == 1", "int(p[i, j]) * j", "i * j - a", "2**61 + i", "int(x[i, j] > s)")
        step = self.one_of(f"total += {term}", f"total += {term}", f"total = max(total, {term})", f"total -= {term}")
        inner = self.one_of("range(n)", "range(i, n)", "range(min(i, n))")
        return ["for i in range(r):", f"    for j in {inner}:", f"        {step}"]

    def private_arrays(self):
        steps = self.one_of(
            ["row = np.cumsum(row)"],
            ["row = np.sort(row)"],
            ["for t in range(k):", "    row = 0.5 * (row + row[::-1]) - s * y[i]"],
            ["extra = np.zeros(n)", "extra[1:] += row[:-1]", "row = row + extra"],
            ["row[1:] -= row[:-1]"],
        )
        source = self.one_of("x[i] * s", "x[i] - m[i]", "x[i] + out[i - 1]", "x[i].copy()")
        return ["for i in range(r):", *indented([f"row = {source}", *steps, self.one_of("out[i] = row", "x[i] = row")])]
