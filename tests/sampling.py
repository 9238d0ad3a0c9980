"""The usual run takes a seeded sample of each long sweep. NBCOMPILER_WHOLE_TABLE=1 takes all of it."""

import os
import random

IS_WHOLE = bool(os.environ.get("NBCOMPILER_WHOLE_TABLE"))


def sampled(cases, count):
    cases = list(cases)
    return cases if IS_WHOLE else random.Random(0).sample(cases, min(count, len(cases)))
