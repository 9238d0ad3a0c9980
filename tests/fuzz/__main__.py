"""A long run of the fuzzer. It goes on after a fault, and prints each one with a program that has been cut down.

python -m tests.fuzz --programs 20000 --stages 1 --native 10
"""

import argparse
import contextlib
import gc
import itertools
import os
import signal
import sys
import time
from collections import Counter

from tests.fuzz.judge import (
    fault_at_top_level,
    fault_in_last_stage,
    fault_in_machine_code,
    fault_in_stages,
    fault_on_gpu,
    raises,
)
from tests.fuzz.programs import WRITERS
from tests.fuzz.reduce import reduced
from tests.fuzz.sample import distinct_programs
from tests.machines import small_machine

JUDGES = {"stages": (fault_in_stages, 1), "native": (fault_in_machine_code, 10), "cell": (fault_at_top_level, 30)}
JUDGES |= {"last": (fault_in_last_stage, 0), "gpu": (fault_on_gpu, 0)}
"""Each way to check a program, and by default on one program in how many."""

REPORT_PERIOD = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000, help="how many to try")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop sooner, after this long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, metavar="N", help="begin with the seed's Nth program")
    parser.add_argument("--kind", choices=WRITERS, default="arrays", help="what the programs are about")
    parser.add_argument("--objects", action="store_const", dest="kind", const="objects", help="as --kind objects")
    parser.add_argument("--cost-model", action="store_true", help="compile only what pays, as for users")
    parser.add_argument("--small-machine", action="store_true", help="schedule for tiny caches and many threads")
    parser.add_argument("--whole", action="store_true", help="print a failing program without cutting it down")
    for name, (_, period) in JUDGES.items():
        parser.add_argument(f"--{name}", type=int, default=period, metavar="N", help="check each Nth so, or none if 0")
    options = parser.parse_args()
    os.environ["NBCOMPILER_EAGER"] = "0" if options.cost_model else "1"
    counts, deadline = Counter(), time.monotonic() + 60 * options.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.disable()  # graphs are full of cycles, which die together when their program is done
    programs = itertools.islice(enumerate(distinct_programs(options.seed, options.kind)), options.start, None)
    with contextlib.suppress(KeyboardInterrupt), small_machine() if options.small_machine else contextlib.nullcontext():
        for number, program in itertools.islice(programs, options.programs):
            if time.monotonic() > deadline:
                break
            counts += check(number, program, options)
            gc.collect(0)
            if counts["programs"] % REPORT_PERIOD == 0:
                gc.collect()
                report(counts)
    report(counts)
    return int(counts["faults"] > 0)


def check(number, program, options):
    """What to add to the counts. A program that is interrupted adds nothing."""
    counts = Counter(programs=1, raising=raises(program))
    for name, (judge, _) in JUDGES.items():
        if (period := getattr(options, name)) and number % period == 0:
            counts[name] += 1
            if fault := judge(program):
                print(f"\n# program {number}, {fault.where}: {fault.problem}", flush=True)
                gc.enable()
                print(program if options.whole else reduced(program, judge), flush=True)
                gc.disable()
                return counts + Counter(faults=1)
    return counts


def report(counts):
    print(", ".join(f"{name}: {counts[name]}" for name in ("programs", "raising", *JUDGES, "faults")), flush=True)


if __name__ == "__main__":
    sys.exit(main())
