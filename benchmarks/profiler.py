"""Judge the line profiler: how much it slows a call, and whether the line that it blames saves most when removed.

    python -m benchmarks.profiler [program ...]

A removed line gives way to the cheapest one that lets the other lines do as much work as before. Versions are timed in
turns, and the best time of each counts. With NUMBA_NUM_THREADS=1 that is processor time, which suits a busy machine.
"""

import contextlib
import io
import sys
import time
from functools import partial

import nbcompiler
from nbcompiler.explore.profiling.session import Session
from nbcompiler.tasks.threads import thread_count
from tests.program_files import BENCHMARKS, find

WARM_UPS, ROUNDS, CALLS = 34, 5, 3
CLOCK = time.thread_time if thread_count() == 1 else time.perf_counter
REMOVALS = {
    "adam_layers": {
        11: "return np.broadcast_to(self.mean[0], (4, self.mean.shape[1]))",
        14: "slope, earlier = self.mean, self.x",
        **dict.fromkeys((15, 16, 17, 35), "pass"),
        22: "self.y = x",
    },
    "boids": {28: "near = flock[:21]", 30: "pass", 32: "pass"},
    "spin_lattice": {14: "if around == 4:", 20: "pass", 29: "pass"},
    "cavity_flow": {6: "pn = p", **dict.fromkeys((7, 8, 10, 27, 28), "pass")},
    "trading_rules": {
        11: "if len(rule) == 8:",
        12: "return prices[day] - 500",
        13: "return prices[day - 10] - prices[day]",
        23: "pass",
    },
    "kalman_tracker": {
        **dict.fromkeys((11, 12, 17, 18), "pass"),
        16: "gain = self.q[:, :2]",
    },
}


def caller(program, number=None, replacement=None):
    """The function, and a way to call it on fresh arguments that gives the time."""
    lines = program.cell.splitlines()
    if number:
        lines[number - 1] = lines[number - 1].removesuffix(lines[number - 1].lstrip()) + replacement
    namespace = vars(nbcompiler.define("\n".join(lines)))

    def timed(run=lambda function, *arguments: function(*arguments)):
        function, arguments = next(program.calls(namespace))
        start = CLOCK()
        run(function, *arguments)
        return CLOCK() - start

    for _ in range(WARM_UPS):
        timed()
    return next(program.calls(namespace)), timed


def best_of(timed):
    return min(timed() for _ in range(CALLS))


def sampled(timed):
    with Session() as session:
        return best_of(partial(timed, session.run))


def judge(program, removals):
    (function, arguments), whole = caller(program)
    lines = {line.number: line for line in function.profile(*arguments).lines}
    versions = {number: partial(best_of, caller(program, number, text)[1]) for number, text in removals.items()}
    versions |= {"whole": partial(best_of, whole), "sampled": partial(sampled, whole)}
    rounds = [{name: measure() for name, measure in versions.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in versions}
    total, saved = sum(line.seconds for line in lines.values()), {n: 1 - best[n] / best["whole"] for n in removals}
    yield f"{program.name}: {1000 * best['whole']:.1f} ms, and {best['sampled'] / best['whole'] - 1:+.1%} when sampled"
    blamed = max(lines.values(), key=lambda line: line.seconds)
    yield f"  blamed: line {blamed.number}. Saves most: line {max(saved, key=saved.get)}"
    for number in sorted(removals):
        yield f"  line {number}: has {lines[number].seconds_with_helpers / total:.0%}, saves {saved[number]:.0%}"


if __name__ == "__main__":
    for program in find(BENCHMARKS):
        if program.path.stem in (sys.argv[1:] or REMOVALS):
            with contextlib.redirect_stdout(io.StringIO()):
                report = list(judge(program, REMOVALS[program.path.stem]))
            print("\n".join(report))
