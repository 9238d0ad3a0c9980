"""A seeded, endless stream of programs that differ from one another."""

import itertools

from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.fuzz.programs import programs

BATCH = 50


def distinct_programs(number, has_objects=False):
    """Hypothesis often varies its last example only a little, and a compilation costs far more than an example."""
    for batch in itertools.count(number * 10**6):
        seen = set()
        for program in _examples(programs(has_objects), batch):
            lines = set(program.source.splitlines())
            if seen and len(lines - seen) >= max(len(lines) / 4, 2):
                yield program
            seen |= lines


def _examples(strategy, number):
    examples = []

    @seed(number)
    @settings(
        max_examples=BATCH,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(program):
        examples.append(program)

    collect()
    return examples
