"""Random functions that keep crossing between native code and Python, which changes and keeps what it is shown."""

from tests.fuzz.statements import Statements, indented

DEFINITIONS = """
import nbcompiler
rate, kept, options = 0.5, [], {"step": 1, "mode": "up"}
class Meter:
    reads = 0
    def __init__(self, level):
        self.level, self.count = level, 0
class Gauge:
    def __getitem__(self, key):
        Meter.reads += 1
        return key * 0.25
meter = Meter(1.0)
@nbcompiler.ignore
def reset():
    global rate
    rate, Meter.reads, meter.level, meter.count = 0.5, 0, 1.0, 0
    kept.clear()
    options.update(step=1, mode="up")
@nbcompiler.ignore
def meddle(way, value):
    global rate
    if way == 0:
        rate = 0.25 if rate == 0.5 else 2
    elif way == 1:
        options["step"] += 1
    elif way == 2:
        vars(meter)["level"] = value
    elif way == 3:
        options["mode"] = "down" if options["mode"] == "up" else "up"
    return way
@nbcompiler.ignore
def keep(value):
    kept.append(value)
    return len(kept)
@nbcompiler.ignore
def poke(array):
    array[0] += 1
    if kept and isinstance(kept[-1], np.ndarray):
        kept[-1][-1] -= 1
def ticks(count, array):
    global rate
    for tick in range(count):
        rate += 0.25
        array[-1] += 1
        yield tick
def turned(mode, value, depth):
    if depth <= 0:
        return value if mode == "up" else -value
    return turned("down" if mode == "up" else "up", value + 1, depth - 1)
"""
STEP, MODE = "options['step']", "options['mode']"


class BoundaryStatements(Statements):
    definitions, lengths = DEFINITIONS.strip().splitlines(), (2, 4)

    def start(self):
        own = ["global rate", *([] if self.is_helper else ["reset()"]), "log, table, gauge = [], {0: s}, Gauge()"]
        return [*own, *super().start()]

    def result(self):
        seen = "" if self.is_helper else ", log, kept[:], rate, meter.level, meter.count, options['step'], Meter.reads"
        return super().result() + seen

    def statement(self, depth):
        if self.one_in(2):
            return super().statement(depth)
        may_nest = depth < self.deepest
        return self.weighted(
            (4, lambda: [self.outside_state()]),
            (2, lambda: [self.python_call()]),
            (3, lambda: [f"if {self.test()}:", *indented([self.python_call()])]),
            (3 * may_nest, lambda: self.loop(depth)),
            (2 * may_nest, lambda: self.python_loop(depth)),
            (1 * may_nest, lambda: self.handled(depth)),
        )

    def real(self):
        return self.scalar("real", 1)

    def outside_state(self):
        return self.one_of(
            lambda: f"t += {self.one_of('rate', 'meter.level', 'Meter.reads', STEP)} * {self.real()}",
            lambda: f"u = u * {self.one_of('rate', STEP)} + {self.array('real', ('n',), 1)}",
            lambda: f"t = turned({self.one_of(repr('up'), MODE)}, {self.real()}, {self.number(0, 3)})",
            lambda: f"log.append({self.one_of(self.real, 'u', 'u[0]', '(b, t)')})",
            lambda: f"table[{self.scalar('int', 0)} % 3] = {self.real()}",
            lambda: f"meter.level = {self.real()}",
            f"s = s + 1 if {MODE} == 'up' else s - 1",
            *("meter.count += 1", "rate = rate * 0.5", "t += gauge[2] * Meter.reads"),
        )

    def python_call(self):
        return self.one_of(
            lambda: f"b += meddle({self.number(0, 3)}, {self.real()})",
            lambda: f"b += keep({self.one_of('u', 'u[1:]', 'x + y', 't', 'v[0]', 'list(table.items())')})",
            lambda: f"poke({self.one_of('u', 'x', 'v[0]', 'p')})",
            lambda: f"print(f'{{b}} {{t}}', {self.one_of('u[-1]', 'u.max()', 'meter.count', 'len(log)', 'rate')})",
            lambda: f"t += len(str({self.scalar('int', 1)}))",
            "view = table.values(); table[7] = t; s = list(view)[-1]",
        )

    def python_loop(self, depth):
        header, *body = self.loop(depth)
        if not header.startswith("for ") or "," in header.partition(" in ")[0]:
            return [header, *body]
        items = self.one_of("ticks(k, x)", "ticks(3, u)", "[0, 1, 1]", "iter(range(k))", "sorted(table)[:1]")
        return [f"{header.partition(' in ')[0]} in {items}:", *body]

    def handled(self, depth):
        clause = self.one_of("finally:", "except (ValueError, IndexError):", "except ArithmeticError:")
        handler = self.one_of(self.python_call, self.outside_state, self.scalar_assignment)
        return ["try:", *self.block(depth, may_exit=True), clause, *indented([handler])]
