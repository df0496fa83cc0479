"""A part of the random test. `make test-random` runs many more seeds."""

from collections import Counter

import pytest

from random_sql.runner import Runner
from random_sql.scenario import VIEWS, generate
from random_sql.shrink import Shrinker

SEEDS_PER_TEST = 25


@pytest.mark.parametrize("first_seed", range(0, 50, SEEDS_PER_TEST))
def test_stored_rows_equal_their_queries(db, first_seed):
    runner = Runner(db)
    counts = Counter()
    for seed in range(first_seed, first_seed + SEEDS_PER_TEST):
        steps = generate(seed)
        outcome = runner.run(steps)
        if outcome.failures:
            repro = Shrinker(runner, steps, outcome.failures[0], seconds=30).report()
            pytest.fail(f"seed {seed}\n{repro}", pytrace=False)
        counts += outcome.counts

    # Guards against a generator that has stopped making queries worth checking.
    assert counts["queries"] > 0.9 * VIEWS * SEEDS_PER_TEST
    assert counts["with rows"] > 0.5 * counts["comparisons"]
    assert counts["with errors"] > 0 and counts["healed"] > 0
