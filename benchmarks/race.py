#!/usr/bin/env python3
"""Time unchanged programs under `%%script`, plain Python, Numba and Numba's parallel mode.

Each engine gets a fresh process and an empty cache. A time is the best warm call on fresh
arguments. The lead is the fastest other engine's time over ours. A result that differs from
NumPy's is starred: a peer's time counts all the same, and ours does not. Exits 1 when a bound
that was asked for is missed.
"""

import argparse
import contextlib
import inspect
import io
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from types import ModuleType
from typing import Any

import scipy  # noqa: F401  (without it Numba refuses products, and would drop out of the race)

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.oracle import ROUNDING_OF_A_WHOLE_PROGRAM, Outcome, difference, observe, plain
from tests.program_files import BENCHMARKS, ProgramFile, find

ENGINES = ("nbcompiler", "python", "numba", "numba-parallel")
PEERS = ENGINES[1:]


def run_cell(cell: str, engine: str) -> dict[str, Any]:
    """The namespace that a cell leaves under one engine."""
    if engine == "nbcompiler":
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        with contextlib.redirect_stdout(io.StringIO()):
            shell.run_line_magic("load_ext", "nbcompiler")
            shell.run_cell(f"%%script\n{cell}", store_history=True).raise_error()
        return shell.user_ns
    if engine == "python":
        return plain(cell)
    import numba

    module = sys.modules["cell"] = ModuleType("cell")  # Numba finds the callee of a recursion through its module
    exec(cell, namespace := vars(module))
    for name, value in list(namespace.items()):
        if inspect.isfunction(value) and value.__globals__ is namespace:
            namespace[name] = numba.njit(value, parallel=engine == "numba-parallel")
    return namespace


def isolated(job: Callable[..., Any], *arguments: Any, seconds: float) -> Any:
    """What `job` gives in a process of its own, or None if it crashes or hangs."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(theirs, job, arguments))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def _answer(pipe: Any, job: Callable[..., Any], arguments: tuple) -> None:
    pipe.send(job(*arguments))


def measure(file: ProgramFile, engine: str, cache: str, call: int) -> tuple[Outcome, float, float] | None:
    """The first call's outcome, its seconds with compilation, and the best warm seconds."""
    os.environ["NBCOMPILER_CACHE_DIR"] = cache
    if engine != "python":
        import numba

        numba.njit(lambda: 0)()  # Numba's own start-up is the same for every engine
    try:
        namespace = run_cell(file.cell, engine)
    except Exception:
        return None

    def fresh() -> tuple[Any, tuple]:
        return next(itertools.islice(file.calls(namespace), call, None))

    function, arguments = fresh()
    spent: list[float] = []

    def timed(*values: object) -> object:
        start = time.perf_counter()
        result = function(*values)
        spent.append(time.perf_counter() - start)
        return result

    outcome = observe(timed, arguments)
    if outcome.raised:
        return None
    while len(spent) < 2 or (len(spent) < 12 and sum(spent[1:]) < 1.0):
        timed(*fresh()[1])
    return outcome, spent[0], min(spent[1:])


def race(file: ProgramFile, engines: tuple[str, ...], call: int) -> dict[str, tuple[float, float, bool]]:
    """For each engine that runs the program: first seconds, warm seconds, whether it is right."""
    runs = {}
    for engine in engines:
        with tempfile.TemporaryDirectory() as cache:
            runs[engine] = isolated(measure, file, engine, cache, call, seconds=120)
    want = runs["python"][0]
    return {
        engine: (*run[1:], not difference(want, run[0], ROUNDING_OF_A_WHOLE_PROGRAM, warns=engine not in PEERS))
        for engine, run in runs.items()
        if run
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[BENCHMARKS], help="program files, or folders of them")
    parser.add_argument("--peers-only", action="store_true", help="leave nbcompiler out")
    parser.add_argument("--call", type=int, default=0, help="which of a program's calls; 1 is large in `science`")
    parser.add_argument("--lead", type=float, default=0, help="least geometric mean of the leads")
    parser.add_argument("--worst", type=float, default=0, help="least lead on any one program")
    parser.add_argument("--first-call", type=float, default=float("inf"), help="most median first call, over Numba's")
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold NumPy's BLAS to an older processor
        os.environ.pop(name, None)
    engines = PEERS if options.peers_only else ENGINES
    print(f"{'warm ms (first call s)':24}", *(f"{engine:>18}" for engine in engines), "    lead")
    leads, waits, failed = {}, [], []
    for file in find(*options.paths):
        times = race(file, engines, options.call)
        if (ours := times.get("nbcompiler")) and ours[2]:
            leads[file.path.stem] = min(times[peer][1] for peer in PEERS if peer in times) / ours[1]
            waits += [ours[0] / times["numba"][0]] if "numba" in times else []
        else:
            failed.append(file.path.stem)
        cells = {
            e: f"{'' if right else '*'}{warm * 1e3:.1f} ({first:.1f})" for e, (first, warm, right) in times.items()
        }
        lead = f"{leads[file.path.stem]:7.2f}x" if file.path.stem in leads else ""
        print(f"{file.path.stem:24}", *(f"{cells.get(engine, '-'):>18}" for engine in engines), lead, flush=True)
    if options.peers_only:
        return 0
    if failed or not leads:
        print("refused, wrong or crashed:", ", ".join(failed) or "no programs")
        return 1
    mean, worst, wait = geometric_mean(leads.values()), min(leads, key=leads.get), median(waits or [0])
    print(f"lead {mean:.2f}x; worst {leads[worst]:.2f}x ({worst}); first call {wait:.2f} of Numba's")
    return int(mean < options.lead or leads[worst] < options.worst or wait > options.first_call)


if __name__ == "__main__":
    sys.exit(main())
