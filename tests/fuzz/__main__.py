"""A long run of the fuzzer. It goes on after a fault, and prints each one with a program that has been cut down.

python -m tests.fuzz --programs 20000 --native-every 10
"""

import argparse
import contextlib
import sys
import time
from collections import Counter

from tests.fuzz.judge import fault_in_machine_code, fault_in_stages, raises
from tests.fuzz.reduce import reduced
from tests.fuzz.sample import distinct_programs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000, help="how many to try")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop sooner, after this long")
    parser.add_argument("--native-every", type=int, default=10, metavar="N", help="run each Nth as machine code too")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts, deadline = Counter(), time.monotonic() + 60 * options.minutes
    with contextlib.suppress(KeyboardInterrupt):
        for number, program in zip(range(options.programs), distinct_programs(options.seed)):
            if time.monotonic() > deadline:
                break
            judges = {"on the stages": fault_in_stages, "as machine code": fault_in_machine_code}
            for label, judge in list(judges.items())[: 2 if number % options.native_every == 0 else 1]:
                counts[label] += 1
                if judge(program):
                    counts["faults"] += 1
                    fault = judge(small := reduced(program, judge))
                    print(f"\n# program {number}, {fault.where}: {fault.problem}\n{small}", flush=True)
                    break
            counts["that raise"] += raises(program)
    print(
        ", ".join(f"{counts[label]} {label}" for label in ("on the stages", "as machine code", "that raise", "faults"))
    )
    return int(counts["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
