"""Random functions to differentiate. `python -m tests.gradients.random_programs 2000` checks so many of them.

They have loops, branches, views, writes in place, aliases, helpers, an object and a list. Values stay small, so that
central differences can judge them. Half are checkpointed at every chance. A fifth run as machine code, and the rest on
the reference interpreter.
"""

import gc
import random
import sys
from collections import Counter
from unittest import mock

import numpy as np

import nbcompiler
from nbcompiler.passes.gradients import checkpoints
from tests.conftest import OBJECTS_BETWEEN_COLLECTIONS
from tests.fuzz.choices import Choices
from tests.gradients.differences import check, define, interpreted, natively

PRELUDE = """
INDEX = np.array([3, 0, 3, 1, 2])
def blend(u, v, share=0.25):
    if share > 0.5:
        return u * v
    return (1 - share) * u + share * np.sin(v)
def damp(u, rate):
    u[1:] -= 0.3 * np.tanh(rate) * u[:-1]
class State:
    def __init__(self, level, row):
        self.level, self.row = level, row.copy()
    def absorb(self, u):
        self.row += 0.3 * np.sin(u)
        self.level = math.cos(self.level + self.row[1])
def f(p, q, a, b, M, N):
    r, c, state, seen = 0.5, np.linspace(0.1, 1.0, 5), State(q, b), [p]
"""
TERMS = "q * r", "a @ np.cos(b)", "np.sum(c * a)", "np.sum(M * np.sin(N))", "state.level * state.row[2]", "sum(seen)"
"""A result leaves some out, since memory may be written under a second name only if the first is done with."""
DEEPEST_EXPRESSION, DEEPEST_BLOCK, MOST_STATEMENTS = 3, 2, 5


class Writer(Choices):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self.counters, self.statements = [], 0

    def fill(self, *templates, depth=0):
        """S, V and W stand for a scalar, a vector and a matrix, and s, v and w for variables. I is an index."""
        writers = {
            **{"S": lambda: self.scalar(depth + 1), "V": lambda: self.vector(depth + 1)},
            **{"W": lambda: self.matrix(depth + 1), "I": lambda: self.one_of("0", "2", "-1", *self.counters * 3)},
            **{"s": lambda: self.one_of(*"pqr"), "v": lambda: self.one_of(*"abc"), "w": lambda: self.one_of(*"MN")},
        }
        first, *pieces = self.one_of(*templates).split("$")
        return first + "".join(writers[piece[0]]() + piece[1:] for piece in pieces)

    def scalar(self, depth):
        if depth >= DEEPEST_EXPRESSION or self.one_in(3):
            return self.fill("$s", "$s", "$v[$I]", "$w[$I, $I]", "0.7", "state.level", "seen[-1]")
        return self.fill(
            *(
                "($S + $S)",
                "($S * $S)",
                "($S - $S)",
                "($S / (2 + $s**2))",
                "math.sin($S)",
                "math.exp(-$s**2)",
                "abs($S)",
            ),
            *("max($S, $S)", "($S if $s > 0.4 else $S)", "$V.sum()", "$W.mean()", "$V.max()", "($V @ $V)", "$V.prod()"),
            *("$V[$I]", "np.trace($W)", "$v[:$I].sum()", "$V[$v > 0.5].sum()", "math.atan2($S, 2.0)", "$V.var()"),
            depth=depth,
        )

    def vector(self, depth):
        if depth >= DEEPEST_EXPRESSION or self.one_in(3):
            return self.fill("$v", "$v", "$v", "$w[$I]", "$w[:, $I]", "$v[::-1]", "state.row", "np.diagonal($w)")
        return self.fill(
            *("($V + $V)", "($V * $V)", "($V * $S)", "($S - $V)", "np.tanh($V)", "np.sqrt(1 + $V**2)", "np.cos($V)"),
            *("np.maximum($V, $V)", "np.where($v > 0.5, $V, $S)", "np.roll($V, 1)", "np.roll($V, $I)", "$V[INDEX]"),
            *(
                "np.cumsum($V)",
                "np.cumprod(np.sin($V))",
                "np.sort($V)",
                "($W @ $V)",
                "($V @ $W)",
                "$W.sum(0)",
                "$W.min(1)",
            ),
            *("np.concatenate([$V[3:], $V[:3]])", "np.array([$S, 1.0, $s, $s, $S])", "blend($V, $V, $s)"),
            *("np.linalg.solve(np.sin($W) + 6 * np.eye(5), $V)", "np.pad(np.diff($V), (1, 0))", "$W.ravel()[2:12:2]"),
            *("($V if $s > 0.5 else $V)", "($v if $s < 0.5 else $w[$I])"),
            depth=depth,
        )

    def matrix(self, depth):
        if depth >= DEEPEST_EXPRESSION or self.one_in(2):
            return self.fill("$w", "$w", "$w.T", "$w[::-1]")
        return self.fill(
            *("($W * $W)", "($W + $V)", "($W * $V[:, None])", "np.outer($V, $V)", "($W @ $W / 5)", "np.sin($W)"),
            *("np.roll($W, -1, 1)", "np.cumsum($W, 0)", "np.tril($W)", "$W[INDEX]", "($W - $w.max(0))"),
            depth=depth,
        )

    def simple_statement(self):
        return self.fill(
            *("$s = math.sin($S)", "$s += 0.3 * math.cos($S)", "$v = np.sin($V)", "$v = np.tanh($V)", "$w = np.sin($W)")
            * 2,
            *("$v += 0.3 * np.sin($V)", "$v[$I] = math.sin($S)", "$v[1:] *= np.cos($V[:-1])", "$w[$I] = np.sin($V)"),
            *("$w[1:-1, 1:-1] += 0.2 * np.tanh($w[2:, 1:-1] - $W[1:-1, :-2])", "$w[$I, $I] *= math.cos($S)"),
            *("$v[$v > 0.6] = math.sin($S)", "$v[INDEX] = np.sin($V)", "np.add.at($v, INDEX, 0.2 * np.sin($V))"),
            *("$w[:, $I] -= 0.3 * np.sin($V)", "damp($v, $S)", "state.absorb($V)", "seen.append(math.sin($S))"),
            *("a, b = b, a", "M, N = N, M", "$v = $v.copy()", "$v[:] = np.cos($V)", "np.sin($V, out=$v)"),
            self.one_of(
                "$v = $v",
                "$v = $v = np.sin($V)",
                "$w = np.sin($W).ravel().reshape(5, 5)",
                "$v = $w[$I]",
                "$w = $w.T",
                "$v = $v[::-1]",
                "$v = $v if $s > 0.5 else $v",
            ),
        )

    def block(self, depth, is_in_loop=False):
        lines = self.statement(depth, is_in_loop)
        while self.statements < MOST_STATEMENTS and not (depth and self.one_in(3)):
            lines += self.statement(depth, is_in_loop)
        return [f"    {line}" for line in lines]

    def statement(self, depth, is_in_loop):
        if depth == DEEPEST_BLOCK or not self.one_in(2 + 2 * depth):
            self.statements += 1
            leaves = is_in_loop and self.one_in(8)
            return [self.fill("if $S > 0.6: break", "if $S < 0.3: continue") if leaves else self.simple_statement()]
        if self.one_in(3):
            test = self.fill("$S > 0.5", "$I % 2", depth=1)
            return [f"if {test}:", *self.block(depth + 1, is_in_loop), "else:", *self.block(depth + 1, is_in_loop)]
        i = f"i{depth}"
        head = self.one_of(
            *(
                [f"for {i} in range({bounds}):"]
                for bounds in ("4", "len(a)", "1, 4", "4, 0, -2", "int(3 * abs(q)) % 4")
            ),
            [f"{i} = 0", f"while {i} < 4 and {self.fill('$s < 0.95')}:", f"    {i} += 1"],
        )
        self.counters.append(i)
        body = self.block(depth + 1, True)
        self.counters.pop()
        return [*head, *body]


def program(seed):
    """The source, the arguments, and which of them to differentiate by."""
    writer, rng = Writer(seed), np.random.default_rng(seed)
    result = " + ".join(["    return p + r", *writer.random.sample(TERMS, writer.one_of(3, 4, 6))])
    source = PRELUDE + "\n".join([*writer.block(0), result])
    arguments = [*rng.random(2).tolist(), *(rng.random(shape) for shape in (5, 5, (5, 5), (5, 5)))]
    return source, arguments, tuple(sorted(writer.random.sample(range(6), writer.one_of(1, 2, 6, 6))))


def outcome(seed, run=natively):
    """A program may be refused only for writing in place to an array that has two names."""
    source, arguments, argnums = program(seed)
    with mock.patch.object(checkpoints, "BUDGET", 16 if seed % 2 else checkpoints.BUDGET):
        try:
            check(define(source), *arguments, argnums=argnums, run=run)
        except nbcompiler.CompileError as error:
            if "changes in place" not in error.problem:
                raise
            return "refused"
    return "agrees"


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    counts, seed = Counter(), int(sys.argv[2]) if sys.argv[2:] else 0
    while counts["agrees"] + counts["FAILS"] < int(sys.argv[1]):
        try:
            counts[outcome(seed, interpreted if seed % 5 else natively)] += 1
        except Exception as error:
            counts["FAILS"] += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:240]}", flush=True)
        seed += 1
        if not seed % 100:
            print(f"before seed {seed}: {dict(counts)}", flush=True)
    print(dict(counts))
    sys.exit(bool(counts["FAILS"]))
