"""Times a small change to TPC-H's orders and line items against REFRESH MATERIALIZED VIEW."""

import argparse
import statistics
import time

from harness.database import Database, temporary_database
from harness.server import TEST_SETTINGS, Settings, temporary_server
from tpc import data

SETTINGS: Settings = {**TEST_SETTINGS, "shared_buffers": "4GB", "work_mem": "256MB",
                      "maintenance_work_mem": "1GB", "max_wal_size": "16GB"}
# The keys, and what PostgreSQL needs for the correlated subqueries of q17 and q20.
INDEXES = ["orders (o_orderkey)", "lineitem (l_orderkey)", "lineitem (l_partkey, l_suppkey)",
           "part (p_partkey)", "partsupp (ps_partkey)", "customer (c_custkey)"]
CHANGES = 7
QUERIES = range(1, 23)

# Deletes some orders with their line items, and inserts those that the last change deleted.
CHANGE = """
WITH gone AS (DELETE FROM orders WHERE o_orderkey = ANY (%(keys)s) RETURNING *),
     gone_items AS (DELETE FROM lineitem WHERE l_orderkey = ANY (%(keys)s) RETURNING *),
     back AS (DELETE FROM spare_orders RETURNING *),
     back_items AS (DELETE FROM spare_lineitem RETURNING *),
     spared AS (INSERT INTO spare_orders TABLE gone),
     spared_items AS (INSERT INTO spare_lineitem TABLE gone_items),
     restored AS (INSERT INTO orders TABLE back)
INSERT INTO lineitem TABLE back_items"""


class Changes:
    def __init__(self, db: Database, share: float, count: int) -> None:
        self._db = db
        db.execute("CREATE TABLE spare_orders (LIKE orders); SELECT setseed(0.5);"
                   "CREATE TABLE spare_lineitem (LIKE lineitem)")
        self._size = max(1, round(db.value("SELECT count(*) FROM orders") * share / 2))
        self._keys = db.value("SELECT ARRAY(SELECT o_orderkey FROM orders ORDER BY random()"
                              " LIMIT %s)", [self._size * (count + 1)])
        self.make()

    def make(self) -> None:
        self._keys = self._keys[self._size:] + self._keys[:self._size]
        self._db.connection.execute(CHANGE, {"keys": self._keys[:self._size]})


def seconds_to_run(db: Database, statement: str) -> float:
    started = time.perf_counter()
    db.execute(statement)
    return time.perf_counter() - started


def measure(db: Database, query: str, changes: Changes) -> tuple[float, float, int]:
    """The seconds of a REFRESH, those from a commit until the view has stored it, and its state."""
    db.execute(f"CREATE MATERIALIZED VIEW result AS {query} WITH NO DATA")
    refresh = seconds_to_run(db, "REFRESH MATERIALIZED VIEW result")
    db.execute("ALTER MATERIALIZED VIEW result SET ACCESS METHOD live")
    db.wait("result", "10min")
    db.assert_incremental("result")
    samples = []
    for _ in range(CHANGES):
        changes.make()
        samples.append(seconds_to_run(db, "SELECT live_views.wait('result')"))
    if differences := db.rows("SELECT * FROM live_views.verify('result') LIMIT 5"):
        raise AssertionError(f"wrong rows for {query}: {differences}")
    state_bytes = db.status("result")["state_bytes"]
    db.execute("DROP LIVE VIEW result")
    return refresh, statistics.median(samples), state_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=int, nargs="*", help="their numbers; all by default")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--share", type=float, default=0.0001,
                        help="of the orders, half deleted and half inserted")
    options = parser.parse_args()
    numbers = options.queries or QUERIES
    if not set(numbers) <= set(QUERIES):
        parser.error("queries are numbered from 1 to 22")
    if not 0 < options.share <= 1:
        parser.error("the share must be above 0 and at most 1")

    directory = data.generated("tpch", options.scale)
    with temporary_server(SETTINGS) as server, temporary_database(server) as db:
        data.copy_tables(db, directory)
        for index in INDEXES:
            db.execute(f"CREATE INDEX ON {index}")
        db.execute("VACUUM ANALYZE")
        changes = Changes(db, options.share, CHANGES * len(numbers))
        layout = "{:<6}{:>12}{:>12}{:>9}{:>11}"
        print(layout.format("query", "REFRESH", "live", "ratio", "state"))
        ratios = []
        for number in numbers:
            query = data.query(directory, number)
            refresh, live, state_bytes = measure(db, query, changes)
            # The change cannot touch the others, which would flatter the mean.
            is_affected = "lineitem" in query or "orders" in query
            if is_affected:
                ratios.append(refresh / live)
            print(layout.format(f"q{number}", f"{1000 * refresh:,.0f} ms", f"{1000 * live:.2f} ms",
                                f"{refresh / live:,.0f}x" if is_affected else "",
                                f"{state_bytes >> 20:,} MB"), flush=True)
        if ratios:
            print(f"geometric mean {statistics.geometric_mean(ratios):,.0f}x,"
                  f" least {min(ratios):,.0f}x")
        server.log.check()


if __name__ == "__main__":
    main()
