"""What three live views cost under pgbench's workload, as ratios to the same work without them.

Two servers with default settings take turns: one has the views, and the other has none.
"""

import argparse
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from harness.database import Database, temporary_database
from harness.server import temporary_installation, temporary_server
from measuring import (latencies, live_views, pgbench, require_right_rows, seconds_until_fresh,
                       transactions)

SCALE = 5
VIEWS = {
    "branch_totals": "SELECT bid, count(*) AS accounts, sum(abalance) AS total"
                     " FROM pgbench_accounts GROUP BY bid",
    "teller_activity": "SELECT tid, t.bid, count(*) AS moves, sum(delta) AS total,"
                       " max(delta) AS largest FROM pgbench_history"
                       " JOIN pgbench_tellers t USING (tid) GROUP BY tid, t.bid",
    "account_details": "SELECT aid, bid, abalance, bbalance"
                       " FROM pgbench_accounts JOIN pgbench_branches USING (bid)",
}
PICK_ACCOUNT = f"\\set aid random(1, {SCALE * 100_000})\n"
UPDATE = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;\n"
READ = "SELECT abalance FROM account_details WHERE aid = :aid;\n"

Measure = Callable[[], float]


def rate(db: Database, seconds: int, *arguments: str, script: str | None = None) -> float:
    """Transactions a second, counting the time that the views take to catch up."""
    counts: list[int] = []
    elapsed = seconds_until_fresh(
        db, lambda: counts.append(transactions(db, seconds, *arguments, script=script)))
    return counts[0] / elapsed


def median_milliseconds(db: Database, script: str) -> float:
    return statistics.median(latencies(db, script))


def slow_read_under_load(db: Database, seconds: int) -> float:
    """The 99th percentile of one client's reads, with a pause of 2 ms after each."""
    with ThreadPoolExecutor() as background:
        writers = background.submit(transactions, db, seconds, "-N", "-c", "4")
        reads = latencies(db, PICK_ACCOUNT + READ + "\\sleep 2 ms\n", "-T", str(seconds))
        writers.result()
    return reads[len(reads) * 99 // 100] - 2


def create_views(db: Database, kind: str) -> float:
    for name in live_views(db):
        db.execute(f"DROP LIVE VIEW {name}")
    return seconds_until_fresh(db, lambda: db.execute(
        ";".join(f"CREATE {kind} VIEW {name} AS {query}" for name, query in VIEWS.items())))


def create_and_drop_materialized_views(db: Database) -> float:
    seconds = create_views(db, "MATERIALIZED")
    db.execute(f"DROP MATERIALIZED VIEW {', '.join(VIEWS)}")
    return seconds


def bulk_update(db: Database) -> float:
    return seconds_until_fresh(db, lambda: db.execute(
        "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid <= 100000"))


class Comparison:
    def __init__(self, plain: Database, live: Database, rounds: int) -> None:
        self._databases = plain, live
        self._rounds = rounds
        print(f"{'':<52}{'no views':>12}{'live views':>12}{'ratio':>8}  range")

    def report(self, title: str, baseline: Measure, with_views: Measure, times: int = 1) -> None:
        """A measurement that is short, and so noisy, is made several `times` in each round."""
        pairs = [(self._settled(baseline), self._settled(with_views))
                 for _ in range(times * self._rounds)]
        ratios = [measured / base for base, measured in pairs]
        base, measured = (statistics.median(column) for column in zip(*pairs))
        digits = 0 if base > 100 else 3
        print(f"{title:<52}{base:>12,.{digits}f}{measured:>12,.{digits}f}"
              f"{statistics.median(ratios):>8.2f}  {min(ratios):.2f} to {max(ratios):.2f}",
              flush=True)

    def _settled(self, measure: Measure) -> float:
        """Keeps one measurement's leftovers from being cleaned up during the next."""
        for db in self._databases:
            db.execute("VACUUM ANALYZE")
            db.execute("CHECKPOINT")
        return measure()


def compare(plain: Database, live: Database, rounds: int, seconds: int) -> None:
    for db in plain, live:
        pgbench(db, "--initialize", f"--scale={SCALE}")
    comparison = Comparison(plain, live, rounds)
    comparison.report("CREATE until maintained, or MATERIALIZED (s)",
                      lambda: create_and_drop_materialized_views(plain),
                      lambda: create_views(live, "LIVE"))

    live.execute("CREATE INDEX ON account_details (aid)")
    plain.execute(f"CREATE TABLE account_details AS {VIEWS['account_details']};"
                  "CREATE INDEX ON account_details (aid)")
    comparison.report("indexed reads of a quiet view, or a table (1/s)",
                      lambda: rate(plain, seconds // 2, script=PICK_ACCOUNT + READ),
                      lambda: rate(live, seconds // 2, script=PICK_ACCOUNT + READ))
    comparison.report("4 writers, catching up included (1/s)",
                      lambda: rate(plain, seconds, "-N", "-c", "4"),
                      lambda: rate(live, seconds, "-N", "-c", "4"))
    comparison.report("one-row update, then a fresh read (median ms)",
                      lambda: median_milliseconds(plain, PICK_ACCOUNT + UPDATE),
                      lambda: median_milliseconds(live, PICK_ACCOUNT + UPDATE + READ))
    comparison.report("reads beside 4 writers (99th percentile, ms)",
                      lambda: slow_read_under_load(plain, seconds // 2),
                      lambda: slow_read_under_load(live, seconds // 2))
    comparison.report("100,000-row update until all views are fresh (s)",
                      lambda: bulk_update(plain), lambda: bulk_update(live), times=3)

    require_right_rows(live)
    fallbacks = live.value("SELECT sum(fallback_reads) FROM live_views.status")
    print(f"The stored rows equal their queries. Reads that ran the query instead: {fallbacks}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    parser.add_argument("--seconds", type=int, default=10, help="length of a round of writes")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds < 2:
        parser.error("at least one round of two seconds is needed")
    with (temporary_installation() as installation,
          temporary_server({}, installation) as plain_server,
          temporary_server({}, installation) as live_server,
          temporary_database(plain_server) as plain, temporary_database(live_server) as live):
        compare(plain, live, options.rounds, options.seconds)
        live_server.log.check()


if __name__ == "__main__":
    main()
