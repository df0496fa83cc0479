"""Runs the random test on a range of seeds, and prints a short repro for each failure."""

import argparse
import functools
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from harness.database import temporary_database
from harness.server import TEST_SETTINGS, temporary_installation, temporary_server

from .runner import Runner
from .scenario import VIEWS, generate
from .shrink import Shrinker

SEEDS_PER_SERVER = 25


def run_seeds(installation, options, seeds):
    counts = Counter()
    with temporary_server(TEST_SETTINGS, installation) as server, temporary_database(server) as db:
        runner = Runner(db, options.timeout)
        for seed in seeds:
            steps = generate(seed, options.bundle if seed % 5 else 1)
            outcome = runner.run(steps)
            counts += outcome.counts + Counter(f"FAILED {f.kind}" for f in outcome.failures)
            for failure in {f.kind: f for f in reversed(outcome.failures)}.values():
                print(f"-- seed {seed}: {failure.kind} {failure.view or ''}", flush=True)
                if options.shrink:
                    print(Shrinker(runner, steps, failure, options.shrink).report(), end="\n\n",
                          flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="python3 -m random_sql", description=__doc__)
    parser.add_argument("first", type=int, help=f"the first seed; each makes {VIEWS} views")
    parser.add_argument("end", type=int, help="the seed to stop before")
    parser.add_argument("--bundle", type=int, default=5,
                        help="queries in each view of most seeds; every fifth seed has one")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="servers to run at once")
    parser.add_argument("--shrink", type=float, default=30, help="seconds to spend on a failure")
    parser.add_argument("--timeout", default="60s", help="how long to wait for a view")
    options = parser.parse_args()
    seeds = range(options.first, options.end)
    if not seeds:
        parser.error("the range of seeds is empty")

    started, counts = time.monotonic(), Counter()
    batches = [seeds[at:at + SEEDS_PER_SERVER] for at in range(0, len(seeds), SEEDS_PER_SERVER)]
    with temporary_installation() as installation, ProcessPoolExecutor(options.jobs) as pool:
        for batch_counts in pool.map(functools.partial(run_seeds, installation, options), batches):
            counts += batch_counts
            summary = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
            print(f"-- {time.monotonic() - started:.0f} s: {summary}", flush=True)
    return any(what.startswith("FAILED") for what in counts)


if __name__ == "__main__":
    sys.exit(main())
