"""Random expressions over the variables that `Statements.function` sets up.

Every answer is fixed to the bit, so outcomes are compared exactly: there are no transcendental functions, floats are
summed only where every order gives the same total, and no float is cast to an integer dtype that might not hold it.
Integers grow by a bounded number of bits in each op. Most expressions are valid, and a few raise.

A kind is `int`, for any integer of Python's or NumPy's, or `real`, for any number. A shape is a tuple of axes: `n` and
`r` are the two sizes, and `n-` and `r-` are one shorter.
"""

from tests.fuzz.choices import Choices

SCALARS = {"int": ("a", "b"), "real": ("s", "t")}
ARRAYS = {
    "int": {"p": ("n",), "q": ("r", "n")},
    "real": {"x": ("n",), "y": ("n",), "u": ("n",), "z": ("r",), "m": ("r", "n"), "v": ("r", "n")},
}
SHAPES = [("n",), ("n",), ("n-",), ("r",), ("r", "n"), ("r", "n"), ("r-", "n-"), ("r", "n-"), ("n", "r")]
WHOLE_SLICES, SHORTER_SLICES = (":", ":", ":", "::-1"), ("1:", ":-1", "1:", ":-1", ":0:-1", "-2::-1")
BIG = ("2**31", "2**53 + 1", "2**62", "2**63 - 1", "-2**63", "2**63", "10**20", "3037000500")
FLOATS = ("0.5", "2.0", "-1.5", "0.1", "0.0", "-0.0", "3.0", "1e300", "math.inf", "math.nan")
INT_TYPES = ("np.int64", "np.int32", "np.int8", "np.uint8", "np.int16", "np.uint64")
COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")


class Expressions(Choices):
    def __init__(self, random):
        super().__init__(random)
        self.counters = []
        self.may_call = False
        self.callee, self.last_argument = "helper", "k"
        self.written = {}

    def remembered(self, key, write):
        """Now and then an earlier expression again, as bait for the passes that share and hoist work."""
        earlier = self.written.setdefault(key, [])
        if not (earlier and self.one_in(7)):
            earlier.append(write())
            return earlier[-1]
        return self.one_of(*earlier)

    def counter(self):
        return self.one_of(*self.counters) if self.counters else "k"

    def index(self, axis):
        size = axis[0]
        return self.weighted(
            (12, lambda: self.one_of("0", "-1", "1", f"{size} - 1")),
            (10, lambda: f"{self.counter()} % {size}"),
            (4, lambda: f"({self.counter()} {self.one_of('+', '-')} 1) % {size}"),
            (4, lambda: f"{self.one_of(*SCALARS['int'], 'p[0]')} % {size}"),
            (3, self.counter),
            (2, lambda: f"{self.counter()} {self.one_of('- 1', '+ 1', '* 2', '- n')}"),
        )

    def slice(self, axis):
        return self.one_of(*(SHORTER_SLICES if "-" in axis else WHOLE_SLICES))

    def element(self, kind):
        name, shape = self.one_of(*ARRAYS[kind].items())
        return f"{name}[{', '.join(map(self.index, shape))}]"

    def bounded(self, kind):
        """A value that cannot grow from one iteration to the next."""
        if kind == "real" and not self.one_in(3):
            return self.weighted(
                (3, lambda: self.one_of(*FLOATS[:4])),
                (1, lambda: self.one_of(*FLOATS)),
                (4, lambda: self.element(kind)),
            )
        return self.weighted(
            (10, lambda: str(self.number(1, 7))),
            (2, lambda: self.one_of("0", "-1", "-3", "True", "100")),
            (6, self.counter),
            (2, lambda: self.one_of("n", "k", "len(p)")),
            (4, lambda: self.element("int")),
            (1, lambda: f"({self.one_of(*BIG)})"),
            (1, lambda: f"{self.one_of(*INT_TYPES)}({self.number(1, 127)})"),
        )

    def divisor(self, kind):
        return (
            self.bounded(kind) if self.one_in(3) else self.one_of("2", "3", "4", "7", "-2" if kind == "int" else "0.3")
        )

    def scalar(self, kind, depth=2):
        if depth == 0 or self.one_in(5):
            return self.one_of(*SCALARS[kind]) if self.one_in(2) else self.bounded(kind)
        return self.remembered(kind, lambda: self.compound_scalar(kind, depth - 1))

    def compound_scalar(self, kind, depth):
        def inner(kind=kind):
            return self.scalar(kind, depth)

        common = [
            (8, lambda: f"({inner()} {self.one_of('+', '-')} {inner()})"),
            (4, lambda: f"({inner()} * {self.bounded(kind)})"),
            (3, lambda: f"({inner()} {self.one_of('//', '%')} {self.divisor(kind)})"),
            (2, lambda: f"{self.one_of('-', 'abs', '+')}({inner()})"),
            (2, lambda: f"{self.one_of('min', 'max')}({inner()}, {inner()})"),
            (2, lambda: f"({inner()} if {self.test(depth)} else {inner()})"),
            (1, lambda: f"({inner()} {self.one_of('and', 'or')} {inner()})"),
            (3, lambda: self.reduction(kind, self.one_of(*SHAPES), "", depth)),
            (1, lambda: f"{self.array(kind, ('n',), depth)}[{self.index('n')}]"),
        ]
        if kind == "real":
            return self.weighted(
                *common,
                (3, lambda: f"({inner()} / {self.divisor(kind)})"),
                (3, lambda: inner("int")),
                (2, lambda: f"{self.one_of('float', 'np.float16', 'np.float32', 'np.float64')}({inner()})"),
                (1, lambda: f"{self.one_of('math', 'np')}.sqrt(1.0 * abs({inner()}))"),
                (1, lambda: f"round({inner()}, {self.one_of('0', '1', '2')})"),
                (3 * self.may_call, lambda: self.call(depth)),
            )
        return self.weighted(
            *common,
            (3, lambda: f"({inner()} {self.one_of('&', '|', '^')} {inner()})"),
            (2, lambda: f"({inner()} {self.one_of('<<', '>>')} {self.one_of('1', '3', 'k', '40', '63', '64')})"),
            (1, lambda: f"({self.bounded(kind)} ** {self.one_of('2', '3', 'k', '21')})"),
            (2, lambda: f"{self.one_of('int', 'int', 'round', 'math.floor')}({inner(self.one_of('int', 'real'))})"),
            (1, lambda: f"({self.test(depth)} + {inner()})"),
            (1, lambda: f"{self.array('real', ('n',), depth)}.{self.one_of('argmax', 'argmin')}()"),
        )

    def call(self, depth):
        vectors = ", ".join(self.view("real", ("n",)) for _ in range(2))
        scalars = f"{self.scalar('int', depth)}, {self.scalar('real', depth)}, {self.last_argument}"
        return f"{self.callee}({vectors}, z, m, p, q, {scalars})"

    def test(self, depth=1):
        kind = self.one_of("int", "real")
        return self.weighted(
            (6, lambda: f"({self.scalar(kind, depth)} {self.one_of(*COMPARISONS)} {self.scalar(kind, 0)})"),
            (3, lambda: f"({self.counter()} {self.one_of(*COMPARISONS)} {self.one_of('1', '2', 'n - 1', 'k')})"),
            (1, lambda: f"(0 <= {self.scalar(kind, 0)} < {self.scalar(kind, 0)})"),
            (1, lambda: f"(not {self.scalar(kind, depth)})"),
            (2 * (depth > 0), lambda: f"({self.test(depth - 1)} {self.one_of('and', 'or')} {self.test(depth - 1)})"),
            (depth > 0, lambda: f"{self.mask(self.one_of(*SHAPES), 0)}.{self.one_of('any', 'all')}()"),
            (1, lambda: f"(u {self.one_of('is', 'is not')} {self.one_of('x', 'y')})"),
        )

    def view(self, kind, shape, is_broadcast=False):
        """Part of a variable. It has the shape, or a size of 1 on the axes that the variable lacks."""
        wanted = [axis[0] for axis in shape]
        fitting = [item for item in ARRAYS[kind].items() if is_broadcast or set(wanted) <= set(item[1])]
        name, axes = self.one_of(*fitting)
        taken = [(wanted.index(axis) if axis in wanted else None) for axis in axes]
        parts = [self.index(axis) if at is None else self.slice(shape[at]) for axis, at in zip(axes, taken)]
        text = name if set(parts) == {":"} and not self.one_in(4) else f"{name}[{', '.join(parts)}]"
        kept = [at for at in taken if at is not None]
        text += ".T" if kept != sorted(kept) else ""
        if kept and len(kept) < len(shape):
            text += f"[{', '.join(':' if at in kept else 'None' for at in range(len(shape)))}]"
        return text

    def mask(self, shape, depth):
        kind = self.one_of("real", "int")
        kind = "real" if "r" in shape and len(shape) == 1 else kind
        return f"({self.array(kind, shape, depth)} {self.one_of(*COMPARISONS[:4])} {self.operand(kind, shape, 0)})"

    def operand(self, kind, shape, depth):
        """Something that broadcasts to the shape."""
        return self.weighted(
            (4, lambda: self.array(kind, shape, depth)),
            (2, lambda: self.view(kind, shape, is_broadcast=True)),
            (3, lambda: self.scalar(kind, depth)),
            (kind == "real", lambda: self.array("int", shape, depth)),
        )

    def array(self, kind, shape, depth=2):
        if depth == 0 or self.one_in(5):
            return self.view(kind, shape)
        return self.remembered((kind, shape), lambda: self.compound_array(kind, shape, depth - 1))

    def compound_array(self, kind, shape, depth):
        def inner(kind=kind):
            return self.array(kind, shape, depth)

        def other():
            return self.operand(kind, shape, depth)

        axis = self.number(0, len(shape) - 1)
        wider = (*shape[:axis], self.one_of("r", "n", "n-"), *shape[axis:])
        operators = ("+", "-", "*", "/", "+", "%", "//") if kind == "real" else ("+", "-", "*", "&", "^", "//", "%")
        dtypes = ("np.float32", "float", "np.float16") if kind == "real" else INT_TYPES[:5]
        whole = tuple(size[0] for size in shape)
        return self.weighted(
            (10, lambda: f"({inner()} {self.one_of(*operators)} {other()})"),
            (3, lambda: f"({other()} {self.one_of(*operators)} {inner()})"),
            (2, lambda: f"{self.one_of('-', 'np.abs', 'np.copy', 'np.flip', 'np.zeros_like', 'np.square')}({inner()})"),
            (2, lambda: f"np.where({self.mask(shape, depth)}, {inner()}, {other()})"),
            (1, lambda: f"(np.{self.one_of('minimum', 'maximum')}({inner()}, {other()}) + 0)"),
            (2, lambda: f"np.roll({inner()}, {self.one_of('1', '-1', 'k', self.counter)}, axis={axis})"),
            (1, lambda: f"{inner(self.one_of(kind, 'int'))}.astype({self.one_of(*dtypes)})"),
            (1, lambda: f"np.cumsum({inner()}, axis={axis})"),
            (3 * (len(shape) == 1), lambda: self.reduction(kind, wider, f"axis={axis}", depth)),
            (
                2 * (len(shape) == 2),
                lambda: f"({inner()} - {self.reduction(kind, shape, f'axis={axis}, keepdims=True', depth)})",
            ),
            (
                2,
                lambda: f"{self.array(kind, whole, depth)}[{', '.join(map(self.slice, shape))}]",
            ),
            (shape == ("n",), lambda: f"{inner()}[p % n]"),
            (shape == ("n",), lambda: f"np.concatenate(({inner()}[1:], {inner()}[:1]))"),
            (shape == ("n",), lambda: f"(np.arange(n) * {other()})"),
            (kind == "real", lambda: f"({self.mask(shape, depth)} * {inner()})"),
        )

    def reduction(self, kind, shape, options, depth):
        operand = self.array(kind, shape, depth)
        if not options and self.one_in(6):
            operand = f"{operand}[{self.mask(shape, 0)}]"
            method = "sum"
        else:
            method = self.one_of("sum", "max", "min", "sum", "mean" if kind == "real" else "sum")
        if method in ("max", "min"):
            return f"({operand}.{method}({options}) + 0)"  # which zero is the greater is up to the machine
        return f"{f'np.floor(np.clip(1.0 * {operand}, -99, 99))' if kind == 'real' else operand}.{method}({options})"
