"""A seeded, endless stream of programs that differ from one another."""

import itertools

from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.fuzz.programs import programs

BATCH = 50


def distinct_programs(number, kind="arrays"):
    """Hypothesis starts each batch with the same example, and favours some seeds."""
    seen = set()
    for batch in itertools.count(number * 10**6):
        for program in _examples(programs(kind), batch)[1:]:
            if program.source not in seen:
                seen.add(program.source)
                yield program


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
